//! An incremental topological order, after Marchetti-Spaccamela, Nanni and Rohnert (1996).
//!
//! A new edge `tail → head` that agrees with the order changes nothing. Otherwise only the nodes that stand from
//! `head` to `tail` can be affected. A backward search from `tail` through those either reaches `head`, which is a
//! cycle, or finds the ancestors of `tail` that have to end up before the descendants of `head`.
//!
//! For example, add `d → a` to the order `a b c d`, which has the edges `a → b` and `c → d`. The ancestors are `c d`
//! and the descendants are `a b`, so the order becomes `c d a b`. [`Shift`] says which of the two groups moves past the
//! nodes that are in neither.

use super::repair::Label;
use crate::check::engine::graph::{Graph, Hop, NONE, Node};

/// The number of an added edge. It is used again once the edge has been removed.
pub type EdgeId = u32;

/// An edge of the graph that the order started from, or an added one.
pub type Origin<L> = Label<L, EdgeId>;

/// Passing over this many nodes counts as one unit of work, as does visiting one in a search.
const MOVES_PER_VISIT: usize = 8;

/// Which nodes move when an edge goes against the order. The others keep their relative places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    /// The tail and its ancestors move to just before the head.
    TailEarlier,
    /// The head and its descendants move to just after the tail.
    HeadLater,
    /// Both move, and meet where the fewest nodes have to. This keeps a good initial order from drifting.
    Fewest,
}

#[derive(Clone, Copy, Debug)]
struct AddedEdge {
    from: Node,
    to: Node,
    /// Whether it may be removed again. A cycle with few such edges gives a short clause.
    is_tentative: bool,
    /// The next added edge into the same node, or [`NONE`].
    next: EdgeId,
}

/// An acyclic graph with a topological order of its nodes.
#[derive(Debug)]
pub struct IncrementalOrder<'a, L> {
    given: &'a Graph<L>,
    /// By node: the start of a linked list of the added edges into it.
    first_added: Vec<EdgeId>,
    /// By node: how many added edges leave it.
    added_successors: Vec<u32>,
    added: Vec<AddedEdge>,
    free_ids: Vec<EdgeId>,
    nodes: Vec<Node>,
    positions: Vec<u32>,
    /// The ancestors that the search has found, each as the edge by which it leads towards the tail.
    ancestors: Vec<Hop<Origin<L>>>,
    /// By node: its index in `ancestors`, or [`NONE`].
    ancestor_index: Vec<u32>,
    /// The tentative edges that the search has met and not yet followed.
    deferred: Vec<Hop<Origin<L>>>,
    /// By position, counted from the head's: whether the node there is a descendant of the head.
    is_descendant: Vec<bool>,
    displaced: Vec<Node>,
    moved: Vec<Node>,
    first_moved: u32,
    work: u64,
}

impl<'a, L: Copy> IncrementalOrder<'a, L> {
    /// Starts from `nodes`, a topological order of `given`.
    pub fn new(given: &'a Graph<L>, nodes: Vec<Node>) -> Self {
        let mut positions = vec![0; nodes.len()];
        for (position, &node) in nodes.iter().enumerate() {
            positions[node as usize] = position as u32;
        }
        IncrementalOrder {
            given,
            first_added: vec![NONE; nodes.len()],
            added_successors: vec![0; nodes.len()],
            added: Vec::new(),
            free_ids: Vec::new(),
            ancestor_index: vec![NONE; nodes.len()],
            nodes,
            positions,
            ancestors: Vec::new(),
            deferred: Vec::new(),
            is_descendant: Vec::new(),
            displaced: Vec::new(),
            moved: Vec::new(),
            first_moved: NONE,
            work: 0,
        }
    }

    /// The nodes in order.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The same, to keep.
    pub fn into_nodes(self) -> Vec<Node> {
        self.nodes
    }

    /// Where `node` stands.
    #[inline]
    pub fn position(&self, node: Node) -> u32 {
        self.positions[node as usize]
    }

    /// The edges into `node`, given and added.
    pub fn incoming(&self, node: Node) -> impl Iterator<Item = Hop<Origin<L>>> {
        let given = self.given[node].iter();
        let given = given.map(move |edge| Hop { from: edge.from, to: node, label: Label::Given(edge.label) });
        let mut next = self.first_added[node as usize];
        given.chain(std::iter::from_fn(move || {
            let edge = self.added.get(next as usize)?;
            let id = std::mem::replace(&mut next, edge.next);
            Some(Hop { from: edge.from, to: node, label: Label::Added(id) })
        }))
    }

    /// Whether an added edge leaves `node`.
    pub fn has_added_successors(&self, node: Node) -> bool {
        self.added_successors[node as usize] > 0
    }

    /// The nodes that the last [`IncrementalOrder::insert`] moved. Two other nodes cannot have changed places.
    pub fn moved(&self) -> &[Node] {
        &self.moved
    }

    /// The lowest position that has changed since the last call, or [`NONE`].
    pub fn take_first_moved(&mut self) -> u32 {
        std::mem::replace(&mut self.first_moved, NONE)
    }

    /// The work done since the last call, in nodes visited.
    pub fn take_work(&mut self) -> u64 {
        std::mem::take(&mut self.work)
    }

    /// The memory that it holds, without the given graph.
    pub fn bytes(&self) -> usize {
        const WORDS_PER_NODE: usize = 5;
        WORDS_PER_NODE * size_of_val(&*self.nodes) + size_of_val(&*self.added)
    }

    /// Adds an edge between two different nodes. If it would close a cycle, nothing changes, and the error is a path
    /// from `to` to `from` with the fewest tentative edges.
    pub fn insert(
        &mut self,
        [from, to]: [Node; 2],
        is_tentative: bool,
        shift: Shift,
    ) -> Result<EdgeId, Vec<Hop<Origin<L>>>> {
        self.moved.clear();
        if self.position(from) > self.position(to) {
            let outcome = self.put_before(from, to, shift);
            self.work += (self.ancestors.len() + self.is_descendant.len() / MOVES_PER_VISIT) as u64;
            self.is_descendant.clear();
            for hop in self.ancestors.drain(..) {
                self.ancestor_index[hop.from as usize] = NONE;
            }
            outcome?;
        }
        let edge = AddedEdge { from, to, is_tentative, next: self.first_added[to as usize] };
        let id = self.free_ids.pop().unwrap_or(self.added.len() as EdgeId);
        match self.added.get_mut(id as usize) {
            Some(vacant) => *vacant = edge,
            None => self.added.push(edge),
        }
        self.first_added[to as usize] = id;
        self.added_successors[from as usize] += 1;
        Ok(id)
    }

    /// Removes an added edge. The order stays valid as it is.
    pub fn remove(&mut self, id: EdgeId) {
        let edge = self.added[id as usize];
        let mut previous = self.first_added[edge.to as usize];
        if previous == id {
            self.first_added[edge.to as usize] = edge.next;
        } else {
            while self.added[previous as usize].next != id {
                previous = self.added[previous as usize].next;
            }
            self.added[previous as usize].next = edge.next;
        }
        self.added_successors[edge.from as usize] -= 1;
        self.free_ids.push(id);
    }

    /// Moves `node` to just before the later node at `position`, and gives its new position. No edge may lead from
    /// it to a node in between. This does not count as a change for [`IncrementalOrder::take_first_moved`].
    pub fn postpone(&mut self, node: Node, position: u32) -> u32 {
        let first = self.position(node) as usize;
        self.nodes[first..position as usize].rotate_left(1);
        self.renumber(first, position as usize);
        position - 1
    }

    /// Reorders the nodes so that `tail` precedes `head`, unless a path leads from `head` to `tail`.
    fn put_before(&mut self, tail: Node, head: Node, shift: Shift) -> Result<(), Vec<Hop<Origin<L>>>> {
        let (first, end) = (self.position(head) as usize, self.position(tail) as usize + 1);
        if shift == Shift::HeadLater {
            while first + self.is_descendant.len() < end {
                self.classify_next(first);
            }
            if self.is_descendant.last() == Some(&false) {
                self.exchange(first, end, end);
                return Ok(());
            }
        }
        if self.find_ancestors(tail, head) {
            return Err(self.path(head, tail));
        }
        let meeting_point = if shift == Shift::Fewest { self.cheapest_meeting_point(first, end) } else { first };
        self.exchange(first, meeting_point, end);
        Ok(())
    }

    /// A breadth-first search for the ancestors of `tail` that stand no earlier than `head`. Tells if `head` is one.
    fn find_ancestors(&mut self, tail: Node, head: Node) -> bool {
        let earliest = self.position(head);
        self.deferred.clear();
        self.add_ancestor(Hop { from: tail, to: NONE, label: Label::Added(NONE) });
        let (mut expanded, mut resumed) = (0, 0);
        while !self.is_ancestor(head) {
            // Tentative edges wait until all that can be reached without them has been.
            let Some(&Hop { from: node, .. }) = self.ancestors.get(expanded) else {
                let Some(&hop) = self.deferred.get(resumed) else { return false };
                resumed += 1;
                self.add_ancestor(hop);
                continue;
            };
            expanded += 1;
            for edge in &self.given[node] {
                if self.position(edge.from) >= earliest {
                    self.add_ancestor(Hop { from: edge.from, to: node, label: Label::Given(edge.label) });
                }
            }
            let mut id = self.first_added[node as usize];
            while let Some(&edge) = self.added.get(id as usize) {
                if self.position(edge.from) >= earliest {
                    let hop = Hop { from: edge.from, to: node, label: Label::Added(id) };
                    if edge.is_tentative {
                        self.deferred.push(hop);
                    } else {
                        self.add_ancestor(hop);
                    }
                }
                id = edge.next;
            }
        }
        true
    }

    #[inline]
    fn is_ancestor(&self, node: Node) -> bool {
        self.ancestor_index[node as usize] != NONE
    }

    #[inline]
    fn add_ancestor(&mut self, hop: Hop<Origin<L>>) {
        if !self.is_ancestor(hop.from) {
            self.ancestor_index[hop.from as usize] = self.ancestors.len() as u32;
            self.ancestors.push(hop);
        }
    }

    /// The edges by which the search came from `tail` back to `ancestor`.
    fn path(&self, ancestor: Node, tail: Node) -> Vec<Hop<Origin<L>>> {
        let (mut path, mut node) = (Vec::new(), ancestor);
        while node != tail {
            let hop = self.ancestors[self.ancestor_index[node as usize] as usize];
            path.push(hop);
            node = hop.to;
        }
        path
    }

    /// Extends `is_descendant` by one node, and gives that node. The head stands at `first`.
    #[inline]
    fn classify_next(&mut self, first: usize) -> Node {
        let node = self.nodes[first + self.is_descendant.len()];
        let is_head = self.is_descendant.is_empty();
        let is_descendant = is_head || (!self.is_ancestor(node) && self.follows_descendant(node, first));
        self.is_descendant.push(is_descendant);
        node
    }

    /// Whether an edge leads to `node` from one that is known to be a descendant of the head, which stands at `first`.
    #[inline]
    fn follows_descendant(&self, node: Node, first: usize) -> bool {
        let is_descendant = |from: Node| {
            let index = (self.position(from) as usize).wrapping_sub(first);
            self.is_descendant.get(index) == Some(&true)
        };
        if self.given[node].iter().any(|edge| is_descendant(edge.from)) {
            return true;
        }
        let mut id = self.first_added[node as usize];
        while let Some(edge) = self.added.get(id as usize) {
            if is_descendant(edge.from) {
                return true;
            }
            id = edge.next;
        }
        false
    }

    /// The meeting point at which the fewest nodes move. Those that move are the head's descendants before that
    /// position, and the tail's ancestors at or after it.
    fn cheapest_meeting_point(&mut self, first: usize, end: usize) -> usize {
        let (mut ancestors_after, mut descendants_before) = (self.ancestors.len(), 0);
        let (mut fewest, mut cheapest) = (ancestors_after, first);
        while descendants_before < fewest && first + self.is_descendant.len() < end {
            let node = self.classify_next(first);
            ancestors_after -= usize::from(self.is_ancestor(node));
            descendants_before += usize::from(self.is_descendant.last() == Some(&true));
            if ancestors_after + descendants_before < fewest {
                fewest = ancestors_after + descendants_before;
                cheapest = first + self.is_descendant.len();
            }
        }
        cheapest
    }

    /// Moves the ancestors that stand from `meeting_point` on, and the descendants that stand before it, to that point:
    /// the ancestors first.
    fn exchange(&mut self, first: usize, meeting_point: usize, end: usize) {
        let mut filled = first;
        for position in first..meeting_point {
            let node = self.nodes[position];
            if self.is_descendant[position - first] {
                self.displaced.push(node);
                self.moved.push(node);
            } else {
                self.nodes[filled] = node;
                filled += 1;
            }
        }
        for position in meeting_point..end {
            let node = self.nodes[position];
            if self.is_ancestor(node) {
                self.moved.push(node);
                self.nodes[filled] = node;
                filled += 1;
            } else {
                self.displaced.push(node);
            }
        }
        self.nodes[filled..end].copy_from_slice(&self.displaced);
        self.displaced.clear();
        self.renumber(first, end);
        self.first_moved = self.first_moved.min(first as u32);
    }

    fn renumber(&mut self, first: usize, end: usize) {
        for position in first..end {
            self.positions[self.nodes[position] as usize] = position as u32;
        }
        self.work += ((end - first) / MOVES_PER_VISIT) as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::engine::graph::{Groups, Incoming};

    const NODES: Node = 9;

    fn reaches(edges: &[[Node; 2]], from: Node, to: Node) -> bool {
        from == to || edges.iter().any(|edge| edge[0] == from && reaches(edges, edge[1], to))
    }

    #[test]
    fn it_refuses_exactly_the_edges_that_close_a_cycle() {
        let given_edges = [[0, 3], [3, 4], [2, 7]];
        let given: Graph<()> = Groups::build(NODES as usize, |edges| {
            given_edges.iter().for_each(|&[from, to]| edges.add(to, Incoming { from, label: () }));
        });
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut order = IncrementalOrder::new(&given, (0..NODES).collect());
            let mut added: Vec<(EdgeId, [Node; 2])> = Vec::new();
            for _ in 0..40 {
                if added.len() > 8 {
                    order.remove(added.swap_remove(random.usize(..added.len())).0);
                }
                let mut edges: Vec<_> = added.iter().map(|(_, edge)| *edge).chain(given_edges).collect();
                let from = random.u32(..NODES);
                let to = (from + random.u32(1..NODES)) % NODES;
                let shift = [Shift::TailEarlier, Shift::HeadLater, Shift::Fewest][random.usize(..3)];
                let before = order.nodes().to_vec();
                match order.insert([from, to], random.bool(), shift) {
                    Ok(id) => {
                        assert!(!reaches(&edges, to, from), "seed {seed}");
                        added.push((id, [from, to]));
                        edges.push([from, to]);
                    }
                    Err(path) => {
                        assert!(path.iter().all(|hop| edges.contains(&[hop.from, hop.to])), "seed {seed}");
                        assert!(path.windows(2).all(|pair| pair[0].to == pair[1].from), "seed {seed}");
                        assert_eq!((path[0].from, path[path.len() - 1].to), (to, from), "seed {seed}");
                    }
                }
                assert!(edges.iter().all(|&[from, to]| order.position(from) < order.position(to)), "seed {seed}");
                let stayed = before.iter().filter(|node| !order.moved().contains(node));
                assert!(stayed.map(|&node| order.position(node)).is_sorted(), "seed {seed}");
            }
        }
    }
}
