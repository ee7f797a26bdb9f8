//! Consistency of concurrent objects, decided from their models.
//!
//! Start with `plain`. It is one depth-first search that decides linearizability of any model, given the time.
//! Everything else is a shortcut, and each level has a table of them for the [scheduler](super::schedule).
//!
//! | Module | For | How |
//! |---|---|---|
//! | `linearizable`, `sequential`, `causal` | One level each | The tables of strategies |
//! | `plain` | Any model | Depth first, with a cache |
//! | `direct` | Distinct values, and what counting can refute | No search |
//! | `frontier` | Any model, at its best with hints | Breadth first with dominance, cut to a beam; relaxations to refute |
//! | `spaces` | Counters, queues and stacks whose values repeat, and `sequential` | The shared [beam](super::beam) |
//! | `precedence` | Containers of distinct values that `direct` leaves open | Conflict-driven search for an order |
//! | `transactions` | Registers | The transaction engine |
//!
//! `parts` splits a history into objects, and `explain` names the kind of a violation. `cut`, `pending`, `trail`,
//! `sessions` and `elements` are shared by the searches.

mod causal;
mod cut;
mod direct;
mod elements;
mod explain;
mod frontier;
mod linearizable;
mod parts;
mod pending;
mod plain;
mod precedence;
mod sequential;
mod sessions;
mod spaces;
mod trail;
mod transactions;
mod typed;

use super::schedule::{self, Decided, Selection};
use crate::check::model::HintedHistory;
use crate::check::outcome::{Conclusion, Finding, Judgement, Outcome};
use crate::check::threads;
use crate::kernel::budget::Budget;
use crate::kernel::history::{Level, OpId};
use crate::kernel::objects::ObjectProof;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Proof, Reason, Undecided, Verdict};

pub(crate) use causal::has_distinct_writes;
pub(crate) use direct::copy_counts::first_imbalance;
pub(crate) use direct::element_counts::never_emptied;
pub(crate) use explain::{NearMiss, must_precede};

/// The states for each operation that a linearization is worth at a weaker level, where it is only a shortcut.
const LINEARIZATION_SHARE: u64 = 300;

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
#[derive(Clone)]
struct Refutation {
    /// The operation that could not be placed.
    culprit: OpId,
    /// Operations that stood in its way, if the algorithm knows.
    related: Vec<OpId>,
}

/// Decides `level`, which is `linearizable`, `sequential` or `causal`.
///
/// `may_be_linearizable` is false when that has been tried already.
pub(crate) fn check(hinted: &HintedHistory, level: Level, may_be_linearizable: bool, budget: &Budget) -> Outcome {
    let mut refutes_linearizability = false;
    // A linearization is a witness for the weaker levels too, and usually far easier to find.
    if level != Level::Linearizable && may_be_linearizable {
        let side = budget.side(schedule::first_turn(LINEARIZATION_SHARE, hinted.history.ops.len()));
        let strongest = check_linearizable(hinted, Selection::default(), &side);
        budget.count(side.states());
        if strongest.conclusion.verdict() == Verdict::Consistent {
            return strongest;
        }
        refutes_linearizability = strongest.conclusion.verdict() == Verdict::Violation;
    }
    Outcome { refutes_linearizability, ..check_with(hinted, level, Selection::default(), budget) }
}

/// Decides `level` with only the selected strategies of its own table.
pub(crate) fn check_with(hinted: &HintedHistory, level: Level, selection: Selection, budget: &Budget) -> Outcome {
    let decided = match level {
        Level::Linearizable => return check_linearizable(hinted, selection, budget),
        Level::Sequential => sequential::check(hinted, selection, budget),
        Level::Causal => causal::check(hinted, selection, budget),
        _ => unreachable!("a rule decides every level of an object that asks for no order"),
    };
    let (conclusion, decided_by) = match decided {
        Ok(Some(decided)) => (decided.answer, Some(decided.by)),
        Ok(None) => (Conclusion::Unknown(all_gave_up()), None),
        Err(undecided) => (Conclusion::Unknown(undecided), None),
    };
    // Keys are not independent at these levels, so a violation on one leaves the others undecided.
    let keys = parts::by_key(hinted);
    let mut outcome = join_keys(hinted, keys.labels.iter().map(|&key| (key, Judgement::Holds, None)));
    for key in &mut outcome.keys {
        let blamed = |finding: &Finding| finding.ops.iter().any(|&op| hinted.history.op(op).key == key.key);
        key.verdict = match &conclusion {
            Conclusion::Violation(findings) if !findings.iter().any(blamed) => Verdict::Unknown,
            _ => conclusion.verdict(),
        };
    }
    Outcome { conclusion, decided_by, ..outcome }
}

/// Each table has a search that never gives up, so this happens only when that is not selected.
fn all_gave_up() -> Undecided {
    Undecided::new(Reason::InternalError, "none of the selected strategies can decide this history")
}

fn check_linearizable(hinted: &HintedHistory, selection: Selection, budget: &Budget) -> Outcome {
    let parts = parts::by_object(hinted);
    let results = parts::decide_each(&parts, budget, |key, ops, budget| {
        linearizable::decide(Object { hinted, key, ops }, selection, budget)
    });
    let (mut orders, mut judged) = (Vec::new(), Vec::new());
    let (mut first_refuter, mut hardest) = (None, None);
    for (((key, _), ops), (result, ms)) in parts.iter().zip(results) {
        let judgement = match result {
            Ok(Some(Decided { answer: Decision::Order(order), by, turns })) => {
                orders.push(order);
                if hardest.is_none_or(|(most_turns, _)| turns > most_turns) {
                    hardest = Some((turns, by));
                }
                Judgement::Holds
            }
            Ok(Some(Decided { answer: Decision::Refuted(refutation), by, .. })) => {
                first_refuter.get_or_insert(by);
                Judgement::Broken(describe(Object { hinted, key, ops }, &refutation))
            }
            Ok(None) => Judgement::Open(all_gave_up()),
            Err(exhausted) => Judgement::Open(exhausted.into()),
        };
        judged.push((key, judgement, Some(ms)));
    }
    let (history, all_hold) = (hinted.history, orders.len() == judged.len());
    let (mut outcome, witness) = threads::beside(
        history.ops.len(),
        || join_keys(hinted, judged.into_iter()),
        || all_hold.then(|| parts::merge(history, orders)),
    );
    if let Some(order) = witness {
        outcome.conclusion = Conclusion::Consistent(Some(Proof::Object(ObjectProof::Order(order))));
    }
    Outcome { decided_by: first_refuter.or(hardest.map(|(_, by)| by)), ..outcome }
}

/// The finding for an object that is not linearizable. A rule that comes with a proof is preferred to a search's word.
fn describe(object: Object, refutation: &Refutation) -> Finding {
    let Object { hinted, ops, .. } = object;
    if let Some(claim) = direct::counter::refute(object) {
        return direct::counter::describe(object, claim);
    }
    direct::versions::find(hinted, Level::Linearizable, ops)
        .unwrap_or_else(|| explain::refutation(hinted, Level::Linearizable, ops, refutation))
}

/// A pass still lacks its proof.
fn join_keys(hinted: &HintedHistory, judged: impl Iterator<Item = (Value, Judgement, Option<f64>)>) -> Outcome {
    Outcome::of_keys(hinted.history, judged, None, |op| hinted.is_read_only(op))
}
