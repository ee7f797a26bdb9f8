//! `histsweep compare`.

use std::io;
use std::path::PathBuf;

use super::options::one_of;
use super::{Exit, Failure, output};
use crate::batch::compare::{self, CompareError, Question};
use crate::batch::report::Document;
use crate::kernel::names::named_enum;

/// Did a new version get worse?
///
/// Each test of the new version, the candidate, is compared with the same test of an earlier one, the baseline. It has
/// regressed if it shows an anomaly that the baseline never did, or if significantly more of its runs fail.
/// Unknowns, errors and expected failures are counted apart, never as passes.
///
/// Given two results directories, it lists the histories whose verdict changed.
///
/// Exits 1 on a regression. Otherwise it exits 3 if it cannot tell, as when the results are incomplete, or every run of
/// a test is unknown, or a violation has no baseline.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  histsweep compare results                The newest version against the one before
  histsweep compare results --by version --baseline 12.3 --candidate 18.6 --format markdown
  histsweep compare results --by nemesis --baseline none --candidate partition --where version=3.5
  histsweep compare yesterday today")]
pub(super) struct Args {
    /// The --out directory of a sweep
    dir: PathBuf,
    /// A later sweep of the same histories, to compare file by file
    #[arg(value_name = "LATER_DIR", conflicts_with_all = ["by", "baseline", "candidate", "group_by", "filters", "alpha"])]
    later: Option<PathBuf>,
    /// The label whose values are compared
    #[arg(long, value_name = "LABEL", default_value = "version")]
    by: String,
    /// The value to compare it with [default: for each test, the latest earlier one that ran it]
    #[arg(long, value_name = "VALUE")]
    baseline: Option<String>,
    /// The value in question [default: the newest]
    #[arg(long, value_name = "VALUE")]
    candidate: Option<String>,
    /// Compare only runs that share these labels; '' compares all runs together [default: test,model,level]
    #[arg(long, value_name = "LABEL,...", value_delimiter = ',')]
    group_by: Option<Vec<String>>,
    /// Count only runs with this value of a label; may be repeated
    #[arg(long = "where", value_name = "LABEL=VALUE", value_parser = parse_filter)]
    filters: Vec<(String, String)>,
    /// The accepted chance of a false alarm from the statistical tests, all taken together
    #[arg(long, value_name = "P", default_value_t = Question::default().alpha, value_parser = parse_alpha)]
    alpha: f64,
    /// How to print the answer
    #[arg(long, value_name = "NAME", default_value = "text", value_parser = one_of(Notation::ALL, Notation::name))]
    format: Notation,
}

named_enum! {
    enum Notation {
        Text = "text",
        Markdown = "markdown" | "md",
        Json = "json",
        Junit = "junit",
    }
}

fn parse_filter(text: &str) -> Result<(String, String), &'static str> {
    let (label, value) = text.split_once('=').ok_or("write a label and its value, such as database=postgres")?;
    Ok((label.to_owned(), value.to_owned()))
}

fn parse_alpha(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|alpha| (1e-6..1.0).contains(alpha))
        .ok_or("give a chance from 0.000001 to under 1, such as 0.01")
}

pub(super) fn run(args: Args, _registry: &crate::check::workload::Registry) -> Result<Exit, Failure> {
    let Args { dir, later, by, baseline, candidate, group_by, filters, alpha, format } = args;
    let (regressed, is_in_doubt) = if let Some(later) = later {
        let changes = compare::compare_directories(&dir, &later).map_err(|error| Failure::Error(error.to_string()))?;
        print(format, &changes, Document::of_changes)?;
        (changes.regressed, !changes.incomplete.is_empty())
    } else {
        let group_by = group_by.map(|labels| labels.into_iter().filter(|label| !label.is_empty()).collect());
        let question = Question { by, baseline, candidate, group_by, filters, alpha };
        let comparison = compare::compare(&dir, &question).map_err(|error| match error {
            CompareError::Table(_) => Failure::Error(error.to_string()),
            _ => Failure::Usage(error.to_string()),
        })?;
        print(format, &comparison, |comparison| Document::of_comparison(comparison, &dir))?;
        (comparison.regressed, !comparison.status.incomplete.is_empty() || !comparison.doubts.is_empty())
    };
    Ok(match (regressed, is_in_doubt) {
        (true, _) => Exit::Negative,
        (false, true) => Exit::Unknown,
        (false, false) => Exit::Success,
    })
}

fn print<T: serde::Serialize>(notation: Notation, answer: &T, tell: impl Fn(&T) -> Document) -> io::Result<()> {
    let text = match notation {
        Notation::Text => tell(answer).text(output::width()),
        Notation::Markdown => tell(answer).markdown(),
        Notation::Json => output::safe_json(&serde_json::to_string_pretty(answer)?).into_owned(),
        Notation::Junit => tell(answer).junit(),
    };
    output::print(text.trim_end())
}
