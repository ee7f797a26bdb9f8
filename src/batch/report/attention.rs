//! The runs that the report singles out: unknowns and errors, weak passes, disagreements, slow runs and known bugs.

use std::collections::BTreeMap;

use super::shortlist::Shortlist;
use crate::batch::compare::Outcome;
use crate::batch::tables::VerdictRow;
use crate::check::words::{counted, thousands};
use crate::kernel::verdict::{Reason, Verdict};

const MOST_LISTED: usize = 12;
const MOST_EXAMPLES: usize = 8;
const MOST_SLOW: usize = 10;

/// A pass with fewer completed operations than this has had little chance to fail.
pub(super) const FEW_OPERATIONS: u64 = 10;
/// A pass is also weak if fewer than 1 in this many of its operations completed.
pub(super) const SMALL_FRACTION: u64 = 10;

#[derive(Debug, Default)]
pub(super) struct Attention {
    /// By reason; errors are under `None`.
    pub undecided: BTreeMap<Option<Reason>, Shortlist<VerdictRow>>,
    pub thin_passes: Shortlist<VerdictRow>,
    pub disagreements: Shortlist<VerdictRow>,
    /// How many runs have a verdict both from histsweep and from the test's own checker.
    pub recorded: u64,
    pub unexpected_passes: Shortlist<VerdictRow>,
    /// The violations whose findings all have tickets.
    pub covered: u64,
    /// How many of those may hide another bug, because the rest of the history got no verdict.
    pub may_hide_more: u64,
    /// Slowest first.
    pub slowest: Vec<VerdictRow>,
}

impl Attention {
    pub fn add(&mut self, row: &VerdictRow, outcome: Outcome) {
        if !is_decided(row.verdict) {
            self.undecided.entry(row.reason).or_default().offer(MOST_EXAMPLES, || row.clone());
        } else if let Some(recorded) = row.recorded_verdict.filter(|&recorded| is_decided(recorded)) {
            self.recorded += 1;
            if recorded != row.verdict {
                self.disagreements.offer(MOST_LISTED, || row.clone());
            }
        }
        let thin = row.ok_updates == Some(0)
            || row.ok_operations < FEW_OPERATIONS
            || row.ok_operations.saturating_mul(SMALL_FRACTION) < row.operations;
        if thin && row.verdict == Verdict::Consistent {
            self.thin_passes.offer(MOST_LISTED, || row.clone());
        }
        if outcome == Outcome::UnexpectedPass {
            self.unexpected_passes.offer(MOST_LISTED, || row.clone());
        }
        if outcome == Outcome::Violation && row.is_known() {
            self.covered += 1;
            self.may_hide_more += u64::from(row.has_undecided_rest());
        }
        self.time(row);
    }

    /// Says whether the runs that known bugs cover have anything else wrong with them. `None` if there are none.
    pub fn about_covered_runs(&self) -> Option<String> {
        let outcome = match (self.covered, self.may_hide_more) {
            (0, _) => return None,
            (1, 0) => "Nothing else was found in it.".to_owned(),
            (_, 0) => "Nothing else was found in them.".to_owned(),
            (1, _) => {
                "It may hide another bug, because the check of the rest of its history did not finish.".to_owned()
            }
            (_, count) => format!(
                "{} of them may hide another bug, because the check of the rest of the history did not finish.",
                thousands(count)
            ),
        };
        Some(format!("Known bugs cover {}. {outcome}", counted(self.covered, "run")))
    }

    fn time(&mut self, row: &VerdictRow) {
        let slower = |other: &VerdictRow| milliseconds(other) >= milliseconds(row);
        if self.slowest.get(MOST_SLOW - 1).is_some_and(slower) {
            return;
        }
        // A history that was checked at several levels is listed once.
        if self.slowest.iter().any(|other| other.path == row.path && slower(other)) {
            return;
        }
        self.slowest.retain(|other| other.path != row.path);
        self.slowest.insert(self.slowest.partition_point(slower), row.clone());
        self.slowest.truncate(MOST_SLOW);
    }
}

fn is_decided(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Consistent | Verdict::Violation)
}

/// Reading, checking and reducing together.
pub(super) fn milliseconds(row: &VerdictRow) -> f64 {
    row.parse_ms + row.check_ms + row.reduce_ms.unwrap_or(0.0)
}
