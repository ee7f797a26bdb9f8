//! What each isolation level forbids.

use super::{DirectAnomaly, Edge, EdgeKind};
use crate::kernel::history::Level;

/// What a level lets a transaction see of the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// Anything that was written.
    Uncommitted,
    /// Committed states.
    Committed,
    /// All of each transaction that it reads from.
    Atomic,
    /// All of each transaction in its causal past.
    Causal,
    /// As `Serial`, but it may miss its own writes.
    Repeatable,
    /// One snapshot, with no concurrent writer of a key that it writes.
    Snapshot,
    /// All that precede it in one total order.
    Serial,
}

/// The order of transactions that a level keeps. Each includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    /// None.
    None,
    /// Each process's.
    Session,
    /// Real time.
    Realtime,
}

/// An isolation level, taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isolation {
    /// What a transaction may see.
    pub visibility: Visibility,
    /// Which order is kept.
    pub precedence: Precedence,
}

impl Isolation {
    /// `None` for a level that does not speak of transactions.
    pub fn of(level: Level) -> Option<Isolation> {
        let (visibility, precedence) = match level {
            Level::ReadUncommitted => (Visibility::Uncommitted, Precedence::None),
            Level::ReadCommitted => (Visibility::Committed, Precedence::None),
            Level::ReadAtomic => (Visibility::Atomic, Precedence::None),
            Level::Causal => (Visibility::Causal, Precedence::Session),
            Level::RepeatableRead => (Visibility::Repeatable, Precedence::None),
            Level::SnapshotIsolation => (Visibility::Snapshot, Precedence::None),
            Level::StrongSessionSnapshotIsolation => (Visibility::Snapshot, Precedence::Session),
            Level::StrongSnapshotIsolation => (Visibility::Snapshot, Precedence::Realtime),
            Level::Serializable => (Visibility::Serial, Precedence::None),
            Level::StrongSessionSerializable => (Visibility::Serial, Precedence::Session),
            Level::StrictSerializable => (Visibility::Serial, Precedence::Realtime),
            _ => return None,
        };
        Some(Isolation { visibility, precedence })
    }

    /// Whether every history that keeps this level keeps `other` too.
    pub fn implies(self, other: Isolation) -> bool {
        use Visibility::*;
        let sees_as_much = match other.visibility {
            Uncommitted => true,
            Committed => self.visibility != Uncommitted,
            Atomic => matches!(self.visibility, Atomic | Causal | Snapshot | Serial),
            Causal => matches!(self.visibility, Causal | Snapshot | Serial),
            Repeatable | Snapshot | Serial => self.visibility == other.visibility || self.visibility == Serial,
        };
        sees_as_much && self.precedence >= other.precedence
    }

    /// Whether it holds exactly when a schedule exists.
    pub fn is_scheduled(self) -> bool {
        matches!(self.visibility, Visibility::Repeatable | Visibility::Snapshot | Visibility::Serial)
    }

    /// Whether a transaction's reads must agree with its own earlier steps.
    pub fn sees_own_writes(self) -> bool {
        !matches!(self.visibility, Visibility::Uncommitted | Visibility::Committed | Visibility::Repeatable)
    }

    /// Whether `anomaly` breaks it.
    pub fn forbids(self, anomaly: &DirectAnomaly) -> bool {
        match anomaly {
            DirectAnomaly::Garbage { .. } | DirectAnomaly::Duplicate { .. } => true,
            DirectAnomaly::Internal { .. } => self.sees_own_writes(),
            DirectAnomaly::LostUpdate { .. } => self.is_scheduled(),
            _ => self.visibility != Visibility::Uncommitted,
        }
    }

    /// Whether a cycle of these edges breaks it.
    pub fn forbids_cycle(self, cycle: &[Edge]) -> bool {
        let count = |kind| cycle.iter().filter(|edge| edge.kind() == kind).count();
        let misses = count(EdgeKind::Rw);
        let forbidden = match self.visibility {
            Visibility::Uncommitted => count(EdgeKind::Ww) == cycle.len(),
            Visibility::Committed => misses == 0,
            // A transaction missed a write of one that it read from, or of one in its causal past.
            Visibility::Atomic => misses == 0 || (cycle.len() == 2 && count(EdgeKind::Wr) == 1),
            Visibility::Causal => misses == 0 || (misses == 1 && count(EdgeKind::Ww) + count(EdgeKind::Realtime) == 0),
            Visibility::Snapshot => !Edge::adjacent_misses(cycle),
            Visibility::Repeatable | Visibility::Serial => true,
        };
        forbidden && cycle.iter().all(|edge| edge.precedence() <= self.precedence)
    }
}

impl Edge {
    /// Whether one `rw` edge directly follows another somewhere around the cycle.
    pub fn adjacent_misses(cycle: &[Edge]) -> bool {
        let next = cycle.iter().cycle().skip(1);
        cycle.iter().zip(next).any(|(edge, next)| edge.kind() == EdgeKind::Rw && next.kind() == EdgeKind::Rw)
    }
}
