//! What is left of a history once its earlier findings are set aside.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Derivation;
use crate::kernel::history::OpId;
use crate::kernel::transactions::StepId;

/// What earlier findings blame. A history that is consistent stays so without it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetAside {
    /// The operations whose results are forgotten, so that they are pending.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub results: BTreeSet<OpId>,
    /// An operation on each element that is taken out of its collection, with all other operations on that element.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub elements: BTreeSet<OpId>,
    /// The reads that are struck out of their transactions. These are steps of the history itself, so a scan goes whole.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub reads: BTreeSet<StepId>,
    /// The elements that are struck out of their lists, with their appends. Each is a read and an index into its list.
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
    /// What goes first.
    pub set_aside: SetAside,
    /// How the counterexample follows from what is left.
    pub then: Derivation,
}
