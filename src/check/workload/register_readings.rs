//! Other readings of a history of registers, which often leaves its initial value, its keys or its encoding unstated.

use foldhash::{HashMap, HashSet};

use super::{Alternative, Assumption, Inquiry};
use crate::check::format::tuples;
use crate::kernel::history::{Header, History, Op, Status, Step, StepKind};
use crate::kernel::model::reads_register;
use crate::kernel::value::{Syntax, Value, View};
use crate::kernel::verdict::{Reason, Remedy, Setting, Undecided};

/// For one register, or one for each key.
pub(super) const READINGS: &[Assumption] = &[
    Assumption::new(undecoded_strings),
    Assumption::new(keys_named_on_completion),
    Assumption::new(another_start).stated_by(start_at_nil),
];
/// For an object made of several registers, whose initial value is a map.
pub(super) const OF_SEVERAL: &[Assumption] = &[Assumption::new(another_start_for_each).stated_by(start_at_nil)];
/// For a map, whose keys can also be removed.
pub(super) const OF_MAP: &[Assumption] = &[Assumption::new(another_value_for_missing_keys).stated_by(start_at_nil)];

fn start_at_nil(header: &mut Header) {
    header.initial.get_or_insert(Value::NIL);
}

/// The values that operations found in registers, and those that they put there.
#[derive(Default)]
struct Traffic {
    observed: HashSet<Value>,
    written: HashSet<Value>,
}

impl Traffic {
    fn of(history: &History) -> Traffic {
        let mut traffic = Traffic::default();
        for op in history.ops.iter().filter(|op| op.status != Status::Failed) {
            for access in accesses(history, op) {
                if !access.is_read {
                    traffic.written.insert(access.value);
                } else if op.is_ok() || op.f == Value::CAS {
                    traffic.observed.insert(access.value);
                }
            }
        }
        traffic
    }
}

/// Detects a client that writes the number 1 and reads back the string `"1"`. Every read other than nil must be such a
/// string, and there must be at least two different ones.
fn undecoded_strings(inquiry: &Inquiry) -> Option<Alternative> {
    let Inquiry { history, question, .. } = *inquiry;
    let values = &history.values;
    let reads_text = || history.ops.iter().any(|op| op.f == Value::READ && values.as_text(op.output).is_some());
    if question.workload.is_exact() || !reads_text() {
        return None;
    }
    let decode = |seen: Value| Value::small(values.as_text(seen)?.parse().ok()?);
    let Traffic { mut observed, written } = Traffic::of(history);
    observed.remove(&Value::NIL);
    let spells_a_write = |&seen: &Value| decode(seen).is_some_and(|number| written.contains(&number));
    if observed.len() < 2 || !observed.iter().all(spells_a_write) || !observed.is_disjoint(&written) {
        return None;
    }
    let cause = "numbers are written, and every read gives one as a string, so the client may not decode them";
    let as_they_are =
        Remedy::set(Setting::Model, question.workload.value.name()).when("to judge the values as they are");
    Some(Alternative::undecidable(Undecided::new(Reason::AmbiguousModel, cause).or(as_they_are)))
}

/// A read that is invoked with nil and completes with a pair may be naming its key.
fn keys_named_on_completion(inquiry: &Inquiry) -> Option<Alternative> {
    let Inquiry { history, question, .. } = *inquiry;
    let names_key_late =
        |op: &Op| op.key == Value::ABSENT && op.input == Value::NIL && history.values.as_pair(op.output).is_some();
    if question.workload.is_exact() || !history.ops.iter().any(names_key_late) {
        return None;
    }
    let cause = "its values are pairs, and it fails if each pair is one value but passes if each is [key value]";
    let doubt = Undecided::new(Reason::AmbiguousModel, cause)
        .or(Remedy::set(Setting::Model, "register"))
        .or(Remedy::set(Setting::Model, "kv-register"));
    Some(Alternative::new(tuples::split_every_pair(history)?, doubt).indicated())
}

/// Some suites start their registers at 0, `""` or `:none`, and the history does not say so.
fn another_start(inquiry: &Inquiry) -> Option<Alternative> {
    let (history, start) = (inquiry.history, likely_start(inquiry)?);
    // Where nothing is written, any one value that is read would do for a start. Only a placeholder is a sign of one.
    let is_placeholder = match history.values.view(start) {
        View::Int(number) => number <= 0,
        View::List(items) | View::Set(items) => items.is_empty(),
        View::Map(pairs) => pairs.is_empty(),
        View::Nil | View::Bool(_) | View::Number(_) | View::Text(_) => true,
    };
    let is_indicated = is_placeholder || !Traffic::of(history).written.is_empty();
    Some(Alternative { is_indicated, ..starting_from(history.clone(), start, start) })
}

fn another_start_for_each(inquiry: &Inquiry) -> Option<Alternative> {
    let (history, start) = (inquiry.history, likely_start(inquiry)?);
    let mut other = history.clone();
    let initial = other.values.map(history.steps.iter().map(|step| [step.key, start]).collect());
    Some(starting_from(other, start, initial))
}

/// Go reads a key that a map lacks as 0 or `""`, also after it was removed, which no initial value can say.
fn another_value_for_missing_keys(inquiry: &Inquiry) -> Option<Alternative> {
    let (history, start) = (inquiry.history, likely_start(inquiry)?);
    if history.ops.iter().all(|op| reads_register(op.f) || matches!(op.f, Value::PUT | Value::WRITE)) {
        return Some(starting_from(history.clone(), start, start));
    }
    let mut other = history.clone();
    for op in &mut other.ops {
        if reads_register(op.f) && op.output == start {
            op.output = Value::NIL;
        } else if matches!(op.f, Value::PUT | Value::WRITE) && op.input == start {
            op.input = Value::NIL;
            op.output = if op.is_ok() { Value::NIL } else { op.output };
        }
    }
    let start = history.values.brief(start);
    let cause =
        format!("it is consistent only if a missing key reads as {start}; record such a read as null if it does");
    let doubt = Undecided::new(Reason::InitialValue, cause).or(Remedy::set(Setting::Initial, "null").when("if not"));
    Some(Alternative::new(other, doubt).indicated())
}

/// The value other than nil that the registers may have started at: one that is read before any write and that nobody
/// writes, or else 0. There is none if a read shows that they start at nil.
fn likely_start(inquiry: &Inquiry) -> Option<Value> {
    let history = inquiry.history;
    // A table starts with the rows that it lists, or with none.
    if inquiry.question.initial.is_some() || history.has_row_steps() {
        return None;
    }
    let reads_nil = |op: &Op| op.is_ok() && accesses(history, op).any(|it| it.is_read && it.value == Value::NIL);
    // A removal does not count as a write of nil. If a removed key reads as nil, so does one that was never put.
    let is_removal = |op: &Op| matches!(history.values.as_text(op.f), Some("delete" | "remove"));
    let writes_nil = |op: &Op| accesses(history, op).any(|it| !it.is_read && it.value == Value::NIL) && !is_removal(op);
    if history.ops.iter().any(reads_nil) && !history.ops.iter().any(writes_nil) {
        return None;
    }
    let Traffic { observed, written } = Traffic::of(history);
    // A SQL harness that writes 0 is loading its table with it, so there a read of 0 does not suggest an initial value.
    let is_loaded = |zero: &Value| !history.step_lines.is_empty() && written.contains(zero);
    let zero = Value::small(0).filter(|zero| observed.contains(zero) && !is_loaded(zero));
    unwritten_first_read(history).or(zero)
}

/// The value that nobody writes and that is read before any write to its register has returned, if there is just one.
fn unwritten_first_read(history: &History) -> Option<Value> {
    let (mut written_by, mut written) = (HashMap::<Value, u32>::default(), HashSet::default());
    for op in &history.ops {
        for write in accesses(history, op).filter(|access| !access.is_read) {
            written.insert(write.value);
            let earliest = written_by.entry(write.key).or_insert(Op::NEVER);
            *earliest = op.deadline().min(*earliest);
        }
    }
    let mut seen = HashSet::default();
    for op in history.ops.iter().filter(|op| op.is_ok()) {
        for read in accesses(history, op).filter(|access| access.is_read && !access.value.is_nil()) {
            if !written.contains(&read.value) && written_by.get(&read.key).is_none_or(|&written| op.call < written) {
                seen.insert(read.value);
            }
        }
    }
    seen.iter().next().copied().filter(|_| seen.len() == 1)
}

/// One value that an operation finds in a register, or tries to put there.
#[derive(Clone, Copy)]
struct Access {
    key: Value,
    value: Value,
    is_read: bool,
}

/// The accesses of `op`, whatever its status. A `cas` that was not refused reads and then writes.
fn accesses<'a>(history: &'a History, op: &Op) -> impl Iterator<Item = Access> + 'a {
    let access = |value, is_read| Some(Access { key: op.key, value, is_read });
    let own = match (op.f, history.values.as_pair(op.input)) {
        _ if op.input == Value::ABSENT => [None, None],
        (f, _) if reads_register(f) => [access(op.output, true), None],
        (Value::CAS, Some([_, new])) if op.output == Value::FALSE => [None, access(new, false)],
        (Value::CAS, Some([old, new])) => [access(old, true), access(new, false)],
        _ => [None, access(op.input, false)],
    };
    let of_step = |step: &Step| Access { key: step.key, value: step.value, is_read: step.kind == StepKind::Read };
    own.into_iter().flatten().chain(history.steps_of(op).iter().map(of_step))
}

/// `other` with `initial` for its initial value, which starts each register at `start`.
fn starting_from(mut other: History, start: Value, initial: Value) -> Alternative {
    other.header.initial = Some(initial);
    let cause = format!("it is consistent only if registers start at {}", other.values.brief(start));
    let doubt = Undecided::new(Reason::InitialValue, cause)
        .or(Remedy::set(Setting::Initial, other.values.print(initial, Syntax::Json)).when("if they do"))
        .or(Remedy::set(Setting::Initial, "null").when("if not"));
    Alternative::new(other, doubt).indicated()
}
