//! A beam search through a space whose every step leads one layer deeper.
//!
//! Only the most promising nodes of each layer are kept. Where the beam dies, it goes back and tries again wider. A beam
//! that was never cut holds every node, so its death shows that there is no way through.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::fast::FixedState;
use smallvec::SmallVec;

use crate::kernel::budget::{Exhausted, Meter};

const NARROW: usize = 4;
const WIDTH_GROWTH: usize = 2;
/// How many layers a beam goes back, for each node of its new width.
const RETREAT_PER_NODE: usize = 4;
/// Layers between two that the search can go back to.
const CHECKPOINT_INTERVAL: usize = 16;
/// How many nodes are compared, and how many of their bytes are copied, in the time of one search state.
const COMPARISONS_PER_STATE: u64 = 32;
const BYTES_PER_STATE: u64 = 256;

pub(super) trait Layered {
    type Node: Clone;
    type Step: Clone;

    fn is_final(&self, node: &Self::Node) -> bool;

    /// Adds the successors of `node` to `next`, and says whether those are all. There need not be more than `width`.
    fn expand(
        &self,
        node: &Self::Node,
        width: usize,
        next: &mut Vec<(Self::Node, Self::Step)>,
        meter: &mut Meter,
    ) -> Result<bool, Exhausted>;

    /// What is the same in two nodes if one covers the other. Each position gets a place in the beam before any gets two.
    fn position(node: &Self::Node) -> impl Hash;

    /// Whether every way on from `other` is open from `node` too. It must then rank no worse.
    fn covers(node: &Self::Node, other: &Self::Node) -> bool;

    /// The least are kept.
    fn rank(&self, node: &Self::Node) -> impl Ord;

    /// The memory that a node holds outside itself.
    fn heap_bytes(node: &Self::Node) -> usize;
}

pub(super) enum Ending<L: Layered> {
    /// The steps to a final node, and that node.
    Through(Vec<L::Step>, L::Node),
    /// No node is final, and none gets deeper than these.
    Dead(Vec<L::Node>),
}

/// The step to a node from the one numbered `parent` in the layer before.
struct Link<S> {
    parent: u32,
    step: S,
}

struct Checkpoint<N> {
    depth: usize,
    nodes: Vec<N>,
    /// Whether the nodes cover every one of their layer.
    is_whole: bool,
}

struct Beam<'a, L: Layered> {
    space: &'a L,
    nodes: Vec<L::Node>,
    is_whole: bool,
    /// The links of all layers, one after another, and where each layer's begin.
    links: Vec<Link<L::Step>>,
    layer_starts: Vec<usize>,
    checkpoints: Vec<Checkpoint<L::Node>>,
    saved_nodes: usize,
}

pub(super) fn search<L: Layered>(space: &L, start: L::Node, meter: &mut Meter) -> Result<Ending<L>, Exhausted> {
    let (links, layer_starts, checkpoints) = Default::default();
    let mut beam = Beam { space, nodes: vec![start], is_whole: true, links, layer_starts, checkpoints, saved_nodes: 0 };
    beam.save();
    let (mut width, mut deepest_death) = (NARROW, 0);
    loop {
        if let Some(last) = beam.nodes.iter().position(|node| space.is_final(node)) {
            return Ok(Ending::Through(beam.steps_to(last), beam.nodes.swap_remove(last)));
        }
        if beam.advance(width, meter)? {
            if beam.depth().is_multiple_of(CHECKPOINT_INTERVAL) {
                beam.save();
            }
            if beam.depth() > deepest_death + CHECKPOINT_INTERVAL {
                width = NARROW;
            }
        } else if beam.is_whole {
            return Ok(Ending::Dead(beam.nodes));
        } else {
            deepest_death = deepest_death.max(beam.depth());
            width = width.saturating_mul(WIDTH_GROWTH);
            beam.go_back(width.saturating_mul(RETREAT_PER_NODE));
        }
    }
}

impl<L: Layered> Beam<'_, L> {
    fn depth(&self) -> usize {
        self.layer_starts.len()
    }

    /// Moves to the best `width` nodes of the next layer, if it has any.
    fn advance(&mut self, width: usize, meter: &mut Meter) -> Result<bool, Exhausted> {
        let node_bytes = size_of::<L::Node>() + L::heap_bytes(&self.nodes[0]);
        let held = size_of_val(&*self.links) + (self.saved_nodes + self.nodes.len()) * node_bytes;
        let (mut next, mut parents) = (Vec::new(), Vec::new());
        for (parent, node) in (0..).zip(&self.nodes) {
            self.is_whole &= self.space.expand(node, width, &mut next, meter)?;
            meter.spend(1 + (next.len() - parents.len()) as u64 * (1 + node_bytes as u64 / BYTES_PER_STATE))?;
            parents.resize(next.len(), parent);
            if parent % 256 == 0 {
                meter.hold(held + 2 * next.len() * node_bytes)?;
            }
        }
        if next.is_empty() {
            return Ok(false);
        }
        let mut kept = self.uncovered(&next, width, meter)?;
        self.is_whole &= kept.len() <= width;
        kept.truncate(width);
        self.nodes.clear();
        self.layer_starts.push(self.links.len());
        for at in kept {
            let (node, step) = next[at].clone();
            self.nodes.push(node);
            self.links.push(Link { parent: parents[at], step });
        }
        Ok(true)
    }

    /// The indices of the nodes that no other covers, the most promising first. All are there unless more than `width` are.
    fn uncovered(&self, next: &[(L::Node, L::Step)], width: usize, meter: &mut Meter) -> Result<Vec<usize>, Exhausted> {
        let mut ranked: Vec<usize> = (0..next.len()).collect();
        if next.len() == 1 {
            return Ok(ranked);
        }
        ranked.sort_by_cached_key(|&at| self.space.rank(&next[at].0));
        let (mut by_position, mut kept) = (HashMap::<u64, SmallVec<[usize; 2]>>::default(), Vec::new());
        for at in ranked {
            let node = &next[at].0;
            let rivals = by_position.entry(FixedState::default().hash_one(L::position(node))).or_default();
            meter.spend(rivals.len() as u64 / COMPARISONS_PER_STATE)?;
            if rivals.len() <= width && !rivals.iter().any(|&rival| L::covers(&next[rival].0, node)) {
                kept.push((rivals.len(), at));
                rivals.push(at);
            }
            if by_position.len() > width {
                break;
            }
        }
        kept.sort_by_key(|&(rivals, _)| rivals);
        Ok(kept.into_iter().map(|(_, at)| at).collect())
    }

    fn save(&mut self) {
        if self.is_whole {
            self.checkpoints.clear();
            self.saved_nodes = 0;
        }
        self.saved_nodes += self.nodes.len();
        self.checkpoints.push(Checkpoint { depth: self.depth(), nodes: self.nodes.clone(), is_whole: self.is_whole });
    }

    /// Goes back at least `distance` layers, or to the last that was whole.
    fn go_back(&mut self, distance: usize) {
        let target = self.depth().saturating_sub(distance);
        let kept = self.checkpoints.partition_point(|checkpoint| checkpoint.depth <= target).max(1);
        self.saved_nodes -= self.checkpoints.drain(kept..).map(|dropped| dropped.nodes.len()).sum::<usize>();
        let checkpoint = &self.checkpoints[kept - 1];
        self.nodes.clone_from(&checkpoint.nodes);
        self.is_whole = checkpoint.is_whole;
        if let Some(&end) = self.layer_starts.get(checkpoint.depth) {
            self.links.truncate(end);
        }
        self.layer_starts.truncate(checkpoint.depth);
    }

    fn steps_to(&self, mut node: usize) -> Vec<L::Step> {
        let mut steps = Vec::with_capacity(self.depth());
        for &start in self.layer_starts.iter().rev() {
            let link = &self.links[start + node];
            steps.push(link.step.clone());
            node = link.parent as usize;
        }
        steps.reverse();
        steps
    }
}
