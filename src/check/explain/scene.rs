//! A verdict made ready to be shown, whether it comes from an analysis or from a bundle.

use std::borrow::Cow;

use super::Case;
use super::account::Account;
use super::run::{Run, Whereabouts};
use crate::check::faults::Faults;
use crate::check::model::resumed;
use crate::check::outcome::Conclusion;
use crate::check::reduce::Reduction;
use crate::check::words::counted;
use crate::kernel::bundle::{Bundle, BundleError, Part, malformed};
use crate::kernel::etcd::INCOMPLETE;
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Proof, Verdict};

/// A minimal counterexample with more operations than this gets a note that says why it is so long.
const FEW_OPERATIONS: usize = 12;

/// What the text and the page draw.
pub struct Scene<'a> {
    pub(crate) source: &'a str,
    pub(crate) history: Cow<'a, History>,
    pub(crate) whereabouts: Whereabouts,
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
            whereabouts: Whereabouts::new(case.history, Run::default()),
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
                scene.violation = Some(Violation::of_reduction(case.history, reduction));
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
        let run = if bundle.has(Part::Run) { bundle.json(Part::Run)? } else { Run::default() };
        Ok(Scene {
            source: &bundle.manifest().source,
            whereabouts: Whereabouts::new(&history, run),
            history: Cow::Owned(history),
            level: Some(bundle.manifest().options.level),
            verdict: bundle.manifest().verdict,
            message: None,
            violation,
            witness,
        })
    }

    /// A counterexample alone, with nothing known of its source or run.
    pub(crate) fn of_reduction(history: &'a History, reduction: &'a Reduction) -> Scene<'a> {
        Scene {
            source: "",
            history: Cow::Borrowed(history),
            whereabouts: Whereabouts::new(history, Run::default()),
            level: reduction.counterexample.header.level,
            verdict: Verdict::Violation,
            message: None,
            violation: Some(Violation::of_reduction(history, reduction)),
            witness: Vec::new(),
        }
    }

    /// The same scene, with what is known of its run.
    pub fn in_run(mut self, run: &Run) -> Scene<'a> {
        self.whereabouts.run = run.clone();
        self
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

    /// The faults that were in force during the violation, under the words that introduce each list.
    pub(crate) fn fault_lists(&self) -> Vec<(&'static str, Vec<String>)> {
        let Some(Violation { account, .. }) = &self.violation else { return Vec::new() };
        let faults = Faults::of(&self.history);
        let mut lists = match account.culprit {
            Some(culprit) => {
                let blamed = self.history.op(account.originals[culprit as usize]);
                let at_the_time = faults.during([blamed].into_iter());
                let mut others = account.active_faults.clone();
                others.retain(|fault| !at_the_time.contains(fault));
                vec![
                    ("Faults active at the time", at_the_time),
                    ("Faults active only during the other operations", others),
                ]
            }
            None => vec![("Faults active during any of these operations", account.active_faults.clone())],
        };
        lists.retain(|(_, faults)| !faults.is_empty());
        lists
    }

    /// The legal order of a consistent history, or else that of the operations up to shortly before the violation.
    pub(crate) fn order(&self) -> &[OpId] {
        self.violation.as_ref().map_or(&self.witness, |violation| &violation.account.legal_prefix)
    }
}

impl<'a> Violation<'a> {
    fn of_reduction(history: &History, reduction: &'a Reduction) -> Violation<'a> {
        let counterexample = Cow::Borrowed(&reduction.counterexample);
        Violation { account: Account::of_reduction(history, reduction), counterexample }
    }

    /// `3 of 2,000 operations, on key 4`.
    pub fn caption(&self, whole: &History) -> String {
        let part = &*self.counterexample;
        let size = counted(whole.ops.len() as u64, if whole.steps.is_empty() { "operation" } else { "transaction" });
        let mut caption = format!("{} of {size}{}", part.ops.len(), size_note(part.ops.len(), self.account.minimal));
        if let Some(key) = sole_key(part) {
            caption += &format!(", on key {}", part.values.brief(key));
        }
        match part.header.initial {
            Some(start) if part.values.as_text(start) == Some(INCOMPLETE) => {
                format!("{caption}, whatever the other operations did")
            }
            Some(start) if resumed::lists_operations(start, &part.values) => {
                format!("{caption}, from the state that earlier operations left")
            }
            Some(start) if !start.is_nil() && part.steps.is_empty() => {
                let shown = part.values.brief(start);
                if is_start_of(whole, part, start) {
                    format!("{caption}, in a history that starts from {shown}")
                } else {
                    format!("{caption}, with {shown} as the state that earlier operations left")
                }
            }
            _ => caption,
        }
    }
}

/// What follows the size of a counterexample, if that needs explaining. `minimal` says that no operation could be
/// dropped, which is not to say that they are few.
pub(crate) fn size_note(operations: usize, minimal: bool) -> &'static str {
    match minimal {
        false => " (shrinking ran out of budget, so fewer may do)",
        true if operations > FEW_OPERATIONS => " (shrinking found none that it can safely drop)",
        true => "",
    }
}

/// Whether `start`, a value of `part`, is the initial value of `whole`, or that of some of its keys.
fn is_start_of(whole: &History, part: &History, start: Value) -> bool {
    let spelled = |history: &History, value: Value| -> Vec<String> {
        let edn = |value| history.values.edn(value);
        match history.values.as_map(value) {
            Some(entries) => entries.iter().map(|&[key, state]| format!("{} {}", edn(key), edn(state))).collect(),
            None => vec![edn(value).to_string()],
        }
    };
    let Some(own) = whole.header.initial else { return false };
    let own: foldhash::HashSet<String> = spelled(whole, own).into_iter().collect();
    spelled(part, start).iter().all(|entry| own.contains(entry))
}

/// The key that all of a history's operations have.
pub(crate) fn sole_key(history: &History) -> Option<Value> {
    let key = history.ops.first()?.key.present()?;
    history.ops.iter().all(|op| op.key == key).then_some(key)
}
