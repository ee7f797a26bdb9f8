//! Sequential consistency of registers that keep the best write: the greatest, the least or the latest.
//!
//! A write that ranks below the current one changes nothing, so it goes as soon as it can, as does a read that is legal.
//! When only better writes are left to choose from, the worst of them can go first. For example, on a max-register
//! where `write 5` and `write 7` can come next, starting with `write 7` leaves no trace of `write 5`, so starting with
//! `write 5` loses nothing.
//!
//! The only choice is among writes that tie. One pass picks the tied write that is read soonest, and gives a witness if
//! it gets through. Another lets reads see any of them, and refutes the history if even that does not get through.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use foldhash::HashMap;

use crate::check::engine::object::sessions::{Session, Sessions};
use crate::check::engine::object::{Decision, parts};
use crate::check::model::{Class, HintedHistory, Machine, StateId};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ties {
    PickOne,
    ShowAll,
}

struct Register<'a> {
    hinted: &'a HintedHistory<'a>,
    key: Value,
    /// Writes that tie have the same rank, and the better the higher, from 1.
    ranks: HashMap<OpId, u32>,
    /// The operations that nothing precedes, and those that come directly after each.
    firsts: Vec<OpId>,
    followers: HashMap<OpId, Vec<OpId>>,
}

/// Any key can refute the history, and an only key can also give a witness.
pub(in crate::check::engine::object) fn decide(
    hinted: &HintedHistory,
    meter: &mut Meter,
) -> Result<Option<Decision>, Exhausted> {
    let keys = parts::by_key(hinted);
    for (key, ops) in keys.iter() {
        match decide_key(hinted, key, &Sessions::of_part(hinted, ops).all, meter)? {
            Some(Decision::Order(_)) if keys.labels.len() > 1 => {}
            None => {}
            decided => return Ok(decided),
        }
    }
    Ok(None)
}

/// `None` if it is no such register, or if it matters which tied write wins.
fn decide_key(
    hinted: &HintedHistory,
    key: Value,
    sessions: &[Session],
    meter: &mut Meter,
) -> Result<Option<Decision>, Exhausted> {
    let Some(ranks) = ranks(hinted, sessions) else { return Ok(None) };
    let mut register = Register { hinted, key, ranks, firsts: Vec::new(), followers: HashMap::default() };
    for session in sessions {
        let mut previous = session.predecessor(sessions);
        for &op in &session.ops {
            match previous.replace(op) {
                Some(previous) => register.followers.entry(previous).or_default().push(op),
                None => register.firsts.push(op),
            }
        }
    }
    if let found @ Decision::Order(_) = Pass::new(&register).run(Ties::PickOne, meter)? {
        return Ok(Some(found));
    }
    let lenient = Pass::new(&register).run(Ties::ShowAll, meter)?;
    Ok(matches!(lenient, Decision::Refuted(_)).then_some(lenient))
}

fn ranks(hinted: &HintedHistory, sessions: &[Session]) -> Option<HashMap<OpId, u32>> {
    let mut writes = Vec::new();
    for &op in sessions.iter().flat_map(|session| &session.ops).filter(|&&op| !hinted.is_read_only(op)) {
        writes.push((op, hinted.class(op).filter(|&class| hinted.is_ranked(class))?));
    }
    let compare = |a: &(OpId, Class), b: &(OpId, Class)| hinted.overrules(a.1, b.1).cmp(&hinted.overrules(b.1, a.1));
    writes.sort_by(compare);
    let mut ranks = HashMap::default();
    for (rank, tied) in (1..).zip(writes.chunk_by(|a, b| compare(a, b) == Ordering::Equal)) {
        ranks.extend(tied.iter().map(|&(op, _)| (op, rank)));
    }
    Some(ranks)
}

struct Pass<'a> {
    register: &'a Register<'a>,
    machine: Box<dyn Machine + 'a>,
    order: Vec<OpId>,
    /// The rank of the best write so far.
    rank: u32,
    /// Operations that can come next: those not yet looked at, the better writes, and the reads that were not legal.
    released: Vec<OpId>,
    writes: BinaryHeap<Reverse<(u32, OpId)>>,
    reads: Vec<OpId>,
}

impl<'a> Pass<'a> {
    fn new(register: &'a Register<'a>) -> Self {
        Pass {
            register,
            machine: register.hinted.machine(register.key),
            order: Vec::new(),
            rank: 0,
            released: register.firsts.clone(),
            writes: BinaryHeap::new(),
            reads: Vec::new(),
        }
    }

    fn run(mut self, ties: Ties, meter: &mut Meter) -> Result<Decision, Exhausted> {
        let mut states = vec![self.machine.initial()];
        self.proceed(&states);
        while let Some(&Reverse((rank, _))) = self.writes.peek() {
            meter.spend(1 + self.reads.len() as u64 / 8)?;
            let (start, before) = (self.order.len(), states[0]);
            self.rank = rank;
            states.clear();
            while let Some(&Reverse((_, write))) = self.writes.peek().filter(|next| next.0.0 == rank) {
                self.writes.pop();
                self.take(write);
                states.extend(self.machine.step(before, self.class(write)));
            }
            if ties == Ties::PickOne {
                self.proceed(&[]);
                let winner = self.most_wanted(&states);
                self.order.swap(start, start + winner);
                states = vec![states[winner]];
            }
            self.released.append(&mut self.reads);
            self.proceed(&states);
        }
        let history = self.register.hinted.history;
        Ok(match self.reads.iter().min_by_key(|&&read| history.op(read).ret) {
            Some(&read) => Decision::refuted(read, []),
            None => Decision::Order(self.order),
        })
    }

    fn class(&self, op: OpId) -> Class {
        self.register.hinted.class(op).expect("an impossible result is refuted before any search")
    }

    fn take(&mut self, op: OpId) {
        self.order.push(op);
        self.released.extend(self.register.followers.get(&op).into_iter().flatten());
    }

    /// Takes every outranked write, and every read that is legal in one of `states`.
    fn proceed(&mut self, states: &[StateId]) {
        while let Some(op) = self.released.pop() {
            match self.register.ranks.get(&op) {
                Some(&rank) if rank > self.rank => self.writes.push(Reverse((rank, op))),
                None if !states.iter().any(|&state| self.machine.allows(state, self.class(op))) => self.reads.push(op),
                _ => self.take(op),
            }
        }
    }

    /// Which of `states` the earliest of the waiting reads needs.
    fn most_wanted(&self, states: &[StateId]) -> usize {
        if states.iter().all(|&state| state == states[0]) {
            return 0;
        }
        let wanted_by = |state| self.reads.iter().filter(|&&read| self.machine.allows(state, self.class(read))).min();
        (0..states.len()).min_by_key(|&at| wanted_by(states[at]).copied().unwrap_or(OpId::MAX)).unwrap_or(0)
    }
}
