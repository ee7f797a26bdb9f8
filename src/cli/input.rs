//! Opens the one history that a command is given.

use std::fs::File;
use std::io;
use std::path::Path;

use super::Failure;
use crate::archive::{self, Loaded, Unread};
use crate::budget::Budget;
use crate::model::Registry;
use crate::pipeline::Settings;
use crate::sweep::{self, Examined};
use crate::verdict::Verdict;

/// Reads the history at `path`, where `-` is standard input.
pub(super) fn read(path: &Path, settings: &Settings) -> Result<Loaded, Failure> {
    load(path, settings, &Budget::start(settings.limits)).map_err(|unread| failure(path, settings, &unread))
}

/// Reads and analyses the history at `path`, where `-` is standard input.
pub(super) fn examine(path: &Path, settings: &Settings, registry: &Registry) -> Result<Examined, Failure> {
    try_examine(path, settings, registry).map_err(|unread| failure(path, settings, &unread))
}

/// As [`examine`], for a command that reports an unreadable history as a row.
pub(super) fn try_examine(path: &Path, settings: &Settings, registry: &Registry) -> Result<Examined, Unread> {
    let budget = Budget::start(settings.limits);
    let loaded = load(path, settings, &budget)?;
    Ok(Examined::new(path.display().to_string(), loaded, settings, registry, &budget))
}

fn load(path: &Path, settings: &Settings, budget: &Budget) -> Result<Loaded, Unread> {
    let stored: Box<dyn io::Read> =
        if path == "-" { Box::new(io::stdin().lock()) } else { Box::new(File::open(path)?) };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    archive::load(stored, &name, settings.format, settings.max_decompressed, budget)
}

fn failure(path: &Path, settings: &Settings, unread: &Unread) -> Failure {
    let row = sweep::unread_rows(&path.display().to_string(), settings, unread).swap_remove(0);
    let message = row.message.unwrap_or_default();
    if row.verdict == Verdict::Unknown { Failure::Unknown(message) } else { Failure::Error(message) }
}
