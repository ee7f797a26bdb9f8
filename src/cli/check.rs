//! `histsweep check`.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;

use super::options::AnalysisArgs;
use super::output::{self, safe, safe_lines};
use super::{Exit, Failure, input};
use crate::batch::evidence;
use crate::batch::examine::{Examined, Shrunk};
use crate::batch::pipeline::Settings;
use crate::batch::tables::VerdictRow;
use crate::check::explain;
use crate::check::workload::Registry;
use crate::kernel::verdict::{GraphStats, Verdict};

/// Check one history
///
/// Exits 0 if it is consistent, 1 on a violation, 3 if that is unknown and 4 if it cannot be read. With several
/// levels, a violation at any of them exits 1.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep check store/latest/history.edn
  histsweep check history.edn.gz --level snapshot-isolation,serializable --json
  histsweep gen | histsweep check - --bundle evidence")]
pub(super) struct Args {
    /// The history, which may be gzip or zstd compressed; `-` is standard input
    file: PathBuf,
    /// Print one JSON object for each level, with the columns of verdicts.parquet
    #[arg(long)]
    json: bool,
    /// Save the evidence here; with several levels, in a directory for each
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    /// Write the bundle even if its directory is not empty
    #[arg(long, requires = "bundle")]
    force: bool,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

#[derive(Serialize)]
struct JsonLine<'a> {
    #[serde(flatten)]
    row: &'a VerdictRow,
    #[serde(skip_serializing_if = "Option::is_none")]
    graph: Option<GraphStats>,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit, Failure> {
    let settings = args.analysis.settings(registry)?;
    if let Some(dir) = &args.bundle {
        output::ensure_free_dir(dir, args.force)?;
    }
    let unanalysed = |rows: Vec<VerdictRow>| print_unanalysed(&rows, args.json);
    let hash = if args.json || args.bundle.is_some() { input::Hash::Needed } else { input::Hash::Unused };
    let examined = match input::try_examine(&args.file, &settings, hash, registry, unanalysed) {
        Ok(examined) => examined,
        Err(rows) => return unanalysed(rows),
    };
    let results = &examined.analysis.results;
    for index in 0..results.len() {
        print_result(&args, &examined, index, &settings, registry)?;
    }
    let exit = Exit::of_all(results.iter().map(|result| result.outcome.conclusion.verdict()));
    // Freeing a large history takes longer than exiting with it.
    std::mem::forget(examined);
    Ok(exit)
}

fn print_unanalysed(rows: &[VerdictRow], json: bool) -> Result<Exit, Failure> {
    match rows.first() {
        Some(row) if !json => print_verdict(row)?,
        _ => rows.iter().try_for_each(|row| print_json(row, None))?,
    }
    Ok(Exit::of_all(rows.iter().map(|row| row.verdict)))
}

fn print_result(
    args: &Args,
    examined: &Examined,
    index: usize,
    settings: &Settings,
    registry: &Registry,
) -> Result<(), Failure> {
    if !args.json {
        print_verdict(&examined.verdict_row(index, None))?;
    }
    let needs_counterexample = !args.json || args.bundle.is_some();
    let shrunk = needs_counterexample.then(|| examined.reduce(index, settings, registry)).flatten();
    let mut row = examined.verdict_row(index, shrunk.as_ref());
    let saved = save_bundle(args, examined, index, shrunk.as_ref());
    row.evidence = saved.as_ref().ok().cloned().flatten();
    if args.json {
        print_json(&row, examined.analysis.results[index].outcome.graph)?;
    } else {
        print_grounds(examined, index, shrunk.as_ref(), &row)?;
    }
    saved.map(drop)
}

/// Returns where the bundle went, if one was asked for and the verdict has evidence.
fn save_bundle(
    args: &Args,
    examined: &Examined,
    index: usize,
    shrunk: Option<&Shrunk>,
) -> Result<Option<String>, Failure> {
    let Some(dir) = &args.bundle else { return Ok(None) };
    let Some(case) = examined.case(index, shrunk) else {
        output::warn("no bundle was written, since there is no proven verdict to hold");
        return Ok(None);
    };
    let dir = match case.result.level {
        Some(level) if examined.analysis.results.len() > 1 => dir.join(level.name()),
        _ => dir.clone(),
    };
    output::write_bundle(&dir, args.force, |staged| evidence::write(case, staged))?;
    Ok(Some(dir.display().to_string()))
}

fn print_json(row: &VerdictRow, graph: Option<GraphStats>) -> io::Result<()> {
    output::print(serde_json::to_string(&JsonLine { row, graph })?)
}

fn print_verdict(row: &VerdictRow) -> io::Result<()> {
    let mut out = output::stdout();
    let message = safe(row.message.as_deref().unwrap_or_default());
    match (row.verdict, row.reason) {
        (Verdict::Error, _) => return output::print(format_args!("error: {message}")),
        (Verdict::Violation, _) => write!(out, "violation ({})", row.anomalies.join(", "))?,
        (verdict, Some(reason)) => write!(out, "{verdict} ({reason})")?,
        (verdict, None) => write!(out, "{verdict}")?,
    }
    write!(out, ": {}", safe(&row.path))?;
    if let (Some(model), Some(level)) = (&row.model, row.level) {
        write!(out, " as {}, {level}", safe(model))?;
    }
    if row.operations > 0 {
        let VerdictRow { operations, failed_operations, pending_operations, processes, keys, .. } = row;
        write!(out, "\n  operations {operations} ({failed_operations} failed, {pending_operations} pending), ")?;
        write!(out, "processes {processes}, keys {keys}, in {:.1} ms", row.parse_ms + row.check_ms)?;
    }
    if let Some(strongest) = row.strongest_level.filter(|&strongest| Some(strongest) != row.level) {
        write!(out, "\n  strongest level that holds: {strongest}")?;
    }
    if !message.is_empty() {
        write!(out, "\n  {message}")?;
    }
    writeln!(out)?;
    out.flush()
}

fn print_grounds(examined: &Examined, index: usize, shrunk: Option<&Shrunk>, row: &VerdictRow) -> io::Result<()> {
    let text = match shrunk.map(|shrunk| &shrunk.reduction) {
        Some(Ok(reduction)) => Some(explain::text(&examined.history, reduction, output::width())),
        Some(Err(_)) => {
            output::warn(row.message.as_deref().unwrap_or_default());
            let findings = examined.analysis.results[index].outcome.conclusion.findings();
            findings.first().map(|finding| finding.explanation.clone())
        }
        None => None,
    };
    if let Some(text) = text {
        output::print(format_args!("\n{}\n", safe_lines(text.trim_end())))?;
    }
    row.evidence.as_ref().map_or(Ok(()), |dir| output::print(format_args!("  evidence: {}", safe(dir))))
}
