//! Rules that a scan decides: Jepsen's stock checkers for sets, drained queues, banks, ids and long forks.

mod bank;
mod ids;
mod long_fork;
mod queue;
mod register;
mod set;

use crate::budget::Budget;
use crate::history::{Groups, History, OpId, StepKind};
use crate::model::{Entry, Scan, initial_for};
use crate::value::Value;
use crate::verdict::{Conclusion, Judgement, Outcome, Reason, Undecided};

/// One key's operations, failed ones too, and its initial value.
struct Key<'a> {
    history: &'a History,
    ops: &'a [OpId],
    initial: Option<Value>,
}

impl Key<'_> {
    /// The operations whose function is one of `functions`.
    fn calling(&self, functions: &[Value]) -> impl DoubleEndedIterator<Item = (OpId, &crate::history::Op)> + Clone {
        self.ops.iter().map(|&id| (id, self.history.op(id))).filter(move |(_, op)| functions.contains(&op.f))
    }

    fn completed(&self, functions: &[Value]) -> impl DoubleEndedIterator<Item = (OpId, &crate::history::Op)> + Clone {
        self.calling(functions).filter(|(_, op)| op.is_ok())
    }
}

/// Decides each key of `history` by the rule of `scan`.
pub(crate) fn check(history: &History, entry: &Entry, scan: Scan, budget: &Budget) -> Outcome {
    let functions: &[Value] = match scan {
        Scan::Queue => &[Value::ENQUEUE, Value::DEQUEUE, Value::DRAIN, Value::PEEK],
        Scan::Bank => &[Value::READ, Value::TRANSFER],
        Scan::UniqueIds => &[Value::GENERATE],
        _ => &[],
    };
    let foreign = |op: &&crate::history::Op| match scan {
        Scan::LongFork => {
            op.input != Value::ABSENT || history.steps_of(op).iter().any(|step| step.kind == StepKind::Append)
        }
        _ => !functions.is_empty() && !functions.contains(&op.f),
    };
    if let Some(op) = history.ops.iter().filter(|op| op.status != crate::history::Status::Failed).find(foreign) {
        return Conclusion::Unknown(Undecided::foreign_function(history, op)).into();
    }
    let (keys, initial) = (Groups::new(history, |op| (history.op(op).key, true)), initial_for(history, entry.is_map()));
    let judged = keys.iter().map(|(label, ops)| {
        let key = Key { history, ops, initial: initial(label) };
        let judgement = match (budget.check_time(), scan) {
            (Err(exhausted), _) => Judgement::Open(exhausted.into()),
            (_, Scan::Set) => set::judge(&key),
            (_, Scan::Queue) => queue::judge(&key),
            (_, Scan::Register) => register::judge(&key),
            (_, Scan::Bank) => bank::judge(&key),
            (_, Scan::UniqueIds) => ids::judge(&key),
            (_, Scan::LongFork) => {
                long_fork::judge(&key, budget).unwrap_or_else(|exhausted| Judgement::Open(exhausted.into()))
            }
        };
        (label, judgement, None)
    });
    Outcome::of_keys(history, judged, None, |id| {
        let op = history.op(id);
        matches!(op.f, Value::READ | Value::GET | Value::PEEK | Value::CONTAINS)
            || history.steps_of(op).first().is_some_and(|step| step.kind == StepKind::Read)
    })
}

fn nothing_observed(what: &str) -> Judgement {
    Judgement::Open(Undecided::new(Reason::NothingObserved, format!("no {what} completed, so nothing was checked")))
}
