//! Findings grouped by signature, so that one bug seen in many runs is one entry, with the versions that have it.
//!
//! A [`Cell`] holds the runs that share a database, a version and a group. Here it is named by its index in
//! [`Survey::cells`].

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::order::Order;
use super::statistics::Rate;
use super::survey::{Cell, Survey};
use super::tally::Outcome;
use crate::batch::tables::{AnomalyRow, VerdictRow};
use crate::kernel::history::Level;

/// The bugs in a set of results. Add all the verdicts first, and then the findings.
#[derive(Debug, Default)]
pub struct Bugs {
    violations: Vec<Violation>,
    /// The paths and bundle names of `violations`, end to end, to save an allocation for each.
    text: String,
    /// The index of the violation that the last finding belonged to. `None` until `violations` has been sorted by path.
    cursor: Option<usize>,
    by_signature: HashMap<String, Bug>,
}

#[derive(Debug)]
struct Violation {
    path: Range<usize>,
    cell: usize,
    level: Option<Level>,
    is_expected: bool,
    /// The size of the run's counterexample, and its bundle. They describe only the run's first finding, so
    /// `add_finding` clears them once it has seen that finding.
    size: Option<u64>,
    evidence: Option<Range<usize>>,
}

/// The findings with one signature.
#[derive(Debug, Default)]
pub struct Bug {
    /// Their kind.
    pub anomaly: String,
    /// The runs that show it.
    pub runs: Sightings,
    /// The best example in each cell that shows it.
    pub examples: BTreeMap<usize, Specimen>,
    by_cell: HashMap<usize, Sightings>,
    /// The index in `Bugs::violations` of the run that was counted last. A run's findings arrive together, so comparing
    /// with this keeps a run from being counted twice.
    last_run: Option<usize>,
}

/// Counts of the runs that show a bug.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Sightings {
    /// How many.
    pub total: u64,
    /// Those that a pipeline rule expects to fail.
    pub expected: u64,
    /// Those that no pipeline rule expects to fail and no known bug covers.
    pub new: u64,
    /// The tickets of the known bugs that cover any of these runs.
    pub tickets: BTreeSet<String>,
}

/// One run that shows a bug.
#[derive(Debug)]
pub struct Specimen {
    /// Its `evidence` is null unless a bundle shows this very finding.
    pub finding: AnomalyRow,
    /// Whether a pipeline rule expects the run to fail.
    pub is_expected: bool,
}

impl Specimen {
    /// Orders specimens, the best to show first: from a run that should have passed, then with a bundle, then the
    /// smallest.
    pub fn rank(&self) -> (bool, bool, u64) {
        rank(self.is_expected, self.finding.evidence.is_some(), self.finding.counterexample_operations)
    }
}

fn rank(is_expected: bool, has_bundle: bool, size: Option<u64>) -> (bool, bool, u64) {
    (is_expected, !has_bundle, size.unwrap_or(u64::MAX))
}

/// The versions of one database that have a bug. Only runs of the tests that ever showed it count.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Span {
    /// The database.
    pub database: Option<String>,
    /// The first version that shows it.
    pub first_bad: String,
    /// The last.
    pub last_bad: String,
    /// The last version before `first_bad` that ran its tests.
    pub last_clean: Option<String>,
    /// The decided runs of its tests in all versions before `first_bad`.
    pub clean_runs: u64,
    /// The p-value of all those runs being clean by luck, if the bug was already as frequent as it is later.
    pub chance_of_luck: Option<f64>,
    /// The newest version that ran its tests, if that is after `last_bad`.
    pub not_seen_in: Option<String>,
    /// The decided runs of its tests in all versions after `last_bad`.
    pub runs_since: u64,
    /// Whether `last_bad` is the newest version of all.
    pub is_in_newest: bool,
    /// Whether the order of the versions is known. If not, none of the above is more than a guess.
    #[serde(skip)]
    pub is_ordered: bool,
}

impl Sightings {
    fn count(&mut self, is_expected: bool, ticket: &Option<String>) {
        self.total += 1;
        self.expected += u64::from(is_expected);
        match ticket {
            Some(ticket) if !self.tickets.contains(ticket) => _ = self.tickets.insert(ticket.clone()),
            Some(_) => {}
            None => self.new += u64::from(!is_expected),
        }
    }

    fn merge(&mut self, other: &Sightings) {
        self.total += other.total;
        self.expected += other.expected;
        self.new += other.new;
        self.tickets.extend(other.tickets.iter().cloned());
    }
}

impl Bug {
    /// Its runs among `cells`.
    pub(super) fn sightings(&self, cells: &HashSet<usize>) -> Sightings {
        let mut sum = Sightings::default();
        for (_, sightings) in self.by_cell.iter().filter(|(cell, _)| cells.contains(cell)) {
            sum.merge(sightings);
        }
        sum
    }
}

impl Bugs {
    pub(super) fn add(&mut self, row: &VerdictRow, cell: usize, outcome: Outcome) {
        if matches!(outcome, Outcome::Violation | Outcome::ExpectedFailure) {
            let mut keep = |text: &str| {
                self.text.push_str(text);
                self.text.len() - text.len()..self.text.len()
            };
            let (path, evidence) = (keep(&row.path), row.evidence.as_deref().map(keep));
            let (is_expected, size) = (outcome == Outcome::ExpectedFailure, row.counterexample_operations);
            self.violations.push(Violation { path, cell, level: row.level, is_expected, size, evidence });
            self.cursor = None;
        }
    }

    /// The index of the violation that `row` belongs to. Both tables are sorted by path, so it is nearly always the
    /// last one found or the next.
    fn find(&mut self, row: &AnomalyRow) -> Option<usize> {
        let Bugs { violations, text, cursor, .. } = self;
        let path = |violation: &Violation| &text[violation.path.clone()];
        let cursor = cursor.get_or_insert_with(|| {
            violations.sort_by_key(path);
            0
        });
        let matches =
            |&at: &usize| violations.get(at).is_some_and(|run| run.level == row.level && path(run) == row.path);
        *cursor = (*cursor..*cursor + 2).find(matches).or_else(|| {
            let first = violations.partition_point(|run| path(run) < row.path.as_str());
            (first..first + Level::ALL.len()).find(matches)
        })?;
        Some(*cursor)
    }

    /// Takes in a finding. One whose verdict was not added is passed over.
    pub fn add_finding(&mut self, row: &AnomalyRow) {
        let Some(number) = self.find(row) else { return };
        let run = &mut self.violations[number];
        if !self.by_signature.contains_key(&row.signature) {
            self.by_signature.insert(row.signature.clone(), Bug { anomaly: row.anomaly.clone(), ..Bug::default() });
        }
        let bug = self.by_signature.get_mut(&row.signature).expect("it was just inserted");
        let (size, evidence) = (run.size.take(), run.evidence.take());
        let size = row.counterexample_operations.or(size);
        let evidence = row.evidence.as_deref().or(evidence.map(|range| &self.text[range]));
        let own_rank = rank(run.is_expected, evidence.is_some(), size);
        if bug.examples.get(&run.cell).is_none_or(|best| own_rank < best.rank()) {
            let evidence = evidence.map(str::to_owned);
            let finding = AnomalyRow { evidence, counterexample_operations: size, ..row.clone() };
            bug.examples.insert(run.cell, Specimen { finding, is_expected: run.is_expected });
        }
        if bug.last_run.replace(number) == Some(number) {
            return;
        }
        bug.runs.count(run.is_expected, &row.ticket);
        bug.by_cell.entry(run.cell).or_default().count(run.is_expected, &row.ticket);
    }

    /// Each with its signature: new ones first, and then those in the most runs that are not expected to fail.
    pub fn sorted(&self) -> Vec<(&str, &Bug)> {
        let mut bugs: Vec<_> = self.by_signature.iter().map(|(signature, bug)| (&**signature, bug)).collect();
        bugs.sort_by_key(|&(signature, Bug { runs, .. })| {
            (runs.new == 0, Reverse(runs.total - runs.expected), signature)
        });
        bugs
    }
}

/// Finds the range of versions that have a bug.
pub struct Timeline<'a> {
    cells: &'a [Cell],
    orders: BTreeMap<Option<&'a str>, Order<'a>>,
    by_group: HashMap<GroupKey<'a>, Vec<usize>>,
}

type GroupKey<'a> = (Option<&'a str>, &'a [Option<String>]);

fn group_key(cell: &Cell) -> GroupKey<'_> {
    (cell.database.as_deref(), &cell.group)
}

impl<'a> Timeline<'a> {
    /// The timeline of the versions in `survey`.
    pub fn of(survey: &'a Survey) -> Timeline<'a> {
        let mut by_group: HashMap<GroupKey, Vec<usize>> = HashMap::default();
        for (number, cell) in survey.cells().iter().enumerate() {
            by_group.entry(group_key(cell)).or_default().push(number);
        }
        Timeline { cells: survey.cells(), orders: survey.orders(), by_group }
    }

    /// A span for each database with a version that shows `bug`.
    pub fn spans(&self, bug: &Bug) -> Vec<Span> {
        let groups: HashSet<GroupKey> = bug.by_cell.keys().map(|&cell| group_key(&self.cells[cell])).collect();
        let mut rates: BTreeMap<Option<&str>, BTreeMap<usize, Rate>> = BTreeMap::new();
        for &number in groups.iter().flat_map(|group| &self.by_group[group]) {
            let cell = &self.cells[number];
            let database = cell.database.as_deref();
            // Runs that are expected to fail are left out, since they say nothing of which version introduced a bug.
            let tally = cell.side.runs;
            let runs = tally.of(Outcome::Violation) + tally.of(Outcome::Consistent);
            let rank = cell.value.as_deref().and_then(|value| self.orders[&database].rank(value));
            if let (Some(rank), 1..) = (rank, runs) {
                let violations = bug.by_cell.get(&number).map_or(0, |sightings| sightings.total - sightings.expected);
                *rates.entry(database).or_default().entry(rank).or_default() += Rate { violations, runs };
            }
        }
        rates.into_iter().filter_map(|(database, rates)| span(database, &self.orders[&database], &rates)).collect()
    }
}

/// `rates` are those of one bug, by the rank of each version that ran its tests.
fn span(database: Option<&str>, order: &Order, rates: &BTreeMap<usize, Rate>) -> Option<Span> {
    let bad = || rates.iter().filter(|(_, rate)| rate.violations > 0).map(|(&rank, _)| rank);
    let (first, last) = (bad().next()?, bad().next_back()?);
    let sum = |ranks: Range<usize>| {
        let mut sum = Rate::default();
        for (_, &rate) in rates.range(ranks) {
            sum += rate;
        }
        sum
    };
    let newest_of =
        |ranks: Range<usize>| rates.range(ranks).next_back().map(|(&rank, _)| order.values[rank].to_owned());
    let (before, after) = (0..first, last + 1..order.values.len());
    let clean = sum(before.clone());
    Some(Span {
        database: database.map(str::to_owned),
        first_bad: order.values[first].into(),
        last_bad: order.values[last].into(),
        last_clean: newest_of(before),
        clean_runs: clean.runs,
        chance_of_luck: (clean.runs > 0).then(|| sum(first..last + 1).chance_of_exceeding(clean)),
        runs_since: sum(after.clone()).runs,
        is_in_newest: after.is_empty(),
        not_seen_in: newest_of(after),
        is_ordered: order.is_known,
    })
}
