//! The values that pass between a history and a script, each encoded as one string of bytes.
//!
//! A search copies, hashes and compares millions of states. As bytes, each of those is one pass over one allocation.
//!
//! Every value begins with a tag, and a collection runs to the tag `END`. So `[1, "a"]` is
//! `LIST, INT, 80 00 00 01, TEXT, 61 00, END`. As in FoundationDB's tuple encoding, the bytes sort as the values do.

use std::borrow::Cow;
use std::sync::Arc;

use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Value, Values, View};

// Stored proofs list the outcomes of a step in sorted order, so the order of these tags must not change.
const END: u8 = 0;
const NONE: u8 = 1;
const FALSE: u8 = 2;
const TRUE: u8 = 3;
const LARGE_NEGATIVE_INT: u8 = 4;
const INT: u8 = 5;
const LARGE_POSITIVE_INT: u8 = 6;
const FLOAT: u8 = 7;
const TEXT: u8 = 8;
const LIST: u8 = 9;
const TUPLE: u8 = 10;
const DICT: u8 = 11;
const SET: u8 = 12;

/// A zero byte ends a text, unless this byte follows it. It is neither a tag nor part of any UTF-8 character.
const ZERO_IS_TEXT: u8 = 0xff;

/// A value that is compared by its content, and belongs to no table or heap.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Datum(Arc<[u8]>);

/// The kinds of value that hold others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Collection {
    List,
    Tuple,
    /// Its keys and values alternate.
    Dict,
    Set,
}

/// One piece of an encoded value.
#[derive(Debug, PartialEq)]
pub(super) enum Token<'a> {
    None,
    Bool(bool),
    Int(i32),
    /// An integer that needs more than 32 bits.
    LargeInt(i128),
    Float(f64),
    Text(Cow<'a, str>),
    /// The collection's items follow, and then [`Token::End`].
    Begin(Collection),
    End,
}

impl Datum {
    pub fn of_bytes(bytes: &[u8]) -> Datum {
        Datum(bytes.into())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn tokens(&self) -> Tokens<'_> {
        Tokens(&self.0)
    }

    pub fn has_float(&self) -> bool {
        let mut tokens = self.tokens();
        while !tokens.0.is_empty() {
            if matches!(tokens.read(), Token::Float(_)) {
                return true;
            }
        }
        false
    }

    /// A value of a history. A set becomes a sorted list, and a map a dict that is sorted by key.
    pub fn of_value(value: Value, values: &Values) -> Datum {
        let mut encoder = Encoder::default();
        encoder.value(value, values);
        encoder.finish()
    }

    /// The nearest value that a history can hold: a tuple becomes a list.
    pub fn to_value(&self, values: &mut Values) -> Value {
        self.tokens().value(values).expect("a datum holds one value")
    }
}

/// Writes a value piece by piece.
#[derive(Default)]
pub(super) struct Encoder(Vec<u8>);

impl Encoder {
    pub fn with_capacity(bytes: usize) -> Encoder {
        Encoder(Vec::with_capacity(bytes))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn finish(self) -> Datum {
        Datum::of_bytes(&self.0)
    }

    pub fn none(&mut self) {
        self.0.push(NONE);
    }

    pub fn boolean(&mut self, truth: bool) {
        self.0.push(if truth { TRUE } else { FALSE });
    }

    #[inline]
    pub fn int(&mut self, number: i32) {
        // With the sign bit flipped, negative numbers sort first.
        let [a, b, c, d] = (number ^ i32::MIN).to_be_bytes();
        self.0.extend_from_slice(&[INT, a, b, c, d]);
    }

    pub fn any_int(&mut self, number: i128) {
        if let Ok(small) = i32::try_from(number) {
            return self.int(small);
        }
        self.0.push(if number < 0 { LARGE_NEGATIVE_INT } else { LARGE_POSITIVE_INT });
        self.0.extend_from_slice(&number.to_be_bytes());
    }

    pub fn float(&mut self, number: f64) {
        self.0.push(FLOAT);
        self.0.extend_from_slice(&number.to_be_bytes());
    }

    pub fn text(&mut self, text: &str) {
        self.0.push(TEXT);
        let mut rest = text.as_bytes();
        while let Some(zero) = memchr::memchr(0, rest) {
            self.0.extend_from_slice(&rest[..=zero]);
            self.0.push(ZERO_IS_TEXT);
            rest = &rest[zero + 1..];
        }
        self.0.extend_from_slice(rest);
        self.0.push(0);
    }

    pub fn begin(&mut self, collection: Collection) {
        self.0.push(match collection {
            Collection::List => LIST,
            Collection::Tuple => TUPLE,
            Collection::Dict => DICT,
            Collection::Set => SET,
        });
    }

    pub fn end(&mut self) {
        self.0.push(END);
    }

    /// Where the next piece will start.
    pub fn position(&self) -> usize {
        self.0.len()
    }

    /// Sorts the entries that were written last. Each runs from its position in `starts` to the next entry.
    pub fn sort_entries(&mut self, starts: &[usize]) {
        let ends = starts.iter().copied().skip(1).chain([self.0.len()]);
        let entries = starts.iter().zip(ends).map(|(&start, end)| &self.0[start..end]);
        if entries.clone().is_sorted() {
            return;
        }
        let mut entries: Vec<&[u8]> = entries.collect();
        // A step usually adds one entry to a sorted dict, and the stable sort takes advantage of that.
        entries.sort();
        let sorted = entries.concat();
        self.0[starts[0]..].copy_from_slice(&sorted);
    }

    /// Writes a value of a history. See [`Datum::of_value`].
    pub fn value(&mut self, value: Value, values: &Values) {
        self.value_as(Usage::Value, value, values);
    }

    fn value_as(&mut self, usage: Usage, value: Value, values: &Values) {
        match values.view(value) {
            View::Nil => self.none(),
            View::Bool(truth) => self.boolean(truth),
            View::Int(number) => self.any_int(number.into()),
            View::Number(text) => match (text.parse(), values.as_float(value)) {
                (Ok(number), _) => self.any_int(number),
                (_, Some(float)) if text.contains(['.', '#']) => self.float(float),
                // A float would make two ratios or huge integers equal that are not.
                _ => self.text(text),
            },
            View::Text(text) => self.text(text),
            View::List(items) => self.items(usage, items, values),
            View::Set(items) => self.items(usage, &values.sorted(items), values),
            View::Map(pairs) => self.entries(usage, pairs, values),
        }
    }

    fn items(&mut self, usage: Usage, items: &[Value], values: &Values) {
        self.begin(if usage == Usage::Key { Collection::Tuple } else { Collection::List });
        for &item in items {
            self.value_as(usage, item, values);
        }
        self.end();
    }

    fn entries(&mut self, usage: Usage, pairs: &[[Value; 2]], values: &Values) {
        self.begin(if usage == Usage::Key { Collection::Tuple } else { Collection::Dict });
        let mut starts = Vec::with_capacity(pairs.len());
        for pair @ &[key, value] in pairs {
            starts.push(self.position());
            if usage == Usage::Key {
                self.items(Usage::Key, pair, values);
            } else {
                self.value_as(Usage::Key, key, values);
                self.value_as(Usage::Value, value, values);
            }
        }
        self.sort_entries(&starts);
        self.end();
    }
}

/// Starlark takes no list or dict as a key. So in a key, a list is written as a tuple, and a map as a tuple of pairs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Usage {
    Key,
    Value,
}

/// Reads an encoded value piece by piece.
pub(super) struct Tokens<'a>(&'a [u8]);

impl<'a> Tokens<'a> {
    #[inline(always)]
    pub fn read(&mut self) -> Token<'a> {
        let [tag] = self.take();
        match tag {
            INT => Token::Int(i32::from_be_bytes(self.take()) ^ i32::MIN),
            END => Token::End,
            NONE => Token::None,
            FALSE | TRUE => Token::Bool(tag == TRUE),
            LARGE_NEGATIVE_INT | LARGE_POSITIVE_INT => Token::LargeInt(i128::from_be_bytes(self.take())),
            FLOAT => Token::Float(f64::from_be_bytes(self.take())),
            TEXT => Token::Text(self.text()),
            LIST => Token::Begin(Collection::List),
            TUPLE => Token::Begin(Collection::Tuple),
            DICT => Token::Begin(Collection::Dict),
            SET => Token::Begin(Collection::Set),
            _ => unreachable!("only an encoder writes a datum"),
        }
    }

    #[inline(always)]
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let (taken, rest) = self.0.split_first_chunk().expect("a datum is whole");
        self.0 = rest;
        *taken
    }

    fn text(&mut self) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(self.text_up_to_zero());
        while let Some(rest) = self.0.strip_prefix(&[ZERO_IS_TEXT]) {
            self.0 = rest;
            text.to_mut().push('\0');
            text.to_mut().push_str(self.text_up_to_zero());
        }
        text
    }

    fn text_up_to_zero(&mut self) -> &'a str {
        let zero = memchr::memchr(0, self.0).expect("a text has an end");
        let text = str::from_utf8(&self.0[..zero]).expect("it was written from a string");
        self.0 = &self.0[zero + 1..];
        text
    }

    /// The next value, or `None` at the end of a collection.
    fn value(&mut self, values: &mut Values) -> Option<Value> {
        Some(match self.read() {
            Token::End => return None,
            Token::None => Value::NIL,
            Token::Bool(truth) => Value::boolean(truth),
            Token::Int(number) => values.int(number.into()),
            Token::LargeInt(number) => values.number(&number.to_string()),
            Token::Float(number) => float_value(number, values),
            Token::Text(text) => values.text(&text),
            Token::Begin(collection) => {
                let items: Vec<Value> = std::iter::from_fn(|| self.value(values)).collect();
                match collection {
                    Collection::List | Collection::Tuple => values.list(&items),
                    Collection::Dict => values.map(items.as_chunks().0.to_vec()),
                    Collection::Set => values.set(items),
                }
            }
        })
    }
}

/// The number as a reader would intern it, so that it equals the same number in a file.
fn float_value(number: f64, values: &mut Values) -> Value {
    let spelling = match number {
        f64::INFINITY => "##Inf".to_owned(),
        f64::NEG_INFINITY => "##-Inf".to_owned(),
        _ if number.is_nan() => "##NaN".to_owned(),
        _ => format!("{number:?}"),
    };
    parse_value(spelling.as_bytes(), Syntax::Edn, values).expect("EDN has a spelling for every float")
}
