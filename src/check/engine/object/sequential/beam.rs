//! Looks for a witness among the orders that stay closest to real time.
//!
//! A depth-first search that meets a mistake tries every order of what came since, however unrelated. A beam keeps
//! the alternatives side by side, and a mistake shows as a process that falls behind.

use std::rc::Rc;

use foldhash::HashSet;
use smallvec::SmallVec;

use super::walk::{Front, Step, Walk};
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::OpId;

const NARROW: usize = 8;
const MOST_WIDENINGS: u32 = 13;

/// An update and the reads that it freed, after those of its ancestors.
#[derive(Default)]
struct Node {
    parent: Option<Rc<Node>>,
    depth: usize,
    steps: SmallVec<[Step; 2]>,
}

/// A long chain must not be freed by recursion.
impl Drop for Node {
    fn drop(&mut self) {
        while let Some(mut parent) = self.parent.take().and_then(Rc::into_inner) {
            self.parent = parent.parent.take();
        }
    }
}

pub(super) struct Beam<'a> {
    walk: Walk<'a>,
    /// The nodes that the walk has gone through, each with the walk's length after it.
    taken: Vec<(Rc<Node>, usize)>,
    /// All of one depth, the best first.
    nodes: Vec<Rc<Node>>,
    pace: u32,
    /// How many times the beam has been widened to get past the depth `hardest`.
    widenings: u32,
    hardest: usize,
}

struct Candidate {
    lateness: u64,
    hash: u64,
    node: Node,
}

impl<'a> Beam<'a> {
    pub fn new(walk: Walk<'a>) -> Beam<'a> {
        let root = Rc::new(Node::default());
        Beam {
            taken: vec![(root.clone(), walk.len())],
            nodes: vec![root],
            pace: walk.pace(),
            walk,
            widenings: 0,
            hardest: 0,
        }
    }

    /// Goes on from where the last budget ended. The result is `None` if even the widest beam dies.
    pub fn search(&mut self, budget: &Budget) -> Result<Option<Vec<OpId>>, Exhausted> {
        let (mut meter, mut candidates, mut seen) = (budget.meter(), Vec::new(), HashSet::default());
        while self.widenings <= MOST_WIDENINGS {
            let (depth, width, mut horizon) = (self.nodes[0].depth, NARROW << self.widenings, None);
            for node in self.nodes.clone() {
                self.go_to(&node);
                let Some(front) = self.walk.front() else { return Ok(Some(self.walk.order())) };
                let horizon = *horizon.get_or_insert(front.laggard.deadline.saturating_add(2 * self.pace));
                self.expand(&node, &front, horizon, &mut candidates);
                meter.spend(self.walk.take_work())?;
            }
            candidates.sort_by_key(|candidate| candidate.lateness);
            seen.clear();
            let best = candidates.drain(..).filter(|candidate| seen.insert(candidate.hash)).take(width);
            let next: Vec<_> = best.map(|candidate| Rc::new(candidate.node)).collect();
            if next.is_empty() {
                self.go_back_wider();
            } else {
                self.nodes = next;
                self.widenings = if depth > self.hardest + self.pace as usize { 0 } else { self.widenings };
            }
            if depth.is_multiple_of(64) {
                meter.hold(self.walk.bytes() + (depth + 64 * width) * 2 * size_of::<Node>())?;
            }
        }
        Ok(None)
    }

    fn go_back_wider(&mut self) {
        let best = self.nodes[0].clone();
        (self.widenings, self.hardest) = (self.widenings + 1, self.hardest.max(best.depth));
        self.go_to(&best);
        let distance = (2 * self.pace as usize) << (self.widenings / 2);
        self.nodes = vec![self.taken[best.depth.saturating_sub(distance)].0.clone()];
    }

    fn go_to(&mut self, target: &Rc<Node>) {
        let is_taken = |node: &Rc<Node>| self.taken.get(node.depth).is_some_and(|taken| Rc::ptr_eq(&taken.0, node));
        let ancestors = std::iter::successors(Some(target), |node| node.parent.as_ref());
        let missing: SmallVec<[_; 16]> = ancestors.take_while(|node| !is_taken(node)).collect();
        self.taken.truncate(target.depth + 1 - missing.len());
        self.walk.retreat(self.taken[self.taken.len() - 1].1);
        for node in missing.into_iter().rev() {
            node.steps.iter().for_each(|&step| self.walk.advance(step));
            self.taken.push((node.clone(), self.walk.len()));
        }
    }

    /// Tries each update that was not called long after the laggard returned. Lateness is measured back from `horizon`.
    fn expand(&mut self, parent: &Rc<Node>, front: &Front, horizon: u32, candidates: &mut Vec<Candidate>) {
        let skew = self.pace.saturating_mul(4 + self.widenings / 2);
        let (walk, mut steps) = (&mut self.walk, Vec::new());
        let (length, heads, limit) = (walk.len(), &front.heads, front.laggard.deadline.saturating_add(skew));
        heads.iter().filter(|(_, item)| item.call < limit).for_each(|&head| walk.updates(head, &mut steps));
        let late: SmallVec<[u32; 32]> =
            heads.iter().filter(|(_, item)| item.deadline < horizon).map(|head| head.0).collect();
        for step in steps {
            if walk.update(step, front, skew) {
                let lateness = late
                    .iter()
                    .map(|&session| u64::from(horizon.saturating_sub(walk.deadline(session))).pow(2))
                    .fold(0, u64::saturating_add);
                let node = Node {
                    parent: Some(parent.clone()),
                    depth: parent.depth + 1,
                    steps: walk.steps_since(length, step.1).collect(),
                };
                candidates.push(Candidate { lateness, hash: walk.hash, node });
            }
            walk.retreat(length);
        }
    }
}
