//! Did a candidate get worse than a baseline? Counts runs like with like, and classes each group.

mod bugs;
mod changes;
pub mod class;
mod comparison;
mod order;
mod results;
mod service;
pub mod statistics;
mod survey;
mod tally;
mod version;

pub use bugs::{Bug, Sightings, Span, Specimen, Timeline};
pub use changes::{Change, Changes, Standing};
pub use class::Class;
pub use comparison::{CandidateBug, Comparison, Group, Pairing};
pub use order::Order;
pub use results::{compare, compare_directories};
pub use service::{Measure, Service, ServiceChange, Shift};
pub use survey::{Cell, Counted, GroupLabels, Kind, Placed, Question, Survey, is_from_analysis};
pub use tally::{Outcome, Tally};
pub use version::natural_order;

use crate::batch::tables::TableError;

/// Why there is no comparison.
#[derive(Debug, thiserror::Error)]
pub enum CompareError {
    /// The results could not be read.
    #[error(transparent)]
    Table(#[from] TableError),
    /// No run has the label.
    #[error(
        "no run has the label {label:?}; those that exist are: {}. `sweep --label REGEX` makes labels from paths",
        list(.known)
    )]
    NoLabel {
        /// What was asked for.
        label: String,
        /// The labels that runs have.
        known: Vec<String>,
    },
    /// No run has that value of the label.
    #[error("no run has {label} {value:?}; the values that exist are: {}", list(.known))]
    NoValue {
        /// The label.
        label: String,
        /// What was asked for.
        value: String,
        /// The values that runs have, in order.
        known: Vec<String>,
    },
    /// There are no two values to compare.
    #[error(
        "there is no earlier and later {label} to compare; name two of these with --baseline and --candidate, or \
         sweep more runs: {}",
        list(.known)
    )]
    NoPair {
        /// The label.
        label: String,
        /// The values that runs have, in order.
        known: Vec<String>,
    },
    /// The values are not version numbers, and their runs' start times do not tell which is newest.
    #[error(
        "the values of {label} are not version numbers, and their runs' start times do not put them in order; name \
         both sides with --baseline and --candidate: {}",
        list(.known)
    )]
    Unordered {
        /// The label.
        label: String,
        /// The values that runs have.
        known: Vec<String>,
    },
    /// Each filter matches some run, but no run matches them all.
    #[error("no run matches every --where; drop one of them")]
    NothingLeft,
}

/// A label such as a commit can have thousands of values, and the last are the ones wanted.
fn list(names: &[String]) -> String {
    const MOST: usize = 200;
    match names.len().checked_sub(MOST).filter(|&earlier| earlier > 0) {
        Some(earlier) => format!("{earlier} earlier ones, {}", names[earlier..].join(", ")),
        None => names.join(", "),
    }
}
