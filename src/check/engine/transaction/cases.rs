//! Arranges cycles that rest on supposed version orders into a case split that leaves no order out.

use foldhash::HashMap;

use crate::kernel::verdict::{Case, Edge, StepId};

/// The clause visits after which a case split is given up as too large to be of use.
const MOST_WORK: usize = 20_000_000;
const MOST_CASES: usize = 200_000;

/// Twice the number of a pair of writes, plus one if they are supposed in descending order.
type Supposition = usize;

/// Suppositions that cannot all hold, and the case that shows it.
struct Clause {
    suppositions: Vec<Supposition>,
    case: u32,
}

#[derive(Default)]
struct Splitter {
    pairs: Vec<[StepId; 2]>,
    cases: Vec<Case>,
    clauses: Vec<Clause>,
    /// By supposition: the clauses that hold it.
    occurrences: Vec<Vec<usize>>,
    holds: Vec<bool>,
    /// What is supposed so far, each with the clause that rules out its opposite, unless it is a guess.
    trail: Vec<(Supposition, Option<usize>)>,
    work: usize,
}

/// The cases that refute every order, the last assuming nothing, given that each order closes one of `cycles`.
pub(super) fn split(cycles: Vec<Vec<Edge>>) -> Option<Vec<Case>> {
    let mut splitter = Splitter::default();
    let mut numbers = HashMap::default();
    for cycle in cycles {
        let mut suppose = |[earlier, later]: [StepId; 2]| {
            let pair = [earlier.min(later), earlier.max(later)];
            let number = *numbers.entry(pair).or_insert_with(|| {
                splitter.pairs.push(pair);
                splitter.pairs.len() - 1
            });
            2 * number + usize::from(later < earlier)
        };
        let suppositions = cycle.iter().filter_map(Edge::assumption).map(&mut suppose).collect();
        splitter.cases.push(Case::Cycle(cycle));
        splitter.learn(Clause { suppositions, case: splitter.cases.len() as u32 - 1 });
    }
    loop {
        let conflict = splitter.conflict()?;
        let clause = splitter.resolve(conflict);
        if clause.suppositions.is_empty() {
            return Some(needed(splitter.cases, clause.case));
        }
        splitter.learn(clause);
    }
}

impl Splitter {
    fn learn(&mut self, mut clause: Clause) {
        clause.suppositions.sort_unstable();
        clause.suppositions.dedup();
        self.occurrences.resize(self.pairs.len() * 2, Vec::new());
        self.holds.resize(self.pairs.len() * 2, false);
        clause.suppositions.iter().for_each(|&supposition| self.occurrences[supposition].push(self.clauses.len()));
        self.clauses.push(clause);
    }

    /// Supposes what is forced, and guesses the rest, until some clause has all its suppositions hold.
    fn conflict(&mut self) -> Option<usize> {
        let mut queue: Vec<usize> = (0..self.clauses.len()).rev().collect();
        let mut unguessed = 0..self.pairs.len();
        while self.work < MOST_WORK && self.cases.len() < MOST_CASES {
            self.work += 1;
            let (supposition, reason) = match queue.pop() {
                None => (2 * unguessed.find(|pair| !self.holds[2 * pair] && !self.holds[2 * pair + 1])?, None),
                Some(clause) => {
                    let mut open = self.clauses[clause].suppositions.iter().filter(|&&it| !self.holds[it]);
                    match (open.next(), open.next()) {
                        (None, _) => return Some(clause),
                        (Some(&last), None) if !self.holds[last ^ 1] => (last ^ 1, Some(clause)),
                        _ => continue,
                    }
                }
            };
            self.holds[supposition] = true;
            self.trail.push((supposition, reason));
            queue.extend(&self.occurrences[supposition]);
        }
        None
    }

    /// Splits on each forced supposition behind a conflict, which leaves a clause of guesses, and clears the trail.
    fn resolve(&mut self, conflict: usize) -> Clause {
        let Clause { ref suppositions, mut case } = self.clauses[conflict];
        let mut suppositions: foldhash::HashSet<Supposition> = suppositions.iter().copied().collect();
        while let Some((supposition, reason)) = self.trail.pop() {
            self.holds[supposition] = false;
            let Some(reason) = reason.filter(|_| suppositions.remove(&supposition)) else { continue };
            let reason = &self.clauses[reason];
            suppositions.extend(reason.suppositions.iter().filter(|&&other| other != supposition ^ 1));
            let cases = if supposition % 2 == 0 { [case, reason.case] } else { [reason.case, case] };
            case = self.cases.len() as u32;
            self.cases.push(Case::Split { writes: self.pairs[supposition / 2], cases });
        }
        Clause { suppositions: suppositions.into_iter().collect(), case }
    }
}

/// The case `last` and those that it rests on, renumbered.
fn needed(cases: Vec<Case>, last: u32) -> Vec<Case> {
    let mut is_needed = vec![false; cases.len()];
    is_needed[last as usize] = true;
    for (index, case) in cases.iter().enumerate().rev() {
        if let (true, Case::Split { cases, .. }) = (is_needed[index], case) {
            cases.iter().for_each(|&case| is_needed[case as usize] = true);
        }
    }
    let (mut kept, mut numbers) = (Vec::new(), Vec::new());
    for (mut case, is_needed) in cases.into_iter().zip(is_needed) {
        numbers.push(kept.len() as u32);
        if let Case::Split { cases, .. } = &mut case {
            *cases = cases.map(|case| numbers[case as usize]);
        }
        kept.extend(is_needed.then_some(case));
    }
    kept
}
