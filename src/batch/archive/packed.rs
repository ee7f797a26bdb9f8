//! Finds the histories in a tar or zip file, in one pass over it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use super::discover::{Discovery, PassedOver};
use super::found::{Content, Found, Place, digest, path_text, stamp};
use super::layout::{self, Layout};
use super::location::{Archive, Location, open_tar, spill};
use super::report;
use super::run::{Events, RunFile, Told};
use super::sniff::{self, Why};
use super::stream::{Expanding, Hashing, UNKNOWN_ARCHIVE, strip_suffix, too_large};
use crate::check::format::table::Columns;

/// An archive may expand to this many times its size, even if that is more than the limit for one history. Real
/// histories compress far less.
const MAX_RATIO: u64 = 200;

/// The tar library holds a member's long name and extended headers in memory.
const MAX_HEADERS: u64 = 1 << 20;
const MAX_PATH: usize = 4096;

/// What a member of an archive is, as found while reading past it.
#[derive(Clone)]
enum Kind {
    History {
        location: Location,
        stamp: u64,
    },
    /// Another file of a run, such as its log. `as_history` is used if the run has no history file.
    Beside {
        told: Box<Told>,
        events: Events,
        as_history: Box<Kind>,
    },
    /// Its first bytes are no history's. It has no hash of its own, so its stamp is its archive's.
    Foreign {
        why: Why,
        location: Location,
        stamp: Option<u64>,
    },
    Archive(Rc<Listed>),
    Unreadable(String),
    Other,
}

impl Kind {
    fn found(&self, place: Place, size: u64) -> Option<Found> {
        match self {
            Kind::History { location, stamp } => {
                Some(Found::new(place, Content::History(location.clone())).stored(size, Some(*stamp)))
            }
            Kind::Foreign { location, stamp, .. } => {
                Some(Found::new(place, Content::Candidate(location.clone())).stored(size, *stamp))
            }
            Kind::Beside { as_history, .. } => as_history.found(place, size),
            Kind::Unreadable(cause) => Some(Found::unreadable(place, cause)),
            Kind::Archive(_) | Kind::Other => None,
        }
    }
}

#[derive(Default)]
struct Folder {
    /// By name, so that of two members with one name the later stands, as it would when extracted.
    files: BTreeMap<PathBuf, (u64, Kind)>,
    folders: BTreeMap<PathBuf, Folder>,
}

impl Folder {
    /// The file at `path` below this folder, which is at `place`.
    fn find(&self, place: &Place, path: &Path) -> Option<Found> {
        let folder = path.parent()?.iter().try_fold(self, |folder, name| folder.folders.get(Path::new(name)))?;
        let (size, kind) = folder.files.get(Path::new(path.file_name()?))?;
        kind.found(place.join(path), *size)
    }
}

/// What an archive holds.
struct Listed {
    root: Folder,
    /// The error that stopped the listing, if any.
    damage: Option<String>,
}

struct Lister<'a> {
    archive: Archive,
    /// Of the outermost archive.
    stamp: Option<u64>,
    max_size: u64,
    allowance: &'a Allowance,
    root: Folder,
}

/// How many more bytes an archive, with those inside it, may expand to.
struct Allowance {
    total: u64,
    left: Cell<u64>,
}

impl Allowance {
    fn spend(&self, bytes: u64) -> io::Result<()> {
        let left = self.left.get().checked_sub(bytes);
        self.left.set(left.unwrap_or(0));
        left.map(drop).ok_or_else(|| io::Error::other(too_large(self.total)))
    }
}

/// Lists the archive at `place`. If it is damaged, the members before the damage are still found, and the archive gets
/// an error row.
pub(super) fn list(place: &Place, file: &Metadata, max_size: u64) -> Discovery {
    let total = max_size.max(file.len().saturating_mul(MAX_RATIO));
    let allowance = Allowance { total, left: Cell::new(total) };
    let archive = Archive::File(path_text(&place.real));
    let lister = Lister { archive, stamp: stamp(file), max_size, allowance: &allowance, root: Folder::default() };
    let mut discovery = Discovery::default();
    collect(place, &lister.list(&place.spelled, || File::open(&place.real)), &mut discovery);
    discovery
}

impl Lister<'_> {
    fn list(mut self, name: &str, open: impl FnOnce() -> io::Result<File>) -> Listed {
        let listed = if layout::is_packed_otherwise(name) {
            Err(io::Error::other(UNKNOWN_ARCHIVE))
        } else if strip_suffix(name, &[".zip"]).is_some() {
            open().and_then(|file| self.zip(file))
        } else {
            open().and_then(|file| self.tar(file))
        };
        Listed { root: self.root, damage: listed.err().map(|error| error.to_string()) }
    }

    fn tar(&mut self, file: File) -> io::Result<()> {
        let (stream, compressed) = open_tar(file, self.allowance.total)?;
        let allowance = Cell::new(MAX_HEADERS);
        let mut tar = tar::Archive::new(LimitedReader { stream, allowance: &allowance, in_all: self.allowance });
        for member in tar.entries()? {
            let mut member = member?;
            let (offset, size, kind) = (member.raw_file_position(), member.size(), member.header().entry_type());
            // What is left unread of this member is skipped on the way to the next one's headers.
            let stored = if kind.is_gnu_sparse() { member.header().entry_size()? } else { size };
            allowance.set(stored.saturating_add(MAX_HEADERS));
            let name = inner_path(&member.path_bytes())?;
            if kind.is_dir() {
                self.folder(&name);
            } else if kind.is_file() || kind.is_contiguous() {
                let location = Location::Tar { archive: self.archive.clone(), compressed, offset, size };
                let mut bytes = member.by_ref().take(size);
                let kind = self.inspect(&name, size, location, &mut bytes)?;
                io::copy(&mut bytes, &mut io::sink())?;
                if bytes.limit() > 0 {
                    return Err(io::Error::other(format!(
                        "it is truncated in {}; copy or pack it again",
                        path_text(&name)
                    )));
                }
                self.add(&name, size, kind);
            } else if let Some(target) = member.link_name_bytes().filter(|_| kind.is_hard_link()) {
                let target = inner_path(&target)?;
                let files = &self.folder(target.parent().unwrap_or(&target)).files;
                let (size, kind) =
                    target.file_name().and_then(|name| files.get(Path::new(name))).cloned().unwrap_or((0, Kind::Other));
                self.add(&name, size, kind);
            } else if kind.is_gnu_sparse() && sniff::may_be_history(&file_name(&name)) {
                self.add(&name, size, Kind::Unreadable("it is a sparse file; pack it without --sparse".into()));
            }
        }
        // The checksum of compressed data comes after the end of the tar.
        io::copy(&mut tar.into_inner().stream, &mut io::sink()).map(drop)
    }

    fn zip(&mut self, file: File) -> io::Result<()> {
        let mut zip = zip::ZipArchive::new(BufReader::new(file))?;
        for index in 0..zip.len() {
            let member = zip.by_index_raw(index)?;
            // Some tools on Windows separate folders with a backslash.
            let name: Vec<u8> = member.name_raw().iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect();
            let (is_dir, is_link) = (name.ends_with(b"/"), member.is_symlink());
            let (name, size) = (inner_path(&name)?, member.size());
            drop(member);
            self.allowance.spend(if size > self.max_size { 0 } else { size })?;
            if is_dir {
                self.folder(&name);
            } else if !is_link {
                let location = Location::Zip { archive: self.archive.clone(), index };
                let member = zip.by_index(index).map_err(io::Error::from);
                let kind =
                    member.and_then(|member| self.inspect(&name, size, location, Expanding::new(member, "zip", size)));
                self.add(&name, size, kind.unwrap_or_else(|error| Kind::Unreadable(error.to_string())));
            }
        }
        Ok(())
    }

    fn inspect(&self, path: &Path, size: u64, location: Location, bytes: impl Read) -> io::Result<Kind> {
        let name = file_name(path);
        if let Some(file) = RunFile::named(&name) {
            return self.inspect_run_file(file, size, location, bytes);
        } else if layout::is_packed(&name) {
            return Ok(self.inspect_archive(path, size, location, bytes));
        } else if !sniff::may_be_history(&name) {
            return Ok(Kind::Other);
        }
        let mut bytes = Hashing::new(bytes);
        if !layout::is_run_history(&name)
            && !report::may_be_part(path)
            && let Some(why) = sniff::why_no_history(&name, &mut bytes, Columns::USUAL)
        {
            return Ok(Kind::Foreign { why, location, stamp: self.stamp });
        }
        self.history(size, location, bytes)
    }

    fn inspect_archive(&self, path: &Path, size: u64, location: Location, bytes: impl Read) -> Kind {
        let is_dated = |folder: &OsStr| layout::start_time(&folder.to_string_lossy()).is_some();
        let is_of_a_run = path.parent().is_some_and(|folder| folder.iter().any(is_dated));
        if is_of_a_run {
            // Most such archives hold a node's data. The run's layout passes over those, so this error gets no row.
            return Kind::Unreadable(
                "an archive in a run's folder inside an archive is not searched; unpack the outer one".into(),
            );
        }
        if matches!(self.archive, Archive::Member(_)) {
            return Kind::Unreadable("an archive inside two others is not searched; unpack the outermost one".into());
        }
        if size > self.allowance.total {
            return Kind::Unreadable(too_large(self.allowance.total));
        }
        let inner = Lister { archive: Archive::Member(Box::new(location)), root: Folder::default(), ..*self };
        Kind::Archive(Rc::new(inner.list(&file_name(path), || spill(bytes, &|| ()))))
    }

    fn inspect_run_file(&self, file: RunFile, size: u64, location: Location, bytes: impl Read) -> io::Result<Kind> {
        let mut bytes = Hashing::new(bytes);
        // The member can be read only once, and both its settings and its events are needed.
        let mut head = Vec::new();
        bytes.by_ref().take(file.bytes_needed()).read_to_end(&mut head)?;
        let (told, events) = (file.read(&*head), file.events(&*head));
        let as_history = if events == Events::None { Kind::Other } else { self.history(size, location, bytes)? };
        Ok(Kind::Beside { told: Box::new(told), events, as_history: Box::new(as_history) })
    }

    fn history(&self, size: u64, location: Location, bytes: Hashing<impl Read>) -> io::Result<Kind> {
        if size > self.max_size {
            return Ok(Kind::Unreadable(too_large(self.max_size)));
        }
        Ok(Kind::History { location, stamp: digest(&[bytes.finish(None)?.as_bytes()]) })
    }

    fn folder(&mut self, path: &Path) -> &mut Folder {
        path.iter().fold(&mut self.root, |folder, name| folder.folders.entry(name.into()).or_default())
    }

    fn add(&mut self, path: &Path, size: u64, kind: Kind) {
        if let Some((folder, name)) = path.parent().zip(path.file_name()) {
            self.folder(folder).files.insert(name.into(), (size, kind));
        }
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A member's name with its root and dots left out, so that it cannot pose as a file outside the archive.
fn inner_path(name: &[u8]) -> io::Result<PathBuf> {
    if name.len() > MAX_PATH {
        return Err(io::Error::other(format!("a member's name is longer than {MAX_PATH} bytes; unpack the archive")));
    }
    let mut path = PathBuf::new();
    for component in Path::new(OsStr::from_bytes(name)).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => path.push("%2E%2E"),
            _ => {}
        }
    }
    Ok(path)
}

/// Finds the runs and histories in a listed archive, by the same rules as on disk. In a damaged archive a run is never
/// called dead, since its history may lie beyond the damage.
fn collect(root: &Place, listed: &Listed, discovery: &mut Discovery) {
    let whole = listed.damage.is_none();
    discovery.found.extend(listed.damage.as_ref().map(|cause| Found::unlisted(root, io::Error::other(cause.clone()))));
    let mut waiting = vec![(root.clone(), &listed.root)];
    while let Some((place, folder)) = waiting.pop() {
        let names = folder.folders.keys().map(|name| file_name(name));
        if let Some(report) = report::gather(&place, names, |name| folder.find(&place, name.as_ref())) {
            // The files of some clients may lie beyond the damage.
            discovery.found.extend(whole.then_some(report));
            continue;
        }
        let files: Vec<_> =
            folder.files.iter().map(|(name, (size, kind))| (name, file_name(name), *size, kind)).collect();
        let names: Vec<_> = files.iter().map(|(_, name, size, _)| (name.as_str(), *size == 0)).collect();
        let layout = Layout::of(&place.real, &names, !folder.folders.is_empty());
        let found = |index: usize| {
            let (name, _, size, kind) = files[index];
            kind.found(place.join(name), size)
        };
        if let Some(run) = &layout.run {
            let events = |_, index: usize| match files[index].3 {
                Kind::Beside { events, .. } if whole => *events,
                Kind::Unreadable(_) if whole => Events::Unreadable,
                _ => Events::None,
            };
            let told = |&(file, index): &(RunFile, usize)| match files[index].3 {
                Kind::Beside { told, .. } => Some((file, &**told)),
                _ => None,
            };
            let beside: Vec<_> = run.beside.iter().filter_map(told).collect();
            let history = run.history(events).and_then(found).or_else(|| whole.then(|| Found::dead_run(&place)));
            let in_run = |found: Found| found.in_packed_run(&place.real, &beside);
            if let Some(first) = history.map(in_run) {
                let twins = run.twins.iter().filter_map(|&index| found(index));
                discovery.found.extend(twins.map(|twin| in_run(twin).beside_original(&first)));
                discovery.found.push(first);
            }
            let enclosed =
                layout.enclosed.iter().filter_map(|&index| found(index)).filter(|it| it.location().is_some());
            discovery.others.extend(enclosed.map(|found| PassedOver::in_run(in_run(found).into_candidate())));
        }
        discovery.passed_over += layout.passed_over;
        for &index in &layout.loose {
            match (&files[index], found(index)) {
                ((name, .., Kind::Archive(inner)), _) => collect(&place.join(name), inner, discovery),
                (&(.., &Kind::Foreign { why, .. }), Some(found)) => {
                    discovery.passed_over += 1;
                    discovery.others.push(PassedOver { found, why });
                }
                ((name, ..), Some(found)) if !report::may_be_part(name) => discovery.found.push(found),
                _ => discovery.passed_over += 1,
            }
        }
        if whole {
            discovery.settled.push(path_text(&place.real));
        }
        let inner = folder.folders.iter().filter(|(name, _)| layout.descends_into(&file_name(name)));
        waiting.extend(inner.map(|(name, folder)| (place.join(name), folder)));
    }
}

/// Fails when more is read than was allowed.
struct LimitedReader<'a> {
    stream: Box<dyn Read>,
    allowance: &'a Cell<u64>,
    in_all: &'a Allowance,
}

impl Read for LimitedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        self.in_all.spend(length as u64)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("a member's headers are larger than 1 MiB; unpack the archive"))?);
        Ok(length)
    }
}
