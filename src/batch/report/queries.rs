//! The DuckDB queries, which travel in the binary and are left beside the tables.

use std::path::Path;
use std::{fs, io};

use crate::batch::archive::digest;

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
    "service.sql",
    "faults.sql",
    "failing_keys.sql",
    "undecided.sql",
    "thin_passes.sql",
    "disagreements.sql",
    "slowest.sql",
];

/// The digests of the queries that earlier releases wrote and this one has changed. A file with one of these digests
/// was never edited by the user, so it can be replaced.
const OUTDATED: &[u64] = &[
    0x4bf8_85b5_f781_e033, // views.sql of 0.1.0
    0x1030_29f4_1f7f_1048, // grid.sql of 0.1.0
    0x2cdc_c5e2_d5df_bfad, // rates_by_version.sql of 0.1.0
    0x64eb_e311_a7db_f752, // new_anomalies.sql of 0.1.0
    0x54df_977b_721d_e7d9, // signatures.sql of 0.1.0
    0x62b2_2cee_fc26_12df, // thin_passes.sql of 0.1.0
    0x0837_daf1_6ec3_3609, // views.sql of 0.2.0
    0x4c52_1ddf_3835_c376, // service.sql of 0.2.0
];

/// Puts [`QUERIES`] in `queries/` under the results directory `dir`. A file that may have been edited is left alone.
pub fn write_queries(dir: &Path) -> io::Result<()> {
    let dir = dir.join("queries");
    fs::create_dir_all(&dir)?;
    for (name, text) in QUERIES.iter().filter(|(name, _)| is_replaceable(&dir.join(name))) {
        // Write and then rename. A file that a crash cut short would be taken for the user's edit, and never replaced.
        let unfinished = dir.join(format!(".{name}.{}.tmp", std::process::id()));
        fs::write(&unfinished, text)?;
        fs::rename(unfinished, dir.join(name))?;
    }
    Ok(())
}

fn is_replaceable(file: &Path) -> bool {
    match file.symlink_metadata() {
        Ok(metadata) => metadata.is_file() && fs::read(file).is_ok_and(|text| OUTDATED.contains(&digest(&[&text]))),
        Err(_) => true,
    }
}
