//! `histsweep models`.

use std::collections::BTreeMap;
use std::io::Write;

use super::{Exit, Failure, output};
use crate::generate;
use crate::model::Registry;

/// List the models with their operations, levels and faults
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
    for entry in registry.entries() {
        let (default, faults) = (entry.default_level(), generate::faults(&entry.name, None));
        if args.json {
            let faults: BTreeMap<_, _> =
                entry.levels.iter().map(|&level| (level.name(), generate::faults(&entry.name, Some(level)))).collect();
            let model = serde_json::json!({"name": entry.name, "operations": entry.summary, "levels": entry.levels, "default_level": default, "faults": faults});
            writeln!(out, "{model}")?;
            continue;
        }
        let levels: Vec<_> = entry
            .levels
            .iter()
            .map(|&level| if level == default { format!("{level} (default)") } else { level.to_string() })
            .collect();
        writeln!(
            out,
            "{:16} {}\n{:16} levels: {}",
            output::safe(&entry.name),
            output::safe(&entry.summary),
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
