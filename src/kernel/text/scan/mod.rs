//! A scanner for EDN and JSON that goes from bytes straight to interned values, with no syntax tree in between.
//!
//! The parameter `JSON` chooses the syntax at compile time. JSON has no sets, and its maps have only strings for keys,
//! so our own files spell those with *tags*: `{"#set":[1,2]}` and `{"#map":[[key,value]]}`.

mod clojure;
mod number;
mod shortcuts;
mod text;

use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

/// The deepest nesting that is accepted. A stack trace under `:exception` reaches about ten.
pub const MAX_DEPTH: u32 = 256;
/// Our own files may wrap a value in this many more collections, as a header does its initial value.
const WRAPPING_DEPTH: u32 = 4;
/// The most brackets that a tag adds to a collection's own. `{"#map":[[` opens three, where EDN opens one.
const TAG_DEPTH: u32 = 2;

/// Why scanning stopped. It is one byte, so that results stay in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Stop {
    #[error("the file ends in the middle of a value; it was probably cut off")]
    Truncated,
    #[error("values are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("a bracket or separator is out of place")]
    Unexpected,
    #[error("a map has a key without a value")]
    OddMap,
    #[error("a key appears twice in one map; keep only one")]
    RepeatedKey,
    #[error("a number is malformed")]
    BadNumber,
    #[error("a string or character has a malformed escape")]
    BadEscape,
    #[error("a string or name is not UTF-8; save the file as UTF-8")]
    NotUtf8,
    #[error("a bare word is not a JSON value; quote it")]
    BareWord,
    #[error("an event must be a map with a type, such as {{:type :invoke ...}}")]
    NotAnEvent,
    #[error("expected an object")]
    NotAMap,
    #[error("an event's type must be invoke, ok, fail or info")]
    BadType,
}

/// The bits of [`classes`]: whether a byte is white space, and whether it ends a number, keyword or symbol.
const SPACE: u8 = 1;
const ENDS_TOKEN: u8 = 2;

/// For each byte, its bits [`SPACE`] and [`ENDS_TOKEN`].
const fn classes(json: bool) -> [u8; 256] {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = match byte as u8 {
            b' ' | b'\t' | b'\r' | b'\n' | 0x0c => SPACE | ENDS_TOKEN,
            b',' if !json => SPACE | ENDS_TOKEN,
            b':' if json => ENDS_TOKEN,
            0..0x20 | b',' | b'"' | b';' | b'(' | b')' | b'[' | b']' | b'{' | b'}' => ENDS_TOKEN,
            _ => 0,
        };
        byte += 1;
    }
    table
}

/// A position in some text, and the table that its values go into.
pub(crate) struct Scanner<'a, const JSON: bool> {
    pub bytes: &'a [u8],
    pub at: usize,
    pub line: u32,
    pub values: &'a mut Values,
    /// Decode `{"#set":…}` and its like, which only files of our own writing hold.
    pub tagged: bool,
    /// Read `1.0` as `1`, for a format whose numbers are all doubles.
    pub whole_floats: bool,
    /// The items of the collections that are open.
    stack: Vec<Value>,
    depth: u32,
    /// How many of the open brackets only spell a tag.
    tag_depth: u32,
}

impl<'a, const JSON: bool> Scanner<'a, JSON> {
    const CLASSES: &'static [u8; 256] = &classes(JSON);

    pub fn new(bytes: &'a [u8], line: u32, values: &'a mut Values) -> Self {
        Scanner {
            bytes,
            at: 0,
            line,
            values,
            tagged: false,
            whole_floats: false,
            stack: Vec::new(),
            depth: 0,
            tag_depth: 0,
        }
    }

    /// Goes back to an earlier position outside any collection.
    pub fn rewind(&mut self, at: usize, line: u32) {
        (self.at, self.line, self.depth) = (at, line, 0);
        self.stack.clear();
    }

    /// The error for `stop` at the current line.
    pub fn malformed(&self, stop: Stop) -> Malformed {
        Malformed::new(self.line, stop.to_string())
    }

    /// The next byte, or 0 at the end.
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.byte(0)
    }

    #[inline(always)]
    pub fn byte(&self, ahead: usize) -> u8 {
        self.bytes.get(self.at + ahead).copied().unwrap_or(0)
    }

    pub fn at_end(&self) -> bool {
        self.at >= self.bytes.len()
    }

    /// The next `N` bytes, if there are as many.
    #[inline(always)]
    pub fn ahead<const N: usize>(&self) -> Option<&'a [u8; N]> {
        self.bytes.get(self.at..self.at + N)?.first_chunk()
    }

    /// Steps over `literal` if it comes next.
    #[inline(always)]
    pub fn eat<const N: usize>(&mut self, literal: &[u8; N]) -> bool {
        let found = self.ahead() == Some(literal);
        if found {
            self.at += N;
        }
        found
    }

    /// Steps over `edn` or `json`, whichever is of this syntax, if it comes next.
    #[inline(always)]
    pub fn eat_spelled<const E: usize, const J: usize>(&mut self, edn: &[u8; E], json: &[u8; J]) -> bool {
        if JSON { self.eat(json) } else { self.eat(edn) }
    }

    /// Steps over white space, comments, discarded forms and metadata, and returns the next byte.
    #[inline(always)]
    pub fn space(&mut self) -> Result<u8, Stop> {
        loop {
            let byte = self.peek();
            if Self::CLASSES[byte as usize] & SPACE != 0 {
                self.line += u32::from(byte == b'\n');
                self.at += 1;
            } else if !JSON && (byte == b';' || byte == b'^' || (byte == b'#' && self.byte(1) == b'_')) {
                self.skip_ignored_form()?;
            } else {
                return Ok(byte);
            }
        }
    }

    /// Steps over one EDN comment, discarded form (`#_ form`) or piece of metadata (`^meta`).
    #[cold]
    fn skip_ignored_form(&mut self) -> Result<(), Stop> {
        if self.eat(b"#_") || self.eat(b"^") {
            return self.nested(Self::skip);
        }
        self.at =
            memchr::memchr2(b'\n', b'\r', &self.bytes[self.at..]).map_or(self.bytes.len(), |found| self.at + found);
        Ok(())
    }

    pub fn unexpected(&self) -> Stop {
        if self.at_end() { Stop::Truncated } else { Stop::Unexpected }
    }

    #[inline(always)]
    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T, Stop>) -> Result<T, Stop> {
        if self.depth >= MAX_DEPTH && self.is_too_deep() {
            return Err(Stop::TooDeep);
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    /// A value that was just within the limit in the user's file must be readable in ours, where tags and wrapping add
    /// brackets. So those do not count, up to an absolute limit that protects the stack.
    #[cold]
    fn is_too_deep(&self) -> bool {
        let limit = if self.tagged { MAX_DEPTH + WRAPPING_DEPTH } else { MAX_DEPTH };
        self.depth >= limit + self.tag_depth || self.depth >= (MAX_DEPTH + WRAPPING_DEPTH) * (1 + TAG_DEPTH)
    }

    /// Runs `inner` with `brackets` more of the open ones counted as a tag's.
    fn within_tag<T>(&mut self, brackets: u32, inner: impl FnOnce(&mut Self) -> T) -> T {
        self.tag_depth += brackets;
        let result = inner(self);
        self.tag_depth -= brackets;
        result
    }

    /// Moves to a collection's next item and says whether there is one; if not, steps over `close`.
    #[inline(always)]
    pub fn more(&mut self, close: u8, first: bool) -> Result<bool, Stop> {
        let mut next = self.space()?;
        if JSON && !first && next != close {
            if next != b',' {
                return Err(self.unexpected());
            }
            self.at += 1;
            next = self.space()?;
        }
        self.at += usize::from(next == close);
        Ok(next != close)
    }

    /// Calls `item` at each item of the collection that opens here and ends with `close`.
    #[inline(always)]
    pub fn each(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<(), Stop>) -> Result<(), Stop> {
        self.at += 1;
        self.nested(|scanner| {
            let mut first = true;
            while scanner.more(close, first)? {
                first = false;
                item(scanner)?;
            }
            Ok(())
        })
    }

    /// Steps from a map's key to its value.
    #[inline(always)]
    pub fn after_key(&mut self) -> Result<(), Stop> {
        match self.space()? {
            b':' if JSON => self.at += 1,
            b'}' => return Err(Stop::OddMap),
            _ if JSON => return Err(self.unexpected()),
            _ => {}
        }
        Ok(())
    }

    /// The bytes up to the next delimiter.
    #[inline(always)]
    pub fn token(&mut self) -> &'a [u8] {
        let rest = &self.bytes[self.at..];
        let length = rest.iter().position(|&byte| Self::ends_token(byte)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    #[inline(always)]
    pub fn ends_token(byte: u8) -> bool {
        Self::CLASSES[byte as usize] & ENDS_TOKEN != 0
    }

    /// Reads one value.
    #[inline(always)]
    pub fn value(&mut self) -> Result<Value, Stop> {
        self.simple_value().map_or_else(|| self.spaced_value(), Ok)
    }

    /// The slow path of [`Scanner::value`], for a value that white space precedes or that is not simple.
    fn spaced_value(&mut self) -> Result<Value, Stop> {
        self.space()?;
        self.simple_value().map_or_else(|| self.any_value(), Ok)
    }

    fn any_value(&mut self) -> Result<Value, Stop> {
        match self.peek() {
            b'[' if let Some(list) = self.naturals() => Ok(list),
            b'[' => self.collect(b']', Values::list),
            b'(' if !JSON => self.collect(b')', Values::list),
            b'{' => self.map(Self::value),
            b'"' => self.string(),
            b':' if !JSON => {
                self.at += 1;
                let name = self.token();
                self.intern(name)
            }
            b'#' if !JSON => self.dispatch(),
            b'\\' if !JSON => self.character(),
            _ => match (self.token(), JSON) {
                (b"nil", false) | (b"null", true) => Ok(Value::NIL),
                (b"true", _) => Ok(Value::TRUE),
                (b"false", _) => Ok(Value::FALSE),
                ([], _) => Err(self.unexpected()),
                (token @ ([b'0'..=b'9', ..] | [b'-' | b'+', b'0'..=b'9', ..]), _) => self.number(token),
                (token @ (b"NaN" | b"Infinity" | b"-Infinity"), true) => self.number(token),
                (_, true) => Err(Stop::BareWord),
                (symbol, false) => self.intern(symbol),
            },
        }
    }

    /// Reads the items of the collection that opens here, and has `build` make a value of them.
    #[inline(always)]
    fn collect(&mut self, close: u8, build: impl FnOnce(&mut Values, &[Value]) -> Value) -> Result<Value, Stop> {
        let base = self.stack.len();
        self.each(close, |scanner| {
            let item = scanner.value()?;
            scanner.stack.push(item);
            Ok(())
        })?;
        let value = build(self.values, &self.stack[base..]);
        self.stack.truncate(base);
        Ok(value)
    }

    /// Reads the map that opens here, each of whose keys `read_key` reads.
    fn map(&mut self, read_key: impl Fn(&mut Self) -> Result<Value, Stop>) -> Result<Value, Stop> {
        let mut pairs = Vec::new();
        self.each(b'}', |scanner| {
            let key = read_key(scanner)?;
            scanner.after_key()?;
            let brackets = match scanner.tagged.then(|| scanner.values.as_text(key)) {
                Some(Some("#map")) => TAG_DEPTH,
                Some(Some("#set")) => 1,
                _ => 0,
            };
            pairs.push([key, scanner.within_tag(brackets, Self::value)?]);
            Ok(())
        })?;
        if self.tagged
            && let [[tag, inner]] = pairs[..]
            && let Some(value) = self.untag(tag, inner)
        {
            return Ok(value);
        }
        let count = pairs.len();
        let map = self.values.map(pairs);
        if self.values.as_map(map).is_some_and(|pairs| pairs.len() < count) { Err(Stop::RepeatedKey) } else { Ok(map) }
    }

    /// The value that `{tag: inner}` spells, or `None` if that is an ordinary map.
    fn untag(&mut self, tag: Value, inner: Value) -> Option<Value> {
        let values = &mut *self.values;
        match values.as_text(tag)? {
            "#set" => Some(values.set(values.as_items(inner)?.to_vec())),
            "#map" => {
                let pairs = values.as_items(inner)?.iter().map(|&pair| values.as_pair(pair)).collect::<Option<_>>()?;
                Some(values.map(pairs))
            }
            "#number" => {
                let spelling = values.as_text(inner)?.to_owned();
                self.number(spelling.as_bytes()).ok()
            }
            _ => None,
        }
    }

    /// Steps over one value without interning any of it.
    #[inline(always)]
    pub fn skip(&mut self) -> Result<(), Stop> {
        if self.space()?.is_ascii_digit() {
            self.at += self.eight_digits().1;
            self.token();
            return Ok(());
        }
        self.skip_any()
    }

    fn skip_any(&mut self) -> Result<(), Stop> {
        match (self.peek(), self.byte(1)) {
            (b'[', _) => self.each(b']', Self::skip),
            (b'(', _) if !JSON => self.each(b')', Self::skip),
            (b'{', _) if !JSON => self.each(b'}', Self::skip),
            // A header is skipped before it is known to be one, so any object here may be a tag.
            (b'{', _) => self.within_tag(TAG_DEPTH, |scanner| {
                scanner.each(b'}', |scanner| {
                    scanner.skip()?;
                    scanner.after_key()?;
                    scanner.skip()
                })
            }),
            (b'"', _) => self.raw_string().map(drop),
            (b'\\', _) if !JSON => self.character().map(drop),
            (b'#', b'<') if !JSON => self.unreadable_object().map(drop),
            (b'#', next) if !JSON && next != b'#' && next != b'\'' => {
                self.token();
                self.nested(Self::skip)
            }
            _ if self.token().is_empty() => Err(self.unexpected()),
            _ => Ok(()),
        }
    }

    /// Reads a value that must be all that is left.
    pub fn only_value(&mut self) -> Result<Value, Stop> {
        if self.tagged {
            // A file of ours may yet put its own levels around it.
            self.depth = WRAPPING_DEPTH;
        }
        let value = self.value()?;
        self.end().map(|()| value)
    }

    /// Fails unless only white space is left.
    pub fn end(&mut self) -> Result<(), Stop> {
        self.space()?;
        if self.at_end() { Ok(()) } else { Err(Stop::Unexpected) }
    }

    /// Moves to the map that must come next.
    #[inline]
    fn expect_map(&mut self) -> Result<(), Stop> {
        match self.space()? {
            b'{' => Ok(()),
            _ if self.at_end() => Err(Stop::Truncated),
            _ => Err(Stop::NotAMap),
        }
    }

    /// Steps into the map that must come next.
    #[inline]
    pub fn open_map(&mut self) -> Result<(), Stop> {
        self.expect_map().map(|()| self.at += 1)
    }

    /// Calls `field` with the name of each field of the map that comes next, to read or skip its value.
    pub fn fields(&mut self, mut field: impl FnMut(&mut Self, &[u8]) -> Result<(), Stop>) -> Result<(), Stop> {
        self.expect_map()?;
        let mut names = foldhash::HashSet::default();
        self.each(b'}', |scanner| {
            let name = scanner.name()?.to_vec();
            scanner.after_key()?;
            field(scanner, &name)?;
            if names.insert(name) { Ok(()) } else { Err(Stop::RepeatedKey) }
        })
    }
}
