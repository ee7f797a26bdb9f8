//! Looks for a shorter proof than the search's. The first contradiction that a replay meets may be a tangled one, while
//! a simple one lies further on.
//!
//! It makes no decisions. It only infers the orders of versions that short paths force, as Cobra (Tan et al., 2020) prunes
//! its constraints, and stops at a fixed point or a contradiction. There are two rules, for versions `x` and `y` of a key:
//!
//! - If the writer of `x` precedes a reader of `y`, then `x` precedes `y`. Otherwise the reader would have seen `x`.
//! - If the writer of `x` begins before the writer of `y` commits, then `x` precedes `y`.

use foldhash::HashSet;

use super::Problem;
use super::theory::{Pair, VersionOrder};
use crate::check::engine::graph::{Hop, NONE, Node};
use crate::check::engine::order::{Label, Origin, Stop};
use crate::check::engine::schedule;
use crate::check::engine::transaction::decide::Evidence;
use crate::check::engine::transaction::dependencies::Link;
use crate::check::engine::transaction::versions::VersionId;
use crate::kernel::budget::Budget;
use crate::kernel::history::OpId;
use crate::kernel::transactions::EdgeKind;

/// A proof of at most this many edges is short enough.
const SHORT_PROOF_EDGES: usize = 24;
/// How many ancestors of each node are looked at.
const NEAREST_ANCESTORS: usize = 32;
const STATES_PER_EDGE: u64 = 50;

/// `evidence`, or a proof with fewer edges.
pub fn shorten(evidence: Evidence, problem: Problem, budget: &Budget) -> Evidence {
    if edge_count(&evidence) <= SHORT_PROOF_EDGES {
        return evidence;
    }
    let Some(order) = problem.dependencies.order(problem.graph, problem.layout) else { return evidence };
    let budget = budget.side(schedule::first_turn(STATES_PER_EDGE, problem.graph.items().len()));
    let mut search = VersionOrder::new(problem, order, &budget);
    let Err(Stop::Refuted(contradiction)) = saturate(&mut search) else { return evidence };
    std::cmp::min_by_key(evidence, search.evidence(contradiction), edge_count)
}

fn edge_count(evidence: &Evidence) -> usize {
    match evidence {
        Evidence::Direct(..) => 0,
        Evidence::Cycles(refutation) | Evidence::Unsplit(refutation) => refutation.cycles().map(<[_]>::len).sum(),
    }
}

/// Applies the two rules until they force nothing new.
fn saturate(search: &mut VersionOrder) -> Result<(), Stop> {
    let Problem { dependencies, graph, .. } = search.problem;
    let (versions, accesses) = (&dependencies.versions, dependencies.versions.by_transaction());
    let mut walk = Walk { visits: Vec::new(), is_visited: vec![false; graph.count()], forced: HashSet::default() };
    loop {
        let forced_before = walk.forced.len();
        for &op in dependencies.likely_order() {
            for (kind, accessed) in [(EdgeKind::Rw, &accesses.reads[op]), (EdgeKind::Ww, &accesses.writes[op])] {
                let mut loose = accessed.to_vec();
                loose.retain(|&version| version >= versions.key_of(version).loose.start);
                for targets in loose.chunks(u64::BITS as usize) {
                    walk.force_orders(search, op, kind, targets)?;
                }
            }
        }
        if walk.forced.len() == forced_before {
            return Ok(());
        }
    }
}

#[derive(Clone, Copy)]
struct Visit {
    /// The edge that leads from the visited node towards the start.
    hop: Hop<Origin<Link>>,
    /// The index of the visit that `hop` leads to, or [`NONE`] for the start.
    onward: u32,
    /// A bit for each target whose key has no writer between here and the start. What precedes such a writer is put in
    /// order by the walk from that writer.
    open_targets: u64,
}

/// A breadth-first search through the nearest ancestors of a node, with its buffers.
struct Walk {
    visits: Vec<Visit>,
    is_visited: Vec<bool>,
    forced: HashSet<Pair>,
}

impl Walk {
    /// Puts the versions that the ancestors of `op` wrote before `targets`. Those are versions that `op` read if `kind`
    /// is `rw`, or wrote if it is `ww`. The opposite order would give an edge of that kind from `op` to the ancestor.
    fn force_orders(
        &mut self,
        search: &mut VersionOrder,
        op: OpId,
        kind: EdgeKind,
        targets: &[VersionId],
    ) -> Result<(), Stop> {
        let Problem { dependencies, layout, .. } = search.problem;
        let versions = &dependencies.versions;
        let start = if kind == EdgeKind::Rw { op } else { layout.commit(op) };
        let entered_node = |writer: OpId| if kind == EdgeKind::Rw { layout.commit(writer) } else { writer };
        let hop = Hop { from: start, to: NONE, label: Label::Given(Link::RELAY) };
        self.visits.push(Visit { hop, onward: NONE, open_targets: u64::MAX >> (u64::BITS as usize - targets.len()) });

        let mut index = 0;
        while let Some(&Visit { hop: Hop { from: node, .. }, mut open_targets, .. }) = self.visits.get(index) {
            let writer = layout.transaction(node).filter(|&writer| writer != op && entered_node(writer) == node);
            let written = writer.map_or(&[][..], |writer| &versions.by_transaction().writes[writer]);
            for (bit, &later) in targets.iter().enumerate() {
                let earlier = versions.first_of_key(written, later, versions.key_of(later).loose.start);
                let Some(earlier) = earlier.filter(|_| open_targets & (1 << bit) != 0) else { continue };
                open_targets &= !(1 << bit);
                // A writer that nobody read, and that precedes the other already, gains no edge.
                let adds_edges = kind == EdgeKind::Rw || layout.is_split() || !versions.readers[earlier].is_empty();
                if earlier != later && adds_edges && self.forced.insert([earlier, later]) {
                    let closing = Hop { from: start, to: node, label: Link::new(kind, later) };
                    search.force([earlier, later], &self.path_from(index), closing)?;
                }
            }
            if open_targets != 0 && self.visits.len() < NEAREST_ANCESTORS {
                self.visit_predecessors(search, node, index, open_targets);
            }
            index += 1;
        }
        search.spend(self.visits.len() as u64)?;
        for visit in self.visits.drain(..) {
            self.is_visited[visit.hop.from as usize] = false;
        }
        Ok(())
    }

    fn visit_predecessors(&mut self, search: &VersionOrder, node: Node, index: usize, open_targets: u64) {
        for hop in search.solver.order.incoming(node) {
            if !std::mem::replace(&mut self.is_visited[hop.from as usize], true) {
                self.visits.push(Visit { hop, onward: index as u32, open_targets });
            }
        }
    }

    /// The edges from a visited node to the start.
    fn path_from(&self, index: usize) -> Vec<Hop<Origin<Link>>> {
        let (mut path, mut visit) = (Vec::new(), self.visits[index]);
        while visit.onward != NONE {
            path.push(visit.hop);
            visit = self.visits[visit.onward as usize];
        }
        path
    }
}
