//! Stories of an operation on a lock that knows its holder.

use foldhash::HashMap;

use super::{Story, Suspect};
use crate::check::engine::object::typed::LockUse;
use crate::kernel::history::OpId;
use crate::kernel::value::Value;
use crate::kernel::verdict::Anomaly;

impl Suspect<'_> {
    /// The suspect is `own`.
    pub(super) fn lock_use(&self, own: LockUse) -> Option<Story> {
        if own.acquires { self.taken_from_holder(own).or_else(|| self.stale_fence(own)) } else { self.not_held(own) }
    }

    fn uses(&self) -> impl Iterator<Item = (OpId, LockUse)> {
        self.others.iter().filter_map(|&op| Some((op, self.hinted.lock_use(op)?)))
    }

    /// Some client has surely entered more often than it can have left.
    fn taken_from_holder(&self, own: LockUse) -> Option<Story> {
        // By client, where `None` counts the releases that may be anyone's.
        let mut depths: HashMap<Option<Value>, i64> = HashMap::default();
        let mut entries = Vec::new();
        for (op, other) in self.uses() {
            if other.acquires && self.precedes(op, self.id) {
                *depths.entry(other.client).or_default() += 1;
                entries.push((op, other.client));
            } else if !other.acquires && !self.precedes(self.id, op) {
                *depths.entry(other.client).or_default() -= 1;
            }
        }
        let unowned = depths.get(&None).copied().unwrap_or(0);
        let keeps_it_out = |client| depths[&client] + unowned > 0 && (client != own.client || !own.is_reentrant);
        let (entry, _) = entries.into_iter().rfind(|&(_, client)| keeps_it_out(client))?;
        let predicate = format!(
            "succeeded while the lock was held: {} had completed before it began, and that holder had not let go.",
            self.cite(entry)
        );
        Some(Story::new(Anomaly::DoubleAcquire, [entry], predicate))
    }

    /// A fence is higher than that of every earlier holder.
    fn stale_fence(&self, own: LockUse) -> Option<Story> {
        let fence = own.fence?;
        let is_in_the_way =
            |other: LockUse| other.fence > own.fence || (other.fence == own.fence && other.client != own.client);
        let (earlier, _) =
            self.uses().filter(|&(op, other)| self.precedes(op, self.id) && is_in_the_way(other)).last()?;
        let predicate = format!(
            "was given the fence {fence}, which is no higher than that of {}, though that had completed before it began.",
            self.cite(earlier)
        );
        Some(Story::new(Anomaly::StaleFence, [earlier], predicate))
    }

    /// Its client has surely left as often as it can have entered.
    fn not_held(&self, own: LockUse) -> Option<Story> {
        let initial = self.hinted.initial(self.op.key);
        if initial.is_some_and(|initial| self.history.values.field(initial, "holder").is_some()) {
            return None;
        }
        let may_be_its_entry = |op, other: LockUse| {
            other.acquires && other.client.is_none_or(|it| Some(it) == own.client) && !self.precedes(self.id, op)
        };
        let is_its_exit =
            |op, other: LockUse| !other.acquires && other.client == own.client && self.precedes(op, self.id);
        let entries = self.uses().filter(|&(op, other)| may_be_its_entry(op, other)).count();
        let exits: Vec<OpId> = self.uses().filter(|&(op, other)| is_its_exit(op, other)).map(|(op, _)| op).collect();
        if entries > exits.len() {
            return None;
        }
        let predicate = match exits.last() {
            Some(&exit) => format!("succeeded, but its client had given the lock up with {}.", self.cite(exit)),
            None => "succeeded, but its client did not hold the lock.".to_owned(),
        };
        Some(Story::new(Anomaly::UnheldRelease, exits.last().copied(), predicate))
    }
}
