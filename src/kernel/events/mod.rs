//! Jepsen's events, as EDN or JSON. A bundle's histories are written this way, so the kernel reads it.

pub(crate) mod field;
pub(crate) mod header;
mod irregular;
pub(crate) mod logs;
pub(crate) mod maps;
pub(crate) mod pairing;
pub(crate) mod write;

use crate::kernel::history::{Step, StepKind};
use crate::kernel::text::scan::{Scanner, Stop};
use crate::kernel::value::Value;

/// The process that injects faults.
pub(crate) const NEMESIS: &str = "nemesis";

/// A field of the header. If it is true, the header's own line is not counted, so that the events' lines can be those
/// of a source that had no header.
const UNNUMBERED_HEADER: &str = "unnumbered_header";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EventType {
    Invoke,
    Ok,
    Fail,
    Info,
}

impl EventType {
    #[inline(always)]
    pub(crate) fn named(name: &[u8]) -> Option<EventType> {
        match name {
            b"invoke" => Some(EventType::Invoke),
            b"ok" => Some(EventType::Ok),
            b"fail" => Some(EventType::Fail),
            b"info" => Some(EventType::Info),
            _ => None,
        }
    }
}

/// One event. Its `value` is absent when it is a transaction, whose steps travel beside it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Event {
    pub kind: EventType,
    pub process: Value,
    pub f: Value,
    pub key: Value,
    pub value: Value,
    /// Nil if it names none.
    pub node: Value,
    pub time: Option<i64>,
    pub line: u32,
    /// Whether it has an `index`, which says that the order of the file is meant.
    pub is_indexed: bool,
    pub is_final: bool,
    pub untimed: bool,
    /// Whether it is a completion that has its invocation's value, in place of `value`.
    pub has_same_value: bool,
    /// Tells apart the operations of one process that overlap, as other formats allow.
    pub overlap: Option<Value>,
}

impl Event {
    pub(crate) fn new(kind: EventType, line: u32) -> Event {
        let (absent, nil) = (Value::ABSENT, Value::NIL);
        Event {
            kind,
            process: nil,
            f: absent,
            key: absent,
            value: nil,
            node: nil,
            time: None,
            line,
            is_indexed: false,
            is_final: false,
            untimed: false,
            has_same_value: false,
            overlap: None,
        }
    }
}

impl<const JSON: bool> Scanner<'_, JSON> {
    /// Reads an event's value. A transaction goes into `steps`, with no list interned, and gives an absent value.
    #[inline(always)]
    pub(crate) fn event_value(&mut self, steps: &mut Vec<Step>) -> Result<Value, Stop> {
        steps.clear();
        let opens_list = matches!(self.space()?, b'[' | b'(');
        if opens_list && self.byte(1).is_ascii_digit() {
            return self.tuple().map_or_else(|| self.value(), Ok);
        } else if opens_list {
            let (at, line) = (self.at, self.line);
            if self.steps(steps) == Some(()) {
                return Ok(Value::ABSENT);
            }
            steps.clear();
            (self.at, self.line) = (at, line);
        }
        self.value()
    }

    /// `None` for anything but a list of steps; reading it again as a plain value reports any error.
    pub(crate) fn steps(&mut self, steps: &mut Vec<Step>) -> Option<()> {
        let close = self.open_list()?;
        while self.more(close, steps.is_empty()).ok()? {
            let at = self.at;
            let step = match self.usual_step() {
                Some(step) => step,
                None => {
                    self.at = at;
                    self.any_step()?
                }
            };
            steps.push(step);
        }
        (!steps.is_empty()).then_some(())
    }

    /// A step on numbers, spelled as Jepsen spells it.
    #[inline(always)]
    fn usual_step(&mut self) -> Option<Step> {
        let kind = if self.eat_spelled(b"[:r", b"[\"r\"") {
            StepKind::Read
        } else if self.eat_spelled(b"[:append", b"[\"append\"") {
            StepKind::Append
        } else if self.eat_spelled(b"[:w", b"[\"w\"") {
            StepKind::Write
        } else {
            return None;
        };
        self.separator()?;
        let key = self.simple_value()?;
        self.separator()?;
        let value = self.simple_value().or_else(|| self.naturals())?;
        self.eat(b"]").then_some(Step { kind, key, value })
    }

    fn any_step(&mut self) -> Option<Step> {
        let close = self.open_list()?;
        let expect_more = |scanner: &mut Self, first| (scanner.more(close, first) == Ok(true)).then_some(());
        expect_more(self, true)?;
        let kind = StepKind::named(self.name().ok()?)?;
        expect_more(self, false)?;
        let key = self.value().ok()?;
        if !self.more(close, false).ok()? {
            return Step::written_as(kind, key, None);
        }
        let value = self.value().ok()?;
        if self.more(close, false).ok()? { None } else { Step::written_as(kind, key, Some(value)) }
    }

    /// Steps into a list and returns the byte that will close it.
    #[inline(always)]
    pub(crate) fn open_list(&mut self) -> Option<u8> {
        let close = match self.peek() {
            b'[' => b']',
            b'(' if !JSON => b')',
            _ => return None,
        };
        self.at += 1;
        Some(close)
    }
}
