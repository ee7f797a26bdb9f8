//! Finds answers that cannot be right, without a search.

use std::ops::RangeInclusive;

use super::timeline::{Timelines, Witnessed};
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::etcd::conflict::conflict;
use crate::kernel::etcd::{EtcdClaim, Need, Record, Revision, Seen, Sighting, Writers, watch};
use crate::kernel::history::OpId;

/// How many of the latest sightings of a key an event is compared with.
const RECENT_SIGHTINGS: usize = 8;

/// The plainest claim that refutes linearizability. Those that hold whatever else happened come first.
pub(super) fn about_requests(writers: &Writers, timelines: &Timelines) -> Option<EtcdClaim> {
    let record = writers.record;
    // Of the keys that show a fault, the one on which it came first is the nearest to its cause.
    let earliest = |find: &dyn Fn(&[Witnessed]) -> Option<EtcdClaim>| {
        timelines.each_key().filter_map(find).min_by_key(|claim| claim.ops().into_iter().max())
    };
    let impossible = record.numbered().find(|(.., exchange)| exchange.is_impossible());
    impossible
        .map(|(id, ..)| EtcdClaim::Impossible(id))
        .or_else(|| backwards(record))
        .or_else(|| same_revision(writers))
        .or_else(|| earliest(&contradiction))
        .or_else(|| if record.is_complete { earliest(&|timeline| unexplained(writers, timeline)) } else { None })
}

/// A claim for the first watch that breaks a guarantee by itself, or disagrees with an acknowledged write.
pub(super) fn about_watches(writers: &Writers) -> Option<EtcdClaim> {
    let watches = &writers.record.watches;
    if let Some(broken) = watches.iter().find(|own| watch::breach(own).is_some()) {
        return Some(EtcdClaim::Watch(broken.op));
    }
    watches.iter().find_map(|own| {
        watch::first_discrepancy(writers, own).map(|(write, _)| EtcdClaim::Unreliable { watch: own.op, write })
    })
}

/// A change to a key that some answer or watch shows.
#[derive(Clone, Copy)]
struct ShownChange<'a> {
    revision: Revision,
    key: &'a str,
    /// The first watch that has an event for it.
    watch: Option<OpId>,
}

/// A claim that some watch is wrong about one of `revisions`.
pub(super) fn about_events(
    writers: &Writers,
    timelines: &Timelines,
    revisions: RangeInclusive<Revision>,
    budget: &Budget,
) -> Result<Option<EtcdClaim>, Exhausted> {
    let changes = shown_changes(writers.record, timelines, &revisions);
    // Where two watches disagree either may be wrong, so that is the last resort.
    let mut between_watches = None;
    for watch in &writers.record.watches {
        let reach = watch.reach();
        let covered = changes[changes.partition_point(|change| change.revision < *reach.start())..].iter();
        for &ShownChange { revision, key, watch: other } in covered.take_while(|change| change.revision <= *reach.end())
        {
            budget.check_time()?;
            if !watch.covers(key) {
                continue;
            }
            let claim = |witness| {
                let holds = conflict(writers, watch, key, revision, witness).is_some();
                holds.then(|| EtcdClaim::Event { watch: watch.op, key: key.into(), revision, witness })
            };
            let mut requests = timelines.around(key, revision).0.iter().rev().take(RECENT_SIGHTINGS);
            let unwritten = if writers.record.is_complete { claim(None) } else { None };
            let found = requests.find_map(|seen| claim(Some(seen.op))).or(unwritten).or_else(|| claim(Some(watch.op)));
            if found.is_some() {
                return Ok(found);
            }
            if between_watches.is_none() && other.is_some() {
                between_watches = claim(other);
            }
        }
    }
    Ok(between_watches)
}

/// Each change in `revisions` once, sorted.
fn shown_changes<'a>(
    record: &Record<'a>,
    timelines: &Timelines<'a>,
    revisions: &RangeInclusive<Revision>,
) -> Vec<ShownChange<'a>> {
    let mut changes = Vec::new();
    for watch in &record.watches {
        for event in watch.events().filter(|event| revisions.contains(&event.revision)) {
            changes.push(ShownChange { revision: event.revision, key: event.key, watch: Some(watch.op) });
        }
    }
    for Witnessed { sighting, .. } in timelines.all() {
        if let Some(revision) = sighting.seen.modified().filter(|revision| revisions.contains(revision)) {
            changes.push(ShownChange { revision, key: sighting.key, watch: None });
        }
    }
    changes.sort_by_key(|change| (change.revision, change.key));
    changes.dedup_by_key(|change| (change.revision, change.key));
    changes
}

fn backwards(record: &Record) -> Option<EtcdClaim> {
    let mut returns = Vec::new();
    for (id, op, exchange) in record.numbered() {
        returns.extend(exchange.revision().map(|revision| (op.ret, revision, id)));
    }
    returns.sort_unstable();
    let (mut returns, mut highest) = (returns.into_iter().peekable(), None);
    for (later, op, exchange) in record.numbered() {
        while let Some((_, revision, id)) = returns.next_if(|&(ret, ..)| ret < op.call) {
            if highest.is_none_or(|(known, _)| revision > known) {
                highest = Some((revision, id));
            }
        }
        if let (Some(found), Some((revision, earlier))) = (exchange.revision_found(), highest)
            && found < revision
        {
            return Some(EtcdClaim::Backwards { earlier, later });
        }
    }
    None
}

fn same_revision(writers: &Writers) -> Option<EtcdClaim> {
    let pair = writers.makers.windows(2).find(|pair| pair[0].0 == pair[1].0)?;
    Some(EtcdClaim::SameRevision(pair[0].1, pair[1].1))
}

fn contradiction(timeline: &[Witnessed]) -> Option<EtcdClaim> {
    // Sightings that overlap without conflict are few, since equal ones were merged.
    let mut open: Vec<&Witnessed> = Vec::new();
    for next in timeline {
        open.retain(|known| known.sighting.to >= next.sighting.from);
        if let Some(known) = open.iter().find(|known| known.sighting.contradicts(&next.sighting)) {
            // The one that began first and reaches as far is the one that missed a change.
            let (first, second) = if known.sighting.to >= next.sighting.to { (next, *known) } else { (*known, next) };
            return Some(EtcdClaim::Contradiction {
                key: next.sighting.key.into(),
                first: first.op,
                second: second.op,
            });
        }
        open.push(next);
    }
    None
}

/// The first change to a key that nobody can have made.
fn unexplained(writers: &Writers, timeline: &[Witnessed]) -> Option<EtcdClaim> {
    let key = timeline[0].sighting.key;
    let (mut known, mut earlier): (Sighting, Option<OpId>) = (Sighting::at_start(key), None);
    for &Witnessed { sighting, op } in timeline {
        let is_unmet = |need: &Need| !writers.can_meet(need, writers.record.history.op(op).ret);
        if let Some(need) = Need::of(&sighting).filter(is_unmet) {
            return Some(EtcdClaim::Invented { key: key.into(), op, context: context(writers, &need) });
        }
        if Need::between(&known, &sighting).as_ref().is_some_and(is_unmet) {
            return Some(EtcdClaim::Unchanged { key: key.into(), earlier, later: op });
        }
        let tells_more = sighting.seen == Seen::Absent || sighting.seen.modified().is_some();
        if tells_more && sighting.to >= known.to {
            (known, earlier) = (sighting, Some(op));
        }
    }
    None
}

/// What to show beside a put that nobody can have made: the write that made its revision, or else one like it.
fn context(writers: &Writers, need: &Need) -> Option<OpId> {
    let answered = writers.answered(need.key).iter().map(|&(_, id)| id);
    let mut alike = answered.chain(writers.pending(need.key).iter().copied());
    let suits = |&id: &OpId| writers.record.exchange(id).is_some_and(|exchange| need.suits(exchange));
    writers.maker(*need.revisions.start()).or_else(|| alike.find(suits))
}
