//! Linearizability of a queue whose values repeat.
//!
//! Elements leave in the order in which they entered. So this search follows one element at a time, the *head*, through
//! its enqueue, its peeks and its dequeue. A node holds no queue, only how far each of the two ends has come. For
//! example, with concurrent `enqueue 1` and `enqueue 2` and a much later `dequeue → 2`, it pairs `enqueue 2` with that
//! dequeue at once. A search in order of time would guess, and find out much later.
//!
//! Three exchange arguments keep the choices few. Each turns any legal order into one that the search tries.
//!
//! - Of two ready operations that do the same, the one due sooner can go first, and an ok one before a pending one.
//! - If a value's ready enqueue and dequeue are due before all its others, the next element of that value can have
//!   them, and can then move to the front. So that is the only choice tried.
//! - Nothing becomes ready until the most urgent operation of either end is done. So the elements up to that one can
//!   go in any order, and that one first. There are then two choices, unless the operation is a peek, whose element may
//!   have to stay.
//!
//! The queue is found empty between two elements, after every earlier removal was called and before any later enqueue
//! returned. So a removal that was called late can stand in the way of that, and is then no substitute for another.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use smallvec::SmallVec;

use crate::check::engine::beam::{Beam, Ending, Layer, Path, Space};
use crate::check::engine::object::cut::{Cut, Timed};
use crate::check::engine::object::{Decision, Object};
use crate::check::engine::schedule::Search;
use crate::check::model::{HintedHistory, Role};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// The pool of pending dequeues.
const DEQUEUES: usize = 0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Action {
    Put(Value),
    Peek(Value),
    Take(Value),
    FindEmpty,
}

/// The ok operations on one end of the queue, in order of their calls.
#[derive(Default)]
struct Side {
    times: Vec<Timed>,
    actions: Vec<Action>,
    /// For each, how many must have been called for all its rivals to have been: the operations that do the same and are
    /// due sooner, and the peeks that might see the element that it takes.
    rivals_end: Vec<u32>,
    /// For each, how many return before it.
    return_ranks: Vec<u32>,
}

impl Side {
    fn prepare(&mut self) {
        let mut by_action = HashMap::<Action, Vec<u32>>::default();
        for (number, &action) in (0..).zip(&self.actions) {
            by_action.entry(action).or_default().push(number);
        }
        for (number, (&action, own)) in (0..).zip(self.actions.iter().zip(&self.times)) {
            let called_in_time = |action: Action| {
                let all = by_action.get(&action).map_or(&[][..], Vec::as_slice);
                &all[..all.partition_point(|&other| self.times[other as usize].call < own.deadline)]
            };
            let mut later = called_in_time(action).iter().rev().take_while(|&&other| other > number);
            let twin = later.find(|&&other| self.times[other as usize].deadline < own.deadline);
            let peek = if let Action::Take(value) = action { called_in_time(Action::Peek(value)).last() } else { None };
            self.rivals_end.push(twin.max(peek).map_or(0, |&last| last + 1));
        }
        let mut deadlines: Vec<u32> = self.times.iter().map(|timed| timed.deadline).collect();
        deadlines.sort_unstable();
        let due_before = |timed: &Timed| deadlines.partition_point(|&deadline| deadline < timed.deadline) as u32;
        self.return_ranks = self.times.iter().map(due_before).collect();
    }

    /// The ready operations that do `act`, soonest deadline first.
    fn ready<'a>(&'a self, cut: &'a Cut, action: Action) -> impl Iterator<Item = u32> + 'a {
        cut.ready.iter().copied().filter(move |&number| self.actions[number as usize] == action)
    }

    fn call(&self, number: u32) -> u32 {
        self.times[number as usize].call
    }

    fn has_no_rival_to_come(&self, cut: &Cut, number: u32) -> bool {
        self.rivals_end[number as usize] <= cut.called
    }
}

#[derive(Clone)]
struct Node {
    back: Cut,
    front: Cut,
    /// The element that is being followed.
    head: Option<Value>,
    /// How many initial elements have been the head.
    initial_elements_used: u32,
    /// The latest call of a removal or peek so far, if that keeps the queue from being found empty, and otherwise 0.
    empty_after: u32,
    /// How many operations of each pool have been used, and how many in all.
    used: Rc<[u32]>,
    pending_used: u32,
    /// The sum of the return ranks of the operations that are done. The beam prefers less: those that are left then
    /// return later, and so can go in more places.
    rank_sum: u64,
}

impl Node {
    fn position(&self) -> (&Cut, &Cut, Option<Value>, u32) {
        (&self.back, &self.front, self.head, self.initial_elements_used)
    }
}

/// What takes a node one ok operation further.
#[derive(Clone, Copy, Default)]
struct Step {
    /// How many elements pending dequeues take first.
    pending_dequeues: u32,
    put: Option<OpId>,
    /// A peek or a dequeue.
    observation: Option<OpId>,
}

struct Queue {
    back: Side,
    front: Side,
    initial: Vec<Value>,
    /// The pending dequeues, and the pending enqueues of each value.
    pools: Vec<Vec<Timed>>,
    pool_of: HashMap<Value, usize>,
}

pub(in crate::check::engine::object) fn start<'a>(object: Object<'a>) -> Search<'a, Decision> {
    let Some(initial) = super::initial_elements(object) else { return Box::new(|_| Ok(None)) };
    let queue = Queue::new(object.hinted, initial, object.ops);
    let mut start = Node {
        back: Cut::start(&queue.back.times),
        front: Cut::start(&queue.front.times),
        head: None,
        initial_elements_used: 0,
        empty_after: 0,
        used: vec![0; queue.pools.len()].into(),
        pending_used: 0,
        rank_sum: 0,
    };
    queue.drop_head(&mut start);
    let mut beam = Beam::new(queue, start);
    Box::new(move |budget| {
        Ok(Some(match beam.run(&mut budget.meter())? {
            Ending::Found(goal) => {
                let last = beam.nodes()[goal].clone();
                let (queue, path) = beam.path_to(goal);
                Decision::Order(queue.order(object.hinted, &path.steps(), &last))
            }
            Ending::Exhausted => {
                let stuck = beam.nodes().iter().map(|node| beam.space.front.times[node.front.ready[0] as usize]);
                Decision::refuted(stuck.max_by_key(|timed| timed.deadline).expect("a layer has a node").op, [])
            }
        }))
    })
}

impl Queue {
    fn new(hinted: &HintedHistory, initial: Vec<Value>, ops: &[OpId]) -> Queue {
        let (back, front, pool_of) = Default::default();
        let mut queue = Queue { back, front, initial, pools: vec![Vec::new()], pool_of };
        for &op in ops {
            let timed = Timed::of(hinted.history, op);
            let (side, action) = match hinted.role(op) {
                Role::Put(value, _) if hinted.history.op(op).is_ok() => (&mut queue.back, Action::Put(value)),
                Role::Put(value, _) => {
                    let pool = *queue.pool_of.entry(value).or_insert(queue.pools.len());
                    queue.pools.resize(queue.pools.len().max(pool + 1), Vec::new());
                    queue.pools[pool].push(timed);
                    continue;
                }
                Role::TakeAnything => {
                    queue.pools[DEQUEUES].push(timed);
                    continue;
                }
                Role::Take(value, _) => (&mut queue.front, Action::Take(value)),
                Role::About(value) => (&mut queue.front, Action::Peek(value)),
                _ => (&mut queue.front, Action::FindEmpty),
            };
            side.times.push(timed);
            side.actions.push(action);
        }
        queue.back.prepare();
        queue.front.prepare();
        queue
    }

    fn drop_head(&self, node: &mut Node) {
        node.head = self.initial.get(node.initial_elements_used as usize).copied();
        node.initial_elements_used += u32::from(node.head.is_some());
    }

    /// An element enters before any operation of either end that is left has returned.
    fn put_by(&self, node: &Node) -> u32 {
        node.back.due(&self.back.times).min(node.front.due(&self.front.times))
    }

    /// Whether a removal or peek that was called at `call` would stand in the way of finding the queue empty.
    fn delays_emptiness(&self, node: &Node, call: u32) -> bool {
        call > node.back.due(&self.back.times)
            && self.front.ready(&node.front, Action::FindEmpty).any(|empty| self.front.call(empty) < call)
    }

    fn is_harmless(&self, node: &Node, observation: u32) -> bool {
        let call = self.front.call(observation);
        call <= node.empty_after || !self.delays_emptiness(node, call)
    }

    fn update_empty_after(&self, node: &mut Node, call: u32) {
        let latest = node.empty_after.max(call);
        node.empty_after = if self.delays_emptiness(node, latest) { latest } else { 0 };
    }

    /// Uses the next operation of a pool, if it was called before `deadline`.
    fn spend(&self, node: &Node, pool: usize, deadline: u32) -> Option<(Node, Timed)> {
        let pending = *self.pools[pool].get(node.used[pool] as usize).filter(|pending| pending.call < deadline)?;
        let mut next = Node { pending_used: node.pending_used + 1, ..node.clone() };
        Rc::make_mut(&mut next.used)[pool] += 1;
        Some((next, pending))
    }

    fn enqueue(&self, node: &Node, put: u32, step: Step, layer: &mut Layer<Node, Step>) {
        let Action::Put(value) = self.back.actions[put as usize] else { unreachable!("the back has only enqueues") };
        let mut next = Node { head: Some(value), ..node.clone() };
        next.back.finish(put, &self.back.times);
        next.rank_sum += u64::from(self.back.return_ranks[put as usize]);
        self.update_empty_after(&mut next, 0);
        layer.push(next, Step { put: Some(self.back.times[put as usize].op), ..step });
    }

    fn observe(&self, node: &Node, observation: u32, step: Step, layer: &mut Layer<Node, Step>) {
        let (mut next, timed) = (node.clone(), self.front.times[observation as usize]);
        next.front.finish(observation, &self.front.times);
        next.rank_sum += u64::from(self.front.return_ranks[observation as usize]);
        self.update_empty_after(&mut next, timed.call);
        if let Action::Take(_) = self.front.actions[observation as usize] {
            self.drop_head(&mut next);
        }
        layer.push(next, Step { observation: Some(timed.op), ..step });
    }

    /// Lists the ways to see or take the head, and says whether it is worth giving to a pending dequeue instead.
    fn follow_head(&self, node: &Node, head: Value, step: Step, layer: &mut Layer<Node, Step>) -> bool {
        let peeks = || self.front.ready(&node.front, Action::Peek(head));
        if let Some(peek) = peeks().find(|&peek| self.is_harmless(node, peek)) {
            self.observe(node, peek, step, layer);
            return false;
        }
        peeks().for_each(|peek| self.observe(node, peek, step, layer));
        let mut earliest_call = u32::MAX;
        for take in self.front.ready(&node.front, Action::Take(head)) {
            if self.front.call(take) < earliest_call {
                earliest_call = self.front.call(take);
                self.observe(node, take, step, layer);
                if self.is_harmless(node, take) {
                    return false;
                }
            }
        }
        true
    }

    /// An enqueue whose element can come next in some legal order, if there is any legal order.
    fn safe_put(&self, node: &Node) -> Option<u32> {
        let (put_by, mut tried) = (self.put_by(node), SmallVec::<[Value; 8]>::new());
        for &put in &node.back.ready {
            let Action::Put(value) = self.back.actions[put as usize] else { continue };
            if tried.contains(&value) {
                continue;
            }
            tried.push(value);
            if self.back.call(put) < put_by
                && self.back.has_no_rival_to_come(&node.back, put)
                && let Some(take) = self.front.ready(&node.front, Action::Take(value)).next()
                && self.front.has_no_rival_to_come(&node.front, take)
                && self.is_harmless(node, take)
                && self.front.ready(&node.front, Action::Peek(value)).all(|peek| self.is_harmless(node, peek))
            {
                return Some(put);
            }
        }
        None
    }

    /// The values that the next element can have, given that some legal order goes on from `node`.
    fn next_values(&self, node: &Node) -> SmallVec<[Value; 8]> {
        let is_peek_due = matches!(self.front.actions[node.front.ready[0] as usize], Action::Peek(_));
        let count = if is_peek_due { usize::MAX } else { 1 };
        let puts = node.back.ready.iter().take(count).map(|&put| self.back.actions[put as usize]);
        let observations = node.front.ready.iter().take(count).map(|&number| self.front.actions[number as usize]);
        let mut values = SmallVec::new();
        for action in puts.chain(observations) {
            if let Action::Put(value) | Action::Peek(value) | Action::Take(value) = action
                && !values.contains(&value)
            {
                values.push(value);
            }
        }
        values
    }

    /// Lists the ways on from between two elements.
    fn choose_head(&self, node: &Node, step: Step, layer: &mut Layer<Node, Step>) {
        let put_by = self.put_by(node);
        let fits = |&empty: &u32| self.front.call(empty).max(node.empty_after) < put_by;
        // Finding the queue empty now holds up nothing.
        if let Some(empty) = self.front.ready(&node.front, Action::FindEmpty).find(fits) {
            return self.observe(node, empty, step, layer);
        } else if let Some(put) = self.safe_put(node) {
            return self.enqueue(node, put, step, layer);
        }
        for value in self.next_values(node) {
            if let Some(put) = self.back.ready(&node.back, Action::Put(value)).find(|&put| self.back.call(put) < put_by)
            {
                self.enqueue(node, put, step, layer);
            } else if let Some(&pool) = self.pool_of.get(&value)
                && let Some((mut spent, put)) = self.spend(node, pool, put_by)
            {
                // A pending enqueue whose element nobody sees may as well not happen.
                spent.head = Some(value);
                self.follow_head(&spent, value, Step { put: Some(put.op), ..step }, layer);
            }
        }
    }

    /// Each operation takes effect at the latest call among itself and those that must come before it. Operations are
    /// numbered in order of their calls, so a number serves as a time.
    fn order(&self, hinted: &HintedHistory, steps: &[&Step], last: &Node) -> Vec<OpId> {
        let (mut put_at, mut seen_at, mut timed) = (0, 0, Vec::new());
        let mut dequeues = self.pools[DEQUEUES].iter();
        for step in steps {
            for dequeue in dequeues.by_ref().take(step.pending_dequeues as usize) {
                seen_at = seen_at.max(put_at).max(dequeue.op);
                timed.push((seen_at, dequeue.op));
            }
            if let Some(put) = step.put {
                put_at = put_at.max(put);
                timed.push((put_at, put));
            }
            if let Some(observation) = step.observation {
                seen_at = seen_at.max(put_at).max(observation);
                timed.push((seen_at, observation));
                if hinted.role(observation) == Role::TakeNothing {
                    put_at = seen_at;
                }
            }
        }
        timed.extend(last.back.left(&self.back.times).into_iter().map(|put| (put_at.max(put), put)));
        timed.sort_by_key(|&(moment, _)| moment);
        timed.into_iter().map(|(_, op)| op).collect()
    }
}

impl Space for Queue {
    type Node = Node;
    type Step = Step;

    fn is_goal(&self, node: &Node) -> bool {
        node.front.ready.is_empty()
    }

    fn expand(
        &mut self,
        node: &Node,
        _: Path<Step>,
        layer: &mut Layer<Node, Step>,
        _: &mut Meter,
    ) -> Result<(), Exhausted> {
        let (mut node, mut step) = (Cow::Borrowed(node), Step::default());
        while let Some(head) = node.head {
            if !self.follow_head(&node, head, step, layer) {
                return Ok(());
            }
            let Some((mut after, dequeue)) = self.spend(&node, DEQUEUES, node.front.due(&self.front.times)) else {
                return Ok(());
            };
            self.update_empty_after(&mut after, dequeue.call);
            self.drop_head(&mut after);
            step.pending_dequeues += 1;
            node = Cow::Owned(after);
        }
        self.choose_head(&node, step, layer);
        Ok(())
    }

    fn rank(&mut self, layer: &mut Layer<Node, Step>, meter: &mut Meter) -> Result<(), Exhausted> {
        let dominates = |node: &Node, other: &Node| {
            node.position() == other.position()
                && node.empty_after <= other.empty_after
                && node.used.iter().zip(&*other.used).all(|(own, others)| own <= others)
        };
        let position = |node: &Node| FixedState::default().hash_one(node.position());
        layer.rank_by(|node| (node.pending_used, node.rank_sum, node.empty_after), position, dominates, meter)
    }

    fn node_bytes(&self, node: &Node) -> usize {
        size_of_val(&*node.used) + size_of_val(&*node.back.ready) + size_of_val(&*node.front.ready)
    }
}
