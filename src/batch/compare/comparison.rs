//! Chooses the values to compare, and classes every group of a survey.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::CompareError;
use super::class::{Class, Findings, classify};
use super::statistics::{holm, is_significant, runs_to_settle};
use super::survey::{Cell, GroupLabels, Placed, Side, Survey};
use super::tally::Outcome;
use super::version::natural_order;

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
    /// Runs that were left out because they lack the compared label.
    pub unlabelled_runs: u64,
    /// Databases that were left out because they lack one of the two versions.
    pub unpaired_databases: Vec<String>,
    /// One for each database if versions are compared, and otherwise just one.
    pub comparisons: Vec<Pairing>,
}

/// Two values of the label, group by group.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pairing {
    /// The database that both are versions of.
    pub database: Option<String>,
    /// The value that is taken as known.
    pub baseline: String,
    /// The value in question.
    pub candidate: String,
    /// Gravest first.
    pub groups: Vec<Group>,
}

/// Like runs of the baseline and of the candidate.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Group {
    /// What its runs have in common.
    pub labels: BTreeMap<String, Option<String>>,
    /// The answer.
    pub class: Class,
    /// The baseline's runs.
    pub baseline: Side,
    /// The candidate's runs.
    pub candidate: Side,
    /// The kinds of anomaly that only the candidate shows.
    pub new_anomalies: Vec<String>,
    /// The chance of a candidate's rate this high if nothing changed.
    pub p_value: Option<f64>,
    /// The same, corrected for the number of groups.
    pub adjusted_p_value: Option<f64>,
    /// If fixed: the chance that the candidate's runs are all clean by luck.
    pub chance_of_luck: Option<f64>,
    /// If fixed: how many more clean runs would bring that chance down to `alpha`.
    pub runs_to_settle: Option<u64>,
    /// Outcomes outside the rate that call for a look: any unexpected pass, and those whose share rose.
    pub called_out: Vec<Outcome>,
}

/// Whose runs a pairing counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope<'a> {
    Database(Option<&'a str>),
    All,
}

impl Survey {
    /// Answers the question from the rows that were added.
    pub fn compare(&self) -> Result<Comparison, CompareError> {
        let question = &self.question;
        let by_database = self.by_database();
        let chosen = self.choose(&by_database)?;
        let scopes: BTreeSet<Scope> = chosen.iter().map(|&(scope, _)| scope).collect();
        let is_unpaired =
            |&name: &&str| !scopes.contains(&Scope::All) && !scopes.contains(&Scope::Database(Some(name)));
        let unpaired_databases = by_database.keys().flatten().copied().filter(is_unpaired).map(str::to_owned).collect();
        let mut comparisons = Vec::new();
        for (scope, values) in chosen {
            comparisons.push(match scope {
                Scope::Database(database) => self.pair(database, values, &by_database[&database]),
                Scope::All => self.pair(None, values, by_database.values().flatten()),
            });
        }

        let mut tested: Vec<&mut Group> = comparisons.iter_mut().flat_map(|pairing| &mut pairing.groups).collect();
        tested.retain(|group| group.p_value.is_some());
        let adjusted = holm(&tested.iter().filter_map(|group| group.p_value).collect::<Vec<_>>());
        for (group, adjusted) in tested.into_iter().zip(adjusted) {
            group.conclude(adjusted, question.alpha);
        }
        comparisons.iter_mut().for_each(|pairing| pairing.groups.sort_by_key(|group| group.class));

        let unlabelled = self.cells().iter().filter(|cell| cell.value.is_none());
        Ok(Comparison {
            by: question.by.clone(),
            group_by: self.group_labels.clone(),
            alpha: question.alpha,
            regressed: comparisons.iter().flat_map(|pairing| &pairing.groups).any(|g| g.class == Class::Regressed),
            unlabelled_runs: unlabelled.map(|cell| cell.side.runs.total()).sum(),
            unpaired_databases,
            comparisons,
        })
    }

    /// The baseline and candidate for each database that has both, or else for all runs together.
    fn choose<'a>(
        &'a self,
        by_database: &BTreeMap<Option<&'a str>, Vec<Placed<'a>>>,
    ) -> Result<Vec<(Scope<'a>, [&'a str; 2])>, CompareError> {
        let (label, all) = (self.question.by.clone(), values(self.cells()));
        let known = || all.iter().map(|&value| value.to_owned()).collect();
        if all.is_empty() {
            return Err(CompareError::NoLabel { label, known: Vec::new() });
        }
        let (baseline, candidate) = (self.question.baseline.as_deref(), self.question.candidate.as_deref());
        if let Some(value) = baseline.into_iter().chain(candidate).find(|value| !all.contains(value)) {
            return Err(CompareError::NoValue { label, value: value.to_owned(), known: known() });
        }
        let choose_among = |values: &[&'a str]| {
            let find = |wanted| values.iter().position(|&value| value == wanted);
            let later = candidate.map_or(values.len().checked_sub(1), find)?;
            let earlier = baseline.map_or(later.checked_sub(1), find)?;
            (earlier != later || candidate.is_some()).then_some([values[earlier], values[later]])
        };
        let own_pair = |(&database, cells): (_, &Vec<Placed<'a>>)| {
            Some((Scope::Database(database), choose_among(&values(cells.iter().map(|placed| placed.cell)))?))
        };
        let pairs: Vec<_> = by_database.iter().filter_map(own_pair).collect();
        match baseline.zip(candidate) {
            _ if !pairs.is_empty() => Ok(pairs),
            Some(named) => Ok(vec![(Scope::All, named.into())]),
            None => Err(CompareError::NoPair { label, known: known() }),
        }
    }

    fn pair<'a>(
        &self,
        database: Option<&str>,
        values: [&str; 2],
        cells: impl IntoIterator<Item = &'a Placed<'a>>,
    ) -> Pairing {
        let mut groups: BTreeMap<&GroupLabels, [Side; 2]> = BTreeMap::new();
        for &Placed { cell, group, .. } in cells {
            for side in (0..2).filter(|&side| cell.value.as_deref() == Some(values[side])) {
                groups.entry(group).or_default()[side].merge(&cell.side);
            }
        }
        let group = |(group, sides): (&GroupLabels, _)| {
            Group::new(self.group_labels.iter().cloned().zip(group.iter().cloned()).collect(), sides)
        };
        let [baseline, candidate] = values.map(str::to_owned);
        Pairing {
            database: database.map(str::to_owned),
            baseline,
            candidate,
            groups: groups.into_iter().map(group).collect(),
        }
    }
}

/// The cells' values of the compared label, oldest first.
fn values<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> Vec<&'a str> {
    let distinct: BTreeSet<&str> = cells.into_iter().filter_map(|cell| cell.value.as_deref()).collect();
    let mut values = Vec::from_iter(distinct);
    values.sort_by(|a, b| natural_order(a, b));
    values
}

impl Group {
    /// Not comparable until it is concluded, which needs every group's p-value.
    fn new(labels: BTreeMap<String, Option<String>>, [baseline, candidate]: [Side; 2]) -> Group {
        let (before, after) = (baseline.runs.rate(), candidate.runs.rate());
        let is_new = |name: &&String| !baseline.anomalies.contains_key(*name);
        let needs_a_look =
            |&outcome: &Outcome| outcome == Outcome::UnexpectedPass || candidate.runs.rose(&baseline.runs, outcome);
        Group {
            labels,
            class: Class::NotComparable,
            new_anomalies: candidate.anomalies.keys().filter(is_new).cloned().collect(),
            p_value: (before.runs > 0 && after.runs > 0).then(|| after.chance_of_exceeding(before)),
            adjusted_p_value: None,
            chance_of_luck: None,
            runs_to_settle: None,
            called_out: candidate.runs.apart().map(|(outcome, _)| outcome).filter(needs_a_look).collect(),
            baseline,
            candidate,
        }
    }

    fn conclude(&mut self, adjusted_p_value: f64, alpha: f64) {
        let (baseline, candidate) = (self.baseline.runs.rate(), self.candidate.runs.rate());
        let (new_kind, higher_rate) = (!self.new_anomalies.is_empty(), is_significant(adjusted_p_value, alpha));
        self.adjusted_p_value = Some(adjusted_p_value);
        self.class = classify(Findings { baseline, candidate, new_kind, higher_rate });
        if self.class == Class::Fixed {
            self.chance_of_luck = Some(baseline.chance_of_exceeding(candidate));
            self.runs_to_settle = Some(runs_to_settle(baseline, candidate.runs, alpha));
        }
    }
}
