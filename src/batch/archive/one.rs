//! Finds the one history that a path names, as a sweep would find it.

use std::io;
use std::path::Path;

use super::discover::{self, Discovery, Input};
use super::found::{Content, Found};
use super::layout;

/// The history at `path`, which is a run directory, a file, or either of them inside an archive.
///
/// `None` for a file that is no part of a run or an archive, and so is to be read as it is.
pub fn find_one(path: &Path, max_size: u64) -> io::Result<Option<Found>> {
    let is_archive = |path: &Path| path.file_name().is_some_and(|name| layout::is_packed(&name.to_string_lossy()));
    match path.metadata() {
        Ok(metadata) if metadata.is_dir() => {
            run_at(path).map(Some).ok_or_else(|| not_one("it is a folder with no history file in it"))
        }
        Ok(metadata) if metadata.is_file() && is_archive(path) => in_archive(path, Path::new(""), max_size).map(Some),
        Ok(metadata) if metadata.is_file() => {
            let found = Input::new(path).ok().map(|input| discover::file(&input));
            Ok(found.filter(|found| found.is_in_run() && found.location().is_some()))
        }
        Ok(_) => Ok(None),
        Err(error) => {
            let archive =
                path.ancestors().find(|above| above.is_file()).filter(|file| is_archive(file)).ok_or(error)?;
            let inner = path.strip_prefix(archive).expect("it is an ancestor");
            in_archive(archive, inner, max_size).map(Some)
        }
    }
}

/// The history of the run directory `folder`, if it is one.
pub fn run_at(folder: &Path) -> Option<Found> {
    discover::run(&Input::new(folder).ok()?).into_iter().next()
}

/// The names of the further history files of the run directory `folder`, which may or may not be copies of the first.
pub fn other_histories_in(folder: &Path) -> Vec<String> {
    let all = Input::new(folder).map_or(Vec::new(), |input| discover::run(&input));
    all.iter().skip(1).map(|found| found.name().to_owned()).collect()
}

fn in_archive(archive: &Path, inner: &Path, max_size: u64) -> io::Result<Found> {
    let input = Input::new(archive).map_err(io::Error::other)?;
    let wanted = input.path().join(inner);
    let Discovery { found: mut all, others, .. } = discover::discover(&[input], None, max_size);
    // A file that is asked for by name is a history, whatever it holds.
    if let Some(other) = others.into_iter().find(|other| wanted == Path::new(&other.found.path)) {
        return Ok(other.found);
    }
    if let Some(index) = all.iter().position(|found| wanted == Path::new(&found.path)) {
        return Ok(all.swap_remove(index));
    }
    let damage = all.iter().find_map(|found| match &found.content {
        Content::Unlisted(cause) => Some(cause.clone()),
        _ => None,
    });
    all.retain(|found| Path::new(&found.path).starts_with(&wanted));
    match all.len() {
        0 => Err(not_one(&damage.unwrap_or("the archive holds no history there".into()))),
        1 => Ok(all.remove(0)),
        count => Err(not_one(&format!("it holds {count} histories, such as {}", all[0].spelled))),
    }
}

fn not_one(cause: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::IsADirectory,
        format!("{cause}; name one history, or use `histsweep sweep` for a whole folder or archive"),
    )
}
