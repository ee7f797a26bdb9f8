//! Operations as Porcupine's users write them: no function of their own, but a Go struct for each input and output.

use foldhash::HashSet;

use super::columns::{Column, lack};
use super::rows::{takes_nothing, usual_spelling};
use crate::kernel::history::{History, Op, Status};
use crate::kernel::value::{Value, Values, View};
use crate::kernel::verdict::Malformed;

/// The fields by which an output says that there was something to read or take.
const PRESENCE: [&str; 3] = ["exists", "found", "ok"];

/// Gives each operation without a function the function and key in its input.
///
/// Unless it is to stay `verbatim`, the input and output then give way to the values in them. `names` are the file's
/// columns, for a message.
pub(super) fn unpack(history: &mut History, verbatim: bool, names: &[String]) -> Result<(), Malformed> {
    let History { ops, values, .. } = history;
    let mut unpacked: Vec<&mut Op> = ops.iter_mut().filter(|op| op.f == Value::ABSENT).collect();
    for op in &mut unpacked {
        if op.key == Value::ABSENT {
            op.key = field(op.input, &["key"], values).unwrap_or(Value::ABSENT);
        }
        op.f = match field(op.input, &["f", "op"], values) {
            Some(f) if verbatim => f,
            Some(f) => usual_spelling(f, values),
            None if verbatim => Value::ABSENT,
            None if values.as_map(op.input).is_none() => {
                return Err(Malformed::new(op.call_line, lack(Column::F, names)));
            }
            None => {
                let cause = "there is no function, in a column f or as a field f or op of the input; \
                             only a scripted model takes an input whole";
                return Err(Malformed::new(op.call_line, cause));
            }
        };
    }
    if verbatim {
        return Ok(());
    }
    // Go writes every field of a struct, so a flag that a function never sets says nothing about that function.
    let is_present = |op: &Op| field(op.output, &PRESENCE, values) == Some(Value::TRUE);
    let flagged: HashSet<Value> = unpacked.iter().filter(|op| is_present(op)).map(|op| op.f).collect();
    for op in unpacked {
        op.input = field(op.input, &["value"], values).filter(|_| !takes_nothing(op.f)).unwrap_or(Value::NIL);
        if values.as_map(op.output).is_none() {
            continue;
        }
        if field(op.output, &["unknown", "error", "err"], values).is_some_and(|doubt| is_doubt(doubt, values)) {
            (op.status, op.output) = (Status::Pending, Value::ABSENT);
        } else {
            op.output = result(op, flagged.contains(&op.f), values);
        }
    }
    Ok(())
}

/// The result in an output object. `is_flagged` says that the function sets one of the fields of [`PRESENCE`].
fn result(op: &Op, is_flagged: bool, values: &Values) -> Value {
    let value = field(op.output, &["value"], values);
    if takes_nothing(op.f) {
        if is_flagged && field(op.output, &PRESENCE, values) == Some(Value::FALSE) {
            return Value::NIL;
        }
    } else if matches!(op.f, Value::WRITE | Value::PUT | Value::APPEND | Value::ENQUEUE | Value::PUSH) {
        return value.filter(|&value| !is_zero(value, values)).unwrap_or(Value::NIL);
    } else if let Some(answer @ (Value::TRUE | Value::FALSE)) = field(op.output, &["ok"], values)
        && (is_flagged || op.f == Value::CAS)
    {
        return answer;
    }
    match (value, values.as_map(op.output).unwrap_or_default()) {
        (Some(value), _) | (None, &[[_, value]]) => value,
        // With `omitempty`, Go leaves out a value that is nil.
        (None, fields) if fields.iter().all(|&[_, value]| is_zero(value, values)) => Value::NIL,
        _ => op.output,
    }
}

/// The first of `names` that an object has, in any letter case, unless it is null.
fn field(object: Value, names: &[&str], values: &Values) -> Option<Value> {
    let fields = values.as_map(object)?;
    let named = |name: &&str| {
        let is_named = |key| values.as_text(key).is_some_and(|key| key.eq_ignore_ascii_case(name));
        fields.iter().find(|&&[key, value]| is_named(key) && !value.is_nil()).map(|&[_, value]| value)
    };
    names.iter().find_map(named)
}

/// Whether a field such as `Err` says that the outcome is not known.
fn is_doubt(value: Value, values: &Values) -> bool {
    !is_zero(value, values) && !values.as_text(value).is_some_and(|text| text.eq_ignore_ascii_case("ok"))
}

/// Whether Go writes this for a field that was never set.
fn is_zero(value: Value, values: &Values) -> bool {
    matches!(values.view(value), View::Nil | View::Bool(false) | View::Int(0) | View::Text(""))
}
