//! A few operations laid out one to a row, for the terminal and the page alike.

use std::ops::Range;

use super::quote::Quoter;
use super::scene::{Violation, sole_key};
use crate::kernel::history::{History, Op, OpId, Status};

/// Rows, and the number of columns that their bars span.
pub(crate) struct Table {
    pub rows: Vec<Row>,
    pub columns: usize,
}

/// One operation, with its values as the original history has them, and not as reduction may have shortened them.
pub(crate) struct Row {
    /// Its number among those that are drawn: in the counterexample, if there is one.
    pub id: OpId,
    /// Its number in the whole history.
    pub original: OpId,
    /// Where it is in the source file, such as `3–4`.
    pub lines: String,
    pub process: String,
    pub operation: String,
    pub status: Status,
    /// Its bar on the timeline. `None` if the source gave no times for the operation.
    pub bar: Option<Bar>,
}

/// The columns of a call and its return. Only the order of events is kept, and not the gaps between them. A pending
/// operation runs to the last column.
#[derive(Clone, Copy)]
pub(crate) struct Bar {
    pub call: usize,
    pub ret: usize,
}

impl Table {
    /// Some operations of a history.
    pub fn of_history(history: &History, ids: Range<usize>) -> Table {
        let name_keys = sole_key(history).is_none();
        let row = |id| Row::new(history, id, id, history.describe(history.op(id)), name_keys);
        Table::with_bars(history, ids.map(|id| row(id as OpId)).collect())
    }

    /// Some operations of a counterexample.
    pub fn of_counterexample(whole: &History, violation: &Violation, ids: Range<usize>) -> Table {
        let quoter = Quoter::new(whole, &violation.counterexample);
        let name_keys = sole_key(&violation.counterexample).is_none();
        let mut rows = Vec::new();
        for id in ids {
            let (id, original) = (id as OpId, violation.account.originals[id]);
            rows.push(Row::new(whole, id, original, quoter.operation(id, whole.op(original)), name_keys));
        }
        Table::with_bars(whole, rows)
    }

    fn with_bars(history: &History, mut rows: Vec<Row>) -> Table {
        let end = |op: &Op| if op.status == Status::Pending { Op::NEVER } else { op.ret };
        let timed = rows.iter().map(|row| history.op(row.original)).filter(|op| !op.untimed);
        let mut events: Vec<u32> = timed.flat_map(|op| [op.call, end(op)]).collect();
        events.sort_unstable();
        events.dedup();
        let column = |position| events.partition_point(|&event| event < position);
        for row in &mut rows {
            let op = history.op(row.original);
            if !op.untimed {
                row.bar = Some(Bar { call: column(op.call), ret: column(end(op)) });
            }
        }
        Table { rows, columns: events.len() }
    }
}

impl Row {
    fn new(history: &History, id: OpId, original: OpId, description: String, name_key: bool) -> Row {
        let op = history.op(original);
        let key = match op.key.present() {
            Some(key) if name_key => format!("key {}: ", history.values.brief(key)),
            _ => String::new(),
        };
        Row {
            id,
            original,
            lines: lines(history, op),
            process: history.values.brief_label(op.process),
            operation: format!("{key}{description}{}", status_note(op.status)),
            status: op.status,
            bar: None,
        }
    }
}

/// The lines of the call and the completion, such as `3–4`. If the whole file is one line, they are event numbers.
fn lines(history: &History, op: &Op) -> String {
    let (call, ret) = if history.is_one_line() { (op.call, op.ret) } else { (op.call_line, op.ret_line) };
    if op.ret == Op::NEVER || ret == 0 || ret == call { call.to_string() } else { format!("{call}–{ret}") }
}

/// The heading of the column that `lines` fills.
pub(crate) fn lines_title(history: &History) -> &'static str {
    if history.is_one_line() { "events" } else { "lines" }
}

/// What follows the description of an operation that did not simply happen.
pub(crate) fn status_note(status: Status) -> &'static str {
    match status {
        Status::Ok => "",
        Status::Failed => " (failed)",
        Status::Pending => " (pending)",
    }
}

/// The word that the history's format has for an operation's `process`, for headings and labels.
pub(crate) fn actor(history: &History) -> &'static str {
    history.conventions().process_noun
}
