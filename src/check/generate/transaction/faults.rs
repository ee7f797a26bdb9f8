//! Small scripted histories, each with one anomaly, to plant among ordinary transactions on keys of their own.

use super::{EventLog, number};
use crate::kernel::history::{Level, Status, Step, StepKind};
use crate::kernel::value::Value;
use crate::kernel::verdict::Isolation;

#[derive(Clone, Copy)]
enum Action {
    Write(usize, u32),
    /// The list that is read; of a register, its last element.
    Read(usize, &'static [u32]),
    Abort,
}

use Action::{Abort, Read, Write};
const X: usize = 0;
const Y: usize = 1;

#[derive(Clone, Copy, PartialEq)]
enum Timing {
    Concurrent,
    /// One after another, each by a process of its own.
    Successive,
    OneSession,
}

pub(super) struct Fault {
    pub name: &'static str,
    /// The weakest levels that it breaks.
    weakest: &'static [Level],
    needs_lists: bool,
    timing: Timing,
    script: &'static [&'static [Action]],
}

const fn fault(name: &'static str, weakest: &'static [Level], script: &'static [&'static [Action]]) -> Fault {
    Fault { name, weakest, needs_lists: false, timing: Timing::Concurrent, script }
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
        needs_lists: true,
        timing: Timing::Successive,
        ..fault("late-append", &[Level::StrongReadUncommitted], LATE_APPEND)
    },
    Fault {
        needs_lists: true,
        timing: Timing::OneSession,
        ..fault("late-session-append", &[Level::StrongSessionReadUncommitted], LATE_APPEND)
    },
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
        needs_lists: true,
        ..fault("incompatible-order", COMMITTED, &[&[Write(X, 1)], &[Write(X, 2)], &[Read(X, &[1])], &[Read(X, &[2])]])
    },
    Fault { needs_lists: true, ..fault("duplicate-elements", UNCOMMITTED, &[&[Write(X, 1)], &[Read(X, &[1, 1])]]) },
    Fault {
        needs_lists: true,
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
        (lists || !self.needs_lists) && weakest.any(|weakest| isolation.implies(weakest))
    }

    /// Records the script with processes from `first_process` up, and gives the first that it left unused.
    pub fn plant(&self, log: &mut EventLog, lists: bool, keys: [u32; 2], first_process: u32) -> u32 {
        let write = if lists { StepKind::Append } else { StepKind::Write };
        let step = |action: &Action| match *action {
            Write(key, value) => Some(Step { kind: write, key: number(keys[key]), value: number(value) }),
            Read(key, _) => Some(Step { kind: StepKind::Read, key: number(keys[key]), value: Value::NIL }),
            Abort => None,
        };
        let seen = |action: &Action| match action {
            Read(_, list) => Some(list.iter().map(|&value| number(value)).collect()),
            _ => None,
        };
        let mut process = first_process;
        for batch in self.script.chunks(if self.timing == Timing::Concurrent { self.script.len() } else { 1 }) {
            let mut call = |actions: &&[Action]| {
                process += u32::from(self.timing != Timing::OneSession || process == first_process);
                log.call(process - 1, actions.iter().filter_map(step))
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
