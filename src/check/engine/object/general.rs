//! Linearizability of any model: a beam looks for a witness, and where it is stuck, relaxations look for a refutation.
//!
//! Each round allows both a wider frontier, so the last resort is the exact search.

use std::collections::BTreeSet;

use super::frontier::{self, Ended, Item, Task};
use super::guide::Guide;
use super::{Decision, counter, elements};
use crate::check::model::{HintedHistory, Machine, Shape, StateId, assigned, strings};
use crate::kernel::budget::{Budget, Exhausted, Meter};
use crate::kernel::history::{Op, OpId};
use crate::kernel::value::Value;

const FIRST_WIDTH: usize = 16;

fn items(bound: &HintedHistory, ops: &[OpId]) -> Vec<Item> {
    let item = |&id: &OpId| {
        let op = bound.history.op(id);
        Item { op: id, call: op.call, deadline: op.deadline(), optional: false }
    };
    ops.iter().map(item).collect()
}

pub(super) fn decide(bound: &HintedHistory, key: Value, ops: &[OpId], budget: &Budget) -> Result<Decision, Exhausted> {
    let mut items = items(bound, ops);
    let guide = match Guide::prepare(bound, &mut items) {
        Ok(guide) => guide,
        Err([culprit, other]) => return Ok(Decision::refuted(culprit, [other])),
    };
    let mut task = Task::new(bound, items.iter().copied());
    task.guide = guide.as_ref();
    let mut meter = budget.meter();
    frontier::with_search(&task, &mut *strings::machine(bound, key, ops.iter().copied()), |search| {
        let (mut width, mut last_stuck, mut widest_counted) = (FIRST_WIDTH, None, FIRST_WIDTH / 4);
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
            } else if last_stuck.is_none()
                && let Some((puts, empty)) = elements::never_emptied(bound, ops)
            {
                return Ok(Decision::refuted(empty, puts));
            }
            let deadline = items.iter().find(|item| item.op == stuck).map_or(Op::NEVER, |item| item.deadline);
            if let Some(refutation) = elements::refute_nearby(bound, key, &items, deadline, width, &mut budget.meter())?
            {
                return Ok(Decision::Refuted(refutation));
            } else if let Some(culprit) = refute(bound, key, &items, deadline, width, &mut budget.meter())? {
                break culprit;
            }
            if width > widest_counted.saturating_mul(16) {
                widest_counted = width;
                if let Some(culprit) = refute_by_count(bound, key, &items, width, &mut budget.meter())? {
                    break culprit;
                }
            }
            width =
                if last_stuck.is_none_or(|last| deadline <= last) { width.saturating_mul(4) } else { FIRST_WIDTH * 4 };
            last_stuck = last_stuck.max(Some(deadline));
        };
        Ok(Decision::refuted(culprit, []))
    })
}

/// Looks for a relaxation of the history up to `deadline` that has no legal order, nearby first.
fn refute(
    bound: &HintedHistory,
    key: Value,
    items: &[Item],
    deadline: u32,
    width: usize,
    meter: &mut Meter,
) -> Result<Option<OpId>, Exhausted> {
    let items = &items[..items.partition_point(|item| item.call < deadline)];
    let is_anchor = |item: &Item| item.deadline < deadline && assigned(bound.effect(item.op)).is_some();
    let reaches =
        (0..).map(|round| 2usize << (2 * round)).take_while(|&reach| reach / 4 < items.len() && reach / 64 <= width);
    for start in reaches.map(|reach| items.len().saturating_sub(reach)) {
        let mut machine = strings::machine(bound, key, items.iter().map(|item| item.op));
        let mut task = match items[..start].iter().rev().take(64).find(|item| is_anchor(item)) {
            Some(anchor) => window(
                bound,
                items,
                [anchor.call, anchor.deadline],
                Some(anchor.op),
                assigned(bound.effect(anchor.op)).into_iter().collect(),
            ),
            None if start == 0 => Task::new(bound, items.iter().copied()),
            // Starting everywhere costs as much as a wide beam, so it waits for one.
            None if width < 256.max(8 * (items.len() - start)) => continue,
            None => match every_state(bound, items, &mut *machine, meter)? {
                Some(states) => window(bound, items, [items[start].call; 2], None, states),
                None => continue,
            },
        };
        task.stop_after(deadline);
        task.uncount();
        task.repeats = true;
        // Each legal order of a relaxation shows what to take more seriously in the next.
        loop {
            let widest = width.saturating_add(task.starts.len()).saturating_mul(4);
            match frontier::with_search(&task, &mut *machine, |search| search.run_exact(widest, meter))? {
                Ended::Refuted(culprit) => return Ok(Some(culprit)),
                Ended::Found(_) if task.repeats => task.repeats = false,
                Ended::Found(order) if task.count_overspent(&order) => {}
                Ended::Found(_) | Ended::Stuck(_) => break,
            }
        }
    }
    Ok(None)
}

/// Looks through the whole history for a point by which more pending operations are needed than there have been.
///
/// Which of them runs out first can be hard to tell, while later on it is plain that they have.
fn refute_by_count(
    bound: &HintedHistory,
    key: Value,
    items: &[Item],
    width: usize,
    meter: &mut Meter,
) -> Result<Option<OpId>, Exhausted> {
    const MOST_RESULTS: usize = 16;
    let mut task = Task::new(bound, items.iter().copied());
    let results = task.pending_results();
    let apart: Vec<_> = results.chunks(1).take(MOST_RESULTS).collect();
    let together = [&results[..]];
    for groups in [&together[..]].into_iter().chain(apart.chunks(1)).chain([&apart[..]]).filter(|_| !results.is_empty())
    {
        task.share(groups);
        let mut machine = strings::machine(bound, key, items.iter().map(|item| item.op));
        if let Ended::Refuted(culprit) =
            frontier::with_search(&task, &mut *machine, |search| search.run_exact(width.saturating_mul(4), meter))?
        {
            return Ok(Some(culprit));
        }
    }
    Ok(None)
}

/// Every state that the updates among `items` can reach in any number and order, if there are few.
fn every_state(
    bound: &HintedHistory,
    items: &[Item],
    machine: &mut dyn Machine,
    meter: &mut Meter,
) -> Result<Option<Vec<StateId>>, Exhausted> {
    const MOST_STEPS: usize = 250_000;
    const MOST_STATES: usize = 512;
    if bound.counts || !matches!(bound.shape, Shape::Opaque | Shape::Registers) {
        return Ok(None);
    }
    let classes: BTreeSet<_> =
        items.iter().filter(|item| !bound.is_read_only(item.op)).filter_map(|item| bound.class(item.op)).collect();
    let (mut states, mut known, mut next) = (vec![machine.initial()], BTreeSet::from([machine.initial()]), Vec::new());
    for visited in 0.. {
        let Some(&state) = states.get(visited) else { break };
        if states.len() > MOST_STATES || states.len() * classes.len() > MOST_STEPS {
            return Ok(None);
        }
        classes.iter().for_each(|&class| machine.step(state, class, &mut next));
        meter.spend(classes.len() as u64 + machine.overtime())?;
        states.extend(next.drain(..).filter(|&state| known.insert(state)));
    }
    Ok(Some(states))
}

/// What follows some moment between `from` and `until` in any legal order, as a task that starts in any of `starts`.
/// `anchor` is the operation that takes effect at that moment.
///
/// An operation that is open then may have come before it, so it is optional.
fn window<'a>(
    bound: &'a HintedHistory<'a>,
    items: &[Item],
    [from, until]: [u32; 2],
    anchor: Option<OpId>,
    starts: Vec<StateId>,
) -> Task<'a> {
    let rest = items.iter().filter(|item| item.deadline > from && Some(item.op) != anchor);
    let marked = rest.map(|item| Item { optional: item.call < until && item.deadline != Op::NEVER, ..*item });
    let mut task = Task::new(bound, marked.filter(|item| !(item.optional && bound.is_read_only(item.op))));
    task.starts = starts;
    task
}

#[cfg(test)]
#[path = "../../../../tests/objects/oracle.rs"]
#[allow(dead_code, reason = "the integration tests use the rest")]
mod oracle;

/// A beam is seldom stuck on a history that brute force can decide, so the relaxations are tried here directly.
#[cfg(test)]
mod tests {
    use super::oracle::{Case, Size};
    use super::*;
    use crate::kernel::history::Level;
    use crate::kernel::verdict::{Claim, ObjectProof, Proof};

    #[test]
    fn no_relaxation_refutes_a_linearizable_history_and_the_last_is_exact() {
        let count = std::env::var("HISTSWEEP_CASES").map_or(400, |count| count.parse::<u64>().unwrap() / 10);
        for (model, seed) in [
            "cas-register",
            "mutex",
            "multi-register",
            "semaphore",
            "map",
            "kv",
            "rw-lock",
            "deque",
            "bounded-queue",
            "stack",
            "priority-queue",
        ]
        .into_iter()
        .flat_map(|model| (0..count).map(move |seed| (model, seed)))
        {
            let mut case = Case::random(model, Size { operations: 14, processes: 5 }, seed);
            case.ops.retain(|op| op.key == 0);
            let (budget, registry) = (Budget::default(), crate::check::workload::Registry::default());
            let history = crate::check::format::read(&mut case.text().as_bytes(), "", None, &budget).unwrap().0;
            let bound = registry.of(&history).unwrap().apply(&history).unwrap().unwrap();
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
            let counted = history
                .ops
                .first()
                .and_then(|op| refute_by_count(&bound, op.key, &items, 1 << 16, &mut budget.meter()).unwrap());
            assert!(refuted || counted.is_none(), "{model}, seed {seed}");
            if let Some((puts, empty)) =
                elements::never_emptied(&bound, &items.iter().map(|item| item.op).collect::<Vec<_>>())
            {
                let proof = Proof::Object(ObjectProof::Claim(Claim::Undelivered(puts, empty)));
                assert!(
                    refuted
                        && crate::kernel::verify::check(&history, Level::Linearizable, &proof, registry.catalogue())
                            .is_ok(),
                    "{model}, seed {seed}"
                );
            }
            assert_eq!(refuted, !case.is_linearizable(), "{model}, seed {seed}\n{}", case.text());
        }
    }
}
