//! A variable for each pair of versions that has clashed, and the edges that keep the pair in order.

use super::Problem;
use super::hints::Hints;
use crate::check::engine::graph::{Hop, Node};
use crate::check::engine::order::{
    Backtracking, ClauseId, Contradiction, Inference, Label, Literal, OrderSolver, Origin, Shift, Stop, Theory,
};
use crate::check::engine::transaction::decide::Evidence;
use crate::check::engine::transaction::dependencies::Link;
use crate::check::engine::transaction::versions::VersionId;
use crate::kernel::budget::{Budget, Exhausted, Meter};
use crate::kernel::transactions::{Case, EdgeKind, Grounds};

/// Two versions of one key, the earlier first.
pub(super) type Pair = [VersionId; 2];

fn reversed([earlier, later]: Pair) -> Pair {
    [later, earlier]
}

/// A search for the order of the versions.
pub(super) struct VersionOrder<'a> {
    pub problem: Problem<'a>,
    pub solver: OrderSolver<'a, Self>,
    hints: Hints<'a>,
    meter: Meter<'a>,
}

impl<'a> Theory<'a> for VersionOrder<'a> {
    /// That the version with the lower number precedes the other.
    type Atom = Pair;
    type Given = Link;
    type Added = Link;
    /// A cycle of transactions.
    type Lemma = Vec<Hop<Link>>;

    fn solver(&mut self) -> &mut OrderSolver<'a, Self> {
        &mut self.solver
    }

    fn apply(&mut self, literal: Literal) -> Result<(), ClauseId> {
        let pair = self.solver.atom(literal);
        self.add_edges(if literal.is_positive() { pair } else { reversed(pair) }, &[literal])
    }

    fn explain(&self, cycle: &[Hop<Label<Link, Link>>], _: &[Literal]) -> Vec<Hop<Link>> {
        let linked = |hop: &Hop<Label<Link, Link>>| {
            let (Label::Given(link) | Label::Added(link)) = hop.label;
            hop.with_label(link)
        };
        self.problem.layout.condense(&cycle.iter().map(linked).collect::<Vec<_>>())
    }

    fn charge(&mut self) -> Result<(), Exhausted> {
        self.meter.hold(self.solver.bytes())?;
        self.meter.spend(1 + self.solver.take_work())
    }
}

impl<'a> VersionOrder<'a> {
    pub fn new(problem: Problem<'a>, order: Vec<Node>, budget: &'a Budget) -> Self {
        let solver = OrderSolver::new(problem.graph, order, Backtracking::Chronological);
        VersionOrder { problem, solver, hints: Hints::new(problem.dependencies), meter: budget.meter() }
    }

    pub fn spend(&mut self, states: u64) -> Result<(), Exhausted> {
        self.meter.spend(states)
    }

    /// Puts one of two versions wholly before the other. A conflict may leave them unordered, with a clause learnt.
    pub fn separate(&mut self, pair: Pair) -> Result<(), Stop> {
        self.charge()?;
        if let Some(known) = self.known_order(pair) {
            let outcome = self.add_edges(known, &[]);
            self.propagate(outcome)?;
            return Ok(());
        }
        let Some(as_run) = self.order_as_run(pair) else {
            let is_nearer = self.displacement(pair) <= self.displacement(reversed(pair));
            let literal = self.literal(if is_nearer { pair } else { reversed(pair) });
            self.decide(literal)?;
            return Ok(());
        };
        let literal = self.literal(as_run);
        self.decide(literal)?;
        // An earlier guess is likelier to be wrong than the order in which the writers ran.
        if self.solver.value(literal) == Some(false) && self.reopen(literal) {
            self.decide(literal)?;
        }
        Ok(())
    }

    /// Orders a pair for good, because the edge `closing` of the opposite order would make a cycle with `path`.
    pub fn force(&mut self, pair: Pair, path: &[Hop<Origin<Link>>], closing: Hop<Link>) -> Result<(), Stop> {
        self.charge()?;
        let outcome = match self.known_order(pair) {
            Some(known) => self.add_edges(known, &[]),
            None => {
                let opposite = !self.literal(pair);
                let clause = self.add_cycle(path, closing, &[opposite]);
                self.solver.watch(clause)
            }
        };
        self.propagate(outcome)?;
        Ok(())
    }

    pub fn evidence(&self, contradiction: Contradiction) -> Evidence {
        let Problem { dependencies, precedence, .. } = self.problem;
        let case = |inference: Inference<Pair, &Vec<Hop<Link>>>| match inference {
            Inference::Lemma(cycle) => Case::Cycle(dependencies.edges(cycle, precedence)),
            Inference::Split { atom, lines } => {
                Case::Split { writes: atom.map(|version| dependencies.versions.get(version).write), cases: lines }
            }
        };
        Evidence::of_cases(self.solver.refutation(contradiction).map(case).collect())
    }

    fn literal(&mut self, pair: Pair) -> Literal {
        if pair[0] < pair[1] { self.solver.literal(pair) } else { !self.solver.literal(reversed(pair)) }
    }

    /// The order of the pair, if the history records it or the level keeps it. A proof cites those grounds, so such a
    /// pair must not have a variable.
    fn known_order(&self, pair: Pair) -> Option<Pair> {
        let Problem { dependencies, precedence, .. } = self.problem;
        let is_known = |&[earlier, later]: &Pair| dependencies.grounds(earlier, later, precedence) != Grounds::Assumed;
        [pair, reversed(pair)].into_iter().find(is_known)
    }

    /// The pair in the order in which its writers ran, as far as can be told.
    fn order_as_run(&self, pair: Pair) -> Option<Pair> {
        let writer = |version| self.problem.dependencies.versions.writer(version);
        [pair, reversed(pair)].into_iter().find(|&[first, second]| self.hints.ran_before(writer(first), writer(second)))
    }

    /// The edges that put `earlier` before `later`: `ww` from its writer, and `rw` from each of its readers.
    fn edges(&self, [earlier, later]: Pair) -> impl Iterator<Item = Hop<Link>> + use<'a> {
        let (versions, layout) = (&self.problem.dependencies.versions, self.problem.layout);
        let overwriter = versions.writer(later);
        let from = layout.commit(versions.writer(earlier));
        let ww = Hop { from, to: overwriter, label: Link::new(EdgeKind::Ww, earlier) };
        let readers = versions.readers[earlier].iter().rev().map(|reader| reader.read.op);
        let rw = move |from| Hop { from, to: layout.commit(overwriter), label: Link::new(EdgeKind::Rw, earlier) };
        std::iter::once(ww).chain(readers.filter(move |&reader| reader != overwriter).map(rw))
    }

    fn add_edges(&mut self, pair: Pair, premises: &[Literal]) -> Result<(), ClauseId> {
        self.edges(pair).try_for_each(|edge| self.add_edge(edge, premises, Shift::Fewest))
    }

    /// How far the furthest node would have to move for the pair to be in this order.
    fn displacement(&self, pair: Pair) -> u32 {
        let order = &self.solver.order;
        let distance = |edge: Hop<Link>| order.position(edge.from).saturating_sub(order.position(edge.to));
        self.edges(pair).map(distance).max().unwrap_or(0)
    }
}
