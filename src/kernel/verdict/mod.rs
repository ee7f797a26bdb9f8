//! Verdicts, and the proofs that back them.

mod anomaly;
mod rest;
mod undecided;

use serde::{Deserialize, Serialize};

use crate::kernel::etcd::{EtcdDerivation, EtcdProof};
use crate::kernel::history::OpId;
use crate::kernel::names::named_enum;
use crate::kernel::objects::{ObjectProof, ObjectStep};
use crate::kernel::printable::ends_if_long;
use crate::kernel::rules::{RuleDerivation, RuleProof};
use crate::kernel::transactions::{TransactionDerivation, TransactionProof};

pub use anomaly::Anomaly;
pub use rest::{RestDerivation, SetAside};
pub use undecided::{Reason, Remedy, Setting, Undecided};

named_enum! {
    /// The answer for one history at one level.
    pub enum Verdict {
        /// A legal execution exists.
        Consistent = "consistent",
        /// None exists.
        Violation = "violation",
        /// Not decided.
        Unknown = "unknown",
        /// The input could not be read or is malformed.
        Error = "error",
    }
}

/// Input that breaks the rules of its format or model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Malformed {
    /// The line in the source file, from 1.
    pub line: u32,
    /// What is wrong there.
    pub cause: String,
}

impl Malformed {
    /// Pairs a line with what is wrong there.
    pub fn new(line: u32, cause: impl Into<String>) -> Malformed {
        /// A cause may quote the file. No sentence of ours is this long by itself.
        const MOST_CHARACTERS: usize = 800;
        let cause = cause.into();
        match ends_if_long(&cause, MOST_CHARACTERS) {
            Some((head, tail)) => Malformed { line, cause: format!("{head} … {tail}") },
            None => Malformed { line, cause },
        }
    }
}

/// Something that `verify` can check against a history without searching.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Proof {
    /// About a history of objects or of an invariant workload.
    Object(ObjectProof),
    /// About a history of transactions.
    Transaction(TransactionProof),
    /// About a history of etcd.
    Etcd(EtcdProof),
    /// About a rule of the user's own.
    Rule(RuleProof),
}

impl Proof {
    /// A witness as an order of operations: for a schedule, that of the commits.
    pub fn order(&self) -> Option<Vec<OpId>> {
        match self {
            Proof::Object(ObjectProof::Order(order))
            | Proof::Etcd(EtcdProof::Execution(order) | EtcdProof::Order(order)) => Some(order.clone()),
            Proof::Object(_) | Proof::Etcd(_) | Proof::Rule(_) => None,
            Proof::Transaction(proof) => proof.commit_order(),
        }
    }
}

/// The end of the explanation of a violation that one operation causes by itself.
pub(crate) const DATA_INCONSISTENCY: &str =
    "No order of the operations could cause this, so check first that the test records its results correctly.";

/// How a counterexample follows from the history that was checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Derivation {
    /// Steps to apply in turn.
    Object(Vec<ObjectStep>),
    /// The transactions and steps that were kept.
    Transaction(TransactionDerivation),
    /// What was kept of a history of etcd.
    Etcd(EtcdDerivation),
    /// What was kept of a history that breaks a rule of the user's own.
    Rule(RuleDerivation),
    /// One of those, once what earlier findings blame is set aside.
    Rest(Box<RestDerivation>),
}

/// Why `verify` did not accept a proof.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejected {
    /// It is wrong, for this reason.
    #[error("{0}")]
    Invalid(String),
    /// Nothing is known to be wrong with it.
    #[error("{0} before the proof was checked")]
    Unchecked(#[from] crate::kernel::budget::Exhausted),
}
