//! Estimates when transactions ran, in a history that records only the order of each session.
//!
//! Sessions run at a roughly steady pace, but not at the same one. The estimate starts from an even pace and then
//! alternates: it moves transactions just enough to respect the recorded edges, and evens out each session again.
//! It only tells a search where to start, and never decides a verdict.

use foldhash::HashMap;

use crate::check::engine::graph::{Graph, Node, topological_order};
use crate::check::engine::transaction::dependencies::{Dependencies, Layout, Link};
use crate::kernel::history::OpId;

/// How many times the estimate is refined. Each costs two passes over the graph.
const ROUNDS: u32 = 100;
/// A transaction's time is averaged with those of this many of its session's on either side.
const NEIGHBOURS: usize = 4;

/// Turns `order`, a topological order of `graph`, into one that follows the estimated times.
pub fn reorder(dependencies: &Dependencies, graph: &Graph<Link>, layout: Layout, order: &[Node]) -> Vec<Node> {
    let mut likely = dependencies.likely_order().to_vec();
    let mut times = vec![0.0; dependencies.versions.committed.len()];
    let mut sessions: HashMap<_, Vec<OpId>> = HashMap::default();
    for (place, &op) in likely.iter().enumerate() {
        times[op as usize] = place as f64;
        sessions.entry(dependencies.op(op).process).or_default().push(op);
    }
    for _ in 0..ROUNDS {
        for session in sessions.values() {
            even_out(&mut times, session);
        }
        respect_edges(&mut times, dependencies, graph, layout, order);
    }
    likely.sort_by(|&a, &b| times[a as usize].total_cmp(&times[b as usize]));
    topological_order(graph, likely.iter().map(|&op| layout.commit(op))).expect("the graph has an order")
}

fn even_out(times: &mut [f64], session: &[OpId]) {
    let mut sums = vec![0.0];
    for &op in session {
        sums.push(sums[sums.len() - 1] + times[op as usize]);
    }
    for (index, &op) in session.iter().enumerate() {
        let reach = NEIGHBOURS.min(index).min(session.len() - 1 - index);
        times[op as usize] = (sums[index + reach + 1] - sums[index - reach]) / (2 * reach + 1) as f64;
    }
}

/// Puts each transaction halfway between the latest time among its ancestors and the earliest among its descendants.
/// Both include its own, so one that is in order stays where it is.
fn respect_edges(times: &mut [f64], dependencies: &Dependencies, graph: &Graph<Link>, layout: Layout, order: &[Node]) {
    let (mut latest, mut earliest) = (vec![f64::MIN; order.len()], vec![f64::MAX; order.len()]);
    for &op in dependencies.likely_order() {
        let commit = layout.commit(op) as usize;
        (latest[commit], earliest[commit]) = (times[op as usize], times[op as usize]);
    }
    for &node in order {
        for edge in &graph[node] {
            latest[node as usize] = latest[node as usize].max(latest[edge.from as usize]);
        }
    }
    for &node in order.iter().rev() {
        for edge in &graph[node] {
            earliest[edge.from as usize] = earliest[edge.from as usize].min(earliest[node as usize]);
        }
    }
    for &op in dependencies.likely_order() {
        let commit = layout.commit(op) as usize;
        times[op as usize] = latest[commit].midpoint(earliest[commit]);
    }
}
