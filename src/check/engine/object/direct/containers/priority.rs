//! Decides priority queues and bags with distinct values.
//!
//! The less time an element spends inside, the less it is in the way. So each is inserted as late, and removed as
//! early, as it can be.

use super::{Collection, Schedule};
use crate::check::engine::object::Decision;

/// Takes the elements from the least up. Each leaves in the first gap of its removal in which no smaller one is
/// present. If there is no such gap, the history is a violation.
pub(super) fn schedule(all: &Collection) -> Result<Schedule, Decision> {
    // A gap is free if no smaller element is present in it. This is a union-find forest, with path halving, in which
    // each gap leads to the first free gap at or after it.
    let mut next: Vec<u32> = (0..=all.end).collect();
    let first_free = |next: &mut [u32], mut gap: u32| {
        while next[gap as usize] != gap {
            next[gap as usize] = next[next[gap as usize] as usize];
            gap = next[gap as usize];
        }
        gap
    };
    let mut taken_at = Vec::with_capacity(all.elements.len());
    // Copies of one value do not block each other, so they are all placed before any gap is marked.
    for copies in all.elements.chunk_by(|a, b| a.value == b.value) {
        for element in copies {
            let gap = first_free(&mut next, element.take.first);
            if gap > element.take.last {
                let smaller = all.elements.iter().zip(&taken_at);
                let present = smaller.filter(|&(other, &removal_gap)| {
                    other.put.last < element.take.last && removal_gap > element.take.first
                });
                return Err(Decision::refuted(element.take.op, present.map(|(other, _)| other.put.op)));
            }
            taken_at.push(gap);
        }
        for (element, &gap) in copies.iter().zip(&taken_at[taken_at.len() - copies.len()..]) {
            let mut covered = first_free(&mut next, element.put.last + 1);
            while covered < gap {
                next[covered as usize] = gap;
                covered = first_free(&mut next, covered + 1);
            }
        }
    }
    let gaps = all.place_empties(|at| taken_at[at])?;
    Ok(assemble(all, &gaps, |at| (taken_at[at], at as u32)))
}

/// In a bag any element may leave, so only the removals that found nothing can be wrong.
pub(super) fn schedule_bag(all: &Collection) -> Result<Schedule, Decision> {
    let gaps = all.place_empties(|at| all.elements[at].take.first)?;
    let mut sorted = gaps.clone();
    sorted.sort_unstable();
    // A pending removal is put off until just before the next removal that found nothing, and comes after the completed
    // removals of that gap.
    Ok(assemble(all, &gaps, |at| match all.elements[at].take {
        take if take.last < all.end => (take.first, at as u32),
        take => (
            *sorted.get(sorted.partition_point(|&gap| gap < take.first)).unwrap_or(&all.end),
            (all.elements.len() + at) as u32,
        ),
    }))
}

/// Builds the schedule from the gap and rank that `removal` gives each element.
///
/// Within one gap the removals come first, by rank, each right after its own insertion if that is in the same gap. Then
/// come the removals that found nothing, and then the other insertions.
fn assemble(all: &Collection, empty_gaps: &[u32], removal: impl Fn(usize) -> (u32, u32)) -> Schedule {
    let mut schedule = Vec::with_capacity(2 * all.elements.len() + all.empties.len());
    for (at, element) in all.elements.iter().enumerate() {
        let (gap, rank) = removal(at);
        schedule.push(if element.put.last < gap {
            (element.put.last, u32::MAX, element.put.op)
        } else {
            (gap, 2 * rank, element.put.op)
        });
        schedule.push((gap, 2 * rank + 1, element.take.op));
    }
    schedule.extend(all.empties.iter().zip(empty_gaps).map(|(empty, &gap)| (gap, u32::MAX - 1, empty.op)));
    schedule
}
