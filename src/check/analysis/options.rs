//! What the caller and the run say about how to check a history.

use serde::{Deserialize, Serialize};

use super::Order;
use crate::check::workload::{Source, Statement};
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
