//! Replays the order of the nodes, and has it repaired wherever two versions of a key clash.
//!
//! Two versions clash if a read of one would see the other, or if their writers overlap. A repair puts one wholly before
//! the other, and the replay resumes from the first node that moved.

use super::Problem;
use super::theory::{Pair, VersionOrder};
use crate::check::engine::graph::NONE;
use crate::check::engine::order::{IncrementalOrder, Stop};
use crate::check::engine::transaction::dependencies::Link;
use crate::check::engine::transaction::versions::VersionId;
use crate::kernel::history::OpId;

/// Replaying this many nodes counts as one search state.
const NODES_PER_STATE: u32 = 4;

pub(super) fn repair(search: &mut VersionOrder) -> Result<(), Stop> {
    let mut store = Store::new(search.problem);
    let transactions = search.problem.dependencies.versions.committed.len();
    let mut cursor: u32 = 0;
    while let Some(&node) = search.solver.order.nodes().get(cursor as usize) {
        if cursor.is_multiple_of(NODES_PER_STATE) {
            search.spend(1)?;
        }
        // A transaction is replayed whole at its snapshot, and the other nodes are commits and relays.
        if node as usize >= transactions {
            cursor += 1;
        } else if let Some(pair) = store.clash(node, &search.solver.order) {
            search.separate(pair)?;
            cursor = cursor.min(search.solver.order.take_first_moved());
            store.rewind(cursor);
        } else {
            store.begin(node, cursor);
            cursor += 1;
        }
    }
    Ok(())
}

/// The last two versions of a key whose writers have begun, or [`NONE`]. Only the last can be uncommitted.
#[derive(Clone, Copy)]
struct Latest {
    last: VersionId,
    previous: VersionId,
}

/// What a key held before the transaction at `position` wrote it.
struct Undo {
    position: u32,
    key: u32,
    latest: Latest,
}

/// The loose versions that the replay has installed. The graph keeps settled versions in their places already.
struct Store<'a> {
    problem: Problem<'a>,
    /// By version: its key if it is loose, or else [`NONE`].
    loose_keys: Vec<u32>,
    /// By key.
    latest: Vec<Latest>,
    undo_log: Vec<Undo>,
}

impl<'a> Store<'a> {
    fn new(problem: Problem<'a>) -> Store<'a> {
        let versions = &problem.dependencies.versions;
        let mut loose_keys = vec![NONE; versions.all.len()];
        for (key, number) in versions.keys.iter().zip(0..) {
            loose_keys[key.loose.start as usize..key.loose.end as usize].fill(number);
        }
        let latest = vec![Latest { last: NONE, previous: NONE }; versions.keys.len()];
        Store { problem, loose_keys, latest, undo_log: Vec::new() }
    }

    /// Two versions that clash if `op` takes its snapshot now.
    #[inline]
    fn clash(&self, op: OpId, order: &IncrementalOrder<Link>) -> Option<Pair> {
        let (versions, layout) = (&self.problem.dependencies.versions, self.problem.layout);
        let is_uncommitted = |version| {
            layout.is_split()
                && version != NONE
                && order.position(layout.commit(versions.writer(version))) > order.position(op)
        };
        let latest_of = |version: VersionId| self.latest.get(self.loose_keys[version as usize] as usize);
        for &read in &versions.by_transaction().reads[op] {
            let Some(&Latest { last, previous }) = latest_of(read) else { continue };
            let visible = if is_uncommitted(last) { previous } else { last };
            if visible != read {
                return Some([read, visible]);
            }
        }
        if layout.is_split() {
            for &written in &versions.by_transaction().writes[op] {
                if let Some(&Latest { last, .. }) = latest_of(written)
                    && is_uncommitted(last)
                {
                    return Some([last, written]);
                }
            }
        }
        None
    }

    #[inline]
    fn begin(&mut self, op: OpId, position: u32) {
        for &written in &self.problem.dependencies.versions.by_transaction().writes[op] {
            let key = self.loose_keys[written as usize];
            if let Some(latest) = self.latest.get_mut(key as usize) {
                self.undo_log.push(Undo { position, key, latest: *latest });
                *latest = Latest { last: written, previous: latest.last };
            }
        }
    }

    /// Undoes the transactions from `position` on.
    fn rewind(&mut self, position: u32) {
        while let Some(undo) = self.undo_log.pop_if(|undo| undo.position >= position) {
            self.latest[undo.key as usize] = undo.latest;
        }
    }
}
