//! What a results directory says about each history, as far as planning the next sweep needs it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use jiff::Timestamp;

use super::record::has_every_table;
use super::tally::{Brief, Sighting};
use super::{SweepError, bundle};
use crate::batch::tables::identity::{Place, RunMark};
use crate::batch::tables::{self, AnomalyRow, SourceRow, VerdictRow, unless_missing};
use crate::kernel::verdict::Verdict;

/// One history that has rows.
#[derive(Default)]
pub(super) struct Earlier {
    pub(super) source: SourceRow,
    pub(super) sha256: Option<String>,
    pub(super) run: RunMark,
    pub(super) rows: Vec<Brief>,
    /// Its findings, without duplicates.
    pub(super) findings: Vec<Sighting>,
    /// A hash of its labels and start time, from [`hash_of`]. The labels themselves would double the memory that a
    /// large sweep needs.
    pub(super) context: u64,
    pub(super) expected: Option<Verdict>,
    pub(super) recorded: Option<Verdict>,
    /// Whether `--retry-unknown` checks it again: a verdict is unknown, or a violation has no counterexample or the
    /// rest of its history was not decided.
    pub(super) undecided: bool,
    /// Whether a row names a bundle that is missing.
    pub(super) lost_bundle: bool,
}

impl Earlier {
    pub(super) fn place(&self) -> Place<'_> {
        Place { path: &self.source.path, relative: self.source.relative.as_deref(), run: self.run }
    }
}

/// A hash that changes when a history's labels or start time do.
pub(super) fn hash_of<'a>(labels: impl Iterator<Item = (&'a String, &'a String)>, start: Option<Timestamp>) -> u64 {
    let mut hasher = DefaultHasher::new();
    labels.for_each(|label| label.hash(&mut hasher));
    start.map(Timestamp::as_microsecond).hash(&mut hasher);
    hasher.finish()
}

/// The number of the history at `path`.
pub(super) fn position(all: &[Earlier], path: &str) -> Option<usize> {
    all.binary_search_by(|earlier| earlier.source.path.as_str().cmp(path)).ok()
}

/// The histories of `dir`, in the order of their paths.
pub(super) fn load(dir: &Path) -> Result<Vec<Earlier>, SweepError> {
    let bundles = bundle::present(dir);
    let is_lost = |evidence: &Option<String>| {
        evidence.as_deref().is_some_and(|path| !bundle::name_in(path).is_some_and(|name| bundles.contains(name)))
    };
    let (all, sources) = rayon::join(|| verdicts(dir, is_lost), || unless_missing(tables::read::<SourceRow>(dir)));
    let mut all = all?;
    let is_whole = has_every_table(dir);
    for (earlier, source) in all.iter_mut().zip(sources?.into_iter().flatten()) {
        if earlier.source.path == source.path {
            earlier.source = source;
        }
        if !is_whole {
            earlier.source.options.clear();
        }
    }
    if all.iter().flat_map(|earlier| &earlier.rows).any(|row| row.verdict == Verdict::Violation) {
        let columns = ["path", "level", "anomaly", "signature", "ticket", "evidence"];
        unless_missing(tables::scan(dir, &columns, |row: &AnomalyRow| {
            if let Some(number) = position(&all, &row.path) {
                all[number].lost_bundle |= is_lost(&row.evidence);
                Sighting::note(&mut all[number].findings, row);
            }
        }))?;
    }
    Ok(all)
}

fn verdicts(dir: &Path, is_lost: impl Fn(&Option<String>) -> bool) -> Result<Vec<Earlier>, SweepError> {
    let own = ["path", "sha256", "labels", "started_at", "expected", "recorded_verdict", "evidence", "minimal"];
    let mut all: Vec<Earlier> = Vec::new();
    let scanned = tables::scan(dir, &[&own[..], &Brief::COLUMNS].concat(), |row: &VerdictRow| {
        if all.last().is_none_or(|last| last.source.path != row.path) {
            all.push(Earlier {
                source: SourceRow { path: row.path.clone(), ..SourceRow::default() },
                sha256: row.sha256.clone(),
                run: RunMark::new(row.labels.get("version").map(String::as_str), row.started_at),
                rows: Vec::with_capacity(1),
                context: hash_of(row.labels.iter(), row.started_at),
                expected: row.expected,
                recorded: row.recorded_verdict,
                ..Earlier::default()
            });
        }
        let earlier = all.last_mut().expect("one was just added");
        earlier.rows.push(Brief::of(row));
        earlier.undecided |=
            row.verdict == Verdict::Unknown || (row.verdict == Verdict::Violation && row.minimal.is_none());
        earlier.undecided |= row.has_undecided_rest();
        earlier.lost_bundle |= is_lost(&row.evidence);
    });
    unless_missing(scanned)?;
    Ok(all)
}
