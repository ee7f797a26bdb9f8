//! Refutes a counter by the bounds that the adds around a read put on it.
//!
//! A read sees every add that returned before it was called, and none that was called after it returned. So after
//! `add 2` has returned and while `add 3` is in flight, a read returns from 2 to 5.

mod shortfall;

use foldhash::HashMap;

use crate::check::engine::object::Object;
use crate::check::engine::object::sessions::Session;
use crate::check::model::{Effect, HintedHistory};
use crate::check::outcome::Finding;
use crate::kernel::history::OpId;
use crate::kernel::objects::Claim;
use crate::kernel::rules::counter::{RunningTotals, Totals};
use crate::kernel::value::Value;
use crate::kernel::verdict::Anomaly;

/// One key's adds, by call and by return.
struct Adds<'a> {
    hinted: &'a HintedHistory<'a>,
    ops: &'a [OpId],
    initial: i128,
    called: RunningTotals,
    returned: RunningTotals,
}

impl<'a> Adds<'a> {
    fn new(hinted: &'a HintedHistory<'a>, key: Value, ops: &'a [OpId]) -> Adds<'a> {
        let adds = || ops.iter().filter_map(|&op| Some((hinted.history.op(op), amount(hinted, op)?)));
        let called = RunningTotals::new(adds().map(|(op, amount)| (op.call, amount)));
        let returned = RunningTotals::new(adds().map(|(op, amount)| (op.deadline(), amount)));
        Adds { hinted, ops, initial: (hinted.machine(key).initial() as i64).into(), called, returned }
    }

    /// The least and the greatest count that `read` can see.
    fn bounds(&self, read: OpId) -> (i128, i128) {
        let read = self.hinted.history.op(read);
        let (sure, possible) = (self.returned.before(read.call), self.called.before(read.ret));
        (self.initial + sure.up + possible.down, self.initial + possible.up + sure.down)
    }

    fn reads(&self) -> impl Iterator<Item = (OpId, i128)> {
        self.ops.iter().filter_map(|&op| Some((op, count(self.hinted, op)?)))
    }

    fn out_of_bounds(&self) -> Option<Claim> {
        let outside = |&(read, count): &(OpId, i128)| {
            let (least, greatest) = self.bounds(read);
            count < least || count > greatest
        };
        self.reads().find(outside).map(|(read, _)| Claim::OutOfBounds(read))
    }
}

fn amount(hinted: &HintedHistory, op: OpId) -> Option<i64> {
    if let Effect::Adds(amount) = hinted.effect(op) { Some(amount) } else { None }
}

fn count(hinted: &HintedHistory, op: OpId) -> Option<i128> {
    if let Effect::Sees(count) = hinted.effect(op) { Some((count as i64).into()) } else { None }
}

/// A reason, found without search, why a counter's history is not linearizable.
pub(in crate::check::engine::object) fn refute(Object { hinted, key, ops }: Object) -> Option<Claim> {
    if !hinted.counts {
        return None;
    }
    let adds = Adds::new(hinted, key, ops);
    let Totals { up, down } = adds.called.before(u32::MAX);
    // The count wraps at 64 bits, and these sums do not.
    i64::try_from(adds.initial + up).and(i64::try_from(adds.initial + down)).ok()?;
    adds.out_of_bounds().or_else(|| if down == 0 { shortfall::find(hinted, ops) } else { None })
}

/// A read that is less than what its process last read plus its own adds since, though all adds that subtract cannot
/// make up the difference.
pub(in crate::check::engine::object) fn fell_in_session(
    hinted: &HintedHistory,
    sessions: &[Session],
) -> Option<Finding> {
    let (history, mut totals) = (hinted.history, HashMap::<_, [i128; 2]>::default());
    for (op, amount) in history.numbered().filter_map(|(id, op)| Some((op, amount(hinted, id)?))) {
        totals.entry(op.key).or_default()[usize::from(amount < 0)] += i128::from(amount);
    }
    for session in sessions {
        let mut floors = HashMap::default();
        for &op in session.ops.iter().filter(|&&op| history.op(op).is_ok()) {
            let key = history.op(op).key;
            let (floor, earlier) =
                floors.entry(key).or_insert_with(|| (i128::from(hinted.machine(key).initial() as i64), None));
            let [up, down] = totals.get(&key).copied().unwrap_or_default();
            // The count wraps at 64 bits, and these sums do not.
            i64::try_from(*floor + up).and(i64::try_from(*floor + down)).ok()?;
            *floor += amount(hinted, op).map_or(0, |amount| i128::from(amount.max(0)));
            match count(hinted, op) {
                Some(count) if count < *floor + down => {
                    let claim = earlier.map_or(Claim::OutOfBounds(op), |earlier| Claim::CountFell(earlier, op));
                    let since = earlier.map_or("the start".into(), |earlier| history.cite(earlier));
                    let account = format!(
                        "{} cannot be right: with its process's own adds since {since}, the count is at least {}.",
                        history.cite(op),
                        *floor + down
                    );
                    return Some(Finding::claimed(history, Anomaly::StaleRead, claim, &account));
                }
                Some(count) => (*floor, *earlier) = (count, Some(op)),
                None => {}
            }
        }
    }
    None
}

pub(in crate::check::engine::object) fn describe(Object { hinted, key, ops }: Object, claim: Claim) -> Finding {
    let (history, read) = (hinted.history, claim.culprit());
    let seen = |read| count(hinted, read).unwrap_or_default();
    let ((least, greatest), count) = (Adds::new(hinted, key, ops).bounds(read), seen(read));
    let (anomaly, but) = match claim {
        Claim::CountFell(earlier, _) if seen(earlier) <= count => {
            let added = shortfall::added_between(hinted, ops, earlier, read);
            let but = format!(
                "adds of {added} in all began after {} and completed before it began, which makes at least {}",
                history.cite(earlier),
                seen(earlier) + added
            );
            (Anomaly::StaleRead, but)
        }
        Claim::CountFell(earlier, _) => (
            Anomaly::StaleRead,
            format!("{} had completed before it began, and nothing subtracts", history.cite(earlier)),
        ),
        _ if count > greatest => {
            (Anomaly::Overcount, format!("the adds that had begun by then make at most {greatest}"))
        }
        _ => (Anomaly::StaleRead, format!("the adds that had completed make at least {least}")),
    };
    Finding::claimed(history, anomaly, claim, &format!("{} cannot be right: {but}.", history.cite(read)))
}
