//! Read atomic and causal consistency, in polynomial time (Biswas and Enea 2019).
//!
//! A transaction that sees another must read each key that the other wrote at that version or a later one. Who
//! sees whom does not depend on the order of versions, so these constraints are plain edges, and the level holds
//! exactly when they leave the graph acyclic.

use super::cycles;
use super::decide::{Evidence, NoOrder};
use super::dependencies::{Dependencies, Layout, Link};
use super::versions::VersionId;
use crate::check::engine::graph::{Graph, Groups, Hop, Incoming, NONE, Node, components, shortest_path};
use crate::kernel::budget::{Budget, Meter};
use crate::kernel::history::OpId;
use crate::kernel::verdict::{Case, Edge, EdgeKind, Isolation, Precedence, Visibility};

/// `reader` read the version `read`, and sees the writer of `visible`, which must therefore come first.
#[derive(Clone, Copy, Debug)]
struct Constraint {
    reader: OpId,
    read: VersionId,
    visible: VersionId,
}

/// How many chains one pass of vector clocks follows, which bounds their memory.
const LANES: usize = 32;

struct Collector<'a> {
    dependencies: &'a Dependencies<'a>,
    layout: Layout,
    precedence: Precedence,
    /// For the causal level: a path leads from each transaction to those that see it.
    past: Option<&'a Graph<Link>>,
    constraints: Vec<Constraint>,
    meter: Meter<'a>,
}

/// Whether [`commit_order`] decides the level.
pub(super) fn decides(isolation: Isolation) -> bool {
    isolation.visibility == Visibility::Atomic
        || (isolation.visibility == Visibility::Causal && isolation.sees_predecessors())
}

/// An order of the nodes that keeps the level, given that it forbids no direct anomaly here and that `order` is a
/// topological order of the recorded edges.
pub(super) fn commit_order(
    dependencies: &Dependencies,
    isolation: Isolation,
    order: Vec<Node>,
    budget: &Budget,
) -> Result<Vec<Node>, NoOrder> {
    let (versions, shape) = (&dependencies.versions, dependencies.shape(isolation));
    let past = (isolation.visibility == Visibility::Causal).then(|| causal_graph(dependencies, shape.layout));
    let (layout, meter) = (shape.layout, budget.meter());
    let mut collector = Collector {
        dependencies,
        layout,
        precedence: isolation.precedence,
        past: past.as_ref(),
        constraints: Vec::new(),
        meter,
    };
    match &past {
        Some(past) => collector.causal(past)?,
        None => collector.atomic()?,
    }
    if past.is_none() && isolation.sees_predecessors() && dependencies.recorded.has_sessions() {
        collector.sessions()?;
    }
    if collector.constraints.is_empty() {
        return Ok(order);
    }
    let edge = |&Constraint { read, visible, .. }: &Constraint| Hop {
        from: versions.writer(visible),
        to: versions.writer(read),
        label: Link::new(EdgeKind::Ww, visible),
    };
    let graph = dependencies.graph(shape, &collector.constraints.iter().map(edge).collect::<Vec<_>>());
    if let Some(order) = dependencies.order(&graph, layout) {
        return Ok(order);
    }
    let found = components(&graph, 0..graph.count() as Node, |_| true);
    let cycle = cycles::any(&graph, layout, &found).expect("a graph with no order has a cycle");
    let mut unexplained: foldhash::HashSet<_> = cycle.iter().map(|hop| (hop.to, hop.label)).collect();
    let used = collector.constraints.iter().filter(|&it| unexplained.remove(&(edge(it).to, edge(it).label)));
    let breaches = used.map(|constraint| collector.breach(constraint)).collect();
    Err(NoOrder::Refuted(Evidence::of_cases(cases(breaches, dependencies.edges(&cycle, isolation.precedence)))))
}

/// A proof from a cycle that supposes some orders of versions, and a cycle against the opposite of each of those.
fn cases(breaches: Vec<Vec<Edge>>, cycle: Vec<Edge>) -> Vec<Case> {
    let mut orders = foldhash::HashMap::default();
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

/// Session order and `wr`. A read of a list sees every append in it, by way of a relay for each version.
fn causal_graph(dependencies: &Dependencies, layout: Layout) -> Graph<Link> {
    let (versions, lists) = (&dependencies.versions, dependencies.recorded.lists);
    let relays = if lists { versions.all.len() } else { 0 };
    Groups::build(layout.first_relay() as usize + relays, |edges| {
        let mut add = |from, to, label| edges.add(to, Incoming { from, label });
        dependencies.session_edges(layout, &mut add);
        for key in &versions.keys {
            for version in key.initial + 1..if lists { key.loose.start } else { key.loose.end } {
                let mut source = versions.writer(version);
                if lists {
                    let relay = layout.first_relay() + version;
                    add(std::mem::replace(&mut source, relay), relay, Link::RELAY);
                    add(relay - 1, relay, Link::RELAY);
                }
                for reader in &versions.readers[version] {
                    add(source, reader.read.op, Link::new(EdgeKind::Wr, version));
                }
            }
        }
    })
}

impl Collector<'_> {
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

    /// The cycle that there is if the version read precedes the visible one.
    fn breach(&self, &Constraint { reader, read, visible }: &Constraint) -> Vec<Edge> {
        let writer = self.dependencies.versions.writer(visible);
        let path = match self.past {
            Some(past) => shortest_path(past, [writer, reader], |_| true).map(|path| self.layout.condense(&path)),
            None => {
                let label = match self.sources(reader).find(|&(source, _)| source == writer) {
                    Some((_, version)) => Link::new(EdgeKind::Wr, version),
                    None => Link::new(EdgeKind::Process, 0),
                };
                Some(vec![Hop { from: writer, to: reader, label }])
            }
        };
        let mut cycle = path.expect("the reader sees the writer");
        cycle.push(Hop { from: reader, to: writer, label: Link::new(EdgeKind::Rw, read) });
        self.dependencies.edges(&cycle, self.precedence)
    }

    /// The transactions that `reader` read from, each with the version read.
    fn sources(&self, reader: OpId) -> impl Iterator<Item = (OpId, VersionId)> {
        let (versions, lists) = (&self.dependencies.versions, self.dependencies.recorded.lists);
        versions.by_transaction().reads[reader].iter().flat_map(move |&read| {
            let first = (versions.key_of(read).initial + 1).max(if lists { 0 } else { read });
            (first..=read).map(move |version| (versions.writer(version), read))
        })
    }

    fn atomic(&mut self) -> Result<(), NoOrder> {
        let versions = &self.dependencies.versions;
        let accesses = versions.by_transaction();
        let mut last_reader = vec![NONE; versions.committed.len()];
        let mut sources = Vec::new();
        for reader in (0..versions.committed.len() as OpId).filter(|&reader| accesses.reads[reader].len() > 1) {
            let is_new = |&source: &OpId| std::mem::replace(&mut last_reader[source as usize], reader) != reader;
            sources.extend(self.sources(reader).map(|(source, _)| source).filter(is_new));
            self.meter.hold(size_of_val(&*self.constraints) * 3)?;
            for source in sources.drain(..) {
                let (reads, writes) = (&accesses.reads[reader], &accesses.writes[source]);
                // Looking the fewer up in the more keeps one huge transaction from costing its size for each other.
                let by_reads = reads.len() <= writes.len();
                let (fewer, more) = if by_reads { (reads, writes) } else { (writes, reads) };
                self.meter.spend(fewer.len() as u64)?;
                for &one in fewer {
                    let Some(other) = versions.first_of_key(more, one, versions.key_of(one).initial) else { continue };
                    let (read, visible) = if by_reads { (one, other) } else { (other, one) };
                    self.require(Constraint { reader, read, visible })?;
                }
            }
        }
        Ok(())
    }

    /// Requires of each read that it not precede the latest write of its key in the reader's session.
    fn sessions(&mut self) -> Result<(), NoOrder> {
        let versions = &self.dependencies.versions;
        let accesses = versions.by_transaction();
        let mut latest_write = foldhash::HashMap::default();
        for (id, op) in self.dependencies.recorded.history.numbered().filter(|(_, op)| op.is_ok()) {
            self.meter.spend(1)?;
            for &read in &accesses.reads[id] {
                if let Some(&visible) = latest_write.get(&(op.process, versions.get(read).key)) {
                    self.require(Constraint { reader: id, read, visible })?;
                }
            }
            for &written in &accesses.writes[id] {
                latest_write.insert((op.process, versions.get(written).key), written);
            }
        }
        Ok(())
    }

    fn causal(&mut self, past: &Graph<Link>) -> Result<(), NoOrder> {
        let order = self.dependencies.order(past, self.layout).expect("the recorded edges were found acyclic");
        let mut positions = vec![0; order.len()];
        order.iter().enumerate().for_each(|(position, &node)| positions[node as usize] = position);
        let chains = self.chains(past, &order);
        let mut clocks = Vec::new();
        for chains in chains.chunks(LANES) {
            self.follow(chains, past, (&order, &positions), &mut clocks)?;
        }
        Ok(())
    }

    /// Splits the writers into chains in which each sees the one before: sessions, joined where one reads from
    /// the end of another.
    fn chains(&self, past: &Graph<Link>, order: &[Node]) -> Vec<Vec<OpId>> {
        let (accesses, previous) =
            (self.dependencies.versions.by_transaction(), self.dependencies.session_predecessors());
        let mut is_continued = vec![false; order.len()];
        previous.iter().filter(|&&op| op != NONE).for_each(|&op| is_continued[op as usize] = true);
        let (mut chains, mut chain_ending_at) = (Vec::<Vec<OpId>>::new(), vec![None; order.len()]);
        for &op in order.iter().filter(|&&node| node < self.layout.first_relay()) {
            let is_free = |from: Node| from == previous[op as usize] || !is_continued[from as usize];
            let mut seen = past[op].iter().map(|edge| edge.from).filter(|&from| is_free(from));
            let mut chain = seen.find_map(|from| chain_ending_at[from as usize].take());
            if !accesses.writes[op].is_empty() {
                let number = *chain.get_or_insert(chains.len());
                chains.resize(chains.len().max(number + 1), Vec::new());
                chains[number].push(op);
            }
            chain_ending_at[op as usize] = chain;
        }
        chains
    }

    /// Requires of each read that it not precede the last write of its key that it sees in each of `chains`.
    /// The chain's earlier writes precede that one already.
    fn follow(
        &mut self,
        chains: &[Vec<OpId>],
        past: &Graph<Link>,
        (order, positions): (&[Node], &[usize]),
        clocks: &mut Vec<[i32; LANES]>,
    ) -> Result<(), NoOrder> {
        let versions = &self.dependencies.versions;
        let position = |op: OpId| positions[op as usize];
        let mut writes = Vec::new();
        for (lane, chain) in chains.iter().enumerate() {
            for (&op, time) in chain.iter().zip(1..) {
                let written = versions.by_transaction().writes[op].iter();
                writes.extend(written.map(|&version| (versions.get(version).key, lane, time, version)));
            }
        }
        writes.sort_unstable();
        let by_key = || writes.chunk_by(|a, b| a.0 == b.0).map(|writes| (&versions.keys[writes[0].0 as usize], writes));
        let reads = |key: &super::versions::Key| {
            (key.initial..key.loose.end)
                .flat_map(|read| versions.readers[read].iter().map(move |it| (it.read.op, read)))
        };

        // Clocks matter only from the chains' first writer to the last reader of their keys.
        let first = position(chains[0][0]);
        let end = by_key().flat_map(|(key, _)| reads(key)).map(|(reader, _)| position(reader) + 1).max().unwrap_or(0);
        let nodes = order.get(first..end).unwrap_or_default();
        self.meter.hold(nodes.len() * size_of::<[i32; LANES]>() + size_of_val(&*self.constraints) * 3)?;
        clocks.clear();
        clocks.resize(nodes.len(), [0; LANES]);
        let row = |node: Node| position(node).wrapping_sub(first);
        for &(_, lane, time, version) in &writes {
            clocks.get_mut(row(versions.writer(version))).into_iter().for_each(|clock| clock[lane] = time);
        }
        for (index, &node) in nodes.iter().enumerate() {
            self.meter.spend(1)?;
            let (earlier, rest) = clocks.split_at_mut(index);
            for seen in past[node].iter().filter_map(|edge| earlier.get(row(edge.from))) {
                rest[0].iter_mut().zip(seen).for_each(|(time, &seen)| *time = seen.max(*time));
            }
        }

        for (key, writes) in by_key() {
            let lanes: Vec<_> = writes.chunk_by(|a, b| a.1 == b.1).collect();
            for (reader, read) in reads(key) {
                self.meter.spend(1)?;
                let Some(clock) = clocks.get(row(reader)) else { continue };
                let settled = (read != key.initial).then(|| clocks.get(row(versions.writer(read)))).flatten();
                for &writes in &lanes {
                    // A write that the source sees precedes the source already.
                    let (now, known) = (clock[writes[0].1], settled.map_or(0, |clock| clock[writes[0].1]));
                    let seen =
                        if now > known { &writes[..writes.partition_point(|write| write.2 <= now)] } else { &[] };
                    let last = seen.iter().rfind(|write| versions.writer(write.3) != reader);
                    if let Some(&(.., visible)) = last.filter(|write| write.2 > known) {
                        self.require(Constraint { reader, read, visible })?;
                    }
                }
            }
        }
        Ok(())
    }
}
