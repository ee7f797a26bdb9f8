//! The options that say what `sweep` and `plan` take, and how they label it.

use std::path::{Path, PathBuf};

use super::Failure;
use super::options::AnalysisArgs;
use crate::batch::pipeline::{LabelPattern, PathPattern, Pipeline, Shard};
use crate::check::workload::Registry;

#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub(super) struct SelectionArgs {
    /// Folders, history files, and tar or zip files [default: the pipeline file's inputs]
    #[arg(value_name = "PATH", help_heading = "Arguments", required_unless_present = "pipeline")]
    paths: Vec<PathBuf>,
    /// A TOML file of options, rules for some paths, and known bugs. Options given here override it
    #[arg(long, value_name = "FILE")]
    pipeline: Option<PathBuf>,
    /// Take labels from paths: each named group of the regular expression is one, as in '(?<version>[^/]+)/[^/]+/[^/]+/history'
    #[arg(long, value_name = "REGEX", value_parser = LabelPattern::new)]
    label: Vec<LabelPattern>,
    /// Take only the histories that match one of these
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    include: Vec<PathPattern>,
    /// Leave out the histories that match one of these
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    exclude: Vec<PathPattern>,
    /// Split the histories into N parts, as for N machines, and take only part I, counting from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

fn glob(text: &str) -> Result<PathPattern, String> {
    PathPattern::new(text, Path::new("."))
}

/// `flag` if it was given, else what the file says.
pub(super) fn either<T>(flag: Vec<T>, file: Vec<T>) -> Vec<T> {
    if flag.is_empty() { file } else { flag }
}

impl SelectionArgs {
    /// The pipeline file, if any, with the flags laid over it.
    pub(super) fn pipeline(self, analysis: &AnalysisArgs, registry: &Registry) -> Result<Pipeline, Failure> {
        let flags = analysis.overrides(registry)?;
        let load = |path: &Path| analysis.load_scripts(&path.to_string_lossy(), || Pipeline::load(path, registry));
        let file = self.pipeline.as_deref().map(load).transpose().map_err(Failure::Usage)?;
        let file = file.unwrap_or_default();
        let inputs = either(self.paths, file.inputs);
        if inputs.is_empty() {
            return Err(Failure::Usage("the pipeline file has no inputs; add them, or give a PATH".into()));
        }
        let pipeline = Pipeline {
            inputs,
            label: [file.label, self.label].concat(),
            include: either(self.include, file.include),
            exclude: either(self.exclude, file.exclude),
            flags,
            shard: self.shard,
            ..file
        };
        let in_file = |cause| Failure::Usage(format!("{}: {cause}", self.pipeline.unwrap_or_default().display()));
        pipeline.check_known_anomalies().map_err(in_file)?;
        Ok(pipeline)
    }
}
