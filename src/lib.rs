//! Checks histories of database tests for consistency and isolation.
//!
#![doc = include_str!("../docs/library.md")]
#![warn(missing_docs)]

pub mod budget;
pub mod graph;
pub mod names;
pub mod printable;
pub mod value;
mod words;

pub mod history;
pub mod model;

pub mod format;
pub mod verdict;

pub mod invariant;
pub mod object;
pub mod transaction;
pub mod verify;

pub mod analysis;
pub mod generate;
pub mod record;
pub mod reduce;

pub mod archive;
pub mod evidence;
pub mod pipeline;
pub mod tables;

mod checker;
pub mod compare;
pub mod report;
pub mod sweep;

pub mod cli;

pub use checker::{Checked, Checker};
pub use history::{History, Level};
pub use model::{Call, Effect, Model, Registry, Unfit};
pub use record::Recorder;
pub use value::{Value, Values};
pub use verdict::Verdict;

/// The version that rows and bundles are stamped with.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
