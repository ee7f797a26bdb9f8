//! Finds an order that meets clauses of the form "a before b, or c before d, ...", by conflict-driven learning.
//!
//! The order is always whole, so a clause that it happens to meet costs nothing. A broken clause gets an edge for one
//! of its alternatives. Where each would close a cycle, the edges on those cycles cannot all stay: that is learnt as a
//! new clause, and the latest choice among them is taken back. Each conflict adds an edge at an earlier level of
//! choice than it removes any from, so the search ends.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::order::{Before, EdgeId, Node, Order, Shift};
use crate::kernel::budget::{Exhausted, Meter};

/// A sweep looks at this many nodes in the time of one search state.
const NODES_PER_STATE: u64 = 32;

pub(super) type Alternatives = SmallVec<[Before; 3]>;
type ClauseId = u32;

/// Which of the ways to mend an order are likely to last. It affects speed alone.
pub(super) trait Taste {
    /// The cheapest alternative is tried first.
    fn cost(&self, order: &Order, before: Before) -> i64;
    fn shift(&self, order: &Order, before: Before) -> Shift;
    /// Hears of an edge that has moved `order.moved`.
    fn note(&mut self, order: &Order, before: Before, shift: Shift);
}

/// Why the search stopped short of an order.
pub(super) enum Stop {
    /// The clauses about these nodes cannot all be met.
    Refuted(Vec<Node>),
    Exhausted(Exhausted),
}

impl From<Exhausted> for Stop {
    fn from(exhausted: Exhausted) -> Stop {
        Stop::Exhausted(exhausted)
    }
}

struct Clause {
    alternatives: Alternatives,
    /// For a learnt clause: the clause that was in conflict, and the edges that were resolved away.
    origin: Option<(ClauseId, Vec<EdgeId>)>,
    is_queued: bool,
}

struct Edge {
    before: Before,
    clause: ClauseId,
    /// The latest choice that it rests on, counting from 1.
    level: usize,
    /// The edges that ruled out its clause's other alternatives; none if it was a choice.
    reasons: Vec<EdgeId>,
}

pub(super) struct Solver {
    pub order: Order,
    clauses: Vec<Clause>,
    /// The clauses that each node is the first or second of an alternative in.
    mentions: Vec<Vec<ClauseId>>,
    /// Every edge that there has been, in order of making.
    edges: Vec<Edge>,
    /// The edges that stand, by level.
    levels: Vec<Vec<EdgeId>>,
    /// The clauses that may be broken.
    queue: Vec<ClauseId>,
    bytes: usize,
}

impl Solver {
    pub fn new(order: Order) -> Solver {
        const BYTES_PER_NODE: usize = 200;
        let count = order.nodes().len();
        Solver {
            order,
            clauses: Vec::new(),
            mentions: vec![Vec::new(); count],
            edges: Vec::new(),
            levels: vec![Vec::new()],
            queue: Vec::new(),
            bytes: count * BYTES_PER_NODE,
        }
    }

    /// Mends the order until it meets a new clause and all earlier ones.
    pub fn require(
        &mut self,
        alternatives: Alternatives,
        taste: &mut impl Taste,
        meter: &mut Meter,
    ) -> Result<(), Stop> {
        if self.can_wait(&alternatives) {
            return Ok(());
        }
        let clause = self.store(alternatives, None);
        self.mend(clause, taste, meter)?;
        while let Some(clause) = self.queue.pop() {
            self.clauses[clause as usize].is_queued = false;
            if !self.can_wait(&self.clauses[clause as usize].alternatives) {
                self.mend(clause, taste, meter)?;
            }
        }
        Ok(())
    }

    /// Whether a clause needs no edge as the order stands. One that leaves no choice gets its edge at once.
    fn can_wait(&self, alternatives: &[Before]) -> bool {
        alternatives.len() > 1 && alternatives.iter().any(|&before| self.order.holds(before))
    }

    fn store(&mut self, alternatives: Alternatives, origin: Option<(ClauseId, Vec<EdgeId>)>) -> ClauseId {
        let clause = self.clauses.len() as ClauseId;
        // A clause of one alternative gets an edge that stays for good.
        if alternatives.len() > 1 {
            for node in alternatives.iter().flat_map(|before| [before.first, before.second]) {
                let mentions = &mut self.mentions[node as usize];
                if mentions.last() != Some(&clause) {
                    mentions.push(clause);
                }
            }
        }
        self.bytes += 2 * (size_of::<Clause>() + 2 * size_of_val(&*alternatives));
        self.clauses.push(Clause { alternatives, origin, is_queued: false });
        clause
    }

    fn enqueue(&mut self, clause: ClauseId) {
        if !std::mem::replace(&mut self.clauses[clause as usize].is_queued, true) {
            self.queue.push(clause);
        }
    }

    /// Gives a broken clause an edge, or failing that gives one to the clause that its conflict teaches.
    fn mend(&mut self, mut clause: ClauseId, taste: &mut impl Taste, meter: &mut Meter) -> Result<(), Stop> {
        loop {
            let outcome = self.choose(clause, taste);
            meter.spend(1 + std::mem::take(&mut self.order.work) / NODES_PER_STATE)?;
            let Err(conflict) = outcome else { return Ok(()) };
            meter.hold(self.bytes)?;
            self.enqueue(clause);
            clause = self.learn(clause, conflict)?;
        }
    }

    /// Adds the edge of the cheapest alternative that closes no cycle. An error is the edges that rule them all out.
    fn choose(&mut self, clause: ClauseId, taste: &mut impl Taste) -> Result<(), Vec<EdgeId>> {
        let (mut open, mut reasons) = (Alternatives::new(), Vec::new());
        for &before in &self.clauses[clause as usize].alternatives {
            match self.order.edge(before.reversed()) {
                _ if self.order.is_fixed(before.reversed()) => {}
                Some(opposite) => reasons.push(opposite),
                None => open.push(before),
            }
        }
        self.order.work += 4 * self.clauses[clause as usize].alternatives.len() as u64;
        open.sort_by_key(|&before| std::cmp::Reverse(taste.cost(&self.order, before)));
        while let Some(before) = open.pop() {
            let (edge, shift) = (self.edges.len() as EdgeId, taste.shift(&self.order, before));
            if let Err(cycle) = self.order.add(before, edge, shift) {
                reasons.extend(cycle);
                continue;
            }
            let level = if open.is_empty() {
                self.latest_level(&reasons)
            } else {
                reasons.clear();
                self.levels.push(Vec::new());
                self.levels.len() - 1
            };
            self.levels[level].push(edge);
            self.bytes += 2 * size_of::<Edge>() + size_of_val(&*reasons);
            self.edges.push(Edge { before, clause, level, reasons });
            taste.note(&self.order, before, shift);
            self.recheck_moved();
            return Ok(());
        }
        Err(reasons)
    }

    /// Only a pair of which one node has moved can have changed places.
    fn recheck_moved(&mut self) {
        for moved in 0..self.order.moved.len() {
            let node = self.order.moved[moved] as usize;
            self.order.work += 4 * self.mentions[node].len() as u64;
            for mention in 0..self.mentions[node].len() {
                self.enqueue(self.mentions[node][mention]);
            }
        }
    }

    fn latest_level(&self, edges: &[EdgeId]) -> usize {
        edges.iter().map(|&edge| self.edges[edge as usize].level).max().unwrap_or(0)
    }

    /// Replaces the conflict's edges of the latest level by their reasons until one is left, takes that level back, and
    /// gives the clause that not all of the edges hold. The order breaks it, and only that one edge can give way.
    fn learn(&mut self, clause: ClauseId, conflict: Vec<EdgeId>) -> Result<ClauseId, Stop> {
        let level = self.latest_level(&conflict);
        if level == 0 {
            return Err(Stop::Refuted(self.core(clause, conflict)));
        }
        let (mut latest, mut earlier, mut resolved) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        let mut incoming = &conflict;
        let last = loop {
            for &edge in incoming {
                match self.edges[edge as usize].level {
                    0 => resolved.push(edge),
                    own if own == level => _ = latest.insert(edge),
                    _ => _ = earlier.insert(edge),
                }
            }
            self.order.work += 8 * incoming.len() as u64;
            let newest = latest.pop_last().expect("a forced edge has a reason of its own level");
            if latest.is_empty() {
                break newest;
            }
            resolved.push(newest);
            incoming = &self.edges[newest as usize].reasons;
        };
        for edge in self.levels.drain(level..).flatten() {
            self.order.remove(self.edges[edge as usize].before, edge);
        }
        self.bytes += size_of_val(&*resolved);
        let alternatives = earlier.into_iter().chain([last]).map(|edge| self.edges[edge as usize].before.reversed());
        Ok(self.store(alternatives.collect(), Some((clause, resolved))))
    }

    /// The nodes of the given clauses from which a conflict at level 0 follows.
    fn core(&self, clause: ClauseId, mut edges: Vec<EdgeId>) -> Vec<Node> {
        let (mut is_edge_met, mut is_clause_met) = (vec![false; self.edges.len()], vec![false; self.clauses.len()]);
        let (mut clauses, mut nodes) = (vec![clause], BTreeSet::new());
        while !clauses.is_empty() {
            for clause in std::mem::take(&mut clauses) {
                if std::mem::replace(&mut is_clause_met[clause as usize], true) {
                    continue;
                }
                let clause = &self.clauses[clause as usize];
                nodes.extend(clause.alternatives.iter().flat_map(|before| [before.first, before.second]));
                if let Some((conflicting, resolved)) = &clause.origin {
                    clauses.push(*conflicting);
                    edges.extend(resolved);
                }
            }
            while let Some(edge) = edges.pop() {
                if !std::mem::replace(&mut is_edge_met[edge as usize], true) {
                    let edge = &self.edges[edge as usize];
                    clauses.push(edge.clause);
                    if edge.level == 0 {
                        edges.extend(&edge.reasons);
                    }
                }
            }
        }
        nodes.into_iter().collect()
    }
}
