//! Operations whose own key is not the object that they act on.
//!
//! Engines check each [`Op::key`] apart. A map with range scans is one object, so its `put 7` on key 1 must have no
//! such key. Its own key is then kept beside its input, as `{"op.key" 1, "op.input" 7}`.

use super::{History, Op, OpId};
use crate::kernel::value::{Value, Values};

const OWN_KEY: &str = "op.key";
const OWN_INPUT: &str = "op.input";

/// An operation's key and input, as they were recorded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recorded {
    pub key: Value,
    pub input: Value,
}

impl Recorded {
    /// What an operation's `input` keeps, if [`History::move_to_object`] has put it there.
    pub fn kept_in(input: Value, values: &Values) -> Option<Recorded> {
        Some(Recorded { key: values.field(input, OWN_KEY)?, input: values.field(input, OWN_INPUT)? })
    }
}

impl History {
    /// Has all operations checked together, as those of one object.
    pub(crate) fn join_keys(&mut self) {
        for id in 0..self.ops.len() as OpId {
            self.move_to_object(id, Value::ABSENT);
        }
    }

    /// Has an operation checked with the others of `object`, and keeps its own key. A second call changes nothing.
    pub(crate) fn move_to_object(&mut self, id: OpId, object: Value) {
        let Op { key, input, .. } = *self.op(id);
        let (op, values) = (&mut self.ops[id as usize], &mut self.values);
        // A transaction has keys only in its steps.
        let is_transaction = input == Value::ABSENT;
        if object != key && !is_transaction && Recorded::kept_in(input, values).is_none() {
            let own_key = key.present().unwrap_or(Value::NIL);
            let kept = vec![[values.text(OWN_KEY), own_key], [values.text(OWN_INPUT), input]];
            op.input = values.map(kept);
        }
        op.key = object;
    }
}
