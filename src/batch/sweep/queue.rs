//! Hands out histories so that no core idles: large ones first and alone, small ones in batches.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard};

use super::reuse::Check;
use crate::batch::archive::{Found, Location, is_named_as_compressed};

/// A batch is a few milliseconds of work.
const BATCH_BYTES: u64 = 2 << 20;
const BATCH_HISTORIES: usize = 128;

/// About what compression does to a history.
const COMPRESSION_RATIO: u64 = 10;

/// The overhead of any history, however short, as the number of bytes that take as long to read.
const FIXED_COST: u64 = 4 << 10;

/// A history that waits for a worker.
#[derive(Clone, Copy)]
pub(super) struct Ticket<'a> {
    pub(super) check: &'a Check<'a>,
    /// Whether it was in a batch whose worker died. It is then sent alone, to find out which history was to blame.
    pub(super) suspect: bool,
}

/// About how many bytes of text a history is.
pub(super) fn weight(found: &Found) -> u64 {
    let compressed = is_named_as_compressed(&found.path);
    FIXED_COST + found.size.min(1 << 40) * if compressed { COMPRESSION_RATIO } else { 1 }
}

impl Ticket<'_> {
    fn weight(&self) -> u64 {
        weight(self.check.found)
    }

    /// Whether it must be a batch by itself. A member of a compressed tar file must, so that it is never handed back: a
    /// worker cannot seek backwards in one.
    fn goes_alone(&self) -> bool {
        self.suspect || self.check.task.location.is_sequential()
    }
}

struct State<'a> {
    waiting: VecDeque<Ticket<'a>>,
    /// The weight of all that waits or is with a worker.
    unfinished: u64,
    closed: bool,
}

pub(super) struct Queue<'a> {
    state: Mutex<State<'a>>,
    changed: Condvar,
    jobs: usize,
    /// More jobs than cores can hide a slow disk, but more threads for one history only get in each other's way.
    most_threads: usize,
}

impl<'a> Queue<'a> {
    pub(super) fn new(checks: &'a [Check<'a>], jobs: usize) -> Queue<'a> {
        let mut waiting: Vec<_> = checks.iter().map(|check| Ticket { check, suspect: false }).collect();
        let rank = |ticket: &Ticket<'a>| -> (Reverse<u64>, &'a Location) {
            let location = &ticket.check.task.location;
            (Reverse(if location.is_sequential() { 0 } else { ticket.weight() / (BATCH_BYTES / 8) }), location)
        };
        waiting.sort_by_key(rank);
        let unfinished = waiting.iter().map(Ticket::weight).sum();
        Queue {
            state: Mutex::new(State { waiting: waiting.into(), unfinished, closed: false }),
            changed: Condvar::new(),
            jobs,
            most_threads: std::thread::available_parallelism().map_or(jobs, |cores| jobs.min(cores.get())),
        }
    }

    fn state(&self) -> MutexGuard<'_, State<'a>> {
        self.state.lock().expect("no holder panics")
    }

    /// The next batch, and the threads that it may use. Waits while another worker may yet hand some back.
    pub(super) fn take(&self) -> Option<(VecDeque<Ticket<'a>>, usize)> {
        let idle = |state: &mut State| state.waiting.is_empty() && state.unfinished > 0 && !state.closed;
        let mut state = self.changed.wait_while(self.state(), idle).expect("no holder panics");
        let first = state.waiting.pop_front().filter(|_| !state.closed)?;
        let (mut batch, mut weight) = (VecDeque::from([first]), first.weight());
        // Batches shrink towards the end, so that the workers finish together.
        let most = BATCH_HISTORIES.min(state.waiting.len() / (2 * self.jobs));
        while !first.goes_alone()
            && batch.len() < most
            && let Some(next) =
                state.waiting.pop_front_if(|next| !next.goes_alone() && weight + next.weight() <= BATCH_BYTES)
        {
            weight += next.weight();
            batch.push_back(next);
        }
        // Its threads are in proportion to its share of the unfinished work, doubled since size only hints at the work.
        let share = 2.0 * self.jobs as f64 * weight as f64 / state.unfinished as f64;
        let threads = if batch.len() == 1 { (share.ceil() as usize).min(self.most_threads) } else { 1 };
        Some((batch, threads))
    }

    /// Puts tickets that were taken back at the front.
    pub(super) fn hand_back(&self, tickets: impl DoubleEndedIterator<Item = Ticket<'a>>) {
        let mut state = self.state();
        tickets.rev().for_each(|ticket| state.waiting.push_front(ticket));
        self.changed.notify_all();
    }

    pub(super) fn finish(&self, ticket: Ticket) {
        let mut state = self.state();
        state.unfinished -= ticket.weight();
        if state.unfinished == 0 {
            self.changed.notify_all();
        }
    }

    /// Hands out nothing more.
    pub(super) fn close(&self) {
        self.state().closed = true;
        self.changed.notify_all();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state().closed
    }
}
