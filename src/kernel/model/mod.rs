//! Sequential specifications: the [`Model`] trait, the built-in models, and the catalogue that names them.

mod bound;
mod call;
pub mod catalogue;
mod container;
mod counter;
mod lock;
mod map;
mod recent;
mod register;
mod scan;
mod set;
mod states;
pub(crate) mod strings;

use std::hash::Hash;

use crate::kernel::value::{Value, Values};

pub(crate) use bound::{
    BindError, Bound, Class, Machine, Move, StateId, assigned, initial_for, initials_by_key, left, needed, only_grows,
};
pub use call::{Call, Unfit};
pub use catalogue::{Catalogue, Entry, Family};
pub(crate) use scan::{BankRules, Scan, balances, delivered, reads_register, written};

/// How an object behaves when it is used by one client at a time.
///
/// Three methods are required. The others have safe defaults; declaring them lets the engine prune and lets
/// counterexamples shrink further, but a false declaration gives wrong verdicts.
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

/// What an operation does in every state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect<S> {
    /// It never changes the state.
    Reads,
    /// It is legal in just this state, and leaves it so.
    Sees(S),
    /// It is always legal, and leaves this state.
    Overwrites(S),
    /// It is legal in just the first state, and leaves the second.
    Swaps(S, S),
    /// Wherever it is legal, it leaves this state.
    Leaves(S),
    /// It is always legal, and adds this much to [`Model::count`], wrapping at 64 bits.
    Adds(i64),
    /// It is always legal, and gives the same state before or after any other operation of this effect.
    Commutes,
    /// It is always legal.
    Blind,
    /// Anything else.
    Other,
}

/// A kind of collection. Taking all operations on one element out of a legal order must leave it legal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Not a collection, or not one of these.
    Opaque,
    /// First in, first out.
    Queue,
    /// Last in, first out.
    Stack,
    /// Any other row of elements that enter and leave at its ends.
    Sequence,
    /// The least element leaves first.
    PriorityQueue,
    /// Any element may leave.
    Bag,
    /// Elements do not affect one another.
    Set,
    /// A string under `get`, `put` and `append`.
    Text,
    /// Registers that operations read and write by their steps. The initial value is a map of those that are not nil.
    Registers,
}

impl Shape {
    /// Whether it is a collection, whose operations concern elements.
    pub(crate) fn has_elements(self) -> bool {
        !matches!(self, Shape::Opaque | Shape::Text | Shape::Registers)
    }

    /// Whether it is a collection that each insertion makes one larger and each removal one smaller.
    pub(crate) fn is_container(self) -> bool {
        self.has_elements() && self != Shape::Set
    }
}

/// An end of a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// Where a queue's elements leave.
    Front,
    /// Where a queue's elements arrive, and the top of a stack.
    Back,
}

/// What an operation does to a collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It adds the element.
    Put(Value, End),
    /// It removes the element.
    Take(Value, End),
    /// It finds the collection empty.
    TakeNothing,
    /// It is pending, and removes whichever element is next.
    TakeAnything,
    /// It does something else that concerns only this element.
    About(Value),
    /// Its result lists every element.
    Lists,
    /// It may depend on any element.
    Other,
}

/// `state`, if the operation is legal in it.
fn legal_if<S>(legal: bool, state: S) -> Option<S> {
    legal.then_some(state)
}

/// Whether a result agrees with what the state gives. A pending operation has none, and always agrees.
fn agrees<T: PartialEq>(recorded: &Option<T>, actual: T) -> bool {
    recorded.as_ref().is_none_or(|recorded| *recorded == actual)
}

/// The elements of an initial value that is a list; none if there is no value or it is nil.
fn initial_items(given: Option<Value>, values: &Values) -> Result<&[Value], String> {
    match given.filter(|value| !value.is_nil()) {
        Some(value) => values.as_items(value).ok_or_else(|| format!("expected a list, not {}", values.brief(value))),
        None => Ok(&[]),
    }
}

/// A field of an initial value that is a map.
fn initial_field(given: Option<Value>, name: &str, values: &Values) -> Result<Option<Value>, String> {
    match given.filter(|value| !value.is_nil()) {
        Some(map) if values.as_map(map).is_none() => {
            Err(format!("expected a map with {name:?}, not {}", values.brief(map)))
        }
        map => Ok(map.and_then(|map| values.field(map, name))),
    }
}

/// An initial value that is an integer, or `default`.
fn initial_int(given: Option<Value>, default: i64, values: &Values) -> Result<i64, String> {
    match given.filter(|value| !value.is_nil()) {
        Some(value) => values.as_int(value).ok_or_else(|| format!("expected an integer, not {}", values.brief(value))),
        None => Ok(default),
    }
}

/// An initial value that is a boolean, or false.
fn initial_bool(given: Option<Value>, values: &Values) -> Result<bool, String> {
    match given {
        None | Some(Value::NIL | Value::FALSE) => Ok(false),
        Some(Value::TRUE) => Ok(true),
        Some(other) => Err(format!("expected true or false, not {}", values.brief(other))),
    }
}
