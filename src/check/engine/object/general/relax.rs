//! Relaxations of a history that are small enough to search exactly. One with no legal order refutes the history.

use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::check::engine::object::Refutation;
use crate::check::engine::object::frontier::{self, Ended, Item, Task};
use crate::check::model::{HintedHistory, Machine, Role, Shape, StateId, assigned, strings};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::{Op, OpId};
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
    pub items: &'a [Item],
}

/// Where a window begins: at some moment between two positions, in any of some states.
struct Opening {
    from: u32,
    until: u32,
    /// The operation that takes effect at that moment.
    anchor: Option<OpId>,
    states: Vec<StateId>,
}

fn search(task: &Task, machine: &mut dyn Machine, width: usize, meter: &mut Meter) -> Result<Ended, Exhausted> {
    let widest = width.saturating_add(task.starts.len()).saturating_mul(EXACT_WIDTH_FACTOR);
    frontier::with_search(task, machine, |search| search.run_exact(widest, meter))
}

impl<'a> Relaxations<'a> {
    fn machine(&self, items: &[Item]) -> Box<dyn Machine + 'a> {
        strings::machine(self.hinted, self.key, items.iter().map(|item| item.op))
    }

    /// Keeps only the elements of the operations that were called around `deadline`. In a container, the operations of
    /// any set of elements must be legal by themselves.
    pub fn keep_nearby_elements(
        &self,
        deadline: u32,
        width: usize,
        meter: &mut Meter,
    ) -> Result<Option<Refutation>, Exhausted> {
        let Relaxations { hinted, items, .. } = *self;
        let concerns_all = |item: &Item| hinted.role(item.op) == Role::Other && !hinted.is_read_only(item.op);
        if !hinted.shape.is_container() || !hinted.starts_empty || items.iter().any(concerns_all) {
            return Ok(None);
        }
        let called = items.partition_point(|item| item.call < deadline);
        let mut reach = FIRST_WINDOW;
        while reach <= width.min(2 * called) {
            let near = &items[called.saturating_sub(reach)..items.len().min(called + reach)];
            let elements: HashSet<Value> = near.iter().filter_map(|item| hinted.element(item.op)).collect();
            let is_kept = |item: &&Item| match hinted.role(item.op) {
                Role::TakeAnything => true,
                Role::TakeNothing => item.call >= near[0].call,
                _ => hinted.element(item.op).is_some_and(|element| elements.contains(&element)),
            };
            let mut task = Task::new(hinted, items.iter().filter(is_kept).copied());
            task.stop_after(deadline);
            if let Ended::Refuted(culprit) = search(&task, &mut *hinted.machine(self.key), width, meter)? {
                return Ok(Some(Refutation { culprit, related: near.iter().map(|item| item.op).collect() }));
            }
            reach *= 2;
        }
        Ok(None)
    }

    /// Searches ever longer windows that end at `deadline`.
    pub fn start_late(&self, deadline: u32, width: usize, meter: &mut Meter) -> Result<Option<OpId>, Exhausted> {
        let items = &self.items[..self.items.partition_point(|item| item.call < deadline)];
        let mut length = FIRST_WINDOW;
        while length / WINDOW_GROWTH < items.len() && length / LONGEST_WINDOW_PER_WIDTH <= width {
            let (start, mut machine) = (items.len().saturating_sub(length), self.machine(items));
            length *= WINDOW_GROWTH;
            let mut task = if let Some(opening) = self.at_anchor(&items[..start], deadline) {
                self.window(items, opening)
            } else if start == 0 {
                Task::new(self.hinted, items.iter().copied())
            } else if width >= EVERY_STATE_WIDTH.max(EVERY_STATE_WIDTH_PER_OPERATION * (items.len() - start))
                && let Some(states) = self.every_state(items, &mut *machine, meter)?
            {
                self.window(items, Opening { from: items[start].call, until: items[start].call, anchor: None, states })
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
    fn at_anchor(&self, earlier: &[Item], deadline: u32) -> Option<Opening> {
        let recent = earlier.iter().rev().take(ANCHOR_REACH);
        recent.filter(|item| item.deadline < deadline).find_map(|anchor| {
            let state = assigned(self.hinted.effect(anchor.op))?;
            Some(Opening { from: anchor.call, until: anchor.deadline, anchor: Some(anchor.op), states: vec![state] })
        })
    }

    /// What follows an opening in any legal order. An operation that is open then may have come before it, so it is
    /// optional.
    fn window(&self, items: &[Item], opening: Opening) -> Task<'a> {
        let mut rest = Vec::new();
        for item in items.iter().filter(|item| item.deadline > opening.from && Some(item.op) != opening.anchor) {
            let optional = item.call < opening.until && item.deadline != Op::NEVER;
            if !(optional && self.hinted.is_read_only(item.op)) {
                rest.push(Item { optional, ..*item });
            }
        }
        let mut task = Task::new(self.hinted, rest.into_iter());
        task.starts = opening.states;
        task
    }

    /// Every state that the updates among `items` can reach in any number and order, if there are few.
    fn every_state(
        &self,
        items: &[Item],
        machine: &mut dyn Machine,
        meter: &mut Meter,
    ) -> Result<Option<Vec<StateId>>, Exhausted> {
        let hinted = self.hinted;
        if hinted.counts || !matches!(hinted.shape, Shape::Opaque | Shape::Registers) {
            return Ok(None);
        }
        let updates = items.iter().filter(|item| !hinted.is_read_only(item.op));
        let classes: BTreeSet<_> = updates.filter_map(|item| hinted.class(item.op)).collect();
        let (mut states, mut known) = (vec![machine.initial()], BTreeSet::from([machine.initial()]));
        let mut visited = 0;
        while let Some(&state) = states.get(visited) {
            if states.len() > MOST_STATES || states.len() * classes.len() > MOST_STEPS {
                return Ok(None);
            }
            let mut successors = Vec::new();
            for &class in &classes {
                machine.step(state, class, &mut successors);
            }
            meter.spend(classes.len() as u64 + machine.overtime())?;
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
        let mut task = Task::new(self.hinted, self.items.iter().copied());
        let results = task.pending_results();
        if results.is_empty() {
            return Ok(None);
        }
        let apart: Vec<&[StateId]> = results.chunks(1).take(MOST_RESULTS).collect();
        let mut groupings = vec![vec![&results[..]]];
        groupings.extend(apart.iter().map(|&alone| vec![alone]));
        groupings.push(apart);
        for groups in groupings {
            task.share(&groups);
            if let Ended::Refuted(culprit) = search(&task, &mut *self.machine(self.items), width, meter)? {
                return Ok(Some(culprit));
            }
        }
        Ok(None)
    }
}

/// Searches a task under ever weaker relaxations: every open assignment may repeat; then only pending ones may; then
/// only those that no legal order of a relaxation has overspent.
fn tighten(
    mut task: Task,
    machine: &mut dyn Machine,
    width: usize,
    meter: &mut Meter,
) -> Result<Option<OpId>, Exhausted> {
    task.uncount();
    task.repeats = true;
    loop {
        let order = match search(&task, machine, width, meter)? {
            Ended::Refuted(culprit) => return Ok(Some(culprit)),
            Ended::Stuck(_) => return Ok(None),
            Ended::Found(order) => order,
        };
        if task.repeats {
            task.repeats = false;
        } else if !task.count_overspent(&order) {
            return Ok(None);
        }
    }
}
