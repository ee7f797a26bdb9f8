//! Replays a schedule on a store that keeps every write.
//!
//! A schedule is an execution at its own level, so it is one at every level that this implies.

use foldhash::HashMap;

use super::precedence::Progress;
use super::{blame, ensure};
use crate::kernel::history::{Op, OpId, StepKind};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Isolation, Rejected, Transactions, Visibility};

pub(super) fn serial(recorded: &Transactions, isolation: Isolation, order: &[OpId]) -> Result<(), Rejected> {
    replay(recorded, isolation, order.iter().flat_map(|&op| [op, op]))
}

pub(super) fn snapshots(recorded: &Transactions, isolation: Isolation, events: &[OpId]) -> Result<(), Rejected> {
    let needs_serial = matches!(isolation.visibility, Visibility::Repeatable | Visibility::Serial);
    ensure(!needs_serial, || "this level needs a serial order".into())?;
    replay(recorded, isolation, events.iter().copied())
}

struct Stored<'a> {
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
    sees_own_writes: bool,
    keys: HashMap<Value, Stored<'a>>,
}

fn replay(recorded: &Transactions, isolation: Isolation, events: impl Iterator<Item = OpId>) -> Result<(), Rejected> {
    let mut store = Store { recorded, sees_own_writes: isolation.sees_own_writes(), keys: HashMap::default() };
    let mut progress = Progress::new(recorded, isolation.precedence);
    for id in events {
        if progress.has_begun(id) {
            store.commit(id, progress.commit(id)?);
        } else {
            let op = progress.begin(id)?;
            store.begin(id, op).map_err(|fault| blame(op, fault))?;
        }
    }
    progress.finish()?;
    ensure(store.keys.values().all(|stored| stored.awaited.is_empty()), || {
        "an asserted version order is not kept".into()
    })
}

impl Store<'_> {
    /// Runs all the steps. Writes are hidden from others, and their keys barred to other writers, until the commit.
    #[inline]
    fn begin(&mut self, id: OpId, op: &Op) -> Result<(), &'static str> {
        let (recorded, sees_own_writes) = (self.recorded, self.sees_own_writes);
        for step in recorded.history.steps_of(op) {
            let stored = self.keys.entry(step.key).or_insert_with(|| {
                let initial = recorded.initial(step.key);
                let log = if recorded.lists { recorded.elements(initial).to_vec() } else { vec![initial] };
                let awaited = recorded.asserted(step.key).get(1..).unwrap_or_default();
                Stored { committed: log.len(), log, writer: None, awaited }
            });
            if step.kind != StepKind::Read {
                if *stored.writer.get_or_insert(id) != id {
                    return Err("writes a key that a concurrent transaction writes");
                }
                stored.log.push(step.value);
            } else if op.is_ok() {
                let most = if stored.writer == Some(id) { stored.log.len() } else { stored.committed };
                let shows = |length: usize| match recorded.lists {
                    true => recorded.list(step.value) == Some(&stored.log[..length]),
                    false => stored.log[length - 1] == step.value,
                };
                if !shows(most) && (sees_own_writes || !(stored.committed..most).any(shows)) {
                    return Err("reads what the schedule does not give it");
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn commit(&mut self, id: OpId, op: &Op) {
        for step in self.recorded.history.steps_of(op).iter().filter(|step| step.kind != StepKind::Read) {
            if let Some(stored) = self.keys.get_mut(&step.key).filter(|stored| stored.writer == Some(id)) {
                (stored.writer, stored.committed) = (None, stored.log.len());
                if stored.awaited.first() == stored.log.last() {
                    stored.awaited = &stored.awaited[1..];
                }
            }
        }
    }
}
