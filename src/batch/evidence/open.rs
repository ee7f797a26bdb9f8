//! Finds bundles on disk and opens them, reading nothing outside them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::kernel::bundle::{Bundle, BundleError, FileName, MANIFEST, NOT_PLAIN, Part};

/// Reads the bundle in `dir` and checks its hashes.
pub fn open(dir: &Path) -> Result<Bundle, BundleError> {
    Bundle::read_compressed(|name| read_plain_file(&dir.join(name)), decompress)
}

fn decompress(stored: &[u8]) -> io::Result<Box<dyn Read + '_>> {
    Ok(Box::new(zstd::Decoder::with_buffer(stored)?))
}

/// Reads a regular file, and refuses anything else: a link could lead outside the bundle, and a pipe or device could
/// block for ever.
fn read_plain_file(path: &Path) -> io::Result<Vec<u8>> {
    let not_plain = || io::Error::new(io::ErrorKind::InvalidData, format!("it {NOT_PLAIN}"));
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = match rustix::fs::open(path, flags, Mode::empty()) {
        Ok(file) => File::from(file),
        Err(Errno::LOOP) => return Err(not_plain()),
        Err(error) => return Err(error.into()),
    };
    if !file.metadata()?.is_file() {
        return Err(not_plain());
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The bundles at or under `path`, in order of name. Where there is none, `path` itself, so that opening it says why.
///
/// A directory that has lost its manifest, or cannot be listed, is included: it must fail and not go unnoticed.
pub fn find_bundles(path: &Path) -> Vec<PathBuf> {
    if path.ends_with(MANIFEST) {
        return vec![path.parent().filter(|parent| *parent != "").unwrap_or(Path::new(".")).to_owned()];
    }
    let unpublished = |entry: &walkdir::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut found = Vec::new();
    let walk = walkdir::WalkDir::new(path).sort_by_file_name().into_iter();
    let mut walk = walk.filter_entry(|entry| entry.depth() == 0 || (entry.file_type().is_dir() && !unpublished(entry)));
    while let Some(entry) = walk.next() {
        match entry {
            Ok(entry) if is_bundle(entry.path()) => {
                found.push(entry.into_path());
                walk.skip_current_dir();
            }
            Ok(_) => {}
            Err(error) => found.extend(error.path().map(Path::to_owned)),
        }
    }
    if found.is_empty() { vec![path.to_owned()] } else { found }
}

fn is_bundle(dir: &Path) -> bool {
    let holds = |name: &str| dir.join(name).symlink_metadata().is_ok();
    holds(MANIFEST) || FileName::all().any(|name| name.part == Part::Operations && holds(&name.to_string()))
}
