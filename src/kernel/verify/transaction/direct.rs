//! Checks the anomalies that need no dependency graph.

use super::ensure;
use super::facts::Facts;
use crate::kernel::history::Status;
use crate::kernel::value::Value;
use crate::kernel::verdict::{DirectAnomaly, Isolation, Rejected, StepId, Transactions};

pub(super) fn check(recorded: &Transactions, isolation: Isolation, anomaly: &DirectAnomaly) -> Result<(), Rejected> {
    let (name, steps) = (anomaly.name(), anomaly.steps());
    ensure(isolation.forbids(anomaly), || format!("this level allows {name}"))?;
    let facts = Facts::about(recorded, &steps)?;
    let ends_with_a_read = steps.last().is_some_and(|&read| facts.is_read(read));
    ensure(facts.share_a_key(&steps) && ends_with_a_read && holds(&facts, anomaly), || {
        format!("the steps show no {name}")
    })
}

fn holds(facts: &Facts, anomaly: &DirectAnomaly) -> bool {
    let recorded = facts.recorded;
    let value = |at| facts.step(at).value;
    let list = |read| recorded.elements(value(read));
    let initial = |at| recorded.initial(facts.step(at).key);
    let count = |list: &[Value], element| list.iter().filter(|&&other| other == element).count();
    let element = |read, index: u32| list(read).get(index as usize).copied().filter(|_| recorded.lists);
    let supply = |read, element| facts.writes(read, element).len() + count(recorded.elements(initial(read)), element);
    let place = |read, write| facts.added(read).iter().position(|&element| element == value(write));
    let is_unsourced = |read, write| facts.shows(read, write) && facts.sources(read, value(write)).is_empty();
    let is_aborted = |read, write| is_unsourced(read, write) && facts.op(write).status == Status::Failed;
    match *anomaly {
        DirectAnomaly::Garbage { read, element: None } => {
            let is_unwritten = facts.writes(read, value(read)).is_empty() && value(read) != initial(read);
            is_unwritten && !recorded.lists && !recorded.is_window()
        }
        DirectAnomaly::Garbage { read, element: Some(index) } => {
            element(read, index).is_some_and(|it| supply(read, it) == 0)
        }
        DirectAnomaly::Duplicate { read, element: index } => {
            element(read, index).is_some_and(|it| (1..count(list(read), it)).contains(&supply(read, it)))
        }
        DirectAnomaly::Aborted { read, write } => is_aborted(read, write),
        DirectAnomaly::DirtyUpdate { read, aborted, committed } => {
            let is_committed = facts.shows(read, committed) && facts.op(committed).is_ok();
            is_aborted(read, aborted) && is_committed && place(read, aborted) < place(read, committed)
        }
        DirectAnomaly::Future { read, write } => {
            let is_seen = if recorded.lists { facts.saw(read, Some(write)) } else { is_unsourced(read, write) };
            is_seen && write.op == read.op && read < write
        }
        DirectAnomaly::Intermediate { read, write } => {
            let ends_list = || facts.saw(read, Some(write)) && facts.added(read).last() == Some(&value(write));
            let is_seen = if recorded.lists { ends_list() } else { is_unsourced(read, write) };
            is_seen && write.op != read.op && !facts.is_last(write)
        }
        DirectAnomaly::Diverging { read, other: None } => {
            recorded.lists && !list(read).starts_with(recorded.elements(initial(read)))
        }
        DirectAnomaly::Diverging { read, other: Some(other) } => {
            recorded.lists && facts.is_read(other) && list(read).iter().zip(list(other)).any(|(a, b)| a != b)
        }
        DirectAnomaly::Reordered { read, earlier, later } => {
            let is_ordered = facts.is_write(earlier) && earlier.op == later.op && earlier < later;
            let is_late = place(read, earlier).is_none() || place(read, earlier) > place(read, later);
            recorded.lists && is_ordered && facts.saw(read, Some(later)) && is_late
        }
        DirectAnomaly::Internal { read } => !follows_own_steps(facts, read),
        DirectAnomaly::LostUpdate { reads, writes } => {
            let updates = |side: usize| {
                let (read, write) = (reads[side], writes[side]);
                facts.is_read(read) && facts.is_write(write) && read.op == write.op && !facts.shows(read, write)
            };
            let [first, second] = reads.map(|read| facts.sources(read, value(read)));
            let is_one_version = match recorded.lists {
                true => list(reads[0]) == list(reads[1]),
                false => first.len() == 1 && first == second,
            };
            reads[0].op != reads[1].op && updates(0) && updates(1) && is_one_version
        }
    }
}

/// Whether `read` shows the transaction's previous read of the key with its writes since then applied.
fn follows_own_steps(facts: &Facts, read: StepId) -> bool {
    let (recorded, this) = (facts.recorded, facts.step(read));
    let earlier = (0..read.step).rev().map(|step| StepId { step, ..read });
    let mut earlier = earlier.filter(|&at| facts.step(at).key == this.key);
    if !recorded.lists {
        return earlier.next().is_none_or(|previous| facts.step(previous).value == this.value);
    }
    let mut list = facts.added(read);
    for at in earlier {
        match list.split_last() {
            _ if facts.is_read(at) => return list == facts.added(at),
            Some((&last, rest)) if last == facts.step(at).value => list = rest,
            _ => return false,
        }
    }
    true
}
