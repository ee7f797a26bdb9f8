//! Runs the engine that a model and level call for, and has its proofs checked.

use super::LevelResult;
use crate::budget::Budget;
use crate::history::{History, Level, Status};
use crate::model::{BindError, Bound, Entry, Family, Scan, Unfit};
use crate::value::Value;
use crate::verdict::{Conclusion, Malformed, Outcome, Proof, Reason, Rejected, Undecided, Verdict};
use crate::verify::object::Subject;
use crate::{invariant, object, transaction, verify};

/// The most states for a level that is only tried to find the strongest.
const MOST_UNASKED_STATES: u64 = 500_000;

/// The results at the levels asked for, and the strongest level that is known to hold.
pub(super) type Decided = (Vec<LevelResult>, Option<Level>);

/// Decides each of `levels`, all of which the model has.
pub(super) fn decide(history: &History, entry: &Entry, levels: &[Level], budget: &Budget) -> Decided {
    if entry.family == Family::Transaction {
        return transactions(history, levels, budget);
    }
    let bound = (entry.family == Family::Object).then(|| entry.bind(history));
    let mut meter = budget.meter();
    if let Err(exhausted) = meter.hold(history.bytes() + bound.iter().flatten().map(Bound::bytes).sum::<usize>()) {
        return all(levels, Conclusion::Unknown(exhausted.into()));
    }
    let mut known: Vec<LevelResult> = Vec::new();
    let run = |level, known: &[LevelResult], budget: &Budget| {
        let bound = match &bound {
            // A queue's `drain` is no single operation of the model.
            Some(Err(error)) if entry.scan(level) != Some(Scan::Queue) => {
                return LevelResult::plain(Some(level), unfit(history, error));
            }
            _ => bound.iter().flatten().next().filter(|_| entry.scan(level).is_none()),
        };
        let subject = Subject { history, entry, level, bound };
        let tried = known.iter().any(|result| result.level == Some(Level::Linearizable) && !result.holds());
        let outcome = object_outcome(subject, !tried, budget);
        checked(level, outcome, 1, |proof| match proof {
            Proof::Object(proof) => verify::object::check(subject, proof),
            Proof::Transaction(_) => Err(Rejected("the proof is about transactions".into())),
        })
    };
    for &level in entry.levels.iter().filter(|level| levels.contains(level)) {
        known.push(run(level, &known, budget));
    }
    let asked = known.len();
    let strongest = entry.levels.iter().copied().find(|&level| {
        if let Some(result) = known.iter().find(|result| result.level == Some(level)) {
            return result.holds();
        }
        let refuted = |weaker: Level| known.iter().any(|result| result.level == Some(weaker) && result.is_violation());
        let hopeless = match level {
            Level::Linearizable => [Level::Sequential, Level::Causal, Level::Bounded].into_iter().any(refuted),
            _ => level == Level::Sequential && refuted(Level::Causal),
        };
        let is_scan = matches!(level, Level::Bounded | Level::Eventual);
        if hopeless || (!is_scan && history.ops.len() as u64 > MOST_UNASKED_STATES / 4) {
            return false;
        }
        // Nobody asked for this level, so it gets about as much work as reading the history took, up to a cap.
        known.push(run(level, &known, &budget.side((4 * history.ops.len() as u64 + 1000).min(MOST_UNASKED_STATES))));
        known[known.len() - 1].holds()
    });
    known.truncate(asked);
    known.sort_by_key(|result| levels.iter().position(|&level| result.level == Some(level)));
    (known, strongest)
}

/// The engine's outcome for an object or invariant workload, with no proof checked.
pub(crate) fn object_outcome(subject: Subject, may_be_linearizable: bool, budget: &Budget) -> Outcome {
    match (subject.bound, subject.entry.scan(subject.level)) {
        (Some(bound), _) => object::check(bound, subject.level, may_be_linearizable, budget),
        (None, Some(scan)) => invariant::check(subject.history, subject.entry, scan, budget),
        (None, None) => unreachable!("a subject is bound unless a scan decides it"),
    }
}

pub(super) fn all(levels: &[Level], conclusion: Conclusion) -> Decided {
    (levels.iter().map(|&level| LevelResult::plain(Some(level), conclusion.clone())).collect(), None)
}

fn transactions(history: &History, levels: &[Level], budget: &Budget) -> Decided {
    if let Some(op) = history.ops.iter().find(|op| op.input != Value::ABSENT && op.status != Status::Failed) {
        return all(levels, Conclusion::Unknown(Undecided::foreign_function(history, op)));
    }
    let (outcomes, strongest) = transaction::check(history, levels, budget);
    let check = |(outcome, &level)| {
        checked(level, outcome, 16, |proof| match proof {
            Proof::Transaction(proof) => verify::transaction::check(history, level, proof),
            Proof::Object(_) => Err(Rejected("the proof is about objects".into())),
        })
    };
    (outcomes.into_iter().zip(levels).map(check).collect(), strongest)
}

/// Checks the witness, or the proofs of the first `findings` findings: each can cost a pass over the history.
fn checked(
    level: Level,
    outcome: Outcome,
    findings: usize,
    check: impl Fn(&Proof) -> Result<Verdict, Rejected>,
) -> LevelResult {
    let proofs: Vec<&Proof> = match &outcome.conclusion {
        Conclusion::Consistent(proof) => proof.iter().collect(),
        other => other.findings().iter().take(findings).filter_map(|finding| finding.proof.as_ref()).collect(),
    };
    let verdict = outcome.conclusion.verdict();
    let Some(rejected) = proofs.iter().map(|proof| check(proof)).find(|proved| *proved != Ok(verdict)) else {
        return LevelResult { level: Some(level), verified: !proofs.is_empty(), outcome };
    };
    let why = rejected.map_or_else(|rejected| rejected.0, |other| format!("it shows {other}"));
    let message = format!(
        "the proof checker rejected the proof of {verdict}: {why}; this is a fault in histsweep or in the model, so please report it"
    );
    LevelResult::plain(Some(level), Conclusion::Unknown(Undecided::new(Reason::InternalError, message)))
}

fn unfit(history: &History, error: &BindError) -> Conclusion {
    let model = history.header.model.as_deref().unwrap_or_default();
    match error {
        BindError::Initial(cause) if history.header.initial.is_none() => {
            Conclusion::Unknown(Undecided::new(Reason::InitialValue, cause))
        }
        BindError::Initial(cause) => {
            Conclusion::Error(Malformed::new(1, format!("the initial value does not fit {model}: {cause}")))
        }
        BindError::Op(id, unfit) => {
            let op = history.op(*id);
            let (function, argument) = (history.values.brief(op.f), history.values.brief(op.input));
            match unfit {
                Unfit::Argument(what) => Conclusion::Error(Malformed::new(
                    op.call_line,
                    format!("{function} of {model} takes {what}, not {argument}"),
                )),
                Unfit::Mismatch => Conclusion::Error(Malformed::new(
                    op.ret_line,
                    format!("the completion's value is not the {argument} that line {} invoked", op.call_line),
                )),
                Unfit::Function | Unfit::Result => Conclusion::Unknown(Undecided::foreign_function(history, op)),
            }
        }
    }
}
