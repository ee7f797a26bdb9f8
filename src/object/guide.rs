//! What the later fate of distinct elements says about the order in which they entered a sequence.
//!
//! Without it the search learns that it chose the wrong order of two insertions only when they leave.

use foldhash::HashMap;

use super::frontier::Item;
use crate::history::{Op, OpId};
use crate::model::{Bound, End, Role, Shape};

#[derive(Clone, Copy)]
struct Fate {
    put_end: End,
    put_deadline: u32,
    /// The end that it leaves by; `None` if it never does.
    take_end: Option<End>,
    take_call: u32,
    take_deadline: u32,
}

pub(super) struct Guide {
    fates: HashMap<OpId, Fate>,
}

impl Guide {
    /// Makes the guide for a collection that starts empty. It also settles the pending insertions among `items`:
    /// one whose element left has happened by then, and one that nothing could notice is dropped.
    pub fn prepare(bound: &Bound, items: &mut Vec<Item>) -> Option<Guide> {
        if matches!(bound.shape, Shape::Opaque | Shape::Set | Shape::Text) || !bound.starts_empty {
            return None;
        }
        #[derive(Default)]
        struct Uses {
            puts: u32,
            take: Option<(Item, End)>,
            mentions: u32,
        }
        let mut uses = HashMap::<_, Uses>::default();
        let (mut blind_takes, mut size_matters) = (false, false);
        for item in items.iter() {
            match bound.role(item.op) {
                Role::Put(element, _) => uses.entry(element).or_default().puts += 1,
                Role::Take(element, end) => {
                    let uses = uses.entry(element).or_default();
                    (uses.take, uses.mentions) = (Some((*item, end)), uses.mentions + 1);
                }
                Role::About(element) => uses.entry(element).or_default().mentions += 1,
                Role::TakeAnything => blind_takes = true,
                Role::TakeNothing => {}
                Role::Lists | Role::Other => size_matters = true,
            }
        }
        let mut fates = HashMap::default();
        items.retain_mut(|item| {
            let Role::Put(element, put_end) = bound.role(item.op) else { return true };
            let uses = &uses[&element];
            let mut fate = Fate {
                put_end,
                put_deadline: item.deadline,
                take_end: None,
                take_call: Op::NEVER,
                take_deadline: Op::NEVER,
            };
            match uses.take {
                Some((take, end)) if uses.puts == 1 && take.deadline > item.call => {
                    item.deadline = item.deadline.min(take.deadline);
                    fate = Fate {
                        put_deadline: item.deadline,
                        take_end: Some(end),
                        take_call: take.call,
                        take_deadline: take.deadline,
                        ..fate
                    };
                    fates.insert(item.op, fate);
                }
                None if uses.puts == 1 && !blind_takes => drop(fates.insert(item.op, fate)),
                _ => {}
            }
            item.deadline != Op::NEVER || uses.mentions > 0 || size_matters
        });
        matches!(bound.shape, Shape::Queue | Shape::Stack | Shape::Sequence).then_some(Guide { fates })
    }

    /// Whether the insertion `first` comes before the insertion `second` in every legal order.
    pub fn precedes(&self, first: OpId, second: OpId) -> bool {
        let (Some(first), Some(second)) = (self.fates.get(&first), self.fates.get(&second)) else { return false };
        // Suppose the opposite: `first` went in while `second` was still there, and so lies nearer their end.
        if first.put_end != second.put_end || second.take_call < first.put_deadline {
            return false;
        }
        let by_near_end = |fate: &Fate| fate.take_end.map(|end| end == fate.put_end);
        // The nearer one must be gone before the other leaves by the near end, and the reverse for the far end.
        let first_in_the_way = by_near_end(second) == Some(true)
            && (second.take_deadline < first.take_call || by_near_end(first) == Some(false));
        let second_in_the_way = by_near_end(first) == Some(false) && first.take_deadline < second.take_call;
        first_in_the_way || second_in_the_way
    }
}
