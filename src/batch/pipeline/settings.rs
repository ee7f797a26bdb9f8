//! How one history is read and checked.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::ScriptFile;
use crate::batch::archive::{DEFAULT_MAX_SIZE, Reading, WORTH_A_THREAD};
use crate::batch::evidence::Origin;
use crate::check::analysis::{Options, Order};
use crate::check::explain::Hosts;
use crate::check::format::table::{Columns, TableOptions};
use crate::check::format::{self, Format};
use crate::kernel::budget::Limits;
use crate::kernel::history::{Level, Pending};
use crate::kernel::printable::hexadecimal;
use crate::kernel::value::{Syntax, Values};
use crate::kernel::verdict::Setting;

/// How to read and check one history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// `None` tells it from the file.
    pub format: Option<Format>,
    /// A table's own names for its columns.
    pub columns: Columns,
    /// The script that makes operations of the file's records.
    pub adapter: Option<ScriptFile>,
    /// The model, if it is a script.
    pub script: Option<ScriptFile>,
    /// The model, levels and initial state.
    pub options: Options,
    /// The budget for reading and checking. Reduction gets as much again.
    pub limits: Limits,
    /// The most bytes that a compressed history may expand to.
    pub max_decompressed: u64,
    /// Where the history comes from, for its explanation. No verdict depends on it.
    pub origin: Origin,
    /// Whether its bundles name its nodes.
    pub hosts: Hosts,
}

impl Default for Settings {
    fn default() -> Self {
        let limits = Limits::default();
        Settings {
            format: None,
            columns: Columns::default(),
            adapter: None,
            script: None,
            options: Options::default(),
            limits,
            max_decompressed: DEFAULT_MAX_SIZE,
            origin: Origin::default(),
            hosts: Hosts::Numbered,
        }
    }
}

/// The settings that one source gives: the flags, a pipeline file's defaults, or a rule.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Overrides {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<Columns>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "with_hash")]
    pub adapter: Option<ScriptFile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The file that `model` names, if it is a script.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "with_hash")]
    pub script: Option<ScriptFile>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub level: Vec<Level>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initial: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending: Option<Pending>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "in_words")]
    pub timeout: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_memory: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_states: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_decompressed: Option<u64>,
}

impl Overrides {
    /// Which of the model, level, initial value and treatment of pending operations it sets.
    pub fn stated(&self) -> Vec<Setting> {
        let parts = [
            (Setting::Model, self.model.is_some()),
            (Setting::Level, !self.level.is_empty()),
            (Setting::Initial, self.initial.is_some()),
            (Setting::Pending, self.pending.is_some()),
        ];
        parts.into_iter().filter_map(|(setting, is_stated)| is_stated.then_some(setting)).collect()
    }
}

/// The hash lets a merge notice that two shards ran different scripts of one name.
fn with_hash<S: serde::Serializer>(script: &Option<ScriptFile>, serializer: S) -> Result<S::Ok, S::Error> {
    let named = |script: &ScriptFile| format!("{} {:.12}", script.name, hexadecimal(&Sha256::digest(&script.source)));
    script.as_ref().map(named).serialize(serializer)
}

fn in_words<S: serde::Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| humantime::format_duration(time).to_string()).serialize(serializer)
}

impl Settings {
    /// How to read the file `name` of `size` bytes with `threads` to spare for it.
    pub fn reading<'a>(&'a self, name: &'a str, size: u64, threads: impl FnOnce() -> usize) -> Reading<'a> {
        let threads = if size >= WORTH_A_THREAD { threads() } else { 1 };
        let table = TableOptions { columns: &self.columns, verbatim: self.script.is_some() };
        Reading {
            name,
            format: self.format,
            table,
            script: self.script.as_ref(),
            adapter: self.adapter.as_ref(),
            max_size: self.max_decompressed,
            threads,
            hash: true,
        }
    }

    /// These settings, with those that `overrides` gives replaced.
    pub fn with(self, overrides: &Overrides) -> Settings {
        let mut levels = if overrides.level.is_empty() { self.options.levels } else { overrides.level.clone() };
        let mut seen = foldhash::HashSet::default();
        levels.retain(|&level| seen.insert(level));
        let script = if overrides.model.is_some() { overrides.script.clone() } else { self.script };
        let model = script.as_ref().map(|script| script.name.clone()).or(overrides.model.clone());
        Settings {
            script,
            adapter: overrides.adapter.clone().or(self.adapter),
            format: overrides.format.or(self.format),
            columns: overrides.columns.clone().unwrap_or(self.columns),
            options: Options {
                model: model.or(self.options.model),
                levels,
                initial: overrides.initial.clone().or(self.options.initial),
                pending: overrides.pending.or(self.options.pending),
                order: overrides.order.or(self.options.order),
                ..self.options
            },
            limits: Limits {
                timeout: overrides.timeout.unwrap_or(self.limits.timeout),
                max_memory: overrides.max_memory.unwrap_or(self.limits.max_memory),
                max_states: overrides.max_states.or(self.limits.max_states),
            },
            max_decompressed: overrides.max_decompressed.unwrap_or(self.max_decompressed),
            origin: self.origin,
            hosts: self.hosts,
        }
    }
}

/// Parses `90s`, `1m 30s`, or a number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration.filter(|duration| !duration.is_zero()).ok_or("give a time above zero, such as 500ms, 60s or 5m".into())
}

/// Parses `2GiB`, `500MB`, or a number of bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let bytes = text.parse().ok().map(|size: bytesize::ByteSize| size.as_u64());
    bytes.filter(|&bytes| bytes > 0).ok_or("give a size above zero, such as 512MiB or 2GiB".into())
}

/// Accepts an initial state if it is JSON.
pub fn parse_initial(text: &str) -> Result<String, String> {
    match format::parse_value(text.as_bytes(), Syntax::Json, &mut Values::default()) {
        Ok(_) => Ok(text.trim().to_owned()),
        Err(malformed) => Err(format!("{}; give JSON, such as 0, null or '\"text\"'", malformed.cause)),
    }
}
