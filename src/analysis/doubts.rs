//! Withholds a violation that rests on a guess: about the initial value, the keys, or how values were recorded.

use foldhash::HashSet;

use super::engines::{self, Decided};
use super::{LevelResult, keys};
use crate::budget::Budget;
use crate::history::{Dialect, History, Level, Op, Status, StepKind};
use crate::model::{Entry, reads_register};
use crate::value::Value;
use crate::verdict::{Conclusion, Finding, Reason, Undecided, Verdict};

const REGISTERS: [&str; 6] =
    ["register", "cas-register", "kv-register", "multi-register", "max-register", "rw-register"];

pub(super) fn review(
    history: &mut History,
    entry: &Entry,
    inferred: bool,
    levels: &[Level],
    budget: &Budget,
    decided: &mut Decided,
) {
    if history.header.dialect != Dialect::Jepsen
        || !REGISTERS.contains(&&*entry.name)
        || !decided.0.iter().any(LevelResult::is_violation)
    {
        return;
    }
    if inferred && reads_are_undecoded(history) {
        let advice = format!(
            "numbers are written, and every read gives one as a string, so the client may not decode them; --model {} judges the values as they are",
            entry.name
        );
        return withhold(decided, |_| true, Undecided::new(Reason::AmbiguousModel, advice));
    }
    let names_key_late =
        |op: &Op| op.key == Value::ABSENT && op.input == Value::NIL && history.values.as_pair(op.output).is_some();
    if inferred && history.ops.iter().any(names_key_late) {
        let mut keyed = history.clone();
        keyed.header.keys_split = false;
        if keys::are_tuples(&keyed, true) && keys::split(&mut keyed).is_ok() {
            let (other, _) = engines::decide(&keyed, entry, levels, budget);
            let advice = "it fails as one register of pairs, but not as registers whose reads name their keys only on completion; pass --model register or --model kv-register";
            withhold(decided, |at| !other[at].is_violation(), Undecided::new(Reason::AmbiguousModel, advice));
        }
    }
    if history.header.initial.is_none() {
        start_at_zero(history, entry, levels, budget, decided);
    }
}

fn withhold(decided: &mut Decided, is_doubtful: impl Fn(usize) -> bool, undecided: Undecided) {
    for (_, result) in decided.0.iter_mut().enumerate().filter(|(at, result)| result.is_violation() && is_doubtful(*at))
    {
        result.withdraw(undecided.clone());
    }
}

/// The values that operations found and the values that they wrote.
fn observed_and_written(history: &History) -> [HashSet<Value>; 2] {
    let [mut observed, mut written] = [HashSet::default(), HashSet::default()];
    for op in history.ops.iter().filter(|op| op.status != Status::Failed) {
        match (op.f, history.values.as_pair(op.input)) {
            _ if op.input == Value::ABSENT => {}
            (f, _) if reads_register(f) => observed.extend(op.is_ok().then_some(op.output)),
            (Value::CAS, Some([old, new])) => {
                observed.insert(old);
                written.insert(new);
            }
            _ => drop(written.insert(op.input)),
        }
        for step in history.steps_of(op).iter().filter(|step| op.is_ok() || step.kind != StepKind::Read) {
            if step.kind == StepKind::Read { &mut observed } else { &mut written }.insert(step.value);
        }
    }
    [observed, written]
}

/// Whether all that was read, and more than one value, is the spelling of numbers that were written.
fn reads_are_undecoded(history: &History) -> bool {
    let values = &history.values;
    if !history.ops.iter().any(|op| op.f == Value::READ && values.as_text(op.output).is_some()) {
        return false;
    }
    let [mut observed, written] = observed_and_written(history);
    observed.remove(&Value::NIL);
    let spells_a_write = |&seen: &Value| {
        values
            .as_text(seen)
            .and_then(|text| Value::small(text.parse().ok()?))
            .is_some_and(|number| written.contains(&number))
    };
    observed.len() > 1 && observed.iter().all(spells_a_write) && observed.is_disjoint(&written)
}

/// Some suites start their registers at 0, and the history does not say so.
fn start_at_zero(history: &mut History, entry: &Entry, levels: &[Level], budget: &Budget, decided: &mut Decided) {
    let zero = history.values.int(0);
    let [observed, written] = observed_and_written(history);
    let saw_nil = history.ops.iter().any(|op| {
        op.is_ok()
            && (op.output == Value::NIL && op.input == Value::NIL
                || history.steps_of(op).iter().any(|step| step.value == Value::NIL))
    });
    // A counterexample must fail as this history did, and not fall under the same doubt.
    history.header.initial = Some(Value::NIL);
    if !observed.contains(&zero) || (saw_nil && !written.contains(&Value::NIL)) {
        return;
    }
    let registers = history.steps.iter().map(|step| [step.key, zero]).collect();
    history.header.initial = Some(if entry.name == "multi-register" { history.values.map(registers) } else { zero });
    let other = engines::decide(history, entry, levels, budget);
    let unwritten = |result: &LevelResult| result.outcome.conclusion.findings().iter().any(Finding::is_unsourced);
    // It fails either way. If it was the start at nil that failed first, the other failure is the one to show.
    if other.0.iter().all(LevelResult::is_violation)
        && decided.0.iter().all(|result| result.is_violation() && unwritten(result))
    {
        *decided = other;
        return;
    }
    let start = history
        .values
        .print(history.header.initial.replace(Value::NIL).unwrap_or(zero), crate::value::Syntax::Json)
        .to_string();
    for (result, other) in decided.0.iter_mut().zip(other.0).filter(|(result, _)| result.is_violation()) {
        match other.outcome.conclusion {
            Conclusion::Unknown(undecided) => result.withdraw(undecided),
            other if other.verdict() == Verdict::Consistent => {
                let advice = format!(
                    "it is consistent only if registers start at 0; pass --initial '{start}' if they do, or --initial null if not"
                );
                result.withdraw(Undecided::new(Reason::InitialValue, advice));
            }
            _ => {}
        }
    }
}
