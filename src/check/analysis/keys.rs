//! Recognises `[key value]` tuples, and moves each key to where the engines look for it.

use foldhash::HashMap;

use crate::check::format::Conventions;
use crate::kernel::history::{History, Op, Status, Step, StepKind};
use crate::kernel::model::{Entry, Family, reads_register};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::{Conclusion, Malformed, Reason, Undecided};

/// Moves the keys out of the values, if that is where they stand. `is_map` says that the model needs keys.
pub(super) fn find(history: &mut History, is_map: bool) -> Result<(), Conclusion> {
    if !history.header.keys_split {
        if Conventions::of(history.header.dialect).is_raw_record && are_tuples(history, is_map) {
            split(history).map_err(Conclusion::Error)?;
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
        values.as_pair(op.input).is_some()
            || op.status == Status::Failed
            || (is_map && op.input == Value::NIL && (!op.is_ok() || values.as_pair(op.output).is_some()))
    };
    history.ops.iter().all(|op| op.key == Value::ABSENT && has_tuple(op))
        && (is_map || history.ops.iter().any(shows_it))
}

/// Doubts a history in which a read names a key and another operation does not: as one object it would fail wrongly.
fn all_or_none(history: &History) -> Result<(), Undecided> {
    let pair = |op: &Op| history.values.as_pair(op.input);
    let keyed = history.ops.iter().find(|op| {
        op.f == Value::READ && op.key == Value::ABSENT && pair(op).is_some_and(|[_, seen]| seen == Value::NIL)
    });
    match keyed.and_then(|keyed| {
        Some((keyed, history.ops.iter().find(|op| op.status != Status::Failed && pair(op).is_none())?))
    }) {
        Some((keyed, plain)) => {
            let advice = format!(
                "line {} has a [key value] tuple and line {} has none; give every operation a key, or none",
                keyed.call_line, plain.call_line
            );
            Err(Undecided::new(Reason::AmbiguousModel, advice))
        }
        None => Ok(()),
    }
}

fn split(history: &mut History) -> Result<(), Malformed> {
    let History { ops, values, steps, .. } = history;
    for op in ops.iter_mut() {
        let result = values.as_pair(op.output);
        let [key, input] =
            values.as_pair(op.input).or(result.map(|[key, _]| [key, Value::NIL])).unwrap_or([Value::NIL; 2]);
        (op.key, op.input) = (key, input);
        match result {
            Some([same, output]) if same == key => op.output = output,
            // An update may be acknowledged bare, and a question answered with a bare boolean.
            None if !op.is_ok() || (!input.is_nil() && op.output.is_known()) => {}
            None if op.output == Value::NIL && matches!(op.f, Value::ACQUIRE | Value::RELEASE) => {}
            _ => {
                return Err(Malformed::new(
                    op.ret_line,
                    format!("the completion is not for the key that line {} invoked", op.call_line),
                ));
            }
        }
        if op.f == Value::TXN
            && let Some(own) = as_steps(if op.status == Status::Ok { op.output } else { op.input }, values)
        {
            if as_steps(input, values).is_some_and(|invoked| !Step::complete(&invoked, &own)) {
                return Err(Malformed::new(
                    op.ret_line,
                    format!("the completion does not have the steps that line {} invoked", op.call_line),
                ));
            }
            (op.input, op.output, op.first_step, op.step_count) =
                (Value::ABSENT, Value::ABSENT, steps.len() as u32, own.len() as u32);
            steps.extend(own);
        }
    }
    Ok(())
}

fn as_steps(list: Value, values: &Values) -> Option<Vec<Step>> {
    let step = |&step: &Value| match *values.as_items(step)? {
        [kind, key, value] => Some(Step { kind: values.as_text(kind)?.parse::<StepKind>().ok()?, key, value }),
        _ => None,
    };
    values.as_items(list).filter(|steps| !steps.is_empty())?.iter().map(step).collect()
}

/// Makes keys mean to the engine what they mean to the user.
pub(super) fn settle(history: &mut History, entry: &Entry) {
    // Transactions on different objects share no keys.
    if entry.family == Family::Transaction {
        for op in history.ops.iter_mut().filter(|op| op.key != Value::ABSENT) {
            let object = std::mem::replace(&mut op.key, Value::ABSENT);
            history.steps[op.first_step as usize..][..op.step_count as usize]
                .iter_mut()
                .for_each(|step| step.key = history.values.list(&[object, step.key]));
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
