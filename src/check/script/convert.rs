//! Converts between a [`Datum`] and a value on the interpreter's heap.

use starlark::eval::Evaluator;
use starlark::values::dict::{AllocDict, DictRef};
use starlark::values::float::StarlarkFloat;
use starlark::values::list::{AllocList, ListRef};
use starlark::values::tuple::{AllocTuple, TupleRef};
use starlark::values::{Heap, UnpackValue, Value as Starlark, ValueLike};

use super::builtins;
use super::datum::{Collection, Datum, Encoder, Token, Tokens};

/// A list that holds itself is nested without end. Bundles hold values well past this depth.
const MAX_DEPTH: u32 = 100;

/// A list that holds another twice, which does the same, has more parts than memory can hold.
const MAX_PARTS: usize = 1 << 22;

/// What becomes of the order of a dict's or a set's entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DictOrder {
    /// `{"a": 1, "b": 2}` and `{"b": 2, "a": 1}` stay two values.
    Kept,
    /// They become one.
    Sorted,
}

impl Datum {
    /// An error says what the value holds that a datum cannot.
    pub fn of_starlark<'v>(value: Starlark<'v>, order: DictOrder, heap: Heap<'v>) -> Result<Datum, String> {
        let mut encoder = Encoder::default();
        encoder.starlark(value, order, heap)?;
        Ok(encoder.finish())
    }

    /// A copy that the script may change.
    pub fn to_starlark<'v>(&self, evaluator: &mut Evaluator<'v, '_, '_>) -> Starlark<'v> {
        let mut tokens = self.tokens();
        let first = tokens.read();
        Decoder { heap: evaluator.heap(), evaluator, tokens, items: Vec::new() }.value(first)
    }
}

impl Encoder {
    /// Writes a value of the script. See [`Datum::of_starlark`].
    pub fn starlark<'v>(&mut self, value: Starlark<'v>, order: DictOrder, heap: Heap<'v>) -> Result<(), String> {
        Conversion { encoder: self, order, heap, depth: 0, parts: 0 }.value(value)
    }
}

/// The writing of one value of the script.
struct Conversion<'a, 'v> {
    encoder: &'a mut Encoder,
    order: DictOrder,
    heap: Heap<'v>,
    depth: u32,
    parts: usize,
}

impl<'v> Conversion<'_, 'v> {
    /// Most parts of a large state are small integers, so they are written without a call.
    #[inline(always)]
    fn value(&mut self, value: Starlark<'v>) -> Result<(), String> {
        match value.unpack_i32() {
            Some(number) => self.encoder.int(number),
            None => self.other_value(value)?,
        }
        Ok(())
    }

    fn other_value(&mut self, value: Starlark<'v>) -> Result<(), String> {
        if let Some(text) = value.unpack_str() {
            self.encoder.text(text);
        } else if value.is_none() {
            self.encoder.none();
        } else if let Some(list) = ListRef::from_value(value) {
            self.sequence(Collection::List, list.content())?;
        } else if let Some(dict) = DictRef::from_value(value) {
            self.entries(Collection::Dict, dict.iter().map(|(key, value)| (key, Some(value))))?;
        } else if let Some(tuple) = TupleRef::from_value(value) {
            self.sequence(Collection::Tuple, tuple.content())?;
        } else if let Some(truth) = value.unpack_bool() {
            self.encoder.boolean(truth);
        } else if let Some(float) = value.downcast_ref::<StarlarkFloat>() {
            self.encoder.float(float.0);
        } else if value.get_type() == "int" {
            self.encoder.any_int(large_int(value)?);
        } else if value.get_type() == "set" {
            let elements: Vec<_> = value.iterate(self.heap).map_err(|error| error.to_string())?.collect();
            self.entries(Collection::Set, elements.into_iter().map(|element| (element, None)))?;
        } else {
            let expected = "None, a boolean, a number, a string, a list, a tuple, a dict or a set";
            return Err(format!("a {}, where {expected} is needed", value.get_type()));
        }
        Ok(())
    }

    fn sequence(&mut self, collection: Collection, items: &[Starlark<'v>]) -> Result<(), String> {
        self.begin(collection, items.len())?;
        for &item in items {
            self.value(item)?;
        }
        self.end();
        Ok(())
    }

    /// A set's entries are keys with no value.
    fn entries(
        &mut self,
        collection: Collection,
        entries: impl ExactSizeIterator<Item = (Starlark<'v>, Option<Starlark<'v>>)>,
    ) -> Result<(), String> {
        self.begin(collection, entries.len())?;
        let mut starts = Vec::with_capacity(entries.len());
        for (key, value) in entries {
            starts.push(self.encoder.position());
            self.value(key)?;
            if let Some(value) = value {
                self.value(value)?;
            }
        }
        if self.order == DictOrder::Sorted {
            self.encoder.sort_entries(&starts);
        }
        self.end();
        Ok(())
    }

    fn begin(&mut self, collection: Collection, parts: usize) -> Result<(), String> {
        self.depth += 1;
        self.parts += parts;
        if self.depth > MAX_DEPTH || self.parts > MAX_PARTS {
            return Err(format!(
                "a value that is nested more than {MAX_DEPTH} deep, or has more than {MAX_PARTS} parts"
            ));
        }
        self.encoder.begin(collection);
        Ok(())
    }

    fn end(&mut self) {
        self.depth -= 1;
        self.encoder.end();
    }
}

fn large_int(value: Starlark) -> Result<i128, &'static str> {
    // Hashes are often unsigned, and a failed attempt is slow, so that type is tried first.
    if let Ok(Some(number)) = u64::unpack_value_impl(value) {
        return Ok(number.into());
    }
    value.to_str().parse().map_err(|_| "an integer of more than 128 bits")
}

/// The making of one value for the script.
struct Decoder<'a, 'v, 'm, 'e> {
    evaluator: &'a mut Evaluator<'v, 'm, 'e>,
    heap: Heap<'v>,
    tokens: Tokens<'a>,
    /// The items so far of each collection that has begun and not ended.
    items: Vec<Starlark<'v>>,
}

impl<'v> Decoder<'_, 'v, '_, '_> {
    /// The value that begins with `token`.
    #[inline(always)]
    fn value(&mut self, token: Token) -> Starlark<'v> {
        match token {
            Token::Int(number) => self.heap.alloc(number),
            Token::Text(text) => self.heap.alloc(&*text),
            Token::None => Starlark::new_none(),
            Token::Bool(truth) => Starlark::new_bool(truth),
            Token::LargeInt(number) => self.large_int(number),
            Token::Float(number) => self.heap.alloc(number),
            Token::Begin(collection) => self.collection(collection),
            Token::End => unreachable!("no value begins with an end"),
        }
    }

    fn collection(&mut self, collection: Collection) -> Starlark<'v> {
        let start = self.items.len();
        loop {
            let item = match self.tokens.read() {
                Token::End => break,
                token => self.value(token),
            };
            self.items.push(item);
        }
        let items = &self.items[start..];
        let value = match collection {
            Collection::List => self.heap.alloc(AllocList(items.iter().copied())),
            Collection::Tuple => self.heap.alloc(AllocTuple(items.iter().copied())),
            Collection::Dict => {
                self.heap.alloc(AllocDict(items.as_chunks().0.iter().map(|&[key, value]| (key, value))))
            }
            Collection::Set => builtins::set_of(items, self.evaluator),
        };
        self.items.truncate(start);
        value
    }

    fn large_int(&self, number: i128) -> Starlark<'v> {
        let heap = self.heap;
        if let Ok(unsigned) = u64::try_from(number) {
            return heap.alloc(unsigned);
        }
        let (high, low) = (heap.alloc((number >> u64::BITS) as i64), heap.alloc(number as u64));
        let whole = high.left_shift(heap.alloc(u64::BITS), heap).and_then(|high| high.add(low, heap));
        whole.expect("Starlark's integers have any size")
    }
}
