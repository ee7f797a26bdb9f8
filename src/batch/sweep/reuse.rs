//! Plans a sweep: compares the histories that were found with the rows that the results directory already has.
//!
//! A history keeps its rows if its bytes and its options are unchanged, even if its archive has moved. Otherwise it is
//! checked again. `untaken` says what becomes of the rows of a history that this sweep does not take.
//!
//! A table of many histories has no rows of its own, so every sweep reads it. Its histories are planned after that.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::SweepError;
use super::earlier::{self, Earlier};
use super::fetch::Task;
use super::record::{Checked, Record};
use super::revision::{Fate, Revision, Revisions};
use super::tally::{Brief, Counted, Sighting, Tally};
use super::tickets::Tickets;
use super::untaken::{is_among, is_in_table_of, not_found, not_taken, takes, was_deleted};
use crate::batch::archive::{self, Content, Found, Location, Opener};
use crate::batch::pipeline::{Context, Evidence, Pipeline, Resolved, Selection, Settings, Spellings};
use crate::batch::tables::SourceRow;
use crate::batch::tables::identity::{Directory, Place, RunMark};
use crate::kernel::verdict::Verdict;

/// How many sweeps in a row try to make a history's evidence. One failure may be chance, as when the worker is killed
/// from outside. But evidence that always runs out of budget should not cost that much every night.
const EVIDENCE_ATTEMPTS: u64 = 3;

/// Which rows of an earlier sweep are kept, if their histories and options have not changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reuse {
    /// All of them.
    #[default]
    All,
    /// All but the unknown ones, and those whose evidence is not complete.
    Decided,
    /// None.
    Nothing,
}

/// A hash of everything but the history that a verdict and its evidence depend on. The budget is left out: it decides
/// whether there is a verdict, and never which.
pub(super) fn fingerprint(settings: &Settings) -> String {
    let Settings { format, columns, adapter, script, options, hosts, origin: _, limits: _, max_decompressed: _ } =
        settings;
    // Hashed, since it is stored for every history and what a run states can be long.
    let question =
        postcard::to_stdvec(&(format, columns, adapter, script, options, hosts)).expect("options are plain data");
    format!("{} {:016x}", crate::VERSION, archive::digest(&[&question]))
}

/// See [`Context::basis`].
fn basis(found: &Found, by_path: &Resolved) -> Option<u64> {
    // A history in a table, or a run's further history file, has no basis: its stamp does not cover every file that its
    // rows depend on.
    if found.is_part || found.original.is_some() {
        return None;
    }
    let stamp = found.stamp.filter(|_| archive::run_of(&found.history_path()).is_some())?;
    let context = postcard::to_stdvec(&by_path.context).expect("a context is plain data");
    Some(archive::digest(&[&stamp.to_le_bytes(), fingerprint(&by_path.settings).as_bytes(), &context]))
}

/// A history that needs checking.
#[derive(Clone)]
pub(super) struct Check<'a> {
    pub(super) found: &'a Found,
    pub(super) task: Task,
    /// The [`fingerprint`] of its settings.
    options: String,
    context: Context,
    /// How many sweeps in a row have lost their worker while it made this history's evidence.
    pub(super) cut_short: u64,
    tickets: &'a Tickets<'a>,
}

impl Check<'_> {
    /// The record of the finished check. If the rows are not `lasting`, it gets no fingerprint, so the next sweep
    /// checks the history again.
    pub(super) fn record(&self, rows: Checked, evidence: Evidence, lasting: bool) -> Record {
        let options = if lasting { self.options.clone() } else { String::new() };
        record(self.found, &self.context, self.tickets, SourceRow { options, evidence, ..source(self.found) }, rows)
    }
}

fn source(found: &Found) -> SourceRow {
    let relative = Some(relative(found).into());
    SourceRow { path: found.path.clone(), relative, stamp: found.stamp, ..SourceRow::default() }
}

/// The part of `found.path` below its input. For a run with no history, that is the path of its folder.
pub(super) fn relative(found: &Found) -> &str {
    match found.relative().rsplit_once('/') {
        Some((folder, _)) if found.content == Content::DeadRun => folder,
        _ => found.relative(),
    }
}

fn record(found: &Found, context: &Context, tickets: &Tickets, source: SourceRow, rows: Checked) -> Record {
    let mut record = Record { source, rows };
    record.label(context, found.recorded_verdict());
    tickets.mark(&mut record.rows, Spellings::of(found));
    record
}

/// The run's folder, if `found` is a run with no events or one that is read from its log.
fn run_without_history_file(found: &Found) -> Option<&str> {
    match found.content {
        Content::DeadRun => Some(&found.path),
        _ => archive::run_of(&found.path).filter(|_| found.is_stand_in()),
    }
}

fn version(context: &Context) -> Option<&str> {
    context.labels.iter().find(|(name, _)| name == "version").map(|(_, value)| &**value)
}

/// What a sweep has to do.
pub(super) struct Work<'a> {
    pub(super) checks: Vec<Check<'a>>,
    /// Records that need no check, because there is nothing to read: a run with no history, or an unreadable file.
    pub(super) ready: Vec<Record>,
    pub(super) reused: u64,
    /// Of the rows that are reused.
    pub(super) tally: Tally,
    /// The paths whose rows are dropped because their files have gone.
    pub(super) deleted: Vec<String>,
    /// Whether some rows are those of histories in a table that is read in this sweep, and wait for [`Planner::plan_parts`].
    pub(super) has_rows_of_parts: bool,
    pub(super) revisions: Revisions<'a>,
}

enum Decision<'a, 'e> {
    Check(Box<Check<'a>>),
    Ready(Box<Record>),
    /// Keeps earlier rows, which may be under another path. There are details only if the rows change or have findings.
    Reuse(&'e Earlier, Option<Box<Reused<'a>>>),
}

struct Reused<'a> {
    revision: Revision<'a>,
    /// With the tickets that this sweep's known bugs give them.
    findings: Vec<Sighting>,
    is_changed: bool,
}

pub(super) struct Planner<'a> {
    pub(super) pipeline: &'a Pipeline,
    pub(super) tickets: &'a Tickets<'a>,
    pub(super) base: Settings,
    pub(super) reuse: Reuse,
    pub(super) prune: bool,
    /// Whether other shards of this split are swept into the same directory. If not, rows that belong to them are left
    /// from another split, and out of date.
    pub(super) holds_other_shards: bool,
}

impl<'a> Planner<'a> {
    pub(super) fn plan(&self, selection: &'a Selection, dir: &Path) -> Result<Work<'a>, SweepError> {
        let all = earlier::load(dir)?;
        let mut work = Work::new(Tally::default(), Revisions::new(self.tickets));
        let (of_parts, not_taken): (Vec<_>, Vec<_>) =
            not_taken(&all, selection).into_iter().partition(|earlier| is_in_table_of(earlier, selection));
        work.has_rows_of_parts = !of_parts.is_empty();
        let not_found = not_found(&not_taken, selection);
        let deleted = self.drop_stale(&not_found, selection, &mut work.revisions);
        // If a run's history file was deleted but its rows stay, do not count the run again by its log or its folder.
        let staying = not_found.iter().map(|it| &*it.source.path).filter(|path| !work.revisions.drops(path));
        let runs_with_rows: HashSet<&str> = staying.filter_map(archive::run_of).collect();
        let is_remnant = |found| run_without_history_file(found).is_some_and(|run| runs_with_rows.contains(run));
        let taken: Vec<&Found> = selection.taken.iter().filter(|found| !is_remnant(found)).collect();
        self.decide_all(&taken, &all, &not_found, &mut work);

        let tables: HashSet<&str> = of_parts.iter().filter_map(|it| archive::table_of(&it.source.path)).collect();
        for check in work.checks.iter_mut().filter(|check| tables.contains(&*check.found.path)) {
            check.task.doubtful = false;
        }
        let of_other_shards: HashSet<&str> = selection.elsewhere.iter().map(String::as_str).collect();
        for earlier in not_taken {
            let is_of_other_shard = self.holds_other_shards && is_among(&earlier.source.path, &of_other_shards);
            let is_absent = earlier.source.absent || !is_of_other_shard;
            self.leave(earlier, is_absent, &mut work.revisions);
        }
        work.deleted = deleted.into_iter().map(str::to_owned).collect();
        Ok(work)
    }

    /// Goes on with `parts`, the histories that the tables among `files` turned out to hold.
    pub(super) fn plan_parts(
        &self,
        parts: &'a Selection,
        files: &Selection,
        mut work: Work<'a>,
        dir: &Path,
    ) -> Result<Work<'a>, SweepError> {
        let all = earlier::load(dir)?;
        let skipped: HashSet<&str> = parts.skipped.iter().map(|(part, _)| &*part.path).collect();
        // Drop any rows under a table's own path. They date from when it held one history, or could not be read.
        let paths = parts.taken.iter().map(|part| &*part.path).chain(skipped.iter().copied());
        for table in paths.filter_map(archive::table_of).collect::<HashSet<_>>() {
            if earlier::position(&all, table).is_some() {
                work.revisions.add(table, Fate::Dropped);
            }
        }
        let mut elsewhere = Vec::new();
        for earlier in not_taken(&all, parts).into_iter().filter(|it| archive::table_of(&it.source.path).is_some()) {
            let path = &*earlier.source.path;
            if skipped.contains(path) {
                self.leave(earlier, true, &mut work.revisions);
            } else if takes(files, path) {
                // It is a file with `#` in its name.
            } else if is_in_table_of(earlier, files) {
                work.revisions.add(path, Fate::Dropped);
            } else {
                elsewhere.push(earlier);
            }
        }
        self.decide_all(&parts.taken.iter().collect::<Vec<_>>(), &all, &not_found(&elsewhere, files), &mut work);
        Ok(work)
    }

    /// Keeps the rows of a history that this sweep does not take.
    fn leave(&self, earlier: &Earlier, is_absent: bool, revisions: &mut Revisions) {
        if is_absent != earlier.source.absent || self.tickets_change(earlier) {
            revisions.add(&earlier.source.path, Fate::NotTaken { is_absent });
        }
    }

    /// Adds to `work` what becomes of each of `taken`. The rows of `not_found` may be theirs from before a move.
    fn decide_all(&self, taken: &[&'a Found], all: &[Earlier], not_found: &[&Earlier], work: &mut Work<'a>) {
        let by_relative_path = by_relative_path(not_found, taken);
        let decisions: Vec<_> = taken
            .par_iter()
            .enumerate()
            .map(|(number, &found)| {
                let own = earlier::position(all, &found.path).map(|own| &all[own]);
                let same_relative_path = by_relative_path.get(&number).map_or(&[][..], Vec::as_slice);
                let mut by_path = self.pipeline.resolve_by_path(found, &self.base);
                by_path.context.basis = basis(found, &by_path);
                if let Some(own) = own
                    && same_relative_path.is_empty()
                    && self.is_reusable_unread(own, &by_path.context)
                {
                    return (found, Decision::Reuse(own, None), Vec::new());
                }
                let resolved = by_path.with_run(found.run());
                let moved_from = possible_origins(found, &resolved.context, same_relative_path);
                (found, self.decide(found, resolved, own, &moved_from), moved_from)
            })
            .collect();
        work.checks.reserve_exact(decisions.iter().filter(|(_, it, _)| matches!(it, Decision::Check(_))).count());
        for (found, decision, moved_from) in decisions {
            work.revisions.suspect(&found.path, &moved_from);
            match decision {
                Decision::Check(check) => {
                    // Drop the old rows of a run's further history file. It gets new ones from the check, unless it has
                    // become a copy of the run's first file.
                    if found.original.is_some() && earlier::position(all, &found.path).is_some() {
                        work.revisions.add(&found.path, Fate::Dropped);
                    }
                    work.checks.push(*check);
                }
                Decision::Ready(record) => work.ready.push(*record),
                Decision::Reuse(earlier, details) => work.reuse(found, earlier, details),
            }
        }
    }

    /// Whether a history's rows can be kept without opening any file of its run. This is the fast path of a repeated
    /// sweep.
    fn is_reusable_unread(&self, own: &Earlier, context: &Context) -> bool {
        let is_unchanged = context.basis.is_some() && context.basis == own.source.basis && !own.source.absent;
        // A history with findings needs those files after all: the summary shows its version, which may come from them.
        is_unchanged && !own.source.options.is_empty() && own.findings.is_empty() && self.is_reusable(own)
    }

    /// Reuses the first of `own` and `moved_from` that has the same bytes and options, or else plans a check. `own` is
    /// the history that had this path.
    fn decide<'e>(
        &self,
        found: &'a Found,
        Resolved { settings, context, .. }: Resolved,
        own: Option<&'e Earlier>,
        moved_from: &[&'e Earlier],
    ) -> Decision<'a, 'e> {
        let mut options = fingerprint(&settings);
        if let Some(original) = &found.original {
            // It has rows only if it is no copy of the run's first file, so a change to that file forces a new check.
            options += &format!(" {:x}", original.stamp.unwrap_or_else(|| fastrand::u64(..)));
        }
        let candidates = || own.into_iter().chain(moved_from.iter().copied());
        let mut sha256 = None;
        for earlier in candidates().filter(|earlier| earlier.source.options == options && self.is_reusable(earlier)) {
            let is_untouched = found.stamp.is_some() && found.stamp == earlier.source.stamp;
            if is_untouched
                || (earlier.sha256.is_some() && *sha256.get_or_insert_with(|| hash(found)) == earlier.sha256)
            {
                let recorded = if is_untouched { earlier.recorded } else { found.recorded_verdict() };
                return Decision::Reuse(earlier, self.details(earlier, Revision { found, context, recorded }));
            }
        }
        match Task::new(found, settings) {
            Ok(mut task) => {
                // A file that has had rows keeps having them, whatever it holds now.
                task.doubtful &= own.is_none();
                let cut_short = candidates().next().map_or(0, |earlier| earlier.source.cut_short);
                Decision::Check(Box::new(Check { found, task, options, context, cut_short, tickets: self.tickets }))
            }
            Err(rows) => {
                let source = SourceRow { options, evidence: self.pipeline.evidence, ..source(found) };
                Decision::Ready(Box::new(record(found, &context, self.tickets, source, rows.into())))
            }
        }
    }

    /// What must be updated or counted when `earlier` is reused. `None` if its rows stay as they are and have no
    /// findings.
    fn details(&self, earlier: &Earlier, revision: Revision<'a>) -> Option<Box<Reused<'a>>> {
        let Revision { found, ref context, recorded } = revision;
        let hash = earlier::hash_of(context.labels.iter().map(|(name, value)| (name, value)), context.started_at);
        let mut is_changed = (&found.path, found.stamp, hash, context.expected, recorded)
            != (&earlier.source.path, earlier.source.stamp, earlier.context, earlier.expected, earlier.recorded);
        is_changed |= context.basis != earlier.source.basis || earlier.source.absent;
        let mut findings = earlier.findings.clone();
        for seen in &mut findings {
            let ticket = self.tickets.of(Spellings::of(found), &seen.anomaly, &seen.signature);
            if ticket != seen.ticket.as_deref() {
                (seen.ticket, is_changed) = (ticket.map(str::to_owned), true);
            }
        }
        (is_changed || !findings.is_empty()).then(|| Box::new(Reused { revision, findings, is_changed }))
    }

    /// Whether this sweep's known bugs give some finding of `earlier` another ticket.
    fn tickets_change(&self, earlier: &Earlier) -> bool {
        !earlier.findings.is_empty()
            && self.tickets.with_spellings(&earlier.source, |history| {
                let now = |seen: &Sighting| self.tickets.of(history, &seen.anomaly, &seen.signature);
                earlier.findings.iter().any(|seen| now(seen) != seen.ticket.as_deref())
            })
    }

    /// Whether the rows of `earlier` are complete enough to reuse, if the history and its options are unchanged.
    fn is_reusable(&self, earlier: &Earlier) -> bool {
        let is_newly_wanted =
            |row: &Brief| self.pipeline.evidence.covers(row.verdict) && !earlier.source.evidence.covers(row.verdict);
        let is_allowed = match self.reuse {
            Reuse::All => !(1..EVIDENCE_ATTEMPTS).contains(&earlier.source.cut_short),
            Reuse::Decided => !earlier.undecided && earlier.source.cut_short == 0,
            Reuse::Nothing => false,
        };
        let lacks_its_rest = |row: &Brief| row.verdict == Verdict::Violation && row.rest.is_none();
        is_allowed
            && !earlier.rows.iter().any(lacks_its_rest)
            && !earlier.lost_bundle
            && !earlier.rows.iter().any(is_newly_wanted)
    }

    /// Drops the rows of paths that were not found, in two cases:
    ///
    /// - The same run or folder has been found in another form, as when `history.edn` is now `history.edn.gz`.
    /// - `--prune` was given and the file no longer exists. These paths are returned.
    fn drop_stale<'e>(
        &self,
        not_found: &[&'e Earlier],
        selection: &Selection,
        revisions: &mut Revisions,
    ) -> Vec<&'e str> {
        let mut deleted = Vec::new();
        if not_found.is_empty() {
            return deleted;
        }
        let runs: HashMap<&str, &Found> =
            selection.taken.iter().filter_map(|found| Some((archive::run_of(&found.path)?, found))).collect();
        let settled: HashSet<&str> = selection.settled.iter().map(String::as_str).collect();
        for path in not_found.iter().map(|earlier| &*earlier.source.path) {
            // A log does not replace a deleted history file, since it may hold less.
            let replaces = |found: &&Found| {
                !found.is_stand_in() || !path.rsplit('/').next().is_some_and(|name| name.starts_with("history."))
            };
            if settled.contains(path) || archive::run_of(path).and_then(|run| runs.get(run)).is_some_and(replaces) {
                revisions.add(path, Fate::Dropped);
            } else if self.prune
                && was_deleted(path, &settled)
                && archive::table_of(path).is_none_or(|it| was_deleted(it, &settled))
            {
                revisions.add(path, Fate::Dropped);
                deleted.push(path);
            }
        }
        deleted
    }
}

impl<'a> Work<'a> {
    /// Work with no checks yet, which carries on from an earlier `tally` and `revisions`.
    pub(super) fn new(tally: Tally, revisions: Revisions<'a>) -> Work<'a> {
        Work {
            checks: Vec::new(),
            ready: Vec::new(),
            reused: 0,
            tally,
            deleted: Vec::new(),
            has_rows_of_parts: false,
            revisions,
        }
    }

    fn reuse(&mut self, found: &Found, earlier: &Earlier, details: Option<Box<Reused<'a>>>) {
        self.reused += 1;
        let mut history = Counted {
            path: &found.path,
            rows: &earlier.rows,
            findings: &[],
            version: None,
            started_at: None,
            expected: earlier.expected,
            recorded: earlier.recorded,
        };
        if let Some(Reused { revision: Revision { context, recorded, .. }, findings, .. }) = details.as_deref() {
            let (version, started_at, expected) = (version(context), context.started_at, context.expected);
            history = Counted { findings, version, started_at, expected, recorded: *recorded, ..history };
        }
        self.tally.add(history);
        self.revisions.confirm(&found.path, earlier.sha256.as_deref());
        if let Some(details) = details.filter(|details| details.is_changed) {
            self.revisions.revise(&earlier.source.path, details.revision);
        }
    }
}

/// The SHA-256 of a file. A member of an archive has a stamp made of its bytes already, and is costly to reach.
fn hash(found: &Found) -> Option<String> {
    let location = found.location().filter(|location| *location == Location::File)?;
    Opener::default().sha256(&found.path, &location).ok()
}

/// For each history of `taken`, by its index, those of `not_found` that have the same path below their input.
fn by_relative_path<'e>(not_found: &[&'e Earlier], taken: &[&Found]) -> HashMap<usize, Vec<&'e Earlier>> {
    let mut matches: HashMap<usize, Vec<&Earlier>> = HashMap::default();
    if not_found.is_empty() {
        return matches;
    }
    let mut directory = Directory::default();
    for (number, found) in taken.iter().enumerate() {
        directory.add((), relative(found), number);
    }
    for &earlier in not_found {
        for number in directory.candidates((), earlier.place()) {
            matches.entry(number).or_default().push(earlier);
        }
    }
    matches
}

/// The histories that `found` may have been before it moved: those of `same_relative_path` whose version and start time
/// do not differ from its own. Their bytes have yet to be compared.
fn possible_origins<'e>(found: &Found, context: &Context, same_relative_path: &[&'e Earlier]) -> Vec<&'e Earlier> {
    if same_relative_path.is_empty() {
        return Vec::new();
    }
    let run = RunMark::new(version(context), context.started_at);
    let place = Place { path: &found.path, relative: Some(relative(found)), run };
    same_relative_path.iter().copied().filter(|earlier| place.agrees_with(&earlier.place())).collect()
}
