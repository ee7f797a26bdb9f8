//! Isolation levels of list-append and read/write-register transactions.

use crate::budget::Budget;
use crate::history::{History, Level};
use crate::verdict::{Conclusion, Outcome, Reason, Undecided};

/// The levels that transactions can be checked at.
pub const LEVELS: &[Level] = &[Level::StrictSerializable];

/// Decides each of `levels` for a history whose header names its model, and finds the strongest level that holds.
pub fn check(_history: &History, levels: &[Level], _budget: &Budget) -> (Vec<Outcome>, Option<Level>) {
    let unknown = Conclusion::Unknown(Undecided::new(Reason::UnsupportedWorkload, "transactions are not supported"));
    (levels.iter().map(|_| unknown.clone().into()).collect(), None)
}
