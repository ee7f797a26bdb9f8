//! Reads a history that discovery found, for `plan` and for a worker alike.

use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

use crate::batch::archive::{self, Content, Found, Loaded, LoadedTable, Location, Opener, Stored, Unread, Why};
use crate::batch::examine::{error_rows, undecided_rows, unread_rows};
use crate::batch::pipeline::Settings;
use crate::batch::tables::VerdictRow;
use crate::check::format::ReadError;
use crate::check::workload::Registry;
use crate::kernel::budget::Budget;
use crate::kernel::verdict::{Reason, Undecided};

/// All that is needed to read and check one history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub(super) path: String,
    name: String,
    size: u64,
    pub(super) location: Location,
    /// Whether only its name suggests that it is a history, so that it may turn out to be some other file.
    pub(super) doubtful: bool,
    /// For a further history file of a run, the task that reads the first.
    original: Option<Box<Task>>,
    /// Boxed, since tasks are moved about by the hundred thousand.
    pub(super) settings: Box<Settings>,
}

/// What came of reading.
#[derive(Debug)]
pub enum Fetched {
    /// The history, and what is left of its budget.
    Loaded(Loaded, Budget),
    /// It is a table of many histories.
    Table(LoadedTable),
    /// It could not be read.
    Failed {
        /// Its rows.
        rows: Vec<VerdictRow>,
        /// Whether the same would happen again. It is false after an I/O error, so that the next sweep tries again.
        lasting: bool,
    },
    /// The file is no history, not even a broken one, or is a copy of another of its run.
    Foreign(Why),
}

impl Task {
    /// The task for `found`, or its rows if it has no bytes to read.
    pub fn new(found: &Found, settings: Settings) -> Result<Task, Vec<VerdictRow>> {
        let location = Task::locate(found, &found.path, &settings)?;
        let doubtful = matches!(found.content, Content::Candidate(_));
        let original = found.original.as_ref().and_then(|original| Task::new(original, settings.clone()).ok());
        Ok(Task {
            path: found.path.clone(),
            name: found.name().into(),
            size: found.size,
            location,
            doubtful,
            original: original.map(Box::new),
            settings: Box::new(settings),
        })
    }

    /// Where the bytes of `found` are, or its rows under the name `path` if it has none.
    pub fn locate(found: &Found, path: &str, settings: &Settings) -> Result<Location, Vec<VerdictRow>> {
        match &found.content {
            Content::History(location) | Content::Candidate(location) => Ok(location.clone()),
            Content::Unreadable(cause) | Content::Unlisted(cause) => Err(error_rows(path, settings, cause)),
            Content::DeadRun => {
                let advice = "the run has no history file, and no events in test.jepsen or jepsen.log; run it again";
                Err(undecided_rows(path, settings, &Undecided::new(Reason::NoHistory, advice)))
            }
        }
    }

    /// Reads the history. Its budget starts once it has been reached: skipping to it in an archive may take long, and
    /// meanwhile `alive` is called now and then.
    pub fn fetch(&self, opener: &mut Opener, threads: usize, registry: &Registry, alive: &dyn Fn()) -> Fetched {
        let (attempt, budget) = self.load(opener, threads, alive);
        let made_no_sense = match &attempt {
            Ok(Stored::One(loaded)) => loaded.history.ops.is_empty(),
            Ok(Stored::Many(_)) => false,
            // An adapter that fails on a file says nothing about what the file is.
            Err(unread) if self.settings.adapter.is_some() => matches!(unread.error, ReadError::Unrecognised),
            Err(unread) => matches!(unread.error, ReadError::Unrecognised | ReadError::Malformed(_)),
        };
        if self.doubtful
            && made_no_sense
            && let Some(why) = self.why_no_history(opener, alive)
        {
            return Fetched::Foreign(why);
        }
        match attempt {
            Ok(stored) if self.is_copy(&stored, opener, threads, registry, alive) => {
                Fetched::Foreign("it has the same operations as another history file of its run")
            }
            // Reading the other file is no part of this history's time.
            Ok(Stored::One(loaded)) if self.original.is_some() => {
                Fetched::Loaded(loaded, Budget::start(self.settings.limits))
            }
            Ok(Stored::One(loaded)) => Fetched::Loaded(loaded, budget),
            Ok(Stored::Many(table)) => Fetched::Table(table),
            Err(unread) => self.failed(&unread),
        }
    }

    /// The rows for a file that could not be read.
    fn failed(&self, unread: &Unread) -> Fetched {
        let is_passing =
            matches!(&unread.error, ReadError::Io { source, .. } if source.kind() != ErrorKind::InvalidData);
        Fetched::Failed { rows: unread_rows(&self.path, &self.settings, unread), lasting: !is_passing }
    }

    /// What the file holds, and the budget that began when it had been reached.
    fn load(&self, opener: &mut Opener, threads: usize, alive: &dyn Fn()) -> (Result<Stored, Unread>, Budget) {
        let Task { path, name, size, location, settings, .. } = self;
        if let Location::InTable(part) = location {
            let budget = Budget::start(settings.limits);
            return (part.load(settings.script.as_ref()).map(Stored::One), budget);
        }
        let stored = opener.open(path, location, alive).map_err(Unread::from);
        let budget = Budget::start(settings.limits);
        (stored.and_then(|stored| archive::load(stored, settings.reading(name, *size, || threads), &budget)), budget)
    }

    fn why_no_history(&self, opener: &mut Opener, alive: &dyn Fn()) -> Option<Why> {
        let Task { path, name, location, settings, .. } = self;
        match location {
            Location::File => archive::why_file_is_no_history(path.as_ref(), name, &settings.columns),
            member => archive::why_no_history(name, opener.open(path, member, alive).ok()?, &settings.columns),
        }
    }

    fn is_copy(
        &self,
        stored: &Stored,
        opener: &mut Opener,
        threads: usize,
        registry: &Registry,
        alive: &dyn Fn(),
    ) -> bool {
        let Some(original) = &self.original else { return false };
        alive();
        let is_copy =
            original.load(opener, threads, alive).0.is_ok_and(|first| archive::are_copies(&first, stored, registry));
        alive();
        is_copy
    }
}
