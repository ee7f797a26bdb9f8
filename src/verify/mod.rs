//! The proof checker. It shares the models and the history type with the engines, and never searches.

pub mod transaction;

use crate::history::{History, Level};
use crate::model::Registry;
use crate::verdict::{Derivation, Proof, Rejected, Verdict};

/// The verdict that `proof` establishes at `level` for a history whose header names its model.
pub fn check(history: &History, level: Level, proof: &Proof, _registry: &Registry) -> Result<Verdict, Rejected> {
    match proof {
        Proof::Object(_) => Err(Rejected("objects are not supported".into())),
        Proof::Transaction(proof) => transaction::check(history, level, proof),
    }
}

/// The counterexample that `derivation` makes of `history`, with `level` in its header, if every step is allowed.
///
/// A violation in the result is then a violation in `history`.
pub fn derive(
    history: &History,
    level: Level,
    derivation: &Derivation,
    _registry: &Registry,
) -> Result<History, Rejected> {
    let mut derived = match derivation {
        Derivation::Object(_) => return Err(Rejected("objects are not supported".into())),
        Derivation::Transaction(derivation) => transaction::derive(history, level, derivation)?,
    };
    derived.header.level = Some(level);
    Ok(derived)
}
