//! Makes a counterexample from the steps that a derivation keeps, if it cannot be a false alarm.
//!
//! Take any legal execution of the whole history, and delete the other steps from it. The order of commits stays, and
//! every dependency that is left was there before. So the part is legal too, provided that each kept read still has the
//! write that it saw. The rules below ensure that. A violation in the part is therefore one in the whole.

use foldhash::{HashMap, HashSet};

use super::dirty::DirtyList;
use super::ensure;
use super::facts::Facts;
use super::part::{self, Changes};
use crate::kernel::history::{History, Status, Step, StepKind};
use crate::kernel::transactions::{Isolation, StepId, Transactions};
use crate::kernel::value::Value;
use crate::kernel::verdict::Rejected;

/// A key, and a value written to it.
pub(super) type Written = [Value; 2];

pub(super) fn apply(recorded: &Transactions, isolation: Isolation, kept: &[StepId]) -> Result<History, Rejected> {
    let history = recorded.history;
    let exists = |at: &StepId| history.ops.get(at.op as usize).is_some_and(|op| at.step < op.step_count);
    let is_sound = kept.iter().all(exists) && kept.is_sorted_by(|a, b| a < b);
    ensure(is_sound, || "the kept steps must exist and be in ascending order".into())?;

    let mut written = HashSet::default();
    // The kept steps that say something about a version: reads with a result, and inserts.
    let mut reads = Vec::new();
    for &at in kept {
        let (step, status) = (at.of(history), history.op(at.op).status);
        if !step.kind.is_read() {
            written.insert([step.key, step.value]);
        }
        let is_checked_insert = step.kind == StepKind::Insert && status != Status::Failed && !isolation.is_dirty();
        if is_checked_insert || (step.kind.is_read() && status == Status::Ok) {
            reads.push(at);
        }
    }
    let facts = Facts::about(recorded, isolation, &reads)?;
    let mut changes = Changes::default();
    if recorded.lists {
        changes.dropped_elements = check_lists(&facts, &reads, kept, &written)?;
    } else {
        changes.plain_writes = check_registers(&facts, &reads, kept)?;
    }
    if isolation.spares_inserts() {
        check_inserts(recorded, kept)?;
    }
    Ok(part::build(recorded, kept, &written, &changes))
}

fn source_is_dropped(history: &History, write: StepId) -> String {
    format!("a kept read could have seen the write on line {}", history.op(write.op).line())
}

/// A read of a register keeps every write that it could have seen, with two exceptions.
///
/// 1. The initial version can stand in for a write, if it explains the read as well, and that write precedes every kept
///    write of the key. Say a row is deleted, a read then finds no row, and an insert begins after the delete has
///    returned. Without the delete, the read sees the initial nil and misses the insert just the same.
/// 2. If a kept read contradicts its own transaction, the whole history is a violation whichever writes its reads saw.
///    One source for each read is then enough, so that no value seems to come from nowhere.
///
/// An insert keeps the deletes that it could have followed, by the same rules. Or else it becomes a plain write, at the
/// levels where that asks less of it. Those inserts are returned.
fn check_registers(facts: &Facts, reads: &[StepId], kept: &[StepId]) -> Result<HashSet<StepId>, Rejected> {
    let (recorded, history) = (facts.recorded, facts.recorded.history);
    let is_kept = |write: &StepId| kept.binary_search(write).is_ok();
    let contradicts_itself = |&read: &StepId| facts.is_read(read) && recorded.contradicted_step(read).is_some();
    let needs_one_source = facts.isolation.sees_own_writes() && reads.iter().any(contradicts_itself);

    let mut kept_writes: HashMap<Value, Vec<StepId>> = HashMap::default();
    for &write in kept.iter().filter(|&&at| facts.is_write(at) && facts.op(at).status != Status::Failed) {
        kept_writes.entry(facts.step(write).key).or_default().push(write);
    }
    let mut plain_writes = HashSet::default();
    for &read in reads {
        let Step { key, value, .. } = facts.step(read);
        let initial_explains = facts.initial_explains(read);
        if needs_one_source && (initial_explains || facts.sources(read, value).flatten().any(|it| is_kept(&it))) {
            continue;
        }
        let rivals = kept_writes.get(&key).map_or(&[][..], Vec::as_slice);
        for source in facts.possible_sources(read, value).into_iter().flatten().filter(|source| !is_kept(source)) {
            let comes_later = |rival: &StepId| {
                rival.op == read.op || recorded.must_precede(facts.isolation.precedence, source.op, rival.op)
            };
            let is_replaced = initial_explains && source.op != read.op && rivals.iter().all(comes_later);
            if !is_replaced {
                let may_become_a_write = facts.is_insert(read) && !facts.isolation.spares_inserts();
                ensure(may_become_a_write, || source_is_dropped(history, source))?;
                plain_writes.insert(read);
                break;
            }
        }
    }
    Ok(plain_writes)
}

/// Where an insert conflicts with less than other writes do, a transaction's later writes to the row must keep it.
fn check_inserts(recorded: &Transactions, kept: &[StepId]) -> Result<(), Rejected> {
    let history = recorded.history;
    for &write in kept.iter().filter(|at| !at.of(history).kind.is_read()) {
        let is_kept = recorded.insert_before(write).is_none_or(|insert| kept.binary_search(&insert).is_ok());
        ensure(is_kept, || format!("a kept write on line {} has lost its insert", history.op(write.op).line()))?;
    }
    Ok(())
}

/// Checks the kept reads of lists, and gives the elements that they lose.
///
/// Each element keeps every append that could have put it there. Or else all appends of that value go, and the element
/// goes from every read: whichever of them put it there, the list is then what the kept appends make.
fn check_lists(
    facts: &Facts,
    reads: &[StepId],
    kept: &[StepId],
    written: &HashSet<Written>,
) -> Result<HashSet<Written>, Rejected> {
    let (recorded, history) = (facts.recorded, facts.recorded.history);
    let mut dropped = HashSet::default();
    for &read in reads {
        let Step { key, value, .. } = read.of(history);
        for &element in recorded.elements(value) {
            if written.contains(&[key, element]) {
                for append in facts.possible_sources(read, element).into_iter().flatten() {
                    ensure(kept.binary_search(&append).is_ok(), || source_is_dropped(history, append))?;
                }
            } else if !facts.writes_of(key, element).is_empty() {
                dropped.insert([key, element]);
            }
        }
    }
    if facts.isolation.is_dirty() {
        check_dirty_lists(recorded, reads, kept)?;
    }
    Ok(dropped)
}

/// Under read-uncommitted, a list whose reads disagree orders no appends, and nor does a value that was appended twice.
/// The part must not gain an order by dropping the steps that showed this. It could only where it keeps a read of the
/// list and appends by two transactions.
fn check_dirty_lists(recorded: &Transactions, reads: &[StepId], kept: &[StepId]) -> Result<(), Rejected> {
    let history = recorded.history;
    let appends: Vec<StepId> = kept.iter().copied().filter(|at| !at.of(history).kind.is_read()).collect();
    let mut shown: HashMap<Value, HashSet<Value>> = HashMap::default();
    for read in reads.iter().map(|at| at.of(history)) {
        shown.entry(read.key).or_default().extend(recorded.added(read.key, read.value));
    }
    let mut first_appenders = HashMap::default();
    let mut contested = HashSet::default();
    for at in &appends {
        let key = at.of(history).key;
        if *first_appenders.entry(key).or_insert(at.op) != at.op && shown.contains_key(&key) {
            contested.insert(key);
        }
    }
    let mut orders = HashMap::default();
    for (key, list) in DirtyList::gather(recorded, |key| contested.contains(&key)) {
        orders.insert(key, list.order().ok_or_else(|| Rejected::Invalid("a kept list has no order".into()))?);
    }
    for Step { key, value, .. } in appends.iter().map(|at| at.of(history)) {
        let is_placeless = orders.get(&key).is_some_and(|order| order.placeless.contains(&value));
        ensure(!is_placeless || shown[&key].contains(&value), || "a kept append has no place in its list".into())?;
    }
    Ok(())
}
