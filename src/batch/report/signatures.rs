//! Bugs in words, for the report and for `compare`.

use std::collections::BTreeSet;

use super::logs::Logs;
use super::numbers::{first_few, percent};
use super::shortlist::Shortlist;
use crate::batch::compare::{Bug, CandidateBug, Sightings, Span, Specimen, Survey, Timeline};
use crate::check::words::counted;

const MOST_SIGNATURES: usize = 60;
const MOST_DATABASES: usize = 6;
/// The most databases, and the most tests, that a bug's line at the top of the report names.
const MOST_NAMED: usize = 2;

/// One bug of the report.
pub(super) struct Entry<'a> {
    pub signature: &'a str,
    pub bug: &'a Bug,
    pub databases: Vec<InDatabase<'a>>,
}

impl Entry<'_> {
    /// `postgres 12.3, test append; sqlite 3.40, test wal`, or as much of that as is known.
    pub fn whereabouts(&self) -> String {
        let unexpected = self.databases.iter().filter(|database| !database.example.is_expected);
        let places: Vec<String> = unexpected.map(InDatabase::whereabouts).filter(|place| !place.is_empty()).collect();
        first_few(&places, MOST_NAMED, "; ")
    }
}

/// A bug in one database.
pub(super) struct InDatabase<'a> {
    pub name: Option<&'a str>,
    /// `None` if its runs have no version, or are all expected to fail.
    pub span: Option<Span>,
    pub example: &'a Specimen,
    /// The version and the test of the example's run.
    pub version: Option<&'a str>,
    pub test: Option<&'a str>,
    pub logs: Logs,
    /// The tests that show it though they are meant to pass.
    tests: BTreeSet<&'a str>,
}

impl InDatabase<'_> {
    fn whereabouts(&self) -> String {
        let versions = match &self.span {
            Some(span) if span.is_ordered && span.first_bad != span.last_bad => {
                Some(format!("{} to {}", span.first_bad, span.last_bad))
            }
            _ => self.version.map(str::to_owned),
        };
        let system: Vec<&str> = self.name.into_iter().chain(versions.as_deref()).collect();
        let mut parts = vec![system.join(" ")];
        if !self.tests.is_empty() {
            let noun = if self.tests.len() == 1 { "test" } else { "tests" };
            parts.push(format!("{noun} {}", first_few(&Vec::from_iter(&self.tests), MOST_NAMED, ", ")));
        }
        parts.retain(|part| !part.is_empty());
        parts.join(", ")
    }
}

/// New bugs first, and then those in the most runs.
pub(super) fn entries(survey: &Survey) -> Shortlist<Entry<'_>> {
    let timeline = Timeline::of(survey);
    Shortlist::of(survey.bugs.sorted().into_iter(), MOST_SIGNATURES, |(signature, bug)| {
        let spans = timeline.spans(bug);
        let mut examples: Vec<_> =
            bug.examples.iter().map(|(&cell, example)| (&survey.cells()[cell], example)).collect();
        examples.sort_by_key(|(_, example)| example.rank());
        let mut databases: Vec<InDatabase> = Vec::new();
        for (cell, example) in examples {
            let name = cell.database.as_deref();
            if databases.len() < MOST_DATABASES && databases.iter().all(|known| known.name != name) {
                databases.push(InDatabase {
                    name,
                    span: spans.iter().find(|span| span.database.as_deref() == name).cloned(),
                    example,
                    version: cell.value.as_deref(),
                    test: cell.group.first().and_then(Option::as_deref),
                    logs: Logs::of(&example.finding.path, &example.finding.nodes),
                    tests: BTreeSet::new(),
                });
            }
            if !example.is_expected
                && let Some(database) = databases.iter_mut().find(|known| known.name == name)
            {
                database.tests.extend(cell.group.first().and_then(Option::as_deref));
            }
        }
        databases.sort_by_key(|database| database.name.is_none());
        Entry { signature, bug, databases }
    })
}

/// Whether some runs of a bug are covered, and by what.
pub(super) fn coverage(runs: &Sightings) -> String {
    let tickets = runs.tickets.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
    match (runs.new, runs.tickets.is_empty()) {
        (0, true) => "expected".into(),
        (0, false) => format!("known as {tickets}"),
        (_, true) => "no ticket".into(),
        (new, false) => format!("known as {tickets}, except in {} with no ticket", counted(new, "run")),
    }
}

/// In which versions a bug is.
pub(super) fn versions(span: &Span) -> String {
    let Span { first_bad, last_bad, .. } = span;
    if !span.is_ordered {
        return format!("seen in {last_bad}; the versions have no known order.");
    }
    let mut text = if first_bad == last_bad {
        format!("seen in {last_bad}")
    } else {
        format!("seen from {first_bad} to {last_bad}")
    };
    text += &match &span.not_seen_in {
        Some(newest) => format!(", and not in {} of later versions, up to {newest}.", counted(span.runs_since, "run")),
        None if span.is_in_newest => ", which is the newest version.".to_owned(),
        None => ". No later version ran the tests that show it.".to_owned(),
    };
    text += &match span.last_clean.as_ref().zip(span.chance_of_luck) {
        Some((clean, luck)) => format!(
            " Not seen in {} of earlier versions, up to {clean}. If it had been there all along, luck would hide it so \
             well {} of the time.",
            counted(span.clean_runs, "run"),
            percent(luck)
        ),
        None => " No earlier version ran the tests that show it.".to_owned(),
    };
    text
}

/// One line of `compare`.
pub(super) fn describe(bug: &CandidateBug) -> String {
    let seen = format!("{} ({}) in {}", bug.signature, coverage(&bug.runs), counted(bug.runs.total, "run"));
    match &bug.versions {
        Some(span) => format!("{seen}: {}", versions(span)),
        None => format!("{seen}."),
    }
}
