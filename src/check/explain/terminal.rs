//! Timelines and cycles as text that fits a terminal.

use std::borrow::Cow;
use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::account::{Account, Dependency};
use super::scene::{Scene, Violation};
use super::table::{Row, Table, actor};
use crate::check::reduce::Reduction;
use crate::check::words::{counted, pad, wrap};
use crate::kernel::history::{History, OpId, Status};
use crate::kernel::printable::safe;

/// Below this nothing legible fits, so lines are left for the terminal to wrap.
const NARROWEST: usize = 40;
/// Sentences are hard to read beyond this.
const PROSE_WIDTH: usize = 100;
/// The columns between two events where there is room.
const EVENT_SPACING: usize = 4;
/// A longer timeline is drawn in blocks, each to its own scale.
const BLOCK_ROWS: usize = 20;
/// What the line numbers, process and operation usually take, which leaves the rest for the bars.
const LABELS_WIDTH: usize = 48;

/// How many operations are drawn unless the user asks for more.
pub const DEFAULT_LIMIT: usize = 40;

/// A counterexample as a timeline or cycle for a terminal `width` columns wide, with its explanation.
pub fn text(history: &History, reduction: &Reduction, width: usize) -> String {
    let account = Account::of_reduction(history, reduction);
    violation(
        history,
        &Violation { account, counterexample: Cow::Borrowed(&reduction.counterexample) },
        width,
        DEFAULT_LIMIT,
    )
}

impl Scene<'_> {
    /// The verdict, and then the counterexample or else the history, in `width` columns. A timeline stops at
    /// `limit` operations.
    pub fn text(&self, width: usize, limit: usize) -> String {
        let width = width.max(NARROWEST);
        let mut out = paragraph(&format!("{}: {}", self.verdict, self.subject()), width);
        out.extend(self.message.as_ref().map(|message| paragraph(message, width)));
        out.push('\n');
        if let Some(found) = &self.violation {
            return out + &violation(&self.history, found, width, limit);
        }
        out + &timeline(&self.history, None, width, limit)
    }
}

fn violation(history: &History, violation: &Violation, width: usize, limit: usize) -> String {
    let (Violation { account, counterexample }, width) = (violation, width.max(NARROWEST));
    let mut out = String::new();
    if !counterexample.ops.is_empty() {
        out += &paragraph(&format!("{} in {}", account.anomaly, violation.caption(history)), width);
        out.push('\n');
        out += &match is_cycle(&account.dependencies) {
            true => cycle(counterexample, &account.dependencies, width),
            false => timeline(counterexample, account.culprit, width, limit),
        };
        out.push('\n');
    }
    out.extend(account.explanation.lines().map(|line| paragraph(line, width)));
    if !account.active_faults.is_empty() {
        out += &paragraph(&format!("Faults active at the time: {}.", account.active_faults.join(", ")), width);
    }
    out
}

/// Whether each dependency starts where the one before it ends, and the last ends where the first starts.
fn is_cycle(dependencies: &[Dependency]) -> bool {
    let next = dependencies.iter().cycle().skip(1);
    !dependencies.is_empty() && dependencies.iter().zip(next).all(|(edge, next)| edge.to == next.from)
}

fn cycle(history: &History, dependencies: &[Dependency], width: usize) -> String {
    let rows = Table::of(history, 0..history.ops.len()).rows;
    let entry = |row: &Row, first: &str, rest: &str| {
        let text = format!("line {}, {} {}: {}", history.op(row.id).line(), actor(history), row.process, row.operation);
        hanging(&text, first, rest, width)
    };
    let mut out = String::new();
    for (position, edge) in dependencies.iter().enumerate() {
        out += &entry(&rows[edge.from as usize], if position == 0 { "  ╭─▶ " } else { "  │   " }, "  │     ");
        let last = position + 1 == dependencies.len();
        out += &hanging(&edge.label, if last { "  ╰───╯ " } else { "  │   ▼ " }, "  │     ", width);
    }
    let in_cycle = |row: &&Row| dependencies.iter().any(|edge| edge.from == row.id);
    for (position, row) in rows.iter().filter(|row| !in_cycle(row)).enumerate() {
        if position == 0 {
            out += "\n  Grounded by:\n";
        }
        out += &entry(row, "      ", "        ");
    }
    out
}

/// The first `limit` operations, or those up to the culprit if it comes later.
fn timeline(history: &History, culprit: Option<OpId>, width: usize, limit: usize) -> String {
    let total = history.ops.len();
    let end = limit.max(culprit.map_or(0, |id| id as usize + 1)).min(total);
    let shown = end.saturating_sub(limit)..end;
    // A long block's events would share columns, and hide which of two came first.
    let rows = (width.saturating_sub(LABELS_WIDTH) / 2).clamp(4, BLOCK_ROWS);
    let block = |start: usize| block(history, start..end.min(start + rows), culprit, width);
    let mut out = shown.clone().step_by(rows).map(block).collect::<Vec<_>>().join("\n");
    if shown.len() < total {
        let rest = counted((total - shown.len()) as u64, "more operation");
        out += &paragraph(&format!("… and {rest}; `show` draws them with --limit N or --html FILE"), width);
    }
    out
}

fn block(history: &History, ids: Range<usize>, culprit: Option<OpId>, width: usize) -> String {
    let (table, actor) = (Table::of(history, ids), actor(history));
    let widest = |title: &str, cell: fn(&Row) -> &str| {
        table.rows.iter().map(|row| safe(cell(row)).width()).fold(title.len(), usize::max)
    };
    let lines = widest("lines", |row| &row.lines);
    let process = widest(actor, |row| &row.process).min(width / 6).max(actor.len());
    let room = width.saturating_sub(lines + process + 8);
    let bars = (2 * table.columns).min(room / 2).max(table.columns);
    let operation = widest("operation", |row| &row.operation).min(room.saturating_sub(bars)).max(9);
    let gaps = table.columns.saturating_sub(1).max(1);
    let spacing = (room.saturating_sub(operation + 1) / gaps).clamp(1, EVENT_SPACING);
    let mut out = String::new();
    let mut put = |mark: &str, cells: [&str; 4]| {
        let [a, b, c] = [(cells[0], lines), (cells[1], process), (cells[2], operation)].map(|(c, w)| pad(c, w));
        out += format!("{mark} {a}  {b}  {c}  {}", cells[3]).trim_end();
        out.push('\n');
    };
    put(" ", ["lines", actor, "operation", ""]);
    for row in &table.rows {
        let parts = wrap(&safe(&row.operation), operation);
        let mark = if culprit == Some(row.id) { "▶" } else { " " };
        put(mark, [&row.lines, &safe(&row.process), &parts[0], &bar(row, spacing)]);
        parts[1..].iter().for_each(|part| put(" ", ["", "", part, ""]));
    }
    out
}

fn bar(row: &Row, spacing: usize) -> String {
    let Some((call, ret)) = row.bar else { return String::new() };
    let (fill, end) = match row.status {
        Status::Ok => ("─", '┤'),
        Status::Failed => ("─", '✗'),
        Status::Pending => ("┄", '?'),
    };
    format!("{}├{}{end}", " ".repeat(call * spacing), fill.repeat(((ret - call) * spacing).saturating_sub(1)))
}

fn paragraph(text: &str, width: usize) -> String {
    let indent = " ".repeat((text.len() - text.trim_start_matches(' ').len()).min(8));
    hanging(text.trim_start(), &indent, &indent, width.min(PROSE_WIDTH))
}

/// `text` wrapped, with `first` before its first line and `rest`, which is no narrower, before the others.
fn hanging(text: &str, first: &str, rest: &str, width: usize) -> String {
    let prefixes = std::iter::once(first).chain(std::iter::repeat(rest));
    let lines = wrap(&safe(text), width - rest.width());
    lines.iter().zip(prefixes).map(|(line, prefix)| format!("{prefix}{line}\n")).collect()
}
