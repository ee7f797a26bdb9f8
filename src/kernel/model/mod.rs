//! What a sequential specification is: the [`Specification`] trait, the parsing of operations, the replay of an order,
//! and the catalogue of names. The built-in specifications are in [`objects`](crate::kernel::objects).

mod call;
pub mod catalogue;
pub(crate) mod laws;
mod parsed;
pub(crate) mod rank;
mod recent;
mod replay;
pub(crate) mod states;
mod vocabulary;

use std::hash::Hash;

use crate::kernel::history::Conventions;
use crate::kernel::value::{Value, Values};

pub use call::{Call, Unfit};
pub use catalogue::{Catalogue, Entry, Family};
pub(crate) use parsed::{
    Class, IGNORED, IMPOSSIBLE, Operations, ParseError, ParsedHistory, initial_for, initials_by_key,
};
pub(crate) use rank::Rank;
pub(crate) use replay::{Stepper, Unreplayable};
pub use vocabulary::{Effect, End, Role, Shape};

/// How an object behaves when it is used by one client at a time. This is all that a verdict is about.
pub trait Specification: Send + Sync + 'static {
    /// The object's state. Equal states must behave alike.
    type State: Clone + Eq + Hash + Send + Sync;
    /// An operation together with its result, or with no result if it is pending. Equal ones must behave alike.
    type Op: Eq + Hash + Send + Sync;

    /// Whether [`Call::process`] matters to it. If not, calls that differ only in their process are parsed once.
    const SEES_PROCESS: bool = false;

    /// The state before the first operation, from the initial value if the caller or the file gave one.
    fn initial(&self, given: Option<Value>, values: &Values, conventions: &Conventions) -> Result<Self::State, String>;

    /// Makes sense of a recorded operation. Failed operations never come here.
    fn parse(&self, call: &Call) -> Result<Self::Op, Unfit>;

    /// The states that `op` can lead to: an `Option` for a deterministic object, a `Vec` for another.
    ///
    /// There are none if the recorded result is impossible in `state`. A pending operation has no result, so it
    /// must lead to every other state that any result would.
    fn step(&self, state: Self::State, op: &Self::Op) -> Result<impl IntoIterator<Item = Self::State>, Mistake>;

    /// The effect of each of `ops` that is certain in every state which they can reach from `starts`, or no effects.
    ///
    /// This is trusted as `step` is. A model with [`laws`] says it there.
    fn known_effects(&self, _ops: &[Self::Op], _starts: impl Iterator<Item = Self::State>) -> Vec<Effect<Self::State>> {
        Vec::new()
    }

    /// Whether all keys are parts of one object. Otherwise each key is an object of its own.
    fn spans_keys(&self) -> bool {
        false
    }

    /// The state as a reader of an explanation should see it.
    fn describe(&self, _state: &Self::State) -> Option<String> {
        None
    }

    /// The JSON of an initial value that stands for just this state, if there is one.
    fn to_initial(&self, _state: &Self::State) -> Option<String> {
        None
    }
}

/// A fault in a model, such as a script that failed. The verdict is then `error`, whatever else was found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Mistake(pub String);

/// Whether `f` is one of the names of a register's read.
pub(crate) fn reads_register(f: Value) -> bool {
    matches!(f, Value::READ | Value::GET | Value::R)
}

/// `state`, if the operation is legal in it.
pub(crate) fn legal_if<S>(legal: bool, state: S) -> Option<S> {
    legal.then_some(state)
}

/// Whether a result agrees with what the state gives. A pending operation has none, and always agrees.
pub(crate) fn agrees<T: PartialEq>(recorded: &Option<T>, actual: T) -> bool {
    recorded.as_ref().is_none_or(|recorded| *recorded == actual)
}

/// The elements of an initial value that is a list; none if there is no value or it is nil.
pub(crate) fn initial_items(given: Option<Value>, values: &Values) -> Result<&[Value], String> {
    match given.filter(|value| !value.is_nil()) {
        Some(value) => values.as_items(value).ok_or_else(|| format!("expected a list, not {}", values.brief(value))),
        None => Ok(&[]),
    }
}

/// A field of an initial value that is a map.
pub(crate) fn initial_field(given: Option<Value>, name: &str, values: &Values) -> Result<Option<Value>, String> {
    match given.filter(|value| !value.is_nil()) {
        Some(map) if values.as_map(map).is_none() => {
            Err(format!("expected a map with {name:?}, not {}", values.brief(map)))
        }
        map => Ok(map.and_then(|map| values.field(map, name))),
    }
}

/// The fields of an initial value that is a map. One that has only other fields was meant for another model.
pub(crate) fn initial_fields<const N: usize>(
    given: Option<Value>,
    names: [&str; N],
    values: &Values,
) -> Result<[Option<Value>; N], String> {
    let Some(map) = given.filter(|value| !value.is_nil()) else { return Ok([None; N]) };
    let fields = names.map(|name| values.field(map, name));
    match values.as_map(map) {
        Some(entries) if entries.is_empty() || fields.iter().any(Option::is_some) => Ok(fields),
        _ => Err(format!("expected a map with {}, not {}", names.join(" and "), values.brief(map))),
    }
}

/// An initial value that is an integer, or `default`.
pub(crate) fn initial_int(given: Option<Value>, default: i64, values: &Values) -> Result<i64, String> {
    match given.filter(|value| !value.is_nil()) {
        Some(value) => values.as_int(value).ok_or_else(|| format!("expected an integer, not {}", values.brief(value))),
        None => Ok(default),
    }
}

/// An initial value that is a boolean, or false.
pub(crate) fn initial_bool(given: Option<Value>, values: &Values) -> Result<bool, String> {
    match given {
        None | Some(Value::NIL | Value::FALSE) => Ok(false),
        Some(Value::TRUE) => Ok(true),
        Some(other) => Err(format!("expected true or false, not {}", values.brief(other))),
    }
}
