//! Decides a level whose rule needs no search, one key at a time.

use crate::kernel::budget::Budget;
use crate::kernel::history::{Groups, History, Op, OpId, Status, StepKind};
use crate::kernel::model::{Entry, initial_for};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Conclusion, Judgement, Outcome, Reason, Undecided};

/// How a workload is judged at the level `eventual` or `invariant`.
#[derive(Clone, Copy)]
pub struct ScanJudge {
    /// Whether an operation is one of the workload's. `None` leaves that to its model.
    pub admits: Option<fn(&History, &Op) -> bool>,
    /// The result for one key.
    pub(crate) judge: fn(&Key) -> Judgement,
}

/// One key's operations, failed ones too, and its initial value.
pub(crate) struct Key<'a> {
    pub history: &'a History,
    pub ops: &'a [OpId],
    pub initial: Option<Value>,
    pub budget: &'a Budget,
}

impl Key<'_> {
    /// The operations whose function is one of `functions`.
    pub fn calling(&self, functions: &[Value]) -> impl DoubleEndedIterator<Item = (OpId, &Op)> + Clone {
        self.ops.iter().map(|&id| (id, self.history.op(id))).filter(move |(_, op)| functions.contains(&op.f))
    }

    pub fn completed(&self, functions: &[Value]) -> impl DoubleEndedIterator<Item = (OpId, &Op)> + Clone {
        self.calling(functions).filter(|(_, op)| op.is_ok())
    }
}

/// Decides each key of `history`.
pub(crate) fn check(history: &History, entry: &Entry, scan: ScanJudge, budget: &Budget) -> Outcome {
    if let Some(admits) = scan.admits
        && let Some(foreign) = history.ops.iter().find(|op| op.status != Status::Failed && !admits(history, op))
    {
        return Conclusion::Unknown(Undecided::foreign_function(history, foreign)).into();
    }
    let keys = Groups::new(history, |op| (history.op(op).key, true));
    let initial = initial_for(history, entry.is_map());
    let judged = keys.iter().map(|(label, ops)| {
        let judgement = match budget.check_time() {
            Ok(()) => (scan.judge)(&Key { history, ops, initial: initial(label), budget }),
            Err(exhausted) => Judgement::Open(exhausted.into()),
        };
        (label, judgement, None)
    });
    Outcome::of_keys(history, judged, None, |id| {
        let op = history.op(id);
        matches!(op.f, Value::READ | Value::GET | Value::PEEK | Value::CONTAINS)
            || history.steps_of(op).first().is_some_and(|step| step.kind == StepKind::Read)
    })
}

pub(crate) fn nothing_observed(what: &str) -> Judgement {
    Judgement::Open(Undecided::new(Reason::NothingObserved, format!("no {what} completed, so nothing was checked")))
}
