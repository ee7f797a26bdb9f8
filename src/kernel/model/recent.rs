//! The classes of the operations seen last. Where values repeat this spares parsing, whose branches are unpredictable.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::Class;
use crate::kernel::history::{Op, Status};
use crate::kernel::value::Value;

/// All that a model sees of an operation without steps.
type Recorded = ([Value; 3], Status);

pub(super) struct Recent(Vec<(Option<Recorded>, Class)>);

impl Recent {
    pub fn new(operations: usize) -> Recent {
        Recent(vec![(None, 0); (operations / 64).clamp(1, 2048).next_power_of_two()])
    }

    /// The class of `op`, which `parse` gives unless it is remembered.
    #[inline(always)]
    pub fn class<E>(&mut self, op: &Op, parse: impl FnOnce() -> Result<Class, E>) -> Result<Class, E> {
        let recorded = Some(([op.f, op.input, op.output], op.status)).filter(|_| op.step_count == 0);
        let at =
            FixedState::default().hash_one((op.f, op.input, op.output, op.status as u8)) as usize & (self.0.len() - 1);
        if recorded.is_none() || self.0[at].0 != recorded {
            self.0[at] = (recorded, parse()?);
        }
        Ok(self.0[at].1)
    }
}
