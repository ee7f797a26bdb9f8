//! A counterexample for any model, from `step` alone.
//!
//! The kernel follows every legal order to the first operation that none can explain: the *culprit*. That proves the
//! violation. The counterexample is then a few operations around the fault, and begins in the state that all earlier
//! ones had left. It is the first of these that fails with the culprit's result and passes without it:
//!
//! 1. The update that made the culprit's result possible, the update that made it impossible again, and the culprit.
//!    For a stale read these are `put 1`, `put 2` and `get → 1`, however far apart they are.
//! 2. The last two of those alone.
//! 3. The last few updates, with the operations that ran beside them.

use super::shrink::decide;
use crate::check::model::resumed::initial_after;
use crate::check::outcome::Finding;
use crate::check::workload::Workload;
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, OpId, Status};
use crate::kernel::model::{Class, Stepper};
use crate::kernel::objects::verify::{DeadEnd, Subject, Update, apply_all, dead_end, excerpt_of};
use crate::kernel::objects::{Excerpt, ObjectStep};
use crate::kernel::value::Syntax;
use crate::kernel::verdict::{Anomaly, Rejected, Verdict};

/// The search states that deciding one candidate may take.
const STATES_PER_CANDIDATE: u64 = 100_000;
/// A candidate of more operations is not worth shrinking.
const MOST_OPERATIONS: usize = 200;
/// How many of the possible states an explanation lists.
const MOST_STATES_SHOWN: usize = 3;
/// While replaying a long order, the states that it has passed are forgotten this often.
const STEPS_BETWEEN_FORGETTING: usize = 64;

/// How much following every order may cost. Past that the orders are multiplying, and the attempt is given up.
#[derive(Clone, Copy)]
pub(super) enum Effort {
    /// A proved counterexample exists already, and this search could only give a better explanation.
    Little,
    Full,
}

impl Effort {
    /// The steps that the kernel may try on a history of this length.
    fn steps(self, operations: usize) -> u64 {
        let per_operation = match self {
            Effort::Little => 100,
            Effort::Full => 10_000,
        };
        // A short history may be as concurrent as a long one.
        per_operation * (operations as u64).max(1000)
    }
}

/// A counterexample, with the step that takes it out of its history.
pub(super) struct Found {
    pub excerpt: Excerpt,
    pub counterexample: History,
    /// In the counterexample's terms, and with no proof yet.
    pub finding: Finding,
}

/// The counterexample for the key of the operation `blamed`, at `linearizable`. `None` if there are too many orders.
pub(super) fn find(
    history: &History,
    workload: &Workload,
    blamed: OpId,
    effort: Effort,
    budget: &Budget,
) -> Result<Option<Found>, Rejected> {
    let (entry, level) = (&workload.specification, Level::Linearizable);
    let steps = vec![ObjectStep::KeepKey(blamed)];
    let part = apply_all(history, entry, level, &steps, budget)?;
    let side = budget.side(effort.steps(part.ops.len()));
    Subject::with(&part, entry, level, budget, |subject| {
        let end = match dead_end(subject, &mut side.meter()) {
            Ok(Some(end)) => end,
            Ok(None) => return Err(Rejected::Invalid("the operations have a legal order".into())),
            Err(Rejected::Unchecked(_)) => return Ok(None),
            Err(rejected) => return Err(rejected),
        };
        let mut fault = Fault::new(subject, workload, end);
        let Some(Candidate { mut excerpt, counterexample }) = fault.counterexample() else { return Ok(None) };
        let finding = fault.finding(&counterexample, &excerpt.kept);
        // So far the operations were numbered within their key.
        for id in excerpt.kept.iter_mut().chain(&mut excerpt.reopened) {
            *id = history.ops.partition_point(|op| op.call < part.op(*id).call) as OpId;
        }
        excerpt.steps = steps;
        Ok(Some(Found { counterexample: excerpt_of(history, &excerpt)?, excerpt, finding }))
    })
}

/// The state that a counterexample begins in.
struct Start {
    /// The JSON of its initial value, or `None` for the model's own.
    initial: Option<String>,
}

struct Candidate {
    excerpt: Excerpt,
    counterexample: History,
}

/// The last stretch of a legal order in which the culprit's result was possible.
#[derive(Clone, Copy)]
struct LastChance {
    /// The place in the order of the update that began it, unless it began with the history.
    begun_by: Option<usize>,
    /// The place of the update that ended it.
    ended_by: usize,
    /// Whether the culprit would have left the state as it was.
    only_reads: bool,
}

/// The point at which every legal order stops, with what is needed to explain it.
struct Fault<'a> {
    subject: Subject<'a>,
    history: &'a History,
    workload: &'a Workload,
    culprit: OpId,
    /// The updates of one legal order, up to the culprit's return.
    updates: Vec<Update>,
    stepper: Box<dyn Stepper + 'a>,
    possible_states: usize,
    /// The first few of those, if the model can describe them.
    descriptions: Vec<String>,
    last_chance: Option<LastChance>,
}

impl<'a> Fault<'a> {
    fn new(subject: Subject<'a>, workload: &'a Workload, end: DeadEnd<'a>) -> Fault<'a> {
        let DeadEnd { culprit, states, updates, stepper } = end;
        let mut descriptions = Vec::new();
        for description in states.iter().take(MOST_STATES_SHOWN).filter_map(|&state| stepper.describe(state)) {
            // Long states are cut short, and may then look alike.
            if !descriptions.contains(&description) {
                descriptions.push(description);
            }
        }
        let mut fault = Fault {
            subject,
            history: subject.history,
            workload,
            culprit,
            updates,
            stepper,
            possible_states: states.len(),
            descriptions,
            last_chance: None,
        };
        fault.last_chance = fault.find_last_chance();
        fault
    }

    fn class(&self, op: OpId) -> Option<Class> {
        self.subject.parsed?.class(op)
    }

    /// The state after the update at `place`, or `None` if it is not legal in `state`. To bound memory, it now and then
    /// drops all stored states except `state` and `keep`.
    fn step(&mut self, state: u32, place: usize, keep: u32) -> Option<u32> {
        if place.is_multiple_of(STEPS_BETWEEN_FORGETTING) {
            self.stepper.retain(&mut [state, keep].into_iter());
        }
        let (Update { op, outcome }, mut outcomes) = (self.updates[place], Vec::new());
        self.stepper.step(state, self.class(op)?, &mut outcomes);
        outcomes.get(outcome as usize).copied()
    }

    fn find_last_chance(&mut self) -> Option<LastChance> {
        let class = self.class(self.culprit)?;
        let (mut state, mut outcomes, mut last) = (0, Vec::new(), None::<LastChance>);
        for place in 0..self.updates.len() {
            self.stepper.step(state, class, &mut outcomes);
            if !outcomes.is_empty() {
                let begun_by = match last {
                    Some(last) if last.ended_by + 1 == place => last.begun_by,
                    _ => place.checked_sub(1),
                };
                last = Some(LastChance { begun_by, ended_by: place, only_reads: outcomes == [state] });
            }
            state = self.step(state, place, 0)?;
        }
        last
    }

    fn counterexample(&mut self) -> Option<Candidate> {
        if let Some(LastChance { begun_by, ended_by, .. }) = self.last_chance {
            let with_beginning = begun_by.map(|begun_by| vec![begun_by, ended_by]);
            for places in with_beginning.into_iter().chain([vec![ended_by]]) {
                let ops = places.iter().map(|&place| self.updates[place].op).collect();
                let start = self.start_before(places[0])?;
                if let Some(candidate) = self.candidate(ops, &start) {
                    return Some(candidate);
                }
            }
        }
        let mut count = 1;
        loop {
            let first = self.updates.len().saturating_sub(count);
            let updates: Vec<OpId> = self.updates[first..].iter().map(|update| update.op).collect();
            let others = self.others_since(first);
            if updates.len() + others.len() > MOST_OPERATIONS {
                return None;
            }
            let start = self.start_before(first)?;
            let candidate = self.with_fewest_others(&updates, others, &start);
            if candidate.is_some() || first == 0 {
                return candidate;
            }
            count *= 2;
        }
    }

    /// The operations outside the order that were called after its first `count` updates had taken effect.
    fn others_since(&self, count: usize) -> Vec<OpId> {
        let (history, end) = (self.history, self.history.op(self.culprit).ret);
        // An update has taken effect by the time that it returns, or that any later one does.
        let from_last_done = count.checked_sub(1).map_or(&[][..], |last| &self.updates[last..]);
        let start = from_last_done.iter().map(|update| history.op(update.op).deadline()).min();
        let is_in_order = |id: OpId| self.updates[count..].iter().any(|update| update.op == id);
        let mut others = Vec::new();
        for (id, op) in history.numbered() {
            let is_in_time = start.is_none_or(|start| start < op.call) && op.call < end;
            if is_in_time && id != self.culprit && op.status != Status::Failed && !is_in_order(id) {
                others.push(id);
            }
        }
        others
    }

    /// The culprit with `updates`, and with as few of `others` as it takes to fail.
    fn with_fewest_others(&self, updates: &[OpId], mut others: Vec<OpId>, start: &Start) -> Option<Candidate> {
        let with = |others: &[OpId]| self.candidate([updates, others].concat(), start);
        if let Some(alone) = with(&[]) {
            return Some(alone);
        }
        let mut smallest = with(&others)?;
        for index in (0..others.len()).rev() {
            let dropped = others.remove(index);
            match with(&others) {
                Some(smaller) => smallest = smaller,
                None => others.insert(index, dropped),
            }
        }
        Some(smallest)
    }

    /// The state before the update at `place`, unless there is no way to write it down.
    fn start_before(&mut self, place: usize) -> Option<Start> {
        let (values, key) = (&self.history.values, self.history.op(self.culprit).key);
        let given = self.subject.parsed?.initial(key);
        let json = if place == 0 {
            given.map(|given| values.print(given, Syntax::Json).to_string())
        } else {
            let state = (0..place).try_fold(0, |state, place| self.step(state, place, 0))?;
            let written = self.stepper.to_initial(state);
            Some(written.or_else(|| initial_after(self.history, given, &self.shortest_way(state, place)))?)
        };
        // An initial value that is a map could be misread as a value for each key, so wrap it as `{key: value}`.
        let for_key = |json: String| match key.present() {
            Some(key) if json.starts_with('{') => {
                format!("{{\"#map\":[[{},{json}]]}}", values.print(key, Syntax::Json))
            }
            _ => json,
        };
        Some(Start { initial: json.map(for_key) })
    }

    /// A short sequence of updates that leads to the state `goal`, which the updates before `place` reach. It tries the
    /// most recent ones first, since older ones have often been overwritten.
    fn shortest_way(&mut self, goal: u32, place: usize) -> Vec<Update> {
        let mut count = 0;
        while count < place {
            let (mut state, mut way) = (0, Vec::new());
            for recent in place - count..place {
                if let Some(next) = self.step(state, recent, goal) {
                    state = next;
                    way.push(self.updates[recent]);
                }
            }
            if state == goal {
                return way;
            }
            count = 2 * count + 1;
        }
        self.updates[..place].to_vec()
    }

    /// The culprit with `ops`, if they fail with its result and pass without.
    fn candidate(&self, mut ops: Vec<OpId>, start: &Start) -> Option<Candidate> {
        let end = self.history.op(self.culprit).ret;
        ops.push(self.culprit);
        ops.sort_unstable();
        let is_open = |id: &OpId| self.history.op(*id).is_ok() && self.history.op(*id).ret > end;
        let reopened = ops.iter().copied().filter(is_open).collect();
        let initial = start.initial.clone();
        let excerpt = Excerpt { steps: Vec::new(), proof: None, is_enumerated: true, kept: ops, reopened, initial };
        let counterexample = excerpt_of(self.history, &excerpt).ok()?;

        let mut without_result = counterexample.clone();
        let culprit = excerpt.kept.binary_search(&self.culprit).ok()?;
        without_result.ops[culprit] = without_result.ops[culprit].reopened();
        let verdict = |history: &History| {
            let budget = self.subject.budget.side(STATES_PER_CANDIDATE);
            Some(decide(history, self.workload, Level::Linearizable, true, &budget)?.conclusion.verdict())
        };
        let is_to_blame =
            verdict(&counterexample)? == Verdict::Violation && verdict(&without_result)? == Verdict::Consistent;
        is_to_blame.then_some(Candidate { excerpt, counterexample })
    }

    /// `kept` gives each operation of `counterexample` its number in the history.
    fn finding(&self, counterexample: &History, kept: &[OpId]) -> Finding {
        let history = self.history;
        let precedes_culprit = |op: OpId| history.op(op).deadline() < history.op(self.culprit).call;
        let is_stale = |chance: LastChance| chance.only_reads && precedes_culprit(self.updates[chance.ended_by].op);
        let anomaly = if self.last_chance.is_some_and(is_stale) { Anomaly::StaleRead } else { Anomaly::NoValidOrder };

        let mut ops: Vec<OpId> = counterexample.numbered().map(|(id, _)| id).collect();
        ops.sort_by_key(|&id| kept[id as usize] == self.culprit);
        let account =
            format!("{} cannot be explained. {} {}", history.cite(self.culprit), self.states(), self.causes());
        Finding::about(counterexample, anomaly, ops, &account)
    }

    /// A sentence on the states that were possible.
    fn states(&self) -> String {
        let mut listed = self.descriptions.clone();
        if !listed.is_empty() && listed.len() < self.possible_states {
            listed.push(format!("{} more", self.possible_states - listed.len()));
        }
        match (self.possible_states, listed.join(" or ")) {
            (1, state) if state.is_empty() => {
                "When it returned, the one possible state did not give that result.".into()
            }
            (1, state) => {
                format!("When it returned, the state could only be {state}, which does not give that result.")
            }
            (count, states) if states.is_empty() => {
                format!("When it returned, {count} states were possible, and none gives that result.")
            }
            (_, states) => format!("When it returned, the state could be {states}, and none gives that result."),
        }
    }

    /// A sentence on the updates that led there.
    fn causes(&self) -> String {
        let Some(last) = self.updates.last() else { return "No earlier operation has to change the state.".into() };
        let cite = |update: &Update| self.history.cite(update.op);
        let changed = format!("In a legal order of the operations before it, {} last changed the state", cite(last));
        match self.last_chance {
            None => format!("{changed}, and no earlier state gives that result either."),
            Some(chance) if chance.ended_by + 1 == self.updates.len() => {
                format!("{changed}, and the result was possible until then.")
            }
            Some(chance) => {
                format!(
                    "{changed}, and the result was last possible just before {}.",
                    cite(&self.updates[chance.ended_by])
                )
            }
        }
    }
}
