//! `histsweep convert`.

use std::path::{Path, PathBuf};

use super::options::{AnalysisArgs, one_of};
use super::{Exit, Failure, input, output};
use crate::check::analysis;
use crate::check::format::{self, Format, Style};
use crate::check::workload::Registry;
use crate::kernel::history::History;
use crate::kernel::value::Syntax;

/// Write a history of any format as Jepsen EDN or JSON Lines
///
/// The result gets the same verdicts with no options. Fields that checking does not use, such as errors and
/// the values of the nemesis's events, are left out.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep convert history.txt --out history.edn
  histsweep convert operations.jsonl --model queue --to jepsen-json")]
pub(super) struct Args {
    /// The history, which may be gzip or zstd compressed; `-` is standard input
    file: PathBuf,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The format to write [default: jepsen-edn for a name that ends in .edn, else jepsen-json]
    #[arg(long, value_name = "NAME", value_parser = writable())]
    to: Option<Format>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

pub(super) fn writable() -> impl clap::builder::TypedValueParser<Value = Format> {
    use clap::builder::TypedValueParser;
    one_of(&[Format::JepsenEdn, Format::JepsenJson], Format::name).try_map(|format| match format {
        Format::JepsenEdn | Format::JepsenJson => Ok(format),
        _ => Err("only jepsen-edn and jepsen-json can be written"),
    })
}

pub(super) fn run(args: Args, registry: &Registry) -> Result<Exit, Failure> {
    let (settings, out) = (args.analysis.single_level_settings(registry)?, args.out.unwrap_or("-".into()));
    output::ensure_free(&out, args.force)?;
    let history = analysis::with_options(input::read(&args.file, &settings)?.history, &settings.options)
        .map_err(|malformed| Failure::Error(format!("{}: {malformed}", args.file.display())))?;
    let is_edn = args
        .to
        .map_or(out.extension().is_some_and(|extension| extension == "edn"), |format| format == Format::JepsenEdn);
    write(history, is_edn, &out, args.force, registry)?;
    Ok(Exit::Success)
}

/// EDN is for Jepsen's own tools, so it gets a header only where the operations alone would be checked otherwise.
pub(super) fn write(
    history: History,
    is_edn: bool,
    out: &Path,
    force: bool,
    registry: &Registry,
) -> Result<(), Failure> {
    let style = match is_edn {
        true => Style { syntax: Syntax::Edn, header: analysis::needs_header(&history, registry), source_lines: false },
        false => Style { syntax: Syntax::Json, header: true, source_lines: false },
    };
    output::write_file(out, force, |out| format::write(&history, style, out))
}
