//! Remembers how the last record spelled its fields' names, since the next nearly always spells them alike.

use super::scan::{Scanner, Stop};

/// The text from the end of one value to the start of the next, such as `, :process `, and the field that it names.
#[derive(Clone, Copy)]
struct Gap<F> {
    text: u128,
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
    /// `named` must always make the same of one name.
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
        // The same bytes mean the same again only if nothing after them could lengthen their last token.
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
