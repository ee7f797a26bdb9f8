//! Checks what is claimed of a rule of the user's own, by running the rule again.

use super::custom::{NoRuling, Ruling};
use super::{Cited, RuleDerivation, RuleProof};
use crate::kernel::history::{History, Level};
use crate::kernel::model::Entry;
use crate::kernel::verdict::{Rejected, Verdict};

/// The verdict that `proof` establishes.
pub(crate) fn check(history: &History, entry: &Entry, level: Level, proof: &RuleProof) -> Result<Verdict, Rejected> {
    let ruling = judge(history, entry, level)?;
    match proof {
        RuleProof::Violation(cited) => require_reported(&ruling, cited).map(|()| Verdict::Violation),
        RuleProof::Pass => match ruling.violations.into_iter().next().map(|first| first.message).or(ruling.doubt) {
            Some(objection) => Err(Rejected::Invalid(format!("the rule says: {objection}"))),
            None => Ok(Verdict::Consistent),
        },
    }
}

/// The operations that a derivation keeps.
///
/// A rule may well fail a part of a history that it passes whole, so the violation is first found in the whole.
pub(crate) fn derive(
    history: &History,
    entry: &Entry,
    level: Level,
    derivation: &RuleDerivation,
) -> Result<History, Rejected> {
    require_reported(&judge(history, entry, level)?, &derivation.violation)?;
    let kept = &derivation.kept;
    let exist = kept.last().is_none_or(|&last| (last as usize) < history.ops.len());
    if !exist || !kept.is_sorted_by(|first, second| first < second) {
        return Err(Rejected::Invalid("the kept operations must exist and be in ascending order".into()));
    }
    Ok(history.select(kept.iter().map(|&id| *history.op(id))))
}

fn judge(history: &History, entry: &Entry, level: Level) -> Result<Ruling, Rejected> {
    let rule = entry.custom_rule().filter(|_| entry.levels.contains(&level));
    let rule = rule.ok_or_else(|| Rejected::Invalid(format!("{} has no level {level}", entry.name)))?;
    rule.judge(history).map_err(|failure| match failure {
        NoRuling::Mistake(mistake) => Rejected::Invalid(format!("the rule failed: {mistake}")),
        NoRuling::Exhausted(exhausted) => exhausted.into(),
    })
}

fn require_reported(ruling: &Ruling, cited: &Cited) -> Result<(), Rejected> {
    if ruling.violations.iter().any(|violation| violation.cited == *cited) {
        return Ok(());
    }
    Err(Rejected::Invalid(format!("the rule does not report {} of those operations", cited.anomaly)))
}
