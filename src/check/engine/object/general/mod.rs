//! Linearizability of any model: a beam looks for a witness, and where it is stuck, refuters look for a reason.
//!
//! Each round allows the beam and the refuters a wider frontier, so the last resort is the exact search.

mod guide;
mod relax;

use super::frontier::{self, Ended, Item, Search, Task};
use super::plain::Floor;
use super::{Decision, Object};
use crate::check::model::strings;
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{Op, OpId};
pub(super) use guide::Guide;
use relax::Relaxations;

/// The widest beam before the first look for a refutation.
const FIRST_WIDTH: usize = 16;
/// How much wider each round is than the last, while the beam is stuck at one place.
const WIDTH_GROWTH: usize = 4;
/// Counting pending operations takes passes over the whole history, so it waits for this width, and is tried again only
/// when the width has grown by this factor.
const FIRST_COUNTING_WIDTH: usize = 256;
const COUNTING_WIDTH_GROWTH: usize = 64;
/// The states that the plain search gets for each configuration that a round's width adds.
const FLOOR_STATES_PER_WIDTH: usize = 2048;
/// Its luck runs out with length, so past this many operations it gets less in proportion.
const FULL_FLOOR_OPERATIONS: usize = 1000;

pub(super) fn decide(object: Object, floor: &mut Floor, budget: &Budget) -> Result<Decision, Exhausted> {
    let Object { hinted, key, ops } = object;
    let mut items: Vec<Item> = ops.iter().map(|&op| Item::of(hinted.history, op)).collect();
    let guide = match Guide::prepare(hinted, &mut items) {
        Ok(guide) => guide,
        Err(refutation) => return Ok(Decision::Refuted(refutation)),
    };
    let mut task = Task::new(hinted, items.iter().copied());
    task.guide = guide.as_ref();
    let relaxations = Relaxations { hinted, key, items: &items };
    let mut machine = strings::machine(hinted, key, ops.iter().copied());
    frontier::with_search(&task, &mut *machine, |beam| widen(beam, &relaxations, floor, budget))
}

/// The first round of the beam alone. `None` if it is stuck.
pub(super) fn glance(Object { hinted, key, ops }: Object, budget: &Budget) -> Result<Option<Decision>, Exhausted> {
    let task = Task::new(hinted, ops.iter().map(|&op| Item::of(hinted.history, op)));
    let mut machine = strings::machine(hinted, key, ops.iter().copied());
    Ok(match frontier::with_search(&task, &mut *machine, |beam| beam.run(FIRST_WIDTH, &mut budget.meter()))? {
        Ended::Found(order) => Some(Decision::Order(order)),
        Ended::Refuted(culprit) => Some(Decision::refuted(culprit, [])),
        Ended::Stuck(_) => None,
    })
}

/// Takes the beam ever wider, and each time that it is stuck tries the cheaper ways to a verdict.
fn widen(
    beam: &mut dyn Search,
    relaxations: &Relaxations,
    floor: &mut Floor,
    budget: &Budget,
) -> Result<Decision, Exhausted> {
    let mut meter = budget.meter();
    let (mut width, mut counting_width) = (FIRST_WIDTH, FIRST_COUNTING_WIDTH);
    let mut furthest = None;
    let floor_share =
        FLOOR_STATES_PER_WIDTH * FULL_FLOOR_OPERATIONS / relaxations.items.len().max(FULL_FLOOR_OPERATIONS);
    loop {
        let deadline = match beam.run(width, &mut meter)? {
            Ended::Found(order) => return Ok(Decision::Order(order)),
            Ended::Refuted(culprit) => return Ok(Decision::refuted(culprit, [])),
            Ended::Stuck(op) => deadline_of(op, relaxations.items),
        };
        if let Some(refutation) = relaxations.keep_nearby_elements(deadline, width, &mut budget.meter())? {
            return Ok(Decision::Refuted(refutation));
        }
        if let Some(culprit) = relaxations.start_late(deadline, width, &mut budget.meter())? {
            return Ok(Decision::refuted(culprit, []));
        }
        let floor_states = ((width - FIRST_WIDTH) as u64).saturating_mul(floor_share as u64);
        if let Some(decision) = floor.raise_to(floor_states, budget)? {
            return Ok(decision);
        }
        if width >= counting_width {
            counting_width = width.saturating_mul(COUNTING_WIDTH_GROWTH);
            if let Some(culprit) = relaxations.count_pending(width, &mut budget.meter())? {
                return Ok(Decision::refuted(culprit, []));
            }
        }
        let has_moved_on = furthest.is_some_and(|furthest| deadline > furthest);
        width = WIDTH_GROWTH.saturating_mul(if has_moved_on { FIRST_WIDTH } else { width });
        furthest = furthest.max(Some(deadline));
    }
}

/// The guide may have brought it forward.
fn deadline_of(op: OpId, items: &[Item]) -> u32 {
    items.iter().find(|item| item.op == op).map_or(Op::NEVER, |item| item.deadline)
}

#[cfg(test)]
#[path = "../../../../../tests/objects/oracle.rs"]
#[allow(dead_code, reason = "the integration tests use the rest")]
mod oracle;

/// Other strategies decide most histories that brute force can, so these are tried here directly.
#[cfg(test)]
mod tests {
    use super::oracle::{Case, Size};
    use super::*;
    use crate::check::engine::object::{elements, parts};
    use crate::check::workload::Registry;
    use crate::kernel::history::Level;
    use crate::kernel::verdict::{Claim, ObjectProof, Proof};
    use crate::kernel::verify;

    const MODELS: [&str; 11] = [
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
    ];
    /// No history of this size has a wider frontier.
    const WIDTH: usize = 1 << 16;

    #[test]
    fn no_relaxation_refutes_a_linearizable_history_and_the_beam_and_the_plain_search_are_exact() {
        let count = std::env::var("HISTSWEEP_CASES").map_or(400, |count| count.parse::<u64>().unwrap() / 10);
        let registry = Registry::default();
        for model in MODELS {
            for seed in 0..count {
                let mut case = Case::random(model, Size { operations: 14, processes: 5 }, seed);
                case.ops.retain(|op| op.key == 0);
                if !case.ops.is_empty() {
                    compare(&case, &registry);
                }
            }
        }
    }

    fn compare(case: &Case, registry: &Registry) {
        let (budget, text) = (Budget::default(), case.text());
        let history = crate::check::format::read(&mut text.as_bytes(), "", None, &budget).unwrap().0;
        let hinted = &registry.of(&history).unwrap().apply(&history).unwrap().unwrap();
        let (key, ops) = (history.ops[0].key, &parts::all(hinted));
        let items: Vec<Item> = ops.iter().map(|&op| Item::of(&history, op)).collect();
        let (relaxations, meter) = (Relaxations { hinted, key, items: &items }, &mut budget.meter());

        let mut is_refuted = false;
        for deadline in items.iter().map(|item| item.deadline).filter(|&deadline| deadline != Op::NEVER) {
            is_refuted |= relaxations.keep_nearby_elements(deadline, WIDTH, meter).unwrap().is_some();
            is_refuted |= relaxations.start_late(deadline, WIDTH, meter).unwrap().is_some();
        }
        assert_eq!(is_refuted, !case.is_linearizable(), "{text}");
        assert!(is_refuted || relaxations.count_pending(WIDTH, meter).unwrap().is_none(), "{text}");
        if let Some((puts, empty)) = elements::never_emptied(hinted, ops) {
            let proof = Proof::Object(ObjectProof::Claim(Claim::Undelivered(puts, empty)));
            assert!(is_refuted, "{text}");
            assert!(verify::check(&history, Level::Linearizable, &proof, registry.catalogue()).is_ok(), "{text}");
        }
        let object = Object { hinted, key, ops };
        let by_beam = decide(object, &mut Floor::new(object), &budget).unwrap();
        let by_floor = Floor::new(object).raise_to(u64::MAX / 2, &budget).unwrap().unwrap();
        for decision in [by_beam, by_floor] {
            assert_eq!(matches!(decision, Decision::Refuted(_)), is_refuted, "{text}");
        }
    }
}
