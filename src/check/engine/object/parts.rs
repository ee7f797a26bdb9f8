//! Splits a history into parts that can be decided apart, decides them in parallel, and merges their orders.

use std::time::Instant;

use rayon::prelude::*;

use super::Decision;
use crate::check::engine::graph;
use crate::check::engine::schedule::{self, Decided, Turn};
use crate::check::model::{HintedHistory, Shape};
use crate::check::threads::WORTH_THREADS;
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{Groups, History, OpId};
use crate::kernel::value::Value;

/// The operations that a model has something to say about, by key.
pub(super) fn by_key(hinted: &HintedHistory) -> Groups<Value> {
    Groups::new(hinted.history, |op| (hinted.history.op(op).key, matters(hinted, op)))
}

/// The same of all keys together.
pub(super) fn all(hinted: &HintedHistory) -> Vec<OpId> {
    hinted.history.numbered().map(|(op, _)| op).filter(|&op| matters(hinted, op)).collect()
}

fn matters(hinted: &HintedHistory, op: OpId) -> bool {
    hinted.class(op).is_some() || hinted.is_impossible(op)
}

/// By key and, in a set that is never read whole, by element. Linearizability is local, so this is sound.
pub(super) fn by_object(hinted: &HintedHistory) -> Groups<(Value, Value)> {
    let history = hinted.history;
    let splits = hinted.shape == Shape::Set
        && history.numbered().all(|(op, _)| hinted.class(op).is_none() || hinted.element(op).is_some());
    let element = |op| if splits { hinted.element(op).unwrap_or(Value::ABSENT) } else { Value::ABSENT };
    Groups::new(history, |op| ((history.op(op).key, element(op)), matters(hinted, op)))
}

/// A part's result, and the milliseconds that it took.
pub(super) type PartResult = (Turn<Decided<Decision>>, f64);

/// The states for each operation of a part at the first pass, and at the second once another part is refuted.
const FIRST_EFFORT: u64 = 200;
const EFFORT_AFTER_REFUTATION: u64 = 2000;

/// Decides each part. The results do not depend on the number of threads.
pub(super) fn decide_each(
    parts: &Groups<(Value, Value)>,
    budget: &Budget,
    decide: impl Fn(Value, &[OpId], &Budget) -> Turn<Decided<Decision>> + Sync,
) -> Vec<PartResult> {
    let timed = |part: usize, budget: &Budget| {
        let started = Instant::now();
        let decision = budget.check_time().and_then(|()| decide(parts.labels[part].0, parts.ops(part), budget));
        (decision, started.elapsed().as_secs_f64() * 1e3)
    };
    let count = parts.labels.len();
    // Threads would race for a shared number of states.
    if count == 1 || budget.limits().max_states.is_some() {
        return (0..count).map(|part| timed(part, budget)).collect();
    }
    let limited = |part: usize, effort: u64| {
        let side = budget.side(schedule::first_turn(effort, parts.ops(part).len()));
        let result = timed(part, &side);
        budget.count(side.states());
        result
    };
    // A first pass with few states keeps one hard part from using up the time of the easy ones.
    let mut results: Vec<PartResult> = if parts.operations() < WORTH_THREADS {
        (0..count).map(|part| limited(part, FIRST_EFFORT)).collect()
    } else {
        (0..count).into_par_iter().map(|part| limited(part, FIRST_EFFORT)).collect()
    };
    if results.iter().any(|result| result.0.is_err()) {
        let refuted =
            results.iter().any(|result| matches!(result.0, Ok(Some(Decided { answer: Decision::Refuted(_), .. }))));
        let again = |part, result: &mut PartResult| {
            let (decision, ms) = if refuted { limited(part, EFFORT_AFTER_REFUTATION) } else { timed(part, budget) };
            *result = (decision, result.1 + ms);
        };
        results
            .par_iter_mut()
            .enumerate()
            .filter(|(_, result)| result.0.is_err())
            .for_each(|(part, result)| again(part, result));
        // A part that ran out of memory beside others may fit alone.
        results
            .iter_mut()
            .enumerate()
            .filter(|(_, result)| matches!(result.0, Err(Exhausted::Memory)))
            .for_each(|(part, result)| again(part, result));
    }
    results
}

/// One order that keeps real time, from such an order for each part.
///
/// An operation can take effect at the latest call among itself and those before it in its part.
pub(super) fn merge(history: &History, mut orders: Vec<Vec<OpId>>) -> Vec<OpId> {
    orders.retain(|order| !order.is_empty());
    if orders.len() == 1 {
        return orders.swap_remove(0);
    }
    let by_moment = graph::Groups::build(history.ops.len(), |merged| {
        for order in &orders {
            let mut latest = 0;
            for &op in order {
                latest = latest.max(op);
                merged.add(latest, op);
            }
        }
    });
    by_moment.into_items()
}
