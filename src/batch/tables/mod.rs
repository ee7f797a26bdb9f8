//! The results directory's tables. Their Arrow and Parquet types stay inside this module.

mod cell;
pub mod identity;
mod legacy;
mod read;
mod row;
mod schema;
pub mod status;
mod write;

use std::path::{Path, PathBuf};

pub use legacy::Mending;
pub use read::{Rows, is_ours, read, scan, scan_some, unless_missing};
pub use row::*;
pub use schema::Row;
pub use write::{Batch, Writer};

/// The format version of the tables, kept in each file's metadata.
pub const FORMAT_VERSION: u32 = 3;

const VERSION_KEY: &str = "histsweep.format_version";

/// Why a table could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum TableError {
    /// There is no such file.
    #[error("{} does not exist; give the --out directory of a finished sweep", .0.display())]
    Missing(PathBuf),
    /// A later release wrote it.
    #[error(
        "{} has format version {version}, which is newer than this histsweep's {FORMAT_VERSION}; upgrade histsweep, \
         or use another directory",
        path.display()
    )]
    Newer {
        /// The file.
        path: PathBuf,
        /// Its version.
        version: String,
    },
    /// It is damaged, or not one of these tables.
    #[error("cannot read {}: {cause}; restore it, or sweep into another directory", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// Writing failed.
    #[error("cannot write {}: {cause}", path.display())]
    Unwritable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: String,
    },
}

impl TableError {
    fn unreadable(path: &Path, cause: impl ToString) -> TableError {
        TableError::Unreadable { path: path.into(), cause: cause.to_string() }
    }
}
