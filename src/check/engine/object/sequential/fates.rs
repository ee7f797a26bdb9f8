//! What the later removals of a sequence's distinct elements say about an insertion.
//!
//! Without it a search learns that it chose the wrong order of two insertions only when the elements leave.

use foldhash::HashMap;

use super::walk::{Item, Place};
use crate::check::model::{End, HintedHistory, Role, Shape};
use crate::kernel::history::{Op, OpId};

/// The removals that one insertion is compared with.
const FORESIGHT: usize = 1024;

/// An element that is put in once and taken out.
struct Fate {
    object: u32,
    /// The deadline of its removal.
    due: u32,
    put: (Place, End),
    take: (Place, End),
}

/// The insertion of an element that is put in once.
struct Insertion {
    end: End,
    /// The session that removes the element, and that removal; `None` if the element stays for good.
    removal: Option<(u32, Item)>,
}

#[derive(Default)]
pub(super) struct Fates {
    /// By object and deadline.
    fates: Vec<Fate>,
    insertions: HashMap<OpId, Insertion>,
}

impl Fates {
    pub fn new<'a>(bound: &HintedHistory, items: impl Iterator<Item = (&'a Item, Place)>) -> Fates {
        let mut found = Fates::default();
        if !matches!(bound.shape, Shape::Queue | Shape::Stack | Shape::Sequence) || !bound.starts_empty {
            return found;
        }
        let (mut uses, mut may_vanish) = (HashMap::<_, [Vec<_>; 2]>::default(), false);
        for (item, place) in items {
            match bound.role(item.op) {
                Role::Put(element, end) => uses.entry((item.object, element)).or_default()[0].push((item, place, end)),
                Role::Take(element, end) => uses.entry((item.object, element)).or_default()[1].push((item, place, end)),
                role => may_vanish |= role == Role::TakeAnything || !bound.is_read_only(item.op),
            }
        }
        for [puts, takes] in uses.values() {
            match (&puts[..], &takes[..]) {
                (&[(put, put_place, end)], &[(take, place, take_end)]) => {
                    let (object, due) = (put.object, take.deadline);
                    found.fates.push(Fate { object, due, put: (put_place, end), take: (place, take_end) });
                    found.insertions.insert(put.op, Insertion { end, removal: Some((place.0, *take)) });
                }
                (&[(put, _, end)], []) if !may_vanish => {
                    _ = found.insertions.insert(put.op, Insertion { end, removal: None })
                }
                _ => {}
            }
        }
        found.fates.sort_unstable_by_key(|fate| (fate.object, fate.due));
        found
    }

    /// Whether the element that `item` has just put in stands in the way of one that must leave before it does.
    ///
    /// That is one that the same session removes earlier, or one whose removal returns more than `skew` before this
    /// element's is called. All that is due before `now` is done. `work` counts the elements looked at.
    pub fn blocks(&self, item: &Item, [now, skew]: [u32; 2], is_left: impl Fn(Place) -> bool, work: &mut u64) -> bool {
        let Some(Insertion { end, removal }) = self.insertions.get(&item.op) else { return false };
        let own_due = removal.map_or(Op::NEVER, |(_, take)| take.deadline);
        let [first, last] =
            [now, own_due].map(|due| self.fates.partition_point(|fate| (fate.object, fate.due) < (item.object, due)));
        let earlier = &self.fates[first..last.clamp(first, first + FORESIGHT)];
        *work += earlier.len() as u64 / 16;
        earlier.iter().any(|Fate { due, put, take, .. }| {
            let leaves_first =
                removal.is_none_or(|(session, own)| take.0.0 == session || due.saturating_add(skew) < own.call);
            // Of two elements, the one that came later lies towards the end that it came in by.
            leaves_first && is_left(take.0) && if is_left(put.0) { take.1 != put.1 } else { take.1 == *end }
        })
    }
}
