//! Combines the results directories of shards or machines.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::journal::Journal;
use super::record::{self, ByPath, Record, Records};
use super::staging::Slot;
use super::store::Store;
use super::tally::Tally;
use super::{AtPath, SweepError, bundle};
use crate::batch::archive::{self, EVIDENCE_DIR};
use crate::batch::machine;
use crate::batch::pipeline::{Evidence, FailOn, Shard};
use crate::batch::tables::identity::{self, Identity, RunMark};
use crate::batch::tables::status::{self, Status};
use crate::batch::tables::{self, Mending, SourceRow, SweepRow, VerdictRow, unless_missing};
use crate::kernel::verdict::Verdict;

/// What a merge did.
#[derive(Clone, Debug, Default)]
pub struct Merged {
    /// Histories that came from the inputs.
    pub histories: u64,
    /// Histories that only the output had, and still has.
    pub kept: u64,
    /// Histories that more than one input had.
    pub repeats: u64,
    /// The rows of the histories that the latest sweeps of the inputs took.
    pub tally: Tally,
    /// The kinds of row that those sweeps were to fail on.
    pub fail_on: Vec<FailOn>,
    /// Why the result may not be that of one whole sweep, in words.
    pub gaps: Vec<String>,
    /// The state that it left the results in.
    pub status: Status,
}

/// One of the directories to merge.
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
    let mut dirs: Vec<&Path> = parts.iter().map(|part| part.dir).collect();
    if !prune {
        dirs.push(out);
    }
    let Repeats { superseded, present } = repeats(&parts, &dirs)?;
    let mut merger = Merger { parts: &parts, out, present, merged: Merged::default(), conflicts: 0, lost: 0 };
    merger.merged.repeats = superseded.iter().take(parts.len()).map(|paths| paths.len() as u64).sum();
    let mut streams: Vec<Records> = Vec::new();
    for (dir, paths) in dirs.into_iter().zip(superseded) {
        let stands = move |record: &Result<Record, _>| !record.as_ref().is_ok_and(|it| paths.contains(&it.source.path));
        streams.push(Box::new(record::in_tables(dir)?.filter(stands)));
    }
    let records = ByPath::new(streams)?.map(|group| merger.choose(group?).map(Slot::from));
    // Sync the copied bundles after the last record, so that they are on the disk before the tables name them.
    store.publish(records.chain(std::iter::from_fn(|| store.sync_bundles().err().map(Err))))?;

    let Merger { mut merged, conflicts, lost, .. } = merger;
    let mut gaps = [incomplete(&parts), mismatches(&parts), std::mem::take(&mut merged.gaps)].concat();
    if conflicts > 0 {
        gaps.push(format!("{conflicts} histories were checked with mismatched options; the latest rows were kept"));
    }
    merged.gaps = gaps.clone();
    if lost > 0 {
        merged.gaps.push(format!("{lost} bundles are missing from the inputs; sweep those again to restore them"));
    }
    let latest = splits(&parts).into_values().flat_map(BTreeMap::into_values).chain(unsplit(&parts));
    merged.fail_on = latest.flat_map(|(_, sweep)| &sweep.fail_on).filter_map(|kind| kind.parse().ok()).collect();
    merged.status = store.conclude(parts.into_iter().flat_map(|part| part.sweeps).collect(), Some(gaps))?;
    journal.remove().map(|()| merged)
}

/// A history in one of the directories that are merged.
struct Entry {
    dir: usize,
    identity: Identity,
    unknowns: usize,
    is_absent: bool,
}

fn histories_in(dir: &Path, number: usize) -> Result<Vec<Entry>, SweepError> {
    let mending = Mending::of(dir)?;
    let mut all: Vec<Entry> = Vec::new();
    unless_missing(tables::scan(dir, &["path", "sha256", "verdict", "version", "started_at"], |row: &VerdictRow| {
        if all.last().is_none_or(|last| last.identity.path != row.path) {
            let identity = Identity {
                path: row.path.clone(),
                relative: mending.relative(&row.path),
                sha256: row.sha256.clone(),
                run: RunMark::new(row.version.as_deref(), row.started_at),
            };
            all.push(Entry { dir: number, identity, unknowns: 0, is_absent: false });
        }
        all.last_mut().expect("one was just added").unknowns += usize::from(row.verdict == Verdict::Unknown);
    }))?;
    let mut next = all.iter_mut();
    unless_missing(tables::scan(dir, &["path", "relative", "absent"], |row: &SourceRow| {
        if let Some(held) = next.next().filter(|held| held.identity.path == row.path && row.relative.is_some()) {
            held.identity.relative.clone_from(&row.relative);
            held.is_absent = row.absent;
        }
    }))?;
    all.retain(|held| mending.keeps(&held.identity.path));
    Ok(all)
}

/// The histories that several directories hold under different paths. Those with the same path are left to
/// [`Merger::choose`].
struct Repeats {
    /// For each directory, the paths whose rows give way to another copy's.
    superseded: Vec<HashSet<String>>,
    /// The paths of chosen copies that were marked absent, though another directory found the history.
    present: HashSet<String>,
}

/// `dirs` are the parts, and then perhaps the output.
fn repeats(parts: &[Part], dirs: &[&Path]) -> Result<Repeats, SweepError> {
    let mut all = Vec::new();
    for (number, dir) in dirs.iter().enumerate() {
        all.append(&mut histories_in(dir, number)?);
    }
    // The first copy is kept. Prefer an input's to the output's, then the one with fewer unknowns, then the latest.
    let is_output = |held: &Entry| held.dir == parts.len();
    all.sort_by_key(|held| (is_output(held), held.unknowns, Reverse(held.dir)));
    let shards: Vec<Option<Shard>> = parts.iter().map(|part| part.sweeps.last().and_then(status::shard_of)).collect();
    let shard = |held: &Entry| shards.get(held.dir).copied().flatten();
    // Two files that one sweep found, even in different shards, are two histories however alike they are.
    let may_repeat = |a: usize, b: usize| {
        let is_one_split = shard(&all[a]).zip(shard(&all[b])).is_some_and(|(a, b)| a.count == b.count && a != b);
        all[a].dir != all[b].dir && !is_one_split
    };
    let repeats = identity::repeats(&all.iter().map(|held| &held.identity).collect::<Vec<_>>(), may_repeat);
    let mut kept_paths = HashSet::default();
    let mut runs = HashSet::default();
    let mut superseded = vec![HashSet::default(); dirs.len()];
    let mut present = HashSet::default();
    for (held, repeat) in all.iter().zip(repeats) {
        if let Some(first) = repeat.filter(|&first| all[first].is_absent && !held.is_absent && !is_output(held)) {
            present.insert(all[first].identity.path.clone());
        }
        let (path, run) = (&*held.identity.path, archive::run_of(&held.identity.path));
        // Drop the output's old rows for a run that an input now has under another file, such as `history.edn.gz`.
        let is_replaced = is_output(held) && runs.contains(run.unwrap_or(path));
        if is_replaced || (repeat.is_some() && !kept_paths.contains(path)) {
            superseded[held.dir].insert(path.to_owned());
        } else if !is_output(held) {
            kept_paths.insert(path);
            runs.extend(run);
        }
    }
    Ok(Repeats { superseded, present })
}

struct Merger<'a> {
    parts: &'a [Part<'a>],
    out: &'a Path,
    /// See [`Repeats::present`].
    present: HashSet<String>,
    merged: Merged,
    conflicts: u64,
    lost: u64,
}

impl Merger<'_> {
    /// Chooses among the records of one path. The latest wins, unless an earlier one has the same bytes and options and
    /// fewer unknowns.
    fn choose(&mut self, mut group: Vec<(usize, Record)>) -> Result<Record, SweepError> {
        let old = group.pop_if(|(stream, _)| *stream == self.parts.len());
        // Rows that the latest sweep into their directory did not take give way to those that one did.
        if group.iter().any(|(_, record)| !record.source.absent) {
            group.retain(|(_, record)| !record.source.absent);
        }
        let Some(latest) = group.pop() else {
            self.merged.kept += 1;
            return Ok(old.expect("a group is not empty").1);
        };
        self.merged.histories += 1;
        self.merged.repeats += u64::from(!group.is_empty());
        self.conflicts += u64::from(group.iter().any(|(_, other)| other.source.options != latest.1.source.options));
        let is_absent = latest.1.source.absent;
        let is_other_violation =
            |row: &VerdictRow| row.verdict == Verdict::Violation && row.sha256 != latest.1.rows.verdicts[0].sha256;
        for (stream, other) in group.iter().filter(|(stream, _)| self.parts[*stream].dir != self.out && !is_absent) {
            if other.rows.verdicts.iter().any(is_other_violation) {
                self.merged.gaps.push(format!(
                    "{} has a violation in {}, but {} has another history at that path, which was kept; give each run \
                     a folder of its own",
                    self.parts[*stream].dir.display(),
                    other.source.path,
                    self.parts[latest.0].dir.display()
                ));
            }
        }
        let question = |record: &Record| (record.source.options.clone(), record.rows.verdicts[0].sha256.clone());
        let unknowns =
            |record: &Record| record.rows.verdicts.iter().filter(|row| row.verdict == Verdict::Unknown).count();
        let better = |other: &Record| question(other) == question(&latest.1) && unknowns(other) < unknowns(&latest.1);
        let earlier = group.into_iter().rfind(|(_, other)| better(other));
        let (stream, mut record) = earlier.unwrap_or(latest);
        let from = self.parts[stream].dir;
        record.source.absent = is_absent && !self.present.contains(&record.source.path);
        // As in a sweep, rows of histories that the latest sweep did not take do not count towards `--fail-on`.
        if !record.source.absent {
            self.merged.tally.add_record(&record);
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

/// The latest sweep of each shard `I/N`, by N and then by I. A directory that was itself merged holds several.
fn splits<'a>(parts: &'a [Part]) -> BTreeMap<u32, BTreeMap<u32, (&'a Path, &'a SweepRow)>> {
    let mut splits: BTreeMap<u32, BTreeMap<_, _>> = BTreeMap::new();
    for part in parts {
        for (shard, sweep) in status::latest_shards(&part.sweeps) {
            splits.entry(shard.count).or_default().insert(shard.index, (part.dir, sweep));
        }
    }
    splits
}

/// The latest sweeps of those parts that are not shards.
fn unsplit<'a>(parts: &'a [Part]) -> impl Iterator<Item = (&'a Path, &'a SweepRow)> {
    parts.iter().filter_map(|part| Some((part.dir, part.sweeps.last().filter(|last| last.shard.is_none())?)))
}

/// Why the latest sweeps of `parts` may lack runs that one whole sweep would have.
fn incomplete(parts: &[Part]) -> Vec<String> {
    let splits = splits(parts);
    let mut gaps = Vec::new();
    for (dir, sweep) in splits.values().flat_map(BTreeMap::values).copied().chain(unsplit(parts)) {
        match &sweep.merge_gaps {
            Some(inherited) if sweep.shard.is_none() => gaps.extend_from_slice(inherited),
            _ if !sweep.finished => {
                gaps.push(format!("the sweep into {} was interrupted; run it again", dir.display()))
            }
            _ => {}
        }
    }
    for (&count, shards) in &splits {
        gaps.extend(status::missing_shards(count, |index| shards.contains_key(&index)));
    }
    gaps
}

/// Where the latest sweeps of `parts` were not run alike.
fn mismatches(parts: &[Part]) -> Vec<String> {
    let among_shards = splits(parts).into_values().filter_map(|shards| mismatch(shards.into_values()));
    among_shards.chain(mismatch(unsplit(parts))).collect()
}

/// Names the first sweep whose options differ from those of the first of all. The inputs are not compared, since they
/// differ from machine to machine.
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
