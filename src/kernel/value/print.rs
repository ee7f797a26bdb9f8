//! Values as EDN or JSON text. Control characters are always escaped, so the text is safe on a terminal.

use std::fmt::{self, Display, Formatter, Write};

use super::{Value, Values, View};
use crate::kernel::printable::{ends_if_long, safe};

/// A notation for values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// EDN, with every string quoted.
    Edn,
    /// JSON. What JSON lacks is tagged: `{"#set":[…]}`, `{"#map":[[key,value],…]}`, `{"#number":"1/3"}`.
    Json,
}

/// A value ready for `{}`.
#[derive(Clone, Copy)]
pub struct Printed<'a> {
    values: &'a Values,
    value: Value,
    syntax: Syntax,
}

/// How many characters [`Values::brief`] shows.
const BRIEF: usize = 60;

impl Values {
    /// The value in `syntax`.
    pub fn print(&self, value: Value, syntax: Syntax) -> Printed<'_> {
        Printed { values: self, value, syntax }
    }

    /// The value as EDN.
    pub fn edn(&self, value: Value) -> Printed<'_> {
        self.print(value, Syntax::Edn)
    }

    /// The value as EDN, with the middle left out if it is too long for a sentence.
    pub fn brief(&self, value: Value) -> String {
        let text = self.edn(value).to_string();
        let Some((head, tail)) = ends_if_long(&text, BRIEF) else { return text };
        if self.as_text(value).is_some() {
            return format!("{head} … {tail}");
        }
        if self.as_items(value).is_none_or(|items| items.iter().any(|&item| self.is_collection(item)))
            && self.is_collection(value)
        {
            return self.abridged(value, BRIEF, &|_| false);
        }
        // Half of a number would read as another number.
        let head = head.rsplit_once(' ').map_or(head, |(whole_items, _)| whole_items);
        let tail = tail.split_once(' ').map_or(tail, |(_, whole_items)| whole_items);
        format!("{head} … {tail}")
    }

    /// As [`Values::label`], on one line and with the middle left out if it is too long for a sentence.
    pub fn brief_label(&self, value: Value) -> String {
        let Some(text) = self.as_text(value) else { return self.brief(value) };
        match ends_if_long(text, BRIEF) {
            Some((head, tail)) => format!("{} … {}", safe(head), safe(tail)),
            None => safe(text).into_owned(),
        }
    }

    /// A key or name as a table cell: a string as it is, anything else as EDN.
    pub fn label(&self, value: Value) -> String {
        self.as_text(value).map_or_else(|| self.edn(value).to_string(), str::to_owned)
    }
}

impl Printed<'_> {
    fn of(self, value: Value) -> Self {
        Printed { value, ..self }
    }

    fn items(self, out: &mut Formatter, open: &str, items: &[Value], close: &str) -> fmt::Result {
        let separator = if self.syntax == Syntax::Json { "," } else { " " };
        join(out, [open, separator, close], items, |out, &item| self.of(item).fmt(out))
    }

    fn map(self, out: &mut Formatter, pairs: &[[Value; 2]]) -> fmt::Result {
        let plain_key = |pair: &[Value; 2]| self.values.as_text(pair[0]).is_some_and(|key| !key.starts_with('#'));
        let entry = |between| {
            move |out: &mut Formatter, pair: &[Value; 2]| {
                write!(out, "{}{between}{}", self.of(pair[0]), self.of(pair[1]))
            }
        };
        match self.syntax {
            Syntax::Edn => join(out, ["{", ", ", "}"], pairs, entry(' ')),
            Syntax::Json if pairs.iter().all(plain_key) => join(out, ["{", ",", "}"], pairs, entry(':')),
            Syntax::Json => join(out, ["{\"#map\":[", ",", "]}"], pairs, |out, pair| self.items(out, "[", pair, "]")),
        }
    }
}

fn join<T>(
    out: &mut Formatter,
    [open, separator, close]: [&str; 3],
    items: &[T],
    write: impl Fn(&mut Formatter, &T) -> fmt::Result,
) -> fmt::Result {
    out.write_str(open)?;
    for (position, item) in items.iter().enumerate() {
        if position > 0 {
            out.write_str(separator)?;
        }
        write(out, item)?;
    }
    out.write_str(close)
}

fn quote(out: &mut Formatter, text: &str) -> fmt::Result {
    out.write_char('"')?;
    for character in text.chars() {
        match character {
            '"' | '\\' => write!(out, "\\{character}")?,
            _ if character.is_control() => write!(out, "\\u{:04x}", character as u32)?,
            _ => out.write_char(character)?,
        }
    }
    out.write_char('"')
}

impl Display for Printed<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let json = self.syntax == Syntax::Json;
        match self.values.view(self.value) {
            View::Nil => out.write_str(if json { "null" } else { "nil" }),
            View::Bool(truth) => write!(out, "{truth}"),
            View::Int(n) => out.write_str(itoa::Buffer::new().format(n)),
            View::Number(text) if json && text.contains(['/', '#']) => write!(out, "{{\"#number\":\"{text}\"}}"),
            View::Number(text) => out.write_str(text),
            View::Text(text) => quote(out, text),
            View::List(items) => self.items(out, "[", items, "]"),
            View::Set(items) if json => self.items(out, "{\"#set\":[", &self.values.sorted(items), "]}"),
            View::Set(items) => self.items(out, "#{", &self.values.sorted(items), "}"),
            View::Map(pairs) => self.map(out, &self.values.sorted_pairs(pairs)),
        }
    }
}
