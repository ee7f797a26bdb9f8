//! What queues, stacks, priority queues and bags share: each element's two spans, and the pending removals.
//!
//! Time here counts gaps between events. An operation takes effect in a gap of its span, and those that share a gap
//! can be ordered freely.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::Hash;

use foldhash::HashMap;

use super::{priority, queue, stack};
use crate::check::engine::object::Decision;
use crate::check::model::{HintedHistory, Role, Shape};
use crate::kernel::history::{Dialect, History, Op, OpId};
use crate::kernel::value::Value;

/// An operation with the first and last gap in which it can take effect.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub op: OpId,
    pub first: u32,
    pub last: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Element {
    pub value: Value,
    pub put: Span,
    /// An element that stays is taken in the gap at the end of time.
    pub take: Span,
}

pub(super) struct Collection {
    /// In order of their insertions' calls; for a priority queue, least first.
    pub elements: Vec<Element>,
    /// Removals that found nothing.
    pub empties: Vec<Span>,
    /// The gap after all events. What is placed there does not happen.
    pub end: u32,
}

/// Each operation's gap, its place within that gap, and its number.
pub(super) type Schedule = Vec<(u32, u32, OpId)>;

impl Collection {
    /// For each empty removal, a gap in which no element need be present, given each element's removal gap.
    pub fn place_empties(&self, taken_at: impl Fn(usize) -> u32) -> Result<Vec<u32>, Decision> {
        if self.empties.is_empty() {
            return Ok(Vec::new());
        }
        // How far the elements that are present from each gap on reach, and which one reaches that far.
        let mut reach = vec![(0, 0); self.end as usize + 2];
        for (at, element) in self.elements.iter().enumerate() {
            let from = element.put.last as usize + 1;
            reach[from] = reach[from].max((taken_at(at), at as u32));
        }
        (1..reach.len()).for_each(|gap| reach[gap] = reach[gap].max(reach[gap - 1]));
        let place = |empty: &Span| {
            let (mut gap, mut present) = (empty.first, Vec::new());
            while gap <= empty.last && reach[gap as usize].0 > gap {
                present.push(self.elements[reach[gap as usize].1 as usize].put.op);
                gap = reach[gap as usize].0;
            }
            if gap <= empty.last { Ok(gap) } else { Err(Decision::refuted(empty.op, present)) }
        };
        self.empties.iter().map(place).collect()
    }

    /// Lets the pending `removal` take the element numbered `at`.
    fn assign(&mut self, at: usize, removal: Span) {
        let element = &mut self.elements[at];
        element.take = Span { first: removal.first.max(element.put.first), ..removal };
    }
}

/// Numbers the gaps among one key's events, so that arrays over time are as small as the key's history.
struct Clock {
    origin: u32,
    /// Left empty where the key has most of the events anyway.
    positions: Vec<u32>,
    end: u32,
}

impl Clock {
    fn new(history: &History, ops: &[OpId]) -> Clock {
        let events = || {
            ops.iter().flat_map(|&op| [history.op(op).call, history.op(op).deadline()]).filter(|&at| at != Op::NEVER)
        };
        let (origin, last) = (events().next().unwrap_or(0), events().max().unwrap_or(0));
        if ((last - origin) as usize) < 4 * ops.len() {
            return Clock { origin, positions: Vec::new(), end: last - origin + 1 };
        }
        let mut positions: Vec<_> = events().collect();
        positions.sort_unstable();
        Clock { origin, end: positions.len() as u32, positions }
    }

    fn span(&self, id: OpId, op: &Op) -> Span {
        let rank = |position| {
            if self.positions.is_empty() {
                position - self.origin
            } else {
                self.positions.partition_point(|&at| at < position) as u32
            }
        };
        Span { op: id, first: rank(op.call), last: if op.is_ok() { rank(op.ret) - 1 } else { self.end } }
    }
}

/// Decides `ops` as those of a collection of `shape`. `name` tells the elements apart, given an operation and its value.
pub(super) fn decide<N: Hash + Eq>(
    hinted: &HintedHistory,
    shape: Shape,
    ops: &[OpId],
    name: impl Fn(OpId, Value) -> N,
) -> Option<Decision> {
    let (history, clock) = (hinted.history, Clock::new(hinted.history, ops));
    let never = Span { op: OpId::MAX, first: clock.end, last: clock.end };
    let mut all = Collection { elements: Vec::with_capacity(ops.len() / 2), empties: Vec::new(), end: clock.end };
    let (mut index, mut takes, mut pending) =
        (HashMap::with_capacity_and_hasher(ops.len() / 2, Default::default()), Vec::new(), Vec::new());
    for &op in ops {
        let span = clock.span(op, history.op(op));
        match hinted.role(op) {
            Role::Put(value, _) if index.insert(name(op, value), all.elements.len() as u32).is_none() => {
                all.elements.push(Element { value, put: span, take: never })
            }
            Role::Take(value, _) => takes.push((value, span)),
            Role::TakeNothing => all.empties.push(span),
            Role::TakeAnything => pending.push(span),
            _ => return None,
        }
    }
    for (value, take) in takes {
        let Some(element) = index.get(&name(take.op, value)).map(|&at| &mut all.elements[at as usize]) else {
            return Some(Decision::refuted(take.op, []));
        };
        if element.take.op != never.op || take.last < element.put.first {
            return Some(Decision::refuted(take.op, []));
        }
        element.put.last = element.put.last.min(take.last);
        element.take = Span { first: take.first.max(element.put.first), ..take };
    }
    // A pending insertion whose element nobody saw may as well not have happened.
    all.elements.retain(|element| element.put.last < clock.end);
    if shape == Shape::PriorityQueue {
        let values = &history.values;
        let plain =
            |element: &Element| values.as_int(element.value).is_some() || values.as_text(element.value).is_some();
        if history.header.dialect == Dialect::Historycheck || !all.elements.iter().all(plain) {
            return None;
        }
        if all.elements.iter().all(|element| element.value.as_small().is_some()) {
            radsort::sort_by_key(&mut all.elements, |element| element.value.as_small().unwrap_or_default() as i32);
        } else {
            all.elements.sort_by(|a, b| values.compare(a.value, b.value));
        }
    }
    with_pending_removals(shape, all, &pending)
}

fn solve(shape: Shape, all: &Collection) -> Decision {
    let schedule = match shape {
        Shape::Queue => queue::schedule(all),
        Shape::Stack => stack::schedule(all),
        Shape::PriorityQueue => priority::schedule(all),
        _ => priority::schedule_bag(all),
    };
    schedule.map_or_else(
        |refuted| refuted,
        |mut schedule| {
            radsort::sort_by_key(&mut schedule, |step| step.0);
            schedule.chunk_by_mut(|a, b| a.0 == b.0).for_each(|gap| gap.sort_unstable_by_key(|step| step.1));
            Decision::Order(schedule.iter().take_while(|step| step.0 < all.end).map(|step| step.2).collect())
        },
    )
}

/// Hands the pending removals to the elements that nobody saw leave, the earliest to the most urgent.
fn with_pending_removals(shape: Shape, mut all: Collection, pending: &[Span]) -> Option<Decision> {
    let mut staying: Vec<usize> =
        (0..all.elements.len()).filter(|&at| all.elements[at].take.first == all.end).collect();
    staying.sort_by_key(|&at| all.elements[at].put.last);
    let hand_out = |all: &mut Collection, order: &[usize]| {
        let never = Span { op: OpId::MAX, first: all.end, last: all.end };
        order
            .iter()
            .zip(pending.iter().chain(std::iter::repeat(&never)))
            .for_each(|(&at, &removal)| all.assign(at, removal));
        solve(shape, all)
    };
    // In a queue or bag, whatever waits for one element also waits for all that were in before it.
    if pending.is_empty() || staying.is_empty() || matches!(shape, Shape::Queue | Shape::Bag) {
        return Some(hand_out(&mut all, &staying));
    }
    let certain = deadlines(shape, &all, &staying, |take| (take.first, take.last));
    let overdue = |(rank, due): (usize, &Due)| {
        due.gap < all.end && pending.get(rank).is_none_or(|removal| removal.first > due.gap)
    };
    if let Some(rank) = certain.iter().enumerate().position(overdue) {
        let related = certain[..=rank].iter().flat_map(|due| [all.elements[due.element].put.op, due.waiter]);
        return Some(Decision::refuted(certain[rank].waiter, related));
    }
    let mut guesses = [
        |take: Span| (take.last, take.first),
        |take: Span| (take.first, take.first),
        |take: Span| (take.last, take.last),
    ]
    .into_iter();
    let mut next = Some(certain);
    while let Some(dues) = next {
        if let found @ Decision::Order(_) = hand_out(&mut all, &dues.iter().map(|due| due.element).collect::<Vec<_>>())
        {
            return Some(found);
        }
        next = guesses.next().map(|guess| deadlines(shape, &all, &staying, guess));
    }
    // If even the earliest pending removal, used again and again, does not help, then nothing does.
    staying.iter().for_each(|&at| all.assign(at, pending[0]));
    Some(solve(shape, &all)).filter(|decision| matches!(decision, Decision::Refuted(_)))
}

/// The gap by which an element must be gone, and the removal that waits for it.
struct Due {
    gap: u32,
    element: usize,
    waiter: OpId,
}

/// The `staying` elements, most urgent first. `timing` gives the gap by which an element must be in to hold up a
/// removal, and the gap by which it must then be gone.
fn deadlines(shape: Shape, all: &Collection, staying: &[usize], timing: impl Fn(Span) -> (u32, u32)) -> Vec<Due> {
    // An element holds up the removal of any whose depth is greater than its own height.
    let height = |at: usize| if shape == Shape::Stack { all.end - all.elements[at].put.first } else { at as u32 };
    let first_copy =
        |at: usize| all.elements[..at].partition_point(|other| other.value != all.elements[at].value) as u32;
    let is_copy = |at: usize| at > 0 && all.elements[at - 1].value == all.elements[at].value;
    let depth = |at: usize| match shape {
        Shape::Stack => all.end - all.elements[at].put.last,
        _ if is_copy(at) => first_copy(at),
        _ => at as u32,
    };
    let taken = all.elements.iter().enumerate().filter(|(_, element)| element.take.last < all.end);
    let mut waiters: Vec<_> = taken
        .map(|(at, element)| (element.take, depth(at)))
        .chain(all.empties.iter().map(|&empty| (empty, u32::MAX)))
        .collect();
    radsort::sort_by_key(&mut waiters, |&(take, _)| timing(take).1);
    let (mut arriving, mut present, mut dues) = (staying.iter().peekable(), BinaryHeap::new(), Vec::new());
    let mut too_late = Vec::new();
    for (take, depth) in waiters {
        let (in_by, gap) = timing(take);
        while let Some(&at) = arriving.next_if(|&&at| all.elements[at].put.last < in_by) {
            present.push(Reverse((height(at), at)));
        }
        while let Some(&Reverse((_, element))) = present.peek().filter(|top| top.0.0 < depth) {
            if all.elements[element].put.last < in_by {
                dues.push(Due { gap, element, waiter: take.op });
                present.pop();
            } else {
                too_late.extend(present.pop());
            }
        }
        present.extend(too_late.drain(..));
    }
    let unhurried = present.into_sorted_vec().into_iter().rev().map(|top| top.0.1).chain(arriving.copied());
    dues.extend(unhurried.map(|element| Due { gap: all.end, element, waiter: OpId::MAX }));
    dues
}
