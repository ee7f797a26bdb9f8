//! The trait that users write a model in, and its two halves: a specification and hints.

use std::hash::Hash;

use super::{Effect, Hints, Role, Shape, resumed};
use crate::kernel::history::{Conventions, Recorded};
use crate::kernel::model::{Call, Mistake, Specification, Unfit};
use crate::kernel::value::{Value, Values};

/// How an object behaves when it is used by one client at a time.
///
/// Three methods are required. The others have safe defaults; declaring them lets the engine prune and lets
/// counterexamples shrink further, and [`Checker::test_hints`](crate::Checker::test_hints) tests them against `step`.
/// No proof rests on them.
pub trait Model: Send + Sync + 'static {
    /// The object's state. Equal states must behave alike.
    type State: Clone + Eq + Hash + Send + Sync;
    /// An operation together with its result, or with no result if it is pending.
    type Op: Eq + Hash + Send + Sync;

    /// The state before the first operation, from the initial value if the caller or the file gave one.
    fn initial(&self, given: Option<Value>, values: &Values) -> Result<Self::State, String>;

    /// Makes sense of a recorded operation. Failed operations never come here.
    fn parse(&self, call: &Call) -> Result<Self::Op, Unfit>;

    /// The states that `op` can lead to: an `Option` for a deterministic model, a `Vec` for another.
    ///
    /// There are none if the recorded result is impossible in `state`. A pending operation has no result, so it
    /// must lead to every other state that any result would.
    fn step(&self, state: Self::State, op: &Self::Op) -> impl IntoIterator<Item = Self::State>;

    /// Whether all keys are parts of one object, as in a map with range scans. [`Call::key`] then gives each one's key.
    ///
    /// Otherwise each key is an object with a state of its own, and is checked apart.
    fn spans_keys(&self) -> bool {
        false
    }

    /// The state in a few words, such as `format!("{state:?}")`. An explanation then shows the states that were possible.
    fn describe(&self, _state: &Self::State) -> Option<String> {
        None
    }

    /// What `op` does in every state.
    fn effect(&self, _op: &Self::Op) -> Effect<Self::State> {
        Effect::Other
    }

    /// The kind of collection that the object is, if it is one.
    fn shape(&self) -> Shape {
        Shape::Opaque
    }

    /// What `op` does to the collection.
    fn role(&self, _op: &Self::Op) -> Role {
        Role::Other
    }

    /// The state as a number, for a model whose operations are all [`Effect::Adds`] or [`Effect::Sees`].
    fn count(&self, _state: &Self::State) -> Option<i64> {
        None
    }

    /// The state that the updates among `ops` lead to in whatever order, as the JSON of an initial value.
    ///
    /// Only a model that can make this promise may answer: given a legal order of `ops` and some of `others`,
    /// those others alone can be put in a legal order from the answer to the same state.
    fn fold(&self, _state: Self::State, _ops: &[&Self::Op], _others: &[&Self::Op], _values: &Values) -> Option<String> {
        None
    }

    /// Whether the update `op` changes nothing in `state`, nor in any state that can follow it.
    fn absorbs(&self, _state: &Self::State, _op: &Self::Op) -> bool {
        false
    }

    /// Whether the update `winner` leaves no trace of the update `loser`: both are always legal, `loser` changes nothing
    /// at any time after `winner`, and `winner` leaves the same state with or without `loser` just before it.
    fn overrules(&self, _winner: &Self::Op, _loser: &Self::Op) -> bool {
        false
    }

    /// The JSON of an initial value in which `op` is legal, if the state after `op` is always the same.
    ///
    /// For a [`Shape::Set`], that need only hold of the operation's own element.
    fn start_for(&self, _op: &Self::Op, _values: &Values) -> Option<String> {
        None
    }
}

/// A [`Model`] as the kernel and the engines take it.
pub struct Custom<M>(pub M);

impl<M: Model> Specification for Custom<M> {
    type State = M::State;
    type Op = M::Op;

    fn initial(&self, given: Option<Value>, values: &Values, conventions: &Conventions) -> Result<M::State, String> {
        resumed::initial_state(self, given, values, conventions, &|given| self.0.initial(given, values))
    }

    fn parse(&self, call: &Call) -> Result<M::Op, Unfit> {
        let kept = if self.0.spans_keys() { Recorded::kept_in(call.input, call.values) } else { None };
        let Recorded { key, input } = kept.unwrap_or(Recorded { key: Value::ABSENT, input: call.input });
        self.0.parse(&Call { key, input, ..*call })
    }

    fn step(&self, state: M::State, op: &M::Op) -> Result<impl IntoIterator<Item = M::State>, Mistake> {
        Ok(self.0.step(state, op))
    }

    fn spans_keys(&self) -> bool {
        self.0.spans_keys()
    }

    fn describe(&self, state: &M::State) -> Option<String> {
        self.0.describe(state)
    }
}

impl<M: Model> Hints for Custom<M> {
    fn effect(&self, op: &M::Op) -> Effect<M::State> {
        self.0.effect(op)
    }

    fn shape(&self) -> Shape {
        self.0.shape()
    }

    fn role(&self, op: &M::Op) -> Role {
        self.0.role(op)
    }

    fn count(&self, state: &M::State) -> Option<i64> {
        self.0.count(state)
    }

    fn overrules(&self, winner: &M::Op, loser: &M::Op) -> bool {
        self.0.overrules(winner, loser)
    }

    fn fold(&self, state: M::State, ops: &[&M::Op], others: &[&M::Op], values: &Values) -> Option<String> {
        self.0.fold(state, ops, others, values)
    }

    fn absorbs(&self, state: &M::State, op: &M::Op) -> bool {
        self.0.absorbs(state, op)
    }

    fn start_for(&self, op: &M::Op, values: &Values) -> Option<String> {
        self.0.start_for(op, values)
    }
}
