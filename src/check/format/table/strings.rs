//! What the strings of a typed table stand for.
//!
//! A string is a string: `"1.1"` is not `"1.10"`, and `""` is not null. But a Parquet column has one type, so a harness
//! whose arguments are numbers and pairs can only store them all as JSON text, and DuckDB does that to any such CSV
//! file. The strings are therefore decoded if the table shows that they are JSON, and if no two of them become one
//! value. A model that only compares values gives the same verdict either way.

use foldhash::{HashMap, HashSet};

use super::spellings::literal;
use super::words::takes_nothing;
use crate::kernel::history::Op;
use crate::kernel::value::{Value, Values, View};

/// Settles the inputs and outputs of `ops`, some of which came from a column of strings.
pub(super) fn settle(ops: &mut [Op], verbatim: bool, values: &mut Values) {
    if !verbatim {
        forget_empty_fillers(ops, values);
    }
    // Appending to a string compares more than whole values.
    let appends = !verbatim && ops.iter().any(|op| op.f == Value::APPEND);
    if appends || !(has_json_collection(ops, values) || mixes_strings_and_numbers(ops, values)) {
        return;
    }
    let Some(decoded) = decode_all(ops, values) else { return };
    for op in ops {
        for cell in [&mut op.input, &mut op.output] {
            *cell = decoded.get(cell).copied().unwrap_or(*cell);
        }
    }
}

/// A writer that has no null gives `""` as the input of a read and as the output of an update.
fn forget_empty_fillers(ops: &mut [Op], values: &mut Values) {
    let empty = values.text("");
    for op in ops {
        if takes_nothing(op.f) && op.input == empty {
            op.input = Value::NIL;
        } else if !takes_nothing(op.f) && op.output == empty {
            op.output = Value::NIL;
        }
    }
}

fn cells(ops: &[Op]) -> impl Iterator<Item = Value> {
    ops.iter().flat_map(|op| [op.input, op.output])
}

fn has_json_collection(ops: &[Op], values: &Values) -> bool {
    let opens_collection = |text: &&str| text.starts_with(['[', '{']);
    let mut candidates = cells(ops).filter_map(|cell| values.as_text(cell)).filter(opens_collection);
    candidates.any(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok())
}

/// Whether numbers are written and strings are read, or the reverse. Then the two columns have different types.
fn mixes_strings_and_numbers(ops: &[Op], values: &Values) -> bool {
    let is_number = |cell: Value| matches!(values.view(cell), View::Int(_) | View::Number(_));
    let is_string = |cell: Value| values.as_text(cell).is_some();
    let written = || ops.iter().map(|op| op.input);
    let read = || ops.iter().filter(|op| takes_nothing(op.f)).map(|op| op.output);
    (written().any(is_number) && read().any(is_string)) || (read().any(is_number) && written().any(is_string))
}

/// The value of each string that is JSON. `None` if two strings would have one value.
fn decode_all(ops: &[Op], values: &mut Values) -> Option<HashMap<Value, Value>> {
    let strings: HashSet<Value> = cells(ops).filter(|&cell| values.as_text(cell).is_some()).collect();
    let (mut decoded, mut results) = (HashMap::default(), HashSet::default());
    let (null, empty, mut is_all_json) = (values.text("null"), values.text(""), true);
    for &string in strings.iter().filter(|&&string| string != null && string != empty) {
        let text = values.as_text(string)?.to_owned();
        let value = literal(text.as_bytes(), values).ok()?;
        is_all_json &= value.is_some() || string == Value::OK;
        let value = value.unwrap_or(string);
        // `[1,2]` and `[1, 2]` are plainly one pair.
        let is_collection = values.as_items(value).is_some() || values.as_map(value).is_some();
        if !results.insert(value) && !is_collection {
            return None;
        }
        decoded.insert(string, value);
    }
    if is_all_json {
        decoded.insert(null, Value::NIL);
    }
    Some(decoded)
}
