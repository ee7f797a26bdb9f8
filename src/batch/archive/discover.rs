//! Walks the inputs, and finds each history once.

use std::ffi::OsString;
use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::found::{Content, Found, Place, digest, path_text, stamp};
use super::layout::{self, Layout, RunFiles};
use super::location::{Location, Opener};
use super::run::Events;
use super::sniff::{self, Why};
use super::{packed, report};
use crate::check::format::table::Columns;

/// A file or folder to sweep.
#[derive(Clone, Debug)]
pub struct Input(Place);

/// An input that does not exist or cannot be reached.
#[derive(Debug, thiserror::Error)]
#[error("cannot open {}: {cause}; give a folder, a history, or a tar or zip file", path.display())]
pub struct MissingInput {
    path: PathBuf,
    cause: io::Error,
}

impl Input {
    /// Resolves `path`.
    pub fn new(path: &Path) -> Result<Input, MissingInput> {
        let real = path.canonicalize().map_err(|cause| MissingInput { path: path.into(), cause })?;
        // Labels and patterns use the path as it was typed. Of `../a/../b/c`, only `b/c` names the input's folders.
        let names: Vec<_> =
            path.components().rev().take_while(|part| *part != std::path::Component::ParentDir).collect();
        let spelled: PathBuf = names.into_iter().rev().filter(|part| *part != std::path::Component::CurDir).collect();
        let spelled = spelled.to_string_lossy().into_owned();
        let below = if spelled.is_empty() || spelled == "/" { spelled.len() } else { spelled.len() + 1 };
        Ok(Input(Place { real, spelled, below }))
    }

    /// Its absolute path, free of links.
    pub fn path(&self) -> &Path {
        &self.0.real
    }
}

/// All that lies under the inputs.
#[derive(Debug, Default)]
pub struct Discovery {
    /// Sorted by path, each path once.
    pub found: Vec<Found>,
    /// Files that are not histories, going by their names or, in an archive, their first bytes.
    pub passed_over: u64,
    /// Those of them whose names could be a history's.
    pub others: Vec<PassedOver>,
    /// The paths of folders and archives that were listed completely, and of copies of runs. A sweep drops any earlier
    /// row for one of these that is not in `found`, such as the error row of an archive that was once damaged.
    pub settled: Vec<String>,
    /// Symbolic links, which are followed last, so that a file that is also reached directly is known by that path.
    links: Vec<Place>,
    /// Folders that are yet to be listed.
    folders: Vec<Place>,
}

/// A file that is not treated as a history, unless the user says how to read it.
#[derive(Debug)]
pub struct PassedOver {
    /// The file.
    pub found: Found,
    /// Why it is none.
    pub why: Why,
}

impl PassedOver {
    pub(super) fn in_run(found: Found) -> PassedOver {
        PassedOver { found, why: "it lies in a run's folder, and is not named as the run's history" }
    }
}

impl Discovery {
    fn and(mut self, mut other: Discovery) -> Discovery {
        self.found.append(&mut other.found);
        self.settled.append(&mut other.settled);
        self.others.append(&mut other.others);
        self.links.append(&mut other.links);
        self.folders.append(&mut other.folders);
        self.passed_over += other.passed_over;
        self
    }

    fn of(found: Found) -> Discovery {
        Discovery { found: vec![found], ..Discovery::default() }
    }

    fn nothing() -> Discovery {
        Discovery { passed_over: 1, ..Discovery::default() }
    }
}

struct Walk {
    max_size: u64,
    /// Folders and archives, so that none is listed twice.
    visited: Mutex<HashSet<OsString>>,
}

struct FileEntry {
    entry: DirEntry,
    name: String,
    metadata: OnceLock<io::Result<Metadata>>,
    is_link: bool,
}

/// Finds the histories under `inputs`, but none in `results`. `max_size` limits what one may expand to.
pub fn discover(inputs: &[Input], results: Option<&Path>, max_size: u64) -> Discovery {
    let visited = results.and_then(|results| results.canonicalize().ok()).map(OsString::from).into_iter().collect();
    let walk = Walk { max_size, visited: Mutex::new(visited) };
    // One input or link at a time, so that the first spelling of a path wins on every run.
    let mut all = inputs.iter().fold(Discovery::default(), |all, Input(place)| all.and(walk.input(place)));
    while !all.links.is_empty() {
        let mut links = std::mem::take(&mut all.links);
        links.sort_by_key(|link| {
            (layout::is_alias(link.spelled.rsplit('/').next().unwrap_or("")), link.spelled.clone())
        });
        // A link to a folder above an input is a loop, and following it would sweep the input's neighbours.
        links.retain(|link| !inputs.iter().any(|input| input.path().starts_with(&link.real)));
        all = links.iter().fold(all, |all, link| all.and(walk.link(link)));
    }
    all.found.par_sort_by(|a, b| a.path.cmp(&b.path));
    all.found.dedup_by(|later, first| later.path == first.path);
    let copies = copied_runs(&all.found);
    all.found.retain(|found| !copies.contains(&found.path));
    all.settled.extend(copies);
    all
}

impl Walk {
    fn first_visit(&self, place: &Place) -> bool {
        self.visited.lock().expect("no holder panics").insert(place.real.clone().into())
    }

    fn input(&self, place: &Place) -> Discovery {
        let name = place.spelled.rsplit('/').next().unwrap_or_default();
        match place.real.metadata() {
            Ok(metadata) if metadata.is_dir() => self.tree(place),
            Ok(metadata) if metadata.is_file() && layout::is_packed(name) => self.archive(place, &metadata),
            _ => Discovery::of(named_file(place)),
        }
    }

    fn link(&self, place: &Place) -> Discovery {
        let name = place.spelled.rsplit('/').next().unwrap_or_default();
        match place.real.metadata() {
            Ok(metadata) if metadata.is_dir() => self.tree(place),
            metadata => self.loose_file(place.clone(), name, &metadata),
        }
    }

    fn archive(&self, place: &Place, metadata: &Metadata) -> Discovery {
        if place.real.to_str().is_none() {
            return Discovery::of(Found::new(place.clone(), Content::Candidate(Location::File)));
        }
        if self.first_visit(place) { packed::list(place, metadata, self.max_size) } else { Discovery::default() }
    }

    fn loose_file(&self, place: Place, name: &str, metadata: &io::Result<Metadata>) -> Discovery {
        match metadata {
            Ok(metadata) if !metadata.is_file() => Discovery::nothing(),
            Ok(metadata) if layout::is_packed(name) => self.archive(&place, metadata),
            _ if place.real.to_str().is_none()
                && sniff::why_file_is_no_history(&place.real, name, Columns::USUAL).is_some() =>
            {
                Discovery::nothing()
            }
            _ => Discovery::of(history(place, metadata, Content::Candidate(Location::File))),
        }
    }

    /// Walks the tree breadth first, so that neither the stack nor the number of open folders grows with its depth.
    fn tree(&self, root: &Place) -> Discovery {
        let mut all = self.folder(root);
        while !all.folders.is_empty() {
            let level = std::mem::take(&mut all.folders).into_par_iter().map(|place| self.folder(&place));
            all = all.and(level.reduce(Discovery::default, Discovery::and));
        }
        all
    }

    fn folder(&self, place: &Place) -> Discovery {
        if !self.first_visit(place) {
            return Discovery::default();
        }
        let Listing { files, folders, linked_folders, layout } = match Listing::of(&place.real) {
            Ok(listing) => listing,
            Err(_) if place.real.ends_with("lost+found") => return Discovery::default(),
            Err(error) => return Discovery::of(Found::unlisted(place, error)),
        };
        if let Some(report) = report_in(place, &folders, &linked_folders) {
            return Discovery::of(report);
        }
        let settled = vec![path_text(&place.real)];
        let mut here = Discovery { passed_over: layout.passed_over, settled, ..Discovery::default() };
        if let Some(run) = &layout.run {
            here.found = run_histories(place, run, &files);
            for file in layout.enclosed.iter().map(|&index| &files[index]).filter(|file| file.is(Metadata::is_file)) {
                let found = history(file.place(place), file.metadata(), Content::Candidate(Location::File));
                here.others.push(PassedOver::in_run(in_run(found, &place.real, run, &files)));
            }
        }
        let loose = layout.loose.iter().map(|&index| &files[index]);
        let (links, loose): (Vec<_>, Vec<_>) = loose.partition(|file| file.is_link);
        let links = links.into_iter().chain(linked_folders.iter().filter(|link| layout.descends_into(&link.name)));
        here.links.extend(links.filter(|link| link.metadata().is_ok()).map(|link| link.place(place)));

        let loose = loose.into_par_iter().map(|file| self.loose_file(file.place(place), &file.name, file.metadata()));
        let folders =
            folders.iter().map(DirEntry::file_name).filter(|name| layout.descends_into(&name.to_string_lossy()));
        here.folders.extend(folders.map(|name| place.join(name)));
        here.and(loose.reduce(Discovery::default, Discovery::and))
    }
}

/// What one folder holds.
struct Listing {
    files: Vec<FileEntry>,
    folders: Vec<DirEntry>,
    linked_folders: Vec<FileEntry>,
    layout: Layout,
}

impl Listing {
    fn of(folder: &Path) -> io::Result<Listing> {
        let entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        let is_dir = |entry: &DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
        let (folders, files): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_dir);
        let (linked_folders, files): (Vec<_>, Vec<_>) =
            files.into_iter().map(FileEntry::new).partition(|file| file.is_link && file.is(Metadata::is_dir));
        let is_empty = |file: &FileEntry| layout::is_run_history(&file.name) && !file.is(|metadata| metadata.len() > 0);
        let names: Vec<_> = files.iter().map(|file| (file.name.as_str(), is_empty(file))).collect();
        let layout = Layout::of(folder, &names, !folders.is_empty() || !linked_folders.is_empty());
        Ok(Listing { files, folders, linked_folders, layout })
    }
}

impl FileEntry {
    fn new(entry: DirEntry) -> FileEntry {
        let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        FileEntry { name: entry.file_name().to_string_lossy().into_owned(), entry, metadata: OnceLock::new(), is_link }
    }

    /// Of the target, for a link. Most files of a run are never asked about.
    fn metadata(&self) -> &io::Result<Metadata> {
        self.metadata.get_or_init(|| if self.is_link { self.entry.path().metadata() } else { self.entry.metadata() })
    }

    fn is(&self, test: fn(&Metadata) -> bool) -> bool {
        self.metadata().as_ref().is_ok_and(test)
    }

    fn place(&self, folder: &Place) -> Place {
        let place = folder.join(self.entry.file_name());
        match self.is_link.then(|| place.real.canonicalize()) {
            Some(Ok(real)) => Place { real, ..place },
            _ => place,
        }
    }
}

fn history(place: Place, metadata: &io::Result<Metadata>, content: Content) -> Found {
    match metadata {
        Ok(file) if file.is_file() => Found::new(place, content).stored(file.len(), stamp(file)),
        Ok(_) => Found::unreadable(place, "it is not a regular file; pipe a stream to `histsweep check -`"),
        Err(error) => Found::unreadable(place, error),
    }
}

/// The histories of the run directory that `input` is, if it is one. Any after the first may be copies of it.
pub(super) fn run(Input(place): &Input) -> Vec<Found> {
    let Ok(Listing { files, layout, folders, linked_folders }) = Listing::of(&place.real) else { return Vec::new() };
    match report_in(place, &folders, &linked_folders) {
        Some(report) => vec![report],
        None => layout.run.map_or(Vec::new(), |run| run_histories(place, &run, &files)),
    }
}

/// The folder at `place` as one history, if it is a report of etcd's robustness tests.
fn report_in(place: &Place, folders: &[DirEntry], linked: &[FileEntry]) -> Option<Found> {
    let names = folders.iter().chain(linked.iter().map(|link| &link.entry)).map(DirEntry::file_name);
    report::gather(place, names.map(|name| name.to_string_lossy().into_owned()), |name| {
        let (part, is_missing) = (place.join(name), |error: &io::Error| error.kind() == io::ErrorKind::NotFound);
        let metadata = part.real.metadata();
        (!metadata.as_ref().is_err_and(is_missing)).then(|| history(part, &metadata, Content::History(Location::File)))
    })
}

/// The file that `input` is, as a history.
pub(super) fn file(Input(place): &Input) -> Found {
    named_file(place)
}

/// A file that the user named is always a history. It belongs to a run if it has the name of a run's history, or its
/// folder is named after a start time.
fn named_file(place: &Place) -> Found {
    let found = history(place.clone(), &place.real.metadata(), Content::History(Location::File));
    let Some(folder) = place.real.parent() else { return found };
    let is_dated = folder.file_name().is_some_and(|name| layout::start_time(&name.to_string_lossy()).is_some());
    if !is_dated && !layout::may_hold_run_events(found.name()) {
        return found;
    }
    match Listing::of(folder) {
        Ok(Listing { files, layout: Layout { run: Some(run), .. }, .. }) => in_run(found, folder, &run, &files),
        _ => found,
    }
}

fn run_histories(folder: &Place, run: &RunFiles, files: &[FileEntry]) -> Vec<Found> {
    let mut all = vec![run_history(folder, run, files)];
    for file in run.twins.iter().map(|&index| &files[index]) {
        let found = history(file.place(folder), file.metadata(), Content::History(Location::File));
        all.push(in_run(found, &folder.real, run, files).beside_original(&all[0]));
    }
    all
}

fn run_history(folder: &Place, run: &RunFiles, files: &[FileEntry]) -> Found {
    let chosen = run.history(|kind, index| match &files[index] {
        // Opening a pipe could block for ever.
        file if !file.is(Metadata::is_file) => Events::None,
        file => kind.events_in_file(&file.entry.path()),
    });
    let found = match chosen.map(|index| &files[index]) {
        Some(file) => history(file.place(folder), file.metadata(), Content::History(Location::File)),
        None => Found::dead_run(folder),
    };
    in_run(found, &folder.real, run, files)
}

fn in_run(found: Found, folder: &Path, run: &RunFiles, files: &[FileEntry]) -> Found {
    let mut beside = Vec::new();
    let mut stamps = Some(Vec::new());
    for &(kind, index) in &run.beside {
        if let Ok(metadata) = files[index].metadata()
            && metadata.is_file()
        {
            beside.push((kind, files[index].entry.path()));
            stamps = stamps.zip(stamp(metadata)).map(|(all, one)| [all, one.to_le_bytes().into()].concat());
        }
    }
    found.in_run(folder, beside, stamps.map(|stamps| digest(&[&stamps])))
}

/// Each `latest` or `current` that is a copy of another run. One that is the only copy is a run like any other.
fn copied_runs(found: &[Found]) -> HashSet<String> {
    let is_alias = |found: &Found| {
        let folder = found.path.rsplit('/').nth(usize::from(found.content != Content::DeadRun));
        !found.labels.is_empty() && folder.is_some_and(layout::is_alias)
    };
    let sizes: HashSet<u64> = found.iter().filter(|found| is_alias(found)).map(|found| found.size).collect();
    let mut same_size: Vec<&Found> = found.iter().filter(|found| sizes.contains(&found.size)).collect();
    same_size.sort_by_key(|found| found.location());
    let mut opener = Opener::default();
    let mut by_content: HashMap<String, Vec<&Found>> = HashMap::default();
    for found in same_size {
        let content = match found.location() {
            Some(location) => opener.sha256(&found.path, &location).ok(),
            None => (found.content == Content::DeadRun).then(String::new),
        };
        if let Some(content) = content {
            by_content.entry(content).or_default().push(found);
        }
    }
    let mut copies = HashSet::default();
    for mut same in by_content.into_values() {
        // Keep the original, or else the deepest copy: `<test>/latest` tells the test's name, and `latest` does not.
        same.sort_by_key(|found| (is_alias(found), std::cmp::Reverse(found.path.matches('/').count())));
        copies.extend(same[1..].iter().filter(|found| is_alias(found)).map(|found| found.path.clone()));
    }
    copies
}
