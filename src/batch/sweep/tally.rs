//! Running counts of a sweep's rows, for its progress bar, summary and exit code.

use std::collections::{BTreeMap, BTreeSet};

use crate::batch::pipeline::FailOn;
use crate::batch::tables::VerdictRow;
use crate::kernel::history::Level;
use crate::kernel::verdict::{Reason, Verdict};

/// How many rows of each verdict are kept to be shown.
const EXAMPLES: usize = 3;

/// What a tally needs of a row.
#[derive(Clone, Debug)]
pub(super) struct Brief {
    pub(super) verdict: Verdict,
    level: Option<Level>,
    reason: Option<Reason>,
    anomaly: Option<String>,
    message: Option<String>,
}

impl Brief {
    pub(super) const COLUMNS: [&str; 5] = ["verdict", "level", "reason", "anomalies", "message"];

    pub(super) fn of(row: &VerdictRow) -> Brief {
        let (anomaly, message) = (row.anomalies.first().cloned(), row.message.clone());
        Brief { verdict: row.verdict, level: row.level, reason: row.reason, anomaly, message }
    }

    fn describe(&self, path: &str) -> String {
        let message = self.message.as_deref().unwrap_or_default();
        match (&self.anomaly, self.level) {
            _ if self.verdict == Verdict::Error => message.into(),
            (Some(anomaly), Some(level)) => format!("{path}: {anomaly} at {level}"),
            _ => format!("{path}: {message}"),
        }
    }
}

/// The rows of the histories that a sweep took, checked or reused.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Rows by verdict and expected verdict.
    counts: BTreeMap<(Verdict, Option<Verdict>), u64>,
    /// Rows by verdict and their first anomaly or their reason.
    pub causes: BTreeMap<(Verdict, String), u64>,
    /// For each verdict but `consistent`, the first few rows by path, each as a line.
    pub examples: BTreeMap<Verdict, BTreeSet<String>>,
    /// Rows where this checker and the run's own both decided, and differ.
    pub disagreements: u64,
}

impl Tally {
    pub(super) fn add(&mut self, path: &str, row: &Brief, expected: Option<Verdict>, recorded: Option<Verdict>) {
        *self.counts.entry((row.verdict, expected)).or_default() += 1;
        if let Some(cause) = row.anomaly.clone().or(row.reason.map(|reason| reason.name().into())) {
            *self.causes.entry((row.verdict, cause)).or_default() += 1;
        }
        if row.verdict != Verdict::Consistent && Some(row.verdict) != expected {
            let examples = self.examples.entry(row.verdict).or_default();
            examples.insert(row.describe(path));
            if examples.len() > EXAMPLES {
                examples.pop_last();
            }
        }
        let decided = |verdict| matches!(verdict, Verdict::Consistent | Verdict::Violation);
        let differs = |recorded| recorded != row.verdict && decided(recorded) && decided(row.verdict);
        self.disagreements += u64::from(recorded.is_some_and(differs));
    }

    /// How many rows have `verdict`.
    pub fn count(&self, verdict: Verdict) -> u64 {
        self.counts.iter().filter(|(key, _)| key.0 == verdict).map(|(_, count)| count).sum()
    }

    /// How many rows are of any of these kinds.
    pub fn matching(&self, kinds: &[FailOn]) -> u64 {
        let matches = |&(verdict, expected): &_| kinds.iter().any(|kind| kind.matches(verdict, expected));
        self.counts.iter().filter(|(key, _)| matches(key)).map(|(_, count)| count).sum()
    }
}
