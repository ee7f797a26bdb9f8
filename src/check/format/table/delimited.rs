//! CSV and TSV.

use csv::{ByteRecord, ReaderBuilder};

use super::columns::{Columns, Present};
use super::{ReadError, TableOptions, TextRows};
use crate::kernel::budget::Budget;
use crate::kernel::history::History;
use crate::kernel::verdict::Malformed;

const DELIMITERS: [u8; 4] = [b',', b'\t', b';', b'|'];

/// A title or notes may stand above the header, within this many lines that are not blank.
const HEADER_WITHIN: usize = 10;

/// No header is longer. It keeps a log of long lines from being split in every way.
const LONGEST_HEADER: usize = 16 << 10;

struct Header {
    /// Where its line starts in the file.
    offset: usize,
    delimiter: u8,
    names: Vec<String>,
    present: Present,
}

fn reader(text: &[u8], delimiter: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

/// The first line that names the most known columns, split in the way that finds them.
fn find_header(text: &[u8], columns: &Columns) -> Option<Header> {
    let (mut best, mut offset, mut tried) = (None::<Header>, 0, 0);
    for line in text.split(|&byte| byte == b'\n' || byte == b'\r') {
        tried += usize::from(line.iter().any(|byte| !byte.is_ascii_whitespace() && !DELIMITERS.contains(byte)));
        if tried > HEADER_WITHIN || line.len() > LONGEST_HEADER {
            break;
        }
        for delimiter in DELIMITERS.into_iter().filter(|delimiter| line.contains(delimiter)) {
            let Some(Ok(record)) = reader(line, delimiter).into_byte_records().next() else { continue };
            let names: Vec<String> = record.iter().map(|name| String::from_utf8_lossy(name).trim().into()).collect();
            let present = columns.among(&names);
            if best.as_ref().is_none_or(|best| present.count() > best.present.count()) {
                best = Some(Header { offset, delimiter, names, present });
            }
        }
        if best.as_ref().is_some_and(|best| best.present.suggest_history()) {
            break;
        }
        offset += line.len() + 1;
    }
    best
}

pub(super) fn recognises(start: &[u8], columns: &Columns) -> bool {
    find_header(start, columns).is_some_and(|header| header.present.suggest_history())
}

pub(super) fn read(text: &[u8], options: TableOptions, budget: &Budget) -> Result<History, ReadError> {
    let no_header = "a table needs a header in UTF-8, such as client,call,return,f,input,output";
    let header = find_header(text, options.columns).filter(|header| !header.names.concat().contains('\0'));
    let header = header.ok_or(Malformed::new(1, no_header))?;
    let mut lines = Lines { text, offset: 0, line: 1 };
    let mut rows = TextRows::new(&header.names, lines.at(header.offset), options, budget)?;
    let width = header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let (mut records, mut record) = (reader(&text[header.offset..], header.delimiter), ByteRecord::new());
    while records.read_byte_record(&mut record).map_err(|error| Malformed::new(lines.line, error.to_string()))? {
        let line = lines.at(header.offset + record.position().map_or(0, |position| position.byte() as usize));
        let is_blank = |cell: &[u8]| cell.trim_ascii().is_empty();
        // The files of several clients, put end to end, repeat the header.
        let is_header = header.names.iter().zip(&record).all(|(name, cell)| {
            cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell).trim_ascii() == name.as_bytes()
        });
        let is_comment = record.len() < width && record[0].starts_with(b"#");
        if is_header || is_comment || record.iter().all(is_blank) {
            continue;
        }
        if record.len() < width || !record.iter().skip(header.names.len()).all(is_blank) {
            let hint = if record.len() < width { "was it cut off?" } else { "quote a cell that holds the separator" };
            let cause = format!("the row has {} cells and the header has {width}; {hint}", record.len());
            return Err(Malformed::new(line, cause).into());
        }
        rows.add(line, |position| &record[position])?;
    }
    rows.finish()
}

/// Counts lines, since the parser puts a record's position before the line ends that it skipped.
struct Lines<'a> {
    text: &'a [u8],
    offset: usize,
    line: u32,
}

impl Lines<'_> {
    /// The line of the first text at or after `offset`, which is no less than at the last call.
    fn at(&mut self, offset: usize) -> u32 {
        let start = offset + self.text[offset..].iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count();
        for end in memchr::memchr2_iter(b'\n', b'\r', &self.text[self.offset..start]) {
            self.line += u32::from(!self.text[self.offset + end..].starts_with(b"\r\n"));
        }
        self.offset = start;
        self.line
    }
}
