//! The rows of the report's filterable table: all of them if they fit, else a share of every group.

use std::collections::BTreeMap;

use serde::Serialize;

use super::attention::milliseconds;
use crate::batch::compare::{Outcome, Survey};
use crate::batch::tables::VerdictRow;

const MOST_ROWS: usize = 10_000;
/// The table's share of the page.
const MOST_BYTES: usize = 2_500_000;
/// Where not all fit, a group gives this many other runs for each pass.
const PASS_WEIGHT: u64 = 50;

#[derive(Debug, Default)]
pub(super) struct Listing {
    /// Keyed by claim to a place, best first, and then by arrival.
    kept: BTreeMap<(u64, u64), Run>,
    offered: u64,
    /// No claim from here on can win a place.
    cutoff: Option<u64>,
}

#[derive(Debug)]
struct Run {
    outcome: Outcome,
    path: String,
    cell: usize,
    detail: String,
    operations: u64,
    microseconds: u64,
    started: Option<i64>,
    evidence: Option<String>,
}

/// What the page's script reads.
#[derive(Serialize)]
pub(super) struct Data<'a> {
    outcomes: &'static [Outcome],
    /// Database, version, test, model and level, by cell.
    cells: BTreeMap<usize, Vec<Option<&'a str>>>,
    pub rows: Vec<Fields<'a>>,
}

/// The fields of a [`Run`] in order, without the names that would fill the page.
#[derive(Serialize)]
pub(super) struct Fields<'a>(u8, &'a str, usize, &'a str, u64, u64, Option<i64>, Option<&'a str>);

impl Listing {
    /// `ordinal` counts the runs so far with this cell and outcome, from 1.
    pub fn add(&mut self, row: &VerdictRow, cell: usize, outcome: Outcome, ordinal: u64) {
        let claim = if outcome == Outcome::Consistent { 1 + (ordinal - 1) * PASS_WEIGHT } else { ordinal - 1 };
        self.offered += 1;
        if self.cutoff.is_some_and(|cutoff| claim >= cutoff) {
            return;
        }
        let run = Run {
            outcome,
            path: row.path.clone(),
            cell,
            detail: row.reason.map_or_else(|| row.anomalies.join(", "), |reason| reason.to_string()),
            operations: row.operations,
            microseconds: (milliseconds(row) * 1000.0) as u64,
            started: row.started_at.map(|start| start.as_second()),
            evidence: row.evidence.clone(),
        };
        self.kept.insert((claim, self.offered), run);
        if self.kept.len() > MOST_ROWS {
            self.cutoff = self.kept.pop_last().map(|((claim, _), _)| claim);
        }
    }

    /// The rows that fit, gravest first, with `root` taken off their paths.
    pub fn data<'a>(&'a self, survey: &'a Survey, root: &str) -> Data<'a> {
        let (mut cells, mut rows, mut bytes) = (BTreeMap::new(), Vec::new(), 0);
        for (&(_, arrival), run) in &self.kept {
            let Run { outcome, cell, operations, microseconds, started, .. } = *run;
            let path = run.path.strip_prefix(root).unwrap_or(&run.path);
            let evidence = run.evidence.as_deref();
            bytes += 60 + [path, &run.detail, evidence.unwrap_or_default()].into_iter().map(size).sum::<usize>();
            cells.entry(cell).or_insert_with(|| {
                let cell = &survey.cells()[cell];
                let labels: Vec<_> =
                    [&cell.database, &cell.value].into_iter().chain(&cell.group).map(Option::as_deref).collect();
                bytes += 40 + labels.iter().flatten().copied().map(size).sum::<usize>();
                labels
            });
            if bytes > MOST_BYTES {
                break;
            }
            let fields = Fields(outcome as u8, path, cell, &run.detail, operations, microseconds, started, evidence);
            rows.push(((outcome == Outcome::Consistent, outcome, arrival), fields));
        }
        rows.sort_unstable_by_key(|&(order, _)| order);
        Data { outcomes: Outcome::ALL, cells, rows: rows.into_iter().map(|(_, fields)| fields).collect() }
    }
}

/// At least the bytes that `text` takes as JSON in a page.
fn size(text: &str) -> usize {
    text.len() + 5 * text.bytes().filter(|&byte| byte < b' ' || matches!(byte, b'<' | b'"' | b'\\')).count()
}
