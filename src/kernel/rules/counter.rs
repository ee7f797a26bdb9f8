//! A counter at the levels `bounded` and `eventual`.
//!
//! A read must reflect every add that returned before it began, and no add that began after it returned. It may reflect
//! any of the rest. Suppose `add 1` has returned, and `add 2` and `add 4` are pending:
//!
//! - At `bounded`, every read must lie between the least and the greatest possible sum, here 1 to 7.
//! - At `eventual`, each final read must be exactly one of the possible sums, here 1, 3, 5 or 7. Also, no read may have
//!   a count that needs a failed add.
//!
//! The count wraps at 64 bits here as it does in the model, so a linearizable history keeps both rules.

use std::collections::BTreeMap;

use super::sums::SubsetSums;
use super::{Breaches, Grounds, Key, Rule, bad_initial_value, require_a_final_read};
use crate::kernel::history::{Level, Op, OpId, Status};
use crate::kernel::model::{Call, Specification};
use crate::kernel::objects::Claim;
use crate::kernel::objects::counter::{Counter, CounterOp};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Reason, Remedy, Setting, Undecided};

pub(crate) const BOUNDED: Rule = Rule { level: Level::Bounded, admits: None, scan: scan_every_read };
pub(crate) const EVENTUAL: Rule = Rule { level: Level::Eventual, admits: None, scan: scan_final_reads };

/// Listing the possible sums may take this many steps, under a second's worth, plus [`WORK_PER_OPERATION`] for each
/// operation.
const SPARE_WORK: usize = 1 << 25;
const WORK_PER_OPERATION: usize = 64;
/// The modulus at which the count wraps.
const WRAP: u128 = 1 << 64;

#[derive(Clone, Copy)]
pub(crate) struct Add {
    pub id: OpId,
    pub amount: i64,
}

/// The sum of some adds' positive amounts, and that of their negative ones.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub up: i128,
    pub down: i128,
}

impl Totals {
    pub fn and(self, amount: i64) -> Totals {
        Totals { up: self.up + i128::from(amount.max(0)), down: self.down + i128::from(amount.min(0)) }
    }
}

/// Prefix sums: the totals of the adds before any position in the history.
pub(crate) struct RunningTotals {
    positions: Vec<u32>,
    /// One more than there are positions: the first is of no adds.
    totals: Vec<Totals>,
}

impl RunningTotals {
    /// Takes each add's position and amount.
    pub fn new(adds: impl Iterator<Item = (u32, i64)>) -> RunningTotals {
        let mut adds: Vec<_> = adds.collect();
        adds.sort_unstable();
        let mut totals = Vec::with_capacity(adds.len() + 1);
        totals.push(Totals::default());
        for &(_, amount) in &adds {
            totals.push(totals[totals.len() - 1].and(amount));
        }
        RunningTotals { positions: adds.into_iter().map(|(position, _)| position).collect(), totals }
    }

    fn count_before(&self, position: u32) -> usize {
        self.positions.partition_point(|&add| add < position)
    }

    pub fn before(&self, position: u32) -> Totals {
        self.totals[self.count_before(position)]
    }
}

/// The counts from `least` to `least + width`, which may wrap.
#[derive(Clone, Copy)]
pub(crate) struct Range {
    least: i64,
    width: u128,
}

impl Range {
    /// The counts that are possible after all the adds of `sure` and any of the other adds of `possible`.
    fn of(initial: i64, sure: Totals, possible: Totals) -> Range {
        let least = i128::from(initial) + sure.up + possible.down;
        let greatest = i128::from(initial) + possible.up + sure.down;
        Range { least: least as i64, width: greatest.abs_diff(least) }
    }

    /// How far `count` is above the least count, wrapping.
    fn offset(self, count: i64) -> u128 {
        u128::from(count.wrapping_sub(self.least) as u64)
    }

    pub fn contains(self, count: i64) -> bool {
        self.offset(count) <= self.width
    }
}

/// One key's adds, indexed so that the bounds on any read can be looked up.
pub(crate) struct Tally<'a> {
    key: &'a Key<'a>,
    pub initial: i64,
    /// The adds that did not fail, in order of calls.
    pub adds: Vec<Add>,
    /// The ok operations whose results no state gives.
    malformed: Vec<OpId>,
    /// The adds by the positions of their calls, and of their returns.
    called: RunningTotals,
    returned: RunningTotals,
}

impl<'a> Tally<'a> {
    pub fn of(key: &'a Key<'a>) -> Result<Tally<'a>, Undecided> {
        let history = key.history;
        let initial =
            Counter.initial(key.initial, &history.values, history.conventions()).map_err(bad_initial_value)?;
        let (mut adds, mut malformed) = (Vec::new(), Vec::new());
        for (id, op) in key.all().filter(|(_, op)| op.status != Status::Failed) {
            match Counter.parse(&Call::of(history, op)) {
                Ok(CounterOp::Add(amount)) => adds.push(Add { id, amount }),
                Err(_) if op.is_ok() => malformed.push(id),
                _ => {}
            }
        }
        let called = RunningTotals::new(adds.iter().map(|add| (history.op(add.id).call, add.amount)));
        let returned = RunningTotals::new(adds.iter().map(|add| (history.op(add.id).deadline(), add.amount)));
        Ok(Tally { key, initial, adds, malformed, called, returned })
    }

    /// The count that `op` returned, if it is an ok read.
    pub fn count(&self, op: &Op) -> Option<i64> {
        if !op.is_ok() || !is_read(op) {
            return None;
        }
        match Counter.parse(&Call::of(self.key.history, op)) {
            Ok(CounterOp::Read(count)) => count,
            _ => None,
        }
    }

    pub fn range(&self, read: &Op) -> Range {
        Range::of(self.initial, self.returned.before(read.call), self.called.before(read.ret))
    }

    /// The adds that `read` may or may not reflect: those called before it returned, and not yet returned at the
    /// position `since`.
    pub fn unsure(&self, since: u32, read: &Op) -> impl Iterator<Item = Add> {
        let begun = &self.adds[..self.called.count_before(read.ret)];
        begun.iter().copied().filter(move |add| self.key.history.op(add.id).deadline() > since)
    }

    /// The count after the adds that returned before `position`.
    pub fn settled_before(&self, position: u32) -> i64 {
        let sure = self.returned.before(position);
        (i128::from(self.initial) + sure.up + sure.down) as i64
    }

    /// What the counterexample of a wrong read keeps. The adds that returned before the read are summed into the
    /// initial value, except the last, which is kept for the reader's sake.
    pub fn grounds(&self, read: &Op, count: i64) -> Grounds {
        let range = self.range(read);
        let (is_outside, is_low) = (!range.contains(count), count < range.least);
        // Leave out the adds that could only have moved the count further from what was read.
        let leads_away = |add: &Add| is_outside && if is_low { add.amount > 0 } else { add.amount < 0 };
        let shown = self.adds.iter().rfind(|add| self.key.history.op(add.id).deadline() < read.call);
        let kept = self.unsure(read.call, read).filter(|add| !leads_away(add)).chain(shown.copied());
        let start = self.settled_before(read.call).wrapping_sub(shown.map_or(0, |add| add.amount));
        Grounds { start: Some(start.to_string()), ..Grounds::of_ops(kept.map(|add| add.id)) }
    }

    fn report(&self, level: Level, id: OpId, count: i64, breaches: &mut Breaches) {
        let read = self.key.history.op(id);
        let range @ Range { least, width } = self.range(read);
        let anomaly = match level {
            _ if range.contains(count) => Anomaly::ImpossibleCount,
            _ if count > least => Anomaly::Overcount,
            Level::Eventual => Anomaly::LostWrite,
            _ => Anomaly::StaleRead,
        };
        let claim = if level == Level::Eventual { Claim::Unreachable(id) } else { Claim::OutOfBounds(id) };
        breaches.add_claim(anomaly, claim, || {
            let why = match anomaly {
                Anomaly::ImpossibleCount => "no choice of the pending adds gives that sum".into(),
                Anomaly::Overcount => {
                    format!("the adds that had begun by then make at most {}", least.wrapping_add(width as i64))
                }
                Anomaly::LostWrite => {
                    format!("it is a final read, and the adds that had completed make at least {least}")
                }
                _ => format!("the adds that had completed make at least {least}"),
            };
            (format!("{} cannot be right: {why}.", self.key.history.cite(id)), self.grounds(read, count))
        });
    }

    /// Finds a read whose count is out of reach of the adds that had begun, but within reach if failed adds are
    /// counted.
    fn find_failed_adds(&self, breaches: &mut Breaches) {
        let (key, history) = (self.key, self.key.history);
        let mut failed = Vec::new();
        for (id, op) in key.all().filter(|(_, op)| op.status == Status::Failed) {
            if let Ok(CounterOp::Add(amount)) = Counter.parse(&Call::of(history, op)) {
                failed.push(Add { id, amount });
            }
        }
        if failed.is_empty() {
            return;
        }
        let with_failed =
            RunningTotals::new(self.adds.iter().chain(&failed).map(|add| (history.op(add.id).call, add.amount)));
        for (id, read) in key.all() {
            let Some(count) = self.count(read) else { continue };
            let any_of = |adds: &RunningTotals| Range::of(self.initial, Totals::default(), adds.before(read.ret));
            if any_of(&self.called).contains(count)
                || !any_of(&with_failed).contains(count)
                || !breaches.wants(Anomaly::AbortedRead, id)
            {
                continue;
            }
            // Since the count wraps, it could be above the range or below it. It is taken as above if the failed
            // positive adds can bridge that gap.
            let (range, begun_totals) = (any_of(&self.called), self.called.before(read.ret));
            let (above, below) = (range.offset(count) - range.width, WRAP - range.offset(count));
            let is_low = above > with_failed.before(read.ret).up.abs_diff(begun_totals.up);
            let leads_there = |add: &&Add| history.op(add.id).call < read.ret && (add.amount < 0) == is_low;
            let example = failed.iter().rfind(leads_there).unwrap_or(&failed[0]).id;
            breaches.add(Anomaly::AbortedRead, &[example, id], || {
                let account = format!(
                    "{} is a count that the adds cannot make without some that failed, such as {}.",
                    history.cite(id),
                    history.cite(example)
                );
                // Sum into the initial value the adds that lead toward the count, and keep enough failed ones to make
                // up the rest.
                let start = self.initial.wrapping_add(if is_low { begun_totals.down } else { begun_totals.up } as i64);
                let (mut kept, mut shortfall) = (Vec::new(), if is_low { below } else { above });
                for add in failed.iter().rev().filter(leads_there) {
                    if shortfall > 0 {
                        kept.push(add.id);
                    }
                    shortfall = shortfall.saturating_sub(add.amount.unsigned_abs().into());
                }
                (account, Grounds { start: Some(start.to_string()), ..Grounds::of_ops(kept) })
            });
        }
    }
}

fn is_read(op: &Op) -> bool {
    matches!(op.f, Value::READ | Value::GET)
}

fn scan_every_read(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let tally = Tally::of(key)?;
    for &id in &tally.malformed {
        breaches.add_malformed(key, id);
    }
    for (id, op) in key.all() {
        if let Some(count) = tally.count(op)
            && !tally.range(op).contains(count)
        {
            tally.report(Level::Bounded, id, count, breaches);
        }
    }
    Ok(())
}

fn scan_final_reads(key: &Key, breaches: &mut Breaches) -> Result<(), Undecided> {
    let (history, tally) = (key.history, Tally::of(key)?);
    let finals = history.final_reads(key.ops, |id| is_read(history.op(id)));
    for &id in tally.malformed.iter().filter(|&&id| !is_read(history.op(id))) {
        breaches.add_malformed(key, id);
    }
    tally.find_failed_adds(breaches);
    // Group the reads by which adds had returned and begun. Those of a group share their possible sums.
    let mut by_choice_of_adds = BTreeMap::<[usize; 2], Vec<(OpId, i64)>>::new();
    for &id in &finals {
        let (read, range) = (history.op(id), tally.range(history.op(id)));
        match tally.count(read) {
            None => breaches.add_malformed(key, id),
            Some(count) if !range.contains(count) => tally.report(Level::Eventual, id, count, breaches),
            Some(count) if range.offset(count) == 0 || range.offset(count) == range.width => {}
            Some(count) => {
                let adds = [tally.returned.count_before(read.call), tally.called.count_before(read.ret)];
                by_choice_of_adds.entry(adds).or_default().push((id, count));
            }
        }
    }
    let mut work_left = SPARE_WORK + WORK_PER_OPERATION * key.ops.len();
    for reads in by_choice_of_adds.values() {
        key.budget.check_time()?;
        if find_impossible_counts(&tally, reads, &mut work_left, breaches).is_none() {
            let remedy =
                Remedy::set(Setting::Level, Level::Bounded).when("to check only that each read is within range");
            return Err(Undecided::new(
                Reason::PendingOperations,
                "the pending adds can sum to too many different totals to try them all",
            )
            .or(remedy));
        }
    }
    require_a_final_read(!finals.is_empty())
}

/// Reports each of `reads` whose count is within range but is no possible sum. All of them must have the same adds to
/// choose from. `None` if the work runs out.
fn find_impossible_counts(
    tally: &Tally,
    reads: &[(OpId, i64)],
    work_left: &mut usize,
    breaches: &mut Breaches,
) -> Option<()> {
    let first = tally.key.history.op(reads.first()?.0);
    let range = tally.range(first);
    *work_left = work_left.checked_sub(tally.adds.len())?;
    // Count up from the least sum, which has every negative add. Leaving one out then adds its absolute value.
    let sizes = tally.unsure(first.call, first).map(|add| add.amount.unsigned_abs().into()).collect();
    // A range that is wider than the modulus holds each count more than once.
    let full_wraps = range.width / WRAP;
    let ceiling = reads.iter().map(|&(_, count)| range.offset(count)).max()? + full_wraps * WRAP;
    let sums = SubsetSums::of(sizes, ceiling, work_left)?;
    for &(id, count) in reads {
        *work_left = work_left.checked_sub(full_wraps as usize)?;
        if !(0..=full_wraps).any(|wraps| sums.contains(range.offset(count) + wraps * WRAP)) {
            tally.report(Level::Eventual, id, count, breaches);
        }
    }
    Some(())
}
