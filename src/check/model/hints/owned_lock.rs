//! Hints for locks with owners.

use crate::check::model::{Effect, Hints};
use crate::kernel::model::owned_lock::{OwnedLock, OwnedLockOp, Tenure};
use crate::kernel::value::Values;

impl Hints for OwnedLock {
    fn effect(&self, op: &OwnedLockOp) -> Effect<Tenure> {
        if op.is_refused { Effect::Reads } else { Effect::Other }
    }

    /// A lock that was released as often as it was entered is free, and remembers only its highest fence.
    fn fold(&self, start: Tenure, ops: &[&OwnedLockOp], _: &[&OwnedLockOp], _: &Values) -> Option<String> {
        let (mut depth, mut fence) = (start.depth, start.fence);
        for op in ops.iter().filter(|op| !op.is_refused) {
            depth += if op.acquires { 1 } else { -1 };
            fence = fence.max(op.fence.unwrap_or(fence));
        }
        (depth == 0).then(|| format!(r#"{{"fence":{fence}}}"#))
    }
}
