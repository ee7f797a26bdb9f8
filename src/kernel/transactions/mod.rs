//! Proofs about histories of transactions, and the definitions that they are held to.
//!
//! | Module | Defines |
//! |---|---|
//! | `isolation` | What each level forbids |
//! | `recorded` | Initial values, sessions and real time, and which values explain a read |
//! | `predicate`, `statement` | What a predicate matches, and what a SQL statement means as steps |
//! | `expansion` | A predicate read as reads of single keys, with `row_index` and `lifetimes` to keep those few |
//! | This one, and `refutation` | The proofs |
//!
//! The terms are Adya's (1999). A *version* is the value that a committed transaction leaves in a key. The *source* of
//! a read is the write whose version it saw. A read *misses* every later version of its key.
//!
//! Proofs name operations and steps by index, so they survive writing a history out and reading it back.

mod expansion;
mod isolation;
mod lifetimes;
mod predicate;
mod recorded;
mod refutation;
mod row_index;
mod statement;
pub mod verify;

use serde::{Deserialize, Serialize};

use crate::kernel::history::{History, Level, OpId, Step};
use crate::kernel::model::Family;
use crate::kernel::model::catalogue::{entries, without_model};
use crate::kernel::names::named_enum;
use crate::kernel::verdict::Anomaly;

pub use expansion::{Expansion, list_rows};
pub use isolation::{Isolation, MustSee, Overwritten, Precedence, Visibility};
pub use predicate::{Condition, Predicate};
pub use recorded::Transactions;
pub use refutation::{Case, Refutation, Source};
pub use statement::{Statement, Verb};

/// One step of one transaction. In a proof or a derivation, it is a step of the history's [`Expansion`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StepId {
    /// The transaction.
    pub op: OpId,
    /// The step's place in it, from 0.
    pub step: u32,
}

impl StepId {
    /// Every step of a history, with its id, in ascending order.
    pub fn all(history: &History) -> impl Iterator<Item = (StepId, &Step)> {
        let steps = history.numbered().map(|(id, op)| (id, history.steps_of(op)));
        steps.flat_map(|(op, steps)| steps.iter().zip(0..).map(move |(it, step)| (StepId { op, step }, it)))
    }

    /// The step itself. Panics if `history` has no such step.
    pub fn of(self, history: &History) -> Step {
        history.steps_of(history.op(self.op))[self.step as usize]
    }
}

/// A proof about a history of transactions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TransactionProof {
    /// A legal order of every ok transaction and some pending ones.
    Serial(Vec<OpId>),
    /// The same with each transaction named twice: where it takes its snapshot, then where it commits.
    Snapshots(Vec<OpId>),
    /// An order of commits, for the levels at which a transaction need not read from one snapshot.
    Commits(Commits),
    /// Steps that no order of the transactions can explain.
    Direct(DirectAnomaly),
    /// Every order of the versions gives a cycle that the level forbids.
    Cycles(Refutation),
}

impl TransactionProof {
    /// The order in which a schedule's transactions commit; `None` for a proof of a violation.
    pub fn commit_order(&self) -> Option<Vec<OpId>> {
        match self {
            TransactionProof::Serial(order) | TransactionProof::Commits(Commits { order, .. }) => Some(order.clone()),
            TransactionProof::Snapshots(events) => {
                let mut begun = foldhash::HashSet::default();
                let mut order = Vec::new();
                for &op in events {
                    if !begun.insert(op) {
                        order.push(op);
                    }
                }
                Some(order)
            }
            TransactionProof::Direct(_) | TransactionProof::Cycles(_) => None,
        }
    }
}

/// An order of commits, and the version that each read saw.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commits {
    /// Every ok transaction and some pending ones.
    pub order: Vec<OpId>,
    /// The sources of some reads of registers. A read that is not listed saw the same version as its transaction's
    /// previous read of the key, if that explains its result. Otherwise it saw the latest version that does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
}

/// An anomaly that needs no dependency graph. Each `element` is an index into the list that `read` returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DirectAnomaly {
    /// `read` returned a value, or a list with an element, that nobody wrote.
    Garbage { read: StepId, element: Option<u32> },
    /// A predicate read left out a key, though every version of that key matches.
    Omitted { read: StepId },
    /// A predicate read returned a row that does not match.
    Mismatched { read: StepId },
    /// `read` holds an element more often than it was appended.
    Duplicate { read: StepId, element: u32 },
    /// `read` saw `write`, whose transaction failed.
    Aborted { read: StepId, write: StepId },
    /// `read` shows `committed` appended to a list that held `aborted`.
    DirtyUpdate { read: StepId, aborted: StepId, committed: StepId },
    /// `read` saw the state after `write`, whose transaction went on to change the key again.
    Intermediate { read: StepId, write: StepId },
    /// `read` saw `write`, a later step of its own transaction.
    Future { read: StepId, write: StepId },
    /// Neither list is a prefix of the other. With no `other`, `read` does not begin with the initial list.
    Diverging { read: StepId, other: Option<StepId> },
    /// One transaction appended `earlier` and then `later`, and `read` shows one without the other in its place.
    Reordered { read: StepId, earlier: StepId, later: StepId },
    /// `read` disagrees with the earlier steps of its own transaction.
    Internal { read: StepId },
    /// Two transactions read one version and each wrote over it.
    LostUpdate { reads: [StepId; 2], writes: [StepId; 2] },
}

impl DirectAnomaly {
    /// Its name in the literature and in Elle.
    pub fn name(&self) -> Anomaly {
        match self {
            DirectAnomaly::Garbage { .. } => Anomaly::GarbageRead,
            DirectAnomaly::Omitted { .. } => Anomaly::PredicateReadMiss,
            DirectAnomaly::Mismatched { .. } => Anomaly::PredicateMismatch,
            DirectAnomaly::Duplicate { .. } => Anomaly::DuplicateElements,
            DirectAnomaly::Aborted { .. } => Anomaly::G1a,
            DirectAnomaly::DirtyUpdate { .. } => Anomaly::DirtyUpdate,
            DirectAnomaly::Intermediate { .. } => Anomaly::G1b,
            DirectAnomaly::Future { .. } => Anomaly::FutureRead,
            DirectAnomaly::Diverging { .. } | DirectAnomaly::Reordered { .. } => Anomaly::IncompatibleOrder,
            DirectAnomaly::Internal { .. } => Anomaly::Internal,
            DirectAnomaly::LostUpdate { .. } => Anomaly::LostUpdate,
        }
    }

    /// The steps that it names, all of one key, with the read that cannot be explained last.
    pub fn steps(&self) -> Vec<StepId> {
        use DirectAnomaly::*;
        match *self {
            Garbage { read, .. } | Duplicate { read, .. } | Internal { read } => vec![read],
            Omitted { read } | Mismatched { read } => vec![read],
            Aborted { read, write } | Intermediate { read, write } | Future { read, write } => vec![write, read],
            DirtyUpdate { read, aborted: earlier, committed: later } | Reordered { read, earlier, later } => {
                vec![earlier, later, read]
            }
            Diverging { read, other } => other.into_iter().chain([read]).collect(),
            LostUpdate { reads, writes } => vec![writes[0], reads[0], writes[1], reads[1]],
        }
    }
}

named_enum! {
    /// The kinds of dependency between two transactions: write-write, write-read, read-write (an anti-dependency),
    /// session order and real-time order.
    pub enum EdgeKind {
        Ww = "ww",
        Wr = "wr",
        Rw = "rw",
        Process = "process",
        Realtime = "realtime",
    }
}

/// Why one version of a key, the first, precedes another, the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grounds {
    /// The first is the initial version.
    Initial,
    /// The history asserts their order.
    Asserted,
    /// This read of a list holds the first before the second, or without it.
    Listed(StepId),
    /// The second's transaction saw the first with this step: it read it, or inserted a row after it.
    Updated(StepId),
    /// One process ran their transactions in this order.
    Process,
    /// The first's transaction completed before the second's began.
    Realtime,
    /// It is supposed, and another [`Case`] covers the opposite order.
    Assumed,
}

/// A reason why one transaction comes before another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Edge {
    /// The version that `earlier` wrote precedes the one that `later` wrote.
    Ww { earlier: StepId, later: StepId, grounds: Grounds },
    /// `read` saw `write`.
    Wr { write: StepId, read: StepId },
    /// `read` missed `later`. For a register, `seen` is the write that it did see (`None` for the initial version),
    /// and `grounds` put that before `later`. For a list it is enough that the read lacks the element.
    Rw { read: StepId, seen: Option<StepId>, later: StepId, grounds: Grounds },
    /// `insert` found its key empty, as `seen` left it (`None` for the initial version). Its row is therefore the very
    /// next version, and precedes `later`, which `grounds` put after `seen`. This is a `ww` edge.
    Inserted { insert: StepId, seen: Option<StepId>, later: StepId, grounds: Grounds },
    /// One process completed `from` and then began `to`.
    Process { from: OpId, to: OpId },
    /// `from` completed before `to` began.
    Realtime { from: OpId, to: OpId },
}

impl Edge {
    /// Its kind.
    pub fn kind(&self) -> EdgeKind {
        match self {
            Edge::Ww { .. } | Edge::Inserted { .. } => EdgeKind::Ww,
            Edge::Wr { .. } => EdgeKind::Wr,
            Edge::Rw { .. } => EdgeKind::Rw,
            Edge::Process { .. } => EdgeKind::Process,
            Edge::Realtime { .. } => EdgeKind::Realtime,
        }
    }

    /// The transaction that comes first, then the other.
    pub fn ends(&self) -> [OpId; 2] {
        match *self {
            Edge::Ww { earlier: from, later: to, .. }
            | Edge::Wr { write: from, read: to }
            | Edge::Rw { read: from, later: to, .. }
            | Edge::Inserted { insert: from, later: to, .. } => [from.op, to.op],
            Edge::Process { from, to } | Edge::Realtime { from, to } => [from, to],
        }
    }

    /// The two writes whose order it rests on, and why they are in that order.
    pub fn version_order(&self) -> Option<([StepId; 2], Grounds)> {
        match *self {
            Edge::Ww { earlier, later, grounds }
            | Edge::Rw { seen: Some(earlier), later, grounds, .. }
            | Edge::Inserted { seen: Some(earlier), later, grounds, .. } => Some(([earlier, later], grounds)),
            _ => None,
        }
    }

    /// For a `ww` edge, the write of the later version.
    pub fn overwriting(&self) -> Option<StepId> {
        match *self {
            Edge::Ww { later, .. } | Edge::Inserted { later, .. } => Some(later),
            _ => None,
        }
    }

    /// Whether it is a predicate anti-dependency: a predicate read left out a key, and missed a later version of it.
    pub fn is_phantom(&self, history: &History) -> bool {
        matches!(self, Edge::Rw { read, .. } if read.of(history).kind.is_left_out())
    }

    /// The two writes whose order it supposes.
    pub fn assumption(&self) -> Option<[StepId; 2]> {
        match self.version_order() {
            Some((writes, Grounds::Assumed)) => Some(writes),
            _ => None,
        }
    }

    /// Whether it holds only at levels that keep session order, or real time. Its grounds count too.
    pub fn precedence(&self) -> Precedence {
        match (self.kind(), self.version_order().map(|(_, grounds)| grounds)) {
            (EdgeKind::Realtime, _) | (_, Some(Grounds::Realtime)) => Precedence::Realtime,
            (EdgeKind::Process, _) | (_, Some(Grounds::Process)) => Precedence::Session,
            _ => Precedence::None,
        }
    }

    /// The steps that it names, grounds included. They are all of one key.
    pub fn steps(&self) -> Vec<StepId> {
        let cited = |grounds| match grounds {
            Grounds::Listed(read) | Grounds::Updated(read) => Some(read),
            _ => None,
        };
        let steps = match *self {
            Edge::Ww { earlier, later, grounds } => [Some(earlier), Some(later), None, cited(grounds)],
            Edge::Wr { write, read } => [Some(write), Some(read), None, None],
            Edge::Rw { read, seen, later, grounds } | Edge::Inserted { insert: read, seen, later, grounds } => {
                [Some(read), Some(later), seen, cited(grounds)]
            }
            Edge::Process { .. } | Edge::Realtime { .. } => [None; 4],
        };
        steps.into_iter().flatten().collect()
    }
}

/// The part of a history that a counterexample keeps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TransactionDerivation {
    /// The steps, in ascending order. A transaction is kept if one of its steps is.
    pub kept: Vec<StepId>,
}

entries! {
    list_append = without_model("list-append", Family::Transaction, Level::ISOLATION);
    rw_register = without_model("rw-register", Family::Transaction, Level::ISOLATION);
    ordered_map = without_model(Transactions::ORDERED_MAP, Family::Transaction, Transactions::LEVELS_OF_MAP);
}
