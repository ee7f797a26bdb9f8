//! Consistency of concurrent objects, decided from their models.

mod causal;
mod counter;
mod distinct;
mod elements;
mod explain;
mod frontier;
mod general;
mod guide;
mod parts;
mod repeated;
mod sequential;
mod sessions;
mod versions;

use crate::check::model::{HintedHistory, Shape};
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{Groups, Level, OpId};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Conclusion, Finding, Judgement, ObjectProof, Outcome, Proof, Reason, Undecided, Verdict};

pub(crate) use elements::never_emptied;

/// What a search found.
enum Decision {
    /// A legal order.
    Order(Vec<OpId>),
    Refuted(Refutation),
}

impl Decision {
    fn refuted(culprit: OpId, related: impl IntoIterator<Item = OpId>) -> Decision {
        Decision::Refuted(Refutation { culprit, related: related.into_iter().collect() })
    }
}

/// Where a history that has no legal order goes wrong. These are hints; the verdict does not rest on them.
struct Refutation {
    /// The operation that could not be placed.
    culprit: OpId,
    /// Operations that stood in its way, if the algorithm knows.
    related: Vec<OpId>,
}

/// Decides `level`: one of the three that order operations, or for a counter `bounded` or `eventual`.
///
/// `may_be_linearizable` is false when that has been tried already.
pub(crate) fn check(bound: &HintedHistory, level: Level, may_be_linearizable: bool, budget: &Budget) -> Outcome {
    match level {
        Level::Linearizable => linearizable(bound, budget),
        // A linearization is a witness for both levels, and usually far easier to find.
        Level::Sequential | Level::Causal if may_be_linearizable => {
            let side = budget.side(300 * (bound.history.ops.len() as u64 + 1000));
            let strongest = linearizable(bound, &side);
            budget.count(side.states());
            if strongest.conclusion.verdict() == Verdict::Consistent { strongest } else { whole(bound, level, budget) }
        }
        Level::Sequential | Level::Causal => whole(bound, level, budget),
        _ => {
            let keys = Groups::new(bound.history, |op| (bound.history.op(op).key, true));
            let judged = keys.iter().map(|(key, ops)| (key, counter::judge(bound, level, key, ops), None));
            conclude(bound, judged, None)
        }
    }
}

fn linearize(bound: &HintedHistory, key: Value, ops: &[OpId], budget: &Budget) -> Result<Decision, Exhausted> {
    if let Some(&culprit) = ops.iter().find(|&&op| bound.is_impossible(op)) {
        return Ok(Decision::refuted(culprit, []));
    }
    let special = match distinct::decide(bound, key, ops, &mut budget.meter())? {
        None if bound.shape == Shape::Registers => versions::decide(bound, Level::Linearizable, ops, budget)?,
        None => repeated::decide(bound, ops, &mut budget.meter())?,
        decision => decision,
    };
    special.map_or_else(|| general::decide(bound, key, ops, budget), Ok)
}

fn linearizable(bound: &HintedHistory, budget: &Budget) -> Outcome {
    let parts = parts::by_object(bound);
    let results = parts::decide_each(&parts, budget, |key, ops, budget| linearize(bound, key, ops, budget));
    let (mut orders, mut judged) = (Vec::new(), Vec::new());
    for (((key, _), ops), (result, ms)) in parts.iter().zip(results) {
        let judgement = match result {
            Ok(Decision::Order(order)) => {
                orders.push(order);
                Judgement::Holds
            }
            Ok(Decision::Refuted(refutation)) => Judgement::Broken(match counter::refute(bound, key, ops) {
                Some(claim) => counter::describe(bound, key, ops, claim),
                None => explain::refutation(bound, Level::Linearizable, ops, &refutation),
            }),
            Err(exhausted) => Judgement::Open(exhausted.into()),
        };
        judged.push((key, judgement, Some(ms)));
    }
    let witness = (orders.len() == judged.len()).then(|| parts::merge(bound.history, orders));
    conclude(bound, judged.into_iter(), witness)
}

/// A level at which keys cannot be checked apart.
fn whole(bound: &HintedHistory, level: Level, budget: &Budget) -> Outcome {
    let conclusion = if level == Level::Causal { causal(bound, budget) } else { sequential(bound, budget) };
    let conclusion = conclusion.unwrap_or_else(Conclusion::Unknown);
    let keys = parts::by_key(bound);
    let mut outcome = conclude(bound, keys.labels.iter().map(|&key| (key, Judgement::Holds, None)), None);
    for key in &mut outcome.keys {
        let blamed = |finding: &Finding| finding.ops.iter().any(|&op| bound.history.op(op).key == key.key);
        key.verdict = match &conclusion {
            Conclusion::Violation(findings) if !findings.iter().any(blamed) => Verdict::Unknown,
            _ => conclusion.verdict(),
        };
    }
    Outcome { conclusion, ..outcome }
}

/// Runs `check` on a few states for each operation. The result is `None` if it needed more.
fn briefly(
    bound: &HintedHistory,
    budget: &Budget,
    per_operation: u64,
    check: fn(&HintedHistory, &Budget) -> Result<Conclusion, Undecided>,
) -> Result<Option<Result<Conclusion, Undecided>>, Exhausted> {
    budget.attempt(per_operation * (bound.history.ops.len() as u64 + 1000), |side| match check(bound, side) {
        Err(undecided) if undecided.reason == Reason::States => Err(Exhausted::States),
        result => Ok(result),
    })
}

/// A causal violation is a sequential one, and names the guarantee that broke.
fn sequential(bound: &HintedHistory, budget: &Budget) -> Result<Conclusion, Undecided> {
    match briefly(bound, budget, 2, causal::check)? {
        // A counter that is only read looks like a register, but has reasons of its own to give.
        Some(Ok(violation @ Conclusion::Violation(_))) if !bound.counts => Ok(violation),
        _ => sequential::check(bound, budget),
    }
}

/// A sequential history is causal. That decides one whose values repeat, and spares a pass for each of many processes.
fn causal(bound: &HintedHistory, budget: &Budget) -> Result<Conclusion, Undecided> {
    let holds = |result: &Result<Conclusion, _>| matches!(result, Ok(Conclusion::Consistent(_)));
    match briefly(bound, budget, 4, causal::check)? {
        Some(Err(undecided)) => Some(sequential::check(bound, budget)).filter(holds).unwrap_or(Err(undecided)),
        Some(decided) => decided,
        None => {
            briefly(bound, budget, 20, sequential::check)?.filter(holds).unwrap_or_else(|| causal::check(bound, budget))
        }
    }
}

fn conclude(
    bound: &HintedHistory,
    judged: impl Iterator<Item = (Value, Judgement, Option<f64>)>,
    witness: Option<Vec<OpId>>,
) -> Outcome {
    let witness = witness.map(|order| Proof::Object(ObjectProof::Order(order)));
    Outcome::of_keys(bound.history, judged, witness, |op| bound.is_read_only(op))
}
