//! Hints for the versioned register.

use crate::check::model::{Effect, Hints};
use crate::kernel::model::versioned::{Versioned, VersionedOp, VersionedRegister};

impl Hints for VersionedRegister {
    fn effect(&self, op: &VersionedOp) -> Effect<Versioned> {
        match (op.version, op.found, op.written) {
            (Some(version), Some(value), None) => Effect::Sees(Versioned { version, value }),
            (_, _, None) => Effect::Reads,
            (Some(version), Some(old), Some(value)) => {
                Effect::Swaps(Versioned { version: version.wrapping_sub(1), value: old }, Versioned { version, value })
            }
            (Some(version), None, Some(value)) => Effect::Leaves(Versioned { version, value }),
            (None, None, Some(_)) => Effect::Blind,
            (None, Some(_), Some(_)) => Effect::Other,
        }
    }
}
