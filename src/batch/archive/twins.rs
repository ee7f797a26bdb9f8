//! Tells whether two history files of one run are copies, as `history.edn` and a `history.csv` made from it are.

use super::stream::Stored;
use crate::check::analysis::{Options, pose};
use crate::check::workload::Registry;
use crate::kernel::history::{History, Op, OpId, Step};
use crate::kernel::value::Value;

/// Whether they hold the same histories. Lines, times and faults may differ.
pub fn are_copies(first: &Stored, second: &Stored, registry: &Registry) -> bool {
    match (first, second) {
        (Stored::One(first), Stored::One(second)) => {
            have_same_operations(first.history.clone(), second.history.clone(), registry)
        }
        (Stored::Many(first), Stored::Many(second)) => {
            let is_copy = |number| match (first.load(number, None), second.load(number, None)) {
                (Ok(first), Ok(second)) => have_same_operations(first.history, second.history, registry),
                _ => false,
            };
            first.divided.names() == second.divided.names() && (0..first.divided.names().len()).all(is_copy)
        }
        _ => false,
    }
}

fn have_same_operations(first: History, second: History, registry: &Registry) -> bool {
    // Posing moves keys out of their tuples, as `convert` does for a table.
    let [first, mut second] = [first, second].map(|history| pose(history, &Options::default(), registry).history);
    if first.ops.len() != second.ops.len() || order_of_events(&first) != order_of_events(&second) {
        return false;
    }
    let mut values = std::mem::take(&mut second.values);
    let mut same = |own: Value, other: Value| values.import(&first.values, own) == other;
    first.ops.iter().zip(&second.ops).all(|(own, other)| {
        let (own_steps, other_steps) = (first.steps_of(own), second.steps_of(other));
        own.status == other.status
            && own_steps.len() == other_steps.len()
            && parts(own, own_steps).zip(parts(other, other_steps)).all(|(own, other)| same(own, other))
            && own_steps.iter().zip(other_steps).all(|(own, other)| own.kind == other.kind)
    })
}

/// The values that say what an operation did.
fn parts(op: &Op, steps: &[Step]) -> impl Iterator<Item = Value> {
    // An update may be acknowledged with its argument or with nothing, and a transaction's function is only a name.
    let output = if op.output == op.input { Value::NIL } else { op.output };
    let f = if steps.is_empty() { op.f } else { Value::TXN };
    [op.process, f, op.key, op.input, output].into_iter().chain(steps.iter().flat_map(|step| [step.key, step.value]))
}

/// The operation of each call, and of each return that orders anything.
fn order_of_events(history: &History) -> Vec<OpId> {
    let mut events = Vec::new();
    for (id, op) in history.numbered() {
        events.push((op.call, id));
        events.extend(op.is_ok().then_some((op.ret, id)));
    }
    events.sort_unstable();
    events.into_iter().map(|(_, id)| id).collect()
}
