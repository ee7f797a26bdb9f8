//! The laws of containers.
//!
//! Each is a [`Structure::Container`]: a legal order stays legal without all the operations on one element. That is
//! because the order in which two elements leave never depends on a third. It is the order of their places in the row,
//! or of their priorities and arrivals, or it is free.
//!
//! To see it, take one element out of every state of a legal order. An element that was next to leave still is, an
//! empty container is still empty, and a put that found room still does. Only a refused put, and a peek whose result
//! stands for several cases, may become illegal. Those are reads that concern no one element, and they are dropped too.

use super::{Concern, Footprint, Laws, Structure};
use crate::kernel::model::Specification;
use crate::kernel::model::container::{Bag, ContainerOp, PriorityQueue, Row, Sequence};
use crate::kernel::value::Values;

/// Only a put and a removal that did not find the container empty touch its elements.
fn footprint<State>(op: &ContainerOp) -> Footprint<State> {
    Footprint::reads_if(!matches!(concern(op), Concern::Adds(_) | Concern::Removes(_) | Concern::RemovesAny))
}

fn concern(op: &ContainerOp) -> Concern {
    match op {
        ContainerOp::Put(element, _) => Concern::Adds(*element),
        ContainerOp::Take(None, _) => Concern::RemovesAny,
        ContainerOp::Take(Some(taken), _) => taken.map_or(Concern::FindsEmpty, Concern::Removes),
        ContainerOp::Peek(Some(seen), _) => seen.map_or(Concern::FindsEmpty, Concern::About),
        _ => Concern::Other,
    }
}

/// An operation that finds the container empty leaves it so.
fn start_for(op: &ContainerOp) -> Option<String> {
    (concern(op) == Concern::FindsEmpty).then(|| "[]".into())
}

impl Laws<Row, ContainerOp> for Sequence {
    fn footprint(&self, op: &ContainerOp) -> Footprint<Row> {
        footprint(op)
    }

    fn structure(&self) -> Structure {
        Structure::Container
    }

    fn concern(&self, op: &ContainerOp) -> Concern {
        concern(op)
    }

    fn is_first_in_first_out(&self) -> bool {
        matches!(self, Sequence::Queue | Sequence::BoundedQueue)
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
    fn footprint(&self, op: &ContainerOp) -> Footprint<BagState> {
        footprint(op)
    }

    fn structure(&self) -> Structure {
        Structure::Container
    }

    fn concern(&self, op: &ContainerOp) -> Concern {
        concern(op)
    }

    fn is_empty(&self, bag: &BagState) -> bool {
        bag.is_empty()
    }

    fn start_for(&self, op: &ContainerOp, _: &Values) -> Option<String> {
        start_for(op)
    }

    /// Nothing waits for a pending dequeue, and more elements make no operation illegal but one that finds the bag
    /// empty. So move each pending dequeue to just before the next of those, or out of the order if there is none.
    /// There they take all that is left, whichever each takes.
    fn first_outcome_suffices(&self, op: &ContainerOp) -> bool {
        concern(op) == Concern::RemovesAny
    }
}

type Heap = <PriorityQueue as Specification>::State;
type HeapOp = <PriorityQueue as Specification>::Op;

impl Laws<Heap, HeapOp> for PriorityQueue {
    fn footprint(&self, (op, _): &HeapOp) -> Footprint<Heap> {
        footprint(op)
    }

    fn structure(&self) -> Structure {
        Structure::Container
    }

    fn concern(&self, (op, _): &HeapOp) -> Concern {
        concern(op)
    }

    fn is_empty(&self, heap: &Heap) -> bool {
        heap.is_empty()
    }

    fn start_for(&self, (op, _): &HeapOp, _: &Values) -> Option<String> {
        start_for(op)
    }
}
