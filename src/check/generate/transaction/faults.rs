//! Small scripted histories, each with one anomaly, to plant among ordinary transactions on keys of their own.

use super::database::Request;
use super::{EventLog, number};
use crate::kernel::history::{Level, Status};
use crate::kernel::transactions::Isolation;
use crate::kernel::value::Value;

#[derive(Clone, Copy)]
/// One step of a scripted transaction. A `usize` is a key, `X` or `Y`, and a `u32` is a value.
enum Action {
    Write(usize, u32),
    /// The list that is read; of a register, its last element.
    Read(usize, &'static [u32]),
    Insert(usize, u32),
    Delete(usize),
    /// A scan of both keys, with the rows that it returns.
    Scan(&'static [(usize, u32)]),
    Abort,
}

use Action::{Abort, Delete, Insert, Read, Scan, Write};
const X: usize = 0;
const Y: usize = 1;

#[derive(Clone, Copy, PartialEq)]
enum Timing {
    Concurrent,
    /// One after another, each by a process of its own.
    Successive,
    OneSession,
}

/// What the keys must hold for a script to make sense.
#[derive(Clone, Copy, PartialEq)]
enum Holding {
    Either,
    Lists,
    Registers,
}

pub(super) struct Fault {
    pub name: &'static str,
    /// The weakest levels that it breaks.
    weakest: &'static [Level],
    holding: Holding,
    timing: Timing,
    script: &'static [&'static [Action]],
}

const fn fault(name: &'static str, weakest: &'static [Level], script: &'static [&'static [Action]]) -> Fault {
    Fault { name, weakest, holding: Holding::Either, timing: Timing::Concurrent, script }
}

const UNCOMMITTED: &[Level] = &[Level::ReadUncommitted];
const COMMITTED: &[Level] = &[Level::ReadCommitted];
const MISSED_WRITE: &[&[Action]] = &[&[Write(X, 1)], &[Read(X, &[1]), Write(X, 2)], &[Read(X, &[1])]];

const EARLY_READ: &[&[Action]] = &[&[Read(X, &[1])], &[Write(X, 1)]];
const LATE_APPEND: &[&[Action]] = &[&[Write(X, 1)], &[Write(X, 2)], &[Read(X, &[2, 1])]];

pub(super) const ALL: &[Fault] = &[
    Fault { timing: Timing::Successive, ..fault("stale-read", &[Level::StrongSnapshotIsolation], MISSED_WRITE) },
    Fault {
        timing: Timing::OneSession,
        ..fault("stale-session-read", &[Level::StrongSessionReadAtomic], MISSED_WRITE)
    },
    Fault { timing: Timing::Successive, ..fault("early-read", &[Level::StrongReadCommitted], EARLY_READ) },
    Fault {
        timing: Timing::OneSession,
        ..fault("early-session-read", &[Level::StrongSessionReadCommitted], EARLY_READ)
    },
    Fault {
        holding: Holding::Lists,
        timing: Timing::Successive,
        ..fault("late-append", &[Level::StrongReadUncommitted], LATE_APPEND)
    },
    Fault {
        holding: Holding::Lists,
        timing: Timing::OneSession,
        ..fault("late-session-append", &[Level::StrongSessionReadUncommitted], LATE_APPEND)
    },
    Fault {
        holding: Holding::Registers,
        ..fault("phantom", &[Level::Serializable], &[&[Scan(&[]), Insert(X, 1)], &[Scan(&[]), Insert(Y, 1)]])
    },
    Fault {
        holding: Holding::Registers,
        timing: Timing::Successive,
        ..fault(
            "missed-delete",
            &[Level::StrongSnapshotIsolation],
            &[&[Insert(X, 1)], &[Delete(X)], &[Scan(&[(X, 1)])]],
        )
    },
    Fault { holding: Holding::Registers, ..fault("duplicate-insert", COMMITTED, &[&[Insert(X, 1)], &[Insert(X, 2)]]) },
    fault("write-skew", &[Level::RepeatableRead], &[&[Read(X, &[]), Write(Y, 1)], &[Read(Y, &[]), Write(X, 1)]]),
    fault("lost-update", &[Level::CursorStability], &[&[Read(X, &[]), Write(X, 1)], &[Read(X, &[]), Write(X, 2)]]),
    fault(
        "long-fork",
        &[Level::Prefix, Level::RepeatableRead],
        &[&[Write(X, 1)], &[Write(Y, 1)], &[Read(X, &[1]), Read(Y, &[])], &[Read(Y, &[1]), Read(X, &[])]],
    ),
    fault(
        "causality-violation",
        &[Level::CausalCerone, Level::MonotonicView],
        &[&[Write(X, 1)], &[Read(X, &[1]), Write(Y, 1)], &[Read(Y, &[1]), Read(X, &[])]],
    ),
    fault(
        "fractured-read",
        &[Level::MonotonicAtomicView],
        &[&[Write(X, 1), Write(Y, 1)], &[Read(X, &[1]), Read(Y, &[])]],
    ),
    fault("internal", &[Level::ReadAtomic], &[&[Write(X, 1), Read(X, &[])]]),
    fault("aborted-read", COMMITTED, &[&[Write(X, 1), Abort], &[Read(X, &[1])]]),
    fault("intermediate-read", COMMITTED, &[&[Write(X, 1), Write(X, 2)], &[Read(X, &[1])]]),
    fault("future-read", COMMITTED, &[&[Read(X, &[1]), Write(X, 1)]]),
    fault("circular-flow", COMMITTED, &[&[Write(X, 1), Read(Y, &[1])], &[Write(Y, 1), Read(X, &[1])]]),
    fault("garbage-read", UNCOMMITTED, &[&[Read(X, &[1])]]),
    Fault {
        holding: Holding::Lists,
        ..fault("incompatible-order", COMMITTED, &[&[Write(X, 1)], &[Write(X, 2)], &[Read(X, &[1])], &[Read(X, &[2])]])
    },
    Fault {
        holding: Holding::Lists,
        ..fault("duplicate-elements", UNCOMMITTED, &[&[Write(X, 1)], &[Read(X, &[1, 1])]])
    },
    Fault {
        holding: Holding::Lists,
        ..fault(
            "write-cycle",
            UNCOMMITTED,
            &[&[Write(X, 1), Write(Y, 1)], &[Write(X, 2), Write(Y, 2)], &[Read(X, &[1, 2]), Read(Y, &[2, 1])]],
        )
    },
];

impl Fault {
    pub fn breaks(&self, isolation: Isolation, lists: bool) -> bool {
        let mut weakest = self.weakest.iter().filter_map(|&level| Isolation::of(level));
        self.holding != if lists { Holding::Registers } else { Holding::Lists }
            && weakest.any(|weakest| isolation.implies(weakest))
    }

    /// Records the script with processes from `first_process` up, and gives the first that it left unused.
    pub fn plant(&self, log: &mut EventLog, lists: bool, keys: [u32; 2], first_process: u32) -> u32 {
        let request = |action: &Action| match *action {
            Write(key, value) => Some(Request::Write(keys[key], number(value))),
            Read(key, _) => Some(Request::Read(keys[key])),
            Insert(key, value) => Some(Request::Insert(keys[key], number(value))),
            Delete(key) => Some(Request::Write(keys[key], Value::NIL)),
            Scan(_) => Some(Request::Scan(keys[X], keys[Y])),
            Abort => None,
        };
        let seen = |action: &Action| match action {
            Read(_, list) => Some(list.iter().map(|&value| number(value)).collect()),
            Scan(rows) => Some(rows.iter().flat_map(|&(key, value)| [number(keys[key]), number(value)]).collect()),
            _ => None,
        };
        let mut process = first_process;
        for batch in self.script.chunks(if self.timing == Timing::Concurrent { self.script.len() } else { 1 }) {
            let mut call = |actions: &&[Action]| {
                process += u32::from(self.timing != Timing::OneSession || process == first_process);
                log.call(process - 1, &actions.iter().filter_map(request).collect::<Vec<_>>(), lists)
            };
            let ops: Vec<usize> = batch.iter().map(&mut call).collect();
            for (op, actions) in ops.into_iter().zip(batch) {
                let status = if matches!(actions.last(), Some(Abort)) { Status::Failed } else { Status::Ok };
                log.complete(op, status, lists, &actions.iter().filter_map(seen).collect::<Vec<_>>());
            }
        }
        process
    }
}
