//! Readers and writers of histories.

mod plume;
mod txn_v1;

use std::io::{self, Read, Write};

use crate::budget::{Budget, Exhausted};
use crate::history::History;
use crate::names::named_enum;
use crate::value::{Syntax, Value, Values};
use crate::verdict::Malformed;

named_enum! {
    /// A file format.
    pub enum Format {
        JepsenEdn = "jepsen-edn",
        JepsenJson = "jepsen-json",
        JepsenText = "jepsen-text",
        Lincheck = "lincheck",
        Historycheck = "historycheck",
        TxnV1 = "txn-v1",
        Plume = "plume",
    }
}

/// Why a history could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The bytes could not be had.
    #[error("line {line}: {source}")]
    Io {
        /// How far reading had come.
        line: u32,
        /// What the source said.
        source: io::Error,
    },
    /// The first bytes are those of no known format.
    #[error("line 1: not a history in any known format; name one with --format")]
    Unrecognised,
    /// The text breaks its format's rules.
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// The budget ran out.
    #[error(transparent)]
    Exhausted(#[from] Exhausted),
}

/// The format of a file that begins with `start`, or `None` if it does not look like a history.
pub fn detect(_name: &str, _start: &[u8]) -> Option<Format> {
    None
}

/// Reads a history from uncompressed bytes. Without `format`, the file's `name` and first bytes tell it.
pub fn read(
    _input: &mut dyn Read,
    _name: &str,
    _format: Option<Format>,
    _budget: &Budget,
) -> Result<(History, Format), ReadError> {
    Err(ReadError::Unrecognised)
}

/// Parses one whole EDN or JSON value.
pub fn parse_value(_text: &[u8], _syntax: Syntax, _values: &mut Values) -> Result<Value, Malformed> {
    Ok(Value::NIL)
}

/// Writes self-describing JSON Lines, from which [`read`] gets the same operations, order and source lines.
pub fn write_jsonl(_history: &History, _out: &mut dyn Write) -> io::Result<()> {
    Ok(())
}
