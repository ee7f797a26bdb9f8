//! Runs a sweep: decides what to check, hands it to worker processes, and updates the results directory.
//!
//! Each rayon thread supervises one worker process, so a history that crashes, hangs or runs out of memory costs only
//! its own row. Results go to a journal as they arrive. They become tables at the end, or, if the sweep is killed, when
//! the next one starts.

mod bundle;
mod driver;
mod earlier;
mod fetch;
mod finish;
mod functions;
mod journal;
mod merge;
mod process;
mod protocol;
mod queue;
mod record;
mod reuse;
mod revision;
mod staging;
mod store;
mod supervisor;
mod tally;
mod tickets;
mod untaken;
pub mod worker;

use std::io;
use std::path::{Path, PathBuf};

pub use driver::{Outcome, Progress, Sweep};
pub use fetch::{Fetched, Task};
pub use merge::merge;
pub use reuse::Reuse;
pub use store::REPORT_FILE;
pub use tally::{NewFinding, Tally};

use crate::batch::archive::MissingInput;
use crate::batch::tables::TableError;

/// Why a sweep or merge stopped. A bad history is a row, and never one of these.
#[derive(Debug, thiserror::Error)]
pub enum SweepError {
    /// An input does not exist.
    #[error(transparent)]
    Input(#[from] MissingInput),
    /// Nothing under the inputs is a history.
    #[error("no history was found; `histsweep plan` with the same paths and options shows what was left out")]
    NoHistory,
    /// The results would land among the histories.
    #[error("{} is also an input; give --out a directory of its own", .0.display())]
    OutIsInput(PathBuf),
    /// Another sweep or merge holds the directory.
    #[error("another sweep or merge is using {}; wait for it, or use another directory", .0.display())]
    Locked(PathBuf),
    /// A file that this program did not make, or cannot read, is in the way.
    #[error("{} is damaged or was not made by histsweep; use another --out, or pass --force to replace it", .0.display())]
    Foreign(PathBuf),
    /// A directory to be merged holds results that are not in its tables yet.
    #[error("the sweep into {} was killed; run it again before merging", .0.display())]
    Unfinished(PathBuf),
    /// A table could not be read or written.
    #[error(transparent)]
    Table(#[from] TableError),
    /// The results directory could not be read or written.
    #[error("cannot update {}: {cause}; put that right and run the same command to resume", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// No worker process could be started.
    #[error("cannot start a worker process: {0}; try fewer --jobs")]
    Worker(String),
}

/// Attaches the path that an operation on the results directory failed at.
trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, SweepError>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, SweepError> {
        self.map_err(|cause| SweepError::Io { path: path.into(), cause })
    }
}
