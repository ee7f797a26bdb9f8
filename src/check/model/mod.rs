//! What the engines know of a specification beyond its `step`.
//!
//! Hints make a search fast and a counterexample short. The proof checker never sees them, so the violation that a
//! false one leads to has no proof.

mod audit;
mod believed;
mod custom;
mod hinted;
mod machine;
pub(crate) mod resumed;
pub(crate) mod strings;

use crate::kernel::history::History;
use crate::kernel::model::{Entry, Mistake, ParseError, Specification};
use crate::kernel::value::{Value, Values};

pub(crate) use crate::kernel::model::{Class, End};
pub use crate::kernel::model::{Effect, Role, Shape};
pub use audit::{FalseHint, HintsTested};
pub use custom::{Custom, Model};
pub(crate) use hinted::HintedHistory;
pub(crate) use machine::{Machine, Move, Outcomes, StateId, assigned, left, needed, only_grows};

/// What the engines may assume of a specification. Every default is safe, so an empty `impl` will do.
///
/// Most methods are those of [`Model`], which says what each promises. A shortcut for one model needs no method here: it
/// takes that model's own operations from `HintedHistory::typed_op`.
pub trait Hints: Specification {
    /// The outcomes of `step` that a search has to try: all, unless a legal order can always do with fewer.
    fn search_step(&self, state: Self::State, op: &Self::Op) -> Result<impl IntoIterator<Item = Self::State>, Mistake> {
        self.step(state, op)
    }

    /// See [`Model::effect`].
    fn effect(&self, _op: &Self::Op) -> Effect<Self::State> {
        Effect::Other
    }

    /// See [`Model::shape`].
    fn shape(&self) -> Shape {
        Shape::Opaque
    }

    /// See [`Model::role`].
    fn role(&self, _op: &Self::Op) -> Role {
        Role::Other
    }

    /// The end of a container that a peek looks at, or that a removal takes from.
    fn end(&self, _op: &Self::Op) -> Option<End> {
        None
    }

    /// The elements, front first, of a container that has no capacity.
    fn contents(&self, _state: &Self::State) -> Option<Vec<Value>> {
        None
    }

    /// See [`Model::count`].
    fn count(&self, _state: &Self::State) -> Option<i64> {
        None
    }

    /// See [`Model::overrules`].
    fn overrules(&self, _winner: &Self::Op, _loser: &Self::Op) -> bool {
        false
    }

    /// See [`Model::fold`]. This and the next two serve reduction, and only where the kernel has no laws.
    fn fold(&self, _state: Self::State, _ops: &[&Self::Op], _others: &[&Self::Op], _values: &Values) -> Option<String> {
        None
    }

    /// See [`Model::absorbs`].
    fn absorbs(&self, _state: &Self::State, _op: &Self::Op) -> bool {
        false
    }

    /// See [`Model::start_for`].
    fn start_for(&self, _op: &Self::Op, _values: &Values) -> Option<String> {
        None
    }
}

/// The [`Hints`] of one type of specification, as a value that a workload can hold.
#[derive(Clone, Copy)]
pub struct ModelHints {
    apply: for<'a> fn(&'a Entry, &'a History) -> Result<HintedHistory<'a>, ParseError>,
    believe: fn(&Entry) -> Option<Entry>,
    test: fn(&Entry, &History) -> Result<HintsTested, FalseHint>,
}

/// The hints of a workload whose specification is an `S`.
pub fn hints_of<S: Hints>() -> Option<ModelHints> {
    Some(ModelHints {
        apply: |entry, history| HintedHistory::new::<S>(entry, history),
        believe: believed::believe::<S>,
        test: audit::test::<S>,
    })
}

impl ModelHints {
    pub(crate) fn apply<'a>(self, entry: &'a Entry, history: &'a History) -> Result<HintedHistory<'a>, ParseError> {
        (self.apply)(entry, history)
    }

    /// Tests them against the model's `step`, on the operations of `history`.
    pub(crate) fn test(self, entry: &Entry, history: &History) -> Result<HintsTested, FalseHint> {
        (self.test)(entry, history)
    }

    /// Whether `entry` holds the type of specification that these are the hints of.
    pub fn are_for(self, entry: &Entry) -> bool {
        self.believe(entry).is_some()
    }

    /// `entry` with the hints in place of laws. What the proof checker allows under it proves nothing.
    pub(crate) fn believe(self, entry: &Entry) -> Option<Entry> {
        (self.believe)(entry)
    }
}
