//! Availability and latency. One slow machine or outage affects all the operations of a run, so each run is one sample.
//!
//! A call is available if it was answered. A refusal is an answer: a healthy register refuses most of its cas calls, and
//! a serializable database aborts many transactions. Refusals are measured apart.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use serde::Serialize;

use super::statistics::{Rate, chance_of_shift, holm, is_significant};
use crate::batch::tables::FunctionRow;
use crate::kernel::names::named_enum;

/// With enough runs any difference is significant. Less than this is not worth a look.
const LEAST_LATENCY_RATIO: f64 = 1.1;
const LEAST_CHANGE_OF_SHARE: f64 = 0.01;

named_enum! {
    /// What is compared of each function.
    pub enum Measure {
        /// The share of calls that were answered, with success or with a refusal.
        Availability = "availability",
        /// The share of calls that were refused.
        Refused = "refused",
        /// The median latency.
        P50 = "p50_ms",
        /// The latency that one call in twenty exceeds.
        P95 = "p95_ms",
    }
}

/// The values of one function, one for each run that has it.
#[derive(Clone, Debug, Default)]
struct Samples {
    availability: Vec<f32>,
    refused: Vec<f32>,
    has_successes: bool,
    p50: Vec<f32>,
    p95: Vec<f32>,
}

/// One function over some runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Service {
    /// The runs that called it.
    pub runs: u64,
    /// The mean of their shares of calls that were answered.
    pub availability: f64,
    /// The mean of their shares of calls that were refused.
    pub refused: f64,
    /// Whether any call succeeded. Only those have a latency.
    #[serde(skip)]
    pub has_successes: bool,
    /// The median of their medians.
    pub p50_ms: Option<f64>,
    /// The median of their 95th percentiles.
    pub p95_ms: Option<f64>,
}

/// One function on the two sides of a group.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ServiceChange {
    /// The function.
    pub f: String,
    /// In the baseline.
    pub baseline: Option<Service>,
    /// In the candidate.
    pub candidate: Option<Service>,
    /// The measures that are significantly worse in the candidate.
    pub worse: Vec<Shift>,
    /// Those that are significantly better.
    pub better: Vec<Shift>,
    /// Whether there are enough runs for any change at all to be significant.
    pub has_enough_runs: bool,
}

/// The test of one measure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Shift {
    /// Which.
    pub measure: Measure,
    /// The chance of a shift this large if nothing changed, corrected for the number of tests.
    pub adjusted_p_value: f64,
}

/// The functions of a survey's runs. It takes the verdicts first, and then the functions.
#[derive(Debug, Default)]
pub struct Services {
    /// A hash of each history's path, with the cell of its first level. The paths would take ten times the memory.
    histories: Vec<(u64, usize)>,
    /// Both tables are in the order of their paths, so the next history is nearly always this one.
    expected: usize,
    /// The index of each hash in `histories`. It is built only when `expected` first turns out to be wrong.
    places: OnceCell<HashMap<u64, usize>>,
    by_cell: Vec<BTreeMap<String, Samples>>,
    /// A history's levels are adjacent, and so are its functions.
    last_history: String,
    last_path: String,
    last_cell: Option<usize>,
}

fn hash(path: &str) -> u64 {
    FixedState::default().hash_one(path)
}

impl Services {
    /// The columns that [`Services::add_function`] needs.
    pub const COLUMNS: &[&str] = &["path", "f", "ok", "failed", "pending", "p50_ms", "p95_ms"];

    pub(super) fn add_history(&mut self, path: &str, cell: usize) {
        if path != self.last_history {
            path.clone_into(&mut self.last_history);
            self.histories.push((hash(path), cell));
        }
    }

    /// Takes in a function. One whose history was not added is passed over.
    pub fn add_function(&mut self, row: &FunctionRow) {
        if row.path != self.last_path {
            self.last_path.clone_from(&row.path);
            self.last_cell = self.cell_of(hash(&row.path));
        }
        let calls = row.ok.saturating_add(row.failed).saturating_add(row.pending);
        let (Some(cell), 1..) = (self.last_cell, calls) else { return };
        if self.by_cell.len() <= cell {
            self.by_cell.resize_with(cell + 1, BTreeMap::new);
        }
        let functions = &mut self.by_cell[cell];
        if !functions.contains_key(&row.f) {
            functions.insert(row.f.clone(), Samples::default());
        }
        let samples = functions.get_mut(&row.f).expect("it was just inserted");
        samples.availability.push((1.0 - row.pending as f64 / calls as f64) as f32);
        samples.refused.push((row.failed as f64 / calls as f64) as f32);
        samples.has_successes |= row.ok > 0;
        samples.p50.extend(row.p50_ms.map(|time| time as f32));
        samples.p95.extend(row.p95_ms.map(|time| time as f32));
    }

    fn cell_of(&mut self, hash: u64) -> Option<usize> {
        let place = match self.histories.get(self.expected) {
            Some(&(expected, _)) if expected == hash => self.expected,
            _ => {
                let index = || self.histories.iter().map(|&(hash, _)| hash).zip(0..).collect();
                *self.places.get_or_init(index).get(&hash)?
            }
        };
        self.expected = place + 1;
        Some(self.histories[place].1)
    }

    /// The functions that runs of `cells` called.
    pub fn functions(&self, cells: &[usize]) -> BTreeSet<&str> {
        cells.iter().filter_map(|&cell| self.by_cell.get(cell)).flat_map(BTreeMap::keys).map(String::as_str).collect()
    }

    /// How `f` did in the runs of `cells`.
    pub fn of(&self, cells: &[usize], f: &str) -> Option<Service> {
        self.samples(cells, f).summary()
    }

    fn samples(&self, cells: &[usize], f: &str) -> Samples {
        let mut all = Samples::default();
        for samples in cells.iter().filter_map(|&cell| self.by_cell.get(cell)?.get(f)) {
            all.availability.extend(&samples.availability);
            all.refused.extend(&samples.refused);
            all.has_successes |= samples.has_successes;
            all.p50.extend(&samples.p50);
            all.p95.extend(&samples.p95);
        }
        all
    }

    /// Each function of two sets of cells, with every test still listed and none corrected: see [`keep_significant`].
    pub(super) fn changes(&self, baseline: &[usize], candidate: &[usize]) -> Vec<ServiceChange> {
        let mut changes = Vec::new();
        for f in self.functions(&[baseline, candidate].concat()) {
            let (mut before, mut after) = (self.samples(baseline, f), self.samples(candidate, f));
            let (baseline, candidate) = (before.summary(), after.summary());
            let (mut worse, mut better) = (Vec::new(), Vec::new());
            for &measure in Measure::ALL {
                let (before, after) = (before.badness(measure), after.badness(measure));
                let shift = |adjusted_p_value| Shift { measure, adjusted_p_value };
                worse.extend(chance_of_shift(&before, &after).map(shift));
                if is_notably_worse(measure, candidate, baseline) {
                    better.extend(chance_of_shift(&after, &before).map(shift));
                }
            }
            changes.push(ServiceChange { f: f.into(), baseline, candidate, worse, better, has_enough_runs: false });
        }
        changes
    }
}

/// Corrects the tests of all `changes` together, and keeps those that are significant and large enough to matter.
pub(super) fn keep_significant(mut changes: Vec<&mut ServiceChange>, alpha: f64) {
    let raw: Vec<f64> = changes.iter().flat_map(|it| &it.worse).map(|shift| shift.adjusted_p_value).collect();
    for (shift, adjusted) in changes.iter_mut().flat_map(|it| &mut it.worse).zip(holm(&raw)) {
        shift.adjusted_p_value = adjusted;
    }
    let tests = raw.len().max(1) as f64;
    for ServiceChange { baseline, candidate, worse, better, has_enough_runs, .. } in changes {
        worse.retain(|shift| {
            is_significant(shift.adjusted_p_value, alpha) && is_notably_worse(shift.measure, *baseline, *candidate)
        });
        // Only the improvements that are large enough were tested. Holm's correction needs every p-value, so these get
        // Bonferroni's, which needs only the number of tests.
        for shift in better.iter_mut() {
            shift.adjusted_p_value = (shift.adjusted_p_value * tests).min(1.0);
        }
        better.retain(|shift| is_significant(shift.adjusted_p_value, alpha));
        if let (Some(before), Some(after)) = (baseline, candidate) {
            // No result is more significant than every run of one side being worse than every run of the other.
            let all_worse = Rate { violations: after.runs, runs: after.runs };
            let least_chance = all_worse.chance_of_exceeding(Rate { violations: 0, runs: before.runs });
            *has_enough_runs = is_significant(least_chance * tests, alpha);
        }
    }
}

/// Whether `after` is worse than `before` by enough to be worth a look.
fn is_notably_worse(measure: Measure, before: Option<Service>, after: Option<Service>) -> bool {
    let [Some(before), Some(after)] = [before, after].map(|side| side?.get(measure)) else { return false };
    match measure {
        Measure::Availability => before - after >= LEAST_CHANGE_OF_SHARE,
        Measure::Refused => after - before >= LEAST_CHANGE_OF_SHARE,
        Measure::P50 | Measure::P95 => after > before * LEAST_LATENCY_RATIO,
    }
}

impl Service {
    /// One of its figures.
    pub fn get(self, measure: Measure) -> Option<f64> {
        match measure {
            Measure::Availability => Some(self.availability),
            Measure::Refused => Some(self.refused),
            Measure::P50 => self.p50_ms,
            Measure::P95 => self.p95_ms,
        }
    }
}

impl Samples {
    /// The values of `measure`, turned so that larger is worse.
    fn badness(&self, measure: Measure) -> Vec<f32> {
        match measure {
            Measure::Availability => self.availability.iter().map(|share| -share).collect(),
            Measure::Refused => self.refused.clone(),
            Measure::P50 => self.p50.clone(),
            Measure::P95 => self.p95.clone(),
        }
    }

    fn summary(&mut self) -> Option<Service> {
        let runs = self.availability.len();
        let mean = |shares: &[f32]| shares.iter().copied().map(f64::from).sum::<f64>() / runs as f64;
        (runs > 0).then(|| Service {
            runs: runs as u64,
            availability: mean(&self.availability),
            refused: mean(&self.refused),
            has_successes: self.has_successes,
            p50_ms: median(&mut self.p50),
            p95_ms: median(&mut self.p95),
        })
    }
}

fn median(values: &mut [f32]) -> Option<f64> {
    let (low, high) = (values.len().checked_sub(1)? / 2, values.len() / 2);
    let low = *values.select_nth_unstable_by(low, f32::total_cmp).1;
    let high = *values.select_nth_unstable_by(high, f32::total_cmp).1;
    Some(f64::from(low).midpoint(high.into()))
}
