//! Sequential consistency: a depth-first search over how far each process has come, with all keys together.

mod screen;

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::{Refutation, explain};
use crate::budget::{Budget, Exhausted};
use crate::history::{Level, OpId};
use crate::model::{Bound, Machine, StateId, assigned, needed, strings};
use crate::verdict::{Conclusion, ObjectProof, Proof, Reason, Undecided};

/// Operations that take effect in order.
pub(super) struct Session {
    pub ops: Vec<OpId>,
    /// For a pending operation: the session that it comes after, and how many of its operations.
    pub after: Option<(usize, usize)>,
}

/// Each process's ok operations, and each pending operation by itself, since it precedes nothing.
pub(super) struct Sessions {
    pub all: Vec<Session>,
}

impl Sessions {
    pub fn new(bound: &Bound) -> Result<Sessions, Undecided> {
        let (history, mut all, mut numbers) = (bound.history, Vec::<Session>::new(), HashMap::<_, usize>::default());
        for (id, op) in history.numbered().filter(|(id, _)| bound.class(*id).is_some() || bound.is_impossible(*id)) {
            let own = numbers.get(&op.process).copied();
            if own.and_then(|own| all[own].ops.last()).is_some_and(|&last| history.op(last).ret > op.call) {
                let advice = format!(
                    "line {} overlaps another operation of its process, so the process has no order",
                    op.call_line
                );
                return Err(Undecided::new(Reason::UnsupportedLevel, advice));
            }
            match own {
                Some(own) if op.is_ok() => all[own].ops.push(id),
                _ => {
                    numbers.extend(op.is_ok().then_some((op.process, all.len())));
                    all.push(Session { ops: vec![id], after: own.map(|own| (own, all[own].ops.len())) });
                }
            }
        }
        Ok(Sessions { all })
    }

    pub fn ops(&self) -> impl Iterator<Item = OpId> {
        let mut ops: Vec<_> = self.all.iter().flat_map(|session| &session.ops).copied().collect();
        ops.sort_unstable();
        ops.into_iter()
    }
}

/// How many operations that have not taken effect yet need a state of a key, and how many leave it.
#[derive(Clone, Copy, Default)]
struct Demand {
    needers: i32,
    writers: i32,
}

struct Search<'a> {
    bound: &'a Bound<'a>,
    sessions: &'a [Session],
    machines: Vec<Box<dyn Machine + 'a>>,
    key_of: Vec<u32>,
    /// How far each session has come, and then each key's state.
    point: Vec<u64>,
    /// A hash of `point`, kept up step by step.
    hash: u64,
    /// The sessions that have stepped, each with the state that it found.
    path: Vec<(usize, StateId)>,
    ok_left: usize,
    /// How far past the laggard's return an update may have been called, and whether that has ruled one out.
    skew: u32,
    is_cut: bool,
    /// Work that the meter has yet to be told of.
    overtime: u64,
    /// Only where every update leaves a known state.
    demands: Option<HashMap<(u32, StateId), Demand>>,
}

pub(super) fn check(bound: &Bound, budget: &Budget) -> Result<Conclusion, Undecided> {
    let sessions = Sessions::new(bound)?;
    let all: Vec<_> = sessions.ops().collect();
    let hopeless = screen::culprit(bound, &sessions.all, &all);
    Ok(
        match hopeless
            .map_or_else(|| Search::new(bound, &sessions.all, &all).run(budget), |culprit| Ok(Err(culprit)))?
        {
            Ok(order) => Conclusion::Consistent(Some(Proof::Object(ObjectProof::Order(order)))),
            Err(culprit) => Conclusion::Violation(vec![explain::refutation(
                bound,
                Level::Sequential,
                &all,
                &Refutation { culprit, related: Vec::new() },
            )]),
        },
    )
}

impl<'a> Search<'a> {
    fn new(bound: &'a Bound<'a>, sessions: &'a [Session], all: &[OpId]) -> Search<'a> {
        // The order is of all objects together, but each keeps a state of its own.
        let keys = super::parts::by_object(bound);
        let mut key_of = vec![0; bound.history.ops.len()];
        keys.iter().zip(0..).for_each(|((_, ops), key)| ops.iter().for_each(|&op| key_of[op as usize] = key));
        let machines: Vec<_> =
            keys.iter().map(|((key, _), ops)| strings::machine(bound, key, ops.iter().copied())).collect();
        let point = sessions.iter().map(|_| 0).chain(machines.iter().map(|machine| machine.initial())).collect();
        let assigning = all.iter().all(|&op| bound.is_read_only(op) || assigned(bound.effect(op)).is_some());
        let demands = assigning.then(HashMap::default);
        let mut search = Search {
            bound,
            sessions,
            machines,
            key_of,
            point,
            hash: 0,
            path: Vec::new(),
            ok_left: 0,
            skew: 0,
            is_cut: false,
            overtime: 0,
            demands,
        };
        all.iter().for_each(|&op| search.tally(op, 1));
        search
    }

    fn tally(&mut self, op: OpId, change: i32) {
        let (effect, key, is_ok) = (self.bound.effect(op), self.key_of[op as usize], self.bound.history.op(op).is_ok());
        self.ok_left = self.ok_left.wrapping_add_signed(if is_ok { change as isize } else { 0 });
        let Some(demands) = &mut self.demands else { return };
        if let Some(state) = needed(effect).filter(|_| is_ok) {
            demands.entry((key, state)).or_default().needers += change;
        }
        if let Some(state) = assigned(effect) {
            demands.entry((key, state)).or_default().writers += change;
        }
    }

    fn state_slot(&self, op: OpId) -> usize {
        self.sessions.len() + self.key_of[op as usize] as usize
    }

    /// Whether something still needs `state` on the key of `op`, though the key has left it and cannot come back.
    fn is_stranded(&self, op: OpId, state: StateId) -> bool {
        let demand = self.demands.as_ref().and_then(|demands| demands.get(&(self.key_of[op as usize], state)));
        self.point[self.state_slot(op)] != state
            && demand.is_some_and(|demand| demand.needers > 0 && demand.writers == 0)
    }

    fn head(&self, session: usize) -> Option<OpId> {
        let Session { ops, after } = &self.sessions[session];
        ops.get(self.point[session] as usize)
            .copied()
            .filter(|_| after.is_none_or(|(parent, count)| self.point[parent] >= count as u64))
    }

    fn set(&mut self, slot: usize, value: u64) {
        let hash = |value: u64| FixedState::default().hash_one((slot, value));
        self.hash ^= hash(std::mem::replace(&mut self.point[slot], value)) ^ hash(value);
    }

    fn advance(&mut self, session: usize, op: OpId, state: StateId) {
        self.path.push((session, self.point[self.state_slot(op)]));
        self.set(session, self.point[session] + 1);
        self.set(self.state_slot(op), state);
        self.tally(op, -1);
    }

    fn retreat(&mut self, length: usize) {
        while let Some((session, state)) = (self.path.len() > length).then(|| self.path.pop()).flatten() {
            self.set(session, self.point[session] - 1);
            let op = self.sessions[session].ops[self.point[session] as usize];
            self.set(self.state_slot(op), state);
            self.tally(op, 1);
        }
    }

    /// A read changes nothing, so there is never a reason to put it off.
    fn take_reads(&mut self) {
        for session in 0..self.sessions.len() {
            while let Some((op, class)) = self
                .head(session)
                .filter(|&op| self.bound.is_read_only(op))
                .and_then(|op| Some((op, self.bound.class(op)?)))
            {
                let state = self.point[self.state_slot(op)];
                if !needed(self.bound.effect(op)).map_or_else(
                    || self.machines[self.key_of[op as usize] as usize].allows(state, class),
                    |needed| needed == state,
                ) {
                    break;
                }
                self.advance(session, op, state);
            }
        }
    }

    /// The operation that real time would have had done soonest.
    fn laggard(&self) -> OpId {
        let heads = (0..self.sessions.len()).filter_map(|session| self.head(session));
        heads.min_by_key(|&op| self.bound.history.op(op).deadline()).unwrap_or_default()
    }

    /// The updates that can come next, best last: the laggard, then what would let it go, then in order of calls.
    fn choices(&mut self) -> Vec<(usize, OpId, StateId)> {
        let (bound, laggard, mut choices, mut next) = (self.bound, self.laggard(), Vec::new(), Vec::new());
        for session in 0..self.sessions.len() {
            let Some((op, class)) =
                self.head(session).filter(|&op| !bound.is_read_only(op)).and_then(|op| Some((op, bound.class(op)?)))
            else {
                continue;
            };
            if bound.history.op(op).call > bound.history.op(laggard).deadline().saturating_add(self.skew) {
                self.is_cut = true;
                continue;
            }
            let state = self.point[self.state_slot(op)];
            let machine = &mut self.machines[self.key_of[op as usize] as usize];
            machine.step(state, class, &mut next);
            self.overtime += machine.overtime();
            choices.extend(next.drain(..).map(|state| (session, op, state)));
        }
        let helps =
            |op, state| self.state_slot(op) == self.state_slot(laggard) && needed(bound.effect(laggard)) == Some(state);
        choices.sort_by_key(|&(_, op, state)| {
            std::cmp::Reverse((op != laggard, !helps(op, state), !bound.history.op(op).is_ok(), op))
        });
        choices
    }

    /// An order, or the operation that held up the longest attempt.
    ///
    /// Real systems stay close to real time, so orders that do are tried first; the last round allows any.
    fn run(&mut self, budget: &Budget) -> Result<Result<Vec<OpId>, OpId>, Exhausted> {
        self.skew = 2 * self.bound.history.summary().max_concurrency as u32;
        loop {
            let found = self.run_within_skew(budget)?;
            if found.is_ok() || !std::mem::take(&mut self.is_cut) {
                return Ok(found);
            }
            self.skew = self.skew.saturating_mul(3);
        }
    }

    fn run_within_skew(&mut self, budget: &Budget) -> Result<Result<Vec<OpId>, OpId>, Exhausted> {
        let (mut meter, mut failed, mut failures) = (budget.meter(), HashMap::<u64, Vec<Box<[u64]>>>::default(), 0);
        self.take_reads();
        let (mut furthest, mut stack) = ((self.path.len(), self.laggard()), vec![(self.path.len(), self.choices())]);
        while self.ok_left > 0 {
            let Some((length, choices)) = stack.last_mut() else { return Ok(Err(furthest.1)) };
            self.retreat(*length);
            meter.spend(2 + self.sessions.len() as u64 / 8 + std::mem::take(&mut self.overtime))?;
            let Some((session, op, state)) = choices.pop() else {
                failed.entry(self.hash).or_default().push(self.point.as_slice().into());
                failures += 1;
                self.overtime += self.point.len() as u64 / 32;
                stack.pop();
                continue;
            };
            let before = self.point[self.state_slot(op)];
            self.advance(session, op, state);
            self.take_reads();
            if self.is_stranded(op, before)
                || failed.get(&self.hash).is_some_and(|points| points.iter().any(|point| **point == *self.point))
            {
                continue;
            }
            if self.path.len() > furthest.0 {
                furthest = (self.path.len(), self.laggard());
            }
            stack.push((self.path.len(), self.choices()));
            if (stack.len() + failures).is_multiple_of(256.max(self.machines.len())) {
                let machines: usize = self.machines.iter().map(|machine| machine.bytes()).sum();
                meter.hold(
                    machines + failures * (8 * self.point.len() + 128) + stack.len() * 24 * self.sessions.len().min(64),
                )?;
            }
        }
        let mut taken = vec![0; self.sessions.len()];
        let next = |&(session, _): &(usize, StateId)| {
            taken[session] += 1;
            self.sessions[session].ops[taken[session] - 1]
        };
        Ok(Ok(self.path.iter().map(next).collect()))
    }
}
