//! Fressian's structs: a tag and some fields, which stand for the types that it lacks.

use super::{Decoder, Extent, Flaw, numbers};
use crate::kernel::value::{Value, Values};

/// The kinds of struct that mean something to us.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tag {
    /// `jepsen.history.Op`.
    Op,
    /// A `[key value]` tuple.
    MapEntry,
    Set,
    Record,
    Ratio,
    Character,
    /// It stands for its one field.
    Wrapper,
    Other,
}

#[derive(Clone, Copy)]
pub struct StructType {
    pub tag: Tag,
    name: Value,
    fields: usize,
}

impl Decoder<'_> {
    /// Steps to the first field of the struct that comes next, if one does.
    #[inline]
    pub fn open_struct(&mut self) -> Result<Option<StructType>, Flaw> {
        let number = match self.peek()? {
            code @ 0xa0..=0xaf => {
                self.at += 1;
                (code - 0xa0).into()
            }
            0xf0 => {
                self.at += 1;
                self.count()?
            }
            0xef => return self.define_struct().map(Some),
            _ => return Ok(None),
        };
        self.struct_types.get(number).copied().map(Some).ok_or(Flaw::NotCached)
    }

    #[cold]
    fn define_struct(&mut self) -> Result<StructType, Flaw> {
        self.at += 1;
        let (name, fields) = (self.value()?, self.count()?);
        let tag = match (self.values.as_text(name).ok_or(Flaw::BadCode)?, fields) {
            ("jepsen.history.Op", 7) => Tag::Op,
            ("map-entry", 2) => Tag::MapEntry,
            ("persistent-hash-set" | "persistent-sorted-set", _) => Tag::Set,
            ("record", 2) => Tag::Record,
            ("ratio", 2) => Tag::Ratio,
            ("char", 1) => Tag::Character,
            ("atom" | "byte" | "date-time" | "instant" | "vec", 1) => Tag::Wrapper,
            _ => Tag::Other,
        };
        let kind = StructType { tag, name, fields };
        self.struct_types.push(kind);
        Ok(kind)
    }

    /// Reads the fields of a struct that was just opened.
    pub fn fields(&mut self, kind: StructType) -> Result<Value, Flaw> {
        self.collect(Extent::Remaining(kind.fields), |values, fields| match (kind.tag, fields) {
            (Tag::MapEntry, _) => Ok(values.list(fields)),
            (Tag::Wrapper, &[inner]) => Ok(inner),
            (Tag::Set, &[Value::NIL]) => Ok(values.set(Vec::new())),
            (Tag::Set, &[list]) if let Some(items) = values.as_items(list) => Ok(values.set(items.into())),
            // Before May 2019 a set's elements were its fields.
            (Tag::Set, _) => Ok(values.set(fields.into())),
            (Tag::Record, &[class, entries]) if let Some(class) = values.as_text(class).map(str::to_owned) => {
                Ok(tagged(values, &class, entries))
            }
            (Tag::Ratio, &[above, below]) => {
                numbers::intern(&format!("{}/{}", values.edn(above), values.edn(below)), values)
            }
            (Tag::Character, &[code]) => {
                let character = values.as_int(code).and_then(|code| char::from_u32(code.try_into().ok()?));
                Ok(values.text(character.ok_or(Flaw::BadText)?.encode_utf8(&mut [0; 4])))
            }
            _ => {
                let inner = if let &[only] = fields { only } else { values.list(fields) };
                let name = values.label(kind.name);
                Ok(tagged(values, &name, inner))
            }
        })
    }
}

/// What the EDN `#tag inner` reads as.
pub(super) fn tagged(values: &mut Values, tag: &str, inner: Value) -> Value {
    let tag = values.text(&format!("#{tag}"));
    values.map(vec![[tag, inner]])
}
