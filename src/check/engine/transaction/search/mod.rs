//! Finds an order of the loose versions under which a schedule exists, or shows that there is none.
//!
//! `replay` builds a schedule greedily and repairs it where versions clash, `choices` keeps the pairs that it has
//! ordered, and `sat` revises them when a pair fits neither way. That alone is complete, and settles most
//! histories in one pass. Where it bogs down, `infer` first finds the orders that are forced.

mod choices;
mod hints;
mod infer;
mod replay;
mod sat;

use super::dependencies::{Dependencies, Layout, Link};
use super::versions::Versions;
use crate::check::engine::graph::{Graph, Hop, Node};
use crate::kernel::budget::{Budget, Exhausted};
use choices::Choices;

/// The states that the first attempt may spend on one conflict, and in all for each edge of the graph.
const FIRST_PATIENCE: u64 = 300_000;
const FIRST_STATES_PER_EDGE: u64 = 50;
/// How many ancestors of each node the first inference looks at.
const FIRST_REACH: usize = 32;
/// How much more each attempt may do than the one before.
const GROWTH: u32 = 4;
/// A refutation with more edges than this is worth trying to better.
const MOST_PLAIN_EDGES: usize = 24;

/// Why there is no schedule.
#[derive(Debug)]
pub(super) enum Stop {
    /// Each order of the versions gives one of these cycles of transactions.
    Refuted(Vec<Vec<Hop<Link>>>),
    Exhausted(Exhausted),
}

impl From<Exhausted> for Stop {
    fn from(exhausted: Exhausted) -> Stop {
        Stop::Exhausted(exhausted)
    }
}

/// The acyclic graph of one level's recorded edges.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub dependencies: &'a Dependencies<'a>,
    pub layout: Layout,
    pub graph: &'a Graph<Link>,
}

impl Problem<'_> {
    fn first_allowance(self) -> u64 {
        FIRST_PATIENCE + FIRST_STATES_PER_EDGE * self.graph.items().len() as u64
    }
}

/// Whether two versions could clash. Loose ones that nobody read can only by overlapping, which takes snapshots
/// apart from commits.
pub(super) fn is_needed(versions: &Versions, layout: Layout) -> bool {
    let can_clash = |version| layout.is_split() || !versions.readers[version].is_empty();
    versions.keys.iter().any(|key| key.loose.len() > 1 && key.loose.clone().any(can_clash))
}

/// Turns `order`, a topological order of the graph, into one in which every read sees its version and no two
/// writers of a key overlap.
pub(super) fn schedule(problem: Problem, order: Vec<Node>, budget: &Budget) -> Result<Vec<Node>, Stop> {
    let mut scale: u32 = 1;
    loop {
        let mut choices = Choices::new(problem, order.clone(), budget);
        if scale > 1 {
            infer::saturate(&mut choices, FIRST_REACH * (scale / GROWTH) as usize)?;
        }
        choices.allowed = problem.first_allowance().saturating_mul(scale.into()).saturating_add(choices.spent);
        match replay::repair(&mut choices, FIRST_PATIENCE * u64::from(scale)) {
            Ok(()) => return Ok(choices.order.nodes().to_vec()),
            Err(Stop::Exhausted(Exhausted::States)) if choices.spent > choices.allowed => {
                scale = scale.saturating_mul(GROWTH)
            }
            Err(stop) => return Err(stop),
        }
    }
}

/// `cycles`, or a smaller refutation: the first conflict that a replay meets may be a tangled one, while a plain
/// one lies further on.
pub(super) fn plainer(cycles: Vec<Vec<Hop<Link>>>, problem: Problem, budget: &Budget) -> Vec<Vec<Hop<Link>>> {
    let size = |cycles: &[Vec<Hop<Link>>]| cycles.iter().map(Vec::len).sum::<usize>();
    let order = (size(&cycles) > MOST_PLAIN_EDGES).then(|| problem.dependencies.order(problem.graph, problem.layout));
    let budget = budget.side(problem.first_allowance());
    match order.flatten().map(|order| infer::saturate(&mut Choices::new(problem, order, &budget), FIRST_REACH)) {
        Some(Err(Stop::Refuted(inferred))) if size(&inferred) < size(&cycles) => inferred,
        _ => cycles,
    }
}
