//! `histsweep models`.

use std::collections::BTreeMap;
use std::io::Write;

use super::{Exit, Failure, output};
use crate::check::workload::Registry;

/// List the models with their operations, their levels, and the bugs that `gen --fault` can plant
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep models
  histsweep models --json")]
pub(super) struct Args {
    /// Print one JSON object for each model
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit, Failure> {
    let mut out = output::stdout();
    for workload in registry.workloads() {
        let default = workload.usual_level();
        let faults = workload.faults(default);
        if args.json {
            let faults: BTreeMap<_, _> =
                workload.levels().iter().map(|&level| (level.name(), workload.faults(level))).collect();
            let model = serde_json::json!({"name": workload.name(), "operations": workload.summary, "levels": workload.levels(), "default_level": default, "faults": faults});
            writeln!(out, "{model}")?;
            continue;
        }
        let levels: Vec<_> = workload
            .levels()
            .iter()
            .map(|&level| if level == default { format!("{level} (default)") } else { level.to_string() })
            .collect();
        writeln!(
            out,
            "{:16} {}\n{:16} levels: {}",
            output::safe(workload.name()),
            output::safe(&workload.summary),
            "",
            levels.join(", ")
        )?;
        if !faults.is_empty() {
            writeln!(out, "{:16} faults: {}", "", faults.join(", "))?;
        }
    }
    out.flush()?;
    Ok(Exit::Success)
}
