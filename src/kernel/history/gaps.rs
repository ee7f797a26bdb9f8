//! What a recording leaves in doubt. No proof depends on it: it can only make a verdict be withheld.

use serde::{Deserialize, Serialize};

/// What the reader noticed that a verdict may hinge on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gaps {
    /// The events' times are not in the order of the file, and no `index` says that the file's order is meant.
    pub times_contradict_positions: bool,
    /// Several clients return and call again at one time, and the positions have put those ties in some order.
    pub tie_order_is_guessed: bool,
    /// The positions have ordered those ties already, as in a bundle, and must stay as they are.
    pub keeps_tie_order: bool,
    /// The last line, if it has no line end and its last word is a value, which may thus have been cut short.
    pub unended_line: Option<u32>,
    /// Which part of its operation that value is.
    pub cut_part: CutPart,
    /// Some completion has steps or written values that its invocation lacks, so a pending transaction may too.
    pub completions_add_steps: bool,
    /// The line of a write whose value is not known. Its transaction is checked as if it had failed.
    pub unknown_write: Option<u32>,
    /// The reads of a pending transaction have their true results, as in a table of statements.
    pub pending_reads_are_recorded: bool,
}

/// The part of an operation that stands last in its line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CutPart {
    /// Its result.
    #[default]
    Output,
    /// Its argument.
    Input,
    /// Its key.
    Key,
    /// Its client.
    Client,
    /// Its status, or one of its times.
    Ending,
}
