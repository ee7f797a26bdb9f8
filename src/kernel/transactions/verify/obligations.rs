//! Checks that no read in an order of commits misses a write that its level obliges it to see.
//!
//! For example, under `read-atomic` a transaction that reads x from T must not read y from before T's write to y.
//!
//! For each stale read, the check walks back along the reader's dependencies, and fails if it meets a transaction that
//! wrote a later version of the key. Dependencies lead forward in the order of commits, so the walk can stop at the
//! first version that the read missed.

use foldhash::HashMap;

use super::blame;
use super::commits::{Access, Execution, Position};
use crate::kernel::transactions::{Isolation, MustSee, Overwritten, StepId, Visibility};
use crate::kernel::value::Value;
use crate::kernel::verdict::Rejected;

const FAULT: &str = "misses a write that it must see";

pub(super) fn check(mut execution: Execution, isolation: Isolation) -> Result<(), Rejected> {
    let mut stale_reads = std::mem::take(&mut execution.stale_reads);
    let is_prefix = isolation.visibility == Visibility::Prefix;
    let atomic = Isolation { visibility: Visibility::Atomic, ..isolation };
    let Some(must_see) = if is_prefix { atomic } else { isolation }.must_see() else { return Ok(()) };
    let mut walk = Walk::new(&execution, must_see);

    // Most stale reads miss only what committed after all that their transaction depends on.
    let mut suspects = Vec::new();
    for of_reader in stale_reads.chunk_by(|a, b| a.0 == b.0) {
        let latest = walk.latest_dependency(of_reader[0].0);
        suspects.extend(of_reader.iter().filter(|(_, read)| walk.first_missed(read) <= latest));
    }
    stale_reads = suspects;
    if is_prefix && let Some(&(reader, _)) = stale_reads.first() {
        // A snapshot that holds the latest of a transaction's sources holds every earlier commit.
        return Err(blame(execution.op(reader), FAULT));
    }

    if must_see.session && !must_see.transitively {
        check_session_writes(&execution, &stale_reads)?;
    }

    // The readers of one version miss the same writes, so one walk serves them all.
    stale_reads.sort_unstable_by_key(|&(reader, read)| (read.key, read.version, reader));
    for readers in stale_reads.chunk_by(|(_, a), (_, b)| (a.key, a.version) == (b.key, b.version)) {
        walk.round += 1;
        for &(reader, read) in readers {
            if walk.meets_missed_writer(reader, &read) {
                return Err(blame(execution.op(reader), FAULT));
            }
        }
    }
    Ok(())
}

/// Checks that no read misses a write from any earlier transaction of its session. A walk that is not transitive
/// would reach only the latest of those transactions.
fn check_session_writes(execution: &Execution, stale_reads: &[(Position, Access)]) -> Result<(), Rejected> {
    if stale_reads.is_empty() {
        return Ok(());
    }
    // The ok transactions of a session commit in the order of their calls, so each list is in both orders.
    let mut writers: HashMap<(Value, u32), Vec<Position>> = HashMap::default();
    for position in 1..=execution.order.len() as Position {
        let op = execution.op(position);
        for access in execution.accesses(position) {
            if op.is_ok() && !access.is_read {
                writers.entry((op.process, access.key)).or_default().push(position);
            }
        }
    }
    for &(reader, read) in stale_reads {
        let op = execution.op(reader);
        let Some(writers) = writers.get(&(op.process, read.key)) else { continue };
        let earlier = writers.partition_point(|&writer| execution.recorded.in_session_order(execution.op(writer), op));
        let first_missed = execution.keys[read.key as usize].versions[read.version as usize + 1].position;
        if writers[..earlier].last().is_some_and(|&latest| latest >= first_missed) {
            return Err(blame(op, FAULT));
        }
    }
    Ok(())
}

struct Walk<'a> {
    execution: &'a Execution<'a>,
    must_see: MustSee,
    /// By position: that of the last ok transaction of the same process before it, or 0. Empty if sessions oblige
    /// nothing.
    session_predecessors: Vec<Position>,
    /// By position: the last round that reached it.
    reached: Vec<u32>,
    round: u32,
    unvisited: Vec<Position>,
}

impl<'a> Walk<'a> {
    fn new(execution: &'a Execution<'a>, must_see: MustSee) -> Walk<'a> {
        let count = execution.order.len();
        let mut session_predecessors = Vec::new();
        if must_see.session && execution.recorded.has_sessions() {
            // Calls, and not commits, give the order: a pending transaction may commit after its successors.
            let mut positions = vec![0; execution.recorded.history.ops.len()];
            for (&op, position) in execution.order.iter().zip(1..) {
                positions[op as usize] = position;
            }
            session_predecessors.resize(count + 1, 0);
            let mut latest = HashMap::default();
            for position in positions.into_iter().filter(|&position| position > 0) {
                let op = execution.op(position);
                let latest = latest.entry(op.process).or_insert(0);
                session_predecessors[position as usize] = *latest;
                if op.is_ok() {
                    *latest = position;
                }
            }
        }
        Walk { execution, must_see, session_predecessors, reached: vec![0; count + 1], round: 0, unvisited: Vec::new() }
    }

    /// Where the version after the one that `read` returned was committed.
    fn first_missed(&self, read: &Access) -> Position {
        self.execution.keys[read.key as usize].versions[read.version as usize + 1].position
    }

    fn session_predecessor(&self, position: Position) -> Position {
        self.session_predecessors.get(position as usize).copied().unwrap_or(0)
    }

    /// The last transaction that the one at `position` may be obliged to see.
    fn latest_dependency(&self, position: Position) -> Position {
        let mut latest = self.session_predecessor(position);
        for access in self.execution.accesses(position) {
            if access.is_read || self.must_see.overwritten != Overwritten::None {
                latest = latest.max(access.writer);
            }
        }
        latest
    }

    /// Whether `reader` must see a transaction that wrote a later version than `read` returned.
    fn meets_missed_writer(&mut self, reader: Position, read: &Access) -> bool {
        let mut last_step = u32::MAX;
        if self.must_see.so_far {
            let at = StepId { op: self.execution.order[reader as usize - 1], step: read.step };
            last_step = self.execution.recorded.last_simultaneous(at).step;
        }
        let floor = self.first_missed(read);
        self.reach_dependencies(reader, read, floor, last_step);
        while let Some(position) = self.unvisited.pop() {
            if self.execution.keys[read.key as usize].version_at(position).is_some() {
                return true;
            }
            if self.must_see.transitively {
                self.reach_dependencies(position, read, floor, u32::MAX);
            }
        }
        false
    }

    /// Reaches the transactions that the one at `position` depends on by its steps up to `last_step`, back to `floor`,
    /// the first that `read` missed.
    fn reach_dependencies(&mut self, position: Position, read: &Access, floor: Position, last_step: u32) {
        let (execution, must_see) = (self.execution, self.must_see);
        self.reach(self.session_predecessor(position), floor);
        for access in execution.accesses(position).iter().take_while(|access| access.step <= last_step) {
            let is_followed = match must_see.overwritten {
                _ if access.is_read => must_see.sources,
                Overwritten::None => false,
                Overwritten::OfSameKey => access.key == read.key,
                Overwritten::All => true,
            };
            if !is_followed || access.writer < floor {
                continue;
            }
            if access.is_read && !execution.recorded.lists {
                self.reach(access.writer, floor);
                continue;
            }
            // A write depends on every earlier version, and so does a read of a list. If the walk follows writes anyway,
            // it gets from one version to those before it, unless that version is a new row and overwrote nothing.
            let follows_writes = must_see.transitively && must_see.overwritten == Overwritten::All;
            for version in execution.keys[access.key as usize].versions[..=access.version as usize].iter().rev() {
                if !self.reach(version.position, floor) || (follows_writes && !version.is_new_row) {
                    break;
                }
            }
        }
    }

    /// Adds `position` to the walk, unless it is before `floor`. Returns false if it is.
    fn reach(&mut self, position: Position, floor: Position) -> bool {
        if position >= floor && self.reached[position as usize] != self.round {
            self.reached[position as usize] = self.round;
            self.unvisited.push(position);
        }
        position >= floor
    }
}
