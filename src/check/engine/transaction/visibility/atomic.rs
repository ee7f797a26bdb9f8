//! Read atomic: a transaction sees each one that it reads from, and with sessions each earlier one of its session.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::{Constraint, Saturation};
use crate::check::engine::graph::{Groups, NONE};
use crate::check::engine::transaction::decide::NoOrder;
use crate::check::engine::transaction::dependencies::Dependencies;
use crate::check::engine::transaction::versions::VersionId;
use crate::kernel::history::OpId;

/// A source with over this many times as many writes as the reader has reads is searched, and not scanned. Otherwise one
/// huge transaction would cost its size for each of its readers.
const MOST_WRITES_PER_READ: usize = 8;

/// The versions whose writers a read of `version` sees: that one, and for a list all before it too.
#[inline]
pub(super) fn versions_seen(dependencies: &Dependencies, version: VersionId) -> RangeInclusive<VersionId> {
    if dependencies.recorded.lists {
        dependencies.versions.key_of(version).initial..=version
    } else {
        version..=version
    }
}

/// The last read of a key that the scan has come to.
#[derive(Clone, Copy)]
struct LastRead {
    reader: OpId,
    version: VersionId,
}

/// Adds a constraint for each key that a transaction reads and one of its sources writes.
pub(super) fn see_sources(saturation: &mut Saturation) -> Result<(), NoOrder> {
    let dependencies = saturation.dependencies;
    let (versions, accesses) = (&dependencies.versions, dependencies.versions.by_transaction());
    let transactions = versions.committed.len();
    // By transaction, the keys of its writes. They ascend, as its versions do.
    let written_keys = Groups::build(transactions, |keys| {
        for op in 0..transactions as OpId {
            accesses.writes[op].iter().for_each(|&version| keys.add(op, versions.get(version).key));
        }
    });
    let mut last_read_by_key = vec![LastRead { reader: NONE, version: NONE }; versions.keys.len()];
    let mut last_reader_by_source = vec![NONE; transactions];
    let mut sources: Vec<(OpId, &[u32])> = Vec::new();
    for reader in 0..transactions as OpId {
        let reads = &accesses.reads[reader];
        if reads.len() < 2 {
            continue;
        }
        for &version in reads {
            last_read_by_key[versions.get(version).key as usize] = LastRead { reader, version };
            for source in versions_seen(dependencies, version).map(|seen| versions.writer(seen)) {
                if source != NONE && std::mem::replace(&mut last_reader_by_source[source as usize], reader) != reader {
                    sources.push((source, &written_keys[source]));
                }
            }
        }
        saturation.charge(sources.len())?;
        for (source, keys) in sources.drain(..) {
            if keys.len() > MOST_WRITES_PER_READ * reads.len() {
                for &read in reads {
                    if let Ok(index) = keys.binary_search(&versions.get(read).key) {
                        saturation.require(Constraint { reader, read, visible: accesses.writes[source][index] })?;
                    }
                }
                continue;
            }
            for (index, &key) in keys.iter().enumerate() {
                let LastRead { reader: last_reader, version: read } = last_read_by_key[key as usize];
                if last_reader == reader && versions.writer(read) != source {
                    saturation.require(Constraint { reader, read, visible: accesses.writes[source][index] })?;
                }
            }
        }
    }
    Ok(())
}

/// Adds a constraint for each read, with the latest write of its key in the reader's session.
pub(super) fn see_session(saturation: &mut Saturation) -> Result<(), NoOrder> {
    let dependencies = saturation.dependencies;
    let (versions, accesses) = (&dependencies.versions, dependencies.versions.by_transaction());
    let mut latest_write = HashMap::default();
    for (id, op) in dependencies.recorded.history.numbered().filter(|(_, op)| op.is_ok()) {
        saturation.charge(1)?;
        for &read in &accesses.reads[id] {
            if let Some(&visible) = latest_write.get(&(op.process, versions.get(read).key)) {
                saturation.require(Constraint { reader: id, read, visible })?;
            }
        }
        for &written in &accesses.writes[id] {
            latest_write.insert((op.process, versions.get(written).key), written);
        }
    }
    Ok(())
}
