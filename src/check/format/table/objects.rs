//! Tables in JSON: an array of objects, or objects one after another.

use foldhash::HashMap;

use super::columns::{Column, Columns, Present};
use super::header::Use;
use super::{Contents, Rows, TableError, TableOptions, floats};
use crate::kernel::budget::Budget;
use crate::kernel::events::EventType;
use crate::kernel::text::ReadError;
use crate::kernel::text::layout::Layout;
use crate::kernel::text::scan::{Scanner, Stop};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

/// Goes by the fields of the first object.
pub(super) fn recognises(start: &[u8], columns: &Columns) -> bool {
    let mut values = Values::default();
    let mut scanner = Scanner::<true>::new(start, 1, &mut values);
    scanner.at += usize::from(scanner.space() == Ok(b'['));
    let (mut present, mut is_other_format, mut has_event_type) = (Present::default(), false, false);
    // The object may be cut short by the end of `start`, and what was seen of it still counts.
    let _ = scanner.fields(|scanner, name| {
        let opener = scanner.space()?;
        let at = scanner.at;
        is_other_format = match name {
            b"type" => {
                let kind = EventType::named(scanner.name()?);
                has_event_type = kind.is_some();
                kind == Some(EventType::Invoke)
            }
            b"kind" => opener == b'{',
            b"histsweep" | b"operations" | b"transactions" => true,
            _ => false,
        };
        scanner.at = at;
        if let Some(meaning) = columns.meaning(name) {
            present.add(meaning.column);
        }
        if is_other_format { Err(Stop::Unexpected) } else { scanner.skip() }
    });
    // Jepsen's events have a process, a function and a type too, so a table must show more.
    let shows_more = match has_event_type {
        true => present.has(Column::Call),
        false => present.has_any(&[Column::Call, Column::Return, Column::Input, Column::Output, Column::Kind]),
    };
    // Its column of functions may have a name of its own, and the reader then says so.
    let has_intervals = [Column::Client, Column::Call, Column::Return].iter().all(|&column| present.has(column));
    !is_other_format && (has_intervals || (present.suggest_history() && shows_more))
}

/// Who wrote the objects.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    User,
    /// It tags sets and maps, and puts all the rows of one record on that record's line.
    Adapter,
}

pub(crate) fn read(
    text: &[u8],
    writer: Writer,
    options: TableOptions,
    budget: &Budget,
) -> Result<Contents, TableError> {
    let mut rows = Rows::with_first_names(&first_names(text), 1, options, budget)?;
    let mut reader = Reader {
        text,
        at: 0,
        line: 1,
        is_tagged: writer == Writer::Adapter,
        open_array: None,
        layout: Layout::default(),
        uses: HashMap::default(),
        fields: Vec::new(),
    };
    let (mut first_fault, mut last_line) = (None, 0);
    while let Some(line) = reader.next_object(&mut rows)? {
        // Go writes a whole array on one line. Each row is then cited by its number.
        last_line = if writer == Writer::Adapter { line } else { line.max(last_line + 1) };
        match add_row(&mut rows, last_line, &reader.fields) {
            Err(TableError::Read(ReadError::Malformed(fault))) => first_fault = first_fault.or(Some(fault)),
            result => result?,
        }
    }
    if let Some(fault) = first_fault {
        // A row may leave out its empty fields, so only the whole file shows that the true cause is a missing column.
        rows.require_columns()?;
        return Err(fault.into());
    }
    rows.finish()
}

/// The names of the first object's fields. If it is malformed, reading it again will say how.
fn first_names(text: &[u8]) -> Vec<String> {
    let (mut names, mut values) = (Vec::new(), Values::default());
    let mut scanner = Scanner::<true>::new(text, 1, &mut values);
    if to_next_object(&mut scanner, &mut None) == Ok(true) {
        let _ = scanner.fields(|scanner, name| {
            names.push(String::from_utf8_lossy(name).trim().to_owned());
            scanner.skip()
        });
    }
    names
}

/// A field of the object that was read last.
struct Field<'a> {
    used: Use,
    /// Its value as the file spells it.
    json: &'a [u8],
    /// Its value, if the column is read and holds no time.
    value: Value,
}

fn add_row(rows: &mut Rows, line: u32, fields: &[Field]) -> Result<(), TableError> {
    rows.begin_row(line);
    for &Field { used, json, value } in fields {
        match used {
            Use::Read(column) if column.is_time() => {
                let unquoted = json.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
                rows.set_time_text(column, unquoted.unwrap_or(json))?;
            }
            Use::Read(_) if json == b"NaN" => {}
            Use::Read(column) => {
                if value.as_small().is_none() {
                    floats::refuse_rounded(json).map_err(|cause| rows.bad_cell(column, &cause))?;
                }
                rows.set(column, value);
            }
            Use::Watch(number) if json != b"null" => rows.watch(number, json),
            Use::Watch(_) | Use::Skip => {}
        }
    }
    rows.end_row()
}

struct Reader<'a> {
    text: &'a [u8],
    at: usize,
    line: u32,
    /// Whether sets and maps are tagged, as in our own files.
    is_tagged: bool,
    /// Whether an array is open, and has had no item yet.
    open_array: Option<bool>,
    layout: Layout<Option<Use>>,
    /// The use of each name, as the file spells it.
    uses: HashMap<Vec<u8>, Use>,
    fields: Vec<Field<'a>>,
}

/// How far one attempt to read an object came.
enum Scanned {
    /// It is in [`Reader::fields`], and began on this line.
    Object(u32),
    /// It has a field that no earlier object had.
    NewName(Vec<u8>),
    End,
}

impl<'a> Reader<'a> {
    /// Reads the next object into `fields`, and returns its line.
    fn next_object(&mut self, rows: &mut Rows) -> Result<Option<u32>, Malformed> {
        loop {
            let mut scanner = Scanner::<true>::new(self.text, self.line, rows.values());
            scanner.at = self.at;
            scanner.whole_floats = true;
            scanner.tagged = self.is_tagged;
            let mut open_array = self.open_array;
            match self.scan(&mut scanner, &mut open_array).map_err(|stop| scanner.malformed(stop))? {
                Scanned::Object(line) => {
                    (self.at, self.line, self.open_array) = (scanner.at, scanner.line, open_array);
                    return Ok(Some(line));
                }
                Scanned::NewName(name) => {
                    let used = rows.use_of(String::from_utf8_lossy(&name).trim())?;
                    self.uses.insert(name, used);
                    self.layout = Layout::default();
                }
                Scanned::End => return Ok(None),
            }
        }
    }

    fn scan(&mut self, scanner: &mut Scanner<true>, open_array: &mut Option<bool>) -> Result<Scanned, Stop> {
        if !to_next_object(scanner, open_array)? {
            return Ok(Scanned::End);
        }
        let (line, mut seen, mut new_name) = (scanner.line, Present::default(), Vec::new());
        scanner.open_map()?;
        self.fields.clear();
        loop {
            let use_of = |name: &[u8]| {
                let used = self.uses.get(name).copied();
                if used.is_none() {
                    new_name = name.to_vec();
                }
                used
            };
            let used = match self.layout.field(scanner, self.fields.len(), use_of)? {
                Some(Some(used)) => used,
                Some(None) => return Ok(Scanned::NewName(new_name)),
                None => return Ok(Scanned::Object(line)),
            };
            scanner.space()?;
            let (start, mut value) = (scanner.at, Value::ABSENT);
            match used {
                Use::Read(column) if seen.has(column) => return Err(Stop::RepeatedKey),
                Use::Read(column) if !column.is_time() => value = scanner.value()?,
                _ => scanner.skip()?,
            }
            if let Use::Read(column) = used {
                seen.add(column);
            }
            self.fields.push(Field { used, json: &self.text[start..scanner.at], value });
        }
    }
}

/// Steps over brackets and commas, and says whether an object follows.
fn to_next_object(scanner: &mut Scanner<true>, open_array: &mut Option<bool>) -> Result<bool, Stop> {
    loop {
        if let Some(is_first) = open_array.take()
            && scanner.more(b']', is_first)?
        {
            *open_array = Some(false);
            return Ok(true);
        }
        if scanner.space()? != b'[' {
            return Ok(!scanner.at_end());
        }
        scanner.at += 1;
        *open_array = Some(true);
    }
}
