//! Relaxations: easier problems that are small enough to search exactly.
//!
//! Every legal order of the history gives one of each relaxation, so a relaxation with none refutes the history. For
//! example, after `write 3` it does not matter what came before. If no order of the ten operations from there on
//! explains a read, then the million before them need no search.

use std::collections::BTreeSet;

use super::beam::{self, Ended};
use super::task::Task;
use crate::check::engine::object::cut::Timed;
use crate::check::model::{HintedHistory, Machine, Shape, StateId, assigned, strings};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// How much wider than the beam the frontier of a relaxation may be.
const EXACT_WIDTH_FACTOR: usize = 4;
/// The operations in the first window, how much longer each next one is, and the most for each unit of the beam's width.
const FIRST_WINDOW: usize = 2;
const WINDOW_GROWTH: usize = 4;
const LONGEST_WINDOW_PER_WIDTH: usize = 64;
/// How many operations before a window are looked at for one that settles the state.
const ANCHOR_REACH: usize = 64;
/// Starting in every state costs as much as a beam of this width, or of this much for each operation, so it waits for one.
const EVERY_STATE_WIDTH: usize = 256;
const EVERY_STATE_WIDTH_PER_OPERATION: usize = 8;
/// The most states to start in, and the most steps to find them.
const MOST_STATES: usize = 512;
const MOST_STEPS: usize = 250_000;
/// The most results of pending operations that are counted apart.
const MOST_RESULTS: usize = 16;

pub(super) struct Relaxations<'a> {
    pub hinted: &'a HintedHistory<'a>,
    pub key: Value,
    /// In order of their calls.
    pub ops: &'a [Timed],
}

/// Where a window begins: at some moment between two positions, in any of some states.
struct Opening {
    from: u32,
    until: u32,
    /// The operation that takes effect at that moment.
    anchor: Option<OpId>,
    states: Vec<StateId>,
}

fn search<'a>(
    task: &Task<'a>,
    machine: &mut (dyn Machine + 'a),
    width: usize,
    meter: &mut Meter,
) -> Result<Ended, Exhausted> {
    let widest = width.saturating_add(task.starts.len()).saturating_mul(EXACT_WIDTH_FACTOR);
    beam::start(task, machine).run_exact(task, machine, widest, meter)
}

impl<'a> Relaxations<'a> {
    fn machine(&self, ops: &[Timed]) -> Box<dyn Machine + 'a> {
        strings::machine(self.hinted, self.key, ops.iter().map(|timed| timed.op))
    }

    /// Searches ever longer windows that end at `deadline`.
    pub fn start_late(&self, deadline: u32, width: usize, meter: &mut Meter) -> Result<Option<OpId>, Exhausted> {
        let ops = &self.ops[..self.ops.partition_point(|timed| timed.call < deadline)];
        let mut length = FIRST_WINDOW;
        while length / WINDOW_GROWTH < ops.len() && length / LONGEST_WINDOW_PER_WIDTH <= width {
            let (start, mut machine) = (ops.len().saturating_sub(length), self.machine(ops));
            length *= WINDOW_GROWTH;
            let mut task = if let Some(opening) = self.at_anchor(&ops[..start], deadline) {
                self.window(ops, opening)
            } else if start == 0 {
                Task::new(self.hinted, ops.iter().copied())
            } else if width >= EVERY_STATE_WIDTH.max(EVERY_STATE_WIDTH_PER_OPERATION * (ops.len() - start))
                && let Some(states) = self.every_state(ops, &mut *machine, meter)?
            {
                self.window(ops, Opening { from: ops[start].call, until: ops[start].call, anchor: None, states })
            } else {
                continue;
            };
            task.stop_after(deadline);
            if let Some(culprit) = tighten(task, &mut *machine, width, meter)? {
                return Ok(Some(culprit));
            }
        }
        Ok(None)
    }

    /// An opening at one of the last of `earlier` that leaves a known state and is due before `deadline`.
    fn at_anchor(&self, earlier: &[Timed], deadline: u32) -> Option<Opening> {
        let recent = earlier.iter().rev().take(ANCHOR_REACH);
        recent.filter(|timed| timed.deadline < deadline).find_map(|anchor| {
            let state = assigned(self.hinted.effect(anchor.op))?;
            Some(Opening { from: anchor.call, until: anchor.deadline, anchor: Some(anchor.op), states: vec![state] })
        })
    }

    /// What follows an opening in any legal order. An operation that is open then may have come before it, so it is
    /// optional.
    fn window(&self, ops: &[Timed], opening: Opening) -> Task<'a> {
        let is_kept = |timed: &Timed| {
            let may_be_earlier_read = timed.call < opening.until && self.hinted.is_read_only(timed.op);
            timed.deadline > opening.from && Some(timed.op) != opening.anchor && !may_be_earlier_read
        };
        let mut task = Task::new(self.hinted, ops.iter().copied().filter(is_kept));
        task.optional_before = opening.until;
        task.starts = opening.states;
        task
    }

    /// Every state that the updates among `ops` can reach in any number and order, if there are few.
    fn every_state(
        &self,
        ops: &[Timed],
        machine: &mut dyn Machine,
        meter: &mut Meter,
    ) -> Result<Option<Vec<StateId>>, Exhausted> {
        let hinted = self.hinted;
        if hinted.counts || !matches!(hinted.shape, Shape::Opaque | Shape::Registers) {
            return Ok(None);
        }
        let updates = ops.iter().filter(|timed| !hinted.is_read_only(timed.op));
        let classes: BTreeSet<_> = updates.filter_map(|timed| hinted.class(timed.op)).collect();
        let (mut states, mut known) = (vec![machine.initial()], BTreeSet::from([machine.initial()]));
        let mut visited = 0;
        while let Some(&state) = states.get(visited) {
            if states.len() > MOST_STATES || states.len() * classes.len() > MOST_STEPS {
                return Ok(None);
            }
            let mut successors = Vec::new();
            for &class in &classes {
                successors.extend(machine.step(state, class));
            }
            meter.spend(classes.len() as u64 + machine.take_work())?;
            for successor in successors {
                if known.insert(successor) {
                    states.push(successor);
                }
            }
            visited += 1;
        }
        Ok(Some(states))
    }

    /// Looks through the whole history for a point by which more pending operations are needed than there have been:
    /// of all results together, of each by itself, and of each at once.
    ///
    /// Which of them runs out first can be hard to tell, while later on it is plain that they have.
    pub fn count_pending(&self, width: usize, meter: &mut Meter) -> Result<Option<OpId>, Exhausted> {
        let mut task = Task::new(self.hinted, self.ops.iter().copied());
        let results = task.pending_results();
        if results.is_empty() {
            return Ok(None);
        }
        let apart: Vec<&[StateId]> = results.chunks(1).take(MOST_RESULTS).collect();
        let mut groupings = vec![vec![&results[..]]];
        groupings.extend(apart.iter().map(|&alone| vec![alone]));
        groupings.push(apart);
        for groups in groupings {
            task.share_accounts(&groups);
            if let Ended::Refuted(culprit) = search(&task, &mut *self.machine(self.ops), width, meter)? {
                return Ok(Some(culprit));
            }
        }
        Ok(None)
    }
}

/// Searches a task under ever tighter relaxations (counterexample-guided refinement). First every open assignment may
/// take effect any number of times, then only pending ones may, and then only those that no order found so far has used
/// too often. Fewer limits mean fewer configurations to tell apart.
fn tighten<'a>(
    mut task: Task<'a>,
    machine: &mut (dyn Machine + 'a),
    width: usize,
    meter: &mut Meter,
) -> Result<Option<OpId>, Exhausted> {
    task.close_accounts();
    task.assignments_repeat = true;
    loop {
        let order = match search(&task, machine, width, meter)? {
            Ended::Refuted(culprit) => return Ok(Some(culprit)),
            Ended::Stuck(_) => return Ok(None),
            Ended::Found(order) => order,
        };
        if task.assignments_repeat {
            task.assignments_repeat = false;
        } else if !task.reopen_overdrawn_accounts(&order) {
            return Ok(None);
        }
    }
}
