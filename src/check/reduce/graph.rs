//! Builds the graph of all legal beginnings of an order, which proves a violation if none can be finished.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use hashbrown::HashTable;

use super::beginnings::{Beginning, Beginnings};
use crate::check::model::HintedHistory;
use crate::check::workload::Workload;
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level};
use crate::kernel::verdict::{Closure, ClosureNode, Finding};

/// Up to this many nodes, a graph is not pruned: it then rests on the level's definition alone.
const FEW_NODES: usize = 2000;
/// Beyond this many, a proof is too large to keep.
const MOST_NODES: usize = 1_000_000;
const MOST_BYTES: usize = 256 << 20;
/// About a second of the proof checker's time.
const MOST_TRIALS: usize = 20_000_000;

/// The graph of `history` at `linearizable` or `sequential`, or `None` if it is too large.
///
/// [`verify::check`](crate::kernel::verify::check) accepts it just if the history is a violation.
#[cfg(feature = "internals")]
pub fn state_graph(
    history: &History,
    level: Level,
    pruned: bool,
    registry: &crate::Registry,
    budget: &Budget,
) -> Option<Closure> {
    let workload = registry.of(history)?;
    let hinted = workload.apply(history)?.ok()?;
    let beginnings = Beginnings::new(&hinted, level, None, pruned, workload.specification.has_laws());
    Some(Closure { viewer: None, pruned, nodes: build(beginnings, pruned, most_nodes(history), budget)? })
}

fn most_nodes(history: &History) -> usize {
    MOST_NODES.min(50_000 + 50 * history.ops.len())
}

/// The graph that rests on the fewest rules, among those that are small enough.
pub(super) fn of_finding(
    history: &History,
    workload: &Workload,
    level: Level,
    finding: &Finding,
    budget: &Budget,
) -> Option<Closure> {
    let viewer = if level == Level::Causal { finding.ops.last().copied() } else { None };
    let hinted = workload.apply(history)?.ok()?;
    let attempt = |pruned, most| {
        let beginnings = Beginnings::new(&hinted, level, viewer, pruned, workload.specification.has_laws());
        Some(Closure { viewer, pruned, nodes: build(beginnings, pruned, most, budget)? })
    };
    match viewer {
        Some(_) => attempt(false, most_nodes(history)),
        None => attempt(false, FEW_NODES).or_else(|| {
            let closure = attempt(true, most_nodes(history))?;
            (workload.specification.has_laws() || trials_of_reads(&hinted, &closure) <= MOST_TRIALS).then_some(closure)
        }),
    }
}

/// The steps that the proof checker takes to see that the reads of a model without laws are reads.
fn trials_of_reads(hinted: &HintedHistory, closure: &Closure) -> usize {
    let reads = hinted.history.numbered().filter(|&(id, _)| hinted.is_read_only(id));
    let classes: HashSet<_> = reads.map(|(id, op)| (op.key, hinted.class(id))).collect();
    classes.len() * closure.nodes.iter().map(|node| node.state as usize + 1).max().unwrap_or(0)
}

/// Breadth first, so that a node is numbered before any point that it covers is reached.
fn build(mut space: Beginnings, pruned: bool, most: usize, budget: &Budget) -> Option<Vec<ClosureNode>> {
    // Points that may cover one another must meet in the table.
    let hash = |point: &Beginning| match pruned {
        true => FixedState::default().hash_one(&point.progress),
        false => FixedState::default().hash_one(point),
    };
    let (mut points, mut numbers, mut states) = (vec![space.root()], HashTable::new(), HashMap::default());
    numbers.insert_unique(hash(&points[0]), 0, |_| 0);
    let (mut nodes, mut bytes, mut comparisons) = (Vec::new(), 0, 0);
    while let Some(point) = points.get(nodes.len()) {
        if points.len() > most || bytes > MOST_BYTES || comparisons > 100 * most || budget.check_time().is_err() {
            return None;
        }
        let fresh = states.len() as u32;
        let mut node =
            ClosureNode { state: *states.entry(point.progress.states.clone()).or_insert(fresh), next: Vec::new() };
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
    Some(nodes)
}
