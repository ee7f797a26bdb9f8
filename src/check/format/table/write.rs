//! Writes a history as a table that reads back as the same operations.

use std::io::{self, Write};

use super::spellings::is_plain_text;
use crate::kernel::history::{History, Op, Status};
use crate::kernel::value::{Syntax, Value, Values};

/// What a written column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellKind {
    /// Integers.
    Integer,
    /// A plain word as it is, and any other value as JSON.
    Text,
    /// Booleans.
    Flag,
}

/// A column of a written table.
#[derive(Clone, Copy, Debug)]
pub struct WrittenColumn {
    /// Its name.
    pub name: &'static str,
    /// What it holds.
    pub kind: CellKind,
}

/// A written cell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cell {
    /// Nothing.
    Empty,
    /// Of [`CellKind::Integer`].
    Integer(i64),
    /// Of [`CellKind::Text`].
    Text(String),
    /// Of [`CellKind::Flag`].
    Flag(bool),
}

impl Cell {
    /// The number in it.
    pub fn integer(&self) -> Option<i64> {
        if let Cell::Integer(number) = *self { Some(number) } else { None }
    }

    /// The text in it.
    pub fn text(&self) -> Option<&str> {
        if let Cell::Text(text) = self { Some(text) } else { None }
    }
}

const fn column(name: &'static str, kind: CellKind) -> WrittenColumn {
    WrittenColumn { name, kind }
}

/// The columns of [`written_row`].
///
/// `call` and `return` are positions in the order of events, since recorded times can tie and run backwards. A history
/// that came from a table keeps its times there, since they are its order.
pub const WRITTEN: [WrittenColumn; 13] = [
    column("client", CellKind::Text),
    column("call", CellKind::Integer),
    column("return", CellKind::Integer),
    column("status", CellKind::Text),
    column("f", CellKind::Text),
    column("key", CellKind::Text),
    column("input", CellKind::Text),
    column("output", CellKind::Text),
    column("final", CellKind::Flag),
    column("untimed", CellKind::Flag),
    column("call_time", CellKind::Integer),
    column("return_time", CellKind::Integer),
    column("line", CellKind::Integer),
];

/// The cells of `op`, in the order of [`WRITTEN`].
pub fn written_row(history: &History, op: &Op) -> [Cell; WRITTEN.len()] {
    let cell = |value| value_cell(value, &history.values);
    let time = |position: u32| history.times.get(position as usize).map_or(Cell::Empty, |&time| Cell::Integer(time));
    let status = match op.status {
        Status::Ok => "ok",
        Status::Failed => "fail",
        Status::Pending => "unknown",
    };
    let is_timed_table = history.header.from_table && !history.times.is_empty();
    let order = |position: u32| if is_timed_table { time(position) } else { Cell::Integer(position.into()) };
    let is_transaction = op.input == Value::ABSENT;
    [
        cell(op.process),
        order(op.call),
        if op.ret == Op::NEVER { Cell::Empty } else { order(op.ret) },
        Cell::Text(status.into()),
        cell(if is_transaction && !matches!(op.f, Value::READ | Value::WRITE) { Value::TXN } else { op.f }),
        cell(op.key),
        if is_transaction { steps_cell(history, op, false) } else { cell(op.input) },
        if is_transaction && op.is_ok() { steps_cell(history, op, true) } else { cell(op.output) },
        Cell::Flag(op.is_final),
        Cell::Flag(op.untimed),
        time(op.call),
        time(op.ret),
        Cell::Integer(op.line().into()),
    ]
}

/// Text is left bare only where it cannot be taken for another value, or by a spreadsheet for a formula.
fn value_cell(value: Value, values: &Values) -> Cell {
    match values.as_text(value).filter(|text| is_plain_text(text)) {
        Some(text) => Cell::Text(text.into()),
        None if value.is_nil() => Cell::Empty,
        None => Cell::Text(values.print(value, Syntax::Json).to_string()),
    }
}

fn steps_cell(history: &History, op: &Op, with_results: bool) -> Cell {
    let json = |value| history.values.print(value, Syntax::Json);
    let mut steps = Vec::new();
    for step in history.steps_of(op) {
        let value = if with_results || !step.kind.is_read() { step.value } else { Value::NIL };
        steps.push(format!("[\"{}\",{},{}]", step.kind, json(step.key), json(value)));
    }
    Cell::Text(format!("[{}]", steps.join(",")))
}

/// Writes the operations as CSV with a header.
pub fn write_csv(history: &History, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    // The library's own conversion hides the kind of error, and with it a closed pipe.
    let plain = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    writer.write_record(WRITTEN.map(|column| column.name)).map_err(plain)?;
    for op in &history.ops {
        let cells = written_row(history, op).map(|cell| match cell {
            Cell::Empty => String::new(),
            Cell::Integer(number) => number.to_string(),
            Cell::Text(text) => text,
            Cell::Flag(flag) => flag.to_string(),
        });
        writer.write_record(cells).map_err(plain)?;
    }
    writer.flush()
}
