//! What the search supposes, the edges that follow from it, and what it learns when they close a cycle.

use foldhash::HashMap;

use super::tables::{ChoiceId, Tables, WriteId};
use super::{Interruption, Solver};
use crate::check::engine::graph::{Hop, NONE, Node, Tag};
use crate::check::engine::transaction::cases::MOST_CASES;
use crate::check::engine::transaction::decide::Evidence;
use crate::check::engine::transaction::dependencies::{Link, tidied};
use crate::check::engine::transaction::learner::{ClauseId, Contradiction, Inference, Learner, Literal};
use crate::check::engine::transaction::versions::VersionId;
use crate::kernel::history::OpId;
use crate::kernel::verdict::{Case, DirectAnomaly, Edge, Grounds, Refutation, Source};

/// Something that holds in some executions and not in others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Premise {
    /// A read of a register, or an element of a list, comes from this write.
    Source(ChoiceId, WriteId),
    /// The first version of a key precedes the second.
    Order(VersionId, VersionId),
}

impl Premise {
    /// The premise that its variable stands for, and whether that is this one and not its opposite.
    fn variable(self) -> (Premise, bool) {
        match self {
            Premise::Order(earlier, later) if earlier > later => (Premise::Order(later, earlier), false),
            _ => (self, true),
        }
    }
}

/// An edge that there is if the premises hold.
pub(super) struct Claim {
    pub edge: Edge,
    pub premises: Vec<Premise>,
}

/// An edge that has been put in the graph.
struct AddedEdge {
    edge: Edge,
    literals: Vec<Literal>,
}

pub(super) struct Suppositions {
    learner: Learner,
    literals: HashMap<Premise, Literal>,
    /// By variable: what it stands for.
    premises: Vec<Premise>,
    /// By variable: the edges to take out when it is unassigned.
    dependents: Vec<Vec<u32>>,
    /// How much of the learner's trail has been put into effect.
    applied: usize,
    /// By choice: the write that is supposed to be its source.
    chosen: Vec<Option<WriteId>>,
    /// By transaction: of how many choices it is the supposed source.
    times_chosen: Vec<u32>,
    /// By transaction: how many added edges leave it.
    successors: Vec<u32>,
    /// By the number in their [`Tag`].
    edges: Vec<AddedEdge>,
    free_edges: Vec<u32>,
    lemmas: Vec<Case>,
    lemma_bytes: usize,
    /// How many lemmas there were when a premise was last reopened.
    reopened_at: Option<usize>,
}

impl Suppositions {
    pub fn new(tables: &Tables) -> Suppositions {
        Suppositions {
            learner: Learner::default(),
            literals: HashMap::default(),
            premises: Vec::new(),
            dependents: Vec::new(),
            applied: 0,
            chosen: vec![None; tables.choices.len()],
            times_chosen: vec![0; tables.may_sleep.len()],
            successors: vec![0; tables.may_sleep.len()],
            edges: Vec::new(),
            free_edges: Vec::new(),
            lemmas: Vec::new(),
            lemma_bytes: 0,
            reopened_at: None,
        }
    }

    pub fn is_source(&self, op: OpId) -> bool {
        self.times_chosen[op as usize] > 0
    }

    pub fn has_successors(&self, op: OpId) -> bool {
        self.successors[op as usize] > 0
    }

    pub fn add_work(&mut self, work: u64) {
        self.learner.work += work;
    }

    pub fn take_work(&mut self) -> u64 {
        std::mem::take(&mut self.learner.work)
    }

    pub fn bytes(&self) -> usize {
        let per_variable = 2 * size_of::<(Premise, Literal)>() + size_of::<Premise>() + size_of::<Vec<u32>>();
        self.learner.bytes + self.lemma_bytes + self.premises.len() * per_variable + 2 * size_of_val(&*self.edges)
    }

    fn literal(&mut self, premise: Premise) -> Literal {
        let (premise, is_positive) = premise.variable();
        let literal = *self.literals.entry(premise).or_insert_with(|| {
            self.premises.push(premise);
            self.dependents.push(Vec::new());
            Literal::new(self.learner.add_variable(), true)
        });
        if is_positive { literal } else { !literal }
    }

    /// Records that `case` refutes `literals`, which are all true, and gives the clause that is therefore false.
    fn add_lemma(&mut self, case: Case, literals: &[Literal]) -> ClauseId {
        self.lemma_bytes += size_of::<Case>() + size_of_val(case.sources()) + case.cycle().map_or(0, size_of_val);
        self.lemmas.push(case);
        self.learner.add_lemma(literals.iter().map(|&literal| !literal).collect(), self.lemmas.len() as u32 - 1)
    }
}

impl Solver<'_> {
    /// `None` if it is neither supposed nor ruled out.
    #[inline]
    pub(super) fn value(&self, premise: Premise) -> Option<bool> {
        let (premise, is_positive) = premise.variable();
        let value = self.suppositions.learner.value(*self.suppositions.literals.get(&premise)?)?;
        Some(value == is_positive)
    }

    /// The only source that `choice` could have, or the one that it is supposed to.
    #[inline]
    pub(super) fn known_source(&self, choice: ChoiceId) -> Option<WriteId> {
        self.tables.choices[choice as usize].sole.or(self.suppositions.chosen[choice as usize])
    }

    /// What it takes for `write` to be the source of `choice`: nothing, if it is the only one.
    pub(super) fn source_premise(&self, choice: ChoiceId, write: WriteId) -> Option<Premise> {
        self.tables.choices[choice as usize].sole.is_none().then_some(Premise::Source(choice, write))
    }

    /// That `earlier` precedes `later`, by what the history records or the level keeps, or else by supposition.
    pub(super) fn unlisted_order(&self, earlier: VersionId, later: VersionId) -> Claim {
        let grounds = self.dependencies.grounds(earlier, later, self.isolation.precedence);
        let premises = if grounds == Grounds::Assumed { vec![Premise::Order(earlier, later)] } else { Vec::new() };
        let [earlier, later] = [earlier, later].map(|version| self.versions.get(version).write);
        Claim { edge: Edge::Ww { earlier, later, grounds }, premises }
    }

    /// Makes all of `premises` true, in order, unless that runs into a conflict or one is false already.
    pub(super) fn suppose(&mut self, premises: &[Premise]) -> Result<Vec<Literal>, Interruption> {
        let mut literals = Vec::new();
        for &premise in premises {
            let literal = self.suppositions.literal(premise);
            literals.push(literal);
            match self.suppositions.learner.value(literal) {
                Some(true) => {}
                Some(false) => {
                    self.revisit(premise);
                    return Err(Interruption::Repaired);
                }
                None => {
                    self.suppositions.learner.decide(literal);
                    self.settle(None)?;
                }
            }
        }
        Ok(literals)
    }

    /// Has the replay go back to where it took `premise` for granted. An order that is ruled out has its opposite
    /// in the graph, so that has moved something already.
    fn revisit(&mut self, premise: Premise) {
        if let Premise::Source(choice, write) = premise {
            let at = match self.tables.choices[choice as usize] {
                element if element.element.is_some() => self.tables.writes[write as usize].at,
                register => register.read,
            };
            self.rewind(self.order.position(self.shape.layout.commit(at.op)));
        }
    }

    /// Puts an edge that the order goes against in the graph. The replay cannot go on after that.
    pub(super) fn impose<T>(&mut self, claim: Claim) -> Result<T, Interruption> {
        let literals = self.suppose(&claim.premises)?;
        let (from, to) = self.nodes(&claim.edge);
        if self.order.position(from) > self.order.position(to) {
            let conflict = self.add_edge(claim.edge, literals).err();
            self.settle(conflict)?;
        }
        Err(Interruption::Repaired)
    }

    /// Learns that `premises` cannot all hold, by the case that `refute` makes of their sources. Of those that are
    /// not supposed yet, the last is the one that gives way.
    pub(super) fn refute<T>(
        &mut self,
        premises: &[Premise],
        refute: impl FnOnce(Vec<Source>) -> Case,
    ) -> Result<T, Interruption> {
        let literals = self.suppose(premises)?;
        let conflict = self.suppositions.add_lemma(refute(self.sources(&literals)), &literals);
        self.settle(Some(conflict))?;
        Err(Interruption::Repaired)
    }

    pub(super) fn refute_by_anomaly<T>(
        &mut self,
        premises: &[Premise],
        anomaly: DirectAnomaly,
    ) -> Result<T, Interruption> {
        self.refute(premises, |sources| Case::SourcedAnomaly { sources, anomaly })
    }

    /// Learns that one of `candidates`, which are all ruled out, is the source of `choice`.
    pub(super) fn refute_sourceless(&mut self, choice: ChoiceId, candidates: &[WriteId]) -> Interruption {
        let mut literals = Vec::new();
        for &write in candidates {
            literals.push(!self.suppositions.literal(Premise::Source(choice, write)));
        }
        let choice = self.tables.choices[choice as usize];
        let case = Case::Sourceless { read: choice.read, element: choice.element };
        let conflict = self.suppositions.add_lemma(case, &literals);
        self.settle(Some(conflict)).err().unwrap_or(Interruption::Repaired)
    }

    fn sources(&self, literals: &[Literal]) -> Vec<Source> {
        let mut sources = Vec::new();
        for literal in literals {
            if let Premise::Source(choice, write) = self.suppositions.premises[literal.variable() as usize] {
                sources.push(self.tables.source(choice, write));
            }
        }
        sources.sort_unstable();
        sources.dedup();
        sources
    }

    /// Learns from `conflict`, if any, and then puts all that is assigned into effect. Succeeds only if nothing had
    /// to be taken back.
    fn settle(&mut self, mut conflict: Option<ClauseId>) -> Result<(), Interruption> {
        let mut outcome = Ok(());
        loop {
            if let Some(conflict) = conflict {
                self.suppositions.learner.learn(conflict).map_err(Interruption::Refuted)?;
                // The learner has just assigned one more literal, which is not in effect yet.
                self.retract(self.suppositions.learner.trail().len() - 1);
                self.meter.spend(1 + self.order.take_work() + self.suppositions.take_work())?;
                outcome = Err(Interruption::Repaired);
            }
            conflict = self.suppositions.learner.propagate();
            if conflict.is_none() {
                let Some(&literal) = self.suppositions.learner.trail().get(self.suppositions.applied) else {
                    return outcome;
                };
                conflict = self.apply(literal).err();
                self.suppositions.applied += usize::from(conflict.is_none());
            }
        }
    }

    fn apply(&mut self, literal: Literal) -> Result<(), ClauseId> {
        match self.suppositions.premises[literal.variable() as usize] {
            Premise::Order(first, second) => {
                let pair = if literal.is_positive() { [first, second] } else { [second, first] };
                let [earlier, later] = pair.map(|version| self.versions.get(version).write);
                self.add_edge(Edge::Ww { earlier, later, grounds: Grounds::Assumed }, vec![literal])
            }
            Premise::Source(choice, write) if literal.is_positive() => self.apply_source(choice, write, literal),
            Premise::Source(..) => Ok(()),
        }
    }

    fn apply_source(&mut self, choice: ChoiceId, write: WriteId, literal: Literal) -> Result<(), ClauseId> {
        let source = self.tables.source(choice, write);
        if let Some(rival) = self.suppositions.chosen[choice as usize] {
            let literals = [self.suppositions.literal(Premise::Source(choice, rival)), literal];
            let case = Case::Rivals([self.tables.source(choice, rival), source]);
            return Err(self.suppositions.add_lemma(case, &literals));
        }
        if let Some(at) = source.write {
            if source.element.is_some() {
                self.wake(at.op, self.cursor);
            } else {
                self.wake(at.op, self.order.position(source.read.op));
                self.add_edge(Edge::Wr { write: at, read: source.read }, vec![literal])?;
            }
            self.suppositions.times_chosen[at.op as usize] += 1;
        }
        self.suppositions.chosen[choice as usize] = Some(write);
        Ok(())
    }

    /// Whether `premise`, which is ruled out, is so only by what is supposed.
    pub(super) fn may_reopen(&self, premise: Premise) -> bool {
        self.suppositions.learner.depth(self.suppositions.literals[&premise]) > 0
    }

    /// Takes back the suppositions that rule `premise` out, and tells if it did. It does so only once for each
    /// lemma, so that the search cannot go round in circles.
    pub(super) fn reopen(&mut self, premise: Premise) -> bool {
        let Suppositions { learner, literals, lemmas, reopened_at, .. } = &mut self.suppositions;
        if reopened_at.replace(lemmas.len()) == Some(lemmas.len()) {
            return false;
        }
        learner.backtrack(learner.depth(literals[&premise]) - 1);
        self.retract(self.suppositions.learner.trail().len());
        true
    }

    /// Undoes the effects of the literals that the learner has unassigned. It has kept the first `intact`.
    fn retract(&mut self, intact: usize) {
        self.suppositions.applied = self.suppositions.applied.min(intact);
        while let Some(literal) = self.suppositions.learner.retracted.pop() {
            let variable = literal.variable() as usize;
            while let Some(number) = self.suppositions.dependents[variable].pop() {
                let edge = self.suppositions.edges[number as usize].edge;
                self.order.remove(self.nodes(&edge).1, Tag::Tentative(number));
                self.suppositions.successors[edge.ends()[0] as usize] -= 1;
                self.suppositions.free_edges.push(number);
            }
            if let Premise::Source(choice, write) = self.suppositions.premises[variable]
                && self.suppositions.chosen[choice as usize] == Some(write)
            {
                self.suppositions.chosen[choice as usize] = None;
                let writer = self.tables.writes[write as usize].at.op;
                if writer != NONE {
                    self.suppositions.times_chosen[writer as usize] -= 1;
                }
            }
        }
    }

    /// The nodes that an edge leaves and enters.
    fn nodes(&self, edge: &Edge) -> (Node, Node) {
        let (layout, [from, to]) = (self.shape.layout, edge.ends());
        match edge {
            Edge::Rw { .. } => (from, layout.commit(to)),
            Edge::Ww { .. } => (layout.commit(from), self.shape.overwriting(to)),
            _ => (layout.commit(from), to),
        }
    }

    /// Adds an edge for as long as `literals` are true, or gives the clause that its cycle makes false.
    fn add_edge(&mut self, edge: Edge, literals: Vec<Literal>) -> Result<(), ClauseId> {
        let (from, to) = self.nodes(&edge);
        let suppositions = &mut self.suppositions;
        let latest = literals.iter().copied().max_by_key(|&literal| suppositions.learner.depth(literal));
        let number = suppositions.free_edges.pop().unwrap_or(suppositions.edges.len() as u32);
        match suppositions.edges.get_mut(number as usize) {
            Some(vacant) => *vacant = AddedEdge { edge, literals },
            None => suppositions.edges.push(AddedEdge { edge, literals }),
        }
        let is_firm = latest.is_none_or(|literal| suppositions.learner.depth(literal) == 0);
        let tag = if is_firm { Tag::Firm(number) } else { Tag::Tentative(number) };
        if let Err(cycle) = self.order.insert(Hop { from, to, label: Link::RELAY }, tag) {
            let conflict = self.add_cycle(&cycle);
            self.suppositions.free_edges.push(number);
            return Err(conflict);
        }
        suppositions.successors[edge.ends()[0] as usize] += 1;
        if let Some(literal) = latest {
            suppositions.dependents[literal.variable() as usize].push(number);
        }
        Ok(())
    }

    /// Makes a lemma of a cycle of nodes, whose last edge is an added one.
    fn add_cycle(&mut self, cycle: &[Hop<(Link, Tag)>]) -> ClauseId {
        let (mut edges, mut literals, mut given) = (Vec::new(), Vec::new(), Vec::new());
        for hop in cycle {
            let (label, tag) = hop.label;
            let (Tag::Firm(number) | Tag::Tentative(number)) = tag else {
                given.push(Hop { from: hop.from, to: hop.to, label });
                continue;
            };
            for hop in self.shape.layout.condense(&std::mem::take(&mut given)) {
                edges.push(self.dependencies.edge(&hop, self.isolation.precedence));
            }
            let added = &self.suppositions.edges[number as usize];
            edges.push(added.edge);
            literals.extend(&added.literals);
        }
        let case = cycle_case(self.sources(&literals), &edges);
        self.suppositions.add_lemma(case, &literals)
    }

    pub(super) fn evidence(&self, contradiction: Contradiction) -> Evidence {
        let Suppositions { learner, premises, lemmas, .. } = &self.suppositions;
        let case = |inference| match inference {
            Inference::Lemma(number) => lemmas[number as usize].clone(),
            Inference::Split { variable, lines: cases } => match premises[variable as usize] {
                Premise::Source(choice, write) => {
                    Case::SourceSplit { source: self.tables.source(choice, write), cases }
                }
                Premise::Order(earlier, later) => {
                    Case::Split { writes: [earlier, later].map(|version| self.versions.get(version).write), cases }
                }
            },
        };
        let mut cases: Vec<Case> = learner.refutation(contradiction).into_iter().map(case).collect();
        if let [Case::SourcedAnomaly { anomaly, .. }] = cases[..] {
            Evidence::Direct(anomaly, 1)
        } else if cases.len() <= MOST_CASES {
            Evidence::Cycles(Refutation { cases })
        } else {
            cases.retain(|case| !case.is_split());
            Evidence::Unsplit(Refutation { cases })
        }
    }
}

/// The case for a forbidden cycle that there is if `sources` hold.
pub(super) fn cycle_case(sources: Vec<Source>, edges: &[Edge]) -> Case {
    let edges = tidied(edges);
    if sources.is_empty() { Case::Cycle(edges) } else { Case::SourcedCycle { sources, edges } }
}
