//! Copies the steps that a derivation keeps into a history of their own. `derive` has checked that this is sound.

use foldhash::HashSet;

use super::derive::Written;
use crate::kernel::history::{History, Op, Step, StepKind};
use crate::kernel::transactions::{Predicate, StepId, Transactions};
use crate::kernel::value::{Value, Values};

/// How the steps of a part differ from the originals.
#[derive(Default)]
pub(super) struct Changes {
    /// The elements that its lists lack.
    pub dropped_elements: HashSet<Written>,
    /// The inserts that it has as writes.
    pub plain_writes: HashSet<StepId>,
}

/// The history of the `kept` steps, which write the values `written`.
///
/// Its expansion has exactly these steps, in this order.
pub(super) fn build(
    recorded: &Transactions,
    kept: &[StepId],
    written: &HashSet<Written>,
    changes: &Changes,
) -> History {
    let whole = recorded.history;
    let mut part = History { header: whole.header.clone(), ..History::default() };
    for transaction in kept.chunk_by(|a, b| a.op == b.op) {
        let op = whole.op(transaction[0].op);
        let mut steps = Vec::new();
        for together in transaction.chunk_by(|&a, &b| b <= recorded.last_simultaneous(a)) {
            let first = together[0];
            steps.push(match recorded.expansion.and_then(|expansion| expansion.predicate(first)) {
                Some(predicate) => narrowed_read(recorded, predicate, together, &mut part.values),
                None => copy_step(recorded, first, changes, &mut part.values),
            });
            part.step_lines.extend(whole.step_line(op, first.step));
        }
        let [process, f] = [op.process, op.f].map(|value| part.values.import(&whole.values, value));
        part.push(Op { process, f, key: Value::ABSENT, ..*op }, steps);
    }
    restrict_header(recorded, kept, written, &mut part);
    part
}

/// The same for registers with no asserted order, for a caller that needs no proof that the part is sound.
#[cfg(feature = "check")]
pub(crate) fn of_registers(recorded: &Transactions, kept: &[StepId]) -> History {
    build(recorded, kept, &HashSet::default(), &Changes::default())
}

fn copy_step(recorded: &Transactions, at: StepId, changes: &Changes, values: &mut Values) -> Step {
    let whole = recorded.history;
    let Step { kind, key, value } = at.of(whole);
    let mut import = |value| values.import(&whole.values, value);
    let value = if recorded.lists && kind.is_read() && whole.op(at.op).is_ok() && !value.is_nil() {
        let (list, added) = (recorded.elements(value), recorded.added(key, value));
        let initial = &list[..list.len() - added.len()];
        let added = added.iter().filter(|&&element| !changes.dropped_elements.contains(&[key, element]));
        let elements: Vec<Value> = initial.iter().chain(added).copied().map(import).collect();
        values.list(&elements)
    } else {
        import(value)
    };
    let kind = if changes.plain_writes.contains(&at) { StepKind::Write } else { kind };
    Step { kind, key: values.import(&whole.values, key), value }
}

/// The predicate read that expands to just `reads`: `[:rp [:among keys predicate] rows]`.
fn narrowed_read(recorded: &Transactions, predicate: Value, reads: &[StepId], values: &mut Values) -> Step {
    let whole = recorded.history;
    let among = Predicate::parse(predicate, &whole.values).and_then(|predicate| predicate.among);
    let (mut keys, mut rows) = (Vec::new(), Vec::new());
    for &at in reads {
        let read = at.of(whole);
        let key = values.import(&whole.values, read.key);
        // A row can fail to match just by not being among the keys, and must go on failing.
        if read.kind != StepKind::Mismatched || among.is_none_or(|among| among.contains(&read.key)) {
            keys.push(key);
        }
        let returned = match recorded.expansion {
            Some(expansion) if read.kind == StepKind::Mismatched => expansion.values_returned(at),
            _ if read.kind.is_left_out() => Vec::new(),
            _ => vec![read.value],
        };
        for value in returned {
            let value = values.import(&whole.values, value);
            rows.push(values.list(&[key, value]));
        }
    }
    let predicate = values.import(&whole.values, Predicate::unnarrowed(predicate, &whole.values));
    let narrowed = [values.text("among"), values.list(&keys), predicate];
    Step { kind: StepKind::Predicate, key: values.list(&narrowed), value: values.list(&rows) }
}

/// Keeps the initial values and the asserted orders of only the keys and versions that are left.
fn restrict_header(recorded: &Transactions, kept: &[StepId], written: &HashSet<Written>, part: &mut History) {
    let (whole, values) = (recorded.history, &mut part.values);
    let mut listed = HashSet::default();
    let (mut initials, mut orders) = (Vec::new(), Vec::new());
    for key in kept.iter().map(|at| at.of(whole).key) {
        if !listed.insert(key) {
            continue;
        }
        let imported = values.import(&whole.values, key);
        initials.push([imported, values.import(&whole.values, recorded.initial(key))]);
        if let Some((initial, later)) = recorded.asserted(key).split_first() {
            let order = [initial].into_iter().chain(later.iter().filter(|&&value| written.contains(&[key, value])));
            let order: Vec<Value> = order.map(|&value| values.import(&whole.values, value)).collect();
            orders.push([imported, values.list(&order)]);
        }
    }
    part.header.initial = whole.header.initial.map(|initial| match whole.values.as_map(initial) {
        Some(_) => values.map(initials),
        None => values.import(&whole.values, initial),
    });
    part.header.version_orders = (!orders.is_empty()).then(|| values.map(orders));
}
