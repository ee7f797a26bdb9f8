//! The laws of counters.

use super::{Folded, Laws};
use crate::kernel::model::counter::{Counter, CounterOp};
use crate::kernel::model::{Effect, Specification};
use crate::kernel::value::Values;

impl Laws<i64, CounterOp> for Counter {
    fn effect(&self, op: &CounterOp) -> Effect<i64> {
        match op {
            CounterOp::Read(Some(seen)) => Effect::Sees(*seen),
            CounterOp::Read(None) => Effect::Reads,
            CounterOp::Add(_) => Effect::Other,
        }
    }

    /// Adds are always legal and commute, so the settled ones can all go first, in any one order.
    fn fold(&self, start: i64, settled: &[&CounterOp], _: &[&CounterOp], _: &Values) -> Option<Folded<i64>> {
        let mut state = start;
        for add in settled.iter().filter(|op| matches!(op, CounterOp::Add(_))) {
            state = self.step(state, add).ok()?.into_iter().next()?;
        }
        Some(Folded { state, json: state.to_string() })
    }
}
