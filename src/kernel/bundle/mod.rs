//! A bundle: a verdict with the files that prove it. Anyone may have made it, so nothing in it is believed.

mod manifest;
mod stored;
mod verify;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::time::Duration;

use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::kernel::budget::{Budget, Limits};
use crate::kernel::events;
use crate::kernel::history::History;
use crate::kernel::printable::hexadecimal;
use crate::kernel::text::window::Window;
use crate::kernel::verdict::Verdict;
use stored::Stored;

pub use manifest::{FORMAT_VERSION, FileName, MANIFEST, Manifest, Options, Part, Subject};
pub use stored::{Decompress, MOST_EXPANSION};
pub use verify::verify;
pub(crate) use verify::verify_history;

/// Why a bundle was not accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BundleError {
    /// Nothing can be said of it.
    #[error("cannot be read: {0}")]
    Unreadable(String),
    /// It is damaged, or does not establish what it claims.
    #[error("does not hold: {0}")]
    Invalid(String),
    /// Analysing it again gave no verdict.
    #[error("was not decided: {0}")]
    Undecided(String),
}

/// A bundle whose files match their hashes. They are held in memory, so what is checked is what was hashed.
#[derive(Debug)]
pub struct Bundle {
    manifest: Manifest,
    files: BTreeMap<Part, Stored>,
    decompress: Decompress,
}

impl Bundle {
    /// Reads a bundle that has no compressed files, and checks its hashes.
    ///
    /// `read_file` gives the bytes of the file of a name, or [`io::ErrorKind::InvalidData`] if it is no plain file.
    pub fn read(read_file: impl Fn(&str) -> io::Result<Vec<u8>>) -> Result<Bundle, BundleError> {
        Bundle::read_compressed(read_file, stored::refuse)
    }

    /// As [`Bundle::read`], for any bundle. Files of more than a megabyte are compressed with Zstandard.
    pub fn read_compressed(
        read_file: impl Fn(&str) -> io::Result<Vec<u8>>,
        decompress: Decompress,
    ) -> Result<Bundle, BundleError> {
        let manifest = parse_manifest(read_file(MANIFEST))?;
        let mut files = BTreeMap::new();
        for name in FileName::all() {
            let invalid = |what| Err(BundleError::Invalid(format!("{name} {what}; get an undamaged copy")));
            let bytes = match (read_file(&name.to_string()), manifest.files.get(&name)) {
                (Ok(bytes), Some(hash)) if hexadecimal(&Sha256::digest(&bytes)) == *hash => bytes,
                (Ok(_), Some(_)) => return invalid("does not match its hash in the manifest"),
                (Ok(_), None) => return invalid("has no hash in the manifest"),
                (Err(error), hash) => match error.kind() {
                    io::ErrorKind::NotFound if hash.is_none() => continue,
                    io::ErrorKind::NotFound => return invalid("is missing"),
                    io::ErrorKind::InvalidData => return invalid(NOT_PLAIN),
                    _ => return Err(BundleError::Unreadable(format!("{name}: {error}"))),
                },
            };
            // A reader might look at the one that was not checked.
            if files.insert(name.part, Stored { bytes, is_compressed: name.is_compressed }).is_some() {
                return invalid("is there both compressed and plain");
            }
        }
        let bundle = Bundle { manifest, files, decompress };
        let always = [Part::Operations, Part::Explanation, Part::View];
        let finding = (bundle.manifest.verdict == Verdict::Violation).then_some(Part::Finding);
        for part in always.into_iter().chain(finding) {
            bundle.open(part)?;
        }
        Ok(bundle)
    }

    /// What it claims.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub(crate) fn has(&self, part: Part) -> bool {
        self.files.contains_key(&part)
    }

    fn open(&self, part: Part) -> Result<Box<dyn Read + '_>, BundleError> {
        let missing = || BundleError::Invalid(format!("{part} is missing; get an undamaged copy"));
        let stored = self.files.get(&part).ok_or_else(missing)?;
        stored.open(self.decompress).map_err(|error| BundleError::Unreadable(format!("{part}: {error}")))
    }

    pub(crate) fn bytes(&self, part: Part) -> Result<Vec<u8>, BundleError> {
        let mut bytes = Vec::new();
        self.open(part)?.read_to_end(&mut bytes).map_err(|error| malformed(part, error))?;
        Ok(bytes)
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, part: Part) -> Result<T, BundleError> {
        serde_json::from_slice(&self.bytes(part)?).map_err(|error| malformed(part, error))
    }

    pub(crate) fn history(&self, part: Part) -> Result<History, BundleError> {
        // The history is no larger than its text, and `MOST_EXPANSION` limits that.
        let budget = Budget::start(Limits { timeout: Duration::MAX, max_memory: u64::MAX, max_states: None });
        let mut text = self.open(part)?;
        let read = Window::open(&mut text, &budget).and_then(|mut window| events::maps::read::<true>(&mut window));
        read.map_err(|error| malformed(part, error))
    }

    /// The operations that were checked, if their header agrees with the manifest's options.
    pub(crate) fn operations(&self) -> Result<History, BundleError> {
        let history = self.history(Part::Operations)?;
        if Options::of(&history, self.manifest.options.level) != self.manifest.options {
            return Err(BundleError::Invalid(format!("the manifest's options are not those of {}", Part::Operations)));
        }
        // The file is for people to read, and the header is what runs.
        if self.has(Part::Script) && history.header.own_script().map(str::as_bytes) != Some(&self.bytes(Part::Script)?)
        {
            return Err(BundleError::Invalid(format!("{} is not the script of {}", Part::Script, Part::Operations)));
        }
        Ok(history)
    }
}

pub(crate) fn malformed(part: Part, cause: impl std::fmt::Display) -> BundleError {
    BundleError::Invalid(format!("{part} is malformed: {cause}"))
}

fn parse_manifest(bytes: io::Result<Vec<u8>>) -> Result<Manifest, BundleError> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format_version: u64,
    }
    let unreadable = |cause: &dyn std::fmt::Display| {
        BundleError::Unreadable(format!("{MANIFEST}: {cause}; name the directory of a bundle"))
    };
    let bytes = bytes.map_err(|error| unreadable(&error))?;
    // The version is read alone first: a newer manifest may have another shape.
    let Versioned { format_version } = serde_json::from_slice(&bytes).map_err(|error| unreadable(&error))?;
    if !(1..=u64::from(FORMAT_VERSION)).contains(&format_version) {
        return Err(BundleError::Unreadable(format!(
            "it has format version {format_version}, and this program reads 1 to {FORMAT_VERSION}; use a newer histsweep"
        )));
    }
    let manifest: Manifest = serde_json::from_slice(&bytes).map_err(|error| unreadable(&error))?;
    match manifest.verdict {
        Verdict::Consistent | Verdict::Violation => Ok(manifest),
        other => Err(BundleError::Invalid(format!("it claims the verdict {other}, which has no evidence"))),
    }
}

/// What is said of a file that could lead outside the bundle.
pub const NOT_PLAIN: &str = "is a link or a special file, which a bundle may not hold";
