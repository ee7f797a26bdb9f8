//! Results as text and HTML.

mod attention;
mod changes;
mod document;
mod grid;
mod listing;
mod logs;
mod narrative;
mod numbers;
mod page;
pub mod queries;
mod rates;
mod service;
mod shortlist;
mod signatures;

use std::path::Path;

pub use document::Document;
pub use queries::write_queries;

use crate::batch::tables::TableError;
use crate::batch::tables::status::Status;

/// The self-contained `report.html` for the tables in `dir`, which are in the state `status`.
pub fn render(dir: &Path, status: &Status) -> Result<String, TableError> {
    Ok(page::Digest::read(dir, status)?.page())
}
