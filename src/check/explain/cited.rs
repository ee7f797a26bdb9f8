//! A counterexample's operations with all that finds each in a log.

use serde::Serialize;

use super::run::seconds;
use super::scene::Scene;
use super::table::{Row, Table};
use crate::check::faults::Faults;
use crate::kernel::history::Status;

/// An operation of a counterexample, as the source has it.
#[derive(Clone, Debug, Serialize)]
pub struct CitedOperation {
    /// The client.
    pub process: String,
    /// What it did, with `…` where something is left out.
    pub operation: String,
    /// `ok`, `failed` or `pending`.
    pub status: &'static str,
    /// Whether it is the first that cannot be explained.
    pub culprit: bool,
    /// The line of its call.
    pub call_line: u32,
    /// The line of its completion.
    pub return_line: Option<u32>,
    /// The server that it went to.
    pub node: Option<String>,
    /// Nanoseconds from the start of the test to its call.
    pub call_elapsed_ns: Option<i64>,
    /// Likewise to its completion.
    pub return_elapsed_ns: Option<i64>,
    /// The time of day of its call.
    pub call_clock: Option<String>,
    /// The time of day of its completion.
    pub return_clock: Option<String>,
    /// The faults in force while it ran.
    pub active_faults: Vec<String>,
}

/// A column that tells when or where operations ran.
pub(crate) struct Column {
    pub title: &'static str,
    pub cells: Vec<String>,
}

impl Scene<'_> {
    /// The operations of the counterexample; none if there is none.
    pub fn cited_operations(&self) -> Vec<CitedOperation> {
        let Some(violation) = &self.violation else { return Vec::new() };
        self.cite(&Table::of_counterexample(&self.history, violation, 0..violation.account.originals.len()).rows)
    }

    fn cite(&self, rows: &[Row]) -> Vec<CitedOperation> {
        let (history, whereabouts, faults) = (&*self.history, &self.whereabouts, Faults::of(&self.history));
        let culprit = self.violation.as_ref().and_then(|violation| violation.account.culprit);
        let cite = |row: &Row| {
            let op = history.op(row.original);
            let call_elapsed_ns = whereabouts.elapsed(history, op.call);
            let return_elapsed_ns = whereabouts.elapsed(history, op.ret);
            CitedOperation {
                process: row.process.clone(),
                operation: row.operation.clone(),
                status: match op.status {
                    Status::Ok => "ok",
                    Status::Failed => "failed",
                    Status::Pending => "pending",
                },
                culprit: culprit == Some(row.id),
                call_line: op.call_line,
                return_line: (op.ret_line != 0).then_some(op.ret_line),
                node: whereabouts.node(history, op).map(str::to_owned),
                call_elapsed_ns,
                return_elapsed_ns,
                call_clock: call_elapsed_ns.and_then(|elapsed| whereabouts.time_of_day(elapsed)),
                return_clock: return_elapsed_ns.and_then(|elapsed| whereabouts.time_of_day(elapsed)),
                active_faults: faults.during([op].into_iter()),
            }
        };
        rows.iter().map(cite).collect()
    }

    /// The node, times and faults of each of `rows`. A column that would be empty is left out.
    pub(crate) fn when_and_where(&self, rows: &[Row]) -> Vec<Column> {
        let cited = self.cite(rows);
        let column =
            |title, cell: fn(&CitedOperation) -> String| Column { title, cells: cited.iter().map(cell).collect() };
        let mut columns = vec![
            column("node", |op| op.node.clone().unwrap_or_default()),
            column("elapsed (s)", |op| interval(op.call_elapsed_ns.map(seconds), op.return_elapsed_ns.map(seconds))),
            column("clock", |op| interval(op.call_clock.clone(), op.return_clock.clone())),
            column("faults", |op| op.active_faults.join(", ")),
        ];
        columns.retain(|column| column.cells.iter().any(|cell| !cell.is_empty()));
        if let Some(nodes) = columns.iter_mut().find(|column| column.title == "node") {
            for cell in nodes.cells.iter_mut().filter(|cell| cell.is_empty()) {
                *cell = "not recorded".to_owned();
            }
        }
        columns
    }
}

fn interval(call: Option<String>, completion: Option<String>) -> String {
    match (call, completion) {
        (Some(call), Some(completion)) => format!("{call}–{completion}"),
        (call, _) => call.unwrap_or_default(),
    }
}
