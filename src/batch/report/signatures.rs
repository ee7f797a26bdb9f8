//! The report's anomalies, grouped so that one bug seen in many runs is one entry.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::shortlist::Shortlist;
use crate::batch::compare::{Outcome, Survey, natural_order};
use crate::batch::tables::{AnomalyRow, VerdictRow};
use crate::kernel::history::Level;

const MOST_SIGNATURES: usize = 60;
const MOST_DATABASES: usize = 6;

#[derive(Debug, Default)]
pub(super) struct Signatures {
    violations: Vec<Violation>,
    /// Their paths and bundles.
    text: String,
    /// The violation that the last finding was of. Once there is one, they are sorted by path.
    cursor: Option<usize>,
    groups: HashMap<String, Group>,
}

#[derive(Debug)]
struct Violation {
    path: Range<usize>,
    cell: usize,
    level: Option<Level>,
    expected: bool,
    /// Taken by the run's first finding, which is the one that was reduced.
    size: Option<u64>,
    evidence: Option<Range<usize>>,
}

/// The findings with one signature.
#[derive(Debug, Default)]
pub(super) struct Group {
    pub anomaly: String,
    pub runs: u64,
    pub expected_runs: u64,
    pub smallest: Smallest,
    cells: HashSet<usize>,
    /// A run's findings are adjacent, so this is enough to count it once.
    last_run: Option<usize>,
}

#[derive(Debug, Default)]
pub(super) struct Smallest {
    pub path: String,
    pub explanation: String,
    pub active_faults: Vec<String>,
    /// `None` if its run's counterexample is of another finding.
    pub size: Option<u64>,
    pub evidence: Option<Box<str>>,
}

pub(super) struct Entry<'a> {
    pub signature: &'a str,
    pub group: &'a Group,
    pub spans: Vec<Span<'a>>,
}

/// The versions of one database that show a signature.
pub(super) struct Span<'a> {
    pub database: Option<&'a str>,
    pub first: &'a str,
    pub last: &'a str,
    /// The newest version that was swept, if it is later than `last`.
    pub absent_from: Option<&'a str>,
}

impl Signatures {
    pub fn add(&mut self, row: &VerdictRow, cell: usize, outcome: Outcome) {
        if matches!(outcome, Outcome::Violation | Outcome::ExpectedFailure) {
            let mut keep = |text: &str| {
                self.text.push_str(text);
                self.text.len() - text.len()..self.text.len()
            };
            let (path, evidence) = (keep(&row.path), row.evidence.as_deref().map(keep));
            let (expected, size) = (outcome == Outcome::ExpectedFailure, row.counterexample_operations);
            self.violations.push(Violation { path, cell, level: row.level, expected, size, evidence });
            self.cursor = None;
        }
    }

    /// The violation that `row` is of. Both tables are in the order of their paths, so it is nearly always close by.
    fn find(&mut self, row: &AnomalyRow) -> Option<usize> {
        let Signatures { violations, text, cursor, .. } = self;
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

    pub fn add_finding(&mut self, row: &AnomalyRow) {
        let Some(number) = self.find(row) else { return };
        let run = &mut self.violations[number];
        if !self.groups.contains_key(&row.signature) {
            self.groups.insert(row.signature.clone(), Group { anomaly: row.anomaly.clone(), ..Group::default() });
        }
        let group = self.groups.get_mut(&row.signature).expect("it was just inserted");
        let size = run.size.take();
        if group.last_run.replace(number) == Some(number) {
            return;
        }
        if group.runs == 0 || size.unwrap_or(u64::MAX) < group.smallest.size.unwrap_or(u64::MAX) {
            let AnomalyRow { path, explanation, active_faults, .. } = row.clone();
            group.smallest = Smallest {
                path,
                explanation,
                active_faults,
                size,
                evidence: run.evidence.clone().map(|evidence| self.text[evidence].into()),
            };
        }
        group.runs += 1;
        group.expected_runs += u64::from(run.expected);
        group.cells.insert(run.cell);
    }

    /// Those in the most runs first, not counting runs that are expected to fail.
    pub fn entries<'a>(&'a self, survey: &'a Survey) -> Shortlist<Entry<'a>> {
        let mut groups = Vec::from_iter(&self.groups);
        groups.sort_by_key(|&(signature, group)| (Reverse(group.runs - group.expected_runs), signature));
        let swept = version_ranges(survey, 0..survey.cells().len());
        Shortlist::of(groups.into_iter(), MOST_SIGNATURES, |(signature, group)| {
            let span = |(database, [first, last]): (_, [&'a str; 2])| Span {
                database,
                first,
                last,
                absent_from: Some(swept[&database][1]).filter(|&newest| newest != last),
            };
            let spans = version_ranges(survey, group.cells.iter().copied()).into_iter().take(MOST_DATABASES).map(span);
            Entry { signature, group, spans: spans.collect() }
        })
    }
}

/// Each database's oldest and newest version among those of `cells` that have a verdict.
fn version_ranges(survey: &Survey, cells: impl Iterator<Item = usize>) -> BTreeMap<Option<&str>, [&str; 2]> {
    let decided = cells.map(|cell| &survey.cells()[cell]).filter(|cell| cell.side.runs.is_decided());
    let versions: BTreeSet<_> =
        decided.filter_map(|cell| Some((cell.database.as_deref(), cell.value.as_deref()?))).collect();
    let mut ranges = BTreeMap::new();
    for (database, version) in versions {
        let [first, last] = ranges.entry(database).or_insert([version; 2]);
        *first = std::cmp::min_by(*first, version, |a, b| natural_order(a, b));
        *last = std::cmp::max_by(*last, version, |a, b| natural_order(a, b));
    }
    ranges
}
