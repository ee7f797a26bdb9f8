//! Queues and stacks whose values repeat.
//!
//! The general search would guess the order of two insertions, and learn only when the elements leave whether it was
//! right. These searches put the choice off until then.

mod queue;
mod stack;
mod stack_sets;

use super::{Decision, Object, elements};
use crate::check::model::{Role, Shape};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;

/// `None` unless the operations all just put, take or peek.
pub(super) fn decide(Object { hinted, key, ops }: Object, meter: &mut Meter) -> Result<Option<Decision>, Exhausted> {
    let is_plain = |&op: &OpId| match hinted.role(op) {
        Role::Put(..) | Role::Take(..) | Role::TakeNothing | Role::TakeAnything => true,
        Role::About(_) => elements::end(hinted, op).is_some(),
        Role::Lists | Role::Other => false,
    };
    let Some(initial) = elements::initial(hinted, key) else { return Ok(None) };
    match hinted.shape {
        Shape::Queue if ops.iter().all(is_plain) => queue::decide(hinted, initial, ops, meter).map(Some),
        Shape::Stack if ops.iter().all(is_plain) => stack::decide(hinted, &initial, ops, meter).map(Some),
        _ => Ok(None),
    }
}
