//! Makes a counterexample from the steps that a derivation keeps.
//!
//! Any legal execution of a history stays legal without a read, or without a write that no kept read could have
//! seen. A list can lose an append that was read too, if every kept read loses that element with it.

use foldhash::{HashMap, HashSet};

use super::ensure;
use super::facts::reads_agree;
use crate::kernel::history::{History, Op, Step, StepKind};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Isolation, Rejected, StepId, Transactions, Visibility};

pub(super) fn apply(recorded: &Transactions, isolation: Isolation, kept: &[StepId]) -> Result<History, Rejected> {
    let history = recorded.history;
    let exists = |at: &StepId| history.ops.get(at.op as usize).is_some_and(|op| at.step < op.step_count);
    let is_sound = kept.iter().all(exists) && kept.is_sorted_by(|a, b| a < b);
    ensure(is_sound, || "the kept steps must exist and be in ascending order".into())?;
    let is_observation = |at: &StepId| at.of(history).kind == StepKind::Read && history.op(at.op).is_ok();
    let writes = || kept.iter().filter(|at| at.of(history).kind != StepKind::Read);
    let written: HashSet<[Value; 2]> = writes().map(|at| at.of(history)).map(|step| [step.key, step.value]).collect();
    let mut seen = HashSet::default();
    for Step { key, value, .. } in kept.iter().filter(|at| is_observation(at)).map(|at| at.of(history)) {
        let values = if recorded.lists { recorded.elements(value) } else { std::slice::from_ref(&value) };
        seen.extend(values.iter().map(|&value| [key, value]));
    }

    let mut dropped = HashSet::default();
    for (at, step) in StepId::all(history).filter(|(_, step)| step.kind != StepKind::Read) {
        let version = [step.key, step.value];
        if seen.contains(&version) && kept.binary_search(&at).is_err() {
            let is_allowed = recorded.lists && !written.contains(&version);
            ensure(is_allowed, || {
                format!("a kept read could have seen the write on line {}", history.op(at.op).line())
            })?;
            dropped.insert(version);
        }
    }
    if recorded.lists && isolation.visibility == Visibility::Uncommitted {
        // Dropping the read that disagrees would give a list an order that it never had.
        let mut writers = HashMap::default();
        let contested = writes().filter(|at| *writers.entry(at.of(history).key).or_insert(at.op) != at.op);
        let read: HashSet<Value> = seen.iter().map(|&[key, _]| key).collect();
        let keys: HashSet<Value> = contested.map(|at| at.of(history).key).filter(|key| read.contains(key)).collect();
        ensure(keys.iter().all(|&key| reads_agree(recorded, key)), || "a kept list has no order".into())?;
    }

    let mut part = History { header: history.header.clone(), ..History::default() };
    for transaction in kept.chunk_by(|a, b| a.op == b.op) {
        let op = history.op(transaction[0].op);
        let mut steps = Vec::new();
        for at in transaction {
            let Step { kind, key, value } = at.of(history);
            let mut import = |value| part.values.import(&history.values, value);
            let value = if recorded.lists && is_observation(at) && !value.is_nil() {
                let (list, initial) = (recorded.elements(value), recorded.elements(recorded.initial(key)));
                let (fixed, added) = list.split_at(if list.starts_with(initial) { initial.len() } else { 0 });
                let added = added.iter().filter(|&&element| !dropped.contains(&[key, element]));
                let elements: Vec<Value> = fixed.iter().chain(added).copied().map(import).collect();
                part.values.list(&elements)
            } else {
                import(value)
            };
            steps.push(Step { kind, key: part.values.import(&history.values, key), value });
        }
        let [process, f] = [op.process, op.f].map(|value| part.values.import(&history.values, value));
        part.push(Op { process, f, key: Value::ABSENT, ..*op }, steps);
    }
    restrict_header(recorded, kept, &written, &mut part);
    Ok(part)
}

/// Keeps the initial values and the asserted orders of only the keys and versions that are left.
fn restrict_header(recorded: &Transactions, kept: &[StepId], written: &HashSet<[Value; 2]>, part: &mut History) {
    let (source, values) = (recorded.history, &mut part.values);
    let mut listed = HashSet::default();
    let (mut initials, mut orders) = (Vec::new(), Vec::new());
    for key in kept.iter().map(|at| at.of(source).key).filter(|&key| listed.insert(key)) {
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
