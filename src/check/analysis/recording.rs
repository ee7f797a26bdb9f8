//! Other readings of any history whose recording is ambiguous: in the order of its events, in a last line that may be
//! truncated, or in what its pending transactions wrote.

use super::order::{Order, sort_by_time};
use crate::check::format::table::takes_nothing;
use crate::check::workload::{Alternative, Assumption, Inquiry};
use crate::kernel::history::{CutPart, History, Op, OpId, Status};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Reason, Remedy, Setting, Undecided};

/// What is assumed of every history.
pub(super) const ASSUMPTIONS: &[Assumption] = &[
    Assumption::new(another_order).doubting_passes(),
    Assumption::new(longer_last_value).doubting_passes(),
    Assumption::new(unrecorded_writes),
    super::rows::LAST_STATEMENT_IS_WHOLE,
    super::rows::WRITES_ARE_KNOWN,
    super::rows::TYPES_ARE_AS_RECORDED,
    super::rows::RANGES_INCLUDE_THEIR_END,
];

/// Each value that a truncated one may have been costs a check. With more than this many, none is tried, and the
/// verdict may be withheld.
const MOST_SPELLINGS: usize = 32;

/// Offers the events in the order of their times, if the file's order contradicts that. Unlike Jepsen, some harnesses
/// write all of one client's events and then the next client's.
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

/// A value that ends the file with no line end may have lost its last characters: `12` may have been `123`.
fn longer_last_value(inquiry: &Inquiry) -> Option<Alternative> {
    let history = inquiry.history;
    let (line, part) = (history.gaps.unended_line?, history.gaps.cut_part);
    let (id, op) = history.numbered().find(|(_, op)| may_be_cut(op, line, part, history))?;
    let cause = format!(
        "line {line} has no line end, so its last value may be cut short, and a longer one changes the verdict; \
         end the line if it is whole"
    );
    let doubt = Undecided::new(Reason::CutFile, cause);
    if part == CutPart::Ending && !op.is_ok() {
        // The row has a result, which counts if the operation did return.
        return (!inquiry.has_violation()).then(|| Alternative::undecidable(doubt));
    }
    if matches!(part, CutPart::Output | CutPart::Ending) && inquiry.has_violation() {
        let without_its_ending = with_op(history, id, op.reopened());
        if !inquiry.would_differ(&without_its_ending) {
            return None;
        }
        if part == CutPart::Ending {
            return Some(Alternative::new(without_its_ending, doubt).indicated());
        }
    }
    let longer = longer_values(op, part, inquiry);
    if longer.len() > MOST_SPELLINGS {
        return (part != CutPart::Input || inquiry.has_violation()).then(|| Alternative::undecidable(doubt));
    }
    let mut readings = longer.into_iter().map(|value| with_op(history, id, with_part(*op, part, value)));
    let changed = readings.find(|other| inquiry.would_differ(other))?;
    Some(Alternative::new(changed, doubt).indicated())
}

/// Whether `op` is on the unterminated `line`, and truncating its `part` could matter.
fn may_be_cut(op: &Op, line: u32, part: CutPart, history: &History) -> bool {
    let is_on_line = op.ret_line == line || op.call_line == line;
    match part {
        // An empty cell is where the result of a read would have stood.
        CutPart::Output if op.output == Value::NIL => is_on_line && history.header.from_table && takes_nothing(op.f),
        CutPart::Output => is_on_line && op.is_ok() && op.output != op.input,
        CutPart::Input => is_on_line && op.status != Status::Failed && !takes_nothing(op.f),
        CutPart::Key | CutPart::Client | CutPart::Ending => is_on_line && op.status != Status::Failed,
    }
}

/// What the `part` of `op` may have been before it was cut: the values of the history that begin as it does.
fn longer_values(op: &Op, part: CutPart, inquiry: &Inquiry) -> Vec<Value> {
    let History { ops, values, .. } = inquiry.history;
    let (cut, mut found): (Value, Vec<Value>) = match part {
        CutPart::Output => {
            let on_its_key = ops.iter().filter(|other| other.key == op.key);
            (op.output, on_its_key.flat_map(|other| values.as_pair(other.input).unwrap_or([other.input; 2])).collect())
        }
        CutPart::Input => {
            (op.input, ops.iter().filter(|other| other.key == op.key).map(|other| other.output).collect())
        }
        CutPart::Key => (op.key, ops.iter().map(|other| other.key).collect()),
        CutPart::Client => (op.process, ops.iter().map(|other| other.process).collect()),
        CutPart::Ending => return Vec::new(),
    };
    let start = if cut.is_nil() { String::new() } else { values.label(cut) };
    found.sort_unstable();
    found.dedup();
    found.retain(|&value| !value.is_nil() && value != cut && values.label(value).starts_with(&start));
    // Any number could be the result of a count, so a violation is also tested with one more digit. A pass is doubted
    // only for the values found above, which occur elsewhere in the history.
    if part == CutPart::Output
        && inquiry.has_violation()
        && let Some(number) = cut.as_small().filter(|&number| number > 0)
    {
        found.extend((0..10).filter_map(|digit| Value::small(number * 10 + digit)));
    }
    found
}

fn with_part(op: Op, part: CutPart, value: Value) -> Op {
    match part {
        CutPart::Output => Op { output: value, ..op },
        CutPart::Input if op.output == op.input && op.is_ok() => Op { input: value, output: value, ..op },
        CutPart::Input => Op { input: value, ..op },
        CutPart::Key => Op { key: value, ..op },
        CutPart::Client => Op { process: value, ..op },
        CutPart::Ending => op,
    }
}

fn with_op(history: &History, id: OpId, op: Op) -> History {
    let mut other = history.clone();
    other.ops[id as usize] = op;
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
