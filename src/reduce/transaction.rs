//! Shrinks a violation among transactions.

use super::Reduction;
use crate::budget::Budget;
use crate::history::{History, Level};
use crate::verdict::{Derivation, Finding, TransactionDerivation};

/// Shrinks `history` to the transactions that show `finding`.
pub(super) fn reduce(history: &History, _level: Level, finding: &Finding, _budget: &Budget) -> Reduction {
    let kept: Vec<_> = history.numbered().map(|(id, _)| id).collect();
    Reduction {
        counterexample: history.select(history.ops.iter().copied()),
        derivation: Derivation::Transaction(TransactionDerivation { kept }),
        finding: finding.clone(),
        arrows: Vec::new(),
        legal_prefix: Vec::new(),
        minimal: false,
    }
}
