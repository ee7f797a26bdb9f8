//! Simulates a transactional database.

use super::Settings;
use crate::history::{History, Level};

pub(super) fn faults(_model: &str, _level: Option<Level>) -> Vec<&'static str> {
    Vec::new()
}

pub(super) fn generate(_settings: &Settings) -> Result<History, String> {
    Ok(History::default())
}
