//! Finds the version that a read of a register sees in the order, or repairs the order so that there is one.

use super::tables::{ChoiceId, Read};
use super::theory::{Claim, Premise};
use super::{Interruption, Solver};
use crate::check::engine::graph::{NONE, Node};
use crate::check::engine::transaction::versions::VersionId;
use crate::kernel::history::{OpId, StepKind};
use crate::kernel::transactions::{Edge, Grounds};

/// Each version that stands between a read and its source counts as moving a transaction this many places.
const INTERVENING_COST: u32 = 30;
/// A source that began after its reader had completed counts as this many places further away.
const FUTURE_COST: u32 = 1000;

impl Solver<'_> {
    #[inline]
    pub(super) fn read_register(&mut self, read: usize) -> Result<VersionId, Interruption> {
        let (Read { key, kind, .. }, choice) = (self.tables.reads[read], read as ChoiceId);
        let has_wanted = |version| self.tables.fits(self.dependencies.recorded, choice, version);
        let mut earlier = self.store.logs[key as usize].iter().rev().copied();
        let visible = earlier.find(|&version| self.is_in_snapshot(version, self.read_point(read)));
        let visible = visible.expect("every snapshot has the initial version");
        let may_be_stale = kind.is_left_out() && self.isolation.allows_phantoms();
        if kind == StepKind::Insert || (self.isolation.reads_snapshots() && !may_be_stale) {
            // Any version with the right value will do, whatever is supposed.
            return if has_wanted(visible) { Ok(visible) } else { self.repair_snapshot(read, visible) };
        }
        match self.known_source(choice) {
            Some(source) if self.is_installed(source) => Ok(source),
            Some(source) => self.impose(self.register_sight(read, source)),
            None => {
                let is_open = |version| has_wanted(version) && self.value(Premise::Source(choice, version)).is_none();
                let latest = [visible].into_iter().chain(earlier).find(|&version| is_open(version));
                latest.ok_or_else(|| self.choose(choice, |solver, source| solver.displacement(read, source, visible)))
            }
        }
    }

    /// The node at which a read takes place. An insert looks at its key when it commits, and not in its snapshot.
    #[inline]
    pub(super) fn read_point(&self, read: usize) -> Node {
        let Read { at, kind, .. } = self.tables.reads[read];
        if kind == StepKind::Insert { self.shape.layout.commit(at.op) } else { at.op }
    }

    /// Takes one step towards a snapshot in which `read` finds its value, and not the `visible` version.
    fn repair_snapshot(&mut self, read: usize, visible: VersionId) -> Result<VersionId, Interruption> {
        let (Read { at, key, kind, .. }, point) = (self.tables.reads[read], self.read_point(read));
        if kind == StepKind::Insert {
            // The simplest reason for a pending insert not to fit is that it failed.
            let log = &self.store.logs[key as usize];
            self.put_to_sleep(log[log.len() - 1])?;
        }
        self.put_to_sleep(visible)?;
        let Some(source) = self.known_source(read as ChoiceId) else {
            return Err(self.choose(read as ChoiceId, |solver, source| solver.displacement(read, source, visible)));
        };
        if !self.is_in_snapshot(source, point) {
            return self.impose(self.register_sight(read, source));
        }
        let next = self.first_missed(source, at.op).expect("the visible version follows the source");
        self.put_to_sleep(next)?;
        if self.distance_to_overtake(visible, source) < self.order().position(point) - self.commit_position(next) {
            self.suppose(&[Premise::Order(visible, source)])?;
            return Err(Interruption::Repaired);
        }
        self.impose(self.register_miss(read, source, next))
    }

    /// About how far something would have to move for `read` to see `source` and not `visible`.
    fn displacement(&self, read: usize, source: VersionId, visible: VersionId) -> u32 {
        let (reader, point) = (self.tables.reads[read].at.op, self.read_point(read));
        let snapshot = self.order().position(point);
        if !self.is_in_snapshot(source, point) {
            let is_future = self.ran_before(reader, self.versions.writer(source));
            return (self.commit_position(source) - snapshot).saturating_add(if is_future { FUTURE_COST } else { 0 });
        }
        let Some(next) = self.first_missed(source, reader) else { return 0 };
        let distance =
            snapshot.saturating_sub(self.commit_position(next)).min(self.distance_to_overtake(visible, source));
        let intervening = self.store.places[visible as usize] - self.store.places[source as usize];
        distance.saturating_add(intervening.saturating_mul(INTERVENING_COST)).min(NONE - 1)
    }

    /// How far `later` would have to move to precede `earlier`, or [`NONE`] if it is known or supposed not to.
    fn distance_to_overtake(&self, later: VersionId, earlier: VersionId) -> u32 {
        let is_open = self.dependencies.grounds(earlier, later, self.isolation.precedence) == Grounds::Assumed
            && self.value(Premise::Order(earlier, later)).is_none();
        let is_plausible = || !self.ran_before(self.versions.writer(earlier), self.versions.writer(later));
        if is_open && is_plausible() { self.commit_position(later) - self.commit_position(earlier) } else { NONE }
    }

    /// Whether `first` completed before `second` began. Even a database that serves stale reads does not read from the
    /// future, or install versions against this order, so guesses that respect it are seldom taken back.
    fn ran_before(&self, first: OpId, second: OpId) -> bool {
        self.dependencies.recorded.in_realtime_order(self.dependencies.op(first), self.dependencies.op(second))
    }

    pub(super) fn register_sight(&self, read: usize, version: VersionId) -> Claim {
        let (Read { at, kind, .. }, write) = (self.tables.reads[read], self.versions.get(version).write);
        let edge = match kind {
            StepKind::Insert => Edge::Ww { earlier: write, later: at, grounds: Grounds::Updated(at) },
            _ => Edge::Wr { write, read: at },
        };
        Claim { edge, premises: Vec::from_iter(self.source_premise(read as ChoiceId, version)) }
    }

    pub(super) fn register_miss(&self, read: usize, seen: VersionId, missed: VersionId) -> Claim {
        let mut premises = Vec::from_iter(self.source_premise(read as ChoiceId, seen));
        let grounds = self.dependencies.grounds(seen, missed, self.isolation.precedence);
        if grounds == Grounds::Assumed {
            premises.push(Premise::Order(seen, missed));
        }
        let (seen, later) = (self.versions.get(seen).write, self.versions.get(missed).write);
        let (Read { at, kind, .. }, seen) = (self.tables.reads[read], (seen.op != NONE).then_some(seen));
        let edge = match kind {
            StepKind::Insert => Edge::Inserted { insert: at, seen, later, grounds },
            _ => Edge::Rw { read: at, seen, later, grounds },
        };
        Claim { edge, premises }
    }
}
