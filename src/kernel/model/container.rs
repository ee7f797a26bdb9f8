//! Containers that elements enter and leave.

use std::collections::btree_map::{Entry, OccupiedEntry};
use std::collections::{BTreeMap, VecDeque};

use super::call::Rank;
use super::{
    Call, Effect, End, Model, Role, Shape, Unfit, agrees, initial_field, initial_int, initial_items, legal_if,
};
use crate::kernel::history::Dialect;
use crate::kernel::value::{Value, Values};

/// What left a container: `None` if the operation is pending, `Some(None)` if the container was empty.
type Taken = Option<Option<Value>>;

#[derive(PartialEq, Eq, Hash)]
pub(super) enum ContainerOp {
    Put(Value, End),
    /// A put that was answered with false.
    Full,
    Take(Taken, End),
    Peek(Taken, End),
    /// A `lincheck` peek of this value, which also stands for an empty queue.
    Sentinel(Value),
}

impl ContainerOp {
    #[inline]
    fn put(call: &Call, end: End) -> Result<ContainerOp, Unfit> {
        match call.argument()? {
            // Taking it out would look like finding the container empty.
            Value::NIL if call.dialect == Dialect::Jepsen => Err(Unfit::Argument("a value other than nil")),
            element => Ok(ContainerOp::Put(element, end)),
        }
    }

    fn effect<S>(&self) -> Effect<S> {
        match self {
            ContainerOp::Put(..) | ContainerOp::Take(None | Some(Some(_)), _) => Effect::Other,
            _ => Effect::Reads,
        }
    }

    fn start(&self) -> Option<String> {
        (self.role() == Role::TakeNothing).then(|| "[]".into())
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

/// Elements in a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sequence {
    Queue,
    BoundedQueue,
    Stack,
    Deque,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Row {
    items: VecDeque<Value>,
    capacity: usize,
}

impl Model for Sequence {
    type State = Row;
    type Op = ContainerOp;

    fn initial(&self, given: Option<Value>, values: &Values) -> Result<Row, String> {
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
        Ok(Row { items: initial_items(items, values)?.iter().copied().collect(), capacity })
    }

    #[inline]
    fn parse(&self, call: &Call) -> Result<ContainerOp, Unfit> {
        use Sequence::{BoundedQueue, Deque, Queue, Stack};
        let take = |end| Ok(ContainerOp::Take(call.taken()?, end));
        match (self, call.f) {
            (BoundedQueue, Value::ENQUEUE)
                if call.output == Some(Value::FALSE)
                    && (call.input != Value::FALSE || call.dialect != Dialect::Jepsen) =>
            {
                Ok(ContainerOp::Full)
            }
            (Queue | BoundedQueue, Value::ENQUEUE) | (Stack, Value::PUSH) => ContainerOp::put(call, End::Back),
            (Queue | BoundedQueue, Value::DEQUEUE) => take(End::Front),
            (Stack, Value::POP) => take(End::Back),
            (Queue | BoundedQueue, Value::PEEK) => Ok(ContainerOp::Peek(call.taken()?, End::Front)),
            (Queue, Value::READ) if call.dialect == Dialect::Lincheck => Ok(match call.taken()? {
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
    fn step(&self, mut row: Row, op: &ContainerOp) -> impl IntoIterator<Item = Row> {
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
        legal_if(legal, row)
    }

    fn effect(&self, op: &ContainerOp) -> Effect<Row> {
        op.effect()
    }

    fn start_for(&self, op: &ContainerOp, _: &Values) -> Option<String> {
        op.start().filter(|_| *self != Sequence::BoundedQueue)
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
}

fn take_copy<K: Ord>(mut copies: OccupiedEntry<K, u32>) {
    *copies.get_mut() -= 1;
    if *copies.get() == 0 {
        copies.remove();
    }
}

/// A queue that may give up its elements in any order.
pub(super) struct Bag;

impl Model for Bag {
    /// Each element with its number of copies.
    type State = BTreeMap<Value, u32>;
    type Op = ContainerOp;

    fn initial(&self, given: Option<Value>, values: &Values) -> Result<Self::State, String> {
        let put = |bag, &element| {
            self.step(bag, &ContainerOp::Put(element, End::Back)).into_iter().next().unwrap_or_default()
        };
        Ok(initial_items(given, values)?.iter().fold(BTreeMap::new(), put))
    }

    fn parse(&self, call: &Call) -> Result<ContainerOp, Unfit> {
        if call.f == Value::PEEK { Err(Unfit::Function) } else { Sequence::Queue.parse(call) }
    }

    fn step(&self, mut bag: Self::State, op: &ContainerOp) -> impl IntoIterator<Item = Self::State> {
        let legal = match *op {
            ContainerOp::Put(element, _) => {
                *bag.entry(element).or_default() += 1;
                true
            }
            ContainerOp::Take(Some(Some(element)), _) => match bag.entry(element) {
                Entry::Occupied(copies) => {
                    take_copy(copies);
                    true
                }
                Entry::Vacant(_) => false,
            },
            // A pending dequeue can always wait until just before one that finds the bag empty. There every element
            // has to go, so which one it takes makes no difference.
            ContainerOp::Take(None, _) => bag.last_entry().map(take_copy).is_some(),
            _ => bag.is_empty(),
        };
        legal_if(legal, bag)
    }

    fn effect(&self, op: &ContainerOp) -> Effect<Self::State> {
        if let ContainerOp::Put(..) = op { Effect::Commutes } else { op.effect() }
    }

    fn start_for(&self, op: &ContainerOp, _: &Values) -> Option<String> {
        op.start()
    }

    fn shape(&self) -> Shape {
        Shape::Bag
    }

    fn role(&self, op: &ContainerOp) -> Role {
        op.role()
    }
}

/// `insert` and `poll`, least first. In `historycheck` files an element has a priority apart, and ties keep their order.
pub(super) struct PriorityQueue;

/// Runs of one element, each with its rank and its place among the runs of that rank, and their lengths.
type Heap = BTreeMap<(Rank, u32, Value), u32>;

impl PriorityQueue {
    fn insert(heap: &mut Heap, rank: &Rank, element: Value) {
        let last = heap.range(..(rank.clone(), u32::MAX, element)).next_back().filter(|last| last.0.0 == *rank);
        let place = last.map_or(0, |(&(_, place, other), _)| place + u32::from(other != element));
        *heap.entry((rank.clone(), place, element)).or_default() += 1;
    }
}

impl Model for PriorityQueue {
    type State = Heap;
    type Op = (ContainerOp, Option<Rank>);

    fn initial(&self, given: Option<Value>, values: &Values) -> Result<Self::State, String> {
        let mut heap = Heap::new();
        for &item in initial_items(given, values)? {
            let (element, priority) = (values.field(item, "value"), values.field(item, "priority"));
            let rank = Rank::of(priority.unwrap_or(item), values).ok_or("expected numbers or strings")?;
            Self::insert(&mut heap, &rank, element.unwrap_or(item));
        }
        Ok(heap)
    }

    #[inline]
    fn parse(&self, call: &Call) -> Result<Self::Op, Unfit> {
        let rank = |priority| Rank::of(priority, call.values).map(Some).ok_or(Unfit::Argument("a number or a string"));
        match call.f {
            Value::INSERT if call.dialect == Dialect::Historycheck => {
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

    fn step(&self, mut heap: Self::State, op: &Self::Op) -> impl IntoIterator<Item = Self::State> {
        let legal = match op {
            (ContainerOp::Put(element, _), Some(rank)) => {
                Self::insert(&mut heap, rank, *element);
                true
            }
            (ContainerOp::Take(taken, _), _) => {
                let least = heap.first_entry();
                let legal = agrees(taken, least.as_ref().map(|least| least.key().2));
                least.into_iter().for_each(take_copy);
                legal
            }
            (ContainerOp::Peek(seen, _), _) => agrees(seen, heap.keys().next().map(|least| least.2)),
            _ => false,
        };
        legal_if(legal, heap)
    }

    fn effect(&self, op: &Self::Op) -> Effect<Self::State> {
        match op {
            // Elements that are their own priority tie only with their copies.
            (ContainerOp::Put(element, _), Some(Rank::Number(_, priority)))
                if element.as_small() == Some(*priority) =>
            {
                Effect::Commutes
            }
            _ => op.0.effect(),
        }
    }

    fn start_for(&self, op: &Self::Op, _: &Values) -> Option<String> {
        op.0.start()
    }

    fn shape(&self) -> Shape {
        Shape::PriorityQueue
    }

    fn role(&self, op: &Self::Op) -> Role {
        op.0.role()
    }
}
