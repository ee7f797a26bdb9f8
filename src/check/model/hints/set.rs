//! Hints for sets.

use crate::check::model::{Effect, End, Hints, Role, Shape};
use crate::kernel::model::lww_set::{LwwSet, LwwSetOp};
use crate::kernel::model::set::{Found, Membership, OrSet, OrSetOp, SetOp, SmallSet, SmallSetOp, Tagged};

impl Hints for Membership {
    fn effect(&self, op: &SetOp) -> Effect<Self::State> {
        match op {
            SetOp::Add(..) => Effect::Commutes,
            SetOp::Remove(_, Some(Found::Present(false) | Found::Copies(0))) | SetOp::Query(..) | SetOp::Read(_) => {
                Effect::Reads
            }
            SetOp::Remove(..) => Effect::Other,
        }
    }

    fn shape(&self) -> Shape {
        Shape::Set
    }

    fn role(&self, op: &SetOp) -> Role {
        match *op {
            SetOp::Add(element) if matches!(self, Membership::Plain | Membership::Growing) => {
                Role::Put(element, End::Back)
            }
            SetOp::Add(element) | SetOp::Remove(element, ..) | SetOp::Query(element, _) => Role::About(element),
            SetOp::Read(_) => Role::Lists,
        }
    }
}

impl Hints for LwwSet {
    fn effect(&self, op: &LwwSetOp) -> Effect<Self::State> {
        match op {
            LwwSetOp::Add(..) | LwwSetOp::Remove(..) => Effect::Commutes,
            LwwSetOp::Contains(..) | LwwSetOp::Read(_) => Effect::Reads,
        }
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
}

impl Hints for OrSet {
    fn effect(&self, op: &OrSetOp) -> Effect<Tagged> {
        match op {
            OrSetOp::Add(_) => Effect::Commutes,
            OrSetOp::Contains(..) | OrSetOp::Remove(_, Some(false)) => Effect::Reads,
            OrSetOp::Remove(..) => Effect::Other,
        }
    }

    fn shape(&self) -> Shape {
        if self.shared_tags { Shape::Opaque } else { Shape::Set }
    }

    fn role(&self, op: &OrSetOp) -> Role {
        let (OrSetOp::Add([element, _]) | OrSetOp::Remove([element, _], _) | OrSetOp::Contains(element, _)) = *op;
        Role::About(element)
    }
}

impl Hints for SmallSet {
    fn effect(&self, op: &SmallSetOp) -> Effect<u64> {
        match op {
            SmallSetOp::Add(_) => Effect::Commutes,
            SmallSetOp::Read(_) | SmallSetOp::Pop(Some(false)) => Effect::Reads,
            SmallSetOp::Pop(_) => Effect::Other,
        }
    }
}
