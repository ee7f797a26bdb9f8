//! The head of `jepsen.log`: the commit, the command line and the test map, which are its first three messages.

use std::io::{self, BufReader, Read};

use memchr::memmem;

use super::test_map::{Key, TestMap};
use super::{Events, Told};
use crate::batch::archive::{sniff, stream};
use crate::check::format::json_log::plain_log;
use crate::check::format::table::Columns;
use crate::kernel::text::scan::Scanner;
use crate::kernel::value::Values;

/// Holds the three messages of nearly every log.
const FIRST_READ: u64 = 16 << 10;

/// A log with no test map this near its start has none.
const MAP_BEGINS_WITHIN: usize = 64 << 10;

/// The test map holds its generator, which can print at great length.
const MAX_HEAD: usize = 4 << 20;

const COMMIT: &[u8] = b"Test version ";
const COMMAND_LINE: &[u8] = b"Command line:";
const TEST_MAP: &[u8] = b"Running test:";

/// From an abbreviated Git hash up to a full SHA-256 one.
const COMMIT_LENGTHS: std::ops::RangeInclusive<usize> = 7..=64;

pub(super) fn read(stored: impl Read) -> io::Result<Told> {
    let head = head(stored)?;
    let mut told = Told::default();
    let marker = memmem::find(&head, TEST_MAP);
    match marker {
        Some(at) => read_map(map_text(&head[at + TEST_MAP.len()..]).0, &mut told),
        None if head.is_empty() => {}
        None => told.lost.push("it does not begin with a test map, where Jepsen logs the test's options".into()),
    }
    let before_map = &head[..marker.unwrap_or(head.len())];
    if let Some(line) = after(before_map, COMMAND_LINE).and_then(next_line) {
        told.test_map.fill_from(TestMap::of_command_line(&shell_words(&String::from_utf8_lossy(line))));
    }
    told.test_commit = after(before_map, COMMIT).and_then(commit);
    Ok(told)
}

pub(super) fn events(stored: impl Read) -> Events {
    if sniff::why_no_history("jepsen.log", stored, Columns::USUAL).is_none() { Events::Some } else { Events::None }
}

/// The log in its plain form, up to the end of its test map or a little more.
fn head(stored: impl Read) -> io::Result<Vec<u8>> {
    let mut text = stream::decompress(BufReader::new(stored), u64::MAX)?;
    let mut head = Vec::new();
    loop {
        let wanted = FIRST_READ.max(head.len() as u64);
        head.reserve(wanted as usize);
        let ended = (text.by_ref().take(wanted).read_to_end(&mut head)? as u64) < wanted;
        let plain = plain_log(&head);
        let enough = match after(&plain, TEST_MAP) {
            Some(rest) => map_text(rest).1 || head.len() >= MAX_HEAD,
            // In a JSON log the map has begun, but its record has not ended.
            None if after(&head, TEST_MAP).is_some() => head.len() >= MAX_HEAD,
            None => head.len() >= MAP_BEGINS_WITHIN,
        };
        if ended || enough {
            return Ok(plain.into_owned());
        }
    }
}

fn after<'a>(text: &'a [u8], marker: &[u8]) -> Option<&'a [u8]> {
    memmem::find(text, marker).map(|at| &text[at + marker.len()..])
}

/// The next line that is not blank. One with no line end may be cut, and is not given.
fn next_line(text: &[u8]) -> Option<&[u8]> {
    let text = text.trim_ascii_start();
    memchr::memchr(b'\n', text).map(|end| text[..end].trim_ascii_end())
}

fn commit(text: &[u8]) -> Option<String> {
    let hash = &text[..text.iter().position(u8::is_ascii_whitespace)?];
    let is_hash = COMMIT_LENGTHS.contains(&hash.len()) && hash.iter().all(u8::is_ascii_hexdigit);
    is_hash.then(|| String::from_utf8_lossy(hash).into_owned())
}

/// The map that `text` begins with, and whether another message follows. All its lines but the first are indented.
fn map_text(text: &[u8]) -> (&[u8], bool) {
    let text = text.trim_ascii_start();
    let begins_message = |&end: &usize| text.get(end + 1).is_some_and(u8::is_ascii_alphanumeric);
    match memchr::memchr_iter(b'\n', text).find(begins_message) {
        Some(end) => (&text[..end], true),
        None => (text, false),
    }
}

/// A test map prints Java objects in ways that are not valid EDN. So it is split at each top-level key that begins a
/// line, and the pieces are parsed separately. A piece that cannot be parsed does not affect the others.
fn read_map(text: &[u8], told: &mut Told) {
    let Some(body) = text.trim_ascii_end().strip_prefix(b"{") else {
        return told.lost.push("its test map is not a map".into());
    };
    let mut values = Values::default();
    let mut start = 0;
    for end in memmem::find_iter(body, b"\n :") {
        read_entries(&body[start..end], &mut values, told);
        start = end;
    }
    match body[start..].strip_suffix(b"}") {
        Some(last) => read_entries(last, &mut values, told),
        None => told.lost.push("its test map is cut off, or is longer than 4 MiB".into()),
    }
    told.has_whole_map = told.lost.is_empty();
}

fn read_entries(text: &[u8], values: &mut Values, told: &mut Told) {
    let mut scanner = Scanner::<false>::new(text, 1, values);
    while scanner.space() == Ok(b':') {
        let Some(key) = Key::named(&scanner.token()[1..]) else {
            if scanner.skip().is_err() {
                return;
            }
            continue;
        };
        let Ok(value) = scanner.value() else { return told.lost.push(key.lost()) };
        if let Err(cause) = told.test_map.take(key, value, scanner.values) {
            told.lost.push(cause);
        }
    }
}

/// Splits a command line. Jepsen puts double quotes around an argument that a shell would change.
fn shell_words(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.get_or_insert_default().extend(characters.next()),
            '"' | '\'' if quote.is_none() => (quote, word) = (Some(character), Some(word.unwrap_or_default())),
            _ if quote == Some(character) => quote = None,
            _ if quote.is_none() && character.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word.filter(|_| quote.is_none()));
    words
}
