//! `histsweep replay`.

use std::path::PathBuf;

use super::options::AnalysisArgs;
use super::{Exit, Failure, verify};
use crate::batch::{evidence, machine};
use crate::check::workload::Registry;

/// Check the histories in bundles again from scratch, and confirm that the verdicts are the same
///
/// Checks each file's hash, that the operations get the same verdict, and that the counterexample fails by itself.
/// The model, level and initial state are the bundle's. Exits 0 if every bundle holds, 1 if one does not, and
/// otherwise 4 if one cannot be read or 3 if the budget ran out.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep replay my-bundle
  histsweep replay results/evidence --timeout 10m")]
#[command(mut_args = hide_if_fixed)]
pub(super) struct Args {
    /// Bundles, or directories with bundles anywhere under them
    #[arg(value_name = "BUNDLE", required = true)]
    bundles: Vec<PathBuf>,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

/// Of the options that analysing commands share, only the budget is the user's to choose here.
fn hide_if_fixed(argument: clap::Arg) -> clap::Arg {
    let fixed = ["format", "columns", "adapter", "model", "level", "initial", "pending", "order", "max_decompressed"];
    let hidden = fixed.contains(&argument.get_id().as_str());
    argument.hide(hidden)
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit, Failure> {
    let settings = args.analysis.settings(registry)?;
    if settings.options != Default::default() || settings.adapter.is_some() {
        let advice =
            "a bundle fixes its own model, level and initial state; to change them, check its operations.jsonl";
        return Err(Failure::Usage(advice.into()));
    }
    // The operations and the counterexample each get a budget.
    let limits = machine::for_levels(settings.limits, 2);
    verify::audit(&args.bundles, "replayed", limits, |bundle| evidence::replay(bundle, registry, settings.limits))
}
