//! Classifies what happened to one group of runs between the baseline and the candidate.

use super::statistics::Rate;
use crate::kernel::names::named_enum;

named_enum! {
    /// The answer for one group, worst first.
    pub enum Class {
        /// The candidate shows something that the baseline never did, or fails significantly more often.
        Regressed = "regressed",
        /// Both have violations, of no new kind and at no significantly higher rate.
        StillFailing = "still-failing",
        /// The candidate has violations, and known bugs cover them all.
        Known = "known",
        /// The baseline has violations and the candidate has none. That may be luck.
        Fixed = "fixed",
        /// One side has no run that passed or failed.
        NotComparable = "not-comparable",
        /// Neither has a violation.
        Unchanged = "unchanged",
    }
}

/// All that a [`Class`] depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Findings {
    /// The baseline's runs.
    pub baseline: Rate,
    /// The candidate's runs.
    pub candidate: Rate,
    /// The candidate has a kind of anomaly that the baseline never showed.
    pub new_kind: bool,
    /// The candidate's rate is significantly higher, after correcting for the number of groups.
    pub higher_rate: bool,
}

enum Record {
    Undecided,
    Clean,
    Failing,
}

/// Classes one group.
pub fn classify(findings: Findings) -> Class {
    use Record::{Clean, Failing, Undecided};
    let record = |rate: Rate| match rate {
        Rate { runs: 0, .. } => Undecided,
        Rate { violations: 0, .. } => Clean,
        Rate { .. } => Failing,
    };
    match (record(findings.baseline), record(findings.candidate), findings.new_kind || findings.higher_rate) {
        (Undecided, _, _) | (_, Undecided, _) => Class::NotComparable,
        (Clean, Clean, _) => Class::Unchanged,
        (Clean, Failing, _) | (Failing, Failing, true) => Class::Regressed,
        (Failing, Failing, false) => Class::StillFailing,
        (Failing, Clean, _) => Class::Fixed,
    }
}
