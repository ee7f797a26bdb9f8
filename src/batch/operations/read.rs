//! Reads the rows of a Parquet file.

use std::fmt::Display;
use std::io::{Read, Write};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Fields, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::errors::ParquetError;
use parquet::file::reader::ChunkReader;

use super::cells;
use crate::check::format::ReadError;
use crate::check::format::raw::{RowWriter, Sink};
use crate::check::format::table::{self, Clock, Column, Columns, Contents, Rows, TableError, TableOptions, Use};
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::value::{Syntax, Value, Values};
use crate::kernel::verdict::Malformed;

/// Enough to spread the cost of a batch, and few enough that its columns stay in the processor's cache.
const BATCH_ROWS: usize = 4096;

/// Opens the file, ignoring the Arrow schema that its writer may have stored. Each Parquet type is then read as just
/// one Arrow type, which leaves fewer cases to handle.
fn open<R: ChunkReader + 'static>(file: R) -> Result<ParquetRecordBatchReaderBuilder<R>, ParquetError> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)
}

fn names_of<R: ChunkReader>(file: &ParquetRecordBatchReaderBuilder<R>) -> Vec<String> {
    file.schema().fields().iter().map(|field| field.name().trim().to_owned()).collect()
}

/// Whether a Parquet file has the columns of a history. One that cannot be read counts, so that it is reported.
pub fn has_columns_of_history(file: impl ChunkReader + 'static, columns: &Columns) -> bool {
    open(file).map_or(true, |file| columns.suggest_history(&names_of(&file)))
}

/// Whether it is a table of operations with no values, which is no history.
pub fn lacks_values(file: Bytes, columns: &Columns) -> bool {
    let options = TableOptions { columns, ..TableOptions::default() };
    open(file.clone()).is_ok_and(|opened| !columns.include_values(&names_of(&opened)))
        && matches!(read(&mut &*file, options, &Budget::default()), Err(TableError::NoValues(_)))
}

/// A Parquet file in memory. Its index is at its end, and its source may be a pipe or a member of an archive.
struct Opened {
    file: ParquetRecordBatchReaderBuilder<Bytes>,
    names: Vec<String>,
    /// The types that its writer meant. Parquet has no type for a duration, so only these tell its unit.
    stated: Fields,
}

fn damaged(line: u32, error: impl Display) -> Malformed {
    Malformed::new(line, format!("the Parquet data cannot be read: {error}"))
}

impl Opened {
    fn new(stored: &mut dyn Read, budget: &Budget) -> Result<Opened, TableError> {
        let (mut bytes, most) = (Vec::new(), budget.limits().max_memory);
        stored.take(most).read_to_end(&mut bytes).map_err(|source| ReadError::Io { line: 1, source })?;
        if bytes.len() as u64 == most {
            return Err(Exhausted::Memory.into());
        }
        let file = open(Bytes::from(bytes)).map_err(|error| damaged(1, error))?;
        let stated =
            parquet_to_arrow_schema(file.parquet_schema(), file.metadata().file_metadata().key_value_metadata());
        let stated = stated.map_err(|error| damaged(1, error))?.fields;
        Ok(Opened { names: names_of(&file), stated, file })
    }

    /// Calls `visit` with each batch of the columns at `positions`, which ascend, and the number of its first row.
    fn each_batch(
        self,
        positions: &[usize],
        mut visit: impl FnMut(&RecordBatch, u32) -> Result<(), TableError>,
    ) -> Result<(), TableError> {
        let wanted = ProjectionMask::roots(self.file.parquet_schema(), positions.iter().copied());
        let batches = self.file.with_projection(wanted).with_batch_size(BATCH_ROWS).build();
        let mut line = 1;
        for batch in batches.map_err(|error| damaged(1, error))? {
            let batch = batch.map_err(|error| damaged(line, error))?;
            visit(&batch, line)?;
            line += batch.num_rows() as u32;
        }
        Ok(())
    }
}

/// Reads a table. Its lines are the numbers of its rows, from 1.
pub fn read(stored: &mut dyn Read, options: TableOptions, budget: &Budget) -> Result<Contents, TableError> {
    let opened = Opened::new(stored, budget)?;
    let mut rows = Rows::with_header(&opened.names, 1, options, budget)?;
    let is_converted = table::WRITTEN.iter().all(|column| opened.names.iter().any(|name| name == column.name));
    let mut sources = Vec::new();
    for (position, used) in rows.uses() {
        let schema = opened.file.parquet_schema().root_schema();
        let is_json =
            schema.get_fields()[position].get_basic_info().converted_type() == parquet::basic::ConvertedType::JSON;
        let unit = Unit::of(opened.stated[position].data_type());
        sources.push(Source { position, used, unit, holds_json: is_json || is_converted });
    }
    let mut positions: Vec<usize> = sources.iter().map(|source| source.position).collect();
    positions.sort_unstable();
    opened.each_batch(&positions, |batch, first_line| {
        let array_of = |source: &Source| &**batch.column(positions.partition_point(|&it| it < source.position));
        let columns: Vec<(Source, Typed)> =
            sources.iter().map(|&source| (source, Typed::of(array_of(&source)))).collect();
        for row in 0..batch.num_rows() {
            rows.begin_row(first_line + row as u32);
            for (source, array) in &columns {
                source.pass_cell(array, row, &mut rows)?;
            }
            rows.end_row()?;
        }
        Ok(())
    })?;
    rows.finish()
}

/// Hands the rows to `sink` as records for an adapter. Timestamps and durations are nanoseconds.
pub fn read_raw(stored: &mut dyn Read, budget: &Budget, sink: Sink) -> Result<(), TableError> {
    let opened = Opened::new(stored, budget)?;
    let units: Vec<Unit> = opened.stated.iter().map(|field| Unit::of(field.data_type())).collect();
    let mut writer = RowWriter::new(&opened.names, sink);
    opened.each_batch(&(0..units.len()).collect::<Vec<_>>(), |batch, first_line| {
        let columns: Vec<Typed> = batch.columns().iter().map(|array| Typed::of(array)).collect();
        let mut values = Values::default();
        for row in 0..batch.num_rows() {
            writer.row(first_line + row as u32, |position, out| {
                let written = match &columns[position] {
                    column if column.is_empty_at(row) => write!(out, "null"),
                    Typed::Integers(array) => {
                        write!(out, "{}", i128::from(array.value(row)) * i128::from(units[position].nanoseconds))
                    }
                    column => {
                        let value = column.value(row, &mut values)?;
                        write!(out, "{}", values.print(value, Syntax::Json))
                    }
                };
                written.map_err(|error| error.to_string())
            })?;
        }
        Ok(())
    })?;
    writer.flush()
}

/// What the integers of a column of times count.
#[derive(Clone, Copy)]
struct Unit {
    clock: Clock,
    nanoseconds: i64,
}

impl Unit {
    fn of(stated: &DataType) -> Unit {
        let (clock, unit) = match stated {
            DataType::Timestamp(unit, Some(_)) => (Clock::Timestamp, unit),
            DataType::Timestamp(unit, None) => (Clock::TimestampWithoutZone, unit),
            DataType::Duration(unit) | DataType::Time32(unit) | DataType::Time64(unit) => (Clock::Duration, unit),
            _ => (Clock::Number, &TimeUnit::Nanosecond),
        };
        Unit { clock, nanoseconds: cells::nanoseconds_in(*unit) }
    }
}

/// A column that is decoded: either read as a field of the operation, or only watched to see that it does not vary.
#[derive(Clone, Copy)]
struct Source {
    position: usize,
    used: Use,
    unit: Unit,
    /// Whether its strings are spelled as the cells of CSV are: its type is JSON, or `convert` wrote it.
    holds_json: bool,
}

/// One batch of a column. The usual types are told apart once for the batch, and not for each cell.
enum Typed<'a> {
    Integers(&'a Int64Array),
    Floats(&'a Float64Array),
    Strings(&'a StringArray),
    Booleans(&'a BooleanArray),
    Other(&'a dyn Array),
}

impl<'a> Typed<'a> {
    fn of(array: &'a dyn Array) -> Typed<'a> {
        match array.data_type() {
            DataType::Int64 => Typed::Integers(array.as_primitive::<Int64Type>()),
            DataType::Float64 => Typed::Floats(array.as_primitive::<Float64Type>()),
            DataType::Utf8 => Typed::Strings(array.as_string()),
            DataType::Boolean => Typed::Booleans(array.as_boolean()),
            _ => Typed::Other(array),
        }
    }

    #[inline]
    fn is_empty_at(&self, row: usize) -> bool {
        match self {
            Typed::Integers(array) => array.is_null(row),
            Typed::Floats(array) => array.is_null(row) || array.value(row).is_nan(),
            Typed::Strings(array) => array.is_null(row),
            Typed::Booleans(array) => array.is_null(row),
            Typed::Other(array) => array.is_null(row) || array.data_type().is_null(),
        }
    }

    #[inline]
    fn value(&self, row: usize, values: &mut Values) -> Result<Value, String> {
        match self {
            Typed::Integers(array) => Ok(values.int(array.value(row))),
            Typed::Floats(array) => table::double_value(array.value(row), values),
            Typed::Strings(array) => Ok(values.text(array.value(row))),
            Typed::Booleans(array) => Ok(Value::boolean(array.value(row))),
            Typed::Other(array) => cells::value(*array, row, values),
        }
    }
}

impl Source {
    /// Gives `rows` this column's cell of `row`.
    #[inline]
    fn pass_cell(&self, array: &Typed, row: usize, rows: &mut Rows) -> Result<(), Malformed> {
        match (self.used, array) {
            (Use::Skip, _) => {}
            (Use::Read(column), _) if array.is_empty_at(row) => rows.set(column, Value::NIL),
            (Use::Read(column), Typed::Strings(strings)) if self.holds_json => {
                rows.set_text(column, strings.value(row).as_bytes(), false)?;
            }
            (Use::Read(column), Typed::Strings(strings)) => rows.set_string(column, strings.value(row))?,
            (Use::Read(column), _) if column.is_time() => self.pass_time(column, array, row, rows)?,
            (Use::Read(column), _) => {
                let value = array.value(row, rows.values()).map_err(|cause| rows.bad_cell(column, &cause))?;
                rows.set(column, value);
            }
            (Use::Watch(_), _) if array.is_empty_at(row) => {}
            (Use::Watch(number), Typed::Integers(array)) => rows.watch(number, &array.value(row).to_le_bytes()),
            (Use::Watch(number), Typed::Floats(array)) => rows.watch(number, &array.value(row).to_le_bytes()),
            (Use::Watch(number), Typed::Strings(array)) => rows.watch(number, array.value(row).as_bytes()),
            (Use::Watch(number), Typed::Booleans(array)) => rows.watch(number, &[array.value(row).into()]),
            (Use::Watch(number), Typed::Other(array)) => {
                let spelling = cells::spelling(*array, row, rows.values());
                rows.watch(number, spelling.as_bytes());
            }
        }
        Ok(())
    }

    #[inline]
    fn pass_time(&self, column: Column, array: &Typed, row: usize, rows: &mut Rows) -> Result<(), Malformed> {
        let (count, nanoseconds) = match *array {
            Typed::Integers(array) => (array.value(row), self.unit.nanoseconds),
            Typed::Floats(array) => return rows.set_time_float(column, array.value(row)),
            Typed::Other(array) if let Some(count) = cells::integer(array, row) => count,
            Typed::Other(array) if *array.data_type() == DataType::Float32 => {
                let cause = "times are 32-bit floats, which keep only seven digits, so the order of operations is not \
                             known; record them as 64-bit integers";
                return Err(rows.bad_cell(column, cause));
            }
            _ => {
                let value = array.value(row, rows.values()).map_err(|cause| rows.bad_cell(column, &cause))?;
                let text = rows.values().label(value);
                return rows.set_time_text(column, text.as_bytes());
            }
        };
        // The greatest integer means that the operation never returned, in any unit.
        let time = if count == i64::MAX { Some(count) } else { count.checked_mul(nanoseconds) };
        let time = time.ok_or_else(|| rows.bad_cell(column, "the time does not fit 64 bits as nanoseconds"))?;
        rows.set_time(column, time, self.unit.clock)
    }
}
