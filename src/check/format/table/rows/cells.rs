//! Sets the cells of the row that is being read, from text or from typed values.

use super::Rows;
use crate::check::format::table::columns::Column;
use crate::check::format::table::floats;
use crate::check::format::table::time::{self, Clock, Time};
use crate::kernel::text::scan::Scanner;
use crate::kernel::value::Value;
use crate::kernel::verdict::Malformed;

impl Rows<'_> {
    /// Sets a cell of any column but those of times.
    #[inline]
    pub fn set(&mut self, column: Column, value: Value) {
        self.row.cells[column as usize] = value;
    }

    /// Sets a cell from text that has no type, as that of CSV.
    #[inline]
    pub fn set_text(&mut self, column: Column, cell: &[u8], is_quoted: bool) -> Result<(), Malformed> {
        if column.is_time() {
            return self.set_time_text(column, cell);
        }
        if cell.starts_with(b"[[") && self.set_steps(column, cell) {
            return Ok(());
        }
        match self.spellings.read(column, cell, is_quoted, &mut self.table.values) {
            Ok(value) => self.set(column, value),
            Err(cause) => return Err(self.bad_cell(column, &cause)),
        }
        Ok(())
    }

    /// Sets a cell from a typed string.
    #[inline]
    pub fn set_string(&mut self, column: Column, string: &str) -> Result<(), Malformed> {
        match column {
            Column::Input | Column::Output | Column::Value => {
                if self.row.get(Column::F) == Some(Value::TXN) && self.set_steps(column, string.as_bytes()) {
                    return Ok(());
                }
                self.has_strings = true;
            }
            Column::Key | Column::Client | Column::History | Column::Txn | Column::Id => {}
            _ => return self.set_text(column, string.as_bytes(), false),
        }
        let value = self.table.values.text(string);
        self.set(column, value);
        Ok(())
    }

    /// Sets a time from a 64-bit float.
    #[inline]
    pub fn set_time_float(&mut self, column: Column, time: f64) -> Result<(), Malformed> {
        if time.abs() < floats::DOUBLE_LIMIT && (time as i64) as f64 == time {
            return self.set_time(column, time as i64, Clock::Number);
        }
        self.set_time_text(column, format!("{time:?}").as_bytes())
    }

    /// Sets a time from a number or a timestamp in text.
    #[inline]
    pub fn set_time_text(&mut self, column: Column, text: &[u8]) -> Result<(), Malformed> {
        match time::parse(text) {
            Ok(Some((time, clock))) => self.set_exact_time(column, time, clock),
            Ok(None) => Ok(()),
            Err(fault) => {
                let cause = format!("the {column} {:.60} {fault}", String::from_utf8_lossy(text.trim_ascii()));
                Err(Malformed::new(self.row.line, cause))
            }
        }
    }

    /// Sets a time. Unless `clock` is that of plain numbers, it is in nanoseconds.
    #[inline]
    pub fn set_time(&mut self, column: Column, time: i64, clock: Clock) -> Result<(), Malformed> {
        self.set_exact_time(column, Time::at(time), clock)
    }

    #[inline]
    fn set_exact_time(&mut self, column: Column, time: Time, clock: Clock) -> Result<(), Malformed> {
        self.times.require_clock(clock, self.row.line)?;
        *(if column == Column::Return { &mut self.row.end } else { &mut self.row.start }) = Some(time);
        Ok(())
    }

    /// Notes the cell of a watched column, in any spelling that is the same for equal cells and empty for none.
    #[inline]
    pub fn watch(&mut self, number: u16, cell: &[u8]) {
        self.watch.set(number, cell);
    }

    /// Takes a cell for a transaction's steps, and returns whether it is that. The function must have been set.
    fn set_steps(&mut self, column: Column, cell: &[u8]) -> bool {
        let row = &mut self.row;
        let f = row.cells[Column::F as usize];
        let steps = match column {
            _ if self.verbatim || self.header.is_of_events => return false,
            Column::Input if matches!(f, Value::TXN | Value::READ | Value::WRITE) => &mut row.invoked_steps,
            Column::Output if !row.invoked_steps.is_empty() => &mut row.completed_steps,
            Column::Value if f == Value::TXN && self.header.has_lone_value() => &mut row.invoked_steps,
            _ => return false,
        };
        let mut scanner = Scanner::<true>::new(cell, 1, &mut self.table.values);
        (scanner.whole_floats, scanner.tagged) = (true, true);
        if scanner.steps(steps).is_none() || scanner.end().is_err() {
            steps.clear();
            return false;
        }
        if column == Column::Value {
            row.completed_steps.extend_from_slice(&row.invoked_steps);
        }
        true
    }

    /// The error for a cell of this row.
    #[cold]
    pub fn bad_cell(&self, column: Column, cause: &str) -> Malformed {
        Malformed::new(self.row.line, format!("in the column {:?}, {cause}", self.header.name_of(column)))
    }
}
