//! Linearizability of a counter that only grows.
//!
//! Its reads must go in order of their counts. All that is left to find is which adds make up each *rise* from one count
//! to the next, which is a subset-sum problem. For example, between reads of 3 and 8 go either `add 5`, or `add 2` and
//! `add 3`. Their order within the rise does not matter.
//!
//! A node is the set of adds that make up the counts so far, and a step is one rise. Of adds of one amount, the one that
//! returns first can go first, and an ok one before a pending one.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::fast::FixedState;
use smallvec::SmallVec;

use crate::check::engine::beam::{Beam, Ending, Layer, Path, Space};
use crate::check::engine::object::cut::{Cut, Timed};
use crate::check::engine::object::{Decision, Object, parts};
use crate::check::engine::schedule::Search;
use crate::check::model::{Effect, HintedHistory, only_grows};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::{Op, OpId};

/// How many partial sums are tried for each way of making a rise that is asked for.
const TRIES_PER_WAY: usize = 16;
/// This many are tried in the time of one search state.
const TRIES_PER_STATE: usize = 8;
/// Having twice as many pending adds of one amount left is worth using this much more of the others.
const WORTH_OF_DOUBLE_RESERVE: i64 = 70;
/// The steps of [`fine_log2`] to a doubling.
const LOG_STEPS: u64 = 1 << 12;

/// The reads of one count.
struct Count {
    count: i64,
    reads: Vec<OpId>,
    /// An add that returned before this position is part of the count.
    latest_call: u32,
    /// One that was called after this position is not, since a read of this count or a greater one had returned.
    soonest_deadline: u32,
    /// The most that pending adds can be of the count, if this and every later one is to have room for its ok adds.
    most_pending: i64,
}

/// The pending adds of one amount.
struct Pool {
    amount: i64,
    adds: Vec<Timed>,
}

struct Counter {
    /// Ascending, beginning with the initial count.
    counts: Vec<Count>,
    /// The ok adds in order of their calls, and their amounts.
    adds: Vec<Timed>,
    amounts: Vec<i64>,
    /// The greatest amount first.
    pools: Vec<Pool>,
    /// The ok adds of nothing, which fit anywhere.
    zero_adds: Vec<OpId>,
}

#[derive(Clone)]
struct Node {
    /// How many of the counts have been reached.
    counts_reached: usize,
    cut: Cut,
    /// How many adds of each pool have been used.
    used: Rc<[u32]>,
    /// The sum of their amounts. The beam prefers less, since pending adds can be used at any later time.
    pending_sum: i64,
    /// The sum of amount times deadline over the ok adds that are used. The beam prefers less: the adds that are left
    /// then return later, and so can go in more places.
    weighted_deadlines: i128,
}

/// The adds that lead from one count to the next.
type Rise = SmallVec<[OpId; 4]>;

/// It gives up unless the counter cannot fall.
pub(in crate::check::engine::object) fn start<'a>(Object { hinted, key, ops }: Object<'a>) -> Search<'a, Decision> {
    let initial = hinted.machine(key).initial();
    if !only_grows(initial, ops.iter().map(|&op| hinted.effect(op))) {
        return Box::new(|_| Ok(None));
    }
    let counter = Counter::new(hinted, initial as i64, ops);
    if let Some(read) = counter.read_out_of_order(initial as i64) {
        return Box::new(move |_| Ok(Some(Decision::refuted(read, []))));
    }
    let used = vec![0; counter.pools.len()].into();
    let start = Node { counts_reached: 0, cut: Cut::start(&counter.adds), used, pending_sum: 0, weighted_deadlines: 0 };
    let mut beam = Beam::new(counter, start);
    Box::new(move |budget| {
        Ok(Some(match beam.run(&mut budget.meter())? {
            Ending::Found(goal) => {
                let last = beam.nodes()[goal].clone();
                let (counter, path) = beam.path_to(goal);
                let orders = vec![counter.order(&path.steps(), &last), counter.zero_adds.clone()];
                Decision::Order(parts::merge(hinted.history, orders))
            }
            Ending::Exhausted => Decision::refuted(beam.space.culprit(&beam.nodes()[0]), []),
        }))
    })
}

impl Counter {
    fn new(hinted: &HintedHistory, initial: i64, ops: &[OpId]) -> Counter {
        let (mut reads, mut pending) = (BTreeMap::from([(initial, Vec::new())]), BTreeMap::<i64, Vec<_>>::new());
        let (mut adds, mut amounts, mut zero_adds) = (Vec::new(), Vec::new(), Vec::new());
        for &op in ops {
            let timed = Timed::of(hinted.history, op);
            match hinted.effect(op) {
                Effect::Sees(count) => reads.entry(count as i64).or_default().push(op),
                Effect::Adds(0) if timed.deadline != Op::NEVER => zero_adds.push(op),
                Effect::Adds(amount) if timed.deadline != Op::NEVER => {
                    adds.push(timed);
                    amounts.push(amount);
                }
                Effect::Adds(amount @ 1..) => pending.entry(amount).or_default().push(timed),
                _ => {}
            }
        }
        let (mut counts, mut soonest_deadline) = (Vec::with_capacity(reads.len()), Op::NEVER);
        for (count, reads) in reads.into_iter().rev() {
            let times = || reads.iter().map(|&read| hinted.history.op(read));
            soonest_deadline = times().map(|read| read.ret).fold(soonest_deadline, u32::min);
            let latest_call = times().map(|read| read.call).max().unwrap_or(0);
            counts.push(Count { count, reads, latest_call, soonest_deadline, most_pending: 0 });
        }
        counts.reverse();
        limit_pending_sums(&mut counts, &adds, &amounts);
        let pools = pending.into_iter().rev().map(|(amount, adds)| Pool { amount, adds }).collect();
        Counter { counts, adds, amounts, pools, zero_adds }
    }

    /// A read of less than the initial count, or one that was called after a read of a greater count had returned.
    fn read_out_of_order(&self, initial: i64) -> Option<OpId> {
        if self.counts[0].count < initial {
            return Some(self.counts[0].reads[0]);
        }
        let pair = self.counts.windows(2).find(|pair| pair[0].latest_call > pair[1].soonest_deadline)?;
        pair[0].reads.last().copied()
    }

    /// What the pending adds that `node` has used count against it. A later rise may need a pending add of just one
    /// amount, so it is worth using more in all to leave some of each.
    fn pending_cost(&self, node: &Node) -> i64 {
        let now = self.counts[node.counts_reached - 1].soonest_deadline;
        let mut reserve = 0;
        for (pool, &used) in self.pools.iter().zip(&*node.used) {
            let left = pool.adds.partition_point(|add| add.call < now) as u64 - u64::from(used);
            reserve += fine_log2(left + 1) as i64;
        }
        node.pending_sum.saturating_mul(LOG_STEPS as i64) - WORTH_OF_DOUBLE_RESERVE * reserve
    }

    /// The read to blame if nothing follows `node`. It can be of a later count, whose limit on pending adds applied here.
    fn culprit(&self, node: &Node) -> OpId {
        let ahead = &self.counts[node.counts_reached..];
        let limiting = ahead.iter().take_while(|reached| reached.most_pending == ahead[0].most_pending).last();
        let reads = &limiting.unwrap_or(&ahead[0]).reads;
        reads[reads.len() - 1]
    }

    /// Operations are numbered in order of their calls, and those of one rise or count can go in that order.
    fn order(&self, rises: &[&Rise], last: &Node) -> Vec<OpId> {
        let mut order = Vec::new();
        for (&rise, reached) in rises.iter().zip(&self.counts) {
            let start = order.len();
            order.extend(rise);
            order[start..].sort_unstable();
            order.extend(&reached.reads);
        }
        order.extend(last.cut.left(&self.adds));
        order
    }
}

/// A pending add that is part of one count is part of all later ones, so a later count limits the earlier ones.
fn limit_pending_sums(counts: &mut [Count], adds: &[Timed], amounts: &[i64]) {
    let mut by_deadline: Vec<usize> = (0..adds.len()).collect();
    by_deadline.sort_unstable_by_key(|&add| adds[add].deadline);
    let (mut by_deadline, mut certain) = (by_deadline.into_iter().peekable(), counts[0].count);
    for reached in counts.iter_mut() {
        while let Some(add) = by_deadline.next_if(|&add| adds[add].deadline < reached.latest_call) {
            certain += amounts[add];
        }
        reached.most_pending = reached.count.saturating_sub(certain);
    }
    let mut least = i64::MAX;
    for reached in counts.iter_mut().rev() {
        least = least.min(reached.most_pending);
        reached.most_pending = least;
    }
}

/// Adds of one amount that can be part of the next rise, in the order in which they are to be used.
struct Group {
    amount: i64,
    /// The ok ones.
    adds: SmallVec<[u32; 8]>,
    /// The pool of the pending ones, and how many of them there are.
    pool: Option<usize>,
    pending: i64,
}

/// How many adds to take of each of the first few groups.
#[derive(Clone)]
struct Selection {
    taken: SmallVec<[u32; 12]>,
    /// What is left of the rise, and how much of that may be pending adds.
    missing: i64,
    pending_allowed: i64,
}

impl Counter {
    /// The ok adds that are left and were called in time for the next count, soonest deadline first.
    fn candidates(&self, node: &Node) -> Vec<u32> {
        let called_by = self.counts[node.counts_reached].soonest_deadline;
        let is_in_time = |&add: &u32| self.adds[add as usize].call < called_by;
        let mut adds: Vec<u32> = node.cut.ready.iter().copied().filter(is_in_time).collect();
        adds.extend((node.cut.called..self.adds.len() as u32).take_while(is_in_time));
        adds.sort_by_key(|&add| self.adds[add as usize].deadline);
        adds
    }

    /// What can make up `missing` if the first of `rest` is left for a later rise. That rules out the adds of its amount,
    /// for which it could stand in, and those that are called after it has returned.
    fn groups(&self, node: &Node, rest: &[u32], missing: i64) -> Vec<Group> {
        let mut called_by = self.counts[node.counts_reached].soonest_deadline;
        called_by = rest.first().map_or(called_by, |&left| called_by.min(self.adds[left as usize].deadline));
        let ruled_out = rest.first().map(|&left| self.amounts[left as usize]);
        let is_useful = |amount| amount <= missing && Some(amount) != ruled_out;
        let mut groups = Vec::new();
        for &add in rest {
            let amount = self.amounts[add as usize];
            if is_useful(amount) && self.adds[add as usize].call < called_by {
                Group::of(amount, &mut groups).adds.push(add);
            }
        }
        for (number, pool) in self.pools.iter().enumerate().filter(|(_, pool)| is_useful(pool.amount)) {
            let called = pool.adds.partition_point(|add| add.call < called_by) as i64;
            if called > i64::from(node.used[number]) {
                let group = Group::of(pool.amount, &mut groups);
                (group.pool, group.pending) = (Some(number), called - i64::from(node.used[number]));
            }
        }
        groups
    }

    fn after_rise(&self, node: &Node, urgent: &[u32], groups: &[Group], selection: &Selection) -> (Node, Rise) {
        let (mut next, mut rise) = (Node { counts_reached: node.counts_reached + 1, ..node.clone() }, Rise::new());
        let mut adds: SmallVec<[u32; 16]> = urgent.into();
        for (group, &count) in groups.iter().zip(&selection.taken) {
            adds.extend(group.adds.iter().copied().take(count as usize));
            for _ in group.adds.len()..count as usize {
                let pool = group.pool.expect("only a group with a pool has more than its ok adds");
                rise.push(self.pools[pool].adds[next.used[pool] as usize].op);
                Rc::make_mut(&mut next.used)[pool] += 1;
                next.pending_sum += group.amount;
            }
        }
        for add in adds {
            let timed = self.adds[add as usize];
            next.cut.finish(add, &self.adds);
            next.weighted_deadlines += i128::from(self.amounts[add as usize]) * i128::from(timed.deadline);
            rise.push(timed.op);
        }
        (next, rise)
    }
}

impl Group {
    fn of(amount: i64, groups: &mut Vec<Group>) -> &mut Group {
        let at = groups.iter().position(|group| group.amount == amount).unwrap_or(groups.len());
        if at == groups.len() {
            groups.push(Group { amount, adds: SmallVec::new(), pool: None, pending: 0 });
        }
        &mut groups[at]
    }

    /// Adds to `open` each way to extend `selection` by this group, the one with all its ok adds and no others last.
    fn branch(&self, selection: &Selection, later_sum: i64, open: &mut Vec<Selection>) {
        let ok = self.adds.len() as i64;
        let most =
            (selection.missing / self.amount).min(ok + self.pending.min(selection.pending_allowed / self.amount));
        let least = ((selection.missing - later_sum).max(0) as u64).div_ceil(self.amount as u64) as i64;
        for count in (least.max(ok + 1)..=most).rev().chain(least..=most.min(ok)) {
            let mut next = selection.clone();
            next.taken.push(count as u32);
            next.missing -= count * self.amount;
            next.pending_allowed -= (count - ok).max(0) * self.amount;
            open.push(next);
        }
    }
}

/// Lists the selections from `groups` that make up a rise, and says whether that was done within `most` of them.
fn list_selections(
    groups: &[Group],
    start: Selection,
    most: usize,
    found: &mut Vec<Selection>,
    meter: &mut Meter,
) -> Result<bool, Exhausted> {
    let mut sums_from = vec![0; groups.len() + 1];
    for (at, group) in groups.iter().enumerate().rev() {
        sums_from[at] = sums_from[at + 1] + group.amount * (group.adds.len() as i64 + group.pending);
    }
    let mut open = vec![start];
    for tries in 0..(most + groups.len()).saturating_mul(TRIES_PER_WAY) {
        let Some(selection) = open.pop() else { return Ok(true) };
        meter.spend(u64::from(tries.is_multiple_of(TRIES_PER_STATE)))?;
        if selection.missing > 0 {
            if let Some(group) = groups.get(selection.taken.len()) {
                group.branch(&selection, sums_from[selection.taken.len() + 1], &mut open);
            }
        } else if found.len() < most {
            found.push(selection);
        } else {
            break;
        }
    }
    Ok(false)
}

impl Space for Counter {
    type Node = Node;
    type Step = Rise;

    fn is_goal(&self, node: &Node) -> bool {
        node.counts_reached == self.counts.len()
    }

    /// Takes some of the most urgent adds, as many as fit first, leaves the next, and makes up the rest from the others.
    fn expand(
        &mut self,
        node: &Node,
        _: Path<Rise>,
        layer: &mut Layer<Node, Rise>,
        meter: &mut Meter,
    ) -> Result<(), Exhausted> {
        let (reached, adds) = (&self.counts[node.counts_reached], self.candidates(node));
        let pending_allowed = reached.most_pending.saturating_sub(node.pending_sum);
        if pending_allowed < 0 {
            return Ok(());
        }
        // What is missing after each number of urgent adds.
        let mut missing = vec![reached.count.saturating_sub(self.counts[node.counts_reached.saturating_sub(1)].count)];
        for &add in &adds {
            match missing[missing.len() - 1] - self.amounts[add as usize] {
                ..0 => break,
                left => missing.push(left),
            }
        }
        let required = adds.partition_point(|&add| self.adds[add as usize].deadline < reached.latest_call);
        for urgent in (required..missing.len()).rev() {
            let (groups, mut found) = (self.groups(node, &adds[urgent..], missing[urgent]), Vec::new());
            let start = Selection { taken: SmallVec::new(), missing: missing[urgent], pending_allowed };
            layer.is_complete &= list_selections(&groups, start, layer.width, &mut found, meter)?;
            for selection in &found {
                let (next, rise) = self.after_rise(node, &adds[..urgent], &groups, selection);
                // An add that must be part of the count may not even have been called in time.
                if next.cut.due(&self.adds) > reached.latest_call {
                    layer.push(next, rise);
                }
            }
        }
        Ok(())
    }

    /// All nodes of a layer have added the same sum, so none can have used less of everything, and only equal ones
    /// dominate each other.
    fn rank(&mut self, layer: &mut Layer<Node, Rise>, meter: &mut Meter) -> Result<(), Exhausted> {
        let is_same = |node: &Node, other: &Node| node.cut == other.cut && node.used == other.used;
        layer.rank_by(
            |node| (self.pending_cost(node), node.weighted_deadlines),
            |node| FixedState::default().hash_one(&node.cut),
            is_same,
            meter,
        )
    }

    fn node_bytes(&self, node: &Node) -> usize {
        size_of_val(&*node.used) + size_of_val(&*node.cut.ready)
    }
}

/// The logarithm, interpolated between powers of two. It uses no floating point, so it is the same on every machine.
fn fine_log2(number: u64) -> u64 {
    let whole = number.ilog2();
    u64::from(whole) * LOG_STEPS + ((number * LOG_STEPS) >> whole) - LOG_STEPS
}
