//! Takes the frontier of configurations over one return.
//!
//! An operation is linearized only when a return forces it: whatever an order does after the returning
//! operation can wait for a later return, since those operations are still open then.

use super::config::{Antichain, Config, Idle};
use super::mask::Mask;
use super::task::Task;
use super::trail::{Placed, ROOT, Trail};
use super::window::Window;
use crate::check::model::strings::UNREADABLE;
use crate::check::model::{Class, Effect, Machine, Move, StateId, assigned};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;

/// How many times its effort a step may spend while no configuration has got through.
const DESPERATION: usize = 64;

/// All that changes as the search moves through the history.
#[derive(Clone)]
pub(super) struct Position<M> {
    pub calls: usize,
    pub returns: usize,
    pub window: Window<M>,
    pub frontier: Vec<Config<M>>,
    /// Whether the frontier holds, or dominates, every reachable configuration.
    pub complete: bool,
}

/// How hard one step tries.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    /// Configurations to expand once one has got through.
    pub nodes: usize,
    /// Whether to try pending operations even though a configuration got through without them.
    pub spend_freely: bool,
}

pub(super) struct Stepper<'a, M> {
    pub task: &'a Task<'a>,
    pub machine: &'a mut dyn Machine,
    pub trail: Trail,
    pub at: Position<M>,
    /// Configurations on the way to linearizing the returning operation, and those that have.
    work: Antichain<M>,
    through: Antichain<M>,
    successors: Vec<StateId>,
    due: Due,
    /// The pools worth trying at this return.
    useful_pools: Vec<u32>,
    ceiling: i64,
    pools_commute: bool,
}

/// The returning operation.
#[derive(Default)]
struct Due {
    slot: u32,
    deadline: u32,
}

/// An update to try: an open one in a slot, or a pending one from a pool.
#[derive(Clone, Copy)]
struct Update {
    op: OpId,
    class: Class,
    effect: Move,
    source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Slot(u32),
    Pool(u32),
}

impl<'a, M: Mask> Stepper<'a, M> {
    pub fn new(task: &'a Task<'a>, machine: &'a mut dyn Machine) -> Self {
        let none = M::empty(task.slots);
        let start = |&state: &StateId| Config {
            state,
            owed: none.clone(),
            usable: none.clone(),
            spent: Default::default(),
            cost: 0,
            trail: ROOT,
        };
        let frontier = if task.starts.is_empty() {
            vec![start(&machine.initial())]
        } else {
            task.starts.iter().map(start).collect()
        };
        Stepper {
            task,
            machine,
            trail: Trail::default(),
            at: Position { calls: 0, returns: 0, window: Window::new(task.slots), frontier, complete: true },
            work: Antichain::new(),
            through: Antichain::new(),
            successors: Vec::new(),
            due: Due::default(),
            useful_pools: Vec::new(),
            ceiling: i64::MAX,
            pools_commute: task.pools.iter().all(|pool| matches!(pool.effect, Effect::Adds(_) | Effect::Commutes)),
        }
    }

    pub fn bytes(&self) -> usize {
        self.task.bytes() + self.machine.bytes() + self.trail.len() * 16 + self.work.bytes() + 2 * self.through.bytes()
    }

    /// Opens the operations called before the next return, and moves over that return.
    ///
    /// If no configuration gets through, the result is false and the frontier is left as it was before the return.
    #[inline(always)]
    pub fn step(&mut self, effort: Effort, meter: &mut Meter) -> Result<bool, Exhausted> {
        let (item, slot) = self.task.items[self.task.returns[self.at.returns] as usize];
        while let Some(&(next, next_slot)) =
            self.task.items.get(self.at.calls).filter(|next| next.0.call < item.deadline)
        {
            self.at.calls += 1;
            self.at.window.open(self.task, next, next_slot);
            self.admit(next_slot, next.optional);
        }
        meter.spend(1)?;
        self.due = Due { slot, deadline: item.deadline };
        let settled = self.at.frontier.iter().all(|config| !config.owed.has(slot) && !config.usable.has(slot));
        if !settled && !self.pass_alone() && !self.force(effort, meter)? {
            return Ok(false);
        }
        self.at.window.close(slot);
        self.at.returns += 1;
        Ok(true)
    }

    /// The read that no configuration could have waited for, if a counter's look-ahead ended the search.
    pub fn overtaken_read(&self) -> Option<OpId> {
        let &(count, read) = self.task.ceilings.get(self.at.calls)?;
        let Effect::Adds(amount) = self.at.window.slots[self.due.slot as usize].effect else { return None };
        self.at.frontier.iter().all(|config| (config.state as i64).saturating_add(amount) > count).then_some(read)
    }

    #[inline(always)]
    fn admit(&mut self, slot: u32, optional: bool) {
        let (is_read, open) = (self.at.window.reads.has(slot), &self.at.window.slots[slot as usize]);
        for config in &mut self.at.frontier {
            if is_read && sees(&*self.machine, open.effect, open.class, config.state) {
                config.trail = self.trail.push(config.trail, open.op, Placed::Last);
            } else {
                config.owed.set(slot, !optional);
                config.usable.set(slot, !is_read);
            }
        }
    }

    /// Takes an assignment that overlaps nothing, as most do when there are many keys: it leaves no choice.
    #[inline(always)]
    fn pass_alone(&mut self) -> bool {
        let ([config], slot) = (&mut self.at.frontier[..], self.due.slot) else { return false };
        let due = &self.at.window.slots[slot as usize];
        let (state, placed) = match due.effect {
            Effect::Overwrites(state) => (state, Placed::Overwriting),
            Effect::Swaps(needed, state) if needed == config.state => (state, Placed::Last),
            _ => return false,
        };
        if !self.task.pools.is_empty()
            || self.task.repeats
            || !config.owed.is_only(slot)
            || !config.usable.is_only(slot)
        {
            return false;
        }
        (config.state, config.trail) = (state, self.trail.push(config.trail, due.op, placed));
        config.owed.set(slot, false);
        config.usable.set(slot, false);
        true
    }

    fn force(&mut self, effort: Effort, meter: &mut Meter) -> Result<bool, Exhausted> {
        let slot = self.due.slot;
        let (op, is_blind) = (self.at.window.slots[slot as usize].op, self.at.window.blind.has(slot));
        self.ceiling = self.task.ceilings.get(self.at.calls).map_or(i64::MAX, |ceiling| ceiling.0);
        self.work.clear();
        for config in &self.at.frontier {
            if config.owed.has(slot) || config.usable.has(slot) {
                self.work.insert(config.clone(), Idle::No, &self.at.window.rigid);
            }
            if !config.owed.has(slot) {
                let mut passed = config.clone();
                if is_blind && passed.usable.has(slot) {
                    passed.trail = self.trail.push(passed.trail, op, Placed::Hidden);
                }
                passed.usable.set(slot, false);
                self.through.insert(passed, Idle::No, &self.at.window.rigid);
            }
        }
        // Open operations are tried before pending ones, so a step that is cut short has spent little.
        let roots = self.work.len();
        let plain = self.expand(0, None, roots + effort.nodes.min(usize::MAX / 256), meter)?;
        if !self.task.pools.is_empty() {
            if self.through.len() == 0 || effort.spend_freely {
                self.find_useful_pools();
                self.expand(plain, Some(0), 2 * roots + effort.nodes.min(usize::MAX / 256), meter)?;
            } else {
                self.at.complete = false;
            }
        }
        if self.through.len() == 0 {
            return Ok(false);
        }
        self.at.frontier.clear();
        self.at.frontier.extend(self.through.drain());
        Ok(true)
    }

    /// Tries open updates on the configurations from `plain` on, and pending ones on those from `spending` on, about
    /// `allowed` of them once one has got through. Returns how many there are then.
    #[inline(always)]
    fn expand(
        &mut self,
        mut plain: usize,
        mut spending: Option<usize>,
        allowed: usize,
        meter: &mut Meter,
    ) -> Result<usize, Exhausted> {
        for expanded in 0.. {
            // The two kinds take turns, so that neither uses up what is allowed.
            let is_plain =
                plain < self.work.len() && (expanded % 2 == 1 || spending.is_none_or(|at| at == self.work.len()));
            let Some(cursor) =
                (if is_plain { Some(&mut plain) } else { spending.as_mut().filter(|at| **at < self.work.len()) })
            else {
                break;
            };
            if expanded >= allowed * if self.through.len() == 0 { DESPERATION } else { 1 } {
                self.at.complete = false;
                break;
            }
            *cursor += 1;
            if let Some((config, idle)) = self.work.get(*cursor - 1) {
                if is_plain {
                    self.try_open(&config, idle)
                } else {
                    self.try_pending(&config, idle)
                }
                meter.spend(1 + self.work.len() as u64 / 1024 + self.machine.overtime())?;
            }
            if expanded % 256 == 255 {
                meter.hold(self.bytes())?;
            }
        }
        Ok(self.work.len())
    }

    /// If the returning update commutes with all that could come before it, it may as well go first.
    #[inline(always)]
    fn only_due_matters(&self, config: &Config<M>) -> bool {
        let window = &self.at.window;
        self.pools_commute && config.owed.is_within(&window.commuting) && config.usable.is_within(&window.commuting)
    }

    #[inline(always)]
    fn try_open(&mut self, config: &Config<M>, idle: Idle) {
        let only_due = self.only_due_matters(config);
        for slot in config.usable.clone().slots() {
            let open = &self.at.window.slots[slot as usize];
            let mut ahead = open.after.and(&config.usable);
            // An optional twin cannot stand in for an operation that is owed, unless either would hide the other.
            if config.owed.has(slot) && !self.at.window.overwrites.has(slot) {
                ahead = ahead.and(&config.owed);
            }
            if ahead.count() == 0 && (slot == self.due.slot || !only_due) {
                self.apply(
                    config,
                    idle,
                    Update { op: open.op, class: open.class, effect: open.effect, source: Source::Slot(slot) },
                );
            }
        }
    }

    /// A pending assignment is only worth its cost if an open operation needs the state that it leaves.
    fn find_useful_pools(&mut self) {
        let (task, window) = (self.task, &self.at.window);
        let arrived = |pool: &u32| task.pools[*pool as usize].ops[0].0 < self.due.deadline;
        self.useful_pools.clear();
        let mut wanted = Vec::new();
        let mut anything = !task.other_pools.is_empty();
        for config in &self.at.frontier {
            for slot in config.owed.clone().slots().chain(config.usable.clone().slots()) {
                match window.slots[slot as usize].effect {
                    Effect::Sees(state) | Effect::Swaps(state, _) if !wanted.contains(&state) => wanted.push(state),
                    _ => anything |= window.opaque.has(slot),
                }
            }
        }
        if anything {
            self.useful_pools.extend((0..task.pools.len() as u32).take_while(arrived));
            return;
        }
        let mut next = 0;
        while let Some(state) = wanted.get(next) {
            next += 1;
            for &pool in task.pools_leaving.get(state).into_iter().flatten().take_while(|pool| arrived(pool)) {
                self.useful_pools.push(pool);
                if let Effect::Swaps(needed, _) = task.pools[pool as usize].effect
                    && !wanted.contains(&needed)
                {
                    wanted.push(needed);
                }
            }
        }
    }

    fn try_pending(&mut self, config: &Config<M>, idle: Idle) {
        if self.only_due_matters(config) {
            return;
        }
        for at in 0..self.useful_pools.len() {
            let number = self.useful_pools[at];
            let pool = &self.task.pools[number as usize];
            if matches!(pool.effect, Effect::Swaps(needed, _) if needed != config.state) {
                continue;
            }
            let Some(op) = self.task.lend(pool, &config.spent, self.due.deadline) else { continue };
            // An open twin can swap places with it, and the pending one keeps for later.
            if !config.usable.clone().slots().any(|slot| self.at.window.slots[slot as usize].class == pool.class) {
                self.apply(
                    config,
                    idle,
                    Update { op, class: pool.class, effect: pool.effect, source: Source::Pool(number) },
                );
            }
        }
    }

    #[inline(always)]
    fn apply(&mut self, config: &Config<M>, idle: Idle, update: Update) {
        let is_due = update.source == Source::Slot(self.due.slot);
        match update.effect {
            Effect::Overwrites(_) if idle == Idle::Assignment => {}
            Effect::Adds(_) | Effect::Commutes if idle == Idle::Commuting && is_due => {}
            Effect::Overwrites(state) => self.arrive(config, update, state),
            Effect::Swaps(needed, state) if needed == config.state => self.arrive(config, update, state),
            Effect::Adds(amount) => {
                let count = (config.state as i64).wrapping_add(amount);
                if self.task.ceilings.is_empty() || count <= self.ceiling_of(config) {
                    self.arrive(config, update, count as StateId);
                }
            }
            Effect::Leaves(_) | Effect::Commutes | Effect::Blind | Effect::Other => {
                self.successors.clear();
                self.machine.step(config.state, update.class, &mut self.successors);
                for at in 0..self.successors.len() {
                    // An append that nobody can read may as well wait, or hide before the next put.
                    if is_due || self.successors[at] != UNREADABLE {
                        self.arrive(config, update, self.successors[at]);
                    }
                }
            }
            Effect::Swaps(..) | Effect::Reads | Effect::Sees(_) => {}
        }
    }

    #[inline(always)]
    fn ceiling_of(&self, config: &Config<M>) -> i64 {
        let window = &self.at.window;
        let count =
            |slot| if let Effect::Sees(count) = window.slots[slot as usize].effect { count as i64 } else { i64::MAX };
        config.owed.and(&window.reads).slots().map(count).fold(self.ceiling, i64::min)
    }

    /// Makes the configuration in which `update` has led to `state`, and files it.
    #[inline(always)]
    fn arrive(&mut self, from: &Config<M>, update: Update, state: StateId) {
        let (window, due, steps) = (&self.at.window, self.due.slot, self.trail.len());
        let overwrites = matches!(update.effect, Effect::Overwrites(_));
        let repeats = self.task.repeats && assigned(update.effect).is_some();
        let placed = if overwrites { Placed::Overwriting } else { Placed::Last };
        let mut config = Config { state, trail: self.trail.push(from.trail, update.op, placed), ..from.clone() };
        if let Source::Slot(slot) = update.source {
            config.owed.set(slot, false);
            config.usable.set(slot, repeats);
        }
        // Every other open update that is always legal can hide just before this one.
        if overwrites {
            config.owed.remove_all(&window.blind);
        }
        // A read changes nothing, so there is never a reason to put it off.
        let mut satisfied = false;
        for slot in config.owed.and(&window.reads).slots() {
            let read = &window.slots[slot as usize];
            if sees(&*self.machine, read.effect, read.class, state) {
                config.owed.set(slot, false);
                config.trail = self.trail.push(config.trail, read.op, Placed::Last);
                satisfied = true;
            }
        }
        let is_through = if window.reads.has(due) { !config.owed.has(due) } else { update.source == Source::Slot(due) };
        let idle = match (update.effect, update.source) {
            _ if satisfied => Idle::No,
            (Effect::Overwrites(_), _) | (Effect::Swaps(..), Source::Pool(_)) => Idle::Assignment,
            (Effect::Adds(_) | Effect::Commutes, _) => Idle::Commuting,
            _ => Idle::No,
        };
        // An idle assignment leads nowhere unless some update could build on it.
        if idle == Idle::Assignment && !is_through && self.task.pools.is_empty() {
            let builds =
                |slot| matches!(window.slots[slot as usize].effect, Effect::Swaps(needed, _) if needed == state);
            if !config.usable.meets(&window.opaque) && !config.usable.clone().slots().any(builds) {
                self.trail.truncate(steps);
                return;
            }
        }
        if let Source::Pool(pool) = update.source {
            config.cost += 1;
            if let Some(account) = self.task.pools[pool as usize].account {
                config.spent = config.spent.plus(account);
            }
        }
        let mut kept = false;
        if !is_through || (repeats && !window.reads.has(due)) {
            kept = self.work.insert(config.clone(), idle, &window.rigid);
        }
        if is_through {
            config.usable.set(due, false);
            kept |= self.through.insert(config, Idle::No, &window.rigid);
        }
        if !kept {
            self.trail.truncate(steps);
        }
    }
}

#[inline(always)]
fn sees(machine: &dyn Machine, effect: Move, class: Class, state: StateId) -> bool {
    if let Effect::Sees(needed) = effect { needed == state } else { machine.allows(state, class) }
}
