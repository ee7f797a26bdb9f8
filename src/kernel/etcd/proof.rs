//! Proofs about histories of etcd.

use serde::{Deserialize, Serialize};

use crate::kernel::history::OpId;

/// A proof about a history of etcd.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EtcdProof {
    /// A legal order of every answered request and some pending ones, whose changes are what the watches delivered.
    Execution(Vec<OpId>),
    /// What version 0.2.0 wrote for a pass: a legal order of the requests, with the watches compared only to the
    /// acknowledged writes. It is accepted only for watches as that version recorded them.
    Order(Vec<OpId>),
    /// One or two answers that cannot be right.
    Claim(EtcdClaim),
    /// Every execution comes to a dead end.
    DeadEnds(DeadEnds),
}

/// The graph of all partial executions, none of which explains the whole history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadEnds {
    /// Whether the graph lets a pending request take effect more than once, which often makes it much smaller.
    pub repeats_pending: bool,
    /// For each point of the graph, in the order of their revisions, all the requests that can come next.
    pub next: Vec<Vec<OpId>>,
}

/// What is wrong with one or two answers, by their revisions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EtcdClaim {
    /// No state gives this answer.
    Impossible(OpId),
    /// `later` was called after `earlier` had returned, and found the store at a lower revision.
    Backwards { earlier: OpId, later: OpId },
    /// Both made the same revision.
    SameRevision(OpId, OpId),
    /// They show `key` differently at one revision.
    Contradiction { key: String, first: OpId, second: OpId },
    /// `op` shows `key` as put at a revision at which nobody can have put it so. `context` is only shown.
    Invented { key: String, op: OpId, context: Option<OpId> },
    /// `later` shows `key` otherwise than `earlier` or the empty store does, and nobody can have changed it between.
    Unchanged { key: String, earlier: Option<OpId>, later: OpId },
    /// This watch breaks a guarantee by itself.
    Watch(OpId),
    /// The events of `watch` for the revision that `write` made are not what it did.
    Unreliable { watch: OpId, write: OpId },
    /// The event that `watch` has or lacks for `key` at `revision` contradicts `witness`, a request or a watch. With no
    /// witness, no request can have caused that event.
    Event { watch: OpId, key: String, revision: i64, witness: Option<OpId> },
}

impl EtcdClaim {
    /// The operations that it names, the one to blame last.
    pub fn ops(&self) -> Vec<OpId> {
        match *self {
            EtcdClaim::Impossible(op) | EtcdClaim::Watch(op) => vec![op],
            EtcdClaim::Backwards { earlier: first, later: second }
            | EtcdClaim::SameRevision(first, second)
            | EtcdClaim::Contradiction { first, second, .. }
            | EtcdClaim::Unreliable { write: first, watch: second } => vec![first, second],
            EtcdClaim::Invented { context: other, op, .. } | EtcdClaim::Unchanged { earlier: other, later: op, .. } => {
                other.into_iter().chain([op]).collect()
            }
            EtcdClaim::Event { watch, witness, .. } => {
                witness.filter(|&witness| witness != watch).into_iter().chain([watch]).collect()
            }
        }
    }

    /// Whether it rests on there being no operations but those of the history.
    pub fn needs_whole_history(&self) -> bool {
        matches!(
            self,
            EtcdClaim::Invented { .. } | EtcdClaim::Unchanged { .. } | EtcdClaim::Event { witness: None, .. }
        )
    }
}

/// How a counterexample follows from a history of etcd.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EtcdDerivation {
    /// Keep only what shows a claim that holds of the whole history.
    Isolate(EtcdClaim),
    /// End the history with this request's return, or keep it all. Requests that are still open become pending, and each
    /// watch keeps its responses up to the highest revision that was answered by then.
    Prefix(Option<OpId>),
    /// What version 0.2.0 wrote: a prefix without the watches.
    CutAfter(OpId),
}
