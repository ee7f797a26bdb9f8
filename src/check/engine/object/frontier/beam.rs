//! Takes the frontier through a whole task: exactly, or cut to a beam.
//!
//! A beam of four is enough for most histories. Where it dies, the search goes back and tries again four times as wide.
//! A frontier that was never cut holds every configuration, so its death is a refutation.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::mask::Mask;
use super::step::{Effort, Position, Progress, Stepper};
use super::task::Task;
use crate::check::model::{Machine, Shape};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;

/// The beam's usual width.
const NARROW: usize = 4;
pub(super) const WIDTH_GROWTH: usize = 4;
/// Returns between two positions that the search can go back to, and the most such positions.
const CHECKPOINT_INTERVAL: usize = 16;
const CHECKPOINTS: usize = 48;
/// The configurations that one step may expand for each that it may keep. A widened beam gets twice as many.
const NODES_PER_WIDTH: usize = 4;
/// The bytes of states and orders at which the unreachable ones are first dropped.
const FIRST_COLLECTION_BYTES: usize = 2 << 20;

/// How a search ended.
pub(super) enum Ended {
    /// With a legal order.
    Found(Vec<OpId>),
    /// No order gets past this operation.
    Refuted(OpId),
    /// The search did not get past this operation at the width allowed.
    Stuck(OpId),
}

/// A search of one task with one machine, whatever the size of its masks.
pub(super) trait Search {
    /// Goes on from where it stopped, with a beam of at most `widest`.
    fn run<'a>(
        &mut self,
        task: &Task<'a>,
        machine: &mut (dyn Machine + 'a),
        widest: usize,
        meter: &mut Meter,
    ) -> Result<Ended, Exhausted>;

    /// Goes through once, and is stuck as soon as the whole frontier is wider than `widest`.
    fn run_exact<'a>(
        &mut self,
        task: &Task<'a>,
        machine: &mut (dyn Machine + 'a),
        widest: usize,
        meter: &mut Meter,
    ) -> Result<Ended, Exhausted>;
}

/// A search on the smallest masks that fit `task`.
pub(super) fn start(task: &Task, machine: &dyn Machine) -> Box<dyn Search> {
    match task.slots {
        0..=64 => Box::new(Beam::<[u64; 1]>::new(task, machine)),
        65..=256 => Box::new(Beam::<[u64; 4]>::new(task, machine)),
        _ => Box::new(Beam::<Vec<u64>>::new(task, machine)),
    }
}

struct Beam<M> {
    progress: Progress<M>,
    checkpoints: Checkpoints<M>,
    width: usize,
    /// The furthest return at which the beam has died. It stays wide until it is past that.
    furthest_death: usize,
    is_dead: bool,
}

impl<M: Mask> Beam<M> {
    fn new(task: &Task, machine: &dyn Machine) -> Self {
        let progress = Progress::start(task, machine);
        let checkpoints = Checkpoints { saved: vec![progress.at.clone()], collect_at: FIRST_COLLECTION_BYTES };
        Beam { progress, checkpoints, width: NARROW, furthest_death: 0, is_dead: false }
    }
}

/// The pools that are tried grow faster than the width, since a pending operation can take effect very late.
fn effort(width: usize) -> Effort {
    let is_widened = width > NARROW;
    Effort {
        nodes: width.saturating_mul(if is_widened { 2 * NODES_PER_WIDTH } else { NODES_PER_WIDTH }),
        pools: width.saturating_mul(width).saturating_mul(2),
        variants: width,
        always_tries_pending: is_widened,
    }
}

/// Keeps the `width` configurations that have used the fewest pending operations, owe least and can use most.
fn narrow<M: Mask>(at: &mut Position<M>, width: usize, shape: Shape) {
    at.is_complete = false;
    at.frontier.sort_by_key(|config| (config.cost, config.owed.count(), Reverse(config.usable.count())));
    // Similar configurations would crowd out the choices that matter, so each kind gets one place before any gets two.
    // In a sequence, those that owe the same differ only in the order of elements that are far from leaving. In a
    // beam that has had to widen, preferring the cheapest has already failed.
    let is_sequence = matches!(shape, Shape::Queue | Shape::Stack | Shape::Sequence);
    if is_sequence || width > NARROW {
        let mut places: HashMap<(u64, u32), u32> = HashMap::default();
        at.frontier.sort_by_cached_key(|config| {
            let owed = if is_sequence { config.owed.as_ref() } else { &[] };
            let owed = owed.iter().fold(0u64, |hash, word| hash.rotate_left(7) ^ word);
            *places.entry((owed, config.cost)).and_modify(|place| *place += 1).or_default()
        });
    }
    at.frontier.truncate(width);
}

impl<M: Mask> Search for Beam<M> {
    fn run<'a>(
        &mut self,
        task: &Task<'a>,
        machine: &mut (dyn Machine + 'a),
        widest: usize,
        meter: &mut Meter,
    ) -> Result<Ended, Exhausted> {
        let mut stepper = Stepper::new(task, machine, &mut self.progress);
        while !stepper.is_finished() {
            if self.is_dead {
                if self.width >= widest {
                    return Ok(Ended::Stuck(stepper.due_op()));
                }
                self.furthest_death = self.furthest_death.max(stepper.at.returns);
                self.width = self.width.saturating_mul(WIDTH_GROWTH);
                *stepper.at = self.checkpoints.go_back_to(stepper.at.returns.saturating_sub(self.width));
                self.is_dead = false;
            }
            if !stepper.step(effort(self.width), meter)? {
                if stepper.at.is_complete {
                    return Ok(Ended::Refuted(stepper.culprit()));
                }
                self.is_dead = true;
                continue;
            }
            if stepper.at.frontier.len() > self.width {
                narrow(stepper.at, self.width, task.hinted.shape);
            }
            let is_checkpoint = stepper.at.returns.is_multiple_of(CHECKPOINT_INTERVAL);
            if is_checkpoint {
                stepper.retire_spent();
                self.checkpoints.save(stepper.at);
                if stepper.at.returns > self.furthest_death + CHECKPOINT_INTERVAL / 2 {
                    self.width = NARROW;
                }
            }
            if is_checkpoint || self.width > NARROW {
                self.checkpoints.account_for_memory(&mut stepper, meter)?;
            }
        }
        Ok(Ended::Found(stepper.order()))
    }

    fn run_exact<'a>(
        &mut self,
        task: &Task<'a>,
        machine: &mut (dyn Machine + 'a),
        widest: usize,
        meter: &mut Meter,
    ) -> Result<Ended, Exhausted> {
        let mut stepper = Stepper::new(task, machine, &mut self.progress);
        let effort = Effort {
            nodes: widest.saturating_mul(NODES_PER_WIDTH),
            pools: usize::MAX,
            variants: usize::MAX,
            always_tries_pending: true,
        };
        while !stepper.is_finished() {
            let due = stepper.due_op();
            let has_passed = stepper.step(effort, meter)?;
            if !stepper.at.is_complete || stepper.at.frontier.len() > widest {
                return Ok(Ended::Stuck(due));
            } else if !has_passed {
                return Ok(Ended::Refuted(stepper.culprit()));
            }
            if stepper.at.returns.is_multiple_of(CHECKPOINT_INTERVAL) {
                stepper.retire_spent();
            }
            self.checkpoints.account_for_memory(&mut stepper, meter)?;
        }
        Ok(Ended::Found(stepper.order()))
    }
}

/// The positions that the search can go back to.
struct Checkpoints<M> {
    /// The first is always complete.
    saved: Vec<Position<M>>,
    /// The memory at which to drop the states and orders that no position refers to.
    collect_at: usize,
}

impl<M: Mask> Checkpoints<M> {
    fn save(&mut self, at: &Position<M>) {
        if at.is_complete {
            self.saved.clear();
        } else if self.saved.len() == CHECKPOINTS {
            // Dropping every second of the older half leaves gaps that grow with age, as the distances gone back do.
            let mut number = 0;
            self.saved.retain(|_| {
                number += 1;
                number % 2 == 1 || number > CHECKPOINTS / 2
            });
        }
        self.saved.push(at.clone());
    }

    /// The last position with at most so many `returns` behind it, or else the first.
    fn go_back_to(&mut self, returns: usize) -> Position<M> {
        let kept = self.saved.partition_point(|at| at.returns <= returns).max(1);
        self.saved.truncate(kept);
        self.saved[kept - 1].clone()
    }

    fn account_for_memory(&mut self, stepper: &mut Stepper<M>, meter: &mut Meter) -> Result<(), Exhausted> {
        if stepper.machine.bytes() + stepper.trail.bytes() > self.collect_at {
            let configs = self.saved.iter_mut().chain([&mut *stepper.at]).flat_map(|at| &mut at.frontier);
            let (states, links): (Vec<_>, Vec<_>) = configs.map(|config| (config.state, &mut config.trail)).unzip();
            stepper.machine.retain(&mut states.into_iter().chain(stepper.task.starts.iter().copied()));
            stepper.trail.compact(links);
            self.collect_at = self.collect_at.max(2 * (stepper.machine.bytes() + stepper.trail.bytes()));
        }
        let saved_bytes: usize = self.saved.iter().map(|at| size_of_val(&*at.frontier)).sum();
        meter.hold(stepper.bytes() + saved_bytes)
    }
}
