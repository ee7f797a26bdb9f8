//! A direct-mapped cache from an operation as recorded to its [`Class`].
//!
//! Most histories repeat a few operations, such as `write 3`. A look-up is faster than parsing each again, because the
//! parser's branches are unpredictable.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::Class;
use crate::kernel::history::{Op, Status};
use crate::kernel::value::Value;

/// An operation's function, input, output and status. Unless it has steps, a model sees nothing else of it.
type Recorded = ([Value; 3], Status);

pub(super) struct Recent(Vec<(Option<Recorded>, Class)>);

impl Recent {
    pub fn new(operations: usize) -> Recent {
        Recent(vec![(None, 0); (operations / 64).clamp(1, 2048).next_power_of_two()])
    }

    /// The class of `op`, which `parse` gives unless it is remembered.
    #[inline(always)]
    pub fn class<E>(&mut self, op: &Op, parse: impl FnOnce() -> Result<Class, E>) -> Result<Class, E> {
        let recorded = (op.step_count == 0).then_some(([op.f, op.input, op.output], op.status));
        let hash = FixedState::default().hash_one((op.f, op.input, op.output, op.status as u8));
        let at = hash as usize & (self.0.len() - 1);
        if recorded.is_none() || self.0[at].0 != recorded {
            self.0[at] = (recorded, parse()?);
        }
        Ok(self.0[at].1)
    }
}
