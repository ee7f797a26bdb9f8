//! `manifest.json`: what a bundle claims, and the hash of each of its files.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::kernel::history::{History, Level, Pending};
use crate::kernel::names::{UnknownName, named_enum};
use crate::kernel::value::Syntax;
use crate::kernel::verdict::Verdict;

/// The format version of the bundles that are written. Version 1 had no compressed files, no `run.json` and no times
/// in its counterexample. Version 3 adds kinds of proof and of step, which a reader of version 2 would call damaged.
pub const FORMAT_VERSION: u32 = 3;

/// The name of the file.
pub const MANIFEST: &str = "manifest.json";

named_enum! {
    /// A file of a bundle. A manifest can name no other, so it cannot point outside the bundle.
    pub enum Part {
        Operations = "operations.jsonl",
        Counterexample = "counterexample.jsonl",
        Derivation = "derivation.json",
        Proof = "proof.json",
        Finding = "finding.json",
        Run = "run.json",
        Script = "model.star",
        Explanation = "explanation.txt",
        View = "view.html",
    }
}

/// What the name of a file that is compressed with Zstandard ends in.
const COMPRESSED: &str = ".zst";

/// A part as it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FileName {
    /// What it holds.
    pub part: Part,
    /// Whether it is compressed with Zstandard.
    pub is_compressed: bool,
}

impl FileName {
    /// Every name that a bundle's file can have, but for the manifest's.
    pub fn all() -> impl Iterator<Item = FileName> {
        Part::ALL.iter().flat_map(|&part| [false, true].map(|is_compressed| FileName { part, is_compressed }))
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.part, if self.is_compressed { COMPRESSED } else { "" })
    }
}

impl From<FileName> for String {
    fn from(name: FileName) -> String {
        name.to_string()
    }
}

impl TryFrom<String> for FileName {
    type Error = UnknownName;

    fn try_from(name: String) -> Result<FileName, UnknownName> {
        let plain = name.strip_suffix(COMPRESSED);
        Ok(FileName { part: plain.unwrap_or(&name).parse()?, is_compressed: plain.is_some() })
    }
}

named_enum! {
    /// The history that a proof is about.
    pub enum Subject {
        Operations = "operations",
        Counterexample = "counterexample",
    }
}

/// What a bundle claims.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The version of the format that it was written in.
    pub format_version: u32,
    /// The version of the program that wrote it.
    pub checker_version: String,
    /// The source file's name, without its directories.
    pub source: String,
    /// The SHA-256 of the source file as stored.
    pub source_sha256: String,
    /// How the history was checked.
    pub options: Options,
    /// `consistent` or `violation`.
    pub verdict: Verdict,
    /// The kinds of anomaly, the counterexample's first.
    pub anomalies: Vec<String>,
    /// What the proof is about; `None` if there is no proof.
    pub proof_of: Option<Subject>,
    /// The SHA-256 of each file as it is stored.
    pub files: BTreeMap<FileName, String>,
}

/// All that a verdict depends on, apart from the operations.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    /// The model's name.
    pub model: Option<String>,
    /// The level.
    pub level: Level,
    /// The initial state as JSON text, unless it is the model's own.
    pub initial: Option<String>,
    /// What pending operations mean, unless it is the format's default.
    pub pending: Option<Pending>,
}

impl Options {
    /// The options that an analysed history records in its header.
    pub(crate) fn of(history: &History, level: Level) -> Options {
        let header = &history.header;
        let initial = header.initial.map(|initial| history.values.print(initial, Syntax::Json).to_string());
        Options { model: header.model.clone(), level, initial, pending: header.pending }
    }
}
