//! Events as lines of text: `history.txt`, or the same fields after a logger's prefix.

use crate::check::format::ReadError;
use crate::kernel::events::pairing::Pairing;
use crate::kernel::events::{Event, EventType};
use crate::kernel::history::{History, Step};
use crate::kernel::text::scan::{Scanner, Stop};
use crate::kernel::text::window::Window;
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

/// Where an event's process begins on a line, and its type.
pub(crate) fn event_start(line: &[u8]) -> Option<usize> {
    locate(line).map(|(start, _)| start)
}

fn locate(line: &[u8]) -> Option<(usize, EventType)> {
    memchr::memchr_iter(b':', line).find_map(|colon| {
        let after = &line[colon + 1..];
        let kind = EventType::named(&after[..after.iter().position(u8::is_ascii_whitespace)?])?;
        let before = line[..colon].trim_ascii_end();
        let start = before.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1);
        let process = &before[start..];
        let is_process = process == b":nemesis" || (!process.is_empty() && process.iter().all(u8::is_ascii_digit));
        (before.len() < colon && is_process).then_some((start, kind))
    })
}

pub(crate) fn read(window: &mut Window) -> Result<History, ReadError> {
    let (mut values, mut pairing, mut steps) = (Values::default(), Pairing::default(), Vec::new());
    // A log has other lines among its events. In `history.txt` only an error may run on.
    let (mut is_log, mut in_error, mut stray) = (None, false, None);
    window.each_line(|text, line| {
        let text = text.trim_ascii_start();
        match locate(text).filter(|&(start, _)| start == 0 || is_log != Some(false)) {
            Some((start, kind)) => {
                is_log.get_or_insert(start > 0);
                let mut scanner = Scanner::<false>::new(&text[start..], line, &mut values);
                let event = fields(&mut scanner, kind, &mut steps).map_err(|stop| match stop {
                    Stop::Truncated => {
                        Malformed::new(line, "the line ends before its value does; it was probably cut off")
                    }
                    _ => scanner.malformed(stop),
                })?;
                in_error = !scanner.at_end();
                pairing.add(event, &steps, &mut values)?;
            }
            None if text.is_empty() => {}
            None if begins_like_event(text) || (is_log == Some(false) && !in_error) => return Err(not_an_event(line)),
            None if is_log.is_none() => stray = stray.or(Some(line)),
            None => {}
        }
        Ok(pairing.bytes() + values.bytes())
    })?;
    match stray {
        Some(line) if is_log != Some(true) => Err(not_an_event(line).into()),
        _ => {
            let mut history = pairing.finish(values);
            // An error after the value shows that the value is whole.
            history.gaps.unended_line = if in_error { None } else { window.unended_line() };
            Ok(history)
        }
    }
}

fn not_an_event(line: u32) -> Malformed {
    Malformed::new(line, "expected a process, a type (:invoke, :ok, :fail or :info), a function and a value")
}

/// Whether a number, a tab and a colon follow one another, as on an event's line that is damaged or cut off.
fn begins_like_event(text: &[u8]) -> bool {
    let Some(tab) = memchr::memmem::find(text, b"\t:") else { return false };
    let process = text[..tab].rsplit(|&byte| byte == b' ').next().unwrap_or_default();
    !process.is_empty() && process.iter().all(u8::is_ascii_digit)
}

fn fields(scanner: &mut Scanner<false>, kind: EventType, steps: &mut Vec<Step>) -> Result<Event, Stop> {
    let mut event = Event::new(kind, scanner.line);
    event.process = scanner.value()?;
    scanner.skip()?;
    event.f = Some(scanner.value()?).filter(|f| !f.is_nil()).unwrap_or(Value::ABSENT);
    // The values of other events say nothing, and are not always EDN.
    if matches!(kind, EventType::Invoke | EventType::Ok) && event.process.as_small().is_some() {
        event.value = scanner.event_value(steps)?;
    } else if kind == EventType::Fail && scanner.space() == Ok(b':') {
        // A queue that was found empty says so with a keyword.
        event.value = scanner.value()?;
    }
    Ok(event)
}
