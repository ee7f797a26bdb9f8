//! Opens the one history that a command is given.

use std::fs::File;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Instant;

use super::{Exit, Failure};
use crate::batch::archive::{self, Loaded, Reading, Unread};
use crate::batch::examine::{self, Examined};
use crate::batch::machine;
use crate::batch::pipeline::Settings;
use crate::batch::tables::VerdictRow;
use crate::check::workload::Registry;
use crate::kernel::budget::Budget;
use crate::kernel::verdict::{Reason, Undecided, Verdict};

/// Whether a command shows or saves the file's SHA-256.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hash {
    Needed,
    Unused,
}

/// Reads the history at `path`, where `-` is standard input.
pub(super) fn read(path: &Path, settings: &Settings) -> Result<Loaded, Failure> {
    let rows = |unread| examine::unread_rows(&path.display().to_string(), settings, &unread);
    load(path, settings, Hash::Unused, &Budget::start(settings.limits)).map_err(rows).map_err(failure)
}

/// Reads and analyses the history at `path`, where `-` is standard input.
pub(super) fn examine(path: &Path, settings: &Settings, hash: Hash, registry: &Registry) -> Result<Examined, Failure> {
    try_examine(path, settings, hash, registry, |rows| Err(failure(rows))).map_err(failure)
}

/// As [`examine`], but a history that could not be analysed gives its rows.
///
/// If a stalled pipe or a model that loops or swells goes past its limits, `give_up` gets such rows and the process exits.
pub(super) fn try_examine(
    path: &Path,
    settings: &Settings,
    hash: Hash,
    registry: &Registry,
    give_up: impl FnOnce(Vec<VerdictRow>) -> Result<Exit, Failure> + Send,
) -> Result<Examined, Vec<VerdictRow>> {
    let name = path.display().to_string();
    let undecided = |why: Undecided| examine::undecided_rows(&name, settings, &why);
    let examine = || {
        let budget = Budget::start(settings.limits);
        let loaded =
            load(path, settings, hash, &budget).map_err(|unread| examine::unread_rows(&name, settings, &unread))?;
        Ok(Examined::new(name.clone(), loaded, settings, registry, &budget))
    };
    let (finished, watch) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let since = Instant::now();
            while watch.recv_timeout(machine::WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Err(exhausted) = machine::within_limits(std::process::id(), settings.limits, since) {
                    std::process::exit(super::conclude(give_up(undecided(exhausted.into()))) as i32);
                }
            }
        });
        let examined = panic::catch_unwind(AssertUnwindSafe(examine));
        drop(finished);
        let advice = "the checker panicked; report this if the model is a built-in one";
        examined.unwrap_or_else(|_| Err(undecided(Undecided::new(Reason::Crashed, advice))))
    })
}

fn load(path: &Path, settings: &Settings, hash: Hash, budget: &Budget) -> Result<Loaded, Unread> {
    let reading =
        |name, size| Reading { hash: hash == Hash::Needed, ..settings.reading(name, size, rayon::current_num_threads) };
    if path == "-" {
        return archive::load(io::stdin().lock(), reading("-", 0), budget);
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a folder; `histsweep sweep` takes those").into());
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    archive::load(file, reading(&name, metadata.len()), budget)
}

fn failure(mut rows: Vec<VerdictRow>) -> Failure {
    let row = rows.swap_remove(0);
    let message = row.message.unwrap_or_default();
    if row.verdict == Verdict::Unknown { Failure::Unknown(message) } else { Failure::Error(message) }
}
