//! `histsweep reduce`.

use std::path::PathBuf;

use super::options::AnalysisArgs;
use super::{Exit, Failure, input, output};
use crate::check::explain::scene::size_note;
use crate::check::workload::Registry;
use crate::kernel::events::write::write_counterexample;
use crate::kernel::verdict::Verdict;

/// Shrink a violation to a small history that fails by itself
///
/// The result is JSON Lines that name their model, level and initial state, so `check` needs no options for it.
/// Exits with the verdict, and writes nothing unless that is a violation.
#[derive(clap::Args)]
#[command(after_help = "Example:
  histsweep reduce store/latest/history.edn --out counterexample.jsonl")]
pub(super) struct Args {
    /// A history or a run directory, on disk or inside an archive; `-` is standard input
    file: PathBuf,
    /// The file to write; `-` is standard output
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit, Failure> {
    let settings = args.analysis.single_level_settings(registry)?;
    output::ensure_free(&args.out, args.force)?;
    let mut examined = input::examine(&args.file, &settings, input::Hash::Unused, registry)?;
    let index = input::most_telling(&examined);
    let shrunk = input::reduce(&mut examined, index, &settings, registry);
    let row = examined.verdict_row(index, shrunk.as_ref());
    let message = row.message.unwrap_or_default();
    let reduction = match (shrunk.map(|shrunk| shrunk.reduction), row.verdict) {
        (Some(reduction), _) => reduction,
        (_, Verdict::Consistent) => {
            output::warn(format_args!("{} is consistent, so there is nothing to reduce", row.path));
            return Ok(Exit::Success);
        }
        (_, Verdict::Unknown) => return Err(Failure::Unknown(message)),
        _ => return Err(Failure::Error(message)),
    };
    output::write_file(&args.out, args.force, |out| {
        write_counterexample(&reduction.counterexample, &examined.history, out)
    })?;
    let kept = reduction.counterexample.ops.len();
    let note = size_note(kept, reduction.minimal);
    let summary = format!("{}: {kept} of {} operations{note}", reduction.finding.name(), row.operations);
    if args.out.as_os_str() == "-" {
        output::warn(summary);
    } else {
        output::print(format_args!("{summary}\n{}", output::safe_lines(&reduction.finding.explanation)))?;
    }
    Ok(Exit::Negative)
}
