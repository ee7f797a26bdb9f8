//! Near-linear algorithms for histories whose values are distinct.
//!
//! Each gives `None` where its preconditions fail, and the general search takes over.

mod chains;
mod collection;
mod copies;
mod growing;
mod priority;
mod queue;
mod stack;
mod subset;
mod text;

pub(super) use chains::Link;
pub(super) use growing::only_order as growing_order;
pub(super) use text::links as spelled_links;

use super::Decision;
use crate::check::model::{HintedHistory, Shape};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::{History, OpId};
use crate::kernel::value::Value;

pub(super) fn decide(
    hinted: &HintedHistory,
    key: Value,
    ops: &[OpId],
    meter: &mut Meter,
) -> Result<Option<Decision>, Exhausted> {
    meter.spend(ops.len() as u64)?;
    Ok(match hinted.shape {
        Shape::Opaque => chains::of_assignments(hinted, key, ops),
        Shape::Text => text::links(hinted, key, ops, meter)?
            .map(|links| links.map_or_else(|refuted| refuted, |links| chains::decide(hinted.history, ops, &links))),
        Shape::Registers => None,
        _ if !hinted.starts_empty => None,
        Shape::Set => growing::only_order(hinted, ops).map(|found| match found {
            Decision::Order(order) => keeps_real_time(hinted.history, order),
            refuted => refuted,
        }),
        Shape::Queue | Shape::Stack | Shape::PriorityQueue | Shape::Bag => {
            collection::decide(hinted, hinted.shape, ops, |_, value| value)
                .or_else(|| copies::guess(hinted, ops))
                .or_else(|| subset::refute(hinted, ops))
        }
        Shape::Sequence => subset::refute(hinted, ops),
    })
}

/// Decides by `order`, the only legal order that could keep real time.
fn keeps_real_time(history: &History, order: Vec<OpId>) -> Decision {
    let mut latest: Option<OpId> = None;
    for &op in &order {
        match latest {
            Some(late) if history.op(op).deadline() < history.op(late).call => return Decision::refuted(late, [op]),
            // Operations are numbered in order of their calls.
            _ => latest = latest.max(Some(op)),
        }
    }
    Decision::Order(order)
}
