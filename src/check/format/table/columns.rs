//! The names of a table's columns: the usual ones, and those that the user gives.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::kernel::names::named_enum;
use crate::kernel::verdict::{Remedy, Setting};

named_enum! {
    /// A column that means something. The cells of a row are read in this order.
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
        History = "history",
        Txn = "txn",
    }
}

pub(super) const COLUMNS: usize = Column::ALL.len();

/// Other names that need no mapping. Where a file has two names for a column, the earlier one here is read.
const ALIASES: [(&str, Column); 15] = [
    ("start", Column::Call),
    ("end", Column::Return),
    ("op", Column::F),
    ("client_id", Column::Client),
    ("ClientId", Column::Client),
    ("process", Column::Client),
    ("time_ns", Column::Time),
    ("val", Column::Value),
    ("arg", Column::Input),
    ("result", Column::Output),
    ("ret", Column::Output),
    ("outcome", Column::Status),
    ("type", Column::Status),
    ("seed", Column::History),
    ("txn_id", Column::Txn),
];

/// What stands in place of a column in `ignore=NAME`.
const IGNORE: &str = "ignore";

/// What the user says about a file's columns: which to read as what, and which to leave.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Columns {
    renamed: BTreeMap<Column, String>,
    ignored: Vec<String>,
}

/// What a name stands for. Of two names for one column, that of the lower rank is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Meaning {
    pub column: Column,
    pub rank: usize,
}

impl Columns {
    /// No names but the usual ones.
    pub const USUAL: &Columns = &Columns { renamed: BTreeMap::new(), ignored: Vec::new() };

    /// Whether the user has said nothing.
    pub fn is_empty(&self) -> bool {
        self.renamed.is_empty() && self.ignored.is_empty()
    }

    /// Says that the file calls `column` by `name`. The column `ignore` can be given any number of names.
    pub fn rename(&mut self, column: &str, name: &str) -> Result<(), String> {
        let name = name.trim();
        if self.renamed.values().chain(&self.ignored).any(|taken| taken.eq_ignore_ascii_case(name)) {
            return Err(format!("{name:?} is given twice"));
        }
        if column.trim().eq_ignore_ascii_case(IGNORE) {
            self.ignored.push(name.to_owned());
            return Ok(());
        }
        let column = match Columns::USUAL.meaning(column.as_bytes()) {
            Some(meaning) => meaning.column,
            None => column.parse().map_err(|unknown| format!("the column {unknown}, {IGNORE}"))?,
        };
        match self.renamed.insert(column, name.to_owned()) {
            Some(_) => Err(format!("the column {column} is given twice")),
            None => Ok(()),
        }
    }

    pub(super) fn ignores(&self, name: &str) -> bool {
        self.ignored.iter().any(|ignored| ignored.eq_ignore_ascii_case(name))
    }

    /// The columns that the user has named, each with the file's name for it.
    pub(super) fn renamed(&self) -> &BTreeMap<Column, String> {
        &self.renamed
    }

    pub(super) fn meaning(&self, name: &[u8]) -> Option<Meaning> {
        let name = name.trim_ascii();
        let is = |known: &str| known.as_bytes().eq_ignore_ascii_case(name);
        if self.ignored.iter().any(|ignored| is(ignored)) {
            return None;
        }
        if let Some((&column, _)) = self.renamed.iter().find(|(_, given)| is(given)) {
            return Some(Meaning { column, rank: 0 });
        }
        let usual = Column::ALL.iter().map(|&column| (column.name(), column)).chain(ALIASES);
        let (rank, (_, column)) = usual.enumerate().find(|(_, (known, _))| is(known))?;
        (!self.renamed.contains_key(&column)).then_some(Meaning { column, rank })
    }

    /// The columns that `names` stand for.
    pub(super) fn among(&self, names: &[impl AsRef<[u8]>]) -> Present {
        let mut present = Present::default();
        for meaning in names.iter().filter_map(|name| self.meaning(name.as_ref())) {
            present.add(meaning.column);
        }
        present
    }

    /// Whether columns of these names look like a history's, though one that is needed may be missing.
    pub fn suggest_history(&self, names: &[String]) -> bool {
        self.among(names).suggest_history()
    }

    /// Whether one of these names is that of a column of arguments or results.
    pub fn include_values(&self, names: &[String]) -> bool {
        self.among(names).has_any(&[Column::Input, Column::Output, Column::Value])
    }

    /// The advice to read the file's column `name` as `column`, with all that the user has said already.
    pub(super) fn advise_reading(&self, column: Column, name: &str) -> Remedy {
        let mut columns = self.clone();
        columns.renamed.insert(column, name.to_owned());
        Remedy::set(Setting::Columns, columns)
    }

    /// The advice to leave the file's columns `names`, with all that the user has said already.
    pub(super) fn advise_ignoring<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Remedy {
        let mut columns = self.clone();
        columns.ignored.extend(names.into_iter().map(str::to_owned));
        Remedy::set(Setting::Columns, columns)
    }
}

impl FromStr for Columns {
    type Err = String;

    /// A comma that is part of a name is written twice.
    fn from_str(text: &str) -> Result<Columns, String> {
        let mut columns = Columns::default();
        for pair in text.replace(",,", "\0").split(',') {
            let (column, name) = pair.split_once('=').ok_or("give pairs, such as call=t0,return=t1,ignore=tag")?;
            columns.rename(column, &name.replace('\0', ","))?;
        }
        Ok(columns)
    }
}

impl fmt::Display for Columns {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let renamed = self.renamed.iter().map(|(column, name)| (column.name(), name));
        let all = renamed.chain(self.ignored.iter().map(|name| (IGNORE, name)));
        let pairs: Vec<String> = all.map(|(column, name)| format!("{column}={}", name.replace(',', ",,"))).collect();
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

    pub fn has_any(self, columns: &[Column]) -> bool {
        columns.iter().any(|&column| self.has(column))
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
        let says_what = self.has_any(&[Column::F, Column::Input]);
        let says_when_or_who = self.has_any(&[Column::Call, Column::Client, Column::Kind]);
        // Porcupine's events have their functions inside their values.
        let pairs_events = [Column::Kind, Column::Id, Column::Client, Column::Value].iter().all(|&it| self.has(it));
        (says_what && says_when_or_who && self.count() >= 3) || pairs_events
    }
}

impl Column {
    /// Whether its cells are times.
    pub fn is_time(self) -> bool {
        matches!(self, Column::Call | Column::Return | Column::Time)
    }

    /// Whether its cells are what an operation was given or gave back.
    pub(super) fn is_argument_or_result(self) -> bool {
        matches!(self, Column::Input | Column::Output | Column::Value)
    }
}
