//! What any history may mean where its recording has gaps: in its order, its last line, or its pending transactions.

use super::assumptions::{Alternative, Assumption, Inquiry};
use super::order::{Order, sort_by_time};
use crate::kernel::history::{History, OpId, Status};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::{Anomaly, Reason, Remedy, Setting, Undecided};

/// What is assumed of every history.
pub(super) const ASSUMPTIONS: &[Assumption] = &[
    Assumption::new(another_order).doubting_passes(),
    Assumption::new(longer_last_value).doubting_passes(),
    Assumption::new(unrecorded_writes),
];

/// Each longer spelling of a cut value costs a check. With more than these, the verdict is withheld untried.
const MOST_SPELLINGS: usize = 32;

/// Other harnesses than Jepsen write one client after another, with times.
fn another_order(inquiry: &Inquiry) -> Option<Alternative> {
    if !inquiry.history.gaps.times_contradict_positions {
        return None;
    }
    let mut by_time = inquiry.history.clone();
    sort_by_time(&mut by_time).ok()?;
    let cause = "the events' times contradict their order in the file, and the two orders give different verdicts";
    let doubt = Undecided::new(Reason::AmbiguousOrder, cause)
        .or(Remedy::set(Setting::Order, Order::Time))
        .or(Remedy::set(Setting::Order, Order::Position));
    Some(Alternative::new(by_time, doubt).indicated())
}

/// A result that ends the file with no line end may have lost its last characters.
fn longer_last_value(inquiry: &Inquiry) -> Option<Alternative> {
    let history = inquiry.history;
    let line = history.gaps.unended_line?;
    let (id, op) = history.numbered().find(|(_, op)| op.is_ok() && op.ret_line == line && op.output != op.input)?;
    let cut = history.values.label(op.output);
    let cause =
        format!("line {line} has no line end, so its value may be cut short, and a longer one changes the verdict");
    let doubt = Undecided::new(Reason::CutFile, cause + "; end the line if it is whole");

    if inquiry.has_violation() {
        let mut without_it = history.clone();
        without_it.ops[id as usize] = op.reopened();
        if !inquiry.would_differ(&without_it) {
            return None;
        }
    }
    let mut longer = values_beginning(history, &cut);
    // Only a number that the history has elsewhere is worth doubting a pass for, but a count can be any number.
    if inquiry.has_violation()
        && let Some(number) = op.output.as_small().filter(|&number| number > 0)
    {
        longer.extend((0..10).filter_map(|digit| Value::small(number * 10 + digit)));
    }
    if longer.len() > MOST_SPELLINGS {
        return Some(Alternative::undecidable(doubt));
    }
    let changed =
        longer.into_iter().map(|value| with_result(history, id, value)).find(|other| inquiry.would_differ(other))?;
    Some(Alternative::new(changed, doubt).indicated())
}

/// The arguments, and their parts, that are spelled like `start` and then some more.
fn values_beginning(history: &History, start: &str) -> Vec<Value> {
    let values: &Values = &history.values;
    let mut found = Vec::new();
    for op in &history.ops {
        found.extend(values.as_pair(op.input).unwrap_or([op.input; 2]).into_iter().filter(|value| !value.is_nil()));
    }
    found.sort_unstable();
    found.dedup();
    found.retain(|&value| values.label(value).strip_prefix(start).is_some_and(|rest| !rest.is_empty()));
    found
}

fn with_result(history: &History, id: OpId, result: Value) -> History {
    let mut other = history.clone();
    other.ops[id as usize].output = result;
    other
}

/// Where only a completion says what a transaction wrote, a pending one may have written anything.
fn unrecorded_writes(inquiry: &Inquiry) -> Option<Alternative> {
    let history = inquiry.history;
    if !history.gaps.completions_add_steps || !inquiry.has_found(Anomaly::GarbageRead) {
        return None;
    }
    let pending = history.ops.iter().find(|op| op.status == Status::Pending)?;
    let cause = format!(
        "a value was read that no recorded transaction wrote, but only completions say what was written here, and the transaction of line {} has none",
        pending.call_line
    );
    Some(Alternative::undecidable(Undecided::new(Reason::PendingOperations, cause)))
}
