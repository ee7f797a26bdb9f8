//! Writes the files of a bundle. Small ones are stored as they are and large ones compressed. The bundles of one
//! history share one copy of its operations.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::kernel::bundle::{FileName, MANIFEST, MOST_EXPANSION, Manifest, Part};
use crate::kernel::printable::hexadecimal;

/// Up to this size a file stays plain, for any editor to open.
const MOST_PLAIN_BYTES: usize = 1 << 20;
/// The fastest level that makes a history smaller than gzip makes its source. At 3, lists are a seventh larger.
const COMPRESSION_LEVEL: i32 = 6;
/// Begins a frame that a Zstandard decoder passes over.
const SKIPPABLE_FRAME: u32 = 0x184D_2A50;

/// How a part is about to be stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    Plain,
    Compressed,
}

/// The files written so far.
pub(super) struct Files<'a> {
    dir: &'a Path,
    pub hashes: BTreeMap<FileName, String>,
}

impl<'a> Files<'a> {
    pub fn new(dir: &'a Path) -> Files<'a> {
        Files { dir, hashes: BTreeMap::new() }
    }

    /// Stores a part uncompressed whatever its size, for the files that people open directly.
    pub fn put_plain(&mut self, part: Part, bytes: &[u8]) -> io::Result<()> {
        let name = FileName { part, is_compressed: false };
        let mut file = self.create(name)?;
        file.write_all(bytes)?;
        self.hashes.insert(name, file.hash());
        Ok(())
    }

    /// Stores what `fill` writes. If that proves to be large, `fill` is called again to write it compressed.
    pub fn put(&mut self, part: Part, fill: impl Fn(&mut dyn Write, Storage) -> io::Result<()>) -> io::Result<()> {
        let mut small = Small::default();
        match fill(&mut small, Storage::Plain) {
            Ok(()) => return self.put_plain(part, &small.bytes),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {}
            Err(error) => return Err(error),
        }
        let name = FileName { part, is_compressed: true };
        let mut content = Counted { out: zstd::Encoder::new(self.create(name)?, COMPRESSION_LEVEL)?, bytes: 0 };
        fill(&mut content, Storage::Compressed)?;
        let mut file = content.out.finish()?;
        pad(&mut file, content.bytes.div_ceil(MOST_EXPANSION))?;
        self.hashes.insert(name, file.hash());
        Ok(())
    }

    pub fn put_json(&mut self, part: Part, value: &impl serde::Serialize) -> io::Result<()> {
        let text = serde_json::to_string(value)? + "\n";
        self.put(part, |out, _| out.write_all(text.as_bytes()))
    }

    /// Links to `part` in the bundle `sibling`, if it is compressed there. Returns whether it did.
    pub fn share(&mut self, part: Part, sibling: &Path) -> io::Result<bool> {
        let name = FileName { part, is_compressed: true };
        let manifest: Manifest = serde_json::from_slice(&fs::read(sibling.join(MANIFEST))?)?;
        let Some(hash) = manifest.files.get(&name) else { return Ok(false) };
        link_or_copy(&sibling.join(name.to_string()), &self.dir.join(name.to_string()))?;
        self.hashes.insert(name, hash.clone());
        Ok(true)
    }

    fn create(&self, name: FileName) -> io::Result<HashedFile> {
        Ok(HashedFile { file: File::create_new(self.dir.join(name.to_string()))?, hasher: Sha256::new() })
    }
}

/// Gives a file a second name, so that its bytes are on the disk once and each bundle is still whole by itself.
pub(crate) fn link_or_copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop))
}

/// Pads a file to `least_bytes`. The reader refuses a file that expands too much, as a guard against decompression
/// bombs, and a very repetitive history would trip that guard.
fn pad(out: &mut HashedFile, least_bytes: u64) -> io::Result<()> {
    let missing = least_bytes.saturating_sub(out.file.metadata()?.len());
    if missing > 0 {
        out.write_all(&SKIPPABLE_FRAME.to_le_bytes())?;
        out.write_all(&u32::try_from(missing).map_err(io::Error::other)?.to_le_bytes())?;
        out.write_all(&vec![0; missing as usize])?;
    }
    Ok(())
}

/// A buffer that fails once it would exceed [`MOST_PLAIN_BYTES`].
#[derive(Default)]
struct Small {
    bytes: Vec<u8>,
}

impl Write for Small {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > MOST_PLAIN_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Counted<W> {
    out: W,
    bytes: u64,
}

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Hashes as it writes, so that a large history is never held as text.
struct HashedFile {
    file: File,
    hasher: Sha256,
}

impl HashedFile {
    fn hash(self) -> String {
        hexadecimal(&self.hasher.finalize())
    }
}

impl Write for HashedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
