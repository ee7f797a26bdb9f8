//! Simulates a replica that is cut off in the middle of a run: split brain, and dropped updates.
//!
//! A copy of the first key's object stops following the original, serves some requests, and is thrown away. Concurrent
//! or pending operations may explain what it did, so unlike a planted fault it does not always cause a violation.

use super::{Draw, Request, Simulated};
use crate::kernel::value::Value;

/// How many requests pass while the copy is cut off.
const LIFETIME: u32 = 200;
/// The copy serves one in this many of those requests.
const SHARE: u32 = 8;

/// How the copy misbehaves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mishap {
    /// It serves requests of every kind.
    SplitBrain,
    /// It acknowledges updates, which are then lost. It serves no reads, so nothing shows until a read misses them.
    DroppedUpdates,
}

impl Mishap {
    pub const NAMES: [&str; 2] = ["split-brain", "dropped-updates"];

    pub fn named(name: &str) -> Option<Mishap> {
        let position = Mishap::NAMES.iter().position(|known| *known == name)?;
        Some([Mishap::SplitBrain, Mishap::DroppedUpdates][position])
    }
}

pub(super) struct Replica {
    mishap: Mishap,
    object: Box<dyn Simulated>,
    /// It follows the object until this many operations have begun.
    cut_off_at: u32,
    requests_left: u32,
}

impl Replica {
    /// A copy that is cut off after the fraction `at` of a run of `operations`, or earlier if [`LIFETIME`] would not
    /// fit after that.
    pub fn new(mishap: Mishap, object: Box<dyn Simulated>, operations: u32, at: f64) -> Replica {
        let cut_off_at = ((f64::from(operations) * at) as u32).min(operations.saturating_sub(LIFETIME));
        Replica { mishap, object, cut_off_at, requests_left: LIFETIME }
    }

    /// The copy's result, if it serves `request` in place of the object.
    pub fn intercept(&mut self, request: &mut Request, started: u32, draw: &mut Draw) -> Option<Option<Value>> {
        if started < self.cut_off_at {
            self.object.apply(&mut request.clone(), &mut draw.values);
            return None;
        }
        self.requests_left = self.requests_left.checked_sub(1)?;
        if draw.rng.u32(..SHARE) > 0 {
            return None;
        }
        let result = self.object.apply(request, &mut draw.values);
        let is_echo = result == Some(request.input) && !request.input.is_nil();
        (is_echo || self.mishap == Mishap::SplitBrain).then_some(result)
    }
}
