//! The `table` format: a row for each operation, or for each call and return, with times on one clock.
//!
//! A verdict uses everything in the table that could change it, or the table is refused. Reading has four steps:
//!
//! 1. A source finds the cells: `delimited` in CSV, `objects` in JSON, and the caller of [`Rows`] in anything else.
//!    `header` says what each column is for.
//! 2. `rows` makes an operation of each row, while `unread` watches the columns that mean nothing to us.
//! 3. What only the whole file can tell is settled: by `spellings` for CSV, `strings` for Parquet and `porcupine` for
//!    Go's structs.
//! 4. `timeline` puts the operations in order. If the table holds many histories, `parts` divides it first. If its
//!    rows are the statements of transactions, `statements` groups them.
//!
//! `write` goes the other way, and `raw_rows` gives an adapter the rows of CSV as they are.

mod columns;
mod delimited;
mod error;
mod floats;
mod header;
mod objects;
mod parts;
mod porcupine;
mod raw_rows;
mod rows;
mod spellings;
mod split;
mod statements;
mod status;
mod strings;
mod time;
mod timeline;
mod unread;
mod words;
mod write;

use crate::kernel::budget::Budget;
use crate::kernel::history::History;
use crate::kernel::text::window::Window;

pub use columns::{Column, Columns};
pub use error::TableError;
pub use floats::{double_value, single_value};
pub use header::Use;
pub(crate) use objects::{Writer, read as read_objects};
pub use parts::{Divided, Part};
pub(crate) use raw_rows::raw_rows;
pub use rows::Rows;
pub use time::Clock;
pub(crate) use words::takes_nothing;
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

/// What a file holds.
#[derive(Debug)]
pub enum Contents {
    /// One history.
    One(History),
    /// A history for each value of the column `history` or `seed`.
    Many(Divided),
}

/// Whether a file that begins with `start` is a table, though it may lack a column.
pub(super) fn recognises(start: &[u8], columns: &Columns) -> bool {
    if is_json(start) { objects::recognises(start, columns) } else { delimited::recognises(start, columns) }
}

pub(super) fn read(window: &mut Window, options: TableOptions, budget: &Budget) -> Result<Contents, TableError> {
    while window.bytes().trim_ascii_start().is_empty() && !window.finished() {
        window.extend(0)?;
    }
    if is_json(window.bytes()) {
        objects::read(window.whole()?, Writer::User, options, budget)
    } else {
        delimited::read(window, options, budget)
    }
}

fn is_json(start: &[u8]) -> bool {
    matches!(start.trim_ascii_start().first(), Some(b'[' | b'{'))
}
