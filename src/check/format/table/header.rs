//! What each column of one file is for.

use super::columns::{COLUMNS, Column, Columns, Present};
use super::error::TableError;
use crate::kernel::verdict::Malformed;

/// Names that say that a column cannot change a verdict. `Metadata` is what Porcupine shows in its drawings, and the
/// last two are what `convert` writes beside the positions.
const HARMLESS: [&str; 13] = [
    "line",
    "note",
    "notes",
    "comment",
    "comments",
    "remark",
    "remarks",
    "description",
    "host",
    "hostname",
    "metadata",
    "call_time",
    "return_time",
];
const HARMLESS_PREFIXES: [&str; 5] = ["latency", "duration", "elapsed", "unnamed: ", "__index_level_"];

/// Names of columns that only number the rows, unless a value repeats: then they may well be keys.
const SERIAL: [&str; 9] = ["id", "index", "row", "uuid", "op_id", "opid", "request_id", "requestid", "trace_id"];

/// No real table has this many columns, and each costs time in every row.
const MOST_COLUMNS: usize = 4096;

/// A message names at most this many of a file's columns.
const MOST_LISTED: usize = 30;

/// What is done with the cells of a column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Use {
    /// They are read.
    Read(Column),
    /// They mean nothing to us, so they must not vary. The number is the column's among the watched ones.
    Watch(u16),
    /// They cannot matter, or the user has said to leave them.
    #[default]
    Skip,
}

/// A column, or a field of a Go struct, that is not read.
#[derive(Clone, Debug)]
pub(super) struct Watched {
    pub name: String,
    /// Whether it may also be passed over if no value repeats.
    pub may_be_serial: bool,
}

impl Watched {
    /// `None` if the name says that it cannot matter.
    pub fn named(name: &str) -> Option<Watched> {
        let lower = name.to_ascii_lowercase();
        if HARMLESS.contains(&&*lower) || HARMLESS_PREFIXES.iter().any(|prefix| lower.starts_with(prefix)) {
            return None;
        }
        Some(Watched { name: name.to_owned(), may_be_serial: SERIAL.contains(&&*lower) })
    }
}

/// The columns of one file, in its order.
pub(super) struct Header<'a> {
    pub columns: &'a Columns,
    pub line: u32,
    pub names: Vec<String>,
    pub uses: Vec<Use>,
    pub watched: Vec<Watched>,
    /// The columns that are read.
    pub present: Present,
    pub is_of_events: bool,
}

impl<'a> Header<'a> {
    pub fn new(names: &[String], line: u32, columns: &'a Columns) -> Result<Header<'a>, Malformed> {
        let mut best_rank = [usize::MAX; COLUMNS];
        for name in names {
            let Some(meaning) = columns.meaning(name.as_bytes()) else { continue };
            let best = &mut best_rank[meaning.column as usize];
            if *best == meaning.rank {
                return Err(Malformed::new(line, format!("two columns are named {name:?}")));
            }
            *best = meaning.rank.min(*best);
        }
        let named = columns.among(names);
        let mut header = Header {
            columns,
            line,
            names: Vec::new(),
            uses: Vec::new(),
            watched: Vec::new(),
            present: Present::default(),
            is_of_events: named.is_of_events(),
        };
        let is_value_spare = named.has(Column::Input) && named.has(Column::Output);
        for name in names {
            let column = match columns.meaning(name.as_bytes()) {
                Some(meaning) if meaning.column == Column::Value && is_value_spare => None,
                Some(meaning) if meaning.rank == best_rank[meaning.column as usize] => Some(meaning.column),
                _ => None,
            };
            header.push(name, column)?;
        }
        Ok(header)
    }

    /// Adds a column that earlier rows did not have, as JSON allows.
    pub fn add(&mut self, name: &str) -> Result<Use, Malformed> {
        let column = self.columns.meaning(name.as_bytes()).map(|meaning| meaning.column);
        self.push(name, column.filter(|&column| !self.present.has(column)))
    }

    fn push(&mut self, name: &str, column: Option<Column>) -> Result<Use, Malformed> {
        if self.names.len() == MOST_COLUMNS {
            return Err(Malformed::new(self.line, format!("the table has more than {MOST_COLUMNS} columns")));
        }
        let is_index = name.is_empty() && self.names.is_empty();
        // An unnamed column needs a name by which the user can speak of it.
        let name = if name.is_empty() { format!("column{}", self.names.len() + 1) } else { name.to_owned() };
        let column = column.or_else(|| self.columns.meaning(name.as_bytes()).and_then(|it| self.if_renamed(it.column)));
        let used = match column.filter(|&column| self.has_use_for(column)) {
            Some(column) => {
                self.present.add(column);
                Use::Read(column)
            }
            None if is_index || self.columns.ignores(&name) => Use::Skip,
            None => match Watched::named(&name) {
                Some(watched) => {
                    self.watched.push(watched);
                    Use::Watch(self.watched.len() as u16 - 1)
                }
                None => Use::Skip,
            },
        };
        self.names.push(name);
        self.uses.push(used);
        Ok(used)
    }

    fn if_renamed(&self, column: Column) -> Option<Column> {
        (self.columns.renamed().contains_key(&column) && !self.present.has(column)).then_some(column)
    }

    fn has_use_for(&self, column: Column) -> bool {
        match column {
            Column::Kind | Column::Id | Column::Time => self.is_of_events,
            Column::Call | Column::Return => !self.is_of_events,
            _ => true,
        }
    }

    /// Whether one `value` column serves as both input and output.
    pub fn has_lone_value(&self) -> bool {
        !self.present.has_any(&[Column::Input, Column::Output])
    }

    /// The file's name for a column that is read.
    pub fn name_of(&self, column: Column) -> &str {
        let position = self.uses.iter().position(|&used| used == Use::Read(column));
        position.map_or(column.name(), |position| &self.names[position])
    }

    /// Fails unless the file has every column that a table needs, and every one that the user has named.
    pub fn require_columns(&self) -> Result<(), TableError> {
        for (column, name) in self.columns.renamed() {
            if !self.names.iter().any(|own| own.eq_ignore_ascii_case(name)) {
                let cause = format!("there is no column {name:?}, which was given for {column}; {}", self.listing());
                return Err(Malformed::new(self.line, cause).into());
            }
        }
        let mut needed = if self.is_of_events { vec![Column::Id] } else { vec![Column::Call, Column::Return] };
        // Porcupine's operations have their functions inside their inputs.
        if !self.is_of_events && !self.present.has(Column::Input) {
            needed.push(Column::F);
        }
        match needed.into_iter().find(|&column| !self.present.has(column)) {
            Some(missing) => Err(self.lacks(missing, self.line)),
            None => Ok(()),
        }
    }

    /// The error for a file that has no column for `missing`, which the row on `line` needs.
    pub fn lacks(&self, missing: Column, line: u32) -> TableError {
        let cause = format!("there is no column \"{missing}\"; {}", self.listing());
        let remedy = self.columns.advise_reading(missing, "NAME").when("with the name of the one that holds it");
        TableError::Unclear(Malformed::new(line, cause), vec![remedy])
    }

    pub fn listing(&self) -> String {
        let quoted: Vec<String> = self.names.iter().take(MOST_LISTED).map(|name| format!("{name:?}")).collect();
        format!("the file has {}", quoted.join(", "))
    }
}
