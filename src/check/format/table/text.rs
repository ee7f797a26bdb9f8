//! Rows whose cells are text, as in CSV.

use serde::de::IgnoredAny;

use super::columns::{COLUMNS, Column, Meaning};
use super::rows::{Row, Rows};
use super::{ReadError, TableOptions};
use crate::kernel::budget::Budget;
use crate::kernel::history::History;
use crate::kernel::text::scan::{Scanner, Stop};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

/// Makes a history of rows of text. A cell that is JSON is that value, an empty one is null, and any other is text.
pub struct TextRows<'a> {
    rows: Rows<'a>,
    names: Vec<String>,
    /// Each column that means something, with its position in a row.
    used: Vec<(Column, usize)>,
}

impl<'a> TextRows<'a> {
    /// Begins a table whose header, on `line`, has `names`.
    pub fn new(names: &[String], line: u32, options: TableOptions, budget: &'a Budget) -> Result<Self, Malformed> {
        options.columns.require(names).map_err(|cause| Malformed::new(line, cause))?;
        let mut best: [Option<(Meaning, usize)>; COLUMNS] = [None; COLUMNS];
        for (position, name) in names.iter().enumerate() {
            let Some(meaning) = options.columns.meaning(name.as_bytes()) else { continue };
            match &mut best[meaning.column as usize] {
                Some((known, _)) if known.rank == meaning.rank => {
                    return Err(Malformed::new(line, format!("two columns are named {name:?}")));
                }
                Some((known, _)) if known.rank < meaning.rank => {}
                slot => *slot = Some((meaning, position)),
            }
        }
        let mut used: Vec<_> = best.into_iter().flatten().map(|(meaning, at)| (meaning.column, at)).collect();
        if !options.columns.among(names).is_of_events() {
            used.retain(|(column, _)| !matches!(column, Column::Kind | Column::Id | Column::Time));
        }
        Ok(TextRows { rows: Rows::new(options.verbatim, budget), names: names.to_vec(), used })
    }

    /// The positions of the columns that mean something. No other is asked for.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.used.iter().map(|&(_, position)| position)
    }

    /// Adds the row on `line`, where `cell` gives the text at a position.
    pub fn add<'c>(&mut self, line: u32, cell: impl Fn(usize) -> &'c [u8]) -> Result<(), ReadError> {
        let mut row = Row::new(line);
        for &(column, position) in &self.used {
            if column.is_time() {
                row.set_time(column, cell(position));
            } else {
                let value = value_of(cell(position), self.rows.values());
                row.set(column, value.map_err(|stop| Malformed::new(line, format!("in {column}, {stop}")))?);
            }
        }
        self.rows.add(&row)
    }

    /// The history of all the rows.
    pub fn finish(self) -> Result<History, ReadError> {
        self.rows.finish(&self.names)
    }
}

fn value_of(cell: &[u8], values: &mut Values) -> Result<Value, Stop> {
    let cell = cell.trim_ascii();
    let mut scanner = Scanner::<true>::new(cell, 1, values);
    (scanner.whole_floats, scanner.tagged) = (true, true);
    match cell {
        b"" | b"null" => Ok(Value::NIL),
        // As JSON, Python and spreadsheets spell them.
        b"true" | b"True" | b"TRUE" => Ok(Value::TRUE),
        b"false" | b"False" | b"FALSE" => Ok(Value::FALSE),
        _ if is_json(cell) => scanner.only_value(),
        _ => scanner.intern(cell),
    }
}

/// The scanner takes more than JSON does, such as `007` and `1/2`, which must stay text.
fn is_json(cell: &[u8]) -> bool {
    match cell {
        [b'1'..=b'9', rest @ ..] if rest.iter().all(u8::is_ascii_digit) => true,
        [b'0'..=b'9' | b'-' | b'"' | b'[' | b'{', ..] => serde_json::from_slice::<IgnoredAny>(cell).is_ok(),
        _ => false,
    }
}
