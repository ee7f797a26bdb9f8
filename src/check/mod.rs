//! Finds verdicts: readers, workloads, engines, reduction, explanation and generation.
//!
//! Nothing here opens a file or prints, or needs Unix, Arrow or clap.

pub mod analysis;
pub mod checker;
pub mod engine;
pub mod explain;
pub mod format;
pub mod generate;
pub mod model;
pub mod record;
pub mod reduce;
#[cfg(feature = "script")]
pub mod script;
pub(crate) mod threads;
pub(crate) mod words;
pub mod workload;
