//! Upgrades results of format version 1.
//!
//! That version identified a history by its whole path, so an archive that had moved got a second set of rows. This
//! finds those duplicates, and works out the relative paths that later versions store.

use std::cmp::Reverse;
use std::path::{Component, Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::read::{format_version, read, scan, unless_missing};
use super::{SweepRow, TableError, VerdictRow};
use crate::batch::tables::identity::{self, Identity, RunMark};
use crate::kernel::verdict::Verdict;

/// How many names end the path of a dated run's history: `<test>/<start time>/<file>`.
const NAMES_OF_A_RUN: usize = 3;

/// What must change in a results directory to bring it to the current format. For one that is, nothing.
#[derive(Debug, Default)]
pub struct Mending {
    /// The paths whose rows repeat those of another.
    doubled: HashSet<String>,
    /// For each path, the part below its input, where that can be told.
    relative: HashMap<String, String>,
}

/// What is needed of `sweeps.parquet`'s `options`.
#[derive(Default, Deserialize)]
struct Options {
    inputs: Vec<PathBuf>,
}

impl Mending {
    /// Whether the results in `dir` are of a format that needs mending.
    pub fn is_needed(dir: &Path) -> Result<bool, TableError> {
        Ok(unless_missing(format_version::<VerdictRow>(dir))?.flatten() == Some(1))
    }

    /// Works it out for the results in `dir`.
    pub fn of(dir: &Path) -> Result<Mending, TableError> {
        if !Mending::is_needed(dir)? {
            return Ok(Mending::default());
        }
        let inputs = inputs(dir)?;
        let (mut histories, mut undecided) = (Vec::<Identity>::new(), HashSet::default());
        scan(dir, &["path", "sha256", "verdict", "version", "started_at"], |row: &VerdictRow| {
            if row.verdict == Verdict::Unknown {
                undecided.insert(row.path.clone());
            }
            if histories.last().is_none_or(|last| last.path != row.path) {
                histories.push(Identity {
                    path: row.path.clone(),
                    relative: relative(row, &inputs).map(str::to_owned),
                    sha256: row.sha256.clone(),
                    run: RunMark::new(row.version.as_deref(), row.started_at),
                });
            }
        })?;
        let mut listed: Vec<&Identity> = histories.iter().collect();
        let mut repeats = identity::repeats(&listed, |_, _| true);
        if repeats.iter().any(Option::is_some) {
            // The first copy stays, so put first those that were decided, and then those that are still there.
            listed.sort_by_cached_key(|it| (undecided.contains(&it.path), Reverse(Path::new(&it.path).exists())));
            repeats = identity::repeats(&listed, |_, _| true);
        }
        let doubled = listed.iter().zip(repeats).filter(|(_, repeat)| repeat.is_some());
        let doubled = doubled.map(|(history, _)| history.path.clone()).collect();
        let relative = histories.into_iter().filter_map(|history| Some((history.path, history.relative?))).collect();
        Ok(Mending { doubled, relative })
    }

    /// Whether the rows of `path` count.
    pub fn keeps(&self, path: &str) -> bool {
        self.doubled.is_empty() || !self.doubled.contains(path)
    }

    /// The part of `path` below its input, if the tables lack it and it can be told.
    pub fn relative(&self, path: &str) -> Option<String> {
        self.relative.get(path).cloned()
    }
}

/// The inputs of every sweep, longest first. Each is in the form `/a/b/`, which any path below it contains.
fn inputs(dir: &Path) -> Result<Vec<String>, TableError> {
    let mut inputs = Vec::new();
    for sweep in unless_missing(read::<SweepRow>(dir))?.unwrap_or_default() {
        for input in serde_json::from_str::<Options>(&sweep.options).unwrap_or_default().inputs {
            // The working directory was not recorded, so what comes before the last `..` says nothing.
            let mut names = String::from("/");
            for component in input.components() {
                match component {
                    Component::Normal(name) => names += &format!("{}/", name.to_string_lossy()),
                    Component::ParentDir => names.truncate(1),
                    _ => {}
                }
            }
            if names != "/" {
                inputs.push(names);
            }
        }
    }
    inputs.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
    inputs.dedup();
    Ok(inputs)
}

/// The part of a row's path below its input. If the input's name occurs twice in the path, the first is taken. That
/// gives the longer relative path, which can never make two different runs look the same.
fn relative<'a>(row: &'a VerdictRow, inputs: &[String]) -> Option<&'a str> {
    for input in inputs {
        if let Some((_, below)) = row.path.split_once(input) {
            return Some(below);
        }
    }
    row.started_at?;
    let (slash, _) = row.path.rmatch_indices('/').nth(NAMES_OF_A_RUN - 1)?;
    Some(&row.path[slash + 1..])
}
