//! What a supervisor and its worker say to each other, over a socket that is the worker's standard input.

use std::io::{self, Read};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::fetch::Task;
use super::record::Checked;
use crate::batch::archive::Spool;
use crate::batch::pipeline::Evidence;
use crate::kernel::history::Level;

/// Histories to check in turn. Small ones travel together, since a round trip costs as much as checking one.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Batch {
    pub(super) tasks: Vec<Task>,
    /// How many threads one history may use.
    pub(super) threads: usize,
    pub(super) evidence: Evidence,
}

/// A message from the worker. Each one restarts the timeout of the first task that is not done.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    /// The worker has started, or is still on its way through an archive.
    Alive,
    /// The history is about to be decided at several levels.
    Levels(Levels),
    /// The verdict's rows, to keep in case shrinking or drawing the counterexample never ends.
    SoFar(Checked),
    /// The task is done. Unless the rows are `lasting`, the next sweep tries again.
    Done { rows: Checked, lasting: bool },
    /// The task is done: the file is no history.
    Foreign,
    /// The task is done: the file is a table of many histories, which are yet to be checked.
    Table(Spool),
    /// The batch is slow, so the worker gives back this many tasks from its end, for other workers to take.
    Released(usize),
    /// The system refused a bundle, with this error number. The sweep cannot go on.
    CannotWrite(i32),
}

/// The levels of a history, which its run may have named.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Levels {
    pub(super) all: Vec<Level>,
    /// The `level_source` of its rows.
    pub(super) source: String,
}

const LENGTH_BYTES: usize = 8;

pub(super) fn encode(message: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len() + LENGTH_BYTES;
    out.resize(start, 0);
    append(message, out);
    let length = (out.len() - start) as u64;
    out[start - LENGTH_BYTES..start].copy_from_slice(&length.to_le_bytes());
}

/// Adds the encoding of `message` to the end of `out`.
pub(super) fn append(message: &impl Serialize, out: &mut Vec<u8>) {
    *out = postcard::to_extend(message, std::mem::take(out)).expect("a message can be encoded");
}

/// Bytes that have arrived, until they make whole messages.
#[derive(Default)]
pub(super) struct Inbox {
    buffer: Vec<u8>,
    unread: std::ops::Range<usize>,
}

impl Inbox {
    /// Reads once. Returns false if the other side has closed.
    pub(super) fn fill(&mut self, mut source: impl Read) -> io::Result<bool> {
        const ROOM: usize = 64 << 10;
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        self.buffer.resize(self.unread.end + ROOM, 0);
        let length = source.read(&mut self.buffer[self.unread.end..])?;
        self.unread.end += length;
        Ok(length > 0)
    }

    /// The next message, if all of it has arrived.
    pub(super) fn next<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let framed = self.buffer[self.unread.clone()].split_first_chunk();
        let Some(message) = framed.and_then(|(&length, rest)| rest.get(..u64::from_le_bytes(length) as usize)) else {
            return Ok(None);
        };
        self.unread.start += LENGTH_BYTES + message.len();
        postcard::from_bytes(message).map(Some).map_err(io::Error::other)
    }
}
