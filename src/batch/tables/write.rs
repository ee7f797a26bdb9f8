//! Writes a table, encoding its columns in parallel.

use std::fs::File;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use super::schema::Row;
use super::{FORMAT_VERSION, TableError, VERSION_KEY};

const BATCH_ROWS: usize = 2048;

/// DuckDB reads groups of about this size in parallel, and one of them is all that a writer holds.
const GROUP_ROWS: usize = 60 * BATCH_ROWS;

/// Columns whose values hardly repeat, so that a dictionary would only cost time.
const UNIQUE_COLUMNS: [&str; 11] = [
    "path",
    "relative",
    "p50_ms",
    "p95_ms",
    "p99_ms",
    "max_ms",
    "sha256",
    "stamp",
    "evidence",
    "explanation",
    "started_at",
];

/// Rows in columns. Making these is most of the work of writing, and any thread can do it.
pub struct Batch<R> {
    columns: Vec<ArrayRef>,
    rows: PhantomData<fn() -> R>,
}

impl<R: Row> Batch<R> {
    /// Copies `rows`.
    pub fn of(rows: &[R]) -> Batch<R> {
        Batch { columns: R::COLUMNS.iter().map(|column| (column.encode)(rows)).collect(), rows: PhantomData }
    }
}

/// Streams rows into a new Parquet file.
pub struct Writer<R> {
    path: PathBuf,
    schema: Arc<Schema>,
    file: SerializedFileWriter<File>,
    factory: ArrowRowGroupWriterFactory,
    /// For each column of the open row group, a writer for each of its leaves.
    group: Vec<Vec<ArrowColumnWriter>>,
    rows_in_group: usize,
    rows: PhantomData<fn() -> R>,
}

impl<R: Row> Writer<R> {
    /// Creates or truncates the file at `path`.
    pub fn create(path: &Path) -> Result<Writer<R>, TableError> {
        let field = |column: &super::schema::Column<R>| {
            Field::new(column.name, (column.encode)(&[]).data_type().clone(), column.nullable)
        };
        let schema = Arc::new(Schema::new(R::COLUMNS.iter().map(field).collect::<Vec<_>>()));
        let open = || {
            let options = ArrowWriterOptions::new().with_properties(properties());
            ArrowWriter::try_new_with_options(File::create(path)?, schema.clone(), options)?.into_serialized_writer()
        };
        let (file, factory) = open().map_err(|error| unwritable(path, error))?;
        Ok(Writer { path: path.into(), schema, file, factory, group: Vec::new(), rows_in_group: 0, rows: PhantomData })
    }

    /// Adds rows to the end.
    pub fn extend(&mut self, rows: impl IntoIterator<Item = R>) -> Result<(), TableError> {
        let mut rows = rows.into_iter().peekable();
        while rows.peek().is_some() {
            self.append([&Batch::of(&rows.by_ref().take(BATCH_ROWS).collect::<Vec<_>>())])?;
        }
        Ok(())
    }

    /// Adds batches to the end.
    pub fn append<'a>(&mut self, batches: impl IntoIterator<Item = &'a Batch<R>>) -> Result<(), TableError> {
        self.encode(&Vec::from_iter(batches)).map_err(|error| unwritable(&self.path, error))
    }

    /// Completes the file and syncs it to the disk.
    pub fn finish(mut self) -> Result<(), TableError> {
        let mut complete = || {
            self.close_group()?;
            self.file.finish()?;
            Ok(self.file.inner().sync_all()?)
        };
        complete().map_err(|error| unwritable(&self.path, error))
    }

    fn encode(&mut self, batches: &[&Batch<R>]) -> Result<(), ParquetError> {
        let rows: usize = batches.iter().map(|batch| batch.columns[0].len()).sum();
        if rows == 0 {
            return Ok(());
        }
        if self.group.is_empty() {
            self.open_group()?;
        }
        let schema = &self.schema;
        self.group.par_iter_mut().enumerate().with_max_len(1).try_for_each(|(index, writers)| {
            batches.iter().try_for_each(|batch| {
                let leaves = compute_leaves(schema.field(index), &batch.columns[index])?;
                writers.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))
            })
        })?;
        self.rows_in_group += rows;
        if self.rows_in_group >= GROUP_ROWS { self.close_group() } else { Ok(()) }
    }

    fn open_group(&mut self) -> Result<(), ParquetError> {
        let writers = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        self.group.resize_with(R::COLUMNS.len(), Vec::new);
        for (leaf, writer) in writers.into_iter().enumerate() {
            self.group[self.file.schema_descr().get_column_root_idx(leaf)].push(writer);
        }
        Ok(())
    }

    fn close_group(&mut self) -> Result<(), ParquetError> {
        if std::mem::take(&mut self.rows_in_group) == 0 {
            return Ok(());
        }
        let writers = std::mem::take(&mut self.group).into_par_iter().flatten_iter();
        let chunks = writers.map(ArrowColumnWriter::close).collect::<Result<Vec<_>, _>>()?;
        let mut group = self.file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close().map(drop)
    }
}

fn properties() -> WriterProperties {
    let version = KeyValue::new(VERSION_KEY.into(), FORMAT_VERSION.to_string());
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_key_value_metadata(Some(vec![version]));
    UNIQUE_COLUMNS.iter().fold(properties, |all, &name| all.set_column_dictionary_enabled(name.into(), false)).build()
}

fn unwritable(path: &Path, error: ParquetError) -> TableError {
    let cause = if let ParquetError::External(cause) = error { cause.to_string() } else { error.to_string() };
    TableError::Unwritable { path: path.into(), cause }
}
