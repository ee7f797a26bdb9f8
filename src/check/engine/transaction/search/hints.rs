//! The branching heuristic: a guess at which of two writers ran first.
//!
//! A database nearly always installs versions in that order, whatever its level allows. Trying the opposite first
//! drags transactions ever further from their time, and leads to conflicts. A guess never decides a verdict.

use crate::check::engine::graph::NONE;
use crate::check::engine::transaction::dependencies::Dependencies;
use crate::kernel::history::OpId;

pub(super) struct Hints<'a> {
    dependencies: &'a Dependencies<'a>,
    /// By transaction: its place in the likely order, or [`NONE`]. Empty if every interval is recorded.
    places: Vec<u32>,
    /// How far that order is seen to be off: the most places by which a reader comes before its source.
    slack: u32,
}

impl<'a> Hints<'a> {
    pub fn new(dependencies: &'a Dependencies<'a>) -> Hints<'a> {
        let mut hints = Hints { dependencies, places: Vec::new(), slack: 0 };
        if dependencies.untimed.is_some() {
            let versions = &dependencies.versions;
            hints.places.resize(versions.committed.len(), NONE);
            dependencies.likely_order().iter().zip(0..).for_each(|(&op, place)| hints.places[op as usize] = place);
            let reads =
                (0..versions.all.len() as u32).flat_map(|it| versions.readers[it].iter().map(move |by| (it, by)));
            let leads = reads.filter_map(|(version, reader)| hints.lead(reader.read.op, versions.writer(version)));
            hints.slack = leads.max().unwrap_or(0);
        }
        hints
    }

    /// By how many places `first` comes before `second`, if it does.
    fn lead(&self, first: OpId, second: OpId) -> Option<u32> {
        let place = |op: OpId| self.places.get(op as usize).copied().filter(|&place| place != NONE);
        place(second)?.checked_sub(place(first)?)
    }

    pub fn ran_before(&self, first: OpId, second: OpId) -> bool {
        let (recorded, [one, other]) = (self.dependencies.recorded, [first, second].map(|op| self.dependencies.op(op)));
        recorded.in_realtime_order(one, other)
            || recorded.in_session_order(one, other)
            || self.lead(first, second).is_some_and(|lead| lead > self.slack)
    }
}
