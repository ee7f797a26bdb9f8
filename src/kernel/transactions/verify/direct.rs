//! Checks the anomalies that need no dependency graph. All the steps of one are on the same key.

use super::ensure;
use super::facts::{Facts, Item};
use crate::kernel::history::{Status, StepKind};
use crate::kernel::transactions::{DirectAnomaly, StepId};
use crate::kernel::value::Value;
use crate::kernel::verdict::Rejected;

/// `facts` must be about the anomaly's steps.
pub(super) fn check(facts: &Facts, anomaly: &DirectAnomaly) -> Result<(), Rejected> {
    let (name, steps) = (anomaly.name(), anomaly.steps());
    ensure(facts.isolation.forbids(anomaly), || format!("this level allows {name}"))?;
    let ends_with_a_read = steps.last().is_some_and(|&read| facts.is_read(read));
    ensure(facts.share_a_key(&steps) && ends_with_a_read && holds(facts, anomaly), || {
        format!("the steps show no {name}")
    })
}

fn holds(facts: &Facts, anomaly: &DirectAnomaly) -> bool {
    match *anomaly {
        DirectAnomaly::Garbage { read, element: None } => is_unwritten(facts, read),
        DirectAnomaly::Omitted { read } => facts.step(read).kind.is_left_out() && is_unwritten(facts, read),
        // The expansion has applied the predicate to the row.
        DirectAnomaly::Mismatched { read } => facts.step(read).kind == StepKind::Mismatched,
        DirectAnomaly::Garbage { read, element: Some(index) } => excess_supply(facts, read, index) == Some(0),
        DirectAnomaly::Duplicate { read, element } => excess_supply(facts, read, element) > Some(0),
        DirectAnomaly::Aborted { read, write } => is_aborted(facts, read, write),
        // To read the aborted element is the violation already. The committed one after it only changes the name.
        DirectAnomaly::DirtyUpdate { read, aborted, committed } => {
            let is_committed = facts.shows(read, committed) && facts.op(committed).is_ok();
            is_aborted(facts, read, aborted)
                && is_committed
                && facts.place(read, aborted) < facts.place(read, committed)
        }
        DirectAnomaly::Future { read, write } => is_future(facts, read, write),
        DirectAnomaly::Intermediate { read, write } => is_intermediate(facts, read, write),
        DirectAnomaly::Diverging { read, other } => diverges(facts, read, other),
        DirectAnomaly::Reordered { read, earlier, later } => is_reordered(facts, read, earlier, later),
        DirectAnomaly::Internal { read } => !follows_own_steps(facts, read),
        DirectAnomaly::LostUpdate { reads, writes } => is_lost_update(facts, reads, writes),
    }
}

fn list<'a>(facts: &Facts<'a>, read: StepId) -> &'a [Value] {
    facts.recorded.elements(facts.step(read).value)
}

/// A register holds its initial value or one that was written, unless the log is a window on a longer one.
fn is_unwritten(facts: &Facts, read: StepId) -> bool {
    if facts.recorded.lists || facts.recorded.is_window() {
        return false;
    }
    !facts.initial_explains(read) && facts.explaining_writes(read, facts.step(read).value).next().is_none()
}

/// How often the element at `index` was put in the list, if `read` holds it more often than that. Each append, and
/// each element of the initial list, accounts for one copy at most.
fn excess_supply(facts: &Facts, read: StepId, index: u32) -> Option<usize> {
    if !facts.recorded.lists {
        return None;
    }
    let (key, element) = (facts.step(read).key, *list(facts, read).get(index as usize)?);
    let copies = |list: &[Value]| list.iter().filter(|&&other| other == element).count();
    let supply = facts.writes_of(key, element).len() + copies(facts.initial_elements(key));
    (copies(list(facts, read)) > supply).then_some(supply)
}

/// Whether `read` shows the value of `write`, and no write that it may legally see has that value. That is a violation
/// by itself. The anomaly is named after what is wrong with `write`.
fn has_no_source(facts: &Facts, read: StepId, write: StepId) -> bool {
    facts.shows(read, write) && facts.sources(read, facts.step(write).value).next().is_none()
}

fn is_aborted(facts: &Facts, read: StepId, write: StepId) -> bool {
    has_no_source(facts, read, write) && facts.op(write).status == Status::Failed
}

/// A read sees only the earlier steps of its own transaction.
fn is_future(facts: &Facts, read: StepId, write: StepId) -> bool {
    let is_seen = if facts.recorded.lists { facts.saw(read, Some(write)) } else { has_no_source(facts, read, write) };
    is_seen && write.op == read.op && read < write
}

/// Others see a key only as a transaction leaves it, so a list that they read ends with its last append.
fn is_intermediate(facts: &Facts, read: StepId, write: StepId) -> bool {
    let is_seen = if facts.recorded.lists {
        facts.saw(read, Some(write)) && facts.added(read).last() == Some(&facts.written(write))
    } else {
        has_no_source(facts, read, write)
    };
    is_seen && write.op != read.op && !facts.is_last(write)
}

/// A list only grows, so the initial list and every read are prefixes of its final state.
fn diverges(facts: &Facts, read: StepId, other: Option<StepId>) -> bool {
    let this = list(facts, read);
    let differs = match other {
        None => !this.starts_with(facts.initial_elements(facts.step(read).key)),
        Some(other) => facts.is_read(other) && this.iter().zip(list(facts, other)).any(|(a, b)| a != b),
    };
    facts.recorded.lists && differs
}

/// A transaction's appends to a list stand together in program order, so the place of one fixes that of another.
fn is_reordered(facts: &Facts, read: StepId, earlier: StepId, later: StepId) -> bool {
    let are_appends = facts.recorded.lists && facts.is_write(earlier) && facts.is_write(later);
    if !are_appends || earlier.op != later.op || earlier >= later {
        return false;
    }
    let between = (earlier.step..later.step).map(|step| StepId { step, ..earlier });
    let distance = between.filter(|&at| facts.is_write(at) && facts.share_a_key(&[at, read])).count();
    let added = facts.added(read);
    if facts.saw(read, Some(later))
        && let Some(place) = facts.place(read, later)
        && (place < distance || added[place - distance] != facts.written(earlier))
    {
        return true;
    }
    // The read may end before `later`, but may not have anything else in its place.
    let in_its_place = facts.place(read, earlier).and_then(|place| added.get(place + distance));
    facts.saw(read, Some(earlier)) && in_its_place.is_some_and(|&item| item != facts.written(later))
}

/// Whether `read` shows the transaction's previous read of the key with its writes since then applied.
fn follows_own_steps(facts: &Facts, read: StepId) -> bool {
    if !facts.recorded.lists {
        return facts.recorded.contradicted_step(read).is_none();
    }
    let earlier = (0..read.step).rev().map(|step| StepId { step, ..read });
    let mut items: Vec<Item> = facts.added(read);
    for at in earlier.filter(|&at| facts.share_a_key(&[at, read])) {
        if facts.is_read(at) {
            return items == facts.added(at);
        } else if items.pop() != Some(facts.written(at)) {
            return false;
        }
    }
    true
}

/// Two transactions write a key, so one commits after the other. At a level that forbids lost updates, the later
/// one's read of that key returns its own write, or misses no earlier version.
///
/// For a list it would then show every append of the other. Both read the same list, and each has an append that
/// is not in it, so neither can be the later one.
///
/// For a register it would return its own write, the other's version, or one later still. Both saw one version,
/// which neither wrote. It must precede the earlier of the two, which read it, so again neither can be the later.
/// Without the condition that neither wrote it, a transaction that reads its own write and a second that reads
/// and overwrites that would look the same.
///
/// An insert need not see the version before it, and a key that a predicate left out may be a phantom, so neither counts.
fn is_lost_update(facts: &Facts, reads: [StepId; 2], writes: [StepId; 2]) -> bool {
    let both_update = reads.into_iter().zip(writes).all(|(read, write)| {
        let reads_item = facts.is_read(read) && !facts.step(read).kind.is_left_out();
        let overwrites = facts.is_write(write) && facts.recorded.insert_before(write).is_none();
        reads_item && overwrites && read.op == write.op && !(facts.recorded.lists && facts.shows(read, write))
    });
    let [first, second] = reads;
    if !both_update || first.op == second.op {
        return false;
    } else if facts.recorded.lists {
        return list(facts, first) == list(facts, second);
    }
    let Some(source) = facts.sources(first, facts.step(first).value).next() else { return false };
    let is_by_neither = source.is_none_or(|write| write.op != first.op && write.op != second.op);
    is_by_neither && facts.saw(first, source) && facts.saw(second, source)
}
