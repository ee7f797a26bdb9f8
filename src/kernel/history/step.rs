//! The steps of a transaction, `[f key value]`, which Jepsen calls micro-operations.

use crate::kernel::names::named_enum;
use crate::kernel::value::{Value, Values};

named_enum! {
    /// What a transaction's step does. Of a register, nil means that the key has no row.
    pub enum StepKind {
        Read = "r" | "read",
        Write = "w" | "write",
        Append = "append",
        /// The key had no row, and now has the value.
        Insert = "insert",
        /// The key now has no row. The value is nil.
        Delete = "delete",
        /// The key has a row, whatever its value. The step's value is nil.
        Exists = "exists",
        /// A predicate read. The step's key is the predicate, and its value is the rows that match.
        Predicate = "rp",
        // No file has the rest. They are what predicate reads expand to.
        /// A key range left this key out, so it had no row. The value is nil.
        Absent = "absent",
        /// A predicate on values left this key out. The step's value is the predicate.
        Unmatched = "unmatched",
        /// A predicate read returned this row, which does not match, or returned its key twice.
        Mismatched = "mismatched",
    }
}

impl StepKind {
    /// The kind that a file means by `name`.
    #[inline]
    pub(crate) fn named(name: &[u8]) -> Option<StepKind> {
        match name {
            b"r" | b"read" => Some(StepKind::Read),
            b"w" | b"write" => Some(StepKind::Write),
            b"append" => Some(StepKind::Append),
            b"insert" => Some(StepKind::Insert),
            b"delete" => Some(StepKind::Delete),
            b"exists" => Some(StepKind::Exists),
            b"rp" => Some(StepKind::Predicate),
            _ => None,
        }
    }

    /// Whether it changes nothing, and has a result only if its transaction is ok.
    #[inline]
    pub fn is_read(self) -> bool {
        !matches!(self, StepKind::Write | StepKind::Append | StepKind::Insert | StepKind::Delete)
    }

    /// Whether it is a read that does not say which value it saw.
    #[inline]
    pub fn is_partial_read(self) -> bool {
        matches!(self, StepKind::Exists | StepKind::Unmatched | StepKind::Mismatched)
    }

    /// Whether it is the read of a key that a predicate left out. To miss a write with such a read is a phantom.
    #[inline]
    pub fn is_left_out(self) -> bool {
        matches!(self, StepKind::Absent | StepKind::Unmatched)
    }

    /// Whether it treats registers as the rows of a table: it is anything but a plain read, write or append.
    #[inline]
    pub fn is_about_rows(self) -> bool {
        !matches!(self, StepKind::Read | StepKind::Write | StepKind::Append)
    }
}

/// One step of a transaction. A read's value means nothing unless the transaction is ok.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    /// What it does.
    pub kind: StepKind,
    /// The key, or the predicate of a predicate read.
    pub key: Value,
    /// The value read, written or appended.
    pub value: Value,
}

impl Step {
    /// The step `[kind key value]`, or with no value `[kind key]`. `None` if that is not how the kind is written.
    #[inline]
    pub(crate) fn written_as(kind: StepKind, key: Value, value: Option<Value>) -> Option<Step> {
        let is_well_formed = match kind {
            StepKind::Delete | StepKind::Exists => value.is_none_or(|value| value == Value::NIL),
            // Some suites invoke a read as `[:r k]`.
            _ => value.is_some() || kind.is_read(),
        };
        is_well_formed.then_some(Step { kind, key, value: value.unwrap_or(Value::NIL) })
    }

    /// Reads a step from a list.
    pub(crate) fn parse(step: Value, values: &Values) -> Option<Step> {
        let (name, key, value) = match *values.as_items(step)? {
            [name, key, value] => (name, key, Some(value)),
            [name, key] => (name, key, None),
            _ => return None,
        };
        Step::written_as(StepKind::named(values.as_text(name)?.as_bytes())?, key, value)
    }

    /// Whether `completed` are the steps `invoked`, but for what the reads saw.
    #[inline]
    pub(crate) fn complete(invoked: &[Step], completed: &[Step]) -> bool {
        let same =
            |(a, b): (&Step, &Step)| a.kind == b.kind && a.key == b.key && (a.kind.is_read() || a.value == b.value);
        invoked.len() == completed.len() && invoked.iter().zip(completed).all(same)
    }

    /// The same, where steps on different keys may have changed places. Some clients sort a transaction's steps by key.
    pub(crate) fn complete_in_any_order(invoked: &[Step], completed: &[Step]) -> bool {
        Step::complete(invoked, completed) || Step::complete(&Step::by_key(invoked), &Step::by_key(completed))
    }

    /// Whether `completed` has each key's `invoked` steps in their order. It may have further steps, and values for
    /// writes that were invoked with nil.
    pub(crate) fn elaborate(invoked: &[Step], completed: &[Step]) -> bool {
        let mut rest = Step::by_key(completed).into_iter();
        Step::by_key(invoked).iter().all(|asked| {
            let is_open = asked.kind.is_read() || asked.value == Value::NIL;
            rest.any(|done| done.kind == asked.kind && done.key == asked.key && (is_open || done.value == asked.value))
        })
    }

    /// The steps grouped by key, with each key's in their original order.
    fn by_key(steps: &[Step]) -> Vec<Step> {
        let mut sorted = steps.to_vec();
        sorted.sort_by_key(|step| step.key);
        sorted
    }
}
