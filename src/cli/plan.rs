//! `histsweep plan`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rayon::prelude::*;
use serde::Serialize;

use super::options::AnalysisArgs;
use super::output::{self, safe};
use super::selection::SelectionArgs;
use super::{Exit, Failure, watchdog};
use crate::batch::advice;
use crate::batch::archive::{Found, Loaded, LoadedTable, Opener};
use crate::batch::examine::unread_rows;
use crate::batch::machine;
use crate::batch::pipeline::{Pipeline, Resolved, Settings};
use crate::batch::sweep::{Fetched, SweepError, Task};
use crate::batch::tables::VerdictRow;
use crate::check::analysis::Posed;
use crate::check::format::Format;
use crate::check::outcome::Conclusion;
use crate::check::script::Scripting;
use crate::check::words::counted;
use crate::check::workload::{Question, Registry, Source};
use crate::kernel::budget::Limits;
use crate::kernel::history::{History, Level};
use crate::kernel::value::Syntax;
use crate::kernel::verdict::{Setting, Verdict};

/// Show what a sweep would check, as which model and level, with which labels, and why
///
/// Each history is read, since its operations tell its model, but none is checked and nothing is written. Files that
/// are passed over are listed with the reason, unless their names rule them out.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep plan store/ --label '(?<version>[^/]+)/[^/]+/[^/]+/history'
  histsweep plan --pipeline pipelines/nightly.toml --json")]
pub(super) struct Args {
    /// Print one JSON object for each history
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

/// The action for a file that is no history.
const PASS_OVER: &str = "pass-over";

/// The action for a history that a filter or rule leaves out.
const SKIP: &str = "skip";

/// What would become of one history or file.
#[derive(Default, Serialize)]
struct Entry {
    path: String,
    /// `check`, `skip`, `pass-over`, or the verdict that it gets without a check.
    action: &'static str,
    format: Option<Format>,
    model: Option<String>,
    levels: Vec<Level>,
    /// Claimed levels that this program lacks.
    lacking_levels: Vec<String>,
    /// Whether it is enough for one of the levels to hold.
    any_level_suffices: bool,
    /// Where the model, level, initial value and policy for pending operations each came from, such as an option.
    sources: BTreeMap<Setting, Source>,
    /// Why it has that model, or why it would not be checked.
    why: String,
    /// The pipeline file's rules that match it, counting from 1.
    rules: Vec<usize>,
    initial: Option<String>,
    labels: BTreeMap<String, String>,
    started_at: Option<jiff::Timestamp>,
    expected: Option<Verdict>,
    /// What could not be understood in the files of its run.
    lost: Vec<String>,
}

impl Entry {
    /// The entry of a history or file that a sweep would skip or pass over.
    fn left_out(found: &Found, action: &'static str, why: &str) -> Entry {
        Entry { path: found.path.clone(), action, why: why.to_owned(), ..Entry::default() }
    }

    /// Fills in the model, levels and initial value that the history would be checked with.
    fn with_question(self, question: Question, history: &History) -> Self {
        let Question { workload, why, levels, initial, pending, .. } = question;
        let sources = [
            (Setting::Model, workload.source),
            (Setting::Level, levels.source),
            (Setting::Initial, initial.as_ref().map_or(Source::Assumed, |initial| initial.source)),
            (Setting::Pending, pending.source),
        ];
        Entry {
            action: "check",
            model: Some(workload.value.name().to_owned()),
            levels: levels.value.known,
            lacking_levels: levels.value.lacking,
            any_level_suffices: levels.value.any_suffices,
            sources: sources.into(),
            why,
            initial: initial.map(|initial| history.values.print(initial.value, Syntax::Json).to_string()),
            ..self
        }
    }
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit, Failure> {
    let pipeline = args.selection.pipeline(&args.analysis, registry)?;
    let selection = pipeline.select(pipeline.out.as_deref()).map_err(SweepError::from)?;
    let base = machine::default_settings(args.analysis.jobs());
    let mut taken: Vec<&Found> = selection.taken.iter().collect();
    taken.sort_by_key(|found| found.location());
    let planner = Planner { pipeline: &pipeline, base: &base, registry };
    let plan = |opener: &mut Opener, found| planner.entries(found, opener);
    let mut entries: Vec<Entry> = taken.into_par_iter().map_init(Opener::default, plan).flatten().collect();
    entries.extend(selection.skipped.iter().map(|(found, why)| Entry::left_out(found, SKIP, why)));
    let count = |action| entries.iter().filter(|entry| entry.action == action).count() as u64;
    let (skipped, passed_over) = (count(SKIP), selection.passed_over + count(PASS_OVER));
    let histories = entries.len() as u64 - skipped - count(PASS_OVER);
    entries.extend(selection.others.iter().map(|other| Entry::left_out(&other.found, PASS_OVER, other.why)));
    entries.sort_by(|a, b| a.path.cmp(&b.path));

    let mut out = output::stdout();
    for entry in &entries {
        match args.json {
            true => writeln!(out, "{}", output::safe_json(&serde_json::to_string(entry).map_err(io::Error::from)?))?,
            false => print(entry, &mut out)?,
        }
    }
    if !args.json {
        let (histories, files) = (counted(histories, "history"), counted(passed_over, "other file"));
        write!(out, "{histories} to sweep, {skipped} skipped")?;
        if pipeline.shard.is_some() {
            write!(out, ", {} in other shards", selection.elsewhere.len())?;
        }
        writeln!(out, "; {files} passed over")?;
    }
    out.flush()?;
    selection.warnings.iter().for_each(output::warn);
    if histories == 0 && selection.elsewhere.is_empty() {
        return Err(Failure::Error(
            "no history was found; check the paths and any patterns that leave some out".into(),
        ));
    }
    Ok(Exit::Success)
}

struct Planner<'a> {
    pipeline: &'a Pipeline,
    /// The defaults of this machine.
    base: &'a Settings,
    registry: &'a Registry,
}

impl Planner<'_> {
    /// The entry of a file, or one for each of its histories.
    fn entries(&self, found: &Found, opener: &mut Opener) -> Vec<Entry> {
        let resolved = self.pipeline.resolve(found, self.base);
        let task = Task::new(found, resolved.settings.clone());
        let fetch = || task.map(|task| task.fetch(opener, 1, self.registry, &|| ()));
        let give_up = |why| watchdog::undecided(&format!("{}: in its adapter", found.path), &why);
        let limits = || for_all_threads(resolved.settings.limits);
        let fetched =
            if resolved.settings.adapter.is_some() { watchdog::watch(limits, give_up, fetch) } else { fetch() };
        let read = match fetched {
            Ok(Fetched::Foreign(why)) => return vec![Entry::left_out(found, PASS_OVER, why)],
            Ok(Fetched::Table(table)) => return self.entries_of_table(found, &table),
            Ok(Fetched::Loaded(loaded, _)) => Ok(loaded),
            Ok(Fetched::Failed { rows, .. }) | Err(rows) => Err(rows),
        };
        vec![self.entry(found, resolved, read)]
    }

    fn entries_of_table(&self, found: &Found, table: &LoadedTable) -> Vec<Entry> {
        let entry = |(number, name): (usize, &String)| {
            let part = found.part(name);
            if let Some(why) = self.pipeline.reason_to_skip(&part) {
                return Entry::left_out(&part, SKIP, &why);
            }
            let resolved = self.pipeline.resolve(&part, self.base);
            let read = table.load(number, resolved.settings.script.as_ref());
            let read = read.map_err(|unread| unread_rows(&part.path, &resolved.settings, &unread));
            self.entry(&part, resolved, read)
        };
        table.divided.names().par_iter().enumerate().map(entry).collect()
    }

    /// The entry of one history. `read` is the history, or the `unknown` or `error` rows that a sweep would write if it
    /// could not be read.
    fn entry(&self, found: &Found, resolved: Resolved, read: Result<Loaded, Vec<VerdictRow>>) -> Entry {
        let Resolved { settings, context, rules, lost } = resolved;
        let entry = Entry {
            path: found.path.clone(),
            rules: rules.iter().map(|rule| rule + 1).collect(),
            initial: settings.options.initial.clone(),
            labels: context.labels.into_iter().collect(),
            started_at: context.started_at,
            expected: context.expected,
            lost,
            ..Entry::default()
        };
        let (verdict, reason, message) = match read {
            Ok(loaded) => {
                let Posed { history, question, .. } = self.pose(found, loaded.history, &settings);
                match question {
                    Ok(question) => {
                        return Entry { format: Some(loaded.format), ..entry.with_question(question, &history) };
                    }
                    Err(Conclusion::Unknown(undecided)) => {
                        (Verdict::Unknown, Some(undecided.reason), advice::message(&undecided))
                    }
                    Err(Conclusion::Error(malformed)) => (Verdict::Error, None, malformed.to_string()),
                    Err(decided) => (decided.verdict(), None, String::new()),
                }
            }
            Err(mut rows) => {
                let row = rows.swap_remove(0);
                (row.verdict, row.reason, row.message.unwrap_or_default())
            }
        };
        let why = reason.map_or(message.clone(), |reason| format!("{reason}; {message}"));
        Entry { action: verdict.name(), why, ..entry }
    }

    /// Chooses the model and levels. For a script that runs the user's code, so it is done under the watchdog.
    fn pose(&self, found: &Found, history: History, Settings { options, limits, .. }: &Settings) -> Posed {
        let is_scripted = history.header.own_script().is_some();
        let pose =
            || Scripting::of(&history.header, options, *limits, self.registry).pose(history, options, self.registry);
        if !is_scripted {
            return pose();
        }
        let give_up = |why| watchdog::undecided(&format!("{}: in its script", found.path), &why);
        watchdog::watch_script(for_all_threads(*limits), give_up, pose)
    }
}

/// Multiplies the memory limit of one history by the number of threads. The watchdog measures the whole process, in
/// which each thread holds a history.
fn for_all_threads(limits: Limits) -> Limits {
    Limits { max_memory: limits.max_memory.saturating_mul(rayon::current_num_threads() as u64), ..limits }
}

fn print(entry: &Entry, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{}", safe(&entry.path))?;
    write!(out, "  {}", entry.action)?;
    if let Some((format, model)) = entry.format.zip(entry.model.as_ref()) {
        let levels: Vec<_> = entry.levels.iter().map(|level| level.name()).collect();
        let between = if entry.any_level_suffices { " or " } else { ", " };
        write!(out, " {format} as {}, {}", safe(model), levels.join(between))?;
    }
    writeln!(out, ": {}", safe(&entry.why))?;
    let labels = entry.labels.iter().map(|(name, value)| format!("{name}={value:?}"));
    let details = [
        ("sources", Some(joined(entry.sources.iter().map(|(part, source)| format!("{part}={source}"))))),
        ("lacking levels", Some(joined(&entry.lacking_levels))),
        ("rules", Some(joined(&entry.rules))),
        ("initial", entry.initial.clone()),
        ("expected", entry.expected.map(|verdict| verdict.to_string())),
        ("labels", Some(joined(labels))),
        ("lost", Some(entry.lost.join("; "))),
        ("started", entry.started_at.map(|time| time.to_string())),
    ];
    for (name, text) in details.iter().filter_map(|(name, text)| Some((name, text.as_ref()?))) {
        if !text.is_empty() {
            writeln!(out, "  {name}: {}", safe(text))?;
        }
    }
    Ok(())
}

fn joined(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
