//! Sightings: what a single response of etcd proves about the state of one key over a range of revisions.
//!
//! Keys change only when the revision rises, so "the key at revision r" is the same for every operation. Each sighting
//! is true in any execution in which the store gave that response. Two that cannot both be true refute the history.
//!
//! For example, a range at revision 9 returns `k = "a"`, last modified at revision 5. So `k` was `"a"` from 5 to 9,
//! which contradicts a delete of `k` at revision 7.

use std::ops::{Bound, RangeBounds};

use super::FIRST_REVISION;
use super::record::*;
use super::store::Stored;
use crate::kernel::value::Value;

/// The key was as `seen` at every revision from `from` to `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sighting<'a> {
    pub key: &'a str,
    pub from: Revision,
    pub to: Revision,
    pub seen: Seen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Seen {
    Absent,
    /// The key exists. A field is `None` if the response does not show it. `modified` is etcd's `mod_revision`.
    Present {
        value: Option<Value>,
        modified: Option<Revision>,
        version: Option<i64>,
    },
    /// The key failed a transaction's comparison: it is absent, or its `mod_revision` or version is not this one.
    Unlike(Expected),
}

/// The answer to a range at a revision. It shows that the keys in `bounds` which it does not list were absent.
pub(crate) struct Listing<'e, 'a> {
    pub revision: Revision,
    pub bounds: (Bound<&'a str>, Bound<&'a str>),
    span: &'e Span<'a>,
    page: &'e Page<'a>,
}

impl Seen {
    /// The key exists, and nothing more is known of it.
    pub(super) const SOMETHING: Seen = Seen::Present { value: None, modified: None, version: None };

    /// The complete state of a key in the model's store, where `None` is a key that does not exist.
    pub fn of(stored: Option<Stored>) -> Seen {
        let Some(Stored { value, modified, version, .. }) = stored else { return Seen::Absent };
        Seen::Present { value: Some(value), modified: Some(modified), version: Some(version) }
    }

    /// What a comparison that succeeded shows. In etcd, an absent key has 0 for its `mod_revision` and its version.
    fn if_condition_met(expected: Expected) -> Seen {
        match expected {
            Expected::Modified(0) | Expected::Version(0) => Seen::Absent,
            Expected::Modified(revision) => Seen::Present { value: None, modified: Some(revision), version: None },
            Expected::Version(version) => Seen::Present { value: None, modified: None, version: Some(version) },
        }
    }

    fn if_condition_failed(expected: Expected) -> Seen {
        if Seen::if_condition_met(expected) == Seen::Absent { Seen::SOMETHING } else { Seen::Unlike(expected) }
    }

    pub fn modified(self) -> Option<Revision> {
        if let Seen::Present { modified, .. } = self { modified } else { None }
    }

    /// Whether the two contradict each other: no state of a key fits both.
    pub fn excludes(self, other: Seen) -> bool {
        fn differ<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
            one.is_some() && other.is_some() && one != other
        }
        match (self, other) {
            (Seen::Absent, Seen::Present { .. }) | (Seen::Present { .. }, Seen::Absent) => true,
            (Seen::Present { value, modified, version }, Seen::Present { value: v, modified: m, version: n }) => {
                differ(value, v) || differ(modified, m) || differ(version, n)
            }
            (Seen::Unlike(expected), Seen::Present { modified, version, .. })
            | (Seen::Present { modified, version, .. }, Seen::Unlike(expected)) => {
                modified.map(Expected::Modified) == Some(expected) || version.map(Expected::Version) == Some(expected)
            }
            _ => false,
        }
    }
}

impl From<Item<'_>> for Seen {
    fn from(item: Item) -> Seen {
        Seen::Present { value: Some(item.value), modified: Some(item.modified), version: item.version }
    }
}

impl<'a> Sighting<'a> {
    /// The key was `seen` at `revision`. If that shows when it was last modified, the sighting reaches back to then,
    /// since it cannot have changed in between.
    pub fn at(key: &'a str, revision: Revision, seen: Seen) -> Sighting<'a> {
        Sighting { key, from: seen.modified().unwrap_or(revision), to: revision, seen }
    }

    /// What is known of a key before anything happens.
    pub fn at_start(key: &'a str) -> Sighting<'a> {
        Sighting::at(key, FIRST_REVISION, Seen::Absent)
    }

    /// Whether the two, of one key, cannot both be true.
    pub fn contradicts(&self, other: &Sighting) -> bool {
        self.from <= other.to && other.from <= self.to && self.seen.excludes(other.seen)
    }
}

impl Listing<'_, '_> {
    /// Whether the range covers `key` and did not return it. That shows the key to be absent at `revision` only if the
    /// range's own transaction does not change the key, which the caller must check.
    pub fn lacks(&self, key: &str) -> bool {
        RangeBounds::<str>::contains(&self.bounds, key)
            && self.page.items.binary_search_by(|item| item.key.cmp(key)).is_err()
    }

    /// Whether the response has as many keys as its count and limit imply, all in order and within the range.
    fn is_well_formed(&self) -> bool {
        let Page { items, count } = self.page;
        let most = if self.span.limit == 0 { *count } else { self.span.limit.min(*count) };
        let fits = |item: &Item| RangeBounds::<str>::contains(&self.span.bounds(), item.key);
        items.len() as i64 == most && items.is_sorted_by(|a, b| a.key < b.key) && items.iter().all(fits)
    }
}

impl<'a> Exchange<'a> {
    /// Whether a step that it took may have changed `key`.
    pub fn touches(&self, key: &str) -> bool {
        self.taken().any(|(action, _)| action.target() == Some(key))
    }

    /// The responses to its range reads: the request itself if it is a range, or the ranges in its transaction.
    pub fn listings(&self) -> impl Iterator<Item = Listing<'_, 'a>> {
        let now = self.revision().unwrap_or_default();
        let alone = match (&self.request, &self.answer) {
            (Request::Range(span, _), Some(Answer::Range(_, page))) => Some((span, page)),
            _ => None,
        };
        let steps = self.taken().filter_map(|step| match step {
            (Action::Range(span), ActionResult::Range(page)) => Some((span, page)),
            _ => None,
        });
        alone.into_iter().chain(steps).map(move |(span, page)| {
            let bounds = match page.items.last() {
                // The limit cut it short, so it says nothing of later keys.
                Some(last) if (page.items.len() as i64) < page.count => {
                    (Bound::Included(span.key), Bound::Included(last.key.max(span.key)))
                }
                _ => span.bounds(),
            };
            Listing { revision: self.past_read().unwrap_or(now), bounds, span, page }
        })
    }

    /// Calls `visit` with what it shows of the keys that it names. For those that a range leaves out, see [`Listing`].
    pub fn each_sighting(&self, mut visit: impl FnMut(Sighting<'a>)) {
        let Some(now) = self.revision() else { return };
        // A key that the transaction leaves alone is the same before it, during it and after it.
        for Listing { revision, span, page, .. } in self.listings() {
            for item in page.items.iter().filter(|item| !self.touches(item.key)) {
                let value = span.shows_values().then_some(item.value);
                let seen = Seen::Present { value, modified: Some(item.modified), version: item.version };
                visit(Sighting::at(item.key, revision, seen));
            }
            if span.end.is_empty() && page.items.is_empty() && !self.touches(span.key) {
                visit(Sighting::at(span.key, revision, Seen::Absent));
            }
        }
        let (Request::Txn(txn), Some(Answer::Txn { succeeded, .. })) = (&self.request, &self.answer) else { return };
        // Of several conditions, it is not known which failed.
        for condition in txn.conditions.iter().filter(|_| *succeeded || txn.conditions.len() == 1) {
            let seen = if *succeeded {
                Seen::if_condition_met(condition.expected)
            } else {
                Seen::if_condition_failed(condition.expected)
            };
            if !self.touches(condition.key) {
                visit(Sighting::at(condition.key, now, seen));
            } else if self.made().is_some() {
                // The transaction created the revision `now`, so its comparison saw the one before.
                visit(Sighting::at(condition.key, now - 1, seen));
            }
        }
        // The writes show the state at `now`. A key that is written twice is skipped, as is a put with a lease, which
        // has no effect if the lease is gone.
        for (action, result) in self.taken() {
            let Some(key) = action.target() else { continue };
            if self.taken().filter(|(other, _)| other.target() == Some(key)).count() > 1 {
                continue;
            }
            if let Action::Put { value, lease: 0, .. } = *action {
                visit(Sighting::at(key, now, Seen::Present { value: Some(value), modified: Some(now), version: None }));
            } else if let ActionResult::Delete(count) = *result {
                visit(Sighting::at(key, now, Seen::Absent));
                if count > 0 {
                    visit(Sighting::at(key, now - 1, Seen::SOMETHING));
                }
            }
        }
    }

    /// All that it shows of `key`.
    pub fn sightings_of(&self, key: &'a str) -> Vec<Sighting<'a>> {
        let mut sightings = Vec::new();
        self.each_sighting(|sighting| sightings.extend(Some(sighting).filter(|sighting| sighting.key == key)));
        for listing in self.listings().filter(|listing| listing.lacks(key) && !self.touches(key)) {
            sightings.push(Sighting::at(key, listing.revision, Seen::Absent));
        }
        sightings
    }

    /// Whether no state of the store gives its answer.
    pub fn is_impossible(&self) -> bool {
        let fits_request = match (&self.request, &self.answer) {
            (Request::Txn(txn), Some(Answer::Txn { succeeded, results, .. })) => {
                txn.branch(*succeeded).len() == results.len() && (*succeeded || !txn.conditions.is_empty())
            }
            (Request::Range(_, at), Some(Answer::Range(now, _))) => at <= now,
            _ => true,
        };
        // A key cannot have been last modified after the revision at which it was read.
        let mut is_from_the_future = false;
        self.each_sighting(|sighting| is_from_the_future |= sighting.from > sighting.to);
        !fits_request
            || is_from_the_future
            || self.revision().is_some_and(|revision| revision < FIRST_REVISION)
            || self.made() == Some(FIRST_REVISION)
            || !self.listings().all(|listing| listing.is_well_formed())
    }
}
