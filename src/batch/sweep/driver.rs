//! Runs a sweep from discovery to the report.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rayon::prelude::*;

use super::journal::{Frames, Journal};
use super::queue::{self, Queue};
use super::record::Record;
use super::reuse::{Check, Planner, Reuse, Work};
use super::revision::Revisions;
use super::store::Store;
use super::supervisor::{Delivery, Supervisor};
use super::tally::Tally;
use super::tickets::Tickets;
use super::{AtPath, SweepError};
use crate::batch::archive::Found;
use crate::batch::examine::milliseconds;
use crate::batch::machine;
use crate::batch::pipeline::Pipeline;
use crate::batch::tables::status::{self, Status};
use crate::batch::tables::{self, SweepRow, unless_missing};
use crate::kernel::verdict::Reason;

/// How often progress is reported and a request to stop is noticed.
const TICK: Duration = Duration::from_millis(100);

/// The most finished work that a kill can lose.
const JOURNAL_INTERVAL: Duration = Duration::from_millis(500);

/// A history that runs out of memory gets a second try, alone, if its text is at least its budget divided by this. With a
/// smaller one it is the search that has exploded. More memory would only make it fail later, while every other job
/// waits.
const LARGE_FRACTION: u64 = 32;

/// A sweep to run. Its workers are this binary, which must answer [`super::worker::COMMAND`] as `cli::main` does.
#[derive(Clone, Copy, Debug)]
pub struct Sweep<'a> {
    /// What to check, and how.
    pub pipeline: &'a Pipeline,
    /// The results directory.
    pub out: &'a Path,
    /// How many histories to check at once.
    pub jobs: usize,
    /// Which rows of earlier sweeps to keep.
    pub reuse: Reuse,
    /// Whether to drop the rows of files that have gone.
    pub prune: bool,
    /// Whether to replace files in `out` that this program did not make.
    pub force: bool,
    /// Setting this ends the sweep early, with what has been done in the tables.
    pub stop: &'a AtomicBool,
}

/// How far the checking has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// Files done.
    pub done: u64,
    /// Files to do in all, without those whose rows are reused.
    pub total: u64,
    /// The rows so far.
    pub tally: &'a Tally,
}

/// What a sweep did.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Its row in `sweeps.parquet`.
    pub row: SweepRow,
    /// Its histories' rows.
    pub tally: Tally,
    /// Histories that a filter or rule left out.
    pub skipped: u64,
    /// Rules and label patterns that match nothing, in words.
    pub warnings: Vec<String>,
    /// The state that it left the results in.
    pub status: Status,
}

/// How many histories are checked at once.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Round {
    /// One for each job.
    Together,
    Alone,
}

/// The results that the supervisors have delivered so far.
struct Collected<'a> {
    revisions: Revisions<'a>,
    frames: Frames,
    tally: Tally,
    checked: u64,
    foreign: u64,
    reused: u64,
    /// The files and histories that are to be done in all, as far as they are known.
    total: u64,
    tables: Tables,
    /// The records that ran out of memory. They are held back, since they may get a second try.
    short_of_memory: Vec<Record>,
}

/// The files that have turned out to hold many histories.
#[derive(Default)]
struct Tables {
    parts: Vec<Found>,
    /// The temporary files that hold their rows, which are removed on drop.
    spools: Vec<PathBuf>,
}

impl Drop for Tables {
    fn drop(&mut self) {
        for spool in &self.spools {
            std::fs::remove_file(spool).ok();
        }
    }
}

impl Collected<'_> {
    fn done(&self) -> u64 {
        self.checked + self.foreign + self.tables.spools.len() as u64
    }

    fn take(&mut self, delivery: Delivery) {
        match delivery {
            Delivery::Record(record) => self.add(&record),
            Delivery::Foreign => self.foreign += 1,
            Delivery::Table(mut parts, spool) => {
                self.tables.parts.append(&mut parts);
                self.tables.spools.push(spool);
            }
        }
    }

    fn add(&mut self, record: &Record) {
        self.checked += 1;
        self.frames.push(record);
        self.tally.add_record(record);
        self.revisions.confirm(&record.source.path, record.rows.verdicts.first().and_then(|row| row.sha256.as_deref()));
    }
}

impl Sweep<'_> {
    /// Runs the sweep, telling `observe` of its progress from the moment that checking begins.
    pub fn run(&self, mut observe: impl FnMut(Progress)) -> Result<Outcome, SweepError> {
        let (started_at, clock) = (Timestamp::now(), Instant::now());
        machine::report_oversized_files().at(self.out)?;
        let early = self.open_if_present()?;
        let selection = self.pipeline.select(Some(self.out))?;
        if selection.taken.is_empty() && selection.elsewhere.is_empty() {
            return Err(SweepError::NoHistory);
        }
        let store = early.map_or_else(|| Store::open(self.out, self.force), Ok)?;
        let tickets = Tickets::new(self.pipeline, status::day_of(started_at));
        let planner = Planner {
            holds_other_shards: self.holds_other_shards()?,
            tickets: &tickets,
            pipeline: self.pipeline,
            base: machine::default_settings(self.jobs),
            reuse: self.reuse,
            prune: self.prune,
        };
        let parts;
        let Work { checks, ready, reused, tally, deleted, has_rows_of_parts, revisions } =
            planner.plan(&selection, self.out)?;

        let mut journal = Journal::create(self.out)?;
        let collected = Collected {
            revisions,
            frames: Frames::default(),
            tally,
            checked: 0,
            foreign: 0,
            reused,
            total: 0,
            tables: Tables::default(),
            short_of_memory: Vec::new(),
        };
        let mut report = |collected: &Collected| {
            observe(Progress { done: collected.done(), total: collected.total, tally: &collected.tally })
        };
        let mut collected = self.work_off(checks, ready, collected, &mut journal, &mut report)?;
        let mut skipped = selection.skipped.len();
        if collected.done() == collected.total && (has_rows_of_parts || !collected.tables.parts.is_empty()) {
            parts = self.pipeline.select_parts(std::mem::take(&mut collected.tables.parts));
            skipped += parts.skipped.len();
            let so_far = Work::new(collected.tally, collected.revisions);
            let Work { checks, ready, reused, tally, revisions, .. } =
                planner.plan_parts(&parts, &selection, so_far, self.out)?;
            let so_far = Collected { tally, revisions, reused: collected.reused + reused, ..collected };
            collected = self.work_off(checks, ready, so_far, &mut journal, &mut report)?;
        }
        let finished = collected.done() == collected.total;
        let pruned = deleted.iter().filter(|path| !collected.revisions.moves(path)).count() as u64;
        if finished && collected.foreign == selection.taken.len() as u64 && selection.elsewhere.is_empty() {
            return journal.remove().and(Err(SweepError::NoHistory));
        }
        collected.revisions.journal_moves(self.out, &mut journal)?;
        if !journal.is_empty() || !collected.revisions.is_empty() || !store.is_complete() {
            store.absorb(&mut journal, |record| collected.revisions.apply(record))?;
        }
        let row = SweepRow {
            started_at,
            wall_ms: milliseconds(clock.elapsed()),
            checked: collected.checked,
            reused: collected.reused,
            passed_over: selection.passed_over + collected.foreign,
            pruned,
            finished,
            shard: self.pipeline.shard.map(|shard| shard.to_string()),
            options: serde_json::to_string(self.pipeline).expect("a pipeline is plain data"),
            checker_version: crate::VERSION.into(),
            merge_gaps: None,
            fail_on: self.pipeline.fail_on.iter().map(|kind| kind.name().to_owned()).collect(),
        };
        let status = store.conclude(vec![row.clone()], None)?;
        journal.remove()?;
        Ok(Outcome {
            row,
            tally: collected.tally,
            skipped: skipped as u64,
            warnings: selection.warnings.clone(),
            status,
        })
    }

    /// See [`Planner::holds_other_shards`].
    fn holds_other_shards(&self) -> Result<bool, SweepError> {
        let Some(own) = self.pipeline.shard else { return Ok(false) };
        let sweeps: Vec<SweepRow> = unless_missing(tables::read(self.out))?.unwrap_or_default();
        Ok(status::latest_shards(&sweeps).into_keys().any(|shard| shard.count == own.count && shard != own))
    }

    /// Records `ready`, and checks `checks`, which are in the order of their paths.
    fn work_off<'h>(
        &self,
        checks: Vec<Check>,
        ready: Vec<Record>,
        mut collected: Collected<'h>,
        journal: &mut Journal,
        mut report: impl FnMut(&Collected),
    ) -> Result<Collected<'h>, SweepError> {
        collected.total += (ready.len() + checks.len()) as u64;
        for record in ready {
            collected.add(&record);
        }
        let mut collected = self.check_all(&checks, Round::Together, collected, journal, &mut report)?;
        if !collected.short_of_memory.is_empty() {
            let large = self.second_tries(&checks, &mut collected);
            collected = self.check_all(&large, Round::Alone, collected, journal, &mut report)?;
        }
        checks.into_par_iter().for_each(drop);
        Ok(collected)
    }

    /// Locks the results directory if it exists, so that one in use is refused before the long search for histories. A
    /// new one is not made until there is something to put in it.
    fn open_if_present(&self) -> Result<Option<Store>, SweepError> {
        let Ok(out) = self.out.canonicalize() else { return Ok(None) };
        if self.pipeline.inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == out)) {
            return Err(SweepError::OutIsInput(self.out.into()));
        }
        Store::open(self.out, self.force).map(Some)
    }

    /// The checks to run again, one at a time with all the free memory: large histories that ran out of the default
    /// budget. The other records that ran out are added to `collected` as they are.
    fn second_tries<'c>(&self, checks: &[Check<'c>], collected: &mut Collected) -> Vec<Check<'c>> {
        let (alone, mut large) = (machine::settings_when_alone(), Vec::new());
        for record in std::mem::take(&mut collected.short_of_memory) {
            let number = checks.binary_search_by(|check| check.found.path.cmp(&record.source.path));
            let mut check = checks[number.expect("checks are in the order of their paths")].clone();
            let had = check.task.settings.limits.max_memory;
            let may_have = self.pipeline.resolve(check.found, &alone).settings.limits.max_memory;
            if may_have > had && queue::weight(check.found) >= had / LARGE_FRACTION {
                check.task.settings.limits.max_memory = may_have;
                large.push(check);
            } else {
                collected.add(&record);
            }
        }
        large
    }

    fn check_all<'h>(
        &self,
        checks: &[Check],
        round: Round,
        collected: Collected<'h>,
        journal: &mut Journal,
        mut report: impl FnMut(&Collected),
    ) -> Result<Collected<'h>, SweepError> {
        report(&collected);
        let shared = Mutex::new(collected);
        let collected = || shared.lock().expect("no holder panics");
        let queue = Queue::new(checks, self.jobs);
        let ran_out_of_memory =
            |record: &Record| record.rows.verdicts.iter().any(|row| row.reason == Some(Reason::Memory));
        let deliver = |delivery| match delivery {
            Delivery::Record(record) if round == Round::Together && ran_out_of_memory(&record) => {
                collected().short_of_memory.push(*record);
            }
            delivery => collected().take(delivery),
        };
        let workers = if round == Round::Together { self.jobs } else { 1 };
        if self.stop.load(Relaxed) {
            queue.close();
        }
        let supervisor =
            Supervisor { queue: &queue, dir: self.out, evidence: self.pipeline.evidence, deliver: &deliver };
        let mut save = || {
            let frames = std::mem::take(&mut collected().frames);
            journal.append(frames)
        };
        let mut failure = Ok(());
        rayon::in_place_scope(|scope| {
            let (sender, endings) = mpsc::channel();
            for sender in std::iter::repeat_n(sender, workers.min(checks.len())) {
                let supervisor = &supervisor;
                scope.spawn(move |_| sender.send(supervisor.run()).unwrap_or_default());
            }
            let mut saved = Instant::now();
            loop {
                let result = match endings.recv_timeout(TICK) {
                    Err(RecvTimeoutError::Disconnected) => break,
                    Ok(ending) => ending,
                    Err(_) if saved.elapsed() < JOURNAL_INTERVAL || failure.is_err() => Ok(()),
                    Err(_) => save().inspect(|()| saved = Instant::now()),
                };
                failure = std::mem::replace(&mut failure, Ok(())).and(result);
                if failure.is_err() || self.stop.load(Relaxed) {
                    queue.close();
                }
                report(&collected());
            }
        });
        failure.and(save())?;
        Ok(shared.into_inner().expect("no holder panics"))
    }
}
