//! Reads a run's settings and results from Jepsen's binary files, `test.jepsen` and `test.fressian`.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use super::results::Results;
use super::test_map::{Key, TestMap};
use super::{Events, MAX_SIZE, Told, too_large, whole};
use crate::batch::archive::stream::Compression;
use crate::check::format::jepsen_binary::{self, SavedTest, Stored};

/// Enough bytes for the file's header, or for the magic number of a compression format.
const START: usize = 32;

/// A file of which only the blocks that are asked for are read.
struct OnDisk {
    file: File,
    size: u64,
    start: Vec<u8>,
}

impl OnDisk {
    fn new(file: File) -> io::Result<OnDisk> {
        let size = file.metadata()?.len();
        let mut start = vec![0; size.min(START as u64) as usize];
        file.read_exact_at(&mut start, 0)?;
        Ok(OnDisk { file, size, start })
    }

    fn is_compressed(&self) -> bool {
        Compression::of(&self.start).is_some()
    }
}

impl Stored for OnDisk {
    fn size(&self) -> u64 {
        self.size
    }

    fn bytes(&self, offset: u64, length: usize) -> io::Result<Cow<'_, [u8]>> {
        if let Some(known) = self.start.get(offset as usize..).and_then(|rest| rest.get(..length)) {
            return Ok(known.into());
        }
        if length as u64 > MAX_SIZE {
            return Err(too_large());
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes.into())
    }
}

pub(super) fn read(stored: impl Read) -> io::Result<Told> {
    Ok(told(&SavedTest::read(&whole(stored)?.as_slice(), true)))
}

pub(super) fn read_file(file: File, with_results: bool) -> io::Result<Told> {
    let stored = OnDisk::new(file)?;
    if stored.is_compressed() { read(stored.file) } else { Ok(told(&SavedTest::read(&stored, with_results))) }
}

pub(super) fn events(stored: impl Read) -> Events {
    match whole(stored) {
        Ok(bytes) => events_in(&bytes.as_slice()),
        // Only a file that holds a history gets this large.
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Events::Some,
        Err(_) => Events::Unreadable,
    }
}

pub(super) fn events_in_file(file: File) -> Events {
    match OnDisk::new(file) {
        Ok(stored) if stored.is_compressed() => events(stored.file),
        Ok(stored) => events_in(&stored),
        Err(_) => Events::Unreadable,
    }
}

fn events_in(stored: &impl Stored) -> Events {
    match jepsen_binary::holds_events(stored) {
        Ok(true) => Events::Some,
        Ok(false) => Events::None,
        Err(_) => Events::Unreadable,
    }
}

fn told(saved: &SavedTest) -> Told {
    let values = &saved.values;
    let mut told = Told::default();
    for &[name, value] in saved.test.and_then(|test| values.as_map(test)).unwrap_or_default() {
        if let Some(key) = values.as_text(name).and_then(|name| Key::named(name.as_bytes()))
            && let Err(cause) = told.test_map.take(key, value, values)
        {
            told.lost.push(cause);
        }
    }
    if let Some(arguments) = saved.test.and_then(|test| values.as_items(values.field(test, "argv")?)) {
        let arguments: Vec<_> = arguments.iter().map(|&word| values.as_text(word).unwrap_or_default()).collect();
        told.test_map.fill_from(TestMap::of_command_line(&arguments));
    }
    told.has_whole_map = saved.test.is_some() && told.lost.is_empty();
    told.results = saved.results.filter(|results| !results.is_nil()).map(|results| Results::of(results, values));
    told.lost.extend(saved.damage.as_ref().map(ToString::to_string));
    told
}
