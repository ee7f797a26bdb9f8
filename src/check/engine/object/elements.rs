//! What is known of a container's initial elements and ends.

use crate::check::model::{End, HintedHistory, Role, Shape};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// The elements that a container of no capacity holds at the start, front first, if they are known.
pub(super) fn initial(hinted: &HintedHistory, key: Value) -> Option<Vec<Value>> {
    let is_empty =
        hinted.starts_empty && matches!(hinted.shape, Shape::Queue | Shape::Stack | Shape::PriorityQueue | Shape::Bag);
    hinted.initial_elements(key).or(is_empty.then(Vec::new))
}

/// The end of a container that a peek looks at or a pending removal takes from, if it is known.
pub(super) fn end(hinted: &HintedHistory, op: OpId) -> Option<End> {
    match (hinted.role(op), hinted.shape) {
        (Role::TakeAnything, Shape::Queue | Shape::PriorityQueue | Shape::Bag) => Some(End::Front),
        (Role::TakeAnything, Shape::Stack) => Some(End::Back),
        _ => hinted.end(op),
    }
}
