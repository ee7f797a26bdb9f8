//! Results as text and HTML.

mod attention;
mod document;
mod grid;
mod listing;
mod narrative;
mod page;
pub mod queries;
mod rates;
mod shortlist;
mod signatures;

use std::path::Path;

pub use document::Document;
pub use page::Digest;
pub use queries::write_queries;

use crate::batch::tables::{self, TableError};

/// The self-contained `report.html` for the tables in `dir`.
pub fn render(dir: &Path) -> Result<String, TableError> {
    let mut digest = Digest::default();
    tables::scan(dir, Digest::VERDICT_COLUMNS, |row| digest.add(row))?;
    tables::scan(dir, Digest::ANOMALY_COLUMNS, |row| digest.add_anomaly(row))?;
    Ok(digest.page())
}
