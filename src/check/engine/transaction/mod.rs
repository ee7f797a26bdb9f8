//! Isolation levels of list-append and read/write-register transactions.
//!
//! `versions` works out each key by itself, `dependencies` joins the keys into a graph, and `decide` settles one
//! level with `cycles`, `visibility` or `search`. This module shares that work among levels.

mod cases;
mod cycles;
mod decide;
mod dependencies;
mod explain;
mod search;
mod versions;
mod visibility;

use foldhash::HashSet;

use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level};
use crate::kernel::verdict::{
    Conclusion, GraphStats, Isolation, KeyOutcome, Outcome, Precedence, Proof, Transactions, Undecided, Verdict,
    VersionOrderSource,
};
use decide::{Decider, Decision, Detail};

pub use explain::Teller;

/// The states that a level which nobody asked for may take: this many, and some for each step.
const LEAST_SIDE_STATES: u64 = 200_000;
const SIDE_STATES_PER_STEP: u64 = 20;

/// Decides each of `levels` for a history whose header names its model, and finds the strongest level that holds:
/// the first of [`Level::ISOLATION`] that could be shown to.
pub fn check(history: &History, levels: &[Level], budget: &Budget) -> (Vec<Outcome>, Option<Level>) {
    let checked = with_decider(history, budget, |decider| {
        let mut ladder = Ladder { decider, decided: Vec::new() };
        let side_states = LEAST_SIDE_STATES + SIDE_STATES_PER_STEP * history.steps.len() as u64;
        let side = || budget.side(side_states.min(budget.limits().max_states.unwrap_or(u64::MAX)));
        let asked = || ladder_rungs().filter(|(level, _)| levels.contains(level));
        // Each order that a level keeps leaves less to search, and a stronger level's schedule serves for a weaker.
        if let Some((first, wanted)) = asked().next().filter(|(_, isolation)| isolation.is_scheduled()) {
            let stronger = ladder_rungs().take_while(|&(level, _)| level != first);
            let mut stronger = stronger.filter(|(_, it)| it.implies(wanted) && it.precedence > wanted.precedence);
            stronger.any(|(_, isolation)| {
                let side = side();
                // The search that gave the answer is the one to count.
                ladder.holds(isolation, &side) && budget.meter().spend(side.states()).is_ok()
            });
        }
        asked().for_each(|(_, isolation)| ladder.answer(isolation, budget));
        // With no sessions recorded, a session level would claim more than was seen.
        let has_sessions = decider.dependencies.recorded.has_sessions();
        let mut rungs =
            ladder_rungs().filter(|(_, it)| has_sessions || it.precedence != Precedence::Session || !it.is_scheduled());
        let strongest = rungs.find(|&(_, isolation)| ladder.holds(isolation, &side())).map(|(level, _)| level);
        let edges = decider.dependencies.count();
        (levels.iter().map(|&level| ladder.outcome(level, edges)).collect(), strongest)
    });
    checked.unwrap_or_else(|conclusion| (levels.iter().map(|_| conclusion.clone().into()).collect(), None))
}

/// Decides one level and nothing more.
pub fn conclude(history: &History, level: Level, budget: &Budget) -> Conclusion {
    let Some(isolation) = Isolation::of(level) else { return unsupported(level) };
    with_decider(history, budget, |decider| conclusion(decider, &decider.decide(isolation, Detail::Full, budget)))
        .unwrap_or_else(|conclusion| conclusion)
}

fn with_decider<T>(history: &History, budget: &Budget, work: impl FnOnce(&Decider) -> T) -> Result<T, Conclusion> {
    let recorded = Transactions::of(history).map_err(Conclusion::Error)?;
    Ok(work(&Decider::new(&recorded, budget)?))
}

fn ladder_rungs() -> impl Iterator<Item = (Level, Isolation)> {
    Level::ISOLATION.iter().filter_map(|&level| Some((level, Isolation::of(level)?)))
}

fn unsupported(level: Level) -> Conclusion {
    Conclusion::Unknown(Undecided::foreign_level(level, "a transaction", Level::ISOLATION))
}

fn conclusion(decider: &Decider, decision: &Decision) -> Conclusion {
    let teller = Teller::of(decider.dependencies.recorded);
    match decision {
        Decision::Holds(witness) => Conclusion::Consistent(witness.clone().map(Proof::Transaction)),
        Decision::Broken(evidence, _) => Conclusion::Violation(evidence.iter().map(|it| teller.finding(it)).collect()),
        Decision::Unknown(undecided) => Conclusion::Unknown(undecided.clone()),
    }
}

/// The levels decided so far, from which others often follow.
struct Ladder<'a, 'b> {
    decider: &'a Decider<'b>,
    decided: Vec<(Isolation, Decision)>,
}

impl Ladder<'_, '_> {
    /// The decision of this level, or else that of a stronger one which holds.
    fn settled(&self, isolation: Isolation) -> Option<&Decision> {
        let holds = |(stronger, decision): &&(Isolation, _)| {
            stronger.implies(isolation) && matches!(decision, Decision::Holds(_))
        };
        let found = self.decided.iter().find(holds).or_else(|| self.decided.iter().rfind(|(it, _)| *it == isolation));
        found.map(|(_, decision)| decision)
    }

    /// Decides a level that was asked for.
    fn answer(&mut self, isolation: Isolation, budget: &Budget) {
        if !matches!(self.settled(isolation), Some(Decision::Holds(_))) {
            self.decided.push((isolation, self.decider.decide(isolation, Detail::Full, budget)));
        }
    }

    /// Whether a level can be shown to hold.
    fn holds(&mut self, isolation: Isolation, budget: &Budget) -> bool {
        let rules_out = |(other, decision): &(Isolation, Decision)| match decision {
            Decision::Broken(evidence, _) => {
                isolation.implies(*other) || evidence.iter().any(|it| it.breaks(isolation))
            }
            _ => false,
        };
        if self.settled(isolation).is_none() && !self.decided.iter().any(rules_out) {
            self.decided.push((isolation, self.decider.decide(isolation, Detail::Verdict, budget)));
        }
        matches!(self.settled(isolation), Some(Decision::Holds(_)))
    }

    fn outcome(&self, level: Level, edges: u64) -> Outcome {
        let Some((isolation, decision)) = Isolation::of(level).and_then(|it| Some((it, self.settled(it)?))) else {
            return unsupported(level).into();
        };
        let dependencies = &self.decider.dependencies;
        let (mut blamed, mut stats) = (HashSet::default(), GraphStats::default());
        if let Decision::Broken(evidence, found) = decision {
            let sightings = dependencies.versions.sightings.iter().filter(|it| isolation.forbids(&it.anomaly));
            blamed.extend(sightings.map(|sighting| dependencies.versions.keys[sighting.key as usize].value));
            blamed.extend(evidence.iter().flat_map(|evidence| Teller::of(dependencies.recorded).keys(evidence)));
            stats = *found;
        }
        let holds = matches!(decision, Decision::Holds(_));
        let is_searched = holds && isolation.is_scheduled();
        let keys = dependencies.versions.keys.iter().map(|key| KeyOutcome {
            key: key.value,
            // Keys are not independent, so a violation elsewhere leaves this one undecided.
            verdict: match holds {
                true => Verdict::Consistent,
                false if blamed.contains(&key.value) => Verdict::Violation,
                false => Verdict::Unknown,
            },
            reads: key.reads.into(),
            writes: key.writes.into(),
            unknown_source_reads: key.unknown_source_reads.into(),
            version_order_source: Some(match key.source {
                VersionOrderSource::Missing if is_searched => VersionOrderSource::Searched,
                source => source,
            }),
            check_ms: None,
        });
        Outcome {
            conclusion: conclusion(self.decider, decision),
            keys: keys.collect(),
            graph: Some(GraphStats { edges, ..stats }),
        }
    }
}
