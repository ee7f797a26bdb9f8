//! Bugs that already have a ticket, and the findings that each covers.

use globset::{Glob, GlobMatcher};
use jiff::civil::Date;
use serde::{Serialize, Serializer};

use super::pattern::{PathPattern, Spellings};

/// One `[[known]]` entry. It covers a finding that matches each of its lists that is not empty.
#[derive(Clone, Debug, Serialize)]
pub struct KnownBug {
    /// The histories that it applies to.
    #[serde(rename = "match")]
    pub patterns: Vec<PathPattern>,
    /// The kinds of anomaly.
    pub anomaly: Vec<NamePattern>,
    /// The signatures.
    pub signature: Vec<NamePattern>,
    /// What covered findings are marked with.
    pub ticket: String,
    /// The last day, in UTC, on which it covers anything.
    pub until: Option<Date>,
}

impl KnownBug {
    /// Whether it still covers findings on `day`.
    pub fn holds_on(&self, day: Date) -> bool {
        self.until.is_none_or(|until| day <= until)
    }

    /// Whether it speaks of this finding in this history.
    pub fn covers(&self, history: Spellings, anomaly: &str, signature: &str) -> bool {
        let admits = |patterns: &[NamePattern], name| patterns.is_empty() || patterns.iter().any(|it| it.matches(name));
        admits(&self.anomaly, anomaly)
            && admits(&self.signature, signature)
            && (self.patterns.is_empty() || self.patterns.iter().any(|pattern| pattern.matches_any(history)))
    }
}

/// A glob over the names of anomalies, or over signatures.
#[derive(Clone, Debug)]
pub struct NamePattern(GlobMatcher);

impl NamePattern {
    /// Compiles `text`.
    pub fn new(text: &str) -> Result<NamePattern, String> {
        let glob = Glob::new(text).map_err(|error| format!("{text:?} is not a glob: {}", error.kind()))?;
        Ok(NamePattern(glob.compile_matcher()))
    }

    /// The glob as it was written.
    pub fn text(&self) -> &str {
        self.0.glob().glob()
    }

    /// Whether it matches the whole of `name`.
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

impl Serialize for NamePattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text().serialize(serializer)
    }
}

/// A glob that matches `text` and nothing else.
pub fn literal_glob(text: &str) -> String {
    globset::escape(text).replace('\\', r"\\")
}
