//! `histsweep convert`.

use std::path::{Path, PathBuf};

use super::options::{AnalysisArgs, one_of};
use super::{Exit, Failure, input, output};
use crate::batch::operations;
use crate::check::analysis;
use crate::check::format::{self, Format, Style, table};
use crate::check::workload::Registry;
use crate::kernel::history::History;
use crate::kernel::names::named_enum;
use crate::kernel::value::Syntax;

/// Write a history of any format as Jepsen EDN, JSON Lines, CSV or Parquet
///
/// EDN and JSON Lines get the same verdicts with no options; a table holds the operations alone. Fields that checking does not use, such as errors and
/// the values of the nemesis's events, are left out.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep convert history.txt --out history.edn
  histsweep convert operations.jsonl --model queue --to jepsen-json
  histsweep convert history.edn --out operations.parquet
  histsweep convert raw.jsonl --adapter records.star")]
pub(super) struct Args {
    /// The history, which may be compressed; `-` is standard input
    file: PathBuf,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The format to write [default: by the name's .edn, .csv or .parquet, else jepsen-json]
    #[arg(long, value_name = "NAME", value_parser = one_of(Target::ALL, Target::name))]
    to: Option<Target>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    analysis: AnalysisArgs,
}

named_enum! {
    /// What can be written.
    enum Target {
        Edn = "jepsen-edn",
        Json = "jepsen-json",
        Csv = "csv",
        Parquet = "parquet",
    }
}

impl Target {
    fn by_name(path: &Path) -> Target {
        match path.extension().and_then(|extension| extension.to_str()) {
            Some("edn") => Target::Edn,
            Some("csv") => Target::Csv,
            Some("parquet") => Target::Parquet,
            _ => Target::Json,
        }
    }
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
    if let Some(line) = history.gaps.unknown_write {
        return Err(Failure::Error(format!(
            "{}: line {line}: this add may have committed a value that is not known, which no other format can say; \
             check the table as it is",
            args.file.display()
        )));
    }
    let history = analysis::with_observed_commits(history, registry);
    let with_keys = |history| analysis::with_split_keys(history, registry);
    match args.to.unwrap_or(Target::by_name(&out)) {
        Target::Csv => output::write_file(&out, args.force, |out| table::write_csv(&with_keys(history), out))?,
        Target::Parquet => output::write_file(&out, args.force, |out| operations::write(&with_keys(history), out))?,
        target => write(history, target == Target::Edn, &out, args.force, registry)?,
    }
    Ok(Exit::Success)
}

/// Writes `history` as EDN or JSON Lines. EDN is for Jepsen's own tools, so it gets histsweep's header only if it would
/// be checked differently without one.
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
