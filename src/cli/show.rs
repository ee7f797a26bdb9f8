//! `histsweep show`.

use std::path::PathBuf;

use super::options::AnalysisArgs;
use super::{Exit, Failure, input, output};
use crate::batch::evidence::{self, find_bundles};
use crate::batch::{advice, archive};
use crate::check::explain::{DEFAULT_LIMIT, Scene};
use crate::check::outcome::Conclusion;
use crate::check::workload::Registry;
use crate::kernel::bundle::BundleError;

/// Draw a history or a bundle as a timeline or a dependency cycle
///
/// A file is checked first, and a violation is reduced to its counterexample. A bundle is drawn as it was saved:
/// `verify` checks its proof. Exits with the verdict: 0 consistent, 1 violation, 3 unknown, 4 error.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep show store/latest/history.edn
  histsweep show history.edn --level serializable --html view.html
  histsweep show my-bundle")]
pub(super) struct Args {
    /// A history, where `-` is standard input, a run directory, or a bundle's directory
    #[arg(value_name = "FILE|BUNDLE")]
    path: PathBuf,
    /// Write the interactive page here; `-` is standard output
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Open the page at this line of the history. A page holds only part of a long history, and this adds that part
    #[arg(long, value_name = "LINE", requires = "html")]
    around: Option<u32>,
    /// Overwrite the page if it exists
    #[arg(long, requires = "html")]
    force: bool,
    /// The most operations to draw in a text timeline
    #[arg(long, value_name = "N", default_value_t = DEFAULT_LIMIT)]
    limit: usize,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit, Failure> {
    let settings = args.analysis.single_level_settings(registry)?;
    if let Some(page) = &args.html {
        output::ensure_free(page, args.force)?;
    }
    if (args.path.is_dir() && archive::run_at(&args.path).is_none()) || args.path.ends_with("manifest.json") {
        if settings.options != Default::default() {
            let advice =
                "a bundle fixes its own model, level and initial state; to change them, show its operations.jsonl";
            return Err(Failure::Usage(advice.into()));
        }
        return show_bundle(&args);
    }
    let mut examined = input::examine(&args.path, &settings, input::Hash::Unused, registry)?;
    let index = input::most_telling(&examined);
    let shrunk = input::reduce(&mut examined, index, &settings, registry);
    let mut scene = examined.scene(index, shrunk.as_ref());
    if let Conclusion::Unknown(undecided) = &examined.analysis.results[index].outcome.conclusion {
        scene.message = Some(format!("{}: {}", undecided.reason, advice::message(undecided)));
    }
    draw(&scene, &args)
}

fn show_bundle(args: &Args) -> Result<Exit, Failure> {
    let found = find_bundles(&args.path);
    if found.len() > 1 {
        let (path, count, first) = (args.path.display(), found.len(), found[0].display());
        return Err(Failure::Usage(format!("{path} holds {count} bundles; name one, such as {first}")));
    }
    let failure = |error: BundleError| Failure::Error(format!("{} {error}", found[0].display()));
    let bundle = evidence::open(&found[0]).map_err(failure)?;
    draw(&Scene::of_bundle(&bundle).map_err(failure)?, args)
}

fn draw(scene: &Scene, args: &Args) -> Result<Exit, Failure> {
    match &args.html {
        Some(page) => {
            output::write_file(page, args.force, |out| out.write_all(scene.page_around(args.around).as_bytes()))?
        }
        None => output::print(scene.text(output::width(), args.limit).trim_end())?,
    }
    Ok(scene.verdict().into())
}
