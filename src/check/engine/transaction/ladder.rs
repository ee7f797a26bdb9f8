//! Decides several levels of one history, of which many follow from others.
//!
//! A schedule for a stronger level serves for each level that it implies, and is often far quicker to find, because the
//! stronger level leaves fewer choices. For example, a history that is asked to be `serializable` is first tried at
//! `strict-serializable`, where real time fixes most of the order.

use std::cell::RefCell;

use foldhash::HashSet;

use super::decide::{Decider, Decision, Detail, Request, Ruling};
use super::{conclusion, naming, unsupported};
use crate::check::engine::schedule::{self, Run, Search, Selection, Strategy, Turn};
use crate::check::outcome::{GraphStats, KeyOutcome, Outcome, VersionOrderSource};
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::history::{History, Level};
use crate::kernel::transactions::{Isolation, Precedence, Transactions};
use crate::kernel::verdict::{Reason, Verdict};

/// What `decided_by` says of a level that holds because a stronger one does.
const STRONGER_LEVEL: &str = "stronger-level";

/// The first turn of a level, in states for each step. A level that nobody asked for gets no other turn.
const SHARE: u64 = 20;
/// The same where the solver has to find snapshots, which takes more states even on an easy history.
const SNAPSHOT_SOLVER_SHARE: u64 = 80;
/// A shorter history gets the turns of one with this many steps.
const LEAST_STEPS: usize = 10_000;
/// Past this many steps, a history that passes a weak level is not also tried at the stronger ones, which would take
/// several times as long as what was asked.
const MOST_STEPS_TO_TRY_STRONGER: usize = 50_000;

pub(super) struct Ladder<'a, 'b> {
    decider: &'a Decider<'b>,
    selection: Selection,
    budget: &'a Budget,
    rulings: RefCell<Rulings<'b>>,
}

struct Rulings<'a> {
    recorded: &'a Transactions<'a>,
    /// The levels that have been tried, in order.
    tried: Vec<(Isolation, Ruling)>,
}

impl Rulings<'_> {
    /// The entry of a level that holds and implies this one, or else the last of this level itself.
    fn entry(&self, isolation: Isolation) -> Option<&(Isolation, Ruling)> {
        let holds = |(stronger, ruling): &&(Isolation, Ruling)| {
            self.recorded.implies(*stronger, isolation) && matches!(ruling.decision, Decision::Holds(_))
        };
        self.tried.iter().find(holds).or_else(|| self.tried.iter().rfind(|(tried, _)| *tried == isolation))
    }

    fn decision(&self, isolation: Isolation) -> Option<&Decision> {
        self.entry(isolation).map(|(_, ruling)| &ruling.decision)
    }

    fn holds(&self, isolation: Isolation) -> bool {
        matches!(self.decision(isolation), Some(Decision::Holds(_)))
    }

    /// Whether what broke another level breaks this one too.
    fn rules_out(&self, isolation: Isolation) -> bool {
        self.tried.iter().any(|(other, ruling)| match &ruling.decision {
            Decision::Broken(evidence, _) => {
                self.recorded.implies(isolation, *other)
                    || evidence.iter().any(|it| it.breaks(self.recorded, isolation))
            }
            _ => false,
        })
    }
}

fn isolations(levels: &[Level]) -> impl Iterator<Item = Isolation> {
    levels.iter().copied().filter_map(Isolation::of)
}

fn ran_out_of_states(decision: &Decision) -> bool {
    matches!(decision, Decision::Unknown(why) if why.reason == Reason::States)
}

/// A level that was asked for.
#[derive(Clone, Copy)]
struct Wanted<'l, 'a, 'b> {
    ladder: &'l Ladder<'a, 'b>,
    isolation: Isolation,
}

impl<'l> Wanted<'l, '_, '_> {
    /// The stronger levels that are worth a turn, the strongest first.
    fn open_rivals(self) -> Vec<Isolation> {
        let (ladder, wanted) = (self.ladder, self.isolation);
        let leaves_fewer_choices = |rival: Isolation| {
            ladder.decider.needs_solver(wanted) || (wanted.is_scheduled() && rival.precedence > wanted.precedence)
        };
        let recorded = ladder.decider.dependencies.recorded;
        let mut rivals: Vec<Isolation> = isolations(Level::PRINCIPAL_ISOLATION).collect();
        rivals.retain(|&rival| rival != wanted && rival.is_scheduled() && recorded.implies(rival, wanted));
        rivals.retain(|&rival| leaves_fewer_choices(rival) && ladder.is_open(rival));
        rivals
    }

    fn has_rivals(self) -> bool {
        self.ladder.selection.includes(STRONGER_LEVEL) && !self.open_rivals().is_empty()
    }

    /// Gives the first turn to each rival, and the later ones only to the strongest that is still open.
    fn try_rivals(self) -> Search<'l, ()>
    where
        Self: 'l,
    {
        let mut rivals = self.open_rivals();
        Box::new(move |turn| {
            let states = turn.limits().max_states.unwrap_or(u64::MAX);
            for &rival in &rivals {
                let side = turn.side(states);
                if self.ladder.is_open(rival) {
                    self.ladder.try_unasked(rival, &side);
                }
                turn.count(side.states());
                if self.ladder.rulings.borrow().holds(self.isolation) {
                    return Ok(Some(()));
                }
            }
            rivals.retain(|&rival| self.ladder.is_open(rival));
            rivals.truncate(1);
            if rivals.is_empty() { Ok(None) } else { Err(Exhausted::States) }
        })
    }

    fn try_itself(self, budget: &Budget) -> Turn<()> {
        let request = Request { isolation: self.isolation, detail: Detail::Full, selection: self.ladder.selection };
        let ruling = self.ladder.decider.decide(request, budget);
        if ran_out_of_states(&ruling.decision) {
            return Err(Exhausted::States);
        }
        self.ladder.rulings.borrow_mut().tried.push((self.isolation, ruling));
        Ok(Some(()))
    }
}

impl<'a, 'b> Ladder<'a, 'b> {
    pub fn new(decider: &'a Decider<'b>, selection: Selection, budget: &'a Budget) -> Self {
        let recorded = decider.dependencies.recorded;
        Ladder { decider, selection, budget, rulings: RefCell::new(Rulings { recorded, tried: Vec::new() }) }
    }

    fn history(&self) -> &'b History {
        self.decider.dependencies.recorded.history
    }

    /// The length by which turns are measured.
    fn length(&self) -> usize {
        self.history().steps.len().max(LEAST_STEPS)
    }

    /// Decides the levels that were asked for, the strongest first.
    pub fn answer_all(&self, levels: &[Level]) {
        let asked: Vec<Level> = Level::ISOLATION.iter().copied().filter(|level| levels.contains(level)).collect();
        for isolation in isolations(&asked) {
            if !self.rulings.borrow().holds(isolation) {
                self.answer(isolation);
            }
        }
    }

    /// Has a level take turns with its rivals. If none is open after the first round, it runs without interruption.
    fn answer(&self, isolation: Isolation) {
        let is_slow_to_start = self.decider.needs_solver(isolation) && isolation.reads_snapshots();
        let share = if is_slow_to_start { SNAPSHOT_SOLVER_SHARE } else { SHARE };
        let in_turns = Run::Restarting { share, attempt: Wanted::try_itself };
        let table = [
            Strategy {
                name: STRONGER_LEVEL,
                applies: Wanted::has_rivals,
                run: Run::Resuming { share, start: Wanted::try_rivals },
            },
            Strategy { name: "this-level", applies: Wanted::has_rivals, run: in_turns },
            Strategy { name: "this-level", applies: |wanted| !wanted.has_rivals(), run: Run::Once(Wanted::try_itself) },
        ];
        let wanted = Wanted { ladder: self, isolation };
        if let Err(exhausted) = schedule::run(&table, wanted, self.length(), Selection::All, self.budget) {
            self.rulings.borrow_mut().tried.push((isolation, Ruling::unknown(exhausted.into())));
        }
    }

    /// The first of the principal levels that can be shown to hold, once the `asked` ones have been answered.
    pub fn strongest(&self, asked: &[Level]) -> Option<Level> {
        let is_weak_pass = isolations(asked).all(|isolation| !isolation.is_scheduled())
            && isolations(asked).any(|isolation| self.rulings.borrow().holds(isolation));
        let tries_more = !is_weak_pass || self.history().steps.len() <= MOST_STEPS_TO_TRY_STRONGER;
        let most_states = self.budget.limits().max_states.unwrap_or(u64::MAX);
        let states = schedule::first_turn(SHARE, self.length()).min(most_states);
        let has_sessions = self.decider.dependencies.recorded.has_sessions();
        let is_map = self.history().header.model.as_deref() == Some(Transactions::ORDERED_MAP);
        for &level in if is_map { Transactions::LEVELS_OF_MAP } else { Level::PRINCIPAL_ISOLATION } {
            let isolation = Isolation::of(Isolation::level_meant(self.history(), level))?;
            // With no sessions recorded, a session level would claim more than was seen.
            if !has_sessions && isolation.precedence == Precedence::Session && isolation.is_scheduled() {
                continue;
            }
            let is_untried = self.rulings.borrow().decision(isolation).is_none();
            if tries_more && is_untried && self.is_open(isolation) {
                self.try_unasked(isolation, &self.budget.side(states));
            }
            if self.rulings.borrow().holds(isolation) {
                return Some(level);
            }
        }
        None
    }

    /// Whether more states could show that a level holds.
    fn is_open(&self, isolation: Isolation) -> bool {
        let rulings = self.rulings.borrow();
        rulings.decision(isolation).is_none_or(ran_out_of_states) && !rulings.rules_out(isolation)
    }

    fn try_unasked(&self, isolation: Isolation, budget: &Budget) {
        // Stronger levels by themselves still need the other strategies.
        let selection = if let Selection::Only(_) = self.selection { Selection::All } else { self.selection };
        let ruling = self.decider.decide(Request { isolation, detail: Detail::Verdict, selection }, budget);
        self.rulings.borrow_mut().tried.push((isolation, ruling));
    }

    pub fn outcome(&self, level: Level) -> Outcome {
        let rulings = self.rulings.borrow();
        let Some(isolation) = Isolation::of(level) else { return unsupported(level).into() };
        let (decided, Ruling { decision, by }) = rulings.entry(isolation).expect("the level was asked for");
        let dependencies = &self.decider.dependencies;
        let (mut blamed, mut stats) = (HashSet::default(), GraphStats::default());
        if let Decision::Broken(evidence, found) = decision {
            let sightings = dependencies.versions.sightings.iter().filter(|it| isolation.forbids(&it.anomaly));
            blamed.extend(sightings.map(|sighting| dependencies.versions.keys[sighting.key as usize].value));
            blamed.extend(evidence.iter().flat_map(|evidence| naming::keys(dependencies.recorded.history, evidence)));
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
            decided_by: if *decided == isolation { *by } else { Some(STRONGER_LEVEL) },
            refutes_linearizability: false,
        }
    }
}
