//! Checks a bundle's proof. Nothing here searches, or imports an engine.

use super::manifest::{Part, Subject};
use super::{Bundle, BundleError};
use crate::kernel::budget::Budget;
use crate::kernel::events::write::{write_counterexample, write_jsonl};
use crate::kernel::history::{History, Pending, Status};
use crate::kernel::model::Catalogue;
use crate::kernel::verdict::{Rejected, Verdict};
use crate::kernel::verify;

/// Succeeds if the bundle's proof establishes the manifest's verdict for the operations in the bundle.
///
/// Each operation is taken with the key that is recorded for it. The command `verify` goes further, and first reads
/// the operations just as `check` does.
pub fn verify(bundle: &Bundle, catalogue: &Catalogue) -> Result<(), BundleError> {
    verify_history(bundle, &bundle.operations()?, catalogue, &Budget::default())
}

/// The same for `operations`, which are the bundle's as its caller has read them.
pub(crate) fn verify_history(
    bundle: &Bundle,
    operations: &History,
    catalogue: &Catalogue,
    budget: &Budget,
) -> Result<(), BundleError> {
    let manifest = bundle.manifest();
    // Otherwise a value such as `["x", 1]` may be a key with its value, and a proof that takes it whole is of no use.
    if !operations.header.keys_split {
        return invalid(format!("the header of {} does not say that its keys are split", Part::Operations));
    }
    let has_pending = || operations.ops.iter().any(|op| op.status == Status::Pending);
    if manifest.verdict == Verdict::Consistent && operations.header.pending == Some(Pending::Unknown) && has_pending() {
        return invalid(
            "it claims a pass, but under its options an operation with no outcome leaves the verdict unknown",
        );
    }
    let Some(proof_of) = manifest.proof_of else {
        let why = match manifest.verdict {
            Verdict::Consistent => "the version that wrote it gave no proofs of consistency at this level",
            _ => "that would be too large",
        };
        return invalid(format!("it has no proof, as {why}; check it with `histsweep replay`"));
    };
    let counterexample = derive_counterexample(bundle, operations, catalogue, budget)?;
    let subject = match (proof_of, &counterexample) {
        (Subject::Operations, _) => operations,
        (Subject::Counterexample, Some(counterexample)) => counterexample,
        (Subject::Counterexample, None) => return invalid("its proof is of a counterexample that it lacks"),
    };
    match verify::check_within(subject, manifest.options.level, &bundle.json(Part::Proof)?, catalogue, budget) {
        Ok(proven) if proven == manifest.verdict => Ok(()),
        Ok(proven) => invalid(format!("it claims {}, but its proof shows {proven}", manifest.verdict)),
        Err(rejected) => Err(refusal("proof", rejected)),
    }
}

/// The bundle's counterexample, if it has one, made again from the operations by steps that are allowed.
fn derive_counterexample(
    bundle: &Bundle,
    operations: &History,
    catalogue: &Catalogue,
    budget: &Budget,
) -> Result<Option<History>, BundleError> {
    if !bundle.has(Part::Counterexample) && !bundle.has(Part::Derivation) {
        return Ok(None);
    }
    // The steps preserve consistency in one direction only: a consistent part says nothing about the whole.
    if bundle.manifest().verdict != Verdict::Violation {
        return invalid("it claims that the history is consistent, but holds a counterexample");
    }
    let derived = verify::derive_within(
        operations,
        bundle.manifest().options.level,
        &bundle.json(Part::Derivation)?,
        catalogue,
        budget,
    )
    .map_err(|rejected| refusal("derivation", rejected))?;
    let mut text = Vec::new();
    let written = match bundle.manifest().format_version {
        1 => write_jsonl(&derived, &mut text),
        _ => write_counterexample(&derived, operations, &mut text),
    };
    if written.is_err() || text != bundle.bytes(Part::Counterexample)? {
        return invalid(format!(
            "{} does not follow from the operations by the steps that the bundle records",
            Part::Counterexample
        ));
    }
    // The proof is checked against the file as `check` would read it.
    bundle.history(Part::Counterexample).map(Some)
}

fn refusal(part: &str, rejected: Rejected) -> BundleError {
    match rejected {
        Rejected::Unchecked(_) => BundleError::Undecided(rejected.to_string()),
        Rejected::Invalid(cause) => BundleError::Invalid(format!("its {part} is wrong: {cause}")),
    }
}

fn invalid<T>(cause: impl Into<String>) -> Result<T, BundleError> {
    Err(BundleError::Invalid(cause.into()))
}
