//! Jepsen's `[key value]` tuples, by which one history holds the operations of many objects.

use crate::kernel::events::pairing::may_hold_steps;
use crate::kernel::history::{History, Op, Status, Step};
use crate::kernel::model::reads_register;
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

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
pub(crate) fn are_tuples(history: &History, is_map: bool) -> bool {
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

/// Why tuples could not be split.
pub(crate) enum Unsplit {
    /// A result has no key, which a workload that we do not know may intend.
    BareResult(Malformed),
    /// A completion says the opposite of its invocation.
    Contradiction(Malformed),
}

pub(crate) fn split(history: &mut History) -> Result<(), Unsplit> {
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
