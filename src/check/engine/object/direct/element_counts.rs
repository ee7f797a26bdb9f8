//! Refutes a container by counting its elements, whatever their order.
//!
//! - No value leaves more often than it enters. `enqueue 1` once and `dequeue → 1` twice is a violation.
//! - A container is not empty while it must hold something. If three elements entered that no removal returned, and
//!   only two removals have timed out, then a later removal cannot find nothing.

use foldhash::HashMap;

use crate::check::engine::object::elements::{count_entries, initial};
use crate::check::engine::object::{Decision, Object};
use crate::check::model::{HintedHistory, Role};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// Refutes linearizability by either rule.
pub(in crate::check::engine::object) fn refute(Object { hinted, ops, .. }: Object) -> Option<Decision> {
    taken_too_often(hinted, ops)
        .or_else(|| never_emptied(hinted, ops).map(|(puts, empty)| Decision::refuted(empty, puts)))
}

/// Blames a removal of a value that leaves more often than it ever enters. That refutes every level.
pub(in crate::check::engine::object) fn taken_too_often(hinted: &HintedHistory, ops: &[OpId]) -> Option<Decision> {
    let initial_of = |key| if hinted.starts_empty { Some(Vec::new()) } else { initial(hinted, key) };
    let mut stocks = count_entries(hinted, ops, initial_of)?;
    for &op in ops {
        if let Role::Take(element, _) = hinted.role(op) {
            match stocks.get_mut(&(hinted.history.op(op).key, element)) {
                None | Some(0) => return Some(Decision::refuted(op, [])),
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
