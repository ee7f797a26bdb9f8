//! What is left of a history once its earlier findings are set aside.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Derivation;
use crate::kernel::history::OpId;
use crate::kernel::transactions::StepId;

/// The parts of a history that caused earlier findings, and are removed before it is checked again. Removing them never
/// turns a consistent history into a violation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetAside {
    /// The operations whose results are forgotten, so that they are pending.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub results: BTreeSet<OpId>,
    /// The elements that are removed from their collections, each named by one operation on it. All operations on such
    /// an element are removed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub elements: BTreeSet<OpId>,
    /// The reads that are removed from their transactions. These are steps as recorded, so a scan is removed as a whole
    /// and not row by row.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub reads: BTreeSet<StepId>,
    /// The elements that are removed from their lists, with their appends. Each is a read and an index into its list.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub list_elements: BTreeSet<(StepId, u32)>,
}

impl SetAside {
    /// How many results, elements and reads it names.
    pub fn len(&self) -> usize {
        self.results.len() + self.elements.len() + self.reads.len() + self.list_elements.len()
    }

    /// Whether it leaves a history as it is.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// How the counterexample of a further finding follows from a history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestDerivation {
    /// What is removed from the history before `then` applies.
    pub set_aside: SetAside,
    /// How the counterexample follows from what is left.
    pub then: Derivation,
}
