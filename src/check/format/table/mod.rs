//! The `table` format: a row for each operation, or for each call and return, with times on one clock.
//!
//! `delimited` and `objects` find the rows in CSV and JSON, and [`TextRows`] takes those of any other source. `rows`
//! makes a history of them, `porcupine` unpacks Go's objects, and `write` goes the other way.

mod columns;
mod delimited;
mod objects;
mod porcupine;
mod rows;
mod text;
mod time;
mod write;

use super::ReadError;
use crate::kernel::budget::Budget;
use crate::kernel::history::History;

pub use columns::Columns;
pub use text::TextRows;
pub use write::{Cell, CellKind, WRITTEN, write_csv, written_row};

/// How to read a table.
#[derive(Clone, Copy, Debug)]
pub struct TableOptions<'a> {
    /// The file's own names for columns.
    pub columns: &'a Columns,
    /// Leave functions, inputs and outputs as they are, for a model that has no conventions.
    pub verbatim: bool,
}

impl Default for TableOptions<'_> {
    fn default() -> Self {
        TableOptions { columns: Columns::USUAL, verbatim: false }
    }
}

/// Whether a file that begins with `start` is a table, though it may lack a column.
pub(super) fn recognises(start: &[u8], columns: &Columns) -> bool {
    if is_json(start) { objects::recognises(start, columns) } else { delimited::recognises(start, columns) }
}

/// Whether columns of these names suggest a history.
pub fn names_suggest_history(names: &[String]) -> bool {
    Columns::USUAL.among(names).suggest_history()
}

/// Reads a whole file, whose byte order mark is gone already.
pub(super) fn read(text: &[u8], options: TableOptions, budget: &Budget) -> Result<History, ReadError> {
    if is_json(text) { objects::read(text, options, budget) } else { delimited::read(text, options, budget) }
}

fn is_json(start: &[u8]) -> bool {
    matches!(start.trim_ascii_start().first(), Some(b'[' | b'{'))
}
