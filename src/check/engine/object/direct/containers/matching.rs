//! Makes a collection's values distinct by a guess at which copy each removal took.
//!
//! An order under that guess is an order of the history. Where values seldom repeat, the guess is nearly always right.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::check::engine::object::Decision;
use crate::check::model::{HintedHistory, Role, Shape};
use crate::kernel::history::{Op, OpId};

pub(super) fn guess(hinted: &HintedHistory, ops: &[OpId]) -> Option<Decision> {
    [false, true].into_iter().find_map(|prefers_overlapping| {
        let sources = sources(hinted, ops, prefers_overlapping)?;
        let insertion = |op, _| sources.get(&op).copied().unwrap_or(op);
        super::decide_named(hinted, ops, insertion).filter(|decision| matches!(decision, Decision::Order(_)))
    })
}

/// Each removal's insertion. With `prefers_overlapping`, one that it overlaps is preferred to one whose copy is there already.
fn sources(hinted: &HintedHistory, ops: &[OpId], prefers_overlapping: bool) -> Option<HashMap<OpId, OpId>> {
    let history = hinted.history;
    let mut takes: Vec<_> = ops.iter().copied().filter(|&op| matches!(hinted.role(op), Role::Take(..))).collect();
    takes.sort_unstable_by_key(|&take| history.op(take).ret);
    // For each value, the insertions that have been called and not been matched, by deadline.
    let mut stock = HashMap::<_, BTreeSet<(u32, OpId)>>::default();
    let mut uncalled = ops.iter().copied().peekable();
    let mut matched = HashMap::<_, Vec<(OpId, OpId)>>::default();
    for take in takes {
        while let Some(op) = uncalled.next_if(|&op| history.op(op).call < history.op(take).ret) {
            if let Role::Put(value, _) = hinted.role(op) {
                stock.entry(value).or_default().insert((history.op(op).deadline(), op));
            }
        }
        let (copies, call) = (stock.get_mut(&hinted.element(take)?)?, history.op(take).call);
        let overlapping = copies.range((call, 0)..(Op::NEVER, 0)).next();
        // An older copy may have gone to a pending removal, and in a stack lies deeper.
        let mut present = copies.range(..(call, 0));
        let present = if hinted.shape == Shape::Queue { present.next() } else { present.next_back() };
        let copy =
            *if prefers_overlapping { overlapping.or(present) } else { present.or(overlapping) }.or(copies.first())?;
        copies.remove(&copy);
        let earlier = matched.entry(hinted.element(take)).or_default();
        earlier.push((take, copy.1));
        // The copy that came first should leave first, by the removal that can be soonest.
        for at in (1..earlier.len()).rev().take_while(|_| hinted.shape != Shape::Stack) {
            let [(first, early), (second, late)] = [earlier[at - 1], earlier[at]];
            if second > first
                || history.op(late).deadline() < history.op(early).deadline()
                || history.op(late).call > history.op(first).ret
            {
                break;
            }
            (earlier[at - 1].0, earlier[at].0) = (second, first);
        }
    }
    Some(matched.into_values().flatten().collect())
}
