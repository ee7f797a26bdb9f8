//! Tables of operations in Parquet. The `table` format gives the cells their meaning, as it does those of CSV.

use std::fmt::{Display, Write as _};
use std::io::{self, Read, Write};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowPrimitiveType, Decimal128Type, DecimalType, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType, UInt8Type, UInt16Type,
    UInt32Type, UInt64Type,
};
use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::ChunkReader;

use crate::check::format::ReadError;
use crate::check::format::table::{self, Cell, CellKind, TableOptions, TextRows};
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{History, Op};
use crate::kernel::verdict::Malformed;

/// What a Parquet file begins with.
pub const PARQUET_MAGIC: &[u8] = b"PAR1";

/// The rows that are held as cells at one time while writing.
const BATCH_ROWS: usize = 8192;

/// Without the writer's own schema, each of Parquet's types is read as just one of Arrow's.
fn open<R: ChunkReader + 'static>(file: R) -> Result<ParquetRecordBatchReaderBuilder<R>, ParquetError> {
    ParquetRecordBatchReaderBuilder::try_new_with_options(
        file,
        ArrowReaderOptions::new().with_skip_arrow_metadata(true),
    )
}

fn names_of<R: ChunkReader>(file: &ParquetRecordBatchReaderBuilder<R>) -> Vec<String> {
    file.schema().fields().iter().map(|field| field.name().clone()).collect()
}

/// Whether a Parquet file has the columns of a history. One that cannot be read counts, so that it is reported.
pub fn is_history(file: impl ChunkReader + 'static) -> bool {
    open(file).map_or(true, |file| table::names_suggest_history(&names_of(&file)))
}

/// Reads a history. Its lines are the numbers of its rows, from 1.
pub fn read(stored: &mut dyn Read, options: TableOptions, budget: &Budget) -> Result<History, ReadError> {
    // The index is at the end of the file, and the source may be a pipe or a member of an archive.
    let (mut bytes, most) = (Vec::new(), budget.limits().max_memory);
    stored.take(most).read_to_end(&mut bytes).map_err(|source| ReadError::Io { line: 1, source })?;
    if bytes.len() as u64 == most {
        return Err(Exhausted::Memory.into());
    }
    let damaged = |line, error: &dyn Display| Malformed::new(line, format!("the Parquet data cannot be read: {error}"));
    let file = open(Bytes::from(bytes)).map_err(|error| damaged(1, &error))?;
    let names = names_of(&file);
    let mut rows = TextRows::new(&names, 1, options, budget)?;
    let mut positions: Vec<usize> = rows.positions().collect();
    positions.sort_unstable();
    let wanted = ProjectionMask::roots(file.parquet_schema(), positions.iter().copied());
    let (mut cells, mut line) = (vec![String::new(); names.len()], 1);
    for batch in file.with_projection(wanted).build().map_err(|error| damaged(1, &error))? {
        let batch = batch.map_err(|error| damaged(line, &error))?;
        for row in 0..batch.num_rows() {
            for (column, &position) in batch.columns().iter().zip(&positions) {
                cells[position].clear();
                spell_cell(column, row, &mut cells[position])
                    .map_err(|cause| Malformed::new(line, format!("the column {:?} {cause}", names[position])))?;
            }
            rows.add(line, |position| cells[position].as_bytes())?;
            line += 1;
        }
    }
    rows.finish()
}

/// Spells a cell as CSV would hold it. An error completes a sentence about its column.
fn spell_cell(column: &dyn Array, row: usize, out: &mut String) -> Result<(), String> {
    match column.as_string_opt::<i32>() {
        Some(strings) if strings.is_valid(row) => out.push_str(strings.value(row)),
        _ => spell_json(column, row, out)?,
    }
    Ok(())
}

fn spell_json(array: &dyn Array, row: usize, out: &mut String) -> Result<(), String> {
    fn number<T: ArrowPrimitiveType>(array: &dyn Array, row: usize, out: &mut String) {
        write!(out, "{:?}", array.as_primitive::<T>().value(row)).expect("a string takes any text");
    }
    fn quoted(text: &str, out: &mut String) {
        out.push_str(&serde_json::Value::from(text).to_string());
    }
    let nanoseconds = |count: i64, each: i128| (i128::from(count) * each).to_string();
    match array.data_type() {
        kind if array.is_null(row) || kind.is_null() => out.push_str("null"),
        DataType::Boolean => out.push_str(if array.as_boolean().value(row) { "true" } else { "false" }),
        DataType::Int8 => number::<Int8Type>(array, row, out),
        DataType::Int16 => number::<Int16Type>(array, row, out),
        DataType::Int32 => number::<Int32Type>(array, row, out),
        DataType::Int64 => number::<Int64Type>(array, row, out),
        DataType::UInt8 => number::<UInt8Type>(array, row, out),
        DataType::UInt16 => number::<UInt16Type>(array, row, out),
        DataType::UInt32 => number::<UInt32Type>(array, row, out),
        DataType::UInt64 => number::<UInt64Type>(array, row, out),
        DataType::Float32 => number::<Float32Type>(array, row, out),
        DataType::Float64 => number::<Float64Type>(array, row, out),
        &DataType::Decimal128(precision, scale) => {
            let digits = array.as_primitive::<Decimal128Type>().value(row);
            out.push_str(&Decimal128Type::format_decimal(digits, precision, scale));
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => number::<TimestampNanosecondType>(array, row, out),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            out.push_str(&nanoseconds(array.as_primitive::<TimestampMicrosecondType>().value(row), 1000));
        }
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            out.push_str(&nanoseconds(array.as_primitive::<TimestampMillisecondType>().value(row), 1_000_000));
        }
        DataType::Utf8 => quoted(array.as_string::<i32>().value(row), out),
        DataType::Binary => quoted(&array.as_binary::<i32>().value(row).escape_ascii().to_string(), out),
        DataType::FixedSizeBinary(_) => {
            quoted(&array.as_fixed_size_binary().value(row).escape_ascii().to_string(), out)
        }
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            out.push('[');
            for item in 0..items.len() {
                out.push_str(if item == 0 { "" } else { "," });
                spell_json(&items, item, out)?;
            }
            out.push(']');
        }
        DataType::Struct(fields) => {
            out.push('{');
            for (nth, field) in fields.iter().enumerate() {
                out.push_str(if nth == 0 { "" } else { "," });
                quoted(field.name(), out);
                out.push(':');
                spell_json(array.as_struct().column(nth), row, out)?;
            }
            out.push('}');
        }
        other => return Err(format!("has the type {other}, which is not read; cast it to text or JSON")),
    }
    Ok(())
}

/// Writes the operations of `history`, one a row.
pub fn write(history: &History, out: &mut dyn Write) -> io::Result<()> {
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default())).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch(history, &[]).schema(), Some(properties))?;
    for ops in history.ops.chunks(BATCH_ROWS) {
        writer.write(&batch(history, ops))?;
    }
    out.write_all(&writer.into_inner()?)
}

fn batch(history: &History, ops: &[Op]) -> RecordBatch {
    let rows: Vec<_> = ops.iter().map(|op| table::written_row(history, op)).collect();
    let mut columns = Vec::new();
    for (position, column) in table::WRITTEN.iter().enumerate() {
        let cells = rows.iter().map(|row| &row[position]);
        let array: ArrayRef = match column.kind {
            CellKind::Integer => Arc::new(Int64Array::from_iter(cells.map(Cell::integer))),
            CellKind::Text => Arc::new(StringArray::from_iter(cells.map(Cell::text))),
            CellKind::Flag => Arc::new(BooleanArray::from_iter(cells.map(|cell| Some(*cell == Cell::Flag(true))))),
        };
        columns.push((column.name, array, true));
    }
    RecordBatch::try_from_iter_with_nullable(columns).expect("the columns have one length")
}
