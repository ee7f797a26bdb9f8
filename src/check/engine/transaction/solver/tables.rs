//! The reads that need a source, and the writes that each could have seen.

use std::ops::Range;

use foldhash::HashMap;

use super::timeline::{Span, Timeline};
use crate::check::engine::graph::{Groups, NONE};
use crate::check::engine::transaction::dependencies::Dependencies;
use crate::check::engine::transaction::versions::VersionId;
use crate::kernel::history::{Op, OpId, Status, Step, StepKind};
use crate::kernel::transactions::{Isolation, Precedence, Source, StepId, Transactions};
use crate::kernel::value::Value;

/// An index into [`Tables::writes`]. For registers it is the write's [`VersionId`] too.
pub(super) type WriteId = u32;
/// An index into [`Tables::choices`]. For registers it is the index of the read too.
pub(super) type ChoiceId = u32;

/// A version of a register, or one append to a list.
#[derive(Clone, Copy)]
pub(super) struct Write {
    /// Its `op` is [`NONE`] for an initial version.
    pub at: StepId,
    pub value: Value,
    pub version: VersionId,
}

/// A read that its transaction's own steps do not explain, or an insert, which needs a version with no row.
#[derive(Clone, Copy)]
pub(super) struct Read {
    pub at: StepId,
    pub kind: StepKind,
    pub key: u32,
    /// Of a list: how many elements it shows after the initial ones.
    pub length: u32,
    /// How many times its transaction has written the key before it.
    pub own_writes: u32,
}

/// Something that has one source: a read of a register, or an element of the longest read of a list.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub read: StepId,
    pub element: Option<u32>,
    pub key: u32,
    pub value: Value,
    /// An index into [`Tables::twins`].
    group: u32,
    /// Its source, if there is no choice after all.
    pub sole: Option<WriteId>,
}

#[derive(Default)]
pub(super) struct Tables {
    /// By version, and then in program order.
    pub writes: Vec<Write>,
    /// By version: where its writes start. One more ends the last.
    write_starts: Vec<WriteId>,
    /// By version: the first step with which its transaction writes the key.
    pub first_steps: Vec<u32>,
    /// By version: whether that first step is an insert.
    pub is_new_row: Vec<bool>,
    /// In the order of the history.
    pub reads: Vec<Read>,
    /// By transaction: where its reads start. One more ends the last.
    read_starts: Vec<u32>,
    pub choices: Vec<Choice>,
    /// By key that holds a list: the choices of its elements, in order.
    pub elements: Vec<Range<ChoiceId>>,
    /// The writes of one value to one key. In a history with rows, each key also has a group of all its writes.
    twins: Groups<WriteId>,
    /// The same by time, if the level keeps real time.
    timeline: Option<Timeline>,
    /// By key: the ok transactions that write it, ascending.
    ok_writers: Groups<OpId>,
    /// By transaction: it is pending, and no read is sure to have seen it.
    pub may_sleep: Vec<bool>,
}

/// By key and value: an index into [`Tables::twins`]. The group of all of a key's writes is under [`Value::ABSENT`].
type GroupNumbers = HashMap<(u32, Value), u32>;

impl Tables {
    pub fn new(dependencies: &Dependencies, isolation: Isolation) -> Tables {
        let mut tables = Tables::default();
        let groups = tables.add_writes(dependencies);
        if isolation.precedence == Precedence::Realtime {
            let span_of = |write: WriteId| span(dependencies, tables.writes[write as usize].at.op);
            tables.timeline = Some(Timeline::new(&tables.twins, span_of));
        }
        tables.add_reads(dependencies, isolation, &groups);
        if dependencies.recorded.lists {
            tables.add_elements(dependencies, &groups);
        }
        for (id, op) in dependencies.recorded.history.numbered() {
            tables.may_sleep.push(op.status == Status::Pending && !dependencies.versions.observed.contains(&id));
        }
        for write in tables.choices.iter().filter_map(|choice| choice.sole) {
            if let Some(may_sleep) = tables.may_sleep.get_mut(tables.writes[write as usize].at.op as usize) {
                *may_sleep = false;
            }
        }
        tables
    }

    fn add_writes(&mut self, dependencies: &Dependencies) -> GroupNumbers {
        let (recorded, versions) = (dependencies.recorded, &dependencies.versions);
        let history = recorded.history;
        // Each transaction's versions ascend by key, so one search finds that of a step.
        let numbers = key_numbers(dependencies);
        let version_of = |at: StepId, key: Value| {
            let initial = versions.keys[numbers[&key] as usize].initial;
            versions.first_of_key(&versions.by_transaction().writes[at.op], initial, initial)
        };
        let steps: Groups<StepId> = Groups::build(versions.all.len(), |steps| {
            for (at, step) in StepId::all(history).filter(|(_, step)| !step.kind.is_read()) {
                if let Some(version) = version_of(at, step.key) {
                    steps.add(version, at);
                }
            }
        });
        for version in 0..versions.all.len() as VersionId {
            self.write_starts.push(self.writes.len() as WriteId);
            self.first_steps.push(steps[version].first().map_or(0, |at| at.step));
            self.is_new_row.push(steps[version].first().is_some_and(|at| at.of(history).kind == StepKind::Insert));
            let at = versions.get(version).write;
            if recorded.lists {
                self.writes.extend(steps[version].iter().map(|&at| Write { at, value: at.of(history).value, version }));
            } else if at.op == NONE {
                self.writes.push(Write { at, value: recorded.initial(versions.key_of(version).value), version });
            } else {
                self.writes.push(Write { at, value: at.of(history).value, version });
            }
        }
        self.write_starts.push(self.writes.len() as WriteId);

        let mut groups = GroupNumbers::default();
        let mut group_of_write = Vec::with_capacity(self.writes.len());
        for write in &self.writes {
            let count = groups.len() as u32;
            group_of_write.push(*groups.entry((versions.get(write.version).key, write.value)).or_insert(count));
        }
        let first_key_group = groups.len() as u32;
        let keys_with_groups = if recorded.expansion.is_some() { &versions.keys[..] } else { &[] };
        groups.extend((0..keys_with_groups.len() as u32).map(|key| ((key, Value::ABSENT), first_key_group + key)));
        self.twins = Groups::build(groups.len(), |twins| {
            for (&group, write) in group_of_write.iter().zip(0..) {
                twins.add(group, write);
            }
            for (key, group) in keys_with_groups.iter().zip(first_key_group..) {
                (key.initial..key.loose.end).for_each(|version| twins.add(group, version));
            }
        });
        self.ok_writers = Groups::build(versions.keys.len(), |writers| {
            for (id, _) in history.numbered().filter(|(_, op)| op.is_ok()) {
                for &version in &versions.by_transaction().writes[id] {
                    writers.add(versions.get(version).key, id);
                }
            }
        });
        groups
    }

    fn add_reads(&mut self, dependencies: &Dependencies, isolation: Isolation, groups: &GroupNumbers) {
        /// What the transaction in hand has done to a key.
        #[derive(Clone, Default)]
        struct Touched {
            by: Option<OpId>,
            written: Vec<Value>,
            /// Whether it has read the value since its last write.
            knows_value: bool,
        }
        let (recorded, sees_own_writes) = (dependencies.recorded, isolation.sees_own_writes());
        let numbers = key_numbers(dependencies);
        if recorded.expansion.is_some() {
            // Nearly every step is a read, and to grow these tables by doubling would take a tenth of the check.
            self.reads.reserve(recorded.history.steps.len());
            self.choices.reserve(recorded.history.steps.len());
        }
        let mut touched = vec![Touched::default(); numbers.len()];
        for (id, op) in recorded.history.numbered() {
            self.read_starts.push(self.reads.len() as u32);
            if op.status == Status::Failed {
                continue;
            }
            for (step, index) in recorded.history.steps_of(op).iter().zip(0..) {
                if !op.is_ok() && step.kind != StepKind::Insert {
                    continue;
                }
                let key = numbers[&step.key];
                let touched = &mut touched[key as usize];
                if touched.by.replace(id) != Some(id) {
                    touched.written.clear();
                    touched.knows_value = false;
                }
                let at = StepId { op: id, step: index };
                let mut read = Read { at, kind: step.kind, key, length: 0, own_writes: touched.written.len() as u32 };
                if !step.kind.is_read() {
                    touched.written.push(step.value);
                    touched.knows_value = false;
                    if step.kind == StepKind::Insert {
                        let group = groups.get(&(key, Value::NIL)).unwrap_or(&groups[&(key, Value::ABSENT)]);
                        self.add_register_read(recorded, read, Value::NIL, *group);
                    }
                    continue;
                }
                let is_repeat = touched.knows_value;
                touched.knows_value |= !step.kind.is_partial_read();
                // Where a read must agree with the steps before it, the scan has checked that it does.
                let is_own = !recorded.lists && touched.written.iter().rev().any(|&value| recorded.fits(step, value));
                if is_own || (sees_own_writes && is_repeat) {
                    continue;
                }
                // Where phantoms are allowed, the initial version explains a key that was left out, whatever the order.
                let may_be_stale = step.kind.is_left_out() && isolation.allows_phantoms();
                if may_be_stale
                    && recorded.fits(step, self.writes[dependencies.versions.keys[key as usize].initial as usize].value)
                {
                    continue;
                }
                let wanted = if step.kind.is_partial_read() { Value::ABSENT } else { step.value };
                if recorded.lists {
                    read.length = recorded.added(step.key, step.value).len() as u32;
                    self.reads.push(read);
                } else if let Some(&group) = groups.get(&(key, wanted)) {
                    self.add_register_read(recorded, read, step.value, group);
                }
            }
        }
        self.read_starts.push(self.reads.len() as u32);
    }

    fn add_register_read(&mut self, recorded: &Transactions, read: Read, value: Value, group: u32) {
        let step = Step { kind: read.kind, key: Value::ABSENT, value };
        let is_source = |&write: &WriteId| {
            let write = &self.writes[write as usize];
            write.at.op != read.at.op && recorded.fits(&step, write.value)
        };
        let mut sources = self.twins[group].iter().copied().filter(is_source);
        let sole = match (sources.next(), sources.next()) {
            // Its source lies outside the history.
            (None, _) if read.kind.is_read() => return,
            // A pending insert need not have any source, since it may have failed.
            (Some(only), None) if recorded.history.op(read.at.op).is_ok() => Some(only),
            _ => None,
        };
        self.choices.push(Choice { read: read.at, element: None, key: read.key, value, group, sole });
        self.reads.push(read);
    }

    /// Whether a version of a register explains `choice`.
    #[inline]
    pub fn fits(&self, recorded: &Transactions, choice: ChoiceId, version: VersionId) -> bool {
        let (kind, value) = (self.reads[choice as usize].kind, self.choices[choice as usize].value);
        recorded.fits(&Step { kind, key: Value::ABSENT, value }, self.writes[version as usize].value)
    }

    fn add_elements(&mut self, dependencies: &Dependencies, groups: &GroupNumbers) {
        let recorded = dependencies.recorded;
        let mut longest: Vec<Option<Read>> = vec![None; dependencies.versions.keys.len()];
        for &read in &self.reads {
            let longest = &mut longest[read.key as usize];
            if longest.is_none_or(|longest| longest.length < read.length) {
                *longest = Some(read);
            }
        }
        let mut demand = vec![0u32; self.twins.count()];
        for read in longest {
            let first = self.choices.len() as ChoiceId;
            if let Some(Read { at, key, length, .. }) = read {
                let list = recorded.elements(at.of(recorded.history).value);
                for (&value, index) in list.iter().zip(0..).skip(list.len() - length as usize) {
                    // An element that no committed append made is a direct anomaly.
                    let group = groups[&(key, value)];
                    demand[group as usize] += 1;
                    self.choices.push(Choice { read: at, element: Some(index), key, value, group, sole: None });
                }
            }
            self.elements.push(first..self.choices.len() as ChoiceId);
        }
        for choice in &mut self.choices {
            if let (&[write], 1) = (&self.twins[choice.group], demand[choice.group as usize]) {
                choice.sole = Some(write);
            }
        }
    }

    /// How many writes have the value of `choice`, or 1 if its source is certain.
    pub fn ambiguity(&self, choice: ChoiceId) -> usize {
        let choice = &self.choices[choice as usize];
        if choice.sole.is_some() { 1 } else { self.twins[choice.group].len() }
    }

    pub fn reads_of(&self, op: OpId) -> Range<usize> {
        self.read_starts[op as usize] as usize..self.read_starts[op as usize + 1] as usize
    }

    pub fn writes_of(&self, version: VersionId) -> Range<WriteId> {
        self.write_starts[version as usize]..self.write_starts[version as usize + 1]
    }

    /// The writes that could be the source of `choice`, given the order that the level keeps.
    pub fn candidates(&self, dependencies: &Dependencies, isolation: Isolation, choice: ChoiceId) -> Vec<WriteId> {
        let (recorded, Choice { read, key, group, .. }) = (dependencies.recorded, self.choices[choice as usize]);
        let mut obliged = None;
        if !recorded.lists {
            obliged = recorded.last_obliged(isolation, &self.ok_writers[key], read.op);
        }
        let mut candidates = match &self.timeline {
            Some(timeline) => {
                let from = span(dependencies, obliged.unwrap_or(NONE)).call;
                timeline.between(group, from, span(dependencies, read.op).deadline)
            }
            None => self.twins[group].to_vec(),
        };
        candidates.retain(|&write| {
            let writer = Some(self.writes[write as usize].at.op).filter(|&op| op != NONE);
            let is_ruled_out = !recorded.lists && (writer == Some(read.op) || !self.fits(recorded, choice, write));
            !is_ruled_out && recorded.could_see(isolation.precedence, read.op, writer, obliged)
        });
        candidates
    }

    /// As a proof names it.
    pub fn source(&self, choice: ChoiceId, write: WriteId) -> Source {
        let (Choice { read, element, .. }, at) = (self.choices[choice as usize], self.writes[write as usize].at);
        Source { read, element, write: (at.op != NONE).then_some(at) }
    }

    pub fn bytes(&self) -> usize {
        let per_item = size_of_val(&*self.writes) + size_of_val(&*self.reads) + size_of_val(&*self.choices);
        // The solver keeps about as much again beside each item.
        2 * per_item + self.twins.bytes() + self.timeline.as_ref().map_or(0, Timeline::bytes) + self.ok_writers.bytes()
    }
}

/// All of time for [`NONE`], and for a transaction whose positions say nothing of time.
fn span(dependencies: &Dependencies, op: OpId) -> Span {
    match dependencies.recorded.history.ops.get(op as usize) {
        Some(op) if dependencies.recorded.is_timed(op) => Span { call: op.call, deadline: op.deadline() },
        _ => Span { call: 0, deadline: Op::NEVER },
    }
}

fn key_numbers(dependencies: &Dependencies) -> HashMap<Value, u32> {
    dependencies.versions.keys.iter().map(|key| key.value).zip(0..).collect()
}
