//! Reads tables, a batch at a time.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use arrow_array::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};
use parquet::file::statistics::Statistics;

use super::schema::{Decoder, Row};
use super::{FORMAT_VERSION, TableError, VERSION_KEY};

/// Small enough that a batch is still in the cache when its rows are visited.
const BATCH_ROWS: usize = 2048;

type Reader = ParquetRecordBatchReaderBuilder<File>;

/// Every row of a table in `dir`.
pub fn read<R: Row>(dir: &Path) -> Result<Vec<R>, TableError> {
    Rows::open(dir)?.collect()
}

/// Shows `visit` each row of a table in `dir`, with only `columns` filled in.
///
/// One row is refilled in place while another thread decodes ahead, so millions take little time or memory.
pub fn scan<R: Row>(dir: &Path, columns: &[&str], visit: impl FnMut(&R)) -> Result<(), TableError> {
    let path = dir.join(R::FILE);
    visit_rows(&path, project::<R>(&path, Some(columns))?, visit)
}

/// As [`scan`], but only of the rows with these `numbers`, which count from 0 and ascend.
pub fn scan_some<R: Row>(
    dir: &Path,
    columns: &[&str],
    numbers: &[usize],
    visit: impl FnMut(&R),
) -> Result<(), TableError> {
    let path = dir.join(R::FILE);
    let Some(last) = numbers.last() else { return Ok(()) };
    let rows = RowSelection::from_consecutive_ranges(numbers.iter().map(|&number| number..number + 1), last + 1);
    let reader = project::<R>(&path, Some(columns))?.with_row_selection(rows);
    // The other policy decodes every row, and then throws most away.
    visit_rows(&path, reader.with_row_selection_policy(RowSelectionPolicy::Selectors), visit)
}

fn visit_rows<R: Row>(path: &Path, reader: Reader, mut visit: impl FnMut(&R)) -> Result<(), TableError> {
    let batches = batches(path, reader)?;
    let (sender, receiver) = mpsc::sync_channel(4);
    std::thread::scope(|scope| {
        scope.spawn(move || batches.into_iter().try_for_each(|batch| sender.send(batch)).is_ok());
        let mut row = R::default();
        for batch in receiver {
            let batch = Columns::new(path, batch)?;
            for index in 0..batch.length {
                batch.refill(path, &mut row, index)?;
                visit(&row);
            }
        }
        Ok(())
    })
}

/// Whether the table of `R` in `dir` was written by this program, in a format that it can read.
pub fn is_ours<R: Row>(dir: &Path) -> Result<bool, TableError> {
    Ok(format_version::<R>(dir)?.is_some())
}

/// The format version of the table of `R` in `dir`, if this program wrote it.
pub(super) fn format_version<R: Row>(dir: &Path) -> Result<Option<u32>, TableError> {
    Ok(version(&open(&dir.join(R::FILE))?).and_then(|version| version.parse().ok()))
}

/// `None` in place of the error that a table does not exist.
pub fn unless_missing<T>(result: Result<T, TableError>) -> Result<Option<T>, TableError> {
    match result {
        Err(TableError::Missing(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// The rows of a table, in the order of the file.
pub struct Rows<R> {
    path: PathBuf,
    /// Dropped with the last batch, since it holds the file and a decompressor for each column.
    batches: Option<ParquetRecordBatchReader>,
    batch: Columns<R>,
    next: usize,
}

impl<R: Row> Rows<R> {
    /// Opens the table of `R` in `dir`.
    pub fn open(dir: &Path) -> Result<Rows<R>, TableError> {
        let path = dir.join(R::FILE);
        let batches = Some(batches(&path, project::<R>(&path, None)?)?);
        Ok(Rows { path, batches, batch: Columns { decoders: Vec::new(), length: 0 }, next: 0 })
    }

    fn try_next(&mut self) -> Result<Option<R>, TableError> {
        while self.next == self.batch.length {
            let Some(batch) = self.batches.as_mut().and_then(Iterator::next) else { return Ok(None) };
            (self.batch, self.next) = (Columns::new(&self.path, batch)?, 0);
            self.batches.take_if(|_| self.batch.length < BATCH_ROWS);
        }
        let mut row = R::default();
        self.next += 1;
        self.batch.refill(&self.path, &mut row, self.next - 1)?;
        Ok(Some(row))
    }
}

impl<R: Row> Iterator for Rows<R> {
    type Item = Result<R, TableError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.try_next().transpose()
    }
}

struct Columns<R> {
    decoders: Vec<(&'static str, Decoder<R>)>,
    length: usize,
}

impl<R: Row> Columns<R> {
    fn new(path: &Path, batch: Result<RecordBatch, impl ToString>) -> Result<Self, TableError> {
        let batch = batch.map_err(|error| TableError::unreadable(path, error))?;
        let mut decoders = Vec::new();
        for column in R::COLUMNS {
            let Some(array) = batch.column_by_name(column.name) else { continue };
            let mistyped = || format!("the column {} has the type {}", column.name, array.data_type());
            let decoder = (column.decoder)(array.clone()).ok_or_else(|| TableError::unreadable(path, mistyped()))?;
            decoders.push((column.name, decoder));
        }
        Ok(Columns { decoders, length: batch.num_rows() })
    }

    fn refill(&self, path: &Path, row: &mut R, index: usize) -> Result<(), TableError> {
        match self.decoders.iter().find(|(_, refill)| refill(row, index).is_none()) {
            Some((name, _)) => Err(TableError::unreadable(path, format!("the column {name} has an unknown value"))),
            None => Ok(()),
        }
    }
}

fn open(path: &Path) -> Result<Reader, TableError> {
    let file = File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => TableError::Missing(path.into()),
        _ => TableError::unreadable(path, error),
    })?;
    // Parquet's own types are enough, and are the same when another tool has rewritten the file.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options);
    let reader = reader.map_err(|error| TableError::unreadable(path, error))?;
    match version(&reader) {
        Some(version) if !version.parse().is_ok_and(|number: u32| number <= FORMAT_VERSION) => {
            Err(TableError::Newer { path: path.into(), version: version.into() })
        }
        _ => Ok(reader),
    }
}

fn version(reader: &Reader) -> Option<&str> {
    let pairs = reader.metadata().file_metadata().key_value_metadata()?;
    pairs.iter().find(|pair| pair.key == VERSION_KEY)?.value.as_deref()
}

/// Opens a table at the `wanted` columns, or else at all.
fn project<R: Row>(path: &Path, wanted: Option<&[&str]>) -> Result<Reader, TableError> {
    let reader = open(path)?;
    // A table that another tool has rewritten has lost its version. It counts as version 1, so that only the oldest
    // columns are required.
    let written_as = version(&reader).and_then(|version| version.parse().ok()).unwrap_or(1);
    let mut positions = Vec::new();
    for column in R::COLUMNS.iter().filter(|column| wanted.is_none_or(|wanted| wanted.contains(&column.name))) {
        match reader.schema().index_of(column.name) {
            Ok(position) if wanted.is_some() && is_all_null(&reader, position) => {}
            Ok(position) => positions.push(position),
            Err(_) if column.since > written_as => {}
            Err(_) => return Err(TableError::unreadable(path, format!("it has no column {}", column.name))),
        }
    }
    let projection = ProjectionMask::roots(reader.parquet_schema(), positions);
    Ok(reader.with_projection(projection))
}

fn batches(path: &Path, reader: Reader) -> Result<ParquetRecordBatchReader, TableError> {
    reader.with_batch_size(BATCH_ROWS).build().map_err(|error| TableError::unreadable(path, error))
}

/// Whether the file's statistics show that a column holds only nulls or empty lists, and so need not be decoded.
fn is_all_null(reader: &Reader, position: usize) -> bool {
    reader.metadata().row_groups().iter().all(|group| {
        let leaves = group.columns().iter().enumerate();
        let mut own = leaves.filter(|&(leaf, _)| reader.parquet_schema().get_column_root_idx(leaf) == position);
        own.all(|(_, chunk)| {
            let nulls = chunk.statistics().and_then(Statistics::null_count_opt);
            nulls == Some(chunk.num_values().cast_unsigned())
        })
    })
}
