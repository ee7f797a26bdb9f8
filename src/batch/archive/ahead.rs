//! Lets one core read, hash and decompress while another parses. For a large history that is a third of reading it.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{self, Receiver, Sender};

/// A file as stored must be this large for a second thread to pay.
pub const WORTH_A_THREAD: u64 = 512 << 10;

/// A few chunks go round and round. Small ones let parsing start early, and large ones wake the other thread less often.
const CHUNK_SIZES: [usize; 2] = [128 << 10, 1 << 20];
const CHUNKS: usize = 3;

/// As much as a main thread has.
const STACK: usize = 8 << 20;

/// Reads `source` on this thread, while `consume` takes the same bytes, and any error, on another.
pub(super) fn read_ahead<T: Send>(
    mut source: impl Read,
    consume: impl FnOnce(&mut dyn Read) -> T + Send,
) -> io::Result<T> {
    let ((fill, filled), (emptied, empty)) = (mpsc::channel(), mpsc::channel());
    let mut relay = Relay { filled, emptied, chunk: Cursor::default() };
    std::thread::scope(|scope| {
        let consumer =
            std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, move || consume(&mut relay))?;
        let mut total = 0;
        for mut chunk in std::iter::repeat_with(Vec::new).take(CHUNKS - 1).chain(empty) {
            chunk.resize((total / 16).clamp(CHUNK_SIZES[0], CHUNK_SIZES[1]), 0);
            let read = source.read(&mut chunk);
            let is_last = !matches!(read, Ok(1..));
            chunk.truncate(*read.as_ref().unwrap_or(&0));
            total += chunk.len();
            if fill.send(read.map(|_| chunk)).is_err() || is_last {
                break;
            }
        }
        drop(fill);
        Ok(consumer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

struct Relay {
    filled: Receiver<io::Result<Vec<u8>>>,
    emptied: Sender<Vec<u8>>,
    chunk: Cursor<Vec<u8>>,
}

impl Read for Relay {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            self.emptied.send(std::mem::take(&mut self.chunk).into_inner()).ok();
            self.chunk = Cursor::new(self.filled.recv().unwrap_or(Ok(Vec::new()))?);
        }
        self.chunk.read(buffer)
    }
}
