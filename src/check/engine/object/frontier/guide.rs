//! Narrows the intervals of a sequence's insertions and removals, by constraint propagation.
//!
//! In a queue, if `dequeue → 1` returns before `dequeue → 2` is called, then `enqueue 1` took effect before `enqueue 2`,
//! however much they overlap. Without this the search would learn that it chose the wrong order only when the elements
//! leave.
//!
//! Each constraint comes from a pair of elements. That is sound because a legal order stays legal when it is cut down
//! to the operations on two elements. Unlike `precedence`, this also works for bounded queues.

use foldhash::HashMap;

use crate::check::engine::object::Refutation;
use crate::check::engine::object::cut::Timed;
use crate::check::model::{End, HintedHistory, Role, Shape};
use crate::kernel::history::{Op, OpId};
use crate::kernel::value::Value;

/// The most later operations that one operation is compared with. A pending operation overlaps all later ones, so
/// without a limit the cost could be quadratic.
const NEIGHBOURS: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Interval {
    call: u32,
    deadline: u32,
}

impl Interval {
    /// The exit time of an element that is never removed.
    const AFTER_ALL: Interval = Interval { call: Op::NEVER - 1, deadline: Op::NEVER };

    fn of(timed: &Timed) -> Interval {
        Interval { call: timed.call, deadline: timed.deadline }
    }
}

/// An insertion or a removal.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Event {
    /// The index of its operation.
    index: usize,
    time: Interval,
    /// The end of the sequence that it acts on. `None` for the exit of an element that is never removed, and for a
    /// removal that found nothing.
    end: Option<End>,
}

/// An element's time in the sequence, from its insertion to its removal.
///
/// A removal that found nothing is also a `Stay`, with itself as both entry and exit. No element's stay may overlap it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stay {
    entry: Event,
    exit: Event,
}

/// How the stays of two elements lie, the first of which enters first.
#[derive(Clone, Copy)]
enum Overlap {
    /// The first leaves before the second enters.
    Apart,
    /// Both are in at once, and the first leaves first, as in a queue.
    Staggered,
    /// Both are in at once, and the second leaves first, as in a stack.
    Nested,
}

/// Each legal way for `first` to enter before `second`. An item is the two stays, with their intervals narrowed to fit.
fn arrangements(first: Stay, second: Stay) -> impl Iterator<Item = (Stay, Stay)> {
    let are_elements = first.entry.end.is_some() && second.entry.end.is_some();
    // While both are in, `second` is nearer than `first` to the end where `second` entered. So `first` cannot leave by
    // that end, and `second` can leave by no other.
    let is_legal = move |overlap: &Overlap| match overlap {
        Overlap::Apart => true,
        Overlap::Staggered => are_elements && first.exit.end != second.entry.end,
        Overlap::Nested => are_elements && second.exit.end == second.entry.end,
    };
    let overlaps = [Overlap::Apart, Overlap::Staggered, Overlap::Nested];
    overlaps.into_iter().filter(is_legal).filter_map(move |overlap| arrange(first, second, overlap))
}

/// The two stays with only the times that `overlap` allows, if it allows any.
fn arrange(mut first: Stay, mut second: Stay, overlap: Overlap) -> Option<(Stay, Stay)> {
    let mut events = match overlap {
        Overlap::Apart => [&mut first.entry, &mut first.exit, &mut second.entry, &mut second.exit],
        Overlap::Staggered => [&mut first.entry, &mut second.entry, &mut first.exit, &mut second.exit],
        Overlap::Nested => [&mut first.entry, &mut second.entry, &mut second.exit, &mut first.exit],
    };
    let (mut call, mut deadline) = (0, Op::NEVER);
    for event in &mut events {
        call = call.max(event.time.call);
        event.time.call = call;
    }
    for event in events.into_iter().rev() {
        deadline = deadline.min(event.time.deadline);
        event.time.deadline = deadline;
        if event.time.call >= deadline {
            return None;
        }
    }
    Some((first, second))
}

impl Stay {
    /// Widens the entry and exit intervals so that they also cover those of `other`.
    fn widened(mut self, other: Stay) -> Stay {
        for (own, other) in [(&mut self.entry.time, other.entry.time), (&mut self.exit.time, other.exit.time)] {
            *own = Interval { call: own.call.min(other.call), deadline: own.deadline.max(other.deadline) };
        }
        self
    }
}

pub(super) struct Guide {
    /// By insertion.
    stays: HashMap<OpId, Stay>,
}

impl Guide {
    /// Makes the guide for a sequence that starts empty, narrows the intervals of `ops`, and drops the pending
    /// insertions that nothing could notice.
    pub fn prepare(hinted: &HintedHistory, ops: &mut Vec<Timed>) -> Result<Option<Guide>, Refutation> {
        if !hinted.shape.is_container() || !hinted.starts_empty {
            return Ok(None);
        }
        let elements = ElementUses::new(hinted, ops);
        let mut stays = elements.certain_stays(hinted, ops);
        let is_sequence = matches!(hinted.shape, Shape::Queue | Shape::Stack | Shape::Sequence);
        if is_sequence {
            narrow(&mut stays, ops)?;
        }
        let events = stays.iter().flat_map(|stay| [stay.entry, stay.exit]);
        for event in events.filter(|event| event.time != Interval::AFTER_ALL) {
            let timed = &mut ops[event.index];
            timed.call = timed.call.max(event.time.call);
            timed.deadline = timed.deadline.min(event.time.deadline);
        }
        let of_elements = stays.into_iter().filter(|stay| stay.entry.end.is_some());
        let stays = of_elements.map(|stay| (ops[stay.entry.index].op, stay)).collect();
        ops.retain(|timed| !elements.is_unnoticed(hinted, timed));
        ops.sort_by_key(|timed| timed.call);
        Ok(is_sequence.then_some(Guide { stays }))
    }

    /// Whether the insertion `first` comes before the insertion `second` in every legal order.
    pub fn precedes(&self, first: OpId, second: OpId) -> bool {
        match (self.stays.get(&first), self.stays.get(&second)) {
            (Some(&first), Some(&second)) => arrangements(second, first).next().is_none(),
            _ => false,
        }
    }
}

/// What the operations do with one element.
#[derive(Default)]
struct Uses {
    puts: u32,
    take: Option<Event>,
    is_seen: bool,
}

#[derive(Default)]
struct ElementUses {
    uses: HashMap<Value, Uses>,
    has_pending_removals: bool,
    /// Whether some operation depends on elements that it does not name.
    size_matters: bool,
}

impl ElementUses {
    fn new(hinted: &HintedHistory, ops: &[Timed]) -> ElementUses {
        let mut elements = ElementUses::default();
        for (at, timed) in ops.iter().enumerate() {
            match hinted.role(timed.op) {
                Role::Put(element, _) => elements.uses.entry(element).or_default().puts += 1,
                Role::Take(element, end) => {
                    let uses = elements.uses.entry(element).or_default();
                    uses.take = Some(Event { index: at, time: Interval::of(timed), end: Some(end) });
                    uses.is_seen = true;
                }
                Role::About(element) => elements.uses.entry(element).or_default().is_seen = true,
                Role::TakeAnything => elements.has_pending_removals = true,
                Role::TakeNothing => {}
                Role::Lists | Role::Other => elements.size_matters = true,
            }
        }
        elements
    }

    fn is_unnoticed(&self, hinted: &HintedHistory, timed: &Timed) -> bool {
        let Role::Put(element, _) = hinted.role(timed.op) else { return false };
        timed.deadline == Op::NEVER && !self.uses[&element].is_seen && !self.size_matters
    }

    /// The stays of the removals that found nothing, and of the elements that were inserted once and whose fate is
    /// known. Either an ok removal returned the element, or no pending removal could have taken it.
    fn certain_stays(&self, hinted: &HintedHistory, ops: &[Timed]) -> Vec<Stay> {
        let mut stays = Vec::new();
        for (at, timed) in ops.iter().enumerate() {
            let mut entry = Event { index: at, time: Interval::of(timed), end: None };
            match hinted.role(timed.op) {
                Role::TakeNothing => stays.push(Stay { entry, exit: entry }),
                Role::Put(element, end) if self.uses[&element].puts == 1 => {
                    entry.end = Some(end);
                    match self.uses[&element].take {
                        // An insertion whose element left has happened by then, pending or not.
                        Some(exit) if exit.time.deadline > timed.call => {
                            entry.time.deadline = timed.deadline.min(exit.time.deadline);
                            stays.push(Stay { entry, exit });
                        }
                        None if !self.has_pending_removals && timed.deadline != Op::NEVER => {
                            stays.push(Stay { entry, exit: Event { index: at, time: Interval::AFTER_ALL, end: None } })
                        }
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        stays
    }
}

/// Narrows each stay's times to what every overlapping stay allows, to a fixed point.
fn narrow(stays: &mut [Stay], ops: &[Timed]) -> Result<(), Refutation> {
    let mut owners = vec![None; ops.len()];
    for (number, stay) in stays.iter().enumerate() {
        owners[stay.entry.index] = Some(number);
        owners[stay.exit.index] = Some(number);
    }
    let mut has_changed = vec![true; stays.len()];
    while has_changed.contains(&true) {
        let is_stale = std::mem::replace(&mut has_changed, vec![false; stays.len()]);
        for (at, timed) in ops.iter().enumerate() {
            let Some(one) = owners[at] else { continue };
            let later = (at + 1..ops.len()).take(NEIGHBOURS);
            for other in later.take_while(|&next| ops[next].call < timed.deadline).filter_map(|next| owners[next]) {
                if other != one && (is_stale[one] || is_stale[other]) {
                    let narrowed = narrow_pair(stays[one], stays[other], ops)?;
                    for (number, stay) in [(one, narrowed.0), (other, narrowed.1)] {
                        has_changed[number] |= stays[number] != stay;
                        stays[number] = stay;
                    }
                }
            }
        }
    }
    Ok(())
}

/// The two stays with only the times that some legal arrangement allows.
fn narrow_pair(one: Stay, other: Stay, ops: &[Timed]) -> Result<(Stay, Stay), Refutation> {
    let all = arrangements(one, other).chain(arrangements(other, one).map(|(other, one)| (one, other)));
    all.reduce(|widest, way| (widest.0.widened(way.0), widest.1.widened(way.1))).ok_or_else(|| {
        let (later, earlier) = if one.exit.index > other.exit.index { (one, other) } else { (other, one) };
        Refutation { culprit: ops[later.exit.index].op, related: vec![ops[earlier.entry.index].op] }
    })
}
