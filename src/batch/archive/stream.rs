//! Reads a history from stored bytes, hashing and decompressing them in the same pass.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;
use liblzma::bufread::XzDecoder;
use liblzma::stream::{CONCATENATED, Stream as XzStream};
use sha2::{Digest, Sha256};

use super::ahead::read_ahead;
use super::parts::LoadedTable;
use crate::batch::operations::{self, PARQUET_MAGIC};
use crate::batch::pipeline::ScriptFile;
use crate::batch::{advice, machine};
use crate::check::format::raw::{self, Sink};
use crate::check::format::table::{Contents, TableError, TableOptions};
use crate::check::format::{self, Format, ReadError};
use crate::check::script::{Adapter, Threads};
use crate::kernel::budget::{Budget, Exhausted, Limits};
use crate::kernel::history::History;
use crate::kernel::printable::hexadecimal;
use crate::kernel::verdict::Malformed;

/// The most bytes that one compressed history may expand to, unless `--max-decompressed` says otherwise.
pub const DEFAULT_MAX_SIZE: u64 = 8 << 30;

/// An xz header can ask for gigabytes. `xz -9` needs 65 MiB.
const MAX_XZ_MEMORY: u64 = 256 << 20;

pub(super) const UNKNOWN_ARCHIVE: &str = "this kind of archive is not read; unpack it, or pack it as a tar or zip file";

/// The offset of a tar file's magic number, which is further in than any other format's.
const TAR_MAGIC_AT: usize = 257;
const MAGIC_WITHIN: u64 = TAR_MAGIC_AT as u64 + 8;

const MAGIC_LENGTH: usize = 4;

/// Holds a small history whole. Larger reads bypass it.
const BUFFER: usize = 16 << 10;

/// A history that was read to its end.
#[derive(Debug)]
pub struct Loaded {
    /// The operations.
    pub history: History,
    /// The format that they were read as.
    pub format: Format,
    /// Of the bytes as stored, so `sha256sum` agrees also for a compressed file. `None` unless it was asked for.
    pub sha256: Option<String>,
    /// How long reading took.
    pub elapsed: Duration,
}

impl Loaded {
    /// The same with `script`, if there is one, for its model.
    pub(super) fn with_script(mut self, script: Option<&ScriptFile>) -> Loaded {
        if let Some(ScriptFile { name, source }) = script.cloned() {
            self.history.header.model = Some(name);
            self.history.header.script = Some(source);
        }
        self
    }
}

/// What a file was found to hold.
#[derive(Debug)]
pub enum Stored {
    /// One history.
    One(Loaded),
    /// Many, in one table.
    Many(LoadedTable),
}

/// A history that could not be read.
#[derive(Debug)]
pub struct Unread {
    /// Why.
    pub error: ReadError,
    /// Of the bytes as stored, if all of them could be had in time.
    pub sha256: Option<String>,
    /// How long the attempt took.
    pub elapsed: Duration,
}

impl From<io::Error> for Unread {
    fn from(source: io::Error) -> Unread {
        Unread { error: ReadError::Io { line: 1, source }, sha256: None, elapsed: Duration::ZERO }
    }
}

/// How to read one history.
#[derive(Clone, Copy, Debug)]
pub struct Reading<'a> {
    /// The file's name, which helps to tell its format.
    pub name: &'a str,
    /// `None` tells it from the file.
    pub format: Option<Format>,
    /// How to read it if it is a table.
    pub table: TableOptions<'a>,
    /// The script to put in its header.
    pub script: Option<&'a ScriptFile>,
    /// The script that makes operations of its records.
    pub adapter: Option<&'a ScriptFile>,
    /// The most bytes that it may expand to.
    pub max_size: u64,
    /// How many threads may read it.
    pub threads: usize,
    /// Whether to take the SHA-256, which is a fifth of the work of checking an easy history.
    pub hash: bool,
}

/// Reads the history in `stored`, which may be compressed.
pub fn load(stored: impl Read, reading: Reading, budget: &Budget) -> Result<Stored, Unread> {
    let start = Instant::now();
    let mut stored = BufReader::with_capacity(BUFFER, Hashing { enabled: reading.hash, ..Hashing::new(stored) });
    let read = {
        let mut text = decompress(&mut stored, reading.max_size)?;
        let parse = |text: &mut dyn Read| parse(text, reading, budget);
        if reading.threads > 1 { read_ahead(text, parse)? } else { parse(&mut text) }
    };
    let sha256 = match read {
        _ if !reading.hash => Ok(None),
        Err(ReadError::Unrecognised | ReadError::Exhausted(_)) => stored.into_inner().finish(Some(&brief())).map(Some),
        _ => stored.into_inner().finish(Some(budget)).map(Some),
    };
    let elapsed = start.elapsed();
    match (read, sha256) {
        (Ok((Contents::One(history), format)), Ok(sha256)) => {
            Ok(Stored::One(Loaded { history, format, sha256, elapsed }.with_script(reading.script)))
        }
        (Ok((Contents::Many(divided), _)), Ok(sha256)) => Ok(Stored::Many(LoadedTable { divided, sha256 })),
        (Ok(_), Err(source)) => Err(Unread { elapsed, ..source.into() }),
        (Err(error), sha256) => Err(Unread { error, sha256: sha256.ok().flatten(), elapsed }),
    }
}

fn parse(bytes: &mut dyn Read, reading: Reading, budget: &Budget) -> Result<(Contents, Format), ReadError> {
    let mut head = Vec::new();
    bytes.take(MAGIC_WITHIN).read_to_end(&mut head).map_err(|source| ReadError::Io { line: 1, source })?;
    if let Some(cause) = unopened(&head) {
        return Err(ReadError::Damaged(cause.into()));
    }
    let mut whole = head.as_slice().chain(bytes);
    let is_parquet = head.starts_with(PARQUET_MAGIC);
    let read = if let Some(adapter) = reading.adapter {
        adapt(&mut whole, is_parquet, adapter, reading, budget)
    } else if is_parquet {
        operations::read(&mut whole, reading.table, budget).map(|contents| (contents, Format::Table))
    } else {
        let name = plain_name(reading.name);
        format::read_all(&mut whole, &name, reading.format, reading.table, &|| reading.threads, budget)
    };
    read.map_err(|error| error.in_words(advice::as_flag))
}

fn adapt(
    bytes: &mut dyn Read,
    is_parquet: bool,
    script: &ScriptFile,
    reading: Reading,
    budget: &Budget,
) -> Result<(Contents, Format), TableError> {
    let threads = Threads { count: reading.threads, stack: machine::deep_stack(budget.limits(), reading.threads) };
    // Load the script on a deep stack too: its top level may recurse as deeply as its functions.
    let loaded = std::thread::scope(|scope| {
        let load = || Adapter::load(&script.name, &script.source, budget.limits());
        let loading = std::thread::Builder::new().stack_size(threads.stack).spawn_scoped(scope, load);
        loading.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let adapter = loaded.map_err(|_| Exhausted::Memory)?.map_err(|mistake| Malformed::new(1, mistake.0))?;
    let source = |sink: Sink| match is_parquet {
        true => operations::read_raw(bytes, budget, sink).map(|()| None),
        false => raw::read(bytes, &plain_name(reading.name), reading.format, budget, sink),
    };
    adapter.read(source, reading.table, threads, budget)
}

/// The error for a file that begins with `head`, if it is an archive, or is still compressed after one round of
/// decompression.
pub(super) fn unopened(head: &[u8]) -> Option<&'static str> {
    match head {
        _ if head
            .get(TAR_MAGIC_AT..)
            .is_some_and(|rest| rest.starts_with(b"ustar\0") || rest.starts_with(b"ustar  \0")) =>
        {
            Some("it is a tar file; give it a name that says so, such as store.tar.gz")
        }
        [b'P', b'K', 3, 4, ..] => Some("it is a zip file; give it a name that ends in .zip"),
        [b'7', b'z', 0xbc, 0xaf, ..] | [b'R', b'a', b'r', b'!', 0x1a, ..] => Some(UNKNOWN_ARCHIVE),
        // lz4, lzip, lzop and compress.
        [0x04, 0x22, 0x4d, 0x18, ..]
        | [b'L', b'Z', b'I', b'P', 1, ..]
        | [0x89, b'L', b'Z', b'O', ..]
        | [0x1f, 0x9d, ..] => Some("this kind of compression is not read; use gzip, zstd, xz or bzip2"),
        _ => Compression::of(head).map(|_| "it is compressed twice; decompress it once"),
    }
}

/// A short budget, for hashing a file that will get no verdict. Its hash is worth having only if that is cheap.
pub(super) fn brief() -> Budget {
    Budget::start(Limits { timeout: Duration::from_millis(100), ..Limits::default() })
}

/// These include formats that histsweep cannot decompress, so that such a history gets an error row.
const COMPRESSION_SUFFIXES: &[&str] =
    &[".gz", ".zst", ".zstd", ".xz", ".bz2", ".lz4", ".lz", ".lzma", ".lzo", ".br", ".z"];

pub fn is_named_as_compressed(name: &str) -> bool {
    strip_suffix(name, COMPRESSION_SUFFIXES).is_some()
}

/// A file's name in lower case, without the suffix of its compression.
pub(super) fn plain_name(name: &str) -> Cow<'_, str> {
    let stem = strip_suffix(name, COMPRESSION_SUFFIXES).unwrap_or(name);
    if stem.bytes().any(|byte| byte.is_ascii_uppercase()) { stem.to_ascii_lowercase().into() } else { stem.into() }
}

/// `name` without the first of `suffixes` that it has, in any letter case.
#[inline]
pub(super) fn strip_suffix<'a>(name: &'a str, suffixes: &[&str]) -> Option<&'a str> {
    // This runs several times for every file, so compare the last letter first: it rules out nearly every suffix.
    let last = name.as_bytes().last()?;
    let mut candidates =
        suffixes.iter().filter(|it| it.as_bytes().last().is_none_or(|own| own.eq_ignore_ascii_case(last)));
    candidates.find_map(|suffix| {
        let (stem, end) = name.split_at_checked(name.len().checked_sub(suffix.len())?)?;
        end.eq_ignore_ascii_case(suffix).then_some(stem)
    })
}

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Compression {
    pub(super) fn of(head: &[u8]) -> Option<Compression> {
        match head {
            [0x1f, 0x8b, ..] => Some(Compression::Gzip),
            // A frame, or one of the skippable frames that parallel compressors begin with.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Compression::Zstd),
            [0xfd, b'7', b'z', b'X', ..] => Some(Compression::Xz),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Compression::Bzip2),
            _ => None,
        }
    }
}

/// The bytes of `stored`, decompressed if they begin as gzip, zstd, xz or bzip2 do.
pub(super) fn decompress<'a>(mut stored: impl BufRead + 'a, max_size: u64) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match Compression::of(stored.fill_buf()?) {
        Some(Compression::Gzip) => Box::new(Expanding::new(MultiGzDecoder::new(stored), "gzip", max_size)),
        Some(Compression::Zstd) => Box::new(Expanding::new(zstd::Decoder::with_buffer(stored)?, "zstd", max_size)),
        Some(Compression::Xz) => {
            let stream = XzStream::new_stream_decoder(MAX_XZ_MEMORY, CONCATENATED)?;
            Box::new(Expanding::new(XzDecoder::new_stream(stored, stream), "xz", max_size))
        }
        Some(Compression::Bzip2) => Box::new(Expanding::new(MultiBzDecoder::new(stored), "bzip2", max_size)),
        None => Box::new(stored),
    })
}

/// A decompressor that stops at a limit and names itself in its errors.
pub(super) struct Expanding<R> {
    decoder: R,
    compression: &'static str,
    limit: u64,
    produced: u64,
}

impl<R> Expanding<R> {
    pub(super) fn new(decoder: R, compression: &'static str, limit: u64) -> Self {
        Expanding { decoder, compression, limit, produced: 0 }
    }
}

impl<R: Read> Read for Expanding<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.decoder.read(buffer).map_err(|error| {
            if error.raw_os_error().is_some() || error.kind() == io::ErrorKind::FileTooLarge {
                return error;
            }
            let state = if error.kind() == io::ErrorKind::UnexpectedEof { "truncated" } else { "damaged" };
            io::Error::new(io::ErrorKind::InvalidData, format!("the {} data is {state} ({error})", self.compression))
        })?;
        self.produced += length as u64;
        if self.produced > self.limit {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, too_large(self.limit)));
        }
        Ok(length)
    }
}

pub(super) fn too_large(limit: u64) -> String {
    format!("it expands to more than {}; raise --max-decompressed", ByteSize(limit))
}

/// Hashes what is read through it.
pub(super) struct Hashing<R> {
    source: R,
    hasher: Sha256,
    enabled: bool,
    passed: usize,
    ended: bool,
}

impl<R: Read> Hashing<R> {
    pub(super) fn new(source: R) -> Self {
        Hashing { source, hasher: Sha256::new(), enabled: true, passed: 0, ended: false }
    }

    /// Reads what is left, unless `budget` ends first, and gives the SHA-256 of it all.
    pub(super) fn finish(mut self, budget: Option<&Budget>) -> io::Result<String> {
        while !self.ended {
            budget.map_or(Ok(()), Budget::check_time).map_err(io::Error::other)?;
            io::copy(&mut self.by_ref().take(1 << 20), &mut io::sink())?;
        }
        Ok(hexadecimal(&self.hasher.finalize()))
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        // A pipe may deliver only a byte or two at first. Keep reading until the compression's magic number can be
        // told.
        while !self.ended && filled < buffer.len() && (filled == 0 || self.passed + filled < MAGIC_LENGTH) {
            match self.source.read(&mut buffer[filled..]) {
                Ok(0) => self.ended = true,
                Ok(length) => filled += length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.passed += filled;
        if self.enabled {
            self.hasher.update(&buffer[..filled]);
        }
        Ok(filled)
    }
}
