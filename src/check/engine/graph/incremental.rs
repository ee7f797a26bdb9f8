//! A topological order that is kept up as edges come and go.

use super::{Graph, Hop, NONE, Node};

/// Where an edge came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    /// The graph that the order started from.
    Given,
    /// Added for good, under this number.
    Firm(u32),
    /// Added under this number, and may be taken back.
    Tentative(u32),
}

#[derive(Clone, Copy, Debug)]
struct Added<L> {
    from: Node,
    label: L,
    tag: Tag,
    next: u32,
}

/// How an edge against the order is made to fit. The nodes that do not move keep their relative places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    /// Its tail, and the tail's ancestors, move ahead of its head.
    PullAhead,
    /// Its head, and the head's descendants, move back too, if fewer nodes move that way. This costs a look at the
    /// edges of the nodes in between, and keeps a good guess at the order from drifting.
    Meet,
}

/// An acyclic graph with an order of its nodes.
#[derive(Debug)]
pub struct IncrementalOrder<'a, L> {
    given: &'a Graph<L>,
    repair: Repair,
    /// Each node's added edges are a linked list through `added`.
    first_added: Vec<u32>,
    added: Vec<Added<L>>,
    free: Vec<u32>,
    nodes: Vec<Node>,
    positions: Vec<u32>,
    /// The search's ancestors so far, each with its edge toward the start.
    reached: Vec<Hop<(L, Tag)>>,
    deferred: Vec<Hop<(L, Tag)>>,
    /// Each node's index in `reached`, or NONE.
    marks: Vec<u32>,
    passed_over: Vec<Node>,
    first_moved: u32,
    work: u64,
}

impl<'a, L: Copy> IncrementalOrder<'a, L> {
    /// Starts from `nodes`, a topological order of `given`.
    pub fn new(given: &'a Graph<L>, nodes: Vec<Node>, repair: Repair) -> Self {
        let mut positions = vec![0; nodes.len()];
        for (position, &node) in nodes.iter().enumerate() {
            positions[node as usize] = position as u32;
        }
        IncrementalOrder {
            given,
            repair,
            first_added: vec![NONE; nodes.len()],
            added: Vec::new(),
            free: Vec::new(),
            marks: vec![NONE; nodes.len()],
            nodes,
            positions,
            reached: Vec::new(),
            deferred: Vec::new(),
            passed_over: Vec::new(),
            first_moved: NONE,
            work: 0,
        }
    }

    /// The nodes in order.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Where `node` stands.
    #[inline]
    pub fn position(&self, node: Node) -> u32 {
        self.positions[node as usize]
    }

    /// The edges into `node`, given and added.
    pub fn incoming(&self, node: Node) -> impl Iterator<Item = Hop<(L, Tag)>> {
        let given = self.given[node].iter().map(|edge| (edge.from, (edge.label, Tag::Given)));
        let first = self.added.get(self.first_added[node as usize] as usize);
        let added = std::iter::successors(first, |edge| self.added.get(edge.next as usize));
        given.chain(added.map(|edge| (edge.from, (edge.label, edge.tag)))).map(move |(from, label)| Hop {
            from,
            to: node,
            label,
        })
    }

    /// The lowest position that changed since the last call, or [`NONE`].
    pub fn take_first_moved(&mut self) -> u32 {
        std::mem::replace(&mut self.first_moved, NONE)
    }

    /// The nodes visited or moved since the last call.
    pub fn take_work(&mut self) -> u64 {
        std::mem::take(&mut self.work)
    }

    /// The memory that it holds, without the given graph.
    pub fn bytes(&self) -> usize {
        self.nodes.len() * 16 + size_of_val(&*self.added)
    }

    /// Adds an edge between two nodes, or returns the cycle that it would close, with the fewest tentative edges.
    pub fn insert(&mut self, edge: Hop<L>, tag: Tag) -> Result<(), Vec<Hop<(L, Tag)>>> {
        if self.position(edge.from) > self.position(edge.to) {
            let cycle = self.search(Hop { from: edge.from, to: edge.to, label: (edge.label, tag) });
            if cycle.is_none() {
                let (first, last) = (self.position(edge.to) as usize, self.position(edge.from) as usize);
                match self.repair {
                    Repair::PullAhead => self.pull_ahead(first, last),
                    Repair::Meet => self.meet(first, last),
                }
            }
            self.work += self.reached.len() as u64;
            self.reached.drain(..).for_each(|hop| self.marks[hop.from as usize] = NONE);
            cycle.map_or(Ok(()), Err)?;
        }
        let head = &mut self.first_added[edge.to as usize];
        let added = Added { from: edge.from, label: edge.label, tag, next: *head };
        *head = self.free.pop().unwrap_or(self.added.len() as u32);
        match self.added.get_mut(*head as usize) {
            Some(slot) => *slot = added,
            None => self.added.push(added),
        }
        Ok(())
    }

    /// Takes back the edges into `to` that were added with `tag`. The order stays valid as it is.
    pub fn remove(&mut self, to: Node, tag: Tag) {
        let (mut previous, mut index) = (NONE, self.first_added[to as usize]);
        while let Some(&Added { tag: found, next, .. }) = self.added.get(index as usize) {
            if found == tag {
                *self.added.get_mut(previous as usize).map_or(&mut self.first_added[to as usize], |it| &mut it.next) =
                    next;
                self.free.push(index);
            } else {
                previous = index;
            }
            index = next;
        }
    }

    /// Moves `node` to just before the later node at `position`, and gives its new position. No edge may lead from
    /// it to a node in between. This does not count as a change for [`IncrementalOrder::take_first_moved`].
    pub fn postpone(&mut self, node: Node, position: u32) -> u32 {
        let passed = self.position(node) as usize..position as usize;
        self.nodes[passed.clone()].rotate_left(1);
        self.work += passed.len() as u64 / 8;
        for position in passed {
            self.positions[self.nodes[position] as usize] = position as u32;
        }
        position - 1
    }

    /// Marks the tail's ancestors that stand behind the head. No other node can lie on a path from head to tail.
    fn search(&mut self, edge: Hop<(L, Tag)>) -> Option<Vec<Hop<(L, Tag)>>> {
        let floor = self.position(edge.to);
        self.deferred.clear();
        self.deferred.push(edge);
        let (mut expanded, mut resumed) = (0, 0);
        while self.marks[edge.to as usize] == NONE {
            // Tentative edges wait until all that can be reached without them has been.
            let Some(&Hop { from: node, .. }) = self.reached.get(expanded) else {
                let hop = *self.deferred.get(resumed)?;
                resumed += 1;
                self.reach(hop);
                continue;
            };
            expanded += 1;
            for given in &self.given[node] {
                if self.position(given.from) >= floor {
                    self.reach(Hop { from: given.from, to: node, label: (given.label, Tag::Given) });
                }
            }
            let mut index = self.first_added[node as usize];
            while let Some(&Added { from, label, tag, next }) = self.added.get(index as usize) {
                let hop = Hop { from, to: node, label: (label, tag) };
                match tag {
                    _ if self.position(from) < floor => {}
                    Tag::Tentative(_) => self.deferred.push(hop),
                    _ => self.reach(hop),
                }
                index = next;
            }
        }
        let leaving = |node: Node| self.reached[self.marks[node as usize] as usize];
        Some(
            std::iter::successors(Some(leaving(edge.to)), |hop| (hop.to != edge.to).then(|| leaving(hop.to))).collect(),
        )
    }

    #[inline]
    fn reach(&mut self, hop: Hop<(L, Tag)>) {
        if self.marks[hop.from as usize] == NONE {
            self.marks[hop.from as usize] = self.reached.len() as u32;
            self.reached.push(hop);
        }
    }

    /// Puts the marked nodes, which lead to the node at `last`, ahead of those that the node at `first` leads to.
    /// They meet at the point that moves the fewest, and every other node stays on its side of that point.
    fn meet(&mut self, first: usize, last: usize) {
        // By position from `first`, as far as they have been looked at.
        let mut is_descendant: Vec<bool> = Vec::new();
        let (mut ancestors_after, mut descendants_before) = (self.reached.len(), 0);
        let (mut fewest, mut point) = (ancestors_after, first);
        while descendants_before < fewest && first + is_descendant.len() <= last {
            let node = self.nodes[first + is_descendant.len()];
            let leaves_descendant = |edge: Hop<(L, Tag)>| {
                (self.position(edge.from) as usize).checked_sub(first).is_some_and(|index| is_descendant[index])
            };
            let is_ancestor = self.marks[node as usize] != NONE;
            let follows = !is_ancestor && (is_descendant.is_empty() || self.incoming(node).any(leaves_descendant));
            is_descendant.push(follows);
            ancestors_after -= usize::from(is_ancestor);
            descendants_before += usize::from(follows);
            if ancestors_after + descendants_before < fewest {
                (fewest, point) = (ancestors_after + descendants_before, first + is_descendant.len());
            }
        }
        self.work += is_descendant.len() as u64 / 8;
        // Marking all that stay before the point leaves just the descendants there to be passed over.
        let staying = self.nodes[first..point].iter().zip(&is_descendant).filter(|(_, follows)| !**follows);
        let staying: Vec<Node> = staying.map(|(&node, _)| node).collect();
        for &node in &staying {
            self.marks[node as usize] = 0;
        }
        self.pull_ahead(first, last);
        for node in staying {
            self.marks[node as usize] = NONE;
        }
    }

    /// Moves the marked nodes between two positions ahead of the others.
    fn pull_ahead(&mut self, first: usize, last: usize) {
        let mut filled = first;
        for position in first..=last {
            let node = self.nodes[position];
            if self.marks[node as usize] == NONE {
                self.passed_over.push(node);
            } else {
                self.nodes[filled] = node;
                filled += 1;
            }
        }
        self.nodes[filled..=last].copy_from_slice(&self.passed_over);
        self.passed_over.clear();
        for position in first..=last {
            self.positions[self.nodes[position] as usize] = position as u32;
        }
        self.first_moved = self.first_moved.min(first as u32);
        self.work += (last - first) as u64 / 8;
    }
}
