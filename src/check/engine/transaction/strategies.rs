//! The strategies for a level whose dependency graph is acyclic, and does not decide the level by itself.
//!
//! The first two leave out each read that several writes could explain. If they find a violation, it stands. If they
//! find an order and there are such reads, they give up, and the last strategy starts from their order.

use std::cell::RefCell;

use super::decide::{Ambiguity, Decider, Decision, Detail, NoOrder, Request};
use super::dependencies::{Dependencies, Layout, Link};
use super::solver::{self, Solution};
use super::{search, visibility};
use crate::check::engine::graph::{Graph, Node};
use crate::check::engine::schedule::{self, Decided, Run, Strategy, Turn};
use crate::check::outcome::GraphStats;
use crate::kernel::budget::{Budget, Exhausted, Meter};
use crate::kernel::transactions::Precedence;

/// Where a strategy starts.
#[derive(Default)]
pub(super) struct Start {
    /// The level's recorded edges.
    pub graph: Graph<Link>,
    /// A topological order of them.
    pub order: Vec<Node>,
}

#[derive(Clone, Copy)]
struct Problem<'a, 'b> {
    decider: &'a Decider<'b>,
    request: Request,
    start: &'a RefCell<Start>,
}

/// `None` if ambiguous reads are to be left out and the other reads keep the level.
pub(super) fn run(decider: &Decider, request: Request, start: Start, budget: &Budget) -> Turn<Decided<Decision>> {
    let table = [
        Strategy { name: "saturation", applies: Problem::can_saturate, run: Run::Once(saturate) },
        Strategy { name: "version-search", applies: Problem::has_versions_to_order, run: Run::Once(order_versions) },
        Strategy { name: "source-search", applies: Problem::may_choose_sources, run: Run::Once(choose_sources) },
    ];
    let start = RefCell::new(start);
    let operations = decider.dependencies.recorded.history.ops.len();
    schedule::run(&table, Problem { decider, request, start: &start }, operations, request.selection, budget)
}

impl<'a, 'b> Problem<'a, 'b> {
    fn dependencies(self) -> &'a Dependencies<'b> {
        &self.decider.dependencies
    }

    fn layout(self) -> Layout {
        self.dependencies().shape(self.request.isolation).layout
    }

    fn can_saturate(self) -> bool {
        visibility::decides(self.request.isolation) && !self.starts_from_pace()
    }

    fn has_versions_to_order(self) -> bool {
        self.decider.needs_search(self.request.isolation) && !self.starts_from_pace()
    }

    fn may_choose_sources(self) -> bool {
        self.decider.ambiguity == Ambiguity::Resolve
    }

    /// Whether the solver starts from an estimate of each session's pace. With no times, an order that was found without
    /// the ambiguous reads would have had too little to go by, and be far from the true one.
    fn starts_from_pace(self) -> bool {
        let has_only_sessions = self.dependencies().untimed.is_some() && self.dependencies().recorded.has_sessions();
        has_only_sessions && self.may_choose_sources() && self.decider.needs_solver(self.request.isolation)
    }

    /// Counts the graph and the versions against the memory budget, until the meter is dropped.
    fn hold_graph(self, budget: &Budget) -> Result<Meter<'_>, Exhausted> {
        let mut meter = budget.meter();
        meter.hold(self.dependencies().versions.bytes() + self.start.borrow().graph.bytes())?;
        Ok(meter)
    }

    /// Ends the turn of a strategy that has left the ambiguous reads out.
    fn conclude(self, outcome: Result<Vec<Node>, NoOrder>) -> Turn<Decision> {
        match outcome {
            Ok(order) if self.decider.needs_solver(self.request.isolation) => {
                self.start.borrow_mut().order = order;
                Ok(None)
            }
            Ok(order) => Ok(Some(Decision::Holds(Some(self.decider.witness(self.request.isolation, &order))))),
            Err(NoOrder::Refuted(evidence)) => Ok(Some(Decision::Broken(vec![evidence], GraphStats::default()))),
            Err(NoOrder::Exhausted(exhausted)) => Err(exhausted),
        }
    }
}

fn saturate(problem: Problem, budget: &Budget) -> Turn<Decision> {
    let _held = problem.hold_graph(budget)?;
    let start = problem.start.borrow();
    let (dependencies, isolation) = (problem.dependencies(), problem.request.isolation);
    let outcome = visibility::commit_order(dependencies, isolation, &start.graph, &start.order, budget);
    drop(start);
    problem.conclude(outcome)
}

fn order_versions(problem: Problem, budget: &Budget) -> Turn<Decision> {
    let _held = problem.hold_graph(budget)?;
    let start = problem.start.borrow();
    let polygraph = search::Problem {
        dependencies: problem.dependencies(),
        layout: problem.layout(),
        precedence: problem.request.isolation.precedence,
        graph: &start.graph,
    };
    let outcome = match search::schedule(polygraph, start.order.clone(), budget) {
        Err(NoOrder::Refuted(evidence)) if problem.request.detail == Detail::Full => {
            Err(NoOrder::Refuted(search::shorten(evidence, polygraph, budget)))
        }
        outcome => outcome,
    };
    drop(start);
    problem.conclude(outcome)
}

fn choose_sources(problem: Problem, budget: &Budget) -> Turn<Decision> {
    let (decider, isolation) = (problem.decider, problem.request.isolation);
    let Start { graph, mut order } = problem.start.take();
    if problem.starts_from_pace() {
        order = solver::pace::reorder(problem.dependencies(), &graph, problem.layout(), &order);
    }
    // The solver builds its own, with the pending transactions.
    drop(graph);
    let dependencies = match decider.dependencies_with_pending(budget) {
        Ok(dependencies) => dependencies,
        Err(undecided) => return Ok(Some(Decision::Unknown(undecided))),
    };
    Ok(Some(match solver::solve(dependencies, isolation, &order, budget)? {
        Solution::Refuted(evidence) => Decision::Broken(vec![evidence], GraphStats::default()),
        Solution::Execution(proof) => {
            // The execution may commit a pending transaction that has no interval.
            let mut untimed = None;
            if isolation.precedence == Precedence::Realtime && dependencies.untimed.is_some() {
                let order = proof.commit_order().unwrap_or_default();
                untimed = order.into_iter().find(|&op| !dependencies.recorded.is_timed(dependencies.op(op)));
            }
            untimed.map_or(Decision::Holds(Some(proof)), |op| Decision::Unknown(decider.missing_interval(op)))
        }
    }))
}
