//! What the columns of a table mean, by their names.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::kernel::names::named_enum;

named_enum! {
    /// A column that means something.
    pub enum Column {
        Call = "call",
        Return = "return",
        Status = "status",
        F = "f",
        Key = "key",
        Input = "input",
        Output = "output",
        Value = "value",
        Client = "client",
        Node = "node",
        Final = "final",
        Untimed = "untimed",
        Kind = "kind",
        Id = "id",
        Time = "time",
    }
}

pub(super) const COLUMNS: usize = Column::ALL.len();

/// Other names that need no mapping. Where a file has two names for a column, the earlier one here counts.
const ALIASES: [(&str, Column); 7] = [
    ("start", Column::Call),
    ("end", Column::Return),
    ("op", Column::F),
    ("client_id", Column::Client),
    ("ClientId", Column::Client),
    ("process", Column::Client),
    ("time_ns", Column::Time),
];

/// The names that a file gives to columns, in place of the usual ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Columns(BTreeMap<Column, String>);

/// What a name stands for. Of two names for one column, that of the lower rank counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Meaning {
    pub column: Column,
    pub rank: usize,
}

impl Columns {
    /// No names but the usual ones.
    pub const USUAL: &Columns = &Columns(BTreeMap::new());

    /// Whether no column is renamed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Says that the file calls `column` by `name`.
    pub fn rename(&mut self, column: &str, name: &str) -> Result<(), String> {
        let column = match Columns::USUAL.meaning(column.as_bytes()) {
            Some(meaning) => meaning.column,
            None => column.parse().map_err(|unknown| format!("the column {unknown}"))?,
        };
        let name = name.trim();
        if self.0.values().any(|taken| taken.eq_ignore_ascii_case(name)) {
            return Err(format!("{name:?} is given for two columns"));
        }
        match self.0.insert(column, name.to_owned()) {
            Some(_) => Err(format!("the column {column} is given twice")),
            None => Ok(()),
        }
    }

    pub(super) fn meaning(&self, name: &[u8]) -> Option<Meaning> {
        let name = name.trim_ascii();
        let is = |known: &str| known.as_bytes().eq_ignore_ascii_case(name);
        if let Some((&column, _)) = self.0.iter().find(|(_, given)| is(given)) {
            return Some(Meaning { column, rank: 0 });
        }
        let usual = Column::ALL.iter().map(|&column| (column.name(), column)).chain(ALIASES);
        let (rank, (_, column)) = usual.enumerate().find(|(_, (known, _))| is(known))?;
        (!self.0.contains_key(&column)).then_some(Meaning { column, rank })
    }

    /// The columns that `names` stand for.
    pub(super) fn among(&self, names: &[impl AsRef<[u8]>]) -> Present {
        let mut present = Present::default();
        for meaning in names.iter().filter_map(|name| self.meaning(name.as_ref())) {
            present.add(meaning.column);
        }
        present
    }

    /// Fails, with the names that the file does have, unless they make a table.
    pub(super) fn require(&self, names: &[String]) -> Result<(), String> {
        let present = self.among(names);
        let mut needed: Vec<Column> = self.0.keys().copied().collect();
        if present.is_of_events() {
            needed.push(Column::Id);
        } else {
            needed.extend([Column::Call, Column::Return]);
        }
        if !present.has(Column::Input) && !present.is_of_events() {
            needed.push(Column::F);
        }
        let Some(&missing) = needed.iter().find(|&&column| !present.has(column)) else { return Ok(()) };
        Err(match self.0.get(&missing) {
            Some(name) => format!("there is no column {name:?}, which was given for {missing}; {}", listing(names)),
            None => lack(missing, names),
        })
    }
}

/// What to say of a file that has columns of these `names`, and none for `missing`.
pub(super) fn lack(missing: Column, names: &[String]) -> String {
    format!("there is no column \"{missing}\"; {}; map one to it, as in columns {missing}=NAME", listing(names))
}

fn listing(names: &[String]) -> String {
    let quoted: Vec<String> = names.iter().take(MOST_LISTED).map(|name| format!("{name:?}")).collect();
    format!("the file has {}", quoted.join(", "))
}

/// A message names at most this many of a file's columns.
const MOST_LISTED: usize = 30;

impl FromStr for Columns {
    type Err = String;

    fn from_str(text: &str) -> Result<Columns, String> {
        let mut columns = Columns::default();
        for pair in text.split(',') {
            let (column, name) = pair.split_once('=').ok_or("give pairs, such as call=t0,return=t1")?;
            columns.rename(column, name)?;
        }
        Ok(columns)
    }
}

impl fmt::Display for Columns {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let pairs: Vec<String> = self.0.iter().map(|(column, name)| format!("{column}={name}")).collect();
        out.write_str(&pairs.join(","))
    }
}

/// A set of columns.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Present(u32);

impl Present {
    pub fn add(&mut self, column: Column) {
        self.0 |= 1 << column as u32;
    }

    pub fn has(self, column: Column) -> bool {
        self.0 & 1 << column as u32 != 0
    }

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }

    /// Whether a row is a call or a return, and not a whole operation.
    pub fn is_of_events(self) -> bool {
        self.has(Column::Kind) && !self.has(Column::Call)
    }

    /// Whether these look like the columns of a history, though one that is needed may be missing.
    pub fn suggest_history(self) -> bool {
        let says_what = self.has(Column::F) || self.has(Column::Input);
        let pairs_events = self.has(Column::Kind) && self.has(Column::Id) && self.has(Column::Client);
        let says_when_or_who = self.has(Column::Call) || self.has(Column::Client) || self.has(Column::Kind);
        (says_what && says_when_or_who && self.count() >= 3) || pairs_events
    }
}

impl Column {
    pub(super) fn is_time(self) -> bool {
        matches!(self, Column::Call | Column::Return | Column::Time)
    }
}
