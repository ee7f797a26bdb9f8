//! The shapes of Kafka's operations.

use crate::kernel::history::{History, Op};
use crate::kernel::rules::function;
use crate::kernel::value::{Value, Values};

/// Marks an assignment that was read from Jepsen's text, which has only each event's value.
pub(crate) const LACKS_FIELDS: &str = "lacks-fields?";

/// What an operation is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// `send`, `poll` or `txn`, whose value is a list of steps.
    Steps,
    /// `assign` or `subscribe`, whose value is the keys that replace the client's.
    Assigns,
    Nothing,
}

impl Purpose {
    pub fn of(history: &History, op: &Op) -> Option<Purpose> {
        match function(history, op) {
            "send" | "poll" | "txn" => Some(Purpose::Steps),
            "assign" | "subscribe" => Some(Purpose::Assigns),
            "crash" | "debug-topic-partitions" => Some(Purpose::Nothing),
            _ => None,
        }
    }
}

/// A value at an offset, if that is known.
#[derive(Clone, Copy)]
pub(super) struct Record {
    pub offset: Option<i64>,
    pub value: Value,
}

impl Record {
    /// Reads `[offset value]`.
    pub fn of(pair: Value, values: &Values) -> Option<Record> {
        let [offset, value] = values.as_pair(pair)?;
        let offset = if offset.is_nil() { None } else { Some(values.as_int(offset)?) };
        Some(Record { offset, value })
    }
}

pub(super) enum Step<'a> {
    /// `[:send k v]`, or `[:send k [offset v]]`.
    Send(Value, Record),
    /// `[:poll]`, which does not say that nothing came: some clients complete a poll without recording what it gave.
    BlankPoll,
    /// `[:poll {k [[offset v] ...]}]`.
    Poll(&'a [[Value; 2]]),
    /// `[:rebalance [k ...]]`: the system gave these keys to the client, or took them away, during the operation.
    Rebalance(&'a [Value]),
}

impl<'a> Step<'a> {
    pub fn of(step: Value, values: &'a Values) -> Option<Step<'a>> {
        let (&name, arguments) = values.as_items(step)?.split_first()?;
        match (values.as_text(name)?, arguments) {
            ("send", &[key, sent]) => {
                Some(Step::Send(key, Record::of(sent, values).unwrap_or(Record { offset: None, value: sent })))
            }
            ("poll", [] | [Value::NIL]) => Some(Step::BlankPoll),
            ("poll", &[polled]) => values.as_map(polled).map(Step::Poll),
            ("rebalance", &[keys]) => values.as_items(keys).map(Step::Rebalance),
            _ => None,
        }
    }
}

/// Whether a value is a step, down to each record that it polled.
fn is_step(step: Value, values: &Values) -> bool {
    let are_records = |records: Value| match values.as_items(records) {
        Some(pairs) => pairs.iter().all(|&pair| Record::of(pair, values).is_some()),
        None => records.is_nil(),
    };
    match Step::of(step, values) {
        Some(Step::Poll(polled)) => polled.iter().all(|&[_, records]| are_records(records)),
        other => other.is_some(),
    }
}

/// Whether a value is a list of steps.
pub(crate) fn are_steps(value: Value, values: &Values) -> bool {
    values.as_items(value).is_some_and(|steps| steps.iter().all(|&step| is_step(step, values)))
}

/// What an `assign` or a `subscribe` asks for.
pub(super) struct Assignment<'a> {
    pub keys: &'a [Value],
    /// Whether the client goes back to the start of each log.
    pub rewinds: bool,
    /// Whether the file's format had no place for `:seek-to-beginning?`, nor for the client's `:rebalance-log`.
    pub lacks_fields: bool,
}

impl<'a> Assignment<'a> {
    /// Reads `[k ...]`, or `{:keys [k ...]}` with `:seek-to-beginning? true` or `:lacks-fields? true`.
    pub fn of(value: Value, values: &'a Values) -> Option<Assignment<'a>> {
        let keys = values.field(value, "keys").unwrap_or(value);
        let keys = if keys.is_nil() { &[] } else { values.as_items(keys)? };
        let is_set = |flag| values.field(value, flag) == Some(Value::TRUE);
        Some(Assignment { keys, rewinds: is_set("seek-to-beginning?"), lacks_fields: is_set(LACKS_FIELDS) })
    }
}

/// Whether an operation is invoked as one of Kafka's.
pub(crate) fn admits(history: &History, op: &Op) -> bool {
    let values = &history.values;
    match Purpose::of(history, op) {
        Some(Purpose::Steps) if op.input == Value::ABSENT => op.step_count == 0,
        Some(Purpose::Steps) => are_steps(op.input, values),
        Some(Purpose::Assigns) => Assignment::of(op.input, values).is_some(),
        Some(Purpose::Nothing) => true,
        None => false,
    }
}
