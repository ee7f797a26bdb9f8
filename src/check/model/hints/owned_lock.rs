//! Hints for locks with owners.

use crate::check::model::{Effect, Hints, LockUse};
use crate::kernel::model::owned_lock::{OwnedLock, OwnedLockOp, Tenure};

impl Hints for OwnedLock {
    fn effect(&self, op: &OwnedLockOp) -> Effect<Tenure> {
        if op.is_refused { Effect::Reads } else { Effect::Other }
    }

    fn lock_use(&self, &OwnedLockOp { acquires, is_refused, client, fence }: &OwnedLockOp) -> Option<LockUse> {
        (!is_refused).then_some(LockUse { acquires, client, fence, is_reentrant: *self != OwnedLock::Plain })
    }
}
