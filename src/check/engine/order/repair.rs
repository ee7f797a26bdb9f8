//! Repairs an order by edges that depend on literals, and learns a clause from each cycle that they close.
//!
//! An added edge has premises: it is in the graph for as long as those literals are true. If an edge would close a
//! cycle, the premises of all the cycle's edges cannot hold together, and that is a conflict for the learner.
//! Backtracking removes the edges whose premises it unassigns.
//!
//! The search ends. Each repair assigns a variable, adds an edge that the order went against, or learns a clause.

use std::hash::Hash;

use foldhash::HashMap;

use super::learner::{Backtracking, ClauseId, Contradiction, Learner, Literal, Literals};
use super::proof::{self, Inference};
use super::topological::{EdgeId, IncrementalOrder, Origin, Shift};
use crate::check::engine::graph::{Graph, Hop, NONE, Node};
use crate::kernel::budget::Exhausted;

/// What an edge stands for.
#[derive(Clone, Copy, Debug)]
pub enum Label<Given, Added> {
    /// It is in the graph that the search started from.
    Given(Given),
    /// The search added it.
    Added(Added),
}

/// Why a search ends without an order.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// There is none. [`OrderSolver::refutation`] gives the proof.
    Refuted(Contradiction),
    /// The budget ran out.
    Exhausted(Exhausted),
}

impl From<Exhausted> for Stop {
    fn from(exhausted: Exhausted) -> Stop {
        Stop::Exhausted(exhausted)
    }
}

/// How [`Theory::propagate`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Propagation {
    /// Every literal that was true still is.
    Extended,
    /// There was a conflict, and some decisions were taken back.
    Backtracked,
}

/// What the variables of an [`OrderSolver`] mean. The provided methods are the steps of the search.
pub trait Theory<'a>: Sized {
    /// The statement that a variable stands for.
    type Atom: Copy + Eq + Hash;
    /// The label of an edge of the given graph.
    type Given: Copy + 'a;
    /// The label of an added edge.
    type Added: Copy;
    /// The justification of a clause, as a proof will show it.
    type Lemma;

    /// The solver that it holds.
    fn solver(&mut self) -> &mut OrderSolver<'a, Self>;

    /// Puts a literal that has become true into effect, usually by [`Theory::add_edge`]. The error is a false clause.
    fn apply(&mut self, literal: Literal) -> Result<(), ClauseId>;

    /// Hears that a literal is no longer true. Its edges are gone already. It may never have been applied.
    fn undo(&mut self, _literal: Literal) {}

    /// The justification for the clause that not all of `premises` hold, as they would make this cycle. Its last edge is
    /// an added one.
    fn explain(&self, cycle: &[Hop<Label<Self::Given, Self::Added>>], premises: &[Literal]) -> Self::Lemma;

    /// Charges [`OrderSolver::take_work`] to the budget. It is called after each conflict.
    fn charge(&mut self) -> Result<(), Exhausted>;

    /// Adds an edge for as long as `premises`, which are true, stay so. The error is the false clause from its cycle.
    fn add_edge(&mut self, edge: Hop<Self::Added>, premises: &[Literal], shift: Shift) -> Result<(), ClauseId> {
        let Err(path) = self.solver().insert(edge, premises, shift) else { return Ok(()) };
        Err(self.add_cycle(&path, edge, premises))
    }

    /// Records the clause against the cycle that `edge`, which needs `premises`, makes with a path of the graph.
    fn add_cycle(
        &mut self,
        path: &[Hop<Origin<Self::Given>>],
        edge: Hop<Self::Added>,
        premises: &[Literal],
    ) -> ClauseId {
        let (mut cycle, mut all_premises) = self.solver().labelled(path);
        cycle.push(edge.with_label(Label::Added(edge.label)));
        all_premises.extend_from_slice(premises);
        let lemma = self.explain(&cycle, &all_premises);
        self.solver().forbid(&all_premises, lemma, size_of_val(&*cycle))
    }

    /// Decides that an unassigned literal is true, and propagates it.
    fn decide(&mut self, literal: Literal) -> Result<Propagation, Stop> {
        self.solver().learner.decide(literal);
        self.propagate(Ok(()))
    }

    /// Learns from the false clause in `outcome`, if there is one. Then it propagates and applies every assigned literal,
    /// and learns from further conflicts until there are none.
    fn propagate(&mut self, mut outcome: Result<(), ClauseId>) -> Result<Propagation, Stop> {
        let mut propagation = Propagation::Extended;
        loop {
            if let Err(conflict) = outcome {
                self.solver().learner.learn(conflict).map_err(Stop::Refuted)?;
                undo_retracted(self);
                self.charge()?;
                propagation = Propagation::Backtracked;
            }
            let learner = &mut self.solver().learner;
            outcome = learner.propagate();
            if outcome.is_ok() {
                let Some(&literal) = learner.trail.get(learner.applied) else { return Ok(propagation) };
                outcome = self.apply(literal);
                match outcome {
                    Ok(()) => self.solver().learner.applied += 1,
                    // If the literal outlasts the conflict, it is applied again from the start.
                    Err(_) => self.solver().remove_edges_of(literal),
                }
            }
        }
    }

    /// Unassigns a literal by taking back the decision that it depends on, and tells if it did. It does so at most once
    /// for each lemma, so that the search cannot go round in circles.
    fn reopen(&mut self, literal: Literal) -> bool {
        let solver = self.solver();
        if solver.is_final(literal) || solver.lemmas_at_reopening == Some(solver.lemmas.len()) {
            return false;
        }
        solver.lemmas_at_reopening = Some(solver.lemmas.len());
        solver.learner.backtrack(solver.learner.level(literal) - 1);
        undo_retracted(self);
        true
    }
}

fn undo_retracted<'a>(theory: &mut impl Theory<'a>) {
    while let Some(literal) = theory.solver().learner.retracted.pop() {
        theory.solver().remove_edges_of(literal);
        theory.undo(literal);
    }
}

struct AddedEdge<Added> {
    label: Added,
    /// Its premise of the highest level, which backtracking unassigns first.
    last_premise: Option<Literal>,
    /// The next edge with the same last premise, or [`NONE`].
    next_dependent: EdgeId,
}

/// The state of a search: the order, the variables and clauses, and the added edges with their premises.
pub struct OrderSolver<'a, T: Theory<'a>> {
    /// The candidate order. Add edges to it only through [`Theory::add_edge`].
    pub order: IncrementalOrder<'a, T::Given>,
    learner: Learner,
    literals: HashMap<T::Atom, Literal>,
    /// By variable.
    atoms: Vec<T::Atom>,
    /// By variable: the start of a linked list of the edges that go when it is unassigned.
    first_dependent: Vec<EdgeId>,
    edges: Vec<AddedEdge<T::Added>>,
    /// All the premises of each edge that has several. Most edges have one.
    premises: HashMap<EdgeId, Literals>,
    lemmas: Vec<T::Lemma>,
    lemma_bytes: usize,
    lemmas_at_reopening: Option<usize>,
}

impl<'a, T: Theory<'a>> OrderSolver<'a, T> {
    /// Starts from `nodes`, a topological order of `given`.
    pub fn new(given: &'a Graph<T::Given>, nodes: Vec<Node>, backtracking: Backtracking) -> Self {
        OrderSolver {
            order: IncrementalOrder::new(given, nodes),
            learner: Learner::new(backtracking),
            literals: HashMap::default(),
            atoms: Vec::new(),
            first_dependent: Vec::new(),
            edges: Vec::new(),
            premises: HashMap::default(),
            lemmas: Vec::new(),
            lemma_bytes: 0,
            lemmas_at_reopening: None,
        }
    }

    /// The literal that says `atom` is true. Its variable is made on first use.
    pub fn literal(&mut self, atom: T::Atom) -> Literal {
        *self.literals.entry(atom).or_insert_with(|| {
            self.atoms.push(atom);
            self.first_dependent.push(NONE);
            Literal::new(self.learner.add_variable(), true)
        })
    }

    /// The same, if its variable has been made.
    #[inline]
    pub fn existing_literal(&self, atom: T::Atom) -> Option<Literal> {
        self.literals.get(&atom).copied()
    }

    /// What the variable of `literal` stands for.
    pub fn atom(&self, literal: Literal) -> T::Atom {
        self.atoms[literal.variable()]
    }

    /// `None` if it is unassigned.
    #[inline]
    pub fn value(&self, literal: Literal) -> Option<bool> {
        self.learner.value(literal)
    }

    /// Whether an assigned literal depends on no decision.
    pub fn is_final(&self, literal: Literal) -> bool {
        self.learner.level(literal) == 0
    }

    /// Records the clause that not all of `premises` hold. `bytes` is the heap memory of `lemma`. If they are all true,
    /// pass the clause to [`Theory::propagate`] as a conflict. Otherwise it has no effect until [`OrderSolver::watch`].
    pub fn forbid(&mut self, premises: &[Literal], lemma: T::Lemma, bytes: usize) -> ClauseId {
        self.lemma_bytes += size_of::<T::Lemma>() + bytes;
        self.lemmas.push(lemma);
        self.learner.add_lemma(premises.iter().map(|&premise| !premise).collect(), self.lemmas.len() as u32 - 1)
    }

    /// Has unit propagation use a clause from now on. Pass the result to [`Theory::propagate`].
    pub fn watch(&mut self, clause: ClauseId) -> Result<(), ClauseId> {
        self.learner.watch(clause)
    }

    /// The proof of a contradiction.
    pub fn refutation(&self, contradiction: Contradiction) -> impl Iterator<Item = Inference<T::Atom, &T::Lemma>> {
        proof::refutation(&self.learner, contradiction).into_iter().map(|line| match line {
            Inference::Lemma(number) => Inference::Lemma(&self.lemmas[number as usize]),
            Inference::Split { atom: variable, lines } => Inference::Split { atom: self.atoms[variable], lines },
        })
    }

    /// The work done since the last call, in nodes, clauses and literals visited.
    pub fn take_work(&mut self) -> u64 {
        self.order.take_work() + std::mem::take(&mut self.learner.work)
    }

    /// The memory that it holds, without the given graph.
    pub fn bytes(&self) -> usize {
        let per_variable = 2 * size_of::<(T::Atom, Literal)>() + size_of::<T::Atom>() + size_of::<EdgeId>();
        let own = self.lemma_bytes + self.atoms.len() * per_variable + size_of_val(&*self.edges);
        own + self.premises.capacity() * size_of::<(EdgeId, Literals)>() + self.order.bytes() + self.learner.bytes
    }

    fn insert(
        &mut self,
        edge: Hop<T::Added>,
        premises: &[Literal],
        shift: Shift,
    ) -> Result<(), Vec<Hop<Origin<T::Given>>>> {
        let last_premise = premises.iter().copied().max_by_key(|&premise| self.learner.level(premise));
        let is_tentative = last_premise.is_some_and(|premise| !self.is_final(premise));
        let id = self.order.insert([edge.from, edge.to], is_tentative, shift)?;
        let mut added = AddedEdge { label: edge.label, last_premise, next_dependent: NONE };
        if let Some(premise) = last_premise {
            added.next_dependent = std::mem::replace(&mut self.first_dependent[premise.variable()], id);
        }
        if premises.len() > 1 {
            self.premises.insert(id, Literals::from_slice(premises));
        }
        match self.edges.get_mut(id as usize) {
            Some(vacant) => *vacant = added,
            None => self.edges.push(added),
        }
        Ok(())
    }

    fn remove_edges_of(&mut self, literal: Literal) {
        let mut id = std::mem::replace(&mut self.first_dependent[literal.variable()], NONE);
        while id != NONE {
            self.order.remove(id);
            self.premises.remove(&id);
            id = self.edges[id as usize].next_dependent;
        }
    }

    /// A path with the theory's labels, and the premises of its edges.
    fn labelled(&self, path: &[Hop<Origin<T::Given>>]) -> (Vec<Hop<LabelOf<'a, T>>>, Literals) {
        let (mut hops, mut premises) = (Vec::with_capacity(path.len() + 1), Literals::new());
        for hop in path {
            match hop.label {
                Label::Given(label) => hops.push(hop.with_label(Label::Given(label))),
                Label::Added(id) => {
                    let edge = &self.edges[id as usize];
                    hops.push(hop.with_label(Label::Added(edge.label)));
                    premises.extend_from_slice(self.premises.get(&id).map_or(edge.last_premise.as_slice(), |all| all));
                }
            }
        }
        (hops, premises)
    }
}

type LabelOf<'a, T> = Label<<T as Theory<'a>>::Given, <T as Theory<'a>>::Added>;
