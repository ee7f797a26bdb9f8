//! What the steps of a history say about one another, by themselves or under supposed sources.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::ensure;
use crate::kernel::history::{Op, OpId, Status, Step, StepKind};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Isolation, Rejected, Source, StepId, Transactions};

/// What a write puts in a key, or a read finds there.
///
/// Every read of a list is a prefix of its final state, in which each append stands once. So to suppose which
/// append made an element is to tell that append from its twins everywhere, as if its value had been distinct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Item {
    /// This value, from any write that is not told apart.
    Value(Value),
    /// The element of this very append.
    Appended(StepId),
}

/// Looks up the steps that a proof cites, and the writes of their values.
pub(super) struct Facts<'a> {
    pub recorded: &'a Transactions<'a>,
    pub isolation: Isolation,
    /// By key and value.
    writes: HashMap<(Value, Value), Vec<StepId>>,
    /// By cited key: the ok transactions that write it, ascending.
    ok_writers: OnceCell<HashMap<Value, Vec<OpId>>>,
    supposed: &'a [Source],
}

impl<'a> Facts<'a> {
    /// Fails unless each of `cited` is a write, or a read by an ok transaction. Only these may be asked about.
    pub fn about(recorded: &'a Transactions<'a>, isolation: Isolation, cited: &[StepId]) -> Result<Self, Rejected> {
        let history = recorded.history;
        let mut writes: HashMap<_, Vec<StepId>> = HashMap::default();
        let mut noted = HashSet::default();
        for &at in cited {
            if !noted.insert(at) {
                continue;
            }
            let op = history.ops.get(at.op as usize).filter(|op| at.step < op.step_count);
            let op =
                op.ok_or_else(|| Rejected::Invalid(format!("there is no step {} of transaction {}", at.step, at.op)))?;
            let Step { kind, key, value } = at.of(history);
            ensure(kind != StepKind::Read || op.is_ok(), || format!("the read on line {} has no result", op.line()))?;
            writes.insert((key, value), Vec::new());
            if recorded.lists && kind == StepKind::Read {
                writes.extend(recorded.elements(value).iter().map(|&element| ((key, element), Vec::new())));
            }
        }
        for (op, transaction) in history.numbered() {
            for (it, step) in history.steps_of(transaction).iter().zip(0..) {
                if let Some(writes) = writes.get_mut(&(it.key, it.value))
                    && it.kind != StepKind::Read
                {
                    writes.push(StepId { op, step });
                }
            }
        }
        Ok(Facts { recorded, isolation, writes, ok_writers: OnceCell::new(), supposed: &[] })
    }

    /// From now on, speaks only of the executions in which `sources`, whose steps were cited, hold.
    pub fn suppose(&mut self, sources: &'a [Source]) -> Result<(), Rejected> {
        self.supposed = &[];
        for source in sources {
            let value = self.sourced_value(source.read, source.element);
            let is_possible = value.is_some_and(|value| match source.write {
                Some(write) => self.is_write_of(write, source.read, value) && self.is_legal(source.read, write),
                None => self.is_initial(source.read, value),
            });
            ensure(is_possible, || format!("{source:?} is no possible source"))?;
        }
        self.supposed = sources;
        Ok(())
    }

    /// What a read of a register returned, or the element that some append put in a list. `None` if the read is
    /// not of that kind, or if the level is read-uncommitted, where the reads of a list need not agree.
    pub fn sourced_value(&self, read: StepId, element: Option<u32>) -> Option<Value> {
        if !self.is_read(read) || self.isolation.is_dirty() {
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
        self.step(at).kind == StepKind::Read
    }

    pub fn is_write(&self, at: StepId) -> bool {
        !self.is_read(at)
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

    fn is_write_of(&self, write: StepId, read: StepId, value: Value) -> bool {
        self.is_write(write) && self.step(write).value == value && self.share_a_key(&[write, read])
    }

    fn is_initial(&self, read: StepId, value: Value) -> bool {
        !self.recorded.lists && value == self.recorded.initial(self.step(read).key)
    }

    /// Whether no later step of the transaction writes the same key.
    pub fn is_last(&self, write: StepId) -> bool {
        let later = &self.recorded.history.steps_of(self.op(write))[write.step as usize + 1..];
        later.iter().all(|step| step.kind == StepKind::Read || step.key != self.step(write).key)
    }

    pub fn written(&self, write: StepId) -> Item {
        let is_told_apart = self.recorded.lists && self.supposed.iter().any(|source| source.write == Some(write));
        if is_told_apart { Item::Appended(write) } else { Item::Value(self.step(write).value) }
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

    /// Whether `read` returned the value of `write`, or a list that holds it. If not, it did not see that write.
    pub fn shows(&self, read: StepId, write: StepId) -> bool {
        if !self.is_read(read) || !self.is_write(write) {
            false
        } else if self.recorded.lists {
            self.place(read, write).is_some()
        } else {
            self.step(read).value == self.step(write).value
        }
    }

    /// Whether read-committed lets `read` have a value from `write`. A register's is an earlier write of the reader
    /// or the last of a transaction that committed. A list's element is any append of one that committed.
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

    /// Where `read` could have had `value`, a register's or an element, from under read-committed, whatever is
    /// supposed. `None` is the initial version.
    pub fn sources(&self, read: StepId, value: Value) -> impl Iterator<Item = Option<StepId>> {
        let writes = self.writes_of(self.step(read).key, value).iter().copied();
        let legal = writes.filter(move |&write| self.is_legal(read, write));
        legal.map(Some).chain(self.is_initial(read, value).then_some(None))
    }

    /// Where `read` could have had `value` from at this level: under read-uncommitted any write, and else those of
    /// [`Facts::sources`] that the level's order of transactions leaves.
    pub fn possible_sources(&self, read: StepId, value: Value) -> Vec<Option<StepId>> {
        let (recorded, key) = (self.recorded, self.step(read).key);
        if self.isolation.is_dirty() {
            return self.writes_of(key, value).iter().copied().map(Some).collect();
        }
        // No append hides another.
        let mut obliged = None;
        if !recorded.lists && self.isolation.sees_predecessors() {
            obliged = recorded.last_obliged(self.isolation, self.ok_writers(key), read.op);
        }
        let could_see = |write: &Option<StepId>| {
            recorded.could_see(self.isolation.precedence, read.op, write.map(|write| write.op), obliged)
        };
        self.sources(read, value).filter(could_see).collect()
    }

    fn ok_writers(&self, key: Value) -> &[OpId] {
        let by_key = self.ok_writers.get_or_init(|| {
            let history = self.recorded.history;
            let mut by_key: HashMap<Value, Vec<OpId>> = self.writes.keys().map(|&(key, _)| (key, Vec::new())).collect();
            for (at, step) in StepId::all(history) {
                if step.kind != StepKind::Read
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

    /// Whether `read` saw `write`, or with `None` a register's initial version, in every execution: it is supposed
    /// to have, or nothing else could have given it that value.
    pub fn saw(&self, read: StepId, write: Option<StepId>) -> bool {
        if !write.map_or(self.is_read(read), |write| self.shows(read, write)) {
            return false;
        }
        let is_supposed =
            self.supposed.iter().any(|source| source.write == write && (self.recorded.lists || source.read == read));
        is_supposed || self.sources(read, self.step(write.unwrap_or(read)).value).eq([write])
    }
}
