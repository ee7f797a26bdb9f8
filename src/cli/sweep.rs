//! `histsweep sweep`, and the hidden command that its workers run.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::options::{AnalysisArgs, one_of};
use super::selection::{SelectionArgs, either};
use super::summary::{self, Summary};
use super::{Exit, Failure, output};
use crate::batch::pipeline::{Evidence, FailOn};
use crate::batch::sweep::{Outcome, Reuse, Sweep, SweepError, Tally, worker};
use crate::check::words::counted;
use crate::check::workload::Registry;

/// Check every history under the paths; write tables, evidence and a report
///
/// Sweeping into the same directory again checks only what is new or has changed, and resumes a sweep that was
/// stopped. Exits 0 once every history has a row, whatever its verdict, 1 if --fail-on matches, and 4 if there is no history.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep sweep store/ --out results
  histsweep sweep --pipeline pipelines/nightly.toml --out results
  histsweep sweep store/ --out results --fail-on new,unknown,error
  histsweep sweep store/ --out results --retry-unknown --timeout 10m")]
pub(super) struct Args {
    /// The results directory [default: the pipeline file's]
    #[arg(long, short, value_name = "DIR", required_unless_present = "pipeline")]
    out: Option<PathBuf>,
    /// Which verdicts get a bundle: a folder with the proof and a page that explains it [default: violations]
    #[arg(long, value_name = "WHICH", value_parser = one_of(Evidence::ALL, Evidence::name))]
    evidence: Option<Evidence>,
    /// Keep the nodes' host names in bundles and tables, in place of #1, #2 and so on
    #[arg(long)]
    host_names: bool,
    /// Check again the histories whose verdict is unknown, as after raising --timeout
    #[arg(long)]
    retry_unknown: bool,
    /// Check every history again, even if it has not changed
    #[arg(long, conflicts_with = "retry_unknown")]
    recheck: bool,
    /// Drop the results and bundles of histories that are no longer under the paths
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    results: ResultsArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

/// The options that `merge` takes too.
#[derive(clap::Args)]
pub(super) struct ResultsArgs {
    /// Exit 1 if any run is of one of these kinds, unless a rule of the pipeline file expects its verdict
    ///
    /// Besides the verdicts, there are `new` (a finding that no known bug covers), `unexpected` (another verdict than a
    /// rule expects) and `disagreement` (the test's own checker said the opposite). `unknown` includes a violation that
    /// may hide others. This list replaces that of the pipeline file, or of the sweeps that are merged.
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', value_parser = one_of(FailOn::ALL, FailOn::name))]
    pub(super) fail_on: Vec<FailOn>,
    /// Replace tables or a report in the results directory that histsweep did not make or cannot read
    #[arg(long)]
    pub(super) force: bool,
}

impl From<SweepError> for Failure {
    fn from(error: SweepError) -> Failure {
        match error {
            SweepError::OutIsInput(_) | SweepError::Foreign(_) => Failure::Usage(error.to_string()),
            _ => Failure::Error(error.to_string()),
        }
    }
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit, Failure> {
    let mut pipeline = args.selection.pipeline(&args.analysis, registry)?;
    pipeline.evidence = args.evidence.unwrap_or(pipeline.evidence);
    pipeline.host_names |= args.host_names;
    pipeline.fail_on = either(args.results.fail_on, pipeline.fail_on);
    let fail_on = &pipeline.fail_on;
    let out = args.out.or(pipeline.out.clone());
    let out = out.ok_or(Failure::Usage("say where the results go, with --out DIR".into()))?;
    let reuse = match (args.recheck, args.retry_unknown) {
        (true, _) => Reuse::Nothing,
        (_, true) => Reuse::Decided,
        _ => Reuse::All,
    };
    let interrupt = Interrupt::default();
    let (jobs, prune, force) = (args.analysis.jobs(), args.prune, args.results.force);
    let sweep = Sweep { pipeline: &pipeline, out: &out, jobs, reuse, prune, force, stop: &interrupt.stop };
    let (bar, catch) = (summary::progress_bar(), std::sync::Once::new());
    let outcome = sweep.run(|progress| {
        // Until checking begins there is nothing to save, so a signal may end the process as usual.
        catch.call_once(|| interrupt.catch());
        summary::show(&bar, progress);
    });
    bar.finish_and_clear();
    let outcome = outcome?;
    outcome.warnings.iter().for_each(output::warn);
    let Outcome { tally, status, .. } = &outcome;
    summary::print(Summary { headline: &headline(&outcome), tally, status, fail_on, dir: &out })?;
    if !outcome.row.finished {
        output::warn("interrupted; what was done is saved, and the same command resumes");
        interrupt.pass_on();
    }
    Ok(exit(&outcome.tally, fail_on))
}

pub(super) fn serve(dir: &Path, registry: &Registry) -> Result<Exit, Failure> {
    let served = worker::serve(dir, registry);
    served.map(|()| Exit::Success).map_err(|error| Failure::Error(format!("only `sweep` can start a worker: {error}")))
}

pub(super) fn exit(tally: &Tally, fail_on: &[FailOn]) -> Exit {
    match tally.matching(fail_on) {
        0 => Exit::Success,
        rows => {
            output::warn(format_args!("--fail-on matches {}", counted(rows, "row")));
            Exit::Negative
        }
    }
}

fn headline(Outcome { row, skipped, .. }: &Outcome) -> String {
    let histories = counted(row.checked + row.reused, "history");
    let mut line =
        format!("Swept {histories} in {:.2} s: {} checked, {} reused", row.wall_ms / 1e3, row.checked, row.reused);
    for (count, what) in [(*skipped, "skipped"), (row.pruned, "pruned")].into_iter().filter(|(count, _)| *count > 0) {
        line += &format!(", {count} {what}");
    }
    if row.passed_over > 0 {
        line += &format!("; {} passed over", counted(row.passed_over, "other file"));
    }
    line
}

/// Ctrl-C or a scheduler's SIGTERM: the first stops the sweep in good order, and a second ends the process.
#[derive(Default)]
struct Interrupt {
    stop: Arc<AtomicBool>,
    signal: Arc<AtomicUsize>,
}

impl Interrupt {
    /// If a handler cannot be installed the signal kills the sweep, which is safe too.
    fn catch(&self) {
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, self.stop.clone())
                .and_then(|_| flag::register_usize(signal, self.signal.clone(), signal as usize))
                .and_then(|_| flag::register(signal, self.stop.clone()))
                .ok();
        }
    }

    /// Exits as a shell expects of a process that the signal ended.
    fn pass_on(&self) -> ! {
        std::process::exit(128 + self.signal.load(Relaxed) as i32);
    }
}
