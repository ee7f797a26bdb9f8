//! `histsweep check`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::options::AnalysisArgs;
use super::output::{self, safe};
use super::{Exit, Failure, input};
use crate::batch::evidence;
use crate::batch::examine::{Examined, Shrunk};
use crate::batch::pipeline::Settings;
use crate::batch::tables::VerdictRow;
use crate::check::explain::{CitedOperation, DEFAULT_LIMIT, Hosts, LOG_WIDTH, Scene};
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
    /// Reduce a violation, and add its `explanation`, its `counterexample` and the `text` that `show` draws to the JSON
    #[arg(long, requires = "json")]
    explain: bool,
    /// Save the evidence here; with several levels, in a directory for each
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    /// Write the bundle even if its directory is not empty
    #[arg(long, requires = "bundle")]
    force: bool,
    /// Let the bundle name the nodes, which it otherwise numbers
    #[arg(long, requires = "bundle")]
    host_names: bool,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

#[derive(Serialize)]
struct JsonLine<'a> {
    #[serde(flatten)]
    row: &'a VerdictRow,
    #[serde(skip_serializing_if = "Option::is_none")]
    graph: Option<GraphStats>,
    #[serde(flatten)]
    explained: Option<Explained>,
}

/// What `--explain` adds. The fields are null unless the verdict is a violation.
#[derive(Default, Serialize)]
struct Explained {
    /// What went wrong, in sentences.
    explanation: Option<String>,
    /// The operations that show it, as the source has them.
    counterexample: Option<Vec<CitedOperation>>,
    /// Both, drawn for a terminal or a failing test's message.
    text: Option<String>,
}

impl Explained {
    fn of(scene: &Scene) -> Explained {
        let Some(violation) = &scene.violation else { return Explained::default() };
        Explained {
            explanation: Some(violation.account.explanation.clone()),
            counterexample: Some(scene.cited_operations()),
            text: Some(scene.text(LOG_WIDTH, DEFAULT_LIMIT)),
        }
    }
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit, Failure> {
    let settings = args.analysis.settings(registry)?;
    if let Some(dir) = &args.bundle {
        output::ensure_free_dir(dir, args.force)?;
    }
    let unanalysed = |rows: Vec<VerdictRow>| print_unanalysed(&rows, &args);
    let hash = if args.json || args.bundle.is_some() { input::Hash::Needed } else { input::Hash::Unused };
    let examined = match input::try_examine(&args.file, &settings, hash, registry, unanalysed) {
        Ok(examined) => examined,
        Err(rows) => return unanalysed(rows),
    };
    let results = &examined.analysis.results;
    let mut last_bundle = None;
    for index in 0..results.len() {
        last_bundle =
            print_result(&args, &examined, index, &settings, registry, last_bundle.as_deref())?.or(last_bundle);
    }
    let exit = Exit::of_all(results.iter().map(|result| result.outcome.conclusion.verdict()));
    // Freeing a large history takes longer than exiting with it.
    std::mem::forget(examined);
    Ok(exit)
}

fn print_unanalysed(rows: &[VerdictRow], args: &Args) -> Result<Exit, Failure> {
    if args.json {
        for row in rows {
            output::print_json(&JsonLine { row, graph: None, explained: args.explain.then(Explained::default) })?;
        }
    } else if let Some(row) = rows.first() {
        print_verdict(row)?;
    }
    Ok(Exit::of_all(rows.iter().map(|row| row.verdict)))
}

/// Returns where the bundle went, if one was written. `last_bundle` is where that of an earlier level did.
fn print_result(
    args: &Args,
    examined: &Examined,
    index: usize,
    settings: &Settings,
    registry: &Registry,
    last_bundle: Option<&Path>,
) -> Result<Option<PathBuf>, Failure> {
    if !args.json {
        print_verdict(&examined.verdict_row(index, None))?;
    }
    let needs_counterexample = !args.json || args.explain || args.bundle.is_some();
    let shrunk = if needs_counterexample { examined.reduce(index, settings, registry) } else { None };
    let mut row = examined.verdict_row(index, shrunk.as_ref());
    let saved = save_bundle(args, examined, index, shrunk.as_ref(), last_bundle);
    if let Ok(Some(dir)) = &saved {
        row.evidence = Some(dir.display().to_string());
    }
    let scene = shrunk.as_ref().map(|shrunk| examined.scene(index, Some(shrunk)));
    if args.json {
        let explained = args.explain.then(|| scene.as_ref().map(Explained::of).unwrap_or_default());
        output::print_json(&JsonLine { row: &row, graph: examined.analysis.results[index].outcome.graph, explained })?;
        return saved;
    }
    if shrunk.as_ref().is_some_and(|shrunk| shrunk.reduction.is_err()) {
        output::warn(row.message.as_deref().unwrap_or_default());
    }
    if let Some(scene) = scene {
        output::print(format_args!("\n{}", scene.violation_text(output::width(), DEFAULT_LIMIT)))?;
    }
    if let Some(dir) = &row.evidence {
        output::print(format_args!("  evidence: {}", safe(dir)))?;
    }
    saved
}

/// Returns where the bundle went, if one was asked for and the verdict has evidence.
fn save_bundle(
    args: &Args,
    examined: &Examined,
    index: usize,
    shrunk: Option<&Shrunk>,
    sibling: Option<&Path>,
) -> Result<Option<PathBuf>, Failure> {
    let Some(dir) = &args.bundle else { return Ok(None) };
    let Some(case) = examined.case(index, shrunk) else {
        output::warn("no bundle was written, since there is no proven verdict to hold");
        return Ok(None);
    };
    let dir = match case.result.level {
        Some(level) if examined.analysis.results.len() > 1 => dir.join(level.name()),
        _ => dir.clone(),
    };
    let hosts = if args.host_names { Hosts::Named } else { Hosts::Numbered };
    output::write_bundle(&dir, args.force, |staged| {
        evidence::write(case, examined.told_run(), hosts, staged, sibling)
    })?;
    Ok(Some(dir))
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
