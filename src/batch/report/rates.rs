//! The report's rates of violation, by version and over time.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::grid::{newest, version_of};
use super::numbers::percent;
use super::shortlist::Shortlist;
use crate::batch::compare::statistics::Rate;
use crate::batch::compare::{Outcome, Survey};
use crate::batch::tables::VerdictRow;
use crate::check::words::thousands;

const MOST_PANELS: usize = 8;
const MOST_VERSIONS: usize = 16;
const MOST_PERIODS: i64 = 32;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const PERIODS: [(i64, &str); 10] = [
    (5, "5 seconds"),
    (MINUTE, "minute"),
    (10 * MINUTE, "10 minutes"),
    (HOUR, "hour"),
    (6 * HOUR, "6 hours"),
    (DAY, "day"),
    (7 * DAY, "week"),
    (28 * DAY, "4 weeks"),
    (91 * DAY, "13 weeks"),
    (364 * DAY, "52 weeks"),
];

/// When each run that counts towards a rate began.
#[derive(Debug, Default)]
pub(super) struct Starts {
    /// For each of the survey's cells, the second and whether it is a violation.
    by_cell: Vec<Vec<(i64, bool)>>,
}

/// One database at one level. Pooling levels would count each history several times.
pub(super) struct Panel<'a> {
    pub title: String,
    pub versions: Shortlist<(&'a str, Point)>,
    /// The right end of the versions' scale.
    pub ceiling: String,
    pub trend: Option<Trend>,
}

pub(super) struct Trend {
    pub period: &'static str,
    pub first: String,
    pub last: String,
    pub ceiling: String,
    /// The place from left to right in percent, the start of the period, and its rate.
    pub points: Vec<(u32, String, Point)>,
}

/// A rate and its interval, placed in percent of a scale.
pub(super) struct Point {
    pub low: f64,
    pub at: f64,
    pub high: f64,
    pub failing: bool,
    pub counts: String,
    pub rate: String,
    pub interval: String,
}

impl Starts {
    pub fn add(&mut self, row: &VerdictRow, cell: usize, outcome: Outcome) {
        if let (Some(start), Outcome::Violation | Outcome::Consistent) = (row.started_at, outcome) {
            if self.by_cell.len() <= cell {
                self.by_cell.resize(cell + 1, Vec::new());
            }
            self.by_cell[cell].push((start.as_second(), outcome == Outcome::Violation));
        }
    }

    /// Those with violations first.
    pub fn panels<'a>(&self, survey: &'a Survey) -> Shortlist<Panel<'a>> {
        let (cells, orders) = (survey.cells(), survey.orders());
        let mut panels: BTreeMap<[Option<&str>; 2], Vec<usize>> = BTreeMap::new();
        for (number, cell) in cells.iter().enumerate().filter(|(_, cell)| cell.side.runs.rate().runs > 0) {
            let level = cell.group.last().and_then(Option::as_deref);
            panels.entry([cell.database.as_deref(), level]).or_default().push(number);
        }
        let mut panels = Vec::from_iter(panels);
        panels.sort_by_cached_key(|([database, _], own)| {
            (own.iter().all(|&cell| cells[cell].side.runs.rate().violations == 0), database.is_none())
        });
        Shortlist::of(panels.into_iter(), MOST_PANELS, |(names, own)| {
            let mut rates: BTreeMap<&str, Rate> = BTreeMap::new();
            for &cell in &own {
                *rates.entry(version_of(&cells[cell])).or_default() += cells[cell].side.runs.rate();
            }
            let Shortlist { shown, more } = newest(rates.keys().copied(), &orders[&names[0]], MOST_VERSIONS);
            let ceiling = ceiling(shown.iter().map(|version| rates[version]));
            let shown = shown.into_iter().map(|version| (version, Point::of(rates[version], ceiling))).collect();
            Panel {
                title: names.into_iter().flatten().collect::<Vec<_>>().join(", "),
                versions: Shortlist { shown, more },
                ceiling: percent(ceiling),
                trend: Trend::of(own.iter().filter_map(|&cell| self.by_cell.get(cell)).flatten().copied()),
            }
        })
    }
}

impl Trend {
    fn of(runs: impl Iterator<Item = (i64, bool)> + Clone) -> Option<Trend> {
        let seconds = runs.clone().map(|(second, _)| second);
        let (first, last) = (seconds.clone().min()?, seconds.max()?);
        let fitting = PERIODS.into_iter().find(|(length, _)| (last - first) / length < MOST_PERIODS);
        let (length, period) = fitting.unwrap_or(((last - first) / MOST_PERIODS, "thirty-second of the span"));
        let origin = first - first.rem_euclid(length);
        let mut rates = vec![Rate::default(); ((last - origin) / length + 1) as usize];
        for (second, violation) in runs {
            rates[((second - origin) / length) as usize] += Rate { violations: violation.into(), runs: 1 };
        }
        let used = || rates.iter().copied().enumerate().filter(|(_, rate)| rate.runs > 0);
        let ceiling = ceiling(used().map(|(_, rate)| rate));
        let spelling = if length < MINUTE {
            "%F %T"
        } else if length < DAY {
            "%F %R"
        } else {
            "%F"
        };
        let date =
            |second| Timestamp::from_second(second).map(|time| time.strftime(spelling).to_string()).unwrap_or_default();
        let point = |(index, rate): (usize, Rate)| {
            let place = (200 * index + 100) / (2 * rates.len());
            (place as u32, date(origin + index as i64 * length), Point::of(rate, ceiling))
        };
        let points: Vec<_> = used().map(point).collect();
        (points.len() > 1).then(|| Trend {
            period,
            first: date(first),
            last: date(last),
            ceiling: percent(ceiling),
            points,
        })
    }
}

/// The least round share that holds every interval, so that rare violations are still told apart.
fn ceiling(rates: impl Iterator<Item = Rate>) -> f64 {
    let highest = rates.map(|rate| rate.interval()[1]).fold(0.0, f64::max);
    [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5]
        .into_iter()
        .find(|&round| round >= highest)
        .unwrap_or(1.0)
}

impl Point {
    fn of(rate: Rate, ceiling: f64) -> Point {
        let [low, high] = rate.interval();
        let place = |share: f64| (share / ceiling * 1000.0).round() / 10.0;
        Point {
            low: place(low),
            at: place(rate.share()),
            high: place(high),
            failing: rate.violations > 0,
            counts: format!("{} of {}", thousands(rate.violations), thousands(rate.runs)),
            rate: percent(rate.share()),
            interval: format!("{} to {}", percent(low), percent(high)),
        }
    }
}
