//! Builds the proof that every execution comes to a dead end, by following them all, one revision at a time.

use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::etcd::steps::{Frontier, Point, Steps};
use crate::kernel::etcd::{DeadEnds, Deliveries, Writers};

/// Copying this much of the store costs about as much as trying one request.
const BYTES_PER_STATE: usize = 4096;

pub(super) struct Refutation<'a> {
    pub proof: DeadEnds,
    /// The dead end that got furthest. `None` if not even the empty store fits.
    pub furthest: Option<DeadEnd<'a>>,
}

pub(super) struct DeadEnd<'a> {
    pub point: Point<'a>,
    /// Whether it explains every answer at its revision.
    pub has_finished_revision: bool,
}

/// `None` if some execution explains the history. If pending requests may repeat, that may not be a real one.
pub(super) fn run<'a>(
    writers: &Writers<'_, 'a>,
    deliveries: &Deliveries<'_, 'a>,
    repeats_pending: bool,
    budget: &Budget,
) -> Result<Option<Refutation<'a>>, Exhausted> {
    let steps = Steps::new(writers, deliveries, repeats_pending);
    let (mut frontier, mut meter) = (Frontier::new(steps.start()), budget.meter());
    let mut refutation = Refutation { proof: DeadEnds { repeats_pending, next: Vec::new() }, furthest: None };
    let progress = |point: &Point| (point.store.revision(), point.served());
    while let Some(point) = frontier.pop() {
        if steps.is_end(&point) {
            return Ok(None);
        }
        let (candidates, bytes) = (steps.candidates(&point), point.store.bytes());
        let legal = steps.legal(&point, &candidates);
        meter.spend((1 + candidates.len() + legal.len() * bytes / BYTES_PER_STATE) as u64)?;
        // The frontier has two copies of a point until it is visited.
        meter.hold(2 * frontier.count() * bytes + 2 * size_of_val(&*refutation.proof.next))?;
        refutation.proof.next.push(legal.iter().map(|&(id, _)| id).collect());
        for (_, next) in legal {
            frontier.add(&point, next);
        }
        if refutation.furthest.as_ref().is_none_or(|known| progress(&known.point) < progress(&point)) {
            refutation.furthest = Some(DeadEnd { has_finished_revision: steps.has_finished_revision(&point), point });
        }
    }
    Ok(Some(refutation))
}
