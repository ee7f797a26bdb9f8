//! The laws of containers.
//!
//! In each, a legal order stays legal without all the operations on one element. That is
//! because the order in which two elements leave never depends on a third. It is the order of their places in the row,
//! or of their priorities and arrivals, or it is free.
//!
//! To see it, take one element out of every state of a legal order. An element that was next to leave still is, an
//! empty container is still empty, and a put that found room still does. Only a refused put, and a peek whose result
//! stands for several cases, may become illegal. Those are reads that concern no one element, and they are dropped too.

use super::Laws;
use crate::kernel::model::container::{Bag, ContainerOp, PriorityQueue, Row, Sequence};
use crate::kernel::model::{Effect, Role, Shape, Specification};
use crate::kernel::value::Values;

/// Only a put and a removal that did not find the container empty touch its elements.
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

/// An operation that finds the container empty leaves it so.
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

type Heap = <PriorityQueue as Specification>::State;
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
