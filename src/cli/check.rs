//! `histsweep check`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::elle::ElleArgs;
use super::input::{self, Examination, ExaminedPart, Table};
use super::options::AnalysisArgs;
use super::output::{self, safe};
use super::{Exit, Failure};
use crate::batch::archive::HISTORY_LABEL;
use crate::batch::evidence;
use crate::batch::examine::{Examined, Shrunk};
use crate::batch::pipeline::Settings;
use crate::batch::tables::VerdictRow;
use crate::check::explain::keys::has_keys_in_values;
use crate::check::explain::{CitedOperation, DEFAULT_LIMIT, Hosts, LOG_WIDTH, Scene};
use crate::check::outcome::{GraphStats, LevelResult};
use crate::check::words::thousands;
use crate::check::workload::Registry;
use crate::kernel::verdict::Verdict;

/// Check one history, or a few
///
/// Exits 0 if it is consistent, 1 on a violation, 3 if that is unknown and 4 if it cannot be read. With several
/// levels, files or histories in one table, a violation in any of them exits 1.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep check store/latest/history.edn
  histsweep check history.edn.gz --level snapshot-isolation,serializable --json
  histsweep gen | histsweep check - --bundle evidence")]
pub(super) struct Args {
    /// Histories or run directories, which may be compressed; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Print one JSON object for each level, with the columns of verdicts.parquet
    #[arg(long)]
    json: bool,
    /// Add a violation's `explanation`, its `counterexample` and the `text` that `show` draws to the JSON
    #[arg(long, requires = "json")]
    explain: bool,
    /// Save a bundle here: the proof, and a page that explains it. Several levels each get a directory
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    /// Write the bundle even if its directory is not empty
    #[arg(long, requires = "bundle")]
    force: bool,
    /// Keep the nodes' host names in the bundle, in place of #1, #2 and so on
    #[arg(long, requires = "bundle")]
    host_names: bool,
    #[command(flatten)]
    analysis: AnalysisArgs,
    #[command(flatten)]
    elle: ElleArgs,
}

/// With `--json` alone, a larger history than this is not reduced. No counterexample is shown then, and making one
/// would take as long as the check itself.
const MOST_OPERATIONS_REDUCED_UNASKED: u64 = 50_000;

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

pub(super) fn run(mut args: Args, registry: &Registry) -> Result<Exit, Failure> {
    args.elle.apply(&mut args.analysis)?;
    args.json |= args.elle.verbose;
    args.explain |= args.elle.verbose;
    let settings = args.analysis.settings(registry)?;
    args.files = args.files.iter().flat_map(|file| input::with_other_histories(file, &settings, registry)).collect();
    if let Some(dir) = &args.bundle {
        if args.files.len() > 1 {
            return Err(Failure::Usage(
                "--bundle takes one history; `histsweep sweep` saves the evidence of many".into(),
            ));
        }
        output::ensure_free_dir(dir, args.force)?;
    }
    let mut verdicts = Vec::new();
    for (index, file) in args.files.clone().iter().enumerate() {
        if let Some(directory) = args.elle.bundle_directory(&args.files, index) {
            (args.bundle, args.force) = (Some(directory), true);
        }
        let unanalysed = |rows: Vec<VerdictRow>| print_unanalysed(&rows, &args);
        let hash = if args.json || args.bundle.is_some() { input::Hash::Needed } else { input::Hash::Unused };
        let give_up = |rows| Ok(Exit::of_all(verdicts.iter().copied().chain(unanalysed(rows)?)));
        match input::try_examine(file, &settings, hash, registry, give_up) {
            Ok(Examination::One(mut examined)) => {
                verdicts.extend(report(&args, &mut examined, None, &settings, registry)?);
                if index + 1 == args.files.len() {
                    // Freeing a large history takes longer than exiting with it.
                    std::mem::forget(examined);
                }
            }
            Ok(Examination::Many(table)) if args.bundle.is_some() => return Err(table.name_one()),
            Ok(Examination::Many(table)) => check_table(&args, &table, &mut verdicts, &settings, registry)?,
            Err(rows) => verdicts.extend(unanalysed(rows)?),
        }
    }
    Ok(Exit::of_all(verdicts))
}

/// Reduces and prints each result, and returns the verdicts. `part` is the history's name in a table of many.
fn report(
    args: &Args,
    examined: &mut Examined,
    part: Option<&str>,
    settings: &Settings,
    registry: &Registry,
) -> Result<Vec<Verdict>, Failure> {
    let mut last_bundle = None;
    for level in 0..examined.analysis.results.len() {
        let is_small = examined.analysis.summary.operations <= MOST_OPERATIONS_REDUCED_UNASKED;
        let reduces = is_small || !args.json || args.explain || args.bundle.is_some();
        let give_up = |row| print_unanalysed(&[row], args).map(|_| Exit::Negative);
        let shrunk = if reduces { input::try_reduce(examined, level, settings, registry, give_up) } else { None };
        let row = labelled(examined.verdict_row(level, shrunk.as_ref()), part);
        last_bundle = print_result(args, examined, level, row, shrunk, last_bundle.as_deref())?.or(last_bundle);
    }
    Ok(examined.analysis.results.iter().map(LevelResult::verdict).collect())
}

fn labelled(mut row: VerdictRow, part: Option<&str>) -> VerdictRow {
    row.labels.extend(part.map(|name| (HISTORY_LABEL.to_owned(), name.to_owned())));
    row
}

/// Checks every history of `table`, and adds their verdicts. There may be thousands, so passes are only counted.
fn check_table(
    args: &Args,
    table: &Table,
    verdicts: &mut Vec<Verdict>,
    settings: &Settings,
    registry: &Registry,
) -> Result<(), Failure> {
    let earlier = verdicts.len();
    for group in table.groups() {
        let give_up = |rows: Vec<VerdictRow>| {
            let left = "the table's later histories were not checked; `histsweep sweep` goes on after such a history";
            output::warn(left);
            Ok(Exit::of_all(verdicts.iter().copied().chain(print_unanalysed(&rows, args)?)))
        };
        for ExaminedPart { name, outcome } in table.examine(group, registry, give_up) {
            let passes =
                |examined: &Examined| examined.analysis.results.iter().all(|it| it.verdict() == Verdict::Consistent);
            match outcome {
                Ok(examined) if passes(&examined) && !args.json => {
                    verdicts.extend(examined.analysis.results.iter().map(LevelResult::verdict));
                }
                Ok(mut examined) => verdicts.extend(report(args, &mut examined, Some(name), settings, registry)?),
                Err(rows) => {
                    let rows: Vec<VerdictRow> = rows.into_iter().map(|row| labelled(row, Some(name))).collect();
                    verdicts.extend(print_unanalysed(&rows, args)?);
                }
            }
        }
    }
    if !args.json {
        let count = |verdict: &Verdict| verdicts[earlier..].iter().filter(|&it| it == verdict).count() as u64;
        let counts: Vec<String> = Verdict::ALL.iter().map(|it| format!("{} {it}", thousands(count(it)))).collect();
        output::print(format_args!("{}: {}", safe(&table.name), counts.join(", ")))?;
    }
    Ok(())
}

fn print_unanalysed(rows: &[VerdictRow], args: &Args) -> Result<Vec<Verdict>, Failure> {
    if args.json {
        for row in rows {
            output::print_json(&JsonLine { row, graph: None, explained: args.explain.then(Explained::default) })?;
        }
    } else if let Some(row) = rows.first() {
        print_verdict(row)?;
    }
    Ok(rows.iter().map(|row| row.verdict).collect())
}

/// Returns where the bundle went, if one was written. `last_bundle` is where that of an earlier level did.
fn print_result(
    args: &Args,
    examined: &Examined,
    index: usize,
    mut row: VerdictRow,
    shrunk: Option<Shrunk>,
    last_bundle: Option<&Path>,
) -> Result<Option<PathBuf>, Failure> {
    if !args.json {
        print_verdict(&row)?;
    }
    let saved = save_bundle(args, examined, index, shrunk.as_ref(), last_bundle);
    if let Ok(Some(dir)) = &saved {
        row.evidence = Some(dir.display().to_string());
    }
    let is_drawn = shrunk.is_some() && (args.explain || !args.json);
    let scene = is_drawn.then(|| examined.scene(index, shrunk.as_ref()));
    if args.json {
        let explained = args.explain.then(|| scene.as_ref().map(Explained::of).unwrap_or_default());
        output::print_json(&JsonLine { row: &row, graph: examined.analysis.results[index].outcome.graph, explained })?;
        return saved;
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
    let Some(case) = examined.case(index, shrunk.map(|shrunk| &shrunk.reduction)) else {
        output::warn("no bundle was written, since only a consistent history or a violation has evidence");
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
    if let Some(source) = row.level_source.as_ref().filter(|_| row.level.is_some()) {
        write!(out, " (level: {source})")?;
    }
    if row.operations > 0 {
        let VerdictRow { operations, failed_operations, pending_operations, processes, keys, .. } = row;
        write!(out, "\n  operations {operations} ({failed_operations} failed, {pending_operations} pending), ")?;
        write!(out, "processes {processes}, ")?;
        if !row.model.as_deref().is_some_and(has_keys_in_values) {
            write!(out, "keys {keys}, ")?;
        }
        write!(out, "in {:.1} ms", row.parse_ms + row.check_ms)?;
    }
    if let Some(strongest) = row.strongest_level.filter(|&strongest| Some(strongest) != row.level) {
        write!(out, "\n  strongest level that holds: {strongest}")?;
    }
    if let Some(assumed) = &row.assumed {
        write!(out, "\n  {}", safe(assumed))?;
    }
    if !message.is_empty() {
        write!(out, "\n  {message}")?;
    }
    writeln!(out)?;
    out.flush()
}
