//! The proof checker. It shares the models and the history type with the engines, and never searches.

pub(crate) mod object;
pub mod transaction;

use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level};
use crate::kernel::model::{Catalogue, Entry, Family};
use crate::kernel::verdict::{Derivation, Proof, Rejected, Verdict};
use object::Subject;

pub(crate) fn model<'a>(
    history: &History,
    of_transactions: bool,
    catalogue: &'a Catalogue,
) -> Result<&'a Entry, Rejected> {
    let name = history.header.model.as_deref().unwrap_or_default();
    let entry = catalogue.of(history).ok_or_else(|| Rejected(format!("this program has no model {name:?}")))?;
    let fits = of_transactions == (entry.family == Family::Transaction);
    if fits { Ok(entry) } else { Err(Rejected(format!("the proof is not of a kind that {name} has"))) }
}

/// The verdict that `proof` establishes at `level` for a history whose header names its model.
pub fn check(history: &History, level: Level, proof: &Proof, catalogue: &Catalogue) -> Result<Verdict, Rejected> {
    let entry = model(history, matches!(proof, Proof::Transaction(_)), catalogue)?;
    match proof {
        Proof::Object(proof) => {
            Subject::with(history, entry, level, &Budget::default(), |subject| object::check(subject, proof))
        }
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
    catalogue: &Catalogue,
) -> Result<History, Rejected> {
    let entry = model(history, matches!(derivation, Derivation::Transaction(_)), catalogue)?;
    let mut derived = match derivation {
        Derivation::Object(steps) => object::apply_all(history, entry, level, steps, &Budget::default())?,
        Derivation::Transaction(derivation) => transaction::derive(history, level, derivation)?,
    };
    derived.header.level = Some(level);
    Ok(derived)
}
