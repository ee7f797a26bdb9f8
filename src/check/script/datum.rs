//! The values that pass between a history and a script.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use starlark::values::dict::{AllocDict, DictRef};
use starlark::values::float::StarlarkFloat;
use starlark::values::list::{AllocList, ListRef};
use starlark::values::tuple::{AllocTuple, TupleRef};
use starlark::values::{Heap, Value as Starlark, ValueLike};

use crate::kernel::value::{Value, Values, View};

/// A list that holds itself is nested without end. Bundles hold values well past this depth.
const MAX_DEPTH: u32 = 100;

/// A list that holds another twice, which does the same, has more parts than memory can hold.
const MAX_PARTS: usize = 1 << 22;

/// A value that is compared by its content, and belongs to no table or heap.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Datum {
    None,
    Bool(bool),
    Int(i128),
    /// Its bits.
    Float(u64),
    Text(Arc<str>),
    List(Arc<[Datum]>),
    Tuple(Arc<[Datum]>),
    /// Sorted by key.
    Dict(Arc<[(Datum, Datum)]>),
}

impl Datum {
    pub fn of_value(value: Value, values: &Values) -> Datum {
        let all = |items: &[Value]| items.iter().map(|&item| Datum::of_value(item, values)).collect();
        match values.view(value) {
            View::Nil => Datum::None,
            View::Bool(truth) => Datum::Bool(truth),
            View::Int(number) => Datum::Int(number.into()),
            View::Number(text) => match (text.parse(), values.as_float(value)) {
                (Ok(number), _) => Datum::Int(number),
                (_, Some(float)) if text.contains(['.', '#']) => Datum::Float(float.to_bits()),
                // A float would make two ratios or huge integers equal that are not.
                _ => Datum::Text(text.into()),
            },
            View::Text(text) => Datum::Text(text.into()),
            View::List(items) => Datum::List(all(items)),
            View::Set(items) => Datum::List(all(&values.sorted(items))),
            View::Map(pairs) => {
                let entry = |&[key, value]: &[Value; 2]| {
                    (Datum::of_value(key, values).as_key(), Datum::of_value(value, values))
                };
                Datum::dict(pairs.iter().map(entry).collect())
            }
        }
    }

    /// The same with tuples for its lists and dicts, which cannot be keys in Starlark.
    fn as_key(&self) -> Datum {
        match self {
            Datum::List(items) => Datum::Tuple(items.iter().map(Datum::as_key).collect()),
            Datum::Dict(entries) => Datum::Tuple(
                entries.iter().map(|(key, value)| Datum::Tuple([key.clone(), value.as_key()].into())).collect(),
            ),
            other => other.clone(),
        }
    }

    fn dict(mut entries: Vec<(Datum, Datum)>) -> Datum {
        entries.sort_unstable();
        Datum::Dict(entries.into())
    }

    pub fn to_value(&self, values: &mut Values) -> Value {
        match self {
            Datum::None => Value::NIL,
            Datum::Bool(truth) => Value::boolean(*truth),
            Datum::Int(number) => values.number(&number.to_string()),
            Datum::Float(_) => values.text(&self.to_string()),
            Datum::Text(text) => values.text(text),
            Datum::List(items) | Datum::Tuple(items) => {
                let items: Vec<Value> = items.iter().map(|item| item.to_value(values)).collect();
                values.list(&items)
            }
            Datum::Dict(entries) => {
                let pairs = entries.iter().map(|(key, value)| [key.to_value(values), value.to_value(values)]).collect();
                values.map(pairs)
            }
        }
    }

    /// An error says what the value holds that a state cannot.
    pub fn of_starlark(value: Starlark) -> Result<Datum, String> {
        Datum::convert(value, 0, &mut 0)
    }

    fn convert(value: Starlark, depth: u32, parts: &mut usize) -> Result<Datum, String> {
        *parts += 1;
        if depth > MAX_DEPTH || *parts > MAX_PARTS {
            return Err(format!(
                "a value that is nested more than {MAX_DEPTH} deep, or has more than {MAX_PARTS} parts"
            ));
        }
        let mut inner = |item| Datum::convert(item, depth + 1, parts);
        Ok(if value.is_none() {
            Datum::None
        } else if let Some(truth) = value.unpack_bool() {
            Datum::Bool(truth)
        } else if let Some(number) = value.unpack_i32() {
            Datum::Int(number.into())
        } else if let Some(text) = value.unpack_str() {
            Datum::Text(text.into())
        } else if let Some(list) = ListRef::from_value(value) {
            Datum::List(list.iter().map(inner).collect::<Result<_, _>>()?)
        } else if let Some(tuple) = TupleRef::from_value(value) {
            Datum::Tuple(tuple.iter().map(inner).collect::<Result<_, _>>()?)
        } else if let Some(dict) = DictRef::from_value(value) {
            Datum::dict(
                dict.iter().map(|(key, value)| Ok((inner(key)?, inner(value)?))).collect::<Result<_, String>>()?,
            )
        } else if let Some(float) = value.downcast_ref::<StarlarkFloat>() {
            Datum::Float(float.0.to_bits())
        } else if value.get_type() == "int" {
            Datum::Int(value.to_str().parse().map_err(|_| "an integer of more than 128 bits")?)
        } else {
            return Err(format!(
                "a {}, where None, a boolean, a number, a string, a list or a dict is needed",
                value.get_type()
            ));
        })
    }

    pub fn to_starlark<'v>(&self, heap: Heap<'v>) -> Starlark<'v> {
        match self {
            Datum::None => Starlark::new_none(),
            Datum::Bool(truth) => Starlark::new_bool(*truth),
            Datum::Int(number) => match i64::try_from(*number) {
                Ok(small) => heap.alloc(small),
                Err(_) => {
                    let high = heap.alloc((number >> 64) as i64).left_shift(heap.alloc(64), heap);
                    high.and_then(|high| high.add(heap.alloc(*number as u64), heap))
                        .expect("Starlark's integers have any size")
                }
            },
            Datum::Float(bits) => heap.alloc(f64::from_bits(*bits)),
            Datum::Text(text) => heap.alloc(&**text),
            Datum::List(items) => heap.alloc(AllocList(items.iter().map(|item| item.to_starlark(heap)))),
            Datum::Tuple(items) => heap.alloc(AllocTuple(items.iter().map(|item| item.to_starlark(heap)))),
            Datum::Dict(entries) => heap
                .alloc(AllocDict(entries.iter().map(|(key, value)| (key.to_starlark(heap), value.to_starlark(heap))))),
        }
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        let held = match self {
            Datum::Text(text) => text.len(),
            Datum::List(items) | Datum::Tuple(items) => items.iter().map(Datum::bytes).sum(),
            Datum::Dict(entries) => entries.iter().map(|(key, value)| key.bytes() + value.bytes()).sum(),
            _ => 0,
        };
        size_of::<Datum>() + held
    }
}

/// As Starlark prints it, cut short for a message.
impl Display for Datum {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        const LONGEST: usize = 200;
        let text = Heap::temp(|heap| self.to_starlark(heap).to_repr());
        write!(out, "{text:.LONGEST$}{}", if text.chars().count() > LONGEST { "…" } else { "" })
    }
}
