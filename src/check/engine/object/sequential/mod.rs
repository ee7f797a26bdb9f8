//! Sequential consistency: one legal order of all objects together that keeps each process's order.
//!
//! What needs no search comes first. Then a beam looks for a witness and an exhaustive search for either answer, in
//! turns that grow.

mod beam;
mod exhaustive;
mod fates;
mod screen;
mod walk;

use super::sessions::Sessions;
use super::{Decision, counter, explain, parts, versions};
use crate::check::model::HintedHistory;
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{Level, OpId};
use crate::kernel::verdict::{Conclusion, ObjectProof, Proof, Undecided};
use beam::Beam;
use walk::Walk;

pub(super) fn check(bound: &HintedHistory, budget: &Budget) -> Result<Conclusion, Undecided> {
    let all = parts::all(bound);
    let sessions = Sessions::new(bound, &all)?;
    if let Some(finding) = counter::fell_in_session(bound, &sessions.all) {
        return Ok(Conclusion::Violation(vec![finding]));
    }
    Ok(match decide(bound, &sessions, &all, budget)? {
        Decision::Order(order) => Conclusion::Consistent(Some(Proof::Object(ObjectProof::Order(order)))),
        Decision::Refuted(refutation) => {
            Conclusion::Violation(vec![explain::refutation(bound, Level::Sequential, &all, &refutation)])
        }
    })
}

fn decide(bound: &HintedHistory, sessions: &Sessions, all: &[OpId], budget: &Budget) -> Result<Decision, Undecided> {
    if let Some(decision) = screen::decide(bound, all) {
        return Ok(decision);
    } else if let Some(decision) = versions::decide(bound, Level::Sequential, all, budget)? {
        return Ok(decision);
    }
    let (objects, mut is_too_large) = (parts::by_object(bound), false);
    let everything = || Walk::new(bound, &sessions.all, objects.iter());
    let mut unsettled: Vec<_> = objects.iter().filter(|_| objects.labels.len() > 1).collect();
    let (mut effort, mut beam): (u64, _) = (64, None);
    loop {
        let states = |ops: &[OpId]| effort.saturating_mul(ops.len() as u64 + 100);
        // The order of all objects gives one of each, so an object that has none by itself is a violation.
        for object in std::mem::take(&mut unsettled) {
            let alone = Sessions::new(bound, object.1)?;
            let search = |side: &Budget| exhaustive::search(Walk::new(bound, &alone.all, [object].into_iter()), side);
            match budget.attempt(states(object.1) / 16, search) {
                Ok(Some(refuted @ Decision::Refuted(_))) => return Ok(refuted),
                Ok(None) => unsettled.push(object),
                Ok(Some(Decision::Order(_))) | Err(Exhausted::Memory) => {}
                Err(exhausted) => return Err(exhausted.into()),
            }
        }
        let allowed = if is_too_large { 0 } else { states(all) / 4 };
        match budget.attempt(allowed, |side| exhaustive::search(everything(), side)) {
            Ok(Some(decision)) => return Ok(decision),
            Ok(None) => {}
            Err(Exhausted::Memory) => is_too_large = true,
            Err(exhausted) => return Err(exhausted.into()),
        }
        let beam = beam.get_or_insert_with(|| Beam::new(everything()));
        match budget.attempt(states(all), |side| beam.search(side))? {
            Some(Some(order)) => return Ok(Decision::Order(order)),
            Some(None) if is_too_large => return Err(Exhausted::Memory.into()),
            _ => {}
        }
        effort = effort.saturating_mul(4);
    }
}
