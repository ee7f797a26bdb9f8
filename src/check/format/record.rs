//! A JSON object whose fields are looked up by name, with messages that name the field.

use crate::kernel::text::scan::{Scanner, Stop};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

/// Each field's name and value. The object itself is not interned, since no two are alike.
pub(super) struct Record(smallvec::SmallVec<[(Name, Value); 6]>);

/// A name's length and first bytes, which is the whole of any name that a format gives a meaning.
#[derive(PartialEq, Eq)]
struct Name([u8; 12]);

impl Name {
    #[inline(always)]
    fn of(name: &[u8]) -> Name {
        let mut packed = [name.len().min(u8::MAX.into()) as u8; _];
        packed[1..].iter_mut().zip(name).for_each(|(byte, own)| *byte = *own);
        Name(packed)
    }
}

impl Record {
    /// Reads the object that comes next.
    pub fn next(scanner: &mut Scanner<true>) -> Result<Record, Stop> {
        let mut record = Record(Default::default());
        scanner.fields(|scanner, name| {
            record.0.push((Name::of(name), scanner.value()?));
            Ok(())
        })?;
        Ok(record)
    }

    /// Reads an object that must be all that is left.
    pub fn whole(scanner: &mut Scanner<true>) -> Result<Record, Malformed> {
        Record::next(scanner).and_then(|record| scanner.end().map(|()| record)).map_err(|stop| scanner.malformed(stop))
    }

    /// The fields of `map`, which stands under `name`.
    pub fn of(map: Value, name: &str, values: &Values) -> Result<Record, String> {
        let pairs = values.as_map(map).ok_or_else(|| format!("{name:?} must be an object"))?;
        Ok(Record(
            pairs
                .iter()
                .map(|&[key, value]| (Name::of(values.as_text(key).unwrap_or_default().as_bytes()), value))
                .collect(),
        ))
    }

    #[inline(always)]
    pub fn optional(&self, name: &str) -> Option<Value> {
        let name = Name::of(name.as_bytes());
        self.0.iter().find(|field| field.0 == name).map(|field| field.1)
    }

    pub fn get(&self, name: &str) -> Result<Value, String> {
        self.optional(name).ok_or_else(|| format!("the field {name:?} is missing"))
    }

    pub fn integer(&self, name: &str, values: &Values) -> Result<i64, String> {
        let value = self.get(name)?;
        values.as_int(value).ok_or_else(|| format!("{name:?} must be an integer, not {}", values.brief(value)))
    }
}
