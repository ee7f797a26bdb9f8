//! Checks a pass by running its schedule on a store, and comparing every read with what the store gives.
//!
//! A schedule names each transaction twice: where it takes its snapshot, and where it commits. In a serial order the
//! two are adjacent. A schedule that runs is an execution under snapshot isolation, or a serializable one, so it proves
//! every weaker level too.

use foldhash::HashMap;

use super::precedence::Progress;
use super::{blame, ensure};
use crate::kernel::history::{Op, OpId, Step, StepKind};
use crate::kernel::transactions::{Isolation, Precedence, Transactions, Visibility};
use crate::kernel::value::Value;
use crate::kernel::verdict::Rejected;

const CONFLICT: &str = "writes a key that a concurrent transaction writes";
const UNEXPLAINED: &str = "reads what the schedule does not give it";

pub(super) fn serial(recorded: &Transactions, isolation: Isolation, order: &[OpId]) -> Result<(), Rejected> {
    replay(recorded, isolation, order.iter().flat_map(|&op| [op, op]))
}

pub(super) fn snapshots(recorded: &Transactions, isolation: Isolation, events: &[OpId]) -> Result<(), Rejected> {
    let needs_serial = matches!(isolation.visibility, Visibility::Repeatable | Visibility::Serial);
    ensure(!needs_serial, || "this level needs a serial order".into())?;
    replay(recorded, isolation, events.iter().copied())
}

fn replay(recorded: &Transactions, isolation: Isolation, events: impl Iterator<Item = OpId>) -> Result<(), Rejected> {
    let mut store = Store {
        recorded,
        sees_own_writes: isolation.sees_own_writes(),
        allows_phantoms: isolation.allows_phantoms(),
        keys: HashMap::default(),
    };
    let needs_realtime = recorded.needs_realtime_schedule(isolation);
    let mut progress =
        Progress::new(recorded, if needs_realtime { Precedence::Realtime } else { isolation.precedence });
    for id in events {
        if progress.has_begun(id) {
            let op = progress.commit(id)?;
            store.commit(id, op).map_err(|fault| blame(op, fault))?;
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

/// One key of the store.
struct Stored<'a> {
    /// The elements of a list, or the versions of a register from the initial one on. Then the writes of `writer`.
    log: Vec<Value>,
    /// How much of the log is committed.
    committed: usize,
    /// The running transaction that has written the key, and so holds its lock.
    writer: Option<OpId>,
    /// The asserted versions that are still to be installed.
    awaited: &'a [Value],
}

struct Store<'a> {
    recorded: &'a Transactions<'a>,
    sees_own_writes: bool,
    allows_phantoms: bool,
    keys: HashMap<Value, Stored<'a>>,
}

impl Store<'_> {
    /// Runs all the steps of a transaction on the committed state. Others do not see its writes until it commits.
    ///
    /// A write locks its key until then, so that no two writers of a key overlap. An insert takes no lock, and waits for
    /// the commit: it conflicts with nothing that commits before it.
    #[inline]
    fn begin(&mut self, id: OpId, op: &Op) -> Result<(), &'static str> {
        let recorded = self.recorded;
        // By key that the transaction has inserted: its writes.
        let mut inserted: Option<HashMap<Value, Vec<Value>>> = None;
        for step in recorded.history.steps_of(op) {
            let stored = self.keys.entry(step.key).or_insert_with(|| Stored::initial(recorded, step.key));
            if step.kind == StepKind::Insert {
                inserted.get_or_insert_default().insert(step.key, Vec::new());
            }
            let own_row = inserted.as_mut().and_then(|inserted| inserted.get_mut(&step.key));
            if !step.kind.is_read() {
                match own_row {
                    Some(writes) => writes.push(step.value),
                    None if *stored.writer.get_or_insert(id) == id => stored.log.push(step.value),
                    None => return Err(CONFLICT),
                }
            } else if op.is_ok() {
                let (committed, uncommitted) = stored.log.split_at(stored.committed);
                let own = match own_row {
                    Some(writes) => &writes[..],
                    None if stored.writer == Some(id) => uncommitted,
                    None => &[],
                };
                let is_explained = if recorded.lists {
                    explains_list(recorded, step, committed, own, self.sees_own_writes)
                } else {
                    explains_register(recorded, step, committed, own, self.sees_own_writes)
                        || (self.allows_phantoms && explains_phantom(recorded, step, committed))
                };
                if !is_explained {
                    return Err(UNEXPLAINED);
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn commit(&mut self, id: OpId, op: &Op) -> Result<(), &'static str> {
        let recorded = self.recorded;
        let writes = || recorded.history.steps_of(op).iter().filter(|step| !step.kind.is_read());
        if recorded.expansion.is_some() {
            for write in writes() {
                let stored = self.keys.get_mut(&write.key).expect("the transaction has begun");
                if write.kind == StepKind::Insert {
                    if stored.writer.replace(id).is_some() {
                        return Err(CONFLICT);
                    } else if stored.log.last() != Some(&Value::NIL) {
                        return Err("inserts a key that has a row");
                    }
                }
                // Only a transaction's last write is a version.
                stored.log.truncate(stored.committed);
                stored.log.push(write.value);
            }
        }
        for write in writes() {
            if let Some(stored) = self.keys.get_mut(&write.key).filter(|stored| stored.writer == Some(id)) {
                (stored.writer, stored.committed) = (None, stored.log.len());
                if stored.awaited.first() == stored.log.last() {
                    stored.awaited = &stored.awaited[1..];
                }
            }
        }
        Ok(())
    }
}

impl<'a> Stored<'a> {
    fn initial(recorded: &Transactions<'a>, key: Value) -> Stored<'a> {
        let initial = recorded.initial(key);
        let log = if recorded.lists { recorded.elements(initial).to_vec() } else { vec![initial] };
        let awaited = recorded.asserted(key).get(1..).unwrap_or_default();
        Stored { committed: log.len(), log, writer: None, awaited }
    }
}

/// A list is read as the committed elements and then the reader's `own` appends: all, or at some levels the first few.
#[inline]
fn explains_list(recorded: &Transactions, read: &Step, committed: &[Value], own: &[Value], sees_own: bool) -> bool {
    let rest = recorded.list(read.value).and_then(|list| list.strip_prefix(committed));
    rest.is_some_and(|rest| if sees_own { rest == own } else { own.starts_with(rest) })
}

/// A register is read as the reader's `own` last write, or else as the last committed version. At some levels a
/// transaction may miss its own writes.
#[inline]
fn explains_register(recorded: &Transactions, read: &Step, committed: &[Value], own: &[Value], sees_own: bool) -> bool {
    let mut newest_first = own.iter().rev().chain(committed.last());
    let fits = |&value: &Value| recorded.fits(read, value);
    if sees_own { newest_first.next().is_some_and(fits) } else { newest_first.any(fits) }
}

/// Where phantoms are allowed, a key that a predicate left out may have been read at any committed version.
fn explains_phantom(recorded: &Transactions, read: &Step, committed: &[Value]) -> bool {
    let initial_then_newest_first = committed.first().into_iter().chain(committed.iter().rev());
    read.kind.is_left_out() && initial_then_newest_first.into_iter().any(|&value| recorded.fits(read, value))
}
