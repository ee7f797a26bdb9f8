//! Refutes a collection's history by a few of its elements, whose operations must be legal by themselves.

use foldhash::{HashMap, HashSet};

use super::Refutation;
use super::frontier::{self, Ended, Item, Task};
use crate::check::model::{HintedHistory, Role};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// A removal of an element of which more leave than ever enter.
pub(super) fn taken_too_often(bound: &HintedHistory, all: &[OpId]) -> Option<OpId> {
    if !bound.starts_empty {
        return None;
    }
    let mut stock = HashMap::<_, i64>::default();
    for &op in all {
        if let Role::Put(element, _) = bound.role(op) {
            *stock.entry((bound.history.op(op).key, element)).or_default() += 1;
        }
    }
    all.iter().copied().find(|&op| {
        let Role::Take(element, _) = bound.role(op) else { return false };
        let left = stock.entry((bound.history.op(op).key, element)).or_default();
        *left -= 1;
        *left < 0
    })
}

/// A removal that found nothing, and the insertions of more elements than all the removals until then could have taken.
pub(crate) fn never_emptied(bound: &HintedHistory, ops: &[OpId]) -> Option<(Vec<OpId>, OpId)> {
    let history = Some(bound.history).filter(|_| bound.shape.is_container())?;
    let (mut puts, mut taken, mut blind_calls) = (Vec::new(), HashMap::<_, usize>::default(), Vec::new());
    for &op in ops {
        match bound.role(op) {
            Role::Put(element, _) => puts.push((history.op(op).deadline(), element, op)),
            Role::Take(element, _) => *taken.entry(element).or_default() += 1,
            Role::TakeAnything => blind_calls.push(history.op(op).call),
            _ if bound.is_read_only(op) => {}
            _ => return None,
        }
    }
    puts.sort_unstable_by_key(|put| put.0);
    // The removals that name an element account for its first copies.
    puts.retain(|put| taken.get_mut(&put.1).filter(|left| **left > 0).map(|left| *left -= 1).is_none());
    ops.iter().filter(|&&op| bound.role(op) == Role::TakeNothing).find_map(|&empty| {
        let excuses = blind_calls.partition_point(|&call| call < history.op(empty).ret);
        let staying = puts.get(..=excuses).filter(|staying| staying[excuses].0 < history.op(empty).call)?;
        Some((staying.iter().map(|put| put.2).collect(), empty))
    })
}

/// Searches just the elements of the few operations that were called around `deadline`.
pub(super) fn refute_nearby(
    bound: &HintedHistory,
    key: Value,
    items: &[Item],
    deadline: u32,
    width: usize,
    meter: &mut Meter,
) -> Result<Option<Refutation>, Exhausted> {
    if !bound.shape.is_container()
        || !bound.starts_empty
        || items.iter().any(|item| bound.role(item.op) == Role::Other && !bound.is_read_only(item.op))
    {
        return Ok(None);
    }
    let called = items.partition_point(|item| item.call < deadline);
    for reach in (1..).map(|doubling| 1 << doubling).take_while(|&reach| reach <= width.min(2 * called)) {
        let near = &items[called.saturating_sub(reach)..items.len().min(called + reach)];
        let elements: HashSet<_> = near.iter().filter_map(|item| bound.element(item.op)).collect();
        let is_kept = |item: &&Item| match bound.role(item.op) {
            Role::TakeAnything => true,
            Role::TakeNothing => item.call >= near[0].call,
            _ => bound.element(item.op).is_some_and(|element| elements.contains(&element)),
        };

        let mut task = Task::new(bound, items.iter().filter(is_kept).copied());
        task.stop_after(deadline);
        if let Ended::Refuted(culprit) =
            frontier::with_search(&task, &mut *bound.machine(key), |search| search.run_exact(4 * width, meter))?
        {
            return Ok(Some(Refutation { culprit, related: near.iter().map(|item| item.op).collect() }));
        }
    }
    Ok(None)
}
