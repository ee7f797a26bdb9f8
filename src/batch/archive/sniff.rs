//! Tells histories, broken ones included, from the other files of a folder.
//!
//! A file that looks like a history counts as one even if it cannot be read, so that it gets an `error` row and the
//! gate does not stay green without it. Only a file that is plainly something else is passed over.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use bytes::Bytes;

use super::stream::{decompress, plain_name, unopened};
use crate::batch::operations::{self, PARQUET_MAGIC};
use crate::check::format::table::{Columns, TableError, TableOptions};
use crate::check::format::{self, Format};
use crate::kernel::budget::Budget;
use crate::kernel::value::{Syntax, Values};

/// How much of a file is looked at.
const HEAD: usize = 64 << 10;

/// A log can go on for long before its first event, and the reader looks this far for one.
pub(super) const LOG_HEAD: u64 = 16 << 20;

/// Parquet names its columns at its end, so a stream of it is read whole, up to this size.
const LARGEST_PARQUET: u64 = 256 << 20;

/// Why a file is no history.
pub type Why = &'static str;

const EMPTY: Why = "it is empty";
const UNKNOWN_FORMAT: Why = "it is in no format of histories";
const OTHER_DOCUMENT: Why = "it is JSON or EDN with no operations in it";
const OTHER_COLUMNS: Why = "it is a table without the columns of a history; --columns maps other names";
const NO_VALUES: Why = "it is a table of operations with no values, such as one of latencies";

/// False for names that are never a history's, which spares opening the file.
pub(super) fn may_be_history(name: &str) -> bool {
    // The last few, from `jar` on, are zip files that never hold runs.
    const NEVER: [&str; 22] = [
        "html", "png", "svg", "jpg", "pdf", "md", "sql", "pcap", "toml", "yaml", "py", "star", "clj", "sh", "jar",
        "war", "whl", "npz", "docx", "xlsx", "pptx", "ods",
    ];
    !name.starts_with('.') && !is_result_table(name) && !NEVER.contains(&&*extension(name))
}

/// Whether a sweep writes a table of this name.
fn is_result_table(name: &str) -> bool {
    let stem = name.strip_suffix(".parquet");
    stem.is_some_and(|stem| matches!(stem, "verdicts" | "anomalies" | "keys" | "functions" | "sources" | "sweeps"))
}

/// Why the file at `path` is no history, not even a broken one. `columns` are what the user says about tables.
pub fn why_file_is_no_history(path: &Path, name: &str, columns: &Columns) -> Option<Why> {
    let mut file = File::open(path).ok()?;
    // Only the end of a large Parquet file need be read to rule it out.
    if extension(name) == "parquet" && !operations::has_columns_of_history(file.try_clone().ok()?, columns) {
        return Some(OTHER_COLUMNS);
    }
    file.rewind().ok()?;
    why_no_history(name, file, columns)
}

/// The same for `stored` bytes.
pub fn why_no_history(name: &str, stored: impl Read, columns: &Columns) -> Option<Why> {
    let read_head = || {
        let (mut text, mut head) = (decompress(BufReader::new(stored), u64::MAX)?, Vec::new());
        text.by_ref().take(HEAD as u64).read_to_end(&mut head)?;
        if head.starts_with(PARQUET_MAGIC) {
            text.take(LARGEST_PARQUET).read_to_end(&mut head)?;
        } else if format::detect(&plain_name(name), &head, columns).is_none() {
            text.take(LOG_HEAD).read_to_end(&mut head)?;
        }
        io::Result::Ok(head)
    };
    let mut head = read_head().ok()?;
    if head.starts_with(PARQUET_MAGIC) {
        return judge_parquet(Bytes::from(head), columns);
    }
    if unopened(&head).is_some() {
        return None;
    }
    let is_whole = head.len() < HEAD;
    if format::is_utf16(&head) {
        // The words that tell a format are ASCII.
        head.retain(|byte| (1..0x80).contains(byte));
    }
    judge_text(name, &head, is_whole, columns)
}

fn judge_parquet(file: Bytes, columns: &Columns) -> Option<Why> {
    if !operations::has_columns_of_history(file.clone(), columns) {
        return Some(OTHER_COLUMNS);
    }
    operations::lacks_values(file, columns).then_some(NO_VALUES)
}

fn judge_text(name: &str, head: &[u8], is_whole: bool, columns: &Columns) -> Option<Why> {
    let extension = extension(name);
    let is_named_as_events = matches!(&*extension, "edn" | "jsonl" | "ndjson");
    let is_named_as_table = matches!(&*extension, "csv" | "tsv" | "parquet");
    let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head);
    // A recorder that crashed at once leaves an empty file.
    if head.trim_ascii().is_empty() {
        return (!is_named_as_events && !is_named_as_table).then_some(EMPTY);
    }
    let has_field = |name: &str| {
        let spellings = [format!("\"{name}\""), format!(":{name} "), format!(":{name},"), format!(":{name}}}")];
        spellings.iter().any(|spelling| memchr::memmem::find(head, spelling.as_bytes()).is_some())
    };
    let has_events = || {
        has_field("histsweep") || (has_field("type") && has_field("invoke")) || (has_field("process") && has_field("f"))
    };
    let format = format::detect(&plain_name(name), head, columns);
    let has_operations = match format {
        Some(Format::Table) => return lacks_values(name, head, columns).then_some(NO_VALUES),
        Some(Format::JepsenEdn | Format::JepsenJson) => has_events(),
        // Kubernetes's manifests have a `kind` too, and summaries a count of `operations`.
        Some(Format::Lincheck) => has_field("tag") && has_field("start"),
        Some(Format::Historycheck) => has_field("call") || has_field("input"),
        Some(Format::TxnV1) => has_field("ops"),
        Some(_) => return None,
        None if extension == "parquet" => return None,
        None if is_named_as_table => return Some(OTHER_COLUMNS),
        None if is_named_as_events => has_events(),
        None => return Some(UNKNOWN_FORMAT),
    };
    let first_line = head.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let is_well_formed = || is_document(head) || is_document(first_line) || (!is_whole && !is_named_as_events);
    (!has_operations && is_well_formed()).then_some(OTHER_DOCUMENT)
}

fn is_document(text: &[u8]) -> bool {
    let mut values = Values::default();
    let parsed = [Syntax::Json, Syntax::Edn].map(|syntax| format::parse_value(text, syntax, &mut values));
    parsed.into_iter().flatten().any(|value| values.as_map(value).is_some() || values.as_items(value).is_some())
}

/// Whether the reader finds that the whole rows of `head` have no values.
fn lacks_values(name: &str, head: &[u8], columns: &Columns) -> bool {
    let mut rows = &head[..memchr::memrchr(b'\n', head).map_or(head.len(), |end| end + 1)];
    let options = TableOptions { columns, ..TableOptions::default() };
    let read = format::read_all(&mut rows, name, Some(Format::Table), options, &|| 1, &Budget::default());
    matches!(read, Err(TableError::NoValues(_)))
}

fn extension(name: &str) -> String {
    plain_name(name).rsplit_once('.').map_or("", |(_, extension)| extension).to_owned()
}
