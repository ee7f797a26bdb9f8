//! `histsweep merge`.

use std::path::PathBuf;

use super::selection::either;
use super::summary::{self, Summary};
use super::sweep::ResultsArgs;
use super::{Exit, Failure, output};
use crate::batch::sweep::{self, SweepError};
use crate::check::words::counted;
use crate::check::workload::Registry;
use crate::kernel::verdict::Verdict;

/// Combine the results of shards or machines
///
/// A history that several directories have is counted once, and bundles are copied. Exits 1 where one whole sweep
/// would, by the --fail-on that the sweeps had. Otherwise it exits 3, after merging what there is, if a shard is missing
/// or unfinished or the sweeps had different options, and 4 if they took no history at all.
#[derive(clap::Args)]
#[command(after_help = "Example:
  histsweep sweep store/ --shard 1/2 --out shards/1
  histsweep sweep store/ --shard 2/2 --out shards/2
  histsweep merge shards/* --out results")]
pub(super) struct Args {
    /// Results directories
    #[arg(value_name = "DIR", required = true)]
    inputs: Vec<PathBuf>,
    /// The results directory to make or update
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// Drop the rows and bundles in the output that no input has
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    results: ResultsArgs,
}

pub(super) fn run(args: Args, _registry: &Registry) -> Result<Exit, Failure> {
    let merged = sweep::merge(&args.inputs, &args.out, args.prune, args.results.force)?;
    let histories = counted(merged.histories, "history");
    let mut headline = format!("Merged {histories}; {} removed", counted(merged.repeats, "repeat"));
    if merged.kept > 0 {
        headline += &format!("; {} kept from before", counted(merged.kept, "other"));
    }
    let fail_on = &either(args.results.fail_on, merged.fail_on);
    let (tally, status) = (&merged.tally, &merged.status);
    summary::print(Summary { headline: &headline, tally, status, fail_on, dir: &args.out })?;
    merged.gaps.iter().for_each(output::warn);
    if merged.gaps.is_empty() && Verdict::ALL.iter().all(|&verdict| tally.count(verdict) == 0) {
        return Err(SweepError::NoHistory.into());
    }
    Ok(match super::sweep::exit(tally, fail_on) {
        Exit::Success if !merged.gaps.is_empty() => Exit::Unknown,
        exit => exit,
    })
}
