//! The check of watches against the store: at each revision that it covers, a watch delivers exactly the store's changes
//! to its keys.
//!
//! This is etcd's guarantees Reliable and Resumable, and the fields `IsCreate` and `PrevValue`. For example, a revoke
//! deletes `a` and `b` in revision 7. A watch of `a` that started at 5 and reported progress to 9 must have one event at
//! revision 7, the delete of `a`.

use foldhash::HashMap;

use super::FIRST_REVISION;
use super::record::*;
use super::store::{Change, Stored};
use crate::kernel::verdict::Anomaly;

/// Which keys a watch covers.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Filter<'a> {
    key: &'a str,
    is_prefix: bool,
}

/// The first and last revisions of all the watches that have one filter. Each list is sorted by itself.
#[derive(Default)]
struct Coverage {
    firsts: Vec<Revision>,
    lasts: Vec<Revision>,
}

/// The events of one watch at one revision.
pub(crate) struct Delivery<'r, 'a> {
    pub watch: &'r Watch<'a>,
    pub events: &'r [Event<'a>],
}

/// What all the watches of a record delivered, by revision. No watch may have a [`breach`](super::watch::breach).
#[derive(Default)]
pub(crate) struct Deliveries<'r, 'a> {
    by_revision: HashMap<Revision, Vec<Delivery<'r, 'a>>>,
    coverage: HashMap<Filter<'a>, Coverage>,
    /// The lengths of the watched prefixes, without repeats.
    prefix_lengths: Vec<usize>,
    /// The highest revision of any event or progress notice. The store must have reached it.
    pub last_revision: Revision,
}

impl<'r, 'a> Deliveries<'r, 'a> {
    pub fn of(record: &'r Record<'a>) -> Self {
        let mut deliveries = Deliveries { last_revision: FIRST_REVISION, ..Deliveries::default() };
        for watch in &record.watches {
            let reach = watch.reach();
            deliveries.last_revision = deliveries.last_revision.max(*reach.end());
            if reach.is_empty() {
                continue;
            }
            let coverage =
                deliveries.coverage.entry(Filter { key: watch.key, is_prefix: watch.is_prefix }).or_default();
            coverage.firsts.push(*reach.start());
            coverage.lasts.push(*reach.end());
            if watch.is_prefix {
                deliveries.prefix_lengths.push(watch.key.len());
            }
            for response in &watch.responses {
                for events in response.events.chunk_by(|a, b| a.revision == b.revision) {
                    deliveries.by_revision.entry(events[0].revision).or_default().push(Delivery { watch, events });
                }
            }
        }
        for coverage in deliveries.coverage.values_mut() {
            coverage.firsts.sort_unstable();
            coverage.lasts.sort_unstable();
        }
        deliveries.prefix_lengths.sort_unstable();
        deliveries.prefix_lengths.dedup();
        deliveries
    }

    /// The watches that have events at `revision`.
    pub fn at(&self, revision: Revision) -> &[Delivery<'r, 'a>] {
        self.by_revision.get(&revision).map_or(&[], Vec::as_slice)
    }

    /// Whether every watch that covers `revision` delivered what it should, if `changes` made that revision.
    pub fn agree_with(&self, revision: Revision, changes: &[Change<'a>]) -> bool {
        let delivered = self.at(revision);
        // Each watch that delivered the right events was owed some. So equal counts mean that no watch was silent.
        delivered.iter().all(|delivery| mismatch(delivery.watch, delivery.events, changes).is_none())
            && delivered.len() == self.watches_owed_events(revision, changes)
    }

    /// How many watches cover `revision` and one of the changed keys.
    fn watches_owed_events(&self, revision: Revision, changes: &[Change<'a>]) -> usize {
        let mut filters = smallvec::SmallVec::<[Filter; 8]>::new();
        for change in changes {
            let Change::Key { key, .. } = *change else { continue };
            filters.push(Filter { key, is_prefix: false });
            for prefix in self.prefix_lengths.iter().filter_map(|&length| key.get(..length)) {
                filters.push(Filter { key: prefix, is_prefix: true });
            }
        }
        filters.sort_unstable();
        filters.dedup();
        let mut count = 0;
        for coverage in filters.iter().filter_map(|filter| self.coverage.get(filter)) {
            let begun = coverage.firsts.partition_point(|&first| first <= revision);
            let ended = coverage.lasts.partition_point(|&last| last < revision);
            count += begun - ended;
        }
        count
    }
}

/// The guarantee that `watch` broke, if `events` are all that it delivered for the revision that `changes` made.
pub(crate) fn mismatch(watch: &Watch, events: &[Event], changes: &[Change]) -> Option<Anomaly> {
    let mut events = events.iter();
    for change in changes {
        let Change::Key { key, before, after } = *change else { continue };
        if !watch.covers(key) {
            continue;
        }
        let Some(event) = events.next() else { return Some(Anomaly::WatchReliable) };
        if event.key != key || event.value != after.map(|stored| stored.value) {
            return Some(Anomaly::WatchReliable);
        }
        if watch.marks_creation && event.is_create != before.is_none() {
            return Some(Anomaly::WatchIsCreate);
        }
        // etcd leaves the previous value out once it is compacted, so only a wrong one is a fault.
        if event.previous.is_some_and(|previous| !before.is_some_and(|stored| describes(previous, stored))) {
            return Some(Anomaly::WatchPrevKv);
        }
    }
    events.next().map(|_| Anomaly::WatchReliable)
}

fn describes(item: Item, stored: Stored) -> bool {
    item.value == stored.value
        && item.modified == stored.modified
        && item.version.is_none_or(|version| version == stored.version)
}
