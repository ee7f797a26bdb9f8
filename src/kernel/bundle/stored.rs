//! A bundle's files as they are stored, and a limit on what a compressed one may grow to.

use std::io::{self, Read};

/// Gives what Zstandard data decompresses to. The kernel has no decompressor, so its caller lends one.
pub type Decompress = for<'a> fn(&'a [u8]) -> io::Result<Box<dyn Read + 'a>>;

/// How many times its own size a compressed file may grow to: about the most that gzip can reach. Zstandard can reach
/// far more, which would let a small bundle from a stranger fill the memory.
pub const MOST_EXPANSION: u64 = 1000;

#[derive(Debug)]
pub(super) struct Stored {
    pub bytes: Vec<u8>,
    pub is_compressed: bool,
}

impl Stored {
    /// Its content, decompressed as it is read.
    pub fn open(&self, decompress: Decompress) -> io::Result<Box<dyn Read + '_>> {
        if !self.is_compressed {
            return Ok(Box::new(self.bytes.as_slice()));
        }
        let left = MOST_EXPANSION.saturating_mul(self.bytes.len() as u64);
        Ok(Box::new(Limited { content: decompress(&self.bytes)?, left }))
    }
}

/// For a caller that has no decompressor.
pub(super) fn refuse(_: &[u8]) -> io::Result<Box<dyn Read + '_>> {
    Err(io::Error::other("it is compressed, so the bundle must be opened with `Bundle::read_compressed`"))
}

/// Fails past its limit, where [`Read::take`] would pass a part for the whole.
struct Limited<'a> {
    content: Box<dyn Read + 'a>,
    left: u64,
}

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.content.read(buffer)?;
        let too_large = || io::Error::other(format!("it grows past the limit of {MOST_EXPANSION} times its size"));
        self.left = self.left.checked_sub(count as u64).ok_or_else(too_large)?;
        Ok(count)
    }
}
