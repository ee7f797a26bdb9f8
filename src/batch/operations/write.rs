//! Writes a history as a Parquet file.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;

use crate::check::format::table::{self, Cell, CellKind};
use crate::kernel::history::{History, Op};

/// The rows that are held as cells at one time while writing.
const BATCH_ROWS: usize = 8192;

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
