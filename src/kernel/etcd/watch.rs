//! The guarantees of watches that can be checked without the server's log.

use std::ops::RangeInclusive;

use foldhash::HashSet;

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
    /// The revision in the earlier response.
    pub after: Revision,
}

/// A revision, and the response that it came in.
#[derive(Clone, Copy, Default)]
struct Latest {
    revision: Revision,
    response: usize,
}

/// The first breach of the guarantees Filter, Ordered, Unique, Atomic and Bookmarkable.
pub(crate) fn breach<'a>(watch: &Watch<'a>) -> Option<Breach<'a>> {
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
        let start = if self.start > 0 { Some(self.start) } else { first };
        start.unwrap_or(Revision::MAX)..=self.responses.iter().rev().find_map(Response::last_revision).unwrap_or(0)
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
    let event_of = |(action, result): (&Action<'a>, &ActionResult)| match (*action, result) {
        (Action::Put { key, value, .. }, _) => Some(Event { revision, key, value: Some(value) }),
        (Action::Delete(key), ActionResult::Delete(1..)) => Some(Event { revision, key, value: None }),
        _ => None,
    };
    if let Some(&event) = events.iter().find(|&&event| !maker.taken().any(|step| event_of(step) == Some(event))) {
        return Some(Discrepancy::Invented(event));
    }
    let certain = maker.taken().filter(|(action, _)| !matches!(action, Action::Put { lease, .. } if *lease != 0));
    let is_missed = |event: &Event| watch.covers(event.key) && !events.iter().any(|given| given.key == event.key);
    certain.filter_map(event_of).find(is_missed).map(Discrepancy::Missed)
}

/// The first acknowledged write in the reach of `watch` that it disagrees with. The watch must have no [`breach`].
///
/// This is as much of the guarantees Reliable and Resumable as the answers can show.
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
