//! All the rows of one history, and streams of them in the order of their paths.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter::Peekable;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::SweepError;
use crate::batch::pipeline::Context;
use crate::batch::tables::{
    AnomalyRow, FunctionRow, KeyRow, Mending, Row, Rows, SourceRow, TableError, VerdictRow, unless_missing,
};
use crate::kernel::verdict::Verdict;

/// The rows that checking one history gave. Only the verdicts have their `path` set; the others get it when they are
/// written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Checked {
    pub(super) verdicts: Vec<VerdictRow>,
    pub(super) anomalies: Vec<AnomalyRow>,
    pub(super) keys: Vec<KeyRow>,
    pub(super) functions: Vec<FunctionRow>,
}

impl Checked {
    /// Adds the rows of other levels of the same history.
    pub(super) fn add_levels(&mut self, mut other: Checked) {
        self.verdicts.append(&mut other.verdicts);
        self.anomalies.append(&mut other.anomalies);
        self.keys.append(&mut other.keys);
        if self.functions.is_empty() {
            self.functions = other.functions;
        }
    }

    /// The cells that can name a bundle. Several may name the same one.
    pub(super) fn evidence_mut(&mut self) -> impl Iterator<Item = &mut Option<String>> {
        let of_verdicts = self.verdicts.iter_mut().map(|row| &mut row.evidence);
        of_verdicts.chain(self.anomalies.iter_mut().map(|row| &mut row.evidence))
    }
}

impl From<Vec<VerdictRow>> for Checked {
    fn from(verdicts: Vec<VerdictRow>) -> Checked {
        Checked { verdicts, ..Checked::default() }
    }
}

/// One history in a results directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) source: SourceRow,
    pub(super) rows: Checked,
}

impl Record {
    /// Gives it another path, of which `relative` is the part below the input.
    pub(super) fn move_to(&mut self, path: &str, relative: &str) {
        for row in &mut self.rows.verdicts {
            if let Some(cause) = row.message.as_ref().and_then(|message| message.strip_prefix(&row.path)) {
                row.message = Some(format!("{path}{cause}"));
            }
            row.path = path.into();
        }
        (self.source.path, self.source.relative) = (path.into(), Some(relative.into()));
    }

    /// Fills in what comes from the history's place in the archive.
    pub(super) fn label(&mut self, context: &Context, recorded_verdict: Option<Verdict>) {
        self.source.basis = context.basis;
        for row in &mut self.rows.verdicts {
            row.labels = context.labels.iter().cloned().collect();
            [row.database, row.version, row.test] =
                ["database", "version", "test"].map(|name| row.labels.get(name).cloned());
            (row.started_at, row.expected) = (context.started_at, context.expected);
            row.recorded_verdict = recorded_verdict;
        }
    }
}

pub(super) type Records<'a> = Box<dyn Iterator<Item = Result<Record, SweepError>> + 'a>;

/// Whether the tables that go with the verdicts are all there. Without one, every history is checked again.
pub(super) fn has_every_table(dir: &Path) -> bool {
    [AnomalyRow::FILE, KeyRow::FILE, FunctionRow::FILE].iter().all(|file| dir.join(file).exists())
}

/// The records in the tables of `dir`, in the current format. A table that is missing counts as empty.
pub(super) fn in_tables(dir: &Path) -> Result<Records<'static>, SweepError> {
    let mut verdicts = Cursor::<VerdictRow>::open(dir, |row| &row.path)?;
    let mut anomalies = Cursor::<AnomalyRow>::open(dir, |row| &row.path)?;
    let mut keys = Cursor::<KeyRow>::open(dir, |row| &row.path)?;
    let mut functions = Cursor::<FunctionRow>::open(dir, |row| &row.path)?;
    let mut sources = Cursor::<SourceRow>::open(dir, |row| &row.path)?;
    let (is_whole, mending) = (has_every_table(dir), Mending::of(dir)?);
    let (file, mut previous) = (dir.join(VerdictRow::FILE), String::new());
    let mut next = move || loop {
        let Some(path) = verdicts.peek()?.map(str::to_owned) else { return Ok(None) };
        if path <= previous {
            let cause = "its rows are not in the order of their paths".into();
            return Err(TableError::Unreadable { path: file.clone(), cause }.into());
        }
        previous.clone_from(&path);
        let rows = Checked {
            verdicts: verdicts.take(&path)?,
            anomalies: anomalies.take(&path)?,
            keys: keys.take(&path)?,
            functions: functions.take(&path)?,
        };
        let mut source = sources.take(&path)?.pop().unwrap_or(SourceRow { path, ..SourceRow::default() });
        if source.relative.is_none() {
            source.relative = mending.relative(&source.path);
        }
        if !is_whole {
            source.options.clear();
        }
        if mending.keeps(&source.path) {
            return Ok(Some(Record { source, rows }));
        }
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}

struct Cursor<R: Row> {
    rows: Option<Peekable<Rows<R>>>,
    path_of: fn(&R) -> &str,
}

impl<R: Row> Cursor<R> {
    fn open(dir: &Path, path_of: fn(&R) -> &str) -> Result<Self, TableError> {
        let mut cursor = Cursor { rows: unless_missing(Rows::open(dir))?.map(Iterator::peekable), path_of };
        // Reading ahead closes a small table at once, so that a merge of many shards holds few files open.
        cursor.peek()?;
        Ok(cursor)
    }

    fn peek(&mut self) -> Result<Option<&str>, TableError> {
        let Some(rows) = &mut self.rows else { return Ok(None) };
        rows.next_if(Result::is_err).transpose()?;
        Ok(rows.peek().and_then(|row| row.as_ref().ok()).map(self.path_of))
    }

    /// The rows of `path`. Rows with earlier paths belong to no verdict, and are dropped.
    fn take(&mut self, path: &str) -> Result<Vec<R>, TableError> {
        let mut taken = Vec::new();
        while self.peek()?.is_some_and(|next| next <= path) {
            let row = self.rows.as_mut().and_then(Iterator::next).transpose()?;
            taken.extend(row.filter(|row| (self.path_of)(row) == path));
        }
        Ok(taken)
    }
}

/// Merges sorted streams. Each item is the records of one path, with the numbers of their streams, ascending.
pub(super) struct ByPath<'a> {
    streams: Vec<(Records<'a>, Option<Record>)>,
    heads: BinaryHeap<Reverse<(String, usize)>>,
}

impl<'a> ByPath<'a> {
    pub(super) fn new(streams: Vec<Records<'a>>) -> Result<Self, SweepError> {
        let streams = streams.into_iter().map(|stream| (stream, None)).collect();
        let mut merged = ByPath { streams, heads: BinaryHeap::new() };
        (0..merged.streams.len()).try_for_each(|stream| merged.advance(stream).map(drop))?;
        Ok(merged)
    }

    fn advance(&mut self, stream: usize) -> Result<Option<Record>, SweepError> {
        let (records, head) = &mut self.streams[stream];
        let next = records.next().transpose()?;
        self.heads.extend(next.as_ref().map(|record| Reverse((record.source.path.clone(), stream))));
        Ok(std::mem::replace(head, next))
    }

    fn group(&mut self, path: &str, first: usize) -> Result<Vec<(usize, Record)>, SweepError> {
        let (mut group, mut next) = (Vec::with_capacity(1), Some(first));
        while let Some(stream) = next {
            group.extend(self.advance(stream)?.map(|record| (stream, record)));
            let same = self.heads.peek().is_some_and(|Reverse((head, _))| head == path);
            next = same.then(|| self.heads.pop()).flatten().map(|Reverse((_, stream))| stream);
        }
        Ok(group)
    }
}

impl Iterator for ByPath<'_> {
    type Item = Result<Vec<(usize, Record)>, SweepError>;

    fn next(&mut self) -> Option<Self::Item> {
        let Reverse((path, first)) = self.heads.pop()?;
        Some(self.group(&path, first))
    }
}
