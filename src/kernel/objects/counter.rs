//! Counters.

use crate::kernel::history::Conventions;
use crate::kernel::model::laws::{Folded, Laws};
use crate::kernel::model::{Call, Effect, Mistake, Specification, Unfit, agrees, initial_int, legal_if};
use crate::kernel::value::{Value, Values};

/// A 64-bit integer under `add`, `increment`, `decrement` and `read`. It wraps, as a `long` does.
pub(crate) struct Counter;

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum CounterOp {
    Read(Option<i64>),
    Add(i64),
}

impl Specification for Counter {
    type State = i64;
    type Op = CounterOp;

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<i64, String> {
        let Some(map) = given.filter(|&value| values.as_map(value).is_some()) else {
            return initial_int(given, 0, values);
        };
        // A replicated counter's state is what each actor has added (`p`) and subtracted (`n`).
        let total = |side| {
            let actors =
                values.field(map, side).and_then(|actors| values.as_map(actors)).ok_or("expected an integer")?;
            actors
                .iter()
                .try_fold(0i64, |sum, actor| Ok::<_, String>(sum.wrapping_add(initial_int(Some(actor[1]), 0, values)?)))
        };
        Ok(total("p")?.wrapping_sub(total("n")?))
    }

    #[inline]
    fn parse(&self, call: &Call) -> Result<CounterOp, Unfit> {
        let amount = || match call.argument()? {
            Value::NIL if call.f != Value::ADD => Ok(1),
            amount => call.values.as_int(amount).ok_or(Unfit::Argument("an integer")),
        };
        match (call.f, call.output) {
            (Value::READ | Value::GET, None) => Ok(CounterOp::Read(None)),
            // A counter that nobody has touched often has no row yet.
            (Value::READ | Value::GET, Some(Value::NIL)) if call.conventions.has_loose_results => {
                Ok(CounterOp::Read(Some(0)))
            }
            (Value::READ | Value::GET, Some(seen)) => {
                Ok(CounterOp::Read(Some(call.values.as_int(seen).ok_or(Unfit::Result)?)))
            }
            (Value::ADD | Value::INCREMENT | Value::DECREMENT, _) if call.is_refused() => Ok(CounterOp::Add(0)),
            (Value::ADD | Value::INCREMENT, _) => amount().map(CounterOp::Add),
            (Value::DECREMENT, _) => amount().map(|amount| CounterOp::Add(amount.wrapping_neg())),
            _ => Err(Unfit::Function),
        }
    }

    fn step(&self, state: i64, op: &CounterOp) -> Result<impl IntoIterator<Item = i64>, Mistake> {
        Ok(match op {
            CounterOp::Read(seen) => legal_if(agrees(seen, state), state),
            CounterOp::Add(amount) => Some(state.wrapping_add(*amount)),
        })
    }
}

// The laws.

impl Laws<i64, CounterOp> for Counter {
    fn effect(&self, op: &CounterOp) -> Effect<i64> {
        match op {
            CounterOp::Read(Some(seen)) => Effect::Sees(*seen),
            CounterOp::Read(None) => Effect::Reads,
            CounterOp::Add(_) => Effect::Other,
        }
    }

    /// Adds are always legal and commute, so the `settled` ones, which have returned, can all go first in any order.
    fn fold(&self, start: i64, settled: &[&CounterOp], _: &[&CounterOp], _: &Values) -> Option<Folded<i64>> {
        let mut state = start;
        for add in settled.iter().filter(|op| matches!(op, CounterOp::Add(_))) {
            state = self.step(state, add).ok()?.into_iter().next()?;
        }
        Some(Folded { state, json: state.to_string() })
    }
}
