//! Results as text and HTML.

mod attention;
mod document;
mod grid;
mod listing;
mod narrative;
mod page;
mod queries;
mod rates;
mod signatures;

use std::path::Path;

pub use document::Document;
pub use page::Digest;
pub use queries::{QUERIES, write_queries};

use crate::tables::{self, AnomalyRow, TableError, VerdictRow};

/// The self-contained `report.html` for a results directory with these rows.
pub fn page(verdicts: &[VerdictRow], anomalies: &[AnomalyRow]) -> String {
    let mut digest = Digest::default();
    verdicts.iter().for_each(|row| digest.add(row));
    anomalies.iter().for_each(|row| digest.add_anomaly(row));
    digest.page()
}

/// The self-contained `report.html` for the tables in `dir`.
pub fn render(dir: &Path) -> Result<String, TableError> {
    let mut digest = Digest::default();
    tables::scan(dir, Digest::VERDICT_COLUMNS, |row| digest.add(row))?;
    tables::scan(dir, Digest::ANOMALY_COLUMNS, |row| digest.add_anomaly(row))?;
    Ok(digest.page())
}
