//! Finds a shortest cycle of each kind in a dependency graph that has some.

use super::dependencies::{Dependencies, Layout, Link, Shape};
use super::naming::name_cycle;
use crate::check::engine::graph::{Components, Graph, Hop, Incoming, NONE, Node, components, shortest_path};
use crate::check::outcome::GraphStats;
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::OpId;
use crate::kernel::transactions::{Edge, EdgeKind, Isolation, Precedence, Visibility};

/// Adya's classes of cycle, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    G0,
    G1c,
    Single,
    Nonadjacent,
    G2,
}

/// A shortest cycle through the first node that lies on any, with its relays left out.
pub(super) fn any(graph: &Graph<Link>, layout: Layout, found: &Components) -> Option<Vec<Hop<Link>>> {
    let node = (0..layout.first_relay()).find(|&node| found.is_cyclic(node))?;
    let cycle = shortest_path(graph, [node, node], |edge| found.of[edge.from as usize] == found.of[node as usize])?;
    Some(layout.condense(&cycle))
}

/// The cycles in `graph`, the cyclic graph of `isolation`: at least one, and at most one of each name.
pub(super) fn classify(
    dependencies: &Dependencies,
    isolation: Isolation,
    graph: &Graph<Link>,
    budget: &Budget,
) -> (Vec<Vec<Edge>>, GraphStats) {
    let shape = dependencies.shape(isolation);
    let count = dependencies.versions.committed.len();
    let found = components(graph, 0..graph.count() as Node, |_| true);
    let on_cycle = |&op: &OpId| found.is_cyclic(op) || found.is_cyclic(shape.layout.commit(op));
    let suspects: Vec<OpId> = (0..count as OpId).filter(on_cycle).collect();
    let stats =
        GraphStats { edges: 0, components: found.cyclic_count() as u64, transactions_in_cycles: suspects.len() as u64 };

    let layout = Layout::new(count, false);
    let whole = dependencies.graph(Shape { layout, sessions: isolation.precedence > Precedence::None, ..shape });
    let mut finder = Finder::new(dependencies, &whole, suspects, budget);
    // A tick counts only if it lies on a cycle; else every search would walk back to the start of time.
    let relays = layout.first_relay() as usize..whole.count();
    for (relay, node) in relays.zip(shape.layout.first_relay()..) {
        finder.is_suspect[relay] = found.is_cyclic(node);
    }
    let gravest = match isolation.visibility {
        Visibility::Uncommitted => Class::G0,
        Visibility::Snapshot => Class::Nonadjacent,
        Visibility::Repeatable | Visibility::Serial => Class::G2,
        _ => Class::G1c,
    };
    let mut cycles = Vec::new();
    // Running out of time here costs only the other kinds: the violation is certain already.
    _ = finder.find_all(gravest, isolation.precedence, &mut cycles);
    if cycles.is_empty() {
        cycles.extend(any(graph, shape.layout, &found));
    }
    let mut cycles: Vec<_> = cycles.iter().map(|cycle| dependencies.edges(cycle, Precedence::None)).collect();
    // A transaction may read a key both directly and through a predicate, and `edges` prefers the direct read. So a
    // cycle that was found as a phantom can get an item cycle's name. Keep one cycle of each name.
    let mut names = foldhash::HashSet::default();
    cycles.retain(|cycle| names.insert(name_cycle(dependencies.recorded.history, cycle)));
    (cycles, stats)
}

/// Flags for the edges that a path has taken so far. They are the state of an automaton that recognises one `Kind` of
/// cycle: `Kind::advance` is its transition, and `Kind::accepts` its final test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Progress(u8);

impl Progress {
    const PROCESS: u8 = 1;
    /// The edge taken last is `rw`.
    const MISSED: u8 = 2;
    /// The path has the edges that define its class: `ww` for G0, `wr` for G1c, one `rw` for G-single, two for
    /// G-nonadjacent, and two in a row for G2.
    const COMPLETE: u8 = 4;
    /// The first of the two for G-nonadjacent.
    const HALF: u8 = 8;
    /// A predicate anti-dependency.
    const PHANTOM: u8 = 16;

    fn has(self, flag: u8) -> bool {
        self.0 & flag != 0
    }
}

/// The cycles of one name.
#[derive(Clone, Copy, Debug)]
struct Kind {
    class: Class,
    precedence: Precedence,
    /// Whether the cycle has a predicate anti-dependency.
    is_phantom: bool,
}

impl Kind {
    /// Whether a cycle of this kind can hold such an edge.
    fn admits(self, link: Link) -> bool {
        match link.kind() {
            None | Some(EdgeKind::Ww) => true,
            Some(EdgeKind::Wr) => self.class > Class::G0,
            Some(EdgeKind::Rw) => self.class > Class::G1c && (self.is_phantom || !link.is_phantom()),
            Some(EdgeKind::Process) => self.precedence == Precedence::Session,
            Some(EdgeKind::Realtime) => self.precedence == Precedence::Realtime,
        }
    }

    /// The kind of edge that the backward search takes first. Every cycle of this kind can be rotated to end with one.
    /// `None` for real-time cycles, which the search closes with a real-time edge instead.
    fn anchor(self) -> Option<EdgeKind> {
        match self.class {
            _ if self.precedence == Precedence::Realtime => None,
            Class::G0 => Some(EdgeKind::Ww),
            Class::G1c => Some(EdgeKind::Wr),
            _ => Some(EdgeKind::Rw),
        }
    }

    /// What the path holds once it has taken `link`, or `None` if a cycle of this kind cannot go on that way.
    fn advance(self, progress: Progress, link: Link) -> Option<Progress> {
        let flags = progress.0 & !Progress::MISSED | if link.is_phantom() { Progress::PHANTOM } else { 0 };
        Some(Progress(match (link.kind()?, self.class) {
            (EdgeKind::Realtime, _) => return None,
            (EdgeKind::Process, _) => flags | Progress::PROCESS,
            (EdgeKind::Wr, Class::G1c) | (EdgeKind::Ww, Class::G0) => flags | Progress::COMPLETE,
            (EdgeKind::Wr | EdgeKind::Ww, _) => flags,
            (EdgeKind::Rw, Class::G2) if progress.has(Progress::MISSED) && self.anchor().is_none() => {
                flags | Progress::COMPLETE
            }
            (EdgeKind::Rw, Class::G2) => flags | Progress::MISSED,
            (EdgeKind::Rw, Class::Nonadjacent) if progress.has(Progress::MISSED) => return None,
            (EdgeKind::Rw, Class::Nonadjacent) if progress.has(Progress::HALF) => {
                flags | Progress::MISSED | Progress::COMPLETE
            }
            (EdgeKind::Rw, Class::Nonadjacent) => flags | Progress::MISSED | Progress::HALF,
            (EdgeKind::Rw, _) if progress.has(Progress::COMPLETE) => return None,
            (EdgeKind::Rw, _) => flags | Progress::COMPLETE,
        }))
    }

    fn accepts(self, progress: Progress) -> bool {
        let is_complete = match (self.class, self.anchor()) {
            (Class::G2, Some(_)) => progress.has(Progress::MISSED),
            (Class::Nonadjacent, Some(_)) => progress.has(Progress::COMPLETE) && !progress.has(Progress::MISSED),
            _ => progress.has(Progress::COMPLETE),
        };
        is_complete
            && progress.has(Progress::PROCESS) == (self.precedence == Precedence::Session)
            && progress.has(Progress::PHANTOM) == self.is_phantom
    }

    fn least_length(self) -> u32 {
        match self.class {
            Class::Nonadjacent => 4,
            Class::G2 if self.precedence > Precedence::None => 3,
            _ => 2,
        }
    }
}

/// One state of a breadth-first search that runs against the edges.
#[derive(Clone, Copy, Debug)]
struct Visit {
    hop: Hop<Link>,
    progress: Progress,
    length: u32,
    /// The index of the visit that `hop` leads to.
    onward: u32,
}

/// The edges that one search may look at in the first round; each later round allows eight times as many.
const FIRST_ALLOWANCE: usize = 64;
/// The edges that one kind may look at: this many, and some for each transaction on a cycle.
const LEAST_EFFORT: usize = 200_000;
const EFFORT_PER_SUSPECT: usize = 32;

struct Finder<'a> {
    dependencies: &'a Dependencies<'a>,
    graph: &'a Graph<Link>,
    budget: &'a Budget,
    /// The transactions that lie on some cycle. The searches visit no others.
    suspects: Vec<OpId>,
    is_suspect: Vec<bool>,
    visits: Vec<Visit>,
    /// By node: one bit for each progress that the search in hand has reached it with.
    reached: Vec<u32>,
    relays: Vec<Node>,
    /// The edges that the search in hand has looked at.
    scanned: usize,
}

impl<'a> Finder<'a> {
    fn new(dependencies: &'a Dependencies, graph: &'a Graph<Link>, suspects: Vec<OpId>, budget: &'a Budget) -> Self {
        let mut is_suspect = vec![false; graph.count()];
        suspects.iter().for_each(|&op| is_suspect[op as usize] = true);
        let reached = vec![0; graph.count()];
        Finder {
            dependencies,
            graph,
            budget,
            suspects,
            is_suspect,
            visits: Vec::new(),
            reached,
            relays: Vec::new(),
            scanned: 0,
        }
    }

    fn components(&self, kind: Kind) -> Components {
        let follows = |edge: &Incoming<Link>| self.is_suspect[edge.from as usize] && kind.admits(edge.label);
        components(self.graph, self.suspects.iter().copied(), follows)
    }

    fn find_all(
        &mut self,
        last: Class,
        strongest: Precedence,
        cycles: &mut Vec<Vec<Hop<Link>>>,
    ) -> Result<(), Exhausted> {
        const WITH_MISSES: &[Class] = &[Class::Single, Class::Nonadjacent, Class::G2];
        // Each family admits fewer edges than the one before, so once one has no cycle the rest have none.
        let mut families = vec![(WITH_MISSES, false), (&[Class::G1c], false), (&[Class::G0], false)];
        if self.graph.items().iter().any(|edge| edge.label.is_phantom()) {
            families.insert(0, (WITH_MISSES, true));
        }
        let mut latest_calls = Vec::new();
        for precedence in [Precedence::None, Precedence::Session, Precedence::Realtime] {
            let mut found = Vec::new();
            for &(family, is_phantom) in families.iter().filter(|(it, _)| precedence <= strongest && it[0] <= last) {
                let components = self.components(Kind { class: family[0], precedence, is_phantom });
                if strongest == Precedence::Realtime && latest_calls.is_empty() {
                    latest_calls = self.latest_calls(&components);
                }
                if components.cyclic_count() == 0 {
                    break;
                }
                for &class in family.iter().filter(|&&class| class <= last) {
                    let cycle = self.shortest(Kind { class, precedence, is_phantom }, &components, &latest_calls)?;
                    found.extend(cycle.map(|cycle| (class, cycle)));
                }
            }
            found.sort_by_key(|&(class, _)| class);
            cycles.extend(found.into_iter().map(|(_, cycle)| cycle));
        }
        Ok(())
    }

    /// By node: the latest call among it and its ancestors by data edges, whose components are `data`.
    fn latest_calls(&self, data: &Components) -> Vec<u32> {
        let ops = &self.dependencies.recorded.history.ops;
        let mut latest = vec![0; self.graph.count()];
        for members in data.members.chunk_by(|&a, &b| data.of[a as usize] == data.of[b as usize]) {
            let own = members.iter().filter_map(|&node| ops.get(node as usize)).map(|op| op.call);
            let edges = members.iter().flat_map(|&node| &self.graph[node]);
            let edges = edges.filter(|edge| !matches!(edge.label.kind(), Some(EdgeKind::Process | EdgeKind::Realtime)));
            let call = edges.map(|edge| latest[edge.from as usize]).chain(own).max().unwrap_or(0);
            members.iter().for_each(|&node| latest[node as usize] = call);
        }
        latest
    }

    /// Searches from every transaction in rounds of growing reach, so that one long search cannot starve the rest.
    fn shortest(
        &mut self,
        kind: Kind,
        found: &Components,
        latest: &[u32],
    ) -> Result<Option<Vec<Hop<Link>>>, Exhausted> {
        let mut ends: Vec<OpId> = self.suspects.iter().copied().filter(|&op| found.is_cyclic(op)).collect();
        let mut effort = LEAST_EFFORT + EFFORT_PER_SUSPECT * ends.len();
        let (mut best, mut allowance): (Option<Vec<Hop<Link>>>, _) = (None, FIRST_ALLOWANCE);
        while !ends.is_empty() {
            self.budget.check_time()?;
            for end in std::mem::take(&mut ends) {
                let shorter_than = best.as_ref().map_or(NONE, |best| best.len() as u32);
                if shorter_than <= kind.least_length() || effort == 0 {
                    return Ok(best);
                }
                // Real time is an interval order, so a cycle with two real-time edges has a shortcut with only one. It
                // is enough to look for an ancestor of `end` that was called after `end` returned.
                let deadline = self.dependencies.op(end).deadline();
                let is_useful = |node: Node| {
                    found.of[node as usize] == found.of[end as usize]
                        && (kind.anchor().is_some() || latest[node as usize] > deadline)
                };
                match self.search(kind, end, is_useful, shorter_than, allowance) {
                    Some(cycle) => best = Some(cycle),
                    None if self.scanned >= allowance => ends.push(end),
                    None => {}
                }
                effort = effort.saturating_sub(1 + std::mem::take(&mut self.scanned));
                self.relays.drain(..).for_each(|relay| self.reached[relay as usize] = 0);
                self.visits.drain(..).for_each(|visit| self.reached[visit.hop.from as usize] = 0);
            }
            allowance *= 8;
        }
        Ok(best)
    }

    /// The shortest simple cycle of `kind` that ends at `end`, within the limits.
    fn search(
        &mut self,
        kind: Kind,
        end: OpId,
        is_useful: impl Fn(Node) -> bool,
        shorter_than: u32,
        allowance: usize,
    ) -> Option<Vec<Hop<Link>>> {
        let (graph, dependencies) = (self.graph, self.dependencies);
        let first_relay = dependencies.versions.committed.len() as Node;
        let first_tick = first_relay + dependencies.versions.keys.len() as Node;
        let closing = u32::from(kind.anchor().is_none());
        let start = Hop { from: end, to: NONE, label: Link::RELAY };
        self.visits.push(Visit { hop: start, progress: Progress(0), length: 0, onward: NONE });
        for index in 0.. {
            let visit = *self.visits.get(index).filter(|visit| visit.length + 1 + closing < shorter_than)?;
            if self.scanned >= allowance {
                break;
            }
            self.scanned += graph[visit.hop.from].len();
            for edge in graph[visit.hop.from].iter().filter(|edge| edge.from < first_tick && is_useful(edge.from)) {
                let mut edges = std::slice::from_ref(edge);
                if edge.from >= first_relay {
                    let bit = 1 << visit.progress.0;
                    if self.reached[edge.from as usize] & bit != 0 {
                        continue;
                    }
                    self.reached[edge.from as usize] |= bit;
                    self.relays.push(edge.from);
                    edges = &graph[edge.from];
                    self.scanned += edges.len();
                }
                for edge in edges.iter().filter(|edge| kind.admits(edge.label) && is_useful(edge.from)) {
                    if index == 0 && kind.anchor().is_some_and(|anchor| edge.label.kind() != Some(anchor)) {
                        continue;
                    }
                    let Some(progress) = kind.advance(visit.progress, edge.label) else { continue };
                    let hop = Hop { from: edge.from, to: visit.hop.from, label: edge.label };
                    let reached = self.reached[edge.from as usize];
                    let path = || self.path(index as u32);
                    if edge.from == end {
                        if closing == 0 && kind.accepts(progress) {
                            return Some([hop].into_iter().chain(path()).collect());
                        }
                    } else if reached == 0 || (reached >> progress.0 & 1 == 0 && path().all(|it| it.from != edge.from))
                    {
                        let [last, first] = [end, edge.from].map(|op| dependencies.op(op));
                        if closing == 1
                            && kind.accepts(progress)
                            && dependencies.recorded.in_realtime_order(last, first)
                        {
                            let closing = Hop { from: end, to: edge.from, label: Link::new(EdgeKind::Realtime, 0) };
                            return Some([closing, hop].into_iter().chain(path()).collect());
                        }
                        self.reached[edge.from as usize] |= 1 << progress.0;
                        self.visits.push(Visit { hop, progress, length: visit.length + 1, onward: index as u32 });
                    }
                }
            }
        }
        None
    }

    /// The edges from a visit's node to the end of the search.
    fn path(&self, visit: u32) -> impl Iterator<Item = Hop<Link>> {
        let visits =
            std::iter::successors(self.visits.get(visit as usize), |visit| self.visits.get(visit.onward as usize));
        visits.filter(|visit| visit.length > 0).map(|visit| visit.hop)
    }
}
