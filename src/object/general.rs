//! Linearizability of any model: a beam looks for a witness, and where it is stuck, relaxations look for a refutation.
//!
//! Each round allows both a wider frontier, so the last resort is the exact search.

use super::frontier::{self, Ended, Item, Task};
use super::guide::Guide;
use super::{Decision, Refutation, counter, elements};
use crate::budget::{Budget, Exhausted, Meter};
use crate::history::{Op, OpId};
use crate::model::{Bound, Effect, assigned};
use crate::value::Value;

const FIRST_WIDTH: usize = 16;

fn items(bound: &Bound, ops: &[OpId]) -> Vec<Item> {
    let item = |&id: &OpId| {
        let op = bound.history.op(id);
        Item { op: id, call: op.call, deadline: op.deadline(), optional: false }
    };
    ops.iter().map(item).collect()
}

pub(super) fn decide(bound: &Bound, key: Value, ops: &[OpId], budget: &Budget) -> Result<Decision, Exhausted> {
    let mut items = items(bound, ops);
    let guide = match Guide::prepare(bound, &mut items) {
        Ok(guide) => guide,
        Err([culprit, other]) => return Ok(Decision::Refuted(Refutation { culprit, related: vec![other] })),
    };
    let mut task = Task::new(bound, items.iter().copied());
    task.guide = guide.as_ref();
    let mut meter = budget.meter();
    frontier::with_search(&task, &mut *bound.machine(key), |search| {
        let (mut width, mut last_stuck) = (FIRST_WIDTH, None);
        let culprit = loop {
            let stuck = match search.run(width, &mut meter)? {
                Ended::Found(order) => return Ok(Decision::Order(order)),
                Ended::Refuted(culprit) => break culprit,
                Ended::Stuck(stuck) => stuck,
            };
            if last_stuck.is_none()
                && let Some(read) = counter::refute(bound, key, ops)
                    .map(|claim| claim.culprit())
                    .or_else(|| elements::taken_too_often(bound, ops))
            {
                break read;
            }
            let deadline = items.iter().find(|item| item.op == stuck).map_or(Op::NEVER, |item| item.deadline);
            if let Some(refutation) = elements::refute_nearby(bound, key, &items, deadline, width, &mut budget.meter())?
            {
                return Ok(Decision::Refuted(refutation));
            } else if let Some(culprit) = refute(bound, key, &items, deadline, width, &mut budget.meter())? {
                break culprit;
            }
            width =
                if last_stuck.is_none_or(|last| deadline <= last) { width.saturating_mul(4) } else { FIRST_WIDTH * 4 };
            last_stuck = last_stuck.max(Some(deadline));
        };
        Ok(Decision::Refuted(Refutation { culprit, related: Vec::new() }))
    })
}

/// Looks for a relaxation of the history up to `deadline` that has no legal order, nearby first.
fn refute(
    bound: &Bound,
    key: Value,
    items: &[Item],
    deadline: u32,
    width: usize,
    meter: &mut Meter,
) -> Result<Option<OpId>, Exhausted> {
    let items = &items[..items.partition_point(|item| item.call < deadline)];
    let mut machine = bound.machine(key);
    let (mut reach, mut last_anchor) = (2, Some(items.len()));
    while last_anchor.is_some() && reach <= width.saturating_mul(64) {
        let is_anchor = |item: &Item| item.deadline < deadline && assigned(bound.effect(item.op)).is_some();
        let anchor = items[..items.len().saturating_sub(reach)].iter().rposition(is_anchor);
        reach *= 4;
        if anchor == last_anchor || (anchor.is_none() && items.len() > width.saturating_mul(64)) {
            continue;
        }
        last_anchor = anchor;
        let mut task = window(bound, items, anchor);
        task.stop_after(deadline);
        task.uncount();
        task.repeats = true;
        // Each legal order of a relaxation shows what to take more seriously in the next.
        loop {
            match frontier::with_search(&task, &mut *machine, |search| search.run_exact(4 * width, meter))? {
                Ended::Refuted(culprit) => return Ok(Some(culprit)),
                Ended::Found(_) if task.repeats => task.repeats = false,
                Ended::Found(order) if task.count_overspent(&order) => {}
                Ended::Found(_) | Ended::Stuck(_) => break,
            }
        }
    }
    Ok(None)
}

/// What follows the assignment `items[anchor]` in any legal order, as a task that starts in the state it leaves.
///
/// An operation that overlaps the anchor may have come before it, so it is optional.
fn window<'a>(bound: &'a Bound<'a>, items: &[Item], anchor: Option<usize>) -> Task<'a> {
    let Some(anchor) = anchor.map(|at| items[at]) else { return Task::new(bound, items.iter().copied()) };
    let rest = items.iter().filter(|item| item.deadline > anchor.call && item.op != anchor.op);
    let marked = rest.map(|item| Item { optional: item.call < anchor.deadline && item.deadline != Op::NEVER, ..*item });
    let mut task = Task::new(
        bound,
        marked.filter(|item| !(item.optional && matches!(bound.effect(item.op), Effect::Reads | Effect::Sees(_)))),
    );
    task.start = assigned(bound.effect(anchor.op));
    task
}

#[cfg(test)]
#[path = "../../tests/objects/oracle.rs"]
#[allow(dead_code, reason = "the integration tests use the rest")]
mod oracle;

/// A beam is seldom stuck on a history that brute force can decide, so the relaxations are tried here directly.
#[cfg(test)]
mod tests {
    use super::oracle::{Case, Size};
    use super::*;

    #[test]
    fn no_relaxation_refutes_a_linearizable_history_and_the_last_is_exact() {
        let count = std::env::var("HISTSWEEP_CASES").map_or(1500, |count| count.parse::<u64>().unwrap() / 10);
        for (model, seed) in ["cas-register", "mutex", "map", "kv", "rw-lock", "deque", "bounded-queue", "stack"]
            .into_iter()
            .flat_map(|model| (0..count).map(move |seed| (model, seed)))
        {
            let mut case = Case::random(model, Size { operations: 14, processes: 5 }, seed);
            case.ops.retain(|op| op.key == 0);
            let (budget, registry) = (Budget::default(), crate::model::Registry::default());
            let history = crate::format::read(&mut case.text().as_bytes(), "", None, &budget).unwrap().0;
            let bound = registry.of(&history).unwrap().bind(&history).unwrap();
            let items = items(
                &bound,
                &history.numbered().map(|(id, _)| id).filter(|&id| bound.class(id).is_some()).collect::<Vec<_>>(),
            );
            let mut deadlines = items.iter().map(|item| item.deadline).filter(|&deadline| deadline != Op::NEVER);
            let refuted = deadlines.any(|deadline| {
                let nearby =
                    elements::refute_nearby(&bound, history.ops[0].key, &items, deadline, 1 << 16, &mut budget.meter());
                nearby.unwrap().is_some()
                    || refute(&bound, history.ops[0].key, &items, deadline, 1 << 16, &mut budget.meter())
                        .unwrap()
                        .is_some()
            });
            assert_eq!(refuted, !case.is_linearizable(), "{model}, seed {seed}\n{}", case.text());
        }
    }
}
