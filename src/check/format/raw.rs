//! The records of a file whose fields mean nothing to us, for an adapter to make operations of.
//!
//! They come in blocks that can be adapted apart, each record as the text of one JSON object or EDN map.

use std::io::Read;

use super::table::{self, TableError};
use super::{Format, ReadError, open_text};
use crate::kernel::budget::Budget;
use crate::kernel::text::scan::{Scanner, Stop};
use crate::kernel::text::window::Window;
use crate::kernel::value::Values;
use crate::kernel::verdict::Malformed;

/// Some records in a row.
#[derive(Debug, Default)]
pub struct Block {
    /// Holds the records.
    pub text: Vec<u8>,
    /// Whether they are EDN, and not JSON.
    pub is_edn: bool,
    /// Where each begins in `text`, and the line to cite for it.
    pub records: Vec<(usize, u32)>,
}

/// Takes each block of a file in turn.
pub type Sink<'a> = &'a mut dyn FnMut(Block) -> Result<(), TableError>;

/// Makes blocks of the rows of a table.
pub struct RowWriter<'a> {
    /// Each column's name as JSON, with what stands between it and the value before.
    labels: Vec<String>,
    block: Block,
    sink: Sink<'a>,
}

/// A block is about a millisecond of an adapter's work.
const BLOCK_BYTES: usize = 64 << 10;

impl<'a> RowWriter<'a> {
    /// Begins a table with columns of these `names`.
    pub fn new(names: &[String], sink: Sink<'a>) -> RowWriter<'a> {
        let label = |(position, name): (usize, &String)| {
            let name = if name.is_empty() { format!("column{}", position + 1) } else { name.clone() };
            format!("{}{}:", if position == 0 { "" } else { "," }, serde_json::Value::from(name))
        };
        RowWriter { labels: names.iter().enumerate().map(label).collect(), block: Block::default(), sink }
    }

    /// Adds the row on `line`. `write_cell` adds the JSON of the cell at a position, or gives the cause why it cannot.
    pub fn row(
        &mut self,
        line: u32,
        mut write_cell: impl FnMut(usize, &mut Vec<u8>) -> Result<(), String>,
    ) -> Result<(), TableError> {
        let Block { text, records, .. } = &mut self.block;
        records.push((text.len(), line));
        text.push(b'{');
        for (position, label) in self.labels.iter().enumerate() {
            text.extend_from_slice(label.as_bytes());
            let name = label.trim_matches([',', ':']);
            write_cell(position, text)
                .map_err(|cause| Malformed::new(line, format!("in the column {name}, {cause}")))?;
        }
        text.push(b'}');
        if text.len() >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Hands on the rows so far.
    pub fn flush(&mut self) -> Result<(), TableError> {
        (self.sink)(std::mem::take(&mut self.block))
    }
}

/// Hands the records of a text file to `sink`. Returns its last line if that may have been cut short unnoticed.
pub fn read(
    input: &mut dyn Read,
    name: &str,
    format: Option<Format>,
    budget: &Budget,
    sink: Sink,
) -> Result<Option<u32>, TableError> {
    let mut window = open_text(input, budget)?;
    while window.bytes().trim_ascii_start().is_empty() && !window.finished() {
        window.extend(0)?;
    }
    let start = window.bytes().trim_ascii_start();
    let first_key = start.iter().find(|byte| !byte.is_ascii_whitespace() && !b"[({".contains(byte));
    match (start.first(), format) {
        (None, _) => Ok(()),
        (_, Some(Format::JepsenEdn)) => maps::<false>(&mut window, sink),
        (_, None) if name.ends_with(".edn") => maps::<false>(&mut window, sink),
        (Some(b'{' | b'[' | b'('), None) if matches!(first_key, Some(b':' | b'#')) => maps::<false>(&mut window, sink),
        (Some(b'{' | b'['), _) | (_, Some(Format::JepsenJson)) => maps::<true>(&mut window, sink),
        (_, None) if [".json", ".jsonl", ".ndjson"].iter().any(|it| name.ends_with(it)) => {
            maps::<true>(&mut window, sink)
        }
        (_, None) if name.ends_with(".log") || name.ends_with(".txt") => Err(ReadError::Unrecognised.into()),
        _ => return table::raw_rows(&mut window, sink),
    }
    .map(|()| None)
}

/// The list that the maps stand in.
#[derive(Clone, Copy)]
struct OpenList {
    close: u8,
    is_empty: bool,
}

/// Reads maps that follow one another, or stand in lists.
fn maps<const JSON: bool>(window: &mut Window, sink: Sink) -> Result<(), TableError> {
    let (mut values, mut list, mut last_line) = (Values::default(), None, 0);
    loop {
        let mut scanner = Scanner::<JSON>::new(window.bytes(), window.line, &mut values);
        let (mut records, mut consumed, mut line) = (Vec::new(), 0, window.line);
        loop {
            let mut list_after = list;
            match skip_map(&mut scanner, &mut list_after) {
                Ok(Some((start, start_line))) => {
                    // Where a whole list stands on one line, each record is cited by its number.
                    last_line = start_line.max(last_line + 1);
                    records.push((start, last_line));
                    (consumed, line, list) = (scanner.at, scanner.line, list_after);
                }
                Ok(None) => break,
                // A token that the window's edge cuts can look like any error.
                Err(_) if !window.finished() && scanner.at + 16 >= scanner.bytes.len() => break,
                Err(Stop::NotAMap) => {
                    let cause = "a record must be a JSON object or an EDN map; leave other lines out of the file";
                    return Err(Malformed::new(scanner.line, cause).into());
                }
                Err(stop) => {
                    return Err(scanner.malformed(if scanner.at_end() { Stop::Truncated } else { stop }).into());
                }
            }
        }
        sink(Block { text: window.bytes()[..consumed].to_vec(), is_edn: !JSON, records })?;
        if window.finished() {
            return Ok(());
        }
        window.consume(consumed, line);
        window.extend(0)?;
    }
}

/// Steps over the next map, if there is one, and returns where it began and on which line.
fn skip_map<const JSON: bool>(
    scanner: &mut Scanner<JSON>,
    list: &mut Option<OpenList>,
) -> Result<Option<(usize, u32)>, Stop> {
    loop {
        if let Some(open) = list.take()
            && scanner.more(open.close, open.is_empty)?
        {
            *list = Some(OpenList { is_empty: false, ..open });
            break;
        }
        scanner.space()?;
        match scanner.open_list() {
            Some(close) => *list = Some(OpenList { close, is_empty: true }),
            None if scanner.at_end() => return Ok(None),
            None => break,
        }
    }
    // The tag of a Clojure record.
    if !JSON && scanner.peek() == b'#' && scanner.byte(1).is_ascii_alphabetic() {
        scanner.token();
        scanner.space()?;
    }
    let start = (scanner.at, scanner.line);
    if scanner.peek() != b'{' && !scanner.at_end() {
        return Err(Stop::NotAMap);
    }
    scanner.skip().map(|()| Some(start))
}
