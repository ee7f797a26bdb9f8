//! A depth-first search of every order, with exact memory of the points that failed.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::walk::{Front, Step, Walk};
use crate::check::engine::object::Decision;
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::Op;

/// A point on the way, and the updates that are yet to be tried from it, best last.
struct Fork {
    length: usize,
    front: Front,
    untried: Vec<Step>,
}

/// A refutation blames the operation that held up the longest attempt.
pub(super) fn search(mut walk: Walk, budget: &Budget) -> Result<Decision, Exhausted> {
    let (mut meter, mut failed, mut failures) = (budget.meter(), HashMap::<u64, Vec<Box<[u64]>>>::default(), 0);
    let (mut forks, mut furthest) = (Vec::<Fork>::new(), (0, 0));
    loop {
        let Some(mut front) = walk.front() else { return Ok(Decision::Order(walk.order())) };
        let (late, heads, mut untried) = (front.laggard, &mut front.heads, Vec::new());
        furthest = furthest.max((walk.len(), late.op));
        // Real systems stay close to real time.
        heads.sort_unstable_by_key(|(_, item)| {
            Reverse(
                u64::from(item.op != late.op) << 33 | u64::from(item.deadline == Op::NEVER) << 32 | u64::from(item.op),
            )
        });
        heads.iter().for_each(|&head| walk.updates(head, &mut untried));
        meter.spend(heads.len() as u64 / 2)?;
        if (forks.len() + failures).is_multiple_of(256) || heads.len() > 256 {
            let pending = forks.len() * (size_of_val(&**heads) + size_of_val(&*untried));
            meter.hold(walk.bytes() + pending + failures * (size_of_val(&*walk.point) + 128))?;
        }
        forks.push(Fork { length: walk.len(), front, untried });
        loop {
            let Some(fork) = forks.last_mut() else { return Ok(Decision::refuted(furthest.1, [])) };
            walk.retreat(fork.length);
            meter.spend(1 + walk.take_work())?;
            let Some(step) = fork.untried.pop() else {
                meter.spend(walk.point.len() as u64 / 16)?;
                failed.entry(walk.hash).or_default().push(walk.point.as_slice().into());
                failures += 1;
                forks.pop();
                continue;
            };
            let has_failed =
                |walk: &Walk| failed.get(&walk.hash).is_some_and(|all| all.iter().any(|it| **it == *walk.point));
            if walk.update(step, &fork.front, Op::NEVER) && !has_failed(&walk) {
                break;
            }
        }
    }
}
