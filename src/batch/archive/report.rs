//! Reads a report of etcd's robustness tests, which is one history spread over a folder for each client.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::found::{Content, Found, Place, digest};
use super::location::{Location, Opener, spill};
use crate::check::format::etcd::{CLIENT_FILES, TRAFFIC_FILE, heading, is_client_folder};

/// One file of a report.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Part {
    location: Location,
    /// Its path within the report.
    name: String,
}

/// Whether a report may have a file at `path`.
pub(super) fn may_be_part(path: &Path) -> bool {
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    path.ends_with(TRAFFIC_FILE) || (is_client_folder(&folder) && CLIENT_FILES.iter().any(|name| path.ends_with(name)))
}

/// The report at `place`, if it is one. `folders` are the names of those in it, and `find` looks for a file below it.
pub(super) fn gather(
    place: &Place,
    folders: impl Iterator<Item = String>,
    find: impl Fn(&str) -> Option<Found>,
) -> Option<Found> {
    let mut files = Vec::new();
    for folder in folders.filter(|name| is_client_folder(name)) {
        for name in CLIENT_FILES.map(|name| format!("{folder}/{name}")) {
            files.extend(find(&name).map(|found| (name, found)));
        }
    }
    if files.is_empty() {
        return None;
    }
    files.extend(find(TRAFFIC_FILE).map(|found| (TRAFFIC_FILE.to_owned(), found)));
    files.sort_by(|a, b| a.0.cmp(&b.0));
    let (mut parts, mut size, mut stamp) = (Vec::new(), 0, Some(0_u64));
    for (name, found) in files {
        let location = match found.content {
            Content::History(location) => location,
            // Without one client's writes, the reads of the others would look like violations.
            Content::Unreadable(cause) => return Some(Found::unreadable(place.clone(), format!("{name}: {cause}"))),
            _ => return Some(Found::unreadable(place.clone(), format!("{name} cannot be read"))),
        };
        size += found.size;
        stamp =
            stamp.zip(found.stamp).map(|(all, one)| digest(&[&all.to_le_bytes(), name.as_bytes(), &one.to_le_bytes()]));
        parts.push(Part { location, name });
    }
    // A compressed archive can only be read forwards.
    parts.sort();
    let found = Found::new(place.clone(), Content::History(Location::Report(parts)));
    Some(found.stored(size, stamp).in_folder(&place.real, Some(0)))
}

impl Part {
    pub(super) fn is_sequential(&self) -> bool {
        self.location.is_sequential()
    }
}

/// The parts of the report at `path` as one stream, which is the same wherever they are stored.
pub(super) fn open(opener: &mut Opener, path: &str, parts: &[Part], alive: &dyn Fn()) -> io::Result<Box<dyn Read>> {
    let mut files = Vec::new();
    for Part { location, name } in parts {
        let file = match location {
            Location::File => File::open(Path::new(path).join(name)),
            member => opener.open_with(path, member, alive).and_then(|bytes| spill(bytes, alive)),
        };
        files.push((name, file.map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))?));
    }
    files.sort_by_key(|&(name, _)| (name != TRAFFIC_FILE, name));
    let mut stream: Box<dyn Read> = Box::new(io::empty());
    for (name, file) in files.into_iter().rev() {
        stream = Box::new(Cursor::new(heading(name)).chain(file).chain(&b"\n"[..]).chain(stream));
    }
    Ok(stream)
}
