//! Stacks whose values repeat: a beam over the operations that are done, each choice of them with every stack that
//! they can leave. The order of two pushes then costs no width.

use std::cmp::Reverse;

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::stack_sets::{EMPTY_STACK, Set, Sets};
use crate::check::engine::object::Decision;
use crate::check::model::{HintedHistory, Role};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::{Op, OpId};
use crate::kernel::value::Value;

/// The beam's usual width, which is also how many levels it goes back.
const NARROW: usize = 16;

/// The pool of pending pops.
const POPS: usize = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Act {
    Push,
    Peek,
    Pop,
}

/// An ok operation. One that found nothing is a pop of [`Value::ABSENT`].
#[derive(Clone, Copy)]
struct Item {
    op: OpId,
    call: u32,
    deadline: u32,
    act: Act,
    element: Value,
}

/// Which operations are done.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Progress {
    /// The items that can come next, soonest deadline first. All others before `called` are done.
    ready: SmallVec<[u32; 12]>,
    called: u32,
    /// An index into [`Search::usages`].
    usage: u32,
}

/// A way into a cut: from which of the level before, and by which item.
///
/// A pending operation can wait until just before the pop that needs it. So before that comes one pending push or
/// some pending pops, which are the next `spent` operations of a pool.
#[derive(Clone, Copy)]
struct Way {
    from: u32,
    item: u32,
    pool: u32,
    spent: u32,
}

/// The stacks that a cut can leave, and the ways into it.
struct Outcome {
    stacks: Set,
    ways: SmallVec<[Way; 2]>,
}

/// A cut with each way into it, and the stacks that that leaves.
type Reached = (Progress, SmallVec<[(Way, Set); 4]>);

struct Search {
    items: Vec<Item>,
    /// The calls and numbers of the pending pops, and of the pending pushes of each element.
    pools: Vec<Vec<(u32, OpId)>>,
    pool_of: HashMap<Value, usize>,
    /// How many operations of each pool have been used, and how many in all.
    usages: Vec<(Vec<u32>, u32)>,
    usage_numbers: HashMap<Vec<u32>, u32>,
    sets: Sets,
    /// By the number of items that are done.
    levels: Vec<Vec<(Progress, Outcome)>>,
}

pub(super) fn decide(
    hinted: &HintedHistory,
    initial: &[Value],
    ops: &[OpId],
    meter: &mut Meter,
) -> Result<Decision, Exhausted> {
    let (mut items, mut pools, mut pool_of) =
        (Vec::new(), vec![Vec::new()], HashMap::from_iter([(Value::ABSENT, POPS)]));
    for (&id, op) in ops.iter().map(|id| (id, hinted.history.op(*id))) {
        let (act, element) = match hinted.role(id) {
            Role::Put(element, _) => (Act::Push, element),
            Role::About(element) => (Act::Peek, element),
            Role::Take(element, _) => (Act::Pop, element),
            _ => (Act::Pop, Value::ABSENT),
        };
        if op.is_ok() {
            items.push(Item { op: id, call: op.call, deadline: op.ret, act, element });
        } else {
            let pool = *pool_of.entry(element).or_insert(pools.len());
            pools.resize(pools.len().max(pool + 1), Vec::new());
            pools[pool].push((op.call, id));
        }
    }
    let (usages, usage_numbers) = (vec![(vec![0; pools.len()], 0)], HashMap::default());
    let mut search = Search { items, pools, pool_of, usages, usage_numbers, sets: Sets::new(), levels: Vec::new() };
    let mut start = Progress { ready: SmallVec::new(), called: 0, usage: 0 };
    search.admit(&mut start);
    let stacks = initial.iter().fold(EMPTY_STACK, |stack, &element| search.sets.push(stack, element));
    search.levels.push(vec![(start, Outcome { stacks, ways: SmallVec::new() })]);
    search.run(meter)
}

impl Search {
    fn due(&self, cut: &Progress) -> u32 {
        cut.ready.first().map_or(Op::NEVER, |&item| self.items[item as usize].deadline)
    }

    fn admit(&self, cut: &mut Progress) {
        while let Some(next) = self.items.get(cut.called as usize).filter(|next| next.call < self.due(cut)) {
            let at = cut.ready.partition_point(|&item| self.items[item as usize].deadline < next.deadline);
            cut.ready.insert(at, cut.called);
            cut.called += 1;
        }
    }

    /// Where the beam dies it goes back and tries again wider. If it was never cut, its death is a refutation.
    fn run(&mut self, meter: &mut Meter) -> Result<Decision, Exhausted> {
        let (mut widenings, mut hardest, mut whole_levels, mut held) = (0, 0, 1, 1);
        while self.levels.len() <= self.items.len() {
            let (depth, width, size) = (self.levels.len(), NARROW << widenings.min(40), self.sets.size());
            let (reached, is_whole) = self.reach(width / 4, meter)?;
            if reached.is_empty() && is_whole && whole_levels == depth {
                let due = self.levels[depth - 1][0].0.ready[0];
                return Ok(Decision::refuted(self.items[due as usize].op, []));
            } else if reached.is_empty() {
                (widenings, hardest) = (widenings + 1, hardest.max(depth));
                let kept = depth.saturating_sub(2 * width).max(whole_levels);
                held -= self.levels.drain(kept..).map(|level| level.len()).sum::<usize>();
                continue;
            }
            whole_levels += usize::from(whole_levels == depth && is_whole && reached.len() <= width);
            widenings = if depth > hardest + NARROW { 0 } else { widenings };
            held += reached.len().min(width);
            self.keep_best(reached, width);
            meter.spend((self.sets.size() - size) as u64)?;
            let usages = self.usages.len() * 8 * (self.pools.len() + 8);
            meter.hold(64 * self.sets.size() + held * size_of::<(Progress, Outcome)>() + usages)?;
        }
        Ok(Decision::Order(self.order()))
    }

    /// The cuts with one more item done, after at most `deepest` pending pops, and whether no more could be used.
    fn reach(&mut self, deepest: usize, meter: &mut Meter) -> Result<(Vec<Reached>, bool), Exhausted> {
        let (mut reached, mut places, mut is_whole) = (Vec::<Reached>::new(), HashMap::default(), true);
        let level = self.levels.pop().expect("the first level stays");
        for ((cut, outcome), from) in level.iter().zip(0..) {
            meter.spend(cut.ready.len() as u64)?;
            is_whole &= self.available(cut, POPS) <= deepest;
            for (at, &number) in cut.ready.iter().enumerate() {
                // Of identical operations, the one due soonest can stand in for the others.
                let kind = |&item: &u32| (self.items[item as usize].act, self.items[item as usize].element);
                if cut.ready[..at].iter().any(|other| kind(other) == kind(&number)) {
                    continue;
                }
                for (pool, spent, stacks) in self.outcomes(cut, outcome.stacks, self.items[number as usize], deepest) {
                    let mut next = Progress { usage: self.spend(cut.usage, pool, spent), ..cut.clone() };
                    next.ready.remove(at);
                    self.admit(&mut next);
                    let place = *places.entry(next).or_insert_with_key(|next| {
                        reached.push((next.clone(), SmallVec::new()));
                        reached.len() - 1
                    });
                    reached[place].1.push((Way { from, item: number, pool: pool as u32, spent }, stacks));
                }
            }
        }
        self.levels.push(level);
        Ok((reached, is_whole))
    }

    /// Makes a level of the `width` cuts that leave most open. Those that have spent more get an ever smaller share.
    fn keep_best(&mut self, mut reached: Vec<Reached>, width: usize) {
        let cost = |cut: &Progress| self.usages[cut.usage as usize].1;
        reached.sort_by_cached_key(|(cut, _)| (cost(cut), Reverse(cut.ready.len()), Reverse(self.due(cut))));
        let (least, mut group, mut rank) = (cost(&reached[0].0), 0, 0u64);
        reached.sort_by_cached_key(|(cut, _)| {
            rank = if std::mem::replace(&mut group, cost(cut)) == cost(cut) { rank + 1 } else { 1 };
            rank << (cost(cut) - least).min(30)
        });
        let outcome = |(cut, ways): Reached| {
            let stacks = ways.iter().map(|way| way.1).reduce(|a, b| self.sets.union(a, b)).expect("a cut has a way in");
            (cut, Outcome { stacks, ways: ways.iter().map(|way| way.0).collect() })
        };
        let level = reached.drain(..).take(width).map(outcome).collect();
        self.levels.push(level);
    }

    fn unused(&self, cut: &Progress, pool: usize) -> &[(u32, OpId)] {
        &self.pools[pool][self.usages[cut.usage as usize].0[pool] as usize..]
    }

    /// How many operations of `pool` have been called and not used.
    fn available(&self, cut: &Progress, pool: usize) -> usize {
        self.unused(cut, pool).partition_point(|op| op.0 < self.due(cut))
    }

    fn spend(&mut self, usage: u32, pool: usize, spent: u32) -> u32 {
        if spent == 0 {
            return usage;
        }
        let (mut used, cost) = self.usages[usage as usize].clone();
        used[pool] += spent;
        *self.usage_numbers.entry(used).or_insert_with_key(|used| {
            self.usages.push((used.clone(), cost + spent));
            self.usages.len() as u32 - 1
        })
    }

    /// The stacks that `item` can leave, each with a pool and how many of its operations that takes.
    fn outcomes(
        &mut self,
        cut: &Progress,
        mut stacks: Set,
        item: Item,
        deepest: usize,
    ) -> SmallVec<[(usize, u32, Set); 4]> {
        if item.act == Act::Push {
            return smallvec![(POPS, 0, self.sets.push(stacks, item.element))];
        }
        let pushed = self.pool_of.get(&item.element).filter(|&&pool| pool != POPS && self.available(cut, pool) > 0);
        let mut outcomes = SmallVec::<[_; 4]>::from_iter(pushed.map(|&pool| (pool, 1, stacks)));
        for spent in 0..=self.available(cut, POPS).min(deepest) as u32 {
            let Some(left) = (if spent == 0 { Some(stacks) } else { self.sets.pop_any(stacks) }) else { break };
            outcomes.extend(self.sets.pop(left, item.element).map(|left| (POPS, spent, left)));
            stacks = left;
        }
        // A peek is a pop that puts its element back.
        if item.act == Act::Peek {
            for (.., left) in &mut outcomes {
                *left = self.sets.push(*left, item.element);
            }
        }
        outcomes
    }

    /// Follows one stack back from the end.
    fn order(&mut self) -> Vec<OpId> {
        let (mut order, mut at) = (Vec::new(), 0);
        let mut level = self.levels.pop().expect("the first level stays");
        let mut stack = self.sets.any_one(level[0].1.stacks);
        while let Some(earlier) = self.levels.pop() {
            let step = |way: &Way| Some((*way, self.undo(*way, stack, earlier[way.from as usize].1.stacks)?));
            let (way, before) = level[at].1.ways.iter().find_map(step).expect("each stack of a cut came by some way");
            order.push(self.items[way.item as usize].op);
            order.extend(
                self.unused(&earlier[way.from as usize].0, way.pool as usize)[..way.spent as usize]
                    .iter()
                    .rev()
                    .map(|op| op.1),
            );
            (level, at, stack) = (earlier, way.from as usize, before);
        }
        order.reverse();
        order
    }

    /// One of the stacks `among` from which `way` leads to the one `stack`.
    fn undo(&mut self, way: Way, stack: Set, among: Set) -> Option<Set> {
        let item = self.items[way.item as usize];
        let beneath = if item.act == Act::Pop { stack } else { self.sets.pop(stack, item.element)? };
        if item.act == Act::Push || way.pool as usize != POPS {
            return self.sets.bury(beneath, 0, among);
        } else if item.element == Value::ABSENT && beneath != EMPTY_STACK {
            return None;
        }
        let stack = if item.element == Value::ABSENT { beneath } else { self.sets.push(beneath, item.element) };
        self.sets.bury(stack, way.spent, among)
    }
}
