//! Read atomic and causal consistency, in polynomial time, by saturation (Biswas and Enea, 2019).
//!
//! A transaction that sees another must read each key that the other wrote at that version or a later one. For example,
//! T3 reads `x` from T1 and `y` from T2, and T2 wrote `x` too. T3 sees T2, so T2's version of `x` must precede T1's.
//!
//! Who sees whom does not depend on the order of versions. So these constraints are plain `ww` edges, and the level holds
//! exactly when they leave the graph acyclic. `atomic` and `causal` find the constraints of each level.

mod atomic;
mod causal;

use foldhash::{HashMap, HashSet};

use super::cycles;
use super::decide::{Evidence, NoOrder};
use super::dependencies::{Dependencies, Layout, Link};
use super::versions::VersionId;
use crate::check::engine::graph::{Graph, Hop, Node, components, shortest_path, topological_order, with_edges};
use crate::kernel::budget::{Budget, Exhausted, Meter};
use crate::kernel::history::OpId;
use crate::kernel::transactions::{Case, Edge, EdgeKind, Isolation, Precedence, Visibility};

/// `reader` read the version `read`, and sees the writer of `visible`, which must therefore come first.
#[derive(Clone, Copy, Debug)]
struct Constraint {
    reader: OpId,
    read: VersionId,
    visible: VersionId,
}

/// The constraints that have been found so far.
struct Saturation<'a> {
    dependencies: &'a Dependencies<'a>,
    layout: Layout,
    precedence: Precedence,
    /// For the causal level: a path leads from each transaction to those that see it.
    past: Option<&'a Graph<Link>>,
    constraints: Vec<Constraint>,
    /// The memory of the vector clocks, and all that was last declared to the meter.
    clock_bytes: usize,
    held_bytes: usize,
    meter: Meter<'a>,
}

/// Whether [`commit_order`] decides the level.
pub(super) fn decides(isolation: Isolation) -> bool {
    isolation.visibility == Visibility::Atomic
        || (isolation.visibility == Visibility::Causal && isolation.sees_predecessors())
}

/// An order of the nodes that keeps the level, given that it forbids no direct anomaly here. `order` is a topological order
/// of `graph`, which holds the level's recorded edges.
pub(super) fn commit_order(
    dependencies: &Dependencies,
    isolation: Isolation,
    graph: &Graph<Link>,
    order: &[Node],
    budget: &Budget,
) -> Result<Vec<Node>, NoOrder> {
    let layout = dependencies.shape(isolation).layout;
    let past = (isolation.visibility == Visibility::Causal).then(|| causal::graph(dependencies, layout));
    let mut saturation = Saturation {
        dependencies,
        layout,
        precedence: isolation.precedence,
        past: past.as_ref(),
        constraints: Vec::new(),
        clock_bytes: 0,
        held_bytes: 0,
        meter: budget.meter(),
    };
    if let Some(past) = &past {
        causal::see_past(&mut saturation, past)?;
    } else {
        atomic::see_sources(&mut saturation)?;
        if isolation.sees_predecessors() && dependencies.recorded.has_sessions() {
            atomic::see_session(&mut saturation)?;
        }
    }
    if saturation.constraints.is_empty() {
        return Ok(order.to_vec());
    }
    let edges: Vec<_> = saturation.constraints.iter().map(|constraint| saturation.edge(constraint)).collect();
    let graph = with_edges(graph, &edges);
    topological_order(&graph, order.iter().copied()).ok_or_else(|| NoOrder::Refuted(saturation.refutation(&graph)))
}

/// A proof from a cycle that supposes some orders of versions, and a cycle against the opposite of each of those.
fn cases(breaches: Vec<Vec<Edge>>, cycle: Vec<Edge>) -> Vec<Case> {
    let mut orders = HashMap::default();
    for (number, breach) in breaches.iter().enumerate() {
        let Some([first, second]) = breach.iter().find_map(Edge::assumption) else {
            return vec![Case::Cycle(breach.clone())];
        };
        if let Some(&opposite) = orders.get(&[second, first]) {
            let [one, other] = [opposite, number].map(|number: usize| Case::Cycle(breaches[number].clone()));
            return vec![one, other, Case::Split { writes: [second, first], cases: [0, 1] }];
        }
        orders.insert([first, second], number);
    }
    let mut cases = vec![Case::Cycle(cycle.clone())];
    for [earlier, later] in cycle.iter().filter_map(Edge::assumption) {
        if let Some(number) = orders.remove(&[later, earlier]) {
            let so_far = cases.len() as u32 - 1;
            cases.push(Case::Cycle(breaches[number].clone()));
            cases.push(Case::Split { writes: [earlier, later], cases: [so_far, so_far + 1] });
        }
    }
    cases
}

impl Saturation<'_> {
    #[inline]
    fn charge(&mut self, states: usize) -> Result<(), Exhausted> {
        // Each constraint becomes an edge, and is then copied into a graph.
        const COPIES: usize = 3;
        let bytes = self.clock_bytes + COPIES * size_of::<Constraint>() * self.constraints.capacity();
        if bytes != self.held_bytes {
            self.held_bytes = bytes;
            self.meter.hold(bytes)?;
        }
        self.meter.spend(states as u64)
    }

    /// Keeps a constraint, unless the history records that order, or the opposite one.
    fn require(&mut self, constraint: Constraint) -> Result<(), NoOrder> {
        let (versions, Constraint { read, visible, .. }) = (&self.dependencies.versions, constraint);
        if read == visible {
            return Ok(());
        } else if versions.recorded_order(read, visible).is_some() {
            return Err(NoOrder::Refuted(Evidence::of_cases(vec![Case::Cycle(self.breach(&constraint))])));
        } else if versions.recorded_order(visible, read).is_none() {
            self.constraints.push(constraint);
        }
        Ok(())
    }

    fn edge(&self, &Constraint { read, visible, .. }: &Constraint) -> Hop<Link> {
        let versions = &self.dependencies.versions;
        Hop { from: versions.writer(visible), to: versions.writer(read), label: Link::new(EdgeKind::Ww, visible) }
    }

    /// A proof from a cycle of `graph`, which has the edges of the constraints.
    fn refutation(&self, graph: &Graph<Link>) -> Evidence {
        let found = components(graph, 0..graph.count() as Node, |_| true);
        let cycle = cycles::any(graph, self.layout, &found).expect("a graph with no order has a cycle");
        let mut unexplained: HashSet<_> = cycle.iter().map(|hop| (hop.to, hop.label)).collect();
        let mut breaches = Vec::new();
        for constraint in &self.constraints {
            let edge = self.edge(constraint);
            if unexplained.remove(&(edge.to, edge.label)) {
                breaches.push(self.breach(constraint));
            }
        }
        Evidence::of_cases(cases(breaches, self.dependencies.edges(&cycle, self.precedence)))
    }

    /// The cycle that there is if the version read precedes the visible one.
    fn breach(&self, &Constraint { reader, read, visible }: &Constraint) -> Vec<Edge> {
        let writer = self.dependencies.versions.writer(visible);
        let mut cycle = self.why_seen(writer, reader);
        cycle.push(Hop { from: reader, to: writer, label: Link::new(EdgeKind::Rw, read) });
        self.dependencies.edges(&cycle, self.precedence)
    }

    /// The path by which `reader` sees `writer`.
    fn why_seen(&self, writer: OpId, reader: OpId) -> Vec<Hop<Link>> {
        if let Some(past) = self.past {
            let path = shortest_path(past, [writer, reader], |_| true).expect("the reader sees the writer");
            return self.layout.condense(&path);
        }
        let versions = &self.dependencies.versions;
        let shows_writer = |&&read: &&VersionId| {
            atomic::versions_seen(self.dependencies, read).any(|seen| versions.writer(seen) == writer)
        };
        let label = match versions.by_transaction().reads[reader].iter().find(shows_writer) {
            Some(&read) => Link::new(EdgeKind::Wr, read),
            None => Link::new(EdgeKind::Process, 0),
        };
        vec![Hop { from: writer, to: reader, label }]
    }
}
