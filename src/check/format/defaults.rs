//! What a format's own checker assumes about the model and the level.
//!
//! This is applied after reading and not by the readers, since it depends on the model, which the caller may name. What
//! a format means whatever the model is in the kernel's [`Conventions`](crate::kernel::history::Conventions).

use super::lincheck;
use crate::kernel::history::{Dialect, History, Level};
use crate::kernel::model::{Entry, Family};
use crate::kernel::verdict::Undecided;

/// A model's name, and why it is that one.
pub(crate) type Named = Result<(&'static str, String), Undecided>;

/// The model, where the format's own checker has its own way to tell it.
pub(crate) fn model(history: &History) -> Option<Named> {
    (history.header.dialect == Dialect::Lincheck).then(|| lincheck::model(history))
}

/// Fits the operations and the initial value to the model that the header names.
pub(crate) fn adapt(history: &mut History) {
    if history.header.dialect == Dialect::Lincheck {
        lincheck::adapt(history);
    }
}

/// The level that is checked in a file that was written for a checker, and is not the raw record of a test.
pub(crate) fn level(entry: &Entry) -> Level {
    if entry.family == Family::Transaction { Level::Serializable } else { entry.levels[0] }
}
