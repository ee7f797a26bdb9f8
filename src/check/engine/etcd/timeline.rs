//! All that the answers show of each key, in the order of revisions.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::kernel::etcd::{Record, Revision, Seen, Sighting};
use crate::kernel::history::OpId;

/// A sighting, and the operation whose answer it comes from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Witnessed<'a> {
    pub sighting: Sighting<'a>,
    pub op: OpId,
}

pub(super) struct Timelines<'a> {
    /// By key, and then by the revision at which they begin.
    all: Vec<Witnessed<'a>>,
    by_key: HashMap<&'a str, std::ops::Range<usize>>,
}

impl<'a> Timelines<'a> {
    pub fn of(record: &Record<'a>) -> Self {
        let mut all = distinct_sightings(record);
        all.sort_by_key(|witnessed| witnessed.sighting.from);
        let absences = absences(record, &all);
        all.extend(absences);
        all.sort_by_key(|Witnessed { sighting, .. }| (sighting.key, sighting.from, sighting.to));
        let mut by_key = HashMap::default();
        let mut start = 0;
        for of_key in all.chunk_by(same_key) {
            by_key.insert(of_key[0].sighting.key, start..start + of_key.len());
            start += of_key.len();
        }
        Timelines { all, by_key }
    }

    pub fn all(&self) -> &[Witnessed<'a>] {
        &self.all
    }

    pub fn each_key(&self) -> impl Iterator<Item = &[Witnessed<'a>]> {
        self.all.chunk_by(same_key)
    }

    /// The sightings of `key` that begin at `revision` or before, and those that begin later.
    pub fn around(&self, key: &str, revision: Revision) -> (&[Witnessed<'a>], &[Witnessed<'a>]) {
        let of_key = self.by_key.get(key).map_or(&[][..], |range| &self.all[range.clone()]);
        of_key.split_at(of_key.partition_point(|witnessed| witnessed.sighting.from <= revision))
    }
}

fn same_key(one: &Witnessed, other: &Witnessed) -> bool {
    one.sighting.key == other.sighting.key
}

/// The sightings of the history. Of several with the same key, content and first revision, only the one that lasts
/// longest is kept, since it implies the others.
fn distinct_sightings<'a>(record: &Record<'a>) -> Vec<Witnessed<'a>> {
    let mut all: Vec<Witnessed> = Vec::new();
    let mut positions: HashMap<(&str, Revision, Seen), usize> = HashMap::default();
    for (op, _, exchange) in record.numbered() {
        exchange.each_sighting(|sighting| match positions.entry((sighting.key, sighting.from, sighting.seen)) {
            Entry::Occupied(known) if all[*known.get()].sighting.to >= sighting.to => {}
            Entry::Occupied(known) => all[*known.get()] = Witnessed { sighting, op },
            Entry::Vacant(slot) => {
                slot.insert(all.len());
                all.push(Witnessed { sighting, op });
            }
        });
    }
    all
}

/// For each time that a key was seen to be present, the next range that left it out. `sightings` are sorted by start.
///
/// A range leaves out most keys that ever exist, so listing every absence would take quadratic time.
fn absences<'a>(record: &Record<'a>, sightings: &[Witnessed<'a>]) -> Vec<Witnessed<'a>> {
    let mut listings = Vec::new();
    for (op, _, exchange) in record.numbered() {
        listings.extend(exchange.listings().map(|listing| (listing, op, exchange)));
    }
    listings.sort_by_key(|(listing, ..)| listing.revision);
    let mut upcoming = sightings.iter().map(|witnessed| &witnessed.sighting).peekable();
    let (mut present, mut absences) = (BTreeSet::<&str>::new(), Vec::new());
    for (listing, op, exchange) in listings {
        while let Some(sighting) = upcoming.next_if(|sighting| sighting.from <= listing.revision) {
            if matches!(sighting.seen, Seen::Present { .. }) {
                present.insert(sighting.key);
            }
        }
        let first_new = absences.len();
        for &key in present.range::<str, _>(listing.bounds) {
            if listing.lacks(key) && !exchange.touches(key) {
                absences.push(Witnessed { sighting: Sighting::at(key, listing.revision, Seen::Absent), op });
            }
        }
        for absence in &absences[first_new..] {
            present.remove(absence.sighting.key);
        }
    }
    absences
}
