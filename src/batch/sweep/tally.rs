//! Running counts of a sweep's rows, for its progress bar, summary and exit code.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::record::Record;
use crate::batch::pipeline::{FailOn, RowKind};
use crate::batch::tables::{AnomalyRow, VerdictRow};
use crate::kernel::history::Level;
use crate::kernel::verdict::{Reason, Verdict};

/// How many rows of each verdict are kept to be shown.
const EXAMPLES: usize = 3;

/// What a tally needs of a row.
#[derive(Clone, Debug)]
pub(super) struct Brief {
    pub(super) verdict: Verdict,
    level: Option<Level>,
    reason: Option<Reason>,
    anomaly: Option<String>,
    message: Option<String>,
    /// For a violation, `None` means that an earlier release checked it.
    pub(super) rest: Option<Verdict>,
}

impl Brief {
    pub(super) const COLUMNS: [&str; 6] = ["verdict", "level", "reason", "anomalies", "message", "rest"];

    pub(super) fn of(row: &VerdictRow) -> Brief {
        let (anomaly, message) = (row.anomalies.first().cloned(), row.message.clone());
        Brief { verdict: row.verdict, level: row.level, reason: row.reason, anomaly, message, rest: row.rest }
    }

    pub(super) fn has_undecided_rest(&self) -> bool {
        self.verdict == Verdict::Violation && self.rest != Some(Verdict::Consistent)
    }

    fn describe(&self, path: &str) -> String {
        let message = self.message.as_deref().unwrap_or_default();
        match (&self.anomaly, self.level) {
            // An error's message begins with its path.
            _ if self.verdict == Verdict::Error => message.into(),
            (Some(anomaly), Some(level)) if self.rest == Some(Verdict::Unknown) => {
                format!("{path}: {anomaly} at {level}, and {message}")
            }
            (Some(anomaly), Some(level)) => format!("{path}: {anomaly} at {level}"),
            _ => format!("{path}: {message}"),
        }
    }
}

/// What a tally needs of a finding.
#[derive(Clone, Debug)]
pub(super) struct Sighting {
    level: Option<Level>,
    pub(super) anomaly: String,
    pub(super) signature: String,
    pub(super) ticket: Option<String>,
}

impl Sighting {
    /// Adds `row` to a history's sightings, unless one like it is there. A history can have a finding for each key.
    pub(super) fn note(sightings: &mut Vec<Sighting>, row: &AnomalyRow) {
        if !sightings.iter().any(|seen| seen.level == row.level && seen.signature == row.signature) {
            let (anomaly, signature, ticket) = (row.anomaly.clone(), row.signature.clone(), row.ticket.clone());
            sightings.push(Sighting { level: row.level, anomaly, signature, ticket });
        }
    }
}

/// What a tally needs of a history.
#[derive(Clone, Copy)]
pub(super) struct Counted<'a> {
    pub(super) path: &'a str,
    pub(super) rows: &'a [Brief],
    pub(super) findings: &'a [Sighting],
    pub(super) version: Option<&'a str>,
    pub(super) started_at: Option<Timestamp>,
    pub(super) expected: Option<Verdict>,
    pub(super) recorded: Option<Verdict>,
}

/// The findings with one signature that no entry covers and no rule expects.
#[derive(Clone, Debug)]
pub struct NewFinding {
    /// How many histories show it.
    pub histories: u64,
    /// The earliest of them.
    pub path: String,
    /// That history's version.
    pub version: Option<String>,
    started_at: Option<Timestamp>,
}

/// The rows of the histories that a sweep took, checked or reused.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    counts: BTreeMap<RowKind, u64>,
    /// Rows by verdict and their first anomaly or their reason.
    pub causes: BTreeMap<(Verdict, String), u64>,
    /// For each verdict but `consistent`, the first few rows by path, each as a line.
    pub examples: BTreeMap<Verdict, BTreeSet<String>>,
    /// By signature.
    pub new_findings: BTreeMap<String, NewFinding>,
    /// For each ticket, the histories in which it covers a finding.
    pub known: BTreeMap<String, u64>,
}

impl Tally {
    pub(super) fn add_record(&mut self, record: &Record) {
        let Some(first) = record.rows.verdicts.first() else { return };
        let mut findings = Vec::new();
        for row in &record.rows.anomalies {
            Sighting::note(&mut findings, row);
        }
        self.add(Counted {
            path: &first.path,
            rows: &record.rows.verdicts.iter().map(Brief::of).collect::<Vec<_>>(),
            findings: &findings,
            version: first.version.as_deref(),
            started_at: first.started_at,
            expected: first.expected,
            recorded: first.recorded_verdict,
        });
    }

    pub(super) fn add(&mut self, history: Counted) {
        for row in history.rows {
            self.add_row(history, row);
        }
        let tickets: BTreeSet<&String> = history.findings.iter().filter_map(|seen| seen.ticket.as_ref()).collect();
        for ticket in tickets {
            *self.known.entry(ticket.clone()).or_default() += 1;
        }
        if history.expected != Some(Verdict::Violation) {
            let uncovered = history.findings.iter().filter(|seen| seen.ticket.is_none());
            for signature in uncovered.map(|seen| &seen.signature).collect::<BTreeSet<_>>() {
                self.add_new_finding(history, signature);
            }
        }
    }

    fn add_row(&mut self, history: Counted, row: &Brief) {
        let mut findings = history.findings.iter().filter(|seen| seen.level == row.level).peekable();
        let row_kind = RowKind {
            verdict: row.verdict,
            expected: history.expected,
            recorded: history.recorded,
            is_known: findings.peek().is_some() && findings.all(|seen| seen.ticket.is_some()),
            has_undecided_rest: row.has_undecided_rest(),
        };
        *self.counts.entry(row_kind).or_default() += 1;
        if let Some(cause) = row.anomaly.clone().or(row.reason.map(|reason| reason.name().into())) {
            *self.causes.entry((row.verdict, cause)).or_default() += 1;
        }
        let is_covered = row_kind.is_known && !row_kind.has_undecided_rest;
        if row.verdict != Verdict::Consistent && Some(row.verdict) != history.expected && !is_covered {
            let examples = self.examples.entry(row.verdict).or_default();
            examples.insert(row.describe(history.path));
            if examples.len() > EXAMPLES {
                examples.pop_last();
            }
        }
    }

    fn add_new_finding(&mut self, history: Counted, signature: &str) {
        let here = |histories| NewFinding {
            histories,
            path: history.path.into(),
            version: history.version.map(str::to_owned),
            started_at: history.started_at,
        };
        let finding = self.new_findings.entry(signature.into()).or_insert_with(|| here(0));
        finding.histories += 1;
        if (history.started_at, history.path) < (finding.started_at, &finding.path) {
            *finding = here(finding.histories);
        }
    }

    fn rows(&self, is_wanted: impl Fn(RowKind) -> bool) -> u64 {
        self.counts.iter().filter(|&(&row_kind, _)| is_wanted(row_kind)).map(|(_, count)| count).sum()
    }

    /// How many rows have `verdict`.
    pub fn count(&self, verdict: Verdict) -> u64 {
        self.rows(|row_kind| row_kind.verdict == verdict)
    }

    /// How many violations may hide others, since the rest of their history was not decided.
    pub fn undecided_rests(&self) -> u64 {
        self.rows(|row_kind| row_kind.has_undecided_rest)
    }

    /// How many violations known bugs cover, in histories that were shown to hold nothing else.
    pub fn covered(&self) -> u64 {
        self.rows(|row_kind| row_kind.is_known && !row_kind.has_undecided_rest)
    }

    /// How many rows contradict the run's own checker.
    pub fn disagreements(&self) -> u64 {
        self.rows(RowKind::is_disputed)
    }

    /// How many rows are of any of these kinds.
    pub fn matching(&self, kinds: &[FailOn]) -> u64 {
        self.rows(|row_kind| kinds.iter().any(|kind| kind.matches(row_kind)))
    }
}
