//! Recognises a record's field names by comparing them with those of the record before.
//!
//! Nearly every event of a file has the same fields in the same order, spelled alike. So the text from one value to the
//! next, such as `, :process `, is remembered. If the next record has the same bytes there, one comparison both steps
//! over them and tells which field follows.

use super::scan::{Scanner, Stop};

/// The text from the end of one value to the start of the next, such as `, :process `, and the field that it names.
#[derive(Clone, Copy)]
struct Gap<F> {
    /// The bytes of the gap, with zeros after them.
    text: u128,
    /// Ones in the first `length` bytes, so that what follows the gap is ignored.
    mask: u128,
    length: usize,
    field: F,
}

const LONGEST_GAP: usize = size_of::<u128>();

/// The gap before each of a record's first fields. `F` is what a reader makes of a field's name.
pub(crate) struct Layout<F>([Gap<F>; 16]);

impl<F: Copy + Default> Default for Layout<F> {
    fn default() -> Self {
        let matches_nothing = Gap { text: 1, mask: 0, length: 0, field: F::default() };
        Layout([matches_nothing; _])
    }
}

impl<F: Copy> Layout<F> {
    /// Moves to the value of the record's `nth` field, or past its closing brace if it has no more.
    ///
    /// `named` turns a name into an `F`. Its answers are remembered, so it must always give the same one for a name.
    #[inline(always)]
    pub fn field<const JSON: bool>(
        &mut self,
        scanner: &mut Scanner<JSON>,
        nth: usize,
        named: impl FnOnce(&[u8]) -> F,
    ) -> Result<Option<F>, Stop> {
        if let (Some(gap), Some(&next)) = (self.0.get(nth), scanner.ahead())
            && u128::from_le_bytes(next) & gap.mask == gap.text
        {
            scanner.at += gap.length;
            return Ok(Some(gap.field));
        }
        if scanner.eat(b"}") { Ok(None) } else { self.learn(scanner, nth, named) }
    }

    /// Reads the next field's name the slow way, and remembers the gap before its value.
    #[inline(never)]
    fn learn<const JSON: bool>(
        &mut self,
        scanner: &mut Scanner<JSON>,
        nth: usize,
        named: impl FnOnce(&[u8]) -> F,
    ) -> Result<Option<F>, Stop> {
        let (start, line, next) = (scanner.at, scanner.line, scanner.ahead().copied());
        if !scanner.more(b'}', nth == 0)? {
            return Ok(None);
        }
        let field = named(scanner.name()?);
        scanner.after_key()?;
        scanner.space()?;
        let length = scanner.at - start;
        // A gap must end in a delimiter. Otherwise the `:time` of one record would match the start of `:timeout` in the
        // next.
        if let (Some(gap), Some(next), 1..=LONGEST_GAP) = (self.0.get_mut(nth), next, length)
            && scanner.line == line
            && (next[length - 1] == b' ' || (JSON && next[length - 1] == b':'))
        {
            let mask = u128::MAX >> (8 * (LONGEST_GAP - length));
            *gap = Gap { text: u128::from_le_bytes(next) & mask, mask, length, field };
        }
        Ok(Some(field))
    }
}
