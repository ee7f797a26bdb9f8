//! Numbers, brought to one spelling each so that equal numbers intern alike.

use super::{Scanner, Stop};
use crate::kernel::value::Value;

impl<const JSON: bool> Scanner<'_, JSON> {
    /// Reads a plain run of up to 18 digits; leaves anything else where it is.
    #[inline(always)]
    pub fn natural(&mut self) -> Option<i64> {
        let (mut total, mut length) = if self.byte(1).is_ascii_digit() { self.eight_digits() } else { (0, 0) };
        while let digit @ b'0'..=b'9' = self.byte(length) {
            total = total.wrapping_mul(10).wrapping_add(i64::from(digit - b'0'));
            length += 1;
        }
        if length == 0 || length > 18 || !Self::ends_token(self.byte(length)) {
            return None;
        }
        self.at += length;
        Some(total)
    }

    /// The number that the next digits spell, and how many they are, up to eight. It works on all eight bytes at once
    /// in one 64-bit word, a technique known as SWAR.
    #[inline(always)]
    pub(super) fn eight_digits(&self) -> (i64, usize) {
        const EACH_BYTE: u64 = u64::MAX / 0xff;
        let Some(&next) = self.ahead() else { return (0, 0) };
        let digits = u64::from_le_bytes(next) ^ (EACH_BYTE * u64::from(b'0'));
        // The top bit of each byte that is not a digit.
        let above_nine = (digits | digits.wrapping_add(EACH_BYTE * (0x7f - 9))) & (EACH_BYTE * 0x80);
        let length = above_nine.trailing_zeros() / 8;
        // The shift drops what follows the digits. Each product then joins neighbouring groups of digits: into twos,
        // then fours, then all eight.
        let ones = digits.unbounded_shl(64 - 8 * length);
        let twos = (ones.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = (twos.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
        ((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64, length as usize)
    }

    /// Like [`natural`](Self::natural), but returns the number as a [`Value`].
    #[inline(always)]
    pub(super) fn small_natural(&mut self) -> Option<Value> {
        self.natural().map(|n| self.values.int(n))
    }

    pub(super) fn number(&mut self, token: &[u8]) -> Result<Value, Stop> {
        let token = str::from_utf8(token).map_err(|_| Stop::BadNumber)?;
        if let Ok(n) = token.parse() {
            return Ok(self.values.int(n));
        }
        let spelling = canonical(token).ok_or(Stop::BadNumber)?;
        Ok(self.values.number(spelling.strip_suffix(".0").filter(|_| self.whole_floats).unwrap_or(&spelling)))
    }
}

/// The canonical spelling of a number, or `None` if `token` is not one. Clojure's suffixes for big integers and
/// decimals are dropped, so `7N` is `7` and `1.5M` is `1.5`.
///
/// Nothing is rounded. A decimal always has a point or an exponent, so `1.0` is not `1`.
fn canonical(token: &str) -> Option<String> {
    match token {
        "##Inf" | "Infinity" => return Some("##Inf".into()),
        "##-Inf" | "-Infinity" => return Some("##-Inf".into()),
        "##NaN" | "NaN" => return Some("##NaN".into()),
        _ => {}
    }
    let body = token.strip_prefix(['-', '+']).unwrap_or(token);
    let magnitude = if let Some(hex) = body.strip_prefix("0x").or(body.strip_prefix("0X")) {
        // `from_str_radix` alone would take a second sign, as in `0x+5`.
        let hex = Some(hex.strip_suffix('N').unwrap_or(hex)).filter(|hex| !hex.starts_with('+'))?;
        u128::from_str_radix(hex, 16).ok()?.to_string()
    } else if let Some((numerator, denominator)) = body.split_once('/') {
        ratio(digits(numerator)?, digits(denominator)?)?
    } else if let Some(whole) = digits(body.strip_suffix('N').unwrap_or(body)) {
        whole.to_owned()
    } else {
        decimal(body.strip_suffix('M').unwrap_or(body))?
    };
    let negative = token.starts_with('-') && magnitude != "0" && magnitude != "0.0";
    Some(if negative { format!("-{magnitude}") } else { magnitude })
}

/// `text` without leading zeros, if it is all digits.
fn digits(text: &str) -> Option<&str> {
    let valid = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    valid.then(|| &text[text.find(|digit| digit != '0').unwrap_or(text.len() - 1)..])
}

/// A ratio in lowest terms: `2/4` is `1/2`, and `4/2` is `2`.
fn ratio(numerator: &str, denominator: &str) -> Option<String> {
    let (Ok(numerator), Ok(denominator @ 1..)) = (numerator.parse::<u128>(), denominator.parse::<u128>()) else {
        // Clojure prints ratios in lowest terms, so huge ones need no reducing.
        return (denominator != "0").then(|| format!("{numerator}/{denominator}"));
    };
    let (mut divisor, mut rest) = (numerator, denominator);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    Some(if divisor == denominator {
        (numerator / divisor).to_string()
    } else {
        format!("{}/{}", numerator / divisor, denominator / divisor)
    })
}

/// One spelling for each decimal: `1.50`, `15e-1` and `0.15E1` are all `1.5`.
fn decimal(text: &str) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = format!("{whole}{fraction}");
    let all = digits(&all)?;
    let significant = all.trim_end_matches('0');
    // Where the point stands, counted from the first significant digit.
    let point = i64::from(exponent.parse::<i32>().ok()?) + all.len() as i64 - fraction.len() as i64;
    let length = significant.len() as i64;
    Some(match point {
        _ if significant.is_empty() => "0.0".into(),
        -5..=0 => format!("0.{}{significant}", "0".repeat(-point as usize)),
        1..=21 if point >= length => format!("{significant}{}.0", "0".repeat((point - length) as usize)),
        1..=21 => format!("{}.{}", &significant[..point as usize], &significant[point as usize..]),
        _ => format!("0.{significant}e{point}"),
    })
}
