//! The laws of the entries of maps.

use super::{Laws, Merger};
use crate::kernel::model::map::{Slot, SlotOp, Text, TextOp};
use crate::kernel::model::{Effect, Shape};
use crate::kernel::value::{Value, Values};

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
