//! Runs counted by how they came out.

use serde::Serialize;
use serde::ser::SerializeMap;

use super::statistics::Rate;
use crate::batch::tables::VerdictRow;
use crate::kernel::names::named_enum;
use crate::kernel::verdict::Verdict;

named_enum! {
    /// A verdict, seen against what was expected of the run. Only the first two count towards a rate.
    pub enum Outcome {
        Violation = "violation",
        Consistent = "consistent",
        Unknown = "unknown",
        Error = "error",
        /// A violation that a pipeline rule expects.
        ExpectedFailure = "expected-failure",
        /// Consistent, where a pipeline rule expects a violation: the test has lost its power to catch one.
        UnexpectedPass = "unexpected-pass",
    }
}

impl Outcome {
    /// How a run came out.
    pub fn of(row: &VerdictRow) -> Outcome {
        match (row.verdict, row.expected == Some(Verdict::Violation)) {
            (Verdict::Violation, false) => Outcome::Violation,
            (Verdict::Violation, true) => Outcome::ExpectedFailure,
            (Verdict::Consistent, false) => Outcome::Consistent,
            (Verdict::Consistent, true) => Outcome::UnexpectedPass,
            (Verdict::Unknown, _) => Outcome::Unknown,
            (Verdict::Error, _) => Outcome::Error,
        }
    }
}

/// How many runs had each [`Outcome`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally([u64; Outcome::ALL.len()]);

impl Tally {
    /// Counts one more run.
    pub fn add(&mut self, outcome: Outcome) {
        self.0[outcome as usize] += 1;
    }

    /// Counts the runs of `other` too.
    pub fn merge(&mut self, other: &Tally) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }

    /// The runs with this outcome.
    pub fn of(&self, outcome: Outcome) -> u64 {
        self.0[outcome as usize]
    }

    /// All runs.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// The runs that have no verdict: unknowns and errors.
    pub fn undecided(&self) -> u64 {
        self.of(Outcome::Unknown) + self.of(Outcome::Error)
    }

    /// Whether any run has a verdict.
    pub fn is_decided(&self) -> bool {
        self.total() > self.undecided()
    }

    /// Violations among violations and passes.
    pub fn rate(&self) -> Rate {
        let violations = self.of(Outcome::Violation);
        Rate { violations, runs: violations + self.of(Outcome::Consistent) }
    }

    /// The outcomes other than a plain pass or violation, with their counts, if those are not zero.
    pub fn apart(&self) -> impl Iterator<Item = (Outcome, u64)> {
        let counts = Outcome::ALL.iter().map(|&outcome| (outcome, self.of(outcome)));
        counts.filter(|&(outcome, count)| count > 0 && !matches!(outcome, Outcome::Violation | Outcome::Consistent))
    }

    /// Whether `outcome` is a larger share of these runs than of `earlier`.
    pub fn rose(&self, earlier: &Tally, outcome: Outcome) -> bool {
        let scaled = |count: u64, by: &Tally| u128::from(count) * u128::from(by.total().max(1));
        scaled(self.of(outcome), earlier) > scaled(earlier.of(outcome), self)
    }
}

impl Serialize for Tally {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("total", &self.total())?;
        Outcome::ALL.iter().try_for_each(|&outcome| map.serialize_entry(&outcome, &self.of(outcome)))?;
        map.end()
    }
}
