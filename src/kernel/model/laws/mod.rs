//! Facts about the built-in specifications that hold in every state, such as "a write is always legal".
//!
//! `step` shows what one operation does in one state. To drop an operation from a counterexample safely, the proof
//! checker must know what it does in all states, and there are too many to try. So it relies on *laws*, each written
//! here with its argument. Laws are trusted, as the specifications are. The engines do not read them, and a user's
//! model has none.

mod container;
mod counter;
mod facts;
mod lock;
mod map;
mod register;
mod set;

use super::{Operations, ParsedHistory, Specification};
use crate::kernel::history::OpId;
use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Value, Values};

pub(crate) use facts::Facts;

/// The laws of a specification with these states and operations. Every default claims nothing.
pub(crate) trait Laws<State, Op>: Send + Sync {
    /// What `op` needs of the state, and what it leaves.
    fn footprint(&self, _op: &Op) -> Footprint<State> {
        Footprint::UNKNOWN
    }

    /// How the state falls into parts.
    fn structure(&self) -> Structure {
        Structure::Whole
    }

    /// What `op` has to do with the elements of a collection.
    fn concern(&self, _op: &Op) -> Concern {
        Concern::Other
    }

    /// Whether a container's elements leave in the order in which they came.
    fn is_first_in_first_out(&self) -> bool {
        false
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
    /// For a [`Structure::Set`], that need only hold of the operation's own element.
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

    /// Whether a history that has a legal order has one in which every such `op` takes the first outcome of `step`.
    fn first_outcome_suffices(&self, _op: &Op) -> bool {
        false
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

/// What an operation needs of the state, and what it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Footprint<State> {
    pub needs: Needs<State>,
    pub leaves: Leaves<State>,
}

/// What an operation needs of the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Needs<State> {
    /// It is legal in every state, and does the same in each.
    Nothing,
    /// It is legal in no other state.
    Only(State),
    Unknown,
}

/// What an operation leaves, wherever it is legal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leaves<State> {
    /// The state that it found.
    Unchanged,
    Only(State),
    Unknown,
}

impl<State> Footprint<State> {
    pub const UNKNOWN: Self = Footprint { needs: Needs::Unknown, leaves: Leaves::Unknown };
    pub const READS: Self = Footprint { needs: Needs::Unknown, leaves: Leaves::Unchanged };

    pub fn reads_if(only_reads: bool) -> Self {
        if only_reads { Footprint::READS } else { Footprint::UNKNOWN }
    }

    pub fn sees(state: State) -> Self {
        Footprint { needs: Needs::Only(state), leaves: Leaves::Unchanged }
    }

    pub fn overwrites(state: State) -> Self {
        Footprint { needs: Needs::Nothing, leaves: Leaves::Only(state) }
    }

    pub fn leaves(state: State) -> Self {
        Footprint { needs: Needs::Unknown, leaves: Leaves::Only(state) }
    }

    pub fn swaps(old: State, new: State) -> Self
    where
        State: PartialEq,
    {
        if old == new { Footprint::sees(old) } else { Footprint { needs: Needs::Only(old), leaves: Leaves::Only(new) } }
    }
}

/// How a state is made of parts that can be judged separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Structure {
    /// It has no such parts, as far as the laws know.
    Whole,
    /// Elements that each insertion adds one of and each removal takes one of. A legal order from the empty container
    /// stays legal without all that concerns one element, if the reads that concern no one element go too.
    Container,
    /// Elements that do not affect one another.
    Set,
    /// A string: the argument of the last put, and then that of each append since. A read returns it.
    Text,
    /// Registers, which an operation reads and writes just as its steps say.
    Registers,
    /// A register that holds the best write so far. A write [adds](Concern::Adds) its value, and a read is
    /// [about](Concern::About) the value that it saw. Taking other writes out of a legal order leaves the best one best,
    /// and makes no write illegal.
    Ranked,
}

/// What an operation has to do with the elements of a collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Concern {
    Adds(Value),
    Removes(Value),
    /// It is legal just where the collection is empty.
    FindsEmpty,
    /// It is pending, and removes at most one element.
    RemovesAny,
    /// It does something else, which depends on this element alone and affects no other.
    About(Value),
    /// Its result lists every element.
    Lists,
    Other,
}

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
