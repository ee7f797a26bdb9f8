//! The shape of a `txn-v1` document, and the rules that one field can be held to by itself.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use foldhash::HashSet;
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, Unexpected, Visitor};

use crate::kernel::history::{Level, Status, StepKind};

const MOST_NAME_UNITS: usize = 256;
const LAST_INSTANT: f64 = ((1u64 << 53) - 1) as f64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Document<'a> {
    #[serde(default, rename = "schemaVersion", deserialize_with = "schema_version")]
    _schema_version: (),
    #[serde(default, rename = "name")]
    _name: String,
    #[serde(default, deserialize_with = "level")]
    pub model: Option<Level>,
    #[serde(borrow)]
    pub initial: ByKey<'a, Name<'a>>,
    pub transactions: Vec<Object<Transaction<'a>>>,
    #[serde(default)]
    pub version_orders: ByKey<'a, Vec<Name<'a>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Transaction<'a> {
    #[serde(borrow)]
    pub id: Name<'a>,
    #[serde(deserialize_with = "status")]
    pub status: Status,
    pub ops: Vec<Object<Access<'a>>>,
    #[serde(default, deserialize_with = "instant")]
    pub start: Option<i64>,
    #[serde(default, deserialize_with = "instant")]
    pub end: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Access<'a> {
    #[serde(rename = "type", deserialize_with = "step_kind")]
    pub kind: StepKind,
    #[serde(borrow)]
    pub key: Name<'a>,
    pub version: Name<'a>,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An id, a key or a version.
pub(super) struct Name<'a>(pub Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Name<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let Text(text) = Text::deserialize(input)?;
        if text.is_empty() || (text.len() > MOST_NAME_UNITS && text.encode_utf16().count() > MOST_NAME_UNITS) {
            return Err(Error::custom(format!("an id, key or version must have 1 to {MOST_NAME_UNITS} UTF-16 units")));
        } else if text.bytes().any(|byte| byte.is_ascii_control()) {
            return Err(Error::custom(format!("{text:?} holds a control character")));
        }
        Ok(Name(text))
    }
}

fn one_of<'de, D: Deserializer<'de>, T: Copy>(input: D, names: &'static [&str], meanings: &[T]) -> Result<T, D::Error> {
    let Text(text) = Text::deserialize(input)?;
    let found = names.iter().position(|&name| name == text);
    found.map(|index| meanings[index]).ok_or_else(|| Error::unknown_variant(&text, names))
}

fn level<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Level>, D::Error> {
    one_of(input, &["serializable", "strict-serializable"], &[Level::Serializable, Level::StrictSerializable]).map(Some)
}

fn status<'de, D: Deserializer<'de>>(input: D) -> Result<Status, D::Error> {
    one_of(input, &["committed", "aborted", "unknown"], &[Status::Ok, Status::Failed, Status::Pending])
}

fn step_kind<'de, D: Deserializer<'de>>(input: D) -> Result<StepKind, D::Error> {
    one_of(input, &["read", "write"], &[StepKind::Read, StepKind::Write])
}

fn schema_version<'de, D: Deserializer<'de>>(input: D) -> Result<(), D::Error> {
    match f64::deserialize(input)? {
        1.0 => Ok(()),
        other => Err(Error::custom(format!("schemaVersion must be 1, not {other}"))),
    }
}

/// JSON has one kind of number, so `2.0` and `2e0` are integers too.
fn instant<'de, D: Deserializer<'de>>(input: D) -> Result<Option<i64>, D::Error> {
    match Option::<f64>::deserialize(input)? {
        Some(time) if time.fract() != 0.0 || !(0.0..=LAST_INSTANT).contains(&time) => {
            Err(Error::invalid_value(Unexpected::Other(&time.to_string()), &"an integer from 0 to 2^53-1"))
        }
        time => Ok(time.map(|time| time as i64)),
    }
}

/// What can be read from a JSON object and from nothing else. Serde would take an array for a struct too.
trait FromObject<'de>: Sized {
    fn from_object<A: MapAccess<'de>>(object: A) -> Result<Self, A::Error>;
}

struct ObjectVisitor<T>(PhantomData<T>);

impl<'de, T: FromObject<'de>> Visitor<'de> for ObjectVisitor<T> {
    type Value = T;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<T, A::Error> {
        T::from_object(object)
    }
}

pub(super) struct Object<T>(pub T);

impl<'de, T: Deserialize<'de>> FromObject<'de> for Object<T> {
    fn from_object<A: MapAccess<'de>>(object: A) -> Result<Self, A::Error> {
        T::deserialize(MapAccessDeserializer::new(object)).map(Object)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(ObjectVisitor(PhantomData))
    }
}

/// An object whose fields are keys, each once, in the order of the file.
pub(super) struct ByKey<'a, T>(pub Vec<(Name<'a>, T)>);

impl<T> Default for ByKey<'_, T> {
    fn default() -> Self {
        ByKey(Vec::new())
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de>> FromObject<'de> for ByKey<'a, T> {
    fn from_object<A: MapAccess<'de>>(mut object: A) -> Result<Self, A::Error> {
        let (mut entries, mut keys) = (Vec::new(), HashSet::default());
        while let Some(key) = object.next_key::<Name>()? {
            if !keys.insert(key.0.clone()) {
                return Err(Error::custom(format!("duplicate key {:?}", key.0)));
            }
            entries.push((key, object.next_value()?));
        }
        Ok(ByKey(entries))
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for ByKey<'a, T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(ObjectVisitor(PhantomData))
    }
}

/// The lines on which the parts of a valid document begin, in the order of the file.
#[derive(Default)]
pub(super) struct Lines {
    pub transactions: Vec<u32>,
    pub accesses: Vec<u32>,
    pub orders: Vec<u32>,
}

impl Lines {
    /// Serde keeps no positions, but in a valid document a bracket's depth tells what it opens.
    pub fn of(text: &[u8]) -> Lines {
        let (mut lines, mut line, mut depth) = (Lines::default(), 1, 0);
        let mut bytes = text.iter();
        while let Some(&byte) = bytes.next() {
            match (byte, depth) {
                (b'{', 2) => lines.transactions.push(line),
                (b'{', 4) => lines.accesses.push(line),
                (b'[', 2) => lines.orders.push(line),
                _ => {}
            }
            match byte {
                b'\n' => line += 1,
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                b'"' => {
                    while bytes.find(|&&byte| byte == b'"' || byte == b'\\') == Some(&b'\\') {
                        bytes.next();
                    }
                }
                _ => {}
            }
        }
        lines
    }
}
