//! What a run directory says about its history, in the files beside it.
//!
//! Those files hold passwords and hosts. Only the fields that `test_map` lists are taken from them, and no message
//! quotes them.

mod log;
mod results;
mod saved;
mod test_map;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::sniff::LOG_HEAD;
use super::stream::{decompress, plain_name};
use crate::check::workload::Statement;
use crate::kernel::verdict::Verdict;
use results::Results;
use test_map::TestMap;

/// The most that is read to learn what a file tells, since the driver of a sweep must stay small.
const MAX_SIZE: u64 = 64 << 20;

/// All that a run directory tells.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// What decides how its history is checked.
    pub statement: Statement,
    /// Those of `version`, `workload`, `nemesis` and `test_commit` that its files give.
    pub labels: Vec<(String, String)>,
    /// What its own checker concluded about consistency.
    pub recorded_verdict: Option<Verdict>,
    /// Where and when it ran.
    pub setup: Setup,
    /// What could not be understood, and so tells nothing. Each begins with the file's name.
    pub lost: Vec<String>,
}

/// Where and when a run took place. It names hosts, so it must reach no table, bundle or journal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setup {
    /// The nodes, in the test's order. Process `p` talks to node `p % concurrency % nodes.len()`.
    pub nodes: Vec<String>,
    /// How many clients ran at once.
    pub concurrency: Option<u64>,
    /// When the test began, which is before the time 0 of its history.
    pub started_at: Option<Timestamp>,
    /// The run directory, which may lie inside an archive.
    pub folder: Option<PathBuf>,
}

/// A file that Jepsen leaves beside a history. Where two disagree, the earlier here is believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RunFile {
    Results,
    Container,
    Log,
    Fressian,
}

impl RunFile {
    const ALL: [RunFile; 4] = [RunFile::Results, RunFile::Container, RunFile::Log, RunFile::Fressian];

    /// Those that can stand in for a missing history, the most faithful first.
    pub(super) const WITH_EVENTS: [RunFile; 3] = [RunFile::Container, RunFile::Fressian, RunFile::Log];

    pub(super) fn name(self) -> &'static str {
        match self {
            RunFile::Results => "results.edn",
            RunFile::Container => "test.jepsen",
            RunFile::Log => "jepsen.log",
            RunFile::Fressian => "test.fressian",
        }
    }

    pub(super) fn named(name: &str) -> Option<RunFile> {
        let name = plain_name(name);
        RunFile::ALL.into_iter().find(|file| file.name() == name)
    }

    /// How much of the file's beginning is enough for [`RunFile::read`] and [`RunFile::events`].
    pub(super) fn bytes_needed(self) -> u64 {
        match self {
            RunFile::Log => LOG_HEAD,
            RunFile::Results | RunFile::Container | RunFile::Fressian => MAX_SIZE + 1,
        }
    }

    /// Reads the file from a stream, which may be compressed.
    pub(super) fn read(self, stored: impl Read) -> Told {
        let told = match self {
            RunFile::Results => results::read(stored),
            RunFile::Log => log::read(stored),
            RunFile::Container | RunFile::Fressian => saved::read(stored),
        };
        told.unwrap_or_else(Told::nothing)
    }

    /// Reads the file at `path`. `with_results` matters only for `test.jepsen`, where skipping the results saves time.
    fn read_file(self, path: &Path, with_results: bool) -> Told {
        let read = |file| match self {
            RunFile::Container => saved::read_file(file, with_results),
            _ => Ok(self.read(file)),
        };
        File::open(path).and_then(read).unwrap_or_else(Told::nothing)
    }

    /// Whether the file that is read from a stream holds events.
    pub(super) fn events(self, stored: impl Read) -> Events {
        match self {
            RunFile::Log => log::events(stored),
            RunFile::Container | RunFile::Fressian => saved::events(stored),
            RunFile::Results => Events::None,
        }
    }

    /// Whether the file at `path` holds events.
    pub(super) fn events_in_file(self, path: &Path) -> Events {
        match (File::open(path), self) {
            (Ok(file), RunFile::Container | RunFile::Fressian) => saved::events_in_file(file),
            (Ok(file), _) => self.events(file),
            (Err(_), _) => Events::Unreadable,
        }
    }
}

/// Whether a file holds events, and so can replace a missing history. The variants sort from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Events {
    Some,
    /// Reading it as a history will say what is wrong with it.
    Unreadable,
    None,
}

/// What one file tells.
#[derive(Clone, Debug, Default)]
pub(super) struct Told {
    test_map: TestMap,
    /// Whether it holds the test map, and every field that we take could be read.
    has_whole_map: bool,
    results: Option<Results>,
    test_commit: Option<String>,
    /// A message for each part of the file that could not be read.
    lost: Vec<String>,
}

/// All of a file that may be compressed, unless it is too large.
fn whole(stored: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4 << 10);
    decompress(BufReader::new(stored), u64::MAX)?.take(MAX_SIZE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_SIZE { Err(too_large()) } else { Ok(bytes) }
}

fn too_large() -> io::Error {
    io::Error::new(
        io::ErrorKind::FileTooLarge,
        "it is larger than the limit of 64 MiB for a run's settings and results",
    )
}

impl Told {
    fn nothing(cause: io::Error) -> Told {
        Told { lost: vec![cause.to_string()], ..Told::default() }
    }
}

/// What the path of a run says, and which of its files is the history.
pub(super) struct Whereabouts<'a> {
    pub(super) folder: &'a Path,
    /// The name of the folder that is named after the test.
    pub(super) test: Option<&'a str>,
    pub(super) started_at: Option<Timestamp>,
    /// `None` for a `history.*`.
    pub(super) history: Option<RunFile>,
}

impl Run {
    /// Reads the run's `files`, which are in the order of [`RunFile`], from the disk.
    pub(super) fn on_disk(place: &Whereabouts, files: &[(RunFile, PathBuf)]) -> Run {
        Run::gather(place, files, |file, path, so_far| file.read_file(path, so_far.results.is_none()))
    }

    /// Puts together what `files`, which are in the order of [`RunFile`], tell when they are read with `read`,
    /// which is also given what is known so far.
    pub(super) fn gather<T>(
        place: &Whereabouts,
        files: &[(RunFile, T)],
        read: impl Fn(RunFile, &T, &Told) -> Told,
    ) -> Run {
        let mut all = Told::default();
        for (file, source) in files {
            // Skip `test.fressian` if it can add nothing. The history lies in the middle of its test map, so reading it
            // costs as much as a check.
            if *file == RunFile::Fressian && all.has_whole_map && all.results.is_some() {
                continue;
            }
            let told = read(*file, source, &all);
            all.test_map.fill_from(told.test_map);
            all.has_whole_map |= told.has_whole_map;
            all.results = all.results.or(told.results);
            all.test_commit = all.test_commit.or(told.test_commit);
            all.lost.extend(told.lost.iter().map(|cause| format!("{}: {cause}", file.name())));
        }
        Run::of(place, all)
    }

    fn of(place: &Whereabouts, told: Told) -> Run {
        let Told { test_map, results, test_commit, lost, .. } = told;
        // `test.jepsen` and `jepsen.log` are written during the test, and results only at its end. So if the history
        // comes from one of those files and there are no results, the run crashed.
        let died = matches!(place.history, Some(RunFile::Container | RunFile::Log)) && results.is_none();
        let Results { verdict, fields } = results.unwrap_or_default();
        let passed = match verdict {
            Some(Verdict::Consistent) => Some(true),
            Some(Verdict::Violation) => Some(false),
            _ => None,
        };
        let mut statement = Statement { result_fields: fields, passed, died, ..test_map.statement() };
        statement.names.extend(place.test.map(str::to_owned));
        statement.names.dedup();

        let mut labels = test_map.labels();
        labels.extend(test_commit.map(|commit| ("test_commit".to_owned(), commit)));
        let mut setup = test_map.setup();
        setup.started_at = place.started_at.or(setup.started_at);
        statement.date = setup.started_at.map(|start| start.strftime("%Y-%m-%d").to_string());
        setup.folder = Some(place.folder.to_owned());
        Run { statement, labels, recorded_verdict: verdict, setup, lost }
    }
}
