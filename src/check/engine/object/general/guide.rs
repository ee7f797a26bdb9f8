//! What the later removals of a sequence's distinct elements say about when they entered and left.
//!
//! Without it the search learns that it chose the wrong order of two insertions only when they leave. All that is
//! inferred here follows from two elements at a time, whose own operations must be legal by themselves.

use foldhash::HashMap;

use crate::check::engine::object::Refutation;
use crate::check::engine::object::frontier::Item;
use crate::check::model::{End, HintedHistory, Role, Shape};
use crate::kernel::history::{Op, OpId};
use crate::kernel::value::Value;

/// Overlapping operations that each is compared with, which bounds the cost of a long pending one.
const NEIGHBOURS: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Interval {
    call: u32,
    deadline: u32,
}

impl Interval {
    /// When an element that stays is taken.
    const AFTER_ALL: Interval = Interval { call: Op::NEVER - 1, deadline: Op::NEVER };

    fn of(item: &Item) -> Interval {
        Interval { call: item.call, deadline: item.deadline }
    }
}

/// An insertion or a removal.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Crossing {
    /// Its index among the items.
    item: usize,
    time: Interval,
    /// `None` for the removal of an element that stays, and for a removal that found nothing.
    end: Option<End>,
}

/// An element's time in the sequence. A removal that found nothing is both crossings of a stay of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stay {
    entry: Crossing,
    exit: Crossing,
}

/// How the stays of two elements lie, the first of which enters first.
#[derive(Clone, Copy)]
enum Overlap {
    Apart,
    Staggered,
    Nested,
}

/// Each legal way for `first` to go in before `second`, as the times that it leaves for both.
fn ways(first: Stay, second: Stay) -> impl Iterator<Item = (Stay, Stay)> {
    let are_elements = first.entry.end.is_some() && second.entry.end.is_some();
    // While both are in, `second` lies towards the end that it came in by.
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
    let mut crossings = match overlap {
        Overlap::Apart => [&mut first.entry, &mut first.exit, &mut second.entry, &mut second.exit],
        Overlap::Staggered => [&mut first.entry, &mut second.entry, &mut first.exit, &mut second.exit],
        Overlap::Nested => [&mut first.entry, &mut second.entry, &mut second.exit, &mut first.exit],
    };
    let (mut call, mut deadline) = (0, Op::NEVER);
    for crossing in &mut crossings {
        call = call.max(crossing.time.call);
        crossing.time.call = call;
    }
    for crossing in crossings.into_iter().rev() {
        deadline = deadline.min(crossing.time.deadline);
        crossing.time.deadline = deadline;
        if crossing.time.call >= deadline {
            return None;
        }
    }
    Some((first, second))
}

impl Stay {
    /// With every time that either has.
    fn widened(mut self, other: Stay) -> Stay {
        for (own, other) in [(&mut self.entry.time, other.entry.time), (&mut self.exit.time, other.exit.time)] {
            *own = Interval { call: own.call.min(other.call), deadline: own.deadline.max(other.deadline) };
        }
        self
    }
}

pub(in crate::check::engine::object) struct Guide {
    /// By insertion.
    stays: HashMap<OpId, Stay>,
}

impl Guide {
    /// Makes the guide for a sequence that starts empty, narrows the intervals of `items`, and drops the pending
    /// insertions that nothing could notice.
    pub(super) fn prepare(hinted: &HintedHistory, items: &mut Vec<Item>) -> Result<Option<Guide>, Refutation> {
        if !hinted.shape.is_container() || !hinted.starts_empty {
            return Ok(None);
        }
        let census = Census::new(hinted, items);
        let mut stays = census.certain_stays(hinted, items);
        let is_sequence = matches!(hinted.shape, Shape::Queue | Shape::Stack | Shape::Sequence);
        if is_sequence {
            narrow(&mut stays, items)?;
        }
        let crossings = stays.iter().flat_map(|stay| [stay.entry, stay.exit]);
        for crossing in crossings.filter(|crossing| crossing.time != Interval::AFTER_ALL) {
            let item = &mut items[crossing.item];
            item.call = item.call.max(crossing.time.call);
            item.deadline = item.deadline.min(crossing.time.deadline);
        }
        let of_elements = stays.into_iter().filter(|stay| stay.entry.end.is_some());
        let stays = of_elements.map(|stay| (items[stay.entry.item].op, stay)).collect();
        items.retain(|item| !census.is_unnoticed(hinted, item));
        items.sort_by_key(|item| item.call);
        Ok(is_sequence.then_some(Guide { stays }))
    }

    /// Whether the insertion `first` comes before the insertion `second` in every legal order.
    pub fn precedes(&self, first: OpId, second: OpId) -> bool {
        match (self.stays.get(&first), self.stays.get(&second)) {
            (Some(&first), Some(&second)) => ways(second, first).next().is_none(),
            _ => false,
        }
    }
}

/// What the operations do with one element.
#[derive(Default)]
struct Uses {
    puts: u32,
    take: Option<Crossing>,
    is_seen: bool,
}

#[derive(Default)]
struct Census {
    uses: HashMap<Value, Uses>,
    has_pending_removals: bool,
    /// Whether some operation depends on elements that it does not name.
    size_matters: bool,
}

impl Census {
    fn new(hinted: &HintedHistory, items: &[Item]) -> Census {
        let mut census = Census::default();
        for (at, item) in items.iter().enumerate() {
            match hinted.role(item.op) {
                Role::Put(element, _) => census.uses.entry(element).or_default().puts += 1,
                Role::Take(element, end) => {
                    let uses = census.uses.entry(element).or_default();
                    uses.take = Some(Crossing { item: at, time: Interval::of(item), end: Some(end) });
                    uses.is_seen = true;
                }
                Role::About(element) => census.uses.entry(element).or_default().is_seen = true,
                Role::TakeAnything => census.has_pending_removals = true,
                Role::TakeNothing => {}
                Role::Lists | Role::Other => census.size_matters = true,
            }
        }
        census
    }

    fn is_unnoticed(&self, hinted: &HintedHistory, item: &Item) -> bool {
        let Role::Put(element, _) = hinted.role(item.op) else { return false };
        item.deadline == Op::NEVER && !self.uses[&element].is_seen && !self.size_matters
    }

    /// The stays of the removals that found nothing, and of the elements that entered once and are known to have left or
    /// not.
    fn certain_stays(&self, hinted: &HintedHistory, items: &[Item]) -> Vec<Stay> {
        let mut stays = Vec::new();
        for (at, item) in items.iter().enumerate() {
            let mut entry = Crossing { item: at, time: Interval::of(item), end: None };
            match hinted.role(item.op) {
                Role::TakeNothing => stays.push(Stay { entry, exit: entry }),
                Role::Put(element, end) if self.uses[&element].puts == 1 => {
                    entry.end = Some(end);
                    match self.uses[&element].take {
                        // An insertion whose element left has happened by then, pending or not.
                        Some(exit) if exit.time.deadline > item.call => {
                            entry.time.deadline = item.deadline.min(exit.time.deadline);
                            stays.push(Stay { entry, exit });
                        }
                        None if !self.has_pending_removals && item.deadline != Op::NEVER => stays
                            .push(Stay { entry, exit: Crossing { item: at, time: Interval::AFTER_ALL, end: None } }),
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
fn narrow(stays: &mut [Stay], items: &[Item]) -> Result<(), Refutation> {
    let mut owners = vec![None; items.len()];
    for (number, stay) in stays.iter().enumerate() {
        owners[stay.entry.item] = Some(number);
        owners[stay.exit.item] = Some(number);
    }
    let mut has_changed = vec![true; stays.len()];
    while has_changed.contains(&true) {
        let is_stale = std::mem::replace(&mut has_changed, vec![false; stays.len()]);
        for (at, item) in items.iter().enumerate() {
            let Some(one) = owners[at] else { continue };
            let later = (at + 1..items.len()).take(NEIGHBOURS);
            for other in later.take_while(|&next| items[next].call < item.deadline).filter_map(|next| owners[next]) {
                if other != one && (is_stale[one] || is_stale[other]) {
                    let narrowed = narrow_pair(stays[one], stays[other], items)?;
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

/// The two stays with only the times that some legal way allows.
fn narrow_pair(one: Stay, other: Stay, items: &[Item]) -> Result<(Stay, Stay), Refutation> {
    let all = ways(one, other).chain(ways(other, one).map(|(other, one)| (one, other)));
    all.reduce(|widest, way| (widest.0.widened(way.0), widest.1.widened(way.1))).ok_or_else(|| {
        let (later, earlier) = if one.exit.item > other.exit.item { (one, other) } else { (other, one) };
        Refutation { culprit: items[later.exit.item].op, related: vec![items[earlier.entry.item].op] }
    })
}
