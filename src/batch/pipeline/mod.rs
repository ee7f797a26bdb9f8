//! What to sweep and how: flags and pipeline files, resolved for each history.

mod file;
mod known;
mod pattern;
mod resolve;
mod script;
mod settings;
mod shard;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

pub use known::{KnownBug, NamePattern, literal_glob};
pub use pattern::{LabelPattern, PathPattern, Spellings};
pub use resolve::{Context, Resolved, Selection};
pub use script::{ScriptFile, find_adapter, find_model};
pub use settings::{Overrides, Settings, parse_duration, parse_initial, parse_size};
pub use shard::Shard;

use crate::kernel::names::named_enum;
use crate::kernel::verdict::Verdict;

named_enum! {
    /// Which verdicts get a bundle. Each includes the one before it.
    #[derive(Default)]
    pub enum Evidence {
        None = "none",
        #[default]
        Violations = "violations",
        All = "all",
    }
}

impl Evidence {
    /// Whether a row with `verdict` gets a bundle.
    pub fn covers(self, verdict: Verdict) -> bool {
        match verdict {
            Verdict::Violation => self >= Evidence::Violations,
            Verdict::Consistent => self == Evidence::All,
            Verdict::Unknown | Verdict::Error => false,
        }
    }
}

named_enum! {
    /// A kind of row that makes a sweep exit 1.
    pub enum FailOn {
        Consistent = "consistent",
        Violation = "violation",
        /// No verdict, or a violation whose history may hold more than its findings.
        Unknown = "unknown",
        Error = "error",
        /// Any verdict other than the one that a rule expects.
        Unexpected = "unexpected",
        /// A violation with a finding that no known bug covers.
        New = "new",
        /// The opposite of what the run's own checker concluded.
        Disagreement = "disagreement",
    }
}

impl FailOn {
    /// Whether a row is of this kind. A verdict that a rule expects is of none.
    pub fn matches(self, row: RowKind) -> bool {
        if row.expected == Some(row.verdict) {
            return false;
        }
        match self {
            FailOn::Consistent => row.verdict == Verdict::Consistent,
            FailOn::Violation => row.verdict == Verdict::Violation,
            FailOn::Unknown => row.verdict == Verdict::Unknown || row.has_undecided_rest,
            FailOn::Error => row.verdict == Verdict::Error,
            FailOn::Unexpected => row.expected.is_some(),
            FailOn::New => row.verdict == Verdict::Violation && !row.is_known,
            // A pass becomes `unknown` if its model was inferred and the run's checker failed it. So an `unknown`
            // counts as a disagreement too where that checker found a violation.
            FailOn::Disagreement => {
                row.is_disputed() || (row.verdict == Verdict::Unknown && row.recorded == Some(Verdict::Violation))
            }
        }
    }
}

/// All that decides whether a row fails a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowKind {
    /// What was found.
    pub verdict: Verdict,
    /// What a rule expects.
    pub expected: Option<Verdict>,
    /// What the run's own checker concluded.
    pub recorded: Option<Verdict>,
    /// Whether it has findings, and known bugs cover them all.
    pub is_known: bool,
    /// Whether it is a violation whose history may hold more than its findings.
    pub has_undecided_rest: bool,
}

impl RowKind {
    /// Whether both checkers decided, and differ.
    pub fn is_disputed(self) -> bool {
        matches!(
            (self.verdict, self.recorded),
            (Verdict::Consistent, Some(Verdict::Violation)) | (Verdict::Violation, Some(Verdict::Consistent))
        )
    }
}

/// What a pipeline file and the flags say together. As JSON it is the `options` of `sweeps.parquet`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Pipeline {
    /// The files and folders to sweep.
    #[serde(serialize_with = "lossy_paths")]
    pub inputs: Vec<PathBuf>,
    /// The results directory.
    #[serde(skip)]
    pub out: Option<PathBuf>,
    /// Where two give the same label, the later wins.
    pub label: Vec<LabelPattern>,
    /// If there are any, a history must match one.
    pub include: Vec<PathPattern>,
    /// A history must match none.
    pub exclude: Vec<PathPattern>,
    /// What the file says for every history.
    pub defaults: Overrides,
    /// Later ones win.
    pub rules: Vec<Rule>,
    /// The bugs that have tickets.
    pub known: Vec<KnownBug>,
    /// What the flags say, which wins over the file.
    pub flags: Overrides,
    /// Which verdicts get a bundle.
    pub evidence: Evidence,
    /// Whether bundles and findings name the nodes, which they otherwise number.
    pub host_names: bool,
    /// Which rows make the sweep exit 1.
    #[serde(skip)]
    pub fail_on: Vec<FailOn>,
    /// The part of the histories to take.
    #[serde(skip)]
    pub shard: Option<Shard>,
}

/// What holds for the histories whose paths match.
#[derive(Clone, Debug, Serialize)]
pub struct Rule {
    /// It applies if any matches.
    #[serde(rename = "match")]
    pub patterns: Vec<PathPattern>,
    /// How to check them.
    #[serde(flatten)]
    pub overrides: Overrides,
    /// The verdict that they should get.
    pub expect: Option<Verdict>,
    /// Whether to leave them out.
    pub skip: Option<bool>,
    /// Fixed labels.
    pub labels: BTreeMap<String, String>,
}

fn lossy_paths<S: serde::Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}
