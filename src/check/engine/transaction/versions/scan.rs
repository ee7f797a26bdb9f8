//! Walks the steps key by key, so that each lookup is in a table small enough to stay in the cache.

use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use super::{Key, Reader, Sighting, Version, VersionId, Versions};
use crate::check::engine::graph::{Groups, NONE};
use crate::check::outcome::VersionOrderSource;
use crate::check::threads;
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{History, Op, Status, Step, StepKind};
use crate::kernel::transactions::{DirectAnomaly, StepId, Transactions};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Malformed, Undecided};

/// A write, or a read by an ok transaction.
#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub at: StepId,
    pub value: Value,
    pub status: Status,
    pub kind: StepKind,
}

impl Access {
    #[inline]
    pub fn is_read(&self) -> bool {
        self.kind.is_read()
    }
}

impl Default for Access {
    fn default() -> Access {
        Access { at: StepId::default(), value: Value::NIL, status: Status::Ok, kind: StepKind::Write }
    }
}

/// The steps on each key, by transaction and then in program order. Keys are numbered by first use.
#[derive(Debug)]
pub(in crate::check::engine::transaction) struct Accesses {
    keys: Vec<Value>,
    by_key: Groups<Access>,
}

impl Accesses {
    pub fn of(history: &History) -> Accesses {
        let (mut keys, mut sizes, mut numbers) = (Vec::new(), Vec::new(), HashMap::default());
        let mut key_of_step = Vec::with_capacity(history.steps.len());
        // Reads and writes alternate at random, so telling them apart must not take a branch.
        let counts = |op: &Op, step: &Step| op.is_ok() | !step.kind.is_read();
        for op in &history.ops {
            for step in history.steps_of(op) {
                let key = numbers.get(&step.key).copied().unwrap_or_else(|| {
                    numbers.insert(step.key, keys.len() as u32);
                    keys.push(step.key);
                    sizes.push(0);
                    keys.len() as u32 - 1
                });
                sizes[key as usize] += u32::from(counts(op, step));
                key_of_step.push(key);
            }
        }
        let by_key = Groups::with_sizes(&sizes, |accesses| {
            let mut passed = 0;
            for (id, op) in history.numbered() {
                for (index, step) in history.steps_of(op).iter().enumerate().filter(|(_, step)| counts(op, step)) {
                    let at = StepId { op: id, step: index as u32 };
                    let access = Access { at, value: step.value, status: op.status, kind: step.kind };
                    accesses.add(key_of_step[passed + index], access);
                }
                passed += op.step_count as usize;
            }
        });
        Accesses { keys, by_key }
    }

    /// The versions under every level but read-uncommitted.
    pub fn versions(&self, recorded: &Transactions, budget: &Budget) -> Result<Result<Versions, Malformed>, Undecided> {
        let mut committed: Vec<bool> = recorded.history.ops.iter().map(Op::is_ok).collect();
        let mut found = self.scan(recorded, Reads::Committed, committed.clone(), budget)?;
        if let Ok(Versions { observed, .. }) = &found
            && !observed.is_empty()
        {
            // A pending transaction seen on one key has versions of its other keys too.
            for &op in observed {
                committed[op as usize] = true;
            }
            found = self.scan(recorded, Reads::Committed, committed, budget)?;
        }
        Ok(found)
    }

    /// The same with every pending transaction taken as committed, for a history that is known to be well formed.
    pub fn versions_with_pending(&self, recorded: &Transactions, budget: &Budget) -> Result<Versions, Undecided> {
        let committed = recorded.history.ops.iter().map(|op| op.status != Status::Failed).collect();
        Ok(self.scan(recorded, Reads::Committed, committed, budget)?.expect("the history is well formed"))
    }

    /// The versions of lists under read-uncommitted, where only the appends of ok transactions have an order.
    pub fn dirty_versions(&self, recorded: &Transactions, budget: &Budget) -> Result<Versions, Undecided> {
        let committed = recorded.history.ops.iter().map(Op::is_ok).collect();
        Ok(self.scan(recorded, Reads::Dirty, committed, budget)?.expect("the history is well formed"))
    }

    /// Scans runs of keys side by side, and joins what they show.
    fn scan(
        &self,
        recorded: &Transactions,
        reads: Reads,
        committed: Vec<bool>,
        budget: &Budget,
    ) -> Result<Result<Versions, Malformed>, Undecided> {
        let mut meter = budget.meter();
        meter.hold(self.by_key.bytes() * 2)?;
        let scan = |keys: Range<u32>| self.scan_keys(keys, Scan::new(recorded, reads, &committed), budget);
        let parts: Vec<_> = match threads::shares(recorded.history.ops.len()) {
            1 => vec![scan(0..self.keys.len() as u32)?],
            shares => self.by_key.even_runs(shares).into_par_iter().map(scan).collect::<Result<_, _>>()?,
        };
        let faults = parts.iter().filter_map(|part| part.as_ref().err());
        if let Some(first) = faults.min_by_key(|malformed| malformed.line) {
            return Ok(Err(first.clone()));
        }
        let mut all = parts.into_iter().flatten().reduce(Versions::followed_by).unwrap_or_default();
        all.committed = committed;
        all.sightings.sort_by_key(|sighting| !sighting.is_phantom);
        all.has_ambiguous_reads |= recorded.expansion.is_some();
        Ok(Ok(all))
    }

    fn scan_keys(
        &self,
        keys: Range<u32>,
        mut scan: Scan,
        budget: &Budget,
    ) -> Result<Result<Versions, Malformed>, Exhausted> {
        for number in keys {
            if number % KEYS_BETWEEN_CLOCKS == 0 {
                budget.check_time()?;
            }
            scan.key(self.keys[number as usize], &self.by_key[number]);
        }
        Ok(scan.finish())
    }
}

const KEYS_BETWEEN_CLOCKS: u32 = 256;

/// What a read may show.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reads {
    Committed,
    Dirty,
}

/// A write to the key in hand.
#[derive(Clone, Copy, Debug)]
pub(super) struct Write {
    pub at: StepId,
    pub value: Value,
    pub status: Status,
    /// Whether it is its transaction's last to the key.
    pub is_last: bool,
    /// Whether its transaction began with an insert of the key, and so overwrites nothing.
    pub is_new_row: bool,
    /// The version that it is part of, or [`NONE`].
    pub version: VersionId,
}

/// The writes of one value to the key in hand.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sources {
    /// An index into [`Scan::writes`]: of a legal source if there is one.
    pub write: u32,
    /// How many another transaction could legally have seen.
    pub legal: u32,
    pub total: u32,
}

/// The state of one walk over the keys.
pub(super) struct Scan<'a> {
    pub recorded: &'a Transactions<'a>,
    pub dirty: bool,
    /// By transaction.
    pub committed: &'a [bool],
    /// It lacks `committed`.
    pub found: Versions,
    pub malformed: Option<Malformed>,
    pub writes: Vec<Write>,
    pub sources: HashMap<Value, Sources>,
    pub lists: super::lists::Scratch,
    /// The reads of the key in hand.
    reads: Vec<(VersionId, Reader)>,
    /// By version of the key in hand: the first transaction to read it and write over it, and the value read.
    first_updates: Vec<Option<([StepId; 2], Value)>>,
}

impl<'a> Scan<'a> {
    fn new(recorded: &'a Transactions<'a>, reads: Reads, committed: &'a [bool]) -> Scan<'a> {
        Scan {
            recorded,
            dirty: reads == Reads::Dirty,
            committed,
            found: Versions::default(),
            malformed: None,
            writes: Vec::new(),
            sources: HashMap::default(),
            lists: Default::default(),
            reads: Vec::new(),
            first_updates: Vec::new(),
        }
    }

    fn finish(self) -> Result<Versions, Malformed> {
        self.malformed.map_or(Ok(self.found), Err)
    }

    fn key(&mut self, value: Value, accesses: &[Access]) {
        self.index_writes(accesses);
        let initial = self.found.all.len() as VersionId;
        self.found.keys.push(Key {
            value,
            initial,
            recorded_end: initial + 1,
            loose: initial + 1..initial + 1,
            longest: None,
            reads: (accesses.len() - self.writes.len()) as u32,
            writes: self.writes.iter().filter(|write| write.status == Status::Ok).count() as u32,
            unknown_source_reads: 0,
            source: VersionOrderSource::Missing,
        });
        self.add_version(StepId { op: NONE, step: 0 });
        self.first_updates.clear();
        self.first_updates.resize(self.writes.len() + 1, None);
        if self.recorded.lists {
            self.list(value, accesses)
        } else {
            self.register(value, accesses)
        }
        self.found.readers.add_groups(self.found.all.len() - initial as usize, &self.reads);
        self.reads.clear();
    }

    fn index_writes(&mut self, accesses: &[Access]) {
        self.writes.clear();
        for &Access { at, value, status, kind } in accesses.iter().filter(|access| !access.is_read()) {
            let mut is_new_row = kind == StepKind::Insert;
            if let Some(previous) = self.writes.last_mut() {
                previous.is_last = previous.at.op != at.op;
                is_new_row |= previous.is_new_row && !previous.is_last;
            }
            self.writes.push(Write { at, value, status, is_last: true, is_new_row, version: NONE });
        }
        self.sources.clear();
        // Clearing costs as much as the table is large, so a hot key must not leave it large.
        self.sources.shrink_to(self.writes.len() * 2 + 64);
        for (write, index) in self.writes.iter().zip(0..) {
            let sources = self.sources.entry(write.value).or_insert(Sources { write: index, legal: 0, total: 0 });
            sources.total += 1;
            if write.status != Status::Failed && (write.is_last || self.recorded.lists) {
                (sources.write, sources.legal) = (index, sources.legal + 1);
            }
        }
    }

    /// The key in hand.
    pub fn current(&mut self) -> &mut Key {
        self.found.keys.last_mut().expect("a key is being scanned")
    }

    pub fn add_version(&mut self, write: StepId) -> VersionId {
        self.found.all.push(Version { key: self.found.keys.len() as u32 - 1, write, next: NONE });
        self.found.all.len() as VersionId - 1
    }

    /// Ends the key's versions: those below `recorded_end` are in order, and those below `settled_end` come first.
    pub fn close_versions(&mut self, recorded_end: VersionId, settled_end: VersionId) {
        let end = self.found.all.len() as VersionId;
        let key = self.current();
        (key.recorded_end, key.loose) = (recorded_end, settled_end..end);
        for version in key.initial..recorded_end - 1 {
            self.found.all[version as usize].next = version + 1;
        }
    }

    /// Names the source of an order that was not asserted.
    pub fn name_source(&mut self, is_observed: bool) {
        let initial = self.current().initial;
        self.current().source = match self.found.all.len() as VersionId - initial {
            ..=2 => VersionOrderSource::SingleWriter,
            _ if is_observed => VersionOrderSource::Observed,
            _ => VersionOrderSource::Missing,
        };
    }

    /// Records that a read saw `write`, which therefore committed.
    #[inline]
    pub fn observe(&mut self, write: &Write) {
        if write.status == Status::Pending {
            self.found.observed.insert(write.at.op);
        }
    }

    /// Records a read of `version` by a transaction that overwrites what it read with `update`, if any.
    #[inline]
    pub fn add_read(&mut self, version: VersionId, read: &Access, update: Option<Write>) {
        let is_left_out = read.kind.is_left_out();
        if let Some(&(last, reader)) = self.reads.last()
            && (last, reader.read.op, reader.is_left_out) == (version, read.at.op, is_left_out)
        {
            return;
        }
        let key = self.current();
        let (initial, updates) = (key.initial, update.is_some_and(|write| key.loose.contains(&write.version)));
        self.reads.push((version, Reader { read: read.at, updates, is_left_out }));
        let Some(write) = update else { return };
        let next = &mut self.found.all[version as usize].next;
        if *next == NONE && updates {
            *next = write.version;
        }
        if is_left_out || write.is_new_row {
            return;
        }
        let ([first_read, first_write], value) =
            *self.first_updates[(version - initial) as usize].get_or_insert(([read.at, write.at], read.value));
        let recorded = self.recorded;
        if first_read.op != read.at.op && recorded.elements(value) == recorded.elements(read.value) {
            self.sight(DirectAnomaly::LostUpdate { reads: [first_read, read.at], writes: [first_write, write.at] });
        }
    }

    #[cold]
    pub fn sight(&mut self, anomaly: DirectAnomaly) {
        self.sight_as(anomaly, false);
    }

    #[cold]
    pub fn sight_as(&mut self, anomaly: DirectAnomaly, is_phantom: bool) {
        let key = self.found.keys.len() as u32 - 1;
        let mut of_key = self.found.sightings.iter_mut().rev().take_while(|sighting| sighting.key == key);
        match of_key.find(|sighting| sighting.anomaly.name() == anomaly.name()) {
            Some(sighting) if is_phantom && !sighting.is_phantom => {
                *sighting = Sighting { key, anomaly, count: sighting.count + 1, is_phantom };
            }
            Some(sighting) => sighting.count += 1,
            None => self.found.sightings.push(Sighting { key, anomaly, count: 1, is_phantom }),
        }
    }
}

/// Each transaction's accesses to a key, with the range of its writes in [`Scan::writes`].
pub(super) fn transactions(accesses: &[Access]) -> impl Iterator<Item = (&[Access], Range<usize>)> {
    accesses.chunk_by(|a, b| a.at.op == b.at.op).scan(0, |end, steps| {
        let start = *end;
        *end += steps.iter().filter(|access| !access.is_read()).count();
        Some((steps, start..*end))
    })
}
