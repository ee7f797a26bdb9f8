//! Checks a bundle's proof against its history as `check` would read it.

use crate::batch::advice;
use crate::check::analysis::{self, Options};
use crate::check::outcome::Conclusion;
use crate::check::script::Scripting;
use crate::check::workload::Registry;
use crate::kernel::budget::{Budget, Limits};
use crate::kernel::bundle::{self, Bundle, BundleError, Part};
use crate::kernel::verdict::{Reason, Undecided};

/// Succeeds if the proof establishes the manifest's verdict, and `check` would give `operations.jsonl` no other.
///
/// A proof speaks of operations with keys, under a model. `check` gets those from the file in several steps, such as
/// running a script's `partition`. Whoever made the bundle may have skipped one, so they are all taken again here.
pub fn verify(bundle: &Bundle, registry: &Registry, limits: Limits) -> Result<(), BundleError> {
    let (manifest, budget) = (bundle.manifest(), Budget::start(limits));
    let mut recorded = bundle.operations()?;
    // The proof is about the order that the check settled on for events at one time.
    let has_ties = analysis::has_ties(&recorded);
    recorded.gaps.keeps_tie_order = true;
    let options = Options { levels: vec![manifest.options.level], ..Options::default() };
    let scripting = Scripting::of(&recorded.header, &options, limits, registry);
    if let Some(mistake) = scripting.mistake() {
        return Err(BundleError::Invalid(format!("its script fails: {mistake}")));
    }
    let posed = scripting.pose(recorded, &options, registry);
    match &posed.question {
        Ok(_) => {}
        Err(Conclusion::Error(malformed)) => return Err(bundle::malformed(Part::Operations, malformed)),
        Err(Conclusion::Unknown(undecided)) => return Err(not_decided(undecided)),
        Err(_) => unreachable!("only an answer is a pass or a violation"),
    }
    let models = scripting.registry(registry);
    bundle::verify_history(bundle, &posed.history, models.catalogue(), &budget)?;

    // `check` withholds some verdicts that have a proof, as when the file's last line may have been cut short.
    // `doubt_about` cheaply rules that out for an ordinary bundle. Otherwise only the full analysis can tell.
    // Nor can anything less tell whether another order of the ties would give another verdict.
    if !has_ties && posed.doubt_about(manifest.verdict, manifest.options.level, models, &budget).is_none() {
        return Ok(());
    }
    let posed = scripting.pose(bundle.operations()?, &options, registry);
    match &scripting.answer(posed, &options, registry, &budget).analysis.results[0].outcome.conclusion {
        Conclusion::Unknown(undecided) => Err(not_decided(undecided)),
        found if found.verdict() == manifest.verdict => Ok(()),
        found => {
            Err(BundleError::Invalid(format!("`check` gives {} the verdict {}", Part::Operations, found.verdict())))
        }
    }
}

fn not_decided(undecided: &Undecided) -> BundleError {
    match undecided.reason {
        Reason::Timeout | Reason::Memory | Reason::States => BundleError::Undecided(advice::message(undecided)),
        _ => BundleError::Invalid(format!("`check` gives {} no verdict: {}", Part::Operations, undecided.cause)),
    }
}
