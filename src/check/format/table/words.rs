//! The words that tables use for functions, and for an empty cell.

use crate::kernel::value::{Value, Values};

/// What Python, R, SQL, Go, JavaScript and spreadsheets print for a missing value. Each could be a real string too.
const NULLS: [&str; 15] = [
    "None",
    "NULL",
    "Null",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "nan",
    "NaT",
    "nil",
    "<nil>",
    "(nil)",
    "\\N",
    "undefined",
];

/// Whether a cell is empty, or has a word that always stands for that.
pub(super) fn is_null(cell: &[u8]) -> bool {
    matches!(cell, b"" | b"null" | b"NaN")
}

/// Whether a cell has a word that stands for an empty cell, unless somebody wrote that string.
pub(super) fn may_be_null(cell: &[u8]) -> bool {
    NULLS.iter().any(|word| word.as_bytes() == cell)
}

/// As JSON, Python and spreadsheets spell them.
pub(super) fn boolean(cell: &[u8]) -> Option<Value> {
    match cell {
        b"true" | b"True" | b"TRUE" => Some(Value::TRUE),
        b"false" | b"False" | b"FALSE" => Some(Value::FALSE),
        _ => None,
    }
}

/// Whether the function has no argument, so that a lone value is its result.
#[inline]
pub(crate) fn takes_nothing(f: Value) -> bool {
    use Value as V;
    matches!(f, V::READ | V::R | V::GET | V::DEQUEUE | V::DRAIN | V::POP | V::POLL | V::PEEK | V::GENERATE)
}

/// Whether the function stores its argument and has no result.
pub(super) fn only_stores(f: Value) -> bool {
    use Value as V;
    matches!(f, V::WRITE | V::W | V::PUT | V::APPEND | V::ENQUEUE | V::PUSH | V::ADD | V::BROADCAST)
}

/// Whether the function is a lock's, whose history needs no values.
pub(super) fn is_of_a_lock(f: Value, values: &Values) -> bool {
    let name = values.as_text(f).unwrap_or_default().to_ascii_lowercase();
    ["acquire", "release", "lock", "unlock"].iter().any(|verb| name.starts_with(verb))
}

/// `put` for Go's `Put`: the built-in models name their functions in lower case. SQL's `select` is `read`.
#[inline]
pub(super) fn usual_spelling(f: Value, values: &mut Values) -> Value {
    match values.as_text(f) {
        Some(name) if name.eq_ignore_ascii_case("select") => Value::READ,
        Some(name) if !f.is_known() && name.bytes().any(|byte| byte.is_ascii_uppercase()) => {
            let lower = name.to_ascii_lowercase();
            let is_built_in =
                Value::known(lower.as_bytes()).is_some() || matches!(&*lower, "delete" | "scan" | "lock" | "unlock");
            if is_built_in { values.text(&lower) } else { f }
        }
        _ => f,
    }
}
