//! The run, node and time of each operation, which a reader needs in order to find it in a server's log.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::kernel::history::{History, Op};
use crate::kernel::value::Value;

const SECOND: i64 = 1_000_000_000;
const DAY: i64 = 86_400 * SECOND;
/// Jepsen counts time from the start of the test. A history whose first time is later than this must count from
/// something else.
const LATEST_RELATIVE_START: i64 = DAY;
/// Times that span less than this are event numbers, or in some larger unit than nanoseconds.
const LEAST_SPAN: i64 = SECOND / 10_000;

/// `run.json`: what is known of the run that a history records. None of it is proof.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// The database's name.
    pub database: Option<String>,
    /// Its version.
    pub version: Option<String>,
    /// The test's name.
    pub test: Option<String>,
    /// When the run started, as a reader would write it.
    pub started: Option<String>,
    /// What a wall clock showed when the elapsed time was zero.
    pub clock: Option<Clock>,
    /// Jepsen's `:nodes`.
    pub nodes: Vec<String>,
    /// Jepsen's `:concurrency`.
    pub concurrency: Option<u64>,
    /// The run's folder, as an absolute path. It is never stored.
    #[serde(skip)]
    pub folder: Option<String>,
    /// The names of the logs in that folder, and of its folders of logs. They are never stored.
    #[serde(skip)]
    pub logs: Vec<String>,
}

/// A moment on the clock that the run's logs use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    /// `2018-11-29`.
    pub date: String,
    /// Nanoseconds since midnight on that date.
    pub nanosecond: i64,
    /// `UTC`, or `UTC+03:00`.
    pub zone: String,
    /// False if it is only the run's start, after which Jepsen sets the servers up before it starts to count.
    pub is_exact: bool,
}

/// Whether output may name hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hosts {
    /// Nodes go by their names.
    Named,
    /// Nodes go by `#1`, `#2` and so on.
    #[default]
    Numbered,
}

impl Run {
    /// `etcd 3.4, register, started 2018-11-29 19:41:00 UTC`, or as much of that as is known.
    pub(crate) fn title(&self) -> Option<String> {
        let system: Vec<&str> = [&self.database, &self.version].into_iter().filter_map(Option::as_deref).collect();
        let started = self.started.as_ref().map(|time| format!("started {time}"));
        let parts = [Some(system.join(" ")), self.test.clone(), started];
        let parts: Vec<String> = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

/// Tells the node and the time of each operation of one history.
#[derive(Clone, Debug)]
pub(crate) struct Whereabouts {
    /// With its nodes as they may be shown.
    pub run: Run,
    /// What is shown for each value of a `node` field.
    pub node_names: HashMap<Value, String>,
    /// The recorded time at which the elapsed time is zero, if the history has usable times.
    zero: Option<i64>,
}

impl Whereabouts {
    pub fn new(history: &History, run: Run) -> Whereabouts {
        let mut node_names = HashMap::default();
        for field in &history.nodes {
            node_names.entry(field.node).or_insert_with(|| history.values.brief_label(field.node));
        }
        Whereabouts { run, node_names, zero: time_zero(history) }
    }

    /// Removes what must not leave the user's machine: paths, and host names unless `hosts` allows them.
    pub fn for_bundle(mut self, history: &History, hosts: Hosts) -> Whereabouts {
        (self.run.folder, self.run.logs) = (None, Vec::new());
        if hosts == Hosts::Named {
            return self;
        }
        // A node that goes by a number already names no host.
        let mut named: Vec<_> =
            self.node_names.iter_mut().filter(|(node, _)| history.values.as_int(**node).is_none()).collect();
        named.sort_by(|a, b| (a.1.len(), &a.1).cmp(&(b.1.len(), &b.1)));
        let mut numbers: HashMap<String, usize> = HashMap::default();
        for name in self.run.nodes.iter_mut().chain(named.into_iter().map(|(_, name)| name)) {
            let next = numbers.len() + 1;
            let number = *numbers.entry(std::mem::take(name)).or_insert(next);
            *name = format!("#{number}");
        }
        self
    }

    /// The node that the operation names, or else the one that Jepsen gives its process.
    pub fn node(&self, history: &History, op: &Op) -> Option<&str> {
        if let Some(node) = history.node_of(op) {
            return self.node_names.get(&node).map(String::as_str);
        }
        // A client that crashes comes back as its process plus the concurrency, on the same thread and node.
        let process = u64::try_from(history.values.as_int(op.process)?).ok()?;
        let thread = process.checked_rem(self.run.concurrency?)?;
        let node = thread.checked_rem(self.run.nodes.len() as u64)?;
        Some(&self.run.nodes[node as usize])
    }

    /// Whether the history has times worth showing.
    pub fn has_times(&self) -> bool {
        self.zero.is_some()
    }

    /// The nanoseconds from the start of the test to the event at `position`.
    pub fn elapsed(&self, history: &History, position: u32) -> Option<i64> {
        history.times.get(position as usize)?.checked_sub(self.zero?)
    }

    /// What the wall clock showed after `elapsed` nanoseconds: `19:41:12.345`, or `00:00:01.000+1d` past midnight.
    pub fn time_of_day(&self, elapsed: i64) -> Option<String> {
        let since_midnight = self.run.clock.as_ref()?.nanosecond.checked_add(elapsed)?;
        let (days, milliseconds) = (since_midnight.div_euclid(DAY), since_midnight.rem_euclid(DAY) / 1_000_000);
        let seconds = milliseconds / 1000;
        let time =
            format!("{:02}:{:02}:{:02}.{:03}", seconds / 3600, seconds / 60 % 60, seconds % 60, milliseconds % 1000);
        Some(if days == 0 { time } else { format!("{time}{days:+}d") })
    }

    /// How to read the wall-clock times, if there are any.
    pub fn clock_note(&self) -> Option<String> {
        let Clock { date, zone, is_exact, .. } = self.run.clock.as_ref().filter(|_| self.has_times())?;
        let doubt =
            " They count from the run's start, so the logs are later by the time that setting up the servers took.";
        Some(format!("Clock times are in {zone} on {date}.{}", if *is_exact { "" } else { doubt }))
    }
}

/// The recorded time from which elapsed times count, or `None` if the history has no times worth showing.
pub(crate) fn time_zero(history: &History) -> Option<i64> {
    let (&first, &last) = history.times.first().zip(history.times.last())?;
    if last.saturating_sub(first) < LEAST_SPAN {
        return None;
    }
    Some(if (0..LATEST_RELATIVE_START).contains(&first) { 0 } else { first })
}

/// Nanoseconds as seconds, to the microsecond: `12.345678`.
pub(crate) fn seconds(nanoseconds: i64) -> String {
    let (sign, microseconds) = (if nanoseconds < 0 { "-" } else { "" }, nanoseconds.unsigned_abs() / 1000);
    format!("{sign}{}.{:06}", microseconds / 1_000_000, microseconds % 1_000_000)
}
