//! Pending operations: those that timed out, and so may take effect at any time after their call, or never.
//!
//! A long run under network partitions has thousands of them. A search that looked at each of them at each step would
//! take quadratic time. So [`Pools`] lists only those that can still matter, newest first, and a [`Ledger`] records the
//! ones that an order has used in constant space for each.

use foldhash::HashMap;

use super::cut::Timed;
use crate::check::model::{Class, Effect, HintedHistory, Move};
use crate::kernel::history::Op;

/// Pending operations that do the same thing. It does not matter which of them is used, so they are used in order.
pub(super) struct Pool {
    pub class: Class,
    pub effect: Move,
    /// In order of their calls.
    pub ops: Vec<Timed>,
    /// After this position they change nothing, and so no longer matter.
    pub expiry: u32,
}

/// The call of one pending operation, which stands for its pool for a while.
struct Arrival {
    pool: u32,
    call: u32,
    /// The last position at which it does so. After that, the pool has a newer operation or can no longer matter.
    until: u32,
    /// The arrivals from this index up to this one all end no later than it does, so they can be skipped with it.
    skip_to: u32,
}

pub(super) struct Pools {
    /// In order of their first calls.
    pub all: Vec<Pool>,
    arrivals: Vec<Arrival>,
}

/// A place in the list of the pools that are live at one position.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    now: u32,
    arrivals_left: u32,
}

impl Pools {
    /// `pending` is in order of calls. `completed` has the ok operations in order of their returns.
    pub fn new(hinted: &HintedHistory, pending: &[Timed], completed: impl Iterator<Item = Timed>) -> Pools {
        let mut pools = Pools { all: Vec::new(), arrivals: Vec::new() };
        if pending.is_empty() {
            return pools;
        }
        let winners = successive_winners(hinted, completed);
        let mut latest_arrival: HashMap<Class, usize> = HashMap::default();
        for &timed in pending {
            let class = hinted.class(timed.op).expect("a pending operation with no class is left out");
            let pool = match latest_arrival.insert(class, pools.arrivals.len()) {
                Some(previous) => {
                    let previous = &mut pools.arrivals[previous];
                    previous.until = previous.until.min(timed.call);
                    previous.pool
                }
                None => {
                    let effect = hinted.effect(timed.op);
                    let expiry =
                        if effect == Effect::Other { overruled_at(hinted, class, &winners) } else { Op::NEVER };
                    pools.all.push(Pool { class, effect, ops: Vec::new(), expiry });
                    pools.all.len() as u32 - 1
                }
            };
            pools.all[pool as usize].ops.push(timed);
            let until = pools.all[pool as usize].expiry;
            pools.arrivals.push(Arrival { pool, call: timed.call, until, skip_to: 0 });
        }
        pools.link_arrivals();
        pools
    }

    fn link_arrivals(&mut self) {
        for at in 0..self.arrivals.len() {
            let mut skip_to = at;
            while skip_to > 0 && self.arrivals[skip_to - 1].until <= self.arrivals[at].until {
                skip_to = self.arrivals[skip_to - 1].skip_to as usize;
            }
            self.arrivals[at].skip_to = skip_to as u32;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Whether any pending operation was called before `now`.
    pub fn any_called(&self, now: u32) -> bool {
        self.arrivals.first().is_some_and(|first| first.call < now)
    }

    /// Begins a list of the pools that have an operation called before `now`, and can still matter then.
    pub fn live_at(&self, now: u32) -> Cursor {
        Cursor { now, arrivals_left: self.arrivals.partition_point(|arrival| arrival.call < now) as u32 }
    }

    /// The next pool of that list. The one with the latest call is first, since most requests arrive soon or never.
    pub fn next(&self, cursor: &mut Cursor) -> Option<u32> {
        while let Some(arrival) = self.arrivals[..cursor.arrivals_left as usize].last() {
            if cursor.now <= arrival.until {
                cursor.arrivals_left -= 1;
                return Some(arrival.pool);
            }
            cursor.arrivals_left = arrival.skip_to;
        }
        None
    }
}

/// An ok update that [overrules](crate::Model::overrules) the winner before it.
struct Winner {
    class: Class,
    deadline: u32,
}

fn successive_winners(hinted: &HintedHistory, completed: impl Iterator<Item = Timed>) -> Vec<Winner> {
    let mut winners: Vec<Winner> = Vec::new();
    for timed in completed {
        if hinted.effect(timed.op) == Effect::Other
            && let Some(class) = hinted.class(timed.op)
            && winners.last().is_none_or(|last| hinted.overrules(class, last.class))
        {
            winners.push(Winner { class, deadline: timed.deadline });
        }
    }
    winners
}

/// A position after which an update of `class` changes nothing, or [`Op::NEVER`].
///
/// For example, once `write 7` has returned on a max-register, a pending `write 5` can no longer matter.
fn overruled_at(hinted: &HintedHistory, class: Class, winners: &[Winner]) -> u32 {
    let overrules = |winner: &Winner| hinted.overrules(winner.class, class);
    match winners.get(winners.partition_point(|winner| !overrules(winner))) {
        // A model need not be transitive, so the result of the binary search is checked.
        Some(winner) if overrules(winner) => winner.deadline,
        _ => Op::NEVER,
    }
}

/// A multiset of pools in a [`Ledger`]: how many operations of each an order has used.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Usage(u32);

#[derive(Clone, Copy, Default)]
struct Entry {
    /// The usage that this one adds `pool` to.
    parent: Usage,
    pool: u32,
    total: u32,
}

/// All usages of one search, as a tree whose root is the empty one.
///
/// The counts of one usage at a time are kept in an array. A search moves between usages that are close in the tree, so
/// bringing the array up to date takes a few steps.
pub(super) struct Ledger {
    entries: Vec<Entry>,
    counted: Usage,
    counts: Vec<u32>,
    /// The pools on the two paths from a common ancestor. They are kept to save allocations.
    only_first: Vec<u32>,
    only_second: Vec<u32>,
}

impl Default for Ledger {
    fn default() -> Ledger {
        let (counted, counts, only_first, only_second) = Default::default();
        Ledger { entries: vec![Entry::default()], counted, counts, only_first, only_second }
    }
}

impl Ledger {
    /// `usage` with one more operation of `pool`.
    pub fn plus(&mut self, usage: Usage, pool: u32) -> Usage {
        self.entries.push(Entry { parent: usage, pool, total: self.total(usage) + 1 });
        if self.counts.len() <= pool as usize {
            self.counts.resize(pool as usize + 1, 0);
        }
        Usage(self.entries.len() as u32 - 1)
    }

    pub fn total(&self, usage: Usage) -> u32 {
        self.entries[usage.0 as usize].total
    }

    /// How many operations of `pool` are in `usage`.
    pub fn count(&mut self, usage: Usage, pool: u32) -> u32 {
        if usage != self.counted {
            self.find_difference(self.counted, usage);
            self.only_first.iter().for_each(|&pool| self.counts[pool as usize] -= 1);
            self.only_second.iter().for_each(|&pool| self.counts[pool as usize] += 1);
            self.counted = usage;
        }
        self.counts.get(pool as usize).copied().unwrap_or(0)
    }

    /// Whether `first` has used no more of any pool than `second`.
    pub fn is_within(&mut self, first: Usage, second: Usage) -> bool {
        if first == second || self.total(first) > self.total(second) {
            return first == second;
        }
        self.find_difference(first, second);
        self.only_first.sort_unstable();
        self.only_second.sort_unstable();
        let mut available = self.only_second.iter();
        self.only_first.iter().all(|pool| available.any(|other| other == pool))
    }

    fn find_difference(&mut self, mut first: Usage, mut second: Usage) {
        self.only_first.clear();
        self.only_second.clear();
        while first != second {
            // An entry is always younger than its parent.
            let (younger, pools) = match first.0 > second.0 {
                true => (&mut first, &mut self.only_first),
                false => (&mut second, &mut self.only_second),
            };
            let entry = self.entries[younger.0 as usize];
            pools.push(entry.pool);
            *younger = entry.parent;
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.entries)
    }
}
