//! Decides a stack with distinct values. The times during which its elements are present must nest, like brackets.
//!
//! An element is surely present from the last gap of its push to the first gap of its pop. Call that its *stretch*, and
//! call a chain of overlapping stretches a *run*. The stack is never empty during a run, so one element is at the
//! bottom throughout: its push can be before the run begins, and its pop after the run ends.
//!
//! So find such an element, give its push and pop those two gaps, and remove its stretch. That splits the run into
//! smaller ones, which are treated alike. A run with no such element is a violation. For example, in `push 1; push 2;
//! pop → 1; pop → 2` with no overlap, 1 leaves too early to be the bottom, and 2 arrives too late.

use super::{Collection, Element, Schedule};
use crate::check::engine::object::Decision;

/// One end of an element's stretch.
#[derive(Clone, Copy)]
struct StretchEnd {
    gap: u32,
    opens: bool,
    element: u32,
}

/// What some consecutive ends do to the number of open stretches.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Change {
    total: i32,
    /// The least change after any prefix of them.
    least: i32,
}

/// A segment tree over the ends in order of time, in which one that opens counts +1 and one that closes -1.
struct Depths {
    /// Node `n` has the children `2n` and `2n + 1`, and end number `i` is node `leaves + i`.
    nodes: Vec<Change>,
    leaves: usize,
}

impl Depths {
    fn new(ends: &[StretchEnd]) -> Depths {
        let leaves = ends.len().next_power_of_two();
        let mut depths = Depths { nodes: vec![Change::default(); 2 * leaves], leaves };
        for (leaf, end) in depths.nodes[leaves..].iter_mut().zip(ends) {
            let step = if end.opens { 1 } else { -1 };
            *leaf = Change { total: step, least: step };
        }
        for node in (1..leaves).rev() {
            depths.recompute(node);
        }
        depths
    }

    fn recompute(&mut self, node: usize) {
        let (left, right) = (self.nodes[2 * node], self.nodes[2 * node + 1]);
        self.nodes[node] = Change { total: left.total + right.total, least: left.least.min(left.total + right.least) };
    }

    /// Whether this end opens a stretch that has not been removed.
    fn opens_at(&self, end: usize) -> bool {
        self.nodes[self.leaves + end].total > 0
    }

    /// Removes the stretch with these two ends.
    fn remove(&mut self, [open, close]: [u32; 2]) {
        let (mut left, mut right) = (self.leaves + open as usize, self.leaves + close as usize);
        self.nodes[left] = Change::default();
        self.nodes[right] = Change::default();
        while left > 1 {
            (left, right) = (left / 2, right / 2);
            let before = self.nodes[left];
            self.recompute(left);
            if left != right {
                self.recompute(right);
            } else if self.nodes[left] == before {
                return;
            }
        }
    }

    /// The end that closes the run which opens at `start`: the first at which the depth is back at zero.
    fn run_end(&self, start: usize) -> usize {
        let (mut node, mut depth) = (self.leaves + start, 0);
        // Go right, by the largest subtrees possible, to the first one in which the depth reaches zero.
        while depth + self.nodes[node].least > 0 {
            depth += self.nodes[node].total;
            node = (node + 1) >> (node + 1).trailing_zeros();
        }
        // Go down in it to the first such leaf.
        while node < self.leaves {
            node *= 2;
            if depth + self.nodes[node].least > 0 {
                depth += self.nodes[node].total;
                node += 1;
            }
        }
        node - self.leaves
    }
}

pub(super) fn schedule(all: &Collection) -> Result<Schedule, Decision> {
    // The places within one gap, in order. `nesting` counts the stretches that have been given their gaps so far.
    let (count, elements) = (all.elements.len() as u32, &all.elements);
    let pop_place = |nesting: u32| count - nesting;
    let momentary_place = |element: u32| count + 2 * element;
    let empty_place = 3 * count;
    let push_place = |nesting: u32| 3 * count + nesting;

    let empty_gaps = all.place_empties(|at| elements[at].take.first)?;
    let mut schedule: Schedule =
        all.empties.iter().zip(empty_gaps).map(|(empty, gap)| (gap, empty_place, empty.op)).collect();
    let (mut ends, mut with_stretch) = (Vec::new(), Vec::new());
    for (element, at) in elements.iter().zip(0..) {
        if element.take.first <= element.put.last {
            // Its push and pop can be adjacent, so it is in no other element's way.
            schedule.push((element.take.first, momentary_place(at), element.put.op));
            schedule.push((element.take.first, momentary_place(at) + 1, element.take.op));
        } else {
            ends.push(StretchEnd { gap: element.put.last, opens: true, element: at });
            ends.push(StretchEnd { gap: element.take.first, opens: false, element: at });
            with_stretch.push(at as usize);
        }
    }
    // In one gap, stretches close before others open.
    radsort::sort_by_key(&mut ends, |end| end.gap << 1 | u32::from(end.opens));
    let mut ends_of = vec![[0; 2]; elements.len()];
    for (end, number) in ends.iter().zip(0..) {
        ends_of[end.element as usize][usize::from(!end.opens)] = number;
    }

    let mut depths = Depths::new(&ends);
    let mut not_called = with_stretch.into_iter().peekable();
    // The elements whose pushes have been called, and that have no gaps yet.
    let mut candidates = Vec::new();
    let mut nesting = 0;
    for (start, &StretchEnd { gap: from, .. }) in ends.iter().enumerate() {
        while depths.opens_at(start) {
            while let Some(at) = not_called.next_if(|&at| elements[at].put.first <= from) {
                candidates.push(at);
            }
            let end = depths.run_end(start);
            let until = ends[end].gap;
            let can_be_bottom = |at: &mut usize| ends_of[*at][0] as usize <= end && elements[*at].take.last >= until;
            let nesting_before = nesting;
            for at in candidates.extract_if(.., can_be_bottom) {
                nesting += 1;
                schedule.push((from, push_place(nesting), elements[at].put.op));
                schedule.push((until, pop_place(nesting), elements[at].take.op));
                depths.remove(ends_of[at]);
            }
            if nesting == nesting_before {
                let opening = (start..end).filter(|&end| depths.opens_at(end));
                let run: Vec<Element> = opening.map(|end| elements[ends[end].element as usize]).collect();
                return Err(refute(&run, all.end));
            }
        }
    }
    Ok(schedule)
}

/// Blames a run that has no bottom on one of its pops, or on its first push if nothing in it is ever popped.
fn refute(run: &[Element], end_of_time: u32) -> Decision {
    let pop = run.iter().map(|element| element.take).find(|take| take.last < end_of_time);
    Decision::refuted(pop.map_or(run[0].put.op, |take| take.op), run.iter().map(|element| element.put.op))
}
