//! The complete search: a SAT solver orients pairs of versions, under the theory that the graph stays acyclic.
//!
//! It starts with the one pair that fits neither way. Any other tentative pair that turns up in a cycle is taken
//! back and becomes a variable too, so the instance is only as large as the conflict, and each learnt clause
//! holds whatever the pairs outside it do.

use std::cell::Cell;

use batsat::{Callbacks, Lit, Solver, SolverInterface, SolverOpts, Theory, TheoryArg, lbool};
use foldhash::HashMap;

use super::Stop;
use super::choices::{Choices, Cycle, Pair, reversed, tentative};
use crate::check::engine::graph::Tag;
use crate::kernel::budget::Exhausted;

/// Orients the tentative pair `stuck`, whose edges are not in the graph, and turns others as needed.
pub(super) fn revise(choices: &mut Choices, stuck: u32) -> Result<(), Stop> {
    let exhausted = Cell::new(None);
    let mut solver = Solver::new(SolverOpts { min_learnts_lim: 2000, ..SolverOpts::default() }, Halt(&exhausted));
    let first = Lit::new(solver.new_var(lbool::FALSE, true), true);
    let mut theory = Acyclicity {
        variables: vec![(stuck, choices.pairs[stuck as usize])],
        turned: HashMap::from_iter([(stuck, first)]),
        choices,
        applied: Vec::new(),
        levels: Vec::new(),
        cycles: Vec::new(),
        bytes: 0,
        exhausted: &exhausted,
    };
    let result = solver.solve_limited_preserving_trail_th(&mut theory, &[]);
    match exhausted.get() {
        Some(exhausted) => Err(exhausted.into()),
        None if result == lbool::TRUE => Ok(()),
        None => Err(theory.choices.refuted(theory.cycles)),
    }
}

struct Halt<'a>(&'a Cell<Option<Exhausted>>);

impl Callbacks for Halt<'_> {
    fn stop(&self) -> bool {
        self.0.get().is_some()
    }
}

struct Acyclicity<'a, 'b> {
    choices: &'a mut Choices<'b>,
    /// By variable: its pair's number, and the orientation that stands for false, which the solver tries first.
    variables: Vec<(u32, Pair)>,
    /// By pair's number: the literal that turns it round.
    turned: HashMap<u32, Lit>,
    /// The pairs whose edges are in the graph, one for each literal at the start of the solver's trail.
    applied: Vec<u32>,
    /// The length of `applied` at each decision.
    levels: Vec<usize>,
    cycles: Vec<Cycle>,
    bytes: usize,
    exhausted: &'a Cell<Option<Exhausted>>,
}

impl Acyclicity<'_, '_> {
    /// Makes variables of the pairs in `cycle` that are none yet, and tells if there were any.
    fn adopt(&mut self, cycle: &Cycle, solver: &mut TheoryArg) -> bool {
        let before = self.variables.len();
        for number in tentative(cycle) {
            self.turned.entry(number).or_insert_with(|| {
                let pair = self.choices.pairs[number as usize];
                self.choices.retract(pair, Tag::Tentative(number));
                self.variables.push((number, self.choices.as_run(pair).unwrap_or(pair)));
                solver.mk_new_lit()
            });
        }
        self.variables.len() > before
    }

    fn conflict(&mut self, cycle: Cycle, solver: &mut TheoryArg) {
        let opposite = |number| {
            let turned = self.turned[&number];
            if solver.value(turned.var()) == lbool::TRUE { !turned } else { turned }
        };
        let clause: Vec<Lit> = tentative(&cycle).map(opposite).collect();
        solver.raise_conflict(&clause, false);
        self.bytes += size_of_val(&*cycle) + 128;
        self.cycles.push(cycle);
    }
}

impl Theory for Acyclicity<'_, '_> {
    fn partial_check(&mut self, solver: &mut TheoryArg) {
        while let Some(&literal) = solver.model().get(self.applied.len()) {
            if let Err(exhausted) = self.choices.charge(1, self.bytes) {
                self.exhausted.set(Some(exhausted));
            }
            let (number, unturned) = self.variables[literal.var().idx() as usize];
            let pair = if literal.sign() { reversed(unturned) } else { unturned };
            self.choices.pairs[number as usize] = pair;
            match self.choices.apply(pair, Tag::Tentative(number)) {
                Ok(()) => self.applied.push(number),
                Err(cycle) if self.adopt(&cycle, solver) => {}
                Err(cycle) => return self.conflict(cycle, solver),
            }
        }
    }

    /// The solver calls `partial_check` after every assignment, so nothing is left to check.
    fn final_check(&mut self, _: &mut TheoryArg) {}

    fn create_level(&mut self) {
        self.levels.push(self.applied.len());
    }

    fn pop_levels(&mut self, count: usize) {
        let Some(kept) = self.levels.drain(self.levels.len() - count..).next() else { return };
        for number in self.applied.drain(kept..) {
            self.choices.retract(self.choices.pairs[number as usize], Tag::Tentative(number));
        }
    }

    fn n_levels(&self) -> usize {
        self.levels.len()
    }

    fn explain_propagation(&mut self, _: Lit) -> &[Lit] {
        unreachable!("this theory raises conflicts and never propagates")
    }
}
