//! Linearizability of one object: which strategy runs when, and for how long.

use super::plain::Floor;
use super::{
    Decision, EFFORT_GROWTH, Object, clash, copies, counter, distinct, elements, general, precedence, repeated,
    staircase, versions,
};
use crate::check::model::Shape;
use crate::kernel::budget::{Budget, Exhausted, Meter};
use crate::kernel::history::Level;

/// The states for each operation that a specialist gets at its first turn, which is enough for nearly all histories.
const FIRST_EFFORT: u64 = 100;
/// Most counters are easy, and the general beam gets through them sooner than their sums can be set up. It gets this many
/// states for each operation to do so.
const GLANCE_EFFORT: u64 = 12;
/// A specialist's turn is this many times as long as that of the general search.
const SPECIALIST_SHARE: u64 = 4;
/// The plain search gets as many states as a specialist would for a history of at most this many operations.
const FLOOR_OPERATIONS: usize = 200;

/// A search that is exact for some shapes of history, and gives `None` for the others.
type Specialist = fn(Object, &mut Meter) -> Result<Option<Decision>, Exhausted>;

const FOR_CONTAINERS: &[Specialist] = &[
    |object, meter| precedence::decide(object.hinted, Level::Linearizable, object.ops, meter),
    repeated::decide,
    |object, _| Ok(copies::first_imbalance(object.hinted, object.ops).map(Decision::shown_by)),
];
const FOR_COUNTERS: &[Specialist] = &[staircase::decide];

pub(super) fn decide(object: Object, budget: &Budget) -> Result<Decision, Exhausted> {
    if let Some(decision) = cheaply(object, budget)? {
        return Ok(decision);
    }
    let mut floor = Floor::new(object);
    let specialists = match object.hinted.shape {
        shape if shape.is_container() => FOR_CONTAINERS,
        _ if object.hinted.counts => FOR_COUNTERS,
        _ => &[],
    };
    match in_turns(object, specialists.to_vec(), &mut floor, budget)? {
        Some(decision) => Ok(decision),
        None => general::decide(object, &mut floor, budget),
    }
}

/// The strategies whose cost is close to linear.
fn cheaply(object: Object, budget: &Budget) -> Result<Option<Decision>, Exhausted> {
    let Object { hinted, key, ops } = object;
    if let Some(&culprit) = ops.iter().find(|&&op| hinted.is_impossible(op)) {
        return Ok(Some(Decision::refuted(culprit, [])));
    }
    if let Some(decision) = distinct::decide(hinted, key, ops, &mut budget.meter())? {
        return Ok(Some(decision));
    }
    Ok(match hinted.shape {
        Shape::Registers => versions::decide(hinted, Level::Linearizable, ops, budget)?,
        shape if shape.is_container() => elements::refute(hinted, ops),
        _ if hinted.counts => {
            let glanced =
                budget.attempt(super::allowance(GLANCE_EFFORT, ops.len()), |side| general::glance(object, side))?;
            let counted = || counter::refute(hinted, key, ops).map(|claim| Decision::refuted(claim.culprit(), []));
            glanced.flatten().or_else(counted)
        }
        _ => clash::find(hinted, Level::Linearizable, ops).map(Decision::shown_by),
    })
}

/// Gives turns to the specialists, the plain search and the general search, for as long as any specialist applies.
fn in_turns(
    object: Object,
    mut specialists: Vec<Specialist>,
    floor: &mut Floor,
    budget: &Budget,
) -> Result<Option<Decision>, Exhausted> {
    let (mut effort, mut general_fits) = (FIRST_EFFORT, true);
    loop {
        let states = super::allowance(effort, object.ops.len());
        for specialist in std::mem::take(&mut specialists) {
            match budget.attempt(states, |side| specialist(object, &mut side.meter())) {
                Ok(Some(Some(decision))) => return Ok(Some(decision)),
                Ok(None) => specialists.push(specialist),
                Ok(Some(None)) | Err(Exhausted::Memory) => {}
                Err(exhausted) => return Err(exhausted),
            }
        }
        if specialists.is_empty() {
            return Ok(None);
        }
        let floor_states = super::allowance(effort, object.ops.len().min(FLOOR_OPERATIONS));
        if let Some(decision) = floor.raise_to(floor_states, budget)? {
            return Ok(Some(decision));
        }
        if general_fits {
            match budget.attempt(states / SPECIALIST_SHARE, |side| general::decide(object, floor, side)) {
                Ok(None) => {}
                Err(Exhausted::Memory) => general_fits = false,
                decided => return decided,
            }
        }
        effort = effort.saturating_mul(EFFORT_GROWTH);
    }
}
