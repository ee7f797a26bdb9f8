//! Finds the operation to blame: the first by whose return a counterexample has no legal order.
//!
//! Forgetting an operation's completion only allows more orders. So as the completions are taken in one by one, a
//! history turns from consistent to a violation just once, and bisection finds where.

use crate::check::engine::object;
use crate::check::workload::Workload;
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::verdict::Conclusion;

/// The states that all the checks of one search may visit. Usually there is one check, of a few operations.
const MOST_STATES: u64 = 1_000_000;

pub(super) struct Culprit {
    pub op: OpId,
    /// A legal order of the operations that had completed before it did, with some that had not.
    pub order_before: Vec<OpId>,
}

/// What is known of the operations up to some return.
enum Prefix {
    Legal(Vec<OpId>),
    Illegal,
}

/// The culprit of a violation at `linearizable` or `sequential`, unless the budget ends first. `guess` is tried first.
pub(super) fn find(
    history: &History,
    workload: &Workload,
    level: Level,
    guess: OpId,
    budget: &Budget,
) -> Option<Culprit> {
    let budget = budget.side(MOST_STATES);
    let mut by_return: Vec<OpId> = history.numbered().filter(|(_, op)| op.is_ok()).map(|(id, _)| id).collect();
    by_return.sort_unstable_by_key(|&id| history.op(id).ret);

    // With the first `legal` completions there is an order, and with the first `illegal` there is none.
    let (mut legal, mut illegal, mut order_before) = (0, by_return.len(), Vec::new());
    let guessed = by_return.iter().position(|&id| id == guess).unwrap_or(0);
    let mut first_tries = [guessed, guessed + 1].into_iter();
    while legal + 1 < illegal {
        let count = first_tries.find(|&count| legal < count && count < illegal).unwrap_or(legal.midpoint(illegal));
        match decide_before(history, history.op(by_return[count]).ret, workload, level, &budget)? {
            Prefix::Legal(order) => (legal, order_before) = (count, order),
            Prefix::Illegal => illegal = count,
        }
    }
    Some(Culprit { op: *by_return.get(legal)?, order_before })
}

/// Decides the history as it stood just before `position`.
fn decide_before(
    history: &History,
    position: u32,
    workload: &Workload,
    level: Level,
    budget: &Budget,
) -> Option<Prefix> {
    // Without real time, an operation may see one that was called later.
    let is_kept = |call| call < position || level != Level::Linearizable;
    let kept = history.ops.iter().filter(|op| is_kept(op.call));
    let prefix = history.select(kept.map(|op| if op.is_ok() && op.ret >= position { op.reopened() } else { *op }));
    let hinted = workload.apply(&prefix)?.ok()?;
    match object::check(&hinted, level, true, budget).conclusion {
        // Operations are in the order of their calls, so those that are kept have kept their numbers.
        Conclusion::Consistent(proof) => Some(Prefix::Legal(proof.and_then(|proof| proof.order()).unwrap_or_default())),
        Conclusion::Violation(_) => Some(Prefix::Illegal),
        Conclusion::Unknown(_) | Conclusion::Error(_) => None,
    }
}
