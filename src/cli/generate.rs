//! `histsweep gen`.

use std::path::PathBuf;

use super::options::one_of;
use super::{Exit, Failure, convert, output};
use crate::batch::advice;
use crate::check::format::Format;
use crate::check::generate::Settings;
use crate::check::workload::{Registry, generate};
use crate::kernel::history::Level;

/// Generate a random history, consistent or with a planted bug
///
/// Clients step in random order against a simulated system. The same options always give the same file.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep gen --clients 10 --operations 100000 --keys 50 --out history.edn
  histsweep gen --model queue --pending 0.01 --fault lost-element | histsweep check -
  histsweep gen --model list-append --level snapshot-isolation --format jepsen-json")]
pub(super) struct Args {
    /// The model; `histsweep models` lists them, with their faults
    #[arg(long, value_name = "NAME", default_value = "cas-register")]
    model: String,
    /// The level that the simulated system keeps [default: the model's]
    #[arg(long, value_name = "NAME", value_parser = one_of(Level::ALL, Level::name), hide_possible_values = true)]
    level: Option<Level>,
    /// How many operations or transactions, not counting those of a planted bug or the final reads
    #[arg(long, visible_alias = "ops", value_name = "N", default_value_t = Settings::default().operations)]
    operations: u32,
    #[command(flatten)]
    shape: Shape,
    /// For rw-register: use the keys as a table (of 1000, unless --keys says), with inserts, deletes and range scans
    #[arg(long)]
    rows: bool,
    /// A bug to plant, which makes the history a violation; `histsweep models` lists them
    ///
    /// Any object also takes split-brain and dropped-updates. These strike among ordinary operations, so they usually
    /// cause a violation, but not always.
    #[arg(long, value_name = "NAME")]
    fault: Option<String>,
    /// How many times to plant the bug, at even intervals. With --fault a,b, each is planted that often
    #[arg(long, value_name = "N", default_value_t = 1, requires = "fault")]
    fault_repeats: u32,
    /// Where to plant it, from 0 (the start) to 1 (the very end)
    #[arg(long, value_name = "SHARE", default_value_t = 1.0, requires = "fault")]
    fault_at: f64,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The format to write [default: jepsen-json for a name that ends in .json or .jsonl, else jepsen-edn]
    #[arg(long, value_name = "NAME", value_parser = convert::writable())]
    format: Option<Format>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

/// The options that `gen` and `selfcheck` share.
#[derive(clap::Args)]
pub(super) struct Shape {
    /// How many clients
    #[arg(long, value_name = "N", default_value_t = Settings::default().clients)]
    clients: u32,
    /// The most operations in flight at once [default: one for each client]
    #[arg(long, value_name = "N")]
    concurrency: Option<u32>,
    /// How many different values are written; 0 makes every value distinct [default: 5, or distinct for containers]
    #[arg(long, value_name = "N")]
    values: Option<u32>,
    /// How many keys; for transactions, how many are in use at once [default: one object, or 10 live keys]
    #[arg(long, value_name = "N")]
    keys: Option<u32>,
    /// For transactions, how many writes a key gets before a fresh one replaces it
    #[arg(long, value_name = "N", default_value_t = Settings::default().writes_per_key)]
    writes_per_key: u32,
    /// The share of operations that time out, from 0 to 1
    #[arg(long, visible_alias = "pending-rate", value_name = "SHARE", default_value_t = 0.0)]
    pending: f64,
    /// Partition the network for half of the run: bursts of timeouts, late effects and long latency tails
    #[arg(long)]
    partitions: bool,
    /// The seed of the random numbers
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl Shape {
    pub(super) fn settings(&self) -> Settings {
        let Shape { clients, concurrency, values, keys, writes_per_key, pending, partitions, seed } = *self;
        Settings {
            clients,
            concurrency,
            values,
            keys,
            writes_per_key,
            pending,
            partitions,
            seed,
            ..Settings::default()
        }
    }
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit, Failure> {
    let Args { model, level, operations, rows, fault, fault_repeats, fault_at, .. } = args;
    advice::validate(registry, Some(&model), level.as_slice()).map_err(Failure::Usage)?;
    let out = args.out.unwrap_or("-".into());
    output::ensure_free(&out, args.force)?;
    let history =
        generate(&Settings { model, level, operations, rows, fault, fault_repeats, fault_at, ..args.shape.settings() })
            .map_err(Failure::Usage)?;
    let named_json = out.extension().is_some_and(|extension| extension == "json" || extension == "jsonl");
    convert::write(
        history,
        args.format.map_or(!named_json, |format| format == Format::JepsenEdn),
        &out,
        args.force,
        registry,
    )?;
    Ok(Exit::Success)
}
