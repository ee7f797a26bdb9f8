//! The store, as it behaves when it serves one request at a time.

use std::collections::{BTreeMap, BTreeSet};

use super::FIRST_REVISION;
use super::record::*;
use crate::kernel::value::Value;

/// What the store holds under a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stored {
    pub value: Value,
    pub modified: Revision,
    pub version: i64,
    pub lease: Lease,
}

/// One thing that a request changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Change<'a> {
    Key {
        key: &'a str,
        before: Option<Stored>,
        after: Option<Stored>,
    },
    /// The lease was granted or revoked.
    Lease(Lease),
}

/// A moment that the store can be taken back to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub revision: Revision,
    pub compacted: Revision,
    changes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Store<'a> {
    revision: Revision,
    compacted: Revision,
    keys: BTreeMap<&'a str, Stored>,
    leases: BTreeSet<Lease>,
    changes: Vec<Change<'a>>,
}

impl Default for Store<'_> {
    fn default() -> Self {
        // etcd accepts a compaction at revision 0, so the last one is below that.
        let compacted = -1;
        Store {
            revision: FIRST_REVISION,
            compacted,
            keys: BTreeMap::new(),
            leases: BTreeSet::new(),
            changes: Vec::new(),
        }
    }
}

impl<'a> Store<'a> {
    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn get(&self, key: &str) -> Option<Stored> {
        self.keys.get(key).copied()
    }

    /// A copy that has forgotten how it came about, so that equal states compare equal.
    pub fn snapshot(&self) -> Store<'a> {
        Store { keys: self.keys.clone(), leases: self.leases.clone(), changes: Vec::new(), ..*self }
    }

    /// Roughly the memory that a snapshot takes.
    pub fn bytes(&self) -> usize {
        size_of::<Store>()
            + 2 * (self.keys.len() * size_of::<(&str, Stored)>() + self.leases.len() * size_of::<Lease>())
    }

    pub fn mark(&self) -> Mark {
        Mark { revision: self.revision, compacted: self.compacted, changes: self.changes.len() }
    }

    pub fn changes_since(&self, mark: Mark) -> &[Change<'a>] {
        &self.changes[mark.changes..]
    }

    pub fn rewind(&mut self, mark: Mark) {
        for change in self.changes.drain(mark.changes..).rev() {
            match change {
                Change::Key { key, before: Some(stored), .. } => drop(self.keys.insert(key, stored)),
                Change::Key { key, before: None, .. } => drop(self.keys.remove(key)),
                Change::Lease(lease) if self.leases.contains(&lease) => drop(self.leases.remove(&lease)),
                Change::Lease(lease) => drop(self.leases.insert(lease)),
            }
        }
        (self.revision, self.compacted) = (mark.revision, mark.compacted);
    }

    /// Serves `exchange`, and says whether its answer, if it has one, is the store's.
    ///
    /// Of a range at an earlier revision only the answer's revision is compared. [`Store::shows`] is for its items.
    pub fn admits(&mut self, exchange: &Exchange<'a>) -> bool {
        let actual = self.serve(&exchange.request);
        match (&exchange.answer, &actual) {
            (None, _) | (Some(Answer::Done), Answer::Done) => true,
            (Some(Answer::Refused(recorded)), Answer::Refused(actual)) => recorded == actual,
            (Some(Answer::Lease(recorded)), Answer::Lease(actual)) => recorded == actual,
            (Some(Answer::Range(revision, recorded)), Answer::Range(_, actual)) => {
                let Request::Range(span, _) = &exchange.request else { return false };
                *revision == self.revision && (exchange.past_read().is_some() || same_page(span, recorded, actual))
            }
            (
                Some(Answer::Txn { revision, succeeded, results }),
                Answer::Txn { succeeded: met, results: actual, .. },
            ) => {
                let same_result =
                    |(recorded, actual): ((&Action, &ActionResult), &ActionResult)| match (recorded, actual) {
                        ((Action::Range(span), ActionResult::Range(recorded)), ActionResult::Range(actual)) => {
                            same_page(span, recorded, actual)
                        }
                        ((_, ActionResult::Delete(recorded)), ActionResult::Delete(actual)) => recorded == actual,
                        pair => matches!(pair, ((_, ActionResult::Put), ActionResult::Put)),
                    };
                *revision == self.revision
                    && succeeded == met
                    && results.len() == actual.len()
                    && exchange.taken().zip(actual).all(same_result)
            }
            _ => false,
        }
    }

    /// Whether `exchange` is a range whose items are what the store holds now.
    pub fn shows(&self, exchange: &Exchange) -> bool {
        match (&exchange.request, &exchange.answer) {
            (Request::Range(span, _), Some(Answer::Range(_, recorded))) => same_page(span, recorded, &self.page(span)),
            _ => false,
        }
    }

    /// Serves `request`. The store keeps no earlier revisions, so a range at one has no items.
    pub fn serve(&mut self, request: &Request<'a>) -> Answer<'a> {
        match *request {
            Request::Range(_, at) | Request::Compact(at) if at > self.revision => {
                Answer::Refused(Refusal::FutureRevision)
            }
            Request::Range(ref span, at) if at == 0 || at == self.revision => {
                Answer::Range(self.revision, self.page(span))
            }
            Request::Range(_, at) if at < self.compacted => Answer::Refused(Refusal::Compacted),
            Request::Range(..) => Answer::Range(self.revision, Page::default()),
            Request::Compact(at) if at <= self.compacted => Answer::Refused(Refusal::Compacted),
            Request::Compact(at) => {
                self.compacted = at;
                Answer::Done
            }
            Request::Txn(ref txn) => self.transact(txn),
            Request::Grant(lease) => {
                if lease != 0 && self.leases.insert(lease) {
                    self.changes.push(Change::Lease(lease));
                }
                Answer::Lease(self.revision)
            }
            Request::Revoke(lease) => self.revoke(lease),
        }
    }

    fn page(&self, span: &Span) -> Page<'a> {
        let mut page = Page::default();
        for (&key, stored) in self.keys.range::<str, _>(span.bounds()) {
            page.count += 1;
            if span.limit == 0 || page.count <= span.limit {
                page.items.push(Item {
                    key,
                    value: stored.value,
                    modified: stored.modified,
                    version: Some(stored.version),
                });
            }
        }
        page
    }

    fn transact(&mut self, txn: &Txn<'a>) -> Answer<'a> {
        let succeeded = txn.conditions.iter().all(|condition| {
            let stored = self.get(condition.key);
            match condition.expected {
                Expected::Modified(revision) => stored.map_or(0, |stored| stored.modified) == revision,
                Expected::Version(version) => stored.map_or(0, |stored| stored.version) == version,
            }
        });
        let changes = self.changes.len();
        let mut results = Vec::with_capacity(txn.branch(succeeded).len());
        for action in txn.branch(succeeded) {
            results.push(match *action {
                Action::Range(ref span) => ActionResult::Range(self.page(span)),
                Action::Put { key, value, lease } => {
                    if lease == 0 || self.leases.contains(&lease) {
                        let version = self.get(key).map_or(0, |stored| stored.version) + 1;
                        let stored = Stored { value, modified: self.revision + 1, version, lease };
                        self.changes.push(Change::Key {
                            key,
                            before: self.keys.insert(key, stored),
                            after: Some(stored),
                        });
                    }
                    ActionResult::Put
                }
                Action::Delete(key) => ActionResult::Delete(self.delete(key).into()),
            });
        }
        self.revision += i64::from(self.changes.len() > changes);
        Answer::Txn { revision: self.revision, succeeded, results }
    }

    fn delete(&mut self, key: &'a str) -> bool {
        let before = self.keys.remove(key);
        if before.is_some() {
            self.changes.push(Change::Key { key, before, after: None });
        }
        before.is_some()
    }

    fn revoke(&mut self, lease: Lease) -> Answer<'a> {
        if self.leases.remove(&lease) {
            self.changes.push(Change::Lease(lease));
            let leased: Vec<&str> =
                self.keys.iter().filter(|(_, stored)| stored.lease == lease).map(|(&key, _)| key).collect();
            self.revision += i64::from(!leased.is_empty());
            for key in leased {
                self.delete(key);
            }
        }
        Answer::Lease(self.revision)
    }
}

impl Exchange<'_> {
    /// The revision that it read, if it is an answered range at one before its own.
    pub fn past_read(&self) -> Option<Revision> {
        match (&self.request, &self.answer) {
            (&Request::Range(_, at), &Some(Answer::Range(now, _))) if 0 < at && at < now => Some(at),
            _ => None,
        }
    }
}

fn same_page(span: &Span, recorded: &Page, actual: &Page) -> bool {
    let same_item = |(recorded, actual): (&Item, &Item)| {
        recorded.key == actual.key
            && recorded.modified == actual.modified
            && (recorded.version.is_none() || recorded.version == actual.version)
            && (recorded.value == actual.value || !span.shows_values())
    };
    recorded.count == actual.count
        && recorded.items.len() == actual.items.len()
        && recorded.items.iter().zip(&actual.items).all(same_item)
}
