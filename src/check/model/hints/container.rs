//! Hints for containers.

use crate::check::model::{Effect, End, Hints, Role, Shape};
use crate::kernel::model::container::{Bag, ContainerOp, PriorityQueue, Row, Sequence, take_copy};
use crate::kernel::model::{Mistake, Rank, Specification};
use crate::kernel::value::Value;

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
