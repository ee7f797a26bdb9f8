//! Finds two reads of a grow-only counter between which more was added than the count rose.
//!
//! For example, after `read → 5; add 2`, a read must return at least 7, whatever else is pending.

use std::collections::BTreeMap;

use crate::check::model::{Effect, HintedHistory};
use crate::kernel::history::OpId;
use crate::kernel::objects::Claim;

/// The lower bound that each read so far puts on the count: what it saw, plus the adds that were called after it
/// returned and have returned themselves.
///
/// An add raises the bounds of all the reads that returned before its call. So once a read's bound is no higher than an
/// earlier read's, it never will be, and the read is forgotten. The bounds that are left ascend.
#[derive(Default)]
struct Floors {
    /// For each read that is left, by the position of its return, how far its bound is above the one before.
    rises: BTreeMap<u32, i128>,
    /// The bound of the last read, which is the highest.
    highest: Option<i128>,
}

impl Floors {
    fn read(&mut self, returned: u32, count: i128) {
        if self.highest.is_none_or(|highest| count > highest) {
            self.rises.insert(returned, count - self.highest.unwrap_or(count));
            self.highest = Some(count);
        }
    }

    fn add(&mut self, called: u32, mut amount: i128) {
        if self.rises.first_key_value().is_none_or(|(&first, _)| first > called) {
            return;
        }
        while let Some((&later, rise)) = self.rises.range_mut(called..).next() {
            if *rise > amount {
                *rise -= amount;
                return;
            }
            amount -= *rise;
            self.rises.remove(&later);
        }
        self.highest = self.highest.map(|highest| highest + amount);
    }
}

/// The first read that is below some earlier read's bound, with the latest such earlier read. No add of `ops` may be
/// negative.
pub(super) fn find(hinted: &HintedHistory, ops: &[OpId]) -> Option<Claim> {
    let history = hinted.history;
    let mut by_return: Vec<OpId> = ops.iter().copied().filter(|&op| history.op(op).is_ok()).collect();
    by_return.sort_unstable_by_key(|&op| history.op(op).ret);
    let (mut floors, mut returned) = (Floors::default(), 0);
    for &read in ops {
        let Effect::Sees(count) = hinted.effect(read) else { continue };
        while history.op(by_return[returned]).ret < history.op(read).call {
            let op = history.op(by_return[returned]);
            match hinted.effect(by_return[returned]) {
                Effect::Sees(seen) => floors.read(op.ret, (seen as i64).into()),
                Effect::Adds(amount) => floors.add(op.call, amount.into()),
                _ => {}
            }
            returned += 1;
        }
        if floors.highest > Some((count as i64).into()) {
            return Some(Claim::CountFell(latest_witness(hinted, &by_return[..returned], count as i64)?, read));
        }
    }
    None
}

/// The last read of `returned`, which is sorted by return, whose bound is above `count`. A read that itself saw more
/// than `count` is preferred, since it needs no adds to explain.
fn latest_witness(hinted: &HintedHistory, returned: &[OpId], count: i64) -> Option<OpId> {
    let saw_more = |&&op: &&OpId| matches!(hinted.effect(op), Effect::Sees(seen) if seen as i64 > count);
    if let Some(&read) = returned.iter().rfind(saw_more) {
        return Some(read);
    }
    // Going back in time, an add counts once its call has been passed.
    let (mut open, mut added) = (BTreeMap::new(), 0);
    for &id in returned.iter().rev() {
        let op = hinted.history.op(id);
        added += open.split_off(&op.ret).values().sum::<i128>();
        match hinted.effect(id) {
            Effect::Adds(amount) => _ = open.insert(op.call, i128::from(amount)),
            Effect::Sees(seen) if i128::from(seen as i64) + added > count.into() => return Some(id),
            _ => {}
        }
    }
    None
}

/// The sum of the adds of `ops` that were called after `earlier` returned, and returned before `read` was called.
pub(super) fn added_between(hinted: &HintedHistory, ops: &[OpId], earlier: OpId, read: OpId) -> i128 {
    let (history, mut sum) = (hinted.history, 0);
    for &id in ops {
        if let Effect::Adds(amount) = hinted.effect(id)
            && history.op(earlier).ret < history.op(id).call
            && history.op(id).deadline() < history.op(read).call
        {
            sum += i128::from(amount);
        }
    }
    sum
}
