//! The terms in which a model gives its hints.

use crate::kernel::model::End;
use crate::kernel::value::Value;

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
    /// It is always legal, and adds this much to [`Model::count`](super::Model::count), wrapping at 64 bits.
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

/// An acquire or a release, not refused, of a lock that knows its holder.
#[derive(Clone, Copy, Debug)]
pub struct LockUse {
    pub acquires: bool,
    /// `None` if the record does not say.
    pub client: Option<Value>,
    pub fence: Option<i64>,
    /// Whether a holder may acquire the lock again.
    pub is_reentrant: bool,
}
