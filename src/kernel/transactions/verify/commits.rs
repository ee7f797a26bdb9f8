//! Replays an order of commits on a store that keeps every version, and finds the version that each read saw.
//!
//! If every read saw a version that had committed before its own transaction, the history is read-committed.
//! `obligations` then checks what the stronger levels add: that no read missed a version which it must see.

use foldhash::HashMap;

use super::precedence::Progress;
use super::{blame, dirty, ensure, obligations};
use crate::kernel::history::{Op, OpId, Step, StepKind};
use crate::kernel::transactions::{Commits, Isolation, StepId, Transactions, Visibility};
use crate::kernel::value::Value;
use crate::kernel::verdict::Rejected;

/// A place in the order of commits, from 1. The initial versions are at 0.
pub(super) type Position = u32;

/// How many versions of a register are looked through for a value, before an index of the older ones is made.
const RECENT_VERSIONS: usize = 32;

/// A state that a transaction left a key in.
#[derive(Clone, Copy)]
pub(super) struct Version {
    pub position: Position,
    /// How much of [`KeyLog::values`] was written by then.
    end: u32,
    /// The last of those values. Having it here spares each read of a register a cache miss.
    value: Value,
    /// Whether the transaction inserted it, and so overwrote nothing.
    pub is_new_row: bool,
}

/// Everything that was written to one key.
pub(super) struct KeyLog {
    key: Value,
    /// The initial register value or list, then each value written.
    values: Vec<Value>,
    /// The initial one first.
    pub versions: Vec<Version>,
    /// The last read by anyone, unless it returned its transaction's own write to a register.
    last_read: Option<PastRead>,
    /// For a register: the latest of its first `indexed` versions that has each value.
    index: HashMap<Value, u32>,
    indexed: usize,
}

#[derive(Clone, Copy)]
struct PastRead {
    position: Position,
    version: u32,
}

/// A step that reads a version of another transaction, or a transaction's first write to a key if it is not an insert.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub is_read: bool,
    pub step: u32,
    /// An index into [`Execution::keys`].
    pub key: u32,
    /// An index into [`KeyLog::versions`]: the one read, or the one overwritten.
    pub version: u32,
    /// Where that version was committed.
    pub writer: Position,
}

/// The key of a step, with its last version from before the step's transaction.
#[derive(Clone, Copy)]
struct Found {
    key: u32,
    latest: u32,
    version: Version,
}

/// What a replay has found.
pub(super) struct Execution<'a> {
    pub recorded: &'a Transactions<'a>,
    pub order: &'a [OpId],
    pub keys: Vec<KeyLog>,
    accesses: Vec<Access>,
    /// By position: where its accesses end.
    access_ends: Vec<u32>,
    /// The reads that missed a version which committed before their transaction, each with its reader's position.
    pub stale_reads: Vec<(Position, Access)>,
}

struct Replay<'a> {
    execution: Execution<'a>,
    numbers: HashMap<Value, u32>,
    /// By step of the running transaction.
    found: Vec<Found>,
    /// For the reads that the proof gives a source: its position.
    sources: HashMap<StepId, Position>,
    sees_own_writes: bool,
    allows_phantoms: bool,
    /// Whether the level limits what a read may miss, so that accesses are needed.
    has_obligations: bool,
}

pub(super) fn check(recorded: &Transactions, isolation: Isolation, commits: &Commits) -> Result<(), Rejected> {
    let needs_schedule = isolation.is_scheduled() || recorded.needs_realtime_schedule(isolation);
    ensure(!needs_schedule, || "this level needs a schedule".into())?;
    let order = &commits.order[..];
    let mut progress = Progress::new(recorded, isolation.precedence);
    for &id in order {
        progress.begin(id)?;
        progress.commit(id)?;
    }
    progress.finish()?;

    let mut replay = Replay {
        execution: Execution {
            recorded,
            order,
            keys: Vec::new(),
            accesses: Vec::new(),
            access_ends: vec![0],
            stale_reads: Vec::new(),
        },
        numbers: HashMap::default(),
        found: Vec::new(),
        sources: positions_of_sources(recorded, commits)?,
        sees_own_writes: isolation.sees_own_writes(),
        allows_phantoms: isolation.allows_phantoms(),
        has_obligations: !Visibility::Committed.implies(isolation.visibility),
    };
    if !isolation.is_dirty() || recorded.history.header.version_orders.is_some() {
        for (&id, position) in order.iter().zip(1..) {
            let op = recorded.history.op(id);
            replay.run(id, op, position, op.is_ok() && !isolation.is_dirty()).map_err(|fault| blame(op, fault))?;
        }
    }
    let is_asserted_kept = replay.execution.keys.iter().all(|log| log.installs(recorded.asserted(log.key)));
    ensure(is_asserted_kept, || "an asserted version order is not kept".into())?;
    if isolation.is_dirty() {
        dirty::check_reads(recorded, order)
    } else {
        obligations::check(replay.execution, isolation)
    }
}

/// A source only tells which version to look at. The replay checks that it has the value that was read.
fn positions_of_sources(recorded: &Transactions, commits: &Commits) -> Result<HashMap<StepId, Position>, Rejected> {
    let mut sources = HashMap::default();
    if commits.sources.is_empty() {
        return Ok(sources);
    }
    ensure(!recorded.lists, || "a list shows its sources by itself".into())?;
    let positions: HashMap<OpId, Position> = commits.order.iter().copied().zip(1..).collect();
    for source in &commits.sources {
        let position = source.write.map_or(Some(&0), |write| positions.get(&write.op));
        sources.insert(source.read, *position.ok_or_else(|| Rejected::Invalid("a source never commits".into()))?);
    }
    Ok(sources)
}

impl Execution<'_> {
    /// The accesses of the transaction at `position`, in program order.
    pub fn accesses(&self, position: Position) -> &[Access] {
        let position = position as usize;
        &self.accesses[self.access_ends[position - 1] as usize..self.access_ends[position] as usize]
    }

    pub fn op(&self, position: Position) -> &Op {
        self.recorded.history.op(self.order[position as usize - 1])
    }
}

impl Replay<'_> {
    /// Looks up all the keys of a transaction before it runs, so that their cache misses overlap.
    #[inline]
    fn find_keys(&mut self, op: &Op) {
        let Execution { recorded, keys, .. } = &mut self.execution;
        self.found.clear();
        for step in recorded.history.steps_of(op) {
            let key = *self.numbers.entry(step.key).or_insert_with(|| {
                keys.push(KeyLog::new(recorded, step.key));
                keys.len() as u32 - 1
            });
            let versions = &keys[key as usize].versions;
            self.found.push(Found { key, latest: versions.len() as u32 - 1, version: versions[versions.len() - 1] });
        }
    }

    #[inline]
    fn run(&mut self, id: OpId, op: &Op, position: Position, checks_reads: bool) -> Result<(), &'static str> {
        const UNEXPLAINED: &str = "reads what the order of commits does not give it";
        self.find_keys(op);
        let Execution { recorded, keys, accesses, access_ends, stale_reads, .. } = &mut self.execution;
        for (this, step) in recorded.history.steps_of(op).iter().zip(0..) {
            let Step { kind, value, .. } = *this;
            let Found { key, latest, version: Version { position: writer, end, .. } } = self.found[step as usize];
            let log = &mut keys[key as usize];
            if !kind.is_read() {
                let is_insert = kind == StepKind::Insert;
                if is_insert && log.register_value(latest as usize) != Value::NIL {
                    return Err("inserts a key that has a row");
                }
                let is_first = log.write(value, position, is_insert);
                if is_first && !is_insert && self.has_obligations {
                    accesses.push(Access { is_read: false, step, key, version: latest, writer });
                }
                continue;
            } else if !checks_reads {
                continue;
            }
            let own_writes = &log.values[end as usize..];
            let version = if recorded.lists {
                let list = recorded.list(value).ok_or(UNEXPLAINED)?;
                if self.sees_own_writes && !own_writes.is_empty() && list.len() != log.values.len() {
                    return Err("misses its own append");
                }
                log.version_of_list(list, latest).ok_or(UNEXPLAINED)?
            } else if self.sees_own_writes && own_writes.last().is_some_and(|&last| !recorded.fits(this, last)) {
                return Err("misses its own write");
            } else if own_writes.iter().rev().any(|&own| recorded.fits(this, own)) {
                continue;
            } else {
                let source = self.sources.get(&StepId { op: id, step }).copied();
                log.version_of_register(recorded, this, source, position, latest).ok_or(UNEXPLAINED)?
            };
            if let Some(previous) = log.last_read.replace(PastRead { position, version })
                && self.sees_own_writes
                && previous.position == position
                && previous.version != version
            {
                return Err("reads two versions of one key");
            }
            if self.has_obligations {
                let writer = log.versions[version as usize].position;
                let access = Access { is_read: true, step, key, version, writer };
                accesses.push(access);
                if version < latest && !(self.allows_phantoms && kind.is_left_out()) {
                    stale_reads.push((position, access));
                }
            }
        }
        access_ends.push(accesses.len() as u32);
        Ok(())
    }
}

impl KeyLog {
    fn new(recorded: &Transactions, key: Value) -> KeyLog {
        let initial = recorded.initial(key);
        let values = if recorded.lists { recorded.elements(initial).to_vec() } else { vec![initial] };
        let versions = vec![Version { position: 0, end: values.len() as u32, value: initial, is_new_row: false }];
        KeyLog { key, values, versions, last_read: None, index: HashMap::default(), indexed: 0 }
    }

    /// Tells if this is the transaction's first write to the key.
    #[inline]
    fn write(&mut self, value: Value, position: Position, is_insert: bool) -> bool {
        self.values.push(value);
        let own = self.versions.pop_if(|last| last.position == position);
        let is_new_row = own.map_or(is_insert, |own| own.is_new_row);
        self.versions.push(Version { position, end: self.values.len() as u32, value, is_new_row });
        own.is_none()
    }

    /// The version that the transaction at `position` left, if it wrote the key.
    pub fn version_at(&self, position: Position) -> Option<usize> {
        self.versions.binary_search_by_key(&position, |version| version.position).ok()
    }

    fn register_value(&self, version: usize) -> Value {
        self.versions[version].value
    }

    /// A list is a version, or the `latest` one with some of the reader's appends after it.
    #[inline]
    fn version_of_list(&self, list: &[Value], latest: u32) -> Option<u32> {
        if !self.values.starts_with(list) {
            return None;
        } else if list.len() >= self.versions[latest as usize].end as usize {
            return Some(latest);
        }
        let found = self.versions.binary_search_by_key(&list.len(), |version| version.end as usize);
        found.ok().map(|version| version as u32)
    }

    /// The version that `read`, by the transaction at `position`, saw. [`Commits::sources`] gives the rule. `latest` is
    /// the last version from before that transaction.
    #[inline]
    fn version_of_register(
        &mut self,
        recorded: &Transactions,
        read: &Step,
        source: Option<Position>,
        position: Position,
        latest: u32,
    ) -> Option<u32> {
        let fits = |version: usize| recorded.fits(read, self.register_value(version));
        if let Some(source) = source {
            let version = self.version_at(source)?;
            return (source < position && fits(version)).then_some(version as u32);
        }
        if let Some(previous) = self.last_read
            && previous.position == position
            && fits(previous.version as usize)
        {
            return Some(previous.version);
        }
        let end = latest as usize + 1;
        if read.kind.is_partial_read() {
            return (0..end).rfind(|&version| fits(version)).map(|version| version as u32);
        }
        let first_recent = end.saturating_sub(RECENT_VERSIONS);
        if let Some(version) = (first_recent..end).rfind(|&version| fits(version)) {
            return Some(version as u32);
        }
        while self.indexed < first_recent {
            self.index.insert(self.register_value(self.indexed), self.indexed as u32);
            self.indexed += 1;
        }
        self.index.get(&read.value).copied()
    }

    /// Whether the `asserted` versions of a register come in their order. Others may fall between them.
    fn installs(&self, asserted: &[Value]) -> bool {
        let mut awaited = asserted.get(1..).unwrap_or_default();
        for version in 1..self.versions.len() {
            match awaited {
                [] => break,
                [next, rest @ ..] if *next == self.register_value(version) => awaited = rest,
                _ => {}
            }
        }
        awaited.is_empty()
    }
}
