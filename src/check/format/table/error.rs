//! Why a table is refused.

use crate::kernel::budget::Exhausted;
use crate::kernel::text::ReadError;
use crate::kernel::verdict::{Malformed, Remedy};

/// Why a table was not read.
#[derive(Debug)]
pub enum TableError {
    /// What can go wrong in any format.
    Read(ReadError),
    /// The table can be read in several ways, and each remedy chooses one.
    Unclear(Malformed, Vec<Remedy>),
    /// It has times and functions but no values, as a table of latencies does, so it is no history.
    NoValues(Malformed),
}

impl TableError {
    /// The error with its remedies in words, as `spell` words each.
    pub fn in_words(self, spell: fn(&Remedy) -> String) -> ReadError {
        match self {
            TableError::Read(error) => error,
            // `Malformed::new` would shorten the options, which are there to be pasted.
            TableError::Unclear(Malformed { line, cause }, remedies) => {
                Malformed { line, cause: Remedy::advise(&cause, &remedies, spell) }.into()
            }
            TableError::NoValues(malformed) => malformed.into(),
        }
    }
}

impl From<ReadError> for TableError {
    fn from(error: ReadError) -> TableError {
        TableError::Read(error)
    }
}

impl From<Malformed> for TableError {
    fn from(malformed: Malformed) -> TableError {
        TableError::Read(malformed.into())
    }
}

impl From<Exhausted> for TableError {
    fn from(exhausted: Exhausted) -> TableError {
        TableError::Read(exhausted.into())
    }
}
