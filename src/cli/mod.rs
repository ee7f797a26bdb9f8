//! The command line.

mod check;
mod compare;
mod completions;
mod convert;
mod generate;
mod merge;
mod models;
mod plan;
mod reduce;
mod replay;
mod report;
mod selfcheck;
mod show;
mod sweep;
mod verify;

mod elle;
mod input;
mod options;
mod output;
mod selection;
mod summary;
mod watchdog;

use std::process::ExitCode;

use clap::Parser;

use crate::check::workload::Registry;
use crate::kernel::verdict::Verdict;

#[derive(Parser)]
#[command(name = "histsweep", version, about)]
#[command(after_help = "Examples:
  histsweep sweep store/ --out results     Check every run of an archive
  histsweep check history.edn              Check one history

Exit codes: 0 consistent, 1 violation, 2 wrong usage, 3 unknown, 4 error")]
enum Command {
    Sweep(sweep::Args),
    Plan(plan::Args),
    Check(check::Args),
    Reduce(reduce::Args),
    Show(show::Args),
    Verify(verify::Args),
    Replay(replay::Args),
    Compare(compare::Args),
    Report(report::Args),
    Merge(merge::Args),
    #[command(name = "gen")]
    Generate(generate::Args),
    Selfcheck(selfcheck::Args),
    Convert(convert::Args),
    Models(models::Args),
    Completions(completions::Args),
}

/// The exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Success = 0,
    /// A violation, a regression, or a bundle that does not hold.
    Negative = 1,
    Usage = 2,
    Unknown = 3,
    Error = 4,
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Exit {
        match verdict {
            Verdict::Consistent => Exit::Success,
            Verdict::Violation => Exit::Negative,
            Verdict::Unknown => Exit::Unknown,
            Verdict::Error => Exit::Error,
        }
    }
}

impl Exit {
    /// For several verdicts: a violation settles the matter, and anything else undecided is not a pass.
    fn of_all(verdicts: impl IntoIterator<Item = Verdict>) -> Exit {
        let gravest = verdicts.into_iter().max_by_key(|&verdict| (verdict == Verdict::Violation, verdict));
        gravest.map_or(Exit::Error, Exit::from)
    }
}

/// Why a command stopped early. Each message says what to do next.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Usage(String),
    /// The budget ran out before the command had its answer.
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Error(String),
    /// Writing to standard output failed.
    #[error("cannot write to standard output: {0}")]
    Output(#[from] std::io::Error),
}

/// Runs the command line with the models of `registry`.
///
/// A sweep starts the current binary again as its workers, so call this before `main` looks at its arguments.
pub fn main(registry: &Registry) -> ExitCode {
    // The workers' command is kept from clap, which would offer it in completions.
    let result = match &std::env::args_os().collect::<Vec<_>>()[..] {
        [_, command, dir] if command == crate::batch::sweep::worker::COMMAND => sweep::serve(dir.as_ref(), registry),
        arguments => run(Command::parse_from(arguments), registry),
    };
    ExitCode::from(conclude(result) as u8)
}

fn run(command: Command, registry: &Registry) -> Result<Exit, Failure> {
    match command {
        Command::Sweep(args) => sweep::run(args, registry),
        Command::Plan(args) => plan::run(args, registry),
        Command::Check(args) => check::run(args, registry),
        Command::Reduce(args) => reduce::run(args, registry),
        Command::Show(args) => show::run(args, registry),
        Command::Verify(args) => verify::run(args, registry),
        Command::Replay(args) => replay::run(args, registry),
        Command::Compare(args) => compare::run(args, registry),
        Command::Report(args) => report::run(args, registry),
        Command::Merge(args) => merge::run(args, registry),
        Command::Generate(args) => generate::run(args, registry),
        Command::Selfcheck(args) => selfcheck::run(args, registry),
        Command::Convert(args) => convert::run(args, registry),
        Command::Models(args) => models::run(args, registry),
        Command::Completions(args) => completions::run(args, registry),
    }
}

fn conclude(result: Result<Exit, Failure>) -> Exit {
    result.unwrap_or_else(|failure| {
        output::warn(&failure);
        match failure {
            Failure::Usage(_) => Exit::Usage,
            Failure::Unknown(_) => Exit::Unknown,
            Failure::Error(_) | Failure::Output(_) => Exit::Error,
        }
    })
}
