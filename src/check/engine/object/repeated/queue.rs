//! Queues whose values repeat. Elements leave in the order in which they entered, so this search chooses each enqueue
//! together with its dequeue.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use crate::check::engine::object::Decision;
use crate::check::model::{HintedHistory, Role};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::{History, Op, OpId};
use crate::kernel::value::Value;

/// An enqueue and its dequeue, or an empty dequeue twice.
type Pair = [OpId; 2];

struct Search<'a> {
    bound: &'a HintedHistory<'a>,
    history: &'a History,
    /// The ok enqueues and dequeues that are left. An empty dequeue is among both.
    left: [BTreeSet<OpId>; 2],
    /// Pending enqueues by value, and pending dequeues under no value, with how many have been used.
    pools: Vec<(Option<Value>, Vec<OpId>, usize)>,
}

pub(super) fn decide(bound: &HintedHistory, ops: &[OpId], meter: &mut Meter) -> Result<Decision, Exhausted> {
    let history = bound.history;
    let (mut search, mut numbers) =
        (Search { bound, history, left: Default::default(), pools: Vec::new() }, HashMap::default());
    for &op in ops {
        match (bound.role(op), history.op(op).is_ok()) {
            (Role::Put(..), true) => drop(search.left[0].insert(op)),
            (Role::Take(..), _) => drop(search.left[1].insert(op)),
            (Role::TakeNothing, _) => search.left.iter_mut().for_each(|side| _ = side.insert(op)),
            _ => {
                let value = search.value(op);
                let pool = *numbers.entry(value).or_insert_with(|| {
                    search.pools.push((value, Vec::new(), 0));
                    search.pools.len() - 1
                });
                search.pools[pool].1.push(op);
            }
        }
    }
    search.run(meter)
}

impl Search<'_> {
    fn value(&self, op: OpId) -> Option<Value> {
        if let Role::Put(value, _) | Role::Take(value, _) = self.bound.role(op) { Some(value) } else { None }
    }

    /// The operations of one side that no other of that side precedes, soonest deadline first.
    fn ready(&self, side: usize) -> Vec<OpId> {
        let mut soonest = Op::NEVER;
        let unpreceded = |&op: &OpId| {
            soonest = soonest.min(self.history.op(op).ret);
            self.history.op(op).call < soonest
        };
        let mut ready: Vec<_> = self.left[side].iter().copied().take_while(unpreceded).collect();
        ready.sort_unstable_by_key(|&op| self.history.op(op).ret);
        ready
    }

    /// What can come next, best last. Of operations with one value, the one due soonest can stand in for the others.
    fn choices(&self, [puts, takes]: &[Vec<OpId>; 2], settled: u32) -> Vec<Pair> {
        let due = |ready: &[OpId]| ready.first().map_or(Op::NEVER, |&op| self.history.op(op).ret);
        // An element cannot enter after a dequeue that must come later has returned.
        let (put_by, take_by) = (due(puts).min(due(takes)), due(takes));
        let in_time = |op: OpId, deadline| Some(op).filter(|&op| self.history.op(op).call < deadline);
        let pending = |value, deadline| {
            self.pools
                .iter()
                .find(|pool| pool.0 == value)
                .and_then(|(_, ops, used)| in_time(*ops.get(*used)?, deadline))
        };
        let first = |ready: &[OpId], value, deadline| {
            ready.iter().filter(|&&op| self.value(op) == value).find_map(|&op| in_time(op, deadline))
        };
        // An empty dequeue that fits now holds up nothing.
        if let Some(empty) = first(takes, None, put_by).filter(|_| settled < put_by) {
            return vec![[empty; 2]];
        }
        let mut choices = Vec::new();
        for value in puts.iter().chain(takes).filter_map(|&op| self.value(op)).map(Some) {
            let put = first(puts, value, put_by).or_else(|| pending(value, put_by));
            // A dequeue that was called earlier is worth trying too, if the late call could hold up an empty one.
            let mut last_call = Op::NEVER;
            let named = takes.iter().copied().filter(|&take| {
                let call = self.history.op(take).call;
                let is_better = self.value(take) == value && call < last_call.min(take_by) && last_call > put_by;
                last_call = if is_better { call } else { last_call };
                is_better
            });
            let blind = pending(None, take_by).filter(|_| put.is_some_and(|put| self.history.op(put).is_ok()));
            choices.extend(named.chain(blind).filter_map(|take| Some([put?, take])));
        }
        let slack = |pair: &Pair| {
            let [put, take] = pair.map(|op| self.history.op(op).deadline());
            std::cmp::Reverse((u64::from(put.saturating_sub(due(puts))) + u64::from(take - take_by), *pair))
        };
        choices.sort_unstable_by_key(slack);
        choices.dedup();
        choices
    }

    fn take(&mut self, pair: Pair, taken: bool) {
        for (side, op) in pair.into_iter().enumerate() {
            let value = self.value(op);
            if self.history.op(op).is_ok() {
                let _ = if taken { self.left[side].remove(&op) } else { self.left[side].insert(op) };
            } else if let Some((.., used)) = self.pools.iter_mut().find(|pool| pool.0 == value) {
                *used = if taken { *used + 1 } else { *used - 1 };
            }
        }
    }

    fn run(&mut self, meter: &mut Meter) -> Result<Decision, Exhausted> {
        // Each pair that was chosen, with the latest call of a dequeue so far and the choices that remain.
        let mut path: Vec<(Pair, u32, Vec<Pair>)> = Vec::new();
        let (mut seen, mut bytes, mut furthest) = (HashSet::<Box<[u32]>>::default(), 0, (0, 0));
        while !self.left[1].is_empty() {
            let ready = [self.ready(0), self.ready(1)];
            furthest = furthest.max((self.history.op(ready[1][0]).ret, ready[1][0]));
            // The queue cannot be found empty until every earlier dequeue has been called.
            let is_binding = |&call: &u32| ready[0].first().is_some_and(|&put| call > self.history.op(put).ret);
            let settled = path.last().map(|step| step.1).filter(is_binding).unwrap_or(0);
            let point = ready
                .concat()
                .into_iter()
                .chain([settled])
                .chain(self.pools.iter().map(|pool| pool.2 as u32))
                .collect::<Box<_>>();
            meter.spend(1 + point.len() as u64 / 4)?;
            bytes += 4 * point.len() + 48;
            meter.hold(bytes)?;
            let mut choices = if seen.insert(point) { self.choices(&ready, settled) } else { Vec::new() };
            let pair = loop {
                if let Some(pair) = choices.pop() {
                    break pair;
                }
                let Some((undone, _, others)) = path.pop() else {
                    return Ok(Decision::refuted(furthest.1, []));
                };
                self.take(undone, false);
                choices = others;
            };
            self.take(pair, true);
            path.push((pair, path.last().map_or(0, |step| step.1).max(self.history.op(pair[1]).call), choices));
        }
        // An operation can take effect at the latest call among itself and those that must come before it.
        let (mut put_at, mut take_at, mut order) = (0, 0, Vec::new());
        for ([put, take], ..) in path {
            put_at = if put == take { take_at.max(take) } else { put_at.max(put) };
            take_at = take_at.max(take).max(put_at);
            order.extend([(put_at, put), (take_at, take)].into_iter().skip(usize::from(put == take)));
        }
        order.extend(self.left[0].iter().map(|&put| (put_at.max(put), put)));
        order.sort_by_key(|step| step.0);
        Ok(Decision::Order(order.into_iter().map(|step| step.1).collect()))
    }
}
