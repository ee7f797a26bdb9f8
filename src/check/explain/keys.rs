//! The keys that an operation touches, wherever its workload writes them.

use crate::kernel::history::{History, Op, Step, StepKind};
use crate::kernel::transactions::{Predicate, list_rows};
use crate::kernel::value::{Value, Values};

const KAFKA: &str = "kafka";
const ETCD: &str = "etcd";

/// The keys of `op`, with repeats: its own, those of its steps, or those of the Kafka logs that it names.
pub(crate) fn keys_of(history: &History, op: &Op) -> Vec<Value> {
    let mut keys = Vec::from_iter(op.key.present());
    for step in history.steps_of(op) {
        if step.kind == StepKind::Predicate {
            keys.extend(keys_of_scan(&history.values, step));
        } else {
            keys.push(step.key);
        }
    }
    if is_kafka(history) {
        let value = if op.is_ok() { op.output } else { op.input };
        keys.extend(value.present().map(|value| kafka_keys(&history.values, value)).unwrap_or_default());
    }
    keys
}

/// The keys that a counterexample has narrowed a predicate read to, or else those of the rows that it returned.
fn keys_of_scan(values: &Values, scan: &Step) -> Vec<Value> {
    if let Some(among) = Predicate::parse(scan.key, values).and_then(|predicate| predicate.among) {
        return among.to_vec();
    }
    let mut rows = Vec::new();
    list_rows(scan.value, values, &mut rows);
    rows.iter().map(|&[key, _]| key).collect()
}

/// A key as a reader is shown it. JSON has to quote Kafka's key 7 in a poll and not in a send, so both are shown bare.
pub(crate) fn key_name(history: &History, key: Value) -> String {
    if is_kafka(history) { history.values.brief_label(key) } else { history.values.brief(key) }
}

/// Whether the model's keys are inside its values. [`History::summary`] then counts the whole store as one key.
pub(crate) fn has_keys_in_values(model: &str) -> bool {
    matches!(model, KAFKA | ETCD)
}

pub(crate) fn is_kafka(history: &History) -> bool {
    history.header.model.as_deref() == Some(KAFKA)
}

pub(crate) fn is_etcd(history: &History) -> bool {
    history.header.model.as_deref() == Some(ETCD)
}

/// The keys in `[[:send k v] [:poll {k messages}]]`, or in an assignment: `[k ...]` or `{:keys [k ...]}`.
fn kafka_keys(values: &Values, value: Value) -> Vec<Value> {
    let list = values.field(value, "keys").unwrap_or(value);
    let mut keys = Vec::new();
    for &item in values.as_items(list).unwrap_or_default() {
        match values.as_items(item) {
            None => keys.push(item),
            Some(&[_send, key, _message]) => keys.push(key),
            Some(&[_poll, polled]) => {
                keys.extend(values.as_map(polled).unwrap_or_default().iter().map(|&[key, _]| key))
            }
            Some(_) => {}
        }
    }
    keys
}
