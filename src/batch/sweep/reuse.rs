//! Compares what was found with what the results directory holds, and decides what is left to do.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use rayon::prelude::*;

use super::fetch::Task;
use super::record::{Checked, Record, unless_missing};
use super::tally::{Brief, Tally};
use super::{SweepError, bundle};
use crate::batch::archive::{self, Found, Location, Opener};
use crate::batch::pipeline::{Context, Evidence, Pipeline, Resolved, Selection, Settings};
use crate::batch::tables::{self, AnomalyRow, KeyRow, Row, SourceRow, VerdictRow};
use crate::kernel::verdict::Verdict;

/// Which rows of an earlier sweep are kept, if their histories and options have not changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reuse {
    /// All of them.
    #[default]
    All,
    /// All but the unknown ones, and the violations that have no counterexample.
    Decided,
    /// None.
    Nothing,
}

/// All that a verdict depends on but the history. A budget only decides whether there is one.
pub(super) fn fingerprint(settings: &Settings) -> String {
    let options = &settings.options;
    let parts = (crate::VERSION, settings.format, &options.model, &options.levels, &options.initial, options.pending);
    serde_json::to_string(&parts).expect("options are plain data")
}

/// A history that needs checking.
pub(super) struct Check<'a> {
    pub(super) found: &'a Found,
    pub(super) task: Task,
    context: Context,
}

impl Check<'_> {
    /// Unless the rows are `lasting`, the next sweep checks the history again.
    pub(super) fn record(&self, rows: Checked, evidence: Evidence, lasting: bool) -> Record {
        let options = if lasting { fingerprint(&self.task.settings) } else { String::new() };
        record(self.found, &self.context, options, evidence, rows)
    }
}

fn record(found: &Found, context: &Context, options: String, evidence: Evidence, rows: Checked) -> Record {
    let source = SourceRow { path: found.path.clone(), stamp: found.stamp, options, evidence };
    let mut record = Record { source, rows };
    record.label(context, found.recorded_verdict());
    record
}

/// What the tables say about one history.
#[derive(Default)]
struct Known {
    source: SourceRow,
    sha256: Option<String>,
    rows: Vec<Brief>,
    /// See [`hash_of`]. The labels themselves would double the memory that a large sweep needs.
    context: u64,
    expected: Option<Verdict>,
    recorded: Option<Verdict>,
    undecided: bool,
    lost_bundle: bool,
}

/// Tells whether a history's labels or start time have changed.
fn hash_of<'a>(labels: impl Iterator<Item = (&'a String, &'a String)>, started_at: Option<Timestamp>) -> u64 {
    let mut hasher = DefaultHasher::new();
    labels.for_each(|label| label.hash(&mut hasher));
    started_at.map(Timestamp::as_microsecond).hash(&mut hasher);
    hasher.finish()
}

/// A change to a history's rows that needs no check.
pub(super) struct Revision {
    stamp: Option<u64>,
    context: Context,
    recorded: Option<Verdict>,
}

/// What a sweep has to do.
#[derive(Default)]
pub(super) struct Work<'a> {
    pub(super) checks: Vec<Check<'a>>,
    /// The rows of what has no bytes to check.
    pub(super) ready: Vec<Record>,
    pub(super) reused: u64,
    /// Of the rows that are reused.
    pub(super) tally: Tally,
    pub(super) pruned: u64,
    /// `None` drops the history's rows.
    pub(super) revisions: HashMap<String, Option<Revision>>,
}

enum Decision<'a, 'k> {
    Check(Box<Check<'a>>),
    Ready(Box<Record>),
    Reuse(&'k Known, Option<Box<Revision>>),
}

pub(super) struct Planner<'a> {
    pub(super) pipeline: &'a Pipeline,
    pub(super) base: Settings,
    pub(super) reuse: Reuse,
    pub(super) prune: bool,
}

impl Planner<'_> {
    pub(super) fn plan<'a>(&self, selection: &'a Selection, dir: &Path) -> Result<Work<'a>, SweepError> {
        let known = load(dir)?;
        let mut work = Work::default();
        let unseen = unseen(&known, selection);
        self.drop_stale(&unseen, selection, &mut work);
        // A run whose history has gone keeps that history's rows, and is not counted again as a dead run.
        let kept = unseen.iter().filter(|path| !work.revisions.contains_key(**path));
        let remembered: HashSet<&str> = kept.filter_map(|path| archive::run_of(path)).collect();
        let taken = selection.taken.par_iter().filter(|found| !remembered.contains(&*found.path));
        let decisions: Vec<_> = taken.map(|found| self.decide(found, find(&known, &found.path))).collect();
        work.checks.reserve_exact(decisions.iter().filter(|decision| matches!(decision, Decision::Check(_))).count());
        for decision in decisions {
            match decision {
                Decision::Check(check) => work.checks.push(*check),
                Decision::Ready(record) => work.ready.push(*record),
                Decision::Reuse(known, revision) => {
                    let (expected, recorded) = revision
                        .as_ref()
                        .map_or((known.expected, known.recorded), |new| (new.context.expected, new.recorded));
                    known.rows.iter().for_each(|row| work.tally.add(&known.source.path, row, expected, recorded));
                    work.reused += 1;
                    work.revisions.extend(revision.map(|revision| (known.source.path.clone(), Some(*revision))));
                }
            }
        }
        Ok(work)
    }

    fn decide<'a, 'k>(&self, found: &'a Found, known: Option<&'k Known>) -> Decision<'a, 'k> {
        let Resolved { settings, context, .. } = self.pipeline.resolve(found, &self.base);
        let options = fingerprint(&settings);
        if let Some(known) = known.filter(|known| known.source.options == options && self.suffices(known)) {
            let untouched = found.stamp.is_some() && found.stamp == known.source.stamp;
            let same_bytes = || {
                // A member of an archive has a stamp made of its bytes already.
                let location =
                    found.location().filter(|location| known.sha256.is_some() && *location == Location::File);
                location.is_some_and(|location| Opener::default().sha256(&found.path, &location).ok() == known.sha256)
            };
            if untouched || same_bytes() {
                let recorded = if untouched { known.recorded } else { found.recorded_verdict() };
                let hash = hash_of(context.labels.iter().map(|(name, value)| (name, value)), context.started_at);
                let same = (found.stamp, hash, context.expected, recorded)
                    == (known.source.stamp, known.context, known.expected, known.recorded);
                return Decision::Reuse(
                    known,
                    (!same).then(|| Box::new(Revision { stamp: found.stamp, context, recorded })),
                );
            }
        }
        match Task::new(found, settings) {
            Ok(mut task) => {
                // A file that has had rows keeps having them, whatever it holds now.
                task.doubtful &= known.is_none();
                Decision::Check(Box::new(Check { found, task, context }))
            }
            Err(rows) => {
                Decision::Ready(Box::new(record(found, &context, options, self.pipeline.evidence, rows.into())))
            }
        }
    }

    fn suffices(&self, known: &Known) -> bool {
        let newly_wanted =
            |row: &Brief| self.pipeline.evidence.covers(row.verdict) && !known.source.evidence.covers(row.verdict);
        let allowed = self.reuse == Reuse::All || (self.reuse == Reuse::Decided && !known.undecided);
        allowed && !known.lost_bundle && !known.rows.iter().any(newly_wanted)
    }

    /// Drops the rows that others replace under another path, and with `prune` those of files that have gone.
    fn drop_stale(&self, unseen: &[&str], selection: &Selection, work: &mut Work) {
        if unseen.is_empty() {
            return;
        }
        let runs: HashSet<&str> = selection.taken.iter().filter_map(|found| archive::run_of(&found.path)).collect();
        let settled: HashSet<&str> = selection.settled.iter().map(String::as_str).collect();
        for &path in unseen {
            let replaced = settled.contains(path) || archive::run_of(path).is_some_and(|run| runs.contains(run));
            let pruned = !replaced && self.prune && has_gone(path, &settled);
            work.pruned += u64::from(pruned);
            if replaced || pruned {
                work.revisions.insert(path.into(), None);
            }
        }
    }
}

impl Work<'_> {
    /// A record of the old tables as it should be in the new.
    pub(super) fn revise(&self, mut record: Record) -> Option<Record> {
        if let Some(revision) = self.revisions.get(&record.source.path) {
            let Revision { stamp, context, recorded } = revision.as_ref()?;
            record.source.stamp = *stamp;
            record.label(context, *recorded);
        }
        Some(record)
    }
}

/// A file that cannot be looked at has not gone, nor has a member of an archive that was not listed.
fn has_gone(path: &str, settled: &HashSet<&str>) -> bool {
    let path = Path::new(path);
    match path.symlink_metadata().map_err(|error| error.kind()) {
        Err(ErrorKind::NotFound) => true,
        Err(ErrorKind::NotADirectory) => path
            .ancestors()
            .find(|above| above.exists())
            .and_then(Path::to_str)
            .is_some_and(|file| settled.contains(file)),
        _ => false,
    }
}

/// The paths that have rows but were not found.
fn unseen<'k>(known: &'k [Known], selection: &Selection) -> Vec<&'k str> {
    let left_out = selection.skipped.iter().map(|(found, _)| &found.path).chain(&selection.elsewhere);
    let left_out: HashSet<&str> = left_out.map(String::as_str).collect();
    let mut taken = selection.taken.iter().map(|found| found.path.as_str()).peekable();
    let mut is_taken = |path: &str| {
        while taken.next_if(|&next| next < path).is_some() {}
        taken.peek() == Some(&path)
    };
    known
        .iter()
        .map(|known| known.source.path.as_str())
        .filter(|path| !is_taken(path) && !left_out.contains(path))
        .collect()
}

fn find<'k>(known: &'k [Known], path: &str) -> Option<&'k Known> {
    known.binary_search_by(|known| known.source.path.as_str().cmp(path)).ok().map(|index| &known[index])
}

/// In the order of their paths.
fn load(dir: &Path) -> Result<Vec<Known>, SweepError> {
    let (known, sources) = rayon::join(|| load_verdicts(dir), || unless_missing(tables::read::<SourceRow>(dir)));
    let mut known = known?;
    // Without all of its rows, a history is checked again.
    let whole = [AnomalyRow::FILE, KeyRow::FILE].iter().all(|file| dir.join(file).exists());
    for (known, source) in known.iter_mut().zip(sources?.into_iter().flatten()) {
        if whole && known.source.path == source.path {
            known.source = source;
        }
    }
    Ok(known)
}

fn load_verdicts(dir: &Path) -> Result<Vec<Known>, SweepError> {
    let own = ["path", "sha256", "labels", "started_at", "expected", "recorded_verdict", "evidence", "minimal"];
    let bundles = bundle::present(dir);
    let mut all: Vec<Known> = Vec::new();
    let scanned = tables::scan(dir, &[&own[..], &Brief::COLUMNS].concat(), |row: &VerdictRow| {
        if all.last().is_none_or(|last| last.source.path != row.path) {
            all.push(Known {
                source: SourceRow { path: row.path.clone(), ..SourceRow::default() },
                sha256: row.sha256.clone(),
                rows: Vec::with_capacity(1),
                context: hash_of(row.labels.iter(), row.started_at),
                expected: row.expected,
                recorded: row.recorded_verdict,
                ..Known::default()
            });
        }
        let known = all.last_mut().expect("one was just added");
        known.rows.push(Brief::of(row));
        known.undecided |=
            row.verdict == Verdict::Unknown || (row.verdict == Verdict::Violation && row.minimal.is_none());
        let is_present = |evidence| bundle::name_in(evidence).is_some_and(|name| bundles.contains(name));
        known.lost_bundle |= !row.evidence.as_deref().is_none_or(is_present);
    });
    unless_missing(scanned)?;
    Ok(all)
}
