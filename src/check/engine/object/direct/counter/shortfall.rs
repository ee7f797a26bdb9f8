//! Finds two reads of a counter that only grows, between which more was added than the count rose.

use std::collections::BTreeMap;

use crate::check::model::{Effect, HintedHistory};
use crate::kernel::history::OpId;
use crate::kernel::verdict::Claim;

/// What each read so far implies that the count has reached: its own count, and the adds since that have returned.
///
/// An add counts for all the reads up to some point, so a read that implies no more than an earlier one never will.
/// Those that are left imply ever more.
#[derive(Default)]
struct Floors {
    /// By the position of a read's return, how much more it implies than the one before.
    rises: BTreeMap<u32, i128>,
    /// What the last implies.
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

/// The first read that falls short, with the latest that shows it. No add of `ops` may subtract.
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

/// The last read of `returned`, which is by return, that implies more than `count`. One that saw more is the plainest.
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
