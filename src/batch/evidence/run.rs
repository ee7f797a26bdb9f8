//! Gathers what a reader is told of a history's run.

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::batch::examine::Examined;
use crate::check::explain::run::time_zero;
use crate::check::explain::{Clock, Run};

/// Times from here on, which is in 2001, are nanoseconds since 1970: no test has run for as long.
const EARLIEST_UNIX_TIME: i64 = 1_000_000_000_000_000_000;

pub(crate) fn describe_run(examined: &Examined) -> Run {
    let unix_time = time_zero(&examined.history).filter(|&zero| zero >= EARLIEST_UNIX_TIME);
    let origin = unix_time.and_then(|zero| Timestamp::from_nanosecond(zero.into()).ok());
    Run { clock: origin.map(|origin| clock(origin, Offset::UTC, true)), ..Run::default() }
}

fn clock(origin: Timestamp, offset: Offset, is_exact: bool) -> Clock {
    let local = offset.to_datetime(origin);
    let nanosecond = local.time().duration_since(jiff::civil::Time::midnight()).as_nanos() as i64;
    Clock { date: local.date().to_string(), nanosecond, zone: zone_name(offset), is_exact }
}

/// `UTC`, or `UTC+03:00`.
fn zone_name(offset: Offset) -> String {
    let minutes = offset.seconds() / 60;
    let sign = if minutes < 0 { '-' } else { '+' };
    if minutes == 0 { "UTC".into() } else { format!("UTC{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60) }
}
