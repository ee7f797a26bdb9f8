//! What an adapter returns, as JSON for the readers of tables and of events.

use std::io::Write;

use starlark::values::dict::DictRef;
use starlark::values::float::StarlarkFloat;
use starlark::values::list::ListRef;
use starlark::values::tuple::TupleRef;
use starlark::values::{Heap, UnpackValue, Value as Starlark, ValueLike};

use crate::kernel::events::EventType;

/// A list that holds itself is nested without end.
const MAX_DEPTH: u32 = 100;

/// A list that holds another twice, which does the same, is longer than memory can hold.
const MAX_BLOCK_BYTES: usize = 1 << 30;

pub(super) const MIXED: &str = "both rows and events; a row has a call and a return, and an event a type and a process";

/// What an adapter makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Row,
    Event,
}

/// What was made of one block of records.
pub(super) struct Adapted {
    /// JSON objects. The text begins on `first_line`, and each object stands on the line of its record.
    pub text: Vec<u8>,
    pub first_line: u32,
    pub last_line: u32,
    /// `None` while there are none.
    pub shape: Option<Shape>,
}

impl Adapted {
    pub fn with_capacity(bytes: usize) -> Adapted {
        Adapted { text: Vec::with_capacity(bytes), first_line: 0, last_line: 0, shape: None }
    }

    /// Adds what `adapt` returned for the record on `line`. An error completes "adapt returns".
    pub fn add<'v>(&mut self, result: Starlark<'v>, line: u32, heap: Heap<'v>) -> Result<(), String> {
        match items_of(result) {
            Some(items) => items.iter().try_for_each(|&item| self.add_one(item, line, heap)),
            None => self.add_one(result, line, heap),
        }
    }

    fn add_one<'v>(&mut self, result: Starlark<'v>, line: u32, heap: Heap<'v>) -> Result<(), String> {
        if result.is_none() {
            return Ok(());
        }
        let Some(dict) = DictRef::from_value(result) else {
            return Err(format!(
                "a value of type {}, where a dict, a list of dicts or None is needed",
                result.get_type()
            ));
        };
        if self.shape.is_none() {
            self.first_line = line;
            self.last_line = line;
        }
        self.text.resize(self.text.len() + (line - self.last_line) as usize, b'\n');
        self.last_line = line;

        let (mut fields, mut separator) = (Fields::default(), b'{');
        for (name, value) in dict.iter() {
            let name = name.unpack_str().ok_or("a dict with a key that is no string")?;
            fields.note(name, value);
            self.text.push(separator);
            separator = b',';
            self.string(name);
            self.text.push(b':');
            self.value(value, 0, heap)?;
        }
        let shape = fields.shape()?;
        if *self.shape.get_or_insert(shape) != shape {
            return Err(MIXED.into());
        }
        if shape == Shape::Event && !fields.has_value {
            self.text.extend_from_slice(b",\"same_value\":true");
        }
        self.text.push(b'}');
        Ok(())
    }

    fn value<'v>(&mut self, value: Starlark<'v>, depth: u32, heap: Heap<'v>) -> Result<(), String> {
        if let Some(number) = value.unpack_i32() {
            self.text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        } else if let Some(text) = value.unpack_str() {
            self.string(text);
        } else if value.is_none() {
            self.text.extend_from_slice(b"null");
        } else if let Some(truth) = value.unpack_bool() {
            self.text.extend_from_slice(if truth { b"true" } else { b"false" });
        } else if depth >= MAX_DEPTH || self.text.len() > MAX_BLOCK_BYTES {
            return Err(format!("a value that is nested more than {MAX_DEPTH} deep, or is larger than 1 GiB"));
        } else if let Some(items) = items_of(value) {
            self.list(items.iter().copied(), depth, heap)?;
        } else if let Some(dict) = DictRef::from_value(value) {
            self.dict(&dict, depth, heap)?;
        } else if let Some(float) = value.downcast_ref::<StarlarkFloat>() {
            self.float(float.0);
        } else if value.get_type() == "int" {
            match i64::unpack_value_impl(value) {
                Ok(Some(number)) => self.text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
                _ => self.text.extend_from_slice(value.to_str().as_bytes()),
            }
        } else if value.get_type() == "set" {
            self.text.extend_from_slice(b"{\"#set\":");
            self.list(value.iterate(heap).map_err(|error| error.to_string())?, depth, heap)?;
            self.text.push(b'}');
        } else {
            return Err(format!("a value of type {}, which a history cannot hold", value.get_type()));
        }
        Ok(())
    }

    fn string(&mut self, text: &str) {
        if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
            return serde_json::to_writer(&mut self.text, text).expect("a vector takes any bytes");
        }
        self.text.push(b'"');
        self.text.extend_from_slice(text.as_bytes());
        self.text.push(b'"');
    }

    fn float(&mut self, number: f64) {
        match number {
            f64::INFINITY => self.text.extend_from_slice(b"Infinity"),
            f64::NEG_INFINITY => self.text.extend_from_slice(b"-Infinity"),
            _ => write!(self.text, "{number:?}").expect("a vector takes any bytes"),
        }
    }

    fn list<'v>(
        &mut self,
        items: impl Iterator<Item = Starlark<'v>>,
        depth: u32,
        heap: Heap<'v>,
    ) -> Result<(), String> {
        self.text.push(b'[');
        for (position, item) in items.enumerate() {
            if position > 0 {
                self.text.push(b',');
            }
            self.value(item, depth + 1, heap)?;
        }
        self.text.push(b']');
        Ok(())
    }

    /// Every dict is written as a list of pairs, since its keys need not be strings.
    fn dict<'v>(&mut self, dict: &DictRef<'v>, depth: u32, heap: Heap<'v>) -> Result<(), String> {
        self.text.extend_from_slice(b"{\"#map\":[");
        for (position, (key, value)) in dict.iter().enumerate() {
            if position > 0 {
                self.text.push(b',');
            }
            self.list([key, value].into_iter(), depth, heap)?;
        }
        self.text.extend_from_slice(b"]}");
        Ok(())
    }
}

fn items_of<'v>(value: Starlark<'v>) -> Option<&'v [Starlark<'v>]> {
    ListRef::from_value(value).map(ListRef::content).or_else(|| TupleRef::from_value(value).map(TupleRef::content))
}

/// Which of the fields that tell a row from an event a dict has.
#[derive(Default)]
struct Fields<'v> {
    has_any: bool,
    kind: Option<Starlark<'v>>,
    has_process: bool,
    has_call: bool,
    has_value: bool,
}

impl<'v> Fields<'v> {
    fn note(&mut self, name: &str, value: Starlark<'v>) {
        self.has_any = true;
        match name {
            "type" => self.kind = Some(value),
            "process" => self.has_process = true,
            "call" | "start" | "Call" | "kind" => self.has_call = true,
            "value" => self.has_value = true,
            _ => {}
        }
    }

    fn shape(&self) -> Result<Shape, String> {
        let named = |kind: Starlark| EventType::named(kind.unpack_str()?.as_bytes());
        match self.kind {
            _ if !self.has_any => Err("an empty dict; return None to skip a record".into()),
            Some(kind) if named(kind) == Some(EventType::Invoke) || !self.has_call => match named(kind) {
                None => Err(format!(
                    "an event of the type {:.60}, where invoke, ok, fail or info is needed",
                    kind.to_repr()
                )),
                Some(_) if !self.has_process => {
                    Err("an event with no process, which pairs it with its other half".into())
                }
                Some(_) => Ok(Shape::Event),
            },
            _ => Ok(Shape::Row),
        }
    }
}
