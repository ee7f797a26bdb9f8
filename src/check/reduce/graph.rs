//! Proves a violation by listing every legal prefix of an order, as a graph.
//!
//! A node is a prefix: the operations done so far and the model's state after them. An edge runs one more operation. If
//! no node has done every completed operation, there is no legal order, and the proof checker can confirm that edge by
//! edge.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use hashbrown::HashTable;

use super::beginnings::{Beginning, Beginnings};
use crate::check::model::HintedHistory;
use crate::check::outcome::Finding;
use crate::check::workload::Workload;
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level};
use crate::kernel::objects::{Closure, ClosureNode};

/// A graph of up to this many nodes is not pruned, so that its proof depends on nothing but the definition of the
/// level.
const FEW_NODES: usize = 2000;
/// Beyond this many, a proof is too large to keep.
const MOST_NODES: usize = 1_000_000;
const MOST_BYTES: usize = 256 << 20;
/// The limit on [`trials_of_reads`]: about a second of the proof checker's time.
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

/// The graph for a finding: unpruned if that is small, and otherwise pruned. `None` if both are too large.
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

/// How many steps the proof checker will take to confirm that reads change no state. Pruning relies on that, and for a
/// model without laws it has to try each read in each state.
fn trials_of_reads(hinted: &HintedHistory, closure: &Closure) -> usize {
    let reads = hinted.history.numbered().filter(|&(id, _)| hinted.is_read_only(id));
    let classes: HashSet<_> = reads.map(|(id, op)| (op.key, hinted.class(id))).collect();
    classes.len() * closure.nodes.iter().map(|node| node.state as usize + 1).max().unwrap_or(0)
}

/// Builds the graph breadth first, so that a node is numbered before any prefix that it makes redundant.
fn build(mut space: Beginnings, pruned: bool, most: usize, budget: &Budget) -> Option<Vec<ClosureNode>> {
    // In a pruned graph, one prefix can cover another with the same progress, so the two must hash alike.
    let hash = |prefix: &Beginning| match pruned {
        true => FixedState::default().hash_one(&prefix.progress),
        false => FixedState::default().hash_one(prefix),
    };
    let (mut prefixes, mut numbers, mut states) = (vec![space.root()], HashTable::new(), HashMap::default());
    numbers.insert_unique(hash(&prefixes[0]), 0, |_| 0);
    let (mut nodes, mut bytes, mut comparisons) = (Vec::new(), 0, 0);
    while let Some(prefix) = prefixes.get(nodes.len()) {
        if prefixes.len() > most || bytes > MOST_BYTES || comparisons > 100 * most || budget.check_time().is_err() {
            return None;
        }
        let fresh = states.len() as u32;
        let mut node =
            ClosureNode { state: *states.entry(prefix.progress.states.clone()).or_insert(fresh), next: Vec::new() };
        for (op, next) in space.successors(prefix) {
            let stands_for = |&known: &u32| {
                comparisons += 1;
                prefixes[known as usize] == next || (pruned && prefixes[known as usize].covers(&next))
            };
            let entry = numbers.entry(hash(&next), stands_for, |&known| hash(&prefixes[known as usize]));
            let number = entry.or_insert_with(|| {
                bytes += next.bytes();
                prefixes.push(next);
                prefixes.len() as u32 - 1
            });
            node.next.push((op, *number.get()));
        }
        nodes.push(node);
    }
    Some(nodes)
}
