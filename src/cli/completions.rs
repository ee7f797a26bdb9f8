//! `histsweep completions`.

use std::io::Write;

use clap::CommandFactory;

use super::{Command, Exit, Failure, output};
use crate::check::workload::Registry;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep completions bash > ~/.local/share/bash-completion/completions/histsweep
  histsweep completions fish > ~/.config/fish/completions/histsweep.fish")]
pub(super) struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub(super) fn run(args: Args, _registry: &Registry) -> Result<Exit, Failure> {
    // The generator panics on a failed write, so it is given memory to write to.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Command::command(), "histsweep", &mut script);
    let mut out = output::stdout();
    out.write_all(&script)?;
    out.flush()?;
    Ok(Exit::Success)
}
