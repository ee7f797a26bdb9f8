//! Watches the columns that are not read. One that varies could change the verdict, so the table is refused.
//!
//! In `f,bucket,value` with the rows `write,a,1`, `write,b,2` and `read,a,1`, the read is right if `bucket` is the key,
//! and stale if it is not. Only the user knows which.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::columns::Column;
use super::error::TableError;
use super::header::{Header, Watched};
use crate::kernel::verdict::Malformed;

/// The hash of a cell that is empty or missing.
const EMPTY: u64 = 0;

/// Parts of names that suggest that a column says how an operation ended.
const STATUS_WORDS: [&str; 7] = ["err", "ok", "success", "fail", "state", "status", "timeout"];

/// What the watched columns have held so far. Cells are compared by their hashes.
#[derive(Default)]
pub(super) struct Watch {
    /// The cells of the row that is being read.
    row: Vec<u64>,
    /// The first row of each history. A simulator's settings differ between its seeds, and matter within none.
    first_rows: Vec<Vec<u64>>,
    columns: Vec<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The first line on which it differs from the first row of that history.
    varies_on: Option<u32>,
    /// Every cell that is not empty, if the column may only number the rows.
    serials: Vec<u64>,
}

impl Watch {
    /// Notes the cell that the column numbered `column` has in this row.
    #[inline]
    pub fn set(&mut self, column: u16, cell: &[u8]) {
        let column = usize::from(column);
        if self.row.len() <= column {
            self.row.resize(column + 1, EMPTY);
            self.columns.resize_with(column + 1, Seen::default);
        }
        self.row[column] = if cell.is_empty() { EMPTY } else { FixedState::default().hash_one(cell) };
    }

    /// Ends the row on `line`. Histories are numbered from 0 in the order of their first rows.
    #[inline]
    pub fn end_row(&mut self, line: u32, history: usize, watched: &[Watched]) {
        if history == self.first_rows.len() {
            self.first_rows.push(self.row.clone());
        }
        let first_row = &self.first_rows[history];
        for (column, cell) in self.row.iter_mut().enumerate() {
            let seen = &mut self.columns[column];
            if *cell != first_row.get(column).copied().unwrap_or(EMPTY) {
                seen.varies_on.get_or_insert(line);
            }
            if watched[column].may_be_serial && *cell != EMPTY {
                seen.serials.push(cell.wrapping_add(history as u64));
            }
            *cell = EMPTY;
        }
    }

    /// The columns that could matter, by number, each with the first line that shows it.
    pub fn varying(self, watched: &[Watched]) -> Vec<(usize, u32)> {
        let mut varying = Vec::new();
        for (column, mut seen) in self.columns.into_iter().enumerate() {
            let Some(line) = seen.varies_on else { continue };
            seen.serials.sort_unstable();
            let repeats = seen.serials.windows(2).any(|pair| pair[0] == pair[1]);
            if repeats || !watched[column].may_be_serial {
                varying.push((column, line));
            }
        }
        varying
    }

    /// Fails if a column of the table could matter.
    pub fn finish(self, header: &Header) -> Result<(), TableError> {
        let varying = self.varying(&header.watched);
        let names: Vec<&str> = varying.iter().map(|&(column, _)| &*header.watched[column].name).collect();
        let Some(&(_, line)) = varying.first() else { return Ok(()) };
        let (cause, to_read, to_leave) = match names[..] {
            [name] => (format!("the column {name:?} is not read"), "to read it".to_owned(), "to leave it"),
            _ => (
                format!("the columns {} are not read", listed(&names)),
                format!("to read {:?}", names[0]),
                "to leave them",
            ),
        };
        let remedies = vec![
            header.columns.advise_reading(likely_meaning(names[0], header), names[0]).when(to_read),
            header.columns.advise_ignoring(names).when(to_leave),
        ];
        Err(TableError::Unclear(Malformed::new(line, cause + ", and could change the verdict"), remedies))
    }
}

fn listed(names: &[&str]) -> String {
    names.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
}

/// What to offer to read a column as. It is only advice: nothing is read by this guess.
fn likely_meaning(name: &str, header: &Header) -> Column {
    if let Some(meaning) = header.columns.meaning(name.as_bytes()).filter(|it| header.present.has(it.column)) {
        return meaning.column;
    }
    let (name, present) = (name.to_ascii_lowercase(), header.present);
    let words: Vec<&str> = name.split(|character: char| !character.is_alphanumeric()).collect();
    if words.iter().any(|word| STATUS_WORDS.iter().any(|status| word.starts_with(status))) {
        return Column::Status;
    }
    if !present.has(Column::Value) {
        match (present.has(Column::Input), present.has(Column::Output)) {
            (false, false) => return Column::Value,
            (false, true) => return Column::Input,
            (true, false) => return Column::Output,
            (true, true) => {}
        }
    }
    let lacking = [Column::Key, Column::Client].into_iter().find(|&column| !present.has(column));
    lacking.unwrap_or(Column::History)
}
