//! Proofs about a rule of the user's own. Each only says what the rule will report when it is run again.

use serde::{Deserialize, Serialize};

use crate::kernel::history::OpId;

/// What a rule of the user's own reports of a history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RuleProof {
    /// Nothing.
    Pass,
    /// This violation, and perhaps others.
    Violation(Cited),
}

/// A violation of a rule, without its words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cited {
    /// What the rule calls it.
    pub anomaly: String,
    /// The operations that show it, each once, with the one to blame last. There is at least one.
    pub ops: Vec<OpId>,
}

/// How a counterexample follows from a history that breaks a rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuleDerivation {
    /// A violation of the whole history.
    pub violation: Cited,
    /// The operations of the counterexample, in ascending order.
    pub kept: Vec<OpId>,
}
