//! Limits on the time, memory and search states that one history may use.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// What one history may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Wall time, reading included.
    pub timeout: Duration,
    /// Bytes.
    pub max_memory: u64,
    /// Search states, or `None` for any number.
    pub max_states: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Limits { timeout: Duration::from_secs(60), max_memory: 2 << 30, max_states: None }
    }
}

/// The limit that ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exhausted {
    /// [`Limits::timeout`].
    #[error("the time ran out")]
    Time,
    /// [`Limits::max_memory`].
    #[error("the search reached its limit on memory")]
    Memory,
    /// [`Limits::max_states`].
    #[error("the search reached its limit on states")]
    States,
}

/// [`Limits`] with the clock running, shared by the threads that work on one history.
#[derive(Debug)]
pub struct Budget {
    limits: Limits,
    deadline: Option<Instant>,
    states: AtomicU64,
    memory: AtomicU64,
}

impl Default for Budget {
    fn default() -> Self {
        Budget::start(Limits::default())
    }
}

impl Budget {
    /// Starts the clock.
    pub fn start(limits: Limits) -> Budget {
        let deadline = Instant::now().checked_add(limits.timeout);
        Budget { limits, deadline, states: AtomicU64::new(0), memory: AtomicU64::new(0) }
    }

    /// A separate budget for an optional piece of work, with the same deadline and at most `states` states.
    ///
    /// Limiting such work by states and not by time keeps the result the same on every machine.
    pub fn side(&self, states: u64) -> Budget {
        let limits = Limits { max_states: Some(states), ..self.limits };
        Budget { limits, deadline: self.deadline, states: AtomicU64::new(0), memory: AtomicU64::new(0) }
    }

    /// Runs `work` on at most `states` of this budget's states. The result is `None` if it needed more.
    pub fn attempt<T>(
        &self,
        states: u64,
        work: impl FnOnce(&Budget) -> Result<T, Exhausted>,
    ) -> Result<Option<T>, Exhausted> {
        let left = self.limits.max_states.map_or(u64::MAX, |limit| limit.saturating_sub(self.states()));
        let side = self.side(states.min(left));
        let result = work(&side);
        self.count(side.states());
        match result {
            Err(Exhausted::States) if states < left => self.check_time().map(|()| None),
            result => result.map(Some),
        }
    }

    /// The limits that this budget started with.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// States counted by the meters that have been dropped or have polled.
    pub fn states(&self) -> u64 {
        self.states.load(Relaxed)
    }

    /// Counts states that a [`Budget::side`] has used.
    pub fn count(&self, states: u64) {
        self.states.fetch_add(states, Relaxed);
    }

    /// Fails once the deadline has passed.
    pub fn check_time(&self) -> Result<(), Exhausted> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) { Err(Exhausted::Time) } else { Ok(()) }
    }

    /// A meter for one thread's work.
    pub fn meter(&self) -> Meter<'_> {
        let mut meter = Meter { budget: self, unreported: 0, poll_at: 0, held: 0 };
        meter.schedule(self.states());
        meter
    }
}

/// States between two looks at the clock.
const POLL_INTERVAL: u64 = 1024;

/// Charges work to a [`Budget`] without touching shared memory or the clock at each step.
#[derive(Debug)]
pub struct Meter<'a> {
    budget: &'a Budget,
    unreported: u64,
    poll_at: u64,
    held: u64,
}

impl Meter<'_> {
    /// Counts `states` more search states.
    #[inline]
    pub fn spend(&mut self, states: u64) -> Result<(), Exhausted> {
        self.unreported += states;
        if self.unreported < self.poll_at { Ok(()) } else { self.poll() }
    }

    /// Declares that this piece of work now holds `bytes` in all. Dropping the meter gives them back.
    pub fn hold(&mut self, bytes: usize) -> Result<(), Exhausted> {
        let change = (bytes as u64).wrapping_sub(self.held);
        self.held = bytes as u64;
        let total = self.budget.memory.fetch_add(change, Relaxed).wrapping_add(change);
        if total > self.budget.limits.max_memory { Err(Exhausted::Memory) } else { Ok(()) }
    }

    /// Fails once the deadline has passed.
    pub fn check_time(&self) -> Result<(), Exhausted> {
        self.budget.check_time()
    }

    #[cold]
    fn poll(&mut self) -> Result<(), Exhausted> {
        let spent = std::mem::take(&mut self.unreported);
        let total = self.budget.states.fetch_add(spent, Relaxed) + spent;
        self.schedule(total);
        if self.budget.limits.max_states.is_some_and(|limit| total > limit) {
            return Err(Exhausted::States);
        }
        self.budget.check_time()
    }

    fn schedule(&mut self, total: u64) {
        let left = self.budget.limits.max_states.map_or(u64::MAX, |limit| limit.saturating_sub(total));
        self.poll_at = POLL_INTERVAL.min(left.saturating_add(1));
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.budget.states.fetch_add(self.unreported, Relaxed);
        self.budget.memory.fetch_sub(self.held, Relaxed);
    }
}
