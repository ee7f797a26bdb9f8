//! etcd's robustness reports.
//!
//! A report is a directory. It is read as one stream, in which each file follows a line that [`heading`] gives. The
//! client's folder becomes an operation's process, so that the process and the line together say where it stands.

mod json;

use std::collections::BTreeSet;

use super::ReadError;
use crate::kernel;
use crate::kernel::etcd::{Exchange, FIRST_REVISION, INCOMPLETE, encode};
use crate::kernel::history::{History, Op, Status};
use crate::kernel::text::window::Window;
use crate::kernel::value::Value;
use crate::kernel::verdict::Malformed;

/// The files of a client's folder that are read.
pub const CLIENT_FILES: [&str; 2] = ["operations.json", "watch.json"];

/// The file that says what the traffic was like. It must come first in the stream.
pub const TRAFFIC_FILE: &str = "traffic.json";

const HEADING: &str = "{\"EtcdReportFile\":";

/// The line that stands before the file at `path` within the report.
pub fn heading(path: &str) -> String {
    format!("{HEADING}{}}}\n", serde_json::Value::from(path))
}

/// Whether a folder of this name holds a client's files.
pub fn is_client_folder(name: &str) -> bool {
    name.strip_prefix("client-").is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Whether `start` is the beginning of a report, or of one of its files.
pub(super) fn recognises(start: &[u8]) -> bool {
    /// The first record has named its kind by here, however it is indented.
    const FIRST_FIELDS: usize = 400;
    if start.starts_with(HEADING.as_bytes()) {
        return true;
    }
    let first_field = start.trim_ascii_start().strip_prefix(b"{").unwrap_or_default().trim_ascii_start();
    if !first_field.starts_with(b"\"ClientId\"") && !first_field.starts_with(b"\"Request\"") {
        return false;
    }
    let first: Vec<u8> = start.iter().take(FIRST_FIELDS).copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let has = |text: &str| memchr::memmem::find(&first, text.as_bytes()).is_some();
    let is_operation = first.starts_with(b"{\"ClientId\":") && has("\"Input\":{\"Type\":") && has("\"LeaseGrant\":");
    let is_watch = first.starts_with(b"{\"Request\":{\"Key\":") && has("\"WithPrefix\":");
    is_operation || is_watch
}

/// Reads a report. Unless `is_named`, which says that the user chose the format, it must begin with a [`heading`].
pub(super) fn read(window: &mut Window, is_named: bool) -> Result<History, ReadError> {
    if !is_named && !window.bytes().starts_with(HEADING.as_bytes()) {
        let cause =
            "this is one file of an etcd report, and means nothing without the others; give the report's directory";
        return Err(Malformed::new(1, cause).into());
    }
    let mut report = Report::default();
    loop {
        let bytes = window.bytes();
        let (mut done, mut line) = (0, window.line);
        loop {
            let space = bytes[done..].len() - skip_space(&bytes[done..]).len();
            line += count_lines(&bytes[done..done + space]);
            done += space;
            let mut records = serde_json::Deserializer::from_slice(&bytes[done..]).into_iter();
            match records.next() {
                Some(Ok(record)) => report.add(record, &mut line)?,
                Some(Err(error)) if window.finished() || !error.is_eof() => {
                    return Err(report.damage(line, &error).into());
                }
                _ => break,
            }
            line += count_lines(&bytes[done..done + records.byte_offset()]);
            done += records.byte_offset();
        }
        if window.finished() {
            return Ok(report.finish());
        }
        window.consume(done, line);
        window.extend(report.history.bytes())?;
    }
}

/// Any of the files may begin with a byte order mark.
fn skip_space(bytes: &[u8]) -> &[u8] {
    let bytes = bytes.trim_ascii_start();
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start()
}

fn count_lines(bytes: &[u8]) -> u32 {
    memchr::memchr_iter(b'\n', bytes).count() as u32
}

#[derive(Default)]
struct Report {
    history: History,
    intervals: Vec<(i64, Option<i64>)>,
    /// The file that is being read, unless the stream has no headings.
    file: Option<String>,
    one_event_a_revision: bool,
    began_empty: bool,
    /// Go leaves `IsCreate` out where it is false. A report in which no event has it was written without the field.
    has_is_create: bool,
}

impl Report {
    fn add(&mut self, record: json::Record, line: &mut u32) -> Result<(), Malformed> {
        if let Some(file) = &record.etcd_report_file {
            // The heading's own line ends before the file's first.
            (self.file, *line) = (Some(file.to_string()), 0);
            return Ok(());
        }
        self.one_event_a_revision |= record.expect_unique_revision == Some(true);
        let added = match (&record.input, &record.request) {
            (Some(_), _) => self.add_operation(&record, *line),
            (None, Some(_)) => self.add_watch(&record, *line),
            _ if self.file.as_ref().is_none_or(|file| file == TRAFFIC_FILE) => Ok(()),
            _ => Err("a record needs an Input, or a Request if it is a watch".into()),
        };
        added.map_err(|cause| self.fault(*line, &cause))
    }

    fn add_operation(&mut self, record: &json::Record, line: u32) -> Result<(), String> {
        let (call, ret) = (record.call.unwrap_or(0), record.ret.unwrap_or(0));
        let Some(exchange) = record.exchange(&mut self.history.values)? else { return Ok(()) };
        if exchange.answer.is_some() && ret < call {
            return Err(format!("the operation returns at {ret}, before its call at {call}"));
        }
        self.began_empty |= exchange.revision_found() == Some(FIRST_REVISION);
        let Exchange { request, answer } = exchange;
        let process = self.process(record, "");
        let values = &mut self.history.values;
        let encode::Encoded { f, input } = encode::request(&request, values);
        let mut op = Op::invoked(process, f, input, 0, line);
        if let Some(answer) = answer {
            (op.status, op.output) = (Status::Ok, encode::answer(&answer, values));
        }
        self.push(op, call, (ret >= call).then_some(ret));
        Ok(())
    }

    fn add_watch(&mut self, record: &json::Record, line: u32) -> Result<(), String> {
        let times: BTreeSet<i64> = record.response_times().collect();
        let (Some(&first), Some(&last)) = (times.first(), times.last()) else { return Ok(()) };
        self.has_is_create |= record.has_is_create();
        let process = self.process(record, "/watch");
        let values = &mut self.history.values;
        let watch = record.watch(self.one_event_a_revision, values)?;
        let encode::Encoded { f, input } = encode::watch_request(&watch, values);
        let output = encode::responses(&watch.responses, values);
        self.push(Op { status: Status::Ok, output, ..Op::invoked(process, f, input, 0, line) }, first, Some(last));
        Ok(())
    }

    fn push(&mut self, op: Op, call: i64, ret: Option<i64>) {
        self.history.ops.push(Op { ret_line: if ret.is_some() { op.call_line } else { 0 }, ..op });
        self.intervals.push((call, ret));
    }

    fn process(&mut self, record: &json::Record, suffix: &str) -> Value {
        match self.file.as_ref().and_then(|file| file.split_once('/')) {
            Some((folder, _)) => self.history.values.text(&format!("{folder}{suffix}")),
            None => self.history.values.int(record.client_id.unwrap_or(0)),
        }
    }

    fn fault(&self, line: u32, cause: &str) -> Malformed {
        Malformed::new(line, self.file.as_ref().map_or(cause.to_owned(), |file| format!("in {file}, {cause}")))
    }

    /// The fault in a record that begins on `line`.
    fn damage(&self, line: u32, error: &serde_json::Error) -> Malformed {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        self.fault(line, &format!("the record that begins here is cut off or malformed: {cause:.200}"))
    }

    fn finish(self) -> History {
        let mut history = self.history;
        if self.has_is_create {
            let watch = history.values.text(encode::WATCH);
            for op in history.ops.iter_mut().filter(|op| op.f == watch) {
                op.input = encode::marking_creation(op.input, &mut history.values);
            }
        }
        history.times = history.place(&self.intervals);
        history.header.model = Some(kernel::etcd::etcd().name.into());
        history.header.initial = (!self.began_empty).then(|| history.values.text(INCOMPLETE));
        history.header.keys_split = true;
        history
    }
}
