//! Tells from the names in a folder whether it is a Jepsen run, and which of its files are histories. The folder may be
//! on disk or inside an archive.

use std::path::Path;

use jiff::Timestamp;

use super::run::{Events, RunFile};
use super::sniff::may_be_history;
use super::stream::{plain_name, strip_suffix};

/// Marks a results directory, and keeps two sweeps out of it.
pub const LOCK_FILE: &str = ".histsweep.lock";

/// Where a results directory keeps its bundles.
pub const EVIDENCE_DIR: &str = "evidence";

/// The names that a run's history may have, the most informative format first.
const HISTORIES: [&str; 7] =
    ["history.edn", "history.jsonl", "history.json", "history.txt", "history.csv", "history.tsv", "history.parquet"];
/// The index of `history.txt` in `HISTORIES`. Jepsen prints that text from the events in the files before it. The names
/// after it are tables.
const TEXT_RANK: usize = 3;

const PACKED: [&str; 12] = [
    ".tar",
    ".tar.gz",
    ".tgz",
    ".tar.zst",
    ".tar.zstd",
    ".tzst",
    ".tar.xz",
    ".txz",
    ".tar.bz2",
    ".tbz2",
    ".tbz",
    ".zip",
];

/// Kinds of archive that histsweep cannot read. Each such file gets an error row, so that it is not skipped silently.
const PACKED_OTHERWISE: [&str; 10] =
    [".7z", ".rar", ".zipx", ".cpio", ".tar.lz4", ".tar.lz", ".tar.lzma", ".tar.lzo", ".tar.br", ".tar.z"];

/// The role of each file in one folder. Files are given by their positions in the folder's listing.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Layout {
    /// Set if the folder is a run directory.
    pub(super) run: Option<RunFiles>,
    /// Files that may be histories, or archives, in their own right.
    pub(super) loose: Vec<usize>,
    /// Files that could be histories by their names, but lie in a run's folder.
    pub(super) enclosed: Vec<usize>,
    /// Files that are neither, and not part of a run.
    pub(super) passed_over: u64,
    /// Whether nothing here or below is a separate history, as in a run's folder or a bundle.
    closed: bool,
    results_directory: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct RunFiles {
    /// Its `history.*`.
    history: Option<usize>,
    history_is_empty: bool,
    /// Its further `history.*`, each of which is a history too unless it has the same operations.
    pub(super) twins: Vec<usize>,
    /// The run's other files, such as `results.edn`: at most one of each kind, sorted by kind.
    pub(super) beside: Vec<(RunFile, usize)>,
}

impl RunFiles {
    /// The file that holds the run's events. That is `history.*` unless it is missing or empty; only then is `events`
    /// called to look into `test.jepsen` and the log.
    pub(super) fn history(&self, events: impl Fn(RunFile, usize) -> Events) -> Option<usize> {
        if self.history.is_some() && !self.history_is_empty {
            return self.history;
        }
        let mut unreadable = None;
        for wanted in RunFile::WITH_EVENTS {
            let Some(&(_, index)) = self.beside.iter().find(|(file, _)| *file == wanted) else { continue };
            match events(wanted, index) {
                Events::Some => return Some(index),
                Events::Unreadable => unreadable = unreadable.or(Some(index)),
                Events::None => {}
            }
        }
        self.history.or(unreadable)
    }
}

impl Layout {
    /// `files` gives each file's name and whether it is empty.
    pub(super) fn of(folder: &Path, files: &[(&str, bool)], has_folders: bool) -> Layout {
        let has = |wanted: &[&str]| files.iter().any(|(name, _)| wanted.contains(&&*plain_name(name)));
        if has(&["manifest.json"]) && has(&["operations.jsonl"]) {
            // A bundle's histories are copies.
            return Layout { closed: true, passed_over: files.len() as u64, ..Layout::default() };
        }
        let ranked = files.iter().enumerate().filter_map(|(index, &(name, is_empty))| {
            // A run that died while saving leaves an empty file beside a whole one.
            Some((is_empty, history_rank(name)?, name, index))
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_unstable();
        let best = ranked.first().copied();
        let (history, history_is_empty) = (best.map(|(.., index)| index), best.is_some_and(|(is_empty, ..)| is_empty));
        let further = ranked.iter().skip(1).filter(|&&(is_empty, rank, ..)| !is_empty && rank != TEXT_RANK);
        let twins = further.map(|&(.., index)| index).collect();
        // Beside a Jepsen history, other files that look like histories are only logs and copies. Other harnesses may
        // put several real histories in one folder.
        let has_jepsens_history = ranked.iter().any(|&(_, rank, ..)| rank <= TEXT_RANK);
        let mut beside: Vec<(RunFile, usize)> =
            (0..files.len()).filter_map(|index| Some((RunFile::named(files[index].0)?, index))).collect();
        beside.sort_by_key(|&(file, index)| (file, files[index].0));
        beside.dedup_by_key(|(file, _)| *file);
        let has_any = |wanted: [RunFile; 2]| beside.iter().any(|(file, _)| wanted.contains(file));
        let foreign: Vec<usize> = (0..files.len()).filter(|&index| !belongs_to_run(files[index].0)).collect();
        let loose: Vec<usize> = foreign.iter().copied().filter(|&index| may_be_history(files[index].0)).collect();

        let is_named_by_time = start_time(&name_of(folder)).is_some();
        let has_results_or_log = has_any([RunFile::Results, RunFile::Log]);
        let has_nothing_else = loose.is_empty() && !has_folders;
        let closed = has_any([RunFile::Container, RunFile::Fressian])
            || (is_named_by_time && (has_jepsens_history || has_results_or_log || has_nothing_else));
        let run = (closed || history.is_some() || (has_results_or_log && has_nothing_else)).then_some(RunFiles {
            history,
            history_is_empty,
            twins,
            beside,
        });
        let considered = if run.is_some() { foreign.len() } else { files.len() };
        let (loose, enclosed) = if closed { (Vec::new(), loose) } else { (loose, Vec::new()) };
        let passed_over = (considered - loose.len()) as u64;
        Layout { run, loose, enclosed, passed_over, closed, results_directory: has(&[LOCK_FILE, "verdicts.parquet"]) }
    }

    /// Whether a folder inside this one is searched.
    pub(super) fn descends_into(&self, name: &str) -> bool {
        let part_of_this =
            (self.run.is_some() && name == "independent") || (self.results_directory && name == EVIDENCE_DIR);
        !(self.closed || part_of_this || name.starts_with('.') || name == "__MACOSX")
    }
}

fn history_rank(name: &str) -> Option<usize> {
    let name = plain_name(name);
    HISTORIES.iter().position(|&known| known == name)
}

/// Whether this is the name that a run's history has.
pub(super) fn is_run_history(name: &str) -> bool {
    history_rank(name).is_some()
}

fn belongs_to_run(name: &str) -> bool {
    is_run_history(name) || RunFile::named(name).is_some()
}

/// Whether a run may have its events in a file of this name.
pub(super) fn may_hold_run_events(name: &str) -> bool {
    is_run_history(name) || RunFile::named(name).is_some_and(|file| RunFile::WITH_EVENTS.contains(&file))
}

/// The run directory of the history at `path`, if it has the name of a run's history.
pub fn run_of(path: &str) -> Option<&str> {
    path.rsplit_once('/').filter(|(_, name)| may_hold_run_events(name)).map(|(folder, _)| folder)
}

/// Whether this is the name of an archive.
pub(super) fn is_packed(name: &str) -> bool {
    strip_suffix(name, &PACKED).is_some() || is_packed_otherwise(name)
}

/// Whether this is the name of an archive of a kind that is not read.
pub(super) fn is_packed_otherwise(name: &str) -> bool {
    strip_suffix(name, &PACKED_OTHERWISE).is_some()
}

/// Whether Jepsen gives this name to a link to a run, which copying may have made a directory.
pub(super) fn is_alias(name: &str) -> bool {
    matches!(name, "latest" | "current")
}

/// A folder's name; an archive counts as a folder of the same name without its suffix.
fn name_of(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    strip_suffix(&name, &PACKED).unwrap_or(&name).to_owned()
}

/// The labels and start time in a run's path, `[<database>/<version>/]<test>/<run>`.
///
/// A folder counts as the version only if its name looks like one. If the run's name is not a start time and there is
/// no version above it, its own name is taken as the test's.
pub(super) fn labels_and_start(run: &Path) -> (Vec<(String, String)>, Option<Timestamp>) {
    let names: Vec<String> = run.ancestors().take(4).map(name_of).collect();
    let started_at = start_time(&names[0]);
    let below_version = names.iter().skip(1).position(|name| is_version(name)) == Some(1);
    let is_own_test = started_at.is_none() && !is_alias(&names[0]) && !below_version;
    let names = names.into_iter().skip(usize::from(!is_own_test));
    let labels = ["test", "version", "database"].into_iter().zip(names);
    let labels = labels.take_while(|(label, name)| !name.is_empty() && (*label != "version" || is_version(name)));
    (labels.map(|(label, name)| (label.into(), name)).collect(), started_at)
}

/// Whether `name` begins as `3.5` or `v12.3` do.
fn is_version(name: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let parts = name.strip_prefix('v').unwrap_or(name).split_once('.');
    parts.is_some_and(|(major, rest)| !major.is_empty() && major.chars().all(is_digit) && rest.starts_with(is_digit))
}

/// Parses `20220411T190128.000+0300` and its like. A time with no zone is taken as UTC.
pub(super) fn start_time(name: &str) -> Option<Timestamp> {
    if !name.starts_with(|first: char| first.is_ascii_digit()) || !name.contains('T') {
        return None;
    }
    name.parse().or_else(|_| format!("{name}Z").parse()).ok()
}
