//! Decides a level that has a [`Rule`], one key at a time.

use crate::check::outcome::{Conclusion, Finding, Judgement, Outcome};
use crate::kernel::budget::Budget;
use crate::kernel::history::{Groups, History, OpId, StepKind};
use crate::kernel::model::{Entry, initial_for, reads_register};
use crate::kernel::objects::ObjectProof;
use crate::kernel::rules::{Breach, Breaches, Key, Rule, function};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Proof, Undecided};

/// The findings are the first of each key, and then one of each other signature that any key has.
pub(crate) fn check(history: &History, entry: &Entry, rule: &Rule, budget: &Budget) -> Outcome {
    if let Some(foreign) = rule.first_foreign(history) {
        return Conclusion::Unknown(Undecided::foreign_function(history, foreign)).into();
    }
    let initial = initial_for(history, entry.is_map());
    let (mut judged, mut further) = (Vec::new(), Vec::new());
    for (label, ops) in Groups::new(history, |op| (history.op(op).key, true)).iter() {
        let mut breaches = Breaches::first_of_each_signature(history);
        let scanned = match budget.check_time() {
            Ok(()) => (rule.scan)(&Key { history, ops, initial: initial(label), budget }, &mut breaches),
            Err(exhausted) => Err(exhausted.into()),
        };
        let mut found = breaches.into_found();
        // A value that makes no sense is often the recording's fault, and must not hide one of the system's.
        found.sort_by_key(|breach| matches!(breach.anomaly, Anomaly::GarbageRead | Anomaly::ImpossibleResult));
        let mut found = found.into_iter();
        let judgement = match (found.next(), scanned) {
            (Some(first), _) => Judgement::Broken(finding(history, first)),
            (None, Ok(())) => Judgement::Holds,
            (None, Err(undecided)) => Judgement::Open(undecided),
        };
        judged.push((label, judgement, None));
        for breach in found {
            let finding = finding(history, breach);
            if further.iter().all(|other: &Finding| other.signature != finding.signature) {
                further.push(finding);
            }
        }
    }
    let pass = Proof::Object(ObjectProof::Scan);
    let mut outcome = Outcome::of_keys(history, judged.into_iter(), Some(pass), |id| only_observes(history, id));
    if let Conclusion::Violation(findings) = &mut outcome.conclusion {
        findings.append(&mut further);
    }
    Outcome { decided_by: Some("rule"), ..outcome }
}

/// Fails if the rule cannot judge all of some key, as when it has no final read. A breach hides that from [`check`].
pub(crate) fn judges_every_key(
    history: &History,
    entry: &Entry,
    rule: &Rule,
    budget: &Budget,
) -> Result<(), Undecided> {
    let initial = initial_for(history, entry.is_map());
    for (label, ops) in Groups::new(history, |op| (history.op(op).key, true)).iter() {
        budget.check_time()?;
        let key = Key { history, ops, initial: initial(label), budget };
        (rule.scan)(&key, &mut Breaches::first_of_each_signature(history))?;
    }
    Ok(())
}

fn finding(history: &History, breach: Breach) -> Finding {
    Finding::claimed(history, breach.anomaly, breach.claim, &breach.account)
}

/// Whether the table of keys counts an operation as a read.
fn only_observes(history: &History, id: OpId) -> bool {
    let op = history.op(id);
    reads_register(op.f)
        || matches!(op.f, Value::PEEK | Value::CONTAINS | Value::POLL)
        || history.steps_of(op).first().is_some_and(|step| step.kind == StepKind::Read)
        || (!op.f.is_known() && function(history, op) == "strong-read")
}
