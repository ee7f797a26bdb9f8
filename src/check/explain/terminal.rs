//! Timelines and cycles as text that fits a terminal.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::account::Dependency;
use super::cited::Column;
use super::scene::{Scene, Violation};
use super::table::{Bar, Row, Table, actor, lines_title};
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
/// The width of text that goes to a file or a log.
pub const LOG_WIDTH: usize = 100;

/// A counterexample as a timeline or cycle for a terminal `width` columns wide, with its explanation.
pub fn text(history: &History, reduction: &Reduction, width: usize) -> String {
    Scene::of_reduction(history, reduction).violation_text(width, DEFAULT_LIMIT)
}

impl Scene<'_> {
    /// The verdict, and then the counterexample or else the history, in `width` columns. A timeline stops at
    /// `limit` operations.
    pub fn text(&self, width: usize, limit: usize) -> String {
        let width = width.max(NARROWEST);
        let mut out = paragraph(&format!("{}: {}", self.verdict, self.subject()), width);
        out.extend(self.message.as_ref().map(|message| paragraph(message, width)));
        out.push('\n');
        if self.violation.is_some() {
            return out + &self.violation_text(width, limit);
        }
        let shown = 0..limit.min(self.history.ops.len());
        let table = |ids| Table::of_history(&self.history, ids);
        out += &timeline(&self.history, table, shown.clone(), None, width);
        out += &left_out(self.history.ops.len() - shown.len(), width);
        out + &self.directions(&[], width)
    }

    /// The counterexample, its explanation, and where to look in the logs. It is empty for another verdict.
    pub fn violation_text(&self, width: usize, limit: usize) -> String {
        let Some(violation) = &self.violation else { return String::new() };
        let (account, width) = (&violation.account, width.max(NARROWEST));
        let shown = shown_operations(violation, limit);
        let table = |ids| Table::of_counterexample(&self.history, violation, ids);
        let rows = table(shown.clone()).rows;
        let mut out = String::new();
        if !account.originals.is_empty() {
            out += &paragraph(&format!("{} in {}", account.anomaly, violation.caption(&self.history)), width);
            out.push('\n');
            if is_cycle(&account.dependencies) {
                out += &cycle(&self.history, &rows, &account.dependencies, width);
            } else {
                out += &timeline(&self.history, table, shown.clone(), account.culprit, width);
                out += &left_out(account.originals.len() - shown.len(), width);
            }
            out.push('\n');
        }
        out.extend(account.explanation.lines().map(|line| paragraph(line, width)));
        for (title, faults) in self.fault_lists() {
            out += &paragraph(&format!("{title}: {}.", faults.join(", ")), width);
        }
        out + &self.directions(&rows, width)
    }

    /// When and where `rows` ran, and where the run's logs are.
    fn directions(&self, rows: &[Row], width: usize) -> String {
        let mut out = String::new();
        let mut columns = self.when_and_where(rows);
        if !columns.is_empty() {
            let cells = rows.iter().map(|row| row.lines.clone()).collect();
            columns.insert(0, Column { title: lines_title(&self.history), cells });
            out += &format!("\n{}", grid(&columns, width));
        }
        let run = &self.whereabouts.run;
        let mut notes: String =
            run.title().map(|title| paragraph(&format!("Run: {title}."), width)).unwrap_or_default();
        if !rows.is_empty() {
            notes.extend(self.whereabouts.clock_note().map(|note| paragraph(&note, width)));
        }
        if let Some(folder) = &run.folder {
            // A path that is broken across lines cannot be copied.
            notes += &format!("Folder: {}\n", safe(folder));
        }
        if !run.logs.is_empty() {
            notes += &paragraph(&format!("Logs there: {}", run.logs.join(", ")), width);
        }
        if notes.is_empty() { out } else { format!("{out}\n{notes}") }
    }
}

/// All of a cycle. Otherwise the first `limit` operations, or those up to the culprit if it comes later.
fn shown_operations(Violation { account, .. }: &Violation, limit: usize) -> Range<usize> {
    let total = account.originals.len();
    if is_cycle(&account.dependencies) {
        return 0..total;
    }
    let end = limit.max(account.culprit.map_or(0, |id| id as usize + 1)).min(total);
    end.saturating_sub(limit)..end
}

/// Columns side by side, or where they do not fit, a paragraph for each row.
fn grid(columns: &[Column], width: usize) -> String {
    let widest =
        |column: &Column| column.cells.iter().map(|cell| safe(cell).width()).fold(column.title.len(), usize::max);
    let widths: Vec<usize> = columns.iter().map(widest).collect();
    let rows = 0..columns[0].cells.len();
    if widths.iter().map(|width| width + 2).sum::<usize>() > width {
        let sentence = |row: usize| {
            let filled = columns.iter().filter(|column| !column.cells[row].is_empty());
            let parts: Vec<_> = filled.map(|column| format!("{} {}", column.title, column.cells[row])).collect();
            hanging(&parts.join(", "), "  ", "    ", width)
        };
        return rows.map(sentence).collect();
    }
    let line = |cells: Vec<&str>| {
        let padded: String =
            cells.iter().zip(&widths).map(|(cell, &width)| format!("  {}", pad(&safe(cell), width))).collect();
        format!("{}\n", padded.trim_end())
    };
    let mut out = line(columns.iter().map(|column| column.title).collect());
    for row in rows {
        out += &line(columns.iter().map(|column| column.cells[row].as_str()).collect());
    }
    out
}

/// Whether each dependency starts where the one before it ends, and the last ends where the first starts.
fn is_cycle(dependencies: &[Dependency]) -> bool {
    let next = dependencies.iter().cycle().skip(1);
    !dependencies.is_empty() && dependencies.iter().zip(next).all(|(edge, next)| edge.to == next.from)
}

fn cycle(history: &History, rows: &[Row], dependencies: &[Dependency], width: usize) -> String {
    let entry = |row: &Row, first: &str, rest: &str| {
        let place = history.locate(history.op(row.original));
        hanging(&format!("{place}, {} {}: {}", actor(history), row.process, row.operation), first, rest, width)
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
            out += "\n  Also needed to show it:\n";
        }
        out += &entry(row, "      ", "        ");
    }
    out
}

/// The operations `shown`, in blocks whose rows `table` gives.
fn timeline(
    history: &History,
    table: impl Fn(Range<usize>) -> Table,
    shown: Range<usize>,
    culprit: Option<OpId>,
    width: usize,
) -> String {
    // A long block's events would share columns, and hide which of two came first.
    let rows = (width.saturating_sub(LABELS_WIDTH) / 2).clamp(4, BLOCK_ROWS);
    let block = |start: usize| block(history, &table(start..shown.end.min(start + rows)), culprit, width);
    shown.clone().step_by(rows).map(block).collect::<Vec<_>>().join("\n")
}

fn left_out(count: usize, width: usize) -> String {
    if count == 0 {
        return String::new();
    }
    let rest = counted(count as u64, "more operation");
    paragraph(&format!("… and {rest}; `histsweep show --limit N` draws up to N"), width)
}

fn block(history: &History, table: &Table, culprit: Option<OpId>, width: usize) -> String {
    let (lines_title, actor) = (lines_title(history), actor(history));
    let widest = |title: &str, cell: fn(&Row) -> &str| {
        table.rows.iter().map(|row| safe(cell(row)).width()).fold(title.len(), usize::max)
    };
    let lines = widest(lines_title, |row| &row.lines);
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
    put(" ", [lines_title, actor, "operation", ""]);
    for row in &table.rows {
        let parts = wrap(&safe(&row.operation), operation);
        let mark = if culprit == Some(row.id) { "▶" } else { " " };
        put(mark, [&row.lines, &safe(&row.process), &parts[0], &bar(row, spacing)]);
        parts[1..].iter().for_each(|part| put(" ", ["", "", part, ""]));
    }
    out
}

fn bar(row: &Row, spacing: usize) -> String {
    let Some(Bar { call, ret }) = row.bar else { return String::new() };
    let (fill, end) = match row.status {
        Status::Ok => ("─", '┤'),
        Status::Failed => ("─", '✗'),
        Status::Pending => ("┄", '?'),
    };
    format!("{}├{}{end}", " ".repeat(call * spacing), fill.repeat(((ret - call) * spacing).saturating_sub(1)))
}

fn paragraph(text: &str, width: usize) -> String {
    let indent = " ".repeat((text.len() - text.trim_start_matches(' ').len()).min(8));
    // An item of a list hangs from its dash.
    let rest = if text.starts_with("- ") { "  " } else { &indent };
    hanging(text.trim_start(), &indent, rest, width.min(PROSE_WIDTH))
}

/// `text` wrapped, with `first` before its first line and `rest`, which is no narrower, before the others.
fn hanging(text: &str, first: &str, rest: &str, width: usize) -> String {
    let prefixes = std::iter::once(first).chain(std::iter::repeat(rest));
    let lines = wrap(&safe(text), width - rest.width());
    lines.iter().zip(prefixes).map(|(line, prefix)| format!("{prefix}{line}\n")).collect()
}
