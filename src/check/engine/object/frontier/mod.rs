//! The frontier search: linearizability of any model, breadth first, with pruning from the model's hints.
//!
//! It moves through the history from return to return, and keeps the *frontier*: the configurations that legal orders
//! can have reached. A configuration is a state and two sets of open operations, those still *owed* and those still
//! *usable*. One that owes more and can use less than another in the same state is dominated, and is dropped.
//!
//! | Rule | Example | Where |
//! |---|---|---|
//! | A read is applied as soon as it is legal | | `step` |
//! | An overwrite hides the other open ones, which stay usable | After `write 1`, an open `write 2` is not owed | `step` |
//! | An assignment that nothing sees or builds on is not applied early | | `step` |
//! | Identical operations go in order of their returns, and ok ones before pending ones | | `window` |
//! | An update goes before one that overrules it | `write 5` before `write 7` on a max-register | `window` |
//! | A counter that only grows never passes a count that is still to be read | | `task` |
//! | A pending write is worth as much as any pending cas to the same value | | `spent` |
//! | Later removals limit when an element can have entered | | `guide` |
//!
//! Pending operations would make each step slower as they pile up. So those that every configuration has used are
//! retired, those that are overruled are skipped, and a narrow beam tries only the newest.
//!
//! The frontier is cut to a `beam`, which looks for a witness. Where that is stuck, `relax` looks for a refutation
//! nearby. Each round allows both a wider frontier, so the last resort is the exact search.

mod beam;
mod config;
mod guide;
mod mask;
mod relax;
mod spent;
mod step;
mod task;
mod window;

use super::cut::Timed;
use super::{Decision, Object, Refutation};
use crate::check::engine::schedule::{Search, Turn};
use crate::check::model::{Machine, strings};
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{Op, OpId};
use beam::{Ended, WIDTH_GROWTH};
use guide::Guide;
use relax::Relaxations;
use task::Task;

/// The widest beam before the first look for a refutation.
const FIRST_WIDTH: usize = 16;
/// Counting pending operations takes passes over the whole history, so it waits for this width, and is tried again only
/// when the width has grown by this factor.
const FIRST_COUNTING_WIDTH: usize = 256;
const COUNTING_WIDTH_GROWTH: usize = 64;
/// The width of a window's frontier for a turn of so many states, and the most.
const STATES_PER_WINDOW_WIDTH: u64 = 64;
const WIDEST_WINDOW: u64 = 1 << 24;

pub(super) fn start<'a>(object: Object<'a>) -> Search<'a, Decision> {
    match Rounds::new(object) {
        Ok(mut rounds) => Box::new(move |budget| rounds.run(budget).map(Some)),
        Err(refutation) => Box::new(move |_| Ok(Some(Decision::Refuted(refutation.clone())))),
    }
}

/// Looks for a refutation in the windows that end at `position`, where another search is stuck.
pub(super) fn refute_window(Object { hinted, key, ops }: Object, position: u32, turn: &Budget) -> Turn<Decision> {
    let ops: Vec<Timed> = ops.iter().map(|&op| Timed::of(hinted.history, op)).collect();
    let width = (turn.limits().max_states.unwrap_or(u64::MAX) / STATES_PER_WINDOW_WIDTH).min(WIDEST_WINDOW);
    match (Relaxations { hinted, key, ops: &ops }).start_late(position, width as usize, &mut turn.meter())? {
        Some(culprit) => Ok(Some(Decision::refuted(culprit, []))),
        None if width == WIDEST_WINDOW => Ok(None),
        // By the next turn the other search may be stuck somewhere else.
        None => Err(Exhausted::States),
    }
}

struct Rounds<'a> {
    object: Object<'a>,
    /// In order of their calls, with the times that the guide leaves them.
    ops: Vec<Timed>,
    task: Task<'a>,
    machine: Box<dyn Machine + 'a>,
    beam: Box<dyn beam::Search>,
    /// The widest beam of this round.
    width: usize,
    counting_width: usize,
    /// The latest position at which the beam has been stuck.
    furthest: Option<u32>,
}

impl<'a> Rounds<'a> {
    fn new(object: Object<'a>) -> Result<Rounds<'a>, Refutation> {
        let hinted = object.hinted;
        let mut ops: Vec<Timed> = object.ops.iter().map(|&op| Timed::of(hinted.history, op)).collect();
        let guide = Guide::prepare(hinted, &mut ops)?;
        let mut task = Task::new(hinted, ops.iter().copied());
        task.guide = guide;
        let machine = strings::machine(hinted, object.key, object.ops.iter().copied());
        let beam = beam::start(&task, &*machine);
        let (width, counting_width) = (FIRST_WIDTH, FIRST_COUNTING_WIDTH);
        Ok(Rounds { object, ops, task, machine, beam, width, counting_width, furthest: None })
    }

    /// If a turn ends among the relaxations, the next one repeats those of that round.
    fn run(&mut self, budget: &Budget) -> Result<Decision, Exhausted> {
        let mut meter = budget.meter();
        loop {
            let stuck_at = match self.beam.run(&self.task, &mut *self.machine, self.width, &mut meter)? {
                Ended::Found(order) => return Ok(Decision::Order(order)),
                Ended::Refuted(culprit) => return Ok(Decision::refuted(culprit, [])),
                Ended::Stuck(op) => self.ops.iter().find(|it| it.op == op).map_or(Op::NEVER, |it| it.deadline),
            };
            if let Some(culprit) = self.refute_near(stuck_at, budget)? {
                return Ok(Decision::refuted(culprit, []));
            }
            // A new obstacle may well be an easier one.
            if self.furthest.is_some_and(|furthest| stuck_at > furthest) {
                self.width = FIRST_WIDTH;
            }
            self.width = self.width.saturating_mul(WIDTH_GROWTH);
            self.furthest = self.furthest.max(Some(stuck_at));
        }
    }

    fn refute_near(&mut self, position: u32, budget: &Budget) -> Result<Option<OpId>, Exhausted> {
        let relaxations = Relaxations { hinted: self.object.hinted, key: self.object.key, ops: &self.ops };
        let meter = &mut budget.meter();
        let mut culprit = relaxations.start_late(position, self.width, meter)?;
        if culprit.is_none() && self.width >= self.counting_width {
            culprit = relaxations.count_pending(self.width, meter)?;
            self.counting_width = self.width.saturating_mul(COUNTING_WIDTH_GROWTH);
        }
        Ok(culprit)
    }
}

#[cfg(test)]
#[path = "../../../../../tests/objects/oracle.rs"]
#[allow(dead_code, reason = "the integration tests use the rest")]
mod oracle;

/// The beam decides most histories that brute force can, so the relaxations are tried here directly.
#[cfg(test)]
mod tests {
    use super::oracle::{Case, Size};
    use super::*;
    use crate::check::engine::object::{never_emptied, parts};
    use crate::check::workload::Registry;
    use crate::kernel::history::Level;
    use crate::kernel::objects::{Claim, ObjectProof};
    use crate::kernel::verdict::Proof;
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
    fn relaxations_refute_just_the_violations() {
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
        let items: Vec<Timed> = ops.iter().map(|&op| Timed::of(&history, op)).collect();
        let (relaxations, meter) = (Relaxations { hinted, key, ops: &items }, &mut budget.meter());

        let mut is_refuted = false;
        for deadline in items.iter().map(|item| item.deadline).filter(|&deadline| deadline != Op::NEVER) {
            is_refuted |= relaxations.start_late(deadline, WIDTH, meter).unwrap().is_some();
        }
        assert_eq!(is_refuted, !case.is_linearizable(), "{text}");
        assert!(is_refuted || relaxations.count_pending(WIDTH, meter).unwrap().is_none(), "{text}");
        if let Some((puts, empty)) = never_emptied(hinted, ops) {
            let proof = Proof::Object(ObjectProof::Claim(Claim::Undelivered(puts, empty)));
            assert!(is_refuted, "{text}");
            assert!(verify::check(&history, Level::Linearizable, &proof, registry.catalogue()).is_ok(), "{text}");
        }
    }
}
