//! Presents a model's hints as laws, so that a violation of a user's model can be shrunk.
//!
//! Shrinking needs laws to tell which operations may be dropped, and only built-in models have them. Hints say much the
//! same, but the proof checker does not trust them.

use std::sync::Arc;

use super::{Effect, Hints, Role, Shape};
use crate::kernel::history::Conventions;
use crate::kernel::model::Entry;
use crate::kernel::model::laws::{Folded, Laws};
use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Values};

struct HintsAsLaws<M>(Arc<M>);

/// A copy of `entry` whose laws are its hints. `None` if its model is not an `M`.
pub(super) fn believe<M: Hints>(entry: &Entry) -> Option<Entry> {
    let model = entry.specification::<M>()?;
    Some(entry.under(model.clone(), Arc::new(HintsAsLaws(model.clone()))))
}

/// Parses the JSON of an initial value into a state. Values that are in `values` keep their handles.
pub(super) fn state_spelled<M: Hints>(model: &M, json: &str, values: &Values) -> Result<M::State, String> {
    let mut values = values.clone();
    let given = parse_value(json.as_bytes(), Syntax::Json, &mut values).map_err(|malformed| malformed.cause)?;
    model.initial(Some(given), &values, Conventions::USUAL)
}

impl<M: Hints> Laws<M::State, M::Op> for HintsAsLaws<M> {
    fn effect(&self, op: &M::Op) -> Effect<M::State> {
        self.0.effect(op)
    }

    fn shape(&self) -> Shape {
        self.0.shape()
    }

    fn role(&self, op: &M::Op) -> Role {
        match self.0.role(op) {
            // An excerpt keeps results whole, so it cannot leave some elements out of a list.
            Role::Lists => Role::Other,
            role => role,
        }
    }

    fn is_empty(&self, state: &M::State) -> bool {
        self.0.initial(None, &Values::default(), Conventions::USUAL).is_ok_and(|empty| empty == *state)
    }

    fn absorbs(&self, state: &M::State, op: &M::Op) -> bool {
        self.0.absorbs(state, op)
    }

    fn start_for(&self, op: &M::Op, values: &Values) -> Option<String> {
        self.0.start_for(op, values)
    }

    fn fold(&self, start: M::State, settled: &[&M::Op], open: &[&M::Op], values: &Values) -> Option<Folded<M::State>> {
        let json = self.0.fold(start, settled, open, values)?;
        Some(Folded { state: state_spelled(&*self.0, &json, values).ok()?, json })
    }
}
