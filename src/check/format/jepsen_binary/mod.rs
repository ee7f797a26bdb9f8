//! The files in which Jepsen saves a whole test: `test.jepsen`, and `test.fressian` before it.

mod container;
mod events;
mod fressian;

use rayon::prelude::*;

use super::ReadError;
use crate::kernel::budget::Budget;
use crate::kernel::history::History;
use crate::kernel::value::{Value, Values};
pub use container::Stored;
use container::{Block, Container, Kind, MAGIC, Sealed, reference};
use events::{Joiner, Part, Saved};
use fressian::{Decoder, Flaw};

/// How many bytes of an unsealed block are read to see whether it has an event. Any ordinary event fits.
const FIRST_EVENT: u64 = 1 << 20;

/// What is wrong with a binary file, and where.
#[derive(Debug, thiserror::Error)]
#[error("byte {offset}: {cause}")]
pub struct Damage {
    offset: u64,
    cause: String,
}

impl Damage {
    fn new(offset: u64, cause: impl ToString) -> Damage {
        Damage { offset, cause: cause.to_string() }
    }
}

impl From<Damage> for ReadError {
    fn from(damage: Damage) -> ReadError {
        ReadError::Damaged(damage.to_string())
    }
}

/// Whether a file that begins so is one of the two. `test.fressian` has no magic, but is a map whose first key is a keyword.
pub(super) fn begins(start: &[u8]) -> bool {
    match start {
        [0xc0, 0xe4..=0xee, rest @ ..] => rest.iter().take(4).any(|&code| code == 0xca),
        _ => start.strip_prefix(MAGIC).is_some_and(|version| version.first() == Some(&0)),
    }
}

/// Whether this is a `test.fressian`, which is a single Fressian map, and not the blocks of a `test.jepsen`.
fn is_lone_map(stored: &impl Stored) -> bool {
    stored.size() > 0 && stored.bytes(0, 1).is_ok_and(|first| first[0] == 0xc0)
}

/// A saved test without its history. It holds passwords.
#[derive(Debug, Default)]
pub struct SavedTest {
    /// The table of the two below.
    pub values: Values,
    /// The test map, if the run got as far as saving it.
    pub test: Option<Value>,
    /// What its checker returned, if that was saved and asked for.
    pub results: Option<Value>,
    /// What kept the rest from being read.
    pub damage: Option<Damage>,
}

impl SavedTest {
    /// Reads a few kilobytes of a `test.jepsen`, or all of a `test.fressian`.
    pub fn read(stored: &impl Stored, with_results: bool) -> SavedTest {
        let mut saved = SavedTest::default();
        let read = if is_lone_map(stored) { saved.read_map(stored) } else { saved.read_blocks(stored, with_results) };
        saved.damage = read.err();
        saved
    }

    fn read_blocks(&mut self, stored: &impl Stored, with_results: bool) -> Result<(), Damage> {
        let Some(mut container) = Container::open(stored)? else { return Ok(()) };
        let test = *self.test.insert(container.root(&mut self.values)?);
        if let Some(id) = reference(test, "results", &self.values).filter(|_| with_results) {
            self.results = Some(container.value(id, &mut self.values)?);
        }
        Ok(())
    }

    fn read_map(&mut self, stored: &impl Stored) -> Result<(), Damage> {
        let bytes = stored.bytes(0, stored.size() as usize).map_err(|error| Damage::new(0, error))?;
        let mut decoder = Decoder::new(&bytes, &mut self.values);
        let entries = entries_but_history(&mut decoder).map_err(|flaw| Damage::new(decoder.at as u64, flaw))?;
        let test = *self.test.insert(self.values.map(entries));
        self.results = self.values.field(test, "results");
        Ok(())
    }
}

fn entries_but_history(decoder: &mut Decoder) -> Result<Vec<[Value; 2]>, Flaw> {
    let mut entries = Vec::new();
    let mut extent = decoder.open_map()?;
    while let Some(key) = decoder.key(&mut extent)? {
        match decoder.values.as_text(key) {
            Some("history") => decoder.skip()?,
            _ => entries.push([key, decoder.value()?]),
        }
    }
    // Leftover bytes mean that a set in the encoding from before May 2019 was misread. Then the entries around it
    // cannot be trusted either.
    if decoder.at_end() { Ok(entries) } else { Err(Flaw::BadCode) }
}

/// Whether the file has any events. This reads a few kilobytes.
pub fn holds_events(stored: &impl Stored) -> Result<bool, Damage> {
    // That file is written only once the history is whole.
    if is_lone_map(stored) {
        return Ok(true);
    }
    let Some(mut container) = Container::open(stored)? else { return Ok(false) };
    let sealed = sealed_history(&mut container)?;
    let has_sealed = match (sealed.count, sealed.chunks.first()) {
        (Some(count), _) => count > 0,
        // Until its first chunk is sealed a history is nil, which is one byte.
        (None, chunk) => chunk.is_some_and(|chunk| chunk.block.payload_length() > 1),
    };
    Ok(has_sealed || !unsealed(&container.unsealed(FIRST_EVENT)?, 0).events.is_empty())
}

fn sealed_history(container: &mut Container<impl Stored>) -> Result<Sealed, Damage> {
    let mut values = Values::default();
    let test = container.root(&mut values)?;
    reference(test, "history", &values).map_or_else(|| Ok(Sealed::default()), |id| container.sealed(id))
}

pub(super) fn read(bytes: &[u8], budget: &Budget) -> Result<History, ReadError> {
    let joiner = join_all(Joiner::default(), bytes, budget)?;
    let joiner = if joiner.has_mixed_tuples { join_all(Joiner::keeping_tuples(), bytes, budget)? } else { joiner };
    Ok(joiner.finish())
}

fn join_all(mut joiner: Joiner, bytes: &[u8], budget: &Budget) -> Result<Joiner, ReadError> {
    if is_lone_map(&bytes) {
        joiner.add(&decode(bytes, 0, history_in_map)?)?;
        return Ok(joiner);
    }
    let Some(mut container) = Container::open(&bytes)? else { return Ok(joiner) };
    let Sealed { chunks, count } = sealed_history(&mut container)?;
    let miscounted =
        |offset| Damage::new(offset, "the history does not have as many events as it says; the file is damaged");
    let mut meter = budget.meter();
    // A few chunks at a time, since decoded events are much larger than the operations that they become.
    for batch in chunks.chunks(rayon::current_num_threads()) {
        let parts: Vec<_> = batch.par_iter().map(|chunk| in_block(chunk.block, bytes)).collect();
        for (chunk, part) in batch.iter().zip(parts) {
            if chunk.first != joiner.count {
                return Err(miscounted(chunk.block.start()).into());
            }
            joiner.add(&part?)?;
        }
        meter.check_time()?;
        meter.hold(joiner.bytes())?;
    }
    if count.is_some_and(|count| count != joiner.count) {
        return Err(miscounted(bytes.len() as u64).into());
    }
    joiner.add(&unsealed(&container.unsealed(u64::MAX)?, joiner.count))?;
    Ok(joiner)
}

fn in_block(block: Block, bytes: &[u8]) -> Result<Part, Damage> {
    let read = if block.kind == Kind::Stream { events::stream } else { events::list };
    decode(&block.payload(&bytes)?, block.start(), read)
}

/// Decodes `bytes`, which begin at `offset` in the file.
fn decode(
    bytes: &[u8],
    offset: u64,
    read: fn(&mut Decoder, &mut Vec<Saved>) -> Result<(), Flaw>,
) -> Result<Part, Damage> {
    let mut part = Part::default();
    let mut decoder = Decoder::new(bytes, &mut part.values);
    read(&mut decoder, &mut part.events).map_err(|flaw| Damage::new(offset + decoder.at as u64, flaw))?;
    Ok(part)
}

fn history_in_map(decoder: &mut Decoder, events: &mut Vec<Saved>) -> Result<(), Flaw> {
    let mut extent = decoder.open_map()?;
    while let Some(key) = decoder.key(&mut extent)? {
        if decoder.values.as_text(key) == Some("history") {
            return events::list(decoder, events);
        }
        decoder.skip()?;
    }
    Ok(())
}

/// The whole events of a block that has neither a length nor a checksum. Only their indexes, which must count up from
/// `first`, show that they are the history's.
fn unsealed(bytes: &[u8], first: u64) -> Part {
    let mut part = Part::default();
    let mut decoder = Decoder::new(bytes, &mut part.values);
    while let Ok(saved) = events::event(&mut decoder)
        && saved.index == Some((first + part.events.len() as u64) as i64)
    {
        part.events.push(saved);
    }
    part
}
