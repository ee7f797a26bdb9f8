//! Checks proofs about objects and invariant workloads.

mod causal;
mod claim;
mod closure;
mod counting;
mod enumerate;
mod steps;
pub(crate) mod stock;
mod visible;

use foldhash::HashMap;

use super::ObjectProof;
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, Op, OpId};
use crate::kernel::model::{Entry, ParseError, ParsedHistory, Unfit, Unreplayable};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Rejected, Verdict};

pub(crate) use enumerate::{DeadEnd, Update, dead_end};
pub(crate) use steps::{apply, apply_all, excerpt_of};
pub(crate) use visible::add_visible;

fn require(holds: bool, otherwise: impl ToString) -> Result<(), Rejected> {
    if holds { Ok(()) } else { Err(Rejected::Invalid(otherwise.to_string())) }
}

fn numbered(history: &History, id: OpId) -> Result<&Op, Rejected> {
    history.ops.get(id as usize).ok_or_else(|| Rejected::Invalid(format!("there is no operation {id}")))
}

/// What a proof is about: a history, a model and a level.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub history: &'a History,
    pub entry: &'a Entry,
    pub level: Level,
    /// The history under its model; `None` at a level that a scan decides.
    pub parsed: Option<&'a dyn ParsedHistory>,
    /// The time and memory that checking may take. It spends none of the search states.
    pub budget: &'a Budget,
}

impl<'a> Subject<'a> {
    /// Calls `visit` with `history` as a subject.
    pub fn with<T>(
        history: &History,
        entry: &Entry,
        level: Level,
        budget: &Budget,
        visit: impl FnOnce(Subject) -> Result<T, Rejected>,
    ) -> Result<T, Rejected> {
        require(entry.levels.contains(&level), format!("{} has no level {level}", entry.name))?;
        let parsed = entry.rule(level).is_none().then(|| entry.parse(history)).transpose();
        let parsed =
            parsed.map_err(|_| Rejected::Invalid(format!("the operations do not fit the model {}", entry.name)))?;
        visit(Subject { history, entry, level, parsed: parsed.as_deref(), budget })
    }

    /// The history under its model, at a level that asks for an order of operations.
    pub(crate) fn ordered(&self) -> Result<&'a dyn ParsedHistory, Rejected> {
        match (self.parsed, self.level) {
            (Some(parsed), Level::Linearizable | Level::Sequential | Level::Causal) => Ok(parsed),
            _ => Err(Rejected::Invalid(format!("the level {} is not about an order", self.level))),
        }
    }

    /// Fails if the model's `step` has raised an error. That step was treated as illegal, and a proof of a violation
    /// may rest on nothing else.
    fn require_no_mistake(&self) -> Result<(), Rejected> {
        match self.parsed.and_then(|parsed| parsed.mistake()) {
            Some(ParseError::Op(id, Unfit::Mistake(mistake))) => {
                Err(Rejected::Invalid(format!("the model failed on line {}: {mistake}", self.history.op(id).line())))
            }
            _ => Ok(()),
        }
    }

    /// Operations with the same lane must keep their real-time order. At `linearizable` all share one lane, and at the
    /// weaker levels each process has its own.
    fn lane(&self, op: &Op) -> Value {
        if self.level == Level::Linearizable { Value::NIL } else { op.process }
    }
}

/// The verdict that `proof` establishes.
pub(crate) fn check(subject: Subject, proof: &ObjectProof) -> Result<Verdict, Rejected> {
    let verdict = match proof {
        ObjectProof::Order(order) => check_order(subject, order).map(|()| Verdict::Consistent),
        ObjectProof::Views(views) => causal::check_views(subject, &[], views).map(|()| Verdict::Consistent),
        ObjectProof::ChosenViews { sources, views } => {
            causal::check_views(subject, sources, views).map(|()| Verdict::Consistent)
        }
        ObjectProof::Closure(closure) => closure::check(subject, closure).map(|()| Verdict::Violation),
        ObjectProof::Scan => claim::check_pass(subject).map(|()| Verdict::Consistent),
        ObjectProof::Claim(claim) => claim::check(subject, claim).map(|_| Verdict::Violation),
    };
    subject.require_no_mistake().and(verdict)
}

/// The order must hold each ok operation once, keep each lane's real-time order, and be legal. Such an order of all
/// processes is also a view for each, so it proves `causal` too.
fn check_order(subject: Subject, order: &[OpId]) -> Result<(), Rejected> {
    let (history, parsed) = (subject.history, subject.ordered()?);
    let (mut placed, mut latest_call, mut by_lane) = (vec![false; history.ops.len()], 0, HashMap::default());
    for &id in order {
        let op = numbered(history, id)?;
        let latest = if subject.level == Level::Linearizable {
            &mut latest_call
        } else {
            by_lane.entry(subject.lane(op)).or_insert(0)
        };
        *latest = op.call.max(*latest);
        if std::mem::replace(&mut placed[id as usize], true) {
            return Err(Rejected::Invalid(format!("the order has the operation of line {} twice", op.call_line)));
        } else if op.deadline() < *latest {
            return Err(Rejected::Invalid(format!(
                "the operation of line {} comes after one that it preceded",
                op.call_line
            )));
        }
    }
    if let Some((missing, _)) = history.ops.iter().zip(placed).find(|(op, placed)| op.is_ok() && !placed) {
        return Err(Rejected::Invalid(format!("the order lacks the operation of line {}", missing.call_line)));
    }
    if parsed.follow(order).is_ok() {
        return Ok(());
    }
    // Where a step has several outcomes, another than the first may be the one that the rest needs.
    match parsed.follow_all(order, &mut subject.budget.side(u64::MAX).meter()) {
        Ok(()) => Ok(()),
        Err(Unreplayable::Exhausted(exhausted)) => Err(exhausted.into()),
        Err(Unreplayable::Illegal(position)) => {
            let line = history.op(order[position]).call_line;
            Err(Rejected::Invalid(format!("the operation of line {line} is not legal where the order has it")))
        }
    }
}
