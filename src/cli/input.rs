//! Opens the history that a command is given, or each of those in a table or a run.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Exit, Failure, output, watchdog};
use crate::batch::archive::{self, Found, Loaded, LoadedTable, Location, Opener, Reading, Run, Stored, Unread};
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
    /// Whether `name` is that of one history in the table at `path`, as `seeds.csv#17` is.
    is_part: bool,
}

/// What came of a path.
#[expect(clippy::large_enum_variant, reason = "none is stored")]
pub(super) enum Examination {
    One(Examined),
    /// The histories of a table, which are yet to be analysed.
    Many(Table),
}

/// A table of many histories, and how to check them.
pub(super) struct Table {
    pub name: String,
    loaded: LoadedTable,
    settings: Settings,
}

/// How many histories of a table each thread analyses before their results are handed on.
const HISTORIES_AT_ONCE: usize = 64;

/// Reads the history at `path`, where `-` is standard input.
pub(super) fn read(path: &Path, settings: &Settings) -> Result<Loaded, Failure> {
    let source = Source::find(path, settings).map_err(failure)?;
    match source.load_alone(settings).map_err(failure)? {
        Stored::One(loaded) => Ok(loaded),
        Stored::Many(table) => Err(name_one(&source.name, &table)),
    }
}

/// The failure of a command that takes one history, and was given a table of many.
fn name_one(name: &str, table: &LoadedTable) -> Failure {
    let names = table.divided.names();
    let example = archive::part_path(name, &names[0]);
    Failure::Usage(format!(
        "{name} holds {} histories; name one, as in {example}, or use `histsweep sweep`",
        names.len()
    ))
}

/// `path`, and if that is a run directory, its further history files that differ from the first.
pub(super) fn with_other_histories(path: &Path, settings: &Settings, registry: &Registry) -> Vec<PathBuf> {
    let load = |path: &Path| Source::find(path, settings)?.load_alone(settings);
    let mut paths = vec![path.to_owned()];
    for other in archive::other_histories_in(path).into_iter().map(|name| path.join(name)) {
        let is_history = match (load(path), load(&other)) {
            (Ok(first), Ok(second)) => !archive::are_copies(&first, &second, registry),
            (Err(_), Ok(_)) => true,
            (_, Err(_)) => {
                let name = other.file_name().unwrap_or_default().to_string_lossy();
                archive::why_file_is_no_history(&other, &name, &settings.columns).is_none()
            }
        };
        paths.extend(is_history.then_some(other));
    }
    paths
}

/// The index of the result to show, for a command that shows only one level. If the run claims several, it is the first
/// violation, or else the first `unknown`.
pub(super) fn most_telling(examined: &Examined) -> usize {
    let first =
        |verdict| examined.analysis.results.iter().position(|result| result.outcome.conclusion.verdict() == verdict);
    first(Verdict::Violation).or_else(|| first(Verdict::Unknown)).unwrap_or(0)
}

/// Reads and analyses the history at `path`, where `-` is standard input.
pub(super) fn examine(path: &Path, settings: &Settings, hash: Hash, registry: &Registry) -> Result<Examined, Failure> {
    match try_examine(path, settings, hash, registry, |rows| Err(failure(rows))).map_err(failure)? {
        Examination::One(examined) => Ok(examined),
        Examination::Many(table) => Err(table.name_one()),
    }
}

/// As [`examine`], but a history that could not be analysed gives its verdict rows as the error.
///
/// If the watchdog finds the time or memory limit exceeded, as with a stalled pipe or a script that loops, `give_up`
/// gets `unknown` rows and the process exits.
pub(super) fn try_examine(
    path: &Path,
    settings: &Settings,
    hash: Hash,
    registry: &Registry,
    give_up: impl FnOnce(Vec<VerdictRow>) -> Result<Exit, Failure> + Send,
) -> Result<Examination, Vec<VerdictRow>> {
    let source = Source::find(path, settings)?;
    let Run { statement, setup, mut labels, .. } =
        source.stored.as_ref().map(|(found, _)| found.run()).unwrap_or_default();
    let mut settings = settings.clone();
    settings.options.run = statement;
    if let Some((found, _)) = &source.stored {
        labels.extend(found.labels.iter().cloned());
    }
    // Record an origin only if there are signs of a real run. A folder that merely holds a history.edn is not named
    // after a test.
    if setup.started_at.is_some() || !setup.nodes.is_empty() || labels.len() > 1 {
        settings.origin = Origin::new(&labels, setup);
    }
    examine_loaded(&source.name, &settings, registry, give_up, |budget| source.load(&settings, hash, budget))
}

/// Analyses what `load` gives, under the watchdog.
fn examine_loaded(
    name: &str,
    settings: &Settings,
    registry: &Registry,
    give_up: impl FnOnce(Vec<VerdictRow>) -> Result<Exit, Failure> + Send,
    load: impl FnOnce(&Budget) -> Result<Stored, Vec<VerdictRow>>,
) -> Result<Examination, Vec<VerdictRow>> {
    let undecided = |why: Undecided| examine::undecided_rows(name, settings, &why);
    let level_count = &AtomicUsize::new(1);
    let examine = || {
        let budget = Budget::start(settings.limits);
        let loaded = match load(&budget)? {
            Stored::One(loaded) => loaded,
            Stored::Many(loaded) => {
                return Ok(Examination::Many(Table { name: name.to_owned(), loaded, settings: settings.clone() }));
            }
        };
        let is_scripted = loaded.history.header.own_script().is_some();
        let analyse = || {
            Examined::new(name.to_owned(), loaded, settings, registry, &budget, |levels| {
                level_count.store(levels.value.len(), Relaxed);
            })
        };
        if is_scripted {
            return Ok(Examination::One(watchdog::on_deep_stacks(
                settings.limits,
                rayon::current_num_threads(),
                analyse,
            )));
        }
        Ok(Examination::One(analyse()))
    };
    let limits = || machine::for_levels(settings.limits, level_count.load(Relaxed));
    let examined =
        watchdog::watch(limits, |why| give_up(undecided(why)), || panic::catch_unwind(AssertUnwindSafe(examine)));
    let advice = "the checker panicked; report this if the model is a built-in one";
    examined.unwrap_or_else(|_| Err(undecided(Undecided::new(Reason::Crashed, advice))))
}

/// One history of a table: its name there, and its analysis or else its rows.
pub(super) struct ExaminedPart<'a> {
    pub name: &'a str,
    pub outcome: Result<Examined, Vec<VerdictRow>>,
}

impl Table {
    pub fn name_one(&self) -> Failure {
        name_one(&self.name, &self.loaded)
    }

    /// The numbers of its histories, in groups that keep every core busy.
    pub fn groups(&self) -> impl Iterator<Item = Range<usize>> {
        let (count, size) = (self.loaded.divided.names().len(), HISTORIES_AT_ONCE * rayon::current_num_threads());
        (0..count).step_by(size).map(move |start| start..count.min(start + size))
    }

    /// Analyses the histories of `group` on every core. `give_up` is as in [`try_examine`].
    pub fn examine(
        &self,
        group: Range<usize>,
        registry: &Registry,
        give_up: impl Fn(Vec<VerdictRow>) -> Result<Exit, Failure> + Sync,
    ) -> Vec<ExaminedPart<'_>> {
        let examine = |number: usize| {
            let name = &self.loaded.divided.names()[number];
            let path = archive::part_path(&self.name, name);
            let load = |_: &Budget| load_part(&self.loaded, number, &path, &self.settings);
            let outcome = examine_loaded(&path, &self.settings, registry, &give_up, load).map(|it| match it {
                Examination::One(examined) => examined,
                Examination::Many(_) => unreachable!("a part is one history"),
            });
            (number, ExaminedPart { name, outcome })
        };
        // Use plain threads. A rayon thread that waits would steal another history, and that time would count against
        // the first one's limit.
        let next = AtomicUsize::new(group.start);
        let take = || Some(next.fetch_add(1, Relaxed)).filter(|number| group.contains(number));
        let mut parts: Vec<_> = std::thread::scope(|scope| {
            let work = || std::iter::from_fn(take).map(examine).collect::<Vec<_>>();
            let threads: Vec<_> = (0..rayon::current_num_threads()).map(|_| scope.spawn(work)).collect();
            threads.into_iter().flat_map(|thread| thread.join().expect("panics are caught")).collect()
        });
        parts.sort_by_key(|&(number, _)| number);
        parts.into_iter().map(|(_, part)| part).collect()
    }
}

fn load_part(table: &LoadedTable, number: usize, path: &str, settings: &Settings) -> Result<Stored, Vec<VerdictRow>> {
    let loaded = table.load(number, settings.script.as_ref());
    loaded.map(Stored::One).map_err(|unread| examine::unread_rows(path, settings, &unread))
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
    // Allow twice the time: a reduction that uses up its own limit still has to prove its counterexample.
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
        Source::find_file(path, settings).or_else(|rows| {
            let Some((given, table)) = path.to_str().and_then(|given| Some((given, archive::table_of(given)?))) else {
                return Err(rows);
            };
            let table = Source::find_file(Path::new(table), settings).map_err(|_| rows)?;
            Ok(Source { name: given.to_owned(), is_part: true, ..table })
        })
    }

    fn find_file(path: &'a Path, settings: &Settings) -> Result<Source<'a>, Vec<VerdictRow>> {
        let given = path.display().to_string();
        let found = if path == "-" { Ok(None) } else { archive::find_one(path, settings.max_decompressed) };
        let Some(found) = found.map_err(|error| examine::error_rows(&given, settings, error))? else {
            return Ok(Source { path, name: given, stored: None, is_part: false });
        };
        let location = Task::locate(&found, &given, settings)?;
        let name = match (path.is_dir(), location == Location::File) {
            (true, false) => given,
            (true, true) => path.join(found.name()).display().to_string(),
            (false, true) => given,
            (false, false) => found.spelled.clone(),
        };
        Ok(Source { path, name, stored: Some((found, location)), is_part: false })
    }

    /// Reads the history for a command that does not go on to analyse it. An adapter is a script, so it still runs
    /// under the watchdog.
    fn load_alone(&self, settings: &Settings) -> Result<Stored, Vec<VerdictRow>> {
        let load = || self.load(settings, Hash::Unused, &Budget::start(settings.limits));
        if settings.adapter.is_none() {
            return load();
        }
        watchdog::watch(
            || settings.limits,
            |why| watchdog::undecided(&format!("cannot adapt {}", self.name), &why),
            load,
        )
    }

    fn load(&self, settings: &Settings, hash: Hash, budget: &Budget) -> Result<Stored, Vec<VerdictRow>> {
        let stored = self.try_load(settings, hash, budget);
        let stored = stored.map_err(|unread| examine::unread_rows(&self.name, settings, &unread))?;
        let Some(table) = archive::table_of(&self.name).filter(|_| self.is_part) else { return Ok(stored) };
        let Stored::Many(loaded) = stored else {
            return Err(examine::error_rows(&self.name, settings, format!("{table} holds only one history")));
        };
        let names = loaded.divided.names();
        match names.iter().position(|name| archive::part_path(table, name) == self.name) {
            Some(number) => load_part(&loaded, number, &self.name, settings),
            None => {
                let cause =
                    format!("the table has no such history; its first is {}", archive::part_path(table, &names[0]));
                Err(examine::error_rows(&self.name, settings, cause))
            }
        }
    }

    fn try_load(&self, settings: &Settings, hash: Hash, budget: &Budget) -> Result<Stored, Unread> {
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
