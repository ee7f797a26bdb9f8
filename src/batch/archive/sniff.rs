//! Tells histories, broken ones included, from the other files of a plain folder.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use bytes::Bytes;

use super::stream::{decompress, plain_name, unopened};
use crate::batch::operations::{self, PARQUET_MAGIC};
use crate::check::format::{self, Format};
use crate::kernel::value::{Syntax, Values};

/// How much of a file is looked at.
const HEAD: u64 = 64 << 10;

/// A log can go on for long before its first event, and the reader looks this far for one.
pub(super) const LOG_HEAD: u64 = 16 << 20;

/// Parquet names its columns at its end, so a stream of it is read whole, up to this size.
const LARGEST_PARQUET: u64 = 256 << 20;

/// False for names that are never a history's, which spares opening the file.
pub(super) fn may_be_history(name: &str) -> bool {
    // The last few are zip files of other things than runs.
    const NEVER: [&str; 21] = [
        "html", "png", "svg", "jpg", "pdf", "md", "sql", "pcap", "toml", "yaml", "py", "clj", "sh", "jar", "war",
        "whl", "npz", "docx", "xlsx", "pptx", "ods",
    ];
    !name.starts_with('.') && !is_result_table(name) && !NEVER.contains(&&*extension(name))
}

/// Whether a sweep writes a table of this name.
fn is_result_table(name: &str) -> bool {
    let stem = name.strip_suffix(".parquet");
    stem.is_some_and(|stem| matches!(stem, "verdicts" | "anomalies" | "keys" | "sources" | "sweeps"))
}

/// Whether the file at `path` is a history, whole or broken.
pub fn is_history_file(path: &Path, name: &str) -> bool {
    match File::open(path) {
        Ok(file) if plain_name(name) == name && extension(name) == "parquet" => {
            operations::has_columns_of_history(file)
        }
        Ok(file) => is_history(name, file),
        Err(_) => true,
    }
}

/// Whether `stored` is a history, whole or broken. What cannot be read counts as one, so that it is reported.
pub(super) fn is_history(name: &str, stored: impl Read) -> bool {
    let read_head = || {
        let (mut text, mut head) = (decompress(BufReader::new(stored), u64::MAX)?, Vec::new());
        text.by_ref().take(HEAD).read_to_end(&mut head)?;
        if head.starts_with(PARQUET_MAGIC) {
            text.take(LARGEST_PARQUET).read_to_end(&mut head)?;
        } else if format::detect(&plain_name(name), &head).is_none() {
            text.take(LOG_HEAD).read_to_end(&mut head)?;
        }
        io::Result::Ok(head)
    };
    match read_head() {
        Ok(whole) if whole.starts_with(PARQUET_MAGIC) => operations::has_columns_of_history(Bytes::from(whole)),
        Ok(head) => unopened(&head).is_some() || begins_as_history(name, &head),
        Err(_) => true,
    }
}

fn begins_as_history(name: &str, head: &[u8]) -> bool {
    let named_as_one = matches!(&*extension(name), "edn" | "jsonl" | "ndjson");
    if head.trim_ascii().is_empty() {
        return named_as_one;
    }
    let mentions = |word: &[u8]| memchr::memmem::find(head, word).is_some();
    let first_line = head.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let is_document = |text: &[u8]| {
        let mut values = Values::default();
        let parsed = [Syntax::Json, Syntax::Edn].map(|syntax| format::parse_value(text, syntax, &mut values));
        parsed.into_iter().flatten().any(|value| values.as_map(value).is_some() || values.as_items(value).is_some())
    };
    // A package.json has a "type" too, but is well formed and holds no event.
    let other_document =
        || !mentions(b"invoke") && !mentions(b"process") && (is_document(head) || is_document(first_line));
    match format::detect(&plain_name(name), head) {
        Some(Format::JepsenEdn | Format::JepsenJson) => named_as_one || !other_document(),
        Some(_) => true,
        None => named_as_one && !other_document(),
    }
}

fn extension(name: &str) -> String {
    plain_name(name).rsplit_once('.').map_or("", |(_, extension)| extension).to_owned()
}
