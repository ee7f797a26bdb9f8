//! The options that every analysing command takes.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, TypedValueParser};

use super::{Failure, watchdog};
use crate::batch::machine;
use crate::batch::pipeline::{self, Overrides, Settings};
use crate::check::analysis::Order;
use crate::check::format::Format;
use crate::check::format::table::Columns;
use crate::check::workload::Registry;
use crate::kernel::budget::Limits;
use crate::kernel::history::{Level, Pending, is_script};

/// More threads or workers than this is a typing mistake.
const MAX_JOBS: i64 = 1024;

#[derive(clap::Args)]
#[command(next_help_heading = "Analysis")]
pub(super) struct AnalysisArgs {
    /// The file format [default: recognised by the file's name and first bytes]
    #[arg(long, short, value_name = "NAME", value_parser = one_of(Format::ALL, Format::name))]
    format: Option<Format>,
    /// A table's own names for its columns, and those to leave out, such as call=t0,return=t1,ignore=tag
    #[arg(long, value_name = "PAIRS")]
    columns: Option<Columns>,
    /// A script whose adapt(record) makes operations of the file's own records, such as records.star
    #[arg(long, value_name = "FILE")]
    adapter: Option<PathBuf>,
    /// The model: one that `histsweep models` lists, or a script such as lease.star [default: from the file, else inferred]
    #[arg(long, short, value_name = "NAME")]
    model: Option<String>,
    /// The consistency or isolation level, such as linearizable; `check` and `sweep` take several, with commas [default: what the run states, else the model's]
    #[arg(long, value_name = "NAME", value_delimiter = ',', hide_possible_values = true)]
    #[arg(short = 'c', visible_alias = "consistency-models", value_parser = one_of(Level::ALL, Level::name).parsed_as::<LevelName>())]
    level: Vec<LevelName>,
    /// The initial state, such as 0 or '{"x":1}' [default: from the file, else the model's]
    #[arg(long, value_name = "JSON", allow_negative_numbers = true, value_parser = pipeline::parse_initial)]
    initial: Option<String>,
    /// What to make of operations whose outcome was not recorded: `resolve` passes a history if some outcome of them
    /// fits, and `unknown` makes such a pass unknown [default: resolve, but unknown for lincheck, historycheck and txn-v1]
    #[arg(long, value_name = "POLICY", value_parser = one_of(Pending::ALL, Pending::name))]
    pending: Option<Pending>,
    /// Whether events are in the order of the file or of their times [default: the file's; if the times give another verdict, it is unknown]
    #[arg(long, value_name = "BY", value_parser = one_of(Order::ALL, Order::name))]
    order: Option<Order>,
    /// The time limit for reading and checking one history; shrinking a violation gets as much again [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = pipeline::parse_duration)]
    timeout: Option<Duration>,
    /// Memory for one history [default: what the machine has free; in a sweep, at first 2GiB or a job's share]
    #[arg(long, value_name = "SIZE", value_parser = pipeline::parse_size)]
    max_memory: Option<u64>,
    /// The most states that the search of one history may visit. Unlike time, it is the same on every machine
    /// [default: no limit]
    #[arg(long, value_name = "N")]
    max_states: Option<u64>,
    /// The most that one compressed history may expand to [default: 8GiB]
    #[arg(long, value_name = "SIZE", value_parser = pipeline::parse_size)]
    max_decompressed: Option<u64>,
    /// How many cores to use [default: all]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_JOBS))]
    jobs: Option<u16>,
}

/// A level, or `None` for the empty string, with which a command line written for elle-cli asks for no level.
#[derive(Clone, Copy)]
struct LevelName(Option<Level>);

impl std::str::FromStr for LevelName {
    type Err = crate::kernel::names::UnknownName;

    fn from_str(name: &str) -> Result<LevelName, Self::Err> {
        Ok(LevelName(if name.is_empty() { None } else { Some(name.parse()?) }))
    }
}

impl AnalysisArgs {
    pub(super) fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    pub(super) fn levels(&self) -> Vec<Level> {
        self.level.iter().filter_map(|name| name.0).collect()
    }

    pub(super) fn has_level_option(&self) -> bool {
        !self.level.is_empty()
    }

    pub(super) fn add_level(&mut self, level: Level) {
        self.level.push(LevelName(Some(level)));
    }

    pub(super) fn set_initial(&mut self, json: String) {
        self.initial = Some(json);
    }

    /// The validated settings for a command that checks one history. Also sizes rayon's pool.
    pub(super) fn settings(&self, registry: &Registry) -> Result<Settings, Failure> {
        Ok(machine::settings_when_alone().with(&self.overrides(registry)?))
    }

    /// As [`Self::settings`], for a command that takes no list of levels.
    pub(super) fn single_level_settings(&self, registry: &Registry) -> Result<Settings, Failure> {
        if self.level.len() > 1 {
            return Err(Failure::Usage("this command takes one --level; run it once for each".into()));
        }
        self.settings(registry)
    }

    /// What the flags say, validated. Also sizes rayon's pool.
    pub(super) fn overrides(&self, registry: &Registry) -> Result<Overrides, Failure> {
        if let Some(jobs) = self.jobs {
            // A host program that has made its own global pool keeps it.
            rayon::ThreadPoolBuilder::new().num_threads(jobs.into()).build_global().ok();
        }
        let level = self.levels();
        let find_model = || pipeline::find_model(self.model.as_deref(), &level, "".as_ref(), registry);
        let script = match self.model.as_deref().filter(|model| is_script(model)) {
            Some(path) => self.load_scripts(path, find_model),
            None => find_model(),
        };
        let script = script.map_err(Failure::Usage)?;
        let load_adapter = |path: &PathBuf| self.load_scripts(&path.to_string_lossy(), || pipeline::find_adapter(path));
        Ok(Overrides {
            adapter: self.adapter.as_ref().map(load_adapter).transpose().map_err(Failure::Usage)?,
            format: self.format,
            columns: self.columns.clone(),
            model: self.model.clone(),
            script,
            level,
            initial: self.initial.clone(),
            pending: self.pending,
            order: self.order,
            timeout: self.timeout,
            max_memory: self.max_memory,
            max_states: self.max_states,
            max_decompressed: self.max_decompressed,
        })
    }

    /// Runs `load`, which runs the top level of the scripts that the file at `path` is or names, within the budget.
    pub(super) fn load_scripts<T: Send>(&self, path: &str, load: impl FnOnce() -> T + Send) -> T {
        let mut limits = Limits::default();
        limits.timeout = self.timeout.unwrap_or(limits.timeout);
        limits.max_memory = self.max_memory.unwrap_or(machine::default_settings(1).limits.max_memory);
        watchdog::watch_script(limits, |why| watchdog::undecided(&format!("cannot load {path}"), &why), load)
    }

    /// `--jobs`, or the number of cores.
    pub(super) fn jobs(&self) -> usize {
        self.jobs.map_or_else(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get), usize::from)
    }
}

/// A parser for a named enum that shows its names in help and completions, and also takes its aliases.
pub(super) fn one_of<T: Copy>(all: &[T], name: fn(T) -> &'static str) -> OneOf<T> {
    OneOf { names: all.iter().map(|&variant| name(variant)).collect(), parsed: std::marker::PhantomData }
}

#[derive(Clone)]
pub(super) struct OneOf<T> {
    names: Vec<&'static str>,
    parsed: std::marker::PhantomData<T>,
}

impl<T> OneOf<T> {
    /// The same parser with the same names in its help, but giving a `U`, which may accept further values.
    fn parsed_as<U>(self) -> OneOf<U> {
        OneOf { names: self.names, parsed: std::marker::PhantomData }
    }
}

impl<T> TypedValueParser for OneOf<T>
where
    T: std::str::FromStr<Err = crate::kernel::names::UnknownName> + Clone + Send + Sync + 'static,
{
    type Value = T;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<T, clap::Error> {
        (|text: &str| text.parse::<T>()).parse_ref(command, argument, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.names.iter().copied().map(PossibleValue::new)))
    }
}
