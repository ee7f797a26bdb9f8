//! Interned values: two values of one table are structurally equal exactly when their handles are.

mod abridge;
mod known;
mod pairs;
mod print;
mod scratch;

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

#[cfg(feature = "check")]
pub(crate) use abridge::Member;
use pairs::Pairs;
pub use print::Syntax;
pub(crate) use scratch::Scratch;

/// A handle to a value in a [`Values`] table. Its `Ord` is arbitrary; see [`Values::compare`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

/// Handles from here up index the table; those below are integers, which need no lookup.
const TABLE: u32 = 1 << 31;
const INLINE_ZERO: i64 = 1 << 30;

impl Value {
    /// No value at all, such as the key of an operation that has none. It views as nil.
    pub const ABSENT: Value = Value(u32::MAX);

    /// The handle of an integer of up to 30 bits, which is the same in every table.
    #[inline]
    pub const fn small(n: i64) -> Option<Value> {
        if -INLINE_ZERO <= n && n < INLINE_ZERO { Some(Value((n + INLINE_ZERO) as u32)) } else { None }
    }

    /// The inverse of [`Value::small`].
    #[inline]
    pub const fn as_small(self) -> Option<i64> {
        if self.0 < TABLE { Some(self.0 as i64 - INLINE_ZERO) } else { None }
    }

    /// The handle of a boolean, which is the same in every table.
    pub const fn boolean(truth: bool) -> Value {
        if truth { Value::TRUE } else { Value::FALSE }
    }

    /// Whether the value is nil or absent.
    #[inline]
    pub fn is_nil(self) -> bool {
        self == Value::NIL || self == Value::ABSENT
    }

    /// `None` for [`Value::ABSENT`].
    pub fn present(self) -> Option<Value> {
        (self != Value::ABSENT).then_some(self)
    }
}

/// What a [`Value`] stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View<'a> {
    /// `nil` or `null`.
    Nil,
    /// `true` or `false`.
    Bool(bool),
    /// An integer that fits 64 bits.
    Int(i64),
    /// Any other number, in its one canonical spelling.
    Number(&'a str),
    /// A string, keyword, symbol or character.
    Text(&'a str),
    /// A list or vector.
    List(&'a [Value]),
    /// A set, without repeats.
    Set(&'a [Value]),
    /// A map, as key and value pairs.
    Map(&'a [[Value; 2]]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Constant,
    /// Too large for a handle of its own, but within 64 bits.
    Int,
    Number,
    Text,
    Pair,
    List,
    Set,
    Map,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    /// The start and length of its text or items. A pair holds its items here instead, and an integer its halves.
    words: [Value; 2],
    kind: Kind,
}

/// The table that gives [`Value`] handles their meaning.
#[derive(Clone, Debug)]
pub struct Values {
    entries: Vec<Entry>,
    text: String,
    items: Vec<Value>,
    /// Pairs of hash and entry number; keeping the hash spares a cache miss for each entry on growth.
    index: HashTable<(u32, u32)>,
    /// Lists of two, which every event of a keyed history has, found without a look at `entries`.
    pairs: Pairs,
    hasher: RandomState,
    /// False only in a [`Scratch`], where each list gets a new handle.
    shares_lists: bool,
}

impl Default for Values {
    fn default() -> Self {
        static SEEDED: LazyLock<Values> = LazyLock::new(|| {
            let mut values = Values {
                entries: vec![Entry { words: [Value::NIL; 2], kind: Kind::Constant }; known::CONSTANTS],
                text: String::new(),
                items: Vec::new(),
                index: HashTable::new(),
                pairs: Default::default(),
                hasher: RandomState::default(),
                shares_lists: true,
            };
            for name in known::NAMES {
                values.text(name);
            }
            values
        });
        SEEDED.clone()
    }
}

/// A stored 32-bit hash as a table wants it: it picks the bucket by the low bits and the tag by the high ones.
pub(crate) fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Values {
    /// Interns an integer.
    #[inline]
    pub fn int(&mut self, n: i64) -> Value {
        Value::small(n).unwrap_or_else(|| self.intern_int(n))
    }

    fn intern_int(&mut self, n: i64) -> Value {
        let (hash, entry) = (self.hasher.hash_one(n) as u32, Entry::of_int(n));
        self.find(hash, Kind::Int, |found| found.words == entry.words).unwrap_or_else(|| self.insert(hash, entry))
    }

    /// Interns a number that [`Values::int`] cannot take, given in its canonical spelling.
    pub fn number(&mut self, canonical: &str) -> Value {
        match canonical.parse() {
            Ok(n) => self.int(n),
            Err(_) => self.intern_text(Kind::Number, canonical),
        }
    }

    /// Interns a string.
    #[inline]
    pub fn text(&mut self, text: &str) -> Value {
        self.intern_text(Kind::Text, text)
    }

    /// The handle of a string, if the table has it.
    pub(crate) fn find_text(&self, text: &str) -> Option<Value> {
        let hash = self.hasher.hash_one(text) as u32;
        self.find(hash, Kind::Text, |found| self.text.as_bytes()[found.range()] == *text.as_bytes())
    }

    /// Interns a list.
    #[inline(always)]
    pub fn list(&mut self, items: &[Value]) -> Value {
        let &[first, second] = items else { return self.intern_items(Kind::List, items) };
        match self.pairs.recall([first, second]) {
            Some(known) => known,
            None => self.intern_pair([first, second]),
        }
    }

    fn intern_pair(&mut self, pair: [Value; 2]) -> Value {
        let mut add = || Entry { words: pair, kind: Kind::Pair }.push(&mut self.entries);
        if self.shares_lists { self.pairs.find_or(pair, add) } else { add() }
    }

    /// Interns the set of `items`.
    pub fn set(&mut self, mut items: Vec<Value>) -> Value {
        items.sort_unstable();
        items.dedup();
        self.intern_items(Kind::Set, &items)
    }

    /// Interns a map. Of pairs with one key, the last wins.
    pub fn map(&mut self, mut pairs: Vec<[Value; 2]>) -> Value {
        pairs.reverse();
        pairs.sort_by_key(|pair| pair[0]);
        pairs.dedup_by_key(|pair| pair[0]);
        self.intern_items(Kind::Map, pairs.as_flattened())
    }

    #[inline]
    fn intern_text(&mut self, kind: Kind, text: &str) -> Value {
        let hash = self.hasher.hash_one(text) as u32;
        if let Some(found) = self.find(hash, kind, |found| self.text.as_bytes()[found.range()] == *text.as_bytes()) {
            return found;
        }
        let start = self.text.len();
        self.text.push_str(text);
        self.insert(hash, Entry::of_range(kind, start, text.len()))
    }

    #[inline]
    fn intern_items(&mut self, kind: Kind, items: &[Value]) -> Value {
        let entry = Entry::of_range(kind, self.items.len(), items.len());
        if kind == Kind::List && !self.shares_lists {
            self.items.extend_from_slice(items);
            return entry.push(&mut self.entries);
        }
        let hash = self.hasher.hash_one(items) as u32;
        if let Some(found) = self.find(hash, kind, |found| self.items[found.range()] == *items) {
            return found;
        }
        self.items.extend_from_slice(items);
        self.insert(hash, entry)
    }

    #[inline]
    fn find(&self, hash: u32, kind: Kind, same: impl Fn(Entry) -> bool) -> Option<Value> {
        let matches = |&(stored, id): &(u32, u32)| {
            stored == hash && {
                let entry = self.entries[id as usize];
                entry.kind == kind && same(entry)
            }
        };
        self.index.find(spread(hash), matches).map(|&(_, id)| Value(TABLE + id))
    }

    fn insert(&mut self, hash: u32, entry: Entry) -> Value {
        let value = entry.push(&mut self.entries);
        self.index.insert_unique(spread(hash), (hash, value.0 - TABLE), |&(hash, _)| spread(hash));
        value
    }

    #[inline]
    fn entry(&self, value: Value) -> Option<&Entry> {
        self.entries.get(value.0.checked_sub(TABLE)? as usize)
    }

    /// What `value` stands for.
    #[inline]
    pub fn view(&self, value: Value) -> View<'_> {
        let Some(entry) = self.entry(value) else {
            return value.as_small().map_or(View::Nil, View::Int);
        };
        match entry.kind {
            Kind::Constant if value == Value::NIL => View::Nil,
            Kind::Constant => View::Bool(value == Value::TRUE),
            Kind::Int => View::Int(entry.int()),
            Kind::Number => View::Number(&self.text[entry.range()]),
            Kind::Text => View::Text(&self.text[entry.range()]),
            Kind::Pair => View::List(&entry.words),
            Kind::List => View::List(&self.items[entry.range()]),
            Kind::Set => View::Set(&self.items[entry.range()]),
            Kind::Map => View::Map(self.items[entry.range()].as_chunks().0),
        }
    }

    /// The value as a 64-bit integer.
    #[inline]
    pub fn as_int(&self, value: Value) -> Option<i64> {
        if let View::Int(n) = self.view(value) { Some(n) } else { None }
    }

    /// The value as a string.
    #[inline]
    pub fn as_text(&self, value: Value) -> Option<&str> {
        if let View::Text(text) = self.view(value) { Some(text) } else { None }
    }

    /// The items of a list or set.
    #[inline]
    pub fn as_items(&self, value: Value) -> Option<&[Value]> {
        let entry = self.entry(value)?;
        match entry.kind {
            Kind::Pair => Some(&entry.words),
            Kind::List | Kind::Set => Some(&self.items[entry.range()]),
            _ => None,
        }
    }

    /// The items of a list of two.
    #[inline]
    pub fn as_pair(&self, value: Value) -> Option<[Value; 2]> {
        self.entry(value).filter(|entry| entry.kind == Kind::Pair).map(|entry| entry.words)
    }

    /// The pairs of a map.
    pub fn as_map(&self, value: Value) -> Option<&[[Value; 2]]> {
        if let View::Map(pairs) = self.view(value) { Some(pairs) } else { None }
    }

    /// What a map holds under the string or keyword `name`.
    pub fn field(&self, map: Value, name: &str) -> Option<Value> {
        self.as_map(map)?.iter().find(|pair| self.as_text(pair[0]) == Some(name)).map(|pair| pair[1])
    }

    /// The value of a number, rounded.
    pub fn as_float(&self, value: Value) -> Option<f64> {
        match self.view(value) {
            View::Int(n) => Some(n as f64),
            View::Number(text) => match text.split_once('/') {
                Some((above, below)) => Some(above.parse::<f64>().ok()? / below.parse::<f64>().ok()?),
                None => text.trim_start_matches('#').parse().ok(),
            },
            _ => None,
        }
    }

    /// A total order that does not depend on the table: numbers by size, strings and lists lexically.
    pub fn compare(&self, a: Value, b: Value) -> Ordering {
        if a == b || (a.0 < TABLE && b.0 < TABLE) {
            return a.cmp(&b);
        }
        let lexical = |a: &[Value], b: &[Value]| {
            let differing = a.iter().zip(b).find(|(a, b)| a != b);
            differing.map_or(a.len().cmp(&b.len()), |(&a, &b)| self.compare(a, b))
        };
        let rank = |view: View| match view {
            View::Nil => 0,
            View::Bool(truth) => 1 + u8::from(truth),
            View::Int(_) | View::Number(_) => 3,
            View::Text(_) => 4,
            View::List(_) => 5,
            View::Set(_) => 6,
            View::Map(_) => 7,
        };
        match (self.view(a), self.view(b)) {
            (View::Int(a), View::Int(b)) => a.cmp(&b),
            (View::Int(_) | View::Number(_), View::Int(_) | View::Number(_)) => {
                let size = |value| self.as_float(value).unwrap_or(f64::NAN);
                size(a).total_cmp(&size(b)).then_with(|| {
                    let digits = self.edn(a).to_string().cmp(&self.edn(b).to_string());
                    if size(a) < 0.0 { digits.reverse() } else { digits }
                })
            }
            (View::Text(a), View::Text(b)) => a.cmp(b),
            (View::List(a), View::List(b)) => lexical(a, b),
            (View::Set(a), View::Set(b)) => lexical(&self.sorted(a), &self.sorted(b)),
            (View::Map(a), View::Map(b)) => {
                lexical(self.sorted_pairs(a).as_flattened(), self.sorted_pairs(b).as_flattened())
            }
            (a, b) => rank(a).cmp(&rank(b)),
        }
    }

    /// `items` in the order of [`Values::compare`].
    pub fn sorted(&self, items: &[Value]) -> Vec<Value> {
        let mut items = items.to_vec();
        items.sort_unstable_by(|&a, &b| self.compare(a, b));
        items
    }

    fn sorted_pairs(&self, pairs: &[[Value; 2]]) -> Vec<[Value; 2]> {
        let mut pairs = pairs.to_vec();
        pairs.sort_unstable_by(|a, b| self.compare(a[0], b[0]));
        pairs
    }

    /// Copies a value from another table.
    pub fn import(&mut self, source: &Values, value: Value) -> Value {
        if value.0 < TABLE || value == Value::ABSENT || value.is_known() {
            return value;
        }
        let mut all = |items: &[Value]| items.iter().map(|&item| self.import(source, item)).collect::<Vec<_>>();
        match source.view(value) {
            View::Nil | View::Bool(_) => value,
            View::Int(n) => self.int(n),
            View::Number(text) => self.number(text),
            View::Text(text) => self.text(text),
            View::List(items) => {
                let items = all(items);
                self.list(&items)
            }
            View::Set(items) => {
                let items = all(items);
                self.set(items)
            }
            View::Map(pairs) => {
                let items = all(pairs.as_flattened());
                self.map(items.as_chunks().0.to_vec())
            }
        }
    }

    /// Roughly the memory that the table holds.
    pub fn bytes(&self) -> usize {
        self.entries.len() * size_of::<Entry>()
            + self.text.len()
            + self.items.len() * 4
            + self.index.capacity() * 9
            + self.pairs.bytes()
    }
}

impl Entry {
    fn of_range(kind: Kind, start: usize, length: usize) -> Entry {
        assert!(start + length < u32::MAX as usize, "more than 4 GiB of distinct values");
        Entry { words: [Value(start as u32), Value(length as u32)], kind }
    }

    fn of_int(n: i64) -> Entry {
        Entry { words: [Value(n as u32), Value((n >> 32) as u32)], kind: Kind::Int }
    }

    #[inline]
    fn int(self) -> i64 {
        let [low, high] = self.words.map(|word| i64::from(word.0));
        high << 32 | low
    }

    fn push(self, entries: &mut Vec<Entry>) -> Value {
        entries.push(self);
        Value(TABLE + entries.len() as u32 - 1)
    }

    #[inline]
    fn range(self) -> std::ops::Range<usize> {
        let [start, length] = self.words.map(|word| word.0 as usize);
        start..start + length
    }
}
