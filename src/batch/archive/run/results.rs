//! What a run's own checker concluded, in `results.edn` or in the test's binary file.

use std::collections::BTreeMap;
use std::io::{self, Read};

use super::test_map::is_word;
use super::{Told, whole};
use crate::check::format;
use crate::kernel::value::{Syntax, Value, Values};
use crate::kernel::verdict::Verdict;

/// The most field names that are kept. No checker has this many, so a larger map is keyed by the test's data.
const MAX_FIELDS: usize = 64;

/// Checkers of the test's health, whose failure says nothing about consistency.
const AUXILIARY: [&str; 20] = [
    "perf",
    "stats",
    "timeline",
    "html",
    "exceptions",
    "clock",
    "latency",
    "rate",
    "graph",
    "plot",
    "net",
    "availability",
    "log",
    "logs",
    "crash",
    "crashes",
    "assertions",
    "liveness",
    "ex",
    "panic",
];

/// Beginnings of the names that suites give to their consistency checker.
const CONSISTENCY: [&str; 5] = ["workload", "linear", "indep", "elle", "serializ"];

/// The part of a run's results that is about consistency.
#[derive(Clone, Debug, Default)]
pub(super) struct Results {
    pub(super) verdict: Option<Verdict>,
    /// The names of that part's checkers and of their fields. A count is the sum over the keys.
    pub(super) fields: BTreeMap<String, Option<i64>>,
}

pub(super) fn read(stored: impl Read) -> io::Result<Told> {
    let text = whole(stored)?;
    let mut values = Values::default();
    let root = format::parse_value(&text, Syntax::Edn, &mut values).map_err(io::Error::other)?;
    Ok(Told { results: Some(Results::of(root, &values)), ..Told::default() })
}

impl Results {
    pub(super) fn of(root: Value, values: &Values) -> Results {
        let mut results = Results::default();
        results.add(root, values);
        results
    }

    /// Descends through the results of Jepsen's `independent` and `compose` checkers to those that judged consistency.
    fn add(&mut self, result: Value, values: &Values) {
        let (Some(valid), Some(entries)) = (values.field(result, "valid?"), values.as_map(result)) else { return };
        let is_checker = |entry: &&[Value; 2]| values.field(entry[1], "valid?").is_some();
        let per_key = values.field(result, "results").and_then(|results| values.as_map(results)).unwrap_or_default();
        if per_key.iter().any(|entry| is_checker(&entry)) {
            for &[_, part] in per_key {
                self.add(part, values);
            }
            return;
        }
        let checkers: Vec<_> =
            entries.iter().filter(is_checker).map(|&[name, part]| (values.label(name), part)).collect();
        // Jepsen's `compose` gives only its parts and `:valid?`. Any other map is one checker's own result.
        let composed = checkers.len() + 1 == entries.len() || checkers.iter().any(|(name, _)| is_auxiliary(name));
        if checkers.is_empty() || !composed {
            return self.add_own(valid, entries, values);
        }
        let has_consistency_checker = checkers.iter().any(|(name, _)| is_consistency(name));
        for (name, part) in &checkers {
            if is_consistency(name) || (!has_consistency_checker && !is_auxiliary(name)) {
                self.note(name, None);
                self.add(*part, values);
            }
        }
    }

    /// Adds the result of one checker that is not made of others.
    fn add_own(&mut self, valid: Value, entries: &[[Value; 2]], values: &Values) {
        let own = match valid {
            Value::TRUE => Verdict::Consistent,
            Value::FALSE => Verdict::Violation,
            _ => Verdict::Unknown,
        };
        let severity = |verdict: &Verdict| (*verdict == Verdict::Violation, *verdict);
        self.verdict = self.verdict.into_iter().chain([own]).max_by_key(severity);
        for &[name, value] in entries {
            if let Some(name) = values.as_text(name).filter(|&name| name != "valid?") {
                self.note(name, values.as_int(value));
            }
        }
    }

    fn note(&mut self, name: &str, count: Option<i64>) {
        if let Some(total) = self.fields.get_mut(name) {
            *total = total.zip(count).map(|(total, count)| total.saturating_add(count));
        } else if self.fields.len() < MAX_FIELDS && is_word(name) {
            self.fields.insert(name.into(), count);
        }
    }
}

fn is_auxiliary(name: &str) -> bool {
    name.split('-').any(|word| AUXILIARY.contains(&word))
}

fn is_consistency(name: &str) -> bool {
    !is_auxiliary(name) && name.split('-').any(|word| CONSISTENCY.iter().any(|start| word.starts_with(start)))
}
