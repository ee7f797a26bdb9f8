//! The warnings that go with a results directory: what it lacks, and which entries of known bugs are out of date.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashMap;
use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::batch::pipeline::Shard;
use crate::batch::tables::{self, SweepRow, TableError, VerdictRow, unless_missing};

/// While this file is in a results directory, a sweep or merge is at work there or was killed.
pub const JOURNAL_FILE: &str = ".histsweep.journal";

/// An entry that has covered no finding for this many days is reported. A flaky bug can go unseen for a week or two,
/// but after this long the entry is more likely to hide a relapse.
const SILENT_DAYS: i64 = 30;

/// How many missing shards are named.
const NAMED_SHARDS: usize = 20;

/// The state of a results directory, as of its latest sweep.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Status {
    /// When that sweep began.
    pub swept_at: Option<Timestamp>,
    /// Why the tables may lack runs, in words.
    pub incomplete: Vec<String>,
    /// The entries of known bugs that have expired or long been silent, in words.
    pub stale_entries: Vec<String>,
}

/// What is needed of `sweeps.parquet`'s `options`.
#[derive(Default, Deserialize)]
struct Options {
    known: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    ticket: String,
    until: Option<Date>,
}

impl Status {
    /// The status of the results in `dir`, for a reader that does not hold the directory's lock.
    pub fn read(dir: &Path) -> Result<Status, TableError> {
        let mut status = Status::of(dir, &unless_missing(tables::read(dir))?.unwrap_or_default())?;
        if dir.join(JOURNAL_FILE).exists() {
            status.incomplete.push("a sweep or merge is still running, or was killed; run it again".into());
        }
        Ok(status)
    }

    /// The status of the results in `dir`, whose log is `sweeps`, oldest first.
    pub fn of(dir: &Path, sweeps: &[SweepRow]) -> Result<Status, TableError> {
        let Some(latest) = sweeps.last() else { return Ok(Status::default()) };
        Ok(Status {
            swept_at: Some(latest.started_at),
            incomplete: incomplete(sweeps),
            stale_entries: stale_entries(dir, latest)?,
        })
    }
}

/// The day of `time`, in UTC.
pub fn day_of(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

/// Why the tables of a directory with this log may lack runs.
pub fn incomplete(sweeps: &[SweepRow]) -> Vec<String> {
    let Some(latest) = sweeps.last() else { return Vec::new() };
    if let Some(gaps) = &latest.merge_gaps {
        return gaps.clone();
    }
    let shards = latest_shards(sweeps);
    let mut gaps = Vec::new();
    if !latest.finished || shards.values().any(|sweep| !sweep.finished) {
        gaps.push("the sweep was interrupted; run it again".into());
    }
    if let Some(shard) = shard_of(latest) {
        gaps.extend(missing_shards(shard.count, |index| shards.contains_key(&Shard { index, ..shard })));
    }
    gaps
}

/// The shard that a sweep took.
pub fn shard_of(sweep: &SweepRow) -> Option<Shard> {
    sweep.shard.as_deref()?.parse().ok()
}

/// The latest sweep of each shard of the split that the last of `sweeps` belongs to.
pub fn latest_shards(sweeps: &[SweepRow]) -> BTreeMap<Shard, &SweepRow> {
    let Some(last) = sweeps.last().and_then(shard_of) else { return BTreeMap::new() };
    let mut shards = BTreeMap::new();
    for sweep in sweeps {
        if let Some(shard) = shard_of(sweep).filter(|shard| shard.count == last.count) {
            shards.insert(shard, sweep);
        }
    }
    shards
}

/// Names those of `count` shards that are not present.
pub fn missing_shards(count: u32, is_present: impl Fn(u32) -> bool) -> Option<String> {
    let missing: Vec<u32> = (1..=count).filter(|&index| !is_present(index)).collect();
    if missing.is_empty() {
        return None;
    }
    let names: Vec<_> = missing.iter().take(NAMED_SHARDS).map(|index| format!("{index}/{count}")).collect();
    let more = match missing.len() - names.len() {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    Some(format!("missing shards: {}{more}; sweep them and merge all the shards", names.join(", ")))
}

fn stale_entries(dir: &Path, latest: &SweepRow) -> Result<Vec<String>, TableError> {
    let entries = serde_json::from_str::<Options>(&latest.options).unwrap_or_default().known;
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    // Measure how long an entry has covered nothing against the newest run's start, and not against today. Days on
    // which nothing ran then do not count.
    let mut newest_run = None;
    let mut last_seen: HashMap<String, Timestamp> = HashMap::default();
    tables::scan(dir, &["started_at", "tickets"], |row: &VerdictRow| {
        newest_run = newest_run.max(row.started_at);
        let seen = row.started_at.unwrap_or(latest.started_at);
        for ticket in &row.tickets {
            last_seen.entry(ticket.clone()).and_modify(|last| *last = seen.max(*last)).or_insert(seen);
        }
    })?;
    let is_long_ago = |seen: Timestamp| {
        newest_run.is_some_and(|newest| newest.duration_since(seen) > SignedDuration::from_hours(24 * SILENT_DAYS))
    };
    let mut notes = Vec::new();
    for Entry { ticket, until } in entries {
        let note = match (until, last_seen.get(&ticket)) {
            (Some(until), _) if until < day_of(latest.started_at) => {
                format!("expired on {until}, and covers nothing. Remove it, or give it a later `until`")
            }
            // A shard sees only its own part of the runs.
            _ if latest.shard.is_some() && latest.merge_gaps.is_none() => continue,
            (_, None) => "is silent: it covers no finding in these results. Remove it if the bug is fixed".into(),
            (_, Some(&seen)) if is_long_ago(seen) => {
                format!("has been silent since {}. Remove it if the bug is fixed", day_of(seen))
            }
            _ => continue,
        };
        notes.push(format!("The entry for {ticket} {note}."));
    }
    Ok(notes)
}
