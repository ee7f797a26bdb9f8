//! Chooses the baseline and the candidate, and classifies every group of a survey.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use serde::Serialize;

use super::CompareError;
use super::bugs::{Sightings, Span, Timeline};
use super::class::{Class, Findings, classify};
use super::order::Order;
use super::service::{self, ServiceChange};
use super::statistics::{holm, is_significant, runs_to_settle};
use super::survey::{GroupLabels, Kind, Placed, Side, Survey};
use super::tally::Outcome;
use crate::batch::tables::status::Status;
use crate::check::words::counted;

/// The answer to a [`Question`](super::Question).
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The compared label.
    pub by: String,
    /// The labels that make a group.
    pub group_by: Vec<String>,
    /// The chance of a false alarm from the rate test, over all groups.
    pub alpha: f64,
    /// Whether any group regressed.
    pub regressed: bool,
    /// The reasons why the comparison is inconclusive even if no group regressed, in words.
    pub doubts: Vec<String>,
    /// The tests that the baseline ran and the candidate did not, in words.
    pub not_run: Vec<String>,
    /// The state of the results.
    #[serde(flatten)]
    pub status: Status,
    /// Runs that were left out because they lack the compared label.
    pub unlabelled_runs: u64,
    /// Databases that were left out because they lack one of the two versions.
    pub unpaired_databases: Vec<String>,
    /// One for each database if versions are compared, and otherwise just one.
    pub comparisons: Vec<Pairing>,
}

/// The comparison of one baseline with one candidate, group by group.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pairing {
    /// The database that both are versions of.
    pub database: Option<String>,
    /// The value that is taken as known.
    pub baseline: String,
    /// The value in question.
    pub candidate: String,
    /// Regressions first.
    pub groups: Vec<Group>,
    /// The bugs that the candidate shows, new ones first.
    pub bugs: Vec<CandidateBug>,
}

/// The findings of a candidate that have one signature.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CandidateBug {
    /// The signature.
    pub signature: String,
    /// Their kind.
    pub anomaly: String,
    /// The candidate's runs that show it.
    pub runs: Sightings,
    /// Where it came in.
    pub versions: Option<Span>,
}

/// The baseline's and the candidate's runs of one test, model and level.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Group {
    /// What its runs have in common.
    pub labels: BTreeMap<String, Option<String>>,
    /// The answer.
    pub class: Class,
    /// The version that the baseline's runs are from. That is the pairing's baseline, or an earlier version if the
    /// baseline has no pass or violation in this group.
    pub baseline_value: String,
    /// The baseline's runs.
    pub baseline: Side,
    /// The candidate's runs.
    pub candidate: Side,
    /// The kinds of anomaly that only the candidate shows, leaving aside what known bugs cover.
    pub new_anomalies: Vec<String>,
    /// The chance of a candidate's rate this high if nothing changed.
    pub p_value: Option<f64>,
    /// The same, corrected for the number of groups.
    pub adjusted_p_value: Option<f64>,
    /// If fixed: the chance that the candidate's runs are all clean by luck.
    pub chance_of_luck: Option<f64>,
    /// If fixed: how many more clean runs would bring that chance down to `alpha`.
    pub runs_to_settle: Option<u64>,
    /// The outcomes other than passes and violations that need a look: any unexpected pass, and those whose share of
    /// the runs rose.
    pub called_out: Vec<Outcome>,
    /// Availability and latency.
    pub functions: Vec<ServiceChange>,
}

/// Whose runs a pairing counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope<'a> {
    Database(Option<&'a str>),
    All,
}

/// The two values of one pairing.
#[derive(Clone, Copy)]
struct Choice<'a> {
    scope: Scope<'a>,
    baseline: &'a str,
    candidate: &'a str,
}

impl Survey {
    /// Answers the question from the rows that were added.
    pub fn compare(&self) -> Result<Comparison, CompareError> {
        let question = &self.question;
        let by_database = self.by_database();
        let orders = self.orders();
        let mut comparisons = Vec::new();
        let mut unpaired: BTreeSet<Option<&str>> = by_database.keys().copied().collect();
        for choice in self.choose(&orders)? {
            comparisons.push(match choice.scope {
                Scope::Database(database) => {
                    unpaired.remove(&database);
                    // A group may fall back to an earlier version as its baseline, unless the user named the baseline.
                    let order = question.baseline.is_none().then(|| &orders[&database]);
                    self.pair(database, choice, order, &by_database[&database])
                }
                Scope::All => {
                    unpaired.clear();
                    self.pair(None, choice, None, by_database.values().flatten())
                }
            });
        }

        let mut tested: Vec<&mut Group> = comparisons.iter_mut().flat_map(|pairing| &mut pairing.groups).collect();
        tested.retain(|group| group.p_value.is_some());
        let adjusted = holm(&tested.iter().filter_map(|group| group.p_value).collect::<Vec<_>>());
        for (group, adjusted) in tested.into_iter().zip(adjusted) {
            group.conclude(adjusted, question.alpha);
        }
        let groups = comparisons.iter_mut().flat_map(|pairing| &mut pairing.groups);
        service::keep_significant(groups.flat_map(|group| &mut group.functions).collect(), question.alpha);
        for pairing in &mut comparisons {
            pairing.groups.sort_by_key(|group| (group.class != Class::Regressed, !group.lacks_baseline(), group.class));
        }

        let mut doubts: Vec<String> = comparisons.iter().flat_map(Pairing::doubts).collect();
        // Naming a side leaves other databases out on purpose.
        if question.baseline.is_none() && question.candidate.is_none() {
            for database in &unpaired {
                let is_failing = |it: &Placed| it.cell.value.is_some() && it.cell.side.uncovered_rate().violations > 0;
                if by_database[database].iter().any(is_failing) {
                    let name = database.unwrap_or("the runs with no database");
                    doubts.push(format!(
                        "The only version of {name} has violations, and no earlier one to compare with."
                    ));
                }
            }
        }

        let unlabelled = self.cells().iter().filter(|cell| cell.value.is_none());
        Ok(Comparison {
            by: question.by.clone(),
            group_by: self.group_labels.clone(),
            alpha: question.alpha,
            regressed: comparisons.iter().flat_map(|pairing| &pairing.groups).any(|g| g.class == Class::Regressed),
            unlabelled_runs: unlabelled.map(|cell| cell.side.runs.total()).sum(),
            doubts,
            not_run: comparisons.iter().filter_map(Pairing::not_run).collect(),
            status: Status::default(),
            unpaired_databases: unpaired.into_iter().flatten().map(str::to_owned).collect(),
            comparisons,
        })
    }

    /// Lists in each pairing the bugs of its candidate. The findings must have been added.
    pub(super) fn list_bugs(&self, comparison: &mut Comparison) {
        let (timeline, bugs) = (Timeline::of(self), self.bugs.sorted());
        for pairing in &mut comparison.comparisons {
            let cells: HashSet<usize> = pairing.groups.iter().flat_map(|it| &it.candidate.cells).copied().collect();
            for &(signature, bug) in &bugs {
                let runs = bug.sightings(&cells);
                if runs.total > runs.expected {
                    let mut spans = timeline.spans(bug).into_iter();
                    let versions = spans.find(|span| span.is_ordered && span.database == pairing.database);
                    let (signature, anomaly) = (signature.to_owned(), bug.anomaly.clone());
                    pairing.bugs.push(CandidateBug { signature, anomaly, runs, versions });
                }
            }
            pairing.bugs.sort_by_key(|bug| bug.runs.new == 0);
        }
    }

    /// The baseline and candidate for each database that has both, or else for all runs together.
    fn choose<'a>(&'a self, orders: &BTreeMap<Option<&'a str>, Order<'a>>) -> Result<Vec<Choice<'a>>, CompareError> {
        let (label, all) = (self.question.by.clone(), Order::of(self.cells()));
        let names = |order: &Order| order.values.iter().map(|&value| value.to_owned()).collect();
        if all.values.is_empty() {
            return Err(CompareError::NoLabel { label, known: Vec::new() });
        }
        let (baseline, candidate) = (self.question.baseline.as_deref(), self.question.candidate.as_deref());
        if let Some(value) = baseline.into_iter().chain(candidate).find(|value| all.rank(value).is_none()) {
            return Err(CompareError::NoValue { label, value: value.to_owned(), known: names(&all) });
        }
        let mut choices = Vec::new();
        for (&database, order) in orders {
            if baseline.into_iter().chain(candidate).any(|value| order.rank(value).is_none()) {
                continue;
            }
            if !order.is_known && baseline.zip(candidate).is_none() {
                return Err(CompareError::Unordered { label, known: names(order) });
            }
            let Some(later) = candidate.map_or(order.values.len().checked_sub(1), |it| order.rank(it)) else {
                continue;
            };
            let Some(earlier) = baseline.map_or(later.checked_sub(1), |it| order.rank(it)) else { continue };
            if earlier != later || candidate.is_some() {
                let scope = Scope::Database(database);
                choices.push(Choice { scope, baseline: order.values[earlier], candidate: order.values[later] });
            }
        }
        match baseline.zip(candidate) {
            _ if !choices.is_empty() => Ok(choices),
            Some((baseline, candidate)) => Ok(vec![Choice { scope: Scope::All, baseline, candidate }]),
            None => Err(CompareError::NoPair { label, known: names(&all) }),
        }
    }

    /// Compares two values in every group. If `order` is given, a group in which the baseline has no pass or violation
    /// is compared with the latest earlier value that has one.
    fn pair<'a>(
        &self,
        database: Option<&str>,
        Choice { baseline, candidate, .. }: Choice,
        order: Option<&Order>,
        cells: impl IntoIterator<Item = &'a Placed<'a>>,
    ) -> Pairing {
        let mut by_group: BTreeMap<&GroupLabels, Vec<(&str, &Side)>> = BTreeMap::new();
        for placed in cells {
            if let Some(value) = &placed.cell.value {
                by_group.entry(placed.group).or_default().push((value, &placed.cell.side));
            }
        }
        let mut groups = Vec::new();
        for (labels, sides) in by_group {
            let side = |wanted: &str| {
                let mut sum = Side::default();
                for (_, side) in sides.iter().filter(|(value, _)| *value == wanted) {
                    sum.merge(side);
                }
                sum
            };
            let after = side(candidate);
            let mut baseline_value = baseline;
            if let (Some(order), 1..) = (order, after.runs.total()) {
                let decided = sides.iter().filter(|(_, side)| side.runs.is_decided()).map(|&(value, _)| value);
                let earlier = decided.filter(|value| order.rank(value) < order.rank(candidate));
                baseline_value = earlier.max_by_key(|value| order.rank(value)).unwrap_or(baseline);
            }
            let before = side(baseline_value);
            if before.runs.total() + after.runs.total() > 0 {
                let functions = self.services.as_ref().map(|services| services.changes(&before.cells, &after.cells));
                let labels = self.group_labels.iter().cloned().zip(labels.iter().cloned()).collect();
                groups.push(Group::new(labels, baseline_value, before, after, functions.unwrap_or_default()));
            }
        }
        let (database, baseline, candidate) = (database.map(str::to_owned), baseline.into(), candidate.into());
        Pairing { database, baseline, candidate, groups, bugs: Vec::new() }
    }
}

impl Pairing {
    fn candidate_name(&self) -> String {
        self.database.iter().chain([&self.candidate]).cloned().collect::<Vec<_>>().join(" ")
    }

    /// Names the tests that only the baseline ran. They do not make the comparison inconclusive, since many teams run
    /// each test only on some nights.
    fn not_run(&self) -> Option<String> {
        let tests = list_groups(self.groups.iter().filter(|group| group.candidate.runs.total() == 0))?;
        Some(format!("{} did not run {tests}.", self.candidate_name()))
    }

    fn doubts(&self) -> Vec<String> {
        let name = self.candidate_name();
        if !self.groups.iter().any(|group| group.candidate.runs.is_decided()) {
            return vec![format!("No run of {name} passed or failed: each is unknown or an error.")];
        }
        let mut doubts = Vec::new();
        let groups = self.groups.iter().filter(|group| group.lacks_baseline()).count() as u64;
        if groups > 0 {
            doubts.push(format!(
                "{name} has violations in {} with no baseline to compare with.",
                counted(groups, "test")
            ));
        }
        let is_undecided = |group: &&Group| group.baseline.runs.is_decided() && group.has_only_undecided_runs();
        if let Some(tests) = list_groups(self.groups.iter().filter(is_undecided)) {
            doubts.push(format!("Every run of {name} in {tests} is unknown or an error."));
        }
        let runs: u64 = self.groups.iter().map(|group| group.candidate.known_with_undecided_rest).sum();
        if runs > 0 {
            let runs = counted(runs, "run");
            doubts.push(format!("A known bug may hide another in {runs} of {name}: the rest could not be checked."));
        }
        doubts
    }
}

/// Names the first few of some groups, if there are any.
fn list_groups<'a>(groups: impl Iterator<Item = &'a Group>) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let name = |group: &Group| {
        let others =
            group.labels.iter().filter(|(label, _)| *label != "test").filter_map(|(_, value)| value.as_deref());
        let others = others.rev().collect::<Vec<_>>().join(", ");
        match group.labels.get("test") {
            Some(Some(test)) if others.is_empty() => test.clone(),
            Some(Some(test)) => format!("{test} ({others})"),
            _ => others,
        }
    };
    let names: BTreeSet<String> = groups.map(name).collect();
    let listed = names.iter().take(MOST_NAMED).cloned().collect::<Vec<_>>().join(", ");
    match names.len() {
        0 => None,
        1..=MOST_NAMED => Some(listed),
        count => Some(format!("{listed} and {} more", count - MOST_NAMED)),
    }
}

impl Group {
    /// Whether the candidate has no violation, in too few runs to rule out luck.
    pub fn may_be_luck(&self) -> bool {
        self.runs_to_settle.is_some_and(|more| more > 0)
    }

    /// A group whose class is not set yet. [`conclude`](Self::conclude) sets it, once the p-values of all groups have
    /// been corrected together.
    fn new(
        labels: BTreeMap<String, Option<String>>,
        baseline_value: &str,
        baseline: Side,
        candidate: Side,
        functions: Vec<ServiceChange>,
    ) -> Group {
        let (before, after) = (baseline.uncovered_rate(), candidate.uncovered_rate());
        let is_new = |(name, kind): &(&String, &Kind)| {
            !kind.is_known() && baseline.anomalies.get(*name).is_none_or(Kind::is_known)
        };
        let needs_a_look =
            |&outcome: &Outcome| outcome == Outcome::UnexpectedPass || candidate.runs.rose(&baseline.runs, outcome);
        Group {
            labels,
            class: Class::NotComparable,
            new_anomalies: candidate.anomalies.iter().filter(is_new).map(|(name, _)| name.clone()).collect(),
            p_value: (before.runs > 0 && after.runs > 0).then(|| after.chance_of_exceeding(before)),
            adjusted_p_value: None,
            chance_of_luck: None,
            runs_to_settle: None,
            called_out: candidate.runs.apart().map(|(outcome, _)| outcome).filter(needs_a_look).collect(),
            functions,
            baseline_value: baseline_value.into(),
            baseline,
            candidate,
        }
    }

    /// Whether the candidate has violations that no known bug covers, and nothing to hold them against.
    fn lacks_baseline(&self) -> bool {
        self.class == Class::NotComparable && self.candidate.uncovered_rate().violations > 0
    }

    /// Whether the candidate ran it, and every run ended as `unknown` or `error`.
    fn has_only_undecided_runs(&self) -> bool {
        self.candidate.runs.total() > 0 && !self.candidate.runs.is_decided()
    }

    fn conclude(&mut self, adjusted_p_value: f64, alpha: f64) {
        let (baseline, candidate) = (self.baseline.runs.rate(), self.candidate.runs.rate());
        let (new_kind, higher_rate) = (!self.new_anomalies.is_empty(), is_significant(adjusted_p_value, alpha));
        self.adjusted_p_value = Some(adjusted_p_value);
        self.class = if candidate.violations > 0 && self.candidate.known == candidate.violations {
            Class::Known
        } else {
            classify(Findings { baseline, candidate, new_kind, higher_rate })
        };
        if self.class == Class::Fixed {
            self.chance_of_luck = Some(baseline.chance_of_exceeding(candidate));
            self.runs_to_settle = Some(runs_to_settle(baseline, candidate.runs, alpha));
        }
    }
}
