//! A rule of the user's own, which judges a whole history at the level `invariant`.

use super::Cited;
use crate::kernel::budget::Exhausted;
use crate::kernel::history::History;
use crate::kernel::model::Mistake;

/// Like a built-in rule, it is the definition of its level, so a proof is checked by running the rule again.
pub(crate) trait CustomRule: Send + Sync {
    /// The same history must always get the same ruling.
    fn judge(&self, history: &History) -> Result<Ruling, NoRuling>;
}

/// What a rule says of a history. It is a pass if there is no violation and no doubt.
#[derive(Debug, Default)]
pub(crate) struct Ruling {
    /// The first of each anomaly and function, in the order in which the rule gave them.
    pub violations: Vec<Violation>,
    /// Why the history may break the rule in ways that were not found.
    pub doubt: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Violation {
    pub cited: Cited,
    /// What happened, in the rule's own words.
    pub message: String,
    /// How many the rule found of its anomaly and function, itself among them.
    pub count: usize,
}

/// Why a rule said nothing.
#[derive(Debug)]
pub(crate) enum NoRuling {
    Mistake(Mistake),
    Exhausted(Exhausted),
}
