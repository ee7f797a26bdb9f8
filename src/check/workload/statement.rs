//! What a run says about itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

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
