//! Directed graphs in flat arrays: orders, components and paths. Nothing here recurses.

mod traverse;

pub use crate::kernel::grouped::{Groups, Sorter};
pub use traverse::{Components, components, shortest_path, topological_order};

/// A node's number.
pub type Node = u32;

/// Stands for no node, or no index of any kind.
pub const NONE: u32 = u32::MAX;

/// An edge as its head sees it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Incoming<L> {
    /// Its tail.
    pub from: Node,
    /// What it means.
    pub label: L,
}

/// Each node's incoming edges.
pub type Graph<L> = Groups<Incoming<L>>;

/// `graph` with more edges.
pub fn with_edges<L: Copy + Default>(graph: &Graph<L>, added: &[Hop<L>]) -> Graph<L> {
    Groups::build(graph.count(), |edges| {
        for node in 0..graph.count() as Node {
            graph[node].iter().for_each(|&edge| edges.add(node, edge));
        }
        added.iter().for_each(|hop| edges.add(hop.to, Incoming { from: hop.from, label: hop.label }));
    })
}

/// One edge of a path.
#[derive(Clone, Copy, Debug)]
pub struct Hop<L> {
    /// Its tail.
    pub from: Node,
    /// Its head.
    pub to: Node,
    /// What it means.
    pub label: L,
}

impl<L> Hop<L> {
    /// An edge between the same nodes.
    pub fn with_label<M>(&self, label: M) -> Hop<M> {
        Hop { from: self.from, to: self.to, label }
    }
}
