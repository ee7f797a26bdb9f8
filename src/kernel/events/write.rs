//! Writes a history as one map a line.

use std::fmt::Display;
use std::io::{self, Write};

use foldhash::HashMap;

use super::{NEMESIS, header};
use crate::kernel::history::{History, Op, Status, StepKind};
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

#[derive(Clone, Copy)]
enum Entry {
    Call(u32),
    Return(u32),
    Fault(u32),
}

/// Writes `history` in `style`. Events keep their order; extra fields and faults' values are left out.
pub fn write(history: &History, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = Writer { history, style, text: Vec::new(), fields: 0, overlaps: overlaps(history) };
    if style.header || writer.overlaps.contains(&true) || history.ops.iter().any(|op| op.untimed) {
        for (name, value) in header::fields(&history.header, &history.values, style.syntax) {
            writer.field(name, value)?;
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
        writer.field("index", itoa::Buffer::new().format(index))?;
        if let Some(time) = history.times.get(position as usize) {
            writer.field("time", itoa::Buffer::new().format(*time))?;
        }
        writer.entry(entry)?;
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
    text: Vec<u8>,
    /// Fields written of the open map.
    fields: usize,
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

    fn entry(&mut self, entry: Entry) -> io::Result<()> {
        self.key("type");
        let line = match entry {
            Entry::Call(id) => self.event(id, true)?,
            Entry::Return(id) => self.event(id, false)?,
            Entry::Fault(id) => {
                let fault = self.history.faults[id as usize];
                self.name("info");
                self.key("process");
                self.name(NEMESIS);
                self.function(fault.f)?;
                fault.line
            }
        };
        if self.style.source_lines {
            self.field("source_line", itoa::Buffer::new().format(line))?;
        }
        self.close();
        Ok(())
    }

    /// Writes a call or return from its type on, and gives its line in the source.
    fn event(&mut self, id: u32, call: bool) -> io::Result<u32> {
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
        Ok(if call { op.call_line } else { op.ret_line })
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
            self.value(if with_results || step.kind != StepKind::Read { step.value } else { Value::NIL })?;
            self.text.push(b']');
        }
        self.text.push(b']');
        Ok(())
    }
}

/// Writes self-describing JSON Lines, from which a reader gets the same operations, order and source lines.
pub fn write_jsonl(history: &History, out: &mut dyn Write) -> io::Result<()> {
    write(history, Style { syntax: Syntax::Json, header: true, source_lines: true }, out)
}
