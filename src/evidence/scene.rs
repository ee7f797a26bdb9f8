//! A verdict made ready to be shown, whether it comes from an analysis or from a bundle.

use std::borrow::Cow;

use super::Case;
use super::account::Account;
use crate::history::{History, Level, Op, OpId, Status};
use crate::value::Value;
use crate::verdict::{Conclusion, Proof, Verdict};
use crate::words::counted;

/// What [`Scene::text`] and [`Scene::page`] draw.
pub struct Scene<'a> {
    pub(super) source: &'a str,
    pub(super) history: Cow<'a, History>,
    pub(super) level: Option<Level>,
    pub(super) verdict: Verdict,
    /// Why there is no decision.
    pub(super) message: Option<String>,
    pub(super) violation: Option<Violation<'a>>,
    /// The legal order of a consistent history, if its proof gives one.
    pub(super) witness: Vec<OpId>,
}

pub(super) struct Violation<'a> {
    pub account: Account,
    /// Empty if the violation was not reduced.
    pub counterexample: Cow<'a, History>,
}

impl<'a> Scene<'a> {
    /// The scene of any verdict.
    pub fn of(case: Case<'a>) -> Scene<'a> {
        let conclusion = &case.result.outcome.conclusion;
        let mut scene = Scene {
            source: case.source,
            history: Cow::Borrowed(case.history),
            level: case.result.level,
            verdict: conclusion.verdict(),
            message: None,
            violation: None,
            witness: Vec::new(),
        };
        match (conclusion, case.reduction) {
            (Conclusion::Consistent(proof), _) => {
                scene.witness = proof.as_ref().and_then(Proof::order).unwrap_or_default();
            }
            (Conclusion::Violation(_), Some(reduction)) => {
                let account = Account::of_reduction(case.history, reduction);
                scene.violation = Some(Violation { account, counterexample: Cow::Borrowed(&reduction.counterexample) });
            }
            (Conclusion::Violation(findings), None) => {
                scene.violation = findings.first().map(|finding| Violation {
                    account: Account::of_finding(case.history, finding),
                    counterexample: Cow::default(),
                });
            }
            (Conclusion::Unknown(undecided), _) => {
                scene.message = Some(format!("{}: {}", undecided.reason, undecided.message));
            }
            (Conclusion::Error(malformed), _) => scene.message = Some(malformed.to_string()),
        }
        scene
    }

    /// The verdict that is shown.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// What was checked, as what: `history.edn as register, linearizable`.
    pub(super) fn subject(&self) -> String {
        match (&self.history.header.model, self.level) {
            (Some(model), Some(level)) => format!("{} as {model}, {level}", self.source),
            _ => self.source.to_owned(),
        }
    }

    /// The witness, or else the longest legal prefix.
    pub(super) fn order(&self) -> &[OpId] {
        self.violation.as_ref().map_or(&self.witness, |violation| &violation.account.legal_prefix)
    }
}

impl Violation<'_> {
    /// `3 operations of 2,000 (minimal), starting from 4`.
    pub fn caption(&self, whole: &History) -> String {
        let part = &*self.counterexample;
        let size = counted(whole.ops.len() as u64, if whole.steps.is_empty() { "operation" } else { "transaction" });
        let minimal = if self.account.minimal { "minimal" } else { "not known to be minimal" };
        let mut caption = format!("{} of {size} ({minimal})", part.ops.len());
        if let Some(key) = sole_key(part) {
            caption += &format!(", on key {}", part.values.brief(key));
        }
        if let Some(initial) = part.header.initial.filter(|_| part.steps.is_empty()) {
            caption += &format!(", starting from {}", part.values.brief(initial));
        }
        // Otherwise a reader who looks the operation up would take its result for a mistake.
        let was_reopened = |&(op, &original): &(&Op, &OpId)| op.status == Status::Pending && whole.op(original).is_ok();
        match part.ops.iter().zip(&self.account.originals).filter(was_reopened).count() {
            0 => caption,
            count => format!("{caption}, with {count} that completed left pending"),
        }
    }
}

/// The key that all of a history's operations have.
pub(super) fn sole_key(history: &History) -> Option<Value> {
    let key = history.ops.first()?.key.present()?;
    history.ops.iter().all(|op| op.key == key).then_some(key)
}
