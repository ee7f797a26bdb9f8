//! Makes a counterexample from the steps that a derivation keeps.
//!
//! Take any legal execution of the history, and strike out the other steps. The order of commits stays, and every
//! dependency that is left was there before. So the result is legal if each kept read still returns what it did,
//! which the rules below ensure. A violation in the part is therefore one in the whole.

use foldhash::{HashMap, HashSet};

use super::dirty::DirtyList;
use super::ensure;
use super::facts::Facts;
use crate::kernel::history::{History, Op, Step, StepKind};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Isolation, Rejected, StepId, Transactions};

/// A key, and a value written to it.
type Written = [Value; 2];

pub(super) fn apply(recorded: &Transactions, isolation: Isolation, kept: &[StepId]) -> Result<History, Rejected> {
    let history = recorded.history;
    let exists = |at: &StepId| history.ops.get(at.op as usize).is_some_and(|op| at.step < op.step_count);
    let is_sound = kept.iter().all(exists) && kept.is_sorted_by(|a, b| a < b);
    ensure(is_sound, || "the kept steps must exist and be in ascending order".into())?;

    let mut written = HashSet::default();
    let mut reads = Vec::new();
    for &at in kept {
        let step = at.of(history);
        if step.kind != StepKind::Read {
            written.insert([step.key, step.value]);
        } else if history.op(at.op).is_ok() {
            reads.push(at);
        }
    }
    let struck = struck_elements(&Facts::about(recorded, isolation, &reads)?, &reads, kept, &written)?;
    if recorded.lists && isolation.is_dirty() {
        check_dirty_lists(recorded, &reads, kept)?;
    }
    let mut part = copy(recorded, kept, &struck);
    restrict_header(recorded, kept, &written, &mut part);
    Ok(part)
}

/// Checks that no kept read loses the write that it saw, and gives the elements that kept lists lose instead.
///
/// A read of a register keeps every write that it could have seen. A list may lose an element, if every append of
/// that value goes too: whichever of them put it there, the list is then what the kept appends make.
fn struck_elements(
    facts: &Facts,
    reads: &[StepId],
    kept: &[StepId],
    written: &HashSet<Written>,
) -> Result<HashSet<Written>, Rejected> {
    let (recorded, history) = (facts.recorded, facts.recorded.history);
    let mut struck = HashSet::default();
    for &read in reads {
        let Step { key, value, .. } = read.of(history);
        let values = if recorded.lists { recorded.elements(value) } else { std::slice::from_ref(&value) };
        for &value in values {
            if recorded.lists && !written.contains(&[key, value]) {
                if !facts.writes_of(key, value).is_empty() {
                    struck.insert([key, value]);
                }
                continue;
            }
            for write in facts.possible_sources(read, value).into_iter().flatten() {
                ensure(kept.binary_search(&write).is_ok(), || {
                    format!("a kept read could have seen the write on line {}", history.op(write.op).line())
                })?;
            }
        }
    }
    Ok(struck)
}

/// Under read-uncommitted a list may have no order, and a value appended twice may have no place in it. Dropping
/// the reads that show this must not order appends that were free. That takes a read and two kept appenders.
fn check_dirty_lists(recorded: &Transactions, reads: &[StepId], kept: &[StepId]) -> Result<(), Rejected> {
    let history = recorded.history;
    let appends: Vec<StepId> = kept.iter().copied().filter(|at| at.of(history).kind != StepKind::Read).collect();
    let mut shown: HashMap<Value, HashSet<Value>> = HashMap::default();
    for read in reads.iter().map(|at| at.of(history)) {
        shown.entry(read.key).or_default().extend(recorded.added(read.key, read.value));
    }
    let mut first_appenders = HashMap::default();
    let mut contested = HashSet::default();
    for at in &appends {
        let key = at.of(history).key;
        if *first_appenders.entry(key).or_insert(at.op) != at.op && shown.contains_key(&key) {
            contested.insert(key);
        }
    }
    let mut orders = HashMap::default();
    for (key, list) in DirtyList::gather(recorded, |key| contested.contains(&key)) {
        orders.insert(key, list.order().ok_or_else(|| Rejected::Invalid("a kept list has no order".into()))?);
    }
    for Step { key, value, .. } in appends.iter().map(|at| at.of(history)) {
        let is_placeless = orders.get(&key).is_some_and(|order| order.placeless.contains(&value));
        ensure(!is_placeless || shown[&key].contains(&value), || "a kept append has no place in its list".into())?;
    }
    Ok(())
}

/// The kept steps as a history, in which lists lack the `struck` elements.
fn copy(recorded: &Transactions, kept: &[StepId], struck: &HashSet<Written>) -> History {
    let history = recorded.history;
    let mut part = History { header: history.header.clone(), ..History::default() };
    for transaction in kept.chunk_by(|a, b| a.op == b.op) {
        let op = history.op(transaction[0].op);
        let mut steps = Vec::new();
        for at in transaction {
            let Step { kind, key, value } = at.of(history);
            let mut import = |value| part.values.import(&history.values, value);
            let value = if recorded.lists && kind == StepKind::Read && op.is_ok() && !value.is_nil() {
                let (list, added) = (recorded.elements(value), recorded.added(key, value));
                let initial = &list[..list.len() - added.len()];
                let added = added.iter().filter(|&&element| !struck.contains(&[key, element]));
                let elements: Vec<Value> = initial.iter().chain(added).copied().map(import).collect();
                part.values.list(&elements)
            } else {
                import(value)
            };
            steps.push(Step { kind, key: part.values.import(&history.values, key), value });
        }
        let [process, f] = [op.process, op.f].map(|value| part.values.import(&history.values, value));
        part.push(Op { process, f, key: Value::ABSENT, ..*op }, steps);
    }
    part
}

/// Keeps the initial values and the asserted orders of only the keys and versions that are left.
fn restrict_header(recorded: &Transactions, kept: &[StepId], written: &HashSet<Written>, part: &mut History) {
    let (source, values) = (recorded.history, &mut part.values);
    let mut listed = HashSet::default();
    let (mut initials, mut orders) = (Vec::new(), Vec::new());
    for key in kept.iter().map(|at| at.of(source).key) {
        if !listed.insert(key) {
            continue;
        }
        let imported = values.import(&source.values, key);
        initials.push([imported, values.import(&source.values, recorded.initial(key))]);
        if let Some((initial, later)) = recorded.asserted(key).split_first() {
            let order = [initial].into_iter().chain(later.iter().filter(|&&value| written.contains(&[key, value])));
            let order: Vec<Value> = order.map(|&value| values.import(&source.values, value)).collect();
            orders.push([imported, values.list(&order)]);
        }
    }
    part.header.initial = source.header.initial.map(|initial| match source.values.as_map(initial) {
        Some(_) => values.map(initials),
        None => values.import(&source.values, initial),
    });
    part.header.version_orders = (!orders.is_empty()).then(|| values.map(orders));
}
