//! The models of queues, stacks, deques, unordered queues and priority queues.

use std::collections::btree_map::{Entry, OccupiedEntry};
use std::collections::{BTreeMap, VecDeque};

use crate::kernel::history::Conventions;
use crate::kernel::model::laws::Laws;
use crate::kernel::model::{
    Call, Effect, End, Mistake, Rank, Role, Shape, Specification, Unfit, agrees, initial_field, initial_int,
    initial_items, legal_if,
};
use crate::kernel::value::{Value, Values};

/// What left a container: `None` if the operation is pending, `Some(None)` if the container was empty.
type Taken = Option<Option<Value>>;

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum ContainerOp {
    Put(Value, End),
    /// An enqueue that returned false, which is legal only if the queue is full.
    Full,
    Take(Taken, End),
    Peek(Taken, End),
    /// A peek that returned -1 in a `lincheck` file. That format writes -1 for an empty queue as well, so the peek is
    /// legal if the queue is empty or has -1 at its front.
    Sentinel(Value),
}

impl ContainerOp {
    #[inline]
    fn put(call: &Call, end: End) -> Result<ContainerOp, Unfit> {
        match call.argument()? {
            element if can_be_held(element, call.conventions) => Ok(ContainerOp::Put(element, end)),
            _ => Err(Unfit::Argument("a value other than nil")),
        }
    }
}

/// In Jepsen's histories, taking out nil would look like finding the container empty.
#[inline]
fn can_be_held(element: Value, conventions: &Conventions) -> bool {
    element != Value::NIL || !conventions.has_loose_results
}

/// An element of an initial value, which must be one that an operation could have put there.
fn initial_element(element: Value, conventions: &Conventions) -> Result<Value, String> {
    if can_be_held(element, conventions) { Ok(element) } else { Err("expected elements other than nil".into()) }
}

/// The containers that keep their elements in order of arrival.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sequence {
    Queue,
    BoundedQueue,
    Stack,
    Deque,
}

/// The state of a [`Sequence`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Row {
    pub items: VecDeque<Value>,
    capacity: usize,
}

impl Specification for Sequence {
    type State = Row;
    type Op = ContainerOp;

    fn initial(&self, given: Option<Value>, values: &Values, conventions: &Conventions) -> Result<Row, String> {
        let (items, capacity) = match given {
            _ if *self != Sequence::BoundedQueue => (given, i64::MAX),
            None => return Err("a bounded queue needs its capacity as its initial value".into()),
            Some(number) if let Some(capacity) = values.as_int(number) => (None, capacity),
            _ => (
                initial_field(given, "items", values)?,
                initial_int(initial_field(given, "capacity", values)?, -1, values)?,
            ),
        };
        let capacity = capacity.try_into().map_err(|_| "expected a capacity of 0 or more")?;
        let items = initial_items(items, values)?;
        if items.len() > capacity {
            return Err(format!("expected at most {capacity} items, which is the capacity"));
        }
        let items = items.iter().map(|&item| initial_element(item, conventions)).collect::<Result<_, _>>()?;
        Ok(Row { items, capacity })
    }

    #[inline]
    fn parse(&self, call: &Call) -> Result<ContainerOp, Unfit> {
        use Sequence::{BoundedQueue, Deque, Queue, Stack};
        let take = |end| Ok(ContainerOp::Take(call.taken()?, end));
        match (self, call.f) {
            (BoundedQueue, Value::ENQUEUE)
                if call.output == Some(Value::FALSE)
                    && (call.input != Value::FALSE || !call.conventions.has_loose_results) =>
            {
                Ok(ContainerOp::Full)
            }
            (Queue | BoundedQueue, Value::ENQUEUE) | (Stack, Value::PUSH) => ContainerOp::put(call, End::Back),
            (Queue | BoundedQueue, Value::DEQUEUE) => take(End::Front),
            (Stack, Value::POP) => take(End::Back),
            (Queue | BoundedQueue, Value::PEEK) => Ok(ContainerOp::Peek(call.taken()?, End::Front)),
            (Queue, Value::READ) if call.conventions.queue_reads_peek => Ok(match call.taken()? {
                Some(None) => return Err(Unfit::Result),
                Some(Some(seen)) if seen.as_small() == Some(-1) => ContainerOp::Sentinel(seen),
                seen => ContainerOp::Peek(seen, End::Front),
            }),
            (Stack, Value::PEEK) => Ok(ContainerOp::Peek(call.taken()?, End::Back)),
            (Deque, _) => match call.name() {
                "push-front" => ContainerOp::put(call, End::Front),
                "push-back" => ContainerOp::put(call, End::Back),
                "pop-front" => take(End::Front),
                "pop-back" => take(End::Back),
                _ => Err(Unfit::Function),
            },
            _ => Err(Unfit::Function),
        }
    }

    #[inline]
    fn step(&self, mut row: Row, op: &ContainerOp) -> Result<impl IntoIterator<Item = Row>, Mistake> {
        let (full, items) = (row.items.len() >= row.capacity, &mut row.items);
        let legal = match op {
            ContainerOp::Put(element, end) => {
                if *end == End::Front {
                    items.push_front(*element)
                } else {
                    items.push_back(*element)
                }
                !full
            }
            ContainerOp::Full => full,
            ContainerOp::Sentinel(seen) => items.front().is_none_or(|front| front == seen),
            ContainerOp::Take(taken, End::Front) => agrees(taken, items.pop_front()),
            ContainerOp::Take(taken, End::Back) => agrees(taken, items.pop_back()),
            ContainerOp::Peek(seen, End::Front) => agrees(seen, items.front().copied()),
            ContainerOp::Peek(seen, End::Back) => agrees(seen, items.back().copied()),
        };
        Ok(legal_if(legal, row))
    }
}

/// Lowers an element's count by one, and removes the entry when it reaches zero.
pub(crate) fn take_copy<K: Ord>(mut copies: OccupiedEntry<K, u32>) {
    *copies.get_mut() -= 1;
    if *copies.get() == 0 {
        copies.remove();
    }
}

/// An unordered queue: a dequeue may return any element that it holds.
pub(crate) struct Bag;

impl Specification for Bag {
    /// Each element with its number of copies.
    type State = BTreeMap<Value, u32>;
    type Op = ContainerOp;

    fn initial(&self, given: Option<Value>, values: &Values, conventions: &Conventions) -> Result<Self::State, String> {
        let mut bag = BTreeMap::new();
        for &item in initial_items(given, values)? {
            *bag.entry(initial_element(item, conventions)?).or_default() += 1;
        }
        Ok(bag)
    }

    fn parse(&self, call: &Call) -> Result<ContainerOp, Unfit> {
        if matches!(call.f, Value::PEEK | Value::READ) { Err(Unfit::Function) } else { Sequence::Queue.parse(call) }
    }

    fn step(&self, mut bag: Self::State, op: &ContainerOp) -> Result<impl IntoIterator<Item = Self::State>, Mistake> {
        let legal = match *op {
            ContainerOp::Put(element, _) => {
                *bag.entry(element).or_default() += 1;
                true
            }
            ContainerOp::Take(Some(Some(element)), _) => take_from(&mut bag, element),
            ContainerOp::Take(None, _) => return Ok(BagOutcomes::WithoutAny { bag, below: Value::ABSENT }),
            _ => bag.is_empty(),
        };
        Ok(BagOutcomes::One(legal_if(legal, bag)))
    }
}

/// Takes a copy of `element` out of `bag`, and says whether there was one.
fn take_from(bag: &mut BTreeMap<Value, u32>, element: Value) -> bool {
    let Entry::Occupied(copies) = bag.entry(element) else { return false };
    take_copy(copies);
    true
}

/// The states that an operation can leave a bag in. A pending dequeue may have taken any element, so its outcomes are
/// made one at a time, as the search asks for them.
enum BagOutcomes {
    One(Option<BTreeMap<Value, u32>>),
    /// `bag` without one element, for each element whose handle is less than `below`, the greatest first.
    WithoutAny {
        bag: BTreeMap<Value, u32>,
        below: Value,
    },
}

impl Iterator for BagOutcomes {
    type Item = BTreeMap<Value, u32>;

    fn next(&mut self) -> Option<Self::Item> {
        match self {
            BagOutcomes::One(bag) => bag.take(),
            BagOutcomes::WithoutAny { bag, below } => {
                *below = *bag.range(..*below).next_back()?.0;
                let mut rest = bag.clone();
                take_from(&mut rest, *below);
                Some(rest)
            }
        }
    }
}

/// A queue whose `poll` returns the least element.
///
/// In `historycheck` files an `insert` gives a value and a separate priority, and elements of equal priority leave in
/// the order in which they arrived.
pub(crate) struct PriorityQueue;

/// Consecutive copies of one element, among the elements of their priority. The heap is run-length encoded, and runs
/// sort in the order in which they leave.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Run {
    pub priority: Rank,
    /// The order of arrival among the runs of this priority.
    place: u32,
    pub element: Value,
}

/// Each run with its number of copies.
type Heap = BTreeMap<Run, u32>;

impl PriorityQueue {
    fn insert(heap: &mut Heap, priority: &Rank, element: Value) {
        let mut run = Run { priority: priority.clone(), place: u32::MAX, element };
        run.place = match heap.range(..&run).next_back() {
            Some((last, _)) if last.priority == *priority => last.place + u32::from(last.element != element),
            _ => 0,
        };
        *heap.entry(run).or_default() += 1;
    }
}

impl Specification for PriorityQueue {
    type State = Heap;
    type Op = (ContainerOp, Option<Rank>);

    fn initial(&self, given: Option<Value>, values: &Values, conventions: &Conventions) -> Result<Self::State, String> {
        let mut heap = Heap::new();
        for &item in initial_items(given, values)? {
            let (element, priority) = (values.field(item, "value"), values.field(item, "priority"));
            let rank = Rank::of(priority.unwrap_or(item), values).ok_or("expected numbers or strings")?;
            Self::insert(&mut heap, &rank, initial_element(element.unwrap_or(item), conventions)?);
        }
        Ok(heap)
    }

    #[inline]
    fn parse(&self, call: &Call) -> Result<Self::Op, Unfit> {
        let rank = |priority| Rank::of(priority, call.values).map(Some).ok_or(Unfit::Argument("a number or a string"));
        match call.f {
            Value::INSERT if call.conventions.has_separate_priorities => {
                let [element, priority] = call.pair("a value and a priority")?;
                call.argument()?;
                Ok((ContainerOp::Put(element, End::Back), rank(priority)?))
            }
            Value::INSERT => Ok((ContainerOp::put(call, End::Back)?, rank(call.input)?)),
            Value::POLL => Ok((ContainerOp::Take(call.taken()?, End::Front), None)),
            Value::PEEK => Ok((ContainerOp::Peek(call.taken()?, End::Front), None)),
            _ => Err(Unfit::Function),
        }
    }

    fn step(&self, mut heap: Self::State, op: &Self::Op) -> Result<impl IntoIterator<Item = Self::State>, Mistake> {
        let legal = match op {
            (ContainerOp::Put(element, _), Some(rank)) => {
                Self::insert(&mut heap, rank, *element);
                true
            }
            (ContainerOp::Take(taken, _), _) => {
                let least = heap.first_entry();
                let legal = agrees(taken, least.as_ref().map(|least| least.key().element));
                least.into_iter().for_each(take_copy);
                legal
            }
            (ContainerOp::Peek(seen, _), _) => agrees(seen, heap.keys().next().map(|least| least.element)),
            _ => false,
        };
        Ok(legal_if(legal, heap))
    }
}

// The laws.
//
// In each of these containers, a legal order stays legal when all the operations on one element are removed. That is
// because the order in which two elements leave never depends on a third. It depends on their positions in the
// sequence, or on their priorities and arrivals, or it is unconstrained.
//
// To see it, take one element out of every state of a legal order. An element that was next to leave still is, an
// empty container is still empty, and a put that found room still does. Only a refused put, and a peek whose result
// stands for several cases, may become illegal. Those only read, and may depend on any element, so they are dropped
// too.

/// Only a put, and a removal that did not find the container empty, can change the state.
fn effect<State>(op: &ContainerOp) -> Effect<State> {
    Effect::reads_if(!matches!(role(op), Role::Put(..) | Role::Take(..) | Role::TakeAnything))
}

fn role(op: &ContainerOp) -> Role {
    match *op {
        ContainerOp::Put(element, end) => Role::Put(element, end),
        ContainerOp::Take(None, _) => Role::TakeAnything,
        ContainerOp::Take(Some(taken), end) => taken.map_or(Role::TakeNothing, |element| Role::Take(element, end)),
        ContainerOp::Peek(Some(seen), _) => seen.map_or(Role::TakeNothing, Role::About),
        _ => Role::Other,
    }
}

/// An operation that finds the container empty determines the state, so a counterexample can start there, from `[]`.
fn start_for(op: &ContainerOp) -> Option<String> {
    (role(op) == Role::TakeNothing).then(|| "[]".into())
}

impl Laws<Row, ContainerOp> for Sequence {
    fn effect(&self, op: &ContainerOp) -> Effect<Row> {
        effect(op)
    }

    fn shape(&self) -> Shape {
        match self {
            Sequence::Queue | Sequence::BoundedQueue => Shape::Queue,
            Sequence::Stack => Shape::Stack,
            Sequence::Deque => Shape::Sequence,
        }
    }

    fn role(&self, op: &ContainerOp) -> Role {
        role(op)
    }

    fn is_empty(&self, row: &Row) -> bool {
        row.items.is_empty()
    }

    fn start_for(&self, op: &ContainerOp, _: &Values) -> Option<String> {
        // A bounded queue's state has its capacity too, which the operation does not show.
        if *self == Sequence::BoundedQueue { None } else { start_for(op) }
    }
}

type BagState = <Bag as Specification>::State;

impl Laws<BagState, ContainerOp> for Bag {
    fn effect(&self, op: &ContainerOp) -> Effect<BagState> {
        effect(op)
    }

    fn shape(&self) -> Shape {
        Shape::Bag
    }

    fn role(&self, op: &ContainerOp) -> Role {
        role(op)
    }

    fn is_empty(&self, bag: &BagState) -> bool {
        bag.is_empty()
    }

    fn start_for(&self, op: &ContainerOp, _: &Values) -> Option<String> {
        start_for(op)
    }
}

type HeapOp = <PriorityQueue as Specification>::Op;

impl Laws<Heap, HeapOp> for PriorityQueue {
    fn effect(&self, (op, _): &HeapOp) -> Effect<Heap> {
        effect(op)
    }

    fn shape(&self) -> Shape {
        Shape::PriorityQueue
    }

    fn role(&self, (op, _): &HeapOp) -> Role {
        role(op)
    }

    fn is_empty(&self, heap: &Heap) -> bool {
        heap.is_empty()
    }

    fn start_for(&self, (op, _): &HeapOp, _: &Values) -> Option<String> {
        start_for(op)
    }
}
