//! What the adds around a counter's read allow it to be.

use foldhash::HashMap;

use super::sessions::Session;
use crate::check::model::{Effect, HintedHistory};
use crate::kernel::history::{Level, OpId};
use crate::kernel::value::Value;
use crate::kernel::verdict::Anomaly;
use crate::kernel::verdict::{Claim, Finding, Judgement, Reason, Undecided};
use crate::kernel::verdict::{Remedy, Setting};

/// The sums of the positive and of the negative adds up to each of some positions.
struct Sums(Vec<(u32, [i128; 2])>);

impl Sums {
    fn new(adds: impl Iterator<Item = (u32, i64)>) -> Sums {
        let mut adds: Vec<_> = adds.collect();
        adds.sort_unstable();
        let mut sums = [0; 2];
        let running = adds.into_iter().map(|(position, amount)| {
            sums[usize::from(amount < 0)] += i128::from(amount);
            (position, sums)
        });
        Sums(running.collect())
    }

    fn before(&self, position: u32) -> [i128; 2] {
        self.0[..self.0.partition_point(|sum| sum.0 < position)].last().map_or([0; 2], |sum| sum.1)
    }
}

/// One key's adds, by call and by return.
struct Adds<'a> {
    hinted: &'a HintedHistory<'a>,
    ops: &'a [OpId],
    initial: i128,
    called: Sums,
    returned: Sums,
}

impl<'a> Adds<'a> {
    fn new(hinted: &'a HintedHistory<'a>, key: Value, ops: &'a [OpId]) -> Adds<'a> {
        let adds = || ops.iter().filter_map(|&op| Some((hinted.history.op(op), amount(hinted, op)?)));
        let called = Sums::new(adds().map(|(op, amount)| (op.call, amount)));
        let returned = Sums::new(adds().map(|(op, amount)| (op.deadline(), amount)));
        Adds { hinted, ops, initial: (hinted.machine(key).initial() as i64).into(), called, returned }
    }

    /// The least and the greatest count that `read` can see.
    fn bounds(&self, read: OpId) -> (i128, i128) {
        let read = self.hinted.history.op(read);
        let (sure, possible) = (self.returned.before(read.call), self.called.before(read.ret));
        (self.initial + sure[0] + possible[1], self.initial + possible[0] + sure[1])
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

    fn count_fell(&self) -> Option<Claim> {
        let history = self.hinted.history;
        let mut by_return: Vec<_> = self.reads().collect();
        by_return.sort_unstable_by_key(|&(read, _)| history.op(read).ret);
        let (mut returned, mut greatest) = (0, i128::MIN);
        for (read, count) in self.reads() {
            while history.op(by_return[returned].0).ret < history.op(read).call {
                greatest = greatest.max(by_return[returned].1);
                returned += 1;
            }
            if count < greatest {
                return by_return[..returned]
                    .iter()
                    .rfind(|earlier| earlier.1 > count)
                    .map(|earlier| Claim::CountFell(earlier.0, read));
            }
        }
        None
    }

    /// Whether `read` is the sum of the adds that preceded it and some of the others that may have.
    fn can_reach(&self, read: OpId) -> Option<bool> {
        /// Sums that stay apart in more runs than this are given up on.
        const MOST_RUNS: usize = 1 << 16;
        let history = self.hinted.history;
        let (op, target) = (history.op(read), count(self.hinted, read)?);
        let unsure = |add: &&OpId| history.op(**add).deadline() > op.call && history.op(**add).call < op.ret;
        let mut sizes: Vec<i128> = self
            .ops
            .iter()
            .filter(unsure)
            .filter_map(|&add| amount(self.hinted, add))
            .map(|amount| i128::from(amount).abs())
            .collect();
        sizes.sort_unstable();
        // From the least sum, leaving out a negative add is the same as putting in a positive one.
        let least = self.bounds(read).0;
        let mut runs = vec![(least, least)];
        for size in sizes {
            let shifted: Vec<_> =
                runs.iter().map(|run| (run.0 + size, run.1 + size)).filter(|run| run.0 <= target).collect();
            runs.extend(shifted);
            runs.sort();
            runs.dedup_by(|next, kept| {
                let touches = next.0 <= kept.1 + 1;
                kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
                touches
            });
            if runs.len() > MOST_RUNS {
                return None;
            }
        }
        Some(runs.iter().any(|run| (run.0..=run.1).contains(&target)))
    }
}

fn amount(hinted: &HintedHistory, op: OpId) -> Option<i64> {
    if let Effect::Adds(amount) = hinted.effect(op) { Some(amount) } else { None }
}

fn count(hinted: &HintedHistory, op: OpId) -> Option<i128> {
    if let Effect::Sees(count) = hinted.effect(op) { Some((count as i64).into()) } else { None }
}

/// A reason, found without search, why a counter's history is not linearizable.
pub(super) fn refute(hinted: &HintedHistory, key: Value, ops: &[OpId]) -> Option<Claim> {
    if !hinted.counts {
        return None;
    }
    let adds = Adds::new(hinted, key, ops);
    let [up, down] = adds.called.before(u32::MAX);
    // The count wraps at 64 bits, and these sums do not.
    i64::try_from(adds.initial + up).and(i64::try_from(adds.initial + down)).ok()?;
    adds.out_of_bounds().or_else(|| if down == 0 { adds.count_fell() } else { None })
}

/// A read that is less than what its process last read plus its own adds since, though all adds that subtract cannot
/// make up the difference.
pub(super) fn fell_in_session(hinted: &HintedHistory, sessions: &[Session]) -> Option<Finding> {
    let (history, mut totals) = (Some(hinted.history).filter(|_| hinted.counts)?, HashMap::<_, [i128; 2]>::default());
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

/// Decides one key at `bounded` or `eventual`.
pub(super) fn judge(hinted: &HintedHistory, level: Level, key: Value, ops: &[OpId]) -> Judgement {
    let (history, adds) = (hinted.history, Adds::new(hinted, key, ops));
    let judged =
        if level == Level::Bounded { ops.to_vec() } else { history.final_reads(ops, |op| hinted.is_read_only(op)) };
    if let Some(&op) = judged.iter().find(|&&op| hinted.is_impossible(op)) {
        return Judgement::Broken(Finding::malformed(history, op));
    }
    let broken = |claim| Judgement::Broken(describe(hinted, key, ops, claim));
    if level == Level::Bounded {
        return adds.out_of_bounds().map_or(Judgement::Holds, broken);
    }
    let mut judgement = if judged.is_empty() { Judgement::no_final_read() } else { Judgement::Holds };
    for read in judged {
        match adds.can_reach(read) {
            Some(true) => {}
            Some(false) => return broken(Claim::Unreachable(read)),
            None => {
                judgement = Judgement::Open(
                    Undecided::new(Reason::PendingOperations, "the pending adds have too many sums to try")
                        .or(Remedy::set(Setting::Level, Level::Bounded).when("to check their range")),
                )
            }
        }
    }
    judgement
}

pub(super) fn describe(hinted: &HintedHistory, key: Value, ops: &[OpId], claim: Claim) -> Finding {
    let (history, read) = (hinted.history, claim.culprit());
    let ((least, greatest), count) =
        (Adds::new(hinted, key, ops).bounds(read), count(hinted, read).unwrap_or_default());
    let (anomaly, but) = match claim {
        Claim::CountFell(earlier, _) => (
            Anomaly::StaleRead,
            format!("{} had completed before it began, and nothing subtracts", history.cite(earlier)),
        ),
        _ if count > greatest => {
            (Anomaly::Overcount, format!("the adds that had begun by then make at most {greatest}"))
        }
        _ if count >= least => (Anomaly::ImpossibleCount, "no choice of the pending adds gives that sum".into()),
        Claim::Unreachable(_) => {
            (Anomaly::LostWrite, format!("it is a final read, and the adds that had completed make at least {least}"))
        }
        _ => (Anomaly::StaleRead, format!("the adds that had completed make at least {least}")),
    };
    Finding::claimed(history, anomaly, claim, &format!("{} cannot be right: {but}.", history.cite(read)))
}
