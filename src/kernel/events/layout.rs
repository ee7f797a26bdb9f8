//! Remembers how the last event spelled its fields' names, since the next nearly always spells them alike.

use crate::kernel::text::scan::{Scanner, Stop};

/// The fields of an event that mean something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Type,
    Process,
    F,
    Value,
    Key,
    Node,
    Time,
    Index,
    Final,
    SourceLine,
    Untimed,
    Overlap,
    RebalanceLog,
    SeekToBeginning,
    Histsweep,
    Other,
}

impl Field {
    fn named(name: &[u8]) -> Field {
        match name {
            b"type" => Field::Type,
            b"process" => Field::Process,
            b"f" => Field::F,
            b"value" => Field::Value,
            b"key" => Field::Key,
            b"node" => Field::Node,
            b"index" => Field::Index,
            b"time" => Field::Time,
            b"final?" | b"final" => Field::Final,
            b"source_line" => Field::SourceLine,
            b"untimed" => Field::Untimed,
            b"overlap" => Field::Overlap,
            b"rebalance-log" => Field::RebalanceLog,
            b"seek-to-beginning?" => Field::SeekToBeginning,
            b"histsweep" => Field::Histsweep,
            _ => Field::Other,
        }
    }
}

/// The text from the end of one value to the start of the next, such as `, :process `.
#[derive(Clone, Copy)]
struct Gap {
    text: u128,
    mask: u128,
    length: usize,
    field: Field,
}

const LONGEST_GAP: usize = size_of::<u128>();

/// The gap before each of an event's first fields.
pub(super) struct Layout([Gap; 16]);

impl Default for Layout {
    fn default() -> Self {
        let matches_nothing = Gap { text: 1, mask: 0, length: 0, field: Field::Other };
        Layout([matches_nothing; _])
    }
}

impl Layout {
    /// Moves to the value of the event's `nth` field, or past its closing brace if it has no more.
    #[inline(always)]
    pub fn field<const JSON: bool>(&mut self, scanner: &mut Scanner<JSON>, nth: usize) -> Result<Option<Field>, Stop> {
        if let (Some(gap), Some(&next)) = (self.0.get(nth), scanner.ahead())
            && u128::from_le_bytes(next) & gap.mask == gap.text
        {
            scanner.at += gap.length;
            return Ok(Some(gap.field));
        }
        if scanner.eat(b"}") { Ok(None) } else { self.learn(scanner, nth) }
    }

    #[inline(never)]
    fn learn<const JSON: bool>(&mut self, scanner: &mut Scanner<JSON>, nth: usize) -> Result<Option<Field>, Stop> {
        let (start, line, next) = (scanner.at, scanner.line, scanner.ahead().copied());
        if !scanner.more(b'}', nth == 0)? {
            return Ok(None);
        }
        let field = Field::named(scanner.name()?);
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
