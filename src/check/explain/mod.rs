//! Explains a verdict to a person: the wording, the data that the terminal and the page draw, and a text timeline.

pub(crate) mod account;
pub(crate) mod cited;
mod culprit;
pub(crate) mod keys;
pub(crate) mod quote;
mod retell;
pub(crate) mod run;
pub(crate) mod scene;
pub(crate) mod table;
mod terminal;
pub mod terms;

use crate::check::outcome::LevelResult;
use crate::check::reduce::Reduction;
use crate::kernel::history::History;

pub use cited::CitedOperation;
pub use retell::reduce_and_retell;
#[cfg(feature = "internals")]
pub use retell::retell;
pub use run::{Clock, Hosts, Run};
pub use scene::Scene;
pub use terminal::{DEFAULT_LIMIT, LOG_WIDTH, text};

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
