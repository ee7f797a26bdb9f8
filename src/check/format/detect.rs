//! Tells a file's format from its name and first bytes.

use super::jepsen_text::event_start;
use super::table::{self, Columns};
use super::{Format, etcd, jepsen_binary, json_log};
use crate::kernel::text::scan::{Scanner, Stop};
use crate::kernel::value::Values;

/// A log can go on for long before its first event. It is searched for one this far, in bytes.
const FIRST_EVENT_WITHIN: usize = 16 << 20;

/// What the first bytes suggest, and whether more of them could change that.
pub(super) struct Guess {
    pub format: Option<Format>,
    /// False if more of the file could change the guess.
    pub settled: bool,
}

fn settled(format: Option<Format>) -> Guess {
    Guess { format, settled: true }
}

/// The format of a file that begins with `start`, or `None` if it does not look like a history.
pub fn detect(name: &str, start: &[u8], columns: &Columns) -> Option<Format> {
    guess(name, start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start), columns).format
}

/// Whether a file begins with the byte order mark of UTF-16.
pub fn is_utf16(start: &[u8]) -> bool {
    matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

pub(super) fn guess(name: &str, start: &[u8], columns: &Columns) -> Guess {
    if jepsen_binary::begins(start) {
        return settled(Some(Format::JepsenBinary));
    }
    if json_log::begins(start) {
        return guess_log(&json_log::plain_log(start), start.len());
    }
    if etcd::recognises(start) {
        return settled(Some(Format::Etcd));
    } else if table::recognises(start, columns) {
        return settled(Some(Format::Table));
    }
    let by_name = name.rsplit('.').find_map(|extension| match extension {
        "edn" => Some(Format::JepsenEdn),
        "json" | "jsonl" | "ndjson" => Some(Format::JepsenJson),
        "txt" | "log" => Some(Format::JepsenText),
        _ => None,
    });
    let mut values = Values::default();
    let mut scanner = Scanner::<false>::new(start, 1, &mut values);
    let in_list = matches!(scanner.space(), Ok(b'[' | b'('));
    scanner.at += usize::from(in_list);
    if scanner.space() == Ok(b'#') && scanner.byte(1).is_ascii_alphabetic() {
        scanner.token();
    }
    match scanner.space() {
        Ok(b'{') => {
            let map = scanner.at;
            scanner.at += 1;
            let quoted = scanner.space() == Ok(b'"') && scanner.skip().is_ok();
            let json =
                quoted && (scanner.at_end() || (scanner.space() == Ok(b':') && by_name != Some(Format::JepsenEdn)));
            if json { by_keys::<true>(&start[map..]) } else { by_keys::<false>(&start[map..]) }
        }
        Ok(b']' | b')') if in_list => settled(by_name.or(Some(Format::JepsenEdn))),
        _ if scanner.at_end() => Guess { format: by_name.or(Some(Format::JepsenEdn)), settled: false },
        Ok(b'r' | b'w') if scanner.byte(1) == b'(' => settled(Some(Format::Plume)),
        _ => guess_log(start, start.len()),
    }
}

/// A log is a history if it has an event. `text` is the plain form of the first `bytes_read` bytes.
fn guess_log(text: &[u8], bytes_read: usize) -> Guess {
    if text.split(|&byte| byte == b'\n').any(|line| event_start(line).is_some()) {
        return settled(Some(Format::JepsenText));
    }
    Guess { format: None, settled: bytes_read > FIRST_EVENT_WITHIN }
}

/// Tells the format from the keys of the file's first map.
fn by_keys<const JSON: bool>(map: &[u8]) -> Guess {
    let events = if JSON { Format::JepsenJson } else { Format::JepsenEdn };
    let mut values = Values::default();
    let mut scanner = Scanner::<JSON>::new(map, 1, &mut values);
    let (mut certain, mut likely, mut any_event_field) = (None, None, false);
    let scanned = scanner.each(b'}', |scanner| {
        let name = scanner.name()?;
        let names_body = JSON && matches!(name, b"operations" | b"transactions");
        match (name, JSON) {
            (b"type" | b"histsweep", _) => certain = Some(events),
            (b"process" | b"index" | b"f", _) => any_event_field = true,
            (b"kind", true) => likely = Some(Format::Lincheck),
            (b"transactions" | b"schemaVersion" | b"versionOrders", true) => likely = Some(Format::TxnV1),
            (b"operations", true) => likely = Some(Format::Historycheck),
            (b"initial", true) => likely = likely.or(Some(Format::TxnV1)),
            _ => {}
        }
        scanner.after_key()?;
        // These lists are nearly the whole file, so stop here instead of skipping over one.
        let is_body = scanner.space()? == b'[' && names_body && !any_event_field;
        if certain.is_some() || is_body { Err(Stop::Unexpected) } else { scanner.skip() }
    });
    let format = certain.or(likely).or((any_event_field || scanned.is_err()).then_some(events));
    Guess { format, settled: certain.is_some() || scanned.is_ok() || !scanner.at_end() }
}
