//! Turns a stream of records into tables, on all cores and in bounded memory.

use std::path::PathBuf;

use foldhash::HashSet;
use rayon::prelude::*;

use super::journal::Journaled;
use super::record::Record;
use super::{SweepError, bundle};
use crate::batch::tables::{AnomalyRow, Batch, FunctionRow, KeyRow, Row, SourceRow, VerdictRow, Writer};

/// About this many rows are in memory at once.
const WINDOW_ROWS: usize = 1 << 16;

/// One thread decodes, converts and frees this many records together, while they are in its cache.
const CHUNK_RECORDS: usize = 256;

/// The least that a row takes in the journal.
const ROW_BYTES: usize = 24;

/// A record to be written.
pub(super) enum Slot<'a> {
    Loaded(Box<Record>),
    Journaled(Journaled<'a>),
}

impl From<Record> for Slot<'_> {
    fn from(record: Record) -> Self {
        Slot::Loaded(Box::new(record))
    }
}

impl Slot<'_> {
    /// A verdict, with its labels, counts as ten of the other rows.
    fn rows(&self) -> usize {
        match self {
            Slot::Loaded(record) => {
                let rows = &record.rows;
                10 * rows.verdicts.len() + rows.anomalies.len() + rows.keys.len() + rows.functions.len()
            }
            Slot::Journaled(record) => record.bytes() / ROW_BYTES,
        }
    }
}

/// Some records, as a batch for each table, and the bundles that they name.
struct Chunk {
    sources: Batch<SourceRow>,
    keys: Batch<KeyRow>,
    functions: Batch<FunctionRow>,
    anomalies: Batch<AnomalyRow>,
    verdicts: Batch<VerdictRow>,
    bundles: Vec<String>,
}

/// Writes each table to the file that `path_for` its name gives, creating the sources first.
/// Returns the names of the bundles that the rows name.
pub(super) fn write<'a>(
    path_for: impl Fn(&str) -> PathBuf,
    mut slots: impl Iterator<Item = Result<Slot<'a>, SweepError>>,
) -> Result<HashSet<String>, SweepError> {
    let mut sources = Writer::create(&path_for(SourceRow::FILE))?;
    let mut keys = Writer::create(&path_for(KeyRow::FILE))?;
    let mut functions = Writer::create(&path_for(FunctionRow::FILE))?;
    let mut anomalies = Writer::create(&path_for(AnomalyRow::FILE))?;
    let mut verdicts = Writer::create(&path_for(VerdictRow::FILE))?;
    let mut bundles = HashSet::default();
    let mut ended = false;
    while !ended {
        let (mut window, mut rows) = (Vec::new(), 0);
        while !ended && rows < WINDOW_ROWS {
            let slot = slots.next().transpose()?;
            ended = slot.is_none();
            rows += slot.as_ref().map_or(0, Slot::rows);
            window.extend(slot);
        }
        let chunks: Vec<Chunk> = window.into_par_iter().chunks(CHUNK_RECORDS).map(convert).collect::<Result<_, _>>()?;
        bundles.extend(chunks.iter().flat_map(|chunk| chunk.bundles.iter().cloned()));
        let others = || {
            sources.append(chunks.iter().map(|chunk| &chunk.sources))?;
            keys.append(chunks.iter().map(|chunk| &chunk.keys))?;
            functions.append(chunks.iter().map(|chunk| &chunk.functions))?;
            anomalies.append(chunks.iter().map(|chunk| &chunk.anomalies))
        };
        let (first, others) = rayon::join(|| verdicts.append(chunks.iter().map(|chunk| &chunk.verdicts)), others);
        first.and(others)?;
    }
    let (first, others) = rayon::join(
        || verdicts.finish(),
        || sources.finish().and(keys.finish()).and(functions.finish()).and(anomalies.finish()),
    );
    Ok(first.and(others).map(|()| bundles)?)
}

fn convert(slots: Vec<Slot>) -> Result<Chunk, SweepError> {
    let (mut sources, mut verdicts) = (Vec::with_capacity(slots.len()), Vec::with_capacity(slots.len()));
    let (mut keys, mut functions, mut anomalies) = (Vec::new(), Vec::new(), Vec::new());
    for slot in slots {
        let Record { source, rows } = match slot {
            Slot::Loaded(record) => *record,
            Slot::Journaled(record) => record.load()?,
        };
        keys.extend(rows.keys.into_iter().map(|row| KeyRow { path: source.path.clone(), ..row }));
        functions.extend(rows.functions.into_iter().map(|row| FunctionRow { path: source.path.clone(), ..row }));
        anomalies.extend(rows.anomalies.into_iter().map(|row| AnomalyRow { path: source.path.clone(), ..row }));
        verdicts.extend(rows.verdicts);
        sources.push(source);
    }
    let cells = verdicts.iter().map(|row| &row.evidence).chain(anomalies.iter().map(|row| &row.evidence));
    let named = cells.filter_map(|evidence| bundle::name_in(evidence.as_deref()?));
    Ok(Chunk {
        bundles: named.map(str::to_owned).collect(),
        sources: Batch::of(&sources),
        keys: Batch::of(&keys),
        functions: Batch::of(&functions),
        anomalies: Batch::of(&anomalies),
        verdicts: Batch::of(&verdicts),
    })
}
