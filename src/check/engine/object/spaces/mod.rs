//! Spaces for the [beam](crate::check::engine::beam): each gives only the successors of a node, and a rank.
//!
//! The frontier search guesses the order of two concurrent updates at once. In a queue it learns whether it was right
//! only when the elements leave, and in a counter the order does not matter at all. These spaces are laid out so that
//! no such guess is needed.

pub(super) mod counter;
pub(super) mod queue;
pub(super) mod sequential;
pub(super) mod stack;
mod stack_sets;

use super::{Object, elements};
use crate::check::model::Role;
use crate::kernel::value::Value;

/// The initial elements of a container, front first, if they are known and every operation puts, takes or peeks.
fn initial_elements(Object { hinted, key, ops }: Object) -> Option<Vec<Value>> {
    let is_supported = ops.iter().all(|&op| match hinted.role(op) {
        Role::Put(..) | Role::Take(..) | Role::TakeNothing | Role::TakeAnything => true,
        Role::About(_) => elements::end(hinted, op).is_some(),
        Role::Lists | Role::Other => false,
    });
    if is_supported { elements::initial(hinted, key) } else { None }
}
