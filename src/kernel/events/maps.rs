//! Reads Jepsen's events as EDN or JSON maps. A file holds them one after another, or all in one list:
//!
//! ```text
//! {:type :invoke, :process 0, :f :write, :value 1}        [{"type": "invoke", "process": 0, "f": "write", "value": 1},
//! {:type :ok, :process 0, :f :write, :value 1}             {"type": "ok", "process": 0, "f": "write", "value": 1}]
//! ```
//!
//! The text arrives a window at a time. If the window's edge cuts an event, reading stops before it, and starts there
//! again once there is more text.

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
pub(crate) enum Place {
    /// Before anything that shows whether the events are in a list.
    Start,
    /// Among maps that follow one another, with no list around them.
    Sequence,
    /// Inside the list of all events.
    List {
        /// The bracket that will end it.
        close: u8,
        /// Whether no item has been read yet, so that JSON needs no comma.
        first: bool,
    },
    /// After that list, where nothing more may come.
    AfterList,
}

/// What [`item`] found next.
pub(crate) enum Item {
    /// An event, which was written into the caller's `Event`. To copy it out just after filling it would stall the processor.
    Event,
    /// The header of a self-describing file: a map with the key `histsweep`.
    Header,
    /// The bracket that opens or closes the list of all events.
    Bracket,
    /// The end of the text.
    End,
}

/// An error this near to the end of an unfinished text may only mean that the text was cut in the middle of a token.
const NEAR_THE_EDGE: usize = 16;

/// The fields that one event has had so far.
#[derive(Default)]
struct SeenFields(u32);

impl SeenFields {
    #[inline(always)]
    fn contains(&self, field: Field) -> bool {
        self.0 & (1 << field as u32) != 0
    }

    /// Fails if the event has had it before. All fields that are not read count as `Other`, so that one may repeat.
    #[inline(always)]
    fn add(&mut self, field: Field) -> Result<(), Stop> {
        if self.contains(field) && field != Field::Other {
            return Err(Stop::RepeatedKey);
        }
        self.0 |= 1 << field as u32;
        Ok(())
    }
}

/// The state of reading one file, which is fed to it in pieces.
pub(crate) struct MapReader {
    pub(crate) values: Values,
    pub(crate) pairing: Pairing,
    pub(crate) place: Place,
    pub(crate) has_header: bool,
    layout: Layout<Field>,
    steps: Vec<Step>,
}

pub(crate) fn read<const JSON: bool>(window: &mut Window) -> Result<History, ReadError> {
    MapReader::new(Pairing::default()).finish::<JSON>(window)
}

impl MapReader {
    pub fn new(mut pairing: Pairing) -> MapReader {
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
    pub(crate) fn read_items<const JSON: bool>(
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
                Err(_) if !finished && scanner.at + NEAR_THE_EDGE >= scanner.bytes.len() => return Ok((at, line)),
                Err(stop) => return Err(error_at_its_item(&mut scanner, stop, (at, line), self.place)),
            }
            self.place = next;
        }
    }
}

/// The error for `stop`, on the line where its item began. After a missing bracket the scanner runs on for many lines,
/// and the line where it stopped is no help.
#[cold]
fn error_at_its_item<const JSON: bool>(
    scanner: &mut Scanner<JSON>,
    stop: Stop,
    (at, line): (usize, u32),
    place: Place,
) -> Malformed {
    let noticed_on = scanner.line;
    let is_cut_off = scanner.at_end() && !matches!(stop, Stop::TooDeep | Stop::NotAnEvent | Stop::RepeatedKey);
    let stop = if is_cut_off { Stop::Truncated } else { stop };
    scanner.rewind(at, line);
    let _ = move_to_item(scanner, place);
    match scanner.line {
        began if began < noticed_on && !is_cut_off => {
            Malformed::new(began, format!("{stop} (noticed on line {noticed_on})"))
        }
        began => Malformed::new(began, stop.to_string()),
    }
}

/// Moves to the next item, and says whether there is one before the end of the list or window.
#[inline(always)]
fn move_to_item<const JSON: bool>(scanner: &mut Scanner<JSON>, place: Place) -> Result<bool, Stop> {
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
    let map = move_to_item(scanner, place).and_then(|_| scanner.value()).map_err(|stop| scanner.malformed(stop))?;
    let header = header::parse(map, scanner.values).map_err(|cause| Malformed::new(scanner.line, cause))?;
    if scanner.values.field(map, UNNUMBERED_HEADER) == Some(Value::TRUE) {
        // This header was put before a file that had none, so line numbers must not count it.
        scanner.line = scanner.line.saturating_sub(1);
    }
    Ok(header)
}

/// Reads whatever comes next at `place`, and moves `place` past it. An event goes into `event`, and its steps into
/// `steps`.
#[inline(always)]
pub(crate) fn item<const JSON: bool>(
    scanner: &mut Scanner<JSON>,
    place: &mut Place,
    layout: &mut Layout<Field>,
    event: &mut Event,
    steps: &mut Vec<Step>,
) -> Result<Item, Stop> {
    if !move_to_item(scanner, *place)? {
        if let Place::List { .. } = place {
            *place = Place::AfterList;
            return Ok(Item::Bracket);
        }
        return Ok(Item::End);
    }
    match *place {
        Place::Sequence => {}
        Place::List { close, .. } => *place = Place::List { close, first: false },
        Place::AfterList => return Err(Stop::Unexpected),
        Place::Start => match scanner.open_list() {
            Some(close) => {
                *place = Place::List { close, first: true };
                return Ok(Item::Bracket);
            }
            None => *place = Place::Sequence,
        },
    }
    read_map(scanner, layout, event, steps)
}

/// Each row is a spelling in EDN, the same in JSON, and its meaning. Returns the meaning of the first row that comes
/// next in the text. That takes one comparison for each, where reading a name would loop over its bytes.
macro_rules! return_if_next {
    ($scanner:ident, $($edn:literal $json:literal $meaning:expr,)*) => {
        $(if $scanner.eat_spelled($edn, $json) {
            return Ok($meaning);
        })*
    };
}

/// Reads one map, which is an event if it has a `type`.
#[inline(always)]
fn read_map<const JSON: bool>(
    scanner: &mut Scanner<JSON>,
    layout: &mut Layout<Field>,
    event: &mut Event,
    steps: &mut Vec<Step>,
) -> Result<Item, Stop> {
    // An event may be printed as a record: `#jepsen.history.Op{...}`.
    if !JSON && scanner.peek() == b'#' {
        scanner.token();
        scanner.space()?;
    }
    if scanner.peek() != b'{' {
        return Err(if scanner.at_end() { Stop::Truncated } else { Stop::NotAnEvent });
    }
    *event = Event::new(EventType::Info, scanner.line);
    let (mut seen, mut nth) = (SeenFields::default(), 0);
    let (mut rebalance_log, mut rewinds) = (None, false);
    scanner.at += 1;
    while let Some(field) = layout.field(scanner, nth, Field::named)? {
        nth += 1;
        seen.add(field)?;
        match field {
            Field::Type => event.kind = event_type(scanner)?,
            Field::Process => event.process = scanner.value()?,
            Field::F => event.f = function_name(scanner)?,
            Field::Value => event.value = scanner.event_value(steps)?,
            Field::Key => event.key = scanner.value()?,
            Field::Node => event.node = scanner.value()?,
            Field::Time => event.time = integer(scanner)?,
            Field::Final => event.is_final = scanner.value()? == Value::TRUE,
            Field::SourceLine if scanner.tagged => {
                event.line = integer(scanner)?.and_then(|line| line.try_into().ok()).unwrap_or(event.line);
            }
            Field::Untimed if scanner.tagged => event.untimed = scanner.value()? == Value::TRUE,
            Field::SameValue if scanner.tagged => event.has_same_value = scanner.value()? == Value::TRUE,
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
    event.is_indexed = seen.contains(Field::Index);
    if seen.contains(Field::Type) {
        Ok(Item::Event)
    } else if seen.contains(Field::Histsweep) {
        Ok(Item::Header)
    } else {
        Err(Stop::NotAnEvent)
    }
}

#[inline(always)]
fn event_type<const JSON: bool>(scanner: &mut Scanner<JSON>) -> Result<EventType, Stop> {
    return_if_next! { scanner,
        b":invoke," b"\"invoke\"" EventType::Invoke,
        b":ok," b"\"ok\"" EventType::Ok,
        b":fail," b"\"fail\"" EventType::Fail,
    }
    EventType::named(scanner.name()?).ok_or(Stop::BadType)
}

#[inline(always)]
fn function_name<const JSON: bool>(scanner: &mut Scanner<JSON>) -> Result<Value, Stop> {
    return_if_next! { scanner,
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
