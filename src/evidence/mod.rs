//! Bundles: a verdict with all that is needed to check and understand it.

mod account;
mod bundle;
mod cycle;
mod manifest;
mod page;
mod replay;
mod scene;
mod table;
mod terminal;
mod timeline;
mod verify;

mod write;

pub use bundle::{Bundle, BundleError, find_bundles};
pub use manifest::{FORMAT_VERSION, Manifest, Options, Part, Subject};
pub use replay::replay;
pub use scene::Scene;
pub use terminal::{DEFAULT_LIMIT, text};
pub use verify::verify;
pub use write::write;

pub(crate) use page::script_json;

use crate::analysis::LevelResult;
use crate::history::History;
use crate::reduce::Reduction;

/// A verdict at one level, with its grounds. Only `consistent` and `violation` can have a bundle.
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
