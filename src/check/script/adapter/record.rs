//! A record as the dict that an adapter gets.
//!
//! It is built straight from the text. Interning it would lose the order of its fields, and cost as much as the script.

use starlark::collections::{Hashed, SmallMap};
use starlark::eval::Evaluator;
use starlark::values::Value as Starlark;
use starlark::values::dict::Dict;
use starlark::values::list::AllocList;

use crate::check::script::datum::Datum;
use crate::kernel::text::scan::{Scanner, Stop};
use crate::kernel::value::Values;

/// Room for this many fields spares most records a second allocation.
const USUAL_FIELDS: usize = 8;

/// How many names of fields are remembered. Two names that get one slot take turns in it.
const NAME_SLOTS: usize = 64;

/// Reads the records of one block onto the interpreter's heap.
pub(super) struct RecordReader<'v> {
    /// For the rarer values, which the scanner interns.
    values: Values,
    heap: HeapState<'v>,
}

/// What is kept from one record to the next.
struct HeapState<'v> {
    /// Names of fields that are on the heap and hashed already. Nearly every record has the same ones.
    names: [Option<Name<'v>>; NAME_SLOTS],
    /// The items so far of each list that has begun and not ended.
    items: Vec<Starlark<'v>>,
}

#[derive(Clone, Copy)]
struct Name<'v> {
    text: &'v str,
    key: Hashed<Starlark<'v>>,
}

impl Default for RecordReader<'_> {
    fn default() -> Self {
        RecordReader { values: Values::default(), heap: HeapState { names: [None; NAME_SLOTS], items: Vec::new() } }
    }
}

impl<'v> RecordReader<'v> {
    /// The record that `text` begins with.
    pub fn read(
        &mut self,
        text: &[u8],
        is_edn: bool,
        evaluator: &mut Evaluator<'v, '_, '_>,
    ) -> Result<Starlark<'v>, Stop> {
        if is_edn {
            return self.heap.dict(&mut Scanner::<false>::new(text, 1, &mut self.values), evaluator);
        }
        let mut scanner = Scanner::<true>::new(text, 1, &mut self.values);
        scanner.whole_floats = true;
        self.heap.dict(&mut scanner, evaluator)
    }
}

impl<'v> HeapState<'v> {
    fn value<const JSON: bool>(
        &mut self,
        scanner: &mut Scanner<JSON>,
        evaluator: &mut Evaluator<'v, '_, '_>,
    ) -> Result<Starlark<'v>, Stop> {
        let heap = evaluator.heap();
        match scanner.space()? {
            b'0'..=b'9' if let Some(number) = scanner.natural() => return Ok(heap.alloc(number)),
            // A map whose keys are no strings is tagged on its way from Parquet.
            b'{' if scanner.ahead() == Some(b"{\"#map\":") => scanner.tagged = true,
            b'{' => return self.dict(scanner, evaluator),
            b'[' => return self.list(scanner, evaluator),
            _ if let Some(text) = plain_text(scanner)? => return Ok(heap.alloc(utf8(text)?)),
            _ => {}
        }
        let value = scanner.value()?;
        if value.is_nil() {
            return Ok(Starlark::new_none());
        }
        Ok(Datum::of_value(value, scanner.values).to_starlark(evaluator))
    }

    fn list<const JSON: bool>(
        &mut self,
        scanner: &mut Scanner<JSON>,
        evaluator: &mut Evaluator<'v, '_, '_>,
    ) -> Result<Starlark<'v>, Stop> {
        let start = self.items.len();
        scanner.each(b']', |scanner| {
            let item = self.value(scanner, evaluator)?;
            self.items.push(item);
            Ok(())
        })?;
        Ok(evaluator.heap().alloc(AllocList(self.items.drain(start..))))
    }

    fn dict<const JSON: bool>(
        &mut self,
        scanner: &mut Scanner<JSON>,
        evaluator: &mut Evaluator<'v, '_, '_>,
    ) -> Result<Starlark<'v>, Stop> {
        let (start, mut fields) = (scanner.at, SmallMap::with_capacity(USUAL_FIELDS));
        let mut has_other_keys = false;
        let scanned = scanner.each(b'}', |scanner| {
            let Some(name) = plain_text(scanner)? else {
                has_other_keys = true;
                return Err(Stop::Unexpected);
            };
            let name = self.name(name, evaluator)?;
            scanner.after_key()?;
            let value = self.value(scanner, evaluator)?;
            if fields.insert_hashed(name, value).is_some() { Err(Stop::RepeatedKey) } else { Ok(()) }
        });
        if has_other_keys {
            scanner.at = start;
            let map = scanner.value()?;
            return Ok(Datum::of_value(map, scanner.values).to_starlark(evaluator));
        }
        scanned.map(|()| evaluator.heap().alloc(Dict::new(fields)))
    }

    fn name(&mut self, name: &[u8], evaluator: &Evaluator<'v, '_, '_>) -> Result<Hashed<Starlark<'v>>, Stop> {
        let [first, last] = [name.first(), name.last()].map(|byte| usize::from(byte.copied().unwrap_or(0)));
        // A cheap hash is enough, since a collision only makes the name be allocated again. The factors are arbitrary.
        let hash = first + 5 * last + 11 * name.len();
        let slot = &mut self.names[hash % NAME_SLOTS];
        if let Some(known) = *slot
            && known.text.as_bytes() == name
        {
            return Ok(known.key);
        }
        let string = evaluator.heap().alloc_str(utf8(name)?);
        Ok(slot.insert(Name { text: string.as_str(), key: string.get_hashed_value() }).key)
    }
}

/// Steps over a string with no escapes or a keyword, if one comes next, and returns its text.
#[inline(always)]
fn plain_text<'a, const JSON: bool>(scanner: &mut Scanner<'a, JSON>) -> Result<Option<&'a [u8]>, Stop> {
    let start = scanner.at;
    match scanner.peek() {
        b':' if !JSON => return Ok(Some(&scanner.token()[1..])),
        b'"' if let (text, false) = scanner.raw_string()? => return Ok(Some(text)),
        _ => scanner.at = start,
    }
    Ok(None)
}

fn utf8(text: &[u8]) -> Result<&str, Stop> {
    str::from_utf8(text).map_err(|_| Stop::NotUtf8)
}
