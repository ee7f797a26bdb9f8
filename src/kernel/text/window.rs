//! A sliding window over a stream, so that a reader never holds the whole file.

use std::io::Read;

use super::ReadError;
use crate::kernel::budget::{Budget, Meter};
use crate::kernel::verdict::Malformed;

/// The most bytes of one event, or of one file in a format that is a single JSON object.
pub const MAX_RECORD_BYTES: usize = 1 << 30;

/// Small enough to stay in the processor's cache between the read and the scan.
const CHUNK: usize = 64 << 10;

pub(crate) struct Window<'a> {
    source: &'a mut dyn Read,
    meter: Meter<'a>,
    buffer: Vec<u8>,
    start: usize,
    finished: bool,
    /// The line of the first byte of [`Window::bytes`].
    pub line: u32,
}

impl<'a> Window<'a> {
    /// Reads the first chunk and drops a byte order mark.
    pub fn open(source: &'a mut dyn Read, budget: &'a Budget) -> Result<Window<'a>, ReadError> {
        let mut window =
            Window { source, meter: budget.meter(), buffer: Vec::new(), start: 0, finished: false, line: 1 };
        window.extend(0)?;
        if window.buffer.starts_with("\u{feff}".as_bytes()) {
            window.start = 3;
        }
        Ok(window)
    }

    /// What has been read and not consumed.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Whether the stream has nothing more.
    pub fn finished(&self) -> bool {
        self.finished
    }

    /// The number of the last line, if the file ends in the middle of a word or number. Call it after
    /// [`Window::each_line`].
    pub fn unended_line(&self) -> Option<u32> {
        let is_unended = self.finished && self.bytes().last().is_some_and(|byte| !byte.is_ascii_whitespace());
        is_unended.then(|| self.line + memchr::memchr_iter(b'\n', self.bytes()).count() as u32)
    }

    /// Drops the first `count` bytes. `line` is the line of the first byte that is left.
    pub fn consume(&mut self, count: usize, line: u32) {
        self.start += count;
        self.line = line;
    }

    /// Moves the first `count` bytes into `taken`. The two trade buffers, so only the rest is copied.
    pub fn take(&mut self, count: usize, taken: &mut Vec<u8>) {
        self.buffer.drain(..std::mem::take(&mut self.start));
        taken.clear();
        taken.extend_from_slice(&self.buffer[count..]);
        self.buffer.truncate(count);
        std::mem::swap(&mut self.buffer, taken);
        self.line += memchr::memchr_iter(b'\n', taken).count() as u32;
    }

    /// Puts back `bytes` that were consumed, which begin on `line`.
    pub fn unconsume(&mut self, bytes: &[u8], line: u32) {
        self.buffer.splice(..self.start, bytes.iter().copied());
        self.start = 0;
        self.line = line;
    }

    /// Reads more. `held` is the memory that the history takes so far.
    ///
    /// The window at least doubles, so scanning a long record again after each call stays linear.
    pub fn extend(&mut self, held: usize) -> Result<(), ReadError> {
        self.buffer.drain(..self.start);
        self.start = 0;
        if self.buffer.len() >= MAX_RECORD_BYTES {
            return Err(Malformed::new(
                self.line,
                "a single record is larger than the limit of 1 GiB; is a quote or bracket left open?",
            )
            .into());
        }
        let wanted = self.buffer.len().max(CHUNK);
        self.meter.check_time()?;
        self.meter.hold(held + self.buffer.len() + wanted)?;
        self.buffer.reserve(wanted);
        match self.source.take(wanted as u64).read_to_end(&mut self.buffer) {
            Ok(count) => self.finished = count < wanted,
            Err(source) => {
                let line = self.line.saturating_add(memchr::memchr_iter(b'\n', &self.buffer).count() as u32);
                return Err(ReadError::Io { line, source });
            }
        }
        if self.line > u32::MAX / 4 {
            return Err(Malformed::new(self.line, "the file has more than the limit of a billion lines").into());
        }
        Ok(())
    }

    /// All that is left of the stream.
    pub fn whole(&mut self) -> Result<&[u8], ReadError> {
        while !self.finished {
            self.extend(0)?;
        }
        Ok(self.bytes())
    }

    /// Calls `visit` with each line, without trailing white space, and with its number. `visit` returns how much memory
    /// the history takes so far, which is charged to the budget.
    pub fn each_line(
        &mut self,
        mut visit: impl FnMut(&[u8], u32) -> Result<usize, Malformed>,
    ) -> Result<(), ReadError> {
        let mut held = 0;
        loop {
            let (bytes, mut line, mut start) = (self.bytes(), self.line, 0);
            for end in memchr::memchr2_iter(b'\n', b'\r', bytes).chain(self.finished.then_some(bytes.len())) {
                held = visit(bytes[start..end].trim_ascii_end(), line)?;
                (start, line) = (end + 1, line + u32::from(bytes.get(end) == Some(&b'\n')));
            }
            if self.finished {
                return Ok(());
            }
            self.consume(start, line);
            self.extend(held)?;
        }
    }
}
