//! Reads a bundle that anyone may have made, and nothing outside it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::account::Account;
use super::manifest::{FORMAT_VERSION, MANIFEST, Manifest, Options, Part};
use super::scene::{Scene, Violation};
use crate::budget::{Budget, Limits};
use crate::format::{self, Format};
use crate::history::History;
use crate::printable::hexadecimal;
use crate::verdict::{Proof, Verdict};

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
    files: BTreeMap<Part, Vec<u8>>,
}

impl Bundle {
    /// Reads the bundle in `dir` and checks its hashes.
    pub fn open(dir: &Path) -> Result<Bundle, BundleError> {
        let manifest = read_manifest(dir)?;
        let mut files = BTreeMap::new();
        for &part in Part::ALL {
            let invalid = |what| Err(BundleError::Invalid(format!("{part} {what}; get an undamaged copy")));
            match (read_plain_file(&dir.join(part.name())), manifest.files.get(&part)) {
                (Ok(bytes), Some(hash)) if hexadecimal(&Sha256::digest(&bytes)) == *hash => files.insert(part, bytes),
                (Ok(_), Some(_)) => return invalid("does not match its hash in the manifest"),
                (Ok(_), None) => return invalid("has no hash in the manifest"),
                (Err(error), hash) => match error.kind() {
                    io::ErrorKind::NotFound if hash.is_none() => continue,
                    io::ErrorKind::NotFound => return invalid("is missing"),
                    io::ErrorKind::InvalidData => return invalid(NOT_PLAIN),
                    _ => return Err(BundleError::Unreadable(format!("{part}: {error}"))),
                },
            };
        }
        let bundle = Bundle { manifest, files };
        let always = [Part::Operations, Part::Explanation, Part::View];
        let finding = (bundle.manifest.verdict == Verdict::Violation).then_some(Part::Finding);
        always.into_iter().chain(finding).try_for_each(|part| bundle.bytes(part).map(drop))?;
        Ok(bundle)
    }

    /// What it claims.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub(super) fn has(&self, part: Part) -> bool {
        self.files.contains_key(&part)
    }

    pub(super) fn bytes(&self, part: Part) -> Result<&[u8], BundleError> {
        let missing = || BundleError::Invalid(format!("{part} is missing; get an undamaged copy"));
        self.files.get(&part).map(Vec::as_slice).ok_or_else(missing)
    }

    pub(super) fn json<T: DeserializeOwned>(&self, part: Part) -> Result<T, BundleError> {
        serde_json::from_slice(self.bytes(part)?).map_err(|error| malformed(part, error))
    }

    pub(super) fn history(&self, part: Part) -> Result<History, BundleError> {
        // The text is in memory already, and the history is no larger.
        let budget = Budget::start(Limits { timeout: Duration::MAX, max_memory: u64::MAX, max_states: None });
        let read = format::read(&mut self.bytes(part)?, part.name(), Some(Format::JepsenJson), &budget);
        read.map(|(history, _)| history).map_err(|error| malformed(part, error))
    }

    /// The operations that were checked, if their header agrees with the manifest's options.
    pub(super) fn operations(&self) -> Result<History, BundleError> {
        let history = self.history(Part::Operations)?;
        if Options::of(&history, self.manifest.options.level) != self.manifest.options {
            return Err(BundleError::Invalid(format!("the manifest's options are not those of {}", Part::Operations)));
        }
        Ok(history)
    }

    /// The bundle's claim, ready to be drawn. Its proof is not checked.
    pub fn scene(&self) -> Result<Scene<'_>, BundleError> {
        let history = self.operations()?;
        let (mut violation, mut witness) = (None, Vec::new());
        if self.manifest.verdict == Verdict::Violation {
            let account: Account = self.json(Part::Finding)?;
            let reduced = self.has(Part::Counterexample).then(|| self.history(Part::Counterexample));
            let counterexample = reduced.transpose()?.unwrap_or_default();
            if !account.fits(&history, &counterexample) {
                return Err(malformed(Part::Finding, "it names operations that do not exist"));
            }
            violation = Some(Violation { account, counterexample: Cow::Owned(counterexample) });
        } else if self.has(Part::Proof) {
            witness = self.json::<Proof>(Part::Proof)?.order().unwrap_or_default();
        }
        Ok(Scene {
            source: &self.manifest.source,
            history: Cow::Owned(history),
            level: Some(self.manifest.options.level),
            verdict: self.manifest.verdict,
            message: None,
            violation,
            witness,
        })
    }
}

fn malformed(part: Part, cause: impl std::fmt::Display) -> BundleError {
    BundleError::Invalid(format!("{part} is malformed: {cause}"))
}

fn read_manifest(dir: &Path) -> Result<Manifest, BundleError> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format_version: u64,
    }
    let unreadable = |cause: &dyn std::fmt::Display| {
        BundleError::Unreadable(format!("{MANIFEST}: {cause}; name a bundle made by `sweep` or `check --bundle`"))
    };
    let bytes = read_plain_file(&dir.join(MANIFEST)).map_err(|error| unreadable(&error))?;
    // The version is read alone first: a newer manifest may have another shape.
    let Versioned { format_version } = serde_json::from_slice(&bytes).map_err(|error| unreadable(&error))?;
    if format_version != u64::from(FORMAT_VERSION) {
        return Err(BundleError::Unreadable(format!(
            "it has format version {format_version}, and this program reads {FORMAT_VERSION}; use a newer histsweep"
        )));
    }
    let manifest: Manifest = serde_json::from_slice(&bytes).map_err(|error| unreadable(&error))?;
    match manifest.verdict {
        Verdict::Consistent | Verdict::Violation => Ok(manifest),
        other => Err(BundleError::Invalid(format!("it claims the verdict {other}, which has no evidence"))),
    }
}

const NOT_PLAIN: &str = "is a link or a special file, which a bundle may not hold";

/// A link could lead outside the bundle, and a pipe or device could block for ever.
fn read_plain_file(path: &Path) -> io::Result<Vec<u8>> {
    let not_plain = || io::Error::new(io::ErrorKind::InvalidData, format!("it {NOT_PLAIN}"));
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = match rustix::fs::open(path, flags, Mode::empty()) {
        Ok(file) => File::from(file),
        Err(Errno::LOOP) => return Err(not_plain()),
        Err(error) => return Err(error.into()),
    };
    if !file.metadata()?.is_file() {
        return Err(not_plain());
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The bundles at or under `path`, in order of name. Where there is none, `path` itself, so that opening it says why.
///
/// A directory that has lost its manifest, or cannot be listed, is included: it must fail and not go unnoticed.
pub fn find_bundles(path: &Path) -> Vec<PathBuf> {
    if path.ends_with(MANIFEST) {
        return vec![path.parent().filter(|parent| *parent != "").unwrap_or(Path::new(".")).to_owned()];
    }
    let holds = |dir: &Path, name| dir.join::<&str>(name).symlink_metadata().is_ok();
    let unpublished = |entry: &walkdir::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut found = Vec::new();
    let walk = walkdir::WalkDir::new(path).sort_by_file_name().into_iter();
    let mut walk = walk.filter_entry(|entry| entry.depth() == 0 || (entry.file_type().is_dir() && !unpublished(entry)));
    while let Some(entry) = walk.next() {
        match entry {
            Ok(entry) if holds(entry.path(), MANIFEST) || holds(entry.path(), Part::Operations.name()) => {
                found.push(entry.into_path());
                walk.skip_current_dir();
            }
            Ok(_) => {}
            Err(error) => found.extend(error.path().map(Path::to_owned)),
        }
    }
    if found.is_empty() { vec![path.to_owned()] } else { found }
}
