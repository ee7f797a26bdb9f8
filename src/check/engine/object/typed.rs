//! The operations of the built-in models that have a shortcut or an explanation to themselves.

use crate::check::model::{Class, HintedHistory};
use crate::kernel::history::OpId;
use crate::kernel::objects::owned_lock::{OwnedLock, OwnedLockOp};
use crate::kernel::objects::register::{BestOp, BestWins};
use crate::kernel::objects::versioned::{VersionedOp, VersionedRegister};
use crate::kernel::value::Value;

/// An acquire or a release, not refused, of a lock that knows its holder.
#[derive(Clone, Copy, Debug)]
pub(super) struct LockUse {
    pub acquires: bool,
    /// `None` if the record does not say.
    pub client: Option<Value>,
    pub fence: Option<i64>,
    /// Whether a holder may acquire the lock again.
    pub is_reentrant: bool,
}

impl HintedHistory<'_> {
    /// What `op` does, if the model is a lock with an owner.
    pub(super) fn lock_use(&self, op: OpId) -> Option<LockUse> {
        let (lock, &OwnedLockOp { acquires, is_refused, client, fence }) =
            self.typed_op::<OwnedLock>(self.class(op)?)?;
        (!is_refused).then_some(LockUse { acquires, client, fence, is_reentrant: *lock != OwnedLock::Plain })
    }

    /// What `op` reports, if the model is a register whose every update raises its version.
    pub(super) fn versioned(&self, op: OpId) -> Option<VersionedOp> {
        self.typed_op::<VersionedRegister>(self.class(op)?).map(|(_, &op)| op)
    }

    /// Whether `class` is a write that is always legal, to a register that keeps the best. Of two such writes, either one
    /// overrules the other, or they tie and the later changes nothing.
    pub(super) fn is_ranked(&self, class: Class) -> bool {
        matches!(self.typed_op::<BestWins>(class), Some((_, BestOp::Write { must_win: false, .. })))
    }
}
