//! Feeds one worker from the queue, and replaces it when it dies.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::time::Instant;

use super::process::{Loss, Process};
use super::protocol::{Batch, Reply};
use super::queue::{Queue, Ticket};
use super::record::{Checked, Record};
use super::{AtPath, SweepError};
use crate::batch::advice;
use crate::batch::archive::{self, EVIDENCE_DIR, Location};
use crate::batch::examine::milliseconds;
use crate::batch::examine::undecided_rows;
use crate::batch::pipeline::Evidence;
use crate::kernel::budget::Limits;
use crate::kernel::verdict::{Undecided, Verdict};

/// A worker can be killed from outside while it starts.
const START_ATTEMPTS: usize = 3;

pub(super) struct Supervisor<'a> {
    pub(super) queue: &'a Queue<'a>,
    pub(super) dir: &'a Path,
    pub(super) evidence: Evidence,
    /// Takes each history's record, or `None` for a file that was no history.
    pub(super) deliver: &'a (dyn Fn(Option<Record>) + Sync),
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
        let (mut so_far, mut began) = (None, Instant::now());
        while let Some(&ticket) = tickets.front() {
            let record = match process.receive(ticket.check.task.settings.limits, || self.queue.is_closed()) {
                Ok(Reply::Done { rows, lasting }) => Some(ticket.check.record(rows, self.evidence, lasting)),
                Ok(Reply::Foreign) => None,
                Ok(Reply::Alive) => continue,
                Ok(Reply::SoFar(rows)) => {
                    so_far = Some(rows);
                    continue;
                }
                Ok(Reply::Released(count)) => {
                    self.queue.hand_back(tickets.drain(tickets.len() - count..));
                    continue;
                }
                Ok(Reply::CannotWrite(number)) => {
                    return Err(io::Error::from_raw_os_error(number)).at(&self.dir.join(EVIDENCE_DIR));
                }
                Err(loss) => {
                    self.settle_loss(loss, tickets, so_far, began);
                    return Ok(false);
                }
            };
            (self.deliver)(record);
            self.queue.finish(ticket);
            tickets.pop_front();
            (so_far, began) = (None, Instant::now());
        }
        Ok(true)
    }

    /// A history is blamed only if it was alone with the worker; otherwise each gets another try, alone.
    fn settle_loss(&self, loss: Loss, tickets: VecDeque<Ticket<'a>>, so_far: Option<Checked>, began: Instant) {
        let ticket = tickets[0];
        let undecided = match loss {
            Loss::Stopped => return,
            Loss::Failed(undecided) if tickets.len() == 1 => undecided,
            Loss::Killed(undecided) if ticket.suspect => undecided,
            _ => return self.queue.hand_back(tickets.into_iter().map(|ticket| Ticket { suspect: true, ..ticket })),
        };
        let rows = match so_far {
            Some(rows) => without_evidence(rows, self.evidence, &undecided),
            None => {
                let (task, check_ms) = (&ticket.check.task, milliseconds(began.elapsed()));
                let sha256 = (task.location == Location::File).then(|| archive::quick_sha256(&task.path)).flatten();
                let mut rows = undecided_rows(&task.path, &task.settings, &undecided);
                rows.iter_mut().for_each(|row| (row.sha256, row.check_ms) = (sha256.clone(), check_ms));
                rows.into()
            }
        };
        (self.deliver)(Some(ticket.check.record(rows, self.evidence, true)));
        self.queue.finish(ticket);
    }
}

/// The verdicts stand though the worker was lost while reducing or drawing.
fn without_evidence(mut rows: Checked, evidence: Evidence, cause: &Undecided) -> Checked {
    for row in &mut rows.verdicts {
        let unreduced = row.verdict == Verdict::Violation && row.counterexample_operations.is_none();
        if unreduced || (evidence.covers(row.verdict) && row.evidence.is_none()) {
            row.message.get_or_insert_with(|| format!("the evidence was not completed: {}", advice::message(cause)));
        }
    }
    rows
}
