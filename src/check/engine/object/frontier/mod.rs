//! The general linearizability search: a frontier of window-sized configurations, moved through the history.
//!
//! The frontier is kept to a narrow beam, which is enough for most histories. Where the beam dies, the search goes
//! back and tries again wider. A frontier that was never cut holds every configuration, so its death is a refutation.

mod config;
mod mask;
mod step;
mod task;
mod trail;
mod window;

use std::cmp::Reverse;

use mask::Mask;
use step::{Effort, Position, Stepper};
pub(super) use task::{Item, Task};

use crate::check::model::{Machine, Shape};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;

/// The beam's usual width.
const NARROW: usize = 4;
/// Returns between two positions that the search can go back to.
const CHECKPOINT_INTERVAL: usize = 16;
const CHECKPOINTS: usize = 48;
/// The configurations that one step may expand for each that it may keep, and the same once the beam has been widened.
const NODES_PER_WIDTH: usize = 4;
const WIDENED_NODES_PER_WIDTH: usize = 8;
/// A narrow beam's memory is looked at once in this many returns, and that of a beam wider than this at each.
const ACCOUNTING_INTERVAL: usize = 64;
/// The bytes of states and steps at which the unreachable ones are first dropped.
const FIRST_COLLECTION: usize = 2 << 20;

/// How a search ended.
pub(super) enum Ended {
    /// With a legal order.
    Found(Vec<OpId>),
    /// No order gets past this operation.
    Refuted(OpId),
    /// The beam did not get past this operation at the width allowed.
    Stuck(OpId),
}

/// A search that can be taken up again with a wider beam.
pub(super) trait Search {
    /// Goes on with a beam of at most `widest`.
    fn run(&mut self, widest: usize, meter: &mut Meter) -> Result<Ended, Exhausted>;
    /// Goes through once, and is stuck as soon as the whole frontier exceeds `widest`.
    fn run_exact(&mut self, widest: usize, meter: &mut Meter) -> Result<Ended, Exhausted>;
}

/// Calls `visit` with a search for `task`, on the narrowest masks that fit it.
pub(super) fn with_search<T>(task: &Task, machine: &mut dyn Machine, visit: impl FnOnce(&mut dyn Search) -> T) -> T {
    match task.slots {
        0..=64 => visit(&mut Beam::<[u64; 1]>::new(task, machine)),
        65..=256 => visit(&mut Beam::<[u64; 4]>::new(task, machine)),
        _ => visit(&mut Beam::<Vec<u64>>::new(task, machine)),
    }
}

struct Beam<'a, M> {
    stepper: Stepper<'a, M>,
    checkpoints: Vec<Position<M>>,
    /// How many times the beam has been widened to get past `hardest`, which counts returns.
    widenings: u32,
    hardest: usize,
    is_dead: bool,
    /// The size at which to drop what no configuration refers to any more.
    collect_at: usize,
}

impl<'a, M: Mask> Beam<'a, M> {
    fn new(task: &'a Task<'a>, machine: &'a mut dyn Machine) -> Self {
        let stepper = Stepper::new(task, machine);
        Beam {
            checkpoints: vec![stepper.at.clone()],
            stepper,
            widenings: 0,
            hardest: 0,
            is_dead: false,
            collect_at: FIRST_COLLECTION,
        }
    }

    fn width(&self) -> usize {
        NARROW << (2 * self.widenings).min(48)
    }

    fn due(&self) -> OpId {
        let task = self.stepper.task;
        task.items[task.returns[self.stepper.at.returns] as usize].0.op
    }

    fn refuted(&self) -> Ended {
        Ended::Refuted(self.stepper.overtaken_read().unwrap_or(self.due()))
    }

    fn order(&self) -> Vec<OpId> {
        let best = self.stepper.at.frontier.iter().min_by_key(|config| config.cost);
        best.map_or(Vec::new(), |config| self.stepper.trail.order(config.trail))
    }

    fn is_finished(&self) -> bool {
        self.stepper.at.returns == self.stepper.task.returns.len()
    }

    /// Keeps the `width` configurations that have spent least, owe least and can use most.
    fn narrow(&mut self, width: usize) {
        let at = &mut self.stepper.at;
        at.complete = false;
        at.frontier.sort_by_key(|config| (config.cost, config.owed.count(), Reverse(config.usable.count())));
        // Alike configurations take turns, or they would crowd out the choices that matter: those that have spent
        // alike once the thrifty beam has failed, and those of a sequence that differ only far from its ends.
        let is_sequence = matches!(self.stepper.task.hinted.shape, Shape::Queue | Shape::Stack | Shape::Sequence);
        if is_sequence || self.widenings > 0 {
            let mut seen = foldhash::HashMap::<_, u32>::default();
            at.frontier.sort_by_cached_key(|config| {
                let owed = if is_sequence { config.owed.as_ref() } else { &[] };
                let owed = owed.iter().fold(0u64, |all, word| all.rotate_left(7) ^ word);
                *seen.entry((owed, config.cost)).and_modify(|copies| *copies += 1).or_default()
            });
        }
        at.frontier.truncate(width);
    }

    fn checkpoint(&mut self) {
        if self.stepper.at.complete {
            self.checkpoints.clear();
        } else if self.checkpoints.len() == CHECKPOINTS {
            // Thinning the older ones leaves gaps that grow with age, as the distances gone back do.
            let mut number = 0;
            self.checkpoints.retain(|_| {
                number += 1;
                number % 2 == 1 || number > CHECKPOINTS / 2
            });
        }
        self.checkpoints.push(self.stepper.at.clone());
    }

    /// Goes back as many returns as the beam is wide.
    fn go_back(&mut self) {
        let target = self.stepper.at.returns.saturating_sub(self.width());
        self.checkpoints.truncate(self.checkpoints.partition_point(|checkpoint| checkpoint.returns <= target).max(1));
        self.stepper.at = self.checkpoints[self.checkpoints.len() - 1].clone();
    }

    fn account(&mut self, meter: &mut Meter) -> Result<(), Exhausted> {
        if self.stepper.machine.bytes() + self.stepper.trail.len() * 8 > self.collect_at {
            let positions = self.checkpoints.iter_mut().chain([&mut self.stepper.at]);
            let (states, links): (Vec<_>, Vec<_>) =
                positions.flat_map(|at| &mut at.frontier).map(|config| (config.state, &mut config.trail)).unzip();
            self.stepper.machine.retain(&mut states.into_iter().chain(self.stepper.task.starts.iter().copied()));
            self.stepper.trail.compact(links);
            self.collect_at = self.collect_at.max(2 * (self.stepper.machine.bytes() + self.stepper.trail.len() * 8));
        }
        let saved: usize = self.checkpoints.iter().map(|at| size_of_val(&*at.frontier)).sum();
        meter.hold(self.stepper.bytes() + saved)
    }
}

impl<M: Mask> Search for Beam<'_, M> {
    fn run(&mut self, widest: usize, meter: &mut Meter) -> Result<Ended, Exhausted> {
        while !self.is_finished() {
            if self.is_dead {
                if self.width() >= widest {
                    return Ok(Ended::Stuck(self.due()));
                }
                self.hardest = self.hardest.max(self.stepper.at.returns);
                self.widenings += 1;
                self.go_back();
            }
            let width = self.width();
            let effort = match self.widenings {
                0 => Effort { nodes: width * NODES_PER_WIDTH, spend_freely: false },
                _ => Effort { nodes: width * WIDENED_NODES_PER_WIDTH, spend_freely: true },
            };
            self.is_dead = !self.stepper.step(effort, meter)?;
            if self.is_dead && self.stepper.at.complete {
                return Ok(self.refuted());
            } else if self.is_dead {
                continue;
            }
            if self.stepper.at.frontier.len() > width {
                self.narrow(width);
            }
            let returns = self.stepper.at.returns;
            if returns.is_multiple_of(CHECKPOINT_INTERVAL) {
                self.checkpoint();
                if returns > self.hardest + CHECKPOINT_INTERVAL / 2 {
                    self.widenings = 0;
                }
            }
            if returns.is_multiple_of(ACCOUNTING_INTERVAL) || width > ACCOUNTING_INTERVAL {
                self.account(meter)?;
            }
        }
        Ok(Ended::Found(self.order()))
    }

    fn run_exact(&mut self, widest: usize, meter: &mut Meter) -> Result<Ended, Exhausted> {
        while !self.is_finished() {
            let due = self.due();
            let passed = self
                .stepper
                .step(Effort { nodes: widest.saturating_mul(NODES_PER_WIDTH), spend_freely: true }, meter)?;
            if !self.stepper.at.complete || self.stepper.at.frontier.len() > widest {
                return Ok(Ended::Stuck(due));
            } else if !passed {
                return Ok(self.refuted());
            }
            self.account(meter)?;
        }
        Ok(Ended::Found(self.order()))
    }
}
