//! Checks the proofs that need no order of operations.
//!
//! A pass at a level that has a [`Rule`] is checked by running the rule. A [`Claim`] names a few operations that are a
//! violation, and is checked by the rule or by counting.

use std::collections::BTreeSet;

use super::steps::{narrow, select};
use super::{Subject, counting, numbered, require};
use crate::kernel::history::{Groups, History, Level, Op, OpId};
use crate::kernel::model::initial_for;
use crate::kernel::objects::Claim;
use crate::kernel::rules::{Breaches, Grounds, Key, Rule, function};
use crate::kernel::verdict::Rejected;

/// The rule of the subject's level, if it has one. It is an error if the history has operations that the rule does not
/// know.
fn rule_of(subject: Subject) -> Result<Option<&'static Rule>, Rejected> {
    let Some(rule) = subject.entry.rule(subject.level) else { return Ok(None) };
    let fits = match rule.admits {
        Some(_) => rule.first_foreign(subject.history).is_none(),
        None => subject.entry.parse(subject.history).is_ok(),
    };
    require(fits, format!("the operations do not fit the model {}", subject.entry.name))?;
    Ok(Some(rule))
}

/// Succeeds if the level's rule can judge every key, and finds nothing wrong with any.
pub(super) fn check_pass(subject: Subject) -> Result<(), Rejected> {
    let history = subject.history;
    let rule =
        rule_of(subject)?.ok_or_else(|| Rejected::Invalid(format!("no scan decides the level {}", subject.level)))?;
    let (initial, budget) = (initial_for(history, subject.entry.is_map()), &subject.budget.side(u64::MAX));
    for (label, ops) in Groups::new(history, |op| (history.op(op).key, true)).iter() {
        let mut breaches = Breaches::first_of_each_signature(history);
        let scanned = (rule.scan)(&Key { history, ops, initial: initial(label), budget }, &mut breaches);
        if let Some(breach) = breaches.into_found().pop() {
            return Err(Rejected::Invalid(breach.account));
        }
        scanned.map_err(|undecided| Rejected::Invalid(undecided.cause))?;
    }
    Ok(())
}

/// Checks `claim`, and returns what else a counterexample must keep in order to show it.
pub(super) fn check(subject: Subject, claim: &Claim) -> Result<Grounds, Rejected> {
    let history = subject.history;
    let culprit = numbered(history, claim.culprit())?;
    let ops: Vec<OpId> = history.numbered().filter(|(_, op)| op.key == culprit.key).map(|(id, _)| id).collect();
    let initial = initial_for(history, subject.entry.is_map())(culprit.key);
    let key = Key { history, ops: &ops, initial, budget: &subject.budget.side(u64::MAX) };
    let grounds = if let Some(rule) = rule_of(subject)? {
        let mut breaches = Breaches::seeking(claim);
        // What the scan could not judge does not undo a breach that it found.
        let _ = (rule.scan)(&key, &mut breaches);
        breaches.into_found().pop().map(|breach| breach.grounds)
    } else {
        for id in claim.ops() {
            let op = numbered(history, id)?;
            require(op.key == culprit.key && op.is_ok(), "a claim must name ok operations on one key")?;
        }
        counting::check(subject, &key, claim)
    };
    grounds.ok_or_else(|| Rejected::Invalid(format!("what is claimed of line {} is not so", culprit.line())))
}

/// The part of the history that shows `claim`. The claim is checked on the whole history first, so this step is sound
/// whatever it keeps.
pub(super) fn isolate(subject: Subject, claim: &Claim) -> Result<History, Rejected> {
    let (history, grounds) = (subject.history, check(subject, claim)?);
    let kept: BTreeSet<OpId> = claim.ops().into_iter().chain(grounds.ops).collect();
    // Mark the blamed read as final. Among so few operations, it might no longer be recognised as one.
    let is_final = |id| {
        let is_blamed = id == claim.culprit() || matches!(claim, Claim::Diverged(first, _) if *first == id);
        subject.level == Level::Eventual && is_blamed && !matches!(claim, Claim::Shows(..))
    };
    let ops = kept.into_iter().map(|id| Op { is_final: is_final(id), ..*history.op(id) });
    let mut part = select(subject, ops, grounds.start)?;
    if let Some(elements) = grounds.elements {
        let lists = |op: &&Op| matches!(function(&part, op), "read" | "drain" | "strong-read");
        let listings: BTreeSet<u32> = part.ops.iter().filter(lists).map(|op| op.call).collect();
        narrow(&mut part, history, &elements.into_iter().collect(), |op| listings.contains(&op.call));
    }
    if let Some(trim) = grounds.trim {
        trim(history, &mut part);
    }
    Ok(part)
}
