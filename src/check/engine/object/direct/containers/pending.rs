//! Decides which elements the pending removals took.
//!
//! An element that no ok removal returned is *unclaimed*. It stayed to the end, or a pending removal took it. The
//! earliest pending removal goes to the most urgent such element, as in earliest-deadline-first scheduling.
//!
//! In a queue or a bag the most urgent is the oldest, and that is exact. In a stack or a priority queue an element is
//! urgent if it is in the way of a removal: on top of that removal's element, or less than it. Whether it is can depend
//! on timing, so several guesses are tried, and two relaxations can refute.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Collection, Span, solve};
use crate::check::engine::object::Decision;
use crate::check::model::Shape;
use crate::kernel::history::OpId;

/// When an element counts as being in the way of a removal, and when it must then be gone.
#[derive(Clone, Copy)]
struct Timing {
    /// It is in the way if it has surely entered before this gap.
    entered_before: u32,
    gone_by: u32,
}

/// What holds whenever the removal takes effect.
const CERTAIN: fn(Span) -> Timing = |take| Timing { entered_before: take.first, gone_by: take.last };
const GUESSES: [fn(Span) -> Timing; 3] = [
    |take| Timing { entered_before: take.last, gone_by: take.first },
    |take| Timing { entered_before: take.first, gone_by: take.first },
    |take| Timing { entered_before: take.last, gone_by: take.last },
];

/// The gap by which an unclaimed element must be gone, and the removal that it is in the way of.
struct Deadline {
    element: usize,
    gap: u32,
    blocked: OpId,
}

/// `pending` has the pending removals in order of their calls.
pub(super) fn decide(shape: Shape, mut all: Collection, pending: &[Span]) -> Option<Decision> {
    let mut unclaimed: Vec<usize> =
        (0..all.elements.len()).filter(|&at| all.elements[at].take.first == all.end).collect();
    unclaimed.sort_by_key(|&at| all.elements[at].put.last);
    if pending.is_empty() || unclaimed.is_empty() || matches!(shape, Shape::Queue | Shape::Bag) {
        assign(&mut all, unclaimed.into_iter(), pending.iter().copied());
        return Some(solve(shape, &all));
    }
    // The first relaxation: enough pending removals must have been called by each deadline that is certain.
    let certain = deadlines(shape, &all, &unclaimed, CERTAIN);
    for (rank, deadline) in certain.iter().enumerate() {
        if deadline.gap < all.end && pending.get(rank).is_none_or(|removal| removal.first > deadline.gap) {
            let related = certain[..=rank].iter().flat_map(|it| [all.elements[it.element].put.op, it.blocked]);
            return Some(Decision::refuted(deadline.blocked, related));
        }
    }
    let (mut by_urgency, mut guesses) = (certain, GUESSES.into_iter());
    loop {
        assign(&mut all, by_urgency.iter().map(|deadline| deadline.element), pending.iter().copied());
        if let found @ Decision::Order(_) = solve(shape, &all) {
            return Some(found);
        }
        let Some(guess) = guesses.next() else { break };
        by_urgency = deadlines(shape, &all, &unclaimed, guess);
    }
    // The second relaxation: the earliest pending removal takes every element.
    assign(&mut all, unclaimed.into_iter(), std::iter::repeat(pending[0]));
    match solve(shape, &all) {
        Decision::Order(_) => None,
        refuted => Some(refuted),
    }
}

/// Gives each of `elements` the next of `removals`. Those that get none stay.
fn assign(all: &mut Collection, elements: impl Iterator<Item = usize>, mut removals: impl Iterator<Item = Span>) {
    for at in elements {
        let (element, removal) = (&mut all.elements[at], removals.next().unwrap_or(Span::never(all.end)));
        element.take = Span { first: removal.first.max(element.put.first), ..removal };
    }
}

/// The `unclaimed` elements, most urgent first.
fn deadlines(shape: Shape, all: &Collection, unclaimed: &[usize], timing: fn(Span) -> Timing) -> Vec<Deadline> {
    // Element A is in the way of element B if A's least distance from the exit is less than B's sure distance.
    let elements = &all.elements;
    let least_distance = |at: usize| if shape == Shape::Stack { all.end - elements[at].put.first } else { at as u32 };
    let sure_distance = |at: usize| {
        if shape == Shape::Stack {
            return all.end - elements[at].put.last;
        }
        // Copies of one value are not in each other's way.
        let is_copy = at > 0 && elements[at - 1].value == elements[at].value;
        if is_copy {
            elements[..at].partition_point(|other| other.value != elements[at].value) as u32
        } else {
            at as u32
        }
    };
    // Each ok removal with the distance of what it returned. Everything is in the way of one that found nothing.
    let mut removals: Vec<(Span, u32)> = Vec::new();
    for (at, element) in elements.iter().enumerate().filter(|(_, element)| element.take.last < all.end) {
        removals.push((element.take, sure_distance(at)));
    }
    removals.extend(all.empties.iter().map(|&empty| (empty, u32::MAX)));
    radsort::sort_by_key(&mut removals, |&(take, _)| timing(take).gone_by);

    let mut not_entered = unclaimed.iter().copied().peekable();
    let (mut present, mut entered_later, mut deadlines) = (BinaryHeap::new(), Vec::new(), Vec::new());
    for (take, distance) in removals {
        let Timing { entered_before, gone_by } = timing(take);
        while let Some(at) = not_entered.next_if(|&at| elements[at].put.last < entered_before) {
            present.push(Reverse((least_distance(at), at)));
        }
        while let Some(&nearest @ Reverse((own_distance, element))) = present.peek()
            && own_distance < distance
        {
            present.pop();
            if elements[element].put.last < entered_before {
                deadlines.push(Deadline { element, gap: gone_by, blocked: take.op });
            } else {
                entered_later.push(nearest);
            }
        }
        present.extend(entered_later.drain(..));
    }
    let nearest_first = present.into_sorted_vec().into_iter().rev().map(|Reverse((_, element))| element);
    for element in nearest_first.chain(not_entered) {
        deadlines.push(Deadline { element, gap: all.end, blocked: OpId::MAX });
    }
    deadlines
}
