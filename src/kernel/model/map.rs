//! One entry of a map. Keys are checked apart, so that is all that a map's model needs.

use std::sync::Arc;

use super::{Call, Effect, Model, Shape, Unfit, agrees, legal_if};
use crate::kernel::value::{Value, Values};

/// A string under `get`, `put` and `append`, which starts empty.
pub(super) struct Text;

#[derive(PartialEq, Eq, Hash)]
pub(super) enum TextOp {
    Get(Option<Arc<str>>),
    Put(Arc<str>),
    Append(Arc<str>),
}

impl Model for Text {
    type State = String;
    type Op = TextOp;

    fn initial(&self, given: Option<Value>, values: &Values) -> Result<String, String> {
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

    fn step(&self, state: String, op: &TextOp) -> impl IntoIterator<Item = String> {
        match op {
            TextOp::Get(seen) => legal_if(agrees(&seen.as_deref(), &state), state),
            TextOp::Put(new) => Some(new.to_string()),
            TextOp::Append(more) => Some(state + more),
        }
    }

    fn effect(&self, op: &TextOp) -> Effect<String> {
        match op {
            TextOp::Get(Some(seen)) => Effect::Sees(seen.to_string()),
            TextOp::Get(None) => Effect::Reads,
            TextOp::Put(new) => Effect::Overwrites(new.to_string()),
            TextOp::Append(_) => Effect::Blind,
        }
    }

    fn start_for(&self, op: &TextOp, _: &Values) -> Option<String> {
        if let TextOp::Get(Some(seen)) = op { serde_json::to_string(&**seen).ok() } else { None }
    }

    fn shape(&self) -> Shape {
        Shape::Text
    }
}

/// Any value or none, under `get`, `put` and `remove`.
pub(super) struct Slot;

#[derive(PartialEq, Eq, Hash)]
pub(super) enum SlotOp {
    Get(Option<Value>),
    Put(Value),
    /// With whether there was an entry, if that was recorded.
    Remove(Option<bool>),
}

impl Model for Slot {
    type State = Option<Value>;
    type Op = SlotOp;

    fn initial(&self, given: Option<Value>, _: &Values) -> Result<Option<Value>, String> {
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

    fn step(&self, state: Option<Value>, op: &SlotOp) -> impl IntoIterator<Item = Option<Value>> {
        match op {
            SlotOp::Get(seen) => legal_if(agrees(seen, state.unwrap_or(Value::NIL)), state),
            SlotOp::Put(new) => Some(Some(*new)),
            SlotOp::Remove(found) => legal_if(agrees(found, state.is_some()), None),
        }
    }

    fn effect(&self, op: &SlotOp) -> Effect<Option<Value>> {
        match *op {
            // Nil is what both a missing entry and a stored nil look like.
            SlotOp::Get(None | Some(Value::NIL)) => Effect::Reads,
            SlotOp::Get(seen) => Effect::Sees(seen),
            SlotOp::Put(new) => Effect::Overwrites(Some(new)),
            SlotOp::Remove(None) => Effect::Overwrites(None),
            SlotOp::Remove(Some(false)) => Effect::Sees(None),
            SlotOp::Remove(Some(true)) => Effect::Leaves(None),
        }
    }
}
