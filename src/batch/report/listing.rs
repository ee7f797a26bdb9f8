//! The rows of the report's table of runs: all of them if they fit, and otherwise some from every version and test.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashMap;
use serde::Serialize;

use super::attention::milliseconds;
use super::logs::folder_of;
use super::page::{advice, prose};
use crate::batch::compare::{Counted, Outcome, Survey};
use crate::batch::evidence::logs_in;
use crate::batch::tables::{self, AnomalyRow, TableError, VerdictRow};
use crate::kernel::history::Level;
use crate::kernel::verdict::Verdict;

const MOST_ROWS: usize = 10_000;
/// The table's share of the page.
const MOST_BYTES: usize = 2_000_000;
/// At least the bytes that a row's numbers and punctuation take, and those of a cell or a finding.
const ROW_BYTES: usize = 96;
const ITEM_BYTES: usize = 40;
/// If not all runs fit, a test gets this many rows for violations, and as many for unknowns, for each row for a pass.
const PASS_WEIGHT: u64 = 50;
/// The most signatures that are kept for one run, for the page to filter by.
const MOST_FINDINGS: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Listing {
    kept: BTreeMap<Priority, Run>,
    /// Once the table is full, no run with this turn or a later one can get a place.
    cutoff: Option<u64>,
    /// The violations that are kept, by path. It is made when the first finding comes.
    violations: Option<HashMap<String, Vec<Priority>>>,
}

/// Decides which runs are kept if not all fit. Lower is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Priority {
    /// Its round in a round-robin over the cells and outcomes: about how many runs of the same cell and outcome came
    /// before it. So every cell gets its first runs in.
    turn: u64,
    /// The number of its row.
    arrival: usize,
}

#[derive(Debug)]
struct Run {
    outcome: Outcome,
    path: String,
    level: Option<Level>,
    cell: usize,
    detail: String,
    operations: u64,
    microseconds: u64,
    started: Option<i64>,
    evidence: Option<String>,
    recorded: Option<Verdict>,
    /// For a violation, whether anything is wrong with its history besides its findings.
    rest: Option<Verdict>,
    message: String,
    /// `name=value` for each, with spaces between.
    labels: String,
    /// One for each signature.
    findings: Vec<Finding>,
}

#[derive(Debug)]
struct Finding {
    anomaly: String,
    signature: String,
    evidence: Option<String>,
    ticket: Option<String>,
}

/// What the page's script reads.
#[derive(Serialize)]
pub(super) struct Data<'a> {
    outcomes: &'static [Outcome],
    /// What was taken off the front of every path.
    root: &'a str,
    /// Database, version, test, model and level, by cell.
    cells: BTreeMap<usize, Vec<Option<&'a str>>>,
    /// By cell, the place of its version among those of its database.
    version_ranks: BTreeMap<usize, usize>,
    /// Messages, labels and names, which many rows share.
    texts: Vec<&'a str>,
    pub rows: Vec<Fields<'a>>,
}

/// The fields of a [`Run`], in the order that `report.js` reads them, without the names that would fill the page.
#[derive(Serialize)]
pub(super) struct Fields<'a>(u8, &'a str, usize, &'a str, u64, u64, Option<i64>, Option<&'a str>, Extras<'a>);

/// The recorded verdict, the verdict on the rest, the message, the labels, the findings, and the logs if the folder is
/// on the disk.
#[derive(Serialize)]
struct Extras<'a>(Option<Verdict>, Option<Verdict>, usize, usize, Vec<FindingFields<'a>>, Option<Vec<String>>);

/// The anomaly, the signature, the bundle and the ticket.
#[derive(Serialize)]
struct FindingFields<'a>(usize, usize, Option<&'a str>, Option<usize>);

impl Listing {
    pub fn add(&mut self, Counted { row, number, cell, runs }: Counted, outcome: Outcome) {
        let ordinal = runs.of(outcome);
        let is_disputed = matches!(
            (row.verdict, row.recorded_verdict),
            (Verdict::Consistent, Some(Verdict::Violation)) | (Verdict::Violation, Some(Verdict::Consistent))
        );
        let turn = match outcome {
            _ if is_disputed => (ordinal - 1).min(1),
            Outcome::Consistent => 1 + (ordinal - 1) * PASS_WEIGHT,
            _ => ordinal - 1,
        };
        if self.cutoff.is_some_and(|cutoff| turn >= cutoff) {
            return;
        }
        let run = Run {
            outcome,
            path: row.path.clone(),
            level: row.level,
            cell,
            detail: row.reason.map_or_else(|| row.anomalies.join(", "), |reason| reason.to_string()),
            operations: row.operations,
            microseconds: (milliseconds(row) * 1000.0) as u64,
            started: row.started_at.map(|start| start.as_second()),
            evidence: row.evidence.clone(),
            recorded: row.recorded_verdict,
            rest: row.rest,
            message: prose(advice(&row.path, row.message.as_deref().unwrap_or_default())),
            labels: String::new(),
            findings: Vec::new(),
        };
        self.violations = None;
        self.kept.insert(Priority { turn, arrival: number }, run);
        if self.kept.len() > MOST_ROWS {
            self.cutoff = self.kept.pop_last().map(|(priority, _)| priority.turn);
        }
    }

    /// Gives the runs that were kept their labels. To decode those of every row would take as long as all the rest.
    pub fn read_labels(&mut self, dir: &Path) -> Result<(), TableError> {
        let mut runs: Vec<_> = self.kept.iter_mut().map(|(priority, run)| (priority.arrival, run)).collect();
        runs.sort_unstable_by_key(|&(number, _)| number);
        let (numbers, runs): (Vec<usize>, Vec<&mut Run>) = runs.into_iter().unzip();
        let mut runs = runs.into_iter();
        tables::scan_some(dir, &["labels"], &numbers, |row: &VerdictRow| {
            let Some(Run { labels, .. }) = runs.next() else { return };
            for (name, value) in &row.labels {
                labels.extend([if labels.is_empty() { "" } else { " " }, name, "=", value]);
            }
        })
    }

    /// Takes in a finding, after the verdict that it belongs to.
    pub fn add_finding(&mut self, row: &AnomalyRow) {
        let violations = self.violations.get_or_insert_with(|| {
            let mut by_path: HashMap<String, Vec<Priority>> = HashMap::default();
            for (&priority, run) in &self.kept {
                if matches!(run.outcome, Outcome::Violation | Outcome::ExpectedFailure) {
                    by_path.entry(run.path.clone()).or_default().push(priority);
                }
            }
            by_path
        });
        let mut at_each_level = violations.get(&row.path).into_iter().flatten();
        let Some(priority) = at_each_level.find(|priority| self.kept[priority].level == row.level) else { return };
        let findings = &mut self.kept.get_mut(priority).expect("it was just read").findings;
        // The script compares it with the signatures on the page, so it is spelled as they are.
        let signature = prose(&row.signature);
        if let Some(known) = findings.iter_mut().find(|known| known.signature == signature) {
            known.evidence = known.evidence.take().or_else(|| row.evidence.clone());
        } else if findings.len() < MOST_FINDINGS {
            let AnomalyRow { anomaly, evidence, ticket, .. } = row.clone();
            findings.push(Finding { anomaly, signature, evidence, ticket });
        }
    }

    /// The rows that fit, violations first, with `root` taken off their paths.
    pub fn data<'a>(&'a self, survey: &'a Survey, root: &'a str) -> Data<'a> {
        let (mut cells, mut rows, mut packer) = (BTreeMap::new(), Vec::new(), Packer::default());
        for (priority, run) in &self.kept {
            let fields = packer.pack(run, root);
            cells.entry(run.cell).or_insert_with(|| {
                let cell = &survey.cells()[run.cell];
                let labels: Vec<_> =
                    [&cell.database, &cell.value].into_iter().chain(&cell.group).map(Option::as_deref).collect();
                packer.bytes += ITEM_BYTES + labels.iter().flatten().copied().map(size).sum::<usize>();
                labels
            });
            if packer.bytes > MOST_BYTES {
                break;
            }
            rows.push(((run.outcome == Outcome::Consistent, run.outcome, priority.arrival), fields));
        }
        rows.sort_unstable_by_key(|&(order, _)| order);
        let rows = rows.into_iter().map(|(_, fields)| fields).collect();
        let orders = survey.orders();
        let rank = |number: usize| {
            let cell = &survey.cells()[number];
            Some((number, orders[&cell.database.as_deref()].rank(cell.value.as_deref()?)?))
        };
        let version_ranks = cells.keys().copied().filter_map(rank).collect();
        Data { outcomes: Outcome::ALL, root, cells, version_ranks, texts: packer.texts, rows }
    }
}

/// Makes rows, and counts the bytes that they will take.
#[derive(Default)]
struct Packer<'a> {
    texts: Vec<&'a str>,
    numbers: HashMap<&'a str, usize>,
    bytes: usize,
}

impl<'a> Packer<'a> {
    fn number(&mut self, text: &'a str) -> usize {
        *self.numbers.entry(text).or_insert_with(|| {
            self.bytes += size(text);
            self.texts.push(text);
            self.texts.len() - 1
        })
    }

    fn pack(&mut self, run: &'a Run, root: &str) -> Fields<'a> {
        let Run { outcome, cell, operations, microseconds, started, recorded, rest, .. } = *run;
        let (path, evidence) = (run.path.strip_prefix(root).unwrap_or(&run.path), run.evidence.as_deref());
        self.bytes += ROW_BYTES + size(path) + size(&run.detail) + evidence.map_or(0, size);
        let mut findings = Vec::new();
        for finding in &run.findings {
            // The script gives the first finding the run's own bundle.
            let own = finding.evidence.as_deref().filter(|&own| Some(own) != evidence);
            self.bytes += ITEM_BYTES + own.map_or(0, size);
            let ticket = finding.ticket.as_deref().map(|ticket| self.number(ticket));
            findings.push(FindingFields(self.number(&finding.anomaly), self.number(&finding.signature), own, ticket));
        }
        let is_file = |folder: &&Path| *folder != Path::new(&run.path);
        // Passes are most of the runs, and looking on the disk for each would take longer than all the rest.
        let folder = if outcome == Outcome::Consistent { None } else { folder_of(&run.path) };
        let logs = folder.filter(is_file).map(|folder| logs_in(folder, &[]));
        let extras = Extras(recorded, rest, self.number(&run.message), self.number(&run.labels), findings, logs);
        Fields(outcome as u8, path, cell, &run.detail, operations, microseconds, started, evidence, extras)
    }
}

/// At least the bytes that `text` takes as JSON in a page.
fn size(text: &str) -> usize {
    text.len() + 5 * text.bytes().filter(|&byte| byte < b' ' || matches!(byte, b'<' | b'"' | b'\\')).count()
}
