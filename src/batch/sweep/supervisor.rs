//! Feeds one worker from the queue, and replaces it when it dies.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::fetch::Task;
use super::finish::UNDECIDED_REST;
use super::process::{Loss, Process};
use super::protocol::{Batch, Levels, Reply};
use super::queue::{Queue, Ticket};
use super::record::{Checked, Record};
use super::{AtPath, SweepError};
use crate::batch::advice;
use crate::batch::archive::{self, EVIDENCE_DIR, Found, Location};
use crate::batch::examine::milliseconds;
use crate::batch::examine::undecided_rows;
use crate::batch::machine;
use crate::batch::pipeline::Evidence;
use crate::kernel::budget::Limits;
use crate::kernel::verdict::{Undecided, Verdict};

/// A worker can be killed from outside while it starts.
const START_ATTEMPTS: usize = 3;

/// What came of one task.
pub(super) enum Delivery {
    Record(Box<Record>),
    /// The file is no history.
    Foreign,
    /// The file is a table of these histories, whose rows are in the temporary file.
    Table(Vec<Found>, PathBuf),
}

pub(super) struct Supervisor<'a> {
    pub(super) queue: &'a Queue<'a>,
    pub(super) dir: &'a Path,
    pub(super) evidence: Evidence,
    /// Takes what came of each task.
    pub(super) deliver: &'a (dyn Fn(Delivery) + Sync),
}

impl<'a> Supervisor<'a> {
    /// Returns when the queue is finished or closed, leaving no process behind.
    pub(super) fn run(&self) -> Result<(), SweepError> {
        let mut kept = None;
        while let Some((tickets, threads)) = self.queue.take() {
            let Some(mut process) = kept.take().map_or_else(|| self.start(), |process| Ok(Some(process)))? else {
                break;
            };
            let limits = tickets[0].check.task.settings.limits;
            let tasks = tickets.iter().map(|ticket| ticket.check.task.clone()).collect();
            process.send(&Batch { tasks, threads, evidence: self.evidence });
            if self.collect(&mut process, tickets)? && !process.is_bloated(limits) {
                kept = Some(process);
            }
        }
        Ok(())
    }

    /// `None` if the sweep is stopping.
    fn start(&self) -> Result<Option<Process>, SweepError> {
        let mut cause = String::new();
        for _ in 0..START_ATTEMPTS {
            let mut process = Process::spawn(self.dir).map_err(|error| SweepError::Worker(error.to_string()))?;
            match process.receive(Limits::default(), || self.queue.is_closed()) {
                Ok(_) => return Ok(Some(process)),
                Err(Loss::Stopped) => return Ok(None),
                Err(Loss::Failed(undecided) | Loss::Killed(undecided)) => cause = advice::message(&undecided),
            }
        }
        Err(SweepError::Worker(cause))
    }

    /// Takes the replies to a batch. Returns whether the process survived it.
    fn collect(&self, process: &mut Process, mut tickets: VecDeque<Ticket<'a>>) -> Result<bool, SweepError> {
        let (mut stage, mut began) = (Stage::Begun, Instant::now());
        while let Some(&ticket) = tickets.front() {
            let mut limits = ticket.check.task.settings.limits;
            if let Stage::Deciding(levels) = &stage {
                limits = machine::for_levels(limits, levels.all.len());
            }
            let delivery = match process.receive(limits, || self.queue.is_closed()) {
                Ok(Reply::Done { rows, lasting }) => {
                    Delivery::Record(Box::new(ticket.check.record(rows, self.evidence, lasting)))
                }
                Ok(Reply::Foreign) => Delivery::Foreign,
                Ok(Reply::Table(spool)) => Delivery::Table(ticket.check.found.parts(&spool), spool.path.into()),
                Ok(Reply::Alive) => continue,
                Ok(Reply::SoFar(rows)) => {
                    stage = Stage::Decided(rows);
                    continue;
                }
                Ok(Reply::Levels(levels)) => {
                    stage = Stage::Deciding(levels);
                    continue;
                }
                Ok(Reply::Released(count)) => {
                    self.queue.hand_back(tickets.drain(tickets.len() - count..));
                    continue;
                }
                Ok(Reply::CannotWrite(number)) => return self.cannot_write(number),
                Err(loss) => {
                    process.kill();
                    self.settle_loss(loss, tickets, stage, began)?;
                    return Ok(false);
                }
            };
            (self.deliver)(delivery);
            self.queue.finish(ticket);
            tickets.pop_front();
            (stage, began) = (Stage::Begun, Instant::now());
        }
        Ok(true)
    }

    /// A history is blamed only if it was alone with the worker; otherwise each gets another try, alone.
    fn settle_loss(
        &self,
        loss: Loss,
        tickets: VecDeque<Ticket<'a>>,
        stage: Stage,
        began: Instant,
    ) -> Result<(), SweepError> {
        let ticket = tickets[0];
        // A kill from outside says nothing about the history, so the next sweep checks it again.
        let is_lasting = !matches!(loss, Loss::Killed(_));
        let cause = match loss {
            Loss::Stopped => return Ok(()),
            Loss::Failed(cause) if tickets.len() == 1 => cause,
            Loss::Killed(cause) if ticket.suspect => cause,
            _ => {
                self.queue.hand_back(tickets.into_iter().map(|ticket| Ticket { suspect: true, ..ticket }));
                return Ok(());
            }
        };
        let task = &ticket.check.task;
        let salvage = match stage {
            Stage::Begun => Some(Salvage { is_lasting, ..self.salvage(task, None, &cause, began) }),
            Stage::Deciding(levels) => self.check_levels_apart(task, &levels)?,
            Stage::Decided(rows) => Some(Salvage { is_lasting, ..self.salvage(task, Some(rows), &cause, began) }),
        };
        if let Some(Salvage { rows, is_cut_short, is_lasting }) = salvage {
            let mut record = ticket.check.record(rows, self.evidence, is_lasting);
            record.source.cut_short = if is_cut_short { ticket.check.cut_short + 1 } else { 0 };
            (self.deliver)(Delivery::Record(Box::new(record)));
            self.queue.finish(ticket);
        }
        Ok(())
    }

    /// Gives each level a worker of its own, so that the one that brings its worker down costs only its own row.
    /// `None` if the sweep is stopping.
    fn check_levels_apart(&self, task: &Task, levels: &Levels) -> Result<Option<Salvage>, SweepError> {
        let mut all = Salvage { rows: Checked::default(), is_cut_short: false, is_lasting: true };
        for &level in &levels.all {
            let mut task = task.clone();
            task.doubtful = false;
            task.settings.options.levels = vec![level];
            let Some(one) = self.check_alone(&task)? else { return Ok(None) };
            all.rows.add_levels(one.rows);
            all.is_cut_short |= one.is_cut_short;
            all.is_lasting &= one.is_lasting;
        }
        for row in &mut all.rows.verdicts {
            row.level_source = Some(levels.source.clone());
        }
        Ok(Some(all))
    }

    fn check_alone(&self, task: &Task) -> Result<Option<Salvage>, SweepError> {
        let Some(mut process) = self.start()? else { return Ok(None) };
        process.send(&Batch { tasks: vec![task.clone()], threads: 1, evidence: self.evidence });
        let (mut so_far, began) = (None, Instant::now());
        loop {
            match process.receive(task.settings.limits, || self.queue.is_closed()) {
                Ok(Reply::Done { rows, lasting }) => {
                    return Ok(Some(Salvage { rows, is_cut_short: false, is_lasting: lasting }));
                }
                Ok(Reply::SoFar(rows)) => so_far = Some(rows),
                Ok(Reply::CannotWrite(number)) => return self.cannot_write(number),
                // A single history at one level sends only `Alive` of these.
                Ok(Reply::Alive | Reply::Levels(_) | Reply::Released(_) | Reply::Foreign | Reply::Table(_)) => {}
                Err(Loss::Stopped) => return Ok(None),
                Err(Loss::Failed(cause)) => return Ok(Some(self.salvage(task, so_far, &cause, began))),
                Err(Loss::Killed(cause)) => {
                    return Ok(Some(Salvage { is_lasting: false, ..self.salvage(task, so_far, &cause, began) }));
                }
            }
        }
    }

    fn salvage(&self, task: &Task, so_far: Option<Checked>, cause: &Undecided, began: Instant) -> Salvage {
        if let Some(rows) = so_far {
            return Salvage {
                rows: without_evidence(rows, self.evidence, cause),
                is_cut_short: true,
                is_lasting: true,
            };
        }
        let sha256 = (task.location == Location::File).then(|| archive::quick_sha256(&task.path)).flatten();
        let mut rows = undecided_rows(&task.path, &task.settings, cause);
        for row in &mut rows {
            (row.sha256, row.check_ms) = (sha256.clone(), milliseconds(began.elapsed()));
        }
        Salvage { rows: rows.into(), is_cut_short: false, is_lasting: true }
    }

    fn cannot_write<T>(&self, error_number: i32) -> Result<T, SweepError> {
        Err(io::Error::from_raw_os_error(error_number)).at(&self.dir.join(EVIDENCE_DIR))
    }
}

/// How far a worker has come with a history.
enum Stage {
    Begun,
    Deciding(Levels),
    /// It is making the evidence for these rows.
    Decided(Checked),
}

/// What there is of a history that has brought a worker down.
struct Salvage {
    rows: Checked,
    /// Its verdicts stand, but their evidence is not complete.
    is_cut_short: bool,
    is_lasting: bool,
}

/// The verdicts stand though the worker was lost while reducing or drawing.
fn without_evidence(mut rows: Checked, evidence: Evidence, cause: &Undecided) -> Checked {
    for row in &mut rows.verdicts {
        let unreduced = row.verdict == Verdict::Violation && row.counterexample_operations.is_none();
        if unreduced || (evidence.covers(row.verdict) && row.evidence.is_none()) {
            row.message.get_or_insert_with(|| {
                format!("the verdict stands, but the evidence was not completed: {}", advice::message(cause))
            });
        }
        if row.has_undecided_rest() {
            row.message.get_or_insert_with(|| format!("{UNDECIDED_REST}: {}", advice::message(cause)));
        }
    }
    rows
}
