//! Counts verdicts for a comparison, one row at a time, so that millions of rows need little memory.
//!
//! Runs that agree on test, model and level are a *group*. The runs of one group in one version are a [`Cell`], which
//! is a square of the report's grid. A comparison sets two cells of a group against each other, and each is then a
//! [`Side`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::bugs::Bugs;
use super::order::Order;
use super::service::Services;
use super::statistics::Rate;
use super::tally::{Outcome, Tally};
use crate::batch::tables::{self, FunctionRow, Mending, Row, TableError, VerdictRow};
use crate::kernel::history::Level;
use crate::kernel::verdict::Verdict;

/// What to compare with what.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// The label whose values are compared.
    pub by: String,
    /// By default, for each group, the latest value before the candidate that has a verdict in it.
    pub baseline: Option<String>,
    /// By default, the newest value.
    pub candidate: Option<String>,
    /// Runs are alike when they agree on these labels. By default `test`, `model` and `level`.
    pub group_by: Option<Vec<String>>,
    /// Only runs with each of these labels and values count.
    pub filters: Vec<(String, String)>,
    /// The chance of a false alarm from the rate test, over all groups.
    pub alpha: f64,
}

impl Default for Question {
    fn default() -> Self {
        let by = "version".to_owned();
        Question { by, baseline: None, candidate: None, group_by: None, filters: Vec::new(), alpha: 0.05 }
    }
}

impl Question {
    /// The labels that make a group. The compared label is never one, or no group would have two sides.
    pub fn group_labels(&self) -> Vec<String> {
        let labels = self.group_by.clone().unwrap_or_else(|| ["test", "model", "level"].map(String::from).into());
        labels.into_iter().filter(|label| *label != self.by).collect()
    }

    /// Versions of different databases are not one sequence.
    pub(super) fn splits_databases(&self) -> bool {
        self.by == "version"
    }
}

/// Columns of the verdicts that can be named as labels.
pub(super) const COLUMN_LABELS: [&str; 7] =
    ["database", "version", "test", "model", "level", "format", "checker_version"];

/// A row's value of a label.
pub(super) fn label<'a>(row: &'a VerdictRow, name: &str) -> Option<&'a str> {
    match name {
        "database" => row.database.as_deref(),
        "version" => row.version.as_deref(),
        "test" => row.test.as_deref(),
        "model" => row.model.as_deref(),
        "level" => row.level.map(Level::name),
        "format" => row.format.map(|format| format.name()),
        "checker_version" => Some(&row.checker_version),
        _ => row.labels.get(name).map(String::as_str),
    }
}

/// The runs of one group with one value of the compared label.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Side {
    /// How they came out.
    pub runs: Tally,
    /// How many of the violations have only findings that known bugs cover.
    pub known: u64,
    /// How many of those may hide another violation, since the rest of their history was not decided.
    pub known_with_undecided_rest: u64,
    /// The kinds of anomaly among violations that were not expected.
    pub anomalies: BTreeMap<String, Kind>,
    /// The numbers of the cells that it counts.
    #[serde(skip)]
    pub(super) cells: Vec<usize>,
}

/// One kind of anomaly on one side.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Kind {
    /// How many runs show it.
    pub runs: u64,
    /// In how many of them known bugs cover it.
    pub known: u64,
    /// The one with the smallest counterexample.
    pub example: Example,
}

/// A run that shows a kind of anomaly.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Example {
    /// The history.
    pub path: String,
    /// The level that it was checked at.
    pub level: Option<Level>,
    /// The size of its counterexample, if that is of this kind.
    pub counterexample_operations: Option<u64>,
    /// Its bundle, relative to the results directory, if that is of this kind.
    pub evidence: Option<String>,
    /// What happened.
    pub explanation: Option<String>,
}

impl Kind {
    /// Whether known bugs cover it wherever it is.
    pub fn is_known(&self) -> bool {
        self.known == self.runs
    }
}

impl Side {
    /// The rate of violations that known bugs do not cover.
    pub fn uncovered_rate(&self) -> Rate {
        let rate = self.runs.rate();
        Rate { violations: rate.violations - self.known, ..rate }
    }

    fn add(&mut self, row: &VerdictRow) {
        let outcome = Outcome::of(row);
        self.runs.add(outcome);
        if outcome != Outcome::Violation {
            return;
        }
        self.known += u64::from(row.is_known());
        self.known_with_undecided_rest += u64::from(row.is_known() && row.rest == Some(Verdict::Unknown));
        for (position, name) in row.anomalies.iter().enumerate() {
            // Only the first anomaly is reduced.
            let size = row.counterexample_operations.filter(|_| position == 0);
            self.count(name, 1, row.known_anomalies.contains(name).into(), size, || Example {
                path: row.path.clone(),
                level: row.level,
                counterexample_operations: size,
                evidence: row.evidence.clone().filter(|_| position == 0),
                explanation: None,
            });
        }
    }

    pub(super) fn merge(&mut self, other: &Side) {
        self.runs.merge(&other.runs);
        self.known += other.known;
        self.known_with_undecided_rest += other.known_with_undecided_rest;
        self.cells.extend(&other.cells);
        for (name, kind) in &other.anomalies {
            self.count(name, kind.runs, kind.known, kind.example.counterexample_operations, || kind.example.clone());
        }
    }

    fn count(&mut self, name: &str, runs: u64, known: u64, size: Option<u64>, example: impl FnOnce() -> Example) {
        let Some(kind) = self.anomalies.get_mut(name) else {
            self.anomalies.insert(name.to_owned(), Kind { runs, known, example: example() });
            return;
        };
        kind.runs += runs;
        kind.known += known;
        if size.unwrap_or(u64::MAX) < kind.example.counterexample_operations.unwrap_or(u64::MAX) {
            kind.example = example();
        }
    }
}

/// A [`Side`] with the labels that its runs share.
#[derive(Clone, Debug)]
pub struct Cell {
    /// Their database, if versions are compared.
    pub database: Option<String>,
    /// Their value of the compared label.
    pub value: Option<String>,
    /// Their value of each of [`Question::group_labels`].
    pub group: Vec<Option<String>>,
    /// When the first of them began.
    pub first_start: Option<Timestamp>,
    /// The runs.
    pub side: Side,
}

/// A value, or none, for each of [`Question::group_labels`].
pub type GroupLabels = [Option<String>];

/// A cell, and the group that it is counted in. That differs from its own labels only for runs that could not be read.
#[derive(Clone, Copy, Debug)]
pub struct Placed<'a> {
    /// Its index in [`Survey::cells`].
    pub number: usize,
    /// The cell.
    pub cell: &'a Cell,
    /// The group.
    pub group: &'a GroupLabels,
}

/// A row that a survey has just counted.
#[derive(Clone, Copy, Debug)]
pub struct Counted<'a> {
    /// The row.
    pub row: &'a VerdictRow,
    /// Its place in the table, from 0.
    pub number: usize,
    /// Its index in [`Survey::cells`].
    pub cell: usize,
    /// The runs of that cell so far.
    pub runs: Tally,
}

/// Rows, counted for one [`Question`].
#[derive(Debug)]
pub struct Survey {
    pub(super) question: Question,
    pub(super) group_labels: Vec<String>,
    /// The findings, once they have been added.
    pub bugs: Bugs,
    /// The functions, if the results have them.
    pub services: Option<Services>,
    cells: Vec<Cell>,
    index: HashMap<Vec<u8>, usize>,
    key: Vec<u8>,
    /// For each cell, the cell of the row that last came after one of its rows. Rows are sorted by path, so this nearly
    /// always predicts the next cell, and checking a prediction costs less than hashing labels.
    successors: Vec<usize>,
    last_cell: usize,
}

impl Survey {
    /// A survey of no rows yet.
    pub fn new(question: Question) -> Survey {
        let group_labels = question.group_labels();
        Survey {
            question,
            group_labels,
            bugs: Bugs::default(),
            services: None,
            cells: Vec::new(),
            index: HashMap::default(),
            key: Vec::new(),
            successors: Vec::new(),
            last_cell: 0,
        }
    }

    /// The columns of the verdicts that counting needs, beside those of the question's labels.
    pub const COLUMNS: &[&str] = &[
        "path",
        "database",
        "level",
        "verdict",
        "expected",
        "anomalies",
        "known_anomalies",
        "rest",
        "started_at",
        "counterexample_operations",
        "evidence",
    ];

    /// Counts the verdicts of `dir`, each history once, and then its functions. `visit` sees each row that counts, with
    /// `columns` filled in.
    pub fn read(&mut self, dir: &Path, columns: &[&str], mut visit: impl FnMut(Counted)) -> Result<(), TableError> {
        self.services = dir.join(FunctionRow::FILE).exists().then(Services::default);
        let mending = Mending::of(dir)?;
        let mut number = 0;
        tables::scan(dir, &[Survey::COLUMNS, columns].concat(), |row: &VerdictRow| {
            if mending.keeps(&row.path)
                && let Some(cell) = self.add(row)
            {
                visit(Counted { row, number, cell, runs: self.cells[cell].side.runs });
            }
            number += 1;
        })?;
        match &mut self.services {
            Some(services) => tables::scan(dir, Services::COLUMNS, |row| services.add_function(row)),
            None => Ok(()),
        }
    }

    /// Counts a row, and returns the number of its cell unless a filter leaves it out.
    pub fn add(&mut self, row: &VerdictRow) -> Option<usize> {
        if !self.question.filters.iter().all(|(name, value)| label(row, name) == Some(value)) {
            return None;
        }
        let guess = self.successors.get(self.last_cell).copied().filter(|&guess| self.belongs(row, guess));
        let number = guess.unwrap_or_else(|| self.look_up(row));
        self.successors.resize(self.cells.len(), 0);
        self.successors[self.last_cell] = number;
        self.last_cell = number;
        let cell = &mut self.cells[number];
        cell.side.add(row);
        if let Some(start) = row.started_at
            && cell.first_start.is_none_or(|first| start < first)
        {
            cell.first_start = Some(start);
        }
        self.bugs.add(row, number, Outcome::of(row));
        if let Some(services) = &mut self.services {
            services.add_history(&row.path, number);
        }
        Some(number)
    }

    fn database_of<'a>(&self, row: &'a VerdictRow) -> Option<&'a str> {
        row.database.as_deref().filter(|_| self.question.splits_databases())
    }

    fn belongs(&self, row: &VerdictRow, number: usize) -> bool {
        let cell = &self.cells[number];
        cell.database.as_deref() == self.database_of(row)
            && cell.value.as_deref() == label(row, &self.question.by)
            && cell.group.iter().zip(&self.group_labels).all(|(value, name)| value.as_deref() == label(row, name))
    }

    /// The number of the cell of `row`, which is made if it is the first there.
    fn look_up(&mut self, row: &VerdictRow) -> usize {
        let database = self.database_of(row);
        let value = label(row, &self.question.by);
        let group = self.group_labels.iter().map(|name| label(row, name));
        self.key.clear();
        for part in [database, value].into_iter().chain(group.clone()) {
            // 0xfe marks a missing label and 0xff ends each. Neither occurs in UTF-8, so the key is unambiguous.
            self.key.extend_from_slice(part.map_or(&[0xfe], str::as_bytes));
            self.key.push(0xff);
        }
        self.index.get(&self.key).copied().unwrap_or_else(|| {
            let owned = |part: Option<&str>| part.map(str::to_owned);
            let group = group.map(owned).collect();
            let side = Side { cells: vec![self.cells.len()], ..Side::default() };
            self.cells.push(Cell { database: owned(database), value: owned(value), group, first_start: None, side });
            self.index.insert(self.key.clone(), self.cells.len() - 1);
            self.cells.len() - 1
        })
    }

    /// The cells, in the order in which they were first met.
    pub fn cells(&self) -> &[Cell] {
        &self.cells
    }

    /// The order of each database's values.
    pub fn orders(&self) -> BTreeMap<Option<&str>, Order<'_>> {
        let mut databases: BTreeMap<_, Vec<&Cell>> = BTreeMap::new();
        for cell in &self.cells {
            databases.entry(cell.database.as_deref()).or_default().push(cell);
        }
        databases.into_iter().map(|(database, cells)| (database, Order::of(cells))).collect()
    }

    /// Each database's cells, with the groups that they count under.
    pub fn by_database(&self) -> BTreeMap<Option<&str>, Vec<Placed<'_>>> {
        let mut databases: BTreeMap<_, Vec<Placed>> = BTreeMap::new();
        for (number, cell) in self.cells.iter().enumerate() {
            databases.entry(cell.database.as_deref()).or_default().push(Placed { number, cell, group: &cell.group });
        }
        databases.values_mut().for_each(|cells| self.place_unread_runs(cells));
        databases
    }

    /// A run that could not be read has no model or level, and so no proper group. If exactly one group has its other
    /// labels, it is counted there, so that a rise in errors shows beside the passes that it replaced.
    fn place_unread_runs<'a>(&self, cells: &mut [Placed<'a>]) {
        let is_unplaced = |placed: &Placed| !placed.cell.side.runs.is_decided() && placed.group.contains(&None);
        if !cells.iter().any(is_unplaced) {
            return;
        }
        let from_path = |group: &'a GroupLabels| {
            let labels = group.iter().zip(&self.group_labels);
            labels.filter(|(_, name)| !is_from_analysis(name)).map(|(value, _)| value).collect::<Vec<_>>()
        };
        let mut groups_by_path_labels: HashMap<_, BTreeSet<&GroupLabels>> = HashMap::default();
        for placed in cells.iter().filter(|placed| !is_unplaced(placed)) {
            groups_by_path_labels.entry(from_path(placed.group)).or_default().insert(placed.group);
        }
        for unplaced in cells.iter_mut().filter(|placed| is_unplaced(placed)) {
            let own = unplaced.group;
            let agrees =
                |group: &&GroupLabels| own.iter().zip(*group).all(|(own, other)| own.is_none() || own == other);
            let mut fitting = groups_by_path_labels.get(&from_path(own)).into_iter().flatten().copied().filter(agrees);
            if let (Some(group), None) = (fitting.next(), fitting.next()) {
                unplaced.group = group;
            }
        }
    }
}

/// Whether a label says how a history was checked, and not where it came from.
pub fn is_from_analysis(label: &str) -> bool {
    matches!(label, "model" | "level")
}
