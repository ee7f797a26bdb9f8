//! Queues, stacks, priority queues and bags whose values are distinct.
//!
//! The value that a removal returns then identifies its insertion. So an element is just two intervals of time, that of
//! its insertion and that of its removal. `queue`, `stack` and `priority` each choose a linearization point in every
//! interval, in time close to linear. `pending` first decides which elements the pending removals took, and `matching`
//! guesses which copy a removal took where values repeat.
//!
//! Time is counted in *gaps* between events. An operation that is called at event 3 and returns at event 6 takes effect
//! in gap 3, 4 or 5. Operations that share a gap can be put in any order.

mod matching;
mod pending;
mod priority;
mod queue;
mod stack;

use std::hash::Hash;

use foldhash::HashMap;

use crate::check::engine::object::Decision;
use crate::check::model::{HintedHistory, Role, Shape};
use crate::kernel::history::{History, Op, OpId};
use crate::kernel::value::Value;

/// An operation with the first and last gap in which it can take effect.
#[derive(Clone, Copy)]
struct Span {
    pub op: OpId,
    pub first: u32,
    pub last: u32,
}

impl Span {
    /// A placeholder for the removal of an element that is never removed. `end` is the gap after all events.
    fn never(end: u32) -> Span {
        Span { op: OpId::MAX, first: end, last: end }
    }
}

#[derive(Clone, Copy)]
struct Element {
    pub value: Value,
    pub put: Span,
    /// [`Span::never`] if the element is never removed.
    pub take: Span,
}

struct Collection {
    /// In order of their insertions' calls; for a priority queue, least first.
    pub elements: Vec<Element>,
    /// Removals that found nothing.
    pub empties: Vec<Span>,
    /// The gap after all events. What is placed there does not happen.
    pub end: u32,
}

/// Each operation's gap, its place within that gap, and its number.
type Schedule = Vec<(u32, u32, OpId)>;

impl Collection {
    /// For each removal that found nothing, the first gap of its span in which the collection can be empty. `taken_at`
    /// gives the gap in which the element at an index is removed. If there is no such gap, the error is a refutation.
    pub fn place_empties(&self, taken_at: impl Fn(usize) -> u32) -> Result<Vec<u32>, Decision> {
        if self.empties.is_empty() {
            return Ok(Vec::new());
        }
        // For each gap, the latest removal of an element that has surely entered by then, and that element.
        let mut latest_removal = vec![(0, 0); self.end as usize + 2];
        for (at, element) in self.elements.iter().enumerate() {
            let from = element.put.last as usize + 1;
            latest_removal[from] = latest_removal[from].max((taken_at(at), at as u32));
        }
        (1..latest_removal.len())
            .for_each(|gap| latest_removal[gap] = latest_removal[gap].max(latest_removal[gap - 1]));
        let place = |empty: &Span| {
            let (mut gap, mut present) = (empty.first, Vec::new());
            while gap <= empty.last && latest_removal[gap as usize].0 > gap {
                present.push(self.elements[latest_removal[gap as usize].1 as usize].put.op);
                gap = latest_removal[gap as usize].0;
            }
            if gap <= empty.last { Ok(gap) } else { Err(Decision::refuted(empty.op, present)) }
        };
        self.empties.iter().map(place).collect()
    }
}

/// Numbers the gaps among one key's events, so that arrays over time are as small as the key's history.
struct Clock {
    origin: u32,
    /// The sorted positions of the key's events. It is empty if they are already dense, and then a gap's number is just
    /// its position minus `origin`.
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

pub(super) fn decide(hinted: &HintedHistory, ops: &[OpId]) -> Option<Decision> {
    decide_named(hinted, ops, |_, value| value).or_else(|| matching::guess(hinted, ops))
}

/// `name` identifies the element that an operation inserts or removes: by its value, or by the insertion that
/// `matching` guessed. The result is `None` if this method does not apply, as when two insertions have the same name.
fn decide_named<N: Hash + Eq>(
    hinted: &HintedHistory,
    ops: &[OpId],
    name: impl Fn(OpId, Value) -> N,
) -> Option<Decision> {
    let shape = hinted.shape;
    let (history, clock) = (hinted.history, Clock::new(hinted.history, ops));
    let never = Span::never(clock.end);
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
        if history.conventions().has_separate_priorities || !all.elements.iter().all(plain) {
            return None;
        }
        if all.elements.iter().all(|element| element.value.as_small().is_some()) {
            radsort::sort_by_key(&mut all.elements, |element| element.value.as_small().unwrap_or_default() as i32);
        } else {
            all.elements.sort_by(|a, b| values.compare(a.value, b.value));
        }
    }
    pending::decide(shape, all, &pending)
}

/// Decides a collection once it is settled which removal, if any, takes each element.
fn solve(shape: Shape, all: &Collection) -> Decision {
    let schedule = match shape {
        Shape::Queue => queue::schedule(all),
        Shape::Stack => stack::schedule(all),
        Shape::PriorityQueue => priority::schedule(all),
        _ => priority::schedule_bag(all),
    };
    let mut schedule = match schedule {
        Ok(schedule) => schedule,
        Err(refuted) => return refuted,
    };
    radsort::sort_by_key(&mut schedule, |&(gap, ..)| gap);
    for one_gap in schedule.chunk_by_mut(|a, b| a.0 == b.0) {
        one_gap.sort_unstable_by_key(|&(_, place, _)| place);
    }
    Decision::Order(schedule.iter().take_while(|&&(gap, ..)| gap < all.end).map(|&(.., op)| op).collect())
}
