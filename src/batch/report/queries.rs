//! The DuckDB queries, which travel in the binary and are left beside the tables.

use std::path::Path;
use std::{fs, io};

macro_rules! queries {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../../reports/", $name)))),*] };
}

/// Each file's name and text. The first defines the views that the others use.
pub const QUERIES: &[(&str, &str)] = queries![
    "views.sql",
    "summary.sql",
    "grid.sql",
    "rates_by_version.sql",
    "rates_over_time.sql",
    "new_anomalies.sql",
    "signatures.sql",
    "faults.sql",
    "failing_keys.sql",
    "undecided.sql",
    "thin_passes.sql",
    "disagreements.sql",
    "slowest.sql",
];

/// Puts [`QUERIES`] in `queries/` under the results directory `dir`. A file that is there already is left alone,
/// since it may have been edited.
pub fn write_queries(dir: &Path) -> io::Result<()> {
    let dir = dir.join("queries");
    fs::create_dir_all(&dir)?;
    for (name, text) in QUERIES.iter().filter(|(name, _)| dir.join(name).symlink_metadata().is_err()) {
        // A file cut short by a crash would be taken for an edit, and stay.
        let unfinished = dir.join(format!(".{name}.{}.tmp", std::process::id()));
        fs::write(&unfinished, text)?;
        fs::rename(unfinished, dir.join(name))?;
    }
    Ok(())
}
