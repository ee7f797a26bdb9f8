//! Searches of a graph that does not change.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::{Graph, Hop, Incoming, NONE, Node};

/// Every node after its predecessors, or `None` if there is a cycle.
///
/// Nodes come in the order of `preferred`, except that each pulls its ancestors in just ahead of itself.
pub fn topological_order<L>(graph: &Graph<L>, preferred: impl Iterator<Item = Node>) -> Option<Vec<Node>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        Open,
        Placed,
    }
    let mut marks = vec![Mark::New; graph.count()];
    let mut order = Vec::with_capacity(graph.count());
    let mut stack = Vec::new();
    for root in preferred.chain(0..graph.count() as Node) {
        if marks[root as usize] != Mark::New {
            continue;
        }
        marks[root as usize] = Mark::Open;
        stack.push((root, graph[root].iter()));
        while let Some((node, edges)) = stack.last_mut() {
            match edges.find(|edge| marks[edge.from as usize] != Mark::Placed) {
                Some(edge) if marks[edge.from as usize] == Mark::Open => return None,
                Some(edge) => {
                    marks[edge.from as usize] = Mark::Open;
                    stack.push((edge.from, graph[edge.from].iter()));
                }
                None => {
                    marks[*node as usize] = Mark::Placed;
                    order.push(*node);
                    stack.pop();
                }
            }
        }
    }
    Some(order)
}

/// Strongly connected components, numbered so that edges lead from lower numbers to higher.
#[derive(Debug)]
pub struct Components {
    /// Each node's component, or [`NONE`] if it was not reached.
    pub of: Vec<u32>,
    /// The nodes that were reached, by ascending component.
    pub members: Vec<Node>,
    sizes: Vec<u32>,
}

impl Components {
    /// Whether `node` lies on a cycle through some other node.
    #[inline]
    pub fn is_cyclic(&self, node: Node) -> bool {
        self.sizes.get(self.of[node as usize] as usize).is_some_and(|&size| size > 1)
    }

    /// How many components hold a cycle.
    pub fn cyclic_count(&self) -> usize {
        self.sizes.iter().filter(|&&size| size > 1).count()
    }
}

/// Tarjan's components of `roots` and their ancestors, by the edges that `follows` admits.
pub fn components<L>(
    graph: &Graph<L>,
    roots: impl Iterator<Item = Node>,
    follows: impl Fn(&Incoming<L>) -> bool,
) -> Components {
    let mut found = Components { of: vec![NONE; graph.count()], members: Vec::new(), sizes: Vec::new() };
    // A node's number is its height in `open`, from 1; 0 means unvisited, and NONE that its component is closed.
    let mut low = vec![0; graph.count()];
    let mut open: Vec<Node> = Vec::new();
    let mut stack = Vec::new();
    for root in roots {
        let mut entering = Some(root).filter(|&root| low[root as usize] == 0);
        loop {
            if let Some(node) = entering.take() {
                open.push(node);
                low[node as usize] = open.len() as u32;
                stack.push((node, open.len(), graph[node].iter()));
            }
            let Some(&mut (node, height, ref mut edges)) = stack.last_mut() else { break };
            let mut lowest = low[node as usize];
            entering = edges.filter(|edge| follows(edge)).map(|edge| edge.from).find(|&from| {
                let reached = low[from as usize];
                lowest = if reached == 0 { lowest } else { lowest.min(reached) };
                reached == 0
            });
            low[node as usize] = lowest;
            if entering.is_some() {
                continue;
            }
            stack.pop();
            if lowest as usize == height {
                let component = found.sizes.len() as u32;
                found.sizes.push((open.len() + 1 - height) as u32);
                for member in open.drain(height - 1..) {
                    (found.of[member as usize], low[member as usize]) = (component, NONE);
                    found.members.push(member);
                }
            } else if let Some(&(parent, ..)) = stack.last() {
                low[parent as usize] = low[parent as usize].min(lowest);
            }
        }
    }
    found
}

/// A path of the fewest edges, and at least one, among those that `follows` admits. With equal ends it is a cycle.
pub fn shortest_path<L: Copy>(
    graph: &Graph<L>,
    [from, to]: [Node; 2],
    follows: impl Fn(&Incoming<L>) -> bool,
) -> Option<Vec<Hop<L>>> {
    let mut onward: HashMap<Node, Hop<L>> = HashMap::default();
    let mut queue = VecDeque::from([to]);
    while !onward.contains_key(&from) {
        let node = queue.pop_front()?;
        for edge in graph[node].iter().filter(|edge| follows(edge)) {
            if let Entry::Vacant(entry) = onward.entry(edge.from) {
                entry.insert(Hop { from: edge.from, to: node, label: edge.label });
                queue.push_back(edge.from);
            }
        }
    }
    Some(std::iter::successors(Some(onward[&from]), |hop| (hop.to != to).then(|| onward[&hop.to])).collect())
}
