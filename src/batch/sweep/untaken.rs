//! The histories that have rows in the results directory, and that this sweep does not take. Each is one of:
//!
//! - *left out*: it was found, but a filter, a rule or another shard excludes it. Its rows stay.
//! - *not found*: it has moved, or was deleted, or lies under an input that this sweep lacks. Its rows follow it if it
//!   turns up at another path. Otherwise they stay, unless `--prune` is given and the file no longer exists.

use std::io::ErrorKind;
use std::path::Path;

use foldhash::HashSet;

use super::earlier::Earlier;
use crate::batch::archive;
use crate::batch::pipeline::Selection;

/// Whether a file has certainly been deleted. One that cannot be examined may still exist, and so may a member of an
/// archive that was not listed to its end.
pub(super) fn was_deleted(path: &str, settled: &HashSet<&str>) -> bool {
    let path = Path::new(path);
    match path.symlink_metadata().map_err(|error| error.kind()) {
        Err(ErrorKind::NotFound) => true,
        Err(ErrorKind::NotADirectory) => path
            .ancestors()
            .find(|above| above.exists())
            .and_then(Path::to_str)
            .is_some_and(|file| settled.contains(file)),
        _ => false,
    }
}

/// The histories that have rows but that this sweep does not take.
pub(super) fn not_taken<'e>(all: &'e [Earlier], selection: &Selection) -> Vec<&'e Earlier> {
    let mut taken = selection.taken.iter().map(|found| found.path.as_str()).peekable();
    let mut not_taken = Vec::new();
    for earlier in all {
        let path = earlier.source.path.as_str();
        while taken.next_if(|&next| next < path).is_some() {}
        if taken.peek() != Some(&path) {
            not_taken.push(earlier);
        }
    }
    not_taken
}

/// Those of `not_taken` that were not merely left out.
pub(super) fn not_found<'e>(not_taken: &[&'e Earlier], selection: &Selection) -> Vec<&'e Earlier> {
    let left_out = selection.skipped.iter().map(|(found, _)| &found.path).chain(&selection.elsewhere);
    let left_out: HashSet<&str> = left_out.map(String::as_str).collect();
    not_taken.iter().copied().filter(|earlier| !is_among(&earlier.source.path, &left_out)).collect()
}

/// Whether `path` is one of `paths`, or a history in a table that is.
pub(super) fn is_among(path: &str, paths: &HashSet<&str>) -> bool {
    paths.contains(path) || archive::table_of(path).is_some_and(|table| paths.contains(table))
}

pub(super) fn takes(selection: &Selection, path: &str) -> bool {
    selection.taken.binary_search_by(|found| found.path.as_str().cmp(path)).is_ok()
}

/// Whether the rows are those of a history in a table that `selection` takes.
pub(super) fn is_in_table_of(earlier: &Earlier, selection: &Selection) -> bool {
    archive::table_of(&earlier.source.path).is_some_and(|table| takes(selection, table))
}
