//! Causal memory: each process can order all writes and its own reads legally, keeping the causal order.
//!
//! The causal order is that of each process's own operations, and of each write before the reads that saw it.
//!
//! A *view* is that order for one process. After `A write 1; A write 2; B read → 2; B read → 1`, B has none: its view
//! must have the write of 1 before that of 2, and so cannot end in a read of 1.

use foldhash::HashMap;

use super::{Subject, numbered, require};
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::model::laws::{Facts, Footprint, Leaves, Needs};
use crate::kernel::value::Value;
use crate::kernel::verdict::Rejected;

/// The write that each read saw, in a history whose updates are all writes.
pub(super) struct Sources(Vec<Option<OpId>>);

impl Sources {
    /// The sources that are certain: the read's value was written once, and is not the one that its key starts with.
    ///
    /// Choosing sources for the other reads only adds to the causal order. So a process that has no view under these
    /// has none under any choice.
    pub fn of(history: &History, facts: &Facts) -> Result<Sources, Rejected> {
        let mut writers = HashMap::default();
        for (id, op) in history.numbered().filter(|&(id, _)| !facts.only_reads(id)) {
            let (Footprint { needs: Needs::Nothing, leaves: Leaves::Only(state) }, Some(initial)) =
                (facts.footprint(id), facts.initial_state(op.key))
            else {
                return Err(Rejected::Invalid("causal is defined for reads and writes only".into()));
            };
            let is_first = state != initial && !writers.contains_key(&(op.key, state));
            writers.insert((op.key, state), is_first.then_some(id));
        }
        let mut sources = vec![None; history.ops.len()];
        for (id, op) in history.numbered() {
            if let Needs::Only(state) = facts.footprint(id).needs {
                sources[id as usize] = writers.get(&(op.key, state)).copied().flatten();
            }
        }
        Ok(Sources(sources))
    }

    /// Takes it that `read` saw `write`, which must have written its value to its key.
    fn choose(&mut self, history: &History, facts: &Facts, read: OpId, write: OpId) -> Result<(), Rejected> {
        let is_same_key = numbered(history, read)?.key == numbered(history, write)?.key;
        let is_same_value = matches!(
            (facts.footprint(read).needs, facts.footprint(write).leaves),
            (Needs::Only(seen), Leaves::Only(written)) if seen == written
        );
        let is_write = !facts.only_reads(write);
        require(is_same_key && is_same_value && is_write, "a read's source did not write its value")?;
        self.0[read as usize] = Some(write);
        Ok(())
    }

    /// `None` for a write, and for a read of no known write.
    pub fn of_read(&self, read: OpId) -> Option<OpId> {
        self.0[read as usize]
    }
}

/// An operation's place in the causal order, and what it does.
#[derive(Clone, Copy, Default)]
struct Node {
    /// The ok operation before it in its process.
    previous: Option<OpId>,
    /// The write that it read; `None` for a write, and for a read of the initial value.
    source: Option<OpId>,
    /// Its key, numbered from 0.
    key: u32,
    is_read: bool,
}

/// Checks the views one after another. A proof lists only some operations of a view, and this fills in what causally
/// precedes each.
struct ViewBuilder {
    nodes: Vec<Node>,
    /// The number of the view that is being built. Marks carry it, so those of earlier views need not be cleared.
    view_number: u32,
    /// By operation, the last view that it was placed in.
    placed_in: Vec<u32>,
    /// By operation, the last view in which the walk through the causal past came to it.
    visited_in: Vec<u32>,
    /// By key, the last write that was placed.
    latest_write: Vec<Option<OpId>>,
    /// The stack of that walk, which is depth first.
    path: Vec<OpId>,
}

/// Checks that each process that reads has a view: an order of its causal past, in which each of its reads saw the last
/// write to its key. The remaining writes can follow in causal order, since a write is always legal.
pub(super) fn check_views(subject: Subject, chosen: &[(OpId, OpId)], views: &[Vec<OpId>]) -> Result<(), Rejected> {
    require(subject.level == Level::Causal, "views prove only the level causal")?;
    let (history, facts) = (subject.history, subject.ordered()?.facts());
    let mut builder = ViewBuilder::new(subject, chosen)?;
    let mut reads_without_view = HashMap::<Value, usize>::default();
    for (op, _) in history.ops.iter().zip(&builder.nodes).filter(|(_, node)| node.is_read) {
        *reads_without_view.entry(op.process).or_default() += 1;
    }
    for view in views {
        subject.budget.check_time()?;
        let viewer = numbered(history, *view.last().ok_or(Rejected::Invalid("a view is empty".into()))?)?.process;
        builder.view_number += 1;
        let mut reads = 0;
        for &id in view {
            let op = numbered(history, id)?;
            require(facts.class(id).is_some(), "a view lists an operation that had no effect")?;
            let (node, latest_write) = (builder.nodes[id as usize], builder.place_with_past(id)?);
            if node.is_read && op.process == viewer {
                require(node.source == latest_write, format_args!("line {} misses a write in its view", op.line()))?;
                reads += 1;
            }
        }
        require(
            reads_without_view.remove(&viewer) == Some(reads),
            "a view does not list all the reads of its process",
        )?;
    }
    // Every read has now been placed. Any cycle in the causal order contains a read, so placing them would have found
    // it.
    require(reads_without_view.is_empty(), "a process that reads has no view")
}

impl ViewBuilder {
    fn new(subject: Subject, chosen: &[(OpId, OpId)]) -> Result<ViewBuilder, Rejected> {
        let (history, parsed) = (subject.history, subject.ordered()?);
        let facts = parsed.facts();
        let mut sources = Sources::of(history, facts)?;
        for &(read, write) in chosen {
            sources.choose(history, facts, read, write)?;
        }
        let mut nodes = vec![Node::default(); history.ops.len()];
        let (mut last_ok, mut keys) = (HashMap::<Value, OpId>::default(), HashMap::default());
        for (id, op) in history.numbered() {
            let line = op.line();
            require(!parsed.is_impossible(id), format_args!("no state gives the result of line {line}"))?;
            if facts.class(id).is_none() {
                continue;
            }
            let (is_read, source) = (facts.only_reads(id), sources.of_read(id));
            let saw_initial =
                facts.initial_state(op.key).is_some_and(|state| facts.footprint(id).needs == Needs::Only(state));
            require(!is_read || source.is_some() || saw_initial, format_args!("nobody wrote what line {line} read"))?;
            let previous = if op.is_ok() { last_ok.insert(op.process, id) } else { last_ok.get(&op.process).copied() };
            let follows = previous.is_none_or(|previous| history.op(previous).ret < op.call);
            require(follows, format_args!("line {line} overlaps another operation of its process"))?;
            let fresh = keys.len() as u32;
            nodes[id as usize] = Node { previous, source, key: *keys.entry(op.key).or_insert(fresh), is_read };
        }
        Ok(ViewBuilder {
            view_number: 0,
            placed_in: vec![0; nodes.len()],
            visited_in: vec![0; nodes.len()],
            latest_write: vec![None; keys.len()],
            path: Vec::new(),
            nodes,
        })
    }

    fn is_placed(&self, id: OpId) -> bool {
        self.placed_in[id as usize] == self.view_number
    }

    /// Appends to the view whatever causally precedes `target` and is not yet in it, and then `target`. Returns the
    /// view's last write to the key of `target`.
    fn place_with_past(&mut self, target: OpId) -> Result<Option<OpId>, Rejected> {
        require(!self.is_placed(target), "a view lists an operation after one that it causally precedes")?;
        self.visited_in[target as usize] = self.view_number;
        self.path.push(target);
        while let Some(&id) = self.path.last() {
            let node = self.nodes[id as usize];
            if let Some(cause) =
                [node.previous, node.source].into_iter().flatten().find(|&cause| !self.is_placed(cause))
            {
                require(self.visited_in[cause as usize] != self.view_number, "an operation causally precedes itself")?;
                self.visited_in[cause as usize] = self.view_number;
                self.path.push(cause);
                continue;
            }
            if !node.is_read {
                self.latest_write[node.key as usize] = Some(id);
            }
            self.placed_in[id as usize] = self.view_number;
            self.path.pop();
        }
        Ok(self.latest_write[self.nodes[target as usize].key as usize].filter(|&write| self.is_placed(write)))
    }
}
