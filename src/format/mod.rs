//! Readers and writers of histories.

mod detect;
mod historycheck;
mod jepsen;
mod lincheck;
mod plume;
mod record;
mod scan;
mod txn_v1;
mod window;

use std::io::{self, Read, Write};

use crate::budget::{Budget, Exhausted};
use crate::history::History;
use crate::names::named_enum;
use crate::value::{Syntax, Value, Values};
use crate::verdict::Malformed;
use scan::Scanner;
use window::Window;

pub use detect::detect;
pub use jepsen::write::{Style, write};
pub use scan::MAX_DEPTH;
pub use window::MAX_RECORD_BYTES;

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

/// Reads a history from uncompressed bytes. Without `format`, the file's `name` and first bytes tell it.
pub fn read(
    input: &mut dyn Read,
    name: &str,
    format: Option<Format>,
    budget: &Budget,
) -> Result<(History, Format), ReadError> {
    let mut window = Window::open(input, budget)?;
    let format = match format {
        Some(format) => format,
        None => loop {
            let guess = detect::guess(name, window.bytes());
            if guess.settled || window.finished() {
                break guess.format.ok_or(ReadError::Unrecognised)?;
            }
            window.extend(0)?;
        },
    };
    let history = match format {
        Format::JepsenEdn => jepsen::maps::read::<false>(&mut window)?,
        Format::JepsenJson => jepsen::maps::read::<true>(&mut window)?,
        Format::JepsenText => jepsen::lines::read(&mut window)?,
        Format::Lincheck => lincheck::read(&mut window)?,
        Format::Historycheck => historycheck::read(window.whole()?, budget)?,
        Format::TxnV1 => txn_v1::read(window.whole()?, budget)?,
        Format::Plume => plume::read(&mut window)?,
    };
    Ok((history, format))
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

/// Writes self-describing JSON Lines, from which [`read`] gets the same operations, order and source lines.
pub fn write_jsonl(history: &History, out: &mut dyn Write) -> io::Result<()> {
    write(history, Style { syntax: Syntax::Json, header: true, source_lines: true }, out)
}
