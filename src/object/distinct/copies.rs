//! Makes a collection's values distinct by a guess at which copy each removal took.
//!
//! An order under that guess is an order of the history. Where values seldom repeat, the guess is nearly always right.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::collection;
use crate::history::{Op, OpId};
use crate::model::{Bound, Role, Shape};
use crate::object::Decision;

pub(super) fn guess(bound: &Bound, ops: &[OpId]) -> Option<Decision> {
    let history = bound.history;
    let mut takes: Vec<_> = ops.iter().copied().filter(|&op| matches!(bound.role(op), Role::Take(..))).collect();
    takes.sort_unstable_by_key(|&take| history.op(take).ret);
    // For each value, the insertions that have been called and not been matched, by deadline.
    let (mut stock, mut sources) = (HashMap::<_, BTreeSet<(u32, OpId)>>::default(), HashMap::default());
    let mut uncalled = ops.iter().copied().peekable();
    for take in takes {
        while let Some(op) = uncalled.next_if(|&op| history.op(op).call < history.op(take).ret) {
            if let Role::Put(value, _) = bound.role(op) {
                stock.entry(value).or_default().insert((history.op(op).deadline(), op));
            }
        }
        let (copies, call) = (stock.get_mut(&bound.element(take)?)?, history.op(take).call);
        // A push and a pop that overlap can cancel out. Failing that, the copy that came last is nearest the top.
        let overlapping = || copies.range((call, 0)..(Op::NEVER, 0)).next();
        let on_top = (bound.shape == Shape::Stack).then(|| overlapping().or(copies.range(..(call, 0)).next_back()));
        let copy = *on_top.flatten().or(copies.first())?;
        copies.remove(&copy);
        sources.insert(take, copy.1);
    }
    let insertion = |op, _| sources.get(&op).copied().unwrap_or(op);
    collection::decide(bound, bound.shape, ops, insertion).filter(|decision| matches!(decision, Decision::Order(_)))
}
