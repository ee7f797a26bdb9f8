//! JSON objects whose fields have fixed names, with messages that name the field.

use crate::kernel::text::layout::Layout;
use crate::kernel::text::scan::{Scanner, Stop};
use crate::kernel::value::{Value, Values};

/// Reads JSON objects that all have the same fields. The objects are not interned as values, since no two are alike.
pub(super) struct Records<const N: usize> {
    names: [&'static str; N],
    /// Gives the place of a field in `names`.
    layout: Layout<Option<usize>>,
}

/// What an object holds under one name.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub name: &'static str,
    content: Content,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Missing,
    /// Not interned until it is asked for as a value, since most are times.
    Natural(i64),
    Value(Value),
}

impl<const N: usize> Records<N> {
    pub fn with_fields(names: [&'static str; N]) -> Self {
        Records { names, layout: Layout::default() }
    }

    /// The fields of the object that comes next, in the order of their names. Any others are passed over.
    pub fn next(&mut self, scanner: &mut Scanner<true>) -> Result<[Field; N], Stop> {
        self.next_with(scanner, |scanner, _| scanner.value())
    }

    /// The same, where `read_object` reads each field that is an object, and is given its name.
    #[inline]
    pub fn next_with(
        &mut self,
        scanner: &mut Scanner<true>,
        mut read_object: impl FnMut(&mut Scanner<true>, &str) -> Result<Value, Stop>,
    ) -> Result<[Field; N], Stop> {
        scanner.open_map()?;
        let mut fields = self.names.map(|name| Field { name, content: Content::Missing });
        let place_of = |name: &[u8]| self.names.iter().position(|known| known.as_bytes() == name);
        let mut nth = 0;
        while let Some(place) = self.layout.field(scanner, nth, place_of)? {
            nth += 1;
            let Some(field) = place.map(|place| &mut fields[place]) else {
                scanner.skip()?;
                continue;
            };
            if field.content != Content::Missing {
                return Err(Stop::RepeatedKey);
            }
            field.content = match scanner.space()? {
                b'{' => Content::Value(read_object(scanner, field.name)?),
                b'0'..=b'9' if let Some(number) = scanner.natural() => Content::Natural(number),
                _ => Content::Value(scanner.value()?),
            };
        }
        Ok(fields)
    }
}

impl Field {
    pub fn is_missing(&self) -> bool {
        self.content == Content::Missing
    }

    pub fn is_null(&self) -> bool {
        self.content == Content::Value(Value::NIL)
    }

    #[inline]
    pub fn value(&self, values: &mut Values) -> Result<Value, String> {
        match self.content {
            Content::Missing => Err(self.missing()),
            Content::Natural(number) => Ok(values.int(number)),
            Content::Value(value) => Ok(value),
        }
    }

    #[inline]
    pub fn integer(&self, values: &Values) -> Result<i64, String> {
        match self.content {
            Content::Missing => Err(self.missing()),
            Content::Natural(number) => Ok(number),
            Content::Value(value) => values
                .as_int(value)
                .ok_or_else(|| format!("{:?} must be an integer, not {}", self.name, values.brief(value))),
        }
    }

    /// The `fields` that [`Records::next_with`] read for this field, or an error if it was missing or not an object.
    pub fn object<'a, T>(&self, fields: &'a Option<T>) -> Result<&'a T, String> {
        match fields {
            Some(fields) => Ok(fields),
            None if self.is_missing() => Err(self.missing()),
            None => Err(format!("{:?} must be an object", self.name)),
        }
    }

    #[cold]
    fn missing(&self) -> String {
        format!("the field {:?} is missing", self.name)
    }
}
