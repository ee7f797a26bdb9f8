//! The pairs of versions that have been put in order, and the edges that keep them so.

use super::{Stop, sat};
use crate::budget::{Budget, Exhausted, Meter};
use crate::graph::{Graph, Hop, IncrementalOrder, Node, Tag};
use crate::transaction::dependencies::{Layout, Link};
use crate::transaction::versions::{VersionId, Versions};
use crate::verdict::EdgeKind;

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
    versions: &'a Versions,
    layout: Layout,
    pub order: IncrementalOrder<'a, Link>,
    /// By number of [`Tag::Tentative`]: a pair that could have gone either way.
    pub pairs: Vec<Pair>,
    /// By number of [`Tag::Firm`]: the cycle that the opposite order closes, with no tentative edge but its own.
    reasons: Vec<Cycle>,
    reason_bytes: usize,
    graph_bytes: usize,
    meter: Meter<'a>,
}

impl<'a> Choices<'a> {
    pub fn new(
        versions: &'a Versions,
        layout: Layout,
        graph: &'a Graph<Link>,
        order: Vec<Node>,
        budget: &'a Budget,
    ) -> Result<Self, Exhausted> {
        let mut choices = Choices {
            versions,
            layout,
            order: IncrementalOrder::new(graph, order),
            pairs: Vec::new(),
            reasons: Vec::new(),
            reason_bytes: 0,
            graph_bytes: graph.bytes(),
            meter: budget.meter(),
        };
        choices.charge(0)?;
        Ok(choices)
    }

    /// Charges the work done since the last call, and the memory held with `extra` bytes more.
    pub fn charge(&mut self, extra: usize) -> Result<(), Exhausted> {
        self.meter.hold(self.graph_bytes + self.order.bytes() + self.reason_bytes + extra)?;
        self.meter.spend(1 + self.order.take_work())
    }

    /// Puts one of two versions wholly before the other, revising earlier choices if it must.
    pub fn separate(&mut self, pair: Pair) -> Result<(), Stop> {
        self.charge(0)?;
        let is_nearer = self.displacement(pair) <= self.displacement(reversed(pair));
        let preferred = if is_nearer { pair } else { reversed(pair) };
        let number = self.pairs.len() as u32;
        self.pairs.push(preferred);
        let Err(cycle) = self.apply(preferred, Tag::Tentative(number)) else { return Ok(()) };
        self.pairs[number as usize] = reversed(preferred);
        // An order that closes a cycle of firm edges is impossible, so the opposite one is firm too.
        let is_forced = tentative(&cycle).all(|other| other == number);
        let tag = if is_forced { Tag::Firm(self.reasons.len() as u32) } else { Tag::Tentative(number) };
        if is_forced {
            self.reason_bytes += size_of_val(&*cycle) + size_of::<Cycle>();
            self.reasons.push(cycle);
        }
        match self.apply(reversed(preferred), tag) {
            Ok(()) if is_forced => _ = self.pairs.pop(),
            Ok(()) => {}
            Err(cycle) if is_forced && tentative(&cycle).next().is_none() => return Err(self.refuted(vec![cycle])),
            Err(_) => sat::revise(self, number)?,
        }
        Ok(())
    }

    /// What putting `earlier` before `later` takes: it commits before the other's writer begins, and is read
    /// before the other commits.
    fn edges(&self, [earlier, later]: Pair) -> impl Iterator<Item = Hop<Link>> + use<'a> {
        let (writer, layout) = (self.versions.writer(later), self.layout);
        let from = layout.commit(self.versions.writer(earlier));
        let readers = self.versions.readers[earlier].iter().rev().map(|reader| reader.read.op);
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
        let writer = self.versions.writer(later);
        self.order.remove(writer, tag);
        self.order.remove(self.layout.commit(writer), tag);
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
        let condensed = |cycle: &Cycle| self.layout.condense(&cycle.iter().map(untagged).collect::<Vec<_>>());
        Stop::Refuted(cycles.iter().map(condensed).collect())
    }
}
