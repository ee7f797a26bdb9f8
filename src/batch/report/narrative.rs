//! Puts into words how a candidate compares with its baseline.

use std::collections::BTreeSet;
use std::path::Path;

use super::document::{Document, Entry, Note, Section, Status, incompleteness};
use super::numbers::{first_few, p_value, percent, violations_among};
use super::{service, signatures};
use crate::batch::compare::statistics::is_significant;
use crate::batch::compare::{Class, Comparison, Group, Kind, Outcome, Pairing, Tally, is_from_analysis};
use crate::check::words::{counted, thousands};

/// The most regressions that the headline names, and the most anomalies of each.
const MOST_NAMED: usize = 3;

impl Document {
    /// A comparison of two values of a label. Bundles are named by their path under `dir`.
    pub fn of_comparison(comparison: &Comparison, dir: &Path) -> Document {
        let section = |pairing| SectionWriter { comparison, pairing, dir }.section();
        Document {
            headline: headline(comparison),
            warning: incompleteness(&comparison.status.incomplete),
            doubts: comparison.doubts.clone(),
            sections: comparison.comparisons.iter().map(section).collect(),
            footnotes: footnotes(comparison),
        }
    }
}

/// `Regression: db 2.0 got worse in append (G2-item). Of 6 tests, 1 regressed, 5 unchanged.`
fn headline(comparison: &Comparison) -> String {
    let groups: Vec<&Group> = comparison.comparisons.iter().flat_map(|pairing| &pairing.groups).collect();
    let counted_groups = |count: usize| counted(count as u64, group_noun(comparison));
    let answer = if comparison.regressed {
        format!("Regression: {}.", first_few(&regressions(comparison), MOST_NAMED, "; "))
    } else if groups.iter().all(|group| group.class == Class::NotComparable) {
        "Nothing could be compared.".to_owned()
    } else if !comparison.status.incomplete.is_empty() || !comparison.doubts.is_empty() {
        "Inconclusive.".to_owned()
    } else {
        "No regression.".to_owned()
    };

    let mut by_class = groups.clone();
    by_class.sort_by_key(|group| (group.class, group.may_be_luck()));
    let alike = by_class.chunk_by(|a, b| result(a) == result(b));
    let counts: Vec<String> =
        alike.map(|alike| format!("{} {}", thousands(alike.len() as u64), result(alike[0]))).collect();
    let mut sentences = vec![answer, format!("Of {}, {}.", counted_groups(groups.len()), counts.join(", "))];
    sentences.extend(comparison.doubts.iter().chain(&comparison.not_run).cloned());

    for &outcome in Outcome::ALL {
        let count = groups.iter().filter(|group| group.called_out.contains(&outcome)).count();
        if count > 0 {
            sentences.push(format!("{} in {}.", alarm(outcome), counted_groups(count)));
        }
    }
    let slower = groups.iter().filter(|group| group.functions.iter().any(|change| !change.worse.is_empty())).count();
    if slower > 0 {
        sentences.push(format!("Availability or latency got worse in {}.", counted_groups(slower)));
    }
    sentences.join(" ")
}

/// For each candidate that regressed: `db 2.0 got worse in append (G2-item), bank (more runs fail)`.
fn regressions(comparison: &Comparison) -> Vec<String> {
    let mut regressions = Vec::new();
    for pairing in &comparison.comparisons {
        let regressed = pairing.groups.iter().filter(|group| group.class == Class::Regressed);
        let mut tests: Vec<String> = regressed.map(|group| test_and_bug(group, &comparison.group_by)).collect();
        // One test may have regressed at several levels.
        tests.dedup();
        if !tests.is_empty() {
            let subject = pairing.database.as_ref().unwrap_or(&comparison.by);
            let tests = first_few(&tests, MOST_NAMED, ", ");
            regressions.push(format!("{subject} {} got worse in {tests}", pairing.candidate));
        }
    }
    regressions
}

fn test_and_bug(group: &Group, group_by: &[String]) -> String {
    let test = match group.labels.get("test") {
        Some(Some(test)) => test.clone(),
        _ => group_name(group, group_by),
    };
    match group.new_anomalies.as_slice() {
        [] => format!("{test} (more runs fail)"),
        anomalies => format!("{test} ({})", first_few(anomalies, MOST_NAMED, ", ")),
    }
}

/// What a reader would call one group. It is a test, unless one test is several groups or a group is several tests.
fn group_noun(comparison: &Comparison) -> &'static str {
    let has_one_group_per_test = |pairing: &Pairing| {
        let tests: BTreeSet<_> = pairing.groups.iter().filter_map(|it| it.labels.get("test")).collect();
        tests.len() == pairing.groups.len()
    };
    if comparison.comparisons.iter().all(has_one_group_per_test) { "test" } else { "test configuration" }
}

/// A group's class in words. Clean runs that may be luck are not called a fix.
fn result(group: &Group) -> String {
    if group.may_be_luck() { "possibly fixed".to_owned() } else { group.class.name().replace('-', " ") }
}

/// The group's value of the label `name`.
fn label(group: &Group, name: &str) -> String {
    group.labels[name].clone().unwrap_or_else(|| format!("no {name}"))
}

/// The group's values of the labels `names`: `append, list-append, serializable`.
pub(super) fn group_name(group: &Group, names: &[String]) -> String {
    let values: Vec<String> = names.iter().map(|name| label(group, name)).collect();
    if values.is_empty() { "all runs".to_owned() } else { values.join(", ") }
}

fn footnotes(comparison: &Comparison) -> Vec<String> {
    let mut notes = Vec::new();
    if comparison.unlabelled_runs > 0 {
        notes.push(format!("Left out: {} with no {}.", counted(comparison.unlabelled_runs, "run"), comparison.by));
    }
    if !comparison.unpaired_databases.is_empty() {
        let databases = comparison.unpaired_databases.join(", ");
        notes.push(format!("Left out, for lack of two versions to compare: {databases}."));
    }
    notes.extend(comparison.status.stale_entries.iter().cloned());
    notes
}

/// Writes the section about one baseline and candidate.
struct SectionWriter<'a> {
    comparison: &'a Comparison,
    pairing: &'a Pairing,
    dir: &'a Path,
}

impl SectionWriter<'_> {
    fn section(&self) -> Section {
        let Pairing { database, baseline, candidate, groups, bugs } = self.pairing;
        let subject = database.as_ref().unwrap_or(&self.comparison.by);
        let mut title = format!("{subject} {candidate} against baseline {baseline}");
        let mut label_columns = Vec::new();
        for name in &self.comparison.group_by {
            // A model or level that all groups share goes in the title, so that the table fits a terminal.
            match self.value_shared_by_all(name) {
                Some(value) if is_from_analysis(name) => title += &format!(", {value}"),
                _ => label_columns.push(name.clone()),
            }
        }
        let mut columns = vec!["result".to_owned()];
        columns.extend(label_columns.iter().cloned());
        columns.extend([baseline, candidate].map(|value| format!("violations in {value}")));
        Section {
            title,
            columns,
            entries: groups.iter().map(|group| self.entry(group, &label_columns)).collect(),
            bugs: bugs.iter().map(signatures::describe).collect(),
            figures: service::table(self.comparison, self.pairing),
        }
    }

    fn value_shared_by_all(&self, label: &str) -> Option<&str> {
        let groups = &self.pairing.groups;
        let value = groups.first()?.labels[label].as_deref()?;
        groups.iter().all(|group| group.labels[label].as_deref() == Some(value)).then_some(value)
    }

    fn entry(&self, group: &Group, label_columns: &[String]) -> Entry {
        let mut before = violations_among(&group.baseline.runs);
        if group.baseline_value != self.pairing.baseline {
            before += &format!(" in {}", group.baseline_value);
        }
        let mut cells = vec![result(group)];
        cells.extend(label_columns.iter().map(|name| label(group, name)));
        cells.extend([before, violations_among(&group.candidate.runs)]);

        let mut notes = Vec::from_iter(self.reason_for_class(group).map(Note::from));
        notes.extend(self.anomalies(group));
        notes.extend(group.called_out.iter().map(|&outcome| Note::from(call_out(group, outcome))));
        for change in &group.functions {
            notes.extend(change.worse.iter().map(|&shift| Note::from(service::call_out(change, shift))));
        }
        let status = match group.class {
            Class::Regressed => Status::Failed,
            Class::NotComparable => Status::Skipped,
            Class::StillFailing | Class::Known | Class::Fixed | Class::Unchanged => Status::Passed,
        };
        Entry { name: group_name(group, &self.comparison.group_by), status, cells, notes }
    }

    /// Why the group has its class, unless the table says all there is to say.
    fn reason_for_class(&self, group: &Group) -> Option<String> {
        let (baseline, candidate) = (&group.baseline_value, &self.pairing.candidate);
        match group.class {
            Class::Unchanged | Class::Known => None,
            Class::Regressed | Class::StillFailing if group.new_anomalies.is_empty() => self.change_of_rate(group),
            Class::Regressed | Class::StillFailing => Some(format!(
                "New in {candidate}, never seen in {baseline}: {}. One violation proves a bug, however rare. {}",
                group.new_anomalies.join(", "),
                self.change_of_rate(group)?
            )),
            Class::Fixed => self.chance_of_luck(group),
            Class::NotComparable => self.what_is_missing(group),
        }
    }

    fn change_of_rate(&self, group: &Group) -> Option<String> {
        let (before, after) = (group.baseline.uncovered_rate().share(), group.candidate.uncovered_rate().share());
        let aside = if group.baseline.known + group.candidate.known > 0 { ", known bugs aside," } else { "" };
        let share = format!("The share of runs that fail{aside}");
        let (from, to) = (percent(before), percent(after));
        if after <= before {
            let change = if from == to { format!("stayed at {to}") } else { format!("fell from {from} to {to}") };
            return Some(format!("{share} {change}."));
        }
        let chance = group.adjusted_p_value?;
        let allowance = if Some(chance) == group.p_value { "" } else { ", allowing for the number of tests compared" };
        let test = format!("({}{allowance})", p_value(chance));
        let judgement = if is_significant(chance, self.comparison.alpha) {
            format!("too much to be chance {test}")
        } else if group.new_anomalies.is_empty() {
            format!("which could be chance {test}")
        } else {
            format!("which could be chance {test}, so {} may have the bug too", group.baseline_value)
        };
        Some(format!("{share} rose from {from} to {to}, {judgement}."))
    }

    fn chance_of_luck(&self, group: &Group) -> Option<String> {
        let (candidate, luck) = (&self.pairing.candidate, percent(group.chance_of_luck?));
        let by_luck = format!("If both failed equally often, luck would give this result {luck} of the time");
        Some(match group.runs_to_settle? {
            0 => format!("{candidate} has enough passes to call it fixed. {by_luck}."),
            more => format!(
                "{candidate} has too few runs to call it fixed. {by_luck}. It would take {} to rule that out.",
                counted(more, "more passing run")
            ),
        })
    }

    fn what_is_missing(&self, group: &Group) -> Option<String> {
        let sides = [(&group.baseline_value, &group.baseline.runs), (&self.pairing.candidate, &group.candidate.runs)];
        let was_skipped = sides.iter().any(|(_, runs)| runs.total() == 0);
        let fails_as_it_should = sides.iter().all(|(_, runs)| runs.of(Outcome::ExpectedFailure) == runs.total());
        if was_skipped || fails_as_it_should {
            return None;
        }
        let lacking: Vec<&str> =
            sides.iter().filter(|(_, runs)| runs.rate().runs == 0).map(|(value, _)| value.as_str()).collect();
        Some(format!("No run of {} counts as a pass or a violation.", lacking.join(" or ")))
    }

    /// The candidate's anomalies, new ones first, or else those that it no longer shows. The first is explained.
    fn anomalies(&self, group: &Group) -> Vec<Note> {
        let (value, side) = match group.class {
            Class::Fixed => (&group.baseline_value, &group.baseline),
            _ => (&self.pairing.candidate, &group.candidate),
        };
        let mut kinds: Vec<(&String, &Kind)> = side.anomalies.iter().collect();
        let size = |kind: &Kind| kind.example.counterexample_operations.unwrap_or(u64::MAX);
        kinds.sort_by_key(|(name, kind)| (!group.new_anomalies.contains(name), kind.is_known(), size(kind)));

        let mut notes = Vec::new();
        for (name, kind) in kinds {
            let Kind { runs, example, .. } = kind;
            let name = if kind.is_known() { format!("{name} (known)") } else { name.clone() };
            let seen = format!("{name} in {} of {} of {value}", thousands(runs), counted(side.runs.rate().runs, "run"));
            let text = match example.counterexample_operations.map(|size| counted(size, "operation")) {
                Some(size) => format!("{seen}. The smallest counterexample has {size}, from {}", example.path),
                None => format!("{seen}, such as {}", example.path),
            };
            let is_news = notes.is_empty() && group.class != Class::StillFailing && !kind.is_known();
            let explanation = if is_news { example.explanation.clone() } else { None };
            let bundle = example.evidence.as_ref().map(|bundle| self.dir.join(bundle).display().to_string());
            notes.push(Note { text, explanation, bundle });
        }
        notes
    }
}

/// Says that an outcome which no rate counts, such as `unknown`, needs a look.
fn call_out(group: &Group, outcome: Outcome) -> String {
    let share = |runs: &Tally| format!("{} of {}", thousands(runs.of(outcome)), counted(runs.total(), "run"));
    let (before, after) = (share(&group.baseline.runs), share(&group.candidate.runs));
    match outcome {
        Outcome::UnexpectedPass => format!("{} in {after}: check that the test still works.", alarm(outcome)),
        _ => format!("{} from {before} to {after}.", alarm(outcome)),
    }
}

/// Why an outcome is called out.
fn alarm(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::UnexpectedPass => "An expected failure passed",
        Outcome::Unknown => "Unknowns rose",
        Outcome::Error => "Errors rose",
        Outcome::ExpectedFailure => "Expected failures rose",
        Outcome::Violation => "Violations rose",
        Outcome::Consistent => "Passes rose",
    }
}
