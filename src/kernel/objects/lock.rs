//! Locks. None has owners: any client may release.

use serde_json::json;

use super::owned_lock::CLIENT_FIELD;
use crate::kernel::history::Conventions;
use crate::kernel::model::laws::{Folded, Laws};
use crate::kernel::model::{
    Call, Effect, Mistake, Specification, Unfit, initial_bool, initial_fields, initial_int, legal_if,
};
use crate::kernel::value::{Value, Values};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum LockOp {
    Acquire,
    /// An `acquire` that was answered with false.
    Refused,
    Release,
    /// A `release` that was answered with false. It frees nothing, and shows nothing: the lock may have been another's.
    Kept,
}

impl LockOp {
    fn parse(call: &Call, verb: &str) -> Result<LockOp, Unfit> {
        // Hazelcast's tests answer a call that succeeded with a map that names the client.
        let names_client = call.output.is_some_and(|output| call.values.field(output, CLIENT_FIELD).is_some());
        match verb {
            "acquire" | "lock" if names_client => Ok(LockOp::Acquire),
            "release" | "unlock" if names_client => Ok(LockOp::Release),
            "acquire" | "lock" => Ok(if call.succeeded()? == Some(false) { LockOp::Refused } else { LockOp::Acquire }),
            "release" | "unlock" if call.is_refused() => Ok(LockOp::Kept),
            "release" | "unlock" => call.argument().map(|_| LockOp::Release),
            _ => Err(Unfit::Function),
        }
    }

    /// The holders after this operation, given whether one more may enter.
    fn step(self, holders: i64, may_enter: bool) -> Option<i64> {
        match self {
            LockOp::Acquire => legal_if(may_enter, holders.saturating_add(1)),
            LockOp::Refused => legal_if(!may_enter, holders),
            LockOp::Release => legal_if(holders > 0, holders - 1),
            LockOp::Kept => Some(holders),
        }
    }
}

/// A lock that is held or free.
pub(crate) struct Mutex;

impl Specification for Mutex {
    type State = bool;
    type Op = LockOp;

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<bool, String> {
        initial_bool(given, values)
    }

    fn parse(&self, call: &Call) -> Result<LockOp, Unfit> {
        LockOp::parse(call, call.name())
    }

    fn step(&self, held: bool, op: &LockOp) -> Result<impl IntoIterator<Item = bool>, Mistake> {
        Ok(op.step(held.into(), !held).map(|holders| holders > 0))
    }
}

/// A lock that several may hold.
pub(crate) struct Semaphore;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Permits {
    pub permits: i64,
    pub taken: i64,
}

impl Specification for Semaphore {
    type State = Permits;
    type Op = LockOp;

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<Permits, String> {
        let given = given.ok_or("a semaphore needs its number of permits as its initial value")?;
        let (permits, taken) = match values.as_int(given) {
            Some(permits) => (permits, 0),
            None => {
                let [permits, taken] = initial_fields(Some(given), ["permits", "taken"], values)?;
                (initial_int(permits, -1, values)?, initial_int(taken, 0, values)?)
            }
        };
        legal_if((0..=permits).contains(&taken), Permits { permits, taken })
            .ok_or("expected 0 <= taken <= permits".into())
    }

    fn parse(&self, call: &Call) -> Result<LockOp, Unfit> {
        LockOp::parse(call, call.name())
    }

    fn step(&self, state: Permits, op: &LockOp) -> Result<impl IntoIterator<Item = Permits>, Mistake> {
        Ok(op.step(state.taken, state.taken < state.permits).map(|taken| Permits { taken, ..state }))
    }
}

/// A lock for many readers or one writer.
pub(crate) struct RwLock;

impl Specification for RwLock {
    /// Readers and writers.
    type State = (i64, i64);
    /// The operation, and whether it is on the write lock.
    type Op = (LockOp, bool);

    fn initial(&self, given: Option<Value>, values: &Values, _: &Conventions) -> Result<(i64, i64), String> {
        let [readers, writer] = initial_fields(given, ["readers", "writer"], values)?;
        let (readers, writer) = (initial_int(readers, 0, values)?, initial_bool(writer, values)?);
        if readers < 0 || (writer && readers > 0) {
            return Err("expected 0 or more readers, and none beside a writer".into());
        }
        Ok((readers, writer.into()))
    }

    fn parse(&self, call: &Call) -> Result<Self::Op, Unfit> {
        match call.name().split_once('-') {
            Some((verb, side @ ("read" | "write"))) => Ok((LockOp::parse(call, verb)?, side == "write")),
            _ => Err(Unfit::Function),
        }
    }

    fn step(
        &self,
        (readers, writers): (i64, i64),
        &(op, writing): &Self::Op,
    ) -> Result<impl IntoIterator<Item = (i64, i64)>, Mistake> {
        Ok(if writing {
            op.step(writers, readers == 0 && writers == 0).map(|writers| (readers, writers))
        } else {
            op.step(readers, writers == 0).map(|readers| (readers, writers))
        })
    }
}

// The laws.

/// A refusal leaves the holders as they were.
fn is_refusal(op: LockOp) -> bool {
    matches!(op, LockOp::Refused | LockOp::Kept)
}

/// The number of holders after the `settled` operations, or `None` if that is outside `0..=permits`.
///
/// Folding is sound because the open operations that took effect among the settled ones can be moved after them. They
/// lead from one count within the bounds to another. If there is at least one permit, they can be ordered to stay
/// within the bounds: pair each acquire with a release, and run first whichever of the two is legal.
fn holders_after(holders: i64, permits: i64, settled: &[&LockOp]) -> Option<i64> {
    let count = |kind| settled.iter().filter(|op| ***op == kind).count() as i64;
    let after = holders.checked_add(count(LockOp::Acquire) - count(LockOp::Release))?;
    (permits > 0 && (0..=permits).contains(&after)).then_some(after)
}

impl Laws<bool, LockOp> for Mutex {
    fn effect(&self, op: &LockOp) -> Effect<bool> {
        match op {
            LockOp::Acquire => Effect::Swaps(false, true),
            LockOp::Release => Effect::Swaps(true, false),
            LockOp::Refused => Effect::Sees(true),
            LockOp::Kept => Effect::Reads,
        }
    }

    /// Every operation except a refused release is legal in exactly one state, so it determines the state.
    fn start_for(&self, op: &LockOp, _: &Values) -> Option<String> {
        match op {
            LockOp::Acquire => Some("false".into()),
            LockOp::Release | LockOp::Refused => Some("true".into()),
            LockOp::Kept => None,
        }
    }

    fn fold(&self, held: bool, settled: &[&LockOp], _: &[&LockOp], _: &Values) -> Option<Folded<bool>> {
        let state = holders_after(held.into(), 1, settled)? > 0;
        Some(Folded { state, json: state.to_string() })
    }
}

impl Laws<Permits, LockOp> for Semaphore {
    fn effect(&self, op: &LockOp) -> Effect<Permits> {
        Effect::reads_if(is_refusal(*op))
    }

    fn fold(&self, start: Permits, settled: &[&LockOp], _: &[&LockOp], _: &Values) -> Option<Folded<Permits>> {
        let state = Permits { taken: holders_after(start.taken, start.permits, settled)?, ..start };
        Some(Folded { state, json: json!({"permits": state.permits, "taken": state.taken}).to_string() })
    }
}

/// A write acquire is legal only when the lock is free, which is the initial value nil.
const WRITER_ENTERS: (LockOp, bool) = (LockOp::Acquire, true);

impl Laws<(i64, i64), (LockOp, bool)> for RwLock {
    fn effect(&self, op: &(LockOp, bool)) -> Effect<(i64, i64)> {
        if *op == WRITER_ENTERS { Effect::Swaps((0, 0), (0, 1)) } else { Effect::reads_if(is_refusal(op.0)) }
    }

    fn start_for(&self, op: &(LockOp, bool), _: &Values) -> Option<String> {
        (*op == WRITER_ENTERS).then(|| "null".into())
    }
}
