//! Fressian's strings and arrays of bytes, which may come in pieces.

use std::borrow::Cow;

use super::{Decoder, Flaw, numbers};
use crate::kernel::value::Value;

/// The first of the ten type codes for byte arrays. `STRING` is the same for strings.
pub(super) const BYTES: u8 = 0xd0;
const STRING: u8 = 0xda;

impl<'a> Decoder<'a> {
    pub(super) fn string(&mut self, code: u8) -> Result<Value, Flaw> {
        let bytes = self.pieces(code, STRING)?;
        match str::from_utf8(&bytes) {
            Ok(text) => Ok(self.values.text(text)),
            Err(_) => Ok(self.values.text(&with_surrogates(&bytes).ok_or(Flaw::BadText)?)),
        }
    }

    pub(super) fn raw_bytes(&mut self) -> Result<Cow<'a, [u8]>, Flaw> {
        let code = self.byte()?;
        self.pieces(code, BYTES)
    }

    pub(super) fn big_integer(&mut self) -> Result<String, Flaw> {
        numbers::big_integer(&self.raw_bytes()?)
    }

    /// The bytes of a string or an array of bytes. Each has ten codes from `first` on: eight for the lengths 0 to 7,
    /// one for a piece that more follow, and one for the last piece.
    pub(super) fn pieces(&mut self, mut code: u8, first: u8) -> Result<Cow<'a, [u8]>, Flaw> {
        let mut earlier = Vec::new();
        loop {
            let (length, is_last) = match code.wrapping_sub(first) {
                short @ 0..8 => (short.into(), true),
                8 => (self.count()?, false),
                9 => (self.count()?, true),
                _ => return Err(Flaw::BadCode),
            };
            let piece = self.take(length)?;
            if is_last && earlier.is_empty() {
                return Ok(piece.into());
            }
            earlier.extend_from_slice(piece);
            if is_last {
                return Ok(earlier.into());
            }
            code = self.byte()?;
        }
    }
}

/// Fressian encodes each UTF-16 unit by itself, so a character past U+FFFF is two sequences that UTF-8 forbids.
fn with_surrogates(mut bytes: &[u8]) -> Option<String> {
    let mut units = Vec::with_capacity(bytes.len());
    while let Some((&first, rest)) = bytes.split_first() {
        let (high_bits, following) = match first {
            0x00..=0x7f => (first, 0),
            0xc0..=0xdf => (first & 0x1f, 1),
            0xe0..=0xef => (first & 0x0f, 2),
            _ => return None,
        };
        let (own, rest) = rest.split_at_checked(following)?;
        units.push(own.iter().fold(u16::from(high_bits), |unit, &byte| unit << 6 | u16::from(byte & 0x3f)));
        bytes = rest;
    }
    String::from_utf16(&units).ok()
}
