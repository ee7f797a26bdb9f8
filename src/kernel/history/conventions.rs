//! What a history's format means for its operations.
//!
//! A history keeps the name of its format, as a [`Dialect`], when it is converted or bundled. This is the one place
//! that turns the name into facts, for new files and old bundles alike. Models and engines ask only for the facts.

use super::{History, Pending};
use crate::kernel::names::named_enum;

named_enum! {
    /// The format whose conventions the operations follow.
    #[derive(Default)]
    pub enum Dialect {
        #[default]
        Jepsen = "jepsen",
        Lincheck = "lincheck",
        Historycheck = "historycheck",
        TxnV1 = "txn-v1",
        Plume = "plume",
    }
}

/// Facts about a history that its operations do not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conventions {
    /// It is the raw record of a test, and not a question written for a checker. Then keys may stand in tuples, the
    /// workload's own tests give the level, a run with no success shows nothing, and assumptions are doubted.
    pub(crate) is_raw_record: bool,
    /// What pending operations mean, unless the caller says.
    pub(crate) pending: Pending,
    /// What a message calls an operation's process.
    pub(crate) process_noun: &'static str,

    /// Results are loose. An update may complete with its own argument, nil or true, and false is a refusal. Nil is
    /// also what an empty container or a new counter gives. Otherwise an update's result is `ok`.
    pub(crate) has_loose_results: bool,
    /// A removal may return its element bare. Otherwise it returns `{"value": x}` or `{"empty": true}`.
    pub(crate) has_bare_removals: bool,
    /// A `read` of a queue looks at its front.
    pub(crate) queue_reads_peek: bool,
    /// An insertion into a priority queue names a priority beside its element.
    pub(crate) has_separate_priorities: bool,
    /// A removal from a multiset returns a number of copies.
    pub(crate) removals_count_copies: bool,
    /// Every register has `cas`.
    pub(crate) always_has_cas: bool,
    /// A write to a register that keeps the best is acknowledged only if it wins.
    pub(crate) ranked_writes_must_win: bool,

    /// The transactions of one process are ordered.
    pub(crate) has_sessions: bool,
    /// Positions speak of real time. Otherwise they give only each session's order.
    pub(crate) has_real_time: bool,
    /// The file may hold only a part of the log, so a read's source may lie outside it.
    pub(crate) may_be_window: bool,
}

const JEPSEN: Conventions = Conventions {
    is_raw_record: true,
    pending: Pending::Resolve,
    process_noun: "process",
    has_loose_results: true,
    has_bare_removals: true,
    queue_reads_peek: false,
    has_separate_priorities: false,
    removals_count_copies: false,
    always_has_cas: false,
    ranked_writes_must_win: false,
    has_sessions: true,
    has_real_time: true,
    may_be_window: false,
};

/// What the formats that were made for one checker have in common.
const CHECKERS: Conventions = Conventions {
    is_raw_record: false,
    pending: Pending::Unknown,
    has_loose_results: false,
    has_bare_removals: false,
    always_has_cas: true,
    ranked_writes_must_win: true,
    ..JEPSEN
};

impl Dialect {
    pub(crate) const fn conventions(self) -> &'static Conventions {
        match self {
            Dialect::Jepsen => &JEPSEN,
            Dialect::Lincheck => &Conventions { has_bare_removals: true, queue_reads_peek: true, ..CHECKERS },
            Dialect::Historycheck => {
                &Conventions { has_separate_priorities: true, removals_count_copies: true, ..CHECKERS }
            }
            Dialect::TxnV1 => {
                &Conventions { process_noun: "transaction", has_sessions: false, may_be_window: true, ..CHECKERS }
            }
            Dialect::Plume => {
                &Conventions { pending: Pending::Resolve, process_noun: "session", has_real_time: false, ..CHECKERS }
            }
        }
    }
}

impl Conventions {
    /// The conventions of a history that names no format.
    pub(crate) const USUAL: &'static Conventions = &JEPSEN;
}

impl History {
    /// What its format means for its operations.
    #[inline]
    pub fn conventions(&self) -> &'static Conventions {
        self.header.dialect.conventions()
    }
}
