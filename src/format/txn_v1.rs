//! The `txn-v1` format.

use super::ReadError;
use crate::budget::Budget;
use crate::history::History;

/// Reads a whole file, whose byte order mark is gone already.
pub(super) fn read(_text: &[u8], _budget: &Budget) -> Result<History, ReadError> {
    Err(ReadError::Unrecognised)
}
