//! The consistency and isolation levels, by name.

use crate::kernel::names::named_enum;

named_enum! {
    /// What a history is checked against. Each model supports some of these.
    pub enum Level {
        Linearizable = "linearizable",
        Sequential = "sequential",
        /// Causal memory for registers; transactional causal consistency for transactions.
        Causal = "causal",
        Eventual = "eventual",
        Bounded = "bounded",
        Invariant = "invariant",
        ReadUncommitted = "read-uncommitted" | "PL-1",
        StrongSessionReadUncommitted = "strong-session-read-uncommitted" | "strong-session-PL-1",
        StrongReadUncommitted = "strong-read-uncommitted" | "strong-PL-1",
        ReadCommitted = "read-committed" | "PL-2",
        StrongSessionReadCommitted = "strong-session-read-committed" | "strong-session-PL-2",
        StrongReadCommitted = "strong-read-committed" | "strong-PL-2",
        CursorStability = "cursor-stability" | "PL-CS",
        MonotonicAtomicView = "monotonic-atomic-view",
        MonotonicView = "monotonic-view" | "PL-2L",
        ReadAtomic = "read-atomic",
        /// Read atomic as Biswas and Enea define it: a transaction also sees the earlier ones of its session.
        StrongSessionReadAtomic = "strong-session-read-atomic",
        UpdateAtomic = "update-atomic",
        /// Transactional causal consistency without sessions, as Elle has it.
        CausalCerone = "causal-cerone",
        /// Adya's forward consistent view differs only through start times, which the level leaves free.
        ConsistentView = "consistent-view" | "PL-2+" | "forward-consistent-view" | "PL-FCV",
        ParallelSnapshotIsolation = "parallel-snapshot-isolation",
        Prefix = "prefix",
        RepeatableRead = "repeatable-read" | "PL-2.99",
        SnapshotIsolation = "snapshot-isolation" | "PL-SI",
        StrongSessionSnapshotIsolation = "strong-session-snapshot-isolation",
        StrongSnapshotIsolation = "strong-snapshot-isolation",
        Serializable = "serializable" | "conflict-serializable" | "PL-3",
        StrongSessionSerializable = "strong-session-serializable",
        StrictSerializable = "strict-serializable" | "strong-serializable" | "PL-SS",
    }
}

named_enum! {
    /// What to conclude from a history with operations whose outcome was not recorded.
    pub enum Pending {
        /// Consistent if some outcome of them makes it so.
        Resolve = "resolve",
        /// Unknown, unless it is a violation whatever their outcome.
        Unknown = "unknown",
    }
}

impl Level {
    /// The levels of transactions, each before all that it implies.
    pub const ISOLATION: &[Level] = &[
        Level::StrictSerializable,
        Level::StrongSessionSerializable,
        Level::Serializable,
        Level::StrongSnapshotIsolation,
        Level::StrongSessionSnapshotIsolation,
        Level::SnapshotIsolation,
        Level::RepeatableRead,
        Level::ParallelSnapshotIsolation,
        Level::Prefix,
        Level::ConsistentView,
        Level::Causal,
        Level::CausalCerone,
        Level::UpdateAtomic,
        Level::StrongSessionReadAtomic,
        Level::ReadAtomic,
        Level::MonotonicView,
        Level::MonotonicAtomicView,
        Level::CursorStability,
        Level::StrongReadCommitted,
        Level::StrongSessionReadCommitted,
        Level::ReadCommitted,
        Level::StrongReadUncommitted,
        Level::StrongSessionReadUncommitted,
        Level::ReadUncommitted,
    ];

    /// Those of them that are tried, in this order, to name the strongest level that holds.
    pub const PRINCIPAL_ISOLATION: &[Level] = &[
        Level::StrictSerializable,
        Level::StrongSessionSerializable,
        Level::Serializable,
        Level::StrongSnapshotIsolation,
        Level::StrongSessionSnapshotIsolation,
        Level::SnapshotIsolation,
        Level::RepeatableRead,
        Level::Causal,
        Level::ReadAtomic,
        Level::ReadCommitted,
        Level::ReadUncommitted,
    ];
}
