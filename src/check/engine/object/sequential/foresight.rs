//! What the later removals of a sequence's distinct elements say about an insertion.
//!
//! Without it a search learns that it chose the wrong order of two insertions only when the elements leave.

use foldhash::HashMap;

use super::walk::{Item, Turn};
use crate::check::model::{End, HintedHistory, Role, Shape};
use crate::kernel::history::{Op, OpId};

/// The removals that one insertion is compared with.
const MOST_REMOVALS: usize = 1024;
/// It looks at this many in the time of one search state.
const REMOVALS_PER_STATE: u64 = 16;

/// An insertion or a removal.
#[derive(Clone, Copy)]
struct Passage {
    item: Item,
    turn: Turn,
    end: End,
}

/// An element that is put in once and taken out.
struct Transit {
    put: Passage,
    take: Passage,
}

/// The insertion of an element that is put in once.
struct Insertion {
    end: End,
    /// `None` if the element stays for good.
    take: Option<Passage>,
}

#[derive(Default)]
struct Passages {
    puts: Vec<Passage>,
    takes: Vec<Passage>,
}

#[derive(Default)]
pub(super) struct Foresight {
    /// By object and the deadline of the removal.
    transits: Vec<Transit>,
    insertions: HashMap<OpId, Insertion>,
}

impl Foresight {
    pub fn new<'a>(hinted: &HintedHistory, items: impl Iterator<Item = (&'a Item, Turn)>) -> Foresight {
        let mut foresight = Foresight::default();
        if !matches!(hinted.shape, Shape::Queue | Shape::Stack | Shape::Sequence) || !hinted.starts_empty {
            return foresight;
        }
        let (mut elements, mut may_vanish) = (HashMap::<_, Passages>::default(), false);
        for (&item, turn) in items {
            let passage = |end| Passage { item, turn, end };
            match hinted.role(item.op) {
                Role::Put(element, end) => elements.entry((item.object, element)).or_default().puts.push(passage(end)),
                Role::Take(element, end) => {
                    elements.entry((item.object, element)).or_default().takes.push(passage(end))
                }
                _ => may_vanish |= !hinted.is_read_only(item.op),
            }
        }
        for Passages { puts, takes } in elements.values() {
            let (put, take) = match (&puts[..], &takes[..]) {
                (&[put], &[take]) => (put, Some(take)),
                (&[put], []) if !may_vanish => (put, None),
                _ => continue,
            };
            foresight.transits.extend(take.map(|take| Transit { put, take }));
            foresight.insertions.insert(put.item.op, Insertion { end: put.end, take });
        }
        foresight.transits.sort_unstable_by_key(|transit| (transit.take.item.object, transit.take.item.deadline));
        foresight
    }

    /// Whether the element that `item` has just put in stands in the way of one that must leave before it does.
    ///
    /// That is one that the same session removes earlier, or one whose removal returns more than `skew` before this
    /// element's is called. All that is due before `now` is done. `work` counts the elements looked at.
    pub fn blocks(&self, item: &Item, now: u32, skew: u32, is_left: impl Fn(Turn) -> bool, work: &mut u64) -> bool {
        let Some(own) = self.insertions.get(&item.op) else { return false };
        let due_before = |due| {
            let is_earlier = |other: &Transit| (other.take.item.object, other.take.item.deadline) < (item.object, due);
            self.transits.partition_point(is_earlier)
        };
        let (first, last) = (due_before(now), due_before(own.take.map_or(Op::NEVER, |take| take.item.deadline)));
        let earlier = &self.transits[first..last.clamp(first, first + MOST_REMOVALS)];
        *work += earlier.len() as u64 / REMOVALS_PER_STATE;
        earlier.iter().any(|Transit { put, take }| {
            let leaves_first = own.take.is_none_or(|own| {
                take.turn.session == own.turn.session || take.item.deadline.saturating_add(skew) < own.item.call
            });
            // Of two elements, the one that came later lies towards the end that it came in by.
            let is_cut_off = || if is_left(put.turn) { take.end != put.end } else { take.end == own.end };
            leaves_first && is_left(take.turn) && is_cut_off()
        })
    }
}
