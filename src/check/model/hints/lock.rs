//! Hints for locks.

use crate::check::model::{Effect, Hints};
use crate::kernel::model::lock::{LockOp, Mutex, Permits, RwLock, Semaphore};

impl Hints for Mutex {
    fn effect(&self, op: &LockOp) -> Effect<bool> {
        match op {
            LockOp::Acquire => Effect::Swaps(false, true),
            LockOp::Refused => Effect::Sees(true),
            LockOp::Release => Effect::Swaps(true, false),
            LockOp::Kept => Effect::Reads,
        }
    }
}

impl Hints for Semaphore {
    fn effect(&self, op: &LockOp) -> Effect<Permits> {
        if matches!(op, LockOp::Refused | LockOp::Kept) { Effect::Reads } else { Effect::Other }
    }
}

impl Hints for RwLock {
    fn effect(&self, op: &Self::Op) -> Effect<(i64, i64)> {
        match op {
            (LockOp::Refused | LockOp::Kept, _) => Effect::Reads,
            (LockOp::Acquire, true) => Effect::Swaps((0, 0), (0, 1)),
            _ => Effect::Other,
        }
    }
}
