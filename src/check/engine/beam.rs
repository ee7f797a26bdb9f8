//! Beam search with backtracking, through any [`Space`] whose every step leads one layer deeper.
//!
//! Only the most promising few nodes of each layer are kept. When they have no successors, the search goes back some
//! layers and tries again twice as wide. Once it is past the place where it died, it narrows again, so a hard stretch
//! of a history does not slow the rest.
//!
//! If no node was ever dropped, the beam holds everything that is reachable, and its death shows that there is no goal.
//! Widening ends there in the worst case, so the search is complete.

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::kernel::budget::{Exhausted, Meter};

/// Layers between two that the search can go back to.
const CHECKPOINT_INTERVAL: usize = 16;
/// How many nodes are compared, and how many of their bytes are copied, in the time of one search state.
const COMPARISONS_PER_STATE: u64 = 32;
const BYTES_PER_STATE: u64 = 256;

/// What a beam searches.
pub(crate) trait Space {
    type Node: Clone;
    /// What is kept of each node to build the answer from. The start has the default.
    type Step: Default;

    /// The usual width of the beam.
    const NARROW: usize = 4;

    /// How many layers the beam goes back when it is widened to `width`.
    fn retreat(&self, width: usize) -> usize {
        4 * width
    }

    fn is_goal(&self, node: &Self::Node) -> bool;

    /// Adds the successors of `node` to `layer`, which is to keep `layer.width` nodes. `path` leads to `node`.
    fn expand(
        &mut self,
        node: &Self::Node,
        path: Path<Self::Step>,
        layer: &mut Layer<Self::Node, Self::Step>,
        meter: &mut Meter,
    ) -> Result<(), Exhausted>;

    /// Merges or drops the duplicates in `layer`, and sorts it with the most promising first.
    fn rank(&mut self, layer: &mut Layer<Self::Node, Self::Step>, meter: &mut Meter) -> Result<(), Exhausted>;

    /// The memory that a node holds outside itself.
    fn node_bytes(&self, _node: &Self::Node) -> usize {
        0
    }

    /// The memory that the space has gathered during the search.
    fn bytes(&self) -> usize {
        0
    }
}

/// The index of a [`Link`]. Along a path, these increase.
pub(crate) type LinkId = u32;

/// The step that led to a node that was kept.
pub(crate) struct Link<T> {
    pub parent: LinkId,
    pub step: T,
}

/// The steps from the start to one node.
pub(crate) struct Path<'a, T> {
    pub links: &'a [Link<T>],
    pub last: LinkId,
}

impl<'a, T> Path<'a, T> {
    /// The link of the start.
    pub const START: LinkId = 0;

    pub fn steps(&self) -> Vec<&'a T> {
        let (mut steps, mut at) = (Vec::new(), self.last);
        while at != Self::START {
            steps.push(&self.links[at as usize].step);
            at = self.links[at as usize].parent;
        }
        steps.reverse();
        steps
    }
}

#[derive(Clone)]
pub(crate) struct Candidate<N, T> {
    pub node: N,
    pub step: T,
    parent: LinkId,
}

/// The next layer while it is being built.
pub(crate) struct Layer<N, T> {
    pub candidates: Vec<Candidate<N, T>>,
    pub width: usize,
    /// A space clears this if it leaves out a successor that it cannot rule out.
    pub is_complete: bool,
    /// The node that is being expanded.
    parent: LinkId,
}

impl<N, T> Layer<N, T> {
    pub fn push(&mut self, node: N, step: T) {
        self.candidates.push(Candidate { node, step, parent: self.parent });
    }

    /// Sorts by `rank`, least first, and drops each node that an earlier one `dominates`.
    ///
    /// Only nodes with the same `position`, which is a hash, are compared.
    /// Each position gets one place in the beam before any gets two,
    /// so that near copies of the best node do not crowd out the real alternatives.
    pub fn rank_by<R: Ord>(
        &mut self,
        rank: impl Fn(&N) -> R,
        position: impl Fn(&N) -> u64,
        dominates: impl Fn(&N, &N) -> bool,
        meter: &mut Meter,
    ) -> Result<(), Exhausted> {
        if self.candidates.len() < 2 {
            return Ok(());
        }
        let mut ranked: Vec<usize> = (0..self.candidates.len()).collect();
        ranked.sort_by_cached_key(|&at| rank(&self.candidates[at].node));
        let mut by_position: HashMap<u64, SmallVec<[usize; 2]>> = HashMap::default();
        // Each candidate that is kept, after the number of better ones with its position.
        let mut kept = Vec::new();
        for at in ranked {
            let node = &self.candidates[at].node;
            let rivals = by_position.entry(position(node)).or_default();
            meter.spend(rivals.len() as u64 / COMPARISONS_PER_STATE)?;
            if rivals.len() <= self.width && !rivals.iter().any(|&rival| dominates(&self.candidates[rival].node, node))
            {
                kept.push((rivals.len(), at));
                rivals.push(at);
            }
            // One more than fits is enough to tell that the layer is cut.
            if by_position.len() > self.width {
                break;
            }
        }
        kept.sort_by_key(|&(better_rivals, _)| better_rivals);
        let mut all: Vec<_> = self.candidates.drain(..).map(Some).collect();
        self.candidates.extend(kept.into_iter().filter_map(|(_, at)| all[at].take()));
        Ok(())
    }
}

pub(crate) enum Ending {
    /// The node of this index in the last layer is a goal.
    Found(usize),
    /// There is no goal, and nothing gets deeper than the last layer.
    Exhausted,
}

/// A layer that has been cut to the beam's width.
#[derive(Clone)]
struct Kept<N> {
    nodes: Vec<N>,
    /// Their links are next to each other from here on.
    first_link: LinkId,
    depth: usize,
    /// Whether they are, or dominate, all that is reachable at this depth.
    is_complete: bool,
}

pub(crate) struct Beam<S: Space> {
    pub space: S,
    last: Kept<S::Node>,
    links: Vec<Link<S::Step>>,
    checkpoints: Vec<Kept<S::Node>>,
    nodes_in_checkpoints: usize,
    width: usize,
    deepest_death: usize,
}

impl<S: Space> Beam<S> {
    pub fn new(space: S, start: S::Node) -> Beam<S> {
        let last = Kept { nodes: vec![start], first_link: 0, depth: 0, is_complete: true };
        Beam {
            space,
            checkpoints: vec![last.clone()],
            nodes_in_checkpoints: 1,
            last,
            links: vec![Link { parent: 0, step: S::Step::default() }],
            width: S::NARROW,
            deepest_death: 0,
        }
    }

    /// Goes on from where the last call was interrupted.
    pub fn run(&mut self, meter: &mut Meter) -> Result<Ending, Exhausted> {
        loop {
            if let Some(goal) = self.last.nodes.iter().position(|node| self.space.is_goal(node)) {
                return Ok(Ending::Found(goal));
            }
            let layer = self.next_layer(meter)?;
            if !layer.candidates.is_empty() {
                self.advance(layer);
            } else if layer.is_complete {
                return Ok(Ending::Exhausted);
            } else {
                self.go_back_wider();
            }
        }
    }

    /// The nodes of the last layer, the most promising first.
    pub fn nodes(&self) -> &[S::Node] {
        &self.last.nodes
    }

    /// The space, and the path to the node of this index in the last layer.
    pub fn path_to(&mut self, node: usize) -> (&mut S, Path<'_, S::Step>) {
        (&mut self.space, Path { links: &self.links, last: self.last.first_link + node as LinkId })
    }

    fn next_layer(&mut self, meter: &mut Meter) -> Result<Layer<S::Node, S::Step>, Exhausted> {
        let Kept { ref nodes, first_link, is_complete, .. } = self.last;
        let node_bytes = size_of::<S::Node>() + self.space.node_bytes(&nodes[0]);
        let held = size_of_val(&*self.links) + (self.nodes_in_checkpoints + nodes.len()) * node_bytes;
        let mut layer = Layer { candidates: Vec::new(), width: self.width, is_complete, parent: first_link };
        for (node, link) in nodes.iter().zip(first_link..) {
            let before = layer.candidates.len();
            layer.parent = link;
            self.space.expand(node, Path { links: &self.links, last: link }, &mut layer, meter)?;
            meter.spend(1 + (layer.candidates.len() - before) as u64 * (1 + node_bytes as u64 / BYTES_PER_STATE))?;
            if link.is_multiple_of(256) {
                meter.hold(held + self.space.bytes() + 2 * layer.candidates.len() * node_bytes)?;
            }
        }
        self.space.rank(&mut layer, meter)?;
        Ok(layer)
    }

    fn advance(&mut self, layer: Layer<S::Node, S::Step>) {
        self.last.is_complete = layer.is_complete && layer.candidates.len() <= self.width;
        self.last.first_link = self.links.len() as LinkId;
        self.last.depth += 1;
        self.last.nodes.clear();
        for Candidate { node, step, parent } in layer.candidates.into_iter().take(self.width) {
            self.last.nodes.push(node);
            self.links.push(Link { parent, step });
        }
        if self.last.depth.is_multiple_of(CHECKPOINT_INTERVAL) {
            if self.last.is_complete {
                self.checkpoints.clear();
                self.nodes_in_checkpoints = 0;
            }
            self.nodes_in_checkpoints += self.last.nodes.len();
            self.checkpoints.push(self.last.clone());
        }
        if self.last.depth > self.deepest_death + CHECKPOINT_INTERVAL {
            self.width = S::NARROW;
        }
    }

    /// It never goes back past a layer that was complete.
    fn go_back_wider(&mut self) {
        self.deepest_death = self.deepest_death.max(self.last.depth);
        self.width = self.width.saturating_mul(2).min(u32::MAX as usize);
        let target = self.last.depth.saturating_sub(self.space.retreat(self.width));
        let kept = self.checkpoints.partition_point(|checkpoint| checkpoint.depth <= target).max(1);
        for dropped in self.checkpoints.drain(kept..) {
            self.nodes_in_checkpoints -= dropped.nodes.len();
        }
        self.last = self.checkpoints[kept - 1].clone();
        self.links.truncate(self.last.first_link as usize + self.last.nodes.len());
    }
}
