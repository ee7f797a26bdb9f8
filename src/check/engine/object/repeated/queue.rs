//! Queues whose values repeat. Elements leave in the order in which they entered, so this search follows one element
//! at a time: its enqueue, its peeks and its dequeue. No queue is ever held, only how far each of its ends has come.
//!
//! Three exchanges keep the choices few. Each turns any legal order into one that the search tries.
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

use std::hash::Hash;
use std::rc::Rc;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::check::engine::object::Decision;
use crate::check::engine::object::cut::{Cut, Timed};
use crate::check::engine::object::layers::{self, Ending, Layered};
use crate::check::model::{HintedHistory, Role};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// The pool of pending dequeues.
const DEQUEUES: usize = 0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Act {
    Put(Value),
    Peek(Value),
    Take(Value),
    FindEmpty,
}

/// The ok operations on one end of the queue, in order of their calls.
#[derive(Default)]
struct Side {
    times: Vec<Timed>,
    acts: Vec<Act>,
    /// For each, how many must have been called for all its rivals to have been: the operations that do the same and are
    /// due sooner, and the peeks that might see the element that it takes.
    rivals_end: Vec<u32>,
    /// For each, how many are due before it.
    urgency: Vec<u32>,
}

impl Side {
    fn prepare(&mut self) {
        let mut by_act = HashMap::<Act, Vec<u32>>::default();
        for (number, &act) in (0..).zip(&self.acts) {
            by_act.entry(act).or_default().push(number);
        }
        for (number, (&act, own)) in (0..).zip(self.acts.iter().zip(&self.times)) {
            let called_in_time = |act: Act| {
                let all = by_act.get(&act).map_or(&[][..], Vec::as_slice);
                &all[..all.partition_point(|&other| self.times[other as usize].call < own.deadline)]
            };
            let mut later = called_in_time(act).iter().rev().take_while(|&&other| other > number);
            let twin = later.find(|&&other| self.times[other as usize].deadline < own.deadline);
            let peek = if let Act::Take(value) = act { called_in_time(Act::Peek(value)).last() } else { None };
            self.rivals_end.push(twin.max(peek).map_or(0, |&last| last + 1));
        }
        let mut deadlines: Vec<u32> = self.times.iter().map(|timed| timed.deadline).collect();
        deadlines.sort_unstable();
        let due_before = |timed: &Timed| deadlines.partition_point(|&deadline| deadline < timed.deadline) as u32;
        self.urgency = self.times.iter().map(due_before).collect();
    }

    /// The ready operations that do `act`, soonest deadline first.
    fn ready<'a>(&'a self, cut: &'a Cut, act: Act) -> impl Iterator<Item = u32> + 'a {
        cut.ready.iter().copied().filter(move |&number| self.acts[number as usize] == act)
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
    initials: u32,
    /// The latest call of a removal or peek so far, if that keeps the queue from being found empty, and otherwise 0.
    settled: u32,
    /// How many operations of each pool have been used, and how many in all.
    used: Rc<[u32]>,
    cost: u32,
    /// The less it is, the later the operations that are left are due.
    haste: u64,
}

/// What takes a node one ok operation further.
#[derive(Clone, Copy, Default)]
struct Step {
    /// How many elements pending dequeues take first.
    vanished: u32,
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

pub(super) fn decide(
    hinted: &HintedHistory,
    initial: Vec<Value>,
    ops: &[OpId],
    meter: &mut Meter,
) -> Result<Decision, Exhausted> {
    let queue = Queue::new(hinted, initial, ops);
    let mut start = Node {
        back: Cut::start(&queue.back.times),
        front: Cut::start(&queue.front.times),
        head: None,
        initials: 0,
        settled: 0,
        used: vec![0; queue.pools.len()].into(),
        cost: 0,
        haste: 0,
    };
    queue.drop_head(&mut start);
    Ok(match layers::search(&queue, start, meter)? {
        Ending::Through(steps, last) => Decision::Order(queue.order(hinted, &steps, &last)),
        Ending::Dead(nodes) => {
            let stuck = nodes.iter().map(|node| queue.front.times[node.front.ready[0] as usize]);
            Decision::refuted(stuck.max_by_key(|timed| timed.deadline).expect("a layer has a node").op, [])
        }
    })
}

impl Queue {
    fn new(hinted: &HintedHistory, initial: Vec<Value>, ops: &[OpId]) -> Queue {
        let (back, front, pool_of) = Default::default();
        let mut queue = Queue { back, front, initial, pools: vec![Vec::new()], pool_of };
        for &op in ops {
            let timed = Timed::of(hinted.history, op);
            let (side, act) = match hinted.role(op) {
                Role::Put(value, _) if hinted.history.op(op).is_ok() => (&mut queue.back, Act::Put(value)),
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
                Role::Take(value, _) => (&mut queue.front, Act::Take(value)),
                Role::About(value) => (&mut queue.front, Act::Peek(value)),
                _ => (&mut queue.front, Act::FindEmpty),
            };
            side.times.push(timed);
            side.acts.push(act);
        }
        queue.back.prepare();
        queue.front.prepare();
        queue
    }

    fn drop_head(&self, node: &mut Node) {
        node.head = self.initial.get(node.initials as usize).copied();
        node.initials += u32::from(node.head.is_some());
    }

    /// An element enters before any operation of either end that is left has returned.
    fn put_by(&self, node: &Node) -> u32 {
        node.back.due(&self.back.times).min(node.front.due(&self.front.times))
    }

    /// Whether a removal or peek that was called at `call` would stand in the way of finding the queue empty.
    fn delays_emptiness(&self, node: &Node, call: u32) -> bool {
        call > node.back.due(&self.back.times)
            && self.front.ready(&node.front, Act::FindEmpty).any(|empty| self.front.call(empty) < call)
    }

    fn is_harmless(&self, node: &Node, observation: u32) -> bool {
        let call = self.front.call(observation);
        call <= node.settled || !self.delays_emptiness(node, call)
    }

    fn settle(&self, node: &mut Node, call: u32) {
        let latest = node.settled.max(call);
        node.settled = if self.delays_emptiness(node, latest) { latest } else { 0 };
    }

    /// Uses the next operation of a pool, if it was called before `deadline`.
    fn spend(&self, node: &Node, pool: usize, deadline: u32) -> Option<(Node, Timed)> {
        let pending = *self.pools[pool].get(node.used[pool] as usize).filter(|pending| pending.call < deadline)?;
        let mut next = Node { cost: node.cost + 1, ..node.clone() };
        Rc::make_mut(&mut next.used)[pool] += 1;
        Some((next, pending))
    }

    fn enqueue(&self, node: &Node, put: u32, step: Step) -> (Node, Step) {
        let Act::Put(value) = self.back.acts[put as usize] else { unreachable!("the back has only enqueues") };
        let mut next = Node { head: Some(value), ..node.clone() };
        next.back.finish(put, &self.back.times);
        next.haste += u64::from(self.back.urgency[put as usize]);
        self.settle(&mut next, 0);
        (next, Step { put: Some(self.back.times[put as usize].op), ..step })
    }

    fn observe(&self, node: &Node, observation: u32, step: Step) -> (Node, Step) {
        let (mut next, timed) = (node.clone(), self.front.times[observation as usize]);
        next.front.finish(observation, &self.front.times);
        next.haste += u64::from(self.front.urgency[observation as usize]);
        self.settle(&mut next, timed.call);
        if let Act::Take(_) = self.front.acts[observation as usize] {
            self.drop_head(&mut next);
        }
        (next, Step { observation: Some(timed.op), ..step })
    }

    /// Lists the ways to see or take the head, and says whether it is worth giving to a pending dequeue instead.
    fn follow_head(&self, node: &Node, head: Value, step: Step, next: &mut Vec<(Node, Step)>) -> bool {
        let peeks = || self.front.ready(&node.front, Act::Peek(head));
        if let Some(peek) = peeks().find(|&peek| self.is_harmless(node, peek)) {
            next.push(self.observe(node, peek, step));
            return false;
        }
        next.extend(peeks().map(|peek| self.observe(node, peek, step)));
        let mut earliest_call = u32::MAX;
        for take in self.front.ready(&node.front, Act::Take(head)) {
            if self.front.call(take) < earliest_call {
                earliest_call = self.front.call(take);
                next.push(self.observe(node, take, step));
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
            let Act::Put(value) = self.back.acts[put as usize] else { continue };
            if tried.contains(&value) {
                continue;
            }
            tried.push(value);
            if self.back.call(put) < put_by
                && self.back.has_no_rival_to_come(&node.back, put)
                && let Some(take) = self.front.ready(&node.front, Act::Take(value)).next()
                && self.front.has_no_rival_to_come(&node.front, take)
                && self.is_harmless(node, take)
                && self.front.ready(&node.front, Act::Peek(value)).all(|peek| self.is_harmless(node, peek))
            {
                return Some(put);
            }
        }
        None
    }

    /// The values that the next element can have, given that some legal order goes on from `node`.
    fn next_values(&self, node: &Node) -> SmallVec<[Value; 8]> {
        let is_peek_due = matches!(self.front.acts[node.front.ready[0] as usize], Act::Peek(_));
        let count = if is_peek_due { usize::MAX } else { 1 };
        let puts = node.back.ready.iter().take(count).map(|&put| self.back.acts[put as usize]);
        let observations = node.front.ready.iter().take(count).map(|&number| self.front.acts[number as usize]);
        let mut values = SmallVec::new();
        for act in puts.chain(observations) {
            if let Act::Put(value) | Act::Peek(value) | Act::Take(value) = act
                && !values.contains(&value)
            {
                values.push(value);
            }
        }
        values
    }

    /// Lists the ways on from between two elements.
    fn choose_head(&self, node: &Node, step: Step, next: &mut Vec<(Node, Step)>) {
        let put_by = self.put_by(node);
        let fits = |&empty: &u32| self.front.call(empty).max(node.settled) < put_by;
        // Finding the queue empty now holds up nothing.
        if let Some(empty) = self.front.ready(&node.front, Act::FindEmpty).find(fits) {
            return next.push(self.observe(node, empty, step));
        } else if let Some(put) = self.safe_put(node) {
            return next.push(self.enqueue(node, put, step));
        }
        for value in self.next_values(node) {
            if let Some(put) = self.back.ready(&node.back, Act::Put(value)).find(|&put| self.back.call(put) < put_by) {
                next.push(self.enqueue(node, put, step));
            } else if let Some(&pool) = self.pool_of.get(&value)
                && let Some((mut spent, put)) = self.spend(node, pool, put_by)
            {
                // A pending enqueue whose element nobody sees may as well not happen.
                spent.head = Some(value);
                self.follow_head(&spent, value, Step { put: Some(put.op), ..step }, next);
            }
        }
    }

    /// Each operation takes effect at the latest call among itself and those that must come before it. Operations are
    /// numbered in order of their calls, so a number serves as a time.
    fn order(&self, hinted: &HintedHistory, steps: &[Step], last: &Node) -> Vec<OpId> {
        let (mut put_at, mut seen_at, mut timed) = (0, 0, Vec::new());
        let mut dequeues = self.pools[DEQUEUES].iter();
        for step in steps {
            for dequeue in dequeues.by_ref().take(step.vanished as usize) {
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

impl Layered for Queue {
    type Node = Node;
    type Step = Step;

    fn is_final(&self, node: &Node) -> bool {
        node.front.ready.is_empty()
    }

    fn expand(
        &self,
        node: &Node,
        _width: usize,
        next: &mut Vec<(Node, Step)>,
        _: &mut Meter,
    ) -> Result<bool, Exhausted> {
        let (mut node, mut step, mut spent) = (node, Step::default(), None);
        while let Some(head) = node.head {
            if !self.follow_head(node, head, step, next) {
                return Ok(true);
            }
            let Some((mut after, dequeue)) = self.spend(node, DEQUEUES, node.front.due(&self.front.times)) else {
                return Ok(true);
            };
            self.settle(&mut after, dequeue.call);
            self.drop_head(&mut after);
            step.vanished += 1;
            node = spent.insert(after);
        }
        self.choose_head(node, step, next);
        Ok(true)
    }

    fn position(node: &Node) -> impl Hash {
        (&node.back, &node.front, node.head, node.initials)
    }

    fn covers(node: &Node, other: &Node) -> bool {
        (&node.back, &node.front, node.head, node.initials) == (&other.back, &other.front, other.head, other.initials)
            && node.settled <= other.settled
            && node.used.iter().zip(&*other.used).all(|(own, others)| own <= others)
    }

    fn rank(&self, node: &Node) -> impl Ord {
        (node.cost, node.haste, node.settled)
    }

    fn heap_bytes(node: &Node) -> usize {
        size_of_val(&*node.used) + size_of_val(&*node.back.ready) + size_of_val(&*node.front.ready)
    }
}
