//! Checks a cycle edge by edge. What makes a cycle forbidden is argued at [`Isolation::forbids_cycle`].
//!
//! [`Isolation::forbids_cycle`]: crate::kernel::transactions::Isolation::forbids_cycle

use foldhash::HashMap;

use super::dirty::DirtyOrder;
use super::ensure;
use super::facts::Facts;
use crate::kernel::history::{OpId, Status};
use crate::kernel::transactions::{Edge, Grounds, StepId};
use crate::kernel::value::Value;
use crate::kernel::verdict::Rejected;

/// The order of each cited list that has one under read-uncommitted.
pub(super) type DirtyOrders = HashMap<Value, DirtyOrder>;

/// `facts` must be about the steps of the edges.
pub(super) fn check(facts: &Facts, dirty_orders: &DirtyOrders, edges: &[Edge]) -> Result<(), Rejected> {
    ensure(Edge::form_a_cycle(edges), || "the path does not close".into())?;
    for edge in edges {
        ensure(holds(facts, dirty_orders, edge), || format!("the history does not give {edge:?}"))?;
    }
    ensure(facts.isolation.forbids_cycle(facts.recorded, edges), || "this level allows such a cycle".into())
}

/// Whether `op` can be treated as committed. Under read-uncommitted, to be read from does not show that a pending
/// transaction committed. At the other levels it may as well have, as the head of the parent module argues.
fn commits(facts: &Facts, op: OpId) -> bool {
    match facts.recorded.history.ops.get(op as usize).map(|op| op.status) {
        Some(Status::Ok) => true,
        Some(Status::Pending) => !facts.isolation.is_dirty(),
        Some(Status::Failed) | None => false,
    }
}

fn holds(facts: &Facts, dirty_orders: &DirtyOrders, edge: &Edge) -> bool {
    let recorded = facts.recorded;
    let (steps, [from, to]) = (edge.steps(), edge.ends());
    let all_commit = steps.iter().map(|at| at.op).chain([from, to]).all(|op| commits(facts, op));
    if from == to || !all_commit || !facts.share_a_key(&steps) {
        return false;
    }
    let [first, second] = [from, to].map(|op| recorded.history.op(op));
    match *edge {
        Edge::Process { .. } => recorded.in_session_order(first, second),
        Edge::Realtime { .. } => recorded.in_realtime_order(first, second),
        Edge::Wr { read, .. } | Edge::Rw { read, .. } if !facts.is_read(read) => false,
        Edge::Wr { write, read } => facts.saw(read, Some(write)),
        Edge::Ww { earlier, later, grounds } => precedes(facts, dirty_orders, earlier, later, grounds),
        // A list that lacks one append of another transaction was read before that transaction's version.
        Edge::Rw { read, seen: None, later, grounds } if recorded.lists => {
            grounds == Grounds::Listed(read) && facts.is_write(later) && !facts.shows(read, later)
        }
        // Under read-uncommitted, an insert may follow a delete that never commits.
        Edge::Inserted { insert, .. } if !facts.is_insert(insert) || facts.isolation.is_dirty() => false,
        // The initial version precedes every other.
        Edge::Rw { read, seen: None, later, grounds } | Edge::Inserted { insert: read, seen: None, later, grounds } => {
            grounds == Grounds::Initial && facts.saw(read, None) && facts.is_write(later)
        }
        // A read of the transaction's own write saw no version, and so missed none.
        Edge::Rw { read, seen: Some(seen), later, grounds }
        | Edge::Inserted { insert: read, seen: Some(seen), later, grounds } => {
            let saw_a_version = !recorded.lists && seen.op != read.op && facts.saw(read, Some(seen));
            saw_a_version && precedes(facts, dirty_orders, seen, later, grounds)
        }
    }
}

/// Whether `grounds` put the version of one transaction's write before that of another's, on the same key.
/// Versions are in the order of commits, so it is enough that the first transaction commits first.
fn precedes(facts: &Facts, dirty_orders: &DirtyOrders, earlier: StepId, later: StepId, grounds: Grounds) -> bool {
    let (recorded, is_dirty) = (facts.recorded, facts.isolation.is_dirty());
    if earlier.op == later.op || facts.is_read(earlier) || facts.is_read(later) {
        return false;
    }
    match grounds {
        Grounds::Initial => false,
        // Another case of the proof covers the opposite order.
        Grounds::Assumed => true,
        // That the level keeps these orders is checked for the cycle as a whole.
        Grounds::Process => recorded.in_session_order(facts.op(earlier), facts.op(later)),
        Grounds::Realtime => recorded.in_realtime_order(facts.op(earlier), facts.op(later)),
        // A transaction reads only what has committed, unless reads are dirty.
        Grounds::Updated(read) => !is_dirty && read.op == later.op && facts.saw(read, Some(earlier)),
        Grounds::Asserted => {
            let [first, second] = [earlier, later].map(|write| asserted_place(facts, write));
            first.is_some() && first < second
        }
        Grounds::Listed(read) if !recorded.lists || !facts.saw(read, Some(earlier)) => false,
        Grounds::Listed(_) if is_dirty => dirty_orders.get(&facts.step(earlier).key).is_some_and(|order| {
            let Some(place) = order.seen.iter().position(|&append| append == earlier) else { return false };
            order.seen[place..].contains(&later) || order.unseen.contains(&later)
        }),
        // The list is a prefix of the final one, and nothing up to `earlier` in it can be `later`.
        Grounds::Listed(read) => facts.place(read, later).is_none_or(|place| facts.place(read, earlier) < Some(place)),
    }
}

/// An asserted order names versions by value, so it can place only a value that was written once.
fn asserted_place(facts: &Facts, write: StepId) -> Option<usize> {
    let step = facts.step(write);
    if facts.writes_of(step.key, step.value) != [write] {
        return None;
    }
    // The first entry is the initial version, even if a write has its value.
    facts.recorded.asserted(step.key).iter().skip(1).position(|&value| value == step.value)
}
