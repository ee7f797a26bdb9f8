//! Repairs an order until it satisfies clauses of the form "a before b, or c before d, or ...".
//!
//! The search is conflict-driven clause learning (CDCL). A variable says which of two nodes comes first, and assigning
//! it adds that edge. For a violated constraint, the cheapest alternative that is not ruled out is decided true. The
//! constraint becomes a clause of the solver only once at most one alternative is left, so most alternatives never
//! become variables. Whenever a node moves, the constraints that mention it are checked again.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::heuristic::NearRealTime;
use super::layout::{Before, Layout};
use crate::check::engine::graph::{Graph, Hop, NONE, Node, topological_order};
use crate::check::engine::order::{
    Backtracking, ClauseId, Contradiction, IncrementalOrder, Inference, Label, Literal, OrderSolver, Propagation, Stop,
    Theory,
};
use crate::kernel::budget::{Exhausted, Meter};

/// This much of the solver's work takes the time of one search state.
const WORK_PER_STATE: u64 = 8;

/// A clause: at least one of these must hold.
pub(super) type Alternatives = SmallVec<[Before; 3]>;
/// An index into [`Precedence::constraints`].
type ConstraintId = u32;

struct Constraint {
    alternatives: Alternatives,
    is_queued: bool,
}

/// A search for an order of a layout's nodes.
pub(super) struct Precedence<'a, 'b> {
    layout: &'a Layout,
    skew: u32,
    solver: OrderSolver<'a, Self>,
    heuristic: NearRealTime<'a>,
    constraints: Vec<Constraint>,
    /// By node: the constraints of several alternatives that mention it.
    mentions: Vec<Vec<ConstraintId>>,
    /// The constraints that may be broken.
    queue: Vec<ConstraintId>,
    /// The constraints and alternatives looked at since the last charge.
    work: u64,
    bytes: usize,
    pub meter: &'a mut Meter<'b>,
}

impl<'a> Theory<'a> for Precedence<'a, '_> {
    /// The node with the lower number is first.
    type Atom = Before;
    type Given = ();
    /// The constraint that left no choice but this edge, or [`NONE`] for the edge of a variable.
    type Added = ConstraintId;
    /// The constraints that the clause follows from.
    type Lemma = SmallVec<[ConstraintId; 4]>;

    fn solver(&mut self) -> &mut OrderSolver<'a, Self> {
        &mut self.solver
    }

    fn apply(&mut self, literal: Literal) -> Result<(), ClauseId> {
        let before = self.solver.atom(literal);
        self.put(if literal.is_positive() { before } else { before.reversed() }, NONE, &[literal])
    }

    fn explain(&self, cycle: &[Hop<Label<(), ConstraintId>>], _: &[Literal]) -> Self::Lemma {
        let constraint = |hop: &Hop<_>| match hop.label {
            Label::Added(constraint) if constraint != NONE => Some(constraint),
            _ => None,
        };
        cycle.iter().filter_map(constraint).collect()
    }

    fn charge(&mut self) -> Result<(), Exhausted> {
        self.meter.hold(self.bytes + self.solver.bytes())?;
        self.meter.spend(1 + (self.solver.take_work() + std::mem::take(&mut self.work)) / WORK_PER_STATE)
    }
}

impl<'a, 'b> Precedence<'a, 'b> {
    /// `graph` is that of the layout's spans under `skew`.
    pub fn new(layout: &'a Layout, graph: &'a Graph<()>, skew: u32, meter: &'a mut Meter<'b>) -> Self {
        const BYTES_PER_NODE: usize = 100;
        let heuristic = NearRealTime::new(layout);
        let nodes = topological_order(graph, heuristic.likely_order().into_iter()).expect("time has no cycle");
        Precedence {
            layout,
            skew,
            solver: OrderSolver::new(graph, nodes, Backtracking::Backjumping),
            heuristic,
            constraints: Vec::new(),
            mentions: vec![Vec::new(); layout.events.len()],
            queue: Vec::new(),
            work: 0,
            bytes: layout.events.len() * BYTES_PER_NODE + graph.bytes(),
            meter,
        }
    }

    pub fn order(&self) -> &IncrementalOrder<'a, ()> {
        &self.solver.order
    }

    /// Repairs the order until it satisfies a new constraint and all earlier ones.
    pub fn require(&mut self, alternatives: Alternatives) -> Result<(), Stop> {
        // A constraint that leaves no choice gets its edge even if the order satisfies it, since that costs no variable.
        if alternatives.len() > 1 && self.is_satisfied(&alternatives) {
            return Ok(());
        }
        self.add_constraint(alternatives)?;
        while let Some(constraint) = self.queue.pop() {
            self.constraints[constraint as usize].is_queued = false;
            while !self.is_satisfied(&self.constraints[constraint as usize].alternatives) {
                self.branch(constraint)?;
                self.charge()?;
            }
        }
        Ok(())
    }

    /// The nodes of the constraints that contradict each other.
    pub fn core(&self, contradiction: Contradiction) -> Vec<Node> {
        let mut nodes = BTreeSet::new();
        for inference in self.solver.refutation(contradiction) {
            let Inference::Lemma(constraints) = inference else { continue };
            for &constraint in constraints {
                let alternatives = &self.constraints[constraint as usize].alternatives;
                nodes.extend(alternatives.iter().flat_map(|before| [before.first, before.second]));
            }
        }
        nodes.into_iter().collect()
    }

    fn is_satisfied(&self, alternatives: &[Before]) -> bool {
        alternatives.iter().any(|before| before.holds(self.order()))
    }

    /// Whether the spans allow it.
    fn is_possible(&self, Before { first, second }: Before) -> bool {
        !self.layout.spans[second as usize].precedes(self.layout.spans[first as usize], self.skew)
    }

    fn literal(&mut self, before: Before) -> Literal {
        if before.first < before.second { self.solver.literal(before) } else { !self.solver.literal(before.reversed()) }
    }

    /// `None` if no variable says yet whether it holds.
    fn value(&self, before: Before) -> Option<bool> {
        let is_atom = before.first < before.second;
        let literal = self.solver.existing_literal(if is_atom { before } else { before.reversed() })?;
        Some(self.solver.value(literal)? == is_atom)
    }

    fn possible_alternatives(&self, constraint: ConstraintId) -> Alternatives {
        let mut possible = Alternatives::new();
        for &before in &self.constraints[constraint as usize].alternatives {
            if self.is_possible(before) {
                possible.push(before);
            }
        }
        possible
    }

    fn add_constraint(&mut self, alternatives: Alternatives) -> Result<(), Stop> {
        let constraint = self.constraints.len() as ConstraintId;
        self.bytes += 2 * (size_of::<Constraint>() + size_of_val(&*alternatives));
        self.constraints.push(Constraint { alternatives, is_queued: false });
        let possible = self.possible_alternatives(constraint);
        if let [only] = possible[..] {
            let outcome = self.put(only, constraint, &[]);
            self.propagate(outcome)?;
            return Ok(self.charge()?);
        }
        for node in possible.iter().flat_map(|before| [before.first, before.second]) {
            let mentions = &mut self.mentions[node as usize];
            if mentions.last() != Some(&constraint) {
                mentions.push(constraint);
            }
        }
        self.queue.push(constraint);
        Ok(())
    }

    /// Decides the cheapest open alternative of a broken constraint, and of equally cheap ones the last. With no choice
    /// left, it has the learner imply the only one or learn from the conflict.
    fn branch(&mut self, constraint: ConstraintId) -> Result<Propagation, Stop> {
        let possible = self.possible_alternatives(constraint);
        self.work += possible.len() as u64;
        let (mut open, mut cheapest) = (0, None);
        for &before in possible.iter().filter(|&&before| self.value(before).is_none()) {
            let cost = self.heuristic.cost(self.order(), before);
            if cheapest.is_none_or(|(least, _)| cost <= least) {
                cheapest = Some((cost, before));
            }
            open += 1;
        }
        if let Some((_, cheapest)) = cheapest
            && open > 1
        {
            let literal = self.literal(cheapest);
            return self.decide(literal);
        }
        let opposites: Vec<Literal> = possible.iter().map(|&before| !self.literal(before)).collect();
        let clause = self.solver.forbid(&opposites, smallvec::smallvec![constraint], 0);
        let outcome = self.solver.watch(clause);
        self.propagate(outcome)
    }

    /// Adds an edge, and queues the constraints that the move may have broken.
    fn put(&mut self, before: Before, label: ConstraintId, premises: &[Literal]) -> Result<(), ClauseId> {
        let shift = self.heuristic.shift(before);
        self.add_edge(Hop { from: before.first, to: before.second, label }, premises, shift)?;
        // Ticks have neither a time nor constraints.
        let moved = self.solver.order.moved().iter().filter(|&&node| (node as usize) < self.layout.events.len());
        for &node in moved {
            self.heuristic.note_move(node, before, shift);
            self.work += self.mentions[node as usize].len() as u64;
            for &constraint in &self.mentions[node as usize] {
                if !std::mem::replace(&mut self.constraints[constraint as usize].is_queued, true) {
                    self.queue.push(constraint);
                }
            }
        }
        Ok(())
    }
}
