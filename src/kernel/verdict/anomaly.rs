//! The kinds of violation, by the names that tables and reports use.

use crate::kernel::names::named_enum;

named_enum! {
    /// A kind of violation. It describes a finding, and no verdict rests on it.
    pub enum Anomaly {
        // Of objects.
        StaleRead = "stale-read",
        LostWrite = "lost-write",
        FutureRead = "future-read",
        AbortedRead = "aborted-read",
        GarbageRead = "garbage-read",
        ImpossibleResult = "impossible-result",
        LostElement = "lost-element",
        Duplicate = "duplicate",
        OutOfOrder = "out-of-order",
        Overcount = "overcount",
        ImpossibleCount = "impossible-count",
        DoubleAcquire = "double-acquire",
        UnheldRelease = "unheld-release",
        StaleFence = "stale-fence",
        Divergence = "divergence",
        NoValidOrder = "no-valid-order",
        // The session guarantees.
        ReadYourWrites = "read-your-writes",
        MonotonicReads = "monotonic-reads",
        MonotonicWrites = "monotonic-writes",
        WritesFollowReads = "writes-follow-reads",
        // Of a workload's own rule.
        WrongTotal = "wrong-total",
        NegativeBalance = "negative-balance",
        LongFork = "long-fork",
        UnexpectedAccount = "unexpected-account",
        WrongEcho = "wrong-echo",
        CausalReverse = "causal-reverse",
        DirtyRead = "dirty-read",
        G2 = "G2",
        /// Whatever a rule of the user's own finds. `Finding::name` has its name for it.
        BrokenRule = "broken-rule",
        // Of logs, as Jepsen's Kafka workload names them.
        InconsistentOffsets = "inconsistent-offsets",
        PrecommittedRead = "precommitted-read",
        Unseen = "unseen",
        IntPollSkip = "int-poll-skip",
        IntNonmonotonicPoll = "int-nonmonotonic-poll",
        PollSkip = "poll-skip",
        NonmonotonicPoll = "nonmonotonic-poll",
        IntNonmonotonicSend = "int-nonmonotonic-send",
        NonmonotonicSend = "nonmonotonic-send",
        // Of etcd's watches, by the guarantee that broke.
        WatchFilter = "watch-filter",
        WatchOrdered = "watch-ordered",
        WatchUnique = "watch-unique",
        WatchAtomic = "watch-atomic",
        WatchBookmarkable = "watch-bookmarkable",
        WatchReliable = "watch-reliable",
        WatchResumable = "watch-resumable",
        WatchIsCreate = "watch-is-create",
        WatchPrevKv = "watch-prev-kv",
        // Of transactions, as the literature and Elle name them.
        DuplicateElements = "duplicate-elements",
        G1a = "G1a",
        DirtyUpdate = "dirty-update",
        G1b = "G1b",
        IncompatibleOrder = "incompatible-order",
        Internal = "internal",
        LostUpdate = "lost-update",
        G0 = "G0",
        G0Process = "G0-process",
        G0Realtime = "G0-realtime",
        G1c = "G1c",
        G1cProcess = "G1c-process",
        G1cRealtime = "G1c-realtime",
        GSingleItem = "G-single-item",
        GSingleItemProcess = "G-single-item-process",
        GSingleItemRealtime = "G-single-item-realtime",
        GNonadjacentItem = "G-nonadjacent-item",
        GNonadjacentItemProcess = "G-nonadjacent-item-process",
        GNonadjacentItemRealtime = "G-nonadjacent-item-realtime",
        G2Item = "G2-item",
        G2ItemProcess = "G2-item-process",
        G2ItemRealtime = "G2-item-realtime",
        // With predicates and inserts. `G2`, above, is the predicate form of `G2-item`.
        PredicateReadMiss = "predicate-read-miss",
        PredicateMismatch = "predicate-mismatch",
        DuplicateInsert = "duplicate-insert",
        GSingle = "G-single",
        GSingleProcess = "G-single-process",
        GSingleRealtime = "G-single-realtime",
        GNonadjacent = "G-nonadjacent",
        GNonadjacentProcess = "G-nonadjacent-process",
        GNonadjacentRealtime = "G-nonadjacent-realtime",
        G2Process = "G2-process",
        G2Realtime = "G2-realtime",
        NoValidExecution = "no-valid-execution",
    }
}

impl Anomaly {
    /// Whether an operation needed a state that nothing before it had brought about.
    pub fn is_unsourced(self) -> bool {
        matches!(self, Anomaly::GarbageRead | Anomaly::FutureRead | Anomaly::AbortedRead | Anomaly::UnheldRelease)
    }

    /// Whether it names one of the four guarantees that causal consistency gives a session.
    pub fn is_session_guarantee(self) -> bool {
        matches!(
            self,
            Anomaly::ReadYourWrites | Anomaly::MonotonicReads | Anomaly::MonotonicWrites | Anomaly::WritesFollowReads
        )
    }
}
