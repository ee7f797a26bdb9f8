//! CSV and TSV.

use super::columns::{Column, Columns, Present};
use super::header::Use;
use super::split::{NoRow, Quoting, RowEnd, Span, Splitter};
use super::{Contents, Rows, TableError, TableOptions, time};
use crate::kernel::budget::Budget;
use crate::kernel::text::window::Window;
use crate::kernel::verdict::Malformed;

const DELIMITERS: [u8; 4] = [b',', b'\t', b';', b'|'];

/// A title or notes may stand above the header, within this many lines that are not blank.
const HEADER_WITHIN: usize = 10;

/// No header is longer. It keeps a log of long lines from being split in every way.
const LONGEST_HEADER: usize = 16 << 10;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The line that names the columns.
pub(super) struct HeaderLine {
    /// Where it starts in the file.
    pub offset: usize,
    pub line: u32,
    pub delimiter: u8,
    pub names: Vec<String>,
    present: Present,
    /// Whether it has spaces around its names, as a table has that was lined up by hand.
    pub is_padded: bool,
}

/// The ways to read the first lines as a header: each line that is not blank, split by each delimiter that it has.
fn possible_headers<'a>(text: &'a [u8], columns: &'a Columns) -> impl Iterator<Item = Vec<HeaderLine>> + 'a {
    let (mut next_offset, mut next_line) = (0, 1);
    let lines = text.split(|&byte| byte == b'\n' || byte == b'\r').map(move |row| {
        let (offset, line) = (next_offset, next_line);
        next_line += u32::from(!text[offset + row.len()..].starts_with(b"\r\n"));
        next_offset += row.len() + 1;
        (row, offset, line)
    });
    let has_text = |row: &[u8]| row.iter().any(|byte| !byte.is_ascii_whitespace() && !DELIMITERS.contains(byte));
    let lines = lines.take_while(|(row, ..)| row.len() <= LONGEST_HEADER).filter(move |(row, ..)| has_text(row));
    lines.take(HEADER_WITHIN).map(move |(row, offset, line)| {
        let split_by = |delimiter: u8| {
            let mut cells = Vec::new();
            Splitter { text: row, delimiter, is_last: true }.row(0, &mut cells).ok()?;
            let name = |cell: &Span| String::from_utf8_lossy(cell.unescaped(row, &mut Vec::new())).trim().to_owned();
            let names: Vec<String> = cells.iter().map(name).collect();
            let is_padded = cells.iter().any(|cell| cell.raw(row).trim_ascii() != cell.raw(row));
            Some(HeaderLine { offset, line, delimiter, present: columns.among(&names), names, is_padded })
        };
        DELIMITERS.into_iter().filter(|delimiter| row.contains(delimiter)).filter_map(split_by).collect()
    })
}

/// The first line that names the most known columns, split in the way that finds them.
fn find_header(text: &[u8], columns: &Columns) -> Option<HeaderLine> {
    let mut best = None::<HeaderLine>;
    for of_one_line in possible_headers(text, columns) {
        for header in of_one_line {
            if best.as_ref().is_none_or(|best| header.present.count() > best.present.count()) {
                best = Some(header);
            }
        }
        if best.as_ref().is_some_and(|best| best.present.suggest_history()) {
            break;
        }
    }
    best
}

/// The header of a table whose names are all unknown: the first line that has a delimiter, split into the most cells.
pub(super) fn first_header(text: &[u8]) -> Option<HeaderLine> {
    let mut headers = possible_headers(text, Columns::USUAL)
        .filter_map(|of_one_line| of_one_line.into_iter().min_by_key(|header| std::cmp::Reverse(header.names.len())));
    headers.find(|header| !header.names[0].starts_with('#')).filter(|header| !header.names.concat().contains('\0'))
}

pub(super) fn recognises(start: &[u8], columns: &Columns) -> bool {
    find_header(start, columns).is_some_and(|header| header.present.suggest_history())
}

pub(super) fn read(window: &mut Window, options: TableOptions, budget: &Budget) -> Result<Contents, TableError> {
    let header = header_of(window, options.columns)?;
    let mut rows = Rows::with_header(&header.names, header.line, options, budget)?;
    if header.is_padded {
        rows.note_padding();
    }
    let (uses, mut buffer) = (rows.uses(), Vec::new());
    let call_position = uses.iter().find(|(_, used)| matches!(used, Use::Read(Column::Call | Column::Time)));
    let time_position = call_position.map(|&(position, _)| position);
    each_row(window, &header, |row| {
        if row.end.inner_lines > 0 {
            row.refuse_swallowed_rows(&header, time_position)?;
        }
        rows.begin_row(row.line);
        for &(position, used) in &uses {
            let cell = row.cells[position];
            match used {
                Use::Read(column) => {
                    rows.set_text(column, cell.unescaped(row.text, &mut buffer), cell.quoting != Quoting::Bare)?;
                }
                Use::Watch(number) => rows.watch(number, cell.raw(row.text).trim_ascii()),
                Use::Skip => {}
            }
        }
        rows.end_row()?;
        let last = row.cells.len() - 1;
        if !row.end.has_line_end
            && row.cells[last].quoting == Quoting::Bare
            && let Some(&(_, Use::Read(column))) = uses.iter().find(|&&(position, _)| position == last)
        {
            rows.note_unended(column, row.cells[last].raw(row.text))?;
        }
        Ok(())
    })?;
    rows.finish()
}

fn header_of(window: &Window, columns: &Columns) -> Result<HeaderLine, Malformed> {
    let header = find_header(window.bytes(), columns).filter(|header| !header.names.concat().contains('\0'));
    header.ok_or(Malformed::new(1, "a table needs a header in UTF-8, such as client,call,return,f,input,output"))
}

/// A row that has a cell for every name of the header.
pub(super) struct Row<'a> {
    pub text: &'a [u8],
    pub cells: &'a [Span],
    pub line: u32,
    pub end: RowEnd,
}

/// Calls `visit` with each row that has data. The window is at the start of the file.
#[inline]
pub(super) fn each_row(
    window: &mut Window,
    header: &HeaderLine,
    mut visit: impl FnMut(Row) -> Result<(), TableError>,
) -> Result<(), TableError> {
    window.consume(header.offset, header.line);
    let width = header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let mut cells = Vec::new();
    loop {
        let text = window.bytes();
        let splitter = Splitter { text, delimiter: header.delimiter, is_last: window.finished() };
        let (mut at, mut line) = (0, window.line);
        while at < text.len() {
            let end = match splitter.row(at, &mut cells) {
                Ok(end) => end,
                Err(NoRow::NeedsMore) => break,
                Err(NoRow::UnclosedQuote) => return Err(stray_quote(line, "is never closed")),
                Err(NoRow::TextAfterQuote) => return Err(stray_quote(line, "is closed in the middle of a cell")),
            };
            if has_data(text, &cells, header, width) {
                if cells.len() != header.names.len() {
                    fit_to_header(text, &mut cells, header.names.len(), width)
                        .map_err(|it| Malformed::new(line, it))?;
                }
                visit(Row { text, cells: &cells, line, end })?;
            }
            at = end.next;
            line += 1 + end.inner_lines;
        }
        if window.finished() {
            return Ok(());
        }
        window.consume(at, line);
        window.extend(0)?;
    }
}

fn stray_quote(line: u32, fate: &str) -> TableError {
    let cause = format!("a cell opens with a quote that {fate}; quote the whole cell, and double each quote inside it");
    Malformed::new(line, cause).into()
}

/// False for a blank row, a comment and the header, which the files of several clients repeat when they are joined.
#[inline]
fn has_data(text: &[u8], cells: &[Span], header: &HeaderLine, width: usize) -> bool {
    let is_name = |(name, cell): (&String, &Span)| {
        let cell = cell.raw(text);
        let cell = cell.strip_prefix(BYTE_ORDER_MARK).unwrap_or(cell).trim_ascii();
        cell == name.as_bytes() || (name.contains('"') && cell.contains(&b'"'))
    };
    let is_comment = cells.len() < width && cells[0].raw(text).starts_with(b"#");
    !is_comment && !cells.iter().all(|cell| is_blank(cell, text)) && !header.names.iter().zip(cells).all(is_name)
}

fn is_blank(cell: &Span, text: &[u8]) -> bool {
    cell.raw(text).trim_ascii().is_empty()
}

/// A row may lack the cells of the unnamed columns after the first `width`, and may have blank cells to spare.
#[cold]
fn fit_to_header(text: &[u8], cells: &mut Vec<Span>, columns: usize, width: usize) -> Result<(), String> {
    if cells.len() < width || !cells.iter().skip(columns).all(|cell| is_blank(cell, text)) {
        let hint = if cells.len() < width { "was it cut off?" } else { "quote a cell that holds the separator" };
        return Err(format!("the header has {width} cells and the row has {}; {hint}", cells.len()));
    }
    if cells.len() < columns {
        cells.resize(columns, Span::EMPTY);
    }
    Ok(())
}

impl Row<'_> {
    /// Two stray quotes make one cell of all the rows between them. Such a cell has a line that reads as a row.
    #[cold]
    pub fn refuse_swallowed_rows(&self, header: &HeaderLine, time_position: Option<usize>) -> Result<(), TableError> {
        let is_row = |line: &[u8]| {
            let cells: Vec<&[u8]> = line.split(|&byte| byte == header.delimiter).collect();
            let has_time = |position: usize| matches!(time::parse(cells[position]), Ok(Some(_)));
            cells.len() == header.names.len() && time_position.is_none_or(has_time)
        };
        let mut inner_lines = self.cells.iter().flat_map(|cell| cell.raw(self.text).split(|&it| it == b'\n').skip(1));
        if inner_lines.any(is_row) { Err(stray_quote(self.line, "runs over the next rows")) } else { Ok(()) }
    }
}
