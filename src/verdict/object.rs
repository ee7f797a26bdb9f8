//! Proofs about histories of objects.

use serde::{Deserialize, Serialize};

use crate::history::OpId;

/// A proof about a history of objects or of an invariant workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObjectProof {
    /// A legal order of every ok operation and some pending ones.
    Order(Vec<OpId>),
}

/// A change to a history that cannot turn a consistent one into a violation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObjectStep {
    /// Keep only the key of this operation.
    KeepKey(OpId),
}
