//! Builds Adya's dependency graph, and turns its paths into edges that cite the steps which justify them.
//!
//! Auxiliary *relay* nodes keep the graph linear in size. A key's *settled* versions have a known place in its version
//! order, and its *loose* ones follow them in an unknown order. Each reader of the last settled version has an `rw`
//! edge to each writer of a loose one. These pass through one relay for the key, so `n` readers and `m` writers need
//! `n + m` edges and not `n * m`. Real-time edges pass through a chain of relays called *ticks*.

use std::cell::{Cell, OnceCell};

use foldhash::HashMap;

use super::versions::{Reader, VersionId, Versions};
use crate::check::engine::graph::{Graph, Groups, Hop, Incoming, NONE, Node, Sorter, topological_order};
use crate::kernel::history::{Op, OpId};
use crate::kernel::transactions::{Edge, EdgeKind, Grounds, Isolation, Precedence, Transactions, Visibility};

/// An edge's kind and the version that its tail wrote or read, in one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Link(u32);

impl Link {
    /// Carries on the edge that entered a relay, or joins a transaction's snapshot to its commit.
    pub const RELAY: Link = Link(Link::KIND_MASK);

    const KIND_BITS: u32 = 3;
    const KIND_MASK: u32 = (1 << Link::KIND_BITS) - 1;
    /// In place of an [`EdgeKind`]: an `rw` edge from the read of a key that a predicate left out.
    const PHANTOM: u32 = EdgeKind::ALL.len() as u32;

    #[inline]
    pub fn new(kind: EdgeKind, version: VersionId) -> Link {
        Link(version << Link::KIND_BITS | kind as u32)
    }

    /// The `rw` edge from a reader of `version`.
    #[inline]
    fn miss(reader: &Reader, version: VersionId) -> Link {
        Link(version << Link::KIND_BITS | if reader.is_left_out { Link::PHANTOM } else { EdgeKind::Rw as u32 })
    }

    #[inline]
    pub fn is_phantom(self) -> bool {
        self.0 & Link::KIND_MASK == Link::PHANTOM
    }

    /// `None` for [`Link::RELAY`].
    #[inline]
    pub fn kind(self) -> Option<EdgeKind> {
        if self.is_phantom() {
            Some(EdgeKind::Rw)
        } else {
            EdgeKind::ALL.get((self.0 & Link::KIND_MASK) as usize).copied()
        }
    }

    pub fn version(self) -> VersionId {
        self.0 >> Link::KIND_BITS
    }
}

/// How nodes are numbered: snapshots, then commits if they are apart, then relays.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    count: u32,
    commit_offset: u32,
}

impl Layout {
    /// With `split`, snapshots and commits are apart. Only `rw` then leaves a snapshot or enters a commit, so no
    /// cycle has two in a row, and the graph is acyclic exactly when snapshot isolation allows it.
    pub fn new(transactions: usize, split: bool) -> Layout {
        Layout { count: transactions as u32, commit_offset: if split { transactions as u32 } else { 0 } }
    }

    pub fn is_split(self) -> bool {
        self.commit_offset > 0
    }

    /// A transaction's snapshot has the transaction's own number; this is its commit.
    #[inline]
    pub fn commit(self, op: OpId) -> Node {
        op + self.commit_offset
    }

    pub fn first_relay(self) -> Node {
        self.count + self.commit_offset
    }

    /// The transaction of a node that is not a relay.
    #[inline]
    pub fn transaction(self, node: Node) -> Option<OpId> {
        (node < self.first_relay()).then(|| if node < self.count { node } else { node - self.count })
    }

    /// A path between transactions, or any cycle, with its relays left out.
    pub fn condense(self, path: &[Hop<Link>]) -> Vec<Hop<Link>> {
        let start = path.iter().position(|hop| self.transaction(hop.from).is_some()).unwrap_or(0);
        let mut condensed = Vec::new();
        let (mut from, mut label) = (NONE, Link::RELAY);
        for hop in path[start..].iter().chain(&path[..start]) {
            from = self.transaction(hop.from).unwrap_or(from);
            label = if hop.label == Link::RELAY { label } else { hop.label };
            if let Some(to) = self.transaction(hop.to).filter(|_| label != Link::RELAY) {
                condensed.push(Hop { from, to, label: std::mem::replace(&mut label, Link::RELAY) });
            }
        }
        condensed
    }
}

/// Which edges a graph holds. It always holds `ww`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub layout: Layout,
    pub wr: bool,
    pub rw: bool,
    /// Whether `rw` edges leave the reads of keys that a predicate left out, too.
    pub phantoms: bool,
    pub sessions: bool,
    pub realtime: bool,
    /// Whether a writer may begin before the one whose version it overwrites has committed.
    pub writers_overlap: bool,
}

impl Shape {
    /// Whether `rw` edges leave this read.
    #[inline]
    fn has_misses(self, reader: &Reader) -> bool {
        self.rw && (self.phantoms || !reader.is_left_out)
    }

    /// The node at which a `ww` edge enters `op`.
    #[inline]
    pub fn overwriting(self, op: OpId) -> Node {
        if self.writers_overlap { self.layout.commit(op) } else { op }
    }
}

/// The edges that hold in every execution of a history.
pub(super) struct Dependencies<'a> {
    pub recorded: &'a Transactions<'a>,
    pub versions: Versions,
    /// The first committed transaction with no interval.
    pub untimed: Option<OpId>,
    count: Cell<Option<u64>>,
    likely_order: OnceCell<Vec<OpId>>,
    session_predecessors: OnceCell<Vec<OpId>>,
}

impl<'a> Dependencies<'a> {
    pub fn new(recorded: &'a Transactions<'a>, versions: Versions) -> Dependencies<'a> {
        let mut ops = recorded.history.numbered();
        let untimed = ops.find(|&(id, op)| !recorded.is_timed(op) && versions.committed[id as usize]).map(|(id, _)| id);
        Dependencies {
            recorded,
            versions,
            untimed,
            count: Cell::new(None),
            likely_order: OnceCell::new(),
            session_predecessors: OnceCell::new(),
        }
    }

    #[inline]
    pub fn op(&self, id: OpId) -> &'a Op {
        self.recorded.history.op(id)
    }

    /// The graph that `isolation` requires to be acyclic.
    pub fn shape(&self, isolation: Isolation) -> Shape {
        let realtime = isolation.precedence == Precedence::Realtime;
        let is_split = matches!(isolation.visibility, Visibility::Snapshot | Visibility::Prefix);
        Shape {
            layout: Layout::new(self.versions.committed.len(), is_split),
            wr: !isolation.is_dirty(),
            rw: isolation.reads_snapshots(),
            phantoms: !isolation.allows_phantoms(),
            writers_overlap: isolation.visibility == Visibility::Prefix,
            // Real time includes each process's order, unless intervals are missing.
            sessions: isolation.precedence == Precedence::Session || (realtime && self.untimed.is_some()),
            realtime,
        }
    }

    /// The ok transactions in the order in which they completed. Where the history has only sessions, they are
    /// taken to have run side by side, each at an even pace.
    pub fn likely_order(&self) -> &[OpId] {
        self.likely_order.get_or_init(|| {
            let history = self.recorded.history;
            let completed = || history.numbered().filter(|(_, op)| op.is_ok());
            let mut sessions: HashMap<_, [u64; 2]> = HashMap::default();
            if !history.conventions().has_real_time {
                completed().for_each(|(_, op)| sessions.entry(op.process).or_default()[1] += 1);
            }
            let mut time = |op: &Op| match sessions.get_mut(&op.process) {
                Some([done, length]) => (std::mem::replace(done, *done + 1) << 32) / *length,
                None => op.ret.into(),
            };
            let mut keyed: Vec<u64> = completed().map(|(id, op)| time(op) << 32 | u64::from(id)).collect();
            keyed.sort_unstable();
            keyed.iter().map(|&key| key as OpId).collect()
        })
    }

    /// By committed transaction: the ok one that its process ran last before it, or [`NONE`].
    pub fn session_predecessors(&self) -> &[OpId] {
        self.session_predecessors.get_or_init(|| {
            let mut latest = HashMap::default();
            let predecessor = |(id, op): (OpId, &Op)| {
                if !self.recorded.has_sessions() || !self.versions.committed[id as usize] {
                    return NONE;
                }
                let latest = latest.entry(op.process).or_insert(NONE);
                if op.is_ok() { std::mem::replace(latest, id) } else { *latest }
            };
            self.recorded.history.numbered().map(predecessor).collect()
        })
    }

    /// The graph of `shape`.
    pub fn graph(&self, shape: Shape) -> Graph<Link> {
        let first_tick = shape.layout.first_relay() + self.versions.keys.len() as Node;
        let mut ticks = 0;
        if shape.realtime {
            ticks = self.realtime_edges(shape.layout, first_tick, &mut |_, _, _| {});
        }
        Groups::build((first_tick + ticks) as usize, |edges: &mut Sorter<Incoming<Link>>| {
            let mut add = |from, to, label| edges.add(to, Incoming { from, label });
            if shape.layout.is_split() {
                (0..shape.layout.count).for_each(|op| add(op, shape.layout.commit(op), Link::RELAY));
            }
            if shape.realtime {
                self.realtime_edges(shape.layout, first_tick, &mut add);
            }
            if shape.sessions {
                self.session_edges(shape.layout, &mut add);
            }
            let mut count = 0;
            self.data_edges(shape, &mut |from, to, label| {
                count += 1;
                add(from, to, label);
            });
            if shape.rw {
                self.count.set(Some(count));
            }
        })
    }

    /// How many `ww`, `wr` and `rw` edges the history shows, with those through a key's relay counted on each side.
    pub fn count(&self) -> u64 {
        self.count.get().unwrap_or_else(|| {
            let (layout, mut count) = (Layout::new(self.versions.committed.len(), false), 0);
            let (sessions, realtime, writers_overlap) = (false, false, false);
            let shape = Shape { layout, wr: true, rw: true, phantoms: true, sessions, realtime, writers_overlap };
            self.data_edges(shape, &mut |_, _, _| count += 1);
            count
        })
    }

    /// A topological order of `graph` that stays close to the order in which the transactions ran.
    pub fn order(&self, graph: &Graph<Link>, layout: Layout) -> Option<Vec<Node>> {
        topological_order(graph, self.likely_order().iter().map(|&op| layout.commit(op)))
    }

    /// Whether no transaction in `order` begins before the commit of one that completed before it was called.
    pub fn keeps_realtime(&self, order: &[Node], layout: Layout) -> bool {
        let mut latest_call = 0;
        order.iter().filter_map(|&node| Some((node, layout.transaction(node)?))).all(|(node, id)| {
            latest_call = latest_call.max(self.op(id).call);
            node != layout.commit(id) || latest_call < self.op(id).deadline()
        })
    }

    pub fn session_edges(&self, layout: Layout, add: &mut impl FnMut(Node, Node, Link)) {
        for (&previous, op) in self.session_predecessors().iter().zip(0..).filter(|&(&previous, _)| previous != NONE) {
            add(layout.commit(previous), op, Link::new(EdgeKind::Process, 0));
        }
    }

    /// A tick stands wherever a call follows some returns. Gives the number of ticks.
    #[inline]
    fn realtime_edges(&self, layout: Layout, first_tick: Node, add: &mut impl FnMut(Node, Node, Link)) -> u32 {
        let mut returns = self.likely_order().iter().filter(|&&id| self.recorded.is_timed(self.op(id))).peekable();
        let mut next_tick = first_tick;
        for (id, op) in self.recorded.history.numbered() {
            if !self.versions.committed[id as usize] || !self.recorded.is_timed(op) {
                continue;
            }
            if returns.peek().is_some_and(|&&earlier| self.op(earlier).ret < op.call) {
                if next_tick > first_tick {
                    add(next_tick - 1, next_tick, Link::RELAY);
                }
                while let Some(&earlier) = returns.next_if(|&&earlier| self.op(earlier).ret < op.call) {
                    add(layout.commit(earlier), next_tick, Link::new(EdgeKind::Realtime, 0));
                }
                next_tick += 1;
            }
            if next_tick > first_tick {
                add(next_tick - 1, id, Link::RELAY);
            }
        }
        next_tick - first_tick
    }

    #[inline]
    fn data_edges(&self, shape: Shape, add: &mut impl FnMut(Node, Node, Link)) {
        let (versions, layout) = (&self.versions, shape.layout);
        for (key, relay) in versions.keys.iter().zip(layout.first_relay()..) {
            for id in key.initial..key.loose.end {
                let version = versions.get(id);
                let (writer, next) = (version.write.op, versions.all.get(version.next as usize).map(|next| next.write));
                if let Some(next) = next.filter(|_| writer != NONE && id + 1 < key.recorded_end) {
                    add(layout.commit(writer), shape.overwriting(next.op), Link::new(EdgeKind::Ww, id));
                }
                for reader in &versions.readers[id] {
                    let read = reader.read;
                    // A read that follows the reader's own append to the list needs no `wr` edge: `ww` orders the two
                    // already.
                    let is_own = self.recorded.lists && next.is_some_and(|next| next.op == read.op && next < read);
                    if shape.wr && writer != NONE && (!is_own || shape.writers_overlap) {
                        add(layout.commit(writer), read.op, Link::new(EdgeKind::Wr, id));
                    }
                    if let Some(next) = next.filter(|next| shape.has_misses(reader) && next.op != read.op) {
                        add(read.op, layout.commit(next.op), Link::miss(reader, id));
                    }
                }
            }

            let last = key.loose.start - 1;
            let readers = if shape.rw && !key.loose.is_empty() { &versions.readers[last] } else { &[] };
            let readers = readers.iter().filter(|reader| shape.has_misses(reader));
            let mut is_relayed = false;
            for reader in readers.clone().filter(|reader| !reader.updates) {
                add(reader.read.op, relay, Link::miss(reader, last));
                is_relayed = true;
            }
            // An updater reads the last settled version and writes a loose one. Through the relay it would get an edge
            // to itself, so it gets direct edges. Only the first updater does, since a second is reported as a lost
            // update. With inserts and predicates a second may be legal, and the solver adds its edges.
            let updater = readers.clone().find(|reader| reader.updates);
            if last == key.initial && !is_relayed && updater.is_none() {
                continue;
            }
            for writer in key.loose.clone().map(|version| versions.writer(version)) {
                if last != key.initial {
                    add(layout.commit(versions.writer(last)), shape.overwriting(writer), Link::new(EdgeKind::Ww, last));
                }
                if is_relayed {
                    add(relay, layout.commit(writer), Link::RELAY);
                }
                if let Some(updater) = updater.filter(|updater| updater.read.op != writer) {
                    add(updater.read.op, layout.commit(writer), Link::miss(updater, last));
                }
            }
        }
    }

    /// The edges of a cycle of transactions, [`tidied`].
    pub fn edges(&self, cycle: &[Hop<Link>], precedence: Precedence) -> Vec<Edge> {
        tidied(&cycle.iter().map(|hop| self.edge(hop, precedence)).collect::<Vec<_>>())
    }

    /// Why one version of a key precedes another: the history records it, or it follows from an order that
    /// `precedence` keeps, or else it is assumed.
    pub fn grounds(&self, earlier: VersionId, later: VersionId, precedence: Precedence) -> Grounds {
        if let Some(grounds) = self.versions.recorded_order(earlier, later) {
            return grounds;
        }
        let [first, second] = [earlier, later].map(|version| self.op(self.versions.writer(version)));
        if precedence >= Precedence::Session && self.recorded.in_session_order(first, second) {
            Grounds::Process
        } else if precedence == Precedence::Realtime && self.recorded.in_realtime_order(first, second) {
            Grounds::Realtime
        } else {
            Grounds::Assumed
        }
    }

    /// The edge that a hop between two transactions stands for.
    pub fn edge(&self, &Hop { from, to, label }: &Hop<Link>, precedence: Precedence) -> Edge {
        let (versions, version) = (&self.versions, label.version());
        let read = |op| versions.read_by(version, op).expect("the edge was made from this read");
        let written = |op, least| versions.first_of_key(&versions.by_transaction().writes[op], version, least);
        let first_written =
            |op| written(op, versions.key_of(version).initial).expect("the edge was made from this write");
        let successor = || {
            let later = written(to, version + 1).unwrap_or_else(|| first_written(to));
            (versions.get(later).write, self.grounds(version, later, precedence))
        };
        let write = versions.all.get(version as usize).map(|version| version.write);
        match label.kind().expect("relays were left out") {
            EdgeKind::Process => Edge::Process { from, to },
            EdgeKind::Realtime => Edge::Realtime { from, to },
            EdgeKind::Wr => Edge::Wr { write: versions.get(first_written(from)).write, read: read(to) },
            EdgeKind::Ww => {
                let (later, grounds) = successor();
                Edge::Ww { earlier: versions.get(version).write, later, grounds }
            }
            EdgeKind::Rw if self.recorded.lists => {
                Edge::Rw { read: read(from), seen: None, later: successor().0, grounds: Grounds::Listed(read(from)) }
            }
            EdgeKind::Rw => {
                let (later, grounds) = successor();
                Edge::Rw { read: read(from), seen: write.filter(|write| write.op != NONE), later, grounds }
            }
        }
    }
}

/// A cycle turned so as to end with an `rw` edge if it has one, with each run of session or real-time edges as one.
pub(super) fn tidied(cycle: &[Edge]) -> Vec<Edge> {
    let last = |kinds: &[EdgeKind]| cycle.iter().rposition(|edge| kinds.contains(&edge.kind()));
    let start = last(&[EdgeKind::Rw]).or(last(&[EdgeKind::Wr, EdgeKind::Ww])).map_or(0, |last| last + 1);
    let mut edges: Vec<Edge> = Vec::new();
    for &edge in cycle[start..].iter().chain(&cycle[..start]) {
        match (edges.last_mut(), edge) {
            (Some(Edge::Process { to, .. }), Edge::Process { to: further, .. })
            | (Some(Edge::Realtime { to, .. }), Edge::Realtime { to: further, .. }) => *to = further,
            _ => edges.push(edge),
        }
    }
    edges
}
