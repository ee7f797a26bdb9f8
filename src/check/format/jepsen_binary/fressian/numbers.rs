//! Spells Fressian's numbers as EDN does, so that one reader decides which of them are equal.

use super::Flaw;
use crate::kernel::printable::hexadecimal;
use crate::kernel::text::parse_value;
use crate::kernel::value::{Syntax, Value, Values, View};

/// Converting to decimal takes quadratic time.
const MAX_INTEGER_BYTES: usize = 1024;

pub(super) fn intern(spelling: &str, values: &mut Values) -> Result<Value, Flaw> {
    let number = parse_value(spelling.as_bytes(), Syntax::Edn, values).map_err(|_| Flaw::BadNumber)?;
    if matches!(values.view(number), View::Int(_) | View::Number(_)) { Ok(number) } else { Err(Flaw::BadNumber) }
}

/// The shortest digits that give the number back, which are also the ones that Java prints.
pub(super) fn float(number: impl std::fmt::Debug) -> String {
    match format!("{number:?}").as_str() {
        "NaN" => "##NaN".into(),
        "inf" => "##Inf".into(),
        "-inf" => "##-Inf".into(),
        digits => digits.into(),
    }
}

/// Spells a big-endian integer in two's complement.
pub(super) fn big_integer(bytes: &[u8]) -> Result<String, Flaw> {
    if bytes.is_empty() || bytes.len() > MAX_INTEGER_BYTES {
        return Err(Flaw::BadNumber);
    }
    let is_negative = bytes[0] >= 0x80;
    // The least significant first.
    let mut digits = vec![0u8];
    let mut multiply_and_add = |factor: u32, mut carry: u32| {
        for digit in &mut digits {
            carry += u32::from(*digit) * factor;
            (*digit, carry) = ((carry % 10) as u8, carry / 10);
        }
        while carry > 0 {
            digits.push((carry % 10) as u8);
            carry /= 10;
        }
    };
    for &byte in bytes {
        multiply_and_add(256, if is_negative { !byte } else { byte }.into());
    }
    multiply_and_add(1, is_negative.into());
    let magnitude: String = digits.iter().rev().map(|&digit| char::from(b'0' + digit)).collect();
    Ok(if is_negative { format!("-{magnitude}") } else { magnitude })
}

pub(super) fn uuid(bytes: &[u8]) -> Result<String, Flaw> {
    if bytes.len() != 16 {
        return Err(Flaw::BadNumber);
    }
    Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hexadecimal(&bytes[group])).join("-"))
}
