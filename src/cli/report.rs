//! `histsweep report`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Exit, Failure, output};
use crate::batch::report;
use crate::batch::sweep::REPORT_FILE;
use crate::batch::tables::status::Status;
use crate::kernel::printable::safe;

/// Rebuild report.html from the tables
///
/// Every sweep writes the report too. This also restores any of the DuckDB queries that are missing from DIR/queries.
#[derive(clap::Args)]
#[command(after_help = "Example:
  histsweep report results")]
pub(super) struct Args {
    /// The --out directory of a sweep
    dir: PathBuf,
    /// Overwrite a report.html that histsweep did not write
    #[arg(long)]
    force: bool,
}

pub(super) fn run(args: Args, _registry: &crate::check::workload::Registry) -> Result<Exit, Failure> {
    let path = args.dir.join(REPORT_FILE);
    let page = Status::read(&args.dir).and_then(|status| report::render(&args.dir, &status));
    let page = page.map_err(|error| Failure::Error(error.to_string()))?;
    output::write_file(&path, args.force || is_ours(&path), |out| out.write_all(page.as_bytes()))?;
    report::write_queries(&args.dir)
        .map_err(|error| Failure::Error(format!("cannot write the queries in {}: {error}", args.dir.display())))?;
    output::print(safe(&path.to_string_lossy()))?;
    Ok(Exit::Success)
}

fn is_ours(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
    read.is_ok() && (start.is_empty() || String::from_utf8_lossy(&start).contains("<title>histsweep report</title>"))
}
