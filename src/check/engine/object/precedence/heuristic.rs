//! The branching heuristic: which alternative of a broken constraint to try, and which nodes to move for it.
//!
//! It prefers the orders that stay closest to real time and leave most pending removals unused. It affects only speed.

use super::layout::{Before, Event, FINISH, Layout};
use crate::check::engine::graph::Node;
use crate::check::engine::order::{IncrementalOrder, Shift};
use crate::kernel::history::Op;

pub(super) struct NearRealTime<'a> {
    layout: &'a Layout,
    /// When each node probably takes effect. For one with no deadline, that is where it was last moved to.
    times: Vec<u32>,
    typical_latency: u32,
}

impl<'a> NearRealTime<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let mut times = Vec::with_capacity(layout.events.len());
        for (event, span) in layout.events.iter().zip(&layout.spans) {
            times.push(match event {
                Event::Vanish { .. } => Op::NEVER,
                _ if span.deadline == Op::NEVER => span.call,
                _ => span.call.midpoint(span.deadline),
            });
        }
        NearRealTime { layout, times, typical_latency: layout.typical_latency() }
    }

    /// The nodes by their probable times.
    pub fn likely_order(&self) -> Vec<Node> {
        let mut nodes: Vec<Node> = (0..self.times.len() as Node).collect();
        nodes.sort_by_cached_key(|&node| self.times[node as usize]);
        nodes
    }

    /// How far `before` strays from real time: the earliest time of its first node, less the latest of its second. To
    /// use one more pending removal costs as much as a typical latency.
    pub fn cost(&self, order: &IncrementalOrder<()>, Before { first, second }: Before) -> i64 {
        if self.vanishes(first) && order.position(FINISH) < order.position(first) {
            return self.typical_latency.into();
        }
        let earliest = if self.vanishes(first) { self.time(first) } else { self.call(first) };
        let latest = if self.vanishes(second) { self.time(second) } else { self.deadline(second) };
        earliest - latest
    }

    /// Which node to move so that `first` precedes `second`. It picks the one whose new time would be less far outside
    /// the interval from its call to its return. A `Vanish` as `first` is always the one to move.
    pub fn shift(&self, Before { first, second }: Before) -> Shift {
        let too_early = self.call(first) - self.time(second);
        let too_late = self.time(first) - self.deadline(second);
        if self.vanishes(first) || too_early < too_late { Shift::TailEarlier } else { Shift::HeadLater }
    }

    /// Hears that `node` has moved for the sake of `before`.
    pub fn note_move(&mut self, node: Node, before: Before, shift: Shift) {
        let destination = if shift == Shift::TailEarlier { before.second } else { before.first };
        if node != FINISH && self.layout.spans[node as usize].deadline == Op::NEVER {
            self.times[node as usize] = self.times[destination as usize];
        }
    }

    fn vanishes(&self, node: Node) -> bool {
        matches!(self.layout.events[node as usize], Event::Vanish { .. })
    }

    fn time(&self, node: Node) -> i64 {
        self.times[node as usize].into()
    }

    fn call(&self, node: Node) -> i64 {
        self.layout.spans[node as usize].call.into()
    }

    fn deadline(&self, node: Node) -> i64 {
        self.layout.spans[node as usize].deadline.into()
    }
}
