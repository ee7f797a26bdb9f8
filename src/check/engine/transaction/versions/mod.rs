//! The versions of each key, who read them, and what the history shows of their order.

mod lists;
mod registers;
mod scan;

use std::cell::OnceCell;
use std::ops::Range;

use foldhash::HashSet;

use crate::check::engine::graph::{Groups, NONE};
use crate::check::outcome::VersionOrderSource;
use crate::kernel::history::OpId;
use crate::kernel::transactions::{DirectAnomaly, Grounds, StepId};
use crate::kernel::value::Value;

pub(super) use scan::Accesses;

/// An index into [`Versions::all`].
pub(super) type VersionId = u32;

/// A state of a key that a committed transaction left, or the initial one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Version {
    /// An index into [`Versions::keys`].
    pub key: u32,
    /// The last write to a register, or the first of a run of appends. Its `op` is [`NONE`] for the initial version.
    pub write: StepId,
    /// A version known to follow: the next recorded one, else that of a transaction that read this one. Or [`NONE`].
    pub next: VersionId,
}

/// A key. Its versions are consecutive: the initial one, the others whose place is settled, then the loose ones.
#[derive(Clone, Debug)]
pub(super) struct Key {
    pub value: Value,
    pub initial: VersionId,
    /// The versions below this are in their recorded order. Loose ones may fall between those that are not settled.
    pub recorded_end: VersionId,
    /// The versions that follow all settled ones, in an order to be found.
    pub loose: Range<VersionId>,
    /// The read that shows the order of a list.
    pub longest: Option<StepId>,
    pub reads: u32,
    pub writes: u32,
    pub unknown_source_reads: u32,
    /// [`VersionOrderSource::Missing`] if the order is not fully recorded.
    pub source: VersionOrderSource,
}

/// A read of a version that another transaction wrote.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reader {
    pub read: StepId,
    /// Whether its transaction writes a loose version of the key.
    pub updates: bool,
    /// Whether it is the read of a key that a predicate left out.
    pub is_left_out: bool,
}

/// The first anomaly of one name on one key.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sighting {
    pub key: u32,
    pub anomaly: DirectAnomaly,
    /// How many of that name the key has.
    pub count: u32,
    /// Whether a row appeared in or vanished from a scan. Of the anomalies of one name, such a one is the one to show.
    pub is_phantom: bool,
}

/// All that can be learnt from one key at a time.
///
/// A read whose source is unknown or ambiguous is left out. That only removes constraints, so a violation
/// stands. A pass does not, until the solver has found the ambiguous reads their sources.
#[derive(Debug, Default)]
pub(super) struct Versions {
    pub keys: Vec<Key>,
    pub all: Vec<Version>,
    /// By version.
    pub readers: Groups<Reader>,
    /// By transaction: it is ok, or pending and seen. Nothing depends on a pending one that nobody saw, so
    /// taking it as aborted loses no execution.
    pub committed: Vec<bool>,
    /// The pending transactions that were seen.
    pub observed: HashSet<OpId>,
    pub sightings: Vec<Sighting>,
    /// The first read of a version from outside the history.
    pub unknown_source: Option<StepId>,
    /// Whether some read could have come from more than one write. It is always true of a history with inserts or
    /// predicates, since what those require is checked in full only by the solver.
    pub has_ambiguous_reads: bool,
    by_transaction: OnceCell<ByTransaction>,
}

/// The versions that each transaction read and wrote, ascending, and so grouped by key.
#[derive(Debug)]
pub(super) struct ByTransaction {
    pub reads: Groups<VersionId>,
    pub writes: Groups<VersionId>,
}

impl Versions {
    /// These versions, and then those of `later` keys, renumbered.
    fn followed_by(mut self, later: Versions) -> Versions {
        let (keys, versions) = (self.keys.len() as u32, self.all.len() as VersionId);
        self.keys.extend(later.keys.into_iter().map(|key| Key {
            initial: key.initial + versions,
            recorded_end: key.recorded_end + versions,
            loose: key.loose.start + versions..key.loose.end + versions,
            ..key
        }));
        self.all.extend(later.all.into_iter().map(|version| Version {
            key: version.key + keys,
            next: if version.next == NONE { NONE } else { version.next + versions },
            ..version
        }));
        self.readers.append(later.readers);
        self.observed.extend(later.observed);
        self.sightings.extend(later.sightings.into_iter().map(|seen| Sighting { key: seen.key + keys, ..seen }));
        self.unknown_source = self.unknown_source.or(later.unknown_source);
        self.has_ambiguous_reads |= later.has_ambiguous_reads;
        self
    }

    #[inline]
    pub fn get(&self, version: VersionId) -> &Version {
        &self.all[version as usize]
    }

    #[inline]
    pub fn key_of(&self, version: VersionId) -> &Key {
        &self.keys[self.get(version).key as usize]
    }

    /// [`NONE`] for an initial version.
    #[inline]
    pub fn writer(&self, version: VersionId) -> OpId {
        self.get(version).write.op
    }

    pub fn by_transaction(&self) -> &ByTransaction {
        let (count, ids) = (self.committed.len(), 0..self.all.len() as VersionId);
        self.by_transaction.get_or_init(|| ByTransaction {
            reads: Groups::build(count, |reads| {
                for version in ids.clone() {
                    self.readers[version].iter().for_each(|reader| reads.add(reader.read.op, version));
                }
            }),
            writes: Groups::build(count, |writes| {
                for version in ids.clone().filter(|&version| self.writer(version) != NONE) {
                    writes.add(self.writer(version), version);
                }
            }),
        })
    }

    /// The first of the ascending `versions` that is of the same key as `of` and not below `least`.
    pub fn first_of_key(&self, versions: &[VersionId], of: VersionId, least: VersionId) -> Option<VersionId> {
        let found = versions.get(versions.partition_point(|&version| version < least));
        found.copied().filter(|&found| found < self.key_of(of).loose.end)
    }

    /// The step with which `op` read `version`. An ordinary read is preferred, since it makes no phantom.
    pub fn read_by(&self, version: VersionId, op: OpId) -> Option<StepId> {
        let readers = &self.readers[version];
        let from_op = &readers[readers.partition_point(|reader| reader.read.op < op)..];
        let own = from_op.iter().take_while(|reader| reader.read.op == op);
        own.min_by_key(|reader| reader.is_left_out).map(|reader| reader.read)
    }

    /// What in the history, if anything, puts one version of a key before another.
    pub fn recorded_order(&self, earlier: VersionId, later: VersionId) -> Option<Grounds> {
        let key = self.key_of(earlier);
        match key.longest {
            _ if earlier == key.initial => Some(Grounds::Initial),
            Some(read) => (earlier < later && earlier < key.loose.start).then_some(Grounds::Listed(read)),
            None if earlier < later && later < key.recorded_end => Some(Grounds::Asserted),
            None => self.read_by(earlier, self.writer(later)).map(Grounds::Updated),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.keys) + size_of_val(&*self.all) + self.readers.bytes() + self.committed.len()
    }
}
