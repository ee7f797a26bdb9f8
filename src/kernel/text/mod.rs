//! EDN and JSON text: the scanner that turns it into values, and the window that it looks through.

pub(crate) mod layout;
pub mod scan;
pub(crate) mod window;

use std::io;

use crate::kernel::budget::Exhausted;
use crate::kernel::value::{Syntax, Value, Values};
use crate::kernel::verdict::Malformed;
use scan::Scanner;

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
    #[error("line 1: not a history in any known format")]
    Unrecognised,
    /// The text breaks its format's rules.
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// A binary file breaks its format's rules. The text says where and how.
    #[error("{0}")]
    Damaged(String),
    /// The budget ran out.
    #[error(transparent)]
    Exhausted(#[from] Exhausted),
}

/// Parses one whole EDN or JSON value.
pub fn parse_value(text: &[u8], syntax: Syntax, values: &mut Values) -> Result<Value, Malformed> {
    fn parse<const JSON: bool>(text: &[u8], values: &mut Values) -> Result<Value, Malformed> {
        let mut scanner = Scanner::<JSON>::new(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text), 1, values);
        scanner.tagged = JSON;
        scanner.only_value().map_err(|stop| scanner.malformed(stop))
    }
    match syntax {
        Syntax::Edn => parse::<false>(text, values),
        Syntax::Json => parse::<true>(text, values),
    }
}
