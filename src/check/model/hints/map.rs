//! Hints for the entries of maps.

use crate::check::model::{Effect, Hints, Shape};
use crate::kernel::model::map::{Slot, SlotOp, Text, TextOp};
use crate::kernel::value::Value;

impl Hints for Text {
    fn effect(&self, op: &TextOp) -> Effect<String> {
        match op {
            TextOp::Get(Some(seen)) => Effect::Sees(seen.to_string()),
            TextOp::Get(None) => Effect::Reads,
            TextOp::Put(new) => Effect::Overwrites(new.to_string()),
            TextOp::Append(_) => Effect::Blind,
        }
    }

    fn shape(&self) -> Shape {
        Shape::Text
    }
}

impl Hints for Slot {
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
