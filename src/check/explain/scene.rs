//! A verdict made ready to be shown, whether it comes from an analysis or from a bundle.

use std::borrow::Cow;

use super::Case;
use super::account::Account;
use crate::check::words::counted;
use crate::kernel::bundle::{Bundle, BundleError, Part, malformed};
use crate::kernel::history::{History, Level, Op, OpId, Status};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Conclusion, Proof, Verdict};

/// What the text and the page draw.
pub struct Scene<'a> {
    pub(crate) source: &'a str,
    pub(crate) history: Cow<'a, History>,
    pub(crate) level: Option<Level>,
    pub(crate) verdict: Verdict,
    /// Why there is no decision.
    pub(crate) message: Option<String>,
    pub(crate) violation: Option<Violation<'a>>,
    /// The legal order of a consistent history, if its proof gives one.
    pub(crate) witness: Vec<OpId>,
}

pub(crate) struct Violation<'a> {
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
                scene.message = Some(format!("{}: {undecided}", undecided.reason));
            }
            (Conclusion::Error(malformed), _) => scene.message = Some(malformed.to_string()),
        }
        scene
    }

    /// A bundle's claim, ready to be drawn. Its proof is not checked.
    pub fn of_bundle(bundle: &'a Bundle) -> Result<Scene<'a>, BundleError> {
        let history = bundle.operations()?;
        let (mut violation, mut witness) = (None, Vec::new());
        if bundle.manifest().verdict == Verdict::Violation {
            let account: Account = bundle.json(Part::Finding)?;
            let reduced = bundle.has(Part::Counterexample).then(|| bundle.history(Part::Counterexample));
            let counterexample = reduced.transpose()?.unwrap_or_default();
            if !account.fits(&history, &counterexample) {
                return Err(malformed(Part::Finding, "it names operations that do not exist"));
            }
            violation = Some(Violation { account, counterexample: Cow::Owned(counterexample) });
        } else if bundle.has(Part::Proof) {
            witness = bundle.json::<Proof>(Part::Proof)?.order().unwrap_or_default();
        }
        Ok(Scene {
            source: &bundle.manifest().source,
            history: Cow::Owned(history),
            level: Some(bundle.manifest().options.level),
            verdict: bundle.manifest().verdict,
            message: None,
            violation,
            witness,
        })
    }

    /// The verdict that is shown.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// What was checked, as what: `history.edn as register, linearizable`.
    pub(crate) fn subject(&self) -> String {
        match (&self.history.header.model, self.level) {
            (Some(model), Some(level)) => format!("{} as {model}, {level}", self.source),
            _ => self.source.to_owned(),
        }
    }

    /// The witness, or else the longest legal prefix.
    pub(crate) fn order(&self) -> &[OpId] {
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
pub(crate) fn sole_key(history: &History) -> Option<Value> {
    let key = history.ops.first()?.key.present()?;
    history.ops.iter().all(|op| op.key == key).then_some(key)
}
