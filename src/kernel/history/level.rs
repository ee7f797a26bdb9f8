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
        ReadUncommitted = "read-uncommitted",
        ReadCommitted = "read-committed",
        ReadAtomic = "read-atomic",
        RepeatableRead = "repeatable-read",
        SnapshotIsolation = "snapshot-isolation",
        StrongSessionSnapshotIsolation = "strong-session-snapshot-isolation",
        StrongSnapshotIsolation = "strong-snapshot-isolation",
        Serializable = "serializable",
        StrongSessionSerializable = "strong-session-serializable",
        StrictSerializable = "strict-serializable" | "strong-serializable",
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
        Level::Causal,
        Level::ReadAtomic,
        Level::ReadCommitted,
        Level::ReadUncommitted,
    ];
}
