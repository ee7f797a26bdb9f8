//! A results directory, changed only in ways that leave it whole if the process dies.

use std::cell::Cell;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::journal::Journal;
use super::record::{self, Record};
use super::staging::{self, Slot};
use super::{AtPath, SweepError, bundle};
use crate::batch::archive::LOCK_FILE;
use crate::batch::report;
use crate::batch::tables::status::{self, JOURNAL_FILE, Status};
use crate::batch::tables::{
    self, AnomalyRow, FunctionRow, KeyRow, Mending, Row, SourceRow, SweepRow, TableError, VerdictRow, Writer,
    unless_missing,
};

/// The page in a results directory.
pub const REPORT_FILE: &str = "report.html";

/// The tables that are replaced together.
///
/// Their new versions are all written to temporary files, which are then renamed in this order. So after a crash, the
/// first table's temporary file tells what to do. If it exists, nothing was renamed, and all are discarded. If not, the
/// others are complete, and are renamed too.
const TABLES: [&str; 5] = [SourceRow::FILE, KeyRow::FILE, FunctionRow::FILE, AnomalyRow::FILE, VerdictRow::FILE];

/// The pauses between tries for the lock. A sweep that was killed while starting a worker holds it for a moment longer.
const LOCK_PATIENCE: [Duration; 4] = [Duration::from_millis(50); 4];

/// A results directory that this process has to itself.
pub(super) struct Store {
    pub(super) dir: PathBuf,
    lock: File,
    /// Whether the tables have changed since the report was written.
    is_changed: Cell<bool>,
}

impl Store {
    /// Opens or creates `dir`, finishes what a killed sweep or merge left there, and brings it to the current format.
    pub(super) fn open(dir: &Path, force: bool) -> Result<Store, SweepError> {
        let in_the_way = files_in_the_way(dir)?;
        if let Some(file) = in_the_way.first().filter(|_| !force) {
            return Err(SweepError::Foreign(file.clone()));
        }
        fs::create_dir_all(dir).at(dir)?;
        let lock = File::options().append(true).create(true).open(dir.join(LOCK_FILE)).at(dir)?;
        acquire(dir, || lock.try_lock())?;
        let store = Store { dir: dir.into(), lock, is_changed: Cell::new(false) };
        let journal = Journal::recover(dir)?;
        in_the_way.iter().try_for_each(|file| fs::remove_file(file).at(file))?;
        if let Some(mut journal) = journal {
            if store.staged(TABLES[0]).exists() {
                store.discard_staged()
            } else {
                store.rename_staged()?
            }
            store.absorb(&mut journal, Some)?;
            // Leave an empty journal, which marks the directory as unfinished until a sweep completes.
            Journal::create(dir)?;
        } else if Mending::is_needed(dir)? {
            let mut journal = Journal::create(dir)?;
            store.absorb(&mut journal, Some)?;
            journal.remove()?;
        }
        Ok(store)
    }

    /// Keeps sweeps out of `dir` until the result is dropped.
    pub(super) fn hold_for_reading(dir: &Path) -> Result<Option<File>, SweepError> {
        let lock = File::open(dir.join(LOCK_FILE)).ok();
        lock.as_ref().map_or(Ok(()), |lock| acquire(dir, || lock.try_lock_shared()))?;
        if dir.join(JOURNAL_FILE).exists() { Err(SweepError::Unfinished(dir.into())) } else { Ok(lock) }
    }

    /// Whether the tables and the report are all there.
    pub(super) fn is_complete(&self) -> bool {
        TABLES.iter().chain([&REPORT_FILE]).all(|file| self.dir.join(file).exists())
    }

    /// Rewrites the tables with the journal's records. Each existing record that the journal does not replace goes
    /// through `revise`, which may change or drop it.
    pub(super) fn absorb(
        &self,
        journal: &mut Journal,
        mut revise: impl FnMut(Record) -> Option<Record>,
    ) -> Result<(), SweepError> {
        let old = record::in_tables(&self.dir)?.filter_map(|record| record.map(&mut revise).transpose());
        let (mut old, mut new) = (old.peekable(), journal.records().peekable());
        self.publish(std::iter::from_fn(|| {
            let comes_first = |old: &Record| new.peek().is_none_or(|new| *old.source.path < *new.path());
            if let Some(old) = old.next_if(|old| old.as_ref().map_or(true, comes_first)) {
                return Some(old.map(Slot::from));
            }
            let new = new.next()?;
            old.next_if(|old| old.as_ref().is_ok_and(|old| old.source.path == new.path()));
            Some(Ok(Slot::Journaled(new)))
        }))
    }

    /// Replaces the tables with `records`, which are sorted by path. A journal must exist.
    pub(super) fn publish<'a>(
        &self,
        records: impl Iterator<Item = Result<Slot<'a>, SweepError>>,
    ) -> Result<(), SweepError> {
        let bundles = staging::write(|file| self.staged(file), records).inspect_err(|_| self.discard_staged())?;
        self.rename_staged()?;
        bundle::remove_unnamed(&self.dir, &bundles).at(&self.dir)?;
        self.is_changed.set(true);
        Ok(())
    }

    /// Puts the bundles that were written on the disk.
    pub(super) fn sync_bundles(&self) -> Result<(), SweepError> {
        bundle::sync_all(&self.lock).at(&self.dir)
    }

    /// Adds `rows` to `sweeps.parquet`, unless it has them, and brings the report up to date.
    ///
    /// A merge passes `merge_gaps`, such as a missing shard, because that cannot be worked out from the merged log.
    pub(super) fn conclude(&self, rows: Vec<SweepRow>, merge_gaps: Option<Vec<String>>) -> Result<Status, SweepError> {
        let mut all: Vec<SweepRow> = unless_missing(tables::read(&self.dir))?.unwrap_or_default();
        let reported = as_reported(&all);
        all.extend(rows);
        all.sort_by(|a, b| (a.started_at, &a.shard).cmp(&(b.started_at, &b.shard)));
        all.dedup_by(|a, b| (a.started_at.as_microsecond(), &a.shard) == (b.started_at.as_microsecond(), &b.shard));
        if let Some(latest) = all.last_mut() {
            latest.merge_gaps = merge_gaps;
        }
        let status = Status::of(&self.dir, &all)?;
        if self.is_changed.take() || as_reported(&all) != reported {
            report::write_queries(&self.dir).at(&self.dir)?;
            let page = report::render(&self.dir, &status)?;
            self.replace(REPORT_FILE, |path| {
                File::create(path).and_then(|mut file| file.write_all(page.as_bytes()).and(file.sync_all())).at(path)
            })?;
        }
        self.replace(SweepRow::FILE, |path| {
            let mut writer = Writer::create(path)?;
            writer.extend(all)?;
            Ok(writer.finish()?)
        })?;
        Ok(status)
    }

    fn staged(&self, file: &str) -> PathBuf {
        self.dir.join(format!(".{file}.tmp"))
    }

    fn replace(&self, file: &str, write: impl FnOnce(&Path) -> Result<(), SweepError>) -> Result<(), SweepError> {
        let (staged, target) = (self.staged(file), self.dir.join(file));
        let replaced = write(&staged).and_then(|()| fs::rename(&staged, &target).at(&target));
        replaced.inspect_err(|_| drop(fs::remove_file(&staged)))
    }

    fn discard_staged(&self) {
        TABLES.iter().rev().for_each(|file| drop(fs::remove_file(self.staged(file))));
    }

    fn rename_staged(&self) -> Result<(), SweepError> {
        for file in TABLES {
            match fs::rename(self.staged(file), self.dir.join(file)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                renamed => renamed.at(&self.dir.join(file))?,
            }
        }
        File::open(&self.dir).and_then(|dir| dir.sync_all()).at(&self.dir)
    }
}

/// The parts of `sweeps.parquet` that the report shows. If they and the tables are unchanged, it need not be rewritten.
fn as_reported(sweeps: &[SweepRow]) -> Option<impl PartialEq + use<>> {
    let latest = sweeps.last()?;
    Some((status::day_of(latest.started_at), latest.options.clone(), status::incomplete(sweeps)))
}

fn acquire(dir: &Path, try_lock: impl Fn() -> Result<(), TryLockError>) -> Result<(), SweepError> {
    for pause in LOCK_PATIENCE {
        match try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(pause),
            Err(TryLockError::Error(error)) => return Err(error).at(&dir.join(LOCK_FILE)),
            Ok(()) => return Ok(()),
        }
    }
    Err(SweepError::Locked(dir.into()))
}

/// The files that a sweep would overwrite though it did not make them. A newer release's tables are an error.
fn files_in_the_way(dir: &Path) -> Result<Vec<PathBuf>, SweepError> {
    fn foreign<R: Row>(dir: &Path) -> Result<Option<PathBuf>, TableError> {
        match tables::is_ours::<R>(dir) {
            Err(newer @ TableError::Newer { .. }) => Err(newer),
            Ok(true) | Err(TableError::Missing(_)) => Ok(None),
            _ => Ok(Some(dir.join(R::FILE)).filter(|file| file.exists())),
        }
    }
    let checks = [
        foreign::<VerdictRow>,
        foreign::<AnomalyRow>,
        foreign::<KeyRow>,
        foreign::<FunctionRow>,
        foreign::<SourceRow>,
        foreign::<SweepRow>,
    ];
    let mut files = checks.iter().filter_map(|check| check(dir).transpose()).collect::<Result<Vec<_>, _>>()?;
    let swept_before = dir.join(LOCK_FILE).exists() || dir.join(VerdictRow::FILE).exists();
    files.extend(Some(dir.join(REPORT_FILE)).filter(|report| !swept_before && report.exists()));
    Ok(files)
}
