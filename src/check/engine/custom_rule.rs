//! Decides a rule of the user's own, by running it.

use crate::check::outcome::{Conclusion, Finding};
use crate::kernel::history::History;
use crate::kernel::rules::RuleProof;
use crate::kernel::rules::custom::{CustomRule, NoRuling, Ruling, Violation};
use crate::kernel::verdict::{Anomaly, Malformed, Proof, Reason, Undecided};

pub(crate) fn check(history: &History, rule: &dyn CustomRule) -> Conclusion {
    match rule.judge(history) {
        Err(NoRuling::Mistake(mistake)) => Conclusion::Error(Malformed::new(1, mistake.0)),
        Err(NoRuling::Exhausted(exhausted)) => Conclusion::Unknown(exhausted.into()),
        Ok(Ruling { violations, .. }) if !violations.is_empty() => {
            Conclusion::Violation(violations.into_iter().map(|violation| finding(history, violation)).collect())
        }
        Ok(Ruling { doubt: Some(doubt), .. }) => Conclusion::Unknown(Undecided::new(Reason::UndecidedByRule, doubt)),
        Ok(_) => Conclusion::Consistent(Some(Proof::Rule(RuleProof::Pass))),
    }
}

/// Fails if the rule has a doubt about the history. A violation hides that from [`check`].
pub(crate) fn judges_all(history: &History, rule: &dyn CustomRule) -> Result<(), Undecided> {
    match rule.judge(history) {
        Ok(ruling) => ruling.doubt.map_or(Ok(()), |doubt| Err(Undecided::new(Reason::UndecidedByRule, doubt))),
        Err(NoRuling::Mistake(mistake)) => Err(Undecided::new(Reason::InternalError, mistake.0)),
        Err(NoRuling::Exhausted(exhausted)) => Err(exhausted.into()),
    }
}

fn finding(history: &History, Violation { cited, message, count }: Violation) -> Finding {
    let culprit = history.op(*cited.ops.last().expect("a violation cites an operation"));
    let function = culprit.f.present().map_or("txn".into(), |f| history.values.brief_label(f));
    let model = history.header.model.as_deref().unwrap_or_default();
    let mut explanation = message;
    if count > 1 {
        let stop = if explanation.ends_with(['.', '!', '?']) { "" } else { "." };
        explanation += &format!("{stop} The history has {count} of these.");
    }
    Finding {
        anomaly: Anomaly::BrokenRule,
        key: culprit.key.present().filter(|&key| cited.ops.iter().all(|&id| history.op(id).key == key)),
        ops: cited.ops.clone(),
        explanation,
        signature: format!("{}: {model} {function}", cited.anomaly),
        proof: Some(Proof::Rule(RuleProof::Violation(cited))),
    }
}
