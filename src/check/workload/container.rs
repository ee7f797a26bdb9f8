//! Stacks, deques, bounded and priority queues, and the simulation that every container shares.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::{Fit, Survey, Workload, claims_nothing, linearizable, only_by_name};
use crate::check::generate::object::{Client, Draw, Fault, Request, Simulated, Simulation, Simulator, faults, request};
use crate::check::model::{Effect, End, Hints, Role, Shape, hints_of};
use crate::kernel;
use crate::kernel::model::{Mistake, Rank, Specification};
use crate::kernel::objects::container::{Bag, ContainerOp, PriorityQueue, Row, Sequence, take_copy};
use crate::kernel::value::{Value, Values};

/// The capacity of a generated bounded queue.
const CAPACITY: i64 = 8;

fn recognise(survey: &Survey, insertions: &[&str], removals: &[&str]) -> Fit {
    survey.fit_if(survey.calls_only(&[insertions, removals].concat()) && survey.gives_back(insertions, removals))
}

pub(super) fn bounded_queue() -> Workload {
    Workload {
        specification: kernel::objects::bounded_queue(),
        hints: hints_of::<kernel::objects::container::Sequence>(),
        aliases: &[],
        summary: "enqueue v, dequeue, peek; enqueue answers false when the queue is full".into(),
        recognise: only_by_name,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(
            Simulation { initial: Some(CAPACITY), ..simulation(ContainerKind { is_bounded: true, ..QUEUE }) }.into(),
        ),
    }
}

pub(super) fn stack() -> Workload {
    Workload {
        specification: kernel::objects::stack(),
        hints: hints_of::<kernel::objects::container::Sequence>(),
        aliases: &[],
        summary: "push v, pop, peek".into(),
        recognise: |survey| recognise(survey, &["push"], &["pop", "peek"]),
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(simulation(ContainerKind { puts: &["push"], takes: &["pop"], ..QUEUE }).into()),
    }
}

pub(super) fn deque() -> Workload {
    Workload {
        specification: kernel::objects::deque(),
        hints: hints_of::<kernel::objects::container::Sequence>(),
        aliases: &[],
        summary: "push-front v, push-back v, pop-front, pop-back".into(),
        recognise: |survey| recognise(survey, &["push-front", "push-back"], &["pop-front", "pop-back"]),
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(simulation(DEQUE).into()),
    }
}

pub(super) fn priority_queue() -> Workload {
    Workload {
        specification: kernel::objects::priority_queue(),
        hints: hints_of::<kernel::objects::container::PriorityQueue>(),
        aliases: &[],
        summary: "insert v, poll, peek; least first".into(),
        recognise: |survey| recognise(survey, &["insert"], &["poll", "peek"]),
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: Some(simulation(ContainerKind { puts: &["insert"], takes: &["poll"], ..QUEUE }).into()),
    }
}

/// How a simulated container behaves.
#[derive(Clone, Copy)]
pub(super) struct ContainerKind {
    /// The functions that put an element in, and those that take one out. Faults use the first of each.
    pub puts: &'static [&'static str],
    pub takes: &'static [&'static str],
    pub is_bounded: bool,
    pub is_unordered: bool,
}

pub(super) const QUEUE: ContainerKind =
    ContainerKind { puts: &["enqueue"], takes: &["dequeue"], is_bounded: false, is_unordered: false };
const DEQUE: ContainerKind =
    ContainerKind { puts: &["push-back", "push-front"], takes: &["pop-front", "pop-back"], ..QUEUE };

/// No simulation puts in a number this low.
const NEVER_PUT: i64 = -(1 << 29);

pub(super) fn simulation(kind: ContainerKind) -> Simulation {
    let mut planted = Vec::new();
    if !kind.is_bounded && !kind.is_unordered {
        planted.push(Fault::new("out-of-order", faults::TIMED, move |run, client| {
            let [first, second] = kind.put_two_and_take_them(run, client);
            kind.record_take(run, client, second);
            kind.record_take(run, client, first);
        }));
        planted.push(Fault::new("lost-element", faults::TIMED, move |run, client| {
            // Each pending removal may have taken one element, so put in one more than that.
            for _ in 0..=run.pending {
                kind.put_fresh(run, client);
            }
            kind.record_take(run, client, Value::NIL);
        }));
    }
    planted.push(Fault::new("duplicate", faults::EVERY_READ, move |run, client| {
        let [_, second] = kind.put_two_and_take_them(run, client);
        kind.record_take(run, client, second);
        kind.record_take(run, client, second);
    }));
    planted.push(Fault::new("garbage-read", faults::EVERY_READ, move |run, client| {
        let garbage = run.draw.values.int(NEVER_PUT);
        kind.record_take(run, client, garbage);
    }));
    let object = move |_| Container { kind, row: VecDeque::new(), heap: BinaryHeap::new() };
    Simulation { distinct_values: true, ..Simulation::new(object, planted) }
}

impl ContainerKind {
    fn take(self) -> Request {
        request(self.takes[0], Value::NIL)
    }

    fn record_take(self, run: &mut Simulator, client: &mut Client, element: Value) {
        run.record(client, 0, self.take(), Some(element));
    }

    /// Puts in a new element that is less than all earlier ones, so that a priority queue returns it first.
    fn put_fresh(self, run: &mut Simulator, client: &mut Client) -> Value {
        let number = -run.draw.fresh();
        let element = run.draw.values.int(number);
        run.perform(client, 0, request(self.puts[0], element));
        element
    }

    /// Puts in two new elements, and removes elements until both are out. Returns the two in the order in which they
    /// left. Their removals are not recorded: the caller does that, wrongly, to plant a fault.
    fn put_two_and_take_them(self, run: &mut Simulator, client: &mut Client) -> [Value; 2] {
        if self.is_bounded {
            for _ in 0..CAPACITY {
                run.perform(client, 0, self.take());
            }
        }
        let fresh = [self.put_fresh(run, client), self.put_fresh(run, client)];
        let mut taken = Vec::new();
        while taken.len() < fresh.len() {
            match run.apply(0, &mut self.take()) {
                Some(element) if fresh.contains(&element) => taken.push(element),
                other => run.record(client, 0, self.take(), other),
            }
        }
        [taken[0], taken[1]]
    }
}

struct Container {
    kind: ContainerKind,
    row: VecDeque<Value>,
    heap: BinaryHeap<Reverse<i64>>,
}

impl Simulated for Container {
    fn request(&mut self, draw: &mut Draw) -> Request {
        if draw.rng.bool() {
            return request(self.kind.takes[draw.rng.usize(..self.kind.takes.len())], Value::NIL);
        }
        let mut number = draw.number();
        if self.kind.puts == ["insert"] && draw.range == 0 {
            // Multiplying by an odd number shuffles the priorities and keeps them distinct.
            number = (number * 0x1234_5679) % (1 << 29) + (1 << 29);
        }
        request(self.kind.puts[draw.rng.usize(..self.kind.puts.len())], draw.values.int(number))
    }

    fn apply(&mut self, request: &mut Request, values: &mut Values) -> Option<Value> {
        let taken = match request.f {
            "enqueue" if self.kind.is_bounded && self.row.len() as i64 >= CAPACITY => return Some(Value::FALSE),
            "dequeue" if self.kind.is_unordered => self.row.swap_remove_front(self.row.len() / 2),
            "dequeue" | "pop-front" => self.row.pop_front(),
            "pop" | "pop-back" => self.row.pop_back(),
            "poll" => self.heap.pop().map(|least| values.int(least.0)),
            put => {
                match put {
                    "insert" => self.heap.push(Reverse(values.as_int(request.input)?)),
                    "push-front" => self.row.push_front(request.input),
                    _ => self.row.push_back(request.input),
                }
                Some(request.input)
            }
        };
        Some(taken.unwrap_or(Value::NIL))
    }
}

impl ContainerOp {
    fn effect<S>(&self) -> Effect<S> {
        match self {
            ContainerOp::Put(..) | ContainerOp::Take(None | Some(Some(_)), _) => Effect::Other,
            _ => Effect::Reads,
        }
    }

    fn end(&self) -> Option<End> {
        if let ContainerOp::Take(_, end) | ContainerOp::Peek(_, end) = *self { Some(end) } else { None }
    }

    fn role(&self) -> Role {
        match *self {
            ContainerOp::Put(element, end) => Role::Put(element, end),
            ContainerOp::Take(Some(Some(element)), end) => Role::Take(element, end),
            ContainerOp::Take(Some(None), _) | ContainerOp::Peek(Some(None), _) => Role::TakeNothing,
            ContainerOp::Take(None, _) => Role::TakeAnything,
            ContainerOp::Peek(Some(Some(element)), _) => Role::About(element),
            ContainerOp::Full | ContainerOp::Sentinel(_) | ContainerOp::Peek(None, _) => Role::Other,
        }
    }
}

impl Hints for Sequence {
    fn effect(&self, op: &ContainerOp) -> Effect<Row> {
        op.effect()
    }

    fn shape(&self) -> Shape {
        match self {
            Sequence::Queue => Shape::Queue,
            Sequence::Stack => Shape::Stack,
            Sequence::BoundedQueue | Sequence::Deque => Shape::Sequence,
        }
    }

    fn role(&self, op: &ContainerOp) -> Role {
        op.role()
    }

    fn end(&self, op: &ContainerOp) -> Option<End> {
        op.end()
    }

    fn contents(&self, row: &Row) -> Option<Vec<Value>> {
        (*self != Sequence::BoundedQueue).then(|| row.items.iter().copied().collect())
    }
}

impl Hints for Bag {
    fn search_step(
        &self,
        mut bag: Self::State,
        op: &ContainerOp,
    ) -> Result<impl IntoIterator<Item = Self::State>, Mistake> {
        if !matches!(op, ContainerOp::Take(None, _)) {
            return Ok(self.step(bag, op)?.into_iter().next());
        }
        // The search need not try each element. A pending dequeue can always be put off until just before one that
        // finds the bag empty. At that point every element has to go, so it does not matter which one it takes.
        let Some(last) = bag.last_entry() else { return Ok(None) };
        take_copy(last);
        Ok(Some(bag))
    }

    fn effect(&self, op: &ContainerOp) -> Effect<Self::State> {
        if let ContainerOp::Put(..) = op { Effect::Commutes } else { op.effect() }
    }

    fn shape(&self) -> Shape {
        Shape::Bag
    }

    fn role(&self, op: &ContainerOp) -> Role {
        op.role()
    }

    fn contents(&self, bag: &Self::State) -> Option<Vec<Value>> {
        Some(bag.iter().flat_map(|(&element, &copies)| std::iter::repeat_n(element, copies as usize)).collect())
    }
}

impl Hints for PriorityQueue {
    fn effect(&self, op: &Self::Op) -> Effect<Self::State> {
        match op {
            // An element that is its own priority ties only with its copies, so the order of insertion does not matter.
            (ContainerOp::Put(element, _), Some(Rank::Integer(priority))) if element.as_small() == Some(*priority) => {
                Effect::Commutes
            }
            _ => op.0.effect(),
        }
    }

    fn shape(&self) -> Shape {
        Shape::PriorityQueue
    }

    fn role(&self, op: &Self::Op) -> Role {
        op.0.role()
    }

    fn end(&self, op: &Self::Op) -> Option<End> {
        op.0.end()
    }

    fn contents(&self, heap: &Self::State) -> Option<Vec<Value>> {
        let mut elements = Vec::new();
        for (run, &copies) in heap {
            // The engines order elements by value, which is wrong for one that was given a separate priority.
            if run.priority != Rank::Integer(run.element.as_small()?) {
                return None;
            }
            elements.extend(std::iter::repeat_n(run.element, copies as usize));
        }
        Some(elements)
    }
}
