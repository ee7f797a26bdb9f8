//! Sequential histories that need no search, however long they are.

use foldhash::HashMap;

use crate::check::model::{HintedHistory, Shape};
use crate::kernel::history::OpId;

use crate::check::engine::object::{Decision, distinct, elements, parts};

/// `all` is every operation, in order of calls.
pub(super) fn decide(hinted: &HintedHistory, all: &[OpId]) -> Option<Decision> {
    let culprit =
        all.iter().copied().find(|&op| hinted.is_impossible(op)).or_else(|| elements::taken_too_often(hinted, all));
    culprit.map(|culprit| Decision::refuted(culprit, [])).or_else(|| growing_sets(hinted))
}

/// The reads of a set that only grows fix its order. Several such sets must still be ordered together.
fn growing_sets(hinted: &HintedHistory) -> Option<Decision> {
    let keys = (hinted.shape == Shape::Set && hinted.starts_empty).then(|| parts::by_key(hinted))?;
    keys.iter().filter_map(|(_, ops)| distinct::growing_order(hinted, ops)).find_map(|found| {
        let Decision::Order(order) = &found else { return Some(found) };
        let mut latest = HashMap::default();
        for (&id, op) in order.iter().map(|id| (id, hinted.history.op(*id))) {
            let late = latest.entry(op.process).or_insert(id);
            // Operations are numbered in order of their calls.
            if op.is_ok() && id < *late {
                return Some(Decision::refuted(*late, [id]));
            }
            *late = id.max(*late);
        }
        (keys.labels.len() == 1).then_some(found)
    })
}
