//! Chooses the levels to check a history at. The first of these that is given wins: the caller's options, the file's
//! header, the levels that the run claimed, and the workload's default.

use std::sync::Arc;

use super::Options;
use crate::check::format::defaults;
use crate::check::workload::{Levels, Source, Sourced, Statement, Workload};
use crate::kernel::history::{History, Level};
use crate::kernel::verdict::Setting;

/// The most words in the name of a level.
const MOST_WORDS_IN_LEVEL: usize = 5;

impl Levels {
    fn distinct(levels: impl IntoIterator<Item = Level>) -> Levels {
        let mut known = Vec::new();
        for level in levels {
            if !known.contains(&level) {
                known.push(level);
            }
        }
        Levels { known, ..Levels::default() }
    }

    /// What a database owes a client that asked for the SQL level `asked`.
    fn of_sql(asked: Level) -> Levels {
        match asked {
            // PostgreSQL and others give snapshot isolation under this name, and the two do not imply each other.
            Level::RepeatableRead => {
                Levels { any_suffices: true, ..Levels::distinct([Level::SnapshotIsolation, Level::RepeatableRead]) }
            }
            _ => Levels::distinct([asked]),
        }
    }

    /// The levels that a run claims by name. The names that histsweep has no level for go in `lacking`.
    fn of_claims(names: &[String]) -> Levels {
        let lacking = names.iter().filter(|name| parse(name).is_none()).cloned().collect();
        Levels { lacking, ..Levels::distinct(names.iter().filter_map(|name| parse(name))) }
    }
}

impl Workload {
    /// The level to check when a caller asks for `level`. It is the same, except that for transactions `linearizable`
    /// means `strict-serializable`.
    pub(crate) fn level_meant_by(&self, level: Level) -> Level {
        if self.has_isolation_levels() && level == Level::Linearizable { Level::StrictSerializable } else { level }
    }

    fn has_isolation_levels(&self) -> bool {
        self.levels().contains(&Level::StrictSerializable)
    }
}

pub(super) fn choose(history: &History, options: &Options, workload: &Sourced<Arc<Workload>>) -> Sourced<Levels> {
    if !options.levels.is_empty() {
        let levels = options.levels.iter().map(|&level| workload.value.level_meant_by(level));
        return Sourced { value: Levels::distinct(levels), source: options.source_of(Setting::Level) };
    }
    // The header's level was meant for the header's model, and need not suit one that the caller put in its place.
    // `Source` sorts the strongest first, so `>= Header` means that no option or pipeline rule named the model.
    if let Some(level) = history.header.level
        && (workload.source >= Source::Header || workload.value.levels().contains(&level))
    {
        return Sourced { value: Levels::distinct([level]), source: Source::Header };
    }
    let workload = &workload.value;
    if history.header.from_table {
        // Only a table of SQL statements has `step_lines`. Its run may state an isolation level, in its name for
        // example, as a Jepsen run does. Otherwise a table is checked at the workload's strongest level.
        let stated = if history.step_lines.is_empty() { None } else { stated_isolation(&options.run) };
        return stated.unwrap_or_else(|| Sourced::assumed(Levels::distinct([workload.levels()[0]])));
    }
    // A file that was written for another checker, and is not the log of a test, gets that checker's default.
    if !history.conventions().is_raw_record {
        return Sourced::assumed(Levels::distinct([defaults::level(&workload.specification)]));
    }
    // Maelstrom records consistency models for every workload, and means them only for transactions.
    let stated = if workload.has_isolation_levels() {
        stated_isolation(&options.run)
    } else {
        Sourced::from(Source::Run, (workload.claims)(&options.run).level.map(|level| Levels::distinct([level])))
    };
    stated.unwrap_or_else(|| Sourced::assumed(Levels::distinct([(workload.default_level)(history)])))
}

/// The isolation levels that a run states: in its claimed levels, its SQL isolation setting, or its test's name.
pub(super) fn stated_isolation(run: &Statement) -> Option<Sourced<Levels>> {
    if !run.claimed_levels.is_empty() {
        return Sourced::from(Source::Run, Some(Levels::of_claims(&run.claimed_levels)));
    }
    if let Some(asked) = &run.isolation {
        let levels = match parse(asked) {
            Some(level) => Levels::of_sql(level),
            None if words(asked) == ["snapshot"] => Levels::distinct([Level::SnapshotIsolation]),
            None => Levels { lacking: vec![asked.clone()], ..Levels::default() },
        };
        return Sourced::from(Source::Run, Some(levels));
    }
    Sourced::from(Source::Name, run.names.iter().find_map(|name| level_in(name)).map(Levels::of_sql))
}

/// The words of a name in lower case, however they were joined.
fn words(name: &str) -> Vec<String> {
    let words = name.split(|character: char| !character.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_ascii_lowercase).collect()
}

fn parse(name: &str) -> Option<Level> {
    let level = name.parse().or_else(|_| words(name).join("-").parse()).ok()?;
    // For transactions, Elle takes linearizability to mean strict serializability.
    Some(if level == Level::Linearizable { Level::StrictSerializable } else { level })
}

/// The isolation level that a test's name spells out, if it has just one. The longest match wins, so
/// `append-strong-session-serializable` gives `strong-session-serializable`.
fn level_in(name: &str) -> Option<Level> {
    let words = words(name);
    let mut found = Vec::new();
    let mut start = 0;
    while start < words.len() {
        let ends = start + 1..=words.len().min(start + MOST_WORDS_IN_LEVEL);
        let longest = ends.rev().find_map(|end| Some((words[start..end].join("-").parse::<Level>().ok()?, end)));
        // A single word such as `prefix` or `causal` is as likely to say something else about the test.
        let is_unambiguous = |&(level, end): &(Level, usize)| end > start + 1 || level == Level::Serializable;
        match longest.filter(is_unambiguous) {
            Some((level, end)) => {
                found.push(level);
                start = end;
            }
            None => start += 1,
        }
    }
    found.dedup();
    match found[..] {
        [level] if Level::ISOLATION.contains(&level) => Some(level),
        _ => None,
    }
}
