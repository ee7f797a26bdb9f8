//! Recognises `[key value]` tuples, and moves each key to where the engines look for it.

use foldhash::HashMap;

use super::rows;
use crate::check::workload::Registry;
use crate::kernel::events::pairing::may_hold_steps;
use crate::kernel::history::{History, Op, Status, Step};
use crate::kernel::model::{Entry, Family, reads_register};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::{Conclusion, Malformed, Reason, Undecided};

/// Moves the keys out of the values, if that is where they stand. `named` is the model, if one was named.
pub(super) fn find(history: &mut History, named: Option<&Entry>) -> Result<(), Conclusion> {
    let is_map = named.is_some_and(Entry::is_map);
    if !history.header.keys_split {
        if history.conventions().is_raw_record && are_tuples(history, is_map) {
            split(history).map_err(|unsplit| match unsplit {
                Unsplit::BareResult(malformed) if named.is_none() => {
                    Conclusion::Unknown(Registry::nothing_fits(&malformed.to_string()))
                }
                Unsplit::BareResult(malformed) | Unsplit::Contradiction(malformed) => Conclusion::Error(malformed),
            })?;
        } else {
            all_or_none(history).map_err(Conclusion::Unknown)?;
        }
    }
    history.header.keys_split = true;
    Ok(())
}

/// The history with every pair taken for a `[key value]` tuple, if each operation has one.
pub(crate) fn split_every_pair(history: &History) -> Option<History> {
    if !are_tuples(history, true) {
        return None;
    }
    let mut keyed = history.clone();
    split(&mut keyed).ok()?;
    Some(keyed)
}

/// Whether the history's values are `[key value]` tuples.
///
/// A plain cas `[2 3]` and a keyed write look alike, so one operation must show it: a keyed cas, or a tuple given to
/// a function that takes no argument. `is_map` says that the model needs keys, and then any pair is one.
pub(super) fn are_tuples(history: &History, is_map: bool) -> bool {
    let values = &history.values;
    let shows_it = |op: &Op| {
        let [_, inner] = values.as_pair(op.input).unwrap_or([Value::ABSENT; 2]);
        match op.f {
            Value::CAS => values.as_pair(inner).is_some(),
            f if reads_register(f) => true,
            _ => {
                inner == Value::NIL && !matches!(op.f, Value::WRITE | Value::PUT | Value::W)
                    || as_steps(inner, values).is_some()
            }
        }
    };
    let has_tuple = |op: &Op| {
        values.as_pair(op.input).is_some_and(|[key, _]| key != Value::NIL)
            || op.status == Status::Failed
            || (is_map && op.input == Value::NIL && (!op.is_ok() || values.as_pair(op.output).is_some()))
    };
    history.ops.iter().all(|op| op.key == Value::ABSENT && has_tuple(op))
        && (is_map || history.ops.iter().any(shows_it))
}

/// Doubts a history in which a read names a key and another operation does not: as one object it would fail wrongly.
fn all_or_none(history: &History) -> Result<(), Undecided> {
    let pair = |op: &Op| history.values.as_pair(op.input);
    let names_a_key =
        |op: &&Op| op.f == Value::READ && op.key == Value::ABSENT && matches!(pair(op), Some([_, Value::NIL]));
    let Some(keyed) = history.ops.iter().find(names_a_key) else { return Ok(()) };
    let Some(plain) = history.ops.iter().find(|op| op.status != Status::Failed && pair(op).is_none()) else {
        return Ok(());
    };
    let cause = format!(
        "line {} has a [key value] tuple and line {} has none; give every operation a key, or none",
        keyed.call_line, plain.call_line
    );
    Err(Undecided::new(Reason::AmbiguousModel, cause))
}

/// Why tuples could not be split.
enum Unsplit {
    /// A result has no key, which a workload that we do not know may intend.
    BareResult(Malformed),
    /// A completion says the opposite of its invocation.
    Contradiction(Malformed),
}

fn split(history: &mut History) -> Result<(), Unsplit> {
    let History { ops, values, steps, gaps, .. } = history;
    for op in ops.iter_mut() {
        let result = values.as_pair(op.output);
        let named_late = result.map(|[key, _]| [key, Value::NIL]);
        [op.key, op.input] = values.as_pair(op.input).or(named_late).unwrap_or([Value::NIL; 2]);
        let mismatch = |op: &Op, what| {
            Malformed::new(op.ret_line, format!("the completion {what} that line {} invoked", op.call_line))
        };
        match result {
            Some([key, output]) if key == op.key => op.output = output,
            Some(_) => return Err(Unsplit::Contradiction(mismatch(op, "is not for the key"))),
            // An update may be acknowledged bare, and a question answered with a bare boolean.
            None if !op.is_ok() || (!op.input.is_nil() && op.output.is_known()) => {}
            None if op.output == Value::NIL && matches!(op.f, Value::ACQUIRE | Value::RELEASE) => {}
            None => return Err(Unsplit::BareResult(mismatch(op, "is not for the key"))),
        }
        let invoked = if may_hold_steps(op.f) { as_steps(op.input, values) } else { None };
        if invoked.is_none() && op.f != Value::TXN {
            continue;
        }
        let Some(own) = as_steps(if op.is_ok() { op.output } else { op.input }, values) else { continue };
        let invoked = invoked.unwrap_or_default();
        if !Step::complete_in_any_order(&invoked, &own) {
            if !Step::elaborate(&invoked, &own) {
                return Err(Unsplit::Contradiction(mismatch(op, "does not have the steps")));
            }
            gaps.completions_add_steps = true;
        }
        op.input = Value::ABSENT;
        op.output = Value::ABSENT;
        op.first_step = steps.len() as u32;
        op.step_count = own.len() as u32;
        steps.extend(own);
    }
    Ok(())
}

pub(crate) fn as_steps(list: Value, values: &Values) -> Option<Vec<Step>> {
    values.as_items(list).filter(|steps| !steps.is_empty())?.iter().map(|&step| Step::parse(step, values)).collect()
}

/// Makes keys mean to the engine what they mean to the user.
pub(super) fn settle(history: &mut History, entry: &Entry) {
    // Transactions on different objects share no keys.
    if entry.family == Family::Transaction {
        for op in history.ops.iter_mut().filter(|op| op.key != Value::ABSENT && op.input == Value::ABSENT) {
            let object = std::mem::replace(&mut op.key, Value::ABSENT);
            history.steps[op.first_step as usize..][..op.step_count as usize]
                .iter_mut()
                .for_each(|step| *step = rows::step_in_system(object, *step, &mut history.values));
        }
    }
    // JSON can only give the keys of an initial value as strings.
    let Some(entries) = history.header.initial.and_then(|initial| history.values.as_map(initial)) else { return };
    let used: foldhash::HashSet<_> =
        history.ops.iter().filter_map(|op| op.key.present()).chain(history.steps.iter().map(|step| step.key)).collect();
    let spelled: HashMap<_, _> = used
        .iter()
        .filter(|&&key| history.values.as_text(key).is_none())
        .map(|&key| (history.values.label(key), key))
        .collect();
    let meant = |key| {
        history
            .values
            .as_text(key)
            .filter(|_| !used.contains(&key))
            .and_then(|text| spelled.get(text))
            .copied()
            .unwrap_or(key)
    };
    let entries = entries.iter().map(|&[key, value]| [meant(key), value]).collect();
    history.header.initial = Some(history.values.map(entries));
}
