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
#[derive(Clone)]
pub(super) struct Running {
    /// A key, with the value to write unless the step is a read.
    steps: Vec<(u32, Option<Value>)>,
    done: usize,
    /// The keys that must not change before it commits, each with the commit that it saw them at.
    guarded: Vec<(u32, u32)>,
    /// The latest commit that it has read from.
    latest_source: u32,
    pub reads: Vec<Vec<Value>>,
    /// Whether the request is lost with even odds. Drawn when it first runs.
    pub times_out: Option<bool>,
    /// Whether it is acknowledged without its writes being installed.
    pub is_dropped: bool,
    pub outcome: Option<Status>,
}

impl Running {
    pub fn new(steps: Vec<(u32, Option<Value>)>) -> Running {
        Running {
            steps,
            done: 0,
            guarded: Vec::new(),
            latest_source: 0,
            reads: Vec::new(),
            times_out: None,
            is_dropped: false,
            outcome: None,
        }
    }

    fn writes(&self) -> impl Iterator<Item = (u32, Value)> {
        self.steps.iter().filter_map(|&(key, value)| Some((key, value?)))
    }
}

/// The commits that a transaction sees.
#[derive(Clone, Copy)]
struct View {
    /// All up to this one.
    snapshot: u32,
    /// And one that reached its replica early. All that this depends on is in the snapshot.
    early: Option<u32>,
}

pub(super) struct Database {
    isolation: Isolation,
    pub lists: bool,
    /// By key: each write with the number of its commit.
    logs: Vec<Vec<(u32, Value)>>,
    commits: u32,
    /// By commit: the latest one that it read from or overwrote.
    dependencies: Vec<u32>,
    rolled_back: Option<(u32, Value)>,
}

impl Database {
    pub fn new(isolation: Isolation, lists: bool, keys: u32) -> Database {
        let logs = vec![Vec::new(); keys as usize];
        Database { isolation, lists, logs, commits: 0, dependencies: vec![0], rolled_back: None }
    }

    pub fn commits(&self) -> u32 {
        self.commits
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
            let by_statement =
                !is_serial && !visibility.implies(Visibility::Atomic) && visibility != Visibility::Consistent;
            let must_be_current = by_statement || (is_serial && running.writes().next().is_some());
            let oldest = match self.isolation.precedence {
                Precedence::None if !must_be_current => 0,
                Precedence::Session if !must_be_current => *horizon,
                _ => self.commits,
            };
            *horizon = rng.u32(oldest.max(self.commits.saturating_sub(MOST_LAG))..=self.commits);
            let view = View { snapshot: *horizon, early: self.early_commit(*horizon, rng) };
            for _ in 0..if by_statement { 1 } else { running.steps.len() } {
                self.execute(running, view);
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
        if running.writes().next().is_some() && !running.is_dropped {
            self.commits += 1;
            let overwritten = running.writes().filter_map(|(key, _)| Some(self.logs[key as usize].last()?.0));
            self.dependencies.push(overwritten.fold(running.latest_source, u32::max));
            for (key, value) in running.writes() {
                self.logs[key as usize].push((self.commits, value));
            }
            *horizon = self.commits;
        }
        running.outcome = Some(Status::Ok);
    }

    /// At the levels that let replicas apply independent commits in different orders: one from after `snapshot`.
    fn early_commit(&self, snapshot: u32, rng: &mut Rng) -> Option<u32> {
        let allows_forks = match self.isolation.visibility {
            Visibility::UpdateAtomic | Visibility::Consistent | Visibility::ParallelSnapshot => true,
            Visibility::Causal => self.isolation.precedence == Precedence::None,
            _ => false,
        };
        if !allows_forks || snapshot == self.commits {
            return None;
        }
        let commit = rng.u32(snapshot + 1..=self.commits);
        (self.dependencies[commit as usize] <= snapshot).then_some(commit)
    }

    fn execute(&mut self, running: &mut Running, view: View) {
        let visibility = self.isolation.visibility;
        let (key, value) = running.steps[running.done];
        running.done += 1;
        let log = &self.logs[key as usize];
        let visible = &log[..log.partition_point(|&(commit, _)| commit <= view.snapshot || Some(commit) == view.early)];
        let source = visible.last().map_or(0, |&(commit, _)| commit);
        if value.is_some() {
            let bars_concurrent_writers = visibility.implies(Visibility::UpdateAtomic)
                || matches!(visibility, Visibility::Consistent | Visibility::Monotonic);
            if bars_concurrent_writers {
                running.guarded.push((key, source));
            }
            return;
        }
        running.latest_source = running.latest_source.max(source);
        let visible = if self.lists { visible } else { &visible[visible.len().saturating_sub(1)..] };
        let mut seen: Vec<Value> = visible.iter().map(|&(_, value)| value).collect();
        seen.extend(self.rolled_back.filter(|&(dirty, _)| dirty == key).map(|(_, value)| value));
        let before = seen.len();
        seen.extend(running.steps[..running.done].iter().filter(|step| step.0 == key).filter_map(|step| step.1));
        // A list that was read with the transaction's own appends on top must be installed just so.
        let shows_own_appends = self.lists && seen.len() > before;
        let holds_cursor = visibility == Visibility::Cursor && running.writes().any(|(written, _)| written == key);
        if shows_own_appends || holds_cursor {
            running.guarded.push((key, source));
        }
        running.reads.push(seen);
    }
}
