//! What each isolation level forbids.
//!
//! Every level asks for one order of commits, in which the versions of each key are installed. From read-committed
//! up, a read returns a version committed earlier in that order, or a state after its transaction's own writes.
//! An insert must directly follow a version that has no row.
//!
//! The levels differ in which later versions a read may miss. Say T1 writes x and y, and T2 reads T1's x and the y
//! from before. `read-committed` allows that. `read-atomic` does not, since T2 read from T1 and must see all of it.
//!
//! The definitions are Adya's (1999), and those of Cerone, Bernardi and Gotsman (2015) for the atomic levels.

use super::{DirectAnomaly, Edge, EdgeKind, StepId, Transactions};
use crate::kernel::history::{History, Level};

/// What a transaction must see of the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// Nothing. It may read anything that was written.
    Uncommitted,
    /// Nothing, but it reads only committed versions.
    Committed,
    /// Of a key that it writes, the version before its own.
    Cursor,
    /// All of each transaction that it has read from so far.
    MonotonicAtomic,
    /// All of each transaction that its steps so far depend on, through reads and writes.
    Monotonic,
    /// All of each transaction that it reads from.
    Atomic,
    /// The same, and all of each transaction whose versions it overwrites.
    UpdateAtomic,
    /// All of each transaction in its causal past.
    Causal,
    /// As `ParallelSnapshot`, but it may miss its own writes.
    Consistent,
    /// All of each transaction that it depends on, through reads and writes.
    ParallelSnapshot,
    /// One snapshot: all the commits up to some point.
    Prefix,
    /// As `Serial`, but it may miss its own writes, and phantoms.
    Repeatable,
    /// One snapshot, with no concurrent writer of a key that it writes.
    Snapshot,
    /// All that precede it in one total order.
    Serial,
}

impl Visibility {
    /// Whether every execution with no predicate reads that keeps it keeps `other` too.
    pub fn implies(self, other: Visibility) -> bool {
        use Visibility::*;
        let next_weaker: &[Visibility] = match self {
            Serial => &[Snapshot, Repeatable],
            Snapshot => &[ParallelSnapshot, Prefix],
            Repeatable => &[Consistent],
            Prefix => &[Causal],
            ParallelSnapshot => &[Causal, UpdateAtomic, Consistent],
            Consistent => &[Cursor, Monotonic],
            Causal => &[Atomic],
            UpdateAtomic => &[Atomic, Cursor],
            Atomic | Monotonic => &[MonotonicAtomic],
            MonotonicAtomic | Cursor => &[Committed],
            Committed => &[Uncommitted],
            Uncommitted => &[],
        };
        self == other || next_weaker.iter().any(|weaker| weaker.implies(other))
    }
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

/// Which of the transactions whose versions it overwrites a reader must see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overwritten {
    /// None.
    None,
    /// The writers of the key that it reads.
    OfSameKey,
    /// All.
    All,
}

/// The transactions whose writes a read may not miss, at a level where the dependencies of the reader tell them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MustSee {
    /// Those that the reader reads from.
    pub sources: bool,
    /// Those that it overwrites.
    pub overwritten: Overwritten,
    /// Those that came before it in its session.
    pub session: bool,
    /// Those that all these depend on in the same ways, and so on.
    pub transitively: bool,
    /// Only the reader's steps up to the read count.
    pub so_far: bool,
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
            Level::StrongSessionReadUncommitted => (Visibility::Uncommitted, Precedence::Session),
            Level::StrongReadUncommitted => (Visibility::Uncommitted, Precedence::Realtime),
            Level::ReadCommitted => (Visibility::Committed, Precedence::None),
            Level::StrongSessionReadCommitted => (Visibility::Committed, Precedence::Session),
            Level::StrongReadCommitted => (Visibility::Committed, Precedence::Realtime),
            Level::CursorStability => (Visibility::Cursor, Precedence::None),
            Level::MonotonicAtomicView => (Visibility::MonotonicAtomic, Precedence::None),
            Level::MonotonicView => (Visibility::Monotonic, Precedence::None),
            Level::ReadAtomic => (Visibility::Atomic, Precedence::None),
            Level::StrongSessionReadAtomic => (Visibility::Atomic, Precedence::Session),
            Level::UpdateAtomic => (Visibility::UpdateAtomic, Precedence::None),
            Level::CausalCerone => (Visibility::Causal, Precedence::None),
            Level::Causal => (Visibility::Causal, Precedence::Session),
            Level::ConsistentView => (Visibility::Consistent, Precedence::None),
            Level::ParallelSnapshotIsolation => (Visibility::ParallelSnapshot, Precedence::None),
            Level::Prefix => (Visibility::Prefix, Precedence::None),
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

    /// The isolation level that `level` stands for in `history`. Each call of an ordered map is a transaction, so its
    /// levels are named as an object's are.
    pub fn level_meant(history: &History, level: Level) -> Level {
        match level {
            _ if history.header.model.as_deref() != Some(Transactions::ORDERED_MAP) => level,
            Level::Linearizable => Level::StrictSerializable,
            Level::Sequential => Level::StrongSessionSerializable,
            _ => level,
        }
    }

    /// Whether every history with no predicate reads that keeps this level keeps `other` too. For any other history, ask
    /// [`Transactions::implies`].
    pub fn implies(self, other: Isolation) -> bool {
        self.visibility.implies(other.visibility) && self.precedence >= other.precedence
    }

    /// Whether reads may return what was never committed.
    #[inline]
    pub fn is_dirty(self) -> bool {
        self.visibility == Visibility::Uncommitted
    }

    /// Whether a key that a predicate leaves out may have been read at any committed version, however old.
    #[inline]
    pub fn allows_phantoms(self) -> bool {
        use Visibility::*;
        matches!(self.visibility, Repeatable | Cursor | Committed | Uncommitted)
    }

    /// Whether a transaction that overwrites a version must see it, which one that inserts a new row need not. At the other
    /// levels an insert asks all that a write does, and that its key be free.
    pub fn spares_inserts(self) -> bool {
        self.visibility == Visibility::Snapshot || self.must_see().is_some_and(|it| it.overwritten != Overwritten::None)
    }

    /// Whether it holds exactly when a schedule exists in which no two writers of a key overlap.
    #[inline]
    pub fn is_scheduled(self) -> bool {
        matches!(self.visibility, Visibility::Repeatable | Visibility::Snapshot | Visibility::Serial)
    }

    /// Whether a transaction reads all that committed before some point, and nothing else.
    #[inline]
    pub fn reads_snapshots(self) -> bool {
        self.is_scheduled() || self.visibility == Visibility::Prefix
    }

    /// Whether a transaction's reads must agree with its own earlier steps.
    pub fn sees_own_writes(self) -> bool {
        self.visibility.implies(Visibility::Atomic)
    }

    /// Whether a transaction sees all that precede it in the order that the level keeps.
    pub fn sees_predecessors(self) -> bool {
        self.precedence > Precedence::None
            && matches!(
                self.visibility,
                Visibility::Atomic | Visibility::Causal | Visibility::Snapshot | Visibility::Serial
            )
    }

    /// `None` at a level that lets a read miss anything, or that [`Isolation::reads_snapshots`].
    pub fn must_see(self) -> Option<MustSee> {
        let atomic = MustSee {
            sources: true,
            overwritten: Overwritten::None,
            session: false,
            transitively: false,
            so_far: false,
        };
        let consistent = MustSee { overwritten: Overwritten::All, transitively: true, ..atomic };
        match self.visibility {
            Visibility::Cursor => Some(MustSee { sources: false, overwritten: Overwritten::OfSameKey, ..atomic }),
            Visibility::MonotonicAtomic => Some(MustSee { so_far: true, ..atomic }),
            Visibility::Monotonic => Some(MustSee { so_far: true, ..consistent }),
            Visibility::Atomic => Some(MustSee { session: self.sees_predecessors(), ..atomic }),
            Visibility::UpdateAtomic => Some(MustSee { overwritten: Overwritten::All, ..atomic }),
            Visibility::Causal => Some(MustSee { session: self.sees_predecessors(), transitively: true, ..atomic }),
            Visibility::Consistent | Visibility::ParallelSnapshot => Some(consistent),
            _ => None,
        }
    }

    /// Whether `anomaly` breaks it.
    pub fn forbids(self, anomaly: &DirectAnomaly) -> bool {
        match anomaly {
            DirectAnomaly::Garbage { .. } | DirectAnomaly::Duplicate { .. } => true,
            DirectAnomaly::Omitted { .. } | DirectAnomaly::Mismatched { .. } => true,
            DirectAnomaly::Internal { .. } => self.sees_own_writes(),
            DirectAnomaly::LostUpdate { .. } => self.visibility.implies(Visibility::Cursor),
            _ => !self.is_dirty(),
        }
    }

    /// Whether a closed path of these edges, whose steps are all in `recorded`, breaks it.
    pub fn forbids_cycle(self, recorded: &Transactions, cycle: &[Edge]) -> bool {
        let is_allowed = |edge: &Edge| {
            edge.precedence() > self.precedence || (self.allows_phantoms() && edge.is_phantom(recorded.history))
        };
        if cycle.iter().any(is_allowed) {
            return false;
        }
        let has = |kind| cycle.iter().any(|edge| edge.kind() == kind);
        if self.is_dirty() {
            // Only writes are ordered.
            return !has(EdgeKind::Rw) && !has(EdgeKind::Wr);
        }
        if !has(EdgeKind::Rw) {
            // Every other edge leads forward in the order of commits.
            return true;
        }
        match self.visibility {
            // An `rw` edge leads forward too, since a reader misses only what commits after it.
            Visibility::Repeatable | Visibility::Serial => true,
            // An `rw` edge leads from the reader's snapshot to a later commit. So the whole cycle leads forward in time
            // if the edge before each `rw` ends at that snapshot.
            Visibility::Snapshot | Visibility::Prefix => with_next(cycle)
                .all(|(edge, next)| next.kind() != EdgeKind::Rw || self.ends_at_snapshot(recorded, edge)),
            _ => self.must_see().is_some_and(|must_see| must_see.is_broken_by(recorded, cycle)),
        }
    }

    /// Whether an edge's first transaction commits before the second takes its snapshot, and not only before that commits.
    pub fn ends_at_snapshot(self, recorded: &Transactions, edge: &Edge) -> bool {
        match edge.overwriting() {
            // Writers of a key may overlap under `prefix`. Under snapshot isolation they may if the later one inserts.
            Some(later) => self.visibility != Visibility::Prefix && recorded.insert_before(later).is_none(),
            None => edge.kind() != EdgeKind::Rw,
        }
    }
}

impl MustSee {
    /// Whether the cycle is one read that misses a write, and a path that obliges the reader to see the writer.
    fn is_broken_by(self, recorded: &Transactions, cycle: &[Edge]) -> bool {
        let history = recorded.history;
        let mut misses = with_next(cycle).filter(|(_, next)| next.kind() == EdgeKind::Rw);
        let (Some((entering, &Edge::Rw { read, .. })), None) = (misses.next(), misses.next()) else {
            return false;
        };
        let is_followed = |edge: &Edge| match *edge {
            Edge::Rw { .. } => true,
            Edge::Wr { .. } => self.sources,
            Edge::Process { .. } => self.session,
            Edge::Realtime { .. } => false,
            Edge::Ww { later, .. } | Edge::Inserted { later, .. } => match self.overwritten {
                // A new row overwrites nothing.
                _ if recorded.insert_before(later).is_some() => false,
                Overwritten::All => true,
                Overwritten::OfSameKey => later.of(history).key == read.of(history).key,
                Overwritten::None => false,
            },
        };
        (self.transitively || cycle.len() == 2)
            && cycle.iter().all(is_followed)
            && (!self.so_far || arises_by(history, entering, recorded.last_simultaneous(read)))
    }
}

/// Whether a step of the reader, no later than `read`, gives rise to `edge`, which leads to the reader.
fn arises_by(history: &History, edge: &Edge, read: StepId) -> bool {
    match *edge {
        Edge::Wr { read: other, .. } => other <= read,
        Edge::Ww { later, .. } | Edge::Inserted { later, .. } => {
            let before = &history.steps_of(history.op(read.op))[..read.step as usize];
            before.iter().any(|step| !step.kind.is_read() && step.key == later.of(history).key)
        }
        _ => false,
    }
}

/// Each edge with the one after it around the cycle.
fn with_next(cycle: &[Edge]) -> impl Iterator<Item = (&Edge, &Edge)> {
    cycle.iter().zip(cycle.iter().cycle().skip(1))
}

impl Edge {
    /// Whether one `rw` edge directly follows another somewhere around the cycle.
    pub fn adjacent_misses(cycle: &[Edge]) -> bool {
        with_next(cycle).any(|(edge, next)| edge.kind() == EdgeKind::Rw && next.kind() == EdgeKind::Rw)
    }

    /// Whether each edge ends where the next begins, and the last where the first does.
    pub fn form_a_cycle(edges: &[Edge]) -> bool {
        !edges.is_empty() && with_next(edges).all(|(edge, next)| edge.ends()[1] == next.ends()[0])
    }
}
