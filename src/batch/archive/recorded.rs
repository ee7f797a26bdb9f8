//! The verdict that a run's own checker left in `results.edn`.

use std::io::{BufReader, Read};

use super::stream;
use crate::check::format;
use crate::kernel::value::{Syntax, Value, Values};
use crate::kernel::verdict::Verdict;

/// A larger file is left unread, since the driver of a sweep must stay small.
const MAX_SIZE: u64 = 64 << 20;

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

/// The consistency verdict in the possibly compressed `results`, if it has one.
pub(super) fn verdict(results: impl Read) -> Option<Verdict> {
    let mut text = Vec::with_capacity(4 << 10);
    stream::decompress(BufReader::new(results), u64::MAX).ok()?.take(MAX_SIZE).read_to_end(&mut text).ok()?;
    let mut values = Values::default();
    let root = format::parse_value(&text, Syntax::Edn, &mut values).ok()?;
    judge(&values, root)
}

fn judge(values: &Values, result: Value) -> Option<Verdict> {
    let own = match values.field(result, "valid?")? {
        Value::TRUE => Verdict::Consistent,
        Value::FALSE => Verdict::Violation,
        _ => Verdict::Unknown,
    };
    let per_key = values.field(result, "results").and_then(|results| values.as_map(results));
    if let Some(verdict) = per_key.and_then(|keys| gravest(keys.iter().map(|&[_, key]| judge(values, key)))) {
        return Some(verdict);
    }
    let entries = values.as_map(result)?;
    let is_checker = |entry: &&[Value; 2]| values.field(entry[1], "valid?").is_some();
    let checkers: Vec<_> = entries.iter().filter(is_checker).map(|&[name, part]| (values.label(name), part)).collect();
    // Jepsen's `compose` gives only its parts and `:valid?`. Any other map is one checker's own result.
    let composed = checkers.len() + 1 == entries.len() || checkers.iter().any(|(name, _)| is_auxiliary(name));
    if checkers.is_empty() || !composed {
        return Some(own);
    }
    let named = checkers.iter().any(|(name, _)| is_consistency(name));
    let relevant = checkers.iter().filter(|(name, _)| if named { is_consistency(name) } else { !is_auxiliary(name) });
    gravest(relevant.map(|&(_, part)| judge(values, part)))
}

fn is_auxiliary(name: &str) -> bool {
    name.split('-').any(|word| AUXILIARY.contains(&word))
}

fn is_consistency(name: &str) -> bool {
    !is_auxiliary(name) && name.split('-').any(|word| CONSISTENCY.iter().any(|start| word.starts_with(start)))
}

fn gravest(verdicts: impl Iterator<Item = Option<Verdict>>) -> Option<Verdict> {
    verdicts.flatten().max_by_key(|&verdict| (verdict == Verdict::Violation, verdict))
}
