//! Near-linear algorithms for histories whose values are distinct.
//!
//! Each gives `None` where its preconditions fail, and the general search takes over.

mod chains;
mod collection;
mod growing;
mod priority;
mod queue;
mod stack;
mod text;

use super::{Decision, Refutation};
use crate::budget::{Exhausted, Meter};
use crate::history::{History, OpId};
use crate::model::{Bound, Shape};
use crate::value::Value;

pub(super) fn decide(
    bound: &Bound,
    key: Value,
    ops: &[OpId],
    meter: &mut Meter,
) -> Result<Option<Decision>, Exhausted> {
    meter.spend(ops.len() as u64)?;
    Ok(match bound.shape {
        Shape::Opaque => chains::of_assignments(bound, key, ops),
        Shape::Text => text::decide(bound, key, ops, meter)?,
        _ if !bound.starts_empty => None,
        Shape::Set => growing::decide(bound, ops),
        Shape::Queue | Shape::Stack | Shape::PriorityQueue | Shape::Bag => collection::decide(bound, ops),
        Shape::Sequence => None,
    })
}

fn refuted(culprit: OpId, related: impl IntoIterator<Item = OpId>) -> Decision {
    Decision::Refuted(Refutation { culprit, related: related.into_iter().collect() })
}

/// Decides by `order`, the only legal order that could keep real time.
fn keeps_real_time(history: &History, order: Vec<OpId>) -> Decision {
    let mut latest: Option<OpId> = None;
    for &op in &order {
        match latest {
            Some(late) if history.op(op).deadline() < history.op(late).call => return refuted(late, [op]),
            // Operations are numbered in order of their calls.
            _ => latest = latest.max(Some(op)),
        }
    }
    Decision::Order(order)
}
