//! A set in which each element's update with the latest timestamp decides, and an addition wins a tie.

use std::collections::BTreeMap;

use super::set::listed;
use crate::kernel::history::Conventions;
use crate::kernel::model::laws::Laws;
use crate::kernel::model::rank::Rank;
use crate::kernel::model::{
    Call, Effect, Mistake, Role, Shape, Specification, Unfit, agrees, initial_fields, legal_if,
};
use crate::kernel::value::{Value, Values};

pub(crate) struct LwwSet;

/// The latest timestamps of one element.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Stamps {
    added: Option<Rank>,
    removed: Option<Rank>,
}

impl Stamps {
    fn is_present(&self) -> bool {
        self.added.is_some() && self.added >= self.removed
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum LwwSetOp {
    Add(Value, Rank),
    Remove(Value, Rank),
    Contains(Value, Option<bool>),
    /// The whole set, sorted by handle.
    Read(Option<Vec<Value>>),
}

impl Specification for LwwSet {
    type State = BTreeMap<Value, Stamps>;
    type Op = LwwSetOp;

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<Self::State, String> {
        let [adds, removals] = initial_fields(given, ["adds", "rems"], values)?;
        let entries = |table: Option<Value>| match table {
            Some(table) => values.as_map(table).ok_or("expected maps of timestamps"),
            None => Ok(&[][..]),
        };
        let stamp = |time| Rank::of_integer(time, values).ok_or("expected integer timestamps");
        let mut state = Self::State::new();
        for &[element, time] in entries(adds)? {
            state.entry(element).or_default().added = Some(stamp(time)?);
        }
        for &[element, time] in entries(removals)? {
            state.entry(element).or_default().removed = Some(stamp(time)?);
        }
        Ok(state)
    }

    fn parse(&self, call: &Call) -> Result<LwwSetOp, Unfit> {
        match call.f {
            Value::ADD => call.stamped().map(|(element, time)| LwwSetOp::Add(element, time)),
            Value::REMOVE => call.stamped().map(|(element, time)| LwwSetOp::Remove(element, time)),
            Value::CONTAINS => Ok(LwwSetOp::Contains(call.input, call.truth()?)),
            Value::READ => listed(call, false).map(LwwSetOp::Read),
            _ => Err(Unfit::Function),
        }
    }

    fn step(&self, mut state: Self::State, op: &LwwSetOp) -> Result<impl IntoIterator<Item = Self::State>, Mistake> {
        let is_legal = match op {
            LwwSetOp::Add(element, time) => {
                raise(&mut state.entry(*element).or_default().added, time);
                true
            }
            LwwSetOp::Remove(element, time) => {
                raise(&mut state.entry(*element).or_default().removed, time);
                true
            }
            LwwSetOp::Contains(element, found) => agrees(found, state.get(element).is_some_and(Stamps::is_present)),
            LwwSetOp::Read(seen) => {
                let members = state.iter().filter(|(_, stamps)| stamps.is_present()).map(|(element, _)| element);
                seen.as_ref().is_none_or(|seen| members.eq(seen))
            }
        };
        Ok(legal_if(is_legal, state))
    }
}

fn raise(latest: &mut Option<Rank>, time: &Rank) {
    if latest.as_ref() < Some(time) {
        *latest = Some(time.clone());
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
