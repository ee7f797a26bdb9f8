//! Checks that a graph holds every legal beginning of an order, and that none is a whole order.
//!
//! The graph says which nodes there are and where each step leads. This file works out what each node stands for and
//! what can come next, from the level's definition and `step` alone. It visits each node once.
//!
//! Some steps may be missing, each because any whole order that begins with it can be changed into one that does not:
//!
//! - *Idle.* A pending operation that leaves the state as it was can be left out of the order.
//! - *Identical.* Of identical operations that can come next, one can change places with another. If both are pending,
//!   nothing waits for either. In a pruned graph at `linearizable` the one that returns first is tried: whatever waits
//!   for the other waits for it too.
//! - *Reads first*, in a pruned graph. A read that is legal now can move to the front, since it changes nothing here or
//!   where it stood. That is a law, or else it is checked in every state of the graph; by induction on the operations
//!   that remain, every state of a legal beginning is one of those.
//! - *Covered*, in a pruned graph. A step may lead to a node that differs only in having spent fewer pending
//!   operations, since every way to go on is open from there too.

use foldhash::{HashMap, HashSet};

use super::causal::Sources;
use super::{Subject, numbered, require};
use crate::kernel::budget::Meter;
use crate::kernel::history::{Groups, History, Level, OpId};
use crate::kernel::model::laws::Facts;
use crate::kernel::model::{Class, Stepper};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Closure, Rejected};

const WORD: usize = u32::BITS as usize;

/// A legal beginning of an order, as far as it matters to the rest.
#[derive(Clone, PartialEq, Eq)]
struct Beginning {
    /// Every ok operation from this position in the list of them is still to come.
    frontier: usize,
    /// So are these earlier ones, in call order.
    skipped: Vec<OpId>,
    /// A bit for each pending operation, set if it has taken effect.
    spent: Vec<u32>,
    /// The state of each key.
    states: Vec<u32>,
}

impl Beginning {
    fn covers(&self, other: &Beginning) -> bool {
        (self.frontier, &self.skipped, &self.states) == (other.frontier, &other.skipped, &other.states)
            && self.spent.iter().zip(&other.spent).all(|(own, others)| own | others == *others)
    }

    fn has_spent(&self, position: usize) -> bool {
        self.spent[position / WORD] & 1 << (position % WORD) != 0
    }

    fn bytes(&self) -> usize {
        size_of::<Beginning>() + size_of::<u32>() * (self.skipped.len() + self.spent.len() + self.states.len())
    }
}

/// An operation that can come next, with the state that it leaves its key in.
#[derive(Clone, Copy)]
struct Outcome {
    op: OpId,
    state: u32,
    changes_state: bool,
}

/// The orders of one history at one level.
struct Orders<'a> {
    subject: Subject<'a>,
    history: &'a History,
    facts: &'a Facts,
    pruned: bool,
    /// Each key's place in `steppers` and in [`Beginning::states`].
    places: HashMap<Value, usize>,
    steppers: Vec<Box<dyn Stepper + 'a>>,
    ok: Vec<OpId>,
    /// Those that could have had an effect.
    pending: Vec<OpId>,
    /// At `causal`: the process whose reads count, and the write that each read saw.
    viewer: Option<(Value, Sources)>,
    /// Operations that went first as reads though no law says that they are, by their key's place and their class.
    supposed_reads: HashSet<(usize, Class)>,
}

pub(super) fn check(subject: Subject, closure: &Closure) -> Result<(), Rejected> {
    let mut orders = Orders::new(subject, closure)?;
    let budget = subject.budget.side(u64::MAX);
    let mut meter = budget.meter();
    let mut nodes: Vec<Option<Beginning>> = vec![None; closure.nodes.len()];
    *nodes.first_mut().ok_or(Rejected::Invalid("the graph has no root".into()))? = Some(orders.empty());
    let (mut labelled, mut bytes) = (Vec::new(), 0);
    for (at, node) in closure.nodes.iter().enumerate() {
        let from = nodes[at].clone().ok_or_else(|| Rejected::Invalid(format!("no earlier node leads to node {at}")))?;
        require(!orders.is_whole(&from), format_args!("node {at} is a whole legal order"))?;
        if node.state as usize == labelled.len() {
            labelled.push(from.states.clone());
        }
        let is_labelled = labelled.get(node.state as usize) == Some(&from.states);
        require(is_labelled, format_args!("node {at} has the wrong state"))?;

        let listed: Vec<OpId> = node.next.iter().map(|&(op, _)| op).collect();
        let outcomes = orders.outcomes_of(&from, &listed, &mut meter)?;
        let outcomes = outcomes.ok_or_else(|| {
            Rejected::Invalid(format!("node {at} does not list just the operations that can come next"))
        })?;
        for (outcome, &(_, target)) in outcomes.into_iter().zip(&node.next) {
            let reached = orders.after(&from, outcome);
            let fits = match nodes.get_mut(target as usize) {
                Some(Some(known)) => *known == reached || (closure.pruned && known.covers(&reached)),
                Some(unmet) => {
                    bytes += reached.bytes();
                    *unmet = Some(reached);
                    true
                }
                None => false,
            };
            require(fits, format_args!("a step from node {at} does not lead to node {target}"))?;
        }
        meter.hold(bytes + orders.steppers.iter().map(|stepper| stepper.bytes()).sum::<usize>())?;
    }
    orders.confirm_reads(&mut meter)
}

impl<'a> Orders<'a> {
    fn new(subject: Subject<'a>, closure: &Closure) -> Result<Orders<'a>, Rejected> {
        let (history, parsed) = (subject.history, subject.ordered()?);
        let facts = parsed.facts();
        let is_causal = subject.level == Level::Causal;
        require(closure.viewer.is_some() == is_causal, "a proof has a viewer just when its level is causal")?;
        require(!(is_causal && closure.pruned), "a graph with a viewer cannot be pruned")?;
        let viewer = match closure.viewer {
            Some(viewer) => Some((numbered(history, viewer)?.process, Sources::of(history, facts)?)),
            None => None,
        };
        let (mut places, mut steppers) = (HashMap::default(), Vec::new());
        for (key, ops) in Groups::new(history, |id| (history.op(id).key, true)).iter() {
            places.insert(key, steppers.len());
            steppers.push(parsed.stepper(key, ops));
        }
        let (mut ok, mut pending) = (Vec::new(), Vec::new());
        for (id, op) in history.numbered() {
            if op.is_ok() {
                ok.push(id);
            } else if facts.class(id).is_some() {
                pending.push(id);
            }
        }
        let (pruned, supposed_reads) = (closure.pruned, HashSet::default());
        Ok(Orders { subject, history, facts, pruned, places, steppers, ok, pending, viewer, supposed_reads })
    }

    fn empty(&self) -> Beginning {
        Beginning {
            frontier: 0,
            skipped: Vec::new(),
            spent: vec![0; self.pending.len().div_ceil(WORD)],
            states: vec![0; self.steppers.len()],
        }
    }

    fn is_whole(&self, beginning: &Beginning) -> bool {
        beginning.frontier == self.ok.len() && beginning.skipped.is_empty()
    }

    fn place_of(&self, id: OpId) -> usize {
        self.places[&self.history.op(id).key]
    }

    fn contains(&self, beginning: &Beginning, id: OpId) -> bool {
        match self.ok.binary_search(&id) {
            Ok(position) => position < beginning.frontier && !beginning.skipped.contains(&id),
            Err(_) => self.pending.binary_search(&id).is_ok_and(|position| beginning.has_spent(position)),
        }
    }

    fn after(&self, from: &Beginning, Outcome { op, state, .. }: Outcome) -> Beginning {
        let mut next = from.clone();
        next.states[self.place_of(op)] = state;
        match self.ok.binary_search(&op) {
            Ok(position) if position < from.frontier => next.skipped.retain(|&skipped| skipped != op),
            Ok(position) => {
                next.skipped.extend(&self.ok[from.frontier..position]);
                next.frontier = position + 1;
            }
            Err(_) => {
                let position = self.pending.partition_point(|&pending| pending < op);
                next.spent[position / WORD] |= 1 << (position % WORD);
            }
        }
        next
    }

    /// The operations that are still to come and wait for no other: the ok ones by return, then the pending ones.
    fn ready(&self, from: &Beginning, meter: &mut Meter) -> Result<Vec<OpId>, Rejected> {
        // For each lane, the earliest return among the ok operations that are still to come. An operation waits if it
        // was called after that, and whatever it waits for comes before it in the list.
        let mut first_return = HashMap::<Value, u32>::default();
        let mut ready = Vec::new();
        for &id in from.skipped.iter().chain(&self.ok[from.frontier..]) {
            meter.spend(1)?;
            let op = self.history.op(id);
            let first_return = first_return.entry(self.subject.lane(op)).or_insert(op.ret);
            if op.call <= *first_return {
                ready.push(id);
                *first_return = op.ret.min(*first_return);
            } else if self.subject.level == Level::Linearizable {
                // There is one lane, so all later ones wait too.
                break;
            }
        }
        ready.sort_by_key(|&id| self.history.op(id).ret);
        meter.spend(self.pending.len() as u64)?;
        for (position, id) in self.pending.iter().enumerate() {
            let op = self.history.op(*id);
            if from.has_spent(position) {
                continue;
            }
            if first_return.get(&self.subject.lane(op)).is_none_or(|&first_return| op.call <= first_return) {
                ready.push(*id);
            } else if self.subject.level == Level::Linearizable {
                break;
            }
        }
        Ok(ready)
    }

    /// Adds to `outcomes` where the ready operation `id` can lead.
    fn try_next(&mut self, from: &Beginning, id: OpId, outcomes: &mut Vec<Outcome>) {
        let Some(class) = self.facts.class(id) else { return };
        let place = self.place_of(id);
        let before = from.states[place];
        let mut states = Vec::new();
        match &self.viewer {
            Some((_, sources)) if sources.of_read(id).is_some_and(|write| !self.contains(from, write)) => {}
            // Another process's read carries the causal order along, but need not be legal in this one's view.
            Some((viewer, _)) if self.history.op(id).process != *viewer && self.facts.only_reads(id) => {
                states.push(before)
            }
            _ => self.steppers[place].step(before, class, &mut states),
        }
        outcomes.extend(states.into_iter().map(|state| Outcome { op: id, state, changes_state: state != before }));
    }

    /// The outcome of each step that a node lists, if it lists all that it must and nothing else.
    fn outcomes_of(
        &mut self,
        from: &Beginning,
        listed: &[OpId],
        meter: &mut Meter,
    ) -> Result<Option<Vec<Outcome>>, Rejected> {
        let ready = self.ready(from, meter)?;
        let mut lone_read = Vec::new();
        if let [only] = *listed
            && self.pruned
            && ready.contains(&only)
            && self.history.op(only).is_ok()
        {
            self.try_next(from, only, &mut lone_read);
        }
        let goes_first = matches!(*lone_read, [Outcome { changes_state: false, .. }]);
        if goes_first && self.facts.only_reads(listed[0]) {
            return Ok(Some(lone_read));
        }

        let mut outcomes = Vec::new();
        let mut tried = HashSet::default();
        let tries_first_to_return = self.pruned && self.subject.level == Level::Linearizable;
        for id in ready {
            let op = self.history.op(id);
            let stands_for_others = !op.is_ok() || tries_first_to_return;
            if !stands_for_others || tried.insert((op.key, self.facts.class(id))) {
                self.try_next(from, id, &mut outcomes);
            }
        }
        outcomes.sort_by_key(|outcome| outcome.op);
        // A list that is out of order is refused below, whatever this search makes of it.
        outcomes.retain(|outcome| {
            outcome.changes_state || self.history.op(outcome.op).is_ok() || listed.binary_search(&outcome.op).is_ok()
        });
        if outcomes.iter().map(|outcome| &outcome.op).eq(listed) {
            return Ok(Some(outcomes));
        }
        if goes_first && let Some(class) = self.facts.class(listed[0]) {
            self.supposed_reads.insert((self.place_of(listed[0]), class));
            return Ok(Some(lone_read));
        }
        Ok(None)
    }

    /// Checks that what went first as a read changes none of the states that were met.
    fn confirm_reads(&mut self, meter: &mut Meter) -> Result<(), Rejected> {
        let met: Vec<u32> = self.steppers.iter().map(|stepper| stepper.count()).collect();
        let mut outcomes = Vec::new();
        for &(place, class) in &self.supposed_reads {
            for state in 0..met[place] {
                meter.spend(1)?;
                self.steppers[place].step(state, class, &mut outcomes);
                let is_unchanged = outcomes.iter().all(|&outcome| outcome == state);
                require(is_unchanged, "an operation goes first as a read, but can change the state")?;
            }
        }
        Ok(())
    }
}
