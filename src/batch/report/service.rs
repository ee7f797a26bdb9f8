//! Availability and latency in words, and the report's table of them by version.

use std::collections::BTreeMap;

use super::document::Table;
use super::grid::{newest, or_none};
use super::narrative::{NONE, percent, probability};
use super::shortlist::Shortlist;
use crate::batch::compare::{Measure, Pairing, Service, ServiceChange, Shift, Survey};

const MOST_DATABASES: usize = 6;
const MOST_VERSIONS: usize = 8;
const MOST_ROWS: usize = 40;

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
    for (database, cells) in survey.by_database() {
        let versions = newest(cells.iter().map(|it| or_none(&it.cell.value)), &orders[&database], MOST_VERSIONS);
        let mut tests: BTreeMap<&str, Vec<Vec<usize>>> = BTreeMap::new();
        for placed in &cells {
            if let Some(column) = versions.shown.iter().position(|&version| version == or_none(&placed.cell.value)) {
                let columns = tests.entry(or_none(&placed.group[0]));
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
pub(super) fn table(pairing: &Pairing, group_by: &[String]) -> Option<Table> {
    let columns = ["group", "function", "availability", "p50", "p95"].map(String::from);
    let mut rows = vec![columns.to_vec()];
    for group in &pairing.groups {
        // A history's functions are the same at every level.
        let labels = group_by.iter().filter(|name| *name != "level");
        let name = labels.map(|name| group.labels[name].as_deref().unwrap_or(NONE)).collect::<Vec<_>>().join(", ");
        for change in group.functions.iter().filter(|change| change.candidate.is_some()) {
            let both = Measure::ALL.iter().map(|&measure| {
                let [before, after] = figures(change, measure);
                if before == after { after } else { format!("{before} → {after}") }
            });
            rows.push([name.clone(), change.f.clone()].into_iter().chain(both).collect());
        }
    }
    (rows.len() > 1).then(|| Table { title: "Availability and latency, from baseline to candidate".into(), rows })
}

/// Says that a function got worse.
pub(super) fn call_out(change: &ServiceChange, Shift { measure, adjusted_p_value }: Shift) -> String {
    let what = match measure {
        Measure::Availability => format!("The availability of {} fell", change.f),
        Measure::P50 => format!("The median latency of {} rose", change.f),
        Measure::P95 => format!("The 95th percentile of the latency of {} rose", change.f),
    };
    let [before, after] = figures(change, measure);
    format!("{what} from {before} to {after} (corrected p {}).", probability(adjusted_p_value))
}

fn figures(change: &ServiceChange, measure: Measure) -> [String; 2] {
    [change.baseline, change.candidate].map(|service| service.map_or("–".into(), |service| figure(&service, measure)))
}

/// One measure, with its unit.
pub(super) fn figure(service: &Service, measure: Measure) -> String {
    match (measure, service.get(measure)) {
        (_, None) => "–".into(),
        (Measure::Availability, Some(share)) => percent(share),
        (_, Some(time @ ..0.001)) => format!("{:.0} ns", time * 1e6),
        (_, Some(time @ ..1.0)) => format!("{:.0} µs", time * 1e3),
        (_, Some(time @ ..1000.0)) => format!("{time:.1} ms"),
        (_, Some(time)) => format!("{:.2} s", time / 1000.0),
    }
}
