//! Counts, shares and chances as a reader is shown them.

use crate::batch::compare::Tally;
use crate::check::words::{counted, thousands};

/// The violations among some runs: `3 of 20 (+2 unknowns)`.
pub(super) fn violations_among(tally: &Tally) -> String {
    if tally.total() == 0 {
        return "not run".into();
    }
    let rate = tally.rate();
    let decided = format!("{} of {}", thousands(rate.violations), thousands(rate.runs));
    let others: Vec<String> =
        tally.apart().map(|(outcome, count)| counted(count, &outcome.name().replace('-', " "))).collect();
    if others.is_empty() { decided } else { format!("{decided} (+{})", others.join(", ")) }
}

/// A share that is not 0 or 1 never looks as if it were.
pub(super) fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        100.0 => "100%".into(),
        ..0.001 => "under 0.001%".into(),
        small @ ..0.1 => format!("{small:.3}%"),
        99.9.. => "over 99.9%".into(),
        usual => format!("{usual:.1}%").replace(".0%", "%"),
    }
}

/// `p = 0.200`, or `p < 0.0001`.
pub(super) fn p_value(chance: f64) -> String {
    match chance {
        ..0.0001 => "p < 0.0001".into(),
        ..0.01 => format!("p = {chance:.4}"),
        _ => format!("p = {chance:.3}"),
    }
}

/// `a, b and 3 more`, with at most `most` of them named.
pub(super) fn first_few(names: &[impl AsRef<str>], most: usize, separator: &str) -> String {
    let named: Vec<&str> = names.iter().take(most).map(AsRef::as_ref).collect();
    match names.len() - named.len() {
        0 => named.join(separator),
        more => format!("{} and {} more", named.join(separator), thousands(more as u64)),
    }
}
