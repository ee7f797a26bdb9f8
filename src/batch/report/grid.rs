//! The report's grid of versions by tests.

use std::collections::{BTreeMap, BTreeSet};

use super::numbers::violations_among;
use super::shortlist::Shortlist;
use crate::batch::compare::statistics::Rate;
use crate::batch::compare::{Cell, GroupLabels, Order, Outcome, Placed, Survey, Tally};
use crate::check::words::thousands;

const NO_VERSION: &str = "no version";
const MOST_DATABASES: usize = 12;
const MOST_VERSIONS: usize = 12;
/// Over all databases.
const MOST_ROWS: usize = 360;

/// One database's runs.
pub(super) struct Grid<'a> {
    pub database: Option<&'a str>,
    /// The newest ones, oldest first.
    pub versions: Shortlist<&'a str>,
    /// Those with violations first.
    pub rows: Shortlist<Row<'a>>,
}

pub(super) struct Row<'a> {
    pub test: &'a str,
    pub checked_as: String,
    pub squares: Vec<Square>,
}

/// The runs of one version and test.
#[derive(Clone, Default)]
pub(super) struct Square {
    pub runs: Tally,
    /// The survey's cells, by which the table of runs is filtered.
    pub cells: Vec<usize>,
}

/// A grid for each database, those with violations first. Among equals, the runs that name no database come last.
pub(super) fn grids(survey: &Survey) -> Shortlist<Grid<'_>> {
    let mut databases = Vec::from_iter(survey.by_database());
    databases.sort_by_cached_key(|(database, cells)| {
        (cells.iter().all(|placed| placed.cell.side.runs.rate().violations == 0), database.is_none())
    });
    let orders = survey.orders();
    let most_rows = MOST_ROWS / databases.len().clamp(1, MOST_DATABASES);
    Shortlist::of(databases.into_iter(), MOST_DATABASES, |(database, cells)| {
        Grid::of(database, &cells, &orders[&database], most_rows)
    })
}

/// The version of a cell's runs, as it is shown.
pub(super) fn version_of(cell: &Cell) -> &str {
    cell.value.as_deref().unwrap_or(NO_VERSION)
}

/// The test of a group's runs, as it is shown.
pub(super) fn test_of(group: &GroupLabels) -> &str {
    group[0].as_deref().unwrap_or("unnamed test")
}

impl<'a> Grid<'a> {
    fn of(database: Option<&'a str>, cells: &[Placed<'a>], order: &Order, most_rows: usize) -> Grid<'a> {
        let versions = newest(cells.iter().map(|placed| version_of(placed.cell)), order, MOST_VERSIONS);
        let mut rows: BTreeMap<&GroupLabels, Vec<Square>> = BTreeMap::new();
        for &Placed { number, cell, group } in cells {
            let Some(column) = versions.shown.iter().position(|&version| version == version_of(cell)) else {
                continue;
            };
            let square =
                &mut rows.entry(group).or_insert_with(|| vec![Square::default(); versions.shown.len()])[column];
            square.runs.merge(&cell.side.runs);
            square.cells.push(number);
        }
        let mut rows = Vec::from_iter(rows);
        let lacks =
            |squares: &[Square], count: fn(&Tally) -> u64| squares.iter().all(|square| count(&square.runs) == 0);
        rows.sort_by_cached_key(|(_, row)| (lacks(row, |runs| runs.rate().violations), lacks(row, Tally::undecided)));
        let row = |(group, squares): (&'a GroupLabels, _)| {
            let checked_as = group[1..].iter().flatten().cloned().collect::<Vec<_>>().join(", ");
            Row { test: test_of(group), checked_as, squares }
        };
        Grid { database, rows: Shortlist::of(rows.into_iter(), most_rows, row), versions }
    }
}

/// The `most` newest of `versions`, oldest first, and after them the runs with no version.
pub(super) fn newest<'a>(versions: impl Iterator<Item = &'a str>, order: &Order, most: usize) -> Shortlist<&'a str> {
    let mut versions = Vec::from_iter(versions.collect::<BTreeSet<_>>());
    versions.sort_by_key(|version| std::cmp::Reverse(order.rank(version).unwrap_or(usize::MAX)));
    let mut newest = Shortlist::of(versions.into_iter(), most, |version| version);
    newest.shown.reverse();
    newest
}

impl Square {
    pub fn style(&self) -> &'static str {
        let rate = self.runs.rate();
        // In a large archive nearly every square has a stray timeout, so it takes a tenth of the runs to mark one.
        let doubtful = self.runs.undecided() * 10 >= self.runs.total() || self.runs.of(Outcome::UnexpectedPass) > 0;
        match (rate.violations, rate.runs) {
            (1.., _) => "violation",
            _ if doubtful => "unknown",
            (0, 0) => "expected",
            (0, _) => "consistent",
        }
    }

    /// The main count and the others, each with a sign so that it needs no colour.
    pub fn counts(&self) -> (String, String) {
        let Rate { violations, runs } = self.runs.rate();
        let decided = (runs > 0).then(|| match violations {
            0 => format!("✓ {}", thousands(runs)),
            _ => format!("✗ {}/{}", thousands(violations), thousands(runs)),
        });
        let apart = self.runs.apart().map(|(outcome, count)| format!("{}\u{a0}{}", sign(outcome), thousands(count)));
        let mut counts = decided.into_iter().chain(apart);
        (counts.next().unwrap_or_default(), counts.collect::<Vec<_>>().join(" · "))
    }

    pub fn in_words(&self) -> String {
        format!("violations in {}", violations_among(&self.runs))
    }
}

pub(super) fn sign(outcome: Outcome) -> char {
    match outcome {
        Outcome::Violation => '✗',
        Outcome::Consistent => '✓',
        Outcome::Unknown => '?',
        Outcome::Error => '!',
        Outcome::ExpectedFailure => '○',
        Outcome::UnexpectedPass => '△',
    }
}
