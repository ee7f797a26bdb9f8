//! The column that says how an operation ended.

use super::columns::Column;
use super::header::Header;
use crate::kernel::history::Status;
use crate::kernel::value::{Value, Values};

const WORDS: [(&str, Status); 8] = [
    ("ok", Status::Ok),
    ("committed", Status::Ok),
    ("fail", Status::Failed),
    ("aborted", Status::Failed),
    ("unknown", Status::Pending),
    ("info", Status::Pending),
    ("timeout", Status::Pending),
    ("pending", Status::Pending),
];

/// Reads the cells of the status column.
#[derive(Default)]
pub(super) struct Statuses {
    /// The first cell that was not empty.
    first: Option<Value>,
    /// The few spellings that have stated a status so far.
    known: Vec<(Value, Status)>,
}

impl Statuses {
    /// The status that a cell states, if it states one. An error is the cause.
    #[inline]
    pub fn read(&mut self, cell: Value, header: &Header, values: &Values) -> Result<Option<Status>, String> {
        if cell.is_nil() {
            return Ok(None);
        }
        match self.known.iter().find(|&&(spelling, _)| spelling == cell) {
            Some(&(_, status)) => Ok(Some(status)),
            None => self.read_new(cell, header, values),
        }
    }

    fn read_new(&mut self, cell: Value, header: &Header, values: &Values) -> Result<Option<Status>, String> {
        let first = *self.first.get_or_insert(cell);
        match (named(first, values), named(cell, values)) {
            (Some(_), Some(status)) => {
                self.known.push((cell, status));
                Ok(Some(status))
            }
            // A column `type` that holds one word throughout, such as `kv`, is some other type.
            (None, _) if cell == first && header.name_of(Column::Status).eq_ignore_ascii_case("type") => Ok(None),
            (None, _) => Err(not_a_status(first, header, values)),
            (_, None) => Err(not_a_status(cell, header, values)),
        }
    }
}

fn named(cell: Value, values: &Values) -> Option<Status> {
    let text = values.as_text(cell)?;
    WORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|&(_, status)| status)
}

fn not_a_status(cell: Value, header: &Header, values: &Values) -> String {
    format!(
        "the status {} in the column {:?} is not ok, committed, fail, aborted, unknown, info, timeout or pending",
        values.brief(cell),
        header.name_of(Column::Status)
    )
}
