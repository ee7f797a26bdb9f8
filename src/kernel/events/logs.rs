//! What the events of Jepsen's Kafka workload say outside the value of an ok completion.
//!
//! An operation has only an argument and a result, so it is moved into those, in the shapes that the workload's rule
//! reads. A history that is written out then keeps it.

use super::Event;
use crate::kernel::history::History;
use crate::kernel::rules::kafka::steps::{LACKS_FIELDS, are_steps};
use crate::kernel::value::{Value, Values};

/// Adds a last step `[:rebalance [k ...]]` with every key in a `:rebalance-log`.
#[cold]
pub(crate) fn note_rebalances(event: &mut Event, rebalance_log: Value, values: &mut Values) {
    let mut keys = Vec::new();
    for &entry in values.as_items(rebalance_log).unwrap_or_default() {
        keys.extend(values.field(entry, "keys").and_then(|keys| values.as_items(keys)).unwrap_or_default());
    }
    if keys.is_empty() || !are_steps(event.value, values) {
        return;
    }
    let rebalance = [values.text("rebalance"), values.list(&keys)];
    let mut steps = values.as_items(event.value).unwrap_or_default().to_vec();
    steps.push(values.list(&rebalance));
    event.value = values.list(&steps);
}

/// Makes `{:keys [k ...] :seek-to-beginning? true}` of the keys of an `assign` that has that flag.
#[cold]
pub(crate) fn note_rewind(event: &mut Event, values: &mut Values) {
    if matches!(values.as_text(event.f), Some("assign" | "subscribe")) && event.value != Value::ABSENT {
        let [keys, flag] = ["keys", "seek-to-beginning?"].map(|name| values.text(name));
        event.value = values.map(vec![[keys, event.value], [flag, Value::TRUE]]);
    }
}

/// Makes `{:keys [k ...] :lacks-fields? true}` of the keys of each assignment, in a history that was read from a format
/// with no place for the two fields above. A history with no sends or polls is of another workload, and is left alone.
pub(crate) fn note_lacking_fields(history: &mut History) {
    let History { ops, values, .. } = history;
    let assigns = |f| matches!(values.as_text(f), Some("assign" | "subscribe"));
    let has_steps = |input| are_steps(input, values) && values.as_items(input) != Some(&[]);
    let assignments: Vec<usize> =
        (0..ops.len()).filter(|&index| !ops[index].f.is_known() && assigns(ops[index].f)).collect();
    if assignments.is_empty() || !ops.iter().any(|op| has_steps(op.input)) {
        return;
    }
    let [keys, flag] = ["keys", LACKS_FIELDS].map(|name| values.text(name));
    for index in assignments {
        let op = &mut ops[index];
        op.input = values.map(vec![[keys, op.input], [flag, Value::TRUE]]);
        if op.is_ok() {
            op.output = op.input;
        }
    }
}

/// The argument to keep for an operation that failed or timed out. Its completion may show offsets and polled messages,
/// which tell of the log whatever became of the operation.
#[cold]
pub(super) fn fuller_argument(invoked: Value, completed: Value, values: &Values) -> Value {
    let count = |steps| values.as_items(steps).map_or(0, <[_]>::len);
    let says_more = are_steps(invoked, values) && are_steps(completed, values) && count(completed) >= count(invoked);
    if says_more { completed } else { invoked }
}
