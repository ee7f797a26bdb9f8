//! Tables of operations in Parquet. The `table` format gives their columns a meaning, as it does those of CSV.

mod cells;
mod read;
mod write;

pub use read::{has_columns_of_history, lacks_values, read, read_raw};
pub use write::write;

/// What a Parquet file begins with.
pub const PARQUET_MAGIC: &[u8] = b"PAR1";
