//! Algorithms that need no search, and take time close to linear.
//!
//! | Module | For | Can |
//! |---|---|---|
//! | `registers`, `strings`, `growing_set`, `containers` | Distinct values, where a result names the update that it saw | Decide |
//! | `ranked` | Max-, min- and last-write-wins registers at `sequential` | Decide |
//! | `element_counts`, `copy_counts` | Containers, by counting elements | Refute |
//! | `counter` | Counters, by summing adds | Refute |
//! | `versions` | Versioned registers, by comparing two operations | Refute |
//! | `holders` | Locks with owners, by counting releases | Refute |
//!
//! Each gives `None` where it cannot tell, and the searches take over.

mod containers;
pub(super) mod copy_counts;
pub(super) mod counter;
pub(super) mod element_counts;
pub(super) mod growing_set;
pub(super) mod holders;
pub(super) mod ranked;
pub(super) mod registers;
pub(super) mod strings;
pub(super) mod versions;

use super::{Decision, Object};
use crate::check::engine::schedule::Turn;
use crate::check::model::{HintedHistory, Shape};
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, OpId};
use strings::Parsed;

/// The name of the check that runs before any strategy is scheduled. The strategies assume that it has passed.
pub(super) const IMPOSSIBLE_RESULT: &str = "impossible-result";

/// Refutes by a result that the function gives in no state, such as a read of a counter that returned a string.
pub(super) fn impossible_result(hinted: &HintedHistory, ops: &[OpId]) -> Option<Decision> {
    ops.iter().find(|&&op| hinted.is_impossible(op)).map(|&culprit| Decision::refuted(culprit, []))
}

/// Decides linearizability if the values are distinct.
pub(super) fn distinct_values(object: Object, budget: &Budget) -> Turn<Decision> {
    let Object { hinted, ops, .. } = object;
    let mut meter = budget.meter();
    meter.spend(ops.len() as u64)?;
    Ok(match hinted.shape {
        Shape::Opaque => registers::decide(object),
        Shape::Text => match strings::parse(object, &mut meter)? {
            Parsed::Sources(sources) => Some(registers::order_blocks(hinted.history, ops, &sources)),
            Parsed::Refuted(decision) => Some(decision),
            Parsed::Ambiguous => None,
        },
        Shape::Set if hinted.starts_empty => match growing_set::only_order(hinted, ops) {
            Some(Decision::Order(order)) => Some(check_real_time(hinted.history, order)),
            other => other,
        },
        Shape::Queue | Shape::Stack | Shape::PriorityQueue | Shape::Bag if hinted.starts_empty => {
            containers::decide(hinted, ops)
        }
        _ => None,
    })
}

/// Checks `order` against real time. The caller guarantees that it is legal for the model, and that if it breaks real
/// time then so does every other legal order.
fn check_real_time(history: &History, order: Vec<OpId>) -> Decision {
    // Operations are numbered in order of their calls.
    let mut latest_called = 0;
    for &op in &order {
        if history.op(op).deadline() < history.op(latest_called).call {
            return Decision::refuted(latest_called, [op]);
        }
        latest_called = latest_called.max(op);
    }
    Decision::Order(order)
}
