//! Opens the one history that a command is given.

use std::fs::File;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Exit, Failure, output, watchdog};
use crate::batch::archive::{self, Found, Loaded, Location, Opener, Reading, Run, Unread};
use crate::batch::evidence::Origin;
use crate::batch::examine::{self, Examined, Shrunk};
use crate::batch::pipeline::Settings;
use crate::batch::sweep::Task;
use crate::batch::tables::VerdictRow;
use crate::batch::{advice, machine};
use crate::check::workload::Registry;
use crate::kernel::budget::Budget;
use crate::kernel::verdict::{Reason, Undecided, Verdict};

/// Whether a command shows or saves the file's SHA-256.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hash {
    Needed,
    Unused,
}

/// The history that a path names.
struct Source<'a> {
    path: &'a Path,
    /// How rows and messages name it: as it was given, with the file's name if it was given by its run.
    name: String,
    /// `None` for standard input, a pipe, or a file that is no part of a run or an archive.
    stored: Option<(Found, Location)>,
}

/// Reads the history at `path`, where `-` is standard input.
pub(super) fn read(path: &Path, settings: &Settings) -> Result<Loaded, Failure> {
    let source = Source::find(path, settings).map_err(failure)?;
    source.load(settings, Hash::Unused, &Budget::start(settings.limits)).map_err(failure)
}

/// The result that a command of one level speaks of. A run may claim several levels: then it is the first violated.
pub(super) fn most_telling(examined: &Examined) -> usize {
    let first =
        |verdict| examined.analysis.results.iter().position(|result| result.outcome.conclusion.verdict() == verdict);
    first(Verdict::Violation).or_else(|| first(Verdict::Unknown)).unwrap_or(0)
}

/// Reads and analyses the history at `path`, where `-` is standard input.
pub(super) fn examine(path: &Path, settings: &Settings, hash: Hash, registry: &Registry) -> Result<Examined, Failure> {
    try_examine(path, settings, hash, registry, |rows| Err(failure(rows))).map_err(failure)
}

/// As [`examine`], but a history that could not be analysed gives its rows.
///
/// If a stalled pipe or a model that loops or swells goes past its limits, `give_up` gets such rows and the process exits.
pub(super) fn try_examine(
    path: &Path,
    settings: &Settings,
    hash: Hash,
    registry: &Registry,
    give_up: impl FnOnce(Vec<VerdictRow>) -> Result<Exit, Failure> + Send,
) -> Result<Examined, Vec<VerdictRow>> {
    let source = Source::find(path, settings)?;
    let Run { statement, setup, mut labels, .. } =
        source.stored.as_ref().map(|(found, _)| found.run()).unwrap_or_default();
    let mut settings = settings.clone();
    settings.options.run = statement;
    if let Some((found, _)) = &source.stored {
        labels.extend(found.labels.iter().cloned());
    }
    // A folder that only happens to hold a history.edn is not named after a test.
    if setup.started_at.is_some() || !setup.nodes.is_empty() || labels.len() > 1 {
        settings.origin = Origin::new(&labels, setup);
    }
    let settings = &settings;
    let undecided = |why: Undecided| examine::undecided_rows(&source.name, settings, &why);
    let level_count = &AtomicUsize::new(1);
    let examine = || {
        let budget = Budget::start(settings.limits);
        let loaded = source.load(settings, hash, &budget)?;
        let is_scripted = loaded.history.header.own_script().is_some();
        let analyse = || {
            Examined::new(source.name.clone(), loaded, settings, registry, &budget, |levels| {
                level_count.store(levels.value.len(), Relaxed);
            })
        };
        if is_scripted {
            return Ok(watchdog::on_deep_stacks(settings.limits, rayon::current_num_threads(), analyse));
        }
        Ok(analyse())
    };
    let limits = || machine::for_levels(settings.limits, level_count.load(Relaxed));
    let examined =
        watchdog::watch(limits, |why| give_up(undecided(why)), || panic::catch_unwind(AssertUnwindSafe(examine)));
    let advice = "the checker panicked; report this if the model is a built-in one";
    examined.unwrap_or_else(|_| Err(undecided(Undecided::new(Reason::Crashed, advice))))
}

/// The counterexample of the result numbered `index`, if that is a violation.
///
/// If a script goes past its limits, `give_up` gets the violation's row and the process exits.
pub(super) fn try_reduce(
    examined: &mut Examined,
    index: usize,
    settings: &Settings,
    registry: &Registry,
    give_up: impl FnOnce(VerdictRow) -> Result<Exit, Failure> + Send,
) -> Option<Shrunk> {
    let is_violation = examined.analysis.results[index].verdict() == Verdict::Violation;
    if !is_violation || examined.history.header.own_script().is_none() {
        return examined.reduce(index, settings, registry);
    }
    let row = examined.verdict_row(index, None);
    let give_up = |why: Undecided| {
        give_up(VerdictRow { message: Some(format!("there is no counterexample: {}", advice::message(&why))), ..row })
    };
    // A reduction that uses up its time still has its counterexample to prove.
    let limits = machine::for_levels(settings.limits, 2);
    watchdog::watch_script(limits, give_up, || examined.reduce(index, settings, registry))
}

/// As [`try_reduce`], for a command that has nothing to show without a counterexample.
pub(super) fn reduce(
    examined: &mut Examined,
    index: usize,
    settings: &Settings,
    registry: &Registry,
) -> Option<Shrunk> {
    try_reduce(examined, index, settings, registry, |row| {
        output::warn(format_args!("{} is a violation, but {}", row.path, row.message.unwrap_or_default()));
        Ok(Exit::Negative)
    })
}

impl<'a> Source<'a> {
    fn find(path: &'a Path, settings: &Settings) -> Result<Source<'a>, Vec<VerdictRow>> {
        let given = path.display().to_string();
        let found = if path == "-" { Ok(None) } else { archive::find_one(path, settings.max_decompressed) };
        let Some(found) = found.map_err(|error| examine::error_rows(&given, settings, error))? else {
            return Ok(Source { path, name: given, stored: None });
        };
        let location = Task::locate(&found, &given, settings)?;
        let name = match (path.is_dir(), location == Location::File) {
            (true, false) => given,
            (true, true) => path.join(found.name()).display().to_string(),
            (false, true) => given,
            (false, false) => found.spelled.clone(),
        };
        Ok(Source { path, name, stored: Some((found, location)) })
    }

    fn load(&self, settings: &Settings, hash: Hash, budget: &Budget) -> Result<Loaded, Vec<VerdictRow>> {
        self.try_load(settings, hash, budget).map_err(|unread| examine::unread_rows(&self.name, settings, &unread))
    }

    fn try_load(&self, settings: &Settings, hash: Hash, budget: &Budget) -> Result<Loaded, Unread> {
        let reading = |name, size| Reading {
            hash: hash == Hash::Needed,
            ..settings.reading(name, size, rayon::current_num_threads)
        };
        if let Some((found, location)) = &self.stored {
            let mut opener = Opener::default();
            let stored = opener.open(&found.path, location, || ())?;
            return archive::load(stored, reading(found.name(), found.size), budget);
        }
        if self.path == "-" {
            return archive::load(io::stdin().lock(), reading("-", 0), budget);
        }
        let file = File::open(self.path)?;
        let (name, size) = (self.path.file_name().unwrap_or_default().to_string_lossy(), file.metadata()?.len());
        archive::load(file, reading(&name, size), budget)
    }
}

fn failure(mut rows: Vec<VerdictRow>) -> Failure {
    let row = rows.swap_remove(0);
    let message = row.message.unwrap_or_default();
    if row.verdict == Verdict::Unknown { Failure::Unknown(message) } else { Failure::Error(message) }
}
