//! A multi-version store that keeps one isolation level, and takes the liberties which that level leaves.

use fastrand::Rng;

use crate::kernel::history::Status;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Isolation, Precedence, Visibility};

/// How many commits a replica may lag, where the level does not keep real time.
const MOST_LAG: u32 = 20;
/// Under read-uncommitted, one in this many transactions rolls back and leaves its last write to be read.
const ROLLBACK_ODDS: u32 = 20;

/// A transaction between its call and its return.
pub(super) struct Running {
    /// A key, with the value to write unless the step is a read.
    steps: Vec<(u32, Option<Value>)>,
    done: usize,
    /// The keys that must not change before it commits, each with the commit that it saw them at.
    guarded: Vec<(u32, u32)>,
    pub reads: Vec<Vec<Value>>,
    pub times_out: Option<bool>,
    pub outcome: Option<Status>,
}

impl Running {
    pub fn new(steps: Vec<(u32, Option<Value>)>) -> Running {
        Running { steps, done: 0, guarded: Vec::new(), reads: Vec::new(), times_out: None, outcome: None }
    }

    fn writes(&self) -> impl Iterator<Item = (u32, Value)> {
        self.steps.iter().filter_map(|&(key, value)| Some((key, value?)))
    }
}

pub(super) struct Database {
    isolation: Isolation,
    pub lists: bool,
    /// By key: each write with the number of its commit.
    logs: Vec<Vec<(u32, Value)>>,
    commits: u32,
    rolled_back: Option<(u32, Value)>,
}

impl Database {
    pub fn new(isolation: Isolation, lists: bool, keys: u32) -> Database {
        Database { isolation, lists, logs: vec![Vec::new(); keys as usize], commits: 0, rolled_back: None }
    }

    pub fn add_key(&mut self) -> u32 {
        self.logs.push(Vec::new());
        self.logs.len() as u32 - 1
    }

    /// Runs a transaction's next steps, or commits it. `horizon` is the latest commit that its session has seen.
    pub fn advance(&mut self, running: &mut Running, horizon: &mut u32, rng: &mut Rng) {
        let visibility = self.isolation.visibility;
        let is_serial = matches!(visibility, Visibility::Repeatable | Visibility::Serial);
        if running.done < running.steps.len() {
            let by_statement = matches!(visibility, Visibility::Uncommitted | Visibility::Committed);
            let must_be_current = by_statement || (is_serial && running.writes().next().is_some());
            let oldest = match self.isolation.precedence {
                Precedence::None if !must_be_current => 0,
                Precedence::Session if !must_be_current => *horizon,
                _ => self.commits,
            };
            *horizon = rng.u32(oldest.max(self.commits.saturating_sub(MOST_LAG))..=self.commits);
            for _ in 0..if by_statement { 1 } else { running.steps.len() } {
                self.execute(running, *horizon);
            }
            if !is_serial {
                return;
            }
        }
        let is_changed = |&(key, seen): &(u32, u32)| self.logs[key as usize].last().is_some_and(|last| last.0 > seen);
        let is_lost = running.times_out == Some(true) && rng.bool();
        let rolls_back = visibility == Visibility::Uncommitted && rng.u32(..ROLLBACK_ODDS) == 0;
        if is_lost || rolls_back || running.guarded.iter().any(is_changed) {
            self.rolled_back = running.writes().last().filter(|_| rolls_back);
            running.outcome = Some(Status::Failed);
            return;
        }
        if running.writes().next().is_some() {
            self.commits += 1;
            running.writes().for_each(|(key, value)| self.logs[key as usize].push((self.commits, value)));
            *horizon = self.commits;
        }
        running.outcome = Some(Status::Ok);
    }

    fn execute(&mut self, running: &mut Running, snapshot: u32) {
        let (key, value) = running.steps[running.done];
        running.done += 1;
        if value.is_some() {
            running.guarded.extend((self.isolation.visibility == Visibility::Snapshot).then_some((key, snapshot)));
            return;
        }
        let log = &self.logs[key as usize];
        let visible = &log[..log.partition_point(|&(commit, _)| commit <= snapshot)];
        let visible = if self.lists { visible } else { &visible[visible.len().saturating_sub(1)..] };
        let mut seen: Vec<Value> = visible.iter().map(|&(_, value)| value).collect();
        seen.extend(self.rolled_back.filter(|&(dirty, _)| dirty == key).map(|(_, value)| value));
        let before = seen.len();
        seen.extend(running.steps[..running.done].iter().filter(|step| step.0 == key).filter_map(|step| step.1));
        // A list that was read with the transaction's own appends on top must be installed just so.
        running.guarded.extend((self.lists && seen.len() > before).then_some((key, snapshot)));
        running.reads.push(seen);
    }
}
