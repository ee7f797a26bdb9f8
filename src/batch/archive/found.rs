//! One result of discovery: a history, or something else that needs a row, such as a run with no history.

use std::borrow::Cow;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::layout;
use super::location::Location;
use super::parts::{HISTORY_LABEL, Spool, SpooledPart, part_path, table_of};
use super::run::{Run, RunFile, Told, Whereabouts};
use crate::kernel::verdict::Verdict;

const USUAL_HISTORY: &str = "history.edn";

/// A history, a run that has none, or a place that could not be searched.
#[derive(Clone, Debug)]
pub struct Found {
    /// Absolute and free of links, so that every spelling of a file gives the same one.
    pub path: String,
    /// The history's path as it was reached from the input.
    pub spelled: String,
    /// Where in `spelled` the part below the input begins.
    pub below: usize,
    /// What is there.
    pub content: Content,
    /// Its bytes as stored.
    pub size: u64,
    /// A hash of file metadata, which changes whenever the history or another file of its run does. `None` if a change
    /// could go unnoticed.
    pub stamp: Option<u64>,
    /// What a run's path says of its test, version and database; none for any other history.
    pub labels: Vec<(String, String)>,
    /// The start time in the run's name.
    pub started_at: Option<Timestamp>,
    /// The first history file of its run, if this is a further one that may only be a copy of it.
    pub original: Option<Box<Found>>,
    /// Whether it is one of the histories of a table.
    pub is_part: bool,
    beside: Beside,
    /// Cached when the run's files are first read. The rest of a `Run` is too large to keep for every history.
    recorded_verdict: OnceLock<Option<Verdict>>,
}

/// What a [`Found`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    /// A history.
    History(Location),
    /// A file that is passed over if its first bytes are not a history's.
    Candidate(Location),
    /// A run directory with no history in a readable format.
    DeadRun,
    /// A history that cannot be read, and why.
    Unreadable(String),
    /// A folder or archive that could not be listed to its end, and why.
    Unlisted(String),
}

/// The other files of a history's run.
#[derive(Clone, Debug)]
enum Beside {
    /// It is in no run directory.
    Nothing,
    /// A run directory and its files, which are read only when they are needed.
    OnDisk(PathBuf, Vec<(RunFile, PathBuf)>),
    /// A run inside an archive. Its files were read while the archive was listed, since they cannot be reached cheaply
    /// later.
    Packed(Arc<Run>),
}

/// A file or folder, by its canonical path (`real`) and by the path that leads to it from the input as typed
/// (`spelled`).
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub(super) real: PathBuf,
    pub(super) spelled: String,
    pub(super) below: usize,
}

impl Place {
    pub(super) fn join(&self, name: impl AsRef<Path>) -> Place {
        let separator = if self.spelled.is_empty() || self.spelled.ends_with('/') { "" } else { "/" };
        let spelled = [&self.spelled, separator, &name.as_ref().to_string_lossy()].concat();
        Place { real: self.real.join(name), spelled, below: self.below }
    }
}

impl Found {
    pub(super) fn new(place: Place, content: Content) -> Found {
        let (path, content) = match place.real.into_os_string().into_string() {
            Ok(path) => (path, content),
            Err(path) => (path_text(path.as_ref()), Content::Unreadable("the path is not UTF-8; rename it".into())),
        };
        let stamp = match &content {
            Content::Unreadable(cause) | Content::Unlisted(cause) => Some(digest(&[cause.as_bytes()])),
            Content::DeadRun => Some(0),
            Content::History(_) | Content::Candidate(_) => None,
        };
        let Place { spelled, below, .. } = place;
        Found {
            path,
            spelled,
            below,
            content,
            size: 0,
            stamp,
            labels: Vec::new(),
            started_at: None,
            original: None,
            is_part: false,
            beside: Beside::Nothing,
            recorded_verdict: OnceLock::new(),
        }
    }

    /// With the size and stamp of its bytes.
    pub(super) fn stored(self, size: u64, stamp: Option<u64>) -> Found {
        Found { size, stamp, ..self }
    }

    pub(super) fn unreadable(place: Place, cause: impl ToString) -> Found {
        Found::new(place, Content::Unreadable(cause.to_string()))
    }

    pub(super) fn unlisted(place: &Place, cause: std::io::Error) -> Found {
        Found::new(
            place.clone(),
            Content::Unlisted(format!("cannot list all that it holds: {cause}; check that it is whole and readable")),
        )
    }

    /// A run with no history. It is spelled as if it had a `history.edn`, so that the patterns of labels and rules
    /// match it as they match the runs beside it.
    pub(super) fn dead_run(folder: &Place) -> Found {
        Found::new(Place { real: folder.real.clone(), ..folder.join(USUAL_HISTORY) }, Content::DeadRun)
    }

    /// Places it in the run directory at `folder`. `files_stamp` changes whenever one of `files` does.
    pub(super) fn in_run(self, folder: &Path, files: Vec<(RunFile, PathBuf)>, files_stamp: Option<u64>) -> Found {
        Found { beside: Beside::OnDisk(folder.into(), files), ..self.in_folder(folder, files_stamp) }
    }

    /// Places it in the run directory at `folder` inside an archive.
    pub(super) fn in_packed_run(self, folder: &Path, files: &[(RunFile, &Told)]) -> Found {
        let found = self.in_folder(folder, Some(0));
        let run = Run::gather(&found.whereabouts(folder), files, |_, &told, _| told.clone());
        let told = serde_json::to_vec(&(&run.statement, &run.labels, run.recorded_verdict, run.setup.started_at));
        let stamp = found.stamp.map(|history| history ^ digest(&[&told.expect("it is plain data")]));
        Found { stamp, beside: Beside::Packed(Arc::new(run)), ..found }
    }

    pub(super) fn in_folder(self, folder: &Path, files_stamp: Option<u64>) -> Found {
        let (labels, started_at) = layout::labels_and_start(folder);
        let stamp = self.stamp.zip(files_stamp).map(|(history, files)| history ^ (files >> 1));
        Found { stamp, labels, started_at, ..self }
    }

    /// The same, as a file that only its first bytes can show to be a history.
    pub(super) fn into_candidate(self) -> Found {
        match self.content {
            Content::History(location) => Found { content: Content::Candidate(location), ..self },
            _ => self,
        }
    }

    /// Marks it as read by an adapter. With `is_certain` it counts as a history, and so gets a row whatever it holds.
    /// If its folder is named after a start time, it gets the labels that a run's history there would have.
    pub fn take_as_adapted(&mut self, is_certain: bool) {
        if let Content::Candidate(location) = &self.content
            && is_certain
        {
            self.content = Content::History(location.clone());
        }
        let (labels, started_at) = layout::labels_and_start(Path::new(&self.path).parent().unwrap_or(Path::new("")));
        if started_at.is_some() && !self.is_in_run() {
            self.labels = labels;
            self.started_at = started_at;
        }
    }

    /// When its run started. Any history in a folder that is named after a start time has one, whatever its own name.
    pub fn start_time(&self) -> Option<Timestamp> {
        self.started_at.or_else(|| layout::start_time(Path::new(&self.path).parent()?.file_name()?.to_str()?))
    }

    /// The same, as a further history file of the run of `original`.
    pub(super) fn beside_original(self, original: &Found) -> Found {
        Found { original: Some(Box::new(original.clone())), ..self.into_candidate() }
    }

    /// The histories of this table, each with the table's labels and run.
    pub fn parts(&self, spool: &Spool) -> Vec<Found> {
        let beside = if self.is_in_run() { Beside::Packed(Arc::new(self.run())) } else { Beside::Nothing };
        let part = |part: &SpooledPart| Found {
            content: Content::History(Location::InTable(Box::new(part.location.clone()))),
            size: part.location.size,
            stamp: Some(part.stamp),
            beside: beside.clone(),
            ..self.part(&part.name)
        };
        spool.parts.iter().map(part).collect()
    }

    /// The history `name` of this table, as far as its path and labels go.
    pub fn part(&self, name: &str) -> Found {
        let mut part =
            Found { path: part_path(&self.path, name), spelled: part_path(&self.spelled, name), ..self.clone() };
        part.labels.push((HISTORY_LABEL.into(), name.into()));
        // A file that is itself an input has nothing below the input but its name.
        part.below = self.spelled.len() - self.relative().len();
        part.original = None;
        part.is_part = true;
        part
    }

    fn whereabouts<'a>(&'a self, folder: &'a Path) -> Whereabouts<'a> {
        let test = self.labels.first().map(|(_, name)| name.as_str());
        Whereabouts { folder, test, started_at: self.started_at, history: RunFile::named(self.name()) }
    }

    /// Whether it lies in a run directory.
    pub fn is_in_run(&self) -> bool {
        !matches!(self.beside, Beside::Nothing)
    }

    /// What its run directory tells, which is nothing if it is in none. This reads files.
    pub fn run(&self) -> Run {
        let run = match &self.beside {
            Beside::Nothing => Run::default(),
            Beside::OnDisk(folder, files) => Run::on_disk(&self.whereabouts(folder), files),
            Beside::Packed(run) => Run::clone(run),
        };
        self.recorded_verdict.get_or_init(|| run.recorded_verdict);
        run
    }

    /// The part of its path below the input.
    pub fn relative(&self) -> &str {
        self.spelled.get(self.below..).filter(|relative| !relative.is_empty()).unwrap_or(self.name())
    }

    /// Its path, or for a run with no history file the path that one would have.
    pub fn history_path(&self) -> Cow<'_, str> {
        if self.content == Content::DeadRun {
            format!("{}/{}", self.path, self.name()).into()
        } else {
            self.as_history_file(&self.path)
        }
    }

    /// Whether the run has no `history.*`, so that its events come from another file, such as the log.
    pub fn is_stand_in(&self) -> bool {
        self.is_in_run() && RunFile::named(self.name()).is_some()
    }

    /// `path`, one of the forms of its path, with `history.edn` in place of the name of a stand-in. Patterns that were
    /// written for ordinary runs then match it too. For a history in a table it is the table's path.
    pub fn as_history_file<'a>(&self, path: &'a str) -> Cow<'a, str> {
        match path.strip_suffix(self.name()) {
            _ if self.is_part => table_of(path).unwrap_or(path).into(),
            Some(folder) if self.is_stand_in() => format!("{folder}{USUAL_HISTORY}").into(),
            _ => path.into(),
        }
    }

    /// The file's name, which helps to tell its format.
    pub fn name(&self) -> &str {
        self.spelled.rsplit('/').next().unwrap_or_default()
    }

    /// Where its bytes are, if it has any.
    pub fn location(&self) -> Option<Location> {
        match &self.content {
            Content::History(location) | Content::Candidate(location) => Some(location.clone()),
            Content::DeadRun | Content::Unreadable(_) | Content::Unlisted(_) => None,
        }
    }

    /// What the run's own checker concluded about consistency.
    pub fn recorded_verdict(&self) -> Option<Verdict> {
        self.recorded_verdict.get().copied().unwrap_or_else(|| self.run().recorded_verdict)
    }
}

/// A path as text, with `\xNN` for each byte that is not UTF-8.
pub(super) fn path_text(path: &Path) -> String {
    let chunks = path.as_os_str().as_bytes().utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// A hash of 63 bits that is the same on every machine and in every release.
pub fn digest(parts: &[&[u8]]) -> u64 {
    let hash = parts.iter().fold(Sha256::new(), |hasher, part| hasher.chain_update(part).chain_update([0])).finalize();
    hash[..8].iter().fold(0, |number, &byte| number << 8 | u64::from(byte)) >> 1
}

/// A file's stamp. It includes the inode's change time, which no program can set back.
pub(super) fn stamp(file: &Metadata) -> Option<u64> {
    // If the file changed in the current tick of the file system's clock, another write could leave its times the same.
    // So it gets no stamp yet.
    let tick = if file.ctime_nsec() == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
    let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
    let settled = SystemTime::UNIX_EPOCH.elapsed().ok()? > changed + tick;
    let fields = [file.size() as i64, file.ino() as i64, file.mtime(), file.ctime(), file.ctime_nsec()];
    settled.then(|| digest(&[fields.map(i64::to_le_bytes).as_flattened()]))
}
