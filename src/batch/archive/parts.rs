//! The histories of a table that holds many. Each has the table's path with its own name: `seeds.parquet#17`.
//!
//! Only reading a table shows that it holds many. So a sweep's worker that meets one copies each history's rows to a
//! temporary file, from which the histories are then checked like any others, by every worker.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::found::digest;
use super::stream::{Loaded, Unread};
use crate::batch::pipeline::ScriptFile;
use crate::check::format::Format;
use crate::check::format::table::{Divided, Part};

/// The label that holds the name of such a history.
pub const HISTORY_LABEL: &str = "history";

const SEPARATOR: char = '#';

/// The path of the history `name` in the table at `table`.
pub fn part_path(table: &str, name: &str) -> String {
    let mut path = format!("{table}{SEPARATOR}");
    for character in name.chars() {
        // Percent-encode these, so that the name adds no path component and `table_of` splits at the right `#`.
        if matches!(character, '/' | '%' | SEPARATOR) || character.is_ascii_control() {
            write!(path, "%{:02X}", u32::from(character)).expect("a string takes any text");
        } else {
            path.push(character);
        }
    }
    path
}

/// The path of the table, if `path` has the form of that of one of its histories.
pub fn table_of(path: &str) -> Option<&str> {
    path.rsplit_once(SEPARATOR).filter(|(_, name)| !name.contains('/')).map(|(table, _)| table)
}

/// A table of many histories that was read to its end.
#[derive(Debug)]
pub struct LoadedTable {
    /// Its histories.
    pub divided: Divided,
    /// Of the whole file as stored. `None` unless it was asked for.
    pub sha256: Option<String>,
}

impl LoadedTable {
    /// The history that is numbered `number` in [`Divided::names`], with `script` for its model.
    pub fn load(&self, number: usize, script: Option<&ScriptFile>) -> Result<Loaded, Unread> {
        let start = Instant::now();
        load(self.divided.part(number), self.sha256.clone(), script, start)
    }

    /// Copies its histories to a new temporary file, which the caller must remove.
    pub fn spool(&self) -> io::Result<Spool> {
        let file = tempfile::Builder::new().prefix("histsweep-table-").tempfile()?;
        let path = file.path().to_str().ok_or_else(|| io::Error::other("TMPDIR is not UTF-8"))?.to_owned();
        let (mut out, mut parts, mut offset) = (BufWriter::new(file.as_file()), Vec::new(), 0);
        for (number, name) in self.divided.names().iter().enumerate() {
            let bytes = postcard::to_stdvec(&self.divided.part(number)).expect("a part is plain data");
            out.write_all(&bytes)?;
            let (size, sha256) = (bytes.len() as u64, self.sha256.clone());
            let location = PartLocation { spool: path.clone(), offset, size, sha256 };
            parts.push(SpooledPart { name: name.clone(), stamp: digest(&[&bytes]), location });
            offset += size;
        }
        out.into_inner()?;
        file.keep()?;
        Ok(Spool { path, parts })
    }
}

/// A temporary file with the histories of one table.
#[derive(Debug, Serialize, Deserialize)]
pub struct Spool {
    /// Where it is.
    pub path: String,
    /// What it holds.
    pub parts: Vec<SpooledPart>,
}

/// One history in a [`Spool`].
#[derive(Debug, Serialize, Deserialize)]
pub struct SpooledPart {
    pub(super) name: String,
    /// A hash of its rows, so that it is not checked again when rows of other histories are added to the table.
    pub(super) stamp: u64,
    pub(super) location: PartLocation,
}

/// Where the rows of such a history are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PartLocation {
    spool: String,
    offset: u64,
    pub(super) size: u64,
    /// Of its table.
    sha256: Option<String>,
}

impl PartLocation {
    /// The history, with `script` for its model.
    pub fn load(&self, script: Option<&ScriptFile>) -> Result<Loaded, Unread> {
        let (start, mut bytes) = (Instant::now(), vec![0; self.size as usize]);
        File::open(&self.spool)?.read_exact_at(&mut bytes, self.offset)?;
        load(postcard::from_bytes(&bytes).map_err(io::Error::other)?, self.sha256.clone(), script, start)
    }
}

fn load(part: Part, sha256: Option<String>, script: Option<&ScriptFile>, start: Instant) -> Result<Loaded, Unread> {
    match part.into_history() {
        Ok(history) => {
            Ok(Loaded { history, format: Format::Table, sha256, elapsed: start.elapsed() }.with_script(script))
        }
        Err(malformed) => Err(Unread { error: malformed.into(), sha256, elapsed: Duration::ZERO }),
    }
}
