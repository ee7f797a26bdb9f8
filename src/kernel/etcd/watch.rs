//! The guarantees that a watch must keep by itself, and its comparison with one acknowledged write.

use std::ops::RangeInclusive;

use foldhash::HashSet;

use super::FIRST_REVISION;
use super::record::*;
use super::writers::{Writers, within};
use crate::kernel::history::OpId;
use crate::kernel::verdict::Anomaly;

/// A guarantee that a watch broke by itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Breach<'a> {
    pub anomaly: Anomaly,
    /// The response that broke it, and the earlier one that it conflicts with, which may be the same.
    pub response: usize,
    pub earlier: usize,
    /// The revision that was out of place, and its key unless it was a notice of progress.
    pub revision: Revision,
    pub key: Option<&'a str>,
    /// The revision that it conflicts with: in the earlier response, of the watch's start, or of a previous value.
    pub after: Revision,
}

/// A revision, and the response that it came in.
#[derive(Clone, Copy, Default)]
struct Latest {
    revision: Revision,
    response: usize,
}

/// A guarantee that `watch` breaks whatever the store did.
pub(crate) fn breach<'a>(watch: &Watch<'a>) -> Option<Breach<'a>> {
    breach_of_order(watch).or_else(|| event_before_start(watch)).or_else(|| previous_value_from_the_future(watch))
}

fn previous_value_from_the_future<'a>(watch: &Watch<'a>) -> Option<Breach<'a>> {
    for (response, Response { events, .. }) in watch.responses.iter().enumerate() {
        for &Event { revision, key, previous, .. } in events {
            if let Some(Item { modified, .. }) = previous
                && modified >= revision
            {
                let anomaly = Anomaly::WatchPrevKv;
                return Some(Breach {
                    anomaly,
                    response,
                    earlier: response,
                    revision,
                    key: Some(key),
                    after: modified,
                });
            }
        }
    }
    None
}

/// An event from before the revision that the watch asked for, or from before the store's first change.
fn event_before_start<'a>(watch: &Watch<'a>) -> Option<Breach<'a>> {
    let start = watch.start.max(FIRST_REVISION + 1);
    let response = watch.responses.iter().position(|response| !response.events.is_empty())?;
    let Event { revision, key, .. } = watch.responses[response].events[0];
    let anomaly = Anomaly::WatchResumable;
    (revision < start).then_some(Breach {
        anomaly,
        response,
        earlier: response,
        revision,
        key: Some(key),
        after: start,
    })
}

/// The first breach of the guarantees Filter, Ordered, Unique, Atomic and Bookmarkable.
fn breach_of_order<'a>(watch: &Watch<'a>) -> Option<Breach<'a>> {
    let (mut last_event, mut last_notice) = (Latest::default(), Latest::default());
    // The keys of the last event's revision. An earlier revision cannot return without breaking the order.
    let mut keys: HashSet<&str> = HashSet::default();
    for (response, Response { events, progress }) in watch.responses.iter().enumerate() {
        let broken = |anomaly, revision, key, earlier: Latest| {
            Some(Breach { anomaly, response, earlier: earlier.response, revision, key, after: earlier.revision })
        };
        for &Event { revision, key, .. } in events {
            let broken = |anomaly, earlier| broken(anomaly, revision, Some(key), earlier);
            if revision != last_event.revision {
                keys.clear();
            }
            let repeats_revision = !keys.is_empty();
            if !watch.covers(key) {
                return broken(Anomaly::WatchFilter, Latest { revision, response });
            } else if revision < last_event.revision {
                return broken(Anomaly::WatchOrdered, last_event);
            } else if !keys.insert(key) || (repeats_revision && watch.one_event_a_revision) {
                return broken(Anomaly::WatchUnique, last_event);
            } else if repeats_revision && last_event.response != response {
                return broken(Anomaly::WatchAtomic, last_event);
            } else if revision <= last_notice.revision {
                return broken(Anomaly::WatchBookmarkable, last_notice);
            }
            last_event = Latest { revision, response };
        }
        if let &Some(revision) = progress {
            if let Some(later) = [last_notice, last_event].into_iter().find(|latest| revision < latest.revision) {
                return broken(Anomaly::WatchBookmarkable, revision, None, later);
            }
            last_notice = Latest { revision, response };
        }
    }
    None
}

/// Where a watch and an acknowledged write disagree.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Discrepancy<'a> {
    /// The write made this change, and the watch went past its revision without it.
    Missed(Event<'a>),
    /// The watch gave this for the write's revision, and the write did no such thing.
    Invented(Event<'a>),
}

impl<'a> Watch<'a> {
    /// The revisions of which it must have had every matching event.
    pub fn reach(&self) -> RangeInclusive<Revision> {
        let first = self.responses.iter().find_map(|response| {
            response.events.first().map(|event| event.revision).or(response.progress.map(|revision| revision + 1))
        });
        let start = if self.start != 0 { Some(self.start) } else { first };
        start.unwrap_or(Revision::MAX)..=self.responses.iter().rev().find_map(Response::last_revision).unwrap_or(0)
    }

    /// The index of the first response that gets to `revision` or past it.
    pub fn response_reaching(&self, revision: Revision) -> Option<usize> {
        let index = self.responses.partition_point(|response| response.last_revision() < Some(revision));
        (index < self.responses.len()).then_some(index)
    }

    /// Its events at `revision`. They are all in one response unless the watch has a [`breach`].
    pub fn events_at(&self, revision: Revision) -> &[Event<'a>] {
        let Some(index) = self.response_reaching(revision) else { return &[] };
        let events = &self.responses[index].events;
        let events = &events[events.partition_point(|event| event.revision < revision)..];
        &events[..events.partition_point(|event| event.revision == revision)]
    }

    pub fn events(&self) -> impl Iterator<Item = &Event<'a>> {
        self.responses.iter().flat_map(|response| &response.events)
    }
}

impl Response<'_> {
    pub fn last_revision(&self) -> Option<Revision> {
        self.progress.or(self.events.last().map(|event| event.revision))
    }
}

/// Compares `events`, which are all that `watch` gave for the revision that `maker` made, with what `maker` did.
pub(crate) fn discrepancy<'a>(watch: &Watch, events: &[Event<'a>], maker: &Exchange<'a>) -> Option<Discrepancy<'a>> {
    let revision = maker.made()?;
    let event_of = |(action, result): (&Action<'a>, &ActionResult)| {
        let (key, value) = match (*action, result) {
            (Action::Put { key, value, .. }, _) => (key, Some(value)),
            (Action::Delete(key), ActionResult::Delete(1..)) => (key, None),
            _ => return None,
        };
        Some(Event { revision, key, value, is_create: false, previous: None })
    };
    let is_made = |event: &Event| {
        maker.taken().filter_map(event_of).any(|made| made.key == event.key && made.value == event.value)
    };
    if let Some(&event) = events.iter().find(|event| !is_made(event)) {
        return Some(Discrepancy::Invented(event));
    }
    let certain = maker.taken().filter(|(action, _)| !matches!(action, Action::Put { lease, .. } if *lease != 0));
    let is_missed = |event: &Event| watch.covers(event.key) && !events.iter().any(|given| given.key == event.key);
    certain.filter_map(event_of).find(is_missed).map(Discrepancy::Missed)
}

/// The first acknowledged write in the reach of `watch` that it disagrees with. The watch must have no [`breach`].
///
/// This needs no order of the requests, so it also works on a history that lacks some.
pub(crate) fn first_discrepancy<'a>(writers: &Writers<'_, 'a>, watch: &Watch<'a>) -> Option<(OpId, Discrepancy<'a>)> {
    let events: Vec<Event> = watch.events().copied().collect();
    let mut rest = &events[..];
    for &(revision, id) in within(&writers.makers, &watch.reach()) {
        rest = &rest[rest.iter().take_while(|event| event.revision < revision).count()..];
        let own = &rest[..rest.iter().take_while(|event| event.revision == revision).count()];
        if let Some(found) = writers.record.exchange(id).and_then(|maker| discrepancy(watch, own, maker)) {
            return Some((id, found));
        }
    }
    None
}
