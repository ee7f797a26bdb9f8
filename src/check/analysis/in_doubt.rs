//! Transactions whose statements were all answered, and whose commit was not.
//!
//! The reads of a pending transaction are not checked, since Jepsen's events do not record them. A table of statements
//! does. Say that a transaction reads 100, writes 110, and then its commit times out. If another reads that 110, the
//! first did commit, so its read of 100 must fit too. Otherwise an update that is lost in a failover would go unseen.

use foldhash::{HashMap, HashSet};

use super::ties::move_events;
use crate::kernel::history::{History, Op, OpId, Status, Step, StepKind};
use crate::kernel::transactions::{Transactions, list_rows};
use crate::kernel::value::Value;

/// A key with a value that is written to it, or an element that is appended to it.
type Write = [Value; 2];

/// Makes each pending transaction ok that an ok one has read from. It returns just after the first such reader does.
pub(super) fn settle_observed_commits(history: &mut History) {
    if !history.gaps.pending_reads_are_recorded || history.times.is_empty() {
        return;
    }
    let commits = observed_commits(history);
    if commits.is_empty() {
        return;
    }
    let last_calls: HashMap<Value, u32> = history.ops.iter().map(|op| (op.process, op.call)).collect();
    let returns = make_room(history, commits.iter().map(|commit| commit.seen_by));
    for (commit, ret) in commits.iter().zip(returns) {
        let op = &mut history.ops[commit.op as usize];
        (op.status, op.ret, op.ret_line) = (Status::Ok, ret, op.ret_line.max(op.call_line));
        // Its client went on without waiting for it, so it does not come before that client's later transactions.
        if !op.process.is_nil() && last_calls[&op.process] != commit.call {
            let name = format!("{}#{}", history.values.label(op.process), op.call_line);
            op.process = history.values.text(&name);
        }
    }
}

struct Commit {
    op: OpId,
    call: u32,
    /// The position by which it had committed.
    seen_by: u32,
}

/// The pending transactions that must have committed, in the order in which they were seen.
fn observed_commits(history: &History) -> Vec<Commit> {
    let writers = sole_pending_writers(history);
    if writers.is_empty() {
        return Vec::new();
    }
    let mut readers: Vec<&Op> = history.ops.iter().filter(|op| op.is_ok() && !op.untimed).collect();
    readers.sort_unstable_by_key(|op| op.ret);
    let (mut commits, mut known) = (Vec::new(), HashSet::default());
    for first_reader in readers {
        // What a committed transaction has read was committed too.
        let mut unexamined = vec![first_reader];
        while let Some(reader) = unexamined.pop() {
            for write in history.steps_of(reader).iter().flat_map(|step| writes_seen(step, history)) {
                let Some(&id) = writers.get(&write) else { continue };
                let writer = history.op(id);
                if writer.call < first_reader.ret && known.insert(id) {
                    commits.push(Commit { op: id, call: writer.call, seen_by: first_reader.ret });
                    unexamined.push(writer);
                }
            }
        }
    }
    commits
}

/// Each write that can only have come from one transaction, where that is pending and has reads to check.
fn sole_pending_writers(history: &History) -> HashMap<Write, OpId> {
    let writes_of = |op| history.steps_of(op).iter().filter(|step| !step.kind.is_read()).map(|it| [it.key, it.value]);
    let mut writers = HashMap::default();
    for (id, op) in history.numbered() {
        if op.status == Status::Pending && history.steps_of(op).iter().any(|step| step.kind.is_read()) {
            writers.extend(writes_of(op).map(|write| (write, id)));
        }
    }
    if writers.is_empty() {
        return writers;
    }
    for (id, op) in history.numbered() {
        for write in writes_of(op) {
            if writers.get(&write).is_some_and(|&writer| writer != id) {
                writers.remove(&write);
            }
        }
    }
    let initial = initial_values(history);
    writers.retain(|[_, value], _| !initial.contains(value));
    writers
}

/// What a key may have held at the start, whether that is stated or only likely.
fn initial_values(history: &History) -> HashSet<Value> {
    let values = &history.values;
    let stated = history.header.initial.unwrap_or(Value::NIL);
    let mut initial: Vec<Value> = values.as_map(stated).unwrap_or_default().iter().map(|&[_, value]| value).collect();
    initial.extend([stated, Value::NIL].into_iter().chain(Value::small(0)));
    let elements: Vec<Value> = initial.iter().filter_map(|&list| values.as_items(list)).flatten().copied().collect();
    initial.into_iter().chain(elements).collect()
}

/// The writes that a step shows: each element of a list, the value of a register, or each row of a scan.
fn writes_seen(step: &Step, history: &History) -> Vec<Write> {
    let (values, mut seen) = (&history.values, Vec::new());
    match step.kind {
        StepKind::Read if history.header.model.as_deref() == Some(Transactions::LISTS) => {
            seen.extend(values.as_items(step.value).unwrap_or_default().iter().map(|&element| [step.key, element]));
        }
        StepKind::Read => seen.push([step.key, step.value]),
        StepKind::Predicate => _ = list_rows(step.value, values, &mut seen),
        _ => {}
    }
    seen
}

/// Frees a position just after each of `positions`, which ascend, and returns the new ones.
fn make_room(history: &mut History, positions: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut positions = positions.peekable();
    let (mut moved_to, mut times, mut freed) = (Vec::new(), Vec::new(), Vec::new());
    for (old, &time) in (0..).zip(&history.times) {
        moved_to.push(times.len() as u32);
        times.push(time);
        while positions.next_if_eq(&old).is_some() {
            freed.push(times.len() as u32);
            times.push(time);
        }
    }
    move_events(history, &moved_to);
    history.times = times;
    freed
}
