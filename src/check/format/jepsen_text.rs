//! Events as lines of text: `history.txt`, or the same fields after a logger's prefix or in a JSON log's messages.

use crate::check::faults;
use crate::check::format::{ReadError, json_log};
use crate::kernel::events::{Event, EventType, logs};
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
        (before.len() < colon && is_process && may_lead_event(&line[..start])).then_some((start, kind))
    })
}

/// How the messages of Jepsen's own logger of events begin, before and after it moved.
const EVENT_LOGGERS: [&[u8]; 2] = [b"] jepsen.util: ", b"] jepsen.print: "];

fn is_event_logger(prefix: &[u8]) -> bool {
    EVENT_LOGGERS.iter().any(|logger| prefix.ends_with(logger))
}

/// False where the words only look like an event: in a printed map such as `{:retries 3 :fail 1}`, and in what other
/// loggers write to `jepsen.log`.
fn may_lead_event(prefix: &[u8]) -> bool {
    if prefix.is_empty() || is_event_logger(prefix) {
        return true;
    }
    let last_word = prefix.trim_ascii_end().rsplit(|byte| b" \t{([".contains(byte)).next().unwrap_or_default();
    let is_key = last_word.len() > 1 && last_word.starts_with(b":");
    !is_key && memchr::memmem::find(prefix, b"{GMT}\t").is_none()
}

/// What the first event has shown a file to be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Unknown,
    /// Events alone, though an error may run on over several lines.
    History,
    /// Events after any prefix, among other lines.
    Log,
    /// `jepsen.log`, where one logger writes them all.
    JepsensLog,
}

impl Kind {
    fn of(prefix: &[u8]) -> Kind {
        match prefix {
            [] => Kind::History,
            _ if is_event_logger(prefix) => Kind::JepsensLog,
            _ => Kind::Log,
        }
    }

    fn allows(self, prefix: &[u8]) -> bool {
        match self {
            Kind::Unknown | Kind::Log => true,
            Kind::History => prefix.is_empty(),
            Kind::JepsensLog => is_event_logger(prefix),
        }
    }

    fn is_log(self) -> bool {
        matches!(self, Kind::Log | Kind::JepsensLog)
    }
}

pub(crate) fn read(window: &mut Window) -> Result<History, ReadError> {
    let (mut values, mut pairing, mut steps) = (Values::default(), faults::pairing(), Vec::new());
    let is_json = json_log::begins(window.bytes());
    let mut file = if is_json { Kind::JepsensLog } else { Kind::Unknown };
    let (mut in_error, mut stray) = (false, None);
    // Not reported until a line end follows, since the log of a run that died stops in the middle of a line.
    let mut broken_line: Option<Malformed> = None;
    window.each_line(|text, line| {
        if let Some(malformed) = broken_line.take() {
            return Err(malformed);
        }
        let message = if is_json { json_log::plain_message(text) } else { None };
        let text = match &message {
            // Only the first line of a message can be an event.
            Some(message) => message.lines().next().unwrap_or_default().as_bytes(),
            None if is_json && !text.is_empty() => {
                broken_line = Some(Malformed::new(line, "this is not a whole record of a JSON log"));
                return Ok(pairing.bytes() + values.bytes());
            }
            None => text.trim_ascii_start(),
        };
        match locate(text).filter(|&(start, _)| file.allows(&text[..start])) {
            Some((start, kind)) => {
                if file == Kind::Unknown {
                    file = Kind::of(&text[..start]);
                }
                let mut scanner = Scanner::<false>::new(&text[start..], line, &mut values);
                match fields(&mut scanner, kind, &mut steps) {
                    Ok(mut event) => {
                        // A file system may fill with zeros what was never written, and those are no error's text.
                        in_error = scanner.peek() != 0;
                        pairing.add(&mut event, &steps, &mut values)?;
                    }
                    Err(Stop::Truncated) => {
                        let cause = "the line ends before its value does; it was probably cut off";
                        broken_line = Some(Malformed::new(line, cause));
                    }
                    Err(stop) => broken_line = Some(scanner.malformed(stop)),
                }
            }
            None if text.is_empty() => {}
            None if begins_like_event(text, file) || (file == Kind::History && !in_error) => {
                broken_line = Some(not_an_event(line));
            }
            None if file == Kind::Unknown => stray = stray.or(Some(line)),
            None => {}
        }
        Ok(pairing.bytes() + values.bytes())
    })?;
    if !file.is_log()
        && let Some(malformed) = broken_line.or(stray.map(not_an_event))
    {
        return Err(malformed.into());
    }
    let mut history = pairing.finish(values);
    logs::note_lacking_fields(&mut history);
    // An error after the value shows that the value is whole, and so does the end of a JSON record.
    history.gaps.unended_line = if in_error || is_json { None } else { window.unended_line() };
    Ok(history)
}

fn not_an_event(line: u32) -> Malformed {
    Malformed::new(line, "expected a process, a type (:invoke, :ok, :fail or :info), a function and a value")
}

/// Whether a number, a tab and a colon follow one another, as on an event's line that is damaged or cut off.
fn begins_like_event(text: &[u8], file: Kind) -> bool {
    let Some(tab) = memchr::memmem::find(text, b"\t:") else { return false };
    let process = text[..tab].rsplit(|&byte| byte == b' ').next().unwrap_or_default();
    let is_foreign = file == Kind::JepsensLog && !is_event_logger(&text[..tab - process.len()]);
    !process.is_empty() && process.iter().all(u8::is_ascii_digit) && !is_foreign
}

/// Whether sends and polls come next. Even those of a failed transaction show offsets in the log.
fn has_kafka_steps(scanner: &Scanner<false>) -> bool {
    let value = scanner.bytes[scanner.at..].trim_ascii_start();
    matches!(value.first(), Some(b'[' | b'('))
        && (value[1..].starts_with(b"[:poll") || value[1..].starts_with(b"[:send"))
}

fn fields(scanner: &mut Scanner<false>, kind: EventType, steps: &mut Vec<Step>) -> Result<Event, Stop> {
    let mut event = Event::new(kind, scanner.line);
    event.process = scanner.value()?;
    scanner.skip()?;
    event.f = Some(scanner.value()?).filter(|f| !f.is_nil()).unwrap_or(Value::ABSENT);
    // The values of most other events say nothing, and are not always EDN.
    let is_needed = matches!(kind, EventType::Invoke | EventType::Ok) || has_kafka_steps(scanner);
    if is_needed && event.process.as_small().is_some() {
        event.value = scanner.event_value(steps)?;
    } else if kind == EventType::Fail && scanner.space() == Ok(b':') {
        // A queue that was found empty says so with a keyword.
        event.value = scanner.value()?;
    } else if scanner.values.as_text(event.f) == Some("start") {
        // This tells which fault a nemesis started.
        event.value = scanner.value().unwrap_or(Value::NIL);
    }
    Ok(event)
}
