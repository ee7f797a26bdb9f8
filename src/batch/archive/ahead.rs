//! Reads, hashes and decompresses a file on one thread while another parses it. That is a third of the work of reading
//! a large history.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{self, Receiver, Sender};

/// The size on disk from which a second thread pays off.
pub const WORTH_A_THREAD: u64 = 512 << 10;

/// The least and the greatest size of the buffers that the two threads pass back and forth. They start small so that
/// parsing can start early, and grow so that the other thread is woken less often.
const CHUNK_SIZES: [usize; 2] = [128 << 10, 1 << 20];
const CHUNKS: usize = 3;

/// The stack of the parsing thread: the same as a main thread's.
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

/// The parsing thread's end: it reads from filled buffers and sends them back empty.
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
