//! Finds an order of the versions under which a schedule exists, or proves that there is none.
//!
//! This is the polygraph problem (Papadimitriou, 1979), for reads that each name the write that they saw. Of two versions
//! of a key one comes first, and then its writer and all its readers precede the other's writer. It is solved on
//! [`order`](crate::check::engine::order), whose head has an example. A pair of versions becomes a variable only once
//! it clashes in the candidate order, so most histories take one pass.
//!
//! | Module | Job |
//! |---|---|
//! | `replay` | Runs the order, and finds the pairs of versions that clash |
//! | `theory` | The variable of a pair, and its edges |
//! | `hints` | Which order of a pair to try first |
//! | `shorten` | Looks for a shorter proof of a violation |

mod hints;
mod replay;
mod shorten;
mod theory;

use super::decide::NoOrder;
use super::dependencies::{Dependencies, Layout, Link};
use super::versions::Versions;
use crate::check::engine::graph::{Graph, Node};
use crate::check::engine::order::Stop;
use crate::kernel::budget::Budget;
use crate::kernel::transactions::Precedence;
use theory::VersionOrder;

pub(super) use shorten::shorten;

/// The acyclic graph of one level's recorded edges.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub dependencies: &'a Dependencies<'a>,
    pub layout: Layout,
    pub precedence: Precedence,
    pub graph: &'a Graph<Link>,
}

/// Whether two versions could clash. Loose ones that nobody read can clash only if their writers overlap, and writers
/// overlap only where snapshots are apart from commits.
pub(super) fn is_needed(versions: &Versions, layout: Layout) -> bool {
    let can_clash = |version| layout.is_split() || !versions.readers[version].is_empty();
    versions.keys.iter().any(|key| key.loose.len() > 1 && key.loose.clone().any(can_clash))
}

/// Turns `order`, a topological order of the graph, into one in which every read sees its version and no two
/// writers of a key overlap.
pub(super) fn schedule(problem: Problem, order: Vec<Node>, budget: &Budget) -> Result<Vec<Node>, NoOrder> {
    let mut search = VersionOrder::new(problem, order, budget);
    match replay::repair(&mut search) {
        Ok(()) => Ok(search.solver.order.into_nodes()),
        Err(Stop::Refuted(contradiction)) => Err(NoOrder::Refuted(search.evidence(contradiction))),
        Err(Stop::Exhausted(exhausted)) => Err(NoOrder::Exhausted(exhausted)),
    }
}
