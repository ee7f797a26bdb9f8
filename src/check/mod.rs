//! Reads histories, decides them and explains the verdicts. Nothing here opens a file or prints, or needs Unix, Arrow
//! or clap.
//!
//! Each module may import only those in the rows above its own. `tests/library/layers.rs` reads this table.
//!
//! | Module | Holds |
//! |---|---|
//! | `words`, `threads`, `outcome` | Text formatting, when to use threads, and the types of an engine's result |
//! | `faults` | What the nemesis did, and when |
//! | `format`, `model`, `generate` | Readers and writers, the hints of models, and simulated systems |
//! | `engine` | The algorithms that decide a history |
//! | `workload` | Each kind of test: how it is recognised, what it assumes and how it is simulated |
//! | `reduce` | Counterexamples |
//! | `explain` | The explanations and timelines of counterexamples |
//! | `analysis` | The driver: it picks the model and levels, runs the engines and has their proofs checked |
//! | `checker`, `script` | The library's `Checker`, and Starlark |
//! | `record` | The library's recorders |

pub mod analysis;
pub mod checker;
pub mod engine;
pub mod explain;
pub mod faults;
pub mod format;
pub mod generate;
pub mod model;
pub mod outcome;
pub mod record;
pub mod reduce;
#[cfg(feature = "script")]
pub mod script;
pub(crate) mod threads;
pub(crate) mod words;
pub mod workload;
