//! `report.html`. Every list on it has a limit, so its size does not depend on the number of runs.

use std::collections::BTreeSet;
use std::path::Path;

use askama::Template;

use super::attention::{Attention, FEW_OPERATIONS, SMALL_FRACTION, milliseconds};
use super::document::{Document, Status};
use super::grid::{Grid, grids, sign};
use super::listing::Listing;
use super::numbers::first_few;
use super::rates::{Panel, Starts};
use super::service::{self, ServiceGrid};
use super::shortlist::Shortlist;
use super::signatures::{self, Entry};
use crate::batch::compare::{Comparison, Counted, Measure, Outcome, Question, Survey, Tally};
use crate::batch::evidence::script_json;
use crate::batch::tables::status;
use crate::batch::tables::{self, TableError, VerdictRow};
use crate::check::explain::terms::anomaly_meaning;
use crate::check::words::{clip, counted, thousands};
use crate::kernel::printable::{safe, safe_lines};

/// Of the comparison: its databases, and the groups and notes over all of them.
const MOST_COMPARED: usize = 12;
const MOST_GROUPS: usize = 60;
const MOST_NOTES: usize = 6;
/// The most bugs, and the most databases, that the top of the page names.
const MOST_AT_THE_TOP: usize = 4;

/// What the report says, gathered a row at a time.
#[derive(Debug)]
pub struct Digest {
    survey: Survey,
    status: status::Status,
    runs: Tally,
    operations: u64,
    histories: u64,
    previous_path: String,
    /// What all paths begin with.
    prefix: Vec<u8>,
    starts: Starts,
    attention: Attention,
    listing: Listing,
}

impl Default for Digest {
    fn default() -> Self {
        Digest {
            survey: Survey::new(Question::default()),
            runs: Tally::default(),
            operations: 0,
            histories: 0,
            previous_path: String::new(),
            prefix: Vec::new(),
            starts: Starts::default(),
            status: status::Status::default(),
            attention: Attention::default(),
            listing: Listing::default(),
        }
    }
}

impl Digest {
    #[rustfmt::skip]
    const VERDICT_COLUMNS: &[&str] = &[
        "path", "model", "level", "verdict", "reason", "message", "anomalies", "database", "version", "test",
        "started_at", "recorded_verdict", "expected", "operations", "ok_operations", "parse_ms", "check_ms",
        "reduce_ms", "counterexample_operations", "evidence", "ok_updates",
    ];
    #[rustfmt::skip]
    const ANOMALY_COLUMNS: &[&str] = &[
        "path", "level", "anomaly", "signature", "active_faults", "explanation", "evidence", "ticket",
        "counterexample_operations", "nodes", "elapsed_ms",
    ];

    /// Takes in the tables of `dir`.
    pub(super) fn read(dir: &Path, status: &status::Status) -> Result<Digest, TableError> {
        let (mut digest, mut survey) = (Digest::default(), Survey::new(Question::default()));
        survey.read(dir, Digest::VERDICT_COLUMNS, |counted| digest.add(counted))?;
        digest.listing.read_labels(dir)?;
        let mut digest = Digest { survey, status: status.clone(), ..digest };
        tables::scan(dir, Digest::ANOMALY_COLUMNS, |row| {
            digest.survey.bugs.add_finding(row);
            digest.listing.add_finding(row);
        })?;
        Ok(digest)
    }

    /// Takes in a verdict. A history's rows are adjacent.
    fn add(&mut self, counted @ Counted { row, cell, .. }: Counted) {
        let outcome = Outcome::of(row);
        self.runs.add(outcome);
        if self.histories == 0 || row.path != self.previous_path {
            self.add_history(row);
        }
        self.starts.add(row, cell, outcome);
        self.attention.add(row, outcome);
        self.listing.add(counted, outcome);
    }

    fn add_history(&mut self, row: &VerdictRow) {
        let path = row.path.as_bytes();
        if self.histories == 0 {
            self.prefix = path.to_owned();
        } else if !path.starts_with(&self.prefix) {
            self.prefix.truncate(self.prefix.iter().zip(path).take_while(|(a, b)| a == b).count());
        }
        self.histories += 1;
        self.operations = self.operations.saturating_add(row.operations);
        self.previous_path.clone_from(&row.path);
    }

    /// The page.
    pub fn page(&self) -> String {
        let root_length = self.prefix.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        let root = &self.previous_path[..root_length];
        let data = self.listing.data(&self.survey, root);
        let report = Report {
            digest: self,
            attention: &self.attention,
            root,
            comparison: self.comparison(),
            grids: grids(&self.survey),
            panels: self.starts.panels(&self.survey),
            signatures: signatures::entries(&self.survey),
            services: service::grids(&self.survey),
            listed: data.rows.len() as u64,
            data: script_json(&data),
        };
        report.render().expect("a string takes any text")
    }

    /// The newest version against the one before, if there are two, and whether it regressed.
    fn comparison(&self) -> Option<(Document, bool)> {
        let status = status::Status { stale_entries: Vec::new(), ..self.status.clone() };
        let comparison = Comparison { status, ..self.survey.compare().ok()? };
        let mut document = Document::of_comparison(&comparison, Path::new(""));
        // Groups with nothing to tell are in the grid.
        document.sections.iter_mut().for_each(|section| section.entries.retain(|entry| !entry.notes.is_empty()));
        document.sections.sort_by_key(|section| section.entries.iter().all(|entry| entry.status != Status::Failed));
        let (mut room, mut cut) = (MOST_GROUPS, document.sections.len() > MOST_COMPARED);
        document.sections.truncate(MOST_COMPARED);
        for section in &mut document.sections {
            cut |= section.entries.len() > room || section.entries.iter().any(|entry| entry.notes.len() > MOST_NOTES);
            section.entries.truncate(room);
            section.entries.iter_mut().for_each(|entry| entry.notes.truncate(MOST_NOTES));
            room -= section.entries.len();
        }
        document.footnotes.extend(cut.then(|| "There is more: `histsweep compare` prints all of it.".to_owned()));
        Some((document, comparison.regressed))
    }
}

#[derive(Template)]
#[template(path = "report.html")]
struct Report<'a> {
    digest: &'a Digest,
    attention: &'a Attention,
    root: &'a str,
    comparison: Option<(Document, bool)>,
    grids: Shortlist<Grid<'a>>,
    panels: Shortlist<Panel<'a>>,
    signatures: Shortlist<Entry<'a>>,
    services: Shortlist<ServiceGrid<'a>>,
    listed: u64,
    data: String,
}

impl Report<'_> {
    /// Outcome, sign and count. The four verdicts always have a tile.
    fn tiles(&self) -> Vec<(Outcome, char, u64)> {
        let tiles = Outcome::ALL.iter().map(|&outcome| (outcome, sign(outcome), self.digest.runs.of(outcome)));
        let is_verdict = |outcome| !matches!(outcome, Outcome::ExpectedFailure | Outcome::UnexpectedPass);
        tiles.filter(|&(outcome, _, count)| count > 0 || is_verdict(outcome)).collect()
    }

    /// The databases that the runs name.
    fn databases(&self) -> String {
        let names: BTreeSet<&str> = self.digest.survey.cells().iter().filter_map(|it| it.database.as_deref()).collect();
        name(&first_few(&Vec::from_iter(names), MOST_AT_THE_TOP, ", "))
    }

    /// The bugs that some run shows though it was meant to pass, new ones first.
    fn unexpected_bugs(&self) -> Shortlist<&Entry<'_>> {
        let mut bugs = Shortlist::default();
        for entry in self.signatures.shown.iter().filter(|entry| entry.bug.runs.total > entry.bug.runs.expected) {
            bugs.offer(MOST_AT_THE_TOP, || entry);
        }
        bugs
    }

    /// For each database that has two versions, whether its availability or latency changed.
    fn service_changes(&self) -> Vec<&str> {
        let sections = self.comparison.iter().flat_map(|(document, _)| &document.sections);
        sections.filter_map(|section| Some(section.figures.as_ref()?.summary.as_str())).collect()
    }

    fn has_versions(&self) -> bool {
        self.digest.survey.cells().iter().any(|cell| cell.value.is_some())
    }

    /// Text that may hold paths, without the directory that they all share.
    fn local(&self, text: &str) -> String {
        prose(&if self.root.len() > 1 { text.replacen(self.root, "", 1) } else { text.to_owned() })
    }
}

/// A label, on one line and of bounded length.
fn name(text: &str) -> String {
    bounded(&safe(text), 120)
}

pub(super) fn prose(text: &str) -> String {
    bounded(&safe_lines(text), 1200)
}

/// Clips `text` to `width` columns. It is cut by bytes first, since any number of zero-width characters would fit.
fn bounded(text: &str, width: usize) -> String {
    clip(&text[..text.floor_char_boundary(4 * width)], width)
}

/// An error's message begins with its path, which the page has just given.
pub(super) fn advice<'a>(path: &str, message: &'a str) -> &'a str {
    message.strip_prefix(path).and_then(|rest| rest.strip_prefix(": ")).unwrap_or(message)
}

fn duration(milliseconds: impl std::borrow::Borrow<f64>) -> String {
    match *milliseconds.borrow() {
        short @ ..1000.0 => format!("{short:.1} ms"),
        long => format!("{:.1} s", long / 1000.0),
    }
}
