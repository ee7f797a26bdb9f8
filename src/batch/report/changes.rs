//! Puts into words how the verdicts of two sweeps differ.

use super::document::{Document, Entry, Section, Status, incompleteness};
use crate::batch::compare::{Change, Changes, Outcome, Standing};
use crate::check::words::{counted, thousands};

impl Document {
    /// A comparison of two sweeps.
    pub fn of_changes(changes: &Changes) -> Document {
        let warning = incompleteness(&changes.incomplete);
        let answer = match changes.regressed {
            true => "Regression",
            false if warning.is_some() => "Inconclusive",
            false => "No regression",
        };
        let regressions = changes.changed.iter().filter(|change| change.is_regression()).count() as u64;
        let mut headline = format!(
            "{answer}: {} of {} changed, {} to a violation.",
            thousands(changes.changed.len() as u64),
            counted(changes.compared, "verdict"),
            thousands(regressions),
        );
        if !changes.new_violations.is_empty() {
            let count = counted(changes.new_violations.len() as u64, "new violation");
            headline += &format!(" The second sweep also has {count} in histories that the first lacks.");
        }

        let new_violations = changes.new_violations.iter().map(|after| entry("new", Status::Failed, None, after));
        let entries: Vec<Entry> = new_violations.chain(changes.changed.iter().map(changed_entry)).collect();
        let mut sections = Vec::new();
        if !entries.is_empty() {
            let columns = ["result", "before", "after", "level", "path"].map(String::from).into();
            let title = "Verdicts that changed".into();
            sections.push(Section { title, columns, entries, bugs: Vec::new(), figures: None });
        }

        let mut footnotes = Vec::new();
        for (which, runs) in [("first", &changes.removed), ("second", &changes.added)] {
            if runs.total() > 0 {
                let violations = counted(runs.of(Outcome::Violation), "violation");
                footnotes.push(format!("Only in the {which}: {} ({violations}).", counted(runs.total(), "verdict")));
            }
        }
        Document { headline, warning, doubts: Vec::new(), sections, footnotes }
    }
}

fn changed_entry(change: &Change) -> Entry {
    let (result, status) = match (change.before.outcome, change.after.outcome) {
        _ if change.is_regression() => ("regressed", Status::Failed),
        (Outcome::Violation, Outcome::Consistent) => ("fixed", Status::Passed),
        (_, Outcome::Unknown | Outcome::Error) => ("no answer", Status::Skipped),
        (_, Outcome::UnexpectedPass) => ("unexpected pass", Status::Passed),
        _ => ("changed", Status::Passed),
    };
    entry(result, status, Some(&change.before), &change.after)
}

fn entry(result: &str, status: Status, before: Option<&Standing>, after: &Standing) -> Entry {
    let level = after.level.or(before.and_then(|before| before.level)).map_or("no level", |level| level.name());
    let before = before.map_or("not run".into(), verdict);
    Entry {
        name: format!("{}, {level}", after.path),
        status,
        cells: vec![result.into(), before, verdict(after), level.into(), after.path.clone()],
        notes: Vec::new(),
    }
}

/// `consistent`, `unknown (timeout)` or `violation (G0, G1a)`.
fn verdict(standing: &Standing) -> String {
    match (standing.reason, &*standing.anomalies) {
        (Some(reason), _) => format!("{} ({reason})", standing.verdict),
        (None, []) => standing.verdict.to_string(),
        (None, anomalies) => format!("{} ({})", standing.verdict, anomalies.join(", ")),
    }
}
