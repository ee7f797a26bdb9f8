//! Queues. Elements enter and leave in one order, which must keep real time among insertions and among removals.
//!
//! That is a topological sort of two interval orders at once. It is stuck just when some element entered before another
//! and left after it, as in `enqueue 1, enqueue 2, dequeue → 2, dequeue → 1` with no overlap.

use super::{Collection, Schedule, Span};
use crate::check::engine::object::Decision;

/// The real-time order of the insertions, or of the removals. A *member* is an element, or a removal that found
/// nothing.
struct Side {
    /// Members by the first gap of their spans and by the last, each as `gap << 32 | member`.
    by_first: Vec<u64>,
    by_last: Vec<u64>,
    /// How many of `by_first` have no unplaced predecessor.
    released: usize,
    /// The index in `by_last` of the first member that is not placed.
    soonest: usize,
}

impl Side {
    fn new(spans: impl Iterator<Item = Span>) -> Side {
        let keyed =
            |(span, member): (Span, u64)| (u64::from(span.first) << 32 | member, u64::from(span.last) << 32 | member);
        let (mut by_first, mut by_last): (Vec<_>, Vec<_>) = spans.zip(0..).map(keyed).unzip();
        radsort::sort_by_key(&mut by_first, |keyed| (keyed >> 32) as u32);
        radsort::sort_by_key(&mut by_last, |keyed| (keyed >> 32) as u32);
        Side { by_first, by_last, released: 0, soonest: 0 }
    }

    /// Calls `release` with each member whose predecessors have now all been placed. Returns the unplaced member whose
    /// span ends first.
    fn advance(&mut self, placed: &[bool], mut release: impl FnMut(usize)) -> usize {
        while placed[self.by_last[self.soonest] as u32 as usize] {
            self.soonest += 1;
        }
        let soonest = self.by_last[self.soonest];
        while let Some(&next) = self.by_first.get(self.released).filter(|&&next| next >> 32 <= soonest >> 32) {
            release(next as u32 as usize);
            self.released += 1;
        }
        soonest as u32 as usize
    }
}

pub(super) fn schedule(all: &Collection) -> Result<Schedule, Decision> {
    // An empty removal acts as an element that enters and leaves in a gap where the queue can be empty.
    let gaps = all.place_empties(|at| all.elements[at].take.first)?;
    let points = all.empties.iter().zip(gaps).map(|(empty, gap)| [Span { first: gap, last: gap, ..*empty }; 2]);
    let members: Vec<[Span; 2]> =
        all.elements.iter().map(|element| [element.put, element.take]).chain(points).collect();
    let mut sides = [0, 1].map(|side| Side::new(members.iter().map(|member| member[side])));
    let (mut placed, mut releases, mut ready) = (vec![false; members.len()], vec![0u8; members.len()], Vec::new());
    let (mut schedule, mut put_at, mut take_at) = (Vec::with_capacity(2 * members.len()), 0, 0);
    for _ in 0..members.len() {
        let [first_in, first_out] = sides.each_mut().map(|side| {
            side.advance(&placed, |member| {
                releases[member] += 1;
                // A member can be next once both sides have released it.
                ready.extend((releases[member] == 2).then_some(member));
            })
        });
        let Some(member) = ready.pop() else {
            return Err(Decision::refuted(members[first_out][1].op, [members[first_in][0].op]));
        };
        placed[member] = true;
        let [put, take] = members[member];
        put_at = put_at.max(put.first);
        take_at = take_at.max(take.first).max(put_at);
        if member < all.elements.len() {
            schedule.push((put_at, schedule.len() as u32, put.op));
        }
        schedule.push((take_at, schedule.len() as u32, take.op));
    }
    Ok(schedule)
}
