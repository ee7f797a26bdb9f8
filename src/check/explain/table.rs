//! A few operations laid out one to a row, for the terminal and the page alike.

use std::ops::Range;

use super::scene::sole_key;
use crate::kernel::history::{Dialect, History, Op, OpId, Status};

/// Rows, and the number of columns that their bars span.
pub(crate) struct Table {
    pub rows: Vec<Row>,
    pub columns: usize,
}

pub(crate) struct Row {
    pub id: OpId,
    pub lines: String,
    pub process: String,
    pub operation: String,
    pub status: Status,
    /// The columns of its call and its return. Only the order of events is kept, and not the gaps between them.
    /// A pending operation runs to the last column; one without an interval has no bar.
    pub bar: Option<(usize, usize)>,
}

impl Table {
    pub fn of(history: &History, ids: Range<usize>) -> Table {
        let ops = &history.ops[ids.clone()];
        let end = |op: &Op| if op.status == Status::Pending { Op::NEVER } else { op.ret };
        let mut events: Vec<u32> = ops.iter().filter(|op| !op.untimed).flat_map(|op| [op.call, end(op)]).collect();
        events.sort_unstable();
        events.dedup();
        let column = |position| events.partition_point(|&event| event < position);
        let name_keys = sole_key(history).is_none();
        let row = |(op, id): (&Op, usize)| Row {
            id: id as OpId,
            lines: lines(op),
            process: history.values.label(op.process),
            operation: operation(history, op, name_keys),
            status: op.status,
            bar: (!op.untimed).then(|| (column(op.call), column(end(op)))),
        };
        Table { rows: ops.iter().zip(ids).map(row).collect(), columns: events.len() }
    }
}

fn lines(op: &Op) -> String {
    if op.ret_line == 0 || op.ret_line == op.call_line {
        op.call_line.to_string()
    } else {
        format!("{}–{}", op.call_line, op.ret_line)
    }
}

fn operation(history: &History, op: &Op, name_key: bool) -> String {
    let mut text = history.describe(op);
    if let Some(key) = op.key.present().filter(|_| name_key) {
        text = format!("key {}: {text}", history.values.brief(key));
    }
    text + status_note(op.status)
}

/// What follows the description of an operation that did not simply happen.
pub(crate) fn status_note(status: Status) -> &'static str {
    match status {
        Status::Ok => "",
        Status::Failed => " (failed)",
        Status::Pending => " (pending)",
    }
}

/// What an operation's `process` names.
pub(crate) fn actor(history: &History) -> &'static str {
    match history.header.dialect {
        Dialect::TxnV1 => "transaction",
        Dialect::Plume => "session",
        Dialect::Jepsen | Dialect::Lincheck | Dialect::Historycheck => "process",
    }
}
