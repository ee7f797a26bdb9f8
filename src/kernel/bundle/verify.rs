//! Checks a bundle's proof. Nothing here searches, or imports an engine.

use super::manifest::{Part, Subject};
use super::{Bundle, BundleError};
use crate::kernel::events::write::{write_counterexample, write_jsonl};
use crate::kernel::history::History;
use crate::kernel::model::Catalogue;
use crate::kernel::verdict::Verdict;
use crate::kernel::verify;

/// Succeeds if the bundle's proof establishes the manifest's verdict for the operations in the bundle.
pub fn verify(bundle: &Bundle, catalogue: &Catalogue) -> Result<(), BundleError> {
    let manifest = bundle.manifest();
    let operations = bundle.operations()?;
    let counterexample = derive_counterexample(bundle, &operations, catalogue)?;
    let subject = match (manifest.proof_of, &counterexample) {
        (Some(Subject::Operations), _) => &operations,
        (Some(Subject::Counterexample), Some(counterexample)) => counterexample,
        (Some(Subject::Counterexample), None) => return invalid("its proof is of a counterexample that it lacks"),
        (None, _) if manifest.verdict == Verdict::Consistent => {
            return invalid("it has no proof, as a scan decides this level; check it with `histsweep replay`");
        }
        (None, _) => return invalid("it has no proof, as that would be too large; check it with `histsweep replay`"),
    };
    match verify::check(subject, manifest.options.level, &bundle.json(Part::Proof)?, catalogue) {
        Ok(proven) if proven == manifest.verdict => Ok(()),
        Ok(proven) => invalid(format!("it claims {}, but its proof shows {proven}", manifest.verdict)),
        Err(rejected) => invalid(format!("its proof is wrong: {rejected}")),
    }
}

/// The bundle's counterexample, if it has one, made again from the operations by steps that are allowed.
fn derive_counterexample(
    bundle: &Bundle,
    operations: &History,
    catalogue: &Catalogue,
) -> Result<Option<History>, BundleError> {
    if !bundle.has(Part::Counterexample) && !bundle.has(Part::Derivation) {
        return Ok(None);
    }
    // The steps preserve consistency in one direction only: a consistent part says nothing about the whole.
    if bundle.manifest().verdict != Verdict::Violation {
        return invalid("it claims that the history is consistent, but holds a counterexample");
    }
    let derived =
        verify::derive(operations, bundle.manifest().options.level, &bundle.json(Part::Derivation)?, catalogue)
            .or_else(|rejected| invalid(format!("its derivation is wrong: {rejected}")))?;
    let mut text = Vec::new();
    let written = match bundle.manifest().format_version {
        1 => write_jsonl(&derived, &mut text),
        _ => write_counterexample(&derived, operations, &mut text),
    };
    if written.is_err() || text != bundle.bytes(Part::Counterexample)? {
        return invalid(format!("{} is not what its derivation makes of the operations", Part::Counterexample));
    }
    // The proof is checked against the file as `check` would read it.
    bundle.history(Part::Counterexample).map(Some)
}

fn invalid<T>(cause: impl Into<String>) -> Result<T, BundleError> {
    Err(BundleError::Invalid(cause.into()))
}
