//! Models of one entry of a map. Each key is checked separately, so a map needs no model of its own.

use std::sync::Arc;

use crate::kernel::history::Conventions;
use crate::kernel::model::laws::{Laws, Merger};
use crate::kernel::model::{Call, Effect, Mistake, Shape, Specification, Unfit, agrees, legal_if};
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

// The laws.

impl Laws<String, TextOp> for Text {
    fn effect(&self, op: &TextOp) -> Effect<String> {
        match op {
            TextOp::Get(seen) => seen.as_deref().map_or(Effect::Reads, |seen| Effect::Sees(seen.to_owned())),
            TextOp::Put(new) => Effect::Overwrites(new.to_string()),
            TextOp::Append(_) => Effect::Other,
        }
    }

    fn shape(&self) -> Shape {
        Shape::Text
    }

    /// A read is legal in just the string that it returned.
    fn start_for(&self, op: &TextOp, _: &Values) -> Option<String> {
        let TextOp::Get(Some(seen)) = op else { return None };
        serde_json::to_string(&**seen).ok()
    }

    /// If the only string that was read is "abc", then "x" and "y" cannot be told apart: neither is a prefix of it,
    /// appending keeps that so, and no read is legal until a put replaces them. Puts and appends are always legal. So
    /// one such string can stand for all.
    fn merger(&self, ops: &[&TextOp]) -> Option<Merger<String>> {
        let mut read = Vec::new();
        for op in ops {
            if let TextOp::Get(Some(seen)) = op {
                read.push(seen.clone());
            }
        }
        read.sort_unstable();
        // The strings that begin with `text` stand together, from the first that is not less than it.
        let is_prefix_of_a_read = move |text: &str| {
            read.get(read.partition_point(|seen| **seen < *text)).is_some_and(|seen| seen.starts_with(text))
        };
        let mut unreadable = String::new();
        while is_prefix_of_a_read(&unreadable) {
            unreadable.push('\0');
        }
        Some(Box::new(move |text| if is_prefix_of_a_read(&text) { text } else { unreadable.clone() }))
    }
}

impl Laws<Option<Value>, SlotOp> for Slot {
    fn effect(&self, op: &SlotOp) -> Effect<Option<Value>> {
        match op {
            // A read of nil is legal in two states: with no entry, and with nil stored.
            SlotOp::Get(None | Some(Value::NIL)) => Effect::Reads,
            SlotOp::Get(Some(seen)) => Effect::Sees(Some(*seen)),
            SlotOp::Put(new) => Effect::Overwrites(Some(*new)),
            SlotOp::Remove(None) => Effect::Overwrites(None),
            SlotOp::Remove(Some(true)) => Effect::Leaves(None),
            SlotOp::Remove(Some(false)) => Effect::Sees(None),
        }
    }
}
