//! Opens a history in place, even inside a tar or zip file. Only an archive inside another is copied to a temporary
//! file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use serde::{Deserialize, Serialize};
use zip::ZipArchive;

use super::parts::PartLocation;
use super::report::{self, Part};
use super::stream::{self, Compression, Hashing};

/// While skipping through a compressed tar file, tell the supervisor after this many bytes that the worker is not
/// stuck.
const SKIP_STEP: u64 = 8 << 20;

/// Where the bytes of the history with a given path are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Location {
    /// In the file at that path.
    File,
    Tar {
        archive: Archive,
        compressed: bool,
        offset: u64,
        size: u64,
    },
    Zip {
        archive: Archive,
        index: usize,
    },
    /// In several files of the directory at that path.
    Report(Vec<Part>),
    /// Among the rows of a table that has been read already.
    InTable(Box<PartLocation>),
}

/// A tar or zip file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Archive {
    /// The file at this path.
    File(String),
    /// A member of another.
    Member(Box<Location>),
}

impl Archive {
    fn open(&self, alive: &dyn Fn()) -> io::Result<File> {
        match self {
            Archive::File(path) => File::open(path),
            Archive::Member(location) => spill(Opener::default().open_with("", location, alive)?, alive),
        }
    }
}

/// Copies an archive's member to a temporary file that has no name, since a zip file cannot be read as a stream.
pub(super) fn spill(mut member: impl Read, alive: &dyn Fn()) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    while io::copy(&mut member.by_ref().take(SKIP_STEP), &mut file)? == SKIP_STEP {
        alive();
    }
    file.rewind()?;
    Ok(file)
}

impl Location {
    /// Whether it is reached only by decompressing all that comes before it.
    pub fn is_sequential(&self) -> bool {
        match self {
            Location::File | Location::InTable(_) => false,
            Location::Report(parts) => parts.iter().any(Part::is_sequential),
            Location::Tar { compressed: true, .. } => true,
            Location::Tar { archive, .. } | Location::Zip { archive, .. } => matches!(archive, Archive::Member(_)),
        }
    }
}

/// Keeps the last archive open, so that reading its members in order is one pass.
#[derive(Default)]
pub struct Opener {
    /// The stream's remaining limit tells how far it has been read.
    compressed_tar: Option<(Archive, io::Take<Box<dyn Read>>)>,
    tar: Option<(Archive, File)>,
    zip: Option<(Archive, ZipArchive<BufReader<File>>)>,
}

impl Opener {
    /// The stored bytes of the history at `path`. If reaching it takes long, `alive` is called now and then.
    pub fn open(&mut self, path: &str, location: &Location, alive: impl Fn()) -> io::Result<Box<dyn Read + '_>> {
        self.open_with(path, location, &alive)
    }

    pub(super) fn open_with(
        &mut self,
        path: &str,
        location: &Location,
        alive: &dyn Fn(),
    ) -> io::Result<Box<dyn Read + '_>> {
        match *location {
            Location::File => Ok(Box::new(File::open(path)?)),
            Location::InTable(_) => Err(io::Error::other("a history in a table has no bytes of its own")),
            Location::Report(ref parts) => Ok(report::open(self, path, parts, alive)?),
            Location::Tar { ref archive, compressed: false, offset, size } => {
                let open = match self.tar.take().filter(|(open, _)| open == archive) {
                    Some(open) => open,
                    None => (archive.clone(), archive.open(alive)?),
                };
                let (_, file) = self.tar.insert(open);
                file.seek(SeekFrom::Start(offset))?;
                Ok(Box::new(file.take(size)))
            }
            Location::Tar { ref archive, offset, size, .. } => {
                let position = |stream: &io::Take<_>| u64::MAX - stream.limit();
                let open =
                    match self.compressed_tar.take().filter(|(open, at)| open == archive && position(at) <= offset) {
                        Some(open) => open,
                        None => (archive.clone(), open_tar(archive.open(alive)?, u64::MAX)?.0.take(u64::MAX)),
                    };
                let (_, stream) = self.compressed_tar.insert(open);
                while position(stream) < offset {
                    let step = SKIP_STEP.min(offset - position(stream));
                    if io::copy(&mut stream.by_ref().take(step), &mut io::sink())? < step {
                        return Err(io::Error::other("the archive changed during the sweep; sweep it again"));
                    }
                    if step == SKIP_STEP {
                        alive();
                    }
                }
                Ok(Box::new(stream.take(size)))
            }
            Location::Zip { ref archive, index } => {
                let open = match self.zip.take().filter(|(open, _)| open == archive) {
                    Some(open) => open,
                    None => (archive.clone(), ZipArchive::new(BufReader::new(archive.open(alive)?))?),
                };
                Ok(Box::new(self.zip.insert(open).1.by_index(index)?))
            }
        }
    }

    /// The SHA-256 of the history at `path`.
    pub fn sha256(&mut self, path: &str, location: &Location) -> io::Result<String> {
        Hashing::new(self.open(path, location, || ())?).finish(None)
    }
}

/// The SHA-256 of the file at `path`, if that takes only a moment.
pub fn quick_sha256(path: &str) -> Option<String> {
    Hashing::new(File::open(path).ok()?).finish(Some(&stream::brief())).ok()
}

/// The uncompressed bytes of a tar file, and whether it is compressed.
pub(super) fn open_tar(file: File, max_size: u64) -> io::Result<(Box<dyn Read>, bool)> {
    let mut file = BufReader::with_capacity(128 << 10, file);
    let compressed = Compression::of(file.fill_buf()?).is_some();
    Ok((stream::decompress(file, max_size)?, compressed))
}
