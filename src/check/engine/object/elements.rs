//! What is known of a container's elements, and the refutations that come of counting them.

use foldhash::HashMap;

use super::Decision;
use crate::check::model::{End, HintedHistory, Role, Shape};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// The elements that a container of no capacity holds at the start, front first, if they are known.
pub(super) fn initial(hinted: &HintedHistory, key: Value) -> Option<Vec<Value>> {
    let is_empty =
        hinted.starts_empty && matches!(hinted.shape, Shape::Queue | Shape::Stack | Shape::PriorityQueue | Shape::Bag);
    hinted.initial_elements(key).or(is_empty.then(Vec::new))
}

/// The end of a container that a peek looks at or a pending removal takes from, if it is known.
pub(super) fn end(hinted: &HintedHistory, op: OpId) -> Option<End> {
    match (hinted.role(op), hinted.shape) {
        (Role::TakeAnything, Shape::Queue | Shape::PriorityQueue | Shape::Bag) => Some(End::Front),
        (Role::TakeAnything, Shape::Stack) => Some(End::Back),
        _ => hinted.end(op),
    }
}

/// Either count's refutation of one key's linearizability.
pub(super) fn refute(hinted: &HintedHistory, ops: &[OpId]) -> Option<Decision> {
    if let Some(removal) = taken_too_often(hinted, ops) {
        return Some(Decision::refuted(removal, []));
    }
    let (puts, empty) = never_emptied(hinted, ops)?;
    Some(Decision::refuted(empty, puts))
}

/// A removal of an element of which more leave than ever enter.
pub(super) fn taken_too_often(hinted: &HintedHistory, ops: &[OpId]) -> Option<OpId> {
    if !hinted.shape.has_elements() {
        return None;
    }
    // For each key, how many of each element there are to take.
    let mut stocks = HashMap::<Value, HashMap<Value, u32>>::default();
    for &op in ops {
        let key = hinted.history.op(op).key;
        if !stocks.contains_key(&key) {
            let stock = stocks.entry(key).or_default();
            for element in if hinted.starts_empty { Vec::new() } else { initial(hinted, key)? } {
                *stock.entry(element).or_default() += 1;
            }
        }
        if let Role::Put(element, _) = hinted.role(op) {
            *stocks.entry(key).or_default().entry(element).or_default() += 1;
        }
    }
    for &op in ops {
        if let Role::Take(element, _) = hinted.role(op) {
            match stocks.entry(hinted.history.op(op).key).or_default().get_mut(&element) {
                None | Some(0) => return Some(op),
                Some(left) => *left -= 1,
            }
        }
    }
    None
}

/// A removal that found nothing, and the insertions of more elements than all the removals until then could have taken.
pub(crate) fn never_emptied(hinted: &HintedHistory, ops: &[OpId]) -> Option<(Vec<OpId>, OpId)> {
    let history = hinted.history;
    let unclaimed = unclaimed_insertions(hinted, ops)?;
    let with_role = |role| ops.iter().copied().filter(move |&op| hinted.role(op) == role);
    let pending_removals: Vec<OpId> = with_role(Role::TakeAnything).collect();
    for empty in with_role(Role::TakeNothing) {
        let excused = pending_removals.partition_point(|&removal| history.op(removal).call < history.op(empty).ret);
        if unclaimed.get(excused).is_some_and(|&put| history.op(put).deadline() < history.op(empty).call) {
            return Some((unclaimed[..=excused].to_vec(), empty));
        }
    }
    None
}

/// The insertions by deadline, but for the first copies of each element, which the removals that name it account for.
/// `None` unless insertions and removals are all that changes a container.
fn unclaimed_insertions(hinted: &HintedHistory, ops: &[OpId]) -> Option<Vec<OpId>> {
    if !hinted.shape.is_container() {
        return None;
    }
    let (mut puts, mut claims) = (Vec::new(), HashMap::<Value, usize>::default());
    for &op in ops {
        match hinted.role(op) {
            Role::Put(element, _) => puts.push((op, element)),
            Role::Take(element, _) => *claims.entry(element).or_default() += 1,
            Role::TakeAnything => {}
            _ if hinted.is_read_only(op) => {}
            _ => return None,
        }
    }
    puts.sort_unstable_by_key(|&(put, _)| hinted.history.op(put).deadline());
    let mut unclaimed = Vec::new();
    for (put, element) in puts {
        match claims.get_mut(&element) {
            None | Some(0) => unclaimed.push(put),
            Some(left) => *left -= 1,
        }
    }
    Some(unclaimed)
}
