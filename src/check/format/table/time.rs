//! Times as numbers or timestamps, read digit by digit so that none is rounded.

const BILLION: i64 = 1_000_000_000;

/// From here up a float does not hold every integer.
const FLOAT_LIMIT: i64 = 1 << 53;

/// What a time counts from. Times on different clocks cannot be ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Clock {
    Number,
    Timestamp,
    TimestampWithoutZone,
    /// Events without times happened in the order of their rows.
    RowOrder,
}

impl Clock {
    pub fn describe(self) -> &'static str {
        match self {
            Clock::Number => "a number",
            Clock::Timestamp => "a timestamp with a zone",
            Clock::TimestampWithoutZone => "a timestamp without a zone",
            Clock::RowOrder => "missing",
        }
    }
}

/// A number with up to nine decimals. A timestamp is its nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Time {
    pub whole: i64,
    pub billionths: u32,
}

impl Time {
    /// The return that Porcupine's users give to an operation that never returned.
    pub const NEVER: Time = Time::at(i64::MAX);

    pub const fn at(whole: i64) -> Time {
        Time { whole, billionths: 0 }
    }

    /// In billionths since the whole number `origin`, if that fits.
    pub fn billionths_since(self, origin: i64) -> Option<i64> {
        self.whole.checked_sub(origin)?.checked_mul(BILLION)?.checked_add(self.billionths.into())
    }
}

/// The time in a cell, unless it is empty. An error completes a sentence that begins with the cell.
pub(super) fn parse(cell: &[u8]) -> Result<Option<(Time, Clock)>, &'static str> {
    const NOT_A_TIME: &str = "is neither a number nor a timestamp such as 2026-03-01T12:00:00.123456789Z";
    if let Some(whole) = plain_number(cell) {
        return Ok(Some((Time::at(whole), Clock::Number)));
    }
    let text = str::from_utf8(cell.trim_ascii()).map_err(|_| NOT_A_TIME)?;
    if let Ok(whole) = text.parse() {
        return Ok(Some((Time::at(whole), Clock::Number)));
    }
    if matches!(text, "" | "null" | "NULL" | "None" | "NaN" | "NaT" | "NA") {
        return Ok(None);
    }
    match Decimal::of(text) {
        Some(decimal) => Ok(Some((decimal.time()?, Clock::Number))),
        None => timestamp(text).map(Some).ok_or(NOT_A_TIME),
    }
}

/// The value of a cell of digits alone, as nearly every time is.
#[inline]
fn plain_number(cell: &[u8]) -> Option<i64> {
    cell.first()?;
    let add_digit = |total: i64, byte: &u8| total.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into());
    cell.iter().try_fold(0, add_digit)
}

/// A number with a point or an exponent.
struct Decimal {
    is_negative: bool,
    digits: String,
    /// How many digits stand before the point.
    point: i64,
}

impl Decimal {
    fn of(text: &str) -> Option<Decimal> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = format!("{whole}{fraction}");
        let point = whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?);
        is_digits(&digits).then_some(Decimal { is_negative: unsigned.len() < text.len(), digits, point })
    }

    fn time(&self) -> Result<Time, &'static str> {
        const LOST: &str = "has passed through a float and lost digits, so the order of operations is not known; \
                            keep times as integers or text (in pandas, dtype=\"Int64\")";
        if self.point > self.digits.len() as i64 {
            return Err(LOST);
        }
        let padded = "0".repeat((1 - self.point).max(0) as usize) + &self.digits;
        let (whole, fraction) = padded.split_at(self.point.max(1) as usize);
        let whole: i64 = whole.parse().map_err(|_| "does not fit 64 bits")?;
        if whole >= FLOAT_LIMIT {
            return Err(LOST);
        }
        let billionths = billionths(fraction);
        Ok(match (self.is_negative, billionths) {
            (false, _) => Time { whole, billionths },
            (true, 0) => Time::at(-whole),
            (true, _) => Time { whole: -whole - 1, billionths: BILLION as u32 - billionths },
        })
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The first nine of the digits after a point.
fn billionths(digits: &str) -> u32 {
    let padded = digits.bytes().chain(std::iter::repeat(b'0'));
    padded.take(9).fold(0, |total, digit| total * 10 + u32::from(digit - b'0'))
}

/// RFC 3339, and its spellings with a space, a short offset or no zone that pandas, DuckDB and Go print.
fn timestamp(text: &str) -> Option<(Time, Clock)> {
    let (date, rest) = text.split_once(['T', 't', ' '])?;
    let (clock, rest) = rest.split_at_checked("12:00:00".len())?;
    let [year, month, day] = three_numbers(date, '-')?;
    let [hour, minute, second] = three_numbers(clock, ':')?;
    if !(1..=12).contains(&month) || !(1..=days_in(year, month)).contains(&day) {
        return None;
    }
    if hour > 23 || minute > 59 || second > 60 {
        return None;
    }
    let (fraction, zone) = match rest.strip_prefix(['.', ',']) {
        Some(rest) => rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count()),
        None => ("", rest),
    };
    // Go prints the zone's name after its offset.
    let (offset, clock) = match zone.split_whitespace().next() {
        None => (0, Clock::TimestampWithoutZone),
        Some(zone) => (offset_minutes(zone)?, Clock::Timestamp),
    };
    let seconds = ((days_since_1970(year, month, day) * 24 + hour) * 60 + minute - offset) * 60 + second;
    let nanoseconds = Time { whole: seconds, billionths: billionths(fraction) }.billionths_since(0)?;
    Some((Time::at(nanoseconds), clock))
}

fn three_numbers(text: &str, separator: char) -> Option<[i64; 3]> {
    let mut parts = text.split(separator);
    let mut next = || parts.next().filter(|part| part.len() <= 4 && is_digits(part))?.parse().ok();
    let numbers = [next()?, next()?, next()?];
    parts.next().is_none().then_some(numbers)
}

fn offset_minutes(zone: &str) -> Option<i64> {
    if matches!(zone, "Z" | "z" | "UTC") {
        return Some(0);
    }
    let digits = zone.strip_prefix(['+', '-'])?.replace(':', "");
    if !is_digits(&digits) || !matches!(digits.len(), 2 | 4) {
        return None;
    }
    let (hours, minutes) = digits.split_at(2);
    let total = hours.parse::<i64>().ok()? * 60 + minutes.parse().unwrap_or(0);
    Some(if zone.starts_with('-') { -total } else { total })
}

fn days_in(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + leap_years_through(year) - leap_years_through(year - 1),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

fn leap_years_through(year: i64) -> i64 {
    year / 4 - year / 100 + year / 400
}

fn days_since_1970(year: i64, month: i64, day: i64) -> i64 {
    let before_year = (year - 1970) * 365 + leap_years_through(year - 1) - leap_years_through(1969);
    let before_month: i64 = (1..month).map(|earlier| days_in(year, earlier)).sum();
    before_year + before_month + day - 1
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use super::*;

    #[test]
    fn timestamps_agree_with_a_calendar_library() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let nanoseconds = rng.i64(-(1 << 62)..1 << 62);
            let offset = jiff::tz::Offset::from_seconds(rng.i32(-48..=56) * 900).unwrap();
            let instant = jiff::Timestamp::from_nanosecond(nanoseconds.into()).unwrap();
            let text = instant.display_with_offset(offset).to_string();
            assert_eq!(parse(text.as_bytes()), Ok(Some((Time::at(nanoseconds), Clock::Timestamp))), "{text}");
        }
    }
}
