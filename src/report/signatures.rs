//! The report's anomalies, grouped so that one bug seen in many runs is one entry.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::shortlist::Shortlist;
use crate::compare::{Outcome, Survey, natural_order};
use crate::history::Level;
use crate::tables::{AnomalyRow, VerdictRow};

const MOST_SIGNATURES: usize = 60;
const MOST_DATABASES: usize = 6;

#[derive(Debug, Default)]
pub(super) struct Signatures {
    /// By path, with an entry for each level.
    violations: HashMap<Box<str>, SmallVec<[Violation; 1]>>,
    count: usize,
    groups: HashMap<String, Group>,
}

#[derive(Debug)]
struct Violation {
    number: usize,
    cell: usize,
    level: Option<Level>,
    expected: bool,
    /// Taken by the run's first finding, which is the one that was reduced.
    size: Option<u64>,
    evidence: Option<Box<str>>,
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
            self.count += 1;
            self.violations.entry(row.path.as_str().into()).or_default().push(Violation {
                number: self.count,
                cell,
                level: row.level,
                expected: outcome == Outcome::ExpectedFailure,
                size: row.counterexample_operations,
                evidence: row.evidence.as_deref().map(Box::from),
            });
        }
    }

    pub fn add_finding(&mut self, row: &AnomalyRow) {
        let levels = self.violations.get_mut(row.path.as_str());
        let Some(run) = levels.and_then(|levels| levels.iter_mut().find(|run| run.level == row.level)) else { return };
        if !self.groups.contains_key(&row.signature) {
            self.groups.insert(row.signature.clone(), Group { anomaly: row.anomaly.clone(), ..Group::default() });
        }
        let group = self.groups.get_mut(&row.signature).expect("it was just inserted");
        let size = run.size.take();
        if group.last_run.replace(run.number) == Some(run.number) {
            return;
        }
        if group.runs == 0 || size.unwrap_or(u64::MAX) < group.smallest.size.unwrap_or(u64::MAX) {
            let AnomalyRow { path, explanation, active_faults, .. } = row.clone();
            group.smallest = Smallest { path, explanation, active_faults, size, evidence: run.evidence.clone() };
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
