//! Locks. None has owners: any client may release.

use serde_json::json;

use super::{Call, Effect, Model, Unfit, initial_bool, initial_field, initial_int, legal_if};
use crate::kernel::value::{Value, Values};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum LockOp {
    Acquire,
    /// An `acquire` that was answered with false.
    Refused,
    Release,
}

impl LockOp {
    fn parse(call: &Call, verb: &str) -> Result<LockOp, Unfit> {
        match verb {
            "acquire" | "lock" => Ok(if call.succeeded()? == Some(false) { LockOp::Refused } else { LockOp::Acquire }),
            "release" | "unlock" => call.argument().map(|_| LockOp::Release),
            _ => Err(Unfit::Function),
        }
    }

    /// The holders after this operation, given whether one more may enter.
    fn step(self, holders: i64, may_enter: bool) -> Option<i64> {
        match self {
            LockOp::Acquire => legal_if(may_enter, holders + 1),
            LockOp::Refused => legal_if(!may_enter, holders),
            LockOp::Release => legal_if(holders > 0, holders - 1),
        }
    }

    /// Any number of steps up and down can be ordered to stay within bounds that both ends respect.
    fn fold(holders: i64, permits: i64, ops: &[&LockOp]) -> Option<i64> {
        let count = |kind| ops.iter().filter(|op| ***op == kind).count() as i64;
        Some(holders + count(LockOp::Acquire) - count(LockOp::Release))
            .filter(|held| permits > 0 && (0..=permits).contains(held))
    }
}

/// A lock that is held or free.
pub(super) struct Mutex;

impl Model for Mutex {
    type State = bool;
    type Op = LockOp;

    fn initial(&self, given: Option<Value>, values: &Values) -> Result<bool, String> {
        initial_bool(given, values)
    }

    fn parse(&self, call: &Call) -> Result<LockOp, Unfit> {
        LockOp::parse(call, call.name())
    }

    fn step(&self, held: bool, op: &LockOp) -> impl IntoIterator<Item = bool> {
        op.step(held.into(), !held).map(|holders| holders > 0)
    }

    fn effect(&self, op: &LockOp) -> Effect<bool> {
        match op {
            LockOp::Acquire => Effect::Swaps(false, true),
            LockOp::Refused => Effect::Sees(true),
            LockOp::Release => Effect::Swaps(true, false),
        }
    }

    fn fold(&self, held: bool, ops: &[&LockOp], _: &[&LockOp], _: &Values) -> Option<String> {
        LockOp::fold(held.into(), 1, ops).map(|holders| (holders > 0).to_string())
    }

    fn start_for(&self, op: &LockOp, _: &Values) -> Option<String> {
        Some((*op != LockOp::Acquire).to_string())
    }
}

/// A lock that several may hold.
pub(super) struct Semaphore;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Permits {
    permits: i64,
    taken: i64,
}

impl Model for Semaphore {
    type State = Permits;
    type Op = LockOp;

    fn initial(&self, given: Option<Value>, values: &Values) -> Result<Permits, String> {
        let given = given.ok_or("a semaphore needs its number of permits as its initial value")?;
        let (permits, taken) = match values.as_int(given) {
            Some(permits) => (permits, 0),
            None => {
                let field = |name| initial_int(initial_field(Some(given), name, values)?, 0, values);
                (field("permits")?, field("taken")?)
            }
        };
        legal_if((0..=permits).contains(&taken), Permits { permits, taken })
            .ok_or("expected 0 <= taken <= permits".into())
    }

    fn parse(&self, call: &Call) -> Result<LockOp, Unfit> {
        LockOp::parse(call, call.name())
    }

    fn step(&self, state: Permits, op: &LockOp) -> impl IntoIterator<Item = Permits> {
        op.step(state.taken, state.taken < state.permits).map(|taken| Permits { taken, ..state })
    }

    fn effect(&self, op: &LockOp) -> Effect<Permits> {
        if *op == LockOp::Refused { Effect::Reads } else { Effect::Other }
    }

    fn fold(&self, state: Permits, ops: &[&LockOp], _: &[&LockOp], _: &Values) -> Option<String> {
        LockOp::fold(state.taken, state.permits, ops)
            .map(|taken| json!({"permits": state.permits, "taken": taken}).to_string())
    }
}

/// A lock for many readers or one writer.
pub(super) struct RwLock;

impl Model for RwLock {
    /// Readers and writers.
    type State = (i64, i64);
    /// With whether it is the writer's.
    type Op = (LockOp, bool);

    fn initial(&self, given: Option<Value>, values: &Values) -> Result<(i64, i64), String> {
        let readers = initial_int(initial_field(given, "readers", values)?, 0, values)?;
        Ok((readers, initial_bool(initial_field(given, "writer", values)?, values)?.into()))
    }

    fn parse(&self, call: &Call) -> Result<Self::Op, Unfit> {
        match call.name().split_once('-') {
            Some((verb, side @ ("read" | "write"))) => Ok((LockOp::parse(call, verb)?, side == "write")),
            _ => Err(Unfit::Function),
        }
    }

    fn step(&self, (readers, writers): (i64, i64), &(op, writing): &Self::Op) -> impl IntoIterator<Item = (i64, i64)> {
        if writing {
            op.step(writers, readers + writers == 0).map(|writers| (readers, writers))
        } else {
            op.step(readers, writers == 0).map(|readers| (readers, writers))
        }
    }

    fn effect(&self, op: &Self::Op) -> Effect<(i64, i64)> {
        match op {
            (LockOp::Refused, _) => Effect::Reads,
            (LockOp::Acquire, true) => Effect::Swaps((0, 0), (0, 1)),
            _ => Effect::Other,
        }
    }

    fn start_for(&self, op: &Self::Op, _: &Values) -> Option<String> {
        (*op == (LockOp::Acquire, true)).then(|| "null".into())
    }
}
