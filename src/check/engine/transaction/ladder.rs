//! Decides several levels of one history, of which many follow from others.

use foldhash::HashSet;

use super::decide::{Decider, Decision, Detail};
use super::{Wording, conclusion, unsupported};
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::Level;
use crate::kernel::verdict::{
    GraphStats, Isolation, KeyOutcome, Outcome, Precedence, Reason, Verdict, VersionOrderSource, Visibility,
};

/// The states that a level which nobody asked for may take: this many, and some for each step.
const LEAST_SIDE_STATES: u64 = 200_000;
const SIDE_STATES_PER_STEP: u64 = 20;
/// How many times as many states each round of a race allows as the one before.
const GROWTH: u64 = 4;

/// The levels decided so far.
pub(super) struct Ladder<'a, 'b> {
    decider: &'a Decider<'b>,
    budget: &'a Budget,
    side_states: u64,
    decided: Vec<(Isolation, Decision)>,
}

fn isolations(levels: &[Level]) -> impl Iterator<Item = Isolation> {
    levels.iter().copied().filter_map(Isolation::of)
}

fn ran_out_of_states(decision: &Decision) -> bool {
    matches!(decision, Decision::Unknown(why) if why.reason == Reason::States)
}

impl<'a, 'b> Ladder<'a, 'b> {
    pub fn new(decider: &'a Decider<'b>, budget: &'a Budget) -> Self {
        let steps = decider.dependencies.recorded.history.steps.len() as u64;
        let side_states = LEAST_SIDE_STATES + SIDE_STATES_PER_STEP * steps;
        let side_states = side_states.min(budget.limits().max_states.unwrap_or(u64::MAX));
        Ladder { decider, budget, side_states, decided: Vec::new() }
    }

    /// Decides the levels that were asked for, the strongest first.
    pub fn answer_all(&mut self, levels: &[Level]) {
        let asked: Vec<Level> = Level::ISOLATION.iter().copied().filter(|level| levels.contains(level)).collect();
        for isolation in isolations(&asked) {
            if self.is_known_to_hold(isolation) {
                continue;
            } else if self.decider.needs_solver(isolation) {
                self.race(isolation);
                continue;
            }
            if self.decided.is_empty() && isolation.is_scheduled() {
                self.try_stricter_orders(isolation);
            }
            if !self.is_known_to_hold(isolation) {
                self.decided.push((isolation, self.decider.decide(isolation, Detail::Full, self.budget)));
            }
        }
    }

    /// Each order that a level keeps leaves less to search, and a stronger level's schedule serves for a weaker.
    fn try_stricter_orders(&mut self, wanted: Isolation) {
        for stronger in isolations(Level::PRINCIPAL_ISOLATION) {
            if stronger.implies(wanted) && stronger.precedence > wanted.precedence {
                let side = self.budget.side(self.side_states);
                // The search that gave the answer is the one to count.
                if self.holds(stronger, &side) && self.budget.meter().spend(side.states()).is_ok() {
                    return;
                }
            }
        }
    }

    /// Decides a level at which the solver has much freedom. A stronger level leaves it less, and is often far
    /// quicker to satisfy, so those that are still open take turns with it on growing budgets.
    fn race(&mut self, wanted: Isolation) {
        let is_rival = |other: &Isolation| other.is_scheduled() && other.implies(wanted) && *other != wanted;
        let mut rivals: Vec<Isolation> = isolations(Level::PRINCIPAL_ISOLATION).filter(is_rival).collect();
        // Many stores that only promise less serve reads from a prefix of one log.
        let prefix = Isolation { visibility: Visibility::Prefix, ..wanted };
        if wanted.visibility == Visibility::Causal && self.decider.dependencies.versions.has_ambiguous_reads {
            rivals.push(prefix);
        }
        let most_states = self.budget.limits().max_states.unwrap_or(u64::MAX);
        // A level without snapshots is seldom hard, and should not wait long for its turn.
        let mut states = if wanted.reads_snapshots() { GROWTH * self.side_states } else { self.side_states };
        loop {
            for &rival in &rivals {
                let is_open = self.settled(rival).is_none_or(ran_out_of_states) && !self.is_ruled_out(rival);
                if is_open {
                    let side = self.budget.side(states.min(most_states));
                    self.decided.push((rival, self.decider.decide(rival, Detail::Verdict, &side)));
                    if self.is_known_to_hold(wanted) {
                        return self.budget.count(side.states());
                    }
                }
            }
            // Only the strongest that is still open stays in the race.
            rivals.retain(|&rival| self.settled(rival).is_some_and(ran_out_of_states) && !self.is_ruled_out(rival));
            rivals.truncate(1);
            let attempt = |budget: &Budget| match self.decider.decide(wanted, Detail::Full, budget) {
                decision if ran_out_of_states(&decision) => Err(Exhausted::States),
                decision => Ok(decision),
            };
            let decision =
                if rivals.is_empty() { attempt(self.budget).map(Some) } else { self.budget.attempt(states, attempt) };
            match decision {
                Ok(None) => states = states.saturating_mul(GROWTH),
                Ok(Some(decision)) => return self.decided.push((wanted, decision)),
                Err(exhausted) => return self.decided.push((wanted, Decision::Unknown(exhausted.into()))),
            }
        }
    }

    /// The first of the principal levels that can be shown to hold.
    pub fn strongest(&mut self) -> Option<Level> {
        let has_sessions = self.decider.dependencies.recorded.has_sessions();
        for &level in Level::PRINCIPAL_ISOLATION {
            let isolation = Isolation::of(level)?;
            // With no sessions recorded, a session level would claim more than was seen.
            let is_vacuous = !has_sessions && isolation.precedence == Precedence::Session && isolation.is_scheduled();
            if !is_vacuous && self.holds(isolation, &self.budget.side(self.side_states)) {
                return Some(level);
            }
        }
        None
    }

    /// The decision of a level that holds and implies this one, or else the last of this level itself.
    fn settled(&self, isolation: Isolation) -> Option<&Decision> {
        let holds = |(stronger, decision): &&(Isolation, _)| {
            stronger.implies(isolation) && matches!(decision, Decision::Holds(_))
        };
        let found = self.decided.iter().find(holds).or_else(|| self.decided.iter().rfind(|(it, _)| *it == isolation));
        found.map(|(_, decision)| decision)
    }

    fn is_known_to_hold(&self, isolation: Isolation) -> bool {
        matches!(self.settled(isolation), Some(Decision::Holds(_)))
    }

    /// Whether what broke another level breaks this one too.
    fn is_ruled_out(&self, isolation: Isolation) -> bool {
        let history = self.decider.dependencies.recorded.history;
        self.decided.iter().any(|(other, decision)| match decision {
            Decision::Broken(evidence, _) => {
                isolation.implies(*other) || evidence.iter().any(|it| it.breaks(history, isolation))
            }
            _ => false,
        })
    }

    /// Whether a level can be shown to hold.
    fn holds(&mut self, isolation: Isolation, budget: &Budget) -> bool {
        if self.settled(isolation).is_none() && !self.is_ruled_out(isolation) {
            self.decided.push((isolation, self.decider.decide(isolation, Detail::Verdict, budget)));
        }
        self.is_known_to_hold(isolation)
    }

    pub fn outcome(&self, level: Level) -> Outcome {
        let Some((isolation, decision)) = Isolation::of(level).and_then(|it| Some((it, self.settled(it)?))) else {
            return unsupported(level).into();
        };
        let dependencies = &self.decider.dependencies;
        let (mut blamed, mut stats) = (HashSet::default(), GraphStats::default());
        if let Decision::Broken(evidence, found) = decision {
            let sightings = dependencies.versions.sightings.iter().filter(|it| isolation.forbids(&it.anomaly));
            blamed.extend(sightings.map(|sighting| dependencies.versions.keys[sighting.key as usize].value));
            blamed.extend(evidence.iter().flat_map(|evidence| Wording::of(dependencies.recorded).keys(evidence)));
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
            graph: Some(GraphStats { edges: dependencies.count(), ..stats }),
            decided_by: None,
        }
    }
}
