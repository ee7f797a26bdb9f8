//! Names, publishes and removes the bundles of a results directory.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use foldhash::HashSet;

use crate::batch::archive::{EVIDENCE_DIR, digest, table_of};
use crate::batch::evidence::link_or_copy;
use crate::batch::tables::VerdictRow;

const HASH_DIGITS: usize = 16;
const READABLE_LENGTH: usize = 80;

/// The path of the bundle for `row`, or for its finding number `finding` if that is not 0.
///
/// It ends in a hash of the history and the options, so a bundle that the tables still name is never overwritten by one
/// about something else.
pub(super) fn path_for(row: &VerdictRow, options: &str, finding: usize) -> String {
    let level = row.level.map_or("", |level| level.name());
    let hash = digest(&[&row.path, row.sha256.as_deref().unwrap_or(""), options, level].map(str::as_bytes));
    let ordinal = if finding == 0 { String::new() } else { (finding + 1).to_string() };
    let mut names = row.path.rsplit('/');
    let file = names.next().and_then(|name| name.split('.').next()).unwrap_or("");
    let stem = if file == "history" { [names.next(), names.next()] } else { [Some(file), None] };
    let part = table_of(&row.path).map(|table| &row.path[table.len()..]);
    let words =
        stem.iter().rev().chain([&part]).flatten().flat_map(|name| name.split(|c: char| !c.is_ascii_alphanumeric()));
    let mut readable = words.chain([level, &ordinal]).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    readable.drain(..readable.len().saturating_sub(READABLE_LENGTH));
    format!("{EVIDENCE_DIR}/{}-{hash:0HASH_DIGITS$x}", readable.trim_start_matches('-'))
}

/// The bundle's name in an `evidence` cell, if it is one that [`path_for`] could have made.
pub(super) fn name_in(evidence: &str) -> Option<&str> {
    evidence.strip_prefix(EVIDENCE_DIR)?.strip_prefix('/').filter(|name| is_ours(name))
}

fn is_ours(name: &str) -> bool {
    let hash = name.rsplit_once('-').map_or("", |(_, hash)| hash);
    hash.len() == HASH_DIGITS
        && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// Makes the bundle `name` in the results directory `dir`, whole or not at all.
pub(super) fn publish(dir: &Path, name: &str, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let evidence = dir.join(EVIDENCE_DIR);
    let (staged, target) = (evidence.join(format!(".{name}.tmp")), evidence.join(name));
    fs::create_dir(&staged).or_else(|_| {
        fs::remove_dir_all(&staged).ok();
        fs::create_dir_all(&staged)
    })?;
    let published = fill(&staged).and_then(|()| match fs::rename(&staged, &target) {
        Err(_) if target.is_dir() => replace(&staged, &target),
        renamed => renamed,
    });
    published.inspect_err(|_| drop(fs::remove_dir_all(&staged)))
}

/// Replaces the bundle `target` with `staged`. The tables may name `target`, so it must exist at every moment.
fn replace(staged: &Path, target: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    if renameat_with(CWD, staged, CWD, target, RenameFlags::EXCHANGE).is_err() {
        let files = fs::read_dir(staged)?.collect::<io::Result<Vec<_>>>()?;
        files.iter().try_for_each(|file| fs::rename(file.path(), target.join(file.file_name())))?;
    }
    fs::remove_dir_all(staged)
}

/// Copies the bundle `name` from one results directory to another.
pub(super) fn copy(from: &Path, to: &Path, name: &str) -> io::Result<()> {
    publish(to, name, |staged| {
        for file in fs::read_dir(from.join(EVIDENCE_DIR).join(name))? {
            let file = file?;
            // Skip symbolic links, which could copy any file of this machine into the bundle.
            if !file.file_type()?.is_file() {
                continue;
            }
            let target = staged.join(file.file_name());
            // A file with several hard links is shared between bundles. Link it again, so that it is still stored once.
            if file.metadata()?.nlink() > 1 {
                link_or_copy(&file.path(), &target)?;
            } else {
                fs::copy(file.path(), target)?;
            }
        }
        Ok(())
    })
}

/// The names of all that is in the evidence folder of `dir`.
pub(super) fn present(dir: &Path) -> HashSet<String> {
    let entries = fs::read_dir(dir.join(EVIDENCE_DIR)).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// Removes the bundles that no row names, and half-written ones. Anything else in the folder is the user's, and stays.
pub(super) fn remove_unnamed(dir: &Path, named: &HashSet<String>) -> io::Result<()> {
    let is_staged = |name: &str| name.strip_prefix('.').and_then(|name| name.strip_suffix(".tmp")).is_some_and(is_ours);
    let present = present(dir);
    let mut unnamed = present.difference(named).filter(|name| is_ours(name) || is_staged(name));
    unnamed.try_for_each(|name| fs::remove_dir_all(dir.join(EVIDENCE_DIR).join(name)))
}

/// Flushes the whole file system that holds `file`, which is far cheaper than a sync for each file of each bundle.
pub(super) fn sync_all(file: &File) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(file)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    file.sync_data()
}
