//! `jepsen.log` as Jepsen writes it with `--logging-json`: one JSON object for each message, in Logstash's layout.
//!
//! Each record is turned into the line that Jepsen would otherwise have written, so the rest of the program knows only
//! one kind of log.

use std::borrow::Cow;

use serde::Deserialize;

#[derive(Deserialize)]
struct Record<'a> {
    #[serde(rename = "@timestamp", borrow)]
    timestamp: Cow<'a, str>,
    #[serde(default, borrow)]
    level: Cow<'a, str>,
    #[serde(default, borrow)]
    thread_name: Cow<'a, str>,
    #[serde(borrow)]
    logger_name: Cow<'a, str>,
    #[serde(borrow)]
    message: Cow<'a, str>,
}

/// Whether `text` begins with a record of such a log. A history in JSON may have a field `@timestamp` too.
pub fn begins(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    let first_line = &text[..memchr::memchr(b'\n', text).unwrap_or(text.len())];
    let has = |field: &[u8]| memchr::memmem::find(first_line, field).is_some();
    let start = first_line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(first_line);
    // The first record may be longer than what has been read, and then its logger is yet to come.
    start.starts_with(b"{\"@timestamp\"") && has(b"\"message\"") && (has(b"\"logger_name\"") || first_line == text)
}

/// The plain form of one record: `2026-01-01 00:00:00.000{GMT}\tINFO\t[main] jepsen.core: message`. It has several lines
/// if the message has. `None` unless `line` is a whole record.
pub fn plain_message(line: &[u8]) -> Option<String> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let Record { timestamp, level, thread_name, logger_name, message } = serde_json::from_slice(line).ok()?;
    // The plain form has the local time, with no zone.
    let local_time = timestamp.get(.."2026-01-01T00:00:00.000".len()).unwrap_or(&timestamp).replacen('T', " ", 1);
    Some(format!("{local_time}{{GMT}}\t{level}\t[{thread_name}] {logger_name}: {message}"))
}

/// The beginning of a log in its plain form, whichever form it has. A record that is cut off is left out.
pub fn plain_log(text: &[u8]) -> Cow<'_, [u8]> {
    if !begins(text) {
        return text.into();
    }
    let mut plain = Vec::new();
    for message in text.split(|byte| b"\r\n".contains(byte)).filter_map(plain_message) {
        plain.extend_from_slice(message.as_bytes());
        plain.push(b'\n');
    }
    plain.into()
}
