//! Arranges cycles that rest on supposed version orders into a case split that leaves no order out.

use foldhash::HashMap;

use super::learner::{Contradiction, Inference, Learner, Literal, Variable};
use crate::kernel::verdict::{Case, Edge, StepId};

/// The work after which a case split is given up as too large to be of use.
const MOST_WORK: u64 = 20_000_000;
/// The most cases that a proof is written with.
pub(super) const MOST_CASES: usize = 200_000;

/// The cases that refute every order, the last assuming nothing, given that each order closes one of `cycles`.
pub(super) fn split(cycles: &[Vec<Edge>]) -> Option<Vec<Case>> {
    let mut learner = Learner::default();
    // By variable: the writes, in the order that it stands for.
    let mut pairs: Vec<[StepId; 2]> = Vec::new();
    let mut variables = HashMap::default();
    let mut short_clauses = Vec::new();
    for (cycle, number) in cycles.iter().zip(0..) {
        let mut literals = Vec::new();
        for [earlier, later] in cycle.iter().filter_map(Edge::assumption) {
            let pair = [earlier.min(later), earlier.max(later)];
            let variable = *variables.entry(pair).or_insert_with(|| {
                pairs.push(pair);
                learner.add_variable()
            });
            literals.push(!Literal::new(variable, earlier < later));
        }
        let first = literals.first().copied();
        let clause = learner.add_lemma(literals, number);
        if !learner.watch(clause) {
            short_clauses.push((clause, first));
        }
    }

    let mut contradict = || -> Result<(), Contradiction> {
        for &(clause, literal) in &short_clauses {
            match literal {
                Some(literal) if learner.value(literal) == Some(true) => continue,
                Some(literal) if learner.value(literal).is_none() => learner.decide(!literal),
                _ => {}
            }
            learner.learn(clause)?;
        }
        let mut undecided = 0..pairs.len() as Variable;
        while learner.work < MOST_WORK {
            if let Some(conflict) = learner.propagate() {
                learner.learn(conflict)?;
                learner.work += u64::from(undecided.start);
                learner.retracted.clear();
                undecided.start = 0;
                continue;
            }
            let mut literals = undecided.by_ref().map(|variable| Literal::new(variable, true));
            let Some(literal) = literals.find(|&literal| learner.value(literal).is_none()) else { break };
            learner.decide(literal);
        }
        Ok(())
    };
    let contradiction = contradict().err()?;
    let proof = learner.refutation(contradiction);
    let case = |inference: &Inference| match *inference {
        Inference::Lemma(number) => Case::Cycle(cycles[number as usize].clone()),
        Inference::Split { variable, lines } => Case::Split { writes: pairs[variable as usize], cases: lines },
    };
    (proof.len() <= MOST_CASES).then(|| proof.iter().map(case).collect())
}
