//! The pairs of versions that have been put in order, and the edges that keep them so.

use super::hints::Hints;
use super::{Problem, Stop, sat};
use crate::check::engine::graph::{Hop, IncrementalOrder, Node, Repair, Tag};
use crate::check::engine::transaction::dependencies::Link;
use crate::check::engine::transaction::versions::VersionId;
use crate::kernel::budget::{Budget, Exhausted, Meter};
use crate::kernel::verdict::EdgeKind;

/// Two versions of one key, the earlier first.
pub(super) type Pair = [VersionId; 2];

/// A cycle of nodes, with where each edge came from.
pub(super) type Cycle = Vec<Hop<(Link, Tag)>>;

pub(super) fn reversed([earlier, later]: Pair) -> Pair {
    [later, earlier]
}

/// The numbers of the tentative pairs that a cycle runs through.
pub(super) fn tentative(cycle: &Cycle) -> impl Iterator<Item = u32> {
    cycle.iter().filter_map(|hop| if let Tag::Tentative(number) = hop.label.1 { Some(number) } else { None })
}

pub(super) struct Choices<'a> {
    pub problem: Problem<'a>,
    hints: Hints<'a>,
    pub order: IncrementalOrder<'a, Link>,
    /// By number of [`Tag::Tentative`]: a pair that could have gone either way.
    pub pairs: Vec<Pair>,
    /// By number of [`Tag::Firm`]: the cycle that the opposite order closes, with no tentative edge but its own.
    reasons: Vec<Cycle>,
    reason_bytes: usize,
    /// The states spent so far, and how many make this attempt give up.
    pub spent: u64,
    pub allowed: u64,
    meter: Meter<'a>,
}

impl<'a> Choices<'a> {
    pub fn new(problem: Problem<'a>, order: Vec<Node>, budget: &'a Budget) -> Self {
        Choices {
            problem,
            hints: Hints::new(problem.dependencies),
            order: IncrementalOrder::new(problem.graph, order, Repair::PullAhead),
            pairs: Vec::new(),
            reasons: Vec::new(),
            reason_bytes: 0,
            spent: 0,
            allowed: u64::MAX,
            meter: budget.meter(),
        }
    }

    /// Charges the work done since the last call and `states` more, and the memory held with `bytes` more.
    pub fn charge(&mut self, states: u64, bytes: usize) -> Result<(), Exhausted> {
        let states = states + self.order.take_work();
        self.spent += states;
        self.meter.hold(self.order.bytes() + self.reason_bytes + bytes)?;
        self.meter.spend(states)?;
        if self.spent > self.allowed { Err(Exhausted::States) } else { Ok(()) }
    }

    /// Puts one of two versions wholly before the other, revising earlier choices if it must, in at most
    /// `patience` states.
    pub fn separate(&mut self, pair: Pair, patience: u64) -> Result<(), Stop> {
        self.charge(1, 0)?;
        let as_run = self.as_run(pair);
        let nearer = || [pair, reversed(pair)].into_iter().min_by_key(|&pair| self.displacement(pair));
        let mut chosen = as_run.or_else(nearer).unwrap_or(pair);
        let number = self.pairs.len() as u32;
        let is_done = match self.apply(chosen, Tag::Tentative(number)) {
            Ok(()) => true,
            Err(cycle) if tentative(&cycle).all(|other| other == number) => {
                chosen = reversed(chosen);
                self.force(chosen, cycle)?
            }
            // Some earlier guess is likelier to be wrong than the order in which the writers ran.
            Err(_) if as_run.is_some() => false,
            Err(_) => self.apply(reversed(chosen), Tag::Tentative(number)).map(|()| chosen = reversed(chosen)).is_ok(),
        };
        self.pairs.push(chosen);
        if !is_done {
            let allowed = self.allowed;
            self.allowed = allowed.min(self.spent.saturating_add(patience));
            sat::revise(self, number)?;
            self.allowed = allowed;
        }
        Ok(())
    }

    /// Orders a pair for good, since the opposite order closes `reason`. Tells if no tentative pair is in the way.
    pub fn force(&mut self, pair: Pair, reason: Cycle) -> Result<bool, Stop> {
        self.reason_bytes += size_of_val(&*reason) + 2 * size_of::<Cycle>();
        self.reasons.push(reason);
        match self.apply(pair, Tag::Firm(self.reasons.len() as u32 - 1)) {
            Err(cycle) if tentative(&cycle).next().is_none() => Err(self.refuted(vec![cycle])),
            result => Ok(result.is_ok()),
        }
    }

    /// The pair in the order in which its writers ran, as far as can be told.
    pub fn as_run(&self, pair: Pair) -> Option<Pair> {
        let writer = |version| self.problem.dependencies.versions.writer(version);
        [pair, reversed(pair)].into_iter().find(|&[first, second]| self.hints.ran_before(writer(first), writer(second)))
    }

    /// What putting `earlier` before `later` takes: it commits before the other's writer begins, and is read
    /// before the other commits.
    fn edges(&self, [earlier, later]: Pair) -> impl Iterator<Item = Hop<Link>> + use<'a> {
        let (versions, layout) = (&self.problem.dependencies.versions, self.problem.layout);
        let writer = versions.writer(later);
        let from = layout.commit(versions.writer(earlier));
        let readers = versions.readers[earlier].iter().rev().map(|reader| reader.read.op);
        let misses = readers.filter(move |&reader| reader != writer);
        let misses =
            misses.map(move |from| Hop { from, to: layout.commit(writer), label: Link::new(EdgeKind::Rw, earlier) });
        [Hop { from, to: writer, label: Link::new(EdgeKind::Ww, earlier) }].into_iter().chain(misses)
    }

    /// How far the furthest node would have to move.
    fn displacement(&self, pair: Pair) -> u32 {
        let against = |edge: Hop<Link>| self.order.position(edge.from).saturating_sub(self.order.position(edge.to));
        self.edges(pair).map(against).max().unwrap_or(0)
    }

    /// Adds all of a pair's edges, or none.
    pub fn apply(&mut self, pair: Pair, tag: Tag) -> Result<(), Cycle> {
        let result = self.edges(pair).try_for_each(|edge| self.order.insert(edge, tag));
        result.inspect_err(|_| self.retract(pair, tag))
    }

    pub fn retract(&mut self, [_, later]: Pair, tag: Tag) {
        let writer = self.problem.dependencies.versions.writer(later);
        self.order.remove(writer, tag);
        self.order.remove(self.problem.layout.commit(writer), tag);
    }

    /// `cycles`, which no orientation of their tentative pairs avoids, with the reasons for their firm edges.
    pub fn refuted(&mut self, mut cycles: Vec<Cycle>) -> Stop {
        let mut next = 0;
        while next < cycles.len() {
            let firm = |hop: &Hop<(Link, Tag)>| if let Tag::Firm(number) = hop.label.1 { Some(number) } else { None };
            for number in cycles[next].iter().filter_map(firm).collect::<Vec<_>>() {
                cycles.extend(Some(std::mem::take(&mut self.reasons[number as usize])).filter(|it| !it.is_empty()));
            }
            next += 1;
        }
        let untagged = |hop: &Hop<(Link, Tag)>| Hop { from: hop.from, to: hop.to, label: hop.label.0 };
        let condensed = |cycle: &Cycle| self.problem.layout.condense(&cycle.iter().map(untagged).collect::<Vec<_>>());
        Stop::Refuted(cycles.iter().map(condensed).collect())
    }
}
