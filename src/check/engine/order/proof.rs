//! Writes out the resolution proof behind a contradiction, without the clauses that it does not need.
//!
//! A resolution step reads as a case split. From "`a` and `x` cannot both hold" and "`b` and not `x` cannot both hold"
//! follows "`a` and `b` cannot both hold", since `x` is either true or false.

use super::learner::{ClauseId, Contradiction, Derivation, Learner, Literal, Resolution};
use crate::check::engine::graph::NONE;

/// One line of a proof. Each line refutes a set of literals, and the last refutes the empty set.
#[derive(Clone, Copy, Debug)]
pub enum Inference<Atom, Lemma> {
    /// A clause that the theory gave.
    Lemma(Lemma),
    /// Refutes the other literals of two earlier lines.
    Split {
        /// What the two lines differ in.
        atom: Atom,
        /// The line that refutes the atom being true, and the one that refutes it being false.
        lines: [u32; 2],
    },
}

/// A line that names a variable and a lemma by their numbers.
type Line = Inference<usize, u32>;

pub(super) fn refutation(learner: &Learner, Contradiction(conflict): Contradiction) -> Vec<Line> {
    let mut core = Core { clauses: vec![false; learner.clauses.len()], variables: vec![false; learner.variables()] };
    core.add(learner, conflict);
    // A reason holds only literals that were assigned earlier, so one backward pass resolves every literal of level 0.
    let mut last_resolutions = Vec::new();
    for &literal in learner.trail.iter().rev() {
        if core.variables[literal.variable()] {
            let reason = learner.reason(literal);
            core.add(learner, reason);
            last_resolutions.push(Resolution { literal, reason });
        }
    }

    let mut proof = Proof { lines: Vec::new(), line_of_clause: vec![NONE; learner.clauses.len()] };
    for (id, clause) in learner.clauses.iter().enumerate().filter(|&(id, _)| core.clauses[id]) {
        proof.line_of_clause[id] = match &clause.derivation {
            Derivation::Lemma(number) => proof.push(Inference::Lemma(*number)),
            Derivation::Resolved { conflict, resolutions, .. } => proof.resolve(*conflict, resolutions),
        };
    }
    proof.resolve(conflict, &last_resolutions);
    proof.lines
}

/// The unsatisfiable core: what a contradiction rests on.
struct Core {
    clauses: Vec<bool>,
    /// The variables of level 0 that have to be resolved away at the end.
    variables: Vec<bool>,
}

impl Core {
    /// Adds a clause whose literals are all assigned at level 0, and the clauses that it was derived from.
    fn add(&mut self, learner: &Learner, root: ClauseId) {
        self.add_variables(&learner.clauses[root as usize].literals);
        let mut unvisited = vec![root];
        while let Some(clause) = unvisited.pop() {
            if std::mem::replace(&mut self.clauses[clause as usize], true) {
                continue;
            }
            let derivation = &learner.clauses[clause as usize].derivation;
            if let Derivation::Resolved { conflict, resolutions, omitted } = derivation {
                unvisited.push(*conflict);
                unvisited.extend(resolutions.iter().map(|resolution| resolution.reason));
                self.add_variables(omitted);
            }
        }
    }

    fn add_variables(&mut self, literals: &[Literal]) {
        for literal in literals {
            self.variables[literal.variable()] = true;
        }
    }
}

struct Proof {
    lines: Vec<Line>,
    line_of_clause: Vec<u32>,
}

impl Proof {
    fn push(&mut self, line: Line) -> u32 {
        self.lines.push(line);
        self.lines.len() as u32 - 1
    }

    /// Writes a chain of resolutions, and gives the line of its result.
    fn resolve(&mut self, conflict: ClauseId, resolutions: &[Resolution]) -> u32 {
        let mut line = self.line_of_clause[conflict as usize];
        for &Resolution { literal, reason } in resolutions {
            // The clause so far refutes the literal, and the literal's reason refutes its opposite.
            let other = self.line_of_clause[reason as usize];
            let lines = if literal.is_positive() { [line, other] } else { [other, line] };
            line = self.push(Inference::Split { atom: literal.variable(), lines });
        }
        line
    }
}
