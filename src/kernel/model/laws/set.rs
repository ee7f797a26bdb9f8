//! The laws of sets.
//!
//! The state of a [`Shape::Set`] is a table by element, and `step` looks at and changes only the row of the
//! operation's own element. The exception is a read of the whole set, which changes nothing.

use super::Laws;
use crate::kernel::model::lww_set::{LwwSet, LwwSetOp};
use crate::kernel::model::set::{Found, Membership, OrSet, OrSetOp, SetOp, SmallSet, SmallSetOp, Tagged};
use crate::kernel::model::{Effect, Role, Shape, Specification};
use crate::kernel::value::{Syntax, Value, Values};

/// An initial value spells out each copy, so a count from this up is not made into one.
const MANY_COPIES: i64 = 10_000;

type Members = <Membership as Specification>::State;

impl Laws<Members, SetOp> for Membership {
    fn effect(&self, op: &SetOp) -> Effect<Members> {
        Effect::reads_if(match op {
            SetOp::Query(..) | SetOp::Read(_) => true,
            SetOp::Remove(_, found) => matches!(found, Some(Found::Present(false) | Found::Copies(0))),
            SetOp::Add(..) => false,
        })
    }

    fn shape(&self) -> Shape {
        Shape::Set
    }

    fn role(&self, op: &SetOp) -> Role {
        match op {
            SetOp::Add(element) | SetOp::Remove(element, ..) | SetOp::Query(element, _) => Role::About(*element),
            SetOp::Read(_) => Role::Lists,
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
    fn effect(&self, op: &LwwSetOp) -> Effect<Stamped> {
        Effect::reads_if(matches!(op, LwwSetOp::Contains(..) | LwwSetOp::Read(_)))
    }

    fn shape(&self) -> Shape {
        Shape::Set
    }

    fn role(&self, op: &LwwSetOp) -> Role {
        match op {
            LwwSetOp::Add(element, _) | LwwSetOp::Remove(element, _) => Role::About(*element),
            LwwSetOp::Contains(element, _) => Role::About(*element),
            LwwSetOp::Read(_) => Role::Lists,
        }
    }

    fn is_empty(&self, members: &Stamped) -> bool {
        members.is_empty()
    }
}

impl Laws<Tagged, OrSetOp> for OrSet {
    fn effect(&self, op: &OrSetOp) -> Effect<Tagged> {
        Effect::reads_if(matches!(op, OrSetOp::Contains(..) | OrSetOp::Remove(_, Some(false))))
    }

    fn shape(&self) -> Shape {
        if self.shared_tags { Shape::Opaque } else { Shape::Set }
    }

    fn role(&self, op: &OrSetOp) -> Role {
        match op {
            _ if self.shared_tags => Role::Other,
            OrSetOp::Add([element, _]) | OrSetOp::Remove([element, _], _) => Role::About(*element),
            OrSetOp::Contains(element, _) => Role::About(*element),
        }
    }
}

impl Laws<u64, SmallSetOp> for SmallSet {
    fn effect(&self, op: &SmallSetOp) -> Effect<u64> {
        Effect::reads_if(matches!(op, SmallSetOp::Read(_) | SmallSetOp::Pop(Some(false))))
    }
}
