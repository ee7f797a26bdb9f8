//! Checks proofs about objects and invariant workloads.

mod claim;
mod closure;
mod sight;
mod steps;

use foldhash::HashMap;

use crate::kernel::history::{History, Level, Op, OpId};
use crate::kernel::model::{Bound, Entry};
use crate::kernel::value::Value;
use crate::kernel::verdict::{ObjectProof, Rejected, Verdict};

pub(crate) use closure::{Point, Space};
pub(crate) use sight::add_visible;
pub(crate) use steps::apply;

fn require(holds: bool, otherwise: impl ToString) -> Result<(), Rejected> {
    if holds { Ok(()) } else { Err(Rejected(otherwise.to_string())) }
}

fn numbered(history: &History, id: OpId) -> Result<&Op, Rejected> {
    history.ops.get(id as usize).ok_or_else(|| Rejected(format!("there is no operation {id}")))
}

/// A history at one of its model's levels.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub history: &'a History,
    pub entry: &'a Entry,
    pub level: Level,
    /// The history under its model; `None` at a level that a scan decides.
    pub bound: Option<&'a Bound<'a>>,
}

impl<'a> Subject<'a> {
    /// Calls `visit` with `history` as a subject.
    pub fn with<T>(
        history: &History,
        entry: &Entry,
        level: Level,
        visit: impl FnOnce(Subject) -> Result<T, Rejected>,
    ) -> Result<T, Rejected> {
        require(entry.levels.contains(&level), format!("{} has no level {level}", entry.name))?;
        let bound = entry.scan(level).is_none().then(|| entry.bind(history)).transpose();
        let bound = bound.map_err(|_| Rejected(format!("the operations do not fit the model {}", entry.name)))?;
        visit(Subject { history, entry, level, bound: bound.as_ref() })
    }

    /// The history under its model, at a level that asks for an order of operations.
    fn ordered(&self) -> Result<&'a Bound<'a>, Rejected> {
        let orders = matches!(self.level, Level::Linearizable | Level::Sequential | Level::Causal);
        self.bound.filter(|_| orders).ok_or_else(|| Rejected(format!("the level {} is not about an order", self.level)))
    }

    /// Operations of one lane keep their real-time order.
    fn lane(&self, op: &Op) -> Value {
        if self.level == Level::Linearizable { Value::NIL } else { op.process }
    }
}

/// The verdict that `proof` establishes.
pub(crate) fn check(subject: Subject, proof: &ObjectProof) -> Result<Verdict, Rejected> {
    match proof {
        ObjectProof::Order(order) => check_order(subject, order).map(|()| Verdict::Consistent),
        ObjectProof::Closure(closure) => closure::check(subject, closure).map(|()| Verdict::Violation),
        ObjectProof::Claim(claim) => claim::check(subject, claim).map(|_| Verdict::Violation),
    }
}

fn check_order(subject: Subject, order: &[OpId]) -> Result<(), Rejected> {
    let (history, bound) = (subject.history, subject.ordered()?);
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
            return Err(Rejected(format!("the order has the operation of line {} twice", op.call_line)));
        } else if op.deadline() < *latest {
            return Err(Rejected(format!("the operation of line {} comes after one that it preceded", op.call_line)));
        }
    }
    if let Some((missing, _)) = history.ops.iter().zip(placed).find(|(op, placed)| op.is_ok() && !placed) {
        return Err(Rejected(format!("the order lacks the operation of line {}", missing.call_line)));
    }
    bound.replay(order).map_err(|at| {
        Rejected(format!(
            "the operation of line {} is not legal where the order has it",
            history.op(order[at]).call_line
        ))
    })
}
