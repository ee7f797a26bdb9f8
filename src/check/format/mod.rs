//! Readers and writers of histories.

pub(crate) mod defaults;
mod detect;
pub mod etcd;
mod historycheck;
mod intervals;
pub mod jepsen_binary;
mod jepsen_text;
pub mod json_log;
mod lincheck;
mod parallel;
mod plume;
pub mod raw;
mod record;
pub mod table;
pub(crate) mod tuples;
mod txn_v1;

use std::io::Read;

use crate::kernel::budget::Budget;
use crate::kernel::history::History;
use crate::kernel::names::named_enum;
use crate::kernel::text::window::Window;
use crate::kernel::verdict::{Malformed, Remedy};

pub use crate::kernel::events::write::{Style, write, write_jsonl};
pub use crate::kernel::text::{ReadError, parse_value};
pub use detect::{detect, is_utf16};
use table::{Contents, TableError, TableOptions};

named_enum! {
    /// A file format.
    pub enum Format {
        JepsenEdn = "jepsen-edn" | "edn",
        JepsenJson = "jepsen-json" | "json",
        JepsenText = "jepsen-text",
        JepsenBinary = "jepsen-binary",
        Lincheck = "lincheck",
        Historycheck = "historycheck",
        TxnV1 = "txn-v1",
        Plume = "plume",
        Table = "table",
        Etcd = "etcd",
    }
}

/// Reads a history from uncompressed bytes. Without `format`, the file's `name` and first bytes tell it.
pub fn read(
    input: &mut dyn Read,
    name: &str,
    format: Option<Format>,
    budget: &Budget,
) -> Result<(History, Format), ReadError> {
    read_with(input, name, format, TableOptions::default(), &rayon::current_num_threads, budget)
}

/// As [`read`], with a say in how a table is read and how many threads a large file may take.
pub fn read_with(
    input: &mut dyn Read,
    name: &str,
    format: Option<Format>,
    table: TableOptions,
    threads: &dyn Fn() -> usize,
    budget: &Budget,
) -> Result<(History, Format), ReadError> {
    let read = read_all(input, name, format, table, threads, budget);
    match read.map_err(|error| error.in_words(Remedy::in_plain_words))? {
        (Contents::One(history), format) => Ok((history, format)),
        (Contents::Many(divided), _) => {
            let cause = format!("the table holds {} histories, and one is wanted here", divided.names().len());
            Err(Malformed::new(1, cause).into())
        }
    }
}

/// As [`read_with`], but a table may hold many histories.
pub fn read_all(
    input: &mut dyn Read,
    name: &str,
    format: Option<Format>,
    table: TableOptions,
    threads: &dyn Fn() -> usize,
    budget: &Budget,
) -> Result<(Contents, Format), TableError> {
    let mut window = open_text(input, budget)?;
    let is_named = format.is_some();
    let format = match format {
        Some(format) => format,
        None => loop {
            let guess = detect::guess(name, window.bytes(), table.columns);
            if guess.settled || window.finished() {
                // The reader of tables says which column is missing.
                let is_meant_as_table = !table.columns.is_empty() || name.ends_with(".csv") || name.ends_with(".tsv");
                break guess.format.or(is_meant_as_table.then_some(Format::Table)).ok_or(ReadError::Unrecognised)?;
            }
            window.extend(0)?;
        },
    };
    let history = match format {
        Format::JepsenEdn => parallel::read::<false>(&mut window, threads)?,
        Format::JepsenJson => parallel::read::<true>(&mut window, threads)?,
        Format::JepsenText => jepsen_text::read(&mut window)?,
        Format::JepsenBinary => jepsen_binary::read(window.whole()?, budget)?,
        Format::Lincheck => lincheck::read(&mut window)?,
        Format::Historycheck => historycheck::read(window.whole()?, budget)?,
        Format::TxnV1 => txn_v1::read(window.whole()?, budget)?,
        Format::Plume => plume::read(&mut window)?,
        Format::Table => return Ok((table::read(&mut window, table, budget)?, format)),
        Format::Etcd => etcd::read(&mut window, is_named)?,
    };
    Ok((Contents::One(history), format))
}

fn open_text<'a>(input: &'a mut dyn Read, budget: &'a Budget) -> Result<Window<'a>, ReadError> {
    let window = Window::open(input, budget)?;
    if is_utf16(window.bytes()) {
        return Err(Malformed::new(1, "the file is UTF-16; save it as UTF-8").into());
    }
    Ok(window)
}
