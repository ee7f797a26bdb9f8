//! The blocks of `test.jepsen`. The file is append-only, so it also holds obsolete blocks. Only those that can be
//! reached from its current index are read.
//!
//! Jepsen *seals* a block by writing its header, with the length and checksum, after its contents. A run that crashed
//! may leave a last block unsealed.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::Damage;
use super::fressian::Decoder;
use crate::kernel::value::{Value, Values};

pub(super) const MAGIC: &[u8] = b"JEPSEN";

/// The magic, a version of four bytes, and the offset of the current index.
const FILE_HEADER: usize = 18;
const NEWEST_VERSION: u64 = 1;

/// A length of eight bytes, a checksum of four, and a type of two, for which Jepsen reserves sixteen.
const BLOCK_HEADER: usize = 28;
const CHECKSUM: std::ops::Range<usize> = 8..12;
const TYPE: std::ops::Range<usize> = 12..14;

/// A block's number has four bytes, and an offset or a position eight.
const ID: usize = 4;
const OFFSET: usize = 8;

/// The bytes of a file, which can be had in any order.
pub trait Stored {
    /// How many there are.
    fn size(&self) -> u64;
    /// Some of them, which lie within the size.
    fn bytes(&self, offset: u64, length: usize) -> std::io::Result<Cow<'_, [u8]>>;
}

impl Stored for &[u8] {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn bytes(&self, offset: u64, length: usize) -> std::io::Result<Cow<'_, [u8]>> {
        Ok(self[offset as usize..][..length].into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Index,
    /// One Fressian value.
    Value,
    /// The number of the next such block, and some entries of a map.
    PartialMap,
    /// Fressian values back to back.
    Stream,
    /// A count, and the blocks that hold that many values.
    BigVector,
}

/// A block whose header has been read.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub(super) kind: Kind,
    offset: u64,
    length: u64,
}

/// A block of a history's events.
pub(super) struct Chunk {
    pub(super) block: Block,
    /// The position in the history of its first event.
    pub(super) first: u64,
}

/// The sealed part of a history.
#[derive(Default)]
pub(super) struct Sealed {
    pub(super) chunks: Vec<Chunk>,
    /// How many events they hold, where the file says so.
    pub(super) count: Option<u64>,
}

pub(super) struct Container<'a, S> {
    stored: &'a S,
    offsets: HashMap<u64, u64>,
    root: u64,
    /// Where the index ends, and a block that was never sealed begins.
    end_of_index: u64,
    /// The offsets of the blocks read so far. No block may be read twice, and their lengths may not add up to more than
    /// the file's size. So a damaged file cannot cause a loop or unbounded work.
    used: HashSet<u64>,
    unused_bytes: u64,
}

fn number(big_endian: &[u8]) -> u64 {
    big_endian.iter().fold(0, |high, &byte| high << 8 | u64::from(byte))
}

fn within(stored: &impl Stored, offset: u64, length: u64) -> Result<(), Damage> {
    if offset.checked_add(length).is_none_or(|end| end > stored.size()) {
        return Err(Damage::new(stored.size(), "a block lies past the end of the file; it was probably cut off"));
    }
    Ok(())
}

fn read(stored: &impl Stored, offset: u64, length: u64) -> Result<Cow<'_, [u8]>, Damage> {
    within(stored, offset, length)?;
    stored.bytes(offset, length as usize).map_err(|error| Damage::new(offset, error))
}

impl Block {
    /// Where its payload begins in the file.
    pub(super) fn start(self) -> u64 {
        self.offset + BLOCK_HEADER as u64
    }

    pub(super) fn payload_length(self) -> u64 {
        self.length - BLOCK_HEADER as u64
    }

    /// Its payload, once the checksum agrees.
    pub(super) fn payload(self, stored: &impl Stored) -> Result<Cow<'_, [u8]>, Damage> {
        let mut header = read(stored, self.offset, BLOCK_HEADER as u64)?.into_owned();
        let payload = read(stored, self.start(), self.payload_length())?;
        let expected = number(&header[CHECKSUM]);
        header[CHECKSUM].fill(0);
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&payload);
        hasher.update(&header);
        if u64::from(hasher.finalize()) != expected {
            return Err(Damage::new(self.offset, "a block does not match its checksum; the file is damaged"));
        }
        Ok(payload)
    }

    fn misplaced(self) -> Damage {
        Damage::new(self.offset, "a block has the wrong type or size; the file is damaged")
    }
}

impl<'a, S: Stored> Container<'a, S> {
    /// `None` if the run died before it had saved anything.
    pub(super) fn open(stored: &'a S) -> Result<Option<Self>, Damage> {
        let header = read(stored, 0, stored.size().min(FILE_HEADER as u64))?;
        if header.iter().all(|&byte| byte == 0) {
            return Ok(None);
        }
        if !header.starts_with(MAGIC) {
            return Err(Damage::new(0, "it is not a test.jepsen file, since it does not begin as one"));
        }
        let header = read(stored, 0, FILE_HEADER as u64)?;
        let (version, index) = header[MAGIC.len()..].split_at(ID);
        if number(version) > NEWEST_VERSION {
            return Err(Damage::new(0, "this histsweep reads versions 0 and 1 of test.jepsen only; upgrade it"));
        }
        if number(index) == 0 {
            return Ok(None);
        }
        let mut container = Container {
            stored,
            offsets: HashMap::default(),
            root: 0,
            end_of_index: 0,
            used: HashSet::default(),
            unused_bytes: stored.size(),
        };
        let index = container.block_at(number(index))?;
        let payload = index.payload(stored)?;
        let (root, entries) =
            payload.split_at_checked(ID).filter(|_| index.kind == Kind::Index).ok_or_else(|| index.misplaced())?;
        for entry in entries.chunks_exact(ID + OFFSET) {
            container.offsets.insert(number(&entry[..ID]), number(&entry[ID..]));
        }
        (container.root, container.end_of_index) = (number(root), index.offset + index.length);
        Ok((container.root != 0).then_some(container))
    }

    fn block(&mut self, id: u64) -> Result<Block, Damage> {
        match self.offsets.get(&id) {
            Some(&offset) => self.block_at(offset),
            None => Err(Damage::new(self.end_of_index, "a block is missing from the index; the file is damaged")),
        }
    }

    fn block_at(&mut self, offset: u64) -> Result<Block, Damage> {
        let header = read(self.stored, offset, BLOCK_HEADER as u64)?;
        let length = number(&header[..OFFSET]);
        let kind = match number(&header[TYPE]) {
            _ if length < BLOCK_HEADER as u64 => None,
            1 => Some(Kind::Index),
            2 => Some(Kind::Value),
            3 => Some(Kind::PartialMap),
            4 => Some(Kind::Stream),
            5 => Some(Kind::BigVector),
            _ => None,
        };
        let kind = kind.ok_or_else(|| Damage::new(offset, "a block's header is damaged"))?;
        within(self.stored, offset, length)?;
        match self.unused_bytes.checked_sub(length) {
            Some(left) if self.used.insert(offset) => self.unused_bytes = left,
            _ => {
                return Err(Damage::new(
                    offset,
                    "blocks overlap, or refer to one another in a loop; the file is damaged",
                ));
            }
        }
        Ok(Block { kind, offset, length })
    }

    /// The test map.
    pub(super) fn root(&mut self, values: &mut Values) -> Result<Value, Damage> {
        self.value(self.root, values)
    }

    /// The value in a block, or the map in a chain of them.
    pub(super) fn value(&mut self, mut id: u64, values: &mut Values) -> Result<Value, Damage> {
        let mut entries: Vec<[Value; 2]> = Vec::new();
        while id != 0 {
            let block = self.block(id)?;
            let payload = block.payload(self.stored)?;
            let mut decoder = Decoder::new(&payload, values);
            match block.kind {
                Kind::Value => {}
                Kind::PartialMap if payload.len() >= ID => (id, decoder.at) = (number(&payload[..ID]), ID),
                _ => return Err(block.misplaced()),
            }
            let value = decoder.value().map_err(|flaw| Damage::new(block.start() + decoder.at as u64, flaw))?;
            if block.kind == Kind::Value {
                return Ok(value);
            }
            entries.extend(values.as_map(value).unwrap_or_default());
        }
        // For a repeated key the earliest block must win. `Values::map` keeps the last pair, so reverse them.
        entries.reverse();
        Ok(values.map(entries))
    }

    /// The blocks of the history in block `id`, in order.
    pub(super) fn sealed(&mut self, id: u64) -> Result<Sealed, Damage> {
        let mut sealed = Sealed::default();
        let mut waiting = vec![(0u64, id)];
        while let Some((first, id)) = waiting.pop() {
            let block = self.block(id)?;
            match block.kind {
                Kind::Value | Kind::Stream => sealed.chunks.push(Chunk { block, first }),
                Kind::BigVector => {
                    let payload = block.payload(self.stored)?;
                    let (count, parts) = payload.split_at_checked(OFFSET).ok_or_else(|| block.misplaced())?;
                    sealed.count.get_or_insert(number(count));
                    for part in parts.chunks_exact(OFFSET + ID).rev() {
                        waiting.push((first.saturating_add(number(&part[..OFFSET])), number(&part[OFFSET..])));
                    }
                }
                Kind::Index | Kind::PartialMap => return Err(block.misplaced()),
            }
        }
        Ok(sealed)
    }

    /// Up to `limit` bytes of the block that was being written when the run died. Its header is written last.
    pub(super) fn unsealed(&self, limit: u64) -> Result<Cow<'a, [u8]>, Damage> {
        let start = self.end_of_index + BLOCK_HEADER as u64;
        if start >= self.stored.size()
            || read(self.stored, self.end_of_index, BLOCK_HEADER as u64)?.iter().any(|&byte| byte != 0)
        {
            return Ok(Cow::default());
        }
        read(self.stored, start, limit.min(self.stored.size() - start))
    }
}

/// The number of the block that the test map's field `name` refers to.
pub(super) fn reference(test: Value, name: &str, values: &Values) -> Option<u64> {
    values.as_int(values.field(values.field(test, name)?, "#block-ref")?)?.try_into().ok()
}
