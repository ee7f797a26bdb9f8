//! The laws of sets.
//!
//! The state of a [`Structure::Set`] is a table by element, and `step` looks at and changes only the row of the
//! operation's own element. The exception is a read of the whole set, which changes nothing.

use super::{Concern, Footprint, Laws, Structure};
use crate::kernel::model::Specification;
use crate::kernel::model::lww_set::{LwwSet, LwwSetOp};
use crate::kernel::model::set::{Found, Membership, OrSet, OrSetOp, SetOp, SmallSet, SmallSetOp, Tagged};
use crate::kernel::value::{Syntax, Value, Values};

/// An initial value spells out each copy, so a count from this up is not made into one.
const MANY_COPIES: i64 = 10_000;

type Members = <Membership as Specification>::State;

impl Laws<Members, SetOp> for Membership {
    fn footprint(&self, op: &SetOp) -> Footprint<Members> {
        Footprint::reads_if(match op {
            SetOp::Query(..) | SetOp::Read(_) => true,
            SetOp::Remove(_, found) => matches!(found, Some(Found::Present(false) | Found::Copies(0))),
            SetOp::Add(..) => false,
        })
    }

    fn structure(&self) -> Structure {
        Structure::Set
    }

    fn concern(&self, op: &SetOp) -> Concern {
        match op {
            SetOp::Add(element) | SetOp::Remove(element, ..) | SetOp::Query(element, _) => Concern::About(*element),
            SetOp::Read(_) => Concern::Lists,
        }
    }

    fn is_empty(&self, members: &Members) -> bool {
        members.is_empty()
    }

    /// A plain set remembers only whether an element is there, which each update settles. A multiset remembers only
    /// how many copies are, which a count shows.
    fn start_for(&self, op: &SetOp, values: &Values) -> Option<String> {
        let holding = |element: &Value, copies: usize| {
            Some(format!("[{}]", vec![values.print(*element, Syntax::Json).to_string(); copies].join(",")))
        };
        match (self, op) {
            (Membership::Plain | Membership::Growing, SetOp::Add(element)) => holding(element, 0),
            (Membership::Plain, SetOp::Remove(element, found)) => {
                holding(element, usize::from(*found == Some(Found::Present(true))))
            }
            (Membership::Counted, SetOp::Query(element, Some(Found::Copies(copies @ 0..MANY_COPIES)))) => {
                holding(element, *copies as usize)
            }
            _ => None,
        }
    }
}

type Stamped = <LwwSet as Specification>::State;

impl Laws<Stamped, LwwSetOp> for LwwSet {
    fn footprint(&self, op: &LwwSetOp) -> Footprint<Stamped> {
        Footprint::reads_if(matches!(op, LwwSetOp::Contains(..) | LwwSetOp::Read(_)))
    }

    fn structure(&self) -> Structure {
        Structure::Set
    }

    fn concern(&self, op: &LwwSetOp) -> Concern {
        match op {
            LwwSetOp::Add(element, _) | LwwSetOp::Remove(element, _) => Concern::About(*element),
            LwwSetOp::Contains(element, _) => Concern::About(*element),
            LwwSetOp::Read(_) => Concern::Lists,
        }
    }

    fn is_empty(&self, members: &Stamped) -> bool {
        members.is_empty()
    }
}

impl Laws<Tagged, OrSetOp> for OrSet {
    fn footprint(&self, op: &OrSetOp) -> Footprint<Tagged> {
        Footprint::reads_if(matches!(op, OrSetOp::Contains(..) | OrSetOp::Remove(_, Some(false))))
    }

    fn structure(&self) -> Structure {
        if self.shared_tags { Structure::Whole } else { Structure::Set }
    }

    fn concern(&self, op: &OrSetOp) -> Concern {
        match op {
            _ if self.shared_tags => Concern::Other,
            OrSetOp::Add([element, _]) | OrSetOp::Remove([element, _], _) => Concern::About(*element),
            OrSetOp::Contains(element, _) => Concern::About(*element),
        }
    }
}

impl Laws<u64, SmallSetOp> for SmallSet {
    fn footprint(&self, op: &SmallSetOp) -> Footprint<u64> {
        Footprint::reads_if(matches!(op, SmallSetOp::Read(_) | SmallSetOp::Pop(Some(false))))
    }
}
