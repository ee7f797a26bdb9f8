//! Checks histories of database tests for consistency and isolation.
//!
#![cfg_attr(feature = "check", doc = include_str!("../docs/guides/library.md"))]
#![cfg_attr(not(feature = "internals"), warn(missing_docs))]
// A lower layer built alone holds parts that only the layers above it use. The whole build finds what none uses.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
mod batch;
#[cfg(feature = "check")]
mod check;
#[cfg(feature = "cli")]
pub mod cli;
mod kernel;

#[cfg(feature = "check")]
pub use check::checker::{Checked, Checker};
#[cfg(feature = "check")]
pub use check::model::{Effect, Model};
#[cfg(feature = "check")]
pub use check::record::typed::{TypedInvocation, TypedModel, TypedRecorder};
#[cfg(feature = "check")]
pub use check::record::{Invocation, Recorder, Transaction};
#[cfg(feature = "check")]
pub use check::workload::Registry;
pub use kernel::history::{History, Level};
pub use kernel::model::{Call, Unfit};
pub use kernel::value::{Value, Values};
pub use kernel::verdict::Verdict;

/// Deciding a history that was read from a file.
#[cfg(feature = "check")]
pub mod analysis {
    pub use crate::check::analysis::{Analysis, Options, Order, analyse};
    pub use crate::check::outcome::LevelResult;
}

/// Limits on the time, memory and search that one history may use.
pub mod budget {
    pub use crate::kernel::budget::{Budget, Exhausted, Limits};
}

/// Checking a bundle's proof, with no engine.
pub mod bundle {
    pub use crate::kernel::bundle::{Bundle, BundleError, Manifest, verify};
    pub use crate::kernel::model::Catalogue;
}

/// Reading and writing histories.
#[cfg(feature = "check")]
pub mod format {
    pub use crate::check::format::{Format, ReadError, read, write_jsonl};
}

/// What a model of your own is written in.
pub mod model {
    #[cfg(feature = "check")]
    pub use crate::check::model::{Effect, FalseHint, HintsTested, Model, Role, Shape};
    #[cfg(feature = "check")]
    pub use crate::check::workload::Registry;
    pub use crate::kernel::model::{Call, End, Mistake, Unfit};
}

/// The layers as they are, for this package's own tests and fuzzers. They change without notice.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    #[cfg(feature = "cli")]
    pub mod batch {
        pub use crate::batch::*;
    }
    #[cfg(feature = "check")]
    pub mod check {
        pub use crate::check::*;
    }
    pub mod kernel {
        pub use crate::kernel::*;
    }
}

/// The version that rows and bundles are stamped with.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
