//! What the caller and the run say about how to check a history.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Order, Source};
use crate::kernel::history::{Level, Pending};
use crate::kernel::verdict::Setting;

/// How to check a history. What is left out comes from the file, else from its operations.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Options {
    /// The model's name.
    pub model: Option<String>,
    /// The levels to decide; none means the default one.
    pub levels: Vec<Level>,
    /// The initial state, as JSON text.
    pub initial: Option<String>,
    /// What pending operations mean.
    pub pending: Option<Pending>,
    /// What puts the events in order; by default their positions, unless their times give another verdict.
    pub order: Option<Order>,
    /// Those of the fields above that a rule of a pipeline file gave.
    #[doc(hidden)]
    pub from_rules: Vec<Setting>,
    /// What the run's other files say. It counts for less than the fields above and the history's header.
    #[doc(hidden)]
    pub run: Statement,
}

impl Options {
    pub(super) fn source_of(&self, setting: Setting) -> Source {
        if self.from_rules.contains(&setting) { Source::Rule } else { Source::Option }
    }
}

/// What a run says about itself outside its history, in its own words. It must hold no secret and no host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Statement {
    /// The workload that the test map or the command line names, such as `lin-kv`.
    pub workload: Option<String>,
    /// The consistency models that it claims, such as `snapshot-isolation`.
    pub claimed_levels: Vec<String>,
    /// The SQL isolation level that its clients asked for, such as `repeatable-read`.
    pub isolation: Option<String>,
    /// Other settings of the test, as JSON text, by their names in the test map, such as `total-amount`.
    pub parameters: BTreeMap<String, String>,
    /// The test's name, then its folder's, where they are known.
    pub names: Vec<String>,
    /// The names of the fields of its own checker's result for the workload, such as `stale-count`. Each has its
    /// value if that is a count, and otherwise `None`.
    pub result_fields: BTreeMap<String, Option<i64>>,
    /// Whether its own checker passed the workload, if it gave a verdict.
    pub passed: Option<bool>,
    /// Whether the run died, so that the history is only a prefix of what happened.
    pub died: bool,
    /// The day on which it began, such as `2024-09-24`, in UTC.
    #[serde(default)]
    pub date: Option<String>,
}
