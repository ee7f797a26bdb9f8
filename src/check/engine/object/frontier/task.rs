//! What a search is asked: operations laid out on slots, with the pending ones in pools.

use foldhash::HashMap;

use super::config::{Account, Spent};
use crate::check::engine::object::general::Guide;
use crate::check::model::{Class, Effect, HintedHistory, Move, StateId, assigned, only_grows};
use crate::kernel::history::{History, Op, OpId};

/// An operation as a search sees it.
#[derive(Clone, Copy)]
pub(in crate::check::engine::object) struct Item {
    pub op: OpId,
    pub call: u32,
    /// [`Op::NEVER`] for a pending operation.
    pub deadline: u32,
    /// It may have taken effect before the task begins.
    pub optional: bool,
}

impl Item {
    pub fn of(history: &History, op: OpId) -> Item {
        Item { op, call: history.op(op).call, deadline: history.op(op).deadline(), optional: false }
    }
}

/// Pending operations that do the same, in order of their calls.
pub(super) struct Pool {
    pub effect: Move,
    pub class: Class,
    /// The position of each one's call, and its number.
    pub ops: Vec<(u32, OpId)>,
    /// With none, each can be used any number of times, and the task is a relaxation.
    pub account: Option<Account>,
}

pub(in crate::check::engine::object) struct Task<'a> {
    pub(super) hinted: &'a HintedHistory<'a>,
    /// The operations that have a deadline, in order of their calls, each with its slot.
    pub(super) items: Vec<(Item, u32)>,
    /// Indices into `items`, by deadline.
    pub(super) returns: Vec<u32>,
    pub(super) slots: usize,
    pub(super) pools: Vec<Pool>,
    /// Further accounts, numbered after the pools' own, which several pools share: the calls of all their operations.
    shared: Vec<Vec<u32>>,
    /// The pools that leave each state.
    pub(super) pools_leaving: HashMap<StateId, Vec<u32>>,
    /// The pools that can leave any state.
    pub(super) other_pools: Vec<u32>,
    /// For a counter that only grows: the least count read by each item or a later one, and by which.
    pub(super) ceilings: Vec<(i64, OpId)>,
    /// The states to start in; none means the initial one.
    pub starts: Vec<StateId>,
    /// Whether an open assignment may take effect any number of times, which makes the task a relaxation.
    pub repeats: bool,
    pub guide: Option<&'a Guide>,
}

impl<'a> Task<'a> {
    /// Lays out `items`, which are in order of their calls and all have a class.
    pub fn new(hinted: &'a HintedHistory<'a>, items: impl Iterator<Item = Item>) -> Task<'a> {
        let (mut timed, mut pools, mut pool_of) =
            (Vec::with_capacity(items.size_hint().0), Vec::<Pool>::new(), HashMap::default());
        for item in items {
            match hinted.class(item.op) {
                Some(class) if item.deadline == Op::NEVER => {
                    let pool = *pool_of.entry(class).or_insert_with(|| {
                        pools.push(Pool { effect: hinted.effect(item.op), class, ops: Vec::new(), account: None });
                        pools.len() - 1
                    });
                    pools[pool].ops.push((item.call, item.op));
                }
                _ => timed.push((item, 0)),
            }
        }
        let (mut pools_leaving, mut other_pools) = (HashMap::<_, Vec<_>>::default(), Vec::new());
        for (pool, number) in pools.iter().zip(0..) {
            assigned(pool.effect)
                .map_or(&mut other_pools, |state| pools_leaving.entry(state).or_default())
                .push(number);
        }
        let (returns, slots) = assign_slots(&mut timed);
        let ceilings = ceilings(hinted, &timed, &pools);
        let mut task = Task {
            shared: Vec::new(),
            hinted,
            items: timed,
            returns,
            slots,
            pools,
            pools_leaving,
            other_pools,
            ceilings,
            starts: Vec::new(),
            repeats: false,
            guide: None,
        };
        (0..task.pools.len()).for_each(|pool| task.count(pool));
        task
    }

    /// Gives a pool an account of its own.
    fn count(&mut self, pool: usize) {
        let is_overwrite = |other: &u32| matches!(self.pools[*other as usize].effect, Effect::Overwrites(_));
        let cover = if let Effect::Swaps(_, state) = self.pools[pool].effect {
            self.pools_leaving[&state].iter().copied().find(is_overwrite)
        } else {
            None
        };
        self.pools[pool].account = Some(Account { number: pool as u32, cover });
    }

    /// The operation that `pool` can lend next, if one has been called before `now`.
    pub(super) fn lend(&self, pool: &Pool, spent: &Spent, now: u32) -> Option<OpId> {
        let used = |account: Account| spent.of(account.number) as usize;
        let (call, op) = match pool.account {
            None => pool.ops[0],
            Some(account) => match (account.number as usize).checked_sub(self.pools.len()) {
                Some(shared) => (*self.shared[shared].get(used(account))?.max(&pool.ops[0].0), pool.ops[0].1),
                None => *pool.ops.get(used(account))?,
            },
        };
        (call < now).then_some(op)
    }

    /// The states that pending operations leave, in order of first use.
    pub fn pending_results(&self) -> Vec<StateId> {
        let firsts =
            self.pools.iter().zip(0..).filter_map(|(pool, number)| {
                assigned(pool.effect).filter(|state| self.pools_leaving[state][0] == number)
            });
        firsts.collect()
    }

    /// Relaxes the task: the pending operations that leave the states of one group count only by their total,
    /// and other assignments not at all.
    pub fn share(&mut self, groups: &[&[StateId]]) {
        self.uncount();
        self.shared = vec![Vec::new(); groups.len()];
        for (at, group) in groups.iter().enumerate() {
            let account = Account { number: (self.pools.len() + at) as u32, cover: None };
            for &pool in group.iter().flat_map(|state| &self.pools_leaving[state]) {
                self.pools[pool as usize].account = Some(account);
                self.shared[at].extend(self.pools[pool as usize].ops.iter().map(|op| op.0));
            }
            self.shared[at].sort_unstable();
        }
    }

    /// Ends the task once every operation with a deadline up to `position` has taken effect.
    pub fn stop_after(&mut self, position: u32) {
        self.returns.truncate(self.returns.partition_point(|&item| self.items[item as usize].0.deadline <= position));
    }

    /// Lets each pending assignment repeat without limit. Other operations could then reach endless states.
    pub fn uncount(&mut self) {
        self.pools.iter_mut().filter(|pool| assigned(pool.effect).is_some()).for_each(|pool| pool.account = None);
    }

    /// Counts again the pools that `order` uses more often than they allow, and says whether there were any.
    pub fn count_overspent(&mut self, order: &[OpId]) -> bool {
        let mut used = HashMap::<OpId, usize>::default();
        let mut any = false;
        let firsts: HashMap<OpId, usize> =
            self.pools.iter().zip(0..).map(|(pool, number)| (pool.ops[0].1, number)).collect();
        // An uncounted pool always lends its first operation, at the latest by the next deadline.
        let mut deadlines = vec![0; order.len()];
        let mut soonest = Op::NEVER;
        for (deadline, &op) in deadlines.iter_mut().zip(order).rev() {
            soonest = soonest.min(self.hinted.history.op(op).deadline());
            *deadline = soonest;
        }
        for (&op, &deadline) in order.iter().zip(&deadlines) {
            let Some(&pool) = firsts.get(&op).filter(|&&pool| self.pools[pool].account.is_none()) else { continue };
            let used = used.entry(op).or_default();
            if self.pools[pool].ops.get(*used).is_none_or(|&(call, _)| call > deadline) {
                self.count(pool);
                any = true;
            }
            *used += 1;
        }
        any
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.items) + size_of_val(&*self.returns) + size_of_val(&*self.ceilings)
    }
}

/// Gives each item a slot that no overlapping item has. Returns the items by deadline, and the number of slots.
fn assign_slots(items: &mut [(Item, u32)]) -> (Vec<u32>, usize) {
    let mut by_deadline: Vec<u64> =
        items.iter().zip(0..).map(|((item, _), at)| u64::from(item.deadline) << 32 | at).collect();
    by_deadline.sort_unstable();
    let (mut free, mut slots, mut returned) = (Vec::new(), 0, 0);
    for at in 0..items.len() {
        while by_deadline[returned] >> 32 < u64::from(items[at].0.call) {
            free.push(items[by_deadline[returned] as u32 as usize].1);
            returned += 1;
        }
        items[at].1 = free.pop().unwrap_or_else(|| {
            slots += 1;
            slots - 1
        });
    }
    (by_deadline.iter().map(|&key| key as u32).collect(), slots as usize)
}

/// A count that only grows must never pass one that is still to be read.
fn ceilings(hinted: &HintedHistory, items: &[(Item, u32)], pools: &[Pool]) -> Vec<(i64, OpId)> {
    let effects = items.iter().map(|(item, _)| hinted.effect(item.op)).chain(pools.iter().map(|pool| pool.effect));
    let initial = |(item, _): &(Item, u32)| hinted.machine(hinted.history.op(item.op).key).initial();
    if !hinted.counts || items.first().is_none_or(|first| !only_grows(initial(first), effects)) {
        return Vec::new();
    }
    let mut ceilings = vec![(i64::MAX, 0); items.len() + 1];
    for (at, (item, _)) in items.iter().enumerate().rev() {
        let own = if let Effect::Sees(count) = hinted.effect(item.op) { count as i64 } else { i64::MAX };
        ceilings[at] = ceilings[at + 1].min((own, item.op));
    }
    ceilings
}
