//! Linearizability of a stack whose values repeat.
//!
//! A node is a set of operations that have taken effect, with *every* stack that some order of them can leave. For
//! example, after concurrent `push 1` and `push 2` there is one node, with the stacks `[1 2]` and `[2 1]`. A later
//! `pop → 1` keeps only the second. So the order of two pushes takes no room in the beam. [`super::stack_sets`] stores
//! the sets compactly.
//!
//! A pending operation can wait until just before the pop that needs it. So each step is one ok operation, after
//! either one pending push of the value that it pops, or some pending pops.

use std::cmp::Reverse;

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::stack_sets::{EMPTY_STACK, Set, Sets};
use crate::check::engine::beam::{Beam, Candidate, Ending, Layer, LinkId, Path, Space};
use crate::check::engine::object::cut::{Cut, Timed};
use crate::check::engine::object::{Decision, Object};
use crate::check::engine::schedule::Search;
use crate::check::model::Role;
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// The pool of pending pops.
const POPS: usize = 0;
/// A step may use one pending pop for each this many places in the beam.
const WIDTH_PER_PENDING_POP: usize = 4;
/// Roughly the memory of one set of stacks.
const BYTES_PER_SET: usize = 64;

/// A pop that found nothing is a pop of [`Value::ABSENT`].
#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Push(Value),
    Peek(Value),
    Pop(Value),
}

/// How many operations of each pool have been used, and how many in all.
struct Usage {
    by_pool: Vec<u32>,
    total: u32,
}

#[derive(Clone)]
struct Node {
    cut: Cut,
    /// An index into [`Stack::usages`].
    usage: u32,
    stacks: Set,
}

/// The next `count` operations of a pool.
#[derive(Clone, Copy)]
struct Pending {
    pool: u32,
    count: u32,
}

/// One way into a node.
#[derive(Clone, Copy)]
struct Edge {
    /// The node that it comes from, with that node's usage and stacks.
    from: LinkId,
    usage: u32,
    stacks: Set,
    pending: Pending,
    /// The index of the ok operation.
    index: u32,
}

type Edges = SmallVec<[Edge; 2]>;

struct Stack {
    /// The ok operations, in order of their calls.
    times: Vec<Timed>,
    actions: Vec<Action>,
    /// The pending pops, and the pending pushes of each value.
    pools: Vec<Vec<Timed>>,
    pool_of: HashMap<Value, usize>,
    usages: Vec<Usage>,
    usage_numbers: HashMap<Vec<u32>, u32>,
    sets: Sets,
    /// The size of `sets` when the meter was last charged for it.
    charged_sets: usize,
}

pub(in crate::check::engine::object) fn start<'a>(object: Object<'a>) -> Search<'a, Decision> {
    let Some(initial) = super::initial_elements(object) else { return Box::new(|_| Ok(None)) };
    let mut stack = Stack::new(object);
    let stacks = initial.iter().fold(EMPTY_STACK, |below, &element| stack.sets.push(below, element));
    let start = Node { cut: Cut::start(&stack.times), usage: 0, stacks };
    let mut beam = Beam::new(stack, start);
    Box::new(move |budget| {
        Ok(Some(match beam.run(&mut budget.meter())? {
            Ending::Found(goal) => {
                let stacks = beam.nodes()[goal].stacks;
                let (stack, path) = beam.path_to(goal);
                Decision::Order(stack.order(stacks, path))
            }
            Ending::Exhausted => Decision::refuted(beam.space.times[beam.nodes()[0].cut.ready[0] as usize].op, []),
        }))
    })
}

impl Stack {
    fn new(Object { hinted, ops, .. }: Object) -> Stack {
        let (mut times, mut actions) = (Vec::new(), Vec::new());
        let (mut pools, mut pool_of) = (vec![Vec::new()], HashMap::default());
        for &op in ops {
            let timed = Timed::of(hinted.history, op);
            let action = match hinted.role(op) {
                Role::Put(element, _) => Action::Push(element),
                Role::About(element) => Action::Peek(element),
                Role::Take(element, _) => Action::Pop(element),
                _ => Action::Pop(Value::ABSENT),
            };
            if !timed.is_pending() {
                times.push(timed);
                actions.push(action);
            } else if let Action::Push(element) = action {
                let pool = *pool_of.entry(element).or_insert(pools.len());
                pools.resize(pools.len().max(pool + 1), Vec::new());
                pools[pool].push(timed);
            } else {
                pools[POPS].push(timed);
            }
        }
        let usages = vec![Usage { by_pool: vec![0; pools.len()], total: 0 }];
        let usage_numbers = HashMap::default();
        Stack { times, actions, pools, pool_of, usages, usage_numbers, sets: Sets::new(), charged_sets: 0 }
    }

    fn unused(&self, usage: u32, pool: usize) -> &[Timed] {
        &self.pools[pool][self.usages[usage as usize].by_pool[pool] as usize..]
    }

    /// How many operations of `pool` have been called and not used.
    fn available(&self, node: &Node, pool: usize) -> usize {
        self.unused(node.usage, pool).partition_point(|pending| pending.call < node.cut.due(&self.times))
    }

    fn usage_after(&mut self, usage: u32, Pending { pool, count }: Pending) -> u32 {
        if count == 0 {
            return usage;
        }
        let before = &self.usages[usage as usize];
        let (mut by_pool, total) = (before.by_pool.clone(), before.total + count);
        by_pool[pool as usize] += count;
        *self.usage_numbers.entry(by_pool).or_insert_with_key(|by_pool| {
            self.usages.push(Usage { by_pool: by_pool.clone(), total });
            self.usages.len() as u32 - 1
        })
    }

    /// The stacks that `action` can leave, after each choice of pending operations with at most `most_pops` pops.
    fn outcomes(&mut self, node: &Node, action: Action, most_pops: usize) -> SmallVec<[(Pending, Set); 4]> {
        let pops = |count: usize| Pending { pool: POPS as u32, count: count as u32 };
        let element = match action {
            Action::Push(element) => return smallvec![(pops(0), self.sets.push(node.stacks, element))],
            Action::Peek(element) | Action::Pop(element) => element,
        };
        let mut outcomes = SmallVec::new();
        if let Some(&pool) = self.pool_of.get(&element)
            && self.available(node, pool) > 0
        {
            outcomes.push((Pending { pool: pool as u32, count: 1 }, node.stacks));
        }
        let mut stacks = node.stacks;
        for count in 0..=self.available(node, POPS).min(most_pops) {
            if count > 0 {
                let Some(shorter) = self.sets.pop_any(stacks) else { break };
                stacks = shorter;
            }
            outcomes.extend(self.sets.pop(stacks, element).map(|left| (pops(count), left)));
        }
        // A peek is a pop that puts its element back.
        if let Action::Peek(_) = action {
            for (_, left) in &mut outcomes {
                *left = self.sets.push(*left, element);
            }
        }
        outcomes
    }

    /// Follows one of the final `stacks` back to the start.
    fn order(&mut self, stacks: Set, Path { links, last: mut at }: Path<Edges>) -> Vec<OpId> {
        let mut order = Vec::new();
        let mut stack = self.sets.any_one(stacks);
        while at != Path::<Edges>::START {
            let undone = links[at as usize].step.iter().find_map(|&edge| Some((edge, self.undo(edge, stack)?)));
            let (edge, before) = undone.expect("each stack of a node came by one of its edges");
            let pending = &self.unused(edge.usage, edge.pending.pool as usize)[..edge.pending.count as usize];
            order.push(self.times[edge.index as usize].op);
            order.extend(pending.iter().rev().map(|pending| pending.op));
            (at, stack) = (edge.from, before);
        }
        order.reverse();
        order
    }

    /// A stack from which `edge` leads to the single `stack`, if there is one.
    fn undo(&mut self, edge: Edge, stack: Set) -> Option<Set> {
        let action = self.actions[edge.index as usize];
        let beneath = match action {
            Action::Push(element) | Action::Peek(element) => self.sets.pop(stack, element)?,
            Action::Pop(_) => stack,
        };
        let after_pending_pops = match action {
            Action::Push(_) => beneath,
            // A pending push put the element there.
            _ if edge.pending.pool != POPS as u32 => return self.sets.bury(beneath, 0, edge.stacks),
            Action::Pop(Value::ABSENT) if beneath != EMPTY_STACK => return None,
            Action::Pop(Value::ABSENT) => EMPTY_STACK,
            Action::Peek(element) | Action::Pop(element) => self.sets.push(beneath, element),
        };
        self.sets.bury(after_pending_pops, edge.pending.count, edge.stacks)
    }
}

impl Space for Stack {
    type Node = Node;
    type Step = Edges;

    const NARROW: usize = 16;

    fn retreat(&self, width: usize) -> usize {
        width
    }

    fn is_goal(&self, node: &Node) -> bool {
        node.cut.ready.is_empty()
    }

    fn expand(
        &mut self,
        node: &Node,
        path: Path<Edges>,
        layer: &mut Layer<Node, Edges>,
        _: &mut Meter,
    ) -> Result<(), Exhausted> {
        let most_pops = layer.width / WIDTH_PER_PENDING_POP;
        layer.is_complete &= self.available(node, POPS) <= most_pops;
        for (at, &index) in node.cut.ready.iter().enumerate() {
            // Of identical operations, the one that returns first can stand in for the others.
            let action = self.actions[index as usize];
            if node.cut.ready[..at].iter().any(|&earlier| self.actions[earlier as usize] == action) {
                continue;
            }
            for (pending, stacks) in self.outcomes(node, action, most_pops) {
                let mut next = Node { cut: node.cut.clone(), usage: self.usage_after(node.usage, pending), stacks };
                next.cut.finish(index, &self.times);
                let edge = Edge { from: path.last, usage: node.usage, stacks: node.stacks, pending, index };
                layer.push(next, smallvec![edge]);
            }
        }
        Ok(())
    }

    /// Prefers the nodes that have most operations to choose from. Those that have used one more pending operation get
    /// half as many places.
    fn rank(&mut self, layer: &mut Layer<Node, Edges>, meter: &mut Meter) -> Result<(), Exhausted> {
        // The indices of the candidates that have the same cut and usage.
        let mut groups: Vec<SmallVec<[usize; 4]>> = Vec::new();
        let mut group_of = HashMap::default();
        for (at, Candidate { node, .. }) in layer.candidates.iter().enumerate() {
            let group = *group_of.entry((&node.cut, node.usage)).or_insert(groups.len());
            groups.resize(groups.len().max(group + 1), SmallVec::new());
            groups[group].push(at);
        }
        let node_of = |group: &[usize]| &layer.candidates[group[0]].node;
        let cost = |group: &[usize]| self.usages[node_of(group).usage as usize].total;
        groups.sort_by_cached_key(|group| {
            let cut = &node_of(group).cut;
            (cost(group), Reverse(cut.ready.len()), Reverse(cut.due(&self.times)))
        });
        let least_cost = groups.first().map_or(0, |group| cost(group));
        let (mut last_cost, mut place) = (least_cost, 0u64);
        groups.sort_by_cached_key(|group| {
            place = if cost(group) == last_cost { place + 1 } else { 1 };
            last_cost = cost(group);
            place << (last_cost - least_cost).min(u32::BITS)
        });
        layer.is_complete &= groups.len() <= layer.width;
        let mut merged = Vec::new();
        for group in groups.iter().take(layer.width) {
            let mut all = layer.candidates[group[0]].clone();
            for other in group[1..].iter().map(|&at| &layer.candidates[at]) {
                all.node.stacks = self.sets.union(all.node.stacks, other.node.stacks);
                all.step.push(other.step[0]);
            }
            merged.push(all);
        }
        layer.candidates = merged;
        let new_sets = self.sets.size() - std::mem::replace(&mut self.charged_sets, self.sets.size());
        meter.spend(new_sets as u64)
    }

    fn bytes(&self) -> usize {
        BYTES_PER_SET * self.sets.size() + self.usages.len() * 2 * (size_of::<Usage>() + 4 * self.pools.len())
    }
}
