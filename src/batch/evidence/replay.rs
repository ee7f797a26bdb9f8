//! Analyses a bundle's histories again, and compares the conclusions with its claim.

use crate::batch::advice;
use crate::check::analysis::Options;
use crate::check::outcome::Conclusion;
use crate::check::script::Scripting;
use crate::check::workload::Registry;
use crate::kernel::budget::{Budget, Limits};
use crate::kernel::bundle::Part;
use crate::kernel::bundle::{Bundle, BundleError};
use crate::kernel::history::History;

/// Succeeds if the operations get the manifest's verdict again, and the counterexample fails by itself.
pub fn replay(bundle: &Bundle, registry: &Registry, limits: Limits) -> Result<(), BundleError> {
    let manifest = bundle.manifest();
    let conclude = |part: Part, history: History| {
        let options = Options { levels: vec![manifest.options.level], ..Options::default() };
        let scripting = Scripting::of(&history.header, &options, limits, registry);
        let posed = scripting.pose(history, &options, registry);
        let mut analysis = scripting.answer(posed, &options, registry, &Budget::start(limits)).analysis;
        match analysis.results.swap_remove(0).outcome.conclusion {
            Conclusion::Unknown(undecided) => {
                Err(BundleError::Undecided(format!("{part}: {}", advice::message(&undecided))))
            }
            Conclusion::Error(malformed) => Err(BundleError::Invalid(format!("{part}: {malformed}"))),
            found if found.verdict() == manifest.verdict => Ok(found),
            found => Err(BundleError::Invalid(format!(
                "it claims {}, but the verdict on {part} is {}",
                manifest.verdict,
                found.verdict()
            ))),
        }
    };
    let conclusion = conclude(Part::Operations, bundle.operations()?)?;
    if bundle.has(Part::Counterexample) {
        conclude(Part::Counterexample, bundle.history(Part::Counterexample)?)?;
    }
    // A budget can cut the later findings short, and another version may name the same anomaly differently.
    let first = conclusion.findings().first().filter(|_| manifest.checker_version == crate::VERSION);
    match first.filter(|finding| !manifest.anomalies.iter().any(|name| name == finding.name())) {
        Some(finding) => Err(BundleError::Invalid(format!("it does not name {}, which was found", finding.name()))),
        None => Ok(()),
    }
}
