//! What the steps of a history say about one another.

use foldhash::{HashMap, HashSet};

use super::ensure;
use crate::kernel::history::{Op, Status, Step, StepKind};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Rejected, StepId, Transactions};

/// Looks up the steps that a proof cites, and the writes of their values.
pub(super) struct Facts<'a> {
    pub recorded: &'a Transactions<'a>,
    /// By key and value.
    writes: HashMap<(Value, Value), Vec<StepId>>,
}

impl<'a> Facts<'a> {
    /// Fails unless each of `cited` is a write, or a read by an ok transaction. Only these may be asked about.
    pub fn about(recorded: &'a Transactions<'a>, cited: &[StepId]) -> Result<Facts<'a>, Rejected> {
        let history = recorded.history;
        let mut writes = HashMap::default();
        for at in cited {
            let op = history.ops.get(at.op as usize).filter(|op| at.step < op.step_count);
            let op = op.ok_or_else(|| Rejected(format!("there is no step {} of transaction {}", at.step, at.op)))?;
            let Step { kind, key, value } = at.of(history);
            ensure(kind != StepKind::Read || op.is_ok(), || format!("the read on line {} has no result", op.line()))?;
            writes.insert((key, value), Vec::new());
        }
        for read in cited.iter().collect::<HashSet<_>>().into_iter().map(|at| at.of(history)) {
            let elements =
                if recorded.lists && read.kind == StepKind::Read { recorded.elements(read.value) } else { &[] };
            writes.extend(elements.iter().map(|&element| ((read.key, element), Vec::new())));
        }
        StepId::all(history).for_each(|(at, step)| {
            if let Some(writes) = writes.get_mut(&(step.key, step.value)) {
                writes.extend((step.kind != StepKind::Read).then_some(at));
            }
        });
        Ok(Facts { recorded, writes })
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

    /// Every write of `value` to the key of `at`.
    pub fn writes(&self, at: StepId, value: Value) -> &[StepId] {
        &self.writes[&(self.step(at).key, value)]
    }

    /// Whether no later step of the transaction writes the same key.
    pub fn is_last(&self, write: StepId) -> bool {
        let later = &self.recorded.history.steps_of(self.op(write))[write.step as usize + 1..];
        later.iter().all(|step| step.kind == StepKind::Read || step.key != self.step(write).key)
    }

    /// The elements of a list that was read, after those that it held initially.
    pub fn added(&self, read: StepId) -> &'a [Value] {
        let Step { key, value, .. } = self.step(read);
        let list = self.recorded.elements(value);
        list.strip_prefix(self.recorded.elements(self.recorded.initial(key))).unwrap_or(list)
    }

    /// Whether `read` returned the value of `write`, or a list that holds it.
    pub fn shows(&self, read: StepId, write: StepId) -> bool {
        let value = self.step(write).value;
        let holds =
            if self.recorded.lists { self.added(read).contains(&value) } else { self.step(read).value == value };
        holds && self.is_read(read) && self.is_write(write)
    }

    /// Where `read` could have had `value`, a register's or an element, from under read-committed. `None` is the
    /// initial version.
    pub fn sources(&self, read: StepId, value: Value) -> Vec<Option<StepId>> {
        let is_legal = |&write: &StepId| match write.op == read.op {
            true => write < read || self.recorded.lists,
            false => self.op(write).status != Status::Failed && (self.recorded.lists || self.is_last(write)),
        };
        let is_initial = !self.recorded.lists && value == self.recorded.initial(self.step(read).key);
        self.writes(read, value).iter().copied().filter(is_legal).map(Some).chain(is_initial.then_some(None)).collect()
    }

    /// Whether `read` can only have seen `write`, or with `None` a register's initial version.
    pub fn saw(&self, read: StepId, write: Option<StepId>) -> bool {
        let is_shown = write.map_or(self.is_read(read), |write| self.shows(read, write));
        is_shown && self.sources(read, self.step(write.unwrap_or(read)).value) == [write]
    }
}

/// Whether the reads of a list agree on the order of the appends of ok transactions. Dirty reads need not, and
/// only if they do has the list an order under read-uncommitted.
pub(super) fn reads_agree(recorded: &Transactions, key: Value) -> bool {
    let history = recorded.history;
    let of_key = StepId::all(history).filter(|(at, step)| step.key == key && history.op(at.op).is_ok());
    let (reads, appends): (Vec<&Step>, _) = of_key.map(|(_, step)| step).partition(|step| step.kind == StepKind::Read);
    let appended: HashSet<Value> = appends.iter().map(|step| step.value).collect();
    let mut longest: Vec<&Value> = Vec::new();
    reads.iter().all(|read| {
        recorded.elements(read.value).strip_prefix(recorded.elements(recorded.initial(key))).is_some_and(|added| {
            added.iter().filter(|element| appended.contains(element)).enumerate().all(|(place, element)| {
                longest.extend((place == longest.len()).then_some(element));
                longest[place] == element
            })
        })
    })
}
