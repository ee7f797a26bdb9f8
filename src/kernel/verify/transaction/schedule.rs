//! Replays a schedule on a store that keeps every write.

use foldhash::HashMap;

use super::ensure;
use crate::kernel::history::{Op, OpId, Status, StepKind};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Isolation, Precedence, Rejected, Transactions, Visibility};

pub(super) fn serial(recorded: &Transactions, isolation: Isolation, order: &[OpId]) -> Result<(), Rejected> {
    replay(recorded, isolation, order.iter().flat_map(|&op| [op, op]))
}

pub(super) fn snapshots(recorded: &Transactions, isolation: Isolation, events: &[OpId]) -> Result<(), Rejected> {
    let needs_serial = matches!(isolation.visibility, Visibility::Repeatable | Visibility::Serial);
    ensure(!needs_serial, || "this level needs a serial order".into())?;
    replay(recorded, isolation, events.iter().copied())
}

struct Slot<'a> {
    /// The initial register value or list, then each value written.
    log: Vec<Value>,
    /// How much of the log is committed. The rest belongs to `writer`.
    committed: usize,
    writer: Option<OpId>,
    /// The asserted versions that are still to be installed.
    awaited: &'a [Value],
}

struct Store<'a> {
    recorded: &'a Transactions<'a>,
    isolation: Isolation,
    slots: HashMap<Value, Slot<'a>>,
    /// The latest call among the transactions that have begun: of all, or of each process.
    latest_call: u32,
    latest_call_by_process: HashMap<Value, u32>,
}

fn replay(recorded: &Transactions, isolation: Isolation, events: impl Iterator<Item = OpId>) -> Result<(), Rejected> {
    let ops = &recorded.history.ops;
    let mut store = Store {
        recorded,
        isolation,
        slots: HashMap::default(),
        latest_call: 0,
        latest_call_by_process: HashMap::default(),
    };
    let mut mentions = vec![0u8; ops.len()];
    for id in events {
        let op = ops.get(id as usize).ok_or_else(|| Rejected(format!("there is no transaction {id}")))?;
        mentions[id as usize] += 1;
        let step = match mentions[id as usize] {
            1 => store.begin(id, op),
            2 => store.commit(id, op),
            _ => Err("is scheduled twice"),
        };
        step.map_err(|fault| Rejected(format!("the transaction on line {} {fault}", op.line())))?;
    }
    let left_out = ops.iter().zip(mentions).find(|&(op, mentions)| mentions == 1 || (mentions == 0 && op.is_ok()));
    left_out.map_or(Ok(()), |(op, _)| Err(Rejected(format!("the transaction on line {} never commits", op.line()))))?;
    ensure(store.slots.values().all(|slot| slot.awaited.is_empty()), || "an asserted version order is not kept".into())
}

impl Store<'_> {
    /// Runs all the steps. Writes are hidden from others, and their keys barred to other writers, until the commit.
    #[inline]
    fn begin(&mut self, id: OpId, op: &Op) -> Result<(), &'static str> {
        let recorded = self.recorded;
        match self.isolation.precedence {
            _ if op.status == Status::Failed => return Err("failed"),
            Precedence::Realtime if !recorded.is_timed(op) => return Err("has no interval"),
            Precedence::Realtime => self.latest_call = self.latest_call.max(op.call),
            Precedence::Session if recorded.has_sessions() => {
                let latest = self.latest_call_by_process.entry(op.process).or_default();
                *latest = op.call.max(*latest);
            }
            _ => {}
        }
        let sees_own_writes = self.isolation.sees_own_writes();
        for step in recorded.history.steps_of(op) {
            let slot = self.slots.entry(step.key).or_insert_with(|| {
                let initial = recorded.initial(step.key);
                let log = if recorded.lists { recorded.elements(initial).to_vec() } else { vec![initial] };
                let awaited = recorded.asserted(step.key).get(1..).unwrap_or_default();
                Slot { committed: log.len(), log, writer: None, awaited }
            });
            if step.kind != StepKind::Read {
                if *slot.writer.get_or_insert(id) != id {
                    return Err("writes a key that a concurrent transaction writes");
                }
                slot.log.push(step.value);
            } else if op.is_ok() {
                let most = if slot.writer == Some(id) { slot.log.len() } else { slot.committed };
                let shows = |length: usize| match recorded.lists {
                    true => recorded.list(step.value) == Some(&slot.log[..length]),
                    false => slot.log[length - 1] == step.value,
                };
                if !shows(most) && (sees_own_writes || !(slot.committed..most).any(shows)) {
                    return Err("reads what the schedule does not give it");
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn commit(&mut self, id: OpId, op: &Op) -> Result<(), &'static str> {
        let is_overtaken = match self.isolation.precedence {
            Precedence::None => false,
            Precedence::Session => op.is_ok() && self.latest_call_by_process.get(&op.process) > Some(&op.call),
            Precedence::Realtime => op.deadline() < self.latest_call,
        };
        if is_overtaken {
            return Err("commits after one that must follow it has begun");
        }
        for step in self.recorded.history.steps_of(op).iter().filter(|step| step.kind != StepKind::Read) {
            if let Some(slot) = self.slots.get_mut(&step.key).filter(|slot| slot.writer == Some(id)) {
                (slot.writer, slot.committed) = (None, slot.log.len());
                if slot.awaited.first() == slot.log.last() {
                    slot.awaited = &slot.awaited[1..];
                }
            }
        }
        Ok(())
    }
}
