//! A multi-version store that keeps one isolation level, and takes the liberties which that level leaves.

use fastrand::Rng;

use super::number;
use crate::kernel::history::Status;
use crate::kernel::transactions::{Isolation, Precedence, Visibility};
use crate::kernel::value::Value;

/// How many commits a replica may lag, where the level does not keep real time.
const MOST_LAG: u32 = 20;
/// Under read-uncommitted, one in this many transactions rolls back and leaves its last write to be read.
const ROLLBACK_ODDS: u32 = 20;

/// A step that a client asks for.
#[derive(Clone, Copy)]
pub(super) enum Request {
    Read(u32),
    /// A write of nil is a delete.
    Write(u32, Value),
    Insert(u32, Value),
    /// The first and the last key of a range.
    Scan(u32, u32),
}

impl Request {
    /// The key and the value that it writes.
    pub fn written(self) -> Option<(u32, Value)> {
        match self {
            Request::Write(key, value) | Request::Insert(key, value) => Some((key, value)),
            Request::Read(_) | Request::Scan(..) => None,
        }
    }
}

/// A transaction between its call and its return.
#[derive(Clone)]
pub(super) struct Running {
    steps: Vec<Request>,
    done: usize,
    /// The keys that must not change before it commits, each with the commit that it saw them at.
    guarded: Vec<(u32, u32)>,
    /// The latest commit that it has read from.
    latest_source: u32,
    /// What each read saw: the writes to its key so far, or for a scan a key and a value for each row.
    pub reads: Vec<Vec<Value>>,
    /// Whether the request is lost with even odds. Drawn when it first runs.
    pub times_out: Option<bool>,
    /// Whether it is acknowledged without its writes being installed.
    pub is_dropped: bool,
    pub outcome: Option<Status>,
}

impl Running {
    pub fn new(steps: Vec<Request>) -> Running {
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
        self.steps.iter().filter_map(|request| request.written())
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

    pub fn has_row(&self, key: u32) -> bool {
        self.logs[key as usize].last().is_some_and(|&(_, value)| value != Value::NIL)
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
        let is_duplicate = |request: &Request| matches!(*request, Request::Insert(key, _) if self.has_row(key));
        if is_lost || rolls_back || running.steps.iter().any(is_duplicate) || running.guarded.iter().any(is_changed) {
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
        let request = running.steps[running.done];
        running.done += 1;
        match request {
            // A new row conflicts with nothing. It only needs its key to be free when it commits.
            Request::Insert(..) => {}
            Request::Write(key, _) => {
                let bars_concurrent_writers = visibility.implies(Visibility::UpdateAtomic)
                    || matches!(visibility, Visibility::Consistent | Visibility::Monotonic);
                if bars_concurrent_writers {
                    running.guarded.push((key, self.visible(key, view).last().map_or(0, |&(commit, _)| commit)));
                }
            }
            Request::Read(key) => {
                let seen = self.read(running, key, view);
                running.reads.push(seen);
            }
            Request::Scan(first, last) => {
                let mut rows = Vec::new();
                for key in first..=last {
                    if let Some(&value) = self.read(running, key, view).last().filter(|&&value| value != Value::NIL) {
                        rows.extend([number(key), value]);
                    }
                }
                running.reads.push(rows);
            }
        }
    }

    /// The writes to `key` that are in `view`, each with the number of its commit.
    fn visible(&self, key: u32, view: View) -> &[(u32, Value)] {
        let log = &self.logs[key as usize];
        &log[..log.partition_point(|&(commit, _)| commit <= view.snapshot || Some(commit) == view.early)]
    }

    /// The elements of a list. For a register, the last of these values is the one that is read.
    fn read(&self, running: &mut Running, key: u32, view: View) -> Vec<Value> {
        let (visibility, visible) = (self.isolation.visibility, self.visible(key, view));
        let source = visible.last().map_or(0, |&(commit, _)| commit);
        running.latest_source = running.latest_source.max(source);
        let visible = if self.lists { visible } else { &visible[visible.len().saturating_sub(1)..] };
        let mut seen: Vec<Value> = visible.iter().map(|&(_, value)| value).collect();
        seen.extend(self.rolled_back.filter(|&(dirty, _)| dirty == key).map(|(_, value)| value));
        let before = seen.len();
        let own_writes = running.steps[..running.done].iter().filter_map(|request| request.written());
        seen.extend(own_writes.filter(|&(written, _)| written == key).map(|(_, value)| value));
        // A list that was read with the transaction's own appends on top must be installed just so.
        let shows_own_appends = self.lists && seen.len() > before;
        let holds_cursor = visibility == Visibility::Cursor && running.writes().any(|(written, _)| written == key);
        if shows_own_appends || holds_cursor {
            running.guarded.push((key, source));
        }
        seen
    }
}
