//! The solver's variables, the edges that follow from them, and the cases that its proofs are made of.
//!
//! A variable says that a read saw a certain write, or that one version of a key precedes another. The first adds a
//! `wr` edge and the second a `ww` edge. An `rw` edge needs both, and is added only once the replay finds it broken.

use super::tables::{Choice, ChoiceId, WriteId};
use super::{Interruption, Solver};
use crate::check::engine::graph::{Hop, NONE, Node};
use crate::check::engine::order::{
    ClauseId, Contradiction, Inference, Label, Literal, OrderSolver, Propagation, Shift, Theory,
};
use crate::check::engine::transaction::decide::Evidence;
use crate::check::engine::transaction::dependencies::{Link, tidied};
use crate::check::engine::transaction::versions::VersionId;
use crate::kernel::budget::Exhausted;
use crate::kernel::transactions::{Case, DirectAnomaly, Edge, Grounds, Source};

/// Something that holds in some executions and not in others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Premise {
    /// A read of a register, or an element of a list, comes from this write.
    Source(ChoiceId, WriteId),
    /// The first version of a key precedes the second.
    Order(VersionId, VersionId),
}

impl Premise {
    /// The premise that its variable stands for, and whether that is this one and not its opposite. The two orders of
    /// a pair of versions share a variable.
    fn atom(self) -> (Premise, bool) {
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

impl<'a> Theory<'a> for Solver<'a> {
    type Atom = Premise;
    type Given = Link;
    type Added = Edge;
    type Lemma = Case;

    fn solver(&mut self) -> &mut OrderSolver<'a, Self> {
        &mut self.search
    }

    fn apply(&mut self, literal: Literal) -> Result<(), ClauseId> {
        match self.search.atom(literal) {
            Premise::Order(first, second) => {
                let pair = if literal.is_positive() { [first, second] } else { [second, first] };
                let [earlier, later] = pair.map(|version| self.versions.get(version).write);
                self.add_dependency(Edge::Ww { earlier, later, grounds: Grounds::Assumed }, &[literal])
            }
            Premise::Source(choice, write) if literal.is_positive() => self.apply_source(choice, write, literal),
            Premise::Source(..) => Ok(()),
        }
    }

    fn undo(&mut self, literal: Literal) {
        if let Premise::Source(choice, write) = self.search.atom(literal)
            && self.chosen[choice as usize] == Some(write)
        {
            self.chosen[choice as usize] = None;
            let writer = self.tables.writes[write as usize].at.op;
            if writer != NONE {
                self.times_chosen[writer as usize] -= 1;
            }
        }
    }

    fn explain(&self, cycle: &[Hop<Label<Link, Edge>>], premises: &[Literal]) -> Case {
        let (mut edges, mut given) = (Vec::new(), Vec::new());
        for hop in cycle {
            match hop.label {
                Label::Given(link) => given.push(hop.with_label(link)),
                Label::Added(edge) => {
                    for hop in self.shape.layout.condense(&std::mem::take(&mut given)) {
                        edges.push(self.dependencies.edge(&hop, self.isolation.precedence));
                    }
                    edges.push(edge);
                }
            }
        }
        cycle_case(self.sources(premises), &edges)
    }

    fn charge(&mut self) -> Result<(), Exhausted> {
        self.meter.spend(1 + self.search.take_work())
    }
}

impl Solver<'_> {
    /// `None` if it is neither supposed nor ruled out.
    #[inline]
    pub(super) fn value(&self, premise: Premise) -> Option<bool> {
        let (atom, is_positive) = premise.atom();
        let value = self.search.value(self.search.existing_literal(atom)?)?;
        Some(value == is_positive)
    }

    pub(super) fn literal(&mut self, premise: Premise) -> Literal {
        let (atom, is_positive) = premise.atom();
        let literal = self.search.literal(atom);
        if is_positive { literal } else { !literal }
    }

    /// Whether a premise that is ruled out is so only because of earlier decisions.
    pub(super) fn may_reopen(&self, premise: Premise) -> bool {
        self.search.existing_literal(premise.atom().0).is_some_and(|literal| !self.search.is_final(literal))
    }

    /// The only source that `choice` could have, or the one that it is supposed to.
    #[inline]
    pub(super) fn known_source(&self, choice: ChoiceId) -> Option<WriteId> {
        self.tables.choices[choice as usize].sole.or(self.chosen[choice as usize])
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

    /// Decides that all of `premises` are true, in order. It stops at a conflict, or at one that is false already.
    pub(super) fn suppose(&mut self, premises: &[Premise]) -> Result<Vec<Literal>, Interruption> {
        let mut literals = Vec::new();
        for &premise in premises {
            let literal = self.literal(premise);
            literals.push(literal);
            match self.search.value(literal) {
                Some(true) => {}
                Some(false) => {
                    self.revisit(premise);
                    return Err(Interruption::Repaired);
                }
                None => {
                    if self.decide(literal)? == Propagation::Backtracked {
                        return Err(Interruption::Repaired);
                    }
                }
            }
        }
        Ok(literals)
    }

    /// Has the replay go back to where it took the false `premise` for granted. For an order there is nothing to do:
    /// the edge of its opposite has moved a node, and the replay resumes there.
    fn revisit(&mut self, premise: Premise) {
        if let Premise::Source(choice, write) = premise {
            let at = match self.tables.choices[choice as usize] {
                element if element.element.is_some() => self.tables.writes[write as usize].at,
                register => register.read,
            };
            self.rewind(self.order().position(self.shape.layout.commit(at.op)));
        }
    }

    /// Supposes the premises of an edge that the order goes against, and adds it. This always interrupts the replay.
    pub(super) fn impose<T>(&mut self, claim: Claim) -> Result<T, Interruption> {
        let literals = self.suppose(&claim.premises)?;
        let (from, to) = self.nodes(&claim.edge);
        if self.order().position(from) > self.order().position(to) {
            let outcome = self.add_dependency(claim.edge, &literals);
            self.propagate(outcome)?;
        }
        Err(Interruption::Repaired)
    }

    /// Learns that `premises` cannot all hold, by the case that `refute` makes of their sources. Of those that are
    /// not supposed yet, the last is the one that becomes false.
    pub(super) fn refute<T>(
        &mut self,
        premises: &[Premise],
        refute: impl FnOnce(Vec<Source>) -> Case,
    ) -> Result<T, Interruption> {
        let literals = self.suppose(premises)?;
        let conflict = self.add_case(refute(self.sources(&literals)), &literals);
        self.propagate(Err(conflict))?;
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
            literals.push(!self.literal(Premise::Source(choice, write)));
        }
        let case = self.sourceless_case(choice, &mut literals);
        let conflict = self.add_case(case, &literals);
        match self.propagate(Err(conflict)) {
            Ok(_) => Interruption::Repaired,
            Err(stop) => stop.into(),
        }
    }

    /// Records that `case` refutes `literals`, which are all true, and gives the clause that is therefore false.
    fn add_case(&mut self, case: Case, literals: &[Literal]) -> ClauseId {
        let bytes = size_of_val(case.sources()) + case.cycle().map_or(0, size_of_val);
        self.search.forbid(literals, case, bytes)
    }

    /// The case that one of the possible sources of `choice` must hold. The insert of a pending transaction needs one
    /// only because some read saw that transaction, and the premise of that is added to `literals`.
    fn sourceless_case(&mut self, choice: ChoiceId, literals: &mut Vec<Literal>) -> Case {
        let Choice { read, element, .. } = self.tables.choices[choice as usize];
        if self.dependencies.op(read.op).is_ok() {
            return Case::Sourceless { read, element };
        }
        let known = (0..self.tables.choices.len() as ChoiceId).filter_map(|it| Some((it, self.known_source(it)?)));
        let witnesses = known.filter(|&(_, write)| self.tables.writes[write as usize].at.op == read.op);
        let witness = witnesses.min_by_key(|&(witness, write)| self.source_premise(witness, write).is_some());
        let (witness, write) = witness.expect("a pending transaction that nobody saw is put to sleep");
        let (seen, mut sources) = (self.tables.source(witness, write), Vec::new());
        if let Some(premise) = self.source_premise(witness, write) {
            literals.push(self.literal(premise));
            sources.push(seen);
        }
        Case::SourcelessPendingInsert { insert: read, seen, sources }
    }

    fn sources(&self, literals: &[Literal]) -> Vec<Source> {
        let mut sources = Vec::new();
        for &literal in literals {
            if let Premise::Source(choice, write) = self.search.atom(literal) {
                sources.push(self.tables.source(choice, write));
            }
        }
        sources.sort_unstable();
        sources.dedup();
        sources
    }

    fn apply_source(&mut self, choice: ChoiceId, write: WriteId, literal: Literal) -> Result<(), ClauseId> {
        let source = self.tables.source(choice, write);
        if let Some(rival) = self.chosen[choice as usize] {
            let literals = [self.literal(Premise::Source(choice, rival)), literal];
            return Err(self.add_case(Case::Rivals([self.tables.source(choice, rival), source]), &literals));
        }
        if let Some(at) = source.write {
            if source.element.is_some() {
                self.wake(at.op, self.cursor);
            } else {
                self.wake(at.op, self.order().position(self.read_point(choice as usize)));
                self.add_dependency(self.register_sight(choice as usize, write).edge, &[literal])?;
            }
            self.times_chosen[at.op as usize] += 1;
        }
        self.chosen[choice as usize] = Some(write);
        Ok(())
    }

    /// The nodes that an edge leaves and enters.
    fn nodes(&self, edge: &Edge) -> (Node, Node) {
        let (layout, [from, to]) = (self.shape.layout, edge.ends());
        match edge {
            Edge::Rw { .. } => (from, layout.commit(to)),
            _ if !self.isolation.ends_at_snapshot(self.dependencies.recorded, edge) => {
                (layout.commit(from), layout.commit(to))
            }
            _ => (layout.commit(from), to),
        }
    }

    /// Adds an edge for as long as `premises` are true, or gives the clause that its cycle makes false.
    fn add_dependency(&mut self, edge: Edge, premises: &[Literal]) -> Result<(), ClauseId> {
        let (from, to) = self.nodes(&edge);
        self.add_edge(Hop { from, to, label: edge }, premises, Shift::Fewest)
    }

    pub(super) fn evidence(&self, contradiction: Contradiction) -> Evidence {
        let case = |inference: Inference<Premise, &Case>| match inference {
            Inference::Lemma(case) => case.clone(),
            Inference::Split { atom: Premise::Source(choice, write), lines } => {
                Case::SourceSplit { source: self.tables.source(choice, write), cases: lines }
            }
            Inference::Split { atom: Premise::Order(earlier, later), lines } => {
                Case::Split { writes: [earlier, later].map(|version| self.versions.get(version).write), cases: lines }
            }
        };
        Evidence::of_cases(self.search.refutation(contradiction).map(case).collect())
    }
}

/// The case for a forbidden cycle that there is if `sources` hold.
pub(super) fn cycle_case(sources: Vec<Source>, edges: &[Edge]) -> Case {
    let edges = tidied(edges);
    if sources.is_empty() { Case::Cycle(edges) } else { Case::SourcedCycle { sources, edges } }
}
