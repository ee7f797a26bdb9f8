//! Compares numbers of any size exactly, for priority queues and for registers that resolve conflicts by a timestamp.
//!
//! A float would not do: it cannot tell 9007199254740992 from 9007199254740993. A [`Rank`] owns its digits, so a
//! model's state can hold one without a reference to the history's values.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::kernel::value::{Value, Values, View};

/// A number or a string, as something to sort by. `1/2` and `0.5` are equal, and all numbers come before all strings.
#[derive(Clone, Debug)]
pub(crate) enum Rank {
    /// A number that was written as an integer of up to 64 bits.
    Integer(i64),
    Number(Arc<Fraction>),
    Text(Arc<str>),
}

/// The number `sign * 0.digits * 10^point / divisor`. For example, 12.5 has the digits 1, 2, 5 and the point 2.
#[derive(Clone, Debug)]
pub(crate) struct Fraction {
    /// -1, 0 or 1; twice that for an infinity.
    sign: i8,
    /// Each from 0 to 9, with no zero at either end.
    digits: Vec<u8>,
    point: i64,
    /// The digits of a ratio's denominator.
    divisor: Option<Vec<u8>>,
    /// The absolute value modulo [`PRIME`]. It is the same for every spelling of a number, so it serves as the hash.
    residue: u64,
}

/// The modulus of [`Fraction::residue`]. It is prime so that division is possible.
const PRIME: u64 = (1 << 61) - 1;
/// The inverse of 10 modulo [`PRIME`].
const TENTH: u64 = ((9 * PRIME as u128 + 1) / 10) as u64;

impl Rank {
    /// The rank of a number or a string.
    #[inline]
    pub fn of(value: Value, values: &Values) -> Option<Rank> {
        match values.as_text(value) {
            Some(text) => Some(Rank::Text(text.into())),
            None => Rank::of_number(value, values),
        }
    }

    /// The rank of a number. NaN has none.
    #[inline]
    pub fn of_number(value: Value, values: &Values) -> Option<Rank> {
        match values.view(value) {
            View::Int(integer) => Some(Rank::Integer(integer)),
            View::Number(text) => Fraction::parse(text).map(|fraction| Rank::Number(Arc::new(fraction))),
            _ => None,
        }
    }

    /// The rank of a number that is written as an integer, of any size.
    #[inline]
    pub fn of_integer(value: Value, values: &Values) -> Option<Rank> {
        match values.view(value) {
            View::Number(text) if !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') => None,
            _ => Rank::of_number(value, values),
        }
    }

    /// The decimal digits of an integer.
    pub fn integer_text(&self) -> Option<String> {
        match self {
            Rank::Integer(integer) => Some(integer.to_string()),
            Rank::Number(number) if number.divisor.is_none() && number.sign.abs() == 1 => {
                let zeros = usize::try_from(number.point).ok()?.checked_sub(number.digits.len())?;
                let digits: String = number.digits.iter().map(|digit| char::from(b'0' + digit)).collect();
                Some(format!("{}{digits}{}", if number.sign < 0 { "-" } else { "" }, "0".repeat(zeros)))
            }
            _ => None,
        }
    }

    /// Compares two ranks of different variants.
    #[cold]
    fn compare_variants(&self, other: &Rank) -> Ordering {
        match (self, other) {
            (Rank::Text(_), _) => Ordering::Greater,
            (Rank::Integer(own), Rank::Number(other)) => {
                Fraction::parse(&own.to_string()).expect("an integer is a number").compare(other)
            }
            _ => other.compare_variants(self).reverse(),
        }
    }
}

impl Ord for Rank {
    #[inline]
    fn cmp(&self, other: &Rank) -> Ordering {
        match (self, other) {
            (Rank::Integer(own), Rank::Integer(other)) => own.cmp(other),
            (Rank::Number(own), Rank::Number(other)) => own.compare(other),
            (Rank::Text(own), Rank::Text(other)) => own.cmp(other),
            _ => self.compare_variants(other),
        }
    }
}

impl PartialOrd for Rank {
    #[inline]
    fn partial_cmp(&self, other: &Rank) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Rank {
    #[inline]
    fn eq(&self, other: &Rank) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Rank {}

impl Hash for Rank {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self {
            Rank::Integer(integer) => hasher.write_u64(integer.unsigned_abs() % PRIME),
            Rank::Number(number) => hasher.write_u64(number.residue),
            Rank::Text(text) => text.hash(hasher),
        }
    }
}

impl Fraction {
    /// Reads the canonical spelling of a number: an integer, a decimal, a ratio or an infinity.
    fn parse(text: &str) -> Option<Fraction> {
        let infinite = |sign| Fraction { sign, digits: Vec::new(), point: 0, divisor: None, residue: 0 };
        match text {
            "##Inf" => return Some(infinite(2)),
            "##-Inf" => return Some(infinite(-2)),
            _ => {}
        }
        let magnitude = text.strip_prefix('-').unwrap_or(text);
        let (numerator, divisor) = match magnitude.split_once('/') {
            Some((numerator, denominator)) => (numerator, Some(digits_of(denominator)?)),
            None => (magnitude, None),
        };
        let (mantissa, exponent) = numerator.split_once('e').unwrap_or((numerator, "0"));
        let (whole, decimals) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let mut digits = digits_of(whole)?;
        digits.extend(digits_of(decimals)?);
        let point = exponent.parse::<i64>().ok()? + whole.len() as i64 - trim_zeros(&mut digits) as i64;

        let scale = point - digits.len() as i64;
        let mut residue =
            multiply_mod(residue_of(&digits), power_mod(if scale < 0 { TENTH } else { 10 }, scale.unsigned_abs()));
        if let Some(divisor) = &divisor {
            // By Fermat's little theorem, this power is the inverse.
            residue = multiply_mod(residue, power_mod(residue_of(divisor), PRIME - 2));
        }
        let sign = if digits.is_empty() {
            0
        } else if text.starts_with('-') {
            -1
        } else {
            1
        };
        Some(Fraction { sign, digits, point, divisor, residue })
    }

    fn compare(&self, other: &Fraction) -> Ordering {
        if self.sign != other.sign || self.sign.abs() != 1 {
            return self.sign.cmp(&other.sign);
        }
        let by_magnitude = match (&self.divisor, &other.divisor) {
            (None, None) => (self.point, &self.digits).cmp(&(other.point, &other.digits)),
            (own, others) => self.multiplied(others.as_deref()).cmp(&other.multiplied(own.as_deref())),
        };
        if self.sign < 0 { by_magnitude.reverse() } else { by_magnitude }
    }

    /// The numerator times the integer `factor`, as a point and digits. Two ratios are compared by cross-multiplying.
    fn multiplied(&self, factor: Option<&[u8]>) -> (i64, Vec<u8>) {
        let factor = factor.unwrap_or(&[1]);
        let mut product = vec![0; self.digits.len() + factor.len()];
        for (row, &multiplier) in factor.iter().enumerate().rev() {
            let mut carry = 0;
            for (column, &digit) in self.digits.iter().enumerate().rev() {
                let sum = product[row + column + 1] + digit * multiplier + carry;
                (product[row + column + 1], carry) = (sum % 10, sum / 10);
            }
            product[row] = carry;
        }
        (self.point + factor.len() as i64 - trim_zeros(&mut product) as i64, product)
    }
}

fn digits_of(text: &str) -> Option<Vec<u8>> {
    text.bytes().map(|byte| byte.is_ascii_digit().then(|| byte - b'0')).collect()
}

/// Takes the zeros off both ends, and says how many stood in front.
fn trim_zeros(digits: &mut Vec<u8>) -> usize {
    while digits.last() == Some(&0) {
        digits.pop();
    }
    let leading = digits.iter().take_while(|&&digit| digit == 0).count();
    digits.drain(..leading);
    leading
}

fn multiply_mod(first: u64, second: u64) -> u64 {
    (u128::from(first) * u128::from(second) % u128::from(PRIME)) as u64
}

fn power_mod(mut base: u64, mut exponent: u64) -> u64 {
    let mut result = 1;
    while exponent > 0 {
        if exponent % 2 == 1 {
            result = multiply_mod(result, base);
        }
        (base, exponent) = (multiply_mod(base, base), exponent / 2);
    }
    result
}

fn residue_of(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |residue, &digit| (multiply_mod(residue, 10) + u64::from(digit)) % PRIME)
}

#[cfg(test)]
mod tests {
    use std::hash::BuildHasher;

    use super::*;
    use crate::kernel::text::parse_value;
    use crate::kernel::value::Syntax;

    fn rank(text: &str) -> Option<Rank> {
        let mut values = Values::default();
        Rank::of(parse_value(text.as_bytes(), Syntax::Edn, &mut values).unwrap(), &values)
    }

    #[test]
    fn numbers_rank_by_their_exact_size() {
        // Rising, with equal numbers in one row.
        let rows = [
            "##-Inf",
            "-1e401",
            "-1e400",
            "-9223372036854775809",
            "-9223372036854775808 -9223372036854775808.0",
            "-1/2 -0.5",
            "-1e-400",
            "0 0.0 -0.0",
            "1e-400",
            "0.001 1/1000",
            "0.33333333333333333333333",
            "1/3",
            "0.33333333333333333333334",
            "1 1.0",
            "1.00000000000000000001",
            "99/7",
            "100 1e2",
            "9007199254740992",
            "9007199254740992.5 18014398509481985/2",
            "9007199254740993",
            "9223372036854775807",
            "9223372036854775808",
            "9223372036854775809",
            "1000000000000000000000000000000 1e30",
            "1e400",
            "##Inf",
            "\"\"",
            "\"0\"",
        ];
        let ranked = rows.iter().enumerate().flat_map(|(row, texts)| texts.split(' ').map(move |text| (row, text)));
        let hash = |text| foldhash::fast::FixedState::default().hash_one(rank(text));
        for (row, text) in ranked.clone() {
            for (other_row, other) in ranked.clone() {
                assert_eq!(rank(text).unwrap().cmp(&rank(other).unwrap()), row.cmp(&other_row), "{text} and {other}");
                assert!(row != other_row || hash(text) == hash(other), "{text} and {other}");
            }
        }
        assert_eq!(rank("##NaN"), None);
        assert_eq!(rank("-92233720368547758000").unwrap().integer_text().unwrap(), "-92233720368547758000");
    }
}
