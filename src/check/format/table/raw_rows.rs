//! The rows of a CSV file with any columns, as records for an adapter.

use super::delimited::{self, first_header};
use super::split::Quoting;
use super::{TableError, spellings, words};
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

/// A number stays a string if a float would make it equal to one that is spelled otherwise, as `1.10` is.
fn write_json(cell: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    let is_respelled = matches!(cell, [b'0'..=b'9' | b'-', .., b'0']) && cell.contains(&b'.') && !cell.ends_with(b".0");
    match words::boolean(cell) {
        _ if words::is_null(cell) => out.extend_from_slice(b"null"),
        Some(truth) => out.extend_from_slice(if truth == Value::TRUE { b"true" } else { b"false" }),
        None if !is_respelled && cell.trim_ascii_end() == cell && spellings::is_json(cell) => {
            out.extend_from_slice(cell)
        }
        None => {
            let text = str::from_utf8(cell).map_err(|_| "the text is not UTF-8")?;
            serde_json::to_writer(out, text).expect("a vector takes any bytes");
        }
    }
    Ok(())
}
