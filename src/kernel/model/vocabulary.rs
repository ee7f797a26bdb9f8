//! The terms in which facts about a model are stated.
//!
//! They are stated twice, on purpose. The [laws](super::laws) are for the proof checker, and the hints are for the
//! engines. A mistake in a hint then makes a proof fail, and does not make a verdict wrong.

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
    /// It is always legal, and adds this much to `Model::count`, wrapping at 64 bits.
    Adds(i64),
    /// It is always legal, and gives the same state before or after any other operation of this effect.
    Commutes,
    /// It is always legal.
    Blind,
    /// Anything else.
    Other,
}

impl<S> Effect<S> {
    /// [`Effect::Reads`] if `only_reads`. Otherwise nothing is claimed.
    pub(crate) fn reads_if(only_reads: bool) -> Self {
        if only_reads { Effect::Reads } else { Effect::Other }
    }
}

/// How a state is made of parts that can be judged separately.
///
/// In a collection, taking all operations on one element out of a legal order must leave it legal, if the read-only
/// operations that may depend on any element are taken out too.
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
    /// A string: the argument of the last `put`, and then that of each `append` since. A `get` returns it.
    Text,
    /// Registers that operations read and write by their steps. The initial value is a map of those that are not nil.
    Registers,
    /// A register that holds the best write so far. A write [puts](Role::Put) its value, and a read is
    /// [about](Role::About) the value that it saw. Taking other writes out of a legal order leaves the best one best,
    /// and makes no write illegal.
    #[doc(hidden)]
    Ranked,
}

impl Shape {
    /// Whether it is a collection, whose operations concern elements.
    pub(crate) fn has_elements(self) -> bool {
        !matches!(self, Shape::Opaque | Shape::Text | Shape::Registers | Shape::Ranked)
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
    /// It is legal just where the collection is empty.
    TakeNothing,
    /// It is pending, and removes whichever element is next.
    TakeAnything,
    /// It does something else that depends on this element alone, and affects no other.
    About(Value),
    /// Its result lists every element.
    Lists,
    /// It may depend on any element.
    Other,
}

/// An end of a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// Where a queue's elements leave.
    Front,
    /// Where a queue's elements arrive, and the top of a stack.
    Back,
}
