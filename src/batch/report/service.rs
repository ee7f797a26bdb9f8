//! Availability and latency in words, and the report's table of them by version.

use std::collections::BTreeMap;

use super::document::Table;
use super::grid::{newest, test_of, version_of};
use super::narrative::group_name;
use super::numbers::{first_few, p_value, percent};
use super::shortlist::Shortlist;
use crate::batch::compare::{Comparison, Group, Measure, Pairing, Service, ServiceChange, Shift, Survey};
use crate::check::words::{capitalized, counted};

const MOST_DATABASES: usize = 6;
const MOST_VERSIONS: usize = 8;
const MOST_ROWS: usize = 40;
/// The most changes that one sentence tells.
const MOST_CHANGES: usize = 4;

/// One database's functions, by version.
pub(super) struct ServiceGrid<'a> {
    pub database: Option<&'a str>,
    pub versions: Shortlist<&'a str>,
    pub rows: Shortlist<ServiceRow<'a>>,
}

pub(super) struct ServiceRow<'a> {
    pub test: &'a str,
    pub f: &'a str,
    /// One for each version.
    pub services: Vec<Option<Service>>,
}

/// A grid for each database whose runs have functions.
pub(super) fn grids(survey: &Survey) -> Shortlist<ServiceGrid<'_>> {
    let Some(services) = &survey.services else { return Shortlist::default() };
    let orders = survey.orders();
    let mut grids = Shortlist::default();
    let mut databases = Vec::from_iter(survey.by_database());
    databases.sort_by_key(|(database, _)| database.is_none());
    for (database, cells) in databases {
        let versions = newest(cells.iter().map(|it| version_of(it.cell)), &orders[&database], MOST_VERSIONS);
        let mut tests: BTreeMap<&str, Vec<Vec<usize>>> = BTreeMap::new();
        for placed in &cells {
            if let Some(column) = versions.shown.iter().position(|&version| version == version_of(placed.cell)) {
                let columns = tests.entry(test_of(placed.group));
                columns.or_insert_with(|| vec![Vec::new(); versions.shown.len()])[column].push(placed.number);
            }
        }
        let mut rows = Shortlist::default();
        for (test, columns) in tests {
            for f in services.functions(&columns.concat()) {
                let services = || columns.iter().map(|cells| services.of(cells, f)).collect();
                rows.offer(MOST_ROWS, || ServiceRow { test, f, services: services() });
            }
        }
        if rows.total() > 0 {
            grids.offer(MOST_DATABASES, || ServiceGrid { database, versions, rows });
        }
    }
    grids
}

/// The functions that the candidate of `pairing` called, beside the baseline's.
pub(super) fn table(comparison: &Comparison, pairing: &Pairing) -> Option<Table> {
    let columns = ["test", "function", "answered", "refused", "median latency", "95th percentile"].map(String::from);
    let mut rows = vec![columns.to_vec()];
    for group in &pairing.groups {
        for change in group.functions.iter().filter(|change| change.candidate.is_some()) {
            let mut row = vec![test_name(comparison, group), change.f.clone()];
            for &measure in Measure::ALL {
                let [before, after] = figures(change, measure);
                row.push(if before == after { after } else { format!("{before} → {after}") });
            }
            rows.push(row);
        }
    }
    let title = "Availability and latency, from baseline to candidate".into();
    (rows.len() > 1).then(|| Table { title, summary: summary(comparison, pairing), rows })
}

/// A history's functions are the same at every level, so the level is not part of the name.
fn test_name(comparison: &Comparison, group: &Group) -> String {
    let labels: Vec<String> = comparison.group_by.iter().filter(|name| *name != "level").cloned().collect();
    group_name(group, &labels)
}

/// Whether availability or latency changed, and on how many runs that rests.
fn summary(comparison: &Comparison, pairing: &Pairing) -> String {
    let (mut runs_before, mut runs_after) = (0, 0);
    let (mut worse, mut better) = (Vec::new(), Vec::new());
    let mut compared: Vec<(Service, Service)> = Vec::new();
    for group in &pairing.groups {
        let sides: Vec<(Service, Service)> =
            group.functions.iter().filter_map(|it| it.baseline.zip(it.candidate)).collect();
        runs_before += sides.iter().map(|(before, _)| before.runs).max().unwrap_or(0);
        runs_after += sides.iter().map(|(_, after)| after.runs).max().unwrap_or(0);
        compared.extend(sides);
        for change in &group.functions {
            let told =
                |shift: &Shift| format!("{} in {}", movement(change, shift.measure), test_name(comparison, group));
            worse.extend(change.worse.iter().map(told));
            better.extend(change.better.iter().map(told));
        }
    }
    let subject = format!("{} {}", pairing.database.as_ref().unwrap_or(&comparison.by), pairing.candidate);
    if compared.is_empty() {
        return format!("No test of {subject} has a baseline to compare its availability and latency with.");
    }

    let changes = [worse, better].concat();
    let has_enough_runs = pairing.groups.iter().flat_map(|group| &group.functions).any(|it| it.has_enough_runs);
    let outcome = if !changes.is_empty() {
        first_few(&changes, MOST_CHANGES, "; ")
    } else if has_enough_runs {
        "availability and latency did not change significantly".to_owned()
    } else {
        "there are too few runs to tell whether availability or latency changed".to_owned()
    };
    let (before, after) = (counted(runs_before, "run"), counted(runs_after, "run"));
    let mut text = format!("From the baseline ({before}) to {subject} ({after}), {outcome}.");
    let mut all = compared.iter().flat_map(|(before, after)| [before, after]);
    if let Some(untimed) = all.find(|service| service.p50_ms.is_none()) {
        text += &format!(" Some latencies are missing: {}.", why_no_latency(untimed));
    }
    text
}

/// Why a function has no latency.
pub(super) fn why_no_latency(service: &Service) -> &'static str {
    if service.has_successes { "no times were recorded" } else { "no call succeeded" }
}

/// Says that a function got worse.
pub(super) fn call_out(change: &ServiceChange, Shift { measure, adjusted_p_value }: Shift) -> String {
    format!("{}, too much to be chance ({}).", capitalized(&movement(change, measure)), p_value(adjusted_p_value))
}

/// `the median latency of read rose from 1.0 ms to 9.5 ms`.
fn movement(change: &ServiceChange, measure: Measure) -> String {
    let what = match measure {
        Measure::Availability => format!("the share of {} calls that were answered", change.f),
        Measure::Refused => format!("the share of {} calls that were refused", change.f),
        Measure::P50 => format!("the median latency of {}", change.f),
        Measure::P95 => format!("the 95th percentile of the latency of {}", change.f),
    };
    let [earlier, later] = [change.baseline, change.candidate].map(|service| service?.get(measure));
    let [before, after] = figures(change, measure);
    format!("{what} {} from {before} to {after}", if later > earlier { "rose" } else { "fell" })
}

fn figures(change: &ServiceChange, measure: Measure) -> [String; 2] {
    [change.baseline, change.candidate].map(|service| service.map_or("–".into(), |service| figure(&service, measure)))
}

/// One measure, with its unit.
pub(super) fn figure(service: &Service, measure: Measure) -> String {
    match (measure, service.get(measure)) {
        (_, None) => "–".into(),
        (Measure::Availability | Measure::Refused, Some(share)) => percent(share),
        (_, Some(time @ ..0.001)) => format!("{:.0} ns", time * 1e6),
        (_, Some(time @ ..1.0)) => format!("{:.0} µs", time * 1e3),
        (_, Some(time @ ..1000.0)) => format!("{time:.1} ms"),
        (_, Some(time)) => format!("{:.2} s", time / 1000.0),
    }
}
