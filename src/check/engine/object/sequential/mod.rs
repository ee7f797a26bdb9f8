//! Sequential consistency: one legal order of all objects together that keeps each process's order.
//!
//! What needs no search comes first. Then a beam looks for a witness and an exhaustive search for either answer, in
//! turns that grow.

mod beam;
mod exhaustive;
mod foresight;
mod ranked;
mod screen;
mod walk;

use super::sessions::Sessions;
use super::{Decision, EFFORT_GROWTH, clash, counter, explain, parts, precedence, versions};
use crate::check::model::HintedHistory;
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{Level, OpId};
use crate::kernel::verdict::{Conclusion, ObjectProof, Proof, Undecided};
use beam::Beam;
use walk::Walk;

/// The states for each operation that the beam and the search for a container's order get at their first turns.
const FIRST_EFFORT: u64 = 64;
/// The beam's turn is this many times as long as that of the exhaustive search of everything, and of one object.
const WHOLE_SHARE: u64 = 4;
const OBJECT_SHARE: u64 = 16;
/// However short a history is, it gets the states of this many more operations.
const OPERATIONS_GRANTED: u64 = 100;
/// Mending a container's order is far likelier to succeed than the others, so its turns are this many times as long.
const MENDING_SHARE: u64 = 8;

pub(super) fn check(hinted: &HintedHistory, budget: &Budget) -> Result<Conclusion, Undecided> {
    let all = parts::all(hinted);
    let sessions = Sessions::new(hinted, &all)?;
    let counted = counter::fell_in_session(hinted, &sessions.all);
    if let Some(finding) = counted.or_else(|| clash::find(hinted, Level::Sequential, &all)) {
        return Ok(Conclusion::Violation(vec![finding]));
    }
    Ok(match decide(hinted, &sessions, &all, budget)? {
        Decision::Order(order) => Conclusion::Consistent(Some(Proof::Object(ObjectProof::Order(order)))),
        Decision::Refuted(refutation) => {
            Conclusion::Violation(vec![explain::refutation(hinted, Level::Sequential, &all, &refutation)])
        }
    })
}

/// Each key alone can refute, and the only key can also give a witness.
fn ranked_registers(hinted: &HintedHistory, all: &[OpId], budget: &Budget) -> Result<Option<Decision>, Undecided> {
    if !all.iter().any(|&op| hinted.class(op).is_some_and(|class| hinted.is_ranked(class))) {
        return Ok(None);
    }
    let keys = parts::by_key(hinted);
    for (key, ops) in keys.iter() {
        match ranked::decide(hinted, key, &Sessions::new(hinted, ops)?.all, &mut budget.meter())? {
            Some(Decision::Order(_)) if keys.labels.len() > 1 => {}
            None => {}
            decided => return Ok(decided),
        }
    }
    Ok(None)
}

fn decide(hinted: &HintedHistory, sessions: &Sessions, all: &[OpId], budget: &Budget) -> Result<Decision, Undecided> {
    if let Some(decision) = screen::decide(hinted, all) {
        return Ok(decision);
    } else if let Some(decision) = versions::decide(hinted, Level::Sequential, all, budget)? {
        return Ok(decision);
    } else if let Some(decision) = ranked_registers(hinted, all, budget)? {
        return Ok(decision);
    }
    let (objects, mut is_too_large) = (parts::by_object(hinted), false);
    let everything = || Walk::new(hinted, &sessions.all, objects.iter());
    let mut unsettled: Vec<_> = objects.iter().filter(|_| objects.labels.len() > 1).collect();
    let (mut effort, mut beam): (u64, _) = (FIRST_EFFORT, None);
    let mut may_be_mended = hinted.shape.is_container();
    loop {
        let states = |ops: &[OpId]| effort.saturating_mul(ops.len() as u64 + OPERATIONS_GRANTED);
        if may_be_mended {
            let mend = |side: &Budget| precedence::decide(hinted, Level::Sequential, all, &mut side.meter());
            match budget.attempt(states(all).saturating_mul(MENDING_SHARE), mend) {
                Ok(Some(Some(decision))) => return Ok(decision),
                Ok(None) => {}
                Ok(Some(None)) | Err(Exhausted::Memory) => may_be_mended = false,
                Err(exhausted) => return Err(exhausted.into()),
            }
        }
        // The order of all objects gives one of each, so an object that has none by itself is a violation.
        for object in std::mem::take(&mut unsettled) {
            let alone = Sessions::new(hinted, object.1)?;
            let search = |side: &Budget| exhaustive::search(Walk::new(hinted, &alone.all, [object].into_iter()), side);
            match budget.attempt(states(object.1) / OBJECT_SHARE, search) {
                Ok(Some(refuted @ Decision::Refuted(_))) => return Ok(refuted),
                Ok(None) => unsettled.push(object),
                Ok(Some(Decision::Order(_))) | Err(Exhausted::Memory) => {}
                Err(exhausted) => return Err(exhausted.into()),
            }
        }
        let allowed = if is_too_large { 0 } else { states(all) / WHOLE_SHARE };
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
        effort = effort.saturating_mul(EFFORT_GROWTH);
    }
}
