//! Answers questions about the steps that a proof cites: which writes could a read have seen, and which must it have?
//!
//! Where values repeat, a case of a proof may suppose the answer for some reads. The questions are then answered for
//! the executions in which those suppositions hold.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::ensure;
use crate::kernel::history::{Op, OpId, Status, Step, StepKind};
use crate::kernel::transactions::{Isolation, Source, StepId, Transactions};
use crate::kernel::value::Value;
use crate::kernel::verdict::Rejected;

/// An element of a list, as it is appended or read.
///
/// Suppose that 7 is appended twice, and a case supposes that the first element of some read came from one of those
/// appends. Every read of a list is a prefix of its final state, so that holds for the first element of all reads, and
/// for no other element. The append can then be treated as if its value were unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Item {
    /// This value, from any append that no supposition names.
    Value(Value),
    /// The element of this very append.
    Appended(StepId),
}

/// The steps that a proof cites, and the writes that could explain them.
pub(super) struct Facts<'a> {
    pub recorded: &'a Transactions<'a>,
    pub isolation: Isolation,
    /// By key and value, for the values that cited steps read or write.
    writes: HashMap<(Value, Value), Vec<StepId>>,
    /// By key, for the keys of cited reads that do not say which value they saw.
    writes_by_key: HashMap<Value, Vec<StepId>>,
    /// By cited key: the ok transactions that write it, ascending.
    ok_writers: OnceCell<HashMap<Value, Vec<OpId>>>,
    supposed: &'a [Source],
}

impl<'a> Facts<'a> {
    /// Fails unless each of `cited` is a write, or a read by an ok transaction. Only these may be asked about.
    pub fn about(recorded: &'a Transactions<'a>, isolation: Isolation, cited: &[StepId]) -> Result<Self, Rejected> {
        let history = recorded.history;
        let mut writes: HashMap<_, Vec<StepId>> = HashMap::default();
        let mut writes_by_key: HashMap<_, Vec<StepId>> = HashMap::default();
        let mut noted = HashSet::default();
        for &at in cited {
            if !noted.insert(at) {
                continue;
            }
            let op = history.ops.get(at.op as usize).filter(|op| at.step < op.step_count);
            let op =
                op.ok_or_else(|| Rejected::Invalid(format!("there is no step {} of transaction {}", at.step, at.op)))?;
            let Step { kind, key, value } = at.of(history);
            ensure(!kind.is_read() || op.is_ok(), || format!("the read on line {} has no result", op.line()))?;
            writes.insert((key, value), Vec::new());
            if kind == StepKind::Insert {
                writes.insert((key, Value::NIL), Vec::new());
            } else if kind.is_partial_read() {
                writes_by_key.insert(key, Vec::new());
            } else if kind.is_read() && recorded.lists {
                writes.extend(recorded.elements(value).iter().map(|&element| ((key, element), Vec::new())));
            }
        }
        for (at, write) in StepId::all(history).filter(|(_, step)| !step.kind.is_read()) {
            if let Some(writes) = writes.get_mut(&(write.key, write.value)) {
                writes.push(at);
            }
            if let Some(writes) = writes_by_key.get_mut(&write.key) {
                writes.push(at);
            }
        }
        Ok(Facts { recorded, isolation, writes, writes_by_key, ok_writers: OnceCell::new(), supposed: &[] })
    }

    /// From now on, answers only for the executions in which `sources` hold. Their steps must have been cited.
    pub fn suppose(&mut self, sources: &'a [Source]) -> Result<(), Rejected> {
        self.supposed = &[];
        for source in sources {
            let Source { read, element, write } = *source;
            let is_possible = self.sourced_value(read, element).is_some_and(|value| match write {
                Some(write) => self.explains(write, read, value) && self.is_legal(read, write),
                None => self.initial_explains(read),
            });
            ensure(is_possible, || format!("{source:?} is no possible source"))?;
        }
        self.supposed = sources;
        Ok(())
    }

    /// The value whose source a case may suppose: the result of a read of a register, the nil that an insert found, or
    /// an element of a list that was read.
    ///
    /// `None` if `read` is none of these, or if the level is read-uncommitted, where the reads of a list need not agree.
    pub fn sourced_value(&self, read: StepId, element: Option<u32>) -> Option<Value> {
        if !self.observes(read) || self.isolation.is_dirty() {
            return None;
        }
        let Step { key, value, .. } = self.step(read);
        match element {
            Some(index) if self.recorded.lists && index as usize >= self.initial_elements(key).len() => {
                self.recorded.elements(value).get(index as usize).copied()
            }
            None if !self.recorded.lists => Some(value),
            _ => None,
        }
    }

    pub fn op(&self, at: StepId) -> &'a Op {
        self.recorded.history.op(at.op)
    }

    pub fn step(&self, at: StepId) -> Step {
        at.of(self.recorded.history)
    }

    pub fn is_read(&self, at: StepId) -> bool {
        self.step(at).kind.is_read()
    }

    pub fn is_write(&self, at: StepId) -> bool {
        !self.is_read(at)
    }

    pub fn is_insert(&self, at: StepId) -> bool {
        self.step(at).kind == StepKind::Insert
    }

    /// Whether a step says something about the version before it, as a read or an insert does.
    fn observes(&self, at: StepId) -> bool {
        self.is_read(at) || self.is_insert(at)
    }

    pub fn share_a_key(&self, steps: &[StepId]) -> bool {
        steps.windows(2).all(|pair| self.step(pair[0]).key == self.step(pair[1]).key)
    }

    pub fn initial_elements(&self, key: Value) -> &'a [Value] {
        self.recorded.elements(self.recorded.initial(key))
    }

    /// Every write of `value` to `key`.
    pub fn writes_of(&self, key: Value, value: Value) -> &[StepId] {
        &self.writes[&(key, value)]
    }

    /// Every write whose value explains `read`, legally or not. For a list, those that append `element`.
    pub fn explaining_writes(&self, read: StepId, element: Value) -> impl Iterator<Item = StepId> {
        let Step { kind, key, value } = self.step(read);
        let candidates = match kind {
            _ if self.recorded.lists => self.writes_of(key, element),
            _ if kind.is_partial_read() => &self.writes_by_key[&key],
            StepKind::Insert => self.writes_of(key, Value::NIL),
            _ => self.writes_of(key, value),
        };
        candidates.iter().copied().filter(move |&write| self.explains(write, read, element))
    }

    /// Whether the value of `write` explains `read`. For a list, whether it is `element`.
    fn explains(&self, write: StepId, read: StepId, element: Value) -> bool {
        let written = self.step(write).value;
        let fits = if self.recorded.lists { written == element } else { self.recorded.fits(&self.step(read), written) };
        fits && self.is_write(write) && self.share_a_key(&[write, read])
    }

    /// Whether the initial value of a register explains `read`.
    pub fn initial_explains(&self, read: StepId) -> bool {
        let step = self.step(read);
        !self.recorded.lists && self.recorded.fits(&step, self.recorded.initial(step.key))
    }

    /// Whether no later step of the transaction writes the same key.
    pub fn is_last(&self, write: StepId) -> bool {
        let later = &self.recorded.history.steps_of(self.op(write))[write.step as usize + 1..];
        later.iter().all(|step| step.kind.is_read() || step.key != self.step(write).key)
    }

    /// What `write` puts in its key.
    pub fn written(&self, write: StepId) -> Item {
        let is_named = self.recorded.lists && self.supposed.iter().any(|source| source.write == Some(write));
        if is_named { Item::Appended(write) } else { Item::Value(self.step(write).value) }
    }

    /// The elements of a list that was read, after those that it held initially.
    pub fn added(&self, read: StepId) -> Vec<Item> {
        let Step { key, value, .. } = self.step(read);
        let mut items: Vec<Item> = self.recorded.added(key, value).iter().copied().map(Item::Value).collect();
        for source in self.supposed.iter().filter(|source| self.step(source.read).key == key) {
            if let (Some(index), Some(write)) = (source.element, source.write)
                && let Some(item) = items.get_mut(index as usize - self.initial_elements(key).len())
            {
                *item = Item::Appended(write);
            }
        }
        items
    }

    /// Where [`Facts::added`] first has what `write` appended.
    pub fn place(&self, read: StepId, write: StepId) -> Option<usize> {
        let written = self.written(write);
        self.added(read).iter().position(|&item| item == written)
    }

    /// Whether the value of `write` explains `read`, or is in the list that it returned. If not, it did not see that write.
    pub fn shows(&self, read: StepId, write: StepId) -> bool {
        if !self.observes(read) || !self.is_write(write) {
            false
        } else if self.recorded.lists {
            self.place(read, write).is_some()
        } else {
            self.recorded.fits(&self.step(read), self.step(write).value)
        }
    }

    /// Whether read-committed lets `read` have a value from `write`.
    ///
    /// A register is read from an earlier write of the reader, or from the last write of a transaction that committed.
    /// An element of a list comes from any append of a transaction that committed.
    fn is_legal(&self, read: StepId, write: StepId) -> bool {
        if self.op(write).status == Status::Failed {
            false
        } else if self.recorded.lists {
            true
        } else if write.op == read.op {
            write < read
        } else {
            self.is_last(write)
        }
    }

    /// The sources that read-committed allows `read`, or for a list its `element`, whatever is supposed. `None` is the
    /// initial version.
    pub fn sources(&self, read: StepId, element: Value) -> impl Iterator<Item = Option<StepId>> {
        let legal = self.explaining_writes(read, element).filter(move |&write| self.is_legal(read, write));
        legal.map(Some).chain(self.initial_explains(read).then_some(None))
    }

    /// The sources that this level allows. Under read-uncommitted that is any write of the value. Otherwise it is those
    /// of [`Facts::sources`] that sessions and real time do not rule out.
    pub fn possible_sources(&self, read: StepId, element: Value) -> Vec<Option<StepId>> {
        let (recorded, key) = (self.recorded, self.step(read).key);
        if self.isolation.is_dirty() {
            return self.explaining_writes(read, element).map(Some).collect();
        }
        // An append does not overwrite the ones before it, so it rules none of them out.
        let mut obliged = None;
        if !recorded.lists && self.isolation.sees_predecessors() {
            obliged = recorded.last_obliged(self.isolation, self.ok_writers(key), read.op);
        }
        let could_see = |write: &Option<StepId>| {
            recorded.could_see(self.isolation.precedence, read.op, write.map(|write| write.op), obliged)
        };
        self.sources(read, element).filter(could_see).collect()
    }

    fn ok_writers(&self, key: Value) -> &[OpId] {
        let by_key = self.ok_writers.get_or_init(|| {
            let history = self.recorded.history;
            let mut by_key: HashMap<Value, Vec<OpId>> = self.writes.keys().map(|&(key, _)| (key, Vec::new())).collect();
            for (at, step) in StepId::all(history) {
                if !step.kind.is_read()
                    && history.op(at.op).is_ok()
                    && let Some(writers) = by_key.get_mut(&step.key)
                {
                    writers.push(at.op);
                }
            }
            by_key
        });
        &by_key[&key]
    }

    /// Whether `read` saw `write` in every execution: it is supposed to have, or nothing else explains its result.
    /// `None` is a register's initial version.
    pub fn saw(&self, read: StepId, write: Option<StepId>) -> bool {
        if !write.map_or(self.observes(read), |write| self.shows(read, write)) {
            return false;
        }
        if self.supposed.iter().any(|source| source.write == write && (self.recorded.lists || source.read == read)) {
            return true;
        }
        // The insert of a pending transaction may have found a row there, and aborted.
        self.op(read).is_ok() && self.sources(read, self.step(write.unwrap_or(read)).value).eq([write])
    }
}
