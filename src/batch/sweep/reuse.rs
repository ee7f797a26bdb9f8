//! Compares what was found with what the results directory holds, and decides what is left to do.

use std::io::ErrorKind;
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
use crate::batch::archive::{self, Content, Found, Location, Opener};
use crate::batch::pipeline::{Context, Evidence, Pipeline, Resolved, Selection, Settings, Spellings};
use crate::batch::tables::SourceRow;
use crate::batch::tables::identity::{Directory, Place, RunMark};
use crate::kernel::verdict::Verdict;

/// How many sweeps in a row try to make a history's evidence. A worker that is killed from outside does not fail
/// again, and one that runs out of budget should not cost that much every night.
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

/// All that a verdict and its evidence depend on but the history. A budget only decides whether there is one.
pub(super) fn fingerprint(settings: &Settings) -> String {
    let Settings { format, columns, script, options, hosts, origin: _, limits: _, max_decompressed: _ } = settings;
    // Hashed, since it is stored for every history and what a run states can be long.
    let question = postcard::to_stdvec(&(format, columns, script, options, hosts)).expect("options are plain data");
    format!("{} {:016x}", crate::VERSION, archive::digest(&[&question]))
}

/// See [`Context::basis`].
fn basis(found: &Found, by_path: &Resolved) -> Option<u64> {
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
    /// Unless the rows are `lasting`, the next sweep checks the history again.
    pub(super) fn record(&self, rows: Checked, evidence: Evidence, lasting: bool) -> Record {
        let options = if lasting { self.options.clone() } else { String::new() };
        record(self.found, &self.context, self.tickets, SourceRow { options, evidence, ..source(self.found) }, rows)
    }
}

fn source(found: &Found) -> SourceRow {
    let relative = Some(relative(found).into());
    SourceRow { path: found.path.clone(), relative, stamp: found.stamp, ..SourceRow::default() }
}

/// The part of `found.path` below its input. That of a run with no history is its folder's.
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
    /// The rows of what has no bytes to check.
    pub(super) ready: Vec<Record>,
    pub(super) reused: u64,
    /// Of the rows that are reused.
    pub(super) tally: Tally,
    pub(super) pruned: u64,
    pub(super) revisions: Revisions<'a>,
}

enum Decision<'a, 'e> {
    Check(Box<Check<'a>>),
    Ready(Box<Record>),
    /// The rows may be those of another path. The details are there only if the rows change or have findings.
    Reuse(&'e Earlier, Option<Box<Reused<'a>>>),
}

struct Reused<'a> {
    revision: Revision<'a>,
    /// With tonight's tickets.
    findings: Vec<Sighting>,
    is_changed: bool,
}

pub(super) struct Planner<'a> {
    pub(super) pipeline: &'a Pipeline,
    pub(super) tickets: &'a Tickets<'a>,
    pub(super) base: Settings,
    pub(super) reuse: Reuse,
    pub(super) prune: bool,
}

impl<'a> Planner<'a> {
    pub(super) fn plan(&self, selection: &'a Selection, dir: &Path) -> Result<Work<'a>, SweepError> {
        let all = earlier::load(dir)?;
        let mut work = Work {
            checks: Vec::new(),
            ready: Vec::new(),
            reused: 0,
            tally: Tally::default(),
            pruned: 0,
            revisions: Revisions::new(self.tickets),
        };
        let absent = absent(&all, selection);
        let unseen = unseen(&absent, selection);
        let gone = self.drop_stale(&unseen, selection, &mut work.revisions);
        // A run whose history has gone keeps that history's rows, and is not counted again as a dead run or by its log.
        let kept = unseen.iter().map(|it| &*it.source.path).filter(|path| !work.revisions.drops(path));
        let remembered: HashSet<&str> = kept.filter_map(archive::run_of).collect();
        let namesakes = namesakes(&unseen, &selection.taken);
        let taken = selection
            .taken
            .par_iter()
            .enumerate()
            .filter(|(_, found)| !run_without_history_file(found).is_some_and(|run| remembered.contains(run)));
        let decisions: Vec<_> = taken
            .map(|(number, found)| {
                let own = earlier::position(&all, &found.path).map(|own| &all[own]);
                let namesakes = namesakes.get(&number).map_or(&[][..], Vec::as_slice);
                let mut by_path = self.pipeline.resolve_by_path(found, &self.base);
                by_path.context.basis = basis(found, &by_path);
                if let Some(own) = own.filter(|own| namesakes.is_empty() && self.stands_unread(own, &by_path.context)) {
                    return (found, Decision::Reuse(own, None), Vec::new());
                }
                let resolved = by_path.with_run(found.run());
                let kin = kin(found, &resolved.context, namesakes);
                (found, self.decide(found, resolved, own, &kin), kin)
            })
            .collect();
        work.checks.reserve_exact(decisions.iter().filter(|(_, it, _)| matches!(it, Decision::Check(_))).count());
        for (found, decision, kin) in decisions {
            work.revisions.suspect(&found.path, &kin);
            match decision {
                Decision::Check(check) => work.checks.push(*check),
                Decision::Ready(record) => work.ready.push(*record),
                Decision::Reuse(earlier, details) => work.reuse(found, earlier, details),
            }
        }
        let of_other_shards: HashSet<&str> = selection.elsewhere.iter().map(String::as_str).collect();
        for earlier in absent {
            let is_absent = earlier.source.absent || !of_other_shards.contains(&*earlier.source.path);
            if is_absent != earlier.source.absent || self.tickets_change(earlier) {
                work.revisions.add(&earlier.source.path, Fate::NotTaken { is_absent });
            }
        }
        work.pruned = gone.iter().filter(|path| !work.revisions.moves(path)).count() as u64;
        Ok(work)
    }

    /// Whether a history's rows stay as they are, going by what is known without reading its run's files.
    fn stands_unread(&self, own: &Earlier, context: &Context) -> bool {
        let is_unchanged = context.basis.is_some() && context.basis == own.source.basis && !own.source.absent;
        // Findings are counted by their version, which those files may give.
        is_unchanged && !own.source.options.is_empty() && own.findings.is_empty() && self.suffices(own)
    }

    /// `own` has the rows of its path, and `kin` those of other paths that may hold the same history.
    fn decide<'e>(
        &self,
        found: &'a Found,
        Resolved { settings, context, .. }: Resolved,
        own: Option<&'e Earlier>,
        kin: &[&'e Earlier],
    ) -> Decision<'a, 'e> {
        let options = fingerprint(&settings);
        let candidates = || own.into_iter().chain(kin.iter().copied());
        let mut sha256 = None;
        for earlier in candidates().filter(|earlier| earlier.source.options == options && self.suffices(earlier)) {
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

    fn tickets_change(&self, earlier: &Earlier) -> bool {
        !earlier.findings.is_empty()
            && self.tickets.with_spellings(&earlier.source, |history| {
                let now = |seen: &Sighting| self.tickets.of(history, &seen.anomaly, &seen.signature);
                earlier.findings.iter().any(|seen| now(seen) != seen.ticket.as_deref())
            })
    }

    fn suffices(&self, earlier: &Earlier) -> bool {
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

    /// Drops the rows that others of the same run or folder replace, and with `prune` those of files that have gone.
    /// Returns the paths of the latter.
    fn drop_stale<'e>(&self, unseen: &[&'e Earlier], selection: &Selection, revisions: &mut Revisions) -> Vec<&'e str> {
        let mut gone = Vec::new();
        if unseen.is_empty() {
            return gone;
        }
        let runs: HashMap<&str, &Found> =
            selection.taken.iter().filter_map(|found| Some((archive::run_of(&found.path)?, found))).collect();
        let settled: HashSet<&str> = selection.settled.iter().map(String::as_str).collect();
        for path in unseen.iter().map(|earlier| &*earlier.source.path) {
            // A log may hold less than the history file that has gone.
            let replaces = |found: &&Found| {
                !found.is_stand_in() || !path.rsplit('/').next().is_some_and(|name| name.starts_with("history."))
            };
            if settled.contains(path) || archive::run_of(path).and_then(|run| runs.get(run)).is_some_and(replaces) {
                revisions.add(path, Fate::Dropped);
            } else if self.prune && has_gone(path, &settled) {
                revisions.add(path, Fate::Dropped);
                gone.push(path);
            }
        }
        gone
    }
}

impl<'a> Work<'a> {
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

/// For each of `taken`, by number, those of `unseen` whose paths end as its own does below its input.
fn namesakes<'e>(unseen: &[&'e Earlier], taken: &[Found]) -> HashMap<usize, Vec<&'e Earlier>> {
    let mut namesakes: HashMap<usize, Vec<&Earlier>> = HashMap::default();
    if unseen.is_empty() {
        return namesakes;
    }
    let mut directory = Directory::default();
    for (number, found) in taken.iter().enumerate() {
        directory.add((), relative(found), number);
    }
    for &earlier in unseen {
        for number in directory.candidates((), earlier.place()) {
            namesakes.entry(number).or_default().push(earlier);
        }
    }
    namesakes
}

/// Those of its namesakes that are the history `found`, if their bytes are the same.
fn kin<'e>(found: &Found, context: &Context, namesakes: &[&'e Earlier]) -> Vec<&'e Earlier> {
    if namesakes.is_empty() {
        return Vec::new();
    }
    let run = RunMark::new(version(context), context.started_at);
    let place = Place { path: &found.path, relative: Some(relative(found)), run };
    namesakes.iter().copied().filter(|earlier| place.agrees_with(&earlier.place())).collect()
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

/// The histories that have rows but that this sweep does not take.
fn absent<'e>(all: &'e [Earlier], selection: &Selection) -> Vec<&'e Earlier> {
    let mut taken = selection.taken.iter().map(|found| found.path.as_str()).peekable();
    let mut absent = Vec::new();
    for earlier in all {
        let path = earlier.source.path.as_str();
        while taken.next_if(|&next| next < path).is_some() {}
        if taken.peek() != Some(&path) {
            absent.push(earlier);
        }
    }
    absent
}

/// Those of `absent` that were not found at all.
fn unseen<'e>(absent: &[&'e Earlier], selection: &Selection) -> Vec<&'e Earlier> {
    let left_out = selection.skipped.iter().map(|(found, _)| &found.path).chain(&selection.elsewhere);
    let left_out: HashSet<&str> = left_out.map(String::as_str).collect();
    absent.iter().copied().filter(|earlier| !left_out.contains(&*earlier.source.path)).collect()
}
