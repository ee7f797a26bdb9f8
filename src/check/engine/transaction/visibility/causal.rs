//! Causal consistency: a transaction sees all that reach it by session order and `wr` edges, its causal past.
//!
//! The writers are split into chains, in which each sees the one before. A vector clock then says how much of each chain a
//! transaction sees. A read needs one constraint for each chain: with the last write of its key that it sees there. The
//! chain's earlier writes precede that one already.
//!
//! Clocks for all chains at once would take memory for each transaction times each session. So a pass follows only
//! [`LANES`] chains.

use super::{Constraint, Saturation};
use crate::check::engine::graph::{Graph, Groups, Incoming, NONE, Node};
use crate::check::engine::transaction::decide::NoOrder;
use crate::check::engine::transaction::dependencies::{Dependencies, Layout, Link};
use crate::check::engine::transaction::versions::{VersionId, Versions};
use crate::kernel::history::OpId;
use crate::kernel::transactions::EdgeKind;

const LANES: usize = 32;

/// By lane: how many writers of that chain a transaction sees, itself included. It is signed because every x86-64
/// processor can compare vectors of those.
type Clock = [i32; LANES];

/// Session order and `wr`. A read of a list sees every append in it, by way of a relay for each version.
pub(super) fn graph(dependencies: &Dependencies, layout: Layout) -> Graph<Link> {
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
                    add(source, relay, Link::RELAY);
                    add(relay - 1, relay, Link::RELAY);
                    source = relay;
                }
                for reader in &versions.readers[version] {
                    add(source, reader.read.op, Link::new(EdgeKind::Wr, version));
                }
            }
        }
    })
}

/// Adds the constraints of each read. `past` is the result of [`graph`].
pub(super) fn see_past(saturation: &mut Saturation, past: &Graph<Link>) -> Result<(), NoOrder> {
    let (dependencies, layout) = (saturation.dependencies, saturation.layout);
    let order = dependencies.order(past, layout).expect("the recorded edges were found acyclic");
    let mut positions = vec![0; order.len()];
    for (position, &node) in order.iter().enumerate() {
        positions[node as usize] = position as u32;
    }
    let chains = chains(dependencies, layout, past, &order);
    let mut clocks = Clocks { past, order, positions, first: 0, rows: Vec::new() };
    for chains in chains.chunks(LANES) {
        let writes = writes_by_key(&dependencies.versions, chains);
        clocks.compute(saturation, chains, &writes)?;
        for writes in writes.chunk_by(|a, b| a.key == b.key) {
            constrain_reads(saturation, &clocks, writes)?;
        }
    }
    Ok(())
}

/// The chains of writers, in the order of their first. Each is a session, and goes on with another session whose first
/// transaction reads from its last.
fn chains(dependencies: &Dependencies, layout: Layout, past: &Graph<Link>, order: &[Node]) -> Vec<Vec<OpId>> {
    let predecessors = dependencies.session_predecessors();
    let mut has_successor = vec![false; order.len()];
    for &op in predecessors.iter().filter(|&&op| op != NONE) {
        has_successor[op as usize] = true;
    }
    let (mut chains, mut chain_ending_at) = (Vec::<Vec<OpId>>::new(), vec![None; order.len()]);
    for &op in order.iter().filter(|&&node| node < layout.first_relay()) {
        let may_continue = |from: Node| from == predecessors[op as usize] || !has_successor[from as usize];
        let mut candidates = past[op].iter().map(|edge| edge.from).filter(|&from| may_continue(from));
        let mut chain = candidates.find_map(|from| chain_ending_at[from as usize].take());
        if !dependencies.versions.by_transaction().writes[op].is_empty() {
            let number = *chain.get_or_insert(chains.len());
            if number == chains.len() {
                chains.push(Vec::new());
            }
            chains[number].push(op);
        }
        chain_ending_at[op as usize] = chain;
    }
    chains
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Write {
    key: u32,
    lane: u32,
    /// The writer's place in its chain, from 1.
    time: i32,
    version: VersionId,
}

fn writes_by_key(versions: &Versions, chains: &[Vec<OpId>]) -> Vec<Write> {
    let mut writes = Vec::new();
    for (chain, lane) in chains.iter().zip(0..) {
        for (&op, time) in chain.iter().zip(1..) {
            for &version in &versions.by_transaction().writes[op] {
                writes.push(Write { key: versions.get(version).key, lane, time, version });
            }
        }
    }
    writes.sort_unstable();
    writes
}

/// The reads of a key, each as the reader and the version read.
fn reads_of(versions: &Versions, key: u32) -> impl Iterator<Item = (OpId, VersionId)> {
    let key = &versions.keys[key as usize];
    (key.initial..key.loose.end)
        .flat_map(|read| versions.readers[read].iter().map(move |reader| (reader.read.op, read)))
}

/// The clocks of one pass. They are needed only from the chains' first writer to the last reader of their keys.
struct Clocks<'a> {
    past: &'a Graph<Link>,
    /// A topological order of `past`, and by node its position there.
    order: Vec<Node>,
    positions: Vec<u32>,
    /// The position of the first row.
    first: u32,
    rows: Vec<Clock>,
}

impl Clocks<'_> {
    /// Out of range for a node that has no row.
    #[inline]
    fn row(&self, node: Node) -> usize {
        self.positions[node as usize].wrapping_sub(self.first) as usize
    }

    fn compute(&mut self, saturation: &mut Saturation, chains: &[Vec<OpId>], writes: &[Write]) -> Result<(), NoOrder> {
        let versions = &saturation.dependencies.versions;
        self.first = self.positions[chains[0][0] as usize];
        let mut end = self.first;
        for writes in writes.chunk_by(|a, b| a.key == b.key) {
            for (reader, _) in reads_of(versions, writes[0].key) {
                end = end.max(self.positions[reader as usize] + 1);
            }
        }
        let count = (end - self.first) as usize;
        saturation.clock_bytes = count * size_of::<Clock>();
        saturation.charge(count)?;
        self.rows.clear();
        self.rows.resize(count, [0; LANES]);
        for (lane, chain) in chains.iter().enumerate() {
            for (&op, time) in chain.iter().zip(1..) {
                let row = self.row(op);
                if let Some(clock) = self.rows.get_mut(row) {
                    clock[lane] = time;
                }
            }
        }
        for row in 0..count {
            let mut clock = self.rows[row];
            for edge in &self.past[self.order[self.first as usize + row]] {
                let Some(seen) = self.rows.get(self.row(edge.from)) else { continue };
                for (time, &seen) in clock.iter_mut().zip(seen) {
                    *time = seen.max(*time);
                }
            }
            self.rows[row] = clock;
        }
        Ok(())
    }
}

/// Adds the constraints between the reads of one key and these `writes` to it.
fn constrain_reads(saturation: &mut Saturation, clocks: &Clocks, writes: &[Write]) -> Result<(), NoOrder> {
    let versions = &saturation.dependencies.versions;
    let lanes: Vec<&[Write]> = writes.chunk_by(|a, b| a.lane == b.lane).collect();
    for (reader, read) in reads_of(versions, writes[0].key) {
        saturation.charge(1)?;
        let Some(reader_clock) = clocks.rows.get(clocks.row(reader)) else { continue };
        let source = versions.writer(read);
        let source_clock = if source == NONE { None } else { clocks.rows.get(clocks.row(source)) };
        let source_clock = source_clock.unwrap_or(&[0; LANES]);
        for &writes in &lanes {
            // A write that the source sees precedes the source already.
            let lane = writes[0].lane as usize;
            let (seen_by_reader, seen_by_source) = (reader_clock[lane], source_clock[lane]);
            if seen_by_reader <= seen_by_source || seen_by_reader < writes[0].time {
                continue;
            }
            let seen = &writes[..writes.partition_point(|write| write.time <= seen_by_reader)];
            let mut news = seen.iter().rev().take_while(|write| write.time > seen_by_source);
            if let Some(last) = news.find(|write| versions.writer(write.version) != reader) {
                saturation.require(Constraint { reader, read, visible: last.version })?;
            }
        }
    }
    Ok(())
}
