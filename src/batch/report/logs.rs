//! Leads from the report to a run's folder, its logs and its nodes.
//!
//! The tables name no host. The names are read from the run itself, if it is still where it was swept.

use std::path::Path;

use crate::batch::archive;
use crate::batch::evidence::logs_in;

/// What is on the disk of one history's run.
#[derive(Debug, Default)]
pub(super) struct Logs {
    pub folder: Option<String>,
    /// The names of the logs in that folder.
    pub files: Vec<String>,
    /// The nodes of a finding, by name where the run gives one.
    pub nodes: Vec<String>,
}

impl Logs {
    /// The logs of the history at `path`, for a finding on the nodes that the tables call `numbered`.
    pub fn of(path: &str, numbered: &[String]) -> Logs {
        let Some(folder) = folder_of(path) else { return Logs { nodes: numbered.to_vec(), ..Logs::default() } };
        let run = if numbered.is_empty() { None } else { archive::run_at(folder) };
        let names = run.map(|run| run.run().setup.nodes).unwrap_or_default();
        let name_of = |node: &str| names.get(node.strip_prefix('#')?.parse::<usize>().ok()?.checked_sub(1)?);
        let nodes: Vec<String> = numbered.iter().map(|node| name_of(node).unwrap_or(node).clone()).collect();
        Logs { folder: Some(folder.display().to_string()), files: logs_in(folder, &nodes), nodes }
    }
}

/// The folder that a row's `path` lies in, or names, if it is on this machine and not inside an archive.
pub(super) fn folder_of(path: &str) -> Option<&Path> {
    let path = Path::new(path);
    let metadata = path.metadata().ok().filter(|_| path.is_absolute())?;
    if metadata.is_dir() { Some(path) } else { path.parent() }
}
