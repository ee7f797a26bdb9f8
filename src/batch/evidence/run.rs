//! Gathers the facts about a history's run that its explanation shows: the database, the test, the nodes and the wall
//! clock.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use jiff::civil::{DateTime, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::batch::archive::Setup;
use crate::check::explain::run::time_zero;
use crate::check::explain::{Clock, Run};
use crate::check::format::json_log;
use crate::check::words::clip;
use crate::kernel::history::History;
use crate::kernel::printable::safe;

/// A time this large (the year 2001) must be nanoseconds since 1970, and not since the start of a test.
const EARLIEST_UNIX_TIME: i64 = 1_000_000_000_000_000_000;

const LOG: &str = "jepsen.log";
/// Where Maelstrom keeps its nodes' logs. Jepsen gives each node a folder of its own.
const NODE_LOGS: &str = "node-logs";
/// What Jepsen logs once the servers are set up, at the time 0 of the history.
const TIME_ZERO_MESSAGE: &str = "Relative time begins now";
/// Setting the servers up does not fill more of a log than this.
const MOST_LOG_BYTES: u64 = 8 << 20;
/// Every time zone is a whole number of these from UTC.
const ZONE_STEP_SECONDS: i64 = 15 * 60;
/// A log begins within this long of its run's start.
const MOST_SECONDS_TO_LOG: i64 = 2 * 60;
const LONGEST_NAME: usize = 120;

/// Where a history comes from, according to its path and the files beside it.
///
/// It holds host names, so it must not be written to the tables. A bundle may hold it, with the nodes numbered unless
/// the user asks for their names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    database: Option<String>,
    version: Option<String>,
    test: Option<String>,
    started_at: Option<Timestamp>,
    nodes: Vec<String>,
    concurrency: Option<u64>,
    folder: Option<String>,
}

impl Origin {
    /// Of two `labels` with one name, the later counts.
    pub fn new(labels: &[(String, String)], setup: Setup) -> Origin {
        let label = |wanted| labels.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| shown(value));
        Origin {
            database: label("database"),
            version: label("version"),
            test: label("test"),
            started_at: setup.started_at,
            nodes: setup.nodes.iter().map(|node| shown(node)).collect(),
            concurrency: setup.concurrency,
            folder: setup.folder.and_then(|folder| folder.into_os_string().into_string().ok()),
        }
    }

    /// What a reader is told of the run that recorded `history`.
    pub fn describe(&self, history: &History) -> Run {
        let Origin { database, version, test, started_at, nodes, concurrency, folder } = self.clone();
        // A folder inside an archive cannot be linked to.
        let folder = folder.filter(|folder| Path::new(folder).is_dir());
        Run {
            database,
            version,
            test,
            started: started_at.map(|start| start.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()),
            clock: clock_of(history, self),
            logs: folder.as_ref().map(|folder| logs_in(folder.as_ref(), &nodes)).unwrap_or_default(),
            nodes,
            concurrency,
            folder,
        }
    }
}

fn shown(name: &str) -> String {
    clip(&safe(name), LONGEST_NAME)
}

/// The names of the logs that a run's folder holds, and of the folders of logs of `nodes`.
pub(crate) fn logs_in(folder: &Path, nodes: &[String]) -> Vec<String> {
    let candidates = [LOG, NODE_LOGS].into_iter().chain(nodes.iter().map(String::as_str));
    // A node's name comes from the test, and must not lead out of the folder.
    let is_plain = |name: &str| !name.is_empty() && !name.contains('/') && !name.starts_with('.');
    candidates.filter(|name| is_plain(name) && folder.join(name).exists()).map(str::to_owned).collect()
}

/// What the wall clock showed when the elapsed time was zero, from the best source that there is.
fn clock_of(history: &History, origin: &Origin) -> Option<Clock> {
    let zero = time_zero(history)?;
    let in_utc = |moment, is_exact| clock(Offset::UTC.to_datetime(moment), zone_name(Offset::UTC), is_exact);
    if zero >= EARLIEST_UNIX_TIME {
        return Some(in_utc(Timestamp::from_nanosecond(zero.into()).ok()?, true));
    }
    let first_call = history.times.get(history.ops.first()?.call as usize)?.checked_sub(zero)?;
    match origin.folder.as_ref().and_then(|folder| logged_times(&Path::new(folder).join(LOG), first_call)) {
        Some(LoggedTimes { first, zero }) => {
            let offset = origin.started_at.and_then(|start| offset_between(first, start));
            Some(clock(zero, offset.map_or(format!("the time zone of {LOG}"), zone_name), true))
        }
        None => Some(in_utc(origin.started_at?, false)),
    }
}

fn clock(zero: DateTime, zone: String, is_exact: bool) -> Clock {
    let nanosecond = zero.time().duration_since(Time::midnight()).as_nanos() as i64;
    Clock { date: zero.date().to_string(), nanosecond, zone, is_exact }
}

/// Moments on the clock of a log, which names no time zone.
struct LoggedTimes {
    /// Of its first message.
    first: DateTime,
    /// The time 0 of the history.
    zero: DateTime,
}

/// Finds the history's time 0 in `jepsen.log`. Newer versions of Jepsen log that moment. Older ones log only the first
/// call, whose elapsed time is `first_call`.
fn logged_times(log: &Path, first_call: i64) -> Option<LoggedTimes> {
    // Opening a pipe would wait for ever.
    if !log.is_file() {
        return None;
    }
    let mut first = None;
    for line in BufReader::new(File::open(log).ok()?.take(MOST_LOG_BYTES)).split(b'\n') {
        let line = line.ok()?;
        let line = json_log::plain_message(&line).unwrap_or_else(|| String::from_utf8_lossy(&line).into_owned());
        let Some(moment) = time_of_message(&line) else { continue };
        let first = *first.get_or_insert(moment);
        if line.contains(TIME_ZERO_MESSAGE) {
            return Some(LoggedTimes { first, zero: moment });
        }
        if line.contains("jepsen.util") && line.contains("\t:invoke\t") {
            return Some(LoggedTimes { first, zero: moment.checked_sub(SignedDuration::from_nanos(first_call)).ok()? });
        }
    }
    None
}

/// The time in `2023-04-24 08:44:48,086{GMT} INFO …` or `INFO [2023-04-24 08:44:48,086] …`.
fn time_of_message(line: &str) -> Option<DateTime> {
    let from_date =
        line.trim_start_matches(|character: char| character.is_ascii_uppercase() || " [".contains(character));
    from_date.get(.."2023-04-24 08:44:48,086".len())?.parse().ok()
}

/// The zone of a clock that showed `local` just after `start`.
fn offset_between(local: DateTime, start: Timestamp) -> Option<Offset> {
    let ahead = local.duration_since(Offset::UTC.to_datetime(start)).as_secs();
    let offset = (ahead + ZONE_STEP_SECONDS / 2).div_euclid(ZONE_STEP_SECONDS) * ZONE_STEP_SECONDS;
    if (ahead - offset).abs() > MOST_SECONDS_TO_LOG {
        return None;
    }
    Offset::from_seconds(offset.try_into().ok()?).ok()
}

/// `UTC`, or `UTC+03:00`.
fn zone_name(offset: Offset) -> String {
    let minutes = offset.seconds() / 60;
    let sign = if minutes < 0 { '-' } else { '+' };
    if minutes == 0 { "UTC".into() } else { format!("UTC{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60) }
}
