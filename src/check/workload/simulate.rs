//! Generates a history of the workload that is named.

use super::{Registry, Workload};
use crate::check::generate::{self, Settings};
use crate::kernel::history::{History, Level};

impl Workload {
    /// The names of the faults that are sure to make a generated history a violation at `level`.
    pub fn faults(&self, level: Level) -> Vec<&'static str> {
        self.generator.as_ref().map_or_else(Vec::new, |generator| generator.faults(level))
    }
}

/// Generates a history whose header names its model and level. An error is a message for the user.
pub fn generate(settings: &Settings) -> Result<History, String> {
    let registry = Registry::default();
    let workload = registry.supporting(&settings.model, settings.level.as_slice()).map_err(|why| why.to_string())?;
    let generator = workload.generator.as_ref().ok_or_else(|| {
        format!(
            "there is no generator for {}; for inserts, deletes and scans, use rw-register with rows",
            settings.model
        )
    })?;
    generate::run(generator, &workload.specification, settings.level.unwrap_or(workload.usual_level()), settings)
}
