//! Requests, answers and watches.

use std::ops::Bound;

use crate::kernel::history::{History, Op, OpId};
use crate::kernel::value::Value;

pub(crate) type Revision = i64;
pub(crate) type Lease = i64;

/// A history of the store.
pub(crate) struct Record<'a> {
    pub history: &'a History,
    /// For each operation; `None` for a watch, and for one that failed for certain.
    pub exchanges: Vec<Option<Exchange<'a>>>,
    pub watches: Vec<Watch<'a>>,
    /// Whether the store began empty and every request to it is here.
    pub is_complete: bool,
}

/// A request, with its answer unless it is pending.
pub(crate) struct Exchange<'a> {
    pub request: Request<'a>,
    pub answer: Option<Answer<'a>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Request<'a> {
    /// At the given revision, or the current one if that is 0.
    Range(Span<'a>, Revision),
    Txn(Txn<'a>),
    Grant(Lease),
    Revoke(Lease),
    Compact(Revision),
}

/// The keys that a range asks for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span<'a> {
    pub key: &'a str,
    /// Empty for `key` alone, and a zero byte for all keys from it on.
    pub end: &'a str,
    /// 0 for no limit.
    pub limit: i64,
    pub keys_only: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Txn<'a> {
    pub conditions: Vec<Condition<'a>>,
    pub on_success: Vec<Action<'a>>,
    pub on_failure: Vec<Action<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Condition<'a> {
    pub key: &'a str,
    pub expected: Expected,
}

/// What a condition wants of its key. An absent key has 0 for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Expected {
    Modified(Revision),
    Version(i64),
}

/// A step of a transaction.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Action<'a> {
    Range(Span<'a>),
    /// The lease is 0 for none.
    Put {
        key: &'a str,
        value: Value,
        lease: Lease,
    },
    Delete(&'a str),
}

#[derive(Clone, Debug)]
pub(crate) enum Answer<'a> {
    Range(Revision, Page<'a>),
    Txn {
        revision: Revision,
        succeeded: bool,
        results: Vec<ActionResult<'a>>,
    },
    /// Of a grant or a revoke.
    Lease(Revision),
    /// Of a compaction, which names no revision.
    Done,
    Refused(Refusal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Compacted,
    FutureRevision,
}

#[derive(Clone, Debug)]
pub(crate) enum ActionResult<'a> {
    Range(Page<'a>),
    Put,
    /// How many keys went.
    Delete(i64),
}

/// The answer to a range.
#[derive(Clone, Debug, Default)]
pub(crate) struct Page<'a> {
    pub items: Vec<Item<'a>>,
    /// How many there were before the limit cut them.
    pub count: i64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Item<'a> {
    pub key: &'a str,
    pub value: Value,
    pub modified: Revision,
    /// Old reports have none.
    pub version: Option<i64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Watch<'a> {
    pub op: OpId,
    pub key: &'a str,
    pub is_prefix: bool,
    /// The first revision that it asked for, or 0 for whatever comes next. A negative one asks for all.
    pub start: Revision,
    /// Whether the test changes one key in each revision.
    pub one_event_a_revision: bool,
    /// Whether its events say if they created their key. Old reports do not.
    pub marks_creation: bool,
    /// None is empty.
    pub responses: Vec<Response<'a>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Response<'a> {
    pub events: Vec<Event<'a>>,
    /// A notice that every event up to this revision has been sent.
    pub progress: Option<Revision>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Event<'a> {
    pub revision: Revision,
    pub key: &'a str,
    /// `None` for a delete.
    pub value: Option<Value>,
    pub is_create: bool,
    /// What the key held before, if the event says.
    pub previous: Option<Item<'a>>,
}

impl<'a> Record<'a> {
    /// The exchange numbered `id`, if there is one.
    pub fn exchange(&self, id: OpId) -> Option<&Exchange<'a>> {
        self.exchanges.get(id as usize)?.as_ref()
    }

    /// The watch numbered `id`, if there is one.
    pub fn watch(&self, id: OpId) -> Option<&Watch<'a>> {
        self.watches.binary_search_by_key(&id, |watch| watch.op).ok().map(|at| &self.watches[at])
    }

    /// Every exchange, in the order of calls.
    pub fn numbered(&self) -> impl Iterator<Item = (OpId, &'a Op, &Exchange<'a>)> {
        let all = self.history.numbered().zip(&self.exchanges);
        all.filter_map(|((id, op), exchange)| Some((id, op, exchange.as_ref()?)))
    }
}

impl<'a> Exchange<'a> {
    /// The revision of the store just after it, if its answer says.
    pub fn revision(&self) -> Option<Revision> {
        match *self.answer.as_ref()? {
            Answer::Range(revision, _) | Answer::Txn { revision, .. } | Answer::Lease(revision) => Some(revision),
            Answer::Done | Answer::Refused(_) => None,
        }
    }

    /// The highest revision that the store can have had just before it, if its answer says.
    pub fn revision_found(&self) -> Option<Revision> {
        self.revision().map(|revision| revision - i64::from(self.made().is_some()))
    }

    /// The steps that an answered transaction took, each with its result.
    pub fn taken(&self) -> impl Iterator<Item = (&Action<'a>, &ActionResult<'a>)> + Clone {
        let (actions, results): (&[_], &[_]) = match (&self.request, &self.answer) {
            (Request::Txn(txn), Some(Answer::Txn { succeeded, results, .. })) => (txn.branch(*succeeded), results),
            _ => (&[], &[]),
        };
        actions.iter().zip(results)
    }

    /// The steps that it may have taken.
    pub fn possible_actions(&self) -> impl Iterator<Item = &Action<'a>> {
        let untold: [&[_]; 2] = match (&self.request, &self.answer) {
            (Request::Txn(txn), None) => [&txn.on_success, &txn.on_failure],
            _ => [&[], &[]],
        };
        self.taken().map(|(action, _)| action).chain(untold.into_iter().flatten())
    }

    /// Whether it may change a key.
    pub fn may_write(&self) -> bool {
        matches!(self.request, Request::Revoke(_)) || self.possible_actions().any(|action| action.target().is_some())
    }

    /// The leases that it may put keys with.
    pub fn leases_of_puts(&self) -> impl Iterator<Item = Lease> {
        self.possible_actions().filter_map(|action| match *action {
            Action::Put { lease, .. } if lease != 0 => Some(lease),
            _ => None,
        })
    }

    /// Whether its answer says that it changes nothing, if it is served at `revision` or later.
    pub fn only_reads_at(&self, revision: Revision) -> bool {
        match self.answer {
            Some(Answer::Range(answered, _) | Answer::Txn { revision: answered, .. }) => answered == revision,
            Some(Answer::Refused(_)) => true,
            Some(Answer::Lease(_) | Answer::Done) | None => false,
        }
    }

    /// The revision that it made, if its answer leaves no doubt that it made one.
    ///
    /// A put with a lease is skipped if the lease is dead, and a revoke may find no key, so neither shows it.
    pub fn made(&self) -> Option<Revision> {
        let changes = |step| matches!(step, (&Action::Put { lease: 0, .. }, _) | (_, &ActionResult::Delete(1..)));
        if self.taken().any(changes) { self.revision() } else { None }
    }
}

impl<'a> Txn<'a> {
    pub fn branch(&self, succeeded: bool) -> &[Action<'a>] {
        if succeeded { &self.on_success } else { &self.on_failure }
    }
}

impl<'a> Action<'a> {
    /// The key that it may change.
    pub fn target(&self) -> Option<&'a str> {
        match *self {
            Action::Put { key, .. } | Action::Delete(key) => Some(key),
            Action::Range(_) => None,
        }
    }
}

impl<'a> Span<'a> {
    /// Its keys, as bounds that never cross.
    pub fn bounds(&self) -> (Bound<&'a str>, Bound<&'a str>) {
        let upper = match self.end {
            "" => Bound::Included(self.key),
            "\0" => Bound::Unbounded,
            end => Bound::Excluded(end.max(self.key)),
        };
        (Bound::Included(self.key), upper)
    }

    /// Whether the answer has values. Those of a single key always come.
    pub fn shows_values(&self) -> bool {
        !self.keys_only || self.end.is_empty()
    }
}

impl Watch<'_> {
    pub fn covers(&self, key: &str) -> bool {
        if self.is_prefix { key.starts_with(self.key) } else { key == self.key }
    }
}
