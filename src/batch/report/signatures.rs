//! Bugs in words, for the report and for `compare`.

use super::logs::Logs;
use super::narrative::percent;
use super::shortlist::Shortlist;
use crate::batch::compare::{Bug, CandidateBug, Sightings, Span, Specimen, Survey, Timeline};
use crate::check::words::counted;

const MOST_SIGNATURES: usize = 60;
const MOST_DATABASES: usize = 6;

/// One bug of the report.
pub(super) struct Entry<'a> {
    pub signature: &'a str,
    pub bug: &'a Bug,
    pub databases: Vec<InDatabase<'a>>,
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
                });
            }
        }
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
        (new, false) => format!("no ticket in {}; else {tickets}", counted(new, "run")),
    }
}

/// In which versions a bug is.
pub(super) fn versions(span: &Span) -> String {
    let Span { first_bad, last_bad, .. } = span;
    if !span.is_ordered {
        return format!("seen in {last_bad}; the versions have no known order.");
    }
    let since = match &span.not_seen_in {
        Some(newest) => format!("not seen in {} of its tests since, up to {newest}", counted(span.runs_since, "run")),
        None if span.is_in_newest => "that is the newest version".into(),
        None => "no later version ran its tests".into(),
    };
    let before = match span.last_clean.as_ref().zip(span.chance_of_luck) {
        Some((clean, luck)) => format!(
            "The last clean version is {clean}, with {} up to it; the chance of that by luck is {}.",
            counted(span.clean_runs, "clean run"),
            percent(luck)
        ),
        None => "No earlier version ran its tests.".into(),
    };
    format!("first seen in {first_bad}, last in {last_bad}; {since}. {before}")
}

/// One line of `compare`.
pub(super) fn describe(bug: &CandidateBug) -> String {
    let seen = format!("{} ({}) in {}", bug.signature, coverage(&bug.runs), counted(bug.runs.total, "run"));
    match &bug.versions {
        Some(span) => format!("{seen}: {}", versions(span)),
        None => format!("{seen}."),
    }
}
