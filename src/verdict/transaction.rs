//! Proofs about histories of transactions.

use serde::{Deserialize, Serialize};

use crate::history::OpId;

/// A proof about a history of transactions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TransactionProof {
    /// A legal order of every committed transaction and some pending ones.
    Serial(Vec<OpId>),
}

/// The part of a history that a counterexample keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TransactionDerivation {
    /// The transactions that were kept.
    pub kept: Vec<OpId>,
}
