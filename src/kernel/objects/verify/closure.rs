//! Checks a proof that a history has no legal order.
//!
//! The proof is a graph of every way to begin such an order. A node is a legal prefix, and an edge appends one
//! operation. If every node lists all the operations that can come next, and no node holds all the ok operations, there
//! is no whole order. For `write 1; write 2; read → 1` the graph is `[] → [write 1] → [write 1, write 2]`, and nothing
//! can follow the last.
//!
//! The proof only says which nodes there are and where each edge leads. This file works out what each node stands for
//! and what can come next, from the level's definition and `step` alone. It visits each node once.
//!
//! Some edges may be missing, each because any whole order that begins with it can be changed into one that does not:
//!
//! - *Idle.* A pending operation that leaves the state as it was can be left out of the order.
//! - *Identical.* Of identical operations that can come next, one can change places with another. If both are pending,
//!   nothing waits for either. In a pruned graph at `linearizable`, only the one that returns first is tried: whatever
//!   waits for the other waits for it too.
//! - *Reads first*, in a pruned graph. A read that is legal now can move to the front, since it changes nothing here or
//!   where it stood. That it changes nothing is a law, or else is checked in every state of the graph. By induction on
//!   the operations that remain, every state of a legal prefix is one of those.
//! - *Covered*, in a pruned graph. An edge may lead to a node that differs only in having used fewer pending
//!   operations, since every way to go on is open from there too.

use foldhash::{HashMap, HashSet};

use super::causal::Sources;
use super::{Subject, numbered, require};
use crate::kernel::budget::Meter;
use crate::kernel::history::{Groups, History, Level, OpId};
use crate::kernel::model::laws::Facts;
use crate::kernel::model::{Class, Stepper};
use crate::kernel::objects::Closure;
use crate::kernel::value::Value;
use crate::kernel::verdict::Rejected;

const WORD: usize = u32::BITS as usize;

/// A legal prefix of an order. Only what matters to the rest is kept: which operations it has, and the states that they
/// leave.
#[derive(Clone, PartialEq, Eq)]
struct Prefix {
    /// An index into [`Graph::ok`]. The prefix has no ok operation from here on.
    frontier: usize,
    /// The ok operations before the frontier that it does not have, in call order.
    skipped: Vec<OpId>,
    /// A bit for each pending operation, set if it has taken effect.
    used_pending: Vec<u32>,
    /// The state of each key.
    states: Vec<u32>,
}

impl Prefix {
    /// Whether it differs from `other` only in having used fewer pending operations.
    fn covers(&self, other: &Prefix) -> bool {
        (self.frontier, &self.skipped, &self.states) == (other.frontier, &other.skipped, &other.states)
            && self.used_pending.iter().zip(&other.used_pending).all(|(own, others)| own | others == *others)
    }

    fn has_used(&self, position: usize) -> bool {
        self.used_pending[position / WORD] & 1 << (position % WORD) != 0
    }

    fn bytes(&self) -> usize {
        size_of::<Prefix>() + size_of::<u32>() * (self.skipped.len() + self.used_pending.len() + self.states.len())
    }
}

/// An operation that can come next, with the state that it leaves its key in.
#[derive(Clone, Copy)]
struct Outcome {
    op: OpId,
    state: u32,
    changes_state: bool,
}

/// Works out the nodes and edges of one history at one level.
struct Graph<'a> {
    subject: Subject<'a>,
    history: &'a History,
    facts: &'a Facts,
    pruned: bool,
    /// Each key's place in `steppers` and in [`Prefix::states`].
    places: HashMap<Value, usize>,
    steppers: Vec<Box<dyn Stepper + 'a>>,
    /// The ok operations, in call order.
    ok: Vec<OpId>,
    /// The pending operations that could have had an effect, in call order.
    pending: Vec<OpId>,
    /// At `causal`: the process whose reads count, and the write that each read saw.
    viewer: Option<(Value, Sources)>,
    /// The operations that went first as reads though no law says that they only read, by their key's place and their
    /// class. [`Graph::confirm_reads`] checks them at the end.
    supposed_reads: HashSet<(usize, Class)>,
}

pub(super) fn check(subject: Subject, closure: &Closure) -> Result<(), Rejected> {
    let mut graph = Graph::new(subject, closure)?;
    let budget = subject.budget.side(u64::MAX);
    let mut meter = budget.meter();
    let mut nodes: Vec<Option<Prefix>> = vec![None; closure.nodes.len()];
    *nodes.first_mut().ok_or(Rejected::Invalid("the graph has no root".into()))? = Some(graph.empty());
    let (mut numbered_states, mut bytes) = (Vec::new(), 0);
    for (at, node) in closure.nodes.iter().enumerate() {
        let from = nodes[at].clone().ok_or_else(|| Rejected::Invalid(format!("no earlier node leads to node {at}")))?;
        require(!graph.is_whole(&from), format_args!("node {at} is a whole legal order"))?;
        if node.state as usize == numbered_states.len() {
            numbered_states.push(from.states.clone());
        }
        let has_its_number = numbered_states.get(node.state as usize) == Some(&from.states);
        require(has_its_number, format_args!("node {at} has the wrong state"))?;

        let listed: Vec<OpId> = node.next.iter().map(|&(op, _)| op).collect();
        let outcomes = graph.outcomes_of(&from, &listed, &mut meter)?;
        let outcomes = outcomes.ok_or_else(|| {
            Rejected::Invalid(format!("node {at} does not list just the operations that can come next"))
        })?;
        for (outcome, &(_, target)) in outcomes.into_iter().zip(&node.next) {
            let reached = graph.after(&from, outcome);
            let fits = match nodes.get_mut(target as usize) {
                Some(Some(known)) => *known == reached || (closure.pruned && known.covers(&reached)),
                Some(first_visit) => {
                    bytes += reached.bytes();
                    *first_visit = Some(reached);
                    true
                }
                None => false,
            };
            require(fits, format_args!("a step from node {at} does not lead to node {target}"))?;
        }
        meter.hold(bytes + graph.steppers.iter().map(|stepper| stepper.bytes()).sum::<usize>())?;
    }
    graph.confirm_reads(&mut meter)
}

impl<'a> Graph<'a> {
    fn new(subject: Subject<'a>, closure: &Closure) -> Result<Graph<'a>, Rejected> {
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
        Ok(Graph { subject, history, facts, pruned, places, steppers, ok, pending, viewer, supposed_reads })
    }

    fn empty(&self) -> Prefix {
        Prefix {
            frontier: 0,
            skipped: Vec::new(),
            used_pending: vec![0; self.pending.len().div_ceil(WORD)],
            states: vec![0; self.steppers.len()],
        }
    }

    fn is_whole(&self, prefix: &Prefix) -> bool {
        prefix.frontier == self.ok.len() && prefix.skipped.is_empty()
    }

    fn place_of(&self, id: OpId) -> usize {
        self.places[&self.history.op(id).key]
    }

    fn contains(&self, prefix: &Prefix, id: OpId) -> bool {
        match self.ok.binary_search(&id) {
            Ok(position) => position < prefix.frontier && !prefix.skipped.contains(&id),
            Err(_) => self.pending.binary_search(&id).is_ok_and(|position| prefix.has_used(position)),
        }
    }

    fn after(&self, from: &Prefix, Outcome { op, state, .. }: Outcome) -> Prefix {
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
                next.used_pending[position / WORD] |= 1 << (position % WORD);
            }
        }
        next
    }

    /// The operations that the prefix lacks and that the level lets come next: the ok ones by return, then the pending
    /// ones.
    ///
    /// A *lane* is a set of operations whose real-time order must be kept: all of them at `linearizable`, and otherwise
    /// those of one process.
    fn ready(&self, from: &Prefix, meter: &mut Meter) -> Result<Vec<OpId>, Rejected> {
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
            if from.has_used(position) {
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
    fn try_next(&mut self, from: &Prefix, id: OpId, outcomes: &mut Vec<Outcome>) {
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

    /// The outcome of each edge that a node lists. `None` unless it lists all that it must, and nothing else.
    fn outcomes_of(
        &mut self,
        from: &Prefix,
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
        // The binary search assumes that `listed` is sorted. If it is not, the comparison below rejects it anyway.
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

    /// Checks that each operation that was pruned as a read leaves every state of the graph unchanged.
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
