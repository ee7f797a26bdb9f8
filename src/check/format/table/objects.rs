//! Tables in JSON: an array of objects, or objects one after another.

use foldhash::HashMap;

use super::columns::{COLUMNS, Column, Columns, Meaning, Present};
use super::rows::{Row, Rows};
use super::{ReadError, TableOptions};
use crate::kernel::budget::Budget;
use crate::kernel::events::EventType;
use crate::kernel::history::History;
use crate::kernel::text::layout::Layout;
use crate::kernel::text::scan::{Scanner, Stop};
use crate::kernel::value::Values;
use crate::kernel::verdict::Malformed;

/// Goes by the fields of the first object.
pub(super) fn recognises(start: &[u8], columns: &Columns) -> bool {
    let mut values = Values::default();
    let mut scanner = Scanner::<true>::new(start, 1, &mut values);
    scanner.at += usize::from(scanner.space() == Ok(b'['));
    let (mut present, mut is_foreign) = (Present::default(), false);
    // The object may be cut short by the end of `start`, and what was seen of it still counts.
    let _ = scanner.fields(|scanner, name| {
        let opener = scanner.space()?;
        let at = scanner.at;
        is_foreign = match name {
            b"type" => EventType::named(scanner.name()?).is_some(),
            b"kind" => opener == b'{',
            b"histsweep" | b"operations" | b"transactions" => true,
            _ => false,
        };
        scanner.at = at;
        if let Some(meaning) = columns.meaning(name) {
            present.add(meaning.column);
        }
        if is_foreign { Err(Stop::Unexpected) } else { scanner.skip() }
    });
    // Jepsen's events have a process and a function too, so a table must show more.
    let shows_more = [Column::Call, Column::Input, Column::Kind].into_iter().any(|column| present.has(column));
    !is_foreign && present.suggest_history() && shows_more
}

pub(super) fn read(text: &[u8], options: TableOptions, budget: &Budget) -> Result<History, ReadError> {
    let mut reader = Reader { text, at: 0, line: 1, layout: Layout::default(), names: Names::new(options.columns) };
    let mut rows = Rows::new(options.verbatim, budget);
    let mut first_fault = None;
    // Whether an array is open, and has had no item yet.
    let mut open_array = None;
    let mut last_line = 0;
    while let Some(mut row) = reader.next(&mut open_array, rows.values())? {
        // Go writes a whole array on one line. Each row is then cited by its number.
        row.line = row.line.max(last_line + 1);
        last_line = row.line;
        match rows.add(&row) {
            Err(ReadError::Malformed(fault)) => first_fault = first_fault.or(Some(fault)),
            result => result?,
        }
    }
    // A row may leave out its empty fields, so only the whole file shows that a column is missing.
    if !reader.names.all.is_empty() {
        options.columns.require(&reader.names.all).map_err(|cause| Malformed::new(1, cause))?;
    }
    match first_fault {
        Some(fault) => Err(fault.into()),
        None => rows.finish(&reader.names.all),
    }
}

struct Reader<'a> {
    text: &'a [u8],
    at: usize,
    line: u32,
    layout: Layout<Option<Meaning>>,
    names: Names<'a>,
}

impl<'a> Reader<'a> {
    fn next(&mut self, open_array: &mut Option<bool>, values: &mut Values) -> Result<Option<Row<'a>>, Malformed> {
        let mut scanner = Scanner::<true>::new(self.text, self.line, values);
        (scanner.at, scanner.whole_floats) = (self.at, true);
        let row = match to_next_object(&mut scanner, open_array) {
            Ok(true) => row(self.text, &mut scanner, &mut self.layout, &mut self.names).map(Some),
            other => other.map(|_| None),
        };
        (self.at, self.line) = (scanner.at, scanner.line);
        row.map_err(|stop| scanner.malformed(stop))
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

fn row<'a>(
    text: &'a [u8],
    scanner: &mut Scanner<true>,
    layout: &mut Layout<Option<Meaning>>,
    names: &mut Names,
) -> Result<Row<'a>, Stop> {
    let (mut row, mut ranks, mut nth) = (Row::new(scanner.line), [usize::MAX; COLUMNS], 0);
    scanner.open_map()?;
    while let Some(meaning) = layout.field(scanner, nth, |name| names.meaning(name))? {
        nth += 1;
        let Some(Meaning { column, rank }) = meaning.filter(|found| found.rank <= ranks[found.column as usize]) else {
            scanner.skip()?;
            continue;
        };
        if std::mem::replace(&mut ranks[column as usize], rank) == rank {
            return Err(Stop::RepeatedKey);
        }
        if column.is_time() {
            let quote = usize::from(scanner.space()? == b'"');
            let start = scanner.at;
            scanner.skip()?;
            row.set_time(column, &text[start + quote..scanner.at - quote]);
        } else {
            row.set(column, scanner.value()?);
        }
    }
    Ok(row)
}

/// The names of fields that have been met.
struct Names<'a> {
    columns: &'a Columns,
    /// Those of `all`, as they were spelled.
    meanings: HashMap<Vec<u8>, Option<Meaning>>,
    all: Vec<String>,
}

/// Names that mean nothing are kept for a message only, so a few will do.
const MOST_NAMES: usize = 64;

impl<'a> Names<'a> {
    fn new(columns: &'a Columns) -> Self {
        Names { columns, meanings: HashMap::default(), all: Vec::new() }
    }

    fn meaning(&mut self, spelling: &[u8]) -> Option<Meaning> {
        if let Some(&meaning) = self.meanings.get(spelling) {
            return meaning;
        }
        let meaning = self.columns.meaning(spelling);
        if meaning.is_some() || self.meanings.len() < MOST_NAMES {
            self.meanings.insert(spelling.to_vec(), meaning);
            let name = String::from_utf8_lossy(spelling).trim().to_owned();
            if !self.all.iter().any(|known| known.eq_ignore_ascii_case(&name)) {
                self.all.push(name);
            }
        }
        meaning
    }
}
