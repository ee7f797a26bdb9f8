//! Short proofs that a watch is wrong about one key at one revision.
//!
//! For example, a range shows `a` as modified at revision 7, and a watch of `a` went from 6 to 8 with no event.

use super::record::*;
use super::sighting::{Seen, Sighting};
use super::writers::{Need, NeedKind, Writers};
use crate::kernel::history::{Op, OpId};
use crate::kernel::verdict::Anomaly;

/// How many responses back a watch's previous event on a key is looked for. An excerpt keeps all that lie between.
const MOST_RESPONSES_BACK: usize = 256;

/// Why what a watch says of a key at a revision cannot be right.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Conflict<'a> {
    /// It has no event, and the witness shows that the key changed.
    Skipped,
    /// Its event contradicts what the witness shows. The anomaly names the part of the event that does.
    Contradicted { anomaly: Anomaly, event: Event<'a>, shown: Sighting<'a> },
    /// No request can have caused its event.
    Unwritten(Event<'a>),
}

/// Compares `watch` with `witness`, which is a request or a watch and may be the same one. With no witness, it asks
/// whether any request of the history can have caused the watch's event.
pub(crate) fn conflict<'a>(
    writers: &Writers<'_, 'a>,
    watch: &Watch<'a>,
    key: &'a str,
    revision: Revision,
    witness: Option<OpId>,
) -> Option<Conflict<'a>> {
    if !watch.covers(key) || !watch.reach().contains(&revision) {
        return None;
    }
    let event = watch.event_at(key, revision);
    let Some(witness) = witness else {
        let event = event?;
        let kind = if event.value.is_some() { NeedKind::Put(event.value) } else { NeedKind::Delete };
        let is_met = writers.can_meet(&Need { key, revisions: revision..=revision, kind }, Op::NEVER);
        return (!is_met).then_some(Conflict::Unwritten(event));
    };
    let shown = match writers.record.watch(witness) {
        Some(other) => other.sightings_near(key, revision),
        None => writers.record.exchange(witness)?.sightings_of(key),
    };
    let Some(event) = event else { return shows_a_change(&shown, revision).then_some(Conflict::Skipped) };
    for (anomaly, told) in watch.sightings_in(&event) {
        if let Some(&shown) = shown.iter().find(|shown| shown.contradicts(&told)) {
            return Some(Conflict::Contradicted { anomaly, event, shown });
        }
    }
    None
}

/// Whether sightings of one key show that it changed in `revision`.
fn shows_a_change(sightings: &[Sighting], revision: Revision) -> bool {
    let at = |revision| sightings.iter().filter(move |sighting| (sighting.from..=sighting.to).contains(&revision));
    at(revision).any(|after| {
        after.seen.modified() == Some(revision) || at(revision - 1).any(|before| before.seen.excludes(after.seen))
    })
}

impl<'a> Watch<'a> {
    /// What one of its events says of its key after the change and before it, each with the guarantee at stake.
    fn sightings_in(&self, event: &Event<'a>) -> Vec<(Anomaly, Sighting<'a>)> {
        let before = |seen| Sighting::at(event.key, event.revision - 1, seen);
        let mut told = vec![(Anomaly::WatchReliable, event.outcome())];
        if event.value.is_none() {
            told.push((Anomaly::WatchReliable, before(Seen::SOMETHING)));
        }
        if self.marks_creation {
            told.push((Anomaly::WatchIsCreate, before(if event.is_create { Seen::Absent } else { Seen::SOMETHING })));
        }
        if let Some(previous) = event.previous {
            told.push((Anomaly::WatchPrevKv, before(previous.into())));
        }
        told
    }

    /// What it shows of `key` at `revision` and just before.
    fn sightings_near(&self, key: &'a str, revision: Revision) -> Vec<Sighting<'a>> {
        let mut sightings = Vec::new();
        if let Some((_, earlier)) = self.event_before(key, revision) {
            // With no event since, the key has stayed as that one left it.
            sightings.push(Sighting { to: revision - 1, ..earlier.outcome() });
        }
        if let Some(event) = self.event_at(key, revision) {
            sightings.extend(self.sightings_in(&event).into_iter().map(|(_, sighting)| sighting));
        }
        sightings
    }

    /// Its last event on `key` before `revision`, which it must have reached, and the index of that event's response.
    pub fn event_before(&self, key: &str, revision: Revision) -> Option<(usize, Event<'a>)> {
        let last = self.response_reaching(revision)?;
        for index in (last.saturating_sub(MOST_RESPONSES_BACK)..=last).rev() {
            let events = &self.responses[index].events;
            if let Some(&event) = events.iter().rfind(|event| event.key == key && event.revision < revision) {
                return Some((index, event));
            }
        }
        None
    }

    fn event_at(&self, key: &str, revision: Revision) -> Option<Event<'a>> {
        self.events_at(revision).iter().find(|event| event.key == key).copied()
    }
}

impl<'a> Event<'a> {
    /// The state that it leaves its key in.
    fn outcome(&self) -> Sighting<'a> {
        let seen = match self.value {
            Some(value) => Seen::Present { value: Some(value), modified: Some(self.revision), version: None },
            None => Seen::Absent,
        };
        Sighting::at(self.key, self.revision, seen)
    }
}
