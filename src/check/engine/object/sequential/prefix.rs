//! A prefix of a sequential order, which a search extends and takes back in place.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::lookahead::Lookahead;
use crate::check::engine::object::sessions::Session;
use crate::check::model::{
    Class, Effect, HintedHistory, Machine, Move, StateId, assigned, needed, only_grows, strings,
};
use crate::kernel::history::{Op, OpId};
use crate::kernel::value::Value;

/// Looking at this many sessions takes the time of one search state.
const SESSIONS_PER_STATE: u64 = 16;

/// A session, and the index of an operation in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::check::engine::object) struct Place {
    pub session: u32,
    index: u32,
}

#[derive(Clone, Copy)]
pub(in crate::check::engine::object) struct Operation {
    pub op: OpId,
    pub place: Place,
    pub call: u32,
    pub deadline: u32,
    pub object: u32,
    class: Class,
    effect: Move,
}

impl Operation {
    fn is_read(&self) -> bool {
        matches!(self.effect, Effect::Reads | Effect::Sees(_))
    }

    pub fn is_pending(&self) -> bool {
        self.deadline == Op::NEVER
    }
}

/// A session's next operation takes effect, and leaves its object in a state.
#[derive(Clone, Copy)]
pub(in crate::check::engine::object) struct Step {
    session: u32,
    state: StateId,
}

/// What can come after a prefix that is not whole.
pub(in crate::check::engine::object) struct NextOperations {
    /// Each session's next operation.
    pub heads: Vec<Operation>,
    /// Of those, the one that returned first.
    pub most_overdue: Operation,
}

/// The operations that concern one state of one object, by deadline.
#[derive(Default)]
struct StateUses {
    /// The ok ones that are legal only in that state.
    readers: Vec<Place>,
    /// Those that leave it.
    writers: Vec<Place>,
    pending_writers: Vec<Place>,
}

/// A read of a counter that only grows.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CountRead {
    object: u32,
    count: i64,
    place: Place,
}

pub(in crate::check::engine::object) struct Prefix<'a> {
    sessions: &'a [Session],
    /// By session.
    operations: Vec<Vec<Operation>>,
    /// By object.
    machines: Vec<Box<dyn Machine + 'a>>,
    /// By object and state. Empty unless every update is an assignment.
    uses: HashMap<(u32, StateId), StateUses>,
    /// Sorted. Empty unless the objects are counters that only grow.
    count_reads: Vec<CountRead>,
    lookahead: Lookahead,

    /// How far each session has come, and then each object's state.
    configuration: Vec<u64>,
    hash: u64,
    /// The steps so far, each with the state that it found in place of the one that it left.
    undo_log: Vec<Step>,
    ok_operations_left: usize,
    /// Search states that the meter has yet to be charged.
    work: u64,
}

impl<'a> Prefix<'a> {
    /// Starts an order of `sessions`, whose operations are those of `objects`, with the reads that are legal at once.
    pub fn new<'b>(
        hinted: &'a HintedHistory<'a>,
        sessions: &'a [Session],
        objects: impl Iterator<Item = ((Value, Value), &'b [OpId])>,
    ) -> Prefix<'a> {
        let (mut machines, mut object_of) = (Vec::new(), HashMap::default());
        for ((key, _), ops) in objects {
            object_of.extend(ops.iter().map(|&op| (op, machines.len() as u32)));
            machines.push(strings::machine(hinted, key, ops.iter().copied()));
        }
        let mut operations: Vec<Vec<Operation>> = Vec::new();
        for (Session { ops, .. }, session) in sessions.iter().zip(0..) {
            let describe = |(&op, index): (&OpId, u32)| Operation {
                op,
                place: Place { session, index },
                call: hinted.history.op(op).call,
                deadline: hinted.history.op(op).deadline(),
                object: object_of[&op],
                class: hinted.class(op).expect("an impossible result is refuted before any search"),
                effect: hinted.effect(op),
            };
            operations.push(ops.iter().zip(0..).map(describe).collect());
        }
        let all = || operations.iter().flatten();
        let initial_states = machines.iter().map(|machine| machine.initial());
        let greatest_count = initial_states.clone().max_by_key(|&state| state as i64).unwrap_or(0);
        let counts_grow = hinted.counts && only_grows(greatest_count, all().map(|operation| operation.effect));
        let mut prefix = Prefix {
            sessions,
            uses: uses_of_states(all()),
            count_reads: if counts_grow { count_reads(all()) } else { Vec::new() },
            lookahead: Lookahead::new(hinted, all()),
            configuration: sessions.iter().map(|_| 0).chain(initial_states).collect(),
            hash: 0,
            undo_log: Vec::new(),
            ok_operations_left: all().filter(|operation| !operation.is_pending()).count(),
            work: 0,
            operations,
            machines,
        };
        for session in 0..sessions.len() as u32 {
            prefix.apply_reads(session);
        }
        prefix
    }

    /// How many operations have taken effect.
    pub fn len(&self) -> usize {
        self.undo_log.len()
    }

    /// Whether every ok operation has taken effect.
    pub fn is_whole(&self) -> bool {
        self.ok_operations_left == 0
    }

    /// All that the rest of an order depends on.
    pub fn configuration(&self) -> &[u64] {
        &self.configuration
    }

    /// A hash of the configuration, which is kept up step by step (Zobrist hashing).
    pub fn hash(&self) -> u64 {
        self.hash
    }

    pub fn order(&self) -> Vec<OpId> {
        let mut left: Vec<_> = self.operations.iter().map(|operations| operations.iter()).collect();
        self.undo_log.iter().filter_map(|step| left[step.session as usize].next()).map(|next| next.op).collect()
    }

    /// The mean number of events between a call and its return, and a few more so that it is never nothing.
    pub fn typical_latency(&self) -> u32 {
        let completed = self.operations.iter().flatten().filter(|operation| !operation.is_pending());
        let total: u64 = completed.clone().map(|operation| u64::from(operation.deadline - operation.call)).sum();
        (total / completed.count().max(1) as u64) as u32 + 4
    }

    /// The search states' worth of work since the last call.
    pub fn take_work(&mut self) -> u64 {
        std::mem::take(&mut self.work)
    }

    /// The memory that the objects' states hold.
    pub fn bytes(&self) -> usize {
        self.machines.iter().map(|machine| machine.bytes()).sum()
    }

    fn is_left(&self, place: Place) -> bool {
        self.configuration[place.session as usize] <= u64::from(place.index)
    }

    /// A session's next operation. A pending one has a session to itself, and waits for what its process did before.
    fn head(&self, session: u32) -> Option<&Operation> {
        let head = self.operations[session as usize].get(self.configuration[session as usize] as usize)?;
        let must_wait = |(parent, count): (usize, usize)| self.configuration[parent] < count as u64;
        if head.is_pending() && self.sessions[session as usize].after.is_some_and(must_wait) {
            None
        } else {
            Some(head)
        }
    }

    pub fn next_operations(&mut self) -> NextOperations {
        self.work += 1 + self.sessions.len() as u64 / SESSIONS_PER_STATE;
        let heads: Vec<Operation> = (0..self.sessions.len() as u32).filter_map(|at| self.head(at).copied()).collect();
        let most_overdue = *heads.iter().min_by_key(|head| head.deadline).expect("the prefix is not whole");
        NextOperations { heads, most_overdue }
    }

    /// The position at which the session's next operation returned.
    pub fn deadline(&self, session: u32) -> u32 {
        self.head(session).map_or(Op::NEVER, |head| head.deadline)
    }

    /// Where the configuration has the state of the object of `operation`.
    fn slot(&self, operation: &Operation) -> usize {
        self.sessions.len() + operation.object as usize
    }

    fn set(&mut self, slot: usize, value: u64) {
        let hash = |value: u64| FixedState::default().hash_one((slot, value));
        self.hash ^= hash(self.configuration[slot]) ^ hash(value);
        self.configuration[slot] = value;
    }

    /// Takes a step that is known to be legal.
    pub fn push(&mut self, Step { session, state }: Step) {
        let index = self.configuration[session as usize];
        let operation = &self.operations[session as usize][index as usize];
        let slot = self.slot(operation);
        self.ok_operations_left -= usize::from(!operation.is_pending());
        self.undo_log.push(Step { session, state: self.configuration[slot] });
        self.set(session as usize, index + 1);
        self.set(slot, state);
    }

    /// Takes back all but the first `length` operations.
    pub fn truncate(&mut self, length: usize) {
        while self.undo_log.len() > length
            && let Some(Step { session, state }) = self.undo_log.pop()
        {
            let index = self.configuration[session as usize] - 1;
            let operation = &self.operations[session as usize][index as usize];
            self.ok_operations_left += usize::from(!operation.is_pending());
            self.set(self.slot(operation), state);
            self.set(session as usize, index);
        }
    }

    /// The steps after the first `length`, which were `update` and then reads.
    pub fn steps_since(&self, length: usize, update: Step) -> impl Iterator<Item = Step> {
        [update].into_iter().chain(self.undo_log[length + 1..].iter().copied())
    }

    /// A read changes nothing, so there is never a reason to put it off.
    fn apply_reads(&mut self, session: u32) {
        while let Some(read) = self.head(session).filter(|head| head.is_read()) {
            let state = self.configuration[self.slot(read)];
            if !self.machines[read.object as usize].sees(state, read.class, read.effect) {
                return;
            }
            self.push(Step { session, state });
        }
    }

    /// Adds to `steps` the legal ones of `head`, if it is an update.
    pub fn list_updates(&mut self, head: &Operation, steps: &mut Vec<Step>) {
        if head.is_read() {
            return;
        }
        let before = self.configuration[self.slot(head)];
        let machine = &mut self.machines[head.object as usize];
        for state in machine.apply(before, head.class, head.effect) {
            steps.push(Step { session: head.place.session, state });
        }
        self.work += machine.take_work();
    }

    /// Takes an update, and the reads that it makes legal. `next` is what could come next before it.
    ///
    /// The result is false if that leads nowhere, given that no update goes before an operation that returned more than
    /// `skew` before the update was called.
    pub fn try_update(&mut self, step: Step, next: &NextOperations, skew: u32) -> bool {
        let update = *self.head(step.session).expect("the step is of a next operation");
        let before = self.configuration[self.slot(&update)];
        self.push(step);
        self.apply_reads(step.session);
        for head in &next.heads {
            let may_see_it = head.object == update.object && needed(head.effect).is_none_or(|it| it == step.state);
            if head.is_read() && may_see_it {
                self.apply_reads(head.place.session);
            }
        }
        self.work += 1 + next.heads.len() as u64 / (2 * SESSIONS_PER_STATE);
        if before == step.state {
            return true;
        }
        let (now, mut work) = (next.most_overdue.deadline, 0);
        let blocks = self.lookahead.blocks(&update, now, skew, |place| self.is_left(place), &mut work);
        self.work += work;
        !blocks
            && !self.skips_a_count(update.object, before as i64, step.state as i64)
            && !self.loses_needed_state(update.object, before, now, skew)
    }

    /// Whether a count from `before` up to just under `after` is still to be read.
    fn skips_a_count(&self, object: u32, before: i64, after: i64) -> bool {
        let first = self.count_reads.partition_point(|read| (read.object, read.count) < (object, before));
        let mut skipped =
            self.count_reads[first..].iter().take_while(|read| (read.object, read.count) < (object, after));
        skipped.any(|read| self.is_left(read.place))
    }

    /// Whether an operation still needs `state`, and no write that is left can bring it back in time. Every operation
    /// that returned before `now` has taken effect.
    fn loses_needed_state(&self, object: u32, state: StateId, now: u32, skew: u32) -> bool {
        /// A write that returns later may have been called earlier, but seldom by much.
        const WRITERS_LOOKED_AT: usize = 3;
        let Some(uses) = self.uses.get(&(object, state)) else { return false };
        let Some(reader) = self.those_left(&uses.readers, now).next() else { return false };
        let writers = self.those_left(&uses.writers, now).take(WRITERS_LOOKED_AT);
        let mut writers = writers.chain(self.those_left(&uses.pending_writers, now).take(1));
        !writers.any(|writer| writer.call < reader.deadline.saturating_add(skew))
    }

    fn those_left(&self, by_deadline: &[Place], now: u32) -> impl Iterator<Item = &Operation> {
        let operation = |place: &Place| &self.operations[place.session as usize][place.index as usize];
        let first = by_deadline.partition_point(|place| operation(place).deadline < now);
        by_deadline[first..].iter().filter(|&&place| self.is_left(place)).map(operation)
    }
}

fn uses_of_states<'o>(all: impl Iterator<Item = &'o Operation>) -> HashMap<(u32, StateId), StateUses> {
    let mut uses: HashMap<_, StateUses> = HashMap::default();
    let mut all: Vec<&Operation> = all.collect();
    if !all.iter().all(|operation| operation.is_read() || assigned(operation.effect).is_some()) {
        return uses;
    }
    all.sort_by_key(|operation| (operation.deadline, operation.call));
    for operation in all {
        if let Some(state) = needed(operation.effect)
            && !operation.is_pending()
        {
            uses.entry((operation.object, state)).or_default().readers.push(operation.place);
        }
        if let Some(state) = assigned(operation.effect) {
            let uses = uses.entry((operation.object, state)).or_default();
            let writers = if operation.is_pending() { &mut uses.pending_writers } else { &mut uses.writers };
            writers.push(operation.place);
        }
    }
    uses
}

fn count_reads<'o>(all: impl Iterator<Item = &'o Operation>) -> Vec<CountRead> {
    let mut reads = Vec::new();
    for &Operation { object, place, effect, .. } in all {
        reads.extend(needed(effect).map(|count| CountRead { object, count: count as i64, place }));
    }
    reads.sort_unstable();
    reads
}
