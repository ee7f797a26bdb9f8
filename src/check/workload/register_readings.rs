//! What else a history of registers may mean: its start, its keys and its values are often left unsaid.

use foldhash::HashSet;

use crate::check::analysis::keys;
use crate::check::analysis::{Alternative, Assumption, Inquiry, Question};
use crate::kernel::history::{Header, History, Op, Status, StepKind};
use crate::kernel::model::reads_register;
use crate::kernel::value::{Syntax, Value};
use crate::kernel::verdict::{Reason, Remedy, Setting, Undecided};

/// For one register, or one for each key.
pub(super) const READINGS: &[Assumption] = &[
    Assumption::new(undecoded_strings),
    Assumption::new(keys_named_on_completion),
    Assumption::new(start_at_zero).stated_by(start_at_nil),
];
/// For an object made of several registers, whose initial value is a map.
pub(super) const OF_SEVERAL: &[Assumption] = &[Assumption::new(each_starts_at_zero).stated_by(start_at_nil)];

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
            if op.input == Value::ABSENT {
                traffic.add_steps(history, op);
            } else if reads_register(op.f) {
                traffic.observed.extend(op.is_ok().then_some(op.output));
            } else if let (Value::CAS, Some([old, new])) = (op.f, history.values.as_pair(op.input)) {
                traffic.observed.insert(old);
                traffic.written.insert(new);
            } else {
                traffic.written.insert(op.input);
            }
        }
        traffic
    }

    fn add_steps(&mut self, history: &History, op: &Op) {
        for step in history.steps_of(op) {
            if step.kind != StepKind::Read {
                self.written.insert(step.value);
            } else if op.is_ok() {
                self.observed.insert(step.value);
            }
        }
    }
}

/// All that was read, and more than one value, is the spelling of numbers that were written.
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
    let cause =
        "it fails as one register of pairs, but not as registers whose reads name their keys only on completion";
    let doubt = Undecided::new(Reason::AmbiguousModel, cause)
        .or(Remedy::set(Setting::Model, "register"))
        .or(Remedy::set(Setting::Model, "kv-register"));
    Some(Alternative::new(keys::split_every_pair(history)?, doubt).indicated())
}

/// Some suites start their registers at 0, and the history does not say so.
fn start_at_zero(inquiry: &Inquiry) -> Option<Alternative> {
    let Inquiry { history, question, .. } = *inquiry;
    may_start_at_zero(history, question).then(|| starting_from(history.clone(), Value::small(0)))
}

fn each_starts_at_zero(inquiry: &Inquiry) -> Option<Alternative> {
    let Inquiry { history, question, .. } = *inquiry;
    if !may_start_at_zero(history, question) {
        return None;
    }
    let mut other = history.clone();
    let zero = other.values.int(0);
    let start = other.values.map(history.steps.iter().map(|step| [step.key, zero]).collect());
    Some(starting_from(other, Some(start)))
}

fn may_start_at_zero(history: &History, question: &Question) -> bool {
    // A table starts with the rows that it lists, or with none.
    if question.initial.is_some() || history.has_row_steps() {
        return false;
    }
    let Traffic { observed, written } = Traffic::of(history);
    let sees_nil = |op: &Op| {
        let is_read_of_nil = op.output == Value::NIL && op.input == Value::NIL;
        op.is_ok() && (is_read_of_nil || history.steps_of(op).iter().any(|step| step.value == Value::NIL))
    };
    let starts_at_nil = history.ops.iter().any(sees_nil) && !written.contains(&Value::NIL);
    // A SQL harness that writes 0 has loaded its table with it.
    let loads = |zero: Value| !history.step_lines.is_empty() && written.contains(&zero);
    Value::small(0).is_some_and(|zero| observed.contains(&zero) && !loads(zero)) && !starts_at_nil
}

fn starting_from(mut other: History, start: Option<Value>) -> Alternative {
    other.header.initial = start;
    let spelled = other.values.print(start.unwrap_or(Value::NIL), Syntax::Json).to_string();
    let doubt = Undecided::new(Reason::InitialValue, "it is consistent only if registers start at 0")
        .or(Remedy::set(Setting::Initial, spelled).when("if they do"))
        .or(Remedy::set(Setting::Initial, "null").when("if not"));
    Alternative::new(other, doubt).indicated()
}
