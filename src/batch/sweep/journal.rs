//! A write-ahead log of the results that are not in the tables yet. If a sweep is killed, the next one recovers them
//! from here. While the file exists, the directory has unfinished work.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::record::Record;
use super::{AtPath, SweepError, bundle, protocol};
use crate::batch::tables::status::JOURNAL_FILE;
use crate::batch::tables::{FORMAT_VERSION, TableError};

/// The bytes before each record: its length (8) and its CRC-32 (4).
const FRAME_HEADER: usize = 12;

/// Records on their way to the journal.
#[derive(Default)]
pub(super) struct Frames {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    has_bundles: bool,
}

struct Entry {
    path: String,
    offset: u64,
    length: u64,
}

impl Frames {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn push(&mut self, record: &Record) {
        let start = self.bytes.len() + FRAME_HEADER;
        self.bytes.resize(start, 0);
        protocol::append(record, &mut self.bytes);
        let header = frame_header(&self.bytes[start..]);
        self.bytes[start - FRAME_HEADER..start].copy_from_slice(&header);
        let length = (self.bytes.len() - start) as u64;
        self.entries.push(Entry { path: record.source.path.clone(), offset: start as u64, length });
        self.has_bundles |= record.rows.verdicts.iter().any(|row| row.evidence.is_some());
    }
}

fn frame_header(payload: &[u8]) -> [u8; FRAME_HEADER] {
    let mut checksum = flate2::Crc::new();
    checksum.update(payload);
    let mut header = [0; FRAME_HEADER];
    header[..8].copy_from_slice(&(payload.len() as u64).to_le_bytes());
    header[8..].copy_from_slice(&checksum.sum().to_le_bytes());
    header
}

pub(super) struct Journal {
    path: PathBuf,
    file: File,
    length: u64,
    entries: Vec<Entry>,
}

fn first_line() -> String {
    format!("{FORMAT_VERSION} {}\n", crate::VERSION)
}

impl Journal {
    pub(super) fn create(dir: &Path) -> Result<Journal, SweepError> {
        let path = dir.join(JOURNAL_FILE);
        let mut file = File::options().read(true).write(true).create(true).truncate(true).open(&path).at(&path)?;
        file.write_all(first_line().as_bytes()).at(&path)?;
        Ok(Journal { path, file, length: first_line().len() as u64, entries: Vec::new() })
    }

    /// What a killed sweep left in `dir`, up to the first record that is not whole.
    pub(super) fn recover(dir: &Path) -> Result<Option<Journal>, SweepError> {
        let path = dir.join(JOURNAL_FILE);
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file.at(&path)?,
        };
        let mut reader = BufReader::new(&file);
        let mut line = Vec::new();
        reader.by_ref().take(100).read_until(b'\n', &mut line).at(&path)?;
        let version = String::from_utf8_lossy(&line).split(' ').next().and_then(|number| number.parse::<u32>().ok());
        if let Some(version) = version.filter(|&version| version > FORMAT_VERSION) {
            return Err(TableError::Newer { path, version: version.to_string() }.into());
        }
        let (mut length, mut entries) = (line.len() as u64, Vec::new());
        // Another release's results would be checked again anyway, and may be encoded differently.
        while line == first_line().as_bytes()
            && let Some((record, size)) = read_frame(&mut reader).at(&path)?
        {
            entries.push(Entry { path: record.source.path, offset: length + FRAME_HEADER as u64, length: size });
            length += FRAME_HEADER as u64 + size;
        }
        Ok(Some(Journal { path, file, length, entries }))
    }

    /// Adds records, once the bundles that they name are on the disk.
    pub(super) fn append(&mut self, frames: Frames) -> Result<(), SweepError> {
        if frames.has_bundles {
            bundle::sync_all(&self.file).at(&self.path)?;
        }
        self.file.write_all(&frames.bytes).at(&self.path)?;
        self.entries
            .extend(frames.entries.into_iter().map(|entry| Entry { offset: self.length + entry.offset, ..entry }));
        self.length += frames.bytes.len() as u64;
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Its records, in the order of their paths.
    pub(super) fn records(&mut self) -> impl Iterator<Item = Journaled<'_>> {
        self.entries.par_sort_by(|a, b| a.path.cmp(&b.path));
        self.entries.iter().map(|entry| Journaled { journal: self, entry })
    }

    pub(super) fn remove(self) -> Result<(), SweepError> {
        std::fs::remove_file(&self.path).at(&self.path)
    }
}

/// A record that is still in the journal's file.
pub(super) struct Journaled<'a> {
    journal: &'a Journal,
    entry: &'a Entry,
}

impl Journaled<'_> {
    pub(super) fn path(&self) -> &str {
        &self.entry.path
    }

    pub(super) fn bytes(&self) -> usize {
        self.entry.length as usize
    }

    pub(super) fn load(&self) -> Result<Record, SweepError> {
        let mut bytes = vec![0; self.bytes()];
        let read = self.journal.file.read_exact_at(&mut bytes, self.entry.offset);
        read.and_then(|()| postcard::from_bytes(&bytes).map_err(io::Error::other)).at(&self.journal.path)
    }
}

fn read_frame(reader: &mut impl Read) -> io::Result<Option<(Record, u64)>> {
    let (mut header, mut payload) = (Vec::new(), Vec::new());
    reader.take(FRAME_HEADER as u64).read_to_end(&mut header)?;
    let length = header.first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes));
    reader.take(length).read_to_end(&mut payload)?;
    let record = (header == frame_header(&payload)).then(|| postcard::from_bytes(&payload).ok()).flatten();
    Ok(record.map(|record| (record, length)))
}
