//! Builds the graph of all legal beginnings of an order, which proves a violation if none can be finished.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::model::Catalogue;
use crate::kernel::verdict::{Closure, ClosureNode, Rejected};
use crate::kernel::verify::object::{Point, Space, Subject};

/// Up to this many nodes, a graph is not pruned: it then rests on the level's definition alone.
const FEW_NODES: usize = 2000;
/// Beyond this many, a proof is too large to keep.
const MOST_NODES: usize = 1_000_000;
const MOST_BYTES: usize = 256 << 20;

/// The graph of `history` at `linearizable` or `sequential`, or `None` if it is too large.
///
/// [`verify::check`](crate::kernel::verify::check) accepts it just if the history is a violation.
pub fn state_graph(
    history: &History,
    level: Level,
    pruned: bool,
    catalogue: &Catalogue,
    budget: &Budget,
) -> Result<Option<Closure>, Rejected> {
    let entry = crate::kernel::verify::model(history, false, catalogue)?;
    Subject::with(history, entry, level, |subject| build(subject, None, pruned, most_nodes(history), budget))
}

fn most_nodes(history: &History) -> usize {
    MOST_NODES.min(50_000 + 50 * history.ops.len())
}

pub(super) fn plainest(subject: Subject, viewer: Option<OpId>, budget: &Budget) -> Result<Option<Closure>, Rejected> {
    let most = most_nodes(subject.history);
    match build(subject, viewer, false, if viewer.is_some() { most } else { FEW_NODES }, budget)? {
        None if viewer.is_none() => build(subject, None, true, most, budget),
        graph => Ok(graph),
    }
}

/// Breadth first, so that a node is numbered before any point that it covers is reached.
fn build(
    subject: Subject,
    viewer: Option<OpId>,
    pruned: bool,
    most: usize,
    budget: &Budget,
) -> Result<Option<Closure>, Rejected> {
    let mut space = Space::new(subject, viewer, pruned)?;
    // Points that may cover one another must meet in the table.
    let hash = |point: &Point| match pruned {
        true => FixedState::default().hash_one(&point.place),
        false => FixedState::default().hash_one(point),
    };
    let (mut points, mut numbers, mut states) = (vec![space.root()], HashTable::new(), HashMap::default());
    numbers.insert_unique(hash(&points[0]), 0, |_| 0);
    let (mut nodes, mut bytes, mut comparisons) = (Vec::new(), 0, 0);
    while let Some(point) = points.get(nodes.len()) {
        if points.len() > most || bytes > MOST_BYTES || comparisons > 100 * most || budget.check_time().is_err() {
            return Ok(None);
        }
        let fresh = states.len() as u32;
        let mut node =
            ClosureNode { state: *states.entry(point.place.states.clone()).or_insert(fresh), next: Vec::new() };
        for (op, next) in space.successors(point) {
            let stands_for = |&known: &u32| {
                comparisons += 1;
                points[known as usize] == next || (pruned && points[known as usize].covers(&next))
            };
            let entry = numbers.entry(hash(&next), stands_for, |&known| hash(&points[known as usize]));
            let number = entry.or_insert_with(|| {
                bytes += next.bytes();
                points.push(next);
                points.len() as u32 - 1
            });
            node.next.push((op, *number.get()));
        }
        nodes.push(node);
    }
    Ok(Some(Closure { viewer, pruned, nodes }))
}
