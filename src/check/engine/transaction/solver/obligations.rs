//! Looks for a write that a read missed though its level obliges it to see the writer.
//!
//! Dependencies lead forward in the order, so the walk back from the reader stops at the first version missed.

use super::tables::Read;
use super::theory::{Claim, cycle_case};
use super::{Interruption, Solver};
use crate::check::engine::graph::NONE;
use crate::check::engine::transaction::versions::VersionId;
use crate::kernel::history::OpId;
use crate::kernel::transactions::{Edge, MustSee, Overwritten};

/// Why one transaction must see another.
#[derive(Clone, Copy)]
enum Dependency {
    Session { from: OpId, to: OpId },
    Read { read: usize, version: VersionId },
    Overwrite { earlier: VersionId, later: VersionId },
}

#[derive(Clone, Copy)]
struct Visit {
    op: OpId,
    dependency: Dependency,
    /// The index of the visit that depends on this one, or [`NONE`] for the reader.
    onward: u32,
}

/// A breadth-first search, with its buffers.
pub(super) struct Walk {
    visits: Vec<Visit>,
    is_visited: Vec<bool>,
}

impl Walk {
    pub fn new(transactions: usize) -> Walk {
        Walk { visits: Vec::new(), is_visited: vec![false; transactions] }
    }
}

/// What one walk looks for.
#[derive(Clone, Copy)]
struct Target {
    must_see: MustSee,
    key: u32,
    /// The position of the first version that the read missed.
    floor: u32,
}

impl Solver<'_> {
    pub(super) fn check_obligations(&mut self, reader: OpId) -> Result<(), Interruption> {
        let Some(must_see) = self.must_see else { return Ok(()) };
        for read in self.tables.reads_of(reader) {
            let Read { at, key, kind, .. } = self.tables.reads[read];
            if kind.is_left_out() && self.isolation.allows_phantoms() {
                continue;
            }
            let Some(next) = self.first_missed(self.seen[read], reader) else { continue };
            let target = Target { must_see, key, floor: self.commit_position(next) };
            for visit in self.walk.visits.drain(..) {
                self.walk.is_visited[visit.op as usize] = false;
            }
            let last_step =
                if must_see.so_far { self.dependencies.recorded.last_simultaneous(at).step } else { u32::MAX };
            self.visit_dependencies(reader, NONE, last_step, target);
            let mut index = 0;
            while let Some(&Visit { op, .. }) = self.walk.visits.get(index) {
                self.meter.spend(1)?;
                let initial = self.versions.keys[key as usize].initial;
                let written = &self.versions.by_transaction().writes[op];
                if let Some(missed) = self.versions.first_of_key(written, initial, initial) {
                    return self.refute_miss(read, missed, index as u32);
                } else if must_see.transitively {
                    self.visit_dependencies(op, index as u32, u32::MAX, target);
                }
                index += 1;
            }
        }
        Ok(())
    }

    /// Visits the transactions that `op` depends on by its steps up to `last_step`.
    fn visit_dependencies(&mut self, op: OpId, onward: u32, last_step: u32, target: Target) {
        let (must_see, tables, lists) = (target.must_see, self.tables, self.dependencies.recorded.lists);
        if must_see.session {
            // A transitive walk reaches the rest of the session from its latest transaction.
            let mut from = op;
            loop {
                from = self.dependencies.session_predecessors()[from as usize];
                let visit = Visit { op: from, dependency: Dependency::Session { from, to: op }, onward };
                if !self.visit(visit, target) || must_see.transitively {
                    break;
                }
            }
        }
        // A list shows every earlier version, and a write overwrites every one. A walk that goes on through writes
        // reaches those from the latest, unless that is a new row, which overwrote nothing.
        let chains_writes = must_see.transitively && must_see.overwritten == Overwritten::All;
        for read in self.tables.reads_of(op) {
            let Read { at, kind, .. } = self.tables.reads[read];
            if must_see.sources && kind.is_read() && at.step <= last_step {
                let all = |_| lists && !chains_writes;
                self.visit_writers(self.seen[read], all, onward, target, |version| Dependency::Read { read, version });
            }
        }
        for &later in &self.versions.by_transaction().writes[op] {
            let key = self.versions.get(later).key;
            let is_followed = match must_see.overwritten {
                Overwritten::None => false,
                Overwritten::OfSameKey => key == target.key,
                Overwritten::All => true,
            };
            let is_new_row = |version: VersionId| tables.is_new_row[version as usize];
            if is_followed && !is_new_row(later) && tables.first_steps[later as usize] <= last_step {
                let latest = self.store.logs[key as usize][self.store.places[later as usize] as usize - 1];
                let dependency = |earlier| Dependency::Overwrite { earlier, later };
                self.visit_writers(latest, |version| !chains_writes || is_new_row(version), onward, target, dependency);
            }
        }
    }

    /// Visits the writer of `latest`, and goes on to the version before each one for which `goes_on` holds.
    fn visit_writers(
        &mut self,
        latest: VersionId,
        goes_on: impl Fn(VersionId) -> bool,
        onward: u32,
        target: Target,
        dependency: impl Fn(VersionId) -> Dependency,
    ) {
        let key = self.versions.get(latest).key as usize;
        for place in (1..=self.store.places[latest as usize]).rev() {
            let version = self.store.logs[key][place as usize];
            let visit = Visit { op: self.versions.writer(version), dependency: dependency(version), onward };
            if !self.visit(visit, target) || !goes_on(version) {
                return;
            }
        }
    }

    /// Tells if the transaction commits late enough to matter.
    fn visit(&mut self, visit: Visit, target: Target) -> bool {
        let matters = visit.op != NONE && self.order().position(visit.op) >= target.floor;
        if matters && !std::mem::replace(&mut self.walk.is_visited[visit.op as usize], true) {
            self.walk.visits.push(visit);
        }
        matters
    }

    /// Learns from the cycle that `read` closes by missing `missed`, whose writer the walk met at `index`.
    fn refute_miss(&mut self, read: usize, missed: VersionId, mut index: u32) -> Result<(), Interruption> {
        let mut claims = Vec::new();
        while let Some(&Visit { dependency, onward, .. }) = self.walk.visits.get(index as usize) {
            claims.push(match dependency {
                Dependency::Session { from, to } => Claim { edge: Edge::Process { from, to }, premises: Vec::new() },
                Dependency::Read { read, version } => self.sight(read, version),
                Dependency::Overwrite { earlier, later } => self.overwrite(earlier, later),
            });
            index = onward;
        }
        claims.push(self.miss(read, self.seen[read], missed));
        let edges: Vec<Edge> = claims.iter().map(|claim| claim.edge).collect();
        // The last premise gives way. Another source for one of the reader's own reads disturbs nobody else.
        let entering = claims.len() - 2;
        if matches!(edges[entering], Edge::Wr { .. }) {
            claims.swap(entering, entering + 1);
        }
        let premises: Vec<_> = claims.into_iter().flat_map(|claim| claim.premises).collect();
        self.refute(&premises, |sources| cycle_case(sources, &edges))
    }
}
