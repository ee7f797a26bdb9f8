//! `histsweep verify`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::{Exit, Failure, output, watchdog};
use crate::batch::{advice, evidence, machine, pipeline};
use crate::check::words::counted;
use crate::check::workload::Registry;
use crate::kernel::budget::Limits;
use crate::kernel::bundle::{Bundle, BundleError};
use crate::kernel::history::is_script;
use crate::kernel::printable::{hexadecimal, safe};

/// Check the proofs in bundles
///
/// Checks each file's hash, that the counterexample follows from the operations, and that the proof establishes the
/// verdict. Exits 0 if every bundle holds, 1 if one does not, and otherwise 4 if one cannot be read or 3 if the budget
/// ran out.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep verify my-bundle
  histsweep verify results/evidence        Every bundle of a sweep")]
pub(super) struct Args {
    /// Bundles, or directories with bundles anywhere under them
    #[arg(value_name = "BUNDLE", required = true)]
    bundles: Vec<PathBuf>,
    /// Time for one bundle [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = pipeline::parse_duration)]
    timeout: Option<Duration>,
    /// Memory for one bundle [default: what the machine has free]
    #[arg(long, value_name = "SIZE", value_parser = pipeline::parse_size)]
    max_memory: Option<u64>,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit, Failure> {
    let mut limits = machine::settings_when_alone().limits;
    limits.timeout = args.timeout.unwrap_or(limits.timeout);
    limits.max_memory = args.max_memory.unwrap_or(limits.max_memory);
    audit(&args.bundles, "verified", limits, |bundle| evidence::verify(bundle, registry, limits))
}

/// Results are printed in order after each batch of this many bundles.
const BATCH: usize = 64;

/// What is known of a bundle once those with no script have been tested, in parallel.
enum Tested {
    /// What to say of it, or why it does not hold.
    Done(Result<String, BundleError>),
    /// It has a script. The watchdog measures the whole process, so such bundles are tested one at a time.
    Deferred,
}

/// Opens each bundle under `paths`, puts it to `test`, and prints a line that says `passed` or why not.
///
/// If a bundle's script goes past `limits`, the process ends there.
pub(super) fn audit(
    paths: &[PathBuf],
    passed: &str,
    limits: Limits,
    test: impl Fn(&Bundle) -> Result<(), BundleError> + Sync,
) -> Result<Exit, Failure> {
    let claim = |bundle: &Bundle| {
        test(bundle)?;
        let manifest = bundle.manifest();
        let model = manifest.options.model.as_deref().unwrap_or_default();
        Ok(format!("{passed}: {} as {model}, {}{}", manifest.verdict, manifest.options.level, script_note(bundle)?))
    };
    let test_unless_scripted = |dir: &PathBuf| match evidence::open(dir) {
        Ok(bundle) if is_scripted(&bundle) => Tested::Deferred,
        opened => Tested::Done(opened.and_then(|bundle| claim(&bundle))),
    };
    let bundles: Vec<PathBuf> = paths.iter().flat_map(|path| evidence::find_bundles(path)).collect();
    let mut failures = Vec::new();
    let mut remaining = bundles.len() as u64;
    for batch in bundles.chunks(BATCH) {
        let tested: Vec<Tested> = batch.par_iter().map(test_unless_scripted).collect();
        for (dir, tested) in batch.iter().zip(tested) {
            remaining -= 1;
            let give_up = |why| {
                print(dir, &Err(BundleError::Undecided(format!("in its script, {}", advice::message(&why)))))?;
                if remaining > 0 {
                    output::warn(format_args!("stopped there, with {} to go", counted(remaining, "bundle")));
                }
                Ok(gravest(failures.iter().copied().chain([Exit::Unknown])))
            };
            let result = match tested {
                Tested::Done(result) => result,
                Tested::Deferred => watchdog::watch_script(limits, give_up, || claim(&evidence::open(dir)?)),
            };
            print(dir, &result)?;
            failures.extend(result.as_ref().err().map(exit_for));
        }
    }
    if bundles.len() > 1 {
        output::print(format_args!("{} of {} bundles {passed}", bundles.len() - failures.len(), bundles.len()))?;
    }
    Ok(gravest(failures))
}

fn print(dir: &Path, result: &Result<String, BundleError>) -> io::Result<()> {
    let line = match result {
        Ok(claim) => format!("{} {claim}", dir.display()),
        Err(error) => format!("{} {error}", dir.display()),
    };
    let mut out = output::stdout();
    writeln!(out, "{}", safe(&line))?;
    out.flush()
}

fn exit_for(error: &BundleError) -> Exit {
    match error {
        BundleError::Invalid(_) => Exit::Negative,
        BundleError::Undecided(_) => Exit::Unknown,
        BundleError::Unreadable(_) => Exit::Error,
    }
}

/// A bundle that does not hold outweighs one that cannot be read, and that outweighs one that was not decided.
fn gravest(failures: impl IntoIterator<Item = Exit>) -> Exit {
    failures.into_iter().max_by_key(|&exit| (exit == Exit::Negative, exit as u8)).unwrap_or(Exit::Success)
}

fn is_scripted(bundle: &Bundle) -> bool {
    bundle.manifest().options.model.as_deref().is_some_and(is_script)
}

/// What a verdict about a script is worth depends on the script, so the line names it by its hash.
fn script_note(bundle: &Bundle) -> Result<String, BundleError> {
    if !is_scripted(bundle) {
        return Ok(String::new());
    }
    let hash = Sha256::digest(bundle.operations()?.header.script.unwrap_or_default());
    Ok(format!("; this holds for the script with SHA-256 {}", hexadecimal(&hash)))
}
