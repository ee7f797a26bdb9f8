//! Moves the frontier over one return.
//!
//! An operation takes effect only when a return forces it: Lowe's just-in-time linearization. At the return of `x`, the
//! search tries each sequence of open and pending updates that ends with `x` taking effect. Whatever an order does
//! after `x` can wait for a later return, since those operations are still open then.

use super::config::{Antichain, Config, Unseen};
use super::mask::Mask;
use super::spent::{Charge, Spent};
use super::task::{Slotted, Task};
use super::window::Window;
use crate::check::engine::object::pending::{Ledger, Usage};
use crate::check::engine::object::trail::{Placed, ROOT, Trail};
use crate::check::model::strings::UNREADABLE;
use crate::check::model::{Class, Effect, Machine, Move, StateId, assigned, needed};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;

/// While no configuration has got through, a step may expand this many times as many as it usually does.
const EFFORT_WHEN_STUCK: usize = 64;
/// Trying this many pools takes the time of one search state.
const POOLS_PER_STATE: usize = 4;

/// A place in the history, and the configurations there.
#[derive(Clone)]
pub(super) struct Position<M> {
    /// How many calls and returns of ok operations are behind it.
    calls: usize,
    pub returns: usize,
    window: Window<M>,
    pub frontier: Vec<Config<M>>,
    /// The pending operations that every configuration has used.
    retired: Usage,
    /// Whether the frontier holds, or dominates, every reachable configuration.
    pub is_complete: bool,
}

/// How hard one step tries.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    /// The configurations to expand once one has got through.
    pub nodes: usize,
    /// The pools of pending operations to try, newest first.
    pub pools: usize,
    /// The most configurations to keep that differ only in the pending operations that they have used.
    pub variants: usize,
    /// Whether to try pending operations even though a configuration got through without them.
    pub always_tries_pending: bool,
}

/// All of a search that outlasts a turn.
pub(super) struct Progress<M> {
    pub at: Position<M>,
    pub trail: Trail,
    ledger: Ledger,
}

impl<M: Mask> Progress<M> {
    pub fn start(task: &Task, machine: &dyn Machine) -> Progress<M> {
        let none = M::empty(task.slots);
        let start = |&state: &StateId| Config {
            state,
            owed: none.clone(),
            usable: none.clone(),
            spent: Spent::default(),
            cost: 0,
            trail: ROOT,
        };
        let frontier = match task.starts.is_empty() {
            true => vec![start(&machine.initial())],
            false => task.starts.iter().map(start).collect(),
        };
        let window = Window::new(task.slots);
        let at = Position { calls: 0, returns: 0, window, frontier, retired: Usage::default(), is_complete: true };
        Progress { at, trail: Trail::default(), ledger: Ledger::default() }
    }
}

/// An update to try.
#[derive(Clone, Copy)]
struct Update {
    op: OpId,
    class: Class,
    effect: Move,
    source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// It is open, in this slot.
    Slot(u32),
    /// It is pending, in this pool.
    Pool(u32),
}

pub(super) struct Stepper<'s, 'a, M> {
    pub task: &'s Task<'a>,
    pub machine: &'s mut (dyn Machine + 'a),
    pub at: &'s mut Position<M>,
    pub trail: &'s mut Trail,
    ledger: &'s mut Ledger,
    /// The slot and the deadline of the returning operation.
    due: u32,
    now: u32,
    /// The configurations in which it has yet to take effect, and those in which it has.
    before: Antichain<M>,
    through: Antichain<M>,
    /// The pools worth trying at this return.
    useful_pools: Vec<u32>,
}

impl<'s, 'a, M: Mask> Stepper<'s, 'a, M> {
    pub fn new(task: &'s Task<'a>, machine: &'s mut (dyn Machine + 'a), progress: &'s mut Progress<M>) -> Self {
        let Progress { at, trail, ledger } = progress;
        let (before, through) = (Antichain::new(), Antichain::new());
        Stepper { task, machine, at, trail, ledger, due: 0, now: 0, before, through, useful_pools: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        let configurations = self.before.bytes() + 2 * self.through.bytes();
        self.task.bytes() + self.machine.bytes() + self.trail.bytes() + self.ledger.bytes() + configurations
    }

    pub fn is_finished(&self) -> bool {
        self.at.returns == self.task.returns.len()
    }

    /// The operation that returns next.
    pub fn due_op(&self) -> OpId {
        self.task.returning(self.at.returns).timed.op
    }

    /// The operation to blame after a step has failed. If a counter could not add without passing a count that is
    /// still to be read, it is that read.
    pub fn culprit(&self) -> OpId {
        if let Some(ceiling) = self.task.ceilings.get(self.at.calls)
            && let Effect::Adds(amount) = self.at.window.slots[self.due as usize].effect
            && self.at.frontier.iter().all(|config| (config.state as i64).saturating_add(amount) > ceiling.count)
        {
            return ceiling.read;
        }
        self.due_op()
    }

    /// The order of the configuration that has used the fewest pending operations.
    pub fn order(&self) -> Vec<OpId> {
        let best = self.at.frontier.iter().min_by_key(|config| config.cost);
        best.map_or(Vec::new(), |config| self.trail.order(config.trail))
    }

    /// Forgets the use of pending operations that no longer matter, and moves those that every configuration has used
    /// into the ledger. Otherwise configurations would grow with the history, and be kept apart by old differences.
    pub fn retire_spent(&mut self) {
        let pools = &self.task.pools.all;
        let matters =
            |charge: &Charge| pools.get(charge.account.number as usize).is_none_or(|it| it.expiry >= self.now);
        for config in &mut self.at.frontier {
            if !config.spent.charges().iter().all(matters) {
                config.spent = Spent::from_charges(config.spent.charges().iter().copied().filter(matters));
            }
        }
        let mut all = self.at.frontier.iter().map(|config| &config.spent);
        let first = all.next().cloned().unwrap_or_default();
        let common = all.fold(first, |common, spent| common.common(spent));
        if common.charges().is_empty() {
            return;
        }
        for charge in common.charges() {
            for _ in 0..charge.count {
                self.at.retired = self.ledger.plus(self.at.retired, charge.account.number);
            }
        }
        for config in &mut self.at.frontier {
            config.spent = config.spent.minus(&common);
        }
    }

    /// Opens the operations that are called before the next return, and moves over that return.
    ///
    /// If no configuration gets through, the result is false and the frontier stays just before the return.
    #[inline(always)]
    pub fn step(&mut self, effort: Effort, meter: &mut Meter) -> Result<bool, Exhausted> {
        let Slotted { timed, slot } = self.task.returning(self.at.returns);
        (self.due, self.now) = (slot, timed.deadline);
        while let Some(&next) = self.task.completed.get(self.at.calls)
            && next.timed.call < self.now
        {
            self.open(next);
        }
        meter.spend(1)?;
        let is_done = self.at.frontier.iter().all(|config| !config.owed.has(slot) && !config.usable.has(slot));
        if !is_done && !self.apply_lone_assignment() && !self.force(effort, meter)? {
            return Ok(false);
        }
        self.at.window.close(slot);
        self.at.returns += 1;
        Ok(true)
    }

    #[inline(always)]
    fn open(&mut self, next: Slotted) {
        self.at.calls += 1;
        self.at.window.open(self.task, next);
        let (is_read, open) = (self.at.window.reads.has(next.slot), &self.at.window.slots[next.slot as usize]);
        for config in &mut self.at.frontier {
            if is_read && self.machine.sees(config.state, open.class, open.effect) {
                config.trail = self.trail.push(config.trail, open.op, Placed::Last);
            } else {
                config.owed.set(next.slot, !self.task.is_optional(next.timed));
                config.usable.set(next.slot, !is_read);
            }
        }
    }

    /// A fast path for an assignment that overlaps nothing, as most do when there are many keys. It leaves no choice.
    #[inline(always)]
    fn apply_lone_assignment(&mut self) -> bool {
        let [config] = &mut self.at.frontier[..] else { return false };
        let due = &self.at.window.slots[self.due as usize];
        let (state, placed) = match due.effect {
            Effect::Overwrites(state) => (state, Placed::Overwriting),
            Effect::Swaps(needed, state) if needed == config.state => (state, Placed::Last),
            _ => return false,
        };
        let is_alone = config.owed.is_only(self.due) && config.usable.is_only(self.due) && self.task.pools.is_empty();
        if !is_alone || self.task.assignments_repeat {
            return false;
        }
        (config.state, config.trail) = (state, self.trail.push(config.trail, due.op, placed));
        config.owed.set(self.due, false);
        config.usable.set(self.due, false);
        true
    }

    /// Replaces the frontier by the configurations in which the returning operation has taken effect, if there are any.
    fn force(&mut self, effort: Effort, meter: &mut Meter) -> Result<bool, Exhausted> {
        let (window, due) = (&self.at.window, self.due);
        self.before.reset(effort.variants);
        self.through.reset(usize::MAX);
        for config in &self.at.frontier {
            if config.owed.has(due) || config.usable.has(due) {
                self.before.insert(config.clone(), Unseen::Nothing, &window.rigid);
            }
            if !config.owed.has(due) {
                let mut passed = config.clone();
                if window.blind.has(due) && passed.usable.has(due) {
                    passed.trail = self.trail.push(passed.trail, window.slots[due as usize].op, Placed::Hidden);
                }
                passed.usable.set(due, false);
                self.through.insert(passed, Unseen::Nothing, &window.rigid);
            }
        }
        // Open operations are tried before pending ones, so a step that is cut short has used few of those.
        let roots = self.before.len();
        let expanded = self.expand(0, None, effort.nodes.saturating_add(roots), meter)?;
        if self.task.pools.any_called(self.now) {
            if self.through.len() == 0 || effort.always_tries_pending {
                self.find_useful_pools(effort.pools);
                self.expand(expanded, Some(0), effort.nodes.saturating_add(2 * roots), meter)?;
            } else {
                self.at.is_complete = false;
            }
        }
        self.at.is_complete &= !self.before.has_dropped_variants;
        if self.through.len() == 0 {
            return Ok(false);
        }
        self.at.frontier.clear();
        self.at.frontier.extend(self.through.drain());
        Ok(true)
    }

    /// Goes breadth first through `before`, which grows meanwhile. It tries open updates from the index `next_open` on,
    /// and pending ones from `next_pending` on. It stops after `allowed` expansions once one has got through.
    ///
    /// Returns how many configurations `before` then has.
    #[inline(always)]
    fn expand(
        &mut self,
        mut next_open: usize,
        mut next_pending: Option<usize>,
        allowed: usize,
        meter: &mut Meter,
    ) -> Result<usize, Exhausted> {
        for expanded in 0usize.. {
            let has_open = next_open < self.before.len();
            let has_pending = next_pending.is_some_and(|next| next < self.before.len());
            if !has_open && !has_pending {
                break;
            }
            if expanded >= allowed && (self.through.len() > 0 || expanded / EFFORT_WHEN_STUCK >= allowed) {
                self.at.is_complete = false;
                break;
            }
            // The two kinds take turns, so that neither uses up what is allowed.
            let takes_pending = has_pending && (!has_open || expanded.is_multiple_of(2));
            let cursor = match &mut next_pending {
                Some(next_pending) if takes_pending => next_pending,
                _ => &mut next_open,
            };
            *cursor += 1;
            if let Some((config, unseen)) = self.before.get(*cursor - 1) {
                match takes_pending {
                    true => self.try_pending(&config, unseen),
                    false => self.try_open(&config, unseen),
                }
                let pools = if takes_pending { self.useful_pools.len() / POOLS_PER_STATE } else { 0 };
                let comparisons = self.before.take_work() + self.through.take_work();
                meter.spend(1 + pools as u64 + comparisons + self.machine.take_work())?;
            }
            if expanded % 256 == 255 {
                meter.hold(self.bytes())?;
            }
        }
        Ok(self.before.len())
    }

    /// If the returning update commutes with all that could come before it, it may as well go first.
    #[inline(always)]
    fn only_due_matters(&self, config: &Config<M>) -> bool {
        let commuting = &self.at.window.commuting;
        self.task.pools_commute && config.owed.is_within(commuting) && config.usable.is_within(commuting)
    }

    #[inline(always)]
    fn try_open(&mut self, config: &Config<M>, unseen: Unseen) {
        let only_due = self.only_due_matters(config);
        for slot in config.usable.clone().slots() {
            let open = &self.at.window.slots[slot as usize];
            let mut waits_for = open.predecessors.and(&config.usable);
            // An identical update that is optional cannot stand in for one that is owed, unless either hides the other.
            if config.owed.has(slot) && !self.at.window.overwrites.has(slot) {
                waits_for = waits_for.and(&config.owed);
            }
            if waits_for.count() == 0 && (slot == self.due || !only_due) {
                let update = Update { op: open.op, class: open.class, effect: open.effect, source: Source::Slot(slot) };
                self.apply(config, unseen, update);
            }
        }
    }

    fn find_useful_pools(&mut self, most: usize) {
        self.useful_pools.clear();
        if let Some(states) = self.needed_states() {
            return self.find_pools_leading_to(states);
        }
        let mut live = self.task.pools.live_at(self.now);
        while let Some(pool) = self.task.pools.next(&mut live) {
            if self.useful_pools.len() == most {
                self.at.is_complete = false;
                break;
            }
            self.useful_pools.push(pool);
        }
    }

    /// The states that open operations need, if the effects of all open and pending operations name their states.
    fn needed_states(&self) -> Option<Vec<StateId>> {
        if !self.task.pools_assign {
            return None;
        }
        let mut states = Vec::new();
        for config in &self.at.frontier {
            for slot in config.owed.clone().slots().chain(config.usable.clone().slots()) {
                if self.at.window.opaque.has(slot) {
                    return None;
                }
                if let Some(state) = needed(self.at.window.slots[slot as usize].effect)
                    && !states.contains(&state)
                {
                    states.push(state);
                }
            }
        }
        Some(states)
    }

    /// A pending assignment is useful only if it leaves one of `states`, or a state that a useful one needs.
    fn find_pools_leading_to(&mut self, mut states: Vec<StateId>) {
        let mut visited = 0;
        while let Some(state) = states.get(visited) {
            visited += 1;
            for &number in self.task.pools_assigning.get(state).into_iter().flatten() {
                let pool = &self.task.pools.all[number as usize];
                if pool.ops[0].call >= self.now {
                    break;
                }
                self.useful_pools.push(number);
                if let Some(state) = needed(pool.effect)
                    && !states.contains(&state)
                {
                    states.push(state);
                }
            }
        }
    }

    fn try_pending(&mut self, config: &Config<M>, unseen: Unseen) {
        if self.only_due_matters(config) || (unseen == Unseen::Assignment && self.task.pools_overwrite) {
            return;
        }
        for at in 0..self.useful_pools.len() {
            let number = self.useful_pools[at];
            let pool = &self.task.pools.all[number as usize];
            if needed(pool.effect).is_some_and(|needed| needed != config.state) {
                continue;
            }
            let used = self.task.accounts[number as usize].map_or(0, |account| {
                self.ledger.count(self.at.retired, account.number) + config.spent.count(account.number)
            });
            let Some(op) = self.task.next_unused(number, used, self.now) else { continue };
            // An identical open update can go in its place, and the pending one keeps for later.
            if !config.usable.clone().slots().any(|slot| self.at.window.slots[slot as usize].class == pool.class) {
                let update = Update { op, class: pool.class, effect: pool.effect, source: Source::Pool(number) };
                self.apply(config, unseen, update);
            }
        }
    }

    #[inline(always)]
    fn apply(&mut self, config: &Config<M>, unseen: Unseen, update: Update) {
        let is_due = update.source == Source::Slot(self.due);
        match update.effect {
            Effect::Overwrites(_) if unseen == Unseen::Assignment => {}
            Effect::Adds(_) | Effect::Commutes if unseen == Unseen::Commuting && is_due => {}
            Effect::Overwrites(state) => self.arrive(config, update, state),
            Effect::Swaps(needed, state) if needed == config.state => self.arrive(config, update, state),
            Effect::Adds(amount) => {
                let count = (config.state as i64).wrapping_add(amount);
                if count <= self.ceiling(config) {
                    self.arrive(config, update, count as StateId);
                }
            }
            Effect::Leaves(_) | Effect::Commutes | Effect::Blind | Effect::Other => {
                for state in self.machine.step(config.state, update.class) {
                    // An append that nobody can read may as well wait, or hide before the next put.
                    if is_due || state != UNREADABLE {
                        self.arrive(config, update, state);
                    }
                }
            }
            Effect::Swaps(..) | Effect::Reads | Effect::Sees(_) => {}
        }
    }

    /// The least count that is still to be read, if the counter only grows.
    #[inline(always)]
    fn ceiling(&self, config: &Config<M>) -> i64 {
        let Some(later) = self.task.ceilings.get(self.at.calls) else { return i64::MAX };
        let window = &self.at.window;
        let open = config.owed.and(&window.reads).slots().filter_map(|slot| needed(window.slots[slot as usize].effect));
        open.fold(later.count, |least, count| least.min(count as i64))
    }

    /// Makes the configuration in which `update` has led to `state`, and adds it to `before` or `through`.
    #[inline(always)]
    fn arrive(&mut self, from: &Config<M>, update: Update, state: StateId) {
        let trail_length = self.trail.len();
        let overwrites = matches!(update.effect, Effect::Overwrites(_));
        let repeats = self.task.assignments_repeat && assigned(update.effect).is_some();
        let placed = if overwrites { Placed::Overwriting } else { Placed::Last };
        let mut config = Config { state, trail: self.trail.push(from.trail, update.op, placed), ..from.clone() };
        if let Source::Slot(slot) = update.source {
            config.owed.set(slot, false);
            config.usable.set(slot, repeats);
        }
        // Every other open update that is always legal can hide just before this one.
        if overwrites {
            config.owed.remove_all(&self.at.window.blind);
        }
        let is_seen = self.apply_reads(&mut config);
        let unseen = match (update.effect, update.source) {
            _ if is_seen => Unseen::Nothing,
            (Effect::Overwrites(_), _) | (Effect::Swaps(..), Source::Pool(_)) => Unseen::Assignment,
            (Effect::Adds(_) | Effect::Commutes, _) => Unseen::Commuting,
            _ => Unseen::Nothing,
        };
        let due_is_read = self.at.window.reads.has(self.due);
        let is_through = if due_is_read { !config.owed.has(self.due) } else { update.source == Source::Slot(self.due) };
        if unseen == Unseen::Assignment && !is_through && !self.may_build_on(&config) {
            return self.trail.truncate(trail_length);
        }
        if let Source::Pool(pool) = update.source {
            config.cost += 1;
            if let Some(account) = self.task.accounts[pool as usize] {
                config.spent = config.spent.plus(account);
            }
        }
        let mut is_kept = false;
        if !is_through || (repeats && !due_is_read) {
            is_kept = self.before.insert(config.clone(), unseen, &self.at.window.rigid);
        }
        if is_through {
            config.usable.set(self.due, false);
            is_kept |= self.through.insert(config, Unseen::Nothing, &self.at.window.rigid);
        }
        if !is_kept {
            self.trail.truncate(trail_length);
        }
    }

    /// Applies the open reads that are legal, and says whether there were any. A read changes nothing, so there is
    /// never a reason to put it off.
    #[inline(always)]
    fn apply_reads(&mut self, config: &mut Config<M>) -> bool {
        let mut any = false;
        for slot in config.owed.and(&self.at.window.reads).slots() {
            let read = &self.at.window.slots[slot as usize];
            if self.machine.sees(config.state, read.class, read.effect) {
                config.owed.set(slot, false);
                config.trail = self.trail.push(config.trail, read.op, Placed::Last);
                any = true;
            }
        }
        any
    }

    /// Whether some update could depend on the state of `config`. If none can, an assignment that no read saw is useless.
    #[inline(always)]
    fn may_build_on(&self, config: &Config<M>) -> bool {
        let window = &self.at.window;
        let needs_it = |slot: u32| needed(window.slots[slot as usize].effect) == Some(config.state);
        !self.task.pools_overwrite || config.usable.meets(&window.opaque) || config.usable.clone().slots().any(needs_it)
    }
}
