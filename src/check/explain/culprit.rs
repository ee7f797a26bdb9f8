//! Finds the operation to blame: the first by whose return a counterexample has no legal order.
//!
//! Forgetting an operation's completion only allows more orders. So as the completions are taken in one by one, a
//! history turns from consistent to a violation just once, and bisection finds where.
//!
//! Every order that is given out here has been replayed against the model, since a reader will be told that it is legal.

use crate::check::engine::object::{self, NearMiss};
use crate::check::outcome::Conclusion;
use crate::check::workload::Workload;
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, Op, OpId};
use crate::kernel::objects::ObjectProof;
use crate::kernel::objects::verify::{Subject, check};
use crate::kernel::verdict::Proof;

/// The states that all the checks of one counterexample may visit. Usually there is one check, of a few operations.
const MOST_STATES: u64 = 1_000_000;
/// How many operations `near_miss` tries as the one that its order gets wrong.
const MOST_NEAR_MISSES: usize = 12;

pub(super) struct Culprit {
    pub op: OpId,
    /// A legal order of the operations that had completed before it did, with some that had not.
    pub order_before: Vec<OpId>,
}

/// What is known of a counterexample once some completions are forgotten.
enum Legality {
    /// With a legal order. That is empty if the proof checker could not confirm it.
    Legal(Vec<OpId>),
    Illegal,
}

/// Asks questions of one counterexample at `linearizable` or `sequential`.
pub(super) struct Inquest<'a> {
    history: &'a History,
    workload: &'a Workload,
    level: Level,
    budget: Budget,
}

impl<'a> Inquest<'a> {
    pub fn new(history: &'a History, workload: &'a Workload, level: Level, budget: &Budget) -> Inquest<'a> {
        Inquest { history, workload, level, budget: budget.side(MOST_STATES) }
    }

    /// The culprit, unless the budget ends first. `guess` is tried first.
    pub fn culprit(&self, guess: OpId) -> Option<Culprit> {
        let by_return = self.completed_by_return();
        // With the first `legal` completions there is an order, and with the first `illegal` there is none.
        let (mut legal, mut illegal, mut order_before) = (0, by_return.len(), Vec::new());
        let guessed = by_return.iter().position(|&id| id == guess).unwrap_or(0);
        let mut first_tries = [guessed, guessed + 1].into_iter();
        while legal + 1 < illegal {
            let count = first_tries.find(|&count| legal < count && count < illegal).unwrap_or(legal.midpoint(illegal));
            match self.decide_before(self.history.op(by_return[count]).ret, None)? {
                Legality::Legal(order) => (legal, order_before) = (count, order),
                Legality::Illegal => illegal = count,
            }
        }
        Some(Culprit { op: *by_return.get(legal)?, order_before })
    }

    /// A *near miss*: an order that has `earlier` before `culprit`, and is legal up to the culprit's return except that
    /// it leaves out or misplaces one other operation.
    pub fn near_miss(&self, earlier: OpId, culprit: OpId) -> Option<NearMiss> {
        let end = self.history.op(culprit).ret;
        let mut others = self.completed_by_return();
        others.retain(|&id| id != earlier && self.history.op(id).ret < end);
        for &wronged in others.iter().rev().take(MOST_NEAR_MISSES) {
            let Legality::Legal(order) = self.decide_before(end + 1, Some(wronged))? else { continue };
            let place = |wanted: OpId| order.iter().position(|&id| id == wanted);
            let (Some(from), Some(to)) = (place(earlier), place(culprit)) else { continue };
            // With its completion forgotten, the operation may be left out of the order, or come later than it could.
            let overtaken_by = match place(wronged) {
                Some(at) if at < to => order[..at].iter().copied().rfind(|&other| self.precedes(wronged, other)),
                _ => None,
            };
            if from < to && (overtaken_by.is_some() || place(wronged).is_none_or(|at| at > to)) {
                return Some(NearMiss { between: order[from + 1..to].to_vec(), wronged, overtaken_by });
            }
        }
        None
    }

    fn precedes(&self, first: OpId, second: OpId) -> bool {
        object::must_precede(self.level, self.history.op(first), self.history.op(second))
    }

    fn completed_by_return(&self) -> Vec<OpId> {
        let mut completed: Vec<OpId> = self.history.numbered().filter(|(_, op)| op.is_ok()).map(|(id, _)| id).collect();
        completed.sort_unstable_by_key(|&id| self.history.op(id).ret);
        completed
    }

    /// Decides the history as it stood just before `position`, and without the completion of `forgotten`.
    fn decide_before(&self, position: u32, forgotten: Option<OpId>) -> Option<Legality> {
        let Inquest { history, workload, level, ref budget } = *self;
        let mut ops: Vec<Op> = Vec::new();
        for (id, op) in history.numbered() {
            // Without real time, an operation may see one that was called later.
            if op.call >= position && level == Level::Linearizable {
                break;
            }
            let is_open = op.is_ok() && (op.ret >= position || forgotten == Some(id));
            ops.push(if is_open { op.reopened() } else { *op });
        }
        // Operations are in the order of their calls, so those that are kept have kept their numbers.
        let prefix = history.select(ops);
        let hinted = workload.apply(&prefix)?.ok()?;
        match object::check(&hinted, level, true, budget).conclusion {
            Conclusion::Consistent(proof) => {
                let order = proof.as_ref().and_then(Proof::order).unwrap_or_default();
                let claim = ObjectProof::Order(order.clone());
                let replayed = Subject::with(&prefix, &workload.specification, level, budget, |it| check(it, &claim));
                Some(Legality::Legal(if replayed.is_ok() { order } else { Vec::new() }))
            }
            Conclusion::Violation(_) => Some(Legality::Illegal),
            Conclusion::Unknown(_) | Conclusion::Error(_) => None,
        }
    }
}
