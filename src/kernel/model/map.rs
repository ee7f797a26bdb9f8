//! One entry of a map. Keys are checked apart, so that is all that a map's model needs.

use std::sync::Arc;

use super::{Call, Mistake, Specification, Unfit, agrees, legal_if};
use crate::kernel::history::Conventions;
use crate::kernel::value::{Value, Values};

/// A string under `get`, `put` and `append`, which starts empty.
pub(crate) struct Text;

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum TextOp {
    Get(Option<Arc<str>>),
    Put(Arc<str>),
    Append(Arc<str>),
}

impl Specification for Text {
    type State = String;
    type Op = TextOp;

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<String, String> {
        let given = given.filter(|value| !value.is_nil());
        given.map_or(Some(""), |value| values.as_text(value)).map(str::to_owned).ok_or("expected a string".into())
    }

    fn parse(&self, call: &Call) -> Result<TextOp, Unfit> {
        let text = |value| call.values.as_text(value).map(Arc::from);
        let argument = || text(call.argument()?).ok_or(Unfit::Argument("a string"));
        match (call.f, call.output) {
            (Value::GET | Value::READ, None) => Ok(TextOp::Get(None)),
            (Value::GET | Value::READ, Some(Value::NIL)) => Ok(TextOp::Get(Some("".into()))),
            (Value::GET | Value::READ, Some(seen)) => Ok(TextOp::Get(Some(text(seen).ok_or(Unfit::Result)?))),
            (Value::PUT | Value::WRITE, _) => argument().map(TextOp::Put),
            (Value::APPEND, _) => argument().map(TextOp::Append),
            _ => Err(Unfit::Function),
        }
    }

    fn step(&self, state: String, op: &TextOp) -> Result<impl IntoIterator<Item = String>, Mistake> {
        Ok(match op {
            TextOp::Get(seen) => legal_if(agrees(&seen.as_deref(), &state), state),
            TextOp::Put(new) => Some(new.to_string()),
            TextOp::Append(more) => Some(state + more),
        })
    }
}

/// Any value or none, under `get`, `put` and `remove`.
pub(crate) struct Slot;

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum SlotOp {
    Get(Option<Value>),
    Put(Value),
    /// With whether there was an entry, if that was recorded.
    Remove(Option<bool>),
}

impl Specification for Slot {
    type State = Option<Value>;
    type Op = SlotOp;

    fn initial(&self, given: Option<Value>, _: &Values, _: &Conventions) -> Result<Option<Value>, String> {
        Ok(given)
    }

    fn parse(&self, call: &Call) -> Result<SlotOp, Unfit> {
        match call.name() {
            "get" | "read" => Ok(SlotOp::Get(call.output)),
            "put" | "write" => call.argument().map(SlotOp::Put),
            "remove" | "delete" => call.found().map(SlotOp::Remove),
            _ => Err(Unfit::Function),
        }
    }

    fn step(&self, state: Option<Value>, op: &SlotOp) -> Result<impl IntoIterator<Item = Option<Value>>, Mistake> {
        Ok(match op {
            SlotOp::Get(seen) => legal_if(agrees(seen, state.unwrap_or(Value::NIL)), state),
            SlotOp::Put(new) => Some(Some(*new)),
            SlotOp::Remove(found) => legal_if(agrees(found, state.is_some()), None),
        })
    }
}
