//! The laws of counters.

use super::{Folded, Footprint, Laws};
use crate::kernel::model::Specification;
use crate::kernel::model::counter::{Counter, CounterOp};
use crate::kernel::value::Values;

impl Laws<i64, CounterOp> for Counter {
    fn footprint(&self, op: &CounterOp) -> Footprint<i64> {
        match op {
            CounterOp::Read(Some(seen)) => Footprint::sees(*seen),
            CounterOp::Read(None) => Footprint::READS,
            CounterOp::Add(_) => Footprint::UNKNOWN,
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
