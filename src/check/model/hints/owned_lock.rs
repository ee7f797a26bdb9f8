//! Hints for locks with owners.

use crate::check::model::{Effect, Hints};
use crate::kernel::model::owned_lock::{OwnedLock, OwnedLockOp, Tenure};

impl Hints for OwnedLock {
    fn effect(&self, op: &OwnedLockOp) -> Effect<Tenure> {
        if op.is_refused { Effect::Reads } else { Effect::Other }
    }
}
