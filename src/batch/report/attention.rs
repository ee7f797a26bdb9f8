//! The runs that the report singles out: undecided, weak, disputed and slow ones.

use std::collections::BTreeMap;

use super::shortlist::Shortlist;
use crate::batch::compare::Outcome;
use crate::batch::tables::VerdictRow;
use crate::kernel::verdict::{Reason, Verdict};

const MOST_LISTED: usize = 12;
const MOST_EXAMPLES: usize = 8;
const MOST_SLOW: usize = 10;

/// A pass with fewer completed operations than this has had little chance to fail.
pub(super) const FEW_OPERATIONS: u64 = 10;
/// Nor has one in which under one operation in this many completed.
pub(super) const SMALL_FRACTION: u64 = 10;

#[derive(Debug, Default)]
pub(super) struct Attention {
    /// By reason; errors are under `None`.
    pub undecided: BTreeMap<Option<Reason>, Shortlist<VerdictRow>>,
    pub thin_passes: Shortlist<VerdictRow>,
    pub disagreements: Shortlist<VerdictRow>,
    /// Decided runs that have a recorded verdict to be held against.
    pub recorded: u64,
    pub unexpected_passes: Shortlist<VerdictRow>,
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
        self.time(row);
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
