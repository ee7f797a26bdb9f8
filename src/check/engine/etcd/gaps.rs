//! Chooses among pending writes for a revision that no answer claims.
//!
//! A write is ruled out if a watch or an answer shows that revision differently. The rest are ranked by how well they
//! lead to what is seen of their keys next.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::timeline::Timelines;
use crate::kernel::etcd::{
    Action, Change, Deliveries, Exchange, Need, Request, Revision, Seen, Store, Stored, Writers, within,
};
use crate::kernel::history::OpId;

/// The most sightings of a key that are looked through to see where it is heading.
const LOOK_AHEAD: usize = 32;
/// Passing over this many pending writes costs about as much as trying one.
const SKIPS_PER_STATE: usize = 32;

pub(super) struct Gaps<'r, 'a> {
    writers: &'r Writers<'r, 'a>,
    timelines: &'r Timelines<'a>,
    deliveries: &'r Deliveries<'r, 'a>,
    /// The pending operations that may make a revision, by call.
    pending: Vec<OpId>,
    /// For an unclaimed revision, the keys that answers show to have been put in it.
    shown: HashMap<Revision, Vec<&'a str>>,
    /// The pending operations that alone can have made some revision, with that revision.
    reserved: HashMap<OpId, Revision>,
}

/// How promising a write is. The least is tried first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// Keys that it leaves at odds with their next sighting, less those that it mends.
    spoiled: i32,
    /// One that fits anywhere is better kept for later.
    is_unconditional: bool,
    /// A write that timed out usually took effect soon after its call, if at all.
    age: Reverse<OpId>,
}

impl<'r, 'a> Gaps<'r, 'a> {
    pub fn of(writers: &'r Writers<'r, 'a>, timelines: &'r Timelines<'a>, deliveries: &'r Deliveries<'r, 'a>) -> Self {
        let pending = writers.record.numbered().filter(|(_, op, exchange)| !op.is_ok() && exchange.may_write());
        let mut gaps = Gaps {
            writers,
            timelines,
            deliveries,
            pending: pending.map(|(id, ..)| id).collect(),
            shown: HashMap::default(),
            reserved: HashMap::default(),
        };
        if gaps.pending.is_empty() {
            return gaps;
        }
        for need in timelines.all().iter().filter_map(|witnessed| Need::of(&witnessed.sighting)) {
            gaps.note(&need);
        }
        gaps
    }

    /// Takes note of a put that an answer shows.
    fn note(&mut self, need: &Need<'a>) {
        let (writers, revision) = (self.writers, *need.revisions.start());
        if writers.maker(revision).is_some() {
            return;
        }
        self.shown.entry(revision).or_default().push(need.key);
        let suits = |&id: &OpId| writers.record.exchange(id).is_some_and(|exchange| need.suits(exchange));
        let is_answered = within(writers.answered(need.key), &need.revisions).iter().any(|(_, id)| suits(id));
        let mut able = writers.pending(need.key).iter().copied().filter(suits);
        if let (false, Some(only), None) = (is_answered, able.next(), able.next()) {
            self.reserved.insert(only, revision);
        }
    }

    /// Whether the changes that made the store's revision agree with what the answers show of it.
    pub fn agrees(&self, store: &Store, changes: &[Change]) -> bool {
        let revision = store.revision();
        let fits = |key: &str| {
            let seen = Seen::of(store.get(key));
            let begun =
                self.timelines.around(key, revision).0.iter().rev().take(LOOK_AHEAD).map(|known| known.sighting);
            begun.filter(|sighting| sighting.to >= revision).all(|sighting| !sighting.seen.excludes(seen))
        };
        let changed =
            changes.iter().filter_map(|change| if let Change::Key { key, .. } = change { Some(key) } else { None });
        changed.chain(self.shown.get(&revision).into_iter().flatten()).all(|key| fits(key))
    }

    /// A key that an answer or a watch shows to have changed in `revision`.
    pub fn changed_key(&self, revision: Revision) -> Option<&'a str> {
        let watched = || self.deliveries.at(revision).first().map(|delivery| delivery.events[0].key);
        self.shown.get(&revision).map(|keys| keys[0]).or_else(watched)
    }

    /// The pending writes that may make the next revision, the most promising first, and the work that it took.
    pub fn candidates(&self, store: &mut Store<'a>, is_ready: impl Fn(OpId) -> bool) -> (Vec<OpId>, usize) {
        let (record, revision, before) = (self.writers.record, store.revision() + 1, store.mark());
        let pool = self.changed_key(revision).map_or(&self.pending[..], |key| self.writers.pending(key));
        let (mut ranked, mut tried) = (Vec::new(), HashSet::default());
        for &id in pool.iter().rev() {
            let (op, Some(exchange)) = (record.history.op(id), record.exchange(id)) else { continue };
            let is_free = self.reserved.get(&id).is_none_or(|&own| own == revision);
            // Equal requests that have all been called can stand in for one another.
            if !is_ready(id) || !is_free || !tried.insert((op.f, op.input)) {
                continue;
            }
            store.serve(&exchange.request);
            let changes = store.changes_since(before);
            if store.revision() == revision
                && self.deliveries.agree_with(revision, changes)
                && self.agrees(store, changes)
            {
                ranked.push((self.rank(id, exchange, revision, changes), id));
            }
            store.rewind(before);
        }
        ranked.sort_unstable();
        (ranked.into_iter().map(|(_, id)| id).collect(), tried.len() + pool.len() / SKIPS_PER_STATE)
    }

    fn rank(&self, id: OpId, exchange: &Exchange, revision: Revision, changes: &[Change]) -> Rank {
        let is_unconditional = matches!(&exchange.request, Request::Txn(txn) if txn.conditions.is_empty());
        let mut rank = Rank { spoiled: 0, is_unconditional, age: Reverse(id) };
        for change in changes {
            let Change::Key { key, before, after } = *change else { continue };
            rank.spoiled += self.distance(key, after, revision) - self.distance(key, before, revision);
        }
        rank
    }

    /// Roughly how many unknown changes `key` needs to go from `stored` after `revision` to what is next seen of it.
    fn distance(&self, key: &str, stored: Option<Stored>, revision: Revision) -> i32 {
        let (mut modified, mut version) = stored.map_or((0, 0), |stored| (stored.modified, stored.version));
        for known in self.timelines.around(key, revision).1.iter().take(LOOK_AHEAD) {
            if let Some(put) = known.sighting.seen.modified().filter(|&put| put > modified) {
                (modified, version) = (put, version + 1);
            }
            let is_own_delete = || {
                let mut actions =
                    self.writers.record.exchange(known.op).into_iter().flat_map(Exchange::possible_actions);
                actions.any(|action| matches!(action, Action::Delete(own) if *own == key))
            };
            match known.sighting.seen {
                Seen::Absent => return i32::from(version > 0),
                Seen::Present { version: Some(seen), .. } if seen >= version => {
                    return (seen - version).min(LOOK_AHEAD as i64) as i32;
                }
                Seen::Present { version: Some(_), .. } => return 1,
                Seen::Present { .. } if version == 0 => return 1,
                Seen::Present { .. } if is_own_delete() => return 0,
                Seen::Present { .. } | Seen::Unlike(_) => {}
            }
        }
        0
    }
}
