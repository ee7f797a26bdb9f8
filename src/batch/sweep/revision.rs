//! The changes that a sweep makes to earlier rows without checking anything: new labels and tickets, new paths, and
//! removal.

use std::path::Path;

use foldhash::HashMap;

use super::earlier::Earlier;
use super::journal::{Frames, Journal};
use super::record::{self, Record};
use super::tickets::Tickets;
use super::{SweepError, reuse};
use crate::batch::archive::Found;
use crate::batch::pipeline::{Context, Spellings};
use crate::kernel::verdict::Verdict;

/// How many records that have moved are held in memory on their way to the journal.
const MOVES_AT_ONCE: usize = 4096;

/// Where a history is now, and the labels and recorded verdict that it has there.
pub(super) struct Revision<'a> {
    pub(super) found: &'a Found,
    pub(super) context: Context,
    pub(super) recorded: Option<Verdict>,
}

/// What becomes of the rows under one path.
pub(super) enum Fate<'a> {
    Dropped,
    Revised(Revision<'a>),
    /// The history was not taken. Its findings get this sweep's tickets. It is marked absent unless another shard takes
    /// it.
    NotTaken {
        is_absent: bool,
    },
}

/// Rows under another path that may belong to the same history from before it moved. They do if the hashes match.
struct Suspect {
    path: String,
    sha256: Option<String>,
}

pub(super) struct Revisions<'a> {
    tickets: &'a Tickets<'a>,
    fates: HashMap<String, Fate<'a>>,
    /// By old path, where its rows go. One history can turn up under two inputs.
    moves: HashMap<String, Vec<Revision<'a>>>,
    /// By the path of a history whose bytes are not known yet.
    suspects: HashMap<String, Vec<Suspect>>,
}

impl<'a> Revisions<'a> {
    pub(super) fn new(tickets: &'a Tickets<'a>) -> Revisions<'a> {
        Revisions { tickets, fates: HashMap::default(), moves: HashMap::default(), suspects: HashMap::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.fates.is_empty()
    }

    pub(super) fn drops(&self, path: &str) -> bool {
        matches!(self.fates.get(path), Some(Fate::Dropped))
    }

    pub(super) fn moves(&self, path: &str) -> bool {
        self.moves.contains_key(path)
    }

    /// Sets the fate of the rows under `path`, unless they are already to be dropped.
    pub(super) fn add(&mut self, path: &str, fate: Fate<'a>) {
        if !self.drops(path) {
            self.fates.insert(path.into(), fate);
        }
    }

    /// Updates the rows under `path`, and moves them if the history is now at another path.
    pub(super) fn revise(&mut self, path: &str, revision: Revision<'a>) {
        if revision.found.path == path {
            self.add(path, Fate::Revised(revision));
        } else {
            self.add(path, Fate::Dropped);
            self.moves.entry(path.into()).or_default().push(revision);
        }
    }

    /// Notes that the rows of `moved_from` may be those of the history at `path`.
    pub(super) fn suspect(&mut self, path: &str, moved_from: &[&Earlier]) {
        for earlier in moved_from {
            let suspect = Suspect { path: earlier.source.path.clone(), sha256: earlier.sha256.clone() };
            self.suspects.entry(path.into()).or_default().push(suspect);
        }
    }

    /// Drops the rows that repeat those of the history at `path`, now that it has rows and this hash.
    pub(super) fn confirm(&mut self, path: &str, sha256: Option<&str>) {
        for suspect in self.suspects.remove(path).unwrap_or_default() {
            let is_repeat = match (suspect.sha256.as_deref(), sha256) {
                (Some(old), new) => Some(old) == new,
                (None, None) => true,
                // The old rows say only that the file could not be read, and it is no longer there.
                (None, Some(_)) => !Path::new(&suspect.path).exists(),
            };
            if is_repeat {
                self.add(&suspect.path, Fate::Dropped);
            }
        }
    }

    /// Copies the records that have moved from the tables of `dir` to the journal, which sorts them by their new paths.
    pub(super) fn journal_moves(&self, dir: &Path, journal: &mut Journal) -> Result<(), SweepError> {
        if self.moves.is_empty() {
            return Ok(());
        }
        let mut frames = Frames::default();
        for record in record::in_tables(dir)? {
            let record = record?;
            for revision in self.moves.get(&record.source.path).into_iter().flatten() {
                let mut moved = record.clone();
                moved.move_to(&revision.found.path, reuse::relative(revision.found));
                self.update(&mut moved, revision);
                frames.push(&moved);
            }
            if frames.len() >= MOVES_AT_ONCE {
                journal.append(std::mem::take(&mut frames))?;
            }
        }
        journal.append(frames)
    }

    /// A record of the old tables as it should be in the new.
    pub(super) fn apply(&self, mut record: Record) -> Option<Record> {
        match self.fates.get(&record.source.path) {
            None => {}
            Some(Fate::Dropped) => return None,
            Some(Fate::Revised(revision)) => self.update(&mut record, revision),
            Some(&Fate::NotTaken { is_absent }) => {
                record.source.absent = is_absent;
                self.tickets.with_spellings(&record.source, |history| self.tickets.mark(&mut record.rows, history));
            }
        }
        Some(record)
    }

    fn update(&self, record: &mut Record, revision: &Revision) {
        record.source.stamp = revision.found.stamp;
        record.source.absent = false;
        record.label(&revision.context, revision.recorded);
        self.tickets.mark(&mut record.rows, Spellings::of(revision.found));
    }
}
