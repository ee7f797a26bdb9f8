//! Stacks. The stretches during which elements are present must nest.
//!
//! An element is surely present from its push's last gap to its pop's first. Where such stretches overlap in a run,
//! the stack is never empty, so some element must be able to lie beneath the whole run. Taking it away leaves
//! smaller runs of which the same holds.

use super::{Collection, Schedule};
use crate::check::engine::object::Decision;

/// The ends of the stretches as +1 and -1, in a tree whose nodes hold their sum and least prefix sum.
struct Depths {
    nodes: Vec<(i32, i32)>,
    leaves: usize,
}

impl Depths {
    fn new(steps: impl ExactSizeIterator<Item = i32>) -> Depths {
        let leaves = steps.len().next_power_of_two();
        let mut depths = Depths { nodes: vec![(0, 0); 2 * leaves], leaves };
        depths.nodes[leaves..].iter_mut().zip(steps).for_each(|(leaf, step)| *leaf = (step, step));
        (1..leaves).rev().for_each(|node| depths.join(node));
        depths
    }

    fn join(&mut self, node: usize) {
        let (left, right) = (self.nodes[2 * node], self.nodes[2 * node + 1]);
        self.nodes[node] = (left.0 + right.0, left.1.min(left.0 + right.1));
    }

    fn remove(&mut self, [open, close]: [u32; 2]) {
        let (mut left, mut right) = (self.leaves + open as usize, self.leaves + close as usize);
        (self.nodes[left], self.nodes[right]) = ((0, 0), (0, 0));
        while left > 1 {
            (left, right) = (left / 2, right / 2);
            let before = self.nodes[left];
            self.join(left);
            if left != right {
                self.join(right);
            } else if self.nodes[left] == before {
                return;
            }
        }
    }

    /// Where the run that opens at `start` closes.
    fn run_end(&self, start: usize) -> usize {
        let (mut node, mut depth) = (self.leaves + start, 0);
        while depth + self.nodes[node].1 > 0 {
            depth += self.nodes[node].0;
            node = (node + 1) >> (node + 1).trailing_zeros();
        }
        while node < self.leaves {
            node *= 2;
            if depth + self.nodes[node].1 > 0 {
                depth += self.nodes[node].0;
                node += 1;
            }
        }
        node - self.leaves
    }
}

pub(super) fn schedule(all: &Collection) -> Result<Schedule, Decision> {
    // Within a gap: pops, innermost first; elements that come and go at once; empty pops; pushes, outermost first.
    let (count, elements) = (all.elements.len() as u32, &all.elements);
    let gaps = all.place_empties(|at| elements[at].take.first)?;
    let mut schedule: Schedule = all.empties.iter().zip(gaps).map(|(empty, gap)| (gap, 3 * count, empty.op)).collect();
    let (mut ends, mut lasting) = (Vec::new(), Vec::new());
    for (element, at) in elements.iter().zip(0..) {
        if element.take.first <= element.put.last {
            schedule.extend([
                (element.take.first, count + 2 * at, element.put.op),
                (element.take.first, count + 2 * at + 1, element.take.op),
            ]);
        } else {
            ends.extend([(element.put.last, true, at), (element.take.first, false, at)]);
            lasting.push(at as usize);
        }
    }
    radsort::sort_by_key(&mut ends, |&(gap, opens, _)| gap << 1 | u32::from(opens));
    let mut ends_of = vec![[0; 2]; elements.len()];
    ends.iter().zip(0..).for_each(|(&(_, opens, at), end)| ends_of[at as usize][usize::from(!opens)] = end);
    let mut depths = Depths::new(ends.iter().map(|&(_, opens, _)| if opens { 1 } else { -1 }));
    let (mut called, mut candidates, mut nesting) = (lasting.into_iter().peekable(), Vec::new(), 0);
    for (start, &(from, opens, _)) in ends.iter().enumerate() {
        while opens && depths.nodes[depths.leaves + start].0 != 0 {
            candidates.extend(std::iter::from_fn(|| called.next_if(|&at| elements[at].put.first <= from)));
            let (end, before) = (depths.run_end(start), nesting);
            let until = ends[end].0;
            for at in
                candidates.extract_if(.., |at| ends_of[*at][0] as usize <= end && elements[*at].take.last >= until)
            {
                nesting += 1;
                schedule.extend([
                    (from, 3 * count + nesting, elements[at].put.op),
                    (until, count - nesting, elements[at].take.op),
                ]);
                depths.remove(ends_of[at]);
            }
            if nesting == before {
                let run = (start..end).filter(|&end| depths.nodes[depths.leaves + end].0 > 0);
                let run: Vec<_> = run.map(|end| elements[ends[end].2 as usize]).collect();
                let popped = run.iter().map(|element| element.take).find(|take| take.last < all.end);
                return Err(Decision::refuted(
                    popped.map_or(run[0].put.op, |take| take.op),
                    run.iter().map(|element| element.put.op),
                ));
            }
        }
    }
    Ok(schedule)
}
