//! Which operations can have changed a key, and when.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::record::*;
use super::sighting::{Seen, Sighting};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// A change to a key that must have happened.
#[derive(Clone, Debug)]
pub(crate) struct Need<'a> {
    pub key: &'a str,
    /// It made one of these.
    pub revisions: RangeInclusive<Revision>,
    pub kind: NeedKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NeedKind {
    /// Of this value, if it is known.
    Put(Option<Value>),
    Delete,
    Either,
}

impl<'a> Need<'a> {
    /// The put that a sighting names by its revision.
    pub fn of(sighting: &Sighting<'a>) -> Option<Need<'a>> {
        let Seen::Present { value, modified: Some(revision), .. } = sighting.seen else { return None };
        Some(Need { key: sighting.key, revisions: revision..=revision, kind: NeedKind::Put(value) })
    }

    /// The change between two sightings of a key that differ.
    pub fn between(earlier: &Sighting, later: &Sighting<'a>) -> Option<Need<'a>> {
        let kind = match later.seen {
            Seen::Absent => NeedKind::Delete,
            Seen::Present { value, .. } => NeedKind::Put(value),
            Seen::Unlike(_) => NeedKind::Either,
        };
        let differ = earlier.to < later.from && earlier.seen.excludes(later.seen);
        differ.then_some(Need { key: later.key, revisions: earlier.to + 1..=later.from, kind })
    }

    /// Whether the request may make a change of this kind. A revoke is taken to be of a lease that the key had.
    pub fn suits(&self, exchange: &Exchange) -> bool {
        let suits = |action: &Action| match (*action, self.kind) {
            (Action::Put { value, .. }, NeedKind::Put(wanted)) => wanted.is_none_or(|wanted| wanted == value),
            (Action::Delete(_), NeedKind::Delete) | (_, NeedKind::Either) => true,
            _ => false,
        };
        match exchange.request {
            Request::Revoke(_) => !matches!(self.kind, NeedKind::Put(_)),
            _ => exchange.possible_actions().any(|action| action.target() == Some(self.key) && suits(action)),
        }
    }
}

/// The operations that may change one key: those with a step on it, and the revokes of leases that it was put with.
#[derive(Default)]
struct OfKey {
    /// By the revision of the answer.
    answered: Vec<(Revision, OpId)>,
    /// By call.
    pending: Vec<OpId>,
}

/// The operations of a record by what they may have changed.
pub(crate) struct Writers<'r, 'a> {
    pub record: &'r Record<'a>,
    by_key: HashMap<&'a str, OfKey>,
    /// The operations that [made](Exchange::made) a revision, by that revision.
    pub makers: Vec<(Revision, OpId)>,
}

impl<'r, 'a> Writers<'r, 'a> {
    pub fn of(record: &'r Record<'a>) -> Self {
        let mut leased: HashMap<Lease, Vec<&str>> = HashMap::default();
        for action in record.numbered().flat_map(|(.., exchange)| exchange.possible_actions()) {
            if let Action::Put { key, lease, .. } = *action
                && lease != 0
            {
                leased.entry(lease).or_default().push(key);
            }
        }
        for keys in leased.values_mut() {
            keys.sort_unstable();
            keys.dedup();
        }
        let mut writers = Writers { record, by_key: HashMap::default(), makers: Vec::new() };
        for (id, _, exchange) in record.numbered() {
            let revoked = if let Request::Revoke(lease) = exchange.request { leased.get(&lease) } else { None };
            for key in
                exchange.possible_actions().filter_map(Action::target).chain(revoked.into_iter().flatten().copied())
            {
                let of_key = writers.by_key.entry(key).or_default();
                match exchange.revision() {
                    Some(revision) => of_key.answered.push((revision, id)),
                    None => of_key.pending.push(id),
                }
            }
            writers.makers.extend(exchange.made().map(|revision| (revision, id)));
        }
        writers.makers.sort_unstable();
        for of_key in writers.by_key.values_mut() {
            of_key.answered.sort_unstable();
        }
        writers
    }

    /// An operation that certainly made `revision`.
    pub fn maker(&self, revision: Revision) -> Option<OpId> {
        within(&self.makers, &(revision..=revision)).first().map(|&(_, id)| id)
    }

    /// The pending operations that may change `key`, by call.
    pub fn pending(&self, key: &str) -> &[OpId] {
        self.by_key.get(key).map_or(&[], |of_key| &of_key.pending)
    }

    /// The answered operations that may have changed `key`, by revision.
    pub fn answered(&self, key: &str) -> &[(Revision, OpId)] {
        self.by_key.get(key).map_or(&[], |of_key| &of_key.answered)
    }

    /// Whether some operation can have met `need` before the position `deadline`.
    ///
    /// An answered one changes keys only in the revision of its answer. A pending one needs a revision that nobody else
    /// made; if two claim the same one, the count is off, but then the history is refuted in any case.
    pub fn can_meet(&self, need: &Need, deadline: u32) -> bool {
        let suits = |id: OpId| {
            self.record.history.op(id).call < deadline && self.record.exchange(id).is_some_and(|own| need.suits(own))
        };
        if within(self.answered(need.key), &need.revisions).iter().any(|&(_, id)| suits(id)) {
            return true;
        }
        let revisions = need.revisions.end() - need.revisions.start() + 1;
        (within(&self.makers, &need.revisions).len() as i64) < revisions
            && self.pending(need.key).iter().any(|&id| suits(id))
    }
}

/// The part of a list sorted by revision that lies in `revisions`.
pub(crate) fn within<'l>(list: &'l [(Revision, OpId)], revisions: &RangeInclusive<Revision>) -> &'l [(Revision, OpId)] {
    let list = &list[list.partition_point(|(revision, _)| revision < revisions.start())..];
    &list[..list.partition_point(|(revision, _)| revision <= revisions.end())]
}
