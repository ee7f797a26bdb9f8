//! The proof checker. It shares the models and the history type with the engines, and never searches.

pub(crate) mod aside;

use crate::kernel::budget::Budget;
use crate::kernel::etcd::Writers;
use crate::kernel::history::{History, Level};
use crate::kernel::model::{Catalogue, Entry, Family};
use crate::kernel::objects::verify::Subject;
use crate::kernel::verdict::{Derivation, Proof, Rejected, Verdict};
use crate::kernel::{etcd, objects, rules, transactions};

fn any_model<'a>(history: &History, catalogue: &'a Catalogue) -> Result<&'a Entry, Rejected> {
    let name = history.header.model.as_deref().unwrap_or_default();
    catalogue.of(history).ok_or_else(|| {
        Rejected::Invalid(format!(
            "this program has no model {name:?}; verify the bundle with the program that wrote it"
        ))
    })
}

pub(crate) fn model<'a>(history: &History, family: Family, catalogue: &'a Catalogue) -> Result<&'a Entry, Rejected> {
    let entry = any_model(history, catalogue)?;
    let name = &entry.name;
    let fits = family == entry.family || (family, entry.family) == (Family::Object, Family::Invariant);
    if fits { Ok(entry) } else { Err(Rejected::Invalid(format!("the proof is not of a kind that {name} has"))) }
}

/// As [`check_within`], with no limits.
#[cfg(feature = "internals")]
pub fn check(history: &History, level: Level, proof: &Proof, catalogue: &Catalogue) -> Result<Verdict, Rejected> {
    check_within(history, level, proof, catalogue, &Budget::default())
}

/// The verdict that `proof` establishes at `level` for a history whose header names its model.
pub(crate) fn check_within(
    history: &History,
    level: Level,
    proof: &Proof,
    catalogue: &Catalogue,
    budget: &Budget,
) -> Result<Verdict, Rejected> {
    let family = match proof {
        Proof::Object(_) => Family::Object,
        Proof::Transaction(_) => Family::Transaction,
        Proof::Etcd(_) => Family::Etcd,
        Proof::Rule(_) => Family::CustomRule,
    };
    let entry = model(history, family, catalogue)?;
    match proof {
        Proof::Object(proof) => {
            Subject::with(history, entry, level, budget, |subject| objects::verify::check(subject, proof))
        }
        Proof::Transaction(proof) => transactions::verify::check(history, level, proof),
        Proof::Etcd(proof) => etcd::verify::check(&Writers::of(&etcd::verify::record_of(history, level)?), proof),
        Proof::Rule(proof) => rules::verify::check(history, entry, level, proof),
    }
}

/// As [`derive_within`], with no limits.
#[cfg(feature = "internals")]
pub fn derive(
    history: &History,
    level: Level,
    derivation: &Derivation,
    catalogue: &Catalogue,
) -> Result<History, Rejected> {
    derive_within(history, level, derivation, catalogue, &Budget::default())
}

/// The counterexample that `derivation` makes of `history`, with `level` in its header, if every step is allowed.
///
/// A violation in the result is then a violation in `history`.
pub(crate) fn derive_within(
    history: &History,
    level: Level,
    derivation: &Derivation,
    catalogue: &Catalogue,
    budget: &Budget,
) -> Result<History, Rejected> {
    let mut derived = match derivation {
        Derivation::Object(steps) => {
            let entry = model(history, Family::Object, catalogue)?;
            objects::verify::apply_all(history, entry, level, steps, budget)?
        }
        Derivation::Transaction(derivation) => {
            model(history, Family::Transaction, catalogue)?;
            transactions::verify::derive(history, level, derivation)?
        }
        Derivation::Etcd(derivation) => {
            model(history, Family::Etcd, catalogue)?;
            etcd::verify::derive(&Writers::of(&etcd::verify::record_of(history, level)?), derivation)?
        }
        Derivation::Rule(derivation) => {
            rules::verify::derive(history, model(history, Family::CustomRule, catalogue)?, level, derivation)?
        }
        Derivation::Rest(rest) => {
            let left = aside::apply(history, any_model(history, catalogue)?, level, &rest.set_aside)?;
            derive_within(&left, level, &rest.then, catalogue, budget)?
        }
    };
    derived.header.level = Some(level);
    Ok(derived)
}
