//! Puts a comparison into words.

use std::path::Path;

use super::document::{Document, Entry, Note, Section, Status};
use super::{service, signatures};
use crate::batch::compare::statistics::is_significant;
use crate::batch::compare::{
    Change, Changes, Class, Comparison, Group, Kind, Outcome, Pairing, Standing, Tally, is_from_analysis,
};
use crate::check::words::{counted, thousands};

/// Stands for a label that a run does not have.
pub(super) const NONE: &str = "(none)";

impl Document {
    /// A comparison of two values of a label. Bundles are named by their path under `dir`.
    pub fn of_comparison(comparison: &Comparison, dir: &Path) -> Document {
        let groups = || comparison.comparisons.iter().flat_map(|pairing| &pairing.groups);
        let share = |&class: &Class| {
            let count = groups().filter(|group| group.class == class).count() as u64;
            (count > 0).then(|| format!("{} {}", thousands(count), class.name().replace('-', " ")))
        };
        let warning = warning(&comparison.status.incomplete);
        let answer = match comparison.regressed {
            true => "Regression",
            false if groups().all(|group| group.class == Class::NotComparable) => "Nothing could be compared",
            false if warning.is_some() || !comparison.doubts.is_empty() => "Inconclusive",
            false => "No regression",
        };
        let shares = Class::ALL.iter().filter_map(share).collect::<Vec<_>>().join(", ");
        let mut headline = format!("{answer}: of {}, {shares}.", counted(groups().count() as u64, "group"));
        headline.extend(comparison.doubts.iter().map(|doubt| format!(" {doubt}")));
        for &outcome in Outcome::ALL {
            let count = groups().filter(|group| group.called_out.contains(&outcome)).count() as u64;
            headline.extend((count > 0).then(|| format!(" {} in {}.", alarm(outcome), counted(count, "group"))));
        }
        let is_worse = |group: &&Group| group.functions.iter().any(|change| !change.worse.is_empty());
        if let count @ 1.. = groups().filter(is_worse).count() as u64 {
            headline += &format!(" Availability or latency got worse in {}.", counted(count, "group"));
        }
        let unlabelled = comparison.unlabelled_runs;
        let left_out = format!("Left out: {} with no {}.", counted(unlabelled, "run"), comparison.by);
        let unpaired = &comparison.unpaired_databases;
        let unpaired_note = format!("Left out, for lack of two versions to compare: {}.", unpaired.join(", "));
        let footnotes = [(unlabelled > 0).then_some(left_out), (!unpaired.is_empty()).then_some(unpaired_note)];
        let section = |pairing| Teller { comparison, pairing, dir }.section();
        Document {
            headline,
            warning,
            doubts: comparison.doubts.clone(),
            sections: comparison.comparisons.iter().map(section).collect(),
            footnotes: footnotes.into_iter().flatten().chain(comparison.status.stale_entries.clone()).collect(),
        }
    }

    /// A comparison of two sweeps.
    pub fn of_changes(changes: &Changes) -> Document {
        let regressions = changes.changed.iter().filter(|change| change.is_regression()).count() as u64;
        let warning = warning(&changes.incomplete);
        let answer = match changes.regressed {
            true => "Regression",
            false if warning.is_some() => "Inconclusive",
            false => "No regression",
        };
        let mut headline = format!(
            "{answer}: {} of {} changed, {} to a violation.",
            thousands(changes.changed.len() as u64),
            counted(changes.compared, "verdict"),
            thousands(regressions),
        );
        if !changes.new_violations.is_empty() {
            headline +=
                &format!(" Only the second has {}.", counted(changes.new_violations.len() as u64, "new violation"));
        }
        let section = Section {
            title: "Verdicts that changed".into(),
            columns: ["result", "before", "after", "level", "path"].map(String::from).into(),
            entries: changes.new_violations.iter().map(arrival).chain(changes.changed.iter().map(change)).collect(),
            bugs: Vec::new(),
            figures: None,
        };
        let only = |(which, runs): (&str, &Tally)| {
            let violations = counted(runs.of(Outcome::Violation), "violation");
            (runs.total() > 0)
                .then(|| format!("Only in the {which}: {} ({violations}).", counted(runs.total(), "verdict")))
        };
        Document {
            headline,
            warning,
            doubts: Vec::new(),
            sections: Vec::from_iter((!section.entries.is_empty()).then_some(section)),
            footnotes: [("first", &changes.removed), ("second", &changes.added)].into_iter().filter_map(only).collect(),
        }
    }
}

fn warning(incomplete: &[String]) -> Option<String> {
    (!incomplete.is_empty()).then(|| format!("These results are incomplete: {}.", incomplete.join("; ")))
}

fn verdict(standing: &Standing) -> String {
    match (standing.reason, &*standing.anomalies) {
        (Some(reason), _) => format!("{} ({reason})", standing.verdict),
        (None, []) => standing.verdict.to_string(),
        (None, anomalies) => format!("{} ({})", standing.verdict, anomalies.join(", ")),
    }
}

/// A violation that only the later sweep has.
fn arrival(after: &Standing) -> Entry {
    verdict_entry("new", Status::Failed, None, after)
}

fn change(change: &Change) -> Entry {
    let (result, status) = match (change.before.outcome, change.after.outcome) {
        _ if change.is_regression() => ("regressed", Status::Failed),
        (Outcome::Violation, Outcome::Consistent) => ("fixed", Status::Passed),
        (_, Outcome::Unknown | Outcome::Error) => ("undecided", Status::Skipped),
        (_, Outcome::UnexpectedPass) => ("unexpected pass", Status::Passed),
        _ => ("changed", Status::Passed),
    };
    verdict_entry(result, status, Some(&change.before), &change.after)
}

fn verdict_entry(result: &str, status: Status, before: Option<&Standing>, after: &Standing) -> Entry {
    let level = after.level.or(before.and_then(|before| before.level)).map_or(NONE, |level| level.name());
    let before = before.map_or("not run".into(), verdict);
    Entry {
        name: format!("{}, {level}", after.path),
        status,
        cells: vec![result.into(), before, verdict(after), level.into(), after.path.clone()],
        notes: Vec::new(),
    }
}

/// Tells of one pairing.
struct Teller<'a> {
    comparison: &'a Comparison,
    pairing: &'a Pairing,
    dir: &'a Path,
}

impl Teller<'_> {
    fn section(&self) -> Section {
        let Pairing { database, baseline, candidate, groups, bugs } = self.pairing;
        let subject = database.as_ref().unwrap_or(&self.comparison.by);
        let sides = [baseline, candidate].map(|value| format!("violations in {value}"));
        // A model or level that all groups share goes in the title, so that the table fits a terminal.
        let shared = |name: &str| {
            let value = groups.first()?.labels[name].as_deref().filter(|_| is_from_analysis(name))?;
            groups.iter().all(|group| group.labels[name].as_deref() == Some(value)).then_some(value)
        };
        let (common, varying): (Vec<_>, Vec<_>) =
            self.comparison.group_by.iter().partition(|name| shared(name).is_some());
        let common: String = common.into_iter().filter_map(|name| Some(format!(", {}", shared(name)?))).collect();
        Section {
            title: format!("{subject} {candidate} against baseline {baseline}{common}"),
            columns: ["result".to_owned()].into_iter().chain(varying.iter().copied().cloned()).chain(sides).collect(),
            entries: groups.iter().map(|group| self.entry(group, &varying)).collect(),
            bugs: bugs.iter().map(signatures::describe).collect(),
            figures: service::table(self.pairing, &self.comparison.group_by),
        }
    }

    fn entry(&self, group: &Group, columns: &[&String]) -> Entry {
        let label = |name: &String| group.labels[name].clone().unwrap_or(NONE.into());
        let labels: Vec<String> = self.comparison.group_by.iter().map(label).collect();
        let cells = columns.iter().copied().map(label);
        let mut sides = [&group.baseline, &group.candidate].map(|side| runs(&side.runs));
        if group.baseline_value != self.pairing.baseline {
            sides[0] += &format!(" in {}", group.baseline_value);
        }
        let mut notes: Vec<Note> = self.why(group).map(Note::from).into_iter().chain(self.anomalies(group)).collect();
        notes.extend(group.called_out.iter().map(|&outcome| self.call_out(group, outcome).into()));
        for change in &group.functions {
            notes.extend(change.worse.iter().map(|&shift| service::call_out(change, shift).into()));
        }
        Entry {
            name: if labels.is_empty() { "all runs".into() } else { labels.join(", ") },
            status: match group.class {
                Class::Regressed => Status::Failed,
                Class::NotComparable => Status::Skipped,
                Class::StillFailing | Class::Known | Class::Fixed | Class::Unchanged => Status::Passed,
            },
            cells: [group.class.name().replace('-', " ")].into_iter().chain(cells).chain(sides).collect(),
            notes,
        }
    }

    fn why(&self, group: &Group) -> Option<String> {
        let (baseline, candidate) = (&group.baseline_value, &self.pairing.candidate);
        let (before, after) = (group.baseline.uncovered_rate(), group.candidate.uncovered_rate());
        let aside = if group.baseline.known + group.candidate.known > 0 { ", known bugs aside," } else { "" };
        let rates = group.p_value.zip(group.adjusted_p_value).map(|(raw, adjusted)| {
            let higher =
                if is_significant(adjusted, self.comparison.alpha) { "significantly" } else { "not significantly" };
            let (from, to) = (percent(before.share()), percent(after.share()));
            let (raw, adjusted) = (probability(raw), probability(adjusted));
            format!(
                "The rate{aside} went from {from} to {to}, which is {higher} higher (p {raw}, corrected p {adjusted})."
            )
        });
        Some(match group.class {
            Class::Unchanged | Class::Known => return None,
            Class::Regressed | Class::StillFailing if group.new_anomalies.is_empty() => rates?,
            Class::Regressed | Class::StillFailing => {
                format!("New in {candidate}, never seen in {baseline}: {}. {}", group.new_anomalies.join(", "), rates?)
            }
            Class::Fixed => {
                let luck = percent(group.chance_of_luck?);
                let verdict = match group.runs_to_settle? {
                    0 => "That is settled".to_owned(),
                    more => format!("{} of {candidate} would settle it", counted(more, "more clean run")),
                };
                format!("If nothing had changed, the chance of a clean {candidate} by luck would be {luck}. {verdict}.")
            }
            // The table says all there is to say about a test that one side lacks, or that fails as it should.
            Class::NotComparable if group.baseline.runs.total() == 0 || group.candidate.runs.total() == 0 => {
                return None;
            }
            Class::NotComparable if [&group.baseline, &group.candidate].iter().all(|side| is_control(&side.runs)) => {
                return None;
            }
            Class::NotComparable => {
                let lacking = [(baseline, before), (candidate, after)].into_iter().filter(|(_, rate)| rate.runs == 0);
                let lacking: Vec<&str> = lacking.map(|(value, _)| &**value).collect();
                format!("No run of {} counts as a pass or a violation.", lacking.join(" or "))
            }
        })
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
        let note = |(place, (name, kind)): (usize, (&String, &Kind))| {
            let Kind { runs, example, .. } = kind;
            let name = if kind.is_known() { format!("{name} (known)") } else { name.clone() };
            let seen = format!("{name} in {} of {} of {value}", thousands(runs), counted(side.runs.rate().runs, "run"));
            let text = match example.counterexample_operations.map(|size| counted(size, "operation")) {
                Some(size) => format!("{seen}. The smallest counterexample has {size}, from {}", example.path),
                None => format!("{seen}, such as {}", example.path),
            };
            let is_news = place == 0 && group.class != Class::StillFailing && !kind.is_known();
            let bundle = example.evidence.as_ref().map(|bundle| self.dir.join(bundle).display().to_string());
            Note { text, explanation: example.explanation.clone().filter(|_| is_news), bundle }
        };
        kinds.into_iter().enumerate().map(note).collect()
    }

    fn call_out(&self, group: &Group, outcome: Outcome) -> String {
        let share = |runs: &Tally| format!("{} of {}", thousands(runs.of(outcome)), counted(runs.total(), "run"));
        let (before, after) = (share(&group.baseline.runs), share(&group.candidate.runs));
        match outcome {
            Outcome::UnexpectedPass => format!("{} in {after}: check that the test still works.", alarm(outcome)),
            _ => format!("{} from {before} to {after}.", alarm(outcome)),
        }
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

fn is_control(runs: &Tally) -> bool {
    runs.total() > 0 && runs.of(Outcome::ExpectedFailure) == runs.total()
}

/// `3 of 20 (+2 unknowns)`.
pub(super) fn runs(tally: &Tally) -> String {
    let rate = tally.rate();
    let decided = format!("{} of {}", thousands(rate.violations), thousands(rate.runs));
    let apart = tally.apart().map(|(outcome, count)| counted(count, &outcome.name().replace('-', " ")));
    match apart.collect::<Vec<_>>().join(", ") {
        _ if tally.total() == 0 => "not run".into(),
        apart if apart.is_empty() => decided,
        apart => format!("{decided} (+{apart})"),
    }
}

/// A share that is not 0 or 1 never looks as if it were.
pub(super) fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        100.0 => "100%".into(),
        ..0.001 => "under 0.001%".into(),
        small @ ..0.1 => format!("{small:.3}%"),
        99.9.. => "over 99.9%".into(),
        usual => format!("{usual:.1}%").replace(".0%", "%"),
    }
}

pub(super) fn probability(chance: f64) -> String {
    if chance < 0.0001 { "< 0.0001".into() } else { format!("= {chance:.0$}", if chance < 0.01 { 4 } else { 3 }) }
}
