//! Clause learning that remembers how each clause was derived, so that a refutation can be written as a proof.
//!
//! It makes no decisions of its own, and need not assign every variable: the caller decides only what a fault in
//! its candidate execution makes it look at.

use std::ops::Not;

use crate::check::engine::graph::NONE;

pub(super) type Variable = u32;
pub(super) type ClauseId = u32;

/// A variable, or its negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Literal(u32);

impl Literal {
    pub fn new(variable: Variable, is_positive: bool) -> Literal {
        Literal(2 * variable + u32::from(!is_positive))
    }

    pub fn variable(self) -> Variable {
        self.0 / 2
    }

    pub fn is_positive(self) -> bool {
        self.0.is_multiple_of(2)
    }
}

impl Not for Literal {
    type Output = Literal;

    fn not(self) -> Literal {
        Literal(self.0 ^ 1)
    }
}

/// A literal that was resolved away, and the clause that had made it true.
#[derive(Clone, Copy)]
struct Resolution {
    literal: Literal,
    reason: ClauseId,
}

enum Derivation {
    /// The caller's lemma of this number.
    Lemma(u32),
    Resolved {
        conflict: ClauseId,
        resolutions: Vec<Resolution>,
        /// Literals that were left out for being false whatever is decided. A proof resolves them last.
        omitted: Vec<Literal>,
    },
}

struct Clause {
    /// The first two are watched.
    literals: Vec<Literal>,
    derivation: Derivation,
}

#[derive(Clone, Copy)]
struct Assignment {
    value: Option<bool>,
    /// How many decisions were in force.
    depth: u32,
    /// [`NONE`] for a decision.
    reason: ClauseId,
    is_marked: bool,
}

/// One line of a refutation.
#[derive(Clone, Copy)]
pub(super) enum Inference {
    Lemma(u32),
    /// Joins the earlier lines that refute `variable` being true, and being false.
    Split {
        variable: Variable,
        lines: [u32; 2],
    },
}

/// The clauses cannot all hold: this one is false with nothing decided.
pub(super) struct Contradiction(ClauseId);

#[derive(Default)]
pub(super) struct Learner {
    assignments: Vec<Assignment>,
    clauses: Vec<Clause>,
    /// By literal: the clauses to look at when it turns false.
    watchers: Vec<Vec<ClauseId>>,
    /// The true literals, in the order of their assignment.
    trail: Vec<Literal>,
    /// Where each decision stands in the trail.
    decisions: Vec<usize>,
    propagated: usize,
    /// The literals that have been unassigned, for the caller to take.
    pub retracted: Vec<Literal>,
    /// The clauses and literals looked at, for the caller to take.
    pub work: u64,
    pub bytes: usize,
}

impl Learner {
    pub fn add_variable(&mut self) -> Variable {
        self.assignments.push(Assignment { value: None, depth: 0, reason: NONE, is_marked: false });
        self.watchers.extend([Vec::new(), Vec::new()]);
        self.bytes += size_of::<Assignment>() + 2 * size_of::<Vec<ClauseId>>();
        self.assignments.len() as Variable - 1
    }

    fn assignment(&mut self, literal: Literal) -> &mut Assignment {
        &mut self.assignments[literal.variable() as usize]
    }

    #[inline]
    pub fn value(&self, literal: Literal) -> Option<bool> {
        self.assignments[literal.variable() as usize].value.map(|value| value == literal.is_positive())
    }

    /// How many decisions were in force when an assigned literal got its value.
    pub fn depth(&self, literal: Literal) -> u32 {
        self.assignments[literal.variable() as usize].depth
    }

    pub fn trail(&self) -> &[Literal] {
        &self.trail
    }

    /// Makes an unassigned literal true. All that is assigned must have been propagated.
    pub fn decide(&mut self, literal: Literal) {
        self.decisions.push(self.trail.len());
        self.assign(literal, NONE);
    }

    fn assign(&mut self, literal: Literal, reason: ClauseId) {
        let depth = self.decisions.len() as u32;
        *self.assignment(literal) = Assignment { value: Some(literal.is_positive()), depth, reason, is_marked: false };
        self.trail.push(literal);
    }

    /// Records the caller's lemma of this number: one of `literals` is true. It is not propagated unless watched.
    pub fn add_lemma(&mut self, mut literals: Vec<Literal>, number: u32) -> ClauseId {
        literals.sort_unstable();
        literals.dedup();
        self.add_clause(Clause { literals, derivation: Derivation::Lemma(number) })
    }

    fn add_clause(&mut self, clause: Clause) -> ClauseId {
        self.bytes += size_of::<Clause>() + size_of_val(&*clause.literals);
        self.clauses.push(clause);
        self.clauses.len() as ClauseId - 1
    }

    /// Has a clause propagated from now on, and tells if it has the two literals which that takes.
    pub fn watch(&mut self, clause: ClauseId) -> bool {
        let [first, second, ..] = self.clauses[clause as usize].literals[..] else { return false };
        self.watchers[first.0 as usize].push(clause);
        self.watchers[second.0 as usize].push(clause);
        true
    }

    /// Assigns what the watched clauses force, until one of them is false.
    pub fn propagate(&mut self) -> Option<ClauseId> {
        while let Some(&literal) = self.trail.get(self.propagated) {
            self.propagated += 1;
            let mut watchers = std::mem::take(&mut self.watchers[(!literal).0 as usize]);
            self.work += watchers.len() as u64;
            let mut conflict = None;
            let mut index = 0;
            while conflict.is_none() && index < watchers.len() {
                let clause = watchers[index];
                if self.watch_another(clause, !literal) {
                    watchers.swap_remove(index);
                    continue;
                }
                index += 1;
                let last_hope = self.clauses[clause as usize].literals[0];
                match self.value(last_hope) {
                    None => self.assign(last_hope, clause),
                    Some(false) => conflict = Some(clause),
                    Some(true) => {}
                }
            }
            self.watchers[(!literal).0 as usize] = watchers;
            if conflict.is_some() {
                return conflict;
            }
        }
        None
    }

    /// Tells if the watch on `falsified` has moved. If not, the other watched literal is first in the clause.
    fn watch_another(&mut self, clause: ClauseId, falsified: Literal) -> bool {
        let mut literals = std::mem::take(&mut self.clauses[clause as usize].literals);
        if literals[0] == falsified {
            literals.swap(0, 1);
        }
        let mut found = None;
        if self.value(literals[0]) != Some(true) {
            found = (2..literals.len()).find(|&index| self.value(literals[index]) != Some(false));
        }
        if let Some(index) = found {
            literals.swap(1, index);
            self.watchers[literals[1].0 as usize].push(clause);
        }
        self.clauses[clause as usize].literals = literals;
        found.is_some()
    }

    /// Takes back all but the first `depth` decisions, and what followed from them.
    pub fn backtrack(&mut self, depth: u32) {
        let Some(&kept) = self.decisions.get(depth as usize) else { return };
        self.decisions.truncate(depth as usize);
        for literal in self.trail.drain(kept..) {
            self.assignments[literal.variable() as usize].value = None;
            self.retracted.push(literal);
        }
        self.propagated = self.propagated.min(kept);
    }

    /// Learns from a clause that is false, takes back the decisions that it blames, and assigns what it then forces.
    pub fn learn(&mut self, conflict: ClauseId) -> Result<(), Contradiction> {
        let literals = &self.clauses[conflict as usize].literals;
        let depth = literals.iter().map(|&literal| self.depth(literal)).max().unwrap_or(0);
        self.backtrack(depth);
        if depth == 0 {
            return Err(Contradiction(conflict));
        }
        // Resolves the literals of the last decision away, latest first, until one is left.
        let (mut learnt, mut omitted, mut resolutions) = (Vec::new(), Vec::new(), Vec::new());
        let (mut clause, mut unresolved, mut place) = (conflict, 0, self.trail.len());
        let forced = loop {
            for index in 0..self.clauses[clause as usize].literals.len() {
                let literal = self.clauses[clause as usize].literals[index];
                self.work += 1;
                if self.value(literal) == Some(true) || self.assignment(literal).is_marked {
                    continue;
                }
                self.assignment(literal).is_marked = true;
                match self.depth(literal) {
                    0 => omitted.push(literal),
                    earlier if earlier < depth => learnt.push(literal),
                    _ => unresolved += 1,
                }
            }
            place -= 1;
            while !self.assignments[self.trail[place].variable() as usize].is_marked {
                place -= 1;
            }
            let literal = self.trail[place];
            self.assignment(literal).is_marked = false;
            unresolved -= 1;
            if unresolved == 0 {
                break !literal;
            }
            clause = self.assignment(literal).reason;
            resolutions.push(Resolution { literal, reason: clause });
        };
        for &literal in learnt.iter().chain(&omitted) {
            self.assignment(literal).is_marked = false;
        }
        learnt.sort_unstable_by_key(|&literal| std::cmp::Reverse(self.depth(literal)));
        self.backtrack(learnt.first().map_or(0, |&literal| self.depth(literal)));
        learnt.insert(0, forced);
        self.bytes += size_of_val(&*resolutions) + size_of_val(&*omitted);
        let derivation = Derivation::Resolved { conflict, resolutions, omitted };
        let clause = self.add_clause(Clause { literals: learnt, derivation });
        self.watch(clause);
        self.assign(forced, clause);
        Ok(())
    }

    /// The lemmas and splits that a contradiction rests on. The last line refutes everything.
    pub fn refutation(&self, Contradiction(conflict): Contradiction) -> Vec<Inference> {
        let mut support =
            Support { clauses: vec![false; self.clauses.len()], variables: vec![false; self.assignments.len()] };
        support.add(&self.clauses, conflict);
        // A reason speaks only of what was assigned before, so one pass backwards resolves every literal.
        let mut last_resolutions = Vec::new();
        for &literal in self.trail.iter().rev() {
            if support.variables[literal.variable() as usize] {
                let reason = self.assignments[literal.variable() as usize].reason;
                support.add(&self.clauses, reason);
                last_resolutions.push(Resolution { literal, reason });
            }
        }

        let mut proof = Vec::new();
        let mut lines = vec![NONE; self.clauses.len()];
        for (id, clause) in self.clauses.iter().enumerate().filter(|&(id, _)| support.clauses[id]) {
            match &clause.derivation {
                Derivation::Lemma(number) => {
                    lines[id] = proof.len() as u32;
                    proof.push(Inference::Lemma(*number));
                }
                Derivation::Resolved { conflict, resolutions, .. } => {
                    lines[id] = write_splits(&mut proof, &lines, *conflict, resolutions);
                }
            }
        }
        write_splits(&mut proof, &lines, conflict, &last_resolutions);
        proof
    }
}

/// What a contradiction rests on.
struct Support {
    clauses: Vec<bool>,
    /// Those that are assigned with nothing decided, and are yet to be resolved away.
    variables: Vec<bool>,
}

impl Support {
    fn add(&mut self, clauses: &[Clause], root: ClauseId) {
        for literal in &clauses[root as usize].literals {
            self.variables[literal.variable() as usize] = true;
        }
        let mut unvisited = vec![root];
        while let Some(clause) = unvisited.pop() {
            if std::mem::replace(&mut self.clauses[clause as usize], true) {
                continue;
            }
            if let Derivation::Resolved { conflict, resolutions, omitted } = &clauses[clause as usize].derivation {
                unvisited.push(*conflict);
                unvisited.extend(resolutions.iter().map(|resolution| resolution.reason));
                for literal in omitted {
                    self.variables[literal.variable() as usize] = true;
                }
            }
        }
    }
}

/// Gives the line of the result. `lines` has that of each clause.
fn write_splits(proof: &mut Vec<Inference>, lines: &[u32], conflict: ClauseId, resolutions: &[Resolution]) -> u32 {
    let mut line = lines[conflict as usize];
    for &Resolution { literal, reason } in resolutions {
        // The clause so far refutes the literal, and its reason refutes the opposite.
        let other = lines[reason as usize];
        let lines = if literal.is_positive() { [line, other] } else { [other, line] };
        line = proof.len() as u32;
        proof.push(Inference::Split { variable: literal.variable(), lines });
    }
    line
}
