//! Combines the results directories of shards or machines.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::journal::Journal;
use super::record::{self, ByPath, Record, unless_missing};
use super::staging::Slot;
use super::store::Store;
use super::tally::{Brief, Tally};
use super::{AtPath, SweepError, bundle};
use crate::batch::archive::{self, EVIDENCE_DIR};
use crate::batch::machine;
use crate::batch::pipeline::{Evidence, Shard};
use crate::batch::tables::{self, SweepRow, VerdictRow};
use crate::kernel::verdict::Verdict;

/// How many missing shards are named.
const NAMED: usize = 20;

/// What a merge did.
#[derive(Clone, Debug, Default)]
pub struct Merged {
    /// Histories that came from the inputs.
    pub histories: u64,
    /// Histories that only the output had, and still has.
    pub kept: u64,
    /// Histories that more than one input had.
    pub repeats: u64,
    /// The rows that came from the inputs.
    pub tally: Tally,
    /// Why the result may not be that of one whole sweep, in words.
    pub gaps: Vec<String>,
}

struct Part<'a> {
    dir: &'a Path,
    /// Oldest first.
    sweeps: Vec<SweepRow>,
}

/// Merges `inputs` into `out`, whose own rows stay unless an input replaces them or `prune` is set.
pub fn merge(inputs: &[PathBuf], out: &Path, prune: bool, force: bool) -> Result<Merged, SweepError> {
    machine::allow_many_files();
    machine::report_oversized_files().at(out)?;
    let real_out = out.canonicalize().ok();
    let (mut parts, mut locks, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    for dir in inputs.iter().filter(|dir| seen.insert(dir.canonicalize().unwrap_or(dir.into()))) {
        let is_out = real_out.is_some() && dir.canonicalize().ok() == real_out;
        if !is_out {
            locks.push(Store::hold_for_reading(dir)?);
        }
        tables::is_ours::<VerdictRow>(dir)?;
        parts.push(Part {
            dir: if is_out { out } else { dir },
            sweeps: unless_missing(tables::read(dir))?.unwrap_or_default(),
        });
    }
    parts.sort_by_key(|part| (part.sweeps.last().map(|sweep| sweep.started_at), part.dir));

    let store = Store::open(out, force)?;
    let journal = Journal::create(out)?;
    let mut merger = Merger { parts: &parts, out, merged: Merged::default(), conflicts: 0, lost: 0 };
    let mut streams = parts.iter().map(|part| record::in_tables(part.dir)).collect::<Result<Vec<_>, _>>()?;
    if !prune {
        let runs = runs_in(&parts)?;
        // The run may have been swept under another of its files since.
        let current = move |old: &Record| !runs.contains(archive::run_of(&old.source.path).unwrap_or(&old.source.path));
        streams.push(Box::new(record::in_tables(out)?.filter(move |old| old.as_ref().map_or(true, &current))));
    }
    let records = ByPath::new(streams)?.map(|group| merger.choose(group?).map(Slot::from));
    // Whatever is synced after the last record has been chosen is on the disk before the tables name it.
    store.publish(records.chain(std::iter::from_fn(|| store.sync_bundles().err().map(Err))))?;

    let Merger { mut merged, conflicts, lost, .. } = merger;
    merged.gaps = gaps(&parts);
    if conflicts > 0 {
        merged
            .gaps
            .push(format!("{conflicts} histories were checked with mismatched options; the latest rows were kept"));
    }
    if lost > 0 {
        merged.gaps.push(format!("{lost} bundles are missing from the inputs; sweep those again to restore them"));
    }
    store.log(parts.into_iter().flat_map(|part| part.sweeps).collect())?;
    journal.remove().map(|()| merged)
}

fn runs_in(parts: &[Part]) -> Result<foldhash::HashSet<String>, SweepError> {
    let mut runs = foldhash::HashSet::default();
    for part in parts {
        tables::scan(part.dir, &["path"], |row: &VerdictRow| {
            runs.extend(archive::run_of(&row.path).map(str::to_owned))
        })?;
    }
    Ok(runs)
}

struct Merger<'a> {
    parts: &'a [Part<'a>],
    out: &'a Path,
    merged: Merged,
    conflicts: u64,
    lost: u64,
}

impl Merger<'_> {
    /// Of one history's records the latest stands, unless an earlier one decided the same question and it did not.
    fn choose(&mut self, mut group: Vec<(usize, Record)>) -> Result<Record, SweepError> {
        let old = group.pop_if(|(stream, _)| *stream == self.parts.len());
        let Some(latest) = group.pop() else {
            self.merged.kept += 1;
            return Ok(old.expect("a group is not empty").1);
        };
        self.merged.histories += 1;
        self.merged.repeats += u64::from(!group.is_empty());
        self.conflicts += u64::from(group.iter().any(|(_, other)| other.source.options != latest.1.source.options));
        let question = |record: &Record| (record.source.options.clone(), record.rows.verdicts[0].sha256.clone());
        let unknowns =
            |record: &Record| record.rows.verdicts.iter().filter(|row| row.verdict == Verdict::Unknown).count();
        let better = |other: &Record| question(other) == question(&latest.1) && unknowns(other) < unknowns(&latest.1);
        let earlier = group.into_iter().rfind(|(_, other)| better(other));
        let (stream, mut record) = earlier.unwrap_or(latest);
        let from = self.parts[stream].dir;
        for row in &record.rows.verdicts {
            self.merged.tally.add(&row.path, &Brief::of(row), row.expected, row.recorded_verdict);
        }
        self.bring_bundles(&mut record, from)?;
        Ok(record)
    }

    /// Copies a record's bundles from the directory `from`. A missing one is left for the next sweep to make.
    fn bring_bundles(&mut self, record: &mut Record, from: &Path) -> Result<(), SweepError> {
        let named: BTreeSet<String> = record.rows.evidence_mut().filter_map(|cell| cell.clone()).collect();
        for evidence in named {
            match bundle::name_in(&evidence).filter(|name| from.join(EVIDENCE_DIR).join(name).is_dir()) {
                Some(_) if from == self.out => {}
                Some(name) => bundle::copy(from, self.out, name).at(&self.out.join(&evidence))?,
                None => {
                    for cell in record.rows.evidence_mut() {
                        cell.take_if(|named| *named == evidence);
                    }
                    record.source.evidence = Evidence::None;
                    self.lost += 1;
                }
            }
        }
        Ok(())
    }
}

/// What keeps the latest sweeps of `parts` from adding up to one whole sweep.
fn gaps(parts: &[Part]) -> Vec<String> {
    let shard_of = |sweep: &SweepRow| sweep.shard.as_deref()?.parse::<Shard>().ok();
    let mut gaps = Vec::new();
    let mut sets: BTreeMap<u32, BTreeMap<u32, (&Path, &SweepRow)>> = BTreeMap::new();
    for part in parts {
        let Some(last) = part.sweeps.last() else { continue };
        if !last.finished {
            gaps.push(format!("the sweep into {} was interrupted; run it again", part.dir.display()));
        }
        // A directory that was itself merged holds several shards.
        for sweep in part.sweeps.iter().filter(|_| last.shard.is_some()) {
            if let Some(shard) =
                shard_of(sweep).filter(|shard| shard_of(last).is_some_and(|last| last.count == shard.count))
            {
                sets.entry(shard.count).or_default().insert(shard.index, (part.dir, sweep));
            }
        }
    }
    for (count, shards) in &sets {
        let missing: Vec<_> = (1..=*count).filter(|index| !shards.contains_key(index)).collect();
        if !missing.is_empty() {
            let names: Vec<_> = missing.iter().take(NAMED).map(|index| format!("{index}/{count}")).collect();
            let more =
                if missing.len() > NAMED { format!(" and {} more", missing.len() - NAMED) } else { String::new() };
            gaps.push(format!("missing shards: {}{more}; sweep them and merge again", names.join(", ")));
        }
        gaps.extend(mismatch(shards.values().copied()));
    }
    let whole =
        parts.iter().filter_map(|part| Some((part.dir, part.sweeps.last().filter(|last| last.shard.is_none())?)));
    gaps.extend(mismatch(whole));
    gaps
}

/// Names the first sweep whose options differ from the first's. Inputs do differ from machine to machine.
fn mismatch<'a>(mut sweeps: impl Iterator<Item = (&'a Path, &'a SweepRow)>) -> Option<String> {
    let options = |sweep: &SweepRow| {
        let mut options: BTreeMap<String, serde_json::Value> = serde_json::from_str(&sweep.options).unwrap_or_default();
        options.retain(|name, _| {
            !["inputs", "include", "exclude"].contains(&name.as_str()) || (sweep.shard.is_some() && name != "inputs")
        });
        options.insert("checker_version".into(), sweep.checker_version.clone().into());
        options
    };
    let (first_dir, first) = sweeps.next().map(|(dir, sweep)| (dir, options(sweep)))?;
    sweeps.find_map(|(dir, sweep)| {
        let (name, value) = options(sweep).into_iter().find(|(name, value)| first.get(name) != Some(value))?;
        let expected = first.get(&name).cloned().unwrap_or_default();
        Some(format!(
            "mismatched options: {} has {name} {expected} but {} has {value}; sweep both alike",
            first_dir.display(),
            dir.display()
        ))
    })
}
