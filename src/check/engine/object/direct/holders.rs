//! Refutes a lock with owners by counting the releases that its holders need.
//!
//! At any moment, each client has surely entered as often as its acquires that have returned, and has left at most as
//! often as its releases that have been called. Only one client can hold the lock. So the surplus of all the others
//! must be made up by releases that do not say whose they are.
//!
//! For example, if three clients have each acquired the lock and only one such release has timed out, then two of them
//! hold it at once. A search would have to try every way of placing the pending calls before it could say so.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::check::engine::object::{Decision, Object};
use crate::kernel::value::Value;

/// How much more often each client has entered than left.
#[derive(Default)]
struct Surpluses {
    by_client: HashMap<Value, i64>,
    /// How many clients have each positive surplus, and the sum of those.
    clients_with: BTreeMap<i64, u32>,
    total: i64,
}

impl Surpluses {
    fn change(&mut self, client: Value, by: i64) {
        let surplus = self.by_client.entry(client).or_default();
        let (before, after) = (*surplus, *surplus + by);
        *surplus = after;
        self.total += after.max(0) - before.max(0);
        if after > 0 {
            *self.clients_with.entry(after).or_default() += 1;
        }
        if let Some(clients) = self.clients_with.get_mut(&before) {
            *clients -= 1;
            if *clients == 0 {
                self.clients_with.remove(&before);
            }
        }
    }

    fn total_without_greatest(&self) -> i64 {
        self.total - self.clients_with.last_key_value().map_or(0, |(&greatest, _)| greatest)
    }
}

pub(in crate::check::engine::object) fn refute(Object { hinted, ops, .. }: Object) -> Option<Decision> {
    let mut events = Vec::new();
    for &id in ops {
        let (op, Some(lock_use)) = (hinted.history.op(id), hinted.lock_use(id)) else { continue };
        if !lock_use.acquires {
            events.push((op.call, id, lock_use));
        } else if op.is_ok() {
            events.push((op.ret, id, lock_use));
        }
    }
    events.sort_unstable_by_key(|&(position, ..)| position);
    let (mut surpluses, mut anonymous_releases) = (Surpluses::default(), 0);
    for (_, id, lock_use) in events {
        match (lock_use.client, lock_use.acquires) {
            (Some(client), true) => surpluses.change(client, 1),
            (Some(client), false) => surpluses.change(client, -1),
            (None, true) => {}
            (None, false) => anonymous_releases += 1,
        }
        if surpluses.total_without_greatest() > anonymous_releases {
            return Some(Decision::refuted(id, []));
        }
    }
    None
}
