//! Causal memory: each process can order all writes and its own reads legally, keeping the causal order.
//!
//! The causal order is that of each process's own operations, and of each write before the reads that saw it.

use foldhash::HashMap;

use super::{Subject, numbered, require};
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::model::laws::{Facts, Footprint, Leaves, Needs};
use crate::kernel::value::Value;
use crate::kernel::verdict::Rejected;

/// The write that each read saw, in a history whose updates are all writes.
pub(super) struct Sources(Vec<Option<OpId>>);

impl Sources {
    /// Those that are certain: the read's value was written once, and is not the one that its key starts with.
    ///
    /// Every choice of the others only adds to the causal order, so a process with no view under these has none at all.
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
struct Link {
    /// The ok operation before it in its process.
    previous: Option<OpId>,
    /// The write that it read; `None` for a write, and for a read of the initial value.
    source: Option<OpId>,
    /// Its key, numbered from 0.
    key: u32,
    is_read: bool,
}

/// Lays out orders that keep the causal order, one after another.
struct Layout {
    links: Vec<Link>,
    /// The number of the order that is being laid out. Marks of earlier ones count for nothing, so none is cleared.
    current: u32,
    /// By operation, the last order that it was placed in.
    placed_in: Vec<u32>,
    /// By operation, the last order in which its predecessors were sought.
    entered_in: Vec<u32>,
    /// By key, the last write that was placed.
    latest_write: Vec<Option<OpId>>,
    path: Vec<OpId>,
}

/// Checks that each process that reads has a view: an order of its causal past, in which each of its reads saw the last
/// write to its key. The remaining writes can follow in causal order, since a write is always legal.
pub(super) fn check_views(subject: Subject, chosen: &[(OpId, OpId)], views: &[Vec<OpId>]) -> Result<(), Rejected> {
    require(subject.level == Level::Causal, "views prove only the level causal")?;
    let (history, facts) = (subject.history, subject.ordered()?.facts());
    let mut layout = Layout::new(subject, chosen)?;
    let mut reads_without_view = HashMap::<Value, usize>::default();
    for (op, _) in history.ops.iter().zip(&layout.links).filter(|(_, link)| link.is_read) {
        *reads_without_view.entry(op.process).or_default() += 1;
    }
    for view in views {
        subject.budget.check_time()?;
        let viewer = numbered(history, *view.last().ok_or(Rejected::Invalid("a view is empty".into()))?)?.process;
        layout.current += 1;
        let mut reads = 0;
        for &id in view {
            let op = numbered(history, id)?;
            require(facts.class(id).is_some(), "a view lists an operation that had no effect")?;
            let (link, latest_write) = (layout.links[id as usize], layout.place_with_past(id)?);
            if link.is_read && op.process == viewer {
                require(link.source == latest_write, format_args!("line {} misses a write in its view", op.line()))?;
                reads += 1;
            }
        }
        require(
            reads_without_view.remove(&viewer) == Some(reads),
            "a view does not list all the reads of its process",
        )?;
    }
    // Every read has now been placed. A circle of causes has a read on it, so none has gone unnoticed.
    require(reads_without_view.is_empty(), "a process that reads has no view")
}

impl Layout {
    fn new(subject: Subject, chosen: &[(OpId, OpId)]) -> Result<Layout, Rejected> {
        let (history, parsed) = (subject.history, subject.ordered()?);
        let facts = parsed.facts();
        let mut sources = Sources::of(history, facts)?;
        for &(read, write) in chosen {
            sources.choose(history, facts, read, write)?;
        }
        let mut links = vec![Link::default(); history.ops.len()];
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
            links[id as usize] = Link { previous, source, key: *keys.entry(op.key).or_insert(fresh), is_read };
        }
        Ok(Layout {
            current: 0,
            placed_in: vec![0; links.len()],
            entered_in: vec![0; links.len()],
            latest_write: vec![None; keys.len()],
            path: Vec::new(),
            links,
        })
    }

    fn is_placed(&self, id: OpId) -> bool {
        self.placed_in[id as usize] == self.current
    }

    /// Places what causally precedes `target` and has no place yet, and then `target`. Gives the last write to its key.
    fn place_with_past(&mut self, target: OpId) -> Result<Option<OpId>, Rejected> {
        require(!self.is_placed(target), "a view lists an operation after one that it causally precedes")?;
        self.entered_in[target as usize] = self.current;
        self.path.push(target);
        while let Some(&id) = self.path.last() {
            let link = self.links[id as usize];
            if let Some(cause) =
                [link.previous, link.source].into_iter().flatten().find(|&cause| !self.is_placed(cause))
            {
                require(self.entered_in[cause as usize] != self.current, "an operation causally precedes itself")?;
                self.entered_in[cause as usize] = self.current;
                self.path.push(cause);
                continue;
            }
            if !link.is_read {
                self.latest_write[link.key as usize] = Some(id);
            }
            self.placed_in[id as usize] = self.current;
            self.path.pop();
        }
        Ok(self.latest_write[self.links[target as usize].key as usize].filter(|&write| self.is_placed(write)))
    }
}
