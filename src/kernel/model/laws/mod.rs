//! Facts about the built-in specifications that hold in every state, such as "a write is always legal".
//!
//! `step` shows what one operation does in one state. To drop an operation from a counterexample safely, the proof
//! checker must know what it does in all states, and there are too many to try. So it relies on *laws*, each written
//! beside its specification with its argument. Laws are trusted, as the specifications are. The engines do not read them, and a user's
//! model has none.

mod facts;

use super::{Effect, Operations, ParsedHistory, Role, Shape, Specification};
use crate::kernel::history::OpId;
use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Value, Values};

pub(crate) use facts::{Facts, Footprint, Leaves, Needs};

/// The laws of a specification with these states and operations. Every default claims nothing.
pub(crate) trait Laws<State, Op>: Send + Sync {
    /// What `op` does in every state.
    fn effect(&self, _op: &Op) -> Effect<State> {
        Effect::Other
    }

    /// How the state falls into parts.
    fn shape(&self) -> Shape {
        Shape::Opaque
    }

    /// What `op` has to do with the elements of a collection.
    fn role(&self, _op: &Op) -> Role {
        Role::Other
    }

    /// Whether a collection holds no element, and no trace of one.
    fn is_empty(&self, _state: &State) -> bool {
        false
    }

    /// Whether the update `op` changes nothing in `state`, nor in any state that can follow it. A `max-register` that
    /// holds 5 absorbs `write 3`.
    fn absorbs(&self, _state: &State, _op: &Op) -> bool {
        false
    }

    /// An initial value, as JSON, from which a counterexample may start at `op`. The operation must be legal in it, and
    /// the state after the operation must be the same wherever it stood. For `cas [1 2]` it is `1`.
    ///
    /// For a [`Shape::Set`], that need only hold of the operation's own element.
    fn start_for(&self, _op: &Op, _values: &Values) -> Option<String> {
        None
    }

    /// An initial value that can replace the beginning of a history. After `add 2` and `add 3`, a counter may as well
    /// start at 5.
    ///
    /// `settled` are the operations that have completed by the cut, and `open` are those that span it. The answer must
    /// have this property: given any legal order of `settled` and some of `open` from `start`, the updates among those
    /// open ones can be put in a legal order that leads from the answer to the same state.
    fn fold(&self, _start: State, _settled: &[&Op], _open: &[&Op], _values: &Values) -> Option<Folded<State>> {
        None
    }

    /// A function that maps states which `ops` cannot tell apart to one of them, so that a graph of states stays small.
    /// Exactly the same sequences of `ops` must be legal in a state and in its image.
    fn merger(&self, _ops: &[&Op]) -> Option<Merger<State>> {
        None
    }
}

/// See [`Laws::merger`].
pub(crate) type Merger<State> = Box<dyn Fn(State) -> State>;

/// The laws of a specification that the kernel knows only the `step` of.
pub(super) struct NoLaws;

impl<State, Op> Laws<State, Op> for NoLaws {}

/// A state, with the JSON of the initial value that stands for it.
pub(crate) struct Folded<State> {
    pub state: State,
    pub json: String,
}

/// The state that the initial value `json` stands for, with the history's own handles for values.
fn state_spelled<S: Specification>(parsed: &Operations<S>, json: &str) -> Option<S::State> {
    let mut values = parsed.history.values.clone();
    let given = parse_value(json.as_bytes(), Syntax::Json, &mut values).ok()?;
    parsed.state_of(Some(given), &values).ok()
}

/// [`Laws::start_for`], if `step` agrees that the operation is legal there.
pub(super) fn checked_start<S: Specification>(parsed: &Operations<S>, op: OpId) -> Option<String> {
    let class = parsed.class(op)?;
    let json = parsed.laws.start_for(parsed.op(class), &parsed.history.values)?;
    parsed.step(state_spelled(parsed, &json)?, class).next()?;
    Some(json)
}

/// [`Laws::fold`], if `initial` agrees that the JSON stands for the state.
pub(super) fn checked_fold<S: Specification>(
    parsed: &Operations<S>,
    key: Value,
    settled: &[OpId],
    open: &[OpId],
) -> Option<String> {
    let typed = |ids: &[OpId]| -> Vec<_> {
        ids.iter().filter_map(|&id| parsed.class(id)).map(|class| parsed.op(class)).collect()
    };
    let folded = parsed.laws.fold(parsed.start(key), &typed(settled), &typed(open), &parsed.history.values)?;
    (state_spelled(parsed, &folded.json)? == folded.state).then_some(folded.json)
}
