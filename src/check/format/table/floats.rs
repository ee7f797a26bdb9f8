//! Floats as values. A column of integers that has an empty cell becomes one of floats in pandas, and large integers
//! lose their last digits on the way, so that a stale read would look like a fresh one.

use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Value, Values};

/// From here up, a 64-bit float does not hold every integer.
pub(super) const DOUBLE_LIMIT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
/// The same for a 32-bit float.
const SINGLE_LIMIT: f64 = (1u64 << f32::MANTISSA_DIGITS) as f64;
/// A spreadsheet shows an integer from here up as `1.23457E+11`, and saves what it shows.
const SPREADSHEET_LIMIT: f64 = 1e11;
/// No 64-bit integer is larger, so a number from here up was a float all along.
const INTEGER_LIMIT: f64 = 2e19;

/// The value of a 64-bit float. NaN is empty. An error is the cause.
#[inline]
pub fn double_value(number: f64, values: &mut Values) -> Result<Value, String> {
    value(number, DOUBLE_LIMIT, values)
}

/// The value of a 32-bit float, which is that of the shortest decimal that gives it.
pub fn single_value(number: f32, values: &mut Values) -> Result<Value, String> {
    value(number.to_string().parse().expect("a float reads as it prints"), SINGLE_LIMIT, values)
}

#[inline]
fn value(number: f64, exact_below: f64, values: &mut Values) -> Result<Value, String> {
    if number.abs() < exact_below && (number as i64) as f64 == number {
        return Ok(values.int(number as i64));
    }
    let json = match number {
        _ if number.is_nan() => return Ok(Value::NIL),
        _ if (exact_below..INTEGER_LIMIT).contains(&number.abs()) => return Err(rounded(&format!("{number:e}"))),
        f64::INFINITY => "Infinity".to_owned(),
        f64::NEG_INFINITY => "-Infinity".to_owned(),
        _ => format!("{number:e}"),
    };
    parse_value(json.as_bytes(), Syntax::Json, values).map_err(|malformed| malformed.cause)
}

/// Fails if `json` is a float that an integer may have been rounded to.
pub(super) fn refuse_rounded(json: &[u8]) -> Result<(), String> {
    if !matches!(json, [b'0'..=b'9' | b'-', ..]) || !json.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E')) {
        return Ok(());
    }
    let spelling = String::from_utf8_lossy(json);
    let size = spelling.parse().map_or(0.0, f64::abs);
    let limit = if spelling.contains("E+") { SPREADSHEET_LIMIT } else { DOUBLE_LIMIT };
    if (limit..INTEGER_LIMIT).contains(&size) { Err(rounded(&spelling)) } else { Ok(()) }
}

fn rounded(spelling: &str) -> String {
    format!(
        "{spelling} may be an integer that lost digits in a float, so values that differed may look alike; \
         keep them as integers or text (in pandas, dtype=\"Int64\")"
    )
}
