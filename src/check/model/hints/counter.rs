//! Hints for counters.

use crate::check::model::{Effect, Hints};
use crate::kernel::model::counter::{Counter, CounterOp};

impl Hints for Counter {
    fn effect(&self, op: &CounterOp) -> Effect<i64> {
        match *op {
            CounterOp::Read(seen) => seen.map_or(Effect::Reads, Effect::Sees),
            CounterOp::Add(amount) => Effect::Adds(amount),
        }
    }

    fn count(&self, state: &i64) -> Option<i64> {
        Some(*state)
    }
}
