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

use std::process::ExitCode;

use clap::Parser;

use crate::model::Registry;

#[derive(Parser)]
#[command(name = "histsweep", version, about)]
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

/// Why a command stopped early. Each message says what to do next.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Error(String),
    /// Writing to standard output failed.
    #[error(transparent)]
    Output(#[from] std::io::Error),
}

/// Runs the command line with the models of `registry`.
pub fn main(registry: &Registry) -> ExitCode {
    let result = match Command::parse() {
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
    };
    let exit = result.unwrap_or_else(|failure| {
        eprintln!("histsweep: {failure}");
        if matches!(failure, Failure::Usage(_)) { Exit::Usage } else { Exit::Error }
    });
    ExitCode::from(exit as u8)
}
