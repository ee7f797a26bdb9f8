//! The only path from a history to its verdicts. It first poses a *question* (the model, levels, initial value and
//! meaning of pending operations), and then answers it.
//!
//! [`pose`] settles what is asked, and gives a history whose keys are split and whose header states the question.
//! Nothing changes that history afterwards. [`Posed::answer`] runs the `engines`, has the kernel check each proof, and
//! reviews the `assumptions` that a violation rests on.

mod answer;
mod assumptions;
mod engines;
mod hints;
mod in_doubt;
mod keys;
mod levels;
mod obstacles;
pub mod options;
mod order;
mod pose;
mod recording;
mod rest;
mod rows;
mod tidy;
mod tie_order;
mod ties;

use crate::check::workload::Registry;
use crate::kernel::budget::Budget;
use crate::kernel::history::History;

pub use answer::{Analysis, Answered};
#[cfg(feature = "internals")]
pub use engines::selected_outcome;
pub use options::Options;
pub use order::Order;
pub use pose::{Posed, has_ties, needs_header, pose, with_observed_commits, with_options, with_split_keys};
pub use rest::{Further, Rest};

/// Decides a history.
pub fn analyse(history: &History, options: &Options, registry: &Registry, budget: &Budget) -> Analysis {
    pose(history.clone(), options, registry).answer(registry, budget).analysis
}
