//! Writes a history as one map a line.

use std::fmt::Display;
use std::io::{self, Write};

use foldhash::HashMap;

use super::{NEMESIS, UNNUMBERED_HEADER, header};
use crate::kernel::history::{History, Op, Status};
use crate::kernel::value::{Syntax, Value};

/// How to write a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    /// EDN or JSON Lines.
    pub syntax: Syntax,
    /// Begin with a header that names the model, level and initial state. A history that Jepsen's fields cannot
    /// express gets one in any case.
    pub header: bool,
    /// Give each event the line it had in the source. Only files with a header can.
    pub source_lines: bool,
}

/// What is written beside the operations. No verdict depends on it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Annotations<'a> {
    /// Each event's time by position. A counterexample takes them from the history that it came from.
    pub times: &'a [i64],
    /// What to write for each value of a `node` field. Nodes that it lacks are left out.
    pub node_names: Option<&'a HashMap<Value, String>>,
    /// Let an event's place in the file stand for its `index` and, where it can, for its `source_line`. Those two
    /// counters would be a quarter of the compressed file.
    pub is_terse: bool,
}

/// The most blank lines that bring an event to the line that it had in the source.
const MOST_BLANK_LINES: u32 = 1000;

#[derive(Clone, Copy)]
enum Entry {
    Call(u32),
    Return(u32),
    Fault(u32),
}

/// Writes `history` in `style`. Events keep their order; extra fields and faults' values are left out.
pub fn write(history: &History, style: Style, out: &mut dyn Write) -> io::Result<()> {
    write_annotated(history, style, Annotations { times: &history.times, ..Annotations::default() }, out)
}

fn write_annotated(history: &History, style: Style, annotations: Annotations, out: &mut dyn Write) -> io::Result<()> {
    let overlaps = overlaps(history);
    let mut writer = Writer { history, style, annotations, text: Vec::new(), fields: 0, line: 1, overlaps };
    if style.header || writer.overlaps.contains(&true) || history.ops.iter().any(|op| op.untimed) {
        for (name, value) in header::fields(&history.header, &history.values, style.syntax) {
            writer.field(name, value)?;
        }
        if annotations.is_terse {
            writer.field(UNNUMBERED_HEADER, true)?;
        }
        writer.close();
    }
    let mut entries = Vec::with_capacity(history.ops.len() * 2);
    for (id, op) in history.numbered() {
        entries.push((op.call, Entry::Call(id)));
        if op.ret != Op::NEVER {
            entries.push((op.ret, Entry::Return(id)));
        }
    }
    entries.extend(history.faults.iter().zip(0..).map(|(fault, id)| (fault.position, Entry::Fault(id))));
    entries.sort_by_key(|&(position, _)| position);
    for (index, (position, entry)) in entries.into_iter().enumerate() {
        writer.entry(entry, index, position)?;
        if writer.text.len() > 1 << 16 {
            out.write_all(&writer.text)?;
            writer.text.clear();
        }
    }
    out.write_all(&writer.text)
}

/// For each operation, whether its process alone would not pair its events: it is busy, or has the nemesis's name.
fn overlaps(history: &History) -> Vec<bool> {
    let mut busy_until: HashMap<Value, u32> = HashMap::default();
    let overlaps = |op: &Op| {
        let until = busy_until.entry(op.process).or_default();
        let overlaps = *until > op.call || history.values.as_text(op.process) == Some(NEMESIS);
        if !overlaps {
            *until = op.ret;
        }
        overlaps
    };
    history.ops.iter().map(overlaps).collect()
}

struct Writer<'a> {
    history: &'a History,
    style: Style,
    annotations: Annotations<'a>,
    text: Vec<u8>,
    /// Fields written of the open map.
    fields: usize,
    /// The line that the next event will stand on, not counting the header.
    line: u32,
    overlaps: Vec<bool>,
}

impl Writer<'_> {
    fn put(&mut self, edn: &str, json: &str) {
        self.text.extend_from_slice(if self.style.syntax == Syntax::Edn { edn } else { json }.as_bytes());
    }

    fn name(&mut self, name: &str) {
        self.put(":", "\"");
        self.text.extend_from_slice(name.as_bytes());
        self.put("", "\"");
    }

    fn key(&mut self, name: &str) {
        if self.fields == 0 {
            self.put("{", "{")
        } else {
            self.put(", ", ",")
        }
        self.fields += 1;
        self.name(name);
        self.put(" ", ":");
    }

    fn field(&mut self, name: &str, value: impl Display) -> io::Result<()> {
        self.key(name);
        write!(self.text, "{value}")
    }

    fn value(&mut self, value: Value) -> io::Result<()> {
        write!(self.text, "{}", self.history.values.print(value, self.style.syntax))
    }

    fn value_field(&mut self, name: &str, value: Value) -> io::Result<()> {
        self.key(name);
        self.value(value)
    }

    /// Jepsen's tools expect functions as keywords.
    fn function(&mut self, f: Value) -> io::Result<()> {
        let plain = |name: &&str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_?!".contains(&byte))
        };
        match self.history.values.as_text(f).filter(plain) {
            Some(name) => {
                self.key("f");
                self.name(name);
                Ok(())
            }
            None if f == Value::ABSENT => Ok(()),
            None => self.value_field("f", f),
        }
    }

    fn close(&mut self) {
        self.text.extend_from_slice(b"}\n");
        self.fields = 0;
    }

    fn source_line(&self, entry: Entry) -> u32 {
        match entry {
            Entry::Call(id) => self.history.op(id).call_line,
            Entry::Return(id) => self.history.op(id).ret_line,
            Entry::Fault(id) => self.history.faults[id as usize].line,
        }
    }

    fn entry(&mut self, entry: Entry, index: usize, position: u32) -> io::Result<()> {
        let (source_line, is_terse) = (self.source_line(entry), self.annotations.is_terse);
        if is_terse && source_line.checked_sub(self.line).is_some_and(|gap| gap <= MOST_BLANK_LINES) {
            self.text.resize(self.text.len() + (source_line - self.line) as usize, b'\n');
            self.line = source_line;
        }
        // One index is enough to say that the file's order is that of the events.
        let is_order_known = !self.history.gaps.times_contradict_positions;
        if is_order_known && (!is_terse || index == 0) {
            self.field("index", itoa::Buffer::new().format(index))?;
        }
        if let Some(time) = self.annotations.times.get(position as usize) {
            self.field("time", itoa::Buffer::new().format(*time))?;
        }
        self.key("type");
        match entry {
            Entry::Call(id) => self.event(id, true)?,
            Entry::Return(id) => self.event(id, false)?,
            Entry::Fault(id) => {
                let fault = self.history.faults[id as usize];
                self.name("info");
                self.key("process");
                self.name(NEMESIS);
                self.function(fault.f)?;
            }
        }
        if self.style.source_lines && !(is_terse && source_line == self.line) {
            self.field("source_line", itoa::Buffer::new().format(source_line))?;
        }
        self.close();
        self.line += 1;
        Ok(())
    }

    /// Writes a call or return from its type on.
    fn event(&mut self, id: u32, call: bool) -> io::Result<()> {
        let op = self.history.op(id);
        self.name(match op.status {
            _ if call => "invoke",
            Status::Ok => "ok",
            Status::Failed => "fail",
            Status::Pending => "info",
        });
        self.value_field("process", op.process)?;
        if self.overlaps[id as usize] {
            self.field("overlap", id)?;
        }
        let is_empty_transaction = op.input == Value::ABSENT && op.step_count == 0;
        self.function(if is_empty_transaction { Value::TXN } else { op.f })?;
        if op.key != Value::ABSENT {
            self.value_field("key", op.key)?;
        }
        let with_results = !call && op.is_ok();
        if op.input == Value::ABSENT {
            self.steps(op, with_results)?;
        } else {
            self.value_field("value", if with_results { op.output } else { op.input })?;
        }
        for (name, _) in [("final?", op.is_final), ("untimed", op.untimed)].into_iter().filter(|flag| flag.1) {
            self.field(name, true)?;
        }
        if call
            && let Some(names) = self.annotations.node_names
            && let Some(name) = self.history.node_of(op).and_then(|node| names.get(&node))
        {
            self.field("node", serde_json::Value::from(name.as_str()))?;
        }
        Ok(())
    }

    fn steps(&mut self, op: &Op, with_results: bool) -> io::Result<()> {
        self.key("value");
        self.text.push(b'[');
        for (position, step) in self.history.steps_of(op).iter().enumerate() {
            if position == 0 {
                self.put("[", "[")
            } else {
                self.put(" [", ",[")
            }
            self.name(step.kind.name());
            self.put(" ", ",");
            self.value(step.key)?;
            self.put(" ", ",");
            self.value(if with_results || !step.kind.is_read() { step.value } else { Value::NIL })?;
            self.text.push(b']');
        }
        self.text.push(b']');
        Ok(())
    }
}

/// Writes self-describing JSON Lines, from which a reader gets the same operations, order and source lines.
pub fn write_jsonl(history: &History, out: &mut dyn Write) -> io::Result<()> {
    write(history, SELF_DESCRIBING, out)
}

/// As [`write_jsonl`], with these annotations in place of the history's own times.
pub(crate) fn write_annotated_jsonl(
    history: &History,
    annotations: Annotations,
    out: &mut dyn Write,
) -> io::Result<()> {
    write_annotated(history, SELF_DESCRIBING, annotations, out)
}

/// Writes `counterexample` with the times that its events have in `whole`.
pub(crate) fn write_counterexample(counterexample: &History, whole: &History, out: &mut dyn Write) -> io::Result<()> {
    write_annotated_jsonl(counterexample, Annotations { times: &whole.times, ..Annotations::default() }, out)
}

const SELF_DESCRIBING: Style = Style { syntax: Syntax::Json, header: true, source_lines: true };
