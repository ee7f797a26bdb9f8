//! The laws of locks.

use foldhash::HashMap;
use serde_json::json;

use super::{Folded, Laws};
use crate::kernel::model::Effect;
use crate::kernel::model::lock::{LockOp, Mutex, Permits, RwLock, Semaphore};
use crate::kernel::model::owned_lock::{OwnedLock, OwnedLockOp, Tenure};
use crate::kernel::value::Values;

/// A refusal leaves the holders as they were.
fn is_refusal(op: LockOp) -> bool {
    matches!(op, LockOp::Refused | LockOp::Kept)
}

/// The holders after `settled`, if that many can hold the lock.
///
/// The open operations that came among them then lead from one count within the bounds to another. Such steps can be
/// ordered to stay within them, if there is room for one holder: pair each step up with a step down, and take first
/// whichever of a pair is legal.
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

    /// Each but a refused release is legal in just one state.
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

/// The writer enters only a free lock, which is the state that nil stands for.
const WRITER_ENTERS: (LockOp, bool) = (LockOp::Acquire, true);

impl Laws<(i64, i64), (LockOp, bool)> for RwLock {
    fn effect(&self, op: &(LockOp, bool)) -> Effect<(i64, i64)> {
        if *op == WRITER_ENTERS { Effect::Swaps((0, 0), (0, 1)) } else { Effect::reads_if(is_refusal(op.0)) }
    }

    fn start_for(&self, op: &(LockOp, bool), _: &Values) -> Option<String> {
        (*op == WRITER_ENTERS).then(|| "null".into())
    }
}

impl Laws<Tenure, OwnedLockOp> for OwnedLock {
    fn effect(&self, op: &OwnedLockOp) -> Effect<Tenure> {
        Effect::reads_if(op.is_refused)
    }

    /// A lock that cannot be entered again is acquired only when it is free, and then has just that holder.
    fn start_for(&self, op: &OwnedLockOp, _: &Values) -> Option<String> {
        (*self == OwnedLock::Plain && op.acquires && !op.is_refused).then(|| "null".into())
    }

    /// Where each client has released as often as it entered, the lock is free and remembers only its highest fence.
    ///
    /// The open calls that came among the settled ones then balance too for every client but the last holder, so they
    /// can go client by client, an acquire and a release at a time, and last that holder's other acquires. That needs
    /// to know whose each call is. It would also lose which holder a fence was given to, so a fenced lock folds only
    /// where no update is open.
    fn fold(
        &self,
        start: Tenure,
        settled: &[&OwnedLockOp],
        open: &[&OwnedLockOp],
        _: &Values,
    ) -> Option<Folded<Tenure>> {
        let is_in_the_way = |op: &&OwnedLockOp| !op.is_refused && (*self == OwnedLock::Fenced || op.client.is_none());
        if open.iter().any(is_in_the_way) {
            return None;
        }
        let mut entries = HashMap::default();
        entries.insert(start.holder, start.depth);
        let mut fence = start.fence;
        for op in settled.iter().filter(|op| !op.is_refused) {
            *entries.entry(op.client).or_default() += if op.acquires { 1 } else { -1 };
            fence = fence.max(op.fence.unwrap_or(fence));
        }
        if entries.values().any(|&depth| depth != 0) {
            return None;
        }
        let json = if *self == OwnedLock::Fenced { format!(r#"{{"fence":{fence}}}"#) } else { "null".into() };
        Some(Folded { state: Tenure { depth: 0, holder: None, fence, is_fenced: false }, json })
    }
}
