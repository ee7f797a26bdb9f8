//! `histsweep verify`.

use std::io::Write;
use std::path::PathBuf;

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::{Exit, Failure, output};
use crate::batch::evidence;
use crate::check::analysis::Options;
use crate::check::script::Scripting;
use crate::check::workload::Registry;
use crate::kernel::budget::Limits;
use crate::kernel::bundle::{Bundle, BundleError, verify};
use crate::kernel::history::{Header, is_script};
use crate::kernel::printable::{hexadecimal, safe};

/// Check the proofs in bundles, without searching
///
/// Checks each file's hash, that the counterexample follows from the operations, and that the proof establishes the
/// verdict. Exits 0 if every bundle holds, 1 if one does not, and otherwise 4 if one cannot be read.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep verify my-bundle
  histsweep verify results/evidence        Every bundle of a sweep")]
pub(super) struct Args {
    /// Bundles, or directories with bundles anywhere under them
    #[arg(value_name = "BUNDLE", required = true)]
    bundles: Vec<PathBuf>,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit, Failure> {
    audit(&args.bundles, "verified", |bundle| {
        let header = if is_scripted(bundle) { bundle.operations()?.header } else { Header::default() };
        let scripting = Scripting::of(&header, &Options::default(), Limits::default(), registry);
        match scripting.mistake() {
            Some(mistake) => Err(BundleError::Invalid(format!("its script fails: {mistake}"))),
            None => verify(bundle, scripting.registry(registry).catalogue()),
        }
    })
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

/// Results are printed in order after each batch of this many bundles.
const BATCH: usize = 64;

/// Opens each bundle under `paths`, puts it to `test`, and prints a line that says `passed` or why not.
pub(super) fn audit(
    paths: &[PathBuf],
    passed: &str,
    test: impl Fn(&Bundle) -> Result<(), BundleError> + Sync,
) -> Result<Exit, Failure> {
    let claim = |dir: &PathBuf| {
        let bundle = evidence::open(dir)?;
        test(&bundle)?;
        let manifest = bundle.manifest();
        let model = manifest.options.model.as_deref().unwrap_or_default();
        let note = script_note(&bundle)?;
        Ok(format!("{passed}: {} as {model}, {}{note}", manifest.verdict, manifest.options.level))
    };
    let bundles: Vec<PathBuf> = paths.iter().flat_map(|path| evidence::find_bundles(path)).collect();
    let (mut out, mut exits) = (output::stdout(), Vec::new());
    for batch in bundles.chunks(BATCH) {
        for (dir, result) in batch.iter().zip(batch.par_iter().map(claim).collect::<Vec<_>>()) {
            exits.extend(result.as_ref().err().map(|error| match error {
                BundleError::Invalid(_) => Exit::Negative,
                BundleError::Undecided(_) => Exit::Unknown,
                BundleError::Unreadable(_) => Exit::Error,
            }));
            let line = format!("{} {}", dir.display(), result.unwrap_or_else(|error| error.to_string()));
            writeln!(out, "{}", safe(&line))?;
        }
        out.flush()?;
    }
    if bundles.len() > 1 {
        writeln!(out, "{} of {} bundles {passed}", bundles.len() - exits.len(), bundles.len())?;
    }
    out.flush()?;
    Ok(exits.into_iter().max_by_key(|&exit| (exit == Exit::Negative, exit as u8)).unwrap_or(Exit::Success))
}
