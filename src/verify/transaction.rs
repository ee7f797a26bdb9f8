//! Checks proofs about transactions.

use crate::history::{History, Level};
use crate::verdict::{Rejected, TransactionDerivation, TransactionProof, Verdict};

/// The verdict that `proof` establishes for `history` at `level`.
pub fn check(_history: &History, _level: Level, _proof: &TransactionProof) -> Result<Verdict, Rejected> {
    Err(Rejected("transactions are not supported".into()))
}

/// The counterexample that `derivation` makes of `history`, if its steps are allowed at `level`.
pub fn derive(_history: &History, _level: Level, _derivation: &TransactionDerivation) -> Result<History, Rejected> {
    Err(Rejected("transactions are not supported".into()))
}
