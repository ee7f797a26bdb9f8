//! Consistency of concurrent objects, decided from their models.
//!
//! At `linearizable`, `parts` splits a history into objects, and `linear` takes each through these, cheapest first:
//!
//! | Strategy | For | How |
//! |---|---|---|
//! | `distinct` | Registers, strings, sets and containers of distinct values | Sorting, with no search |
//! | `versions` | Several registers in one operation | The transaction engine |
//! | `elements`, `copies`, `counter`, `clash` | Containers, counters and versioned registers | Counting, which can only refute |
//! | `precedence` | Containers of distinct values that `distinct` leaves open | Mends one order, learning from conflicts |
//! | `repeated` | Queues and stacks whose values repeat | A beam that never guesses the order of two insertions |
//! | `staircase` | Counters that only grow | A beam over the adds between one count and the next |
//! | `general` | Anything | The beam of `frontier`, and exact searches of relaxations where it is stuck |
//! | `plain` | Anything | Depth first with a memory: the floor under the others, which give it turns |
//!
//! `sequential` and `causal` look for a linearization first, and then have strategies of their own, over the `sessions`
//! of the whole history. `explain` names the kind of a violation. `cut` and `layers` are shared parts of the searches.
//!
//! Effort is counted in search states and never in time, so that a result is the same on every machine.

mod causal;
mod clash;
mod copies;
mod counter;
mod cut;
mod distinct;
mod elements;
mod explain;
mod frontier;
mod general;
mod layers;
mod linear;
mod parts;
mod plain;
mod precedence;
mod repeated;
mod sequential;
mod sessions;
mod staircase;
mod versions;

use crate::check::model::HintedHistory;
use crate::check::threads;
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{Level, OpId};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Conclusion, Finding, Judgement, ObjectProof, Outcome, Proof, Reason, Undecided, Verdict};

pub(crate) use causal::has_distinct_writes;
pub(crate) use copies::first_imbalance;
pub(crate) use elements::never_emptied;
pub(crate) use explain::{NearMiss, must_precede};

/// The states for each operation that a linearization is worth at a weaker level, where it is only a shortcut.
const LINEARIZATION_EFFORT: u64 = 300;
/// Those that a causal violation is worth at `sequential`, where it only gives a better name.
const NAMING_EFFORT: u64 = 2;
/// Those of the first turns at `causal`, of its own check and of the search for a sequential order.
const FIRST_CAUSAL_EFFORT: u64 = 4;
const FIRST_SEQUENTIAL_EFFORT: u64 = 20;
/// How much longer each turn is than the last. A search starts afresh at each, so this keeps the waste to a third.
const EFFORT_GROWTH: u64 = 4;
/// However short a history is, it gets the states of this many more operations.
const OPERATIONS_GRANTED: u64 = 1000;

/// The states that `effort` for each operation comes to.
fn allowance(effort: u64, operations: usize) -> u64 {
    effort.saturating_mul(operations as u64 + OPERATIONS_GRANTED)
}

/// The operations, in order of their calls, of one key or of one element of a set.
#[derive(Clone, Copy)]
struct Object<'a> {
    hinted: &'a HintedHistory<'a>,
    key: Value,
    ops: &'a [OpId],
}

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

    fn shown_by(Finding { mut ops, .. }: Finding) -> Decision {
        Decision::refuted(ops.pop().expect("a finding has an operation to blame"), ops)
    }
}

/// Where a history that has no legal order goes wrong. These are hints; the verdict does not rest on them.
struct Refutation {
    /// The operation that could not be placed.
    culprit: OpId,
    /// Operations that stood in its way, if the algorithm knows.
    related: Vec<OpId>,
}

/// Decides `level`: one of the three that order operations.
///
/// `may_be_linearizable` is false when that has been tried already.
pub(crate) fn check(hinted: &HintedHistory, level: Level, may_be_linearizable: bool, budget: &Budget) -> Outcome {
    match level {
        Level::Linearizable => linearizable(hinted, budget),
        // A linearization is a witness for both levels, and usually far easier to find.
        Level::Sequential | Level::Causal if may_be_linearizable => {
            let side = budget.side(allowance(LINEARIZATION_EFFORT, hinted.history.ops.len()));
            let strongest = linearizable(hinted, &side);
            budget.count(side.states());
            if strongest.conclusion.verdict() == Verdict::Consistent { strongest } else { whole(hinted, level, budget) }
        }
        Level::Sequential | Level::Causal => whole(hinted, level, budget),
        _ => unreachable!("a rule decides every level of an object that asks for no order"),
    }
}

fn linearizable(hinted: &HintedHistory, budget: &Budget) -> Outcome {
    let parts = parts::by_object(hinted);
    let results =
        parts::decide_each(&parts, budget, |key, ops, budget| linear::decide(Object { hinted, key, ops }, budget));
    let (mut orders, mut judged) = (Vec::new(), Vec::new());
    for (((key, _), ops), (result, ms)) in parts.iter().zip(results) {
        let judgement = match result {
            Ok(Decision::Order(order)) => {
                orders.push(order);
                Judgement::Holds
            }
            Ok(Decision::Refuted(refutation)) => Judgement::Broken(match counter::refute(hinted, key, ops) {
                Some(claim) => counter::describe(hinted, key, ops, claim),
                None => clash::find(hinted, Level::Linearizable, ops)
                    .unwrap_or_else(|| explain::refutation(hinted, Level::Linearizable, ops, &refutation)),
            }),
            Err(exhausted) => Judgement::Open(exhausted.into()),
        };
        judged.push((key, judgement, Some(ms)));
    }
    let (history, all_hold) = (hinted.history, orders.len() == judged.len());
    let (mut outcome, witness) = threads::beside(
        history.ops.len(),
        || conclude(hinted, judged.into_iter()),
        || all_hold.then(|| parts::merge(history, orders)),
    );
    if let Some(order) = witness {
        outcome.conclusion = Conclusion::Consistent(Some(Proof::Object(ObjectProof::Order(order))));
    }
    outcome
}

/// A level at which keys cannot be checked apart.
fn whole(hinted: &HintedHistory, level: Level, budget: &Budget) -> Outcome {
    let conclusion = if level == Level::Causal { causal(hinted, budget) } else { sequential(hinted, budget) };
    let conclusion = conclusion.unwrap_or_else(Conclusion::Unknown);
    let keys = parts::by_key(hinted);
    let mut outcome = conclude(hinted, keys.labels.iter().map(|&key| (key, Judgement::Holds, None)));
    for key in &mut outcome.keys {
        let blamed = |finding: &Finding| finding.ops.iter().any(|&op| hinted.history.op(op).key == key.key);
        key.verdict = match &conclusion {
            Conclusion::Violation(findings) if !findings.iter().any(blamed) => Verdict::Unknown,
            _ => conclusion.verdict(),
        };
    }
    Outcome { conclusion, ..outcome }
}

/// Runs `check` on `effort` states for each operation. The result is `None` if it needed more.
fn briefly(
    hinted: &HintedHistory,
    budget: &Budget,
    effort: u64,
    check: fn(&HintedHistory, &Budget) -> Result<Conclusion, Undecided>,
) -> Result<Option<Result<Conclusion, Undecided>>, Exhausted> {
    budget.attempt(allowance(effort, hinted.history.ops.len()), |side| match check(hinted, side) {
        Err(undecided) if undecided.reason == Reason::States => Err(Exhausted::States),
        result => Ok(result),
    })
}

/// A causal violation is a sequential one, and names the guarantee that broke.
fn sequential(hinted: &HintedHistory, budget: &Budget) -> Result<Conclusion, Undecided> {
    // A counter that is only read looks like a register, but has reasons of its own to give.
    if !hinted.counts
        && causal::has_distinct_writes(hinted)
        && let Some(Ok(violation @ Conclusion::Violation(_))) = briefly(hinted, budget, NAMING_EFFORT, causal::check)?
    {
        return Ok(violation);
    }
    sequential::check(hinted, budget)
}

/// A sequential history is causal, and one order for all spares a pass for each of many processes. So the two take turns.
fn causal(hinted: &HintedHistory, budget: &Budget) -> Result<Conclusion, Undecided> {
    let holds = |result: &Result<Conclusion, _>| matches!(result, Ok(Conclusion::Consistent(_)));
    let (mut scale, mut may_be_sequential): (u64, _) = (1, true);
    while may_be_sequential {
        match briefly(hinted, budget, scale.saturating_mul(FIRST_CAUSAL_EFFORT), causal::check)? {
            Some(Err(undecided)) => {
                return Some(sequential::check(hinted, budget)).filter(holds).unwrap_or(Err(undecided));
            }
            Some(decided) => return decided,
            None => {}
        }
        match briefly(hinted, budget, scale.saturating_mul(FIRST_SEQUENTIAL_EFFORT), sequential::check)? {
            Some(result) if holds(&result) => return result,
            // With distinct values the check is sure to end, and needs no more help.
            result => may_be_sequential = result.is_none() && !causal::has_distinct_writes(hinted),
        }
        scale = scale.saturating_mul(EFFORT_GROWTH);
    }
    causal::check(hinted, budget)
}

/// A pass still lacks its proof.
fn conclude(hinted: &HintedHistory, judged: impl Iterator<Item = (Value, Judgement, Option<f64>)>) -> Outcome {
    Outcome::of_keys(hinted.history, judged, None, |op| hinted.is_read_only(op))
}
