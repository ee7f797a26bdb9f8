//! Linearizability of a counter that only grows.
//!
//! Its reads are in the order of their counts, which form a staircase. All that is left to find is which adds make up
//! each rise. Of adds of one amount, the one due soonest can go first, and an ok one before a pending one.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::rc::Rc;

use smallvec::SmallVec;

use super::cut::{Cut, Timed};
use super::layers::{self, Ending, Layered};
use super::{Decision, Object, parts};
use crate::check::model::{Effect, HintedHistory, only_grows};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::{Op, OpId};

/// How many partial sums are tried for each way of making a rise that is asked for.
const TRIES_PER_WAY: usize = 16;
/// This many are tried in the time of one search state.
const TRIES_PER_STATE: usize = 8;
/// How much more it is worth borrowing to have twice as many pending adds of one amount left.
const RESERVE_WORTH: i64 = 70;
const LOG_STEPS: u64 = 1 << 12;

/// The reads of one count.
struct Stair {
    count: i64,
    reads: Vec<OpId>,
    /// An add that returned before this position is part of the count.
    latest_call: u32,
    /// One that was called after this position is not, since a read of this count or a greater one had returned.
    soonest_deadline: u32,
    /// The most that pending adds can be of the count, if this and every later one is to have room for its ok adds.
    most_borrowed: i64,
}

/// The pending adds of one amount.
struct Pool {
    amount: i64,
    adds: Vec<Timed>,
}

struct Staircase {
    /// By count, beginning with the initial one.
    stairs: Vec<Stair>,
    /// The ok adds in order of their calls, and their amounts.
    adds: Vec<Timed>,
    amounts: Vec<i64>,
    /// The greatest amount first.
    pools: Vec<Pool>,
    /// The ok adds of nothing, which fit anywhere.
    idle: Vec<OpId>,
}

#[derive(Clone)]
struct Node {
    /// How many stairs have been climbed.
    climbed: usize,
    cut: Cut,
    /// How many adds of each pool have been used.
    used: Rc<[u32]>,
    /// The sum of those.
    borrowed: i64,
    /// The less it is, the later the ok adds that are left are due.
    haste: i128,
}

/// The adds that lead to one stair.
type Rise = SmallVec<[OpId; 4]>;

/// `None` unless the object is a counter that cannot fall.
pub(super) fn decide(Object { hinted, key, ops }: Object, meter: &mut Meter) -> Result<Option<Decision>, Exhausted> {
    if !hinted.counts || !only_grows(hinted.machine(key).initial(), ops.iter().map(|&op| hinted.effect(op))) {
        return Ok(None);
    }
    let initial = hinted.machine(key).initial() as i64;
    let staircase = Staircase::new(hinted, initial, ops);
    if let Some(stair) = staircase.stairs.iter().find(|stair| stair.count < initial) {
        return Ok(Some(Decision::refuted(stair.reads[0], [])));
    }
    // A read that was called after one of a greater count had returned.
    for pair in staircase.stairs.windows(2) {
        if pair[0].latest_call > pair[1].soonest_deadline {
            return Ok(Some(Decision::refuted(pair[0].reads[pair[0].reads.len() - 1], [])));
        }
    }
    let used = vec![0; staircase.pools.len()].into();
    let start = Node { climbed: 0, cut: Cut::start(&staircase.adds), used, borrowed: 0, haste: 0 };
    Ok(Some(match layers::search(&staircase, start, meter)? {
        Ending::Through(rises, last) => {
            Decision::Order(parts::merge(hinted.history, vec![staircase.order(&rises, &last), staircase.idle]))
        }
        Ending::Dead(nodes) => {
            // The stair that the adds overshoot may be a later one, whose limit on borrowing was felt here.
            let ahead = &staircase.stairs[nodes[0].climbed..];
            let limiting = ahead.iter().take_while(|stair| stair.most_borrowed == ahead[0].most_borrowed).last();
            let reads = &limiting.unwrap_or(&ahead[0]).reads;
            Decision::refuted(reads[reads.len() - 1], [])
        }
    }))
}

impl Staircase {
    fn new(hinted: &HintedHistory, initial: i64, ops: &[OpId]) -> Staircase {
        let (mut reads, mut pending) = (BTreeMap::from([(initial, Vec::new())]), BTreeMap::<i64, Vec<_>>::new());
        let (mut adds, mut amounts, mut idle) = (Vec::new(), Vec::new(), Vec::new());
        for &op in ops {
            let timed = Timed::of(hinted.history, op);
            match hinted.effect(op) {
                Effect::Sees(count) => reads.entry(count as i64).or_default().push(op),
                Effect::Adds(0) if timed.deadline != Op::NEVER => idle.push(op),
                Effect::Adds(amount) if timed.deadline != Op::NEVER => {
                    adds.push(timed);
                    amounts.push(amount);
                }
                Effect::Adds(amount @ 1..) => pending.entry(amount).or_default().push(timed),
                _ => {}
            }
        }
        let (mut stairs, mut soonest_deadline) = (Vec::with_capacity(reads.len()), Op::NEVER);
        for (count, reads) in reads.into_iter().rev() {
            let times = || reads.iter().map(|&read| hinted.history.op(read));
            soonest_deadline = times().map(|read| read.ret).fold(soonest_deadline, u32::min);
            let latest_call = times().map(|read| read.call).max().unwrap_or(0);
            stairs.push(Stair { count, reads, latest_call, soonest_deadline, most_borrowed: 0 });
        }
        stairs.reverse();
        limit_borrowing(&mut stairs, &adds, &amounts);
        let pools = pending.into_iter().rev().map(|(amount, adds)| Pool { amount, adds }).collect();
        Staircase { stairs, adds, amounts, pools, idle }
    }

    /// Operations are numbered in order of their calls, and those of one rise or stair can go in that order.
    fn order(&self, rises: &[Rise], last: &Node) -> Vec<OpId> {
        let mut order = Vec::new();
        for (rise, stair) in rises.iter().zip(&self.stairs) {
            let start = order.len();
            order.extend(rise);
            order[start..].sort_unstable();
            order.extend(&stair.reads);
        }
        order.extend(last.cut.left(&self.adds));
        order
    }
}

/// What has been borrowed from pending adds stays borrowed, so a later stair limits the earlier ones.
fn limit_borrowing(stairs: &mut [Stair], adds: &[Timed], amounts: &[i64]) {
    let mut by_deadline: Vec<usize> = (0..adds.len()).collect();
    by_deadline.sort_unstable_by_key(|&add| adds[add].deadline);
    let (mut by_deadline, mut certain) = (by_deadline.into_iter().peekable(), stairs[0].count);
    for stair in stairs.iter_mut() {
        while let Some(add) = by_deadline.next_if(|&add| adds[add].deadline < stair.latest_call) {
            certain += amounts[add];
        }
        stair.most_borrowed = stair.count.saturating_sub(certain);
    }
    let mut least = i64::MAX;
    for stair in stairs.iter_mut().rev() {
        least = least.min(stair.most_borrowed);
        stair.most_borrowed = least;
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
struct Mix {
    counts: SmallVec<[u32; 12]>,
    /// What is left of the rise, and how much of that may be pending adds.
    missing: i64,
    credit: i64,
}

impl Staircase {
    /// The ok adds that are left and were called in time for the next stair, soonest deadline first.
    fn candidates(&self, node: &Node) -> Vec<u32> {
        let called_by = self.stairs[node.climbed].soonest_deadline;
        let is_in_time = |&add: &u32| self.adds[add as usize].call < called_by;
        let mut adds: Vec<u32> = node.cut.ready.iter().copied().filter(is_in_time).collect();
        adds.extend((node.cut.called..self.adds.len() as u32).take_while(is_in_time));
        adds.sort_by_key(|&add| self.adds[add as usize].deadline);
        adds
    }

    /// What can make up `missing` if the first of `rest` is left for a later rise. That rules out the adds of its amount,
    /// for which it could stand in, and those that are called after it has returned.
    fn groups(&self, node: &Node, rest: &[u32], missing: i64) -> Vec<Group> {
        let mut called_by = self.stairs[node.climbed].soonest_deadline;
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

    fn climb(&self, node: &Node, urgent: &[u32], groups: &[Group], mix: &Mix) -> (Node, Rise) {
        let (mut next, mut rise) = (Node { climbed: node.climbed + 1, ..node.clone() }, Rise::new());
        let mut adds: SmallVec<[u32; 16]> = urgent.into();
        for (group, &count) in groups.iter().zip(&mix.counts) {
            adds.extend(group.adds.iter().copied().take(count as usize));
            for _ in group.adds.len()..count as usize {
                let pool = group.pool.expect("only a group with a pool has more than its ok adds");
                rise.push(self.pools[pool].adds[next.used[pool] as usize].op);
                Rc::make_mut(&mut next.used)[pool] += 1;
                next.borrowed += group.amount;
            }
        }
        for add in adds {
            let timed = self.adds[add as usize];
            next.cut.finish(add, &self.adds);
            next.haste += i128::from(self.amounts[add as usize]) * i128::from(timed.deadline);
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

    /// Adds to `open` each way to extend `mix` by this group, the one with all its ok adds and no others last.
    fn branch(&self, mix: &Mix, later_supply: i64, open: &mut Vec<Mix>) {
        let ok = self.adds.len() as i64;
        let most = (mix.missing / self.amount).min(ok + self.pending.min(mix.credit / self.amount));
        let least = ((mix.missing - later_supply).max(0) as u64).div_ceil(self.amount as u64) as i64;
        for count in (least.max(ok + 1)..=most).rev().chain(least..=most.min(ok)) {
            let mut next = mix.clone();
            next.counts.push(count as u32);
            next.missing -= count * self.amount;
            next.credit -= (count - ok).max(0) * self.amount;
            open.push(next);
        }
    }
}

/// Lists the mixes of `groups` that make up a rise, and says whether that was done within `most` of them.
fn mixes(
    groups: &[Group],
    start: Mix,
    most: usize,
    found: &mut Vec<Mix>,
    meter: &mut Meter,
) -> Result<bool, Exhausted> {
    let mut supplies = vec![0; groups.len() + 1];
    for (at, group) in groups.iter().enumerate().rev() {
        supplies[at] = supplies[at + 1] + group.amount * (group.adds.len() as i64 + group.pending);
    }
    let mut open = vec![start];
    for tries in 0..(most + groups.len()).saturating_mul(TRIES_PER_WAY) {
        let Some(mix) = open.pop() else { return Ok(true) };
        meter.spend(u64::from(tries.is_multiple_of(TRIES_PER_STATE)))?;
        if mix.missing > 0 {
            if let Some(group) = groups.get(mix.counts.len()) {
                group.branch(&mix, supplies[mix.counts.len() + 1], &mut open);
            }
        } else if found.len() < most {
            found.push(mix);
        } else {
            break;
        }
    }
    Ok(false)
}

impl Layered for Staircase {
    type Node = Node;
    type Step = Rise;

    fn is_final(&self, node: &Node) -> bool {
        node.climbed == self.stairs.len()
    }

    /// Takes some of the most urgent adds, as many as fit first, leaves the next, and makes up the rest from the others.
    fn expand(
        &self,
        node: &Node,
        width: usize,
        next: &mut Vec<(Node, Rise)>,
        meter: &mut Meter,
    ) -> Result<bool, Exhausted> {
        let (stair, adds) = (&self.stairs[node.climbed], self.candidates(node));
        let credit = stair.most_borrowed.saturating_sub(node.borrowed);
        if credit < 0 {
            return Ok(true);
        }
        // What is missing after each number of urgent adds.
        let mut missing = vec![stair.count.saturating_sub(self.stairs[node.climbed.saturating_sub(1)].count)];
        for &add in &adds {
            match missing[missing.len() - 1] - self.amounts[add as usize] {
                ..0 => break,
                left => missing.push(left),
            }
        }
        let required = adds.partition_point(|&add| self.adds[add as usize].deadline < stair.latest_call);
        let mut is_whole = true;
        for urgent in (required..missing.len()).rev() {
            let (groups, mut found) = (self.groups(node, &adds[urgent..], missing[urgent]), Vec::new());
            let start = Mix { counts: SmallVec::new(), missing: missing[urgent], credit };
            is_whole &= mixes(&groups, start, width, &mut found, meter)?;
            let climbed = found.iter().map(|mix| self.climb(node, &adds[..urgent], &groups, mix));
            // An add that must count may not even have been called in time.
            next.extend(climbed.filter(|(after, _)| after.cut.due(&self.adds) > stair.latest_call));
        }
        Ok(is_whole)
    }

    fn position(node: &Node) -> impl Hash {
        &node.cut
    }

    /// All nodes of a layer have added the same sum, so none can have used less of everything.
    fn covers(node: &Node, other: &Node) -> bool {
        node.cut == other.cut && node.used == other.used
    }

    /// A rise may need a pending add of just one amount, so it is worth borrowing more to leave some of each.
    fn rank(&self, node: &Node) -> impl Ord {
        let now = self.stairs[node.climbed - 1].soonest_deadline;
        let mut reserve = 0;
        for (pool, &used) in self.pools.iter().zip(&*node.used) {
            let left = pool.adds.partition_point(|add| add.call < now) as u64 - u64::from(used);
            reserve += fine_log2(left + 1);
        }
        (node.borrowed.saturating_mul(LOG_STEPS as i64) - RESERVE_WORTH * reserve as i64, node.haste)
    }

    fn heap_bytes(node: &Node) -> usize {
        size_of_val(&*node.used) + size_of_val(&*node.cut.ready)
    }
}

/// The logarithm in steps of [`LOG_STEPS`] to a doubling, drawn straight between powers of two. It uses no floating
/// point, so it is the same on every machine.
fn fine_log2(number: u64) -> u64 {
    let whole = number.ilog2();
    u64::from(whole) * LOG_STEPS + ((number * LOG_STEPS) >> whole) - LOG_STEPS
}
