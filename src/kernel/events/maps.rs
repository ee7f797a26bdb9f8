//! Events as EDN or JSON maps: one after another, or all in one list.

use super::field::Field;
use super::pairing::Pairing;
use super::{Event, EventType, UNNUMBERED_HEADER, header, logs};
use crate::kernel::history::{History, RESERVED_AHEAD, Step};
use crate::kernel::text::ReadError;
use crate::kernel::text::layout::Layout;
use crate::kernel::text::scan::{Scanner, Stop};
use crate::kernel::text::window::Window;
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

/// Where the reader stands in the file's outer structure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Start,
    /// Among maps that follow one another.
    Sequence,
    List {
        close: u8,
        first: bool,
    },
    AfterList,
}

pub(super) enum Item {
    /// It is filled in where it lies. Moving it just after its fields were written would stall the processor.
    Event,
    /// A map with the key `histsweep`.
    Header,
    Bracket,
    End,
}

/// A file that has been read up to some point.
pub(crate) struct MapReader {
    pub(super) values: Values,
    pub(super) pairing: Pairing,
    pub(super) place: Place,
    pub(super) has_header: bool,
    layout: Layout<Field>,
    steps: Vec<Step>,
}

pub(crate) fn read<const JSON: bool>(window: &mut Window) -> Result<History, ReadError> {
    MapReader::new().finish::<JSON>(window)
}

impl MapReader {
    pub fn new() -> MapReader {
        let mut pairing = Pairing::default();
        pairing.history.ops.reserve(RESERVED_AHEAD);
        MapReader {
            values: Values::default(),
            pairing,
            place: Place::Start,
            has_header: false,
            layout: Layout::default(),
            steps: Vec::new(),
        }
    }

    /// Roughly the memory that the history takes so far.
    pub fn bytes(&self) -> usize {
        self.pairing.bytes() + self.values.bytes()
    }

    /// Reads all the rest.
    pub fn finish<const JSON: bool>(mut self, window: &mut Window) -> Result<History, ReadError> {
        self.advance::<JSON>(window)?;
        while !window.finished() {
            window.extend(self.bytes())?;
            self.advance::<JSON>(window)?;
        }
        Ok(self.pairing.finish(self.values))
    }

    /// Consumes the whole items that the window holds.
    pub fn advance<const JSON: bool>(&mut self, window: &mut Window) -> Result<(), Malformed> {
        let (at, line) = self.read_items::<JSON>(window.bytes(), window.line, window.finished())?;
        window.consume(at, line);
        Ok(())
    }

    /// Reads the whole items of `text`, which begins on `line` and ends the file if it is `finished`. Returns the offset
    /// and line of the rest.
    pub(super) fn read_items<const JSON: bool>(
        &mut self,
        text: &[u8],
        line: u32,
        finished: bool,
    ) -> Result<(usize, u32), Malformed> {
        let mut scanner = Scanner::<JSON>::new(text, line, &mut self.values);
        scanner.tagged = self.has_header;
        let mut event = Event::new(EventType::Info, 0);
        loop {
            let (at, line, mut next) = (scanner.at, scanner.line, self.place);
            match item(&mut scanner, &mut next, &mut self.layout, &mut event, &mut self.steps) {
                Ok(Item::Event) => self.pairing.add(&mut event, &self.steps, scanner.values)?,
                Ok(Item::Header) => {
                    scanner.rewind(at, line);
                    self.pairing.describe(read_header(&mut scanner, self.place)?, scanner.line)?;
                    self.has_header = true;
                }
                Ok(Item::Bracket) => {}
                Ok(Item::End) => return Ok((at, line)),
                // A token that the window's edge cuts can look like any error.
                Err(_) if !finished && scanner.at + 16 >= scanner.bytes.len() => return Ok((at, line)),
                Err(stop) => return Err(explain(&mut scanner, stop, (at, line), self.place)),
            }
            self.place = next;
        }
    }
}

/// Blames the line where the event began if the scanner ran on past it, as it does after a missing bracket.
#[cold]
fn explain<const JSON: bool>(
    scanner: &mut Scanner<JSON>,
    stop: Stop,
    (at, line): (usize, u32),
    place: Place,
) -> Malformed {
    let stopped = scanner.line;
    let cut = scanner.at_end() && !matches!(stop, Stop::TooDeep | Stop::NotAnEvent | Stop::RepeatedKey);
    let stop = if cut { Stop::Truncated } else { stop };
    scanner.rewind(at, line);
    let _ = to_item(scanner, place);
    match scanner.line {
        began if began < stopped && !cut => Malformed::new(began, format!("{stop} (noticed on line {stopped})")),
        began => Malformed::new(began, stop.to_string()),
    }
}

/// Moves to the next item, and says whether there is one before the end of the list or window.
#[inline(always)]
fn to_item<const JSON: bool>(scanner: &mut Scanner<JSON>, place: Place) -> Result<bool, Stop> {
    match place {
        Place::List { close, first } => scanner.more(close, first),
        _ => scanner.space().map(|_| !scanner.at_end()),
    }
}

fn read_header<const JSON: bool>(
    scanner: &mut Scanner<JSON>,
    place: Place,
) -> Result<crate::kernel::history::Header, Malformed> {
    scanner.tagged = true;
    let map = to_item(scanner, place).and_then(|_| scanner.value()).map_err(|stop| scanner.malformed(stop))?;
    let header = header::parse(map, scanner.values).map_err(|cause| Malformed::new(scanner.line, cause))?;
    if scanner.values.field(map, UNNUMBERED_HEADER) == Some(Value::TRUE) {
        scanner.line = scanner.line.saturating_sub(1);
    }
    Ok(header)
}

#[inline(always)]
pub(super) fn item<const JSON: bool>(
    scanner: &mut Scanner<JSON>,
    place: &mut Place,
    layout: &mut Layout<Field>,
    event: &mut Event,
    steps: &mut Vec<Step>,
) -> Result<Item, Stop> {
    let more = to_item(scanner, *place)?;
    *place = match *place {
        Place::List { .. } if !more => {
            *place = Place::AfterList;
            return Ok(Item::Bracket);
        }
        _ if !more => return Ok(Item::End),
        Place::AfterList => return Err(Stop::Unexpected),
        Place::List { close, .. } => Place::List { close, first: false },
        Place::Start if let Some(close) = scanner.open_list() => {
            *place = Place::List { close, first: true };
            return Ok(Item::Bracket);
        }
        Place::Start | Place::Sequence => Place::Sequence,
    };
    fields(scanner, layout, event, steps)
}

/// Returns what goes with the first of some usual spellings, in EDN and in JSON, that comes next.
/// One comparison for each then replaces a loop over the bytes.
macro_rules! usual {
    ($scanner:ident, $($edn:literal $json:literal $meaning:expr,)*) => {
        $(if $scanner.eat_spelled($edn, $json) {
            return Ok($meaning);
        })*
    };
}

#[inline(always)]
fn fields<const JSON: bool>(
    scanner: &mut Scanner<JSON>,
    layout: &mut Layout<Field>,
    event: &mut Event,
    steps: &mut Vec<Step>,
) -> Result<Item, Stop> {
    if !JSON && scanner.peek() == b'#' {
        scanner.token();
        scanner.space()?;
    }
    if scanner.peek() != b'{' {
        return Err(if scanner.at_end() { Stop::Truncated } else { Stop::NotAnEvent });
    }
    *event = Event::new(EventType::Info, scanner.line);
    let (mut seen, mut nth) = (0u32, 0);
    let (mut rebalance_log, mut rewinds) = (None, false);
    scanner.at += 1;
    while let Some(field) = layout.field(scanner, nth, Field::named)? {
        nth += 1;
        let bit = 1 << field as u16;
        if seen & bit & !(1 << Field::Other as u16) != 0 {
            return Err(Stop::RepeatedKey);
        }
        seen |= bit;
        match field {
            Field::Type => event.kind = event_type(scanner)?,
            Field::Process => event.process = scanner.value()?,
            Field::F => event.f = function(scanner)?,
            Field::Value => event.value = scanner.event_value(steps)?,
            Field::Key => event.key = scanner.value()?,
            Field::Node => event.node = scanner.value()?,
            Field::Time => event.time = integer(scanner)?,
            Field::Final => event.is_final = scanner.value()? == Value::TRUE,
            Field::SourceLine if scanner.tagged => {
                event.line = integer(scanner)?.and_then(|line| line.try_into().ok()).unwrap_or(event.line);
            }
            Field::Untimed if scanner.tagged => event.untimed = scanner.value()? == Value::TRUE,
            Field::Overlap if scanner.tagged => event.overlap = Some(scanner.value()?),
            Field::RebalanceLog => rebalance_log = Some(scanner.value()?),
            Field::SeekToBeginning => rewinds = scanner.value()? == Value::TRUE,
            _ => scanner.skip()?,
        }
    }
    if let Some(rebalance_log) = rebalance_log {
        logs::note_rebalances(event, rebalance_log, scanner.values);
    }
    if rewinds {
        logs::note_rewind(event, scanner.values);
    }
    event.is_indexed = seen >> Field::Index as u16 & 1 == 1;
    match (seen >> Field::Type as u16 & 1, seen >> Field::Histsweep as u16 & 1) {
        (1, _) => Ok(Item::Event),
        (_, 1) => Ok(Item::Header),
        _ => Err(Stop::NotAnEvent),
    }
}

#[inline(always)]
fn event_type<const JSON: bool>(scanner: &mut Scanner<JSON>) -> Result<EventType, Stop> {
    usual! { scanner,
        b":invoke," b"\"invoke\"" EventType::Invoke,
        b":ok," b"\"ok\"" EventType::Ok,
        b":fail," b"\"fail\"" EventType::Fail,
    }
    EventType::named(scanner.name()?).ok_or(Stop::BadType)
}

#[inline(always)]
fn function<const JSON: bool>(scanner: &mut Scanner<JSON>) -> Result<Value, Stop> {
    usual! { scanner,
        b":read," b"\"read\"" Value::READ,
        b":write," b"\"write\"" Value::WRITE,
        b":cas," b"\"cas\"" Value::CAS,
        b":txn," b"\"txn\"" Value::TXN,
    }
    if !JSON && scanner.peek() == b':' {
        let keyword = scanner.token();
        return scanner.intern(&keyword[1..]);
    }
    scanner.value().map(|f| if f == Value::NIL { Value::ABSENT } else { f })
}

/// Reads a value that is only of use if it is a 64-bit integer.
#[inline(always)]
fn integer<const JSON: bool>(scanner: &mut Scanner<JSON>) -> Result<Option<i64>, Stop> {
    if let Some(n) = scanner.natural() {
        return Ok(Some(n));
    }
    scanner.space()?;
    let start = scanner.at;
    scanner.skip()?;
    Ok(str::from_utf8(&scanner.bytes[start..scanner.at]).ok().and_then(|text| text.parse().ok()))
}
