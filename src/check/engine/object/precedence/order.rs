//! A total order of nodes that keeps their spans and some edges, and is mended locally when an edge is added.

use crate::kernel::history::Op;

pub(super) type Node = u32;
/// An edge's number, which the caller gives it.
pub(super) type EdgeId = u32;

/// That one node comes before another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Before {
    pub first: Node,
    pub second: Node,
}

impl Before {
    pub fn reversed(self) -> Before {
        Before { first: self.second, second: self.first }
    }
}

/// When a node can take effect. It precedes the nodes of its lane that are called after its deadline, and those of
/// other lanes that are called more than the order's skew after it.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub call: u32,
    pub deadline: u32,
    pub lane: u32,
}

/// Which end of a new edge gives way, along with all that is tied to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shift {
    FirstBack,
    SecondForward,
}

/// How a sweep came to a node.
#[derive(Clone, Copy, Default)]
struct Mark {
    sweep: u32,
    from: Node,
    edge: Option<EdgeId>,
}

/// Of the nodes that a sweep has reached, the one whose span ties most others to it.
#[derive(Clone, Copy, Default)]
struct Tightest {
    sweep: u32,
    time: u32,
    node: Node,
}

#[derive(Clone, Copy)]
struct Neighbour {
    node: Node,
    edge: EdgeId,
}

pub(super) struct Order {
    pub spans: Vec<Span>,
    skew: u32,
    nodes: Vec<Node>,
    positions: Vec<u32>,
    successors: Vec<Vec<Neighbour>>,
    predecessors: Vec<Vec<Neighbour>>,
    sweep: u32,
    marks: Vec<Mark>,
    tightest_of_lane: Vec<Tightest>,
    /// The nodes that the last edge moved.
    pub moved: Vec<Node>,
    /// Nodes looked at, for the caller to charge and reset.
    pub work: u64,
}

impl Order {
    /// `nodes` must keep the spans.
    pub fn new(spans: Vec<Span>, skew: u32, nodes: Vec<Node>) -> Order {
        let mut positions = vec![0; nodes.len()];
        for (position, &node) in nodes.iter().enumerate() {
            positions[node as usize] = position as u32;
        }
        let lanes = spans.iter().map(|span| span.lane as usize + 1).max().unwrap_or(0);
        Order {
            skew,
            positions,
            successors: vec![Vec::new(); nodes.len()],
            predecessors: vec![Vec::new(); nodes.len()],
            sweep: 0,
            marks: vec![Mark::default(); nodes.len()],
            tightest_of_lane: vec![Tightest::default(); lanes],
            moved: Vec::new(),
            work: 0,
            spans,
            nodes,
        }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn position(&self, node: Node) -> u32 {
        self.positions[node as usize]
    }

    pub fn holds(&self, before: Before) -> bool {
        self.position(before.first) < self.position(before.second)
    }

    /// Whether the spans alone make it hold.
    pub fn is_fixed(&self, before: Before) -> bool {
        let (first, second) = (self.spans[before.first as usize], self.spans[before.second as usize]);
        let skew = if first.lane == second.lane { 0 } else { self.skew };
        first.deadline.saturating_add(skew) < second.call
    }

    pub fn edge(&self, before: Before) -> Option<EdgeId> {
        let mut successors = self.successors[before.first as usize].iter();
        successors.find(|successor| successor.node == before.second).map(|successor| successor.edge)
    }

    /// Adds an edge. If that would close a cycle, nothing changes, and the error is the cycle's other edges.
    pub fn add(&mut self, before: Before, edge: EdgeId, shift: Shift) -> Result<(), Vec<EdgeId>> {
        self.moved.clear();
        if !self.holds(before) {
            self.find_tied(before, shift)?;
            self.move_tied(before, shift);
        }
        self.successors[before.first as usize].push(Neighbour { node: before.second, edge });
        self.predecessors[before.second as usize].push(Neighbour { node: before.first, edge });
        Ok(())
    }

    /// Takes an edge away. The order stays as it is, so what the edge achieved is kept unless something needs otherwise.
    pub fn remove(&mut self, before: Before, edge: EdgeId) {
        self.successors[before.first as usize].retain(|successor| successor.edge != edge);
        self.predecessors[before.second as usize].retain(|predecessor| predecessor.edge != edge);
    }

    /// Sweeps from the end that gives way to the other, and lists in `moved` the nodes that must go with it.
    fn find_tied(&mut self, before: Before, shift: Shift) -> Result<(), Vec<EdgeId>> {
        let is_forward = shift == Shift::SecondForward;
        let (start, goal) = if is_forward { (before.second, before.first) } else { (before.first, before.second) };
        self.sweep += 1;
        let sweep = self.sweep;
        self.marks[start as usize] = Mark { sweep, from: start, edge: None };
        let mut tightest = Tightest { sweep, time: Op::NEVER, node: start };
        let mut position = self.position(start) as usize;
        loop {
            let node = self.nodes[position];
            let span = self.spans[node as usize];
            // Going backwards, time is mirrored.
            let (begins, ends) = if is_forward { (span.call, span.deadline) } else { (!span.deadline, !span.call) };
            let of_lane = &mut self.tightest_of_lane[span.lane as usize];
            if tightest.time.saturating_add(self.skew) < begins {
                self.marks[node as usize] = Mark { sweep, from: tightest.node, edge: None };
            } else if of_lane.sweep == sweep && of_lane.time < begins {
                self.marks[node as usize] = Mark { sweep, from: of_lane.node, edge: None };
            }
            self.work += 1;
            if self.marks[node as usize].sweep == sweep {
                self.moved.push(node);
                let own = Tightest { sweep, time: ends, node };
                if ends < tightest.time {
                    tightest = own;
                }
                if of_lane.sweep != sweep || ends < of_lane.time {
                    *of_lane = own;
                }
                let neighbours = if is_forward { &self.successors } else { &self.predecessors };
                for neighbour in &neighbours[node as usize] {
                    let mark = &mut self.marks[neighbour.node as usize];
                    if mark.sweep != sweep {
                        *mark = Mark { sweep, from: node, edge: Some(neighbour.edge) };
                    }
                }
                self.work += 2 + neighbours[node as usize].len() as u64;
                let onward = Before { first: node, second: goal };
                if self.is_fixed(if is_forward { onward } else { onward.reversed() }) {
                    self.marks[goal as usize] = Mark { sweep, from: node, edge: None };
                }
            }
            if node == goal || self.marks[goal as usize].sweep == sweep {
                break;
            }
            position = if is_forward { position + 1 } else { position - 1 };
        }
        if self.marks[goal as usize].sweep != sweep {
            return Ok(());
        }
        let (mut path, mut node) = (Vec::new(), goal);
        while node != start {
            path.extend(self.marks[node as usize].edge);
            node = self.marks[node as usize].from;
        }
        Err(path)
    }

    /// Moves the nodes that the last sweep reached past the others between the two ends.
    fn move_tied(&mut self, before: Before, shift: Shift) {
        let (low, high) = (self.position(before.second) as usize, self.position(before.first) as usize);
        let mut kept = low;
        for position in low..=high {
            let node = self.nodes[position];
            if self.marks[node as usize].sweep != self.sweep {
                self.nodes[kept] = node;
                kept += 1;
            }
        }
        self.nodes[kept..=high].copy_from_slice(&self.moved);
        if shift == Shift::FirstBack {
            self.nodes[kept..=high].reverse();
            self.nodes[low..=high].rotate_right(self.moved.len());
        }
        for position in low..=high {
            self.positions[self.nodes[position] as usize] = position as u32;
        }
    }
}
