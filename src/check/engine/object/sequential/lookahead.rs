//! Rules out insertions into a sequence that a later removal would contradict.
//!
//! In a queue, if one process dequeues 1 and then 2, then `enqueue 2` cannot go before `enqueue 1`. Without this a search
//! would learn that only when the elements leave. It serves bounded queues, which `precedence` does not.

use foldhash::HashMap;

use super::prefix::{Operation, Place};
use crate::check::model::{End, HintedHistory, Role, Shape};
use crate::kernel::history::{Op, OpId};

/// The removals that one insertion is compared with.
const MOST_REMOVALS: usize = 1024;
/// It looks at this many in the time of one search state.
const REMOVALS_PER_STATE: u64 = 16;

/// An insertion or a removal.
#[derive(Clone, Copy)]
struct Access {
    operation: Operation,
    end: End,
}

/// An element that is put in once and taken out.
struct Removed {
    put: Access,
    take: Access,
}

/// The insertion of an element that is put in once.
struct Insertion {
    end: End,
    /// `None` if the element stays for good.
    take: Option<Access>,
}

#[derive(Default)]
struct Accesses {
    puts: Vec<Access>,
    takes: Vec<Access>,
}

#[derive(Default)]
pub(super) struct Lookahead {
    /// By object and the deadline of the removal.
    removed: Vec<Removed>,
    insertions: HashMap<OpId, Insertion>,
}

impl Lookahead {
    pub fn new<'a>(hinted: &HintedHistory, operations: impl Iterator<Item = &'a Operation>) -> Lookahead {
        let mut lookahead = Lookahead::default();
        if !matches!(hinted.shape, Shape::Queue | Shape::Stack | Shape::Sequence) || !hinted.starts_empty {
            return lookahead;
        }
        let (mut elements, mut has_pending_removals) = (HashMap::<_, Accesses>::default(), false);
        for &operation in operations {
            let access = |end| Access { operation, end };
            match hinted.role(operation.op) {
                Role::Put(element, end) => {
                    elements.entry((operation.object, element)).or_default().puts.push(access(end))
                }
                Role::Take(element, end) => {
                    elements.entry((operation.object, element)).or_default().takes.push(access(end))
                }
                _ => has_pending_removals |= !hinted.is_read_only(operation.op),
            }
        }
        for Accesses { puts, takes } in elements.values() {
            let (put, take) = match (&puts[..], &takes[..]) {
                (&[put], &[take]) => (put, Some(take)),
                (&[put], []) if !has_pending_removals => (put, None),
                _ => continue,
            };
            lookahead.removed.extend(take.map(|take| Removed { put, take }));
            lookahead.insertions.insert(put.operation.op, Insertion { end: put.end, take });
        }
        lookahead
            .removed
            .sort_unstable_by_key(|transit| (transit.take.operation.object, transit.take.operation.deadline));
        lookahead
    }

    /// Whether the element that `operation` has just put in stands in the way of one that must leave before it does.
    ///
    /// That is one that the same session removes earlier, or one whose removal returns more than `skew` before this
    /// element's is called. All that is due before `now` is done. `work` counts the elements looked at.
    pub fn blocks(
        &self,
        operation: &Operation,
        now: u32,
        skew: u32,
        is_left: impl Fn(Place) -> bool,
        work: &mut u64,
    ) -> bool {
        let Some(own) = self.insertions.get(&operation.op) else { return false };
        let due_before = |due| {
            let is_earlier = |other: &Removed| {
                (other.take.operation.object, other.take.operation.deadline) < (operation.object, due)
            };
            self.removed.partition_point(is_earlier)
        };
        let (first, last) = (due_before(now), due_before(own.take.map_or(Op::NEVER, |take| take.operation.deadline)));
        let earlier = &self.removed[first..last.clamp(first, first + MOST_REMOVALS)];
        *work += earlier.len() as u64 / REMOVALS_PER_STATE;
        earlier.iter().any(|Removed { put, take }| {
            let leaves_first = own.take.is_none_or(|own| {
                take.operation.place.session == own.operation.place.session
                    || take.operation.deadline.saturating_add(skew) < own.operation.call
            });
            // Of two elements, the one that came later lies towards the end that it came in by.
            let is_blocked = || if is_left(put.operation.place) { take.end != put.end } else { take.end == own.end };
            leaves_first && is_left(take.operation.place) && is_blocked()
        })
    }
}
