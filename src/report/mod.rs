//! Results as text and HTML.

use crate::tables::{AnomalyRow, VerdictRow};

/// The self-contained `report.html` for a results directory with these rows.
pub fn page(_verdicts: &[VerdictRow], _anomalies: &[AnomalyRow]) -> String {
    String::new()
}
