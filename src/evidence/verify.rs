//! Checks a bundle's proof. Nothing here searches, or imports an engine.

use super::bundle::{Bundle, BundleError};
use super::manifest::{Part, Subject};
use crate::history::History;
use crate::model::Registry;
use crate::verdict::Verdict;
use crate::{format, verify};

/// Succeeds if the bundle's proof establishes the manifest's verdict for the operations in the bundle.
pub fn verify(bundle: &Bundle, registry: &Registry) -> Result<(), BundleError> {
    let manifest = bundle.manifest();
    let operations = bundle.operations()?;
    let counterexample = derive_counterexample(bundle, &operations, registry)?;
    let subject = match (manifest.proof_of, &counterexample) {
        (Some(Subject::Operations), _) => &operations,
        (Some(Subject::Counterexample), Some(counterexample)) => counterexample,
        (Some(Subject::Counterexample), None) => return invalid("its proof is of a counterexample that it lacks"),
        (None, _) if manifest.verdict == Verdict::Consistent => {
            return invalid("it has no proof, as a scan decides this level; check it with `histsweep replay`");
        }
        (None, _) => return invalid("it has no proof, as that would be too large; check it with `histsweep replay`"),
    };
    match verify::check(subject, manifest.options.level, &bundle.json(Part::Proof)?, registry) {
        Ok(proven) if proven == manifest.verdict => Ok(()),
        Ok(proven) => invalid(format!("it claims {}, but its proof shows {proven}", manifest.verdict)),
        Err(rejected) => invalid(format!("its proof is wrong: {rejected}")),
    }
}

/// The bundle's counterexample, if it has one, made again from the operations by steps that are allowed.
fn derive_counterexample(
    bundle: &Bundle,
    operations: &History,
    registry: &Registry,
) -> Result<Option<History>, BundleError> {
    if !bundle.has(Part::Counterexample) && !bundle.has(Part::Derivation) {
        return Ok(None);
    }
    // The steps preserve consistency in one direction only: a consistent part says nothing about the whole.
    if bundle.manifest().verdict != Verdict::Violation {
        return invalid("it claims that the history is consistent, but holds a counterexample");
    }
    let derived =
        verify::derive(operations, bundle.manifest().options.level, &bundle.json(Part::Derivation)?, registry)
            .or_else(|rejected| invalid(format!("its derivation is wrong: {rejected}")))?;
    let mut text = Vec::new();
    if format::write_jsonl(&derived, &mut text).is_err() || text != bundle.bytes(Part::Counterexample)? {
        return invalid(format!("{} is not what its derivation makes of the operations", Part::Counterexample));
    }
    // The proof is checked against the file as `check` would read it.
    bundle.history(Part::Counterexample).map(Some)
}

fn invalid<T>(cause: impl Into<String>) -> Result<T, BundleError> {
    Err(BundleError::Invalid(cause.into()))
}
