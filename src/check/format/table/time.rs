//! Times as numbers or timestamps, read digit by digit so that none is rounded.

use super::words;
use crate::kernel::history::Op;
use crate::kernel::verdict::Malformed;

const BILLION: i64 = 1_000_000_000;

/// From here up a float does not hold every integer.
const FLOAT_LIMIT: i64 = 1 << 53;

/// What a time counts from. Times on different clocks cannot be ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// A number with no unit.
    Number,
    /// A length of time since some start, or a time of day.
    Duration,
    /// An instant.
    Timestamp,
    /// A date and time in a zone that is not stated.
    TimestampWithoutZone,
    /// Events without times happened in the order of their rows.
    RowOrder,
}

impl Clock {
    fn describe(self) -> &'static str {
        match self {
            Clock::Number => "a number",
            Clock::Duration => "a duration",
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

/// When an operation was called, and when it returned if it did.
pub(super) type Interval = (i64, Option<i64>);

/// The times of a table's operations, by their numbers.
#[derive(Default)]
pub(super) struct Times {
    /// The parts before the point.
    intervals: Vec<Interval>,
    /// The billionths of each call and return, up to the last operation that has any.
    fractions: Vec<[u32; 2]>,
    /// The clock of the first time, and its line.
    clock: Option<(Clock, u32)>,
}

impl Times {
    /// Fails unless the time on `line` is on the same clock as the first.
    #[inline]
    pub fn require_clock(&mut self, clock: Clock, line: u32) -> Result<(), Malformed> {
        let (first, first_line) = *self.clock.get_or_insert((clock, line));
        if clock == first {
            return Ok(());
        }
        let cause = format!("a time is {}, and one on line {first_line} is {}", clock.describe(), first.describe());
        Err(Malformed::new(line, cause))
    }

    /// False if events only have the order of their rows.
    pub fn are_recorded(&self) -> bool {
        self.clock.is_some_and(|(clock, _)| clock != Clock::RowOrder)
    }

    #[inline]
    pub fn push_call(&mut self, time: Time) {
        self.intervals.push((time.whole, None));
        self.set_fraction(self.intervals.len() - 1, 0, time.billionths);
    }

    #[inline]
    pub fn set_return(&mut self, op: usize, time: Time) {
        self.intervals[op].1 = Some(time.whole);
        self.set_fraction(op, 1, time.billionths);
    }

    #[inline]
    fn set_fraction(&mut self, op: usize, end: usize, billionths: u32) {
        if billionths != 0 {
            self.fractions.resize(self.fractions.len().max(op + 1), [0; 2]);
            self.fractions[op][end] = billionths;
        }
    }

    #[inline]
    pub fn call(&self, op: usize) -> Time {
        Time { whole: self.intervals[op].0, billionths: self.fractions.get(op).map_or(0, |&[call, _]| call) }
    }

    /// Whether `time`, with more digits at its end, could be a time of this table.
    pub fn may_be_cut(&self, time: Option<Time>) -> bool {
        let latest = self.intervals.iter().map(|&(call, ret)| ret.unwrap_or(call)).max().unwrap_or(0);
        time.is_some_and(|time| time.whole != 0 && time.whole <= latest / 10)
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.intervals) + size_of_val(&*self.fractions)
    }

    /// The whole time that the intervals count from, if any time has decimals.
    pub fn origin(&self) -> Option<i64> {
        if self.fractions.is_empty() { None } else { self.intervals.iter().map(|&(call, _)| call).min() }
    }

    /// The intervals as integers. Times with decimals are nearly always seconds, and become nanoseconds.
    pub fn into_intervals(mut self, ops: &[Op]) -> Result<Vec<Interval>, Malformed> {
        let Some(origin) = self.origin() else { return Ok(self.intervals) };
        self.fractions.resize(self.intervals.len(), [0; 2]);
        for (((call, ret), fractions), op) in self.intervals.iter_mut().zip(self.fractions).zip(ops) {
            let too_far = || Malformed::new(op.call_line, "times with decimals lie too far apart; give integers");
            let scale = |whole, billionths| Time { whole, billionths }.billionths_since(origin).ok_or_else(too_far);
            *call = scale(*call, fractions[0])?;
            *ret = ret.map(|whole| scale(whole, fractions[1])).transpose()?;
        }
        Ok(self.intervals)
    }
}

/// The time in a cell, unless it is empty. An error completes a sentence that begins with the cell.
#[inline]
pub(super) fn parse(cell: &[u8]) -> Result<Option<(Time, Clock)>, &'static str> {
    match plain_number(cell) {
        Some(whole) => Ok(Some((Time::at(whole), Clock::Number))),
        None => parse_any(cell),
    }
}

fn parse_any(cell: &[u8]) -> Result<Option<(Time, Clock)>, &'static str> {
    const NOT_A_TIME: &str = "is neither a number nor a timestamp such as 2026-03-01T12:00:00.123456789Z";
    // pandas writes the returns as floats if one of them is missing.
    if let Some(whole) = cell.strip_suffix(b".0").and_then(plain_number).filter(|&whole| whole < FLOAT_LIMIT) {
        return Ok(Some((Time::at(whole), Clock::Number)));
    }
    let text = str::from_utf8(cell.trim_ascii()).map_err(|_| NOT_A_TIME)?;
    if let Ok(whole) = text.parse() {
        return Ok(Some((Time::at(whole), Clock::Number)));
    }
    if words::is_null(text.as_bytes()) || words::may_be_null(text.as_bytes()) {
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
    // Any 19 digits fit 64 bits without a sign.
    if !(1..=19).contains(&cell.len()) {
        return None;
    }
    let mut total = 0u64;
    for byte in cell {
        total = total * 10 + u64::from(char::from(*byte).to_digit(10)?);
    }
    total.try_into().ok()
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
