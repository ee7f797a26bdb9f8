//! The rows of a CSV file with any columns, as records for an adapter.

use super::delimited::{self, first_header};
use super::split::Quoting;
use super::{TableError, floats, spellings, words};
use crate::check::format::ReadError;
use crate::check::format::raw::{RowWriter, Sink};
use crate::kernel::text::window::Window;
use crate::kernel::value::Value;

/// Hands the rows to `sink`. Returns the last line if it has no line end.
pub(crate) fn raw_rows(window: &mut Window, sink: Sink) -> Result<Option<u32>, TableError> {
    let header = first_header(window.bytes()).ok_or(ReadError::Unrecognised)?;
    let (mut writer, mut buffer, mut unended) = (RowWriter::new(&header.names, sink), Vec::new(), None);
    delimited::each_row(window, &header, |row| {
        if row.end.inner_lines > 0 {
            row.refuse_swallowed_rows(&header, None)?;
        }
        unended = (!row.end.has_line_end).then_some(row.line);
        writer.row(row.line, |position, out| {
            let span = row.cells[position];
            let cell = span.unescaped(row.text, &mut buffer);
            write_json(if header.is_padded && span.quoting == Quoting::Bare { cell.trim_ascii() } else { cell }, out)
        })
    })?;
    writer.flush().map(|()| unended)
}

/// A float keeps any decimal number of this many digits.
const EXACT_DIGITS: usize = 15;

/// Whether a float would make the number in `cell` equal to one that is spelled otherwise, as it would `1.10` and
/// `1767225600.000000011`, or whether it has been rounded already. Such a number stays a string.
fn would_change_as_float(cell: &[u8]) -> bool {
    if !matches!(cell, [b'0'..=b'9' | b'-', ..]) || !cell.contains(&b'.') {
        return false;
    }
    let survives = || {
        let number = str::from_utf8(cell).ok().and_then(|text| text.parse::<f64>().ok());
        number.is_some_and(|number| format!("{number:?}").as_bytes() == cell)
    };
    let has_spare_zero = cell.ends_with(b"0") && !cell.ends_with(b".0");
    let is_too_long = cell.iter().take_while(|byte| !byte.is_ascii_alphabetic()).count() > EXACT_DIGITS + 1;
    has_spare_zero || (is_too_long && !cell.contains(&b'e') && !survives()) || floats::refuse_rounded(cell).is_err()
}

fn write_json(cell: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    match words::boolean(cell) {
        _ if words::is_null(cell) => out.extend_from_slice(b"null"),
        Some(truth) => out.extend_from_slice(if truth == Value::TRUE { b"true" } else { b"false" }),
        None if !would_change_as_float(cell) && cell.trim_ascii_end() == cell && spellings::is_json(cell) => {
            out.extend_from_slice(cell)
        }
        None => {
            let text = str::from_utf8(cell).map_err(|_| "the text is not UTF-8")?;
            serde_json::to_writer(out, text).expect("a vector takes any bytes");
        }
    }
    Ok(())
}
