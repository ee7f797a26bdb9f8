//! Queues and stacks whose values repeat.
//!
//! The general search would guess the order of two insertions, and learn only when the elements leave whether it was
//! right. These searches put the choice off until then.

mod queue;
mod stack;
mod stack_sets;

use super::Decision;
use crate::check::model::{HintedHistory, Role, Shape};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;

/// `None` unless the operations all just put or take.
pub(super) fn decide(bound: &HintedHistory, ops: &[OpId], meter: &mut Meter) -> Result<Option<Decision>, Exhausted> {
    let is_plain =
        |&op: &OpId| matches!(bound.role(op), Role::Put(..) | Role::Take(..) | Role::TakeNothing | Role::TakeAnything);
    match bound.shape {
        Shape::Queue if bound.starts_empty && ops.iter().all(is_plain) => queue::decide(bound, ops, meter).map(Some),
        Shape::Stack if bound.starts_empty && ops.iter().all(is_plain) => stack::decide(bound, ops, meter).map(Some),
        _ => Ok(None),
    }
}
