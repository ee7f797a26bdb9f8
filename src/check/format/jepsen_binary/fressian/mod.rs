//! Decodes Fressian, the binary format in which Jepsen saves Clojure data. The values are the same as if the data had
//! been printed as EDN and parsed.

mod numbers;
mod strings;
mod structs;

use crate::kernel::text::scan::MAX_DEPTH;
use crate::kernel::value::{Value, Values};
use strings::BYTES;
pub(super) use structs::Tag;
use structs::{StructType, tagged};

/// A cached value may hold cached values, so a few bytes could stand for a value of any size. In real files the
/// cache saves less than a factor of ten.
const MAX_EXPANSION: usize = 256;

const NIL: u8 = 0xf7;
const MAP: u8 = 0xc0;
const END_OF_LIST: u8 = 0xfd;
const FOOTER: u8 = 0xcf;
const FOOTER_LENGTH: usize = 12;

/// Why decoding stopped. None quotes the data, which may be secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Flaw {
    #[error("the data ends in the middle of a value; it was probably cut off")]
    Truncated,
    #[error("values are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("cached values expand to more than {MAX_EXPANSION} times their size")]
    Swollen,
    #[error("this byte does not begin a valid Fressian value; the file is damaged")]
    BadCode,
    #[error("a value refers to one that is not cached; the file is damaged")]
    NotCached,
    #[error("a string is not UTF-8")]
    BadText,
    #[error("a number is malformed, or has more than 1024 bytes")]
    BadNumber,
    #[error("a map has a key without a value")]
    OddMap,
    #[error(
        "an event was expected here, and another value was found; before May 2019 Jepsen saved sets in a way that can cause this"
    )]
    NotAnEvent,
}

/// How the end of a list is known.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    Remaining(usize),
    /// It ends with an `END_OF_LIST` byte.
    Closed,
    /// It ends with an `END_OF_LIST` byte, or where the input ends.
    Open,
}

#[derive(Clone, Copy)]
struct Cached {
    value: Value,
    /// Its bytes, with those of the cached values inside it.
    size: usize,
    /// How many levels of nesting it has.
    height: u32,
}

/// A position in Fressian data, with the caches that it has filled so far.
pub(super) struct Decoder<'a> {
    bytes: &'a [u8],
    pub(super) at: usize,
    pub(super) values: &'a mut Values,
    /// An entry is `None` while its value is being read.
    cache: Vec<Option<Cached>>,
    struct_types: Vec<StructType>,
    /// The items of the collections that are open.
    stack: Vec<Value>,
    depth: u32,
    deepest: u32,
    /// The bytes that references to the cache have stood for.
    expansion: usize,
    /// Collections come out as nil, which spares the memory for them.
    discarding: bool,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(bytes: &'a [u8], values: &'a mut Values) -> Decoder<'a> {
        Decoder {
            bytes,
            at: 0,
            values,
            cache: Vec::new(),
            struct_types: Vec::new(),
            stack: Vec::new(),
            depth: 0,
            deepest: 0,
            expansion: 0,
            discarding: false,
        }
    }

    /// Whether there is no further value.
    pub(super) fn at_end(&self) -> bool {
        let rest = &self.bytes[self.at..];
        rest.is_empty() || (rest[0] == FOOTER && rest.len() == FOOTER_LENGTH)
    }

    fn peek(&self) -> Result<u8, Flaw> {
        self.bytes.get(self.at).copied().ok_or(Flaw::Truncated)
    }

    fn byte(&mut self) -> Result<u8, Flaw> {
        let byte = self.peek()?;
        self.at += 1;
        Ok(byte)
    }

    /// Steps over the next byte if it is `code`.
    fn eat(&mut self, code: u8) -> bool {
        let found = self.peek() == Ok(code);
        self.at += usize::from(found);
        found
    }

    pub(super) fn eat_nil(&mut self) -> bool {
        self.eat(NIL)
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Flaw> {
        let taken = self.bytes[self.at..].get(..length).ok_or(Flaw::Truncated)?;
        self.at += length;
        Ok(taken)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Flaw> {
        self.take(N)?.try_into().map_err(|_| Flaw::Truncated)
    }

    /// Reads an integer. Its code holds its high bits, and says how many bytes follow.
    #[inline]
    pub(super) fn int(&mut self) -> Result<i64, Flaw> {
        let code = self.byte()?;
        let (zero, length) = match code {
            0x00..=0x3f => return Ok(code.into()),
            0xff => return Ok(-1),
            0x40..=0x5f => (0x50, 1),
            0x60..=0x6f => (0x68, 2),
            0x70..=0x73 => (0x72, 3),
            0x74..=0x77 => (0x76, 4),
            0x78..=0x7b => (0x7a, 5),
            0x7c..=0x7f => (0x7e, 6),
            0xf8 => return Ok(i64::from_be_bytes(self.array()?)),
            _ => return Err(Flaw::BadCode),
        };
        Ok(self.take(length)?.iter().fold(i64::from(code) - zero, |high, &byte| high << 8 | i64::from(byte)))
    }

    /// Reads a value that is only of use if it is an integer.
    pub(super) fn int_or_skip(&mut self) -> Result<Option<i64>, Flaw> {
        match self.peek()? {
            0x00..=0x7f | 0xf8 | 0xff => self.int().map(Some),
            _ => self.skip().map(|()| None),
        }
    }

    /// Reads a length or a position.
    fn count(&mut self) -> Result<usize, Flaw> {
        self.int()?.try_into().map_err(|_| Flaw::BadNumber)
    }

    /// Steps into the list that comes next.
    pub(super) fn open_list(&mut self) -> Result<Extent, Flaw> {
        match self.byte()? {
            code @ 0xe4..=0xeb => Ok(Extent::Remaining((code - 0xe4).into())),
            0xec => Ok(Extent::Remaining(self.count()?)),
            0xed => Ok(Extent::Closed),
            0xee => Ok(Extent::Open),
            NIL => Ok(Extent::Remaining(0)),
            _ => Err(Flaw::BadCode),
        }
    }

    /// Steps into the map that comes next, which is a list of keys and values in turn.
    pub(super) fn open_map(&mut self) -> Result<Extent, Flaw> {
        if self.byte()? == MAP { self.open_list() } else { Err(Flaw::BadCode) }
    }

    /// Whether a list has another item, which must then be read.
    pub(super) fn more(&mut self, extent: &mut Extent) -> bool {
        match extent {
            Extent::Remaining(0) => false,
            Extent::Remaining(count) => {
                *count -= 1;
                true
            }
            Extent::Open if self.at_end() => false,
            Extent::Closed | Extent::Open => !self.eat(END_OF_LIST),
        }
    }

    /// The next key of a map, whose value must then be read.
    pub(super) fn key(&mut self, extent: &mut Extent) -> Result<Option<Value>, Flaw> {
        if !self.more(extent) {
            return Ok(None);
        }
        let key = self.value()?;
        if self.more(extent) { Ok(Some(key)) } else { Err(Flaw::OddMap) }
    }

    /// Reads one value.
    #[inline]
    pub(super) fn value(&mut self) -> Result<Value, Flaw> {
        match self.peek()? {
            0x00..=0x7f | 0xf8 | 0xff => self.int().map(|number| self.values.int(number)),
            NIL => self.byte().map(|_| Value::NIL),
            0x80..=0x9f => self.byte().and_then(|code| self.recall((code - 0x80).into())),
            _ if self.depth >= MAX_DEPTH => Err(Flaw::TooDeep),
            _ => {
                self.depth += 1;
                self.deepest = self.deepest.max(self.depth);
                let value = self.compound();
                self.depth -= 1;
                value
            }
        }
    }

    /// Steps over one value. It must still be decoded, since later values may refer to its parts.
    pub(super) fn skip(&mut self) -> Result<(), Flaw> {
        self.discarding = true;
        let value = self.value();
        self.discarding = false;
        value.map(drop)
    }

    fn compound(&mut self) -> Result<Value, Flaw> {
        if let Some(kind) = self.open_struct()? {
            return self.fields(kind);
        }
        if let 0xe4..=0xee = self.peek()? {
            let extent = self.open_list()?;
            return self.collect(extent, |values, items| Ok(values.list(items)));
        }
        match self.byte()? {
            0xf5 => Ok(Value::TRUE),
            0xf6 => Ok(Value::FALSE),
            MAP => self.open_list().and_then(|extent| self.collect(extent, map)),
            0xc1 => {
                self.open_list().and_then(|extent| self.collect(extent, |values, items| Ok(values.set(items.into()))))
            }
            0xc9 | 0xca => self.name(),
            0xcc => self.count().and_then(|slot| self.recall(slot)),
            0xcd => self.remember(),
            code @ 0xda..=0xe3 => self.string(code),
            code => self.rare(code),
        }
    }

    #[cold]
    fn rare(&mut self, code: u8) -> Result<Value, Flaw> {
        let spelling = match code {
            0xf9 => numbers::float(f32::from_be_bytes(self.array()?)),
            0xfa => numbers::float(f64::from_be_bytes(self.array()?)),
            0xfb => "0.0".into(),
            0xfc => "1.0".into(),
            0xc6 => self.big_integer()?,
            0xc7 => format!("{}e{}", self.big_integer()?, self.int()?.saturating_neg()),
            _ => return self.rare_but_no_number(code),
        };
        numbers::intern(&spelling, self.values)
    }

    fn rare_but_no_number(&mut self, code: u8) -> Result<Value, Flaw> {
        match code {
            0xb0..=0xb5 => {
                let extent = Extent::Remaining(self.count()?);
                self.collect(extent, |values, items| Ok(values.list(items)))
            }
            0xd0..=0xd9 => {
                let bytes = self.pieces(code, BYTES)?;
                let items: Vec<_> = bytes.iter().map(|&byte| self.values.int((byte as i8).into())).collect();
                Ok(self.values.list(&items))
            }
            0xc3 => {
                let spelling = numbers::uuid(&self.raw_bytes()?)?;
                let text = self.values.text(&spelling);
                Ok(tagged(self.values, "uuid", text))
            }
            // A regex and a URI are their text.
            0xc4 | 0xc5 => self.value(),
            0xc8 => self.value().map(|milliseconds| tagged(self.values, "inst", milliseconds)),
            0xfe => {
                self.cache.clear();
                self.struct_types.clear();
                self.value()
            }
            _ => Err(Flaw::BadCode),
        }
    }

    fn collect(
        &mut self,
        mut extent: Extent,
        build: impl FnOnce(&mut Values, &[Value]) -> Result<Value, Flaw>,
    ) -> Result<Value, Flaw> {
        let base = self.stack.len();
        while self.more(&mut extent) {
            let item = self.value()?;
            if !self.discarding {
                self.stack.push(item);
            }
        }
        let value = if self.discarding { Ok(Value::NIL) } else { build(self.values, &self.stack[base..]) };
        self.stack.truncate(base);
        value
    }

    /// Reads a keyword or a symbol.
    fn name(&mut self) -> Result<Value, Flaw> {
        let (namespace, name) = (self.value()?, self.value()?);
        if namespace == Value::NIL {
            return Ok(name);
        }
        let (namespace, name) = self.values.as_text(namespace).zip(self.values.as_text(name)).ok_or(Flaw::BadCode)?;
        let whole = format!("{namespace}/{name}");
        Ok(self.values.text(&whole))
    }

    /// Reads a value into the cache. It takes its slot before the values inside it take theirs.
    fn remember(&mut self) -> Result<Value, Flaw> {
        let slot = self.cache.len();
        self.cache.push(None);
        let (start, deepest, discarding) = (self.at + self.expansion, self.deepest, self.discarding);
        (self.deepest, self.discarding) = (self.depth, false);
        let value = self.value()?;
        let cached = Cached { value, size: self.at + self.expansion - start, height: self.deepest - self.depth };
        (self.deepest, self.discarding) = (self.deepest.max(deepest), discarding);
        *self.cache.get_mut(slot).ok_or(Flaw::NotCached)? = Some(cached);
        Ok(value)
    }

    #[inline]
    fn recall(&mut self, slot: usize) -> Result<Value, Flaw> {
        let Cached { value, size, height } = self.cache.get(slot).copied().flatten().ok_or(Flaw::NotCached)?;
        self.expansion += size;
        self.deepest = self.deepest.max(self.depth + height);
        if self.expansion > self.at * MAX_EXPANSION {
            Err(Flaw::Swollen)
        } else if self.depth + height > MAX_DEPTH {
            Err(Flaw::TooDeep)
        } else {
            Ok(value)
        }
    }
}

fn map(values: &mut Values, items: &[Value]) -> Result<Value, Flaw> {
    match items.as_chunks() {
        (pairs, []) => Ok(values.map(pairs.into())),
        _ => Err(Flaw::OddMap),
    }
}
