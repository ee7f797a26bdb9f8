//! Bundles: a verdict with all that is needed to check and understand it.

use std::io;
use std::path::Path;

use crate::analysis::LevelResult;
use crate::history::History;
use crate::reduce::Reduction;

/// The format version of bundles.
pub const FORMAT_VERSION: u32 = 1;

/// A `consistent` or `violation` verdict at one level, with its grounds.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    /// The source file's name, without its directories.
    pub source: &'a str,
    /// The source file's SHA-256, in hexadecimal.
    pub sha256: &'a str,
    /// The history, after analysis.
    pub history: &'a History,
    /// The result at the level.
    pub result: &'a LevelResult,
    /// For a violation.
    pub reduction: Option<&'a Reduction>,
}

/// Writes the bundle's files into the existing, empty directory `dir`. The caller syncs and publishes it.
pub fn write(_case: Case, _dir: &Path) -> io::Result<()> {
    Ok(())
}

/// A counterexample as a timeline or cycle for a terminal `width` columns wide, with its explanation.
pub fn text(_history: &History, reduction: &Reduction, _width: usize) -> String {
    reduction.finding.explanation.clone()
}
