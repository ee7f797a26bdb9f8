//! The order that real time and sessions impose on operations, as a graph of linear size.
//!
//! An edge for each pair of operations that do not overlap would take quadratic space. Instead there is a chain of extra
//! nodes, the ticks. An operation leads to the first tick after its return, and follows the last tick before its call.

use crate::check::engine::graph::{Graph, Groups, Incoming, NONE, Node};
use crate::kernel::history::Op;

/// When a node can take effect.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub call: u32,
    pub deadline: u32,
    /// The number of its session, or 0 for all nodes if the level keeps real time.
    pub session: u32,
}

impl Span {
    /// Whether it has to come before `other`: it ends before `other` is called, and across sessions by more than `skew`.
    pub fn precedes(self, other: Span, skew: u32) -> bool {
        let skew = if self.session == other.session { 0 } else { skew };
        self.deadline.saturating_add(skew) < other.call
    }
}

/// A graph in which a path joins two of the nodes of `spans` just when one [`Span::precedes`] the other. The ticks are
/// numbered after those nodes.
pub(super) fn graph(spans: &[Span], skew: u32) -> Graph<()> {
    let mut by_call: Vec<Node> = (0..spans.len() as Node).collect();
    let mut by_deadline = by_call.clone();
    by_deadline.retain(|&node| spans[node as usize].deadline != Op::NEVER);
    by_call.sort_by_key(|&node| spans[node as usize].call);
    by_deadline.sort_by_key(|&node| spans[node as usize].deadline);

    let mut builder =
        Builder { spans, edges: Vec::new(), nodes: spans.len() as Node, follows: vec![NONE; spans.len()] };
    builder.add_chain(&by_call, &by_deadline, skew);
    if skew > 0 {
        let sessions = spans.iter().map(|span| span.session + 1).max().unwrap_or(0);
        let by_session = |nodes: &[Node]| {
            Groups::build(sessions as usize, |groups| {
                nodes.iter().for_each(|&node| groups.add(spans[node as usize].session, node));
            })
        };
        let (by_call, by_deadline) = (by_session(&by_call), by_session(&by_deadline));
        for session in 0..sessions {
            builder.add_chain(&by_call[session], &by_deadline[session], 0);
        }
    }
    let mut graph = Graph::default();
    graph.add_groups(builder.nodes as usize, &builder.edges);
    graph
}

struct Builder<'a> {
    spans: &'a [Span],
    /// Each with its head.
    edges: Vec<(Node, Incoming<()>)>,
    nodes: Node,
    /// By node: the tick that it follows in the chain being built, or [`NONE`].
    follows: Vec<Node>,
}

impl Builder<'_> {
    /// Puts each node before those that are called more than `skew` after its deadline.
    fn add_chain(&mut self, by_call: &[Node], mut by_deadline: &[Node], skew: u32) {
        let mut tick = NONE;
        for &node in by_call {
            let call = self.spans[node as usize].call;
            let has_ended = |&&earlier: &&Node| self.spans[earlier as usize].deadline.saturating_add(skew) < call;
            let ended;
            (ended, by_deadline) = by_deadline.split_at(by_deadline.iter().take_while(has_ended).count());
            match *ended {
                [] => {}
                // One node has ended, and it already follows the current tick, so it can serve as the next tick itself.
                // This is the usual case within a session.
                [only] if self.follows[only as usize] == tick => tick = only,
                _ => {
                    let previous = std::mem::replace(&mut tick, self.nodes);
                    self.nodes += 1;
                    self.add_edge(previous, tick);
                    ended.iter().for_each(|&earlier| self.add_edge(earlier, tick));
                }
            }
            self.add_edge(tick, node);
            self.follows[node as usize] = tick;
        }
    }

    fn add_edge(&mut self, from: Node, to: Node) {
        if from != NONE {
            self.edges.push((to, Incoming { from, label: () }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::engine::graph::shortest_path;

    #[test]
    fn paths_join_just_the_spans_that_precede_each_other() {
        const NODES: Node = 8;
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (skew, mut spans) = ([0, 3, Op::NEVER][random.usize(..3)], Vec::new());
            for _ in 0..NODES {
                let call = random.u32(..20);
                let deadline = if random.u8(..5) == 0 { Op::NEVER } else { call + random.u32(..5) };
                spans.push(Span { call, deadline, session: random.u32(..3) });
            }
            let graph = graph(&spans, skew);
            for (first, second) in (0..NODES).flat_map(|first| (0..NODES).map(move |second| (first, second))) {
                let expected = spans[first as usize].precedes(spans[second as usize], skew);
                assert_eq!(shortest_path(&graph, [first, second], |_| true).is_some(), expected);
            }
        }
    }
}
