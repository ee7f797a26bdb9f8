//! The *question* of a check is its model, levels, initial value and treatment of pending operations. Each part records
//! its source, since only what nobody stated may be doubted.

use std::sync::Arc;

use super::Workload;
use crate::kernel::history::{Level, Pending};
use crate::kernel::names::named_enum;
use crate::kernel::value::Value;

named_enum! {
    /// Where a part of a question came from, the strongest first.
    pub enum Source {
        Option = "option",
        /// A rule of a pipeline file.
        Rule = "rule",
        /// The history's own file.
        Header = "header",
        /// The run's test map, command line or results.
        Run = "run",
        /// The name of the test or of its folder.
        Name = "name",
        /// Nobody said. It was told from the operations, or is the default.
        Assumed = "assumed",
    }
}

/// A part of a question, with its source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sourced<T> {
    /// The part.
    pub value: T,
    /// Where it came from.
    pub source: Source,
}

impl<T> Sourced<T> {
    /// A part that nobody stated.
    pub fn assumed(value: T) -> Sourced<T> {
        Sourced { value, source: Source::Assumed }
    }

    /// The part as `source` gives it, if it does.
    pub fn from(source: Source, value: Option<T>) -> Option<Sourced<T>> {
        value.map(|value| Sourced { value, source })
    }

    /// Whether somebody said so. What is stated is never doubted.
    pub fn is_stated(&self) -> bool {
        self.source != Source::Assumed
    }

    /// Whether an option, a pipeline rule or the file's header stated it, and so in histsweep's own terms. A test
    /// suite's name is less exact: its `queue` may mean an unordered queue, for example.
    pub fn is_exact(&self) -> bool {
        self.source <= Source::Header
    }
}

/// The workload, levels and parameters of a check.
#[derive(Clone, Debug)]
pub struct Question {
    /// What the operations mean.
    pub workload: Sourced<Arc<Workload>>,
    /// Why it is that workload, in words.
    pub why: String,
    /// What it is checked against.
    pub levels: Sourced<Levels>,
    /// The initial state, unless it is the model's own.
    pub initial: Option<Sourced<Value>>,
    /// What pending operations mean.
    pub pending: Sourced<Pending>,
    /// Whether the run's own checker passed it.
    pub run_passed: bool,
    /// Whether it failed it.
    pub run_failed: bool,
    /// Whether the history is only the beginning of a run that died.
    pub run_died: bool,
}

/// The levels to check one history at.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Levels {
    /// Without duplicates. It is empty only if `lacking` is not.
    pub known: Vec<Level>,
    /// The names of levels that the run claimed and that histsweep does not have.
    pub lacking: Vec<String>,
    /// Whether it is enough for one of `known` to hold. That is so where they are the meanings of an ambiguous name,
    /// such as SQL's repeatable read.
    pub any_suffices: bool,
}
