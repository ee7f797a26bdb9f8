//! Conflict-driven clause learning: two watched literals, and one learnt clause for each conflict, cut at the first
//! unique implication point. Each learnt clause records the resolutions that made it, for `proof`.
//!
//! It differs from a stand-alone SAT solver in three ways.
//!
//! - It makes no decisions, and most variables stay unassigned. The caller decides only what its replay finds at fault.
//! - Clauses arrive during the search. The caller's clauses are called lemmas.
//! - It can backtrack chronologically (Nadel and Ryvchin, 2018); see [`Backtracking`]. An implied literal gets the highest
//!   level among its reasons, which may be lower than the current one, so the trail is not sorted by level.
//!
//! It never restarts and never deletes a clause. Restarts made hard histories slower, and a proof needs the clauses.

use std::cmp::Reverse;
use std::ops::Not;

use smallvec::SmallVec;

use crate::check::engine::graph::NONE;

pub(super) type Variable = u32;
/// The number of a lemma or a learnt clause.
pub type ClauseId = u32;

/// Which decisions a conflict takes back. Say that it involves decisions 3 and 900, of 905.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backtracking {
    /// All after the second latest that it involves, here 4 to 905. This suits a search that goes over the history several
    /// times, whose old guesses would be in the way, and one whose conflicts real time keeps close together.
    Backjumping,
    /// The latest that it involves and those after it, here 900 to 905. This suits a single pass, which would otherwise
    /// lose the edges that hold its earlier repairs in place.
    Chronological,
}

/// A variable, or its negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Literal(u32);

impl Literal {
    pub(super) fn new(variable: Variable, is_positive: bool) -> Literal {
        Literal(2 * variable + u32::from(!is_positive))
    }

    pub(super) fn variable(self) -> usize {
        self.0 as usize / 2
    }

    /// Whether it says that its variable is true.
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

pub(super) type Literals = SmallVec<[Literal; 4]>;

/// A literal that was resolved away, and the clause that had implied it.
#[derive(Clone, Copy)]
pub(super) struct Resolution {
    pub literal: Literal,
    pub reason: ClauseId,
}

pub(super) enum Derivation {
    /// The caller's lemma of this number.
    Lemma(u32),
    Resolved {
        conflict: ClauseId,
        resolutions: Box<[Resolution]>,
        /// Literals that were left out because they are false at level 0. A proof resolves them last.
        omitted: Box<[Literal]>,
    },
}

pub(super) struct Clause {
    /// The first two are watched.
    pub literals: Literals,
    pub derivation: Derivation,
}

#[derive(Clone, Copy)]
struct Assignment {
    value: Option<bool>,
    /// The number of the latest decision that it depends on, counted from 1. At level 0 it holds for good.
    level: u32,
    /// The clause that implied it, or [`NONE`] for a decision.
    reason: ClauseId,
    /// Whether the analysis of the current conflict has met it.
    is_seen: bool,
}

/// An entry in a literal's watch list.
#[derive(Clone, Copy)]
struct Watch {
    clause: ClauseId,
    /// Another literal of the clause. While that is true, the clause need not be fetched.
    blocker: Literal,
}

/// The clauses cannot all hold: this one is false at level 0.
#[derive(Clone, Copy, Debug)]
pub struct Contradiction(pub(super) ClauseId);

pub(super) struct Learner {
    backtracking: Backtracking,
    assignments: Vec<Assignment>,
    pub clauses: Vec<Clause>,
    /// By literal: the clauses to look at when it turns false. It is only as long as the watched literals need.
    watches: Vec<Vec<Watch>>,
    /// The true literals, in the order of their assignment.
    pub trail: Vec<Literal>,
    /// Where each decision stands in the trail.
    decisions: Vec<usize>,
    /// How much of the trail has been propagated through the clauses.
    propagated: usize,
    /// How much of the trail the caller has put into effect. Backtracking adjusts it.
    pub applied: usize,
    /// The literals that have been unassigned, for the caller to take.
    pub retracted: Vec<Literal>,
    /// The clauses and literals looked at, for the caller to take.
    pub work: u64,
    pub bytes: usize,
}

impl Learner {
    pub fn new(backtracking: Backtracking) -> Learner {
        Learner {
            backtracking,
            assignments: Vec::new(),
            clauses: Vec::new(),
            watches: Vec::new(),
            trail: Vec::new(),
            decisions: Vec::new(),
            propagated: 0,
            applied: 0,
            retracted: Vec::new(),
            work: 0,
            bytes: 0,
        }
    }

    pub fn add_variable(&mut self) -> Variable {
        self.assignments.push(Assignment { value: None, level: 0, reason: NONE, is_seen: false });
        self.bytes += size_of::<Assignment>() + 2 * size_of::<Vec<Watch>>();
        self.assignments.len() as Variable - 1
    }

    pub fn variables(&self) -> usize {
        self.assignments.len()
    }

    #[inline]
    pub fn value(&self, literal: Literal) -> Option<bool> {
        self.assignments[literal.variable()].value.map(|value| value == literal.is_positive())
    }

    /// The decision level of an assigned literal.
    pub fn level(&self, literal: Literal) -> u32 {
        self.assignments[literal.variable()].level
    }

    /// The clause that implied an assigned literal.
    pub fn reason(&self, literal: Literal) -> ClauseId {
        self.assignments[literal.variable()].reason
    }

    /// Makes an unassigned literal true, at a new level.
    pub fn decide(&mut self, literal: Literal) {
        self.decisions.push(self.trail.len());
        self.assign(literal, self.decisions.len() as u32, NONE);
    }

    /// Assigns the first literal of a clause whose others are all false.
    fn imply(&mut self, clause: ClauseId) {
        let literals = &self.clauses[clause as usize].literals;
        self.assign(literals[0], self.highest_level(&literals[1..]), clause);
    }

    fn assign(&mut self, literal: Literal, level: u32, reason: ClauseId) {
        let value = Some(literal.is_positive());
        self.assignments[literal.variable()] = Assignment { value, level, reason, is_seen: false };
        self.trail.push(literal);
    }

    fn highest_level(&self, literals: &[Literal]) -> u32 {
        literals.iter().map(|&literal| self.level(literal)).max().unwrap_or(0)
    }

    /// Records the caller's lemma of this number: one of `literals` is true. It is not propagated unless it is watched.
    pub fn add_lemma(&mut self, mut literals: Literals, number: u32) -> ClauseId {
        literals.sort_unstable();
        literals.dedup();
        self.add_clause(Clause { literals, derivation: Derivation::Lemma(number) })
    }

    fn add_clause(&mut self, clause: Clause) -> ClauseId {
        self.bytes += size_of::<Clause>() + size_of_val(&*clause.literals);
        self.clauses.push(clause);
        self.clauses.len() as ClauseId - 1
    }

    /// Has a clause propagated from now on, and assigns what it implies already. The error is the clause, if it is false.
    pub fn watch(&mut self, clause: ClauseId) -> Result<(), ClauseId> {
        // The literals to watch are those that are not false, or else those that backtracking frees first.
        let mut literals = std::mem::take(&mut self.clauses[clause as usize].literals);
        literals.sort_unstable_by_key(|&literal| match self.value(literal) {
            Some(false) => Reverse(self.level(literal)),
            _ => Reverse(u32::MAX),
        });
        if let [first, second, ..] = literals[..] {
            self.add_watch(first, Watch { clause, blocker: second });
            self.add_watch(second, Watch { clause, blocker: first });
        }
        let value_at = |index| literals.get(index).map_or(Some(false), |&literal| self.value(literal));
        let values = [value_at(0), value_at(1)];
        self.clauses[clause as usize].literals = literals;
        match values {
            [Some(false), _] => return Err(clause),
            [None, Some(false)] => self.imply(clause),
            _ => {}
        }
        Ok(())
    }

    fn add_watch(&mut self, literal: Literal, watch: Watch) {
        if self.watches.len() <= literal.0 as usize {
            self.watches.resize(literal.0 as usize + 1, Vec::new());
        }
        self.watches[literal.0 as usize].push(watch);
    }

    /// Unit propagation. The error is a clause that has become false.
    pub fn propagate(&mut self) -> Result<(), ClauseId> {
        while let Some(&literal) = self.trail.get(self.propagated) {
            let falsified = !literal;
            if let Some(watches) = self.watches.get_mut(falsified.0 as usize) {
                let mut watches = std::mem::take(watches);
                let outcome = self.visit_watches(falsified, &mut watches);
                self.watches[falsified.0 as usize] = watches;
                outcome?;
            }
            self.propagated += 1;
        }
        Ok(())
    }

    fn visit_watches(&mut self, falsified: Literal, watches: &mut Vec<Watch>) -> Result<(), ClauseId> {
        self.work += watches.len() as u64;
        let mut index = 0;
        while let Some(&Watch { clause, blocker }) = watches.get(index) {
            if self.value(blocker) == Some(true) {
                index += 1;
                continue;
            }
            if self.move_watch(clause, falsified) {
                watches.swap_remove(index);
                continue;
            }
            let other = self.clauses[clause as usize].literals[0];
            match self.value(other) {
                None => self.imply(clause),
                Some(false) => return Err(clause),
                Some(true) => watches[index].blocker = other,
            }
            index += 1;
        }
        Ok(())
    }

    /// Tries to watch another literal in place of `falsified`. If not, the other watched literal is first in the clause.
    fn move_watch(&mut self, clause: ClauseId, falsified: Literal) -> bool {
        let (literals, assignments) = (&mut self.clauses[clause as usize].literals[..], &self.assignments);
        let is_true = |literal: Literal| assignments[literal.variable()].value == Some(literal.is_positive());
        if literals[0] == falsified {
            literals.swap(0, 1);
        }
        if is_true(literals[0]) {
            return false;
        }
        let Some(index) = (2..literals.len()).find(|&index| !is_true(!literals[index])) else { return false };
        literals.swap(1, index);
        let (blocker, watched) = (literals[0], literals[1]);
        self.add_watch(watched, Watch { clause, blocker });
        true
    }

    /// Unassigns every literal above `level`.
    pub fn backtrack(&mut self, level: u32) {
        let Some(&start) = self.decisions.get(level as usize) else { return };
        self.decisions.truncate(level as usize);
        let (mut kept, applied) = (start, self.applied);
        for index in start..self.trail.len() {
            let literal = self.trail[index];
            if self.level(literal) <= level {
                self.trail[kept] = literal;
                kept += 1;
            } else {
                self.assignments[literal.variable()].value = None;
                self.retracted.push(literal);
                self.applied -= usize::from(index < applied);
            }
        }
        self.trail.truncate(kept);
        // A literal that stays may have been passed over for the sake of one that goes.
        self.propagated = self.propagated.min(start);
    }

    /// Learns a clause from one that is false, backtracks, and assigns the literal that the new clause implies.
    pub fn learn(&mut self, conflict: ClauseId) -> Result<(), Contradiction> {
        let level = self.highest_level(&self.clauses[conflict as usize].literals);
        self.backtrack(level);
        if level == 0 {
            return Err(Contradiction(conflict));
        }
        let learnt = self.analyse(conflict, level);
        self.backtrack(match self.backtracking {
            Backtracking::Backjumping => self.highest_level(&learnt.literals[1..]),
            Backtracking::Chronological => level - 1,
        });
        let clause = self.add_clause(learnt);
        self.watch(clause).expect("backtracking has unassigned the first literal");
        Ok(())
    }

    /// Resolves the conflict's literals of `level` with their reasons, latest first, until only one is left. That one
    /// is first in the result.
    fn analyse(&mut self, conflict: ClauseId, level: u32) -> Clause {
        let (mut literals, mut omitted, mut resolutions) = (Literals::new(), Vec::new(), Vec::new());
        let (mut clause, mut unresolved, mut place) = (conflict, 0, self.trail.len());
        let implication_point = loop {
            self.work += self.clauses[clause as usize].literals.len() as u64;
            for &literal in &self.clauses[clause as usize].literals {
                let assignment = &mut self.assignments[literal.variable()];
                if assignment.is_seen || assignment.value == Some(literal.is_positive()) {
                    continue;
                }
                assignment.is_seen = true;
                match assignment.level {
                    0 => omitted.push(literal),
                    earlier if earlier < level => literals.push(literal),
                    _ => unresolved += 1,
                }
            }
            let is_unresolved = |literal: &Literal| {
                let assignment = &self.assignments[literal.variable()];
                assignment.is_seen && assignment.level == level
            };
            place = self.trail[..place].iter().rposition(is_unresolved).expect("a literal of this level is left");
            let literal = self.trail[place];
            self.assignments[literal.variable()].is_seen = false;
            unresolved -= 1;
            if unresolved == 0 {
                break literal;
            }
            clause = self.reason(literal);
            resolutions.push(Resolution { literal, reason: clause });
        };
        for literal in literals.iter().chain(&omitted) {
            self.assignments[literal.variable()].is_seen = false;
        }
        literals.insert(0, !implication_point);
        self.bytes += size_of_val(&*resolutions) + size_of_val(&*omitted);
        let derivation = Derivation::Resolved { conflict, resolutions: resolutions.into(), omitted: omitted.into() };
        Clause { literals, derivation }
    }
}
