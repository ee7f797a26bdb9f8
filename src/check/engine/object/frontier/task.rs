//! What the frontier search is asked: ok operations laid out on slots, and pending ones in pools.

use foldhash::HashMap;

use super::guide::Guide;
use super::spent::Account;
use crate::check::engine::object::cut::Timed;
use crate::check::engine::object::pending::Pools;
use crate::check::model::{Effect, HintedHistory, StateId, assigned, only_grows};
use crate::kernel::history::{Op, OpId};

/// An ok operation, with a slot that no overlapping operation has. A slot is a bit of a [mask](super::mask).
#[derive(Clone, Copy)]
pub(super) struct Slotted {
    pub timed: Timed,
    pub slot: u32,
}

/// The least count that a read of a counter returns from some operation on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ceiling {
    pub count: i64,
    pub read: OpId,
}

pub(super) struct Task<'a> {
    pub hinted: &'a HintedHistory<'a>,
    /// In order of their calls.
    pub completed: Vec<Slotted>,
    /// Indices into `completed`, in order of their returns.
    pub returns: Vec<u32>,
    pub slots: usize,
    /// For a counter that only grows, the ceiling from each of `completed` on. Otherwise empty.
    pub ceilings: Vec<Ceiling>,
    pub guide: Option<Guide>,

    pub pools: Pools,
    /// The pools that assign each state.
    pub pools_assigning: HashMap<StateId, Vec<u32>>,
    /// Whether every pool is of assignments, of overwrites, and of updates that commute.
    pub pools_assign: bool,
    pub pools_overwrite: bool,
    pub pools_commute: bool,
    /// What each pool is charged to. One with no account can be used any number of times.
    pub accounts: Vec<Option<Account>>,
    /// Accounts that several pools share, numbered after the pools' own: the calls of all their operations.
    shared_accounts: Vec<Vec<u32>>,

    /// The states to start in. None means the initial one.
    pub starts: Vec<StateId>,
    /// An update that is called before this position may have taken effect before the task begins.
    pub optional_before: u32,
    /// Whether an open assignment may take effect any number of times.
    pub assignments_repeat: bool,
}

impl<'a> Task<'a> {
    /// The exact task for `ops`, which are in order of their calls and all have a class.
    pub fn new(hinted: &'a HintedHistory<'a>, ops: impl Iterator<Item = Timed>) -> Task<'a> {
        let (mut completed, mut pending) = (Vec::with_capacity(ops.size_hint().0), Vec::new());
        for timed in ops {
            match timed.is_pending() {
                true => pending.push(timed),
                false => completed.push(Slotted { timed, slot: 0 }),
            }
        }
        let (returns, slots) = assign_slots(&mut completed);
        let pools = Pools::new(hinted, &pending, returns.iter().map(|&at| completed[at as usize].timed));
        let mut pools_assigning: HashMap<StateId, Vec<u32>> = HashMap::default();
        for (pool, number) in pools.all.iter().zip(0..) {
            if let Some(state) = assigned(pool.effect) {
                pools_assigning.entry(state).or_default().push(number);
            }
        }
        let mut task = Task {
            hinted,
            ceilings: ceilings(hinted, &completed, &pools),
            completed,
            returns,
            slots,
            guide: None,
            pools_assigning,
            pools_assign: pools.all.iter().all(|pool| assigned(pool.effect).is_some()),
            pools_overwrite: pools.all.iter().all(|pool| matches!(pool.effect, Effect::Overwrites(_))),
            pools_commute: pools.all.iter().all(|pool| matches!(pool.effect, Effect::Adds(_) | Effect::Commutes)),
            accounts: vec![None; pools.all.len()],
            pools,
            shared_accounts: Vec::new(),
            starts: Vec::new(),
            optional_before: 0,
            assignments_repeat: false,
        };
        for pool in 0..task.accounts.len() {
            task.open_account(pool);
        }
        task
    }

    /// The operation whose return has this number.
    #[inline(always)]
    pub fn returning(&self, number: usize) -> Slotted {
        self.completed[self.returns[number] as usize]
    }

    #[inline(always)]
    pub fn is_optional(&self, timed: Timed) -> bool {
        timed.call < self.optional_before
    }

    /// Gives a pool an account of its own.
    fn open_account(&mut self, pool: usize) {
        let is_overwrite = |other: &u32| matches!(self.pools.all[*other as usize].effect, Effect::Overwrites(_));
        let substitute = match self.pools.all[pool].effect {
            Effect::Swaps(_, state) => self.pools_assigning[&state].iter().copied().find(is_overwrite),
            _ => None,
        };
        self.accounts[pool] = Some(Account { number: pool as u32, substitute });
    }

    /// The operation of `pool` to use next, if one was called before `now`. Its account has been charged `used` times.
    pub fn next_unused(&self, pool: u32, used: u32, now: u32) -> Option<OpId> {
        let ops = &self.pools.all[pool as usize].ops;
        let account = self.accounts[pool as usize];
        let shared = account.and_then(|account| (account.number as usize).checked_sub(self.accounts.len()));
        let next = match shared {
            Some(shared) => {
                Timed { call: ops[0].call.max(*self.shared_accounts[shared].get(used as usize)?), ..ops[0] }
            }
            None => *ops.get(used as usize)?,
        };
        (next.call < now).then_some(next.op)
    }

    /// Ends the task once every operation with a deadline up to `position` has taken effect.
    pub fn stop_after(&mut self, position: u32) {
        let due = self.returns.partition_point(|&at| self.completed[at as usize].timed.deadline <= position);
        self.returns.truncate(due);
    }

    /// The states that pending operations assign, in order of their first calls.
    pub fn pending_results(&self) -> Vec<StateId> {
        let mut results = Vec::new();
        for (pool, number) in self.pools.all.iter().zip(0..) {
            if let Some(state) = assigned(pool.effect)
                && self.pools_assigning[&state][0] == number
            {
                results.push(state);
            }
        }
        results
    }

    /// A relaxation: each pending assignment can be used any number of times. Other pending operations stay limited,
    /// since they could reach endless states.
    pub fn close_accounts(&mut self) {
        for (pool, account) in self.pools.all.iter().zip(&mut self.accounts) {
            if assigned(pool.effect).is_some() {
                *account = None;
            }
        }
    }

    /// A relaxation: the pending operations that assign the states of one group are limited only in total, and other
    /// assignments not at all.
    pub fn share_accounts(&mut self, groups: &[&[StateId]]) {
        self.close_accounts();
        self.shared_accounts.clear();
        for group in groups {
            let number = (self.accounts.len() + self.shared_accounts.len()) as u32;
            let mut calls = Vec::new();
            for &pool in group.iter().flat_map(|state| &self.pools_assigning[state]) {
                self.accounts[pool as usize] = Some(Account { number, substitute: None });
                calls.extend(self.pools.all[pool as usize].ops.iter().map(|timed| timed.call));
            }
            calls.sort_unstable();
            self.shared_accounts.push(calls);
        }
    }

    /// Limits again the pools that `order` uses more often than they allow, and says whether there were any.
    pub fn reopen_overdrawn_accounts(&mut self, order: &[OpId]) -> bool {
        // A pool with no account always gives its first operation.
        let pool_of: HashMap<OpId, usize> = self.pools.all.iter().map(|pool| pool.ops[0].op).zip(0..).collect();
        // Each operation takes effect by the earliest deadline of those from it on.
        let mut deadlines = vec![0; order.len()];
        let mut earliest = Op::NEVER;
        for (deadline, &op) in deadlines.iter_mut().zip(order).rev() {
            earliest = earliest.min(self.hinted.history.op(op).deadline());
            *deadline = earliest;
        }
        let mut uses = vec![0; self.accounts.len()];
        let mut any_overdrawn = false;
        for (op, deadline) in order.iter().zip(deadlines) {
            let Some(&pool) = pool_of.get(op) else { continue };
            let is_available = self.pools.all[pool].ops.get(uses[pool]).is_some_and(|next| next.call <= deadline);
            if !is_available && self.accounts[pool].is_none() {
                self.open_account(pool);
                any_overdrawn = true;
            }
            uses[pool] += 1;
        }
        any_overdrawn
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.completed) + size_of_val(&*self.returns) + size_of_val(&*self.ceilings)
    }
}

/// Gives each operation a slot. Returns their indices in order of their returns, and the number of slots.
fn assign_slots(ops: &mut [Slotted]) -> (Vec<u32>, usize) {
    let mut by_deadline: Vec<(u32, u32)> = ops.iter().map(|op| op.timed.deadline).zip(0..).collect();
    by_deadline.sort_unstable_by_key(|&(deadline, at)| (u64::from(deadline) << u32::BITS) + u64::from(at));
    let mut returning = by_deadline.iter().peekable();
    let (mut free, mut slots) = (Vec::new(), 0);
    for at in 0..ops.len() {
        let call = ops[at].timed.call;
        while let Some(&(_, returned)) = returning.next_if(|&&(deadline, _)| deadline < call) {
            free.push(ops[returned as usize].slot);
        }
        ops[at].slot = free.pop().unwrap_or(slots);
        slots = slots.max(ops[at].slot + 1);
    }
    (by_deadline.iter().map(|&(_, at)| at).collect(), slots as usize)
}

/// A counter that only grows must never pass a count that is still to be read.
fn ceilings(hinted: &HintedHistory, completed: &[Slotted], pools: &Pools) -> Vec<Ceiling> {
    if !hinted.counts || completed.is_empty() {
        return Vec::new();
    }
    let initial = hinted.machine(hinted.history.op(completed[0].timed.op).key).initial();
    let effects = completed.iter().map(|op| hinted.effect(op.timed.op));
    if !only_grows(initial, effects.chain(pools.all.iter().map(|pool| pool.effect))) {
        return Vec::new();
    }
    let mut ceilings = vec![Ceiling { count: i64::MAX, read: 0 }; completed.len() + 1];
    for (at, Slotted { timed, .. }) in completed.iter().enumerate().rev() {
        ceilings[at] = match hinted.effect(timed.op) {
            Effect::Sees(count) => ceilings[at + 1].min(Ceiling { count: count as i64, read: timed.op }),
            _ => ceilings[at + 1],
        };
    }
    ceilings
}
