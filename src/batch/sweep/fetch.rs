//! Reads a history that discovery found, for `plan` and for a worker alike.

use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

use crate::batch::archive::{self, Content, Found, Loaded, Location, Opener, Unread};
use crate::batch::examine::{error_rows, undecided_rows, unread_rows};
use crate::batch::pipeline::Settings;
use crate::batch::tables::VerdictRow;
use crate::check::format::ReadError;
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
    /// Boxed, since tasks are moved about by the hundred thousand.
    pub(super) settings: Box<Settings>,
}

/// What came of reading.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one, and none is stored")]
pub enum Fetched {
    /// The history, and what is left of its budget.
    Loaded(Loaded, Budget),
    /// It could not be read.
    Failed {
        /// Its rows.
        rows: Vec<VerdictRow>,
        /// Whether the same would happen again. It is false after an I/O error, so that the next sweep tries again.
        lasting: bool,
    },
    /// The file is no history, not even a broken one.
    Foreign,
}

impl Task {
    /// The task for `found`, or its rows if it has no bytes to read.
    pub fn new(found: &Found, settings: Settings) -> Result<Task, Vec<VerdictRow>> {
        let location = Task::locate(found, &found.path, &settings)?;
        let doubtful = found.content == Content::Candidate;
        Ok(Task {
            path: found.path.clone(),
            name: found.name().into(),
            size: found.size,
            location,
            doubtful,
            settings: Box::new(settings),
        })
    }

    /// Where the bytes of `found` are, or its rows under the name `path` if it has none.
    pub fn locate(found: &Found, path: &str, settings: &Settings) -> Result<Location, Vec<VerdictRow>> {
        match &found.content {
            Content::History(location) => Ok(location.clone()),
            Content::Candidate => Ok(Location::File),
            Content::Unreadable(cause) | Content::Unlisted(cause) => Err(error_rows(path, settings, cause)),
            Content::DeadRun => {
                let advice = "the run has no history file, and no events in test.jepsen or jepsen.log; run it again";
                Err(undecided_rows(path, settings, &Undecided::new(Reason::NoHistory, advice)))
            }
        }
    }

    /// Reads the history. Its budget starts once it has been reached: skipping to it in an archive may take long, and
    /// meanwhile `alive` is called now and then.
    pub fn fetch(&self, opener: &mut Opener, threads: usize, alive: impl Fn()) -> Fetched {
        let Task { path, name, size, location, settings, doubtful } = self;
        let stored = opener.open(path, location, alive).map_err(Unread::from);
        let budget = Budget::start(settings.limits);
        let attempt =
            stored.and_then(|stored| archive::load(stored, settings.reading(name, *size, || threads), &budget));
        let made_no_sense = match &attempt {
            Ok(loaded) => loaded.history.ops.is_empty(),
            Err(unread) => matches!(unread.error, ReadError::Unrecognised | ReadError::Malformed(_)),
        };
        if *doubtful && made_no_sense && !archive::is_history_file(path.as_ref(), name) {
            return Fetched::Foreign;
        }
        match attempt {
            Ok(loaded) => Fetched::Loaded(loaded, budget),
            Err(unread) => {
                let is_transient =
                    matches!(&unread.error, ReadError::Io { source, .. } if source.kind() != ErrorKind::InvalidData);
                Fetched::Failed { rows: unread_rows(path, settings, &unread), lasting: !is_transient }
            }
        }
    }
}
