//! A beginning of a sequential order, which a search extends and takes back.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::foresight::Foresight;
use crate::check::engine::object::sessions::Session;
use crate::check::model::{
    Class, Effect, HintedHistory, Machine, Move, StateId, assigned, needed, only_grows, strings,
};
use crate::kernel::history::{Op, OpId};
use crate::kernel::value::Value;

/// An operation of a session.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub op: OpId,
    pub call: u32,
    pub deadline: u32,
    pub object: u32,
    class: Class,
    effect: Move,
}

impl Item {
    fn is_read(&self) -> bool {
        matches!(self.effect, Effect::Reads | Effect::Sees(_))
    }
}

/// A session's next operation takes effect, and leaves its object in a state.
pub(super) type Step = (u32, StateId);

/// A session, and the index of an operation in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    pub session: u32,
    index: u32,
}

/// The ok operations that need a state of an object, and the ok and the pending ones that leave it, by deadline.
#[derive(Default)]
struct Demand {
    needers: Vec<Turn>,
    writers: Vec<Turn>,
    pending_writers: Vec<Turn>,
}

/// What comes next at one point of a walk.
pub(super) struct Front {
    /// Each session's next operation.
    pub heads: Vec<(u32, Item)>,
    /// Of those, the ok one that real time would have had done soonest.
    pub laggard: Item,
}

pub(super) struct Walk<'a> {
    sessions: &'a [Session],
    items: Vec<Vec<Item>>,
    machines: Vec<Box<dyn Machine + 'a>>,
    /// Empty unless every update leaves a known state.
    demands: HashMap<(u32, StateId), Demand>,
    /// The reads of counters that only grow, sorted by object and count.
    counts: Vec<((u32, i64), Turn)>,
    foresight: Foresight,
    /// How far each session has come, and then each object's state.
    pub point: Vec<u64>,
    /// A hash of `point`, kept up step by step.
    pub hash: u64,
    /// The sessions that have stepped, each with the state that it found.
    path: Vec<Step>,
    /// Work that the meter has yet to be told of.
    work: u64,
}

impl<'a> Walk<'a> {
    /// Starts an order of `sessions`, whose operations are those of `objects`.
    pub fn new<'b>(
        hinted: &'a HintedHistory<'a>,
        sessions: &'a [Session],
        objects: impl Iterator<Item = ((Value, Value), &'b [OpId])>,
    ) -> Walk<'a> {
        let (mut machines, mut object_of) = (Vec::new(), HashMap::default());
        for ((key, _), ops) in objects {
            object_of.extend(ops.iter().map(|&op| (op, machines.len() as u32)));
            machines.push(strings::machine(hinted, key, ops.iter().copied()));
        }
        let item = |&op: &OpId| Item {
            op,
            call: hinted.history.op(op).call,
            deadline: hinted.history.op(op).deadline(),
            object: object_of[&op],
            class: hinted.class(op).expect("an impossible result is refuted before any search"),
            effect: hinted.effect(op),
        };
        let items = sessions.iter().map(|session| session.ops.iter().map(item).collect()).collect();
        let point = sessions.iter().map(|_| 0).chain(machines.iter().map(|machine| machine.initial())).collect();
        let (demands, counts, foresight, path) = Default::default();
        let mut walk = Walk { sessions, items, machines, demands, counts, foresight, point, hash: 0, path, work: 0 };
        walk.note_needs(hinted);
        (0..sessions.len() as u32).for_each(|session| walk.take_reads(session));
        walk
    }

    fn note_needs(&mut self, hinted: &HintedHistory) {
        let sessions = self.items.iter().zip(0..);
        let all = sessions.flat_map(|(items, session)| {
            items.iter().zip(0..).map(move |(item, at)| (item, Turn { session, index: at }))
        });
        self.foresight = Foresight::new(hinted, all.clone());
        let greatest_start = self.machines.iter().map(|machine| machine.initial()).max_by_key(|&start| start as i64);
        if all.clone().all(|(item, _)| item.is_read() || assigned(item.effect).is_some()) {
            let mut all: Vec<_> = all.collect();
            all.sort_by_key(|(item, _)| (item.deadline, item.call));
            for (item, turn) in all {
                let is_ok = item.deadline != Op::NEVER;
                if let Some(state) = needed(item.effect).filter(|_| is_ok) {
                    self.demands.entry((item.object, state)).or_default().needers.push(turn);
                }
                if let Some(state) = assigned(item.effect) {
                    let demand = self.demands.entry((item.object, state)).or_default();
                    if is_ok { &mut demand.writers } else { &mut demand.pending_writers }.push(turn);
                }
            }
        } else if hinted.counts && only_grows(greatest_start.unwrap_or(0), all.clone().map(|(item, _)| item.effect)) {
            self.counts =
                all.filter_map(|(item, turn)| Some(((item.object, needed(item.effect)? as i64), turn))).collect();
            self.counts.sort_unstable();
        }
    }

    fn head(&self, session: u32) -> Option<&Item> {
        let is_free = |(parent, count): (usize, usize)| self.point[parent] >= count as u64;
        let item = self.items[session as usize].get(self.point[session as usize] as usize)?;
        (item.deadline != Op::NEVER || self.sessions[session as usize].after.is_none_or(is_free)).then_some(item)
    }

    /// `None` once every ok operation has taken effect.
    pub fn front(&mut self) -> Option<Front> {
        self.work += 1 + self.sessions.len() as u64 / 16;
        let heads: Vec<_> =
            (0..self.sessions.len() as u32).filter_map(|session| Some((session, *self.head(session)?))).collect();
        let laggard = heads.iter().map(|head| head.1).min_by_key(|item| item.deadline)?;
        (laggard.deadline != Op::NEVER).then_some(Front { heads, laggard })
    }

    /// The position by which real time would have had the session's next operation done.
    pub fn deadline(&self, session: u32) -> u32 {
        self.head(session).map_or(Op::NEVER, |item| item.deadline)
    }

    fn slot(&self, item: &Item) -> usize {
        self.sessions.len() + item.object as usize
    }

    fn set(&mut self, slot: usize, value: u64) {
        let hash = |value: u64| FixedState::default().hash_one((slot, value));
        self.hash ^= hash(std::mem::replace(&mut self.point[slot], value)) ^ hash(value);
    }

    /// Takes a step that is known to be legal.
    pub fn advance(&mut self, (session, state): Step) {
        let at = self.point[session as usize];
        let slot = self.slot(&self.items[session as usize][at as usize]);
        self.path.push((session, self.point[slot]));
        self.set(session as usize, at + 1);
        self.set(slot, state);
    }

    /// How many events a typical operation spans.
    pub fn pace(&self) -> u32 {
        let spans = self
            .items
            .iter()
            .flatten()
            .filter(|item| item.deadline != Op::NEVER)
            .map(|item| u64::from(item.deadline - item.call));
        (spans.clone().sum::<u64>() / spans.count().max(1) as u64) as u32 + 4
    }

    /// How many operations have taken effect.
    pub fn len(&self) -> usize {
        self.path.len()
    }

    /// Takes back all but the first `length` operations.
    pub fn retreat(&mut self, length: usize) {
        while self.path.len() > length
            && let Some((session, state)) = self.path.pop()
        {
            let at = self.point[session as usize] - 1;
            self.set(session as usize, at);
            self.set(self.slot(&self.items[session as usize][at as usize]), state);
        }
    }

    /// The steps from the `start`th operation on, given that only that one was an update, and left `state`.
    pub fn steps_since(&self, start: usize, state: StateId) -> impl Iterator<Item = Step> {
        [(self.path[start].0, state)].into_iter().chain(self.path[start + 1..].iter().copied())
    }

    /// A read changes nothing, so there is never a reason to put it off.
    fn take_reads(&mut self, session: u32) {
        while let Some(item) = self.head(session).filter(|item| item.is_read()) {
            let state = self.point[self.slot(item)];
            let machine = &self.machines[item.object as usize];
            if !needed(item.effect).map_or_else(|| machine.allows(state, item.class), |needed| needed == state) {
                return;
            }
            self.advance((session, state));
        }
    }

    /// Adds to `steps` the legal ones of `item`, which is next in `session`, if it is an update.
    pub fn updates(&mut self, (session, item): (u32, Item), steps: &mut Vec<Step>) {
        let state = self.point[self.slot(&item)];
        match item.effect {
            Effect::Overwrites(next) => steps.push((session, next)),
            Effect::Swaps(needed, next) if needed == state => steps.push((session, next)),
            Effect::Adds(amount) => steps.push((session, state.wrapping_add_signed(amount))),
            Effect::Reads | Effect::Sees(_) | Effect::Swaps(..) => {}
            Effect::Leaves(_) | Effect::Commutes | Effect::Blind | Effect::Other => {
                let (machine, mut states) = (&mut self.machines[item.object as usize], Vec::new());
                machine.step(state, item.class, &mut states);
                self.work += 1 + machine.overtime();
                steps.extend(states.into_iter().map(|next| (session, next)));
            }
        }
    }

    /// Takes an update and the reads that it frees. `front` is that before it.
    ///
    /// The result is false if no order can go on from there, but by one with an update that is called more than `skew`
    /// after an operation that needs it has returned.
    pub fn update(&mut self, (session, state): Step, front: &Front, skew: u32) -> bool {
        let heads = &front.heads;
        let item = *self.head(session).expect("the step is of a next operation");
        let before = self.point[self.slot(&item)];
        self.advance((session, state));
        self.take_reads(session);
        let may_be_freed = |head: &Item| {
            head.object == item.object && head.is_read() && needed(head.effect).is_none_or(|needed| needed == state)
        };
        heads.iter().filter(|(_, head)| may_be_freed(head)).for_each(|&(reader, _)| self.take_reads(reader));
        self.work += 1 + heads.len() as u64 / 32;
        if before == state {
            return true;
        }
        let (now, mut work) = (front.laggard.deadline, 0);
        let is_blocking = self.foresight.blocks(&item, now, skew, |turn| self.is_left(turn), &mut work);
        self.work += work;
        !is_blocking && !self.strands(item.object, before, state, now, skew)
    }

    fn is_left(&self, turn: Turn) -> bool {
        self.point[turn.session as usize] <= u64::from(turn.index)
    }

    /// Whether some operation still needs a state that the object has left behind. All that is due before `now` is done.
    fn strands(&self, object: u32, before: StateId, after: StateId, now: u32, skew: u32) -> bool {
        let is_left = |turn: &&Turn| self.is_left(**turn);
        let item = |turn: &Turn| &self.items[turn.session as usize][turn.index as usize];
        let Some(demand) = self.demands.get(&(object, before)) else {
            let passed = &self.counts[self.counts.partition_point(|read| read.0 < (object, before as i64))..];
            return passed.iter().take_while(|read| read.0 < (object, after as i64)).any(|read| is_left(&&read.1));
        };
        let [needers, writers] =
            [&demand.needers, &demand.writers].map(|all| &all[all.partition_point(|turn| item(turn).deadline < now)..]);
        let Some(limit) = needers.iter().find(is_left).map(|needer| item(needer).deadline.saturating_add(skew)) else {
            return false;
        };
        // A writer that is due later may have been called earlier, but seldom by much.
        let soonest = writers.iter().filter(is_left).take(3).chain(demand.pending_writers.iter().find(is_left));
        !soonest.into_iter().any(|writer| item(writer).call < limit)
    }

    /// The states' worth of work since the last call.
    pub fn take_work(&mut self) -> u64 {
        std::mem::take(&mut self.work)
    }

    /// The memory that the objects' states hold. This takes a look at each.
    pub fn bytes(&mut self) -> usize {
        self.work += self.machines.len() as u64 / 16;
        self.machines.iter().map(|machine| machine.bytes()).sum()
    }

    pub fn order(&self) -> Vec<OpId> {
        let mut left: Vec<_> = self.items.iter().map(|items| items.iter()).collect();
        self.path.iter().filter_map(|&(session, _)| left[session as usize].next()).map(|item| item.op).collect()
    }
}
