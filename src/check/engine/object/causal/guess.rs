//! Guesses which write each read saw, where values repeat.
//!
//! Each process is simulated as a replica that applies as few writes as it can. It applies a write only when the
//! process makes it or has to read it, and then after all that causally precedes it. Of the writes that would explain a
//! read it takes the earliest, which leaves the most for later reads.

use foldhash::HashMap;

use super::{Memory, Source};
use crate::check::model::{Effect, StateId};
use crate::kernel::budget::{Exhausted, Meter};
use crate::kernel::history::OpId;
use crate::kernel::value::Value;

/// A replica applies this many operations in the time of one search state.
const OPERATIONS_PER_STATE: u64 = 16;

#[derive(Default)]
struct Replica {
    /// A bit for each operation.
    applied: Vec<u64>,
    /// The write that each key holds, if it holds one.
    held: HashMap<Value, OpId>,
    /// For each key and value: how many of the writes of that value, in call order, are known to be applied already.
    /// The search for an unapplied one starts there.
    skipped: HashMap<(Value, StateId), usize>,
    work: u64,
}

/// `sources`, with a guess for each one that is open. The inner error is a read that no remaining write can explain.
pub(super) fn complete(
    memory: &Memory,
    sources: &[Source],
    meter: &mut Meter,
) -> Result<Result<Vec<Source>, OpId>, Exhausted> {
    let (hinted, history, mut sources) = (memory.hinted, memory.hinted.history, sources.to_vec());
    // A write can be seen from its call on, and a read can wait for one until it returns.
    let mut ops = memory.all.clone();
    ops.sort_by_key(|&op| if hinted.is_read_only(op) { history.op(op).ret } else { history.op(op).call });
    let last_reads: HashMap<Value, OpId> = memory.reads().map(|read| (history.op(read).process, read)).collect();
    let mut replicas = HashMap::<Value, Replica>::default();
    for op in ops {
        let process = history.op(op).process;
        if last_reads.get(&process).is_none_or(|&last| last < op) {
            replicas.remove(&process);
            continue;
        }
        let replica = replicas.entry(process).or_default();
        replica.applied.resize(history.ops.len().div_ceil(64), 0);
        if let (Source::Open, Effect::Sees(state)) = (sources[op as usize], hinted.effect(op)) {
            let Some(source) = replica.source_for(memory, op, state) else { return Ok(Err(op)) };
            sources[op as usize] = source;
        }
        replica.apply(memory, &sources, op);
        meter.spend(1 + std::mem::take(&mut replica.work) / OPERATIONS_PER_STATE)?;
        meter.hold(replicas.len() * history.ops.len() / 8)?;
    }
    Ok(Ok(sources))
}

impl Replica {
    fn has_applied(&self, op: OpId) -> bool {
        self.applied[op as usize / 64] >> (op % 64) & 1 == 1
    }

    fn source_for(&mut self, memory: &Memory, read: OpId, state: StateId) -> Option<Source> {
        let (history, key) = (memory.hinted.history, memory.hinted.history.op(read).key);
        let (may_be_initial, writes) = memory.possible_sources(read);
        match self.held.get(&key) {
            None if may_be_initial => return Some(Source::Initial),
            Some(&held) if memory.hinted.effect(held) == Effect::Overwrites(state) => return Some(Source::Write(held)),
            _ => {}
        }
        let mut skipped = self.skipped.get(&(key, state)).copied().unwrap_or(0);
        while self.has_applied(*writes.get(skipped)?) {
            skipped += 1;
        }
        self.skipped.insert((key, state), skipped);
        (history.op(writes[skipped]).call < history.op(read).ret).then_some(Source::Write(writes[skipped]))
    }

    /// Applies `op` after all its causes.
    fn apply(&mut self, memory: &Memory, sources: &[Source], op: OpId) {
        enum Visit {
            Enter(OpId),
            Leave(OpId),
        }
        let mut visits = vec![Visit::Enter(op)];
        while let Some(visit) = visits.pop() {
            match visit {
                Visit::Enter(op) if !self.has_applied(op) => {
                    self.applied[op as usize / 64] |= 1 << (op % 64);
                    self.work += 1;
                    visits.push(Visit::Leave(op));
                    if let Source::Write(write) = sources[op as usize] {
                        visits.push(Visit::Enter(write));
                    }
                    visits.extend(memory.previous[op as usize].map(Visit::Enter));
                }
                Visit::Leave(op) if !memory.hinted.is_read_only(op) => {
                    self.held.insert(memory.hinted.history.op(op).key, op);
                }
                _ => {}
            }
        }
    }
}
