//! Puts the operations of a table in the order of their times.

use super::statements::Grouped;
use super::time::Interval;
use crate::check::faults;
use crate::check::format::tuples::as_steps;
use crate::kernel::events::NEMESIS;
use crate::kernel::history::{CutPart, FaultEvent, History, NodeField, Op, Step};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

const OTHER_STEPS: &str = "the output does not have the steps of the input";

/// The rows of a table as operations, in the file's order. They have no positions yet.
#[derive(Debug, Default)]
pub(super) struct Table {
    pub values: Values,
    pub ops: Vec<Op>,
    pub steps: Vec<Step>,
    /// For each operation.
    pub intervals: Vec<Interval>,
    /// For each operation up to the last that has any.
    pub extras: Vec<Extra>,
    /// False if the intervals are only numbers of rows.
    pub has_times: bool,
    /// See [`Header::time_origin`](crate::kernel::history::Header::time_origin).
    pub time_origin: Option<i64>,
    /// The last line, if it has no line end, and what its last cell holds.
    pub unended: Option<(u32, CutPart)>,
}

/// The cells of a row that an [`Op`] has no place for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Extra {
    pub node: Option<Value>,
    pub txn: Option<Value>,
}

impl Table {
    /// Adds an operation, and returns its number.
    #[inline]
    pub fn push(&mut self, op: Op, extra: Extra) -> usize {
        let id = self.ops.len();
        self.ops.push(op);
        if extra != Extra::default() {
            self.extras.resize(id, Extra::default());
            self.extras.push(extra);
        }
        id
    }

    pub fn extra(&self, id: usize) -> Extra {
        self.extras.get(id).copied().unwrap_or_default()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.ops) + size_of_val(&*self.steps) + size_of_val(&*self.extras) + self.values.bytes()
    }

    /// Makes a transaction of the operation `id`. If `completed` is empty, its output is looked at for them.
    #[inline]
    pub fn give_steps(&mut self, id: usize, invoked: &[Step], completed: &[Step]) -> Result<(), String> {
        let op = &mut self.ops[id];
        let in_output = if completed.is_empty() { as_steps(op.output, &self.values) } else { None };
        let steps = if op.is_ok() { in_output.as_deref().unwrap_or(completed) } else { invoked };
        if !Step::complete_in_any_order(invoked, steps) {
            return Err(OTHER_STEPS.into());
        }
        op.input = Value::ABSENT;
        op.output = Value::ABSENT;
        op.first_step = self.steps.len() as u32;
        op.step_count = steps.len() as u32;
        self.steps.extend_from_slice(steps);
        Ok(())
    }

    /// Makes a transaction of each operation whose input is a list of steps.
    pub fn find_transactions(&mut self) -> Result<(), Malformed> {
        for id in 0..self.ops.len() {
            let Op { f, input, ret_line, .. } = self.ops[id];
            if input.as_small().is_some() || !matches!(f, Value::TXN | Value::READ | Value::WRITE) {
                continue;
            }
            let invoked = match (f, self.values.as_items(input)) {
                (Value::TXN, Some([])) => Vec::new(),
                (_, Some(_)) if let Some(steps) = as_steps(input, &self.values) => steps,
                _ => continue,
            };
            self.give_steps(id, &invoked, &[]).map_err(|cause| Malformed::new(ret_line, cause))?;
        }
        Ok(())
    }

    /// The history of all the rows.
    pub fn into_history(mut self) -> Result<History, Malformed> {
        self.sort_by_call();
        let Grouped { step_lines, unknown_write } = self.group_statements()?;
        let Table { values, ops, steps, intervals, extras, has_times, time_origin, unended } = self;
        let mut history = History { values, ops, steps, step_lines, ..History::default() };
        history.gaps.unknown_write = unknown_write;
        history.gaps.pending_reads_are_recorded = !history.step_lines.is_empty();
        let times = history.place(&intervals);
        for (op, extra) in history.ops.iter().zip(extras) {
            history.nodes.extend(extra.node.map(|node| NodeField { position: op.call, node }));
        }
        take_faults(&mut history);
        let transactions = history.ops.iter().filter(|op| op.step_count > 0);
        if !history.steps.is_empty() && !transactions.is_sorted_by_key(|op| op.first_step) {
            history.compact_steps();
        }
        if has_times {
            history.times = times;
            history.header.time_origin = time_origin;
        }
        if let Some((line, part)) = unended {
            history.gaps.unended_line = Some(line);
            history.gaps.cut_part = part;
        }
        history.header.keys_split = true;
        history.header.from_table = true;
        Ok(history)
    }

    /// Operations that were called at one time keep the order of their rows. But a statement that took no time comes
    /// before one that did, since a transaction makes one call after another.
    fn sort_by_call(&mut self) {
        let rank = |id: usize| {
            let (call, ret) = self.intervals[id];
            (call, self.extra(id).txn.is_some() && ret != Some(call))
        };
        if (0..self.ops.len()).is_sorted_by_key(rank) {
            return;
        }
        let mut order: Vec<((i64, bool), usize)> = (0..self.ops.len()).map(rank).zip(0..).collect();
        order.sort_by_key(|&(rank, _)| rank);
        self.ops = order.iter().map(|&(_, id)| self.ops[id]).collect();
        self.intervals = order.iter().map(|&(_, id)| self.intervals[id]).collect();
        if !self.extras.is_empty() {
            self.extras = order.iter().map(|&(_, id)| self.extra(id)).collect();
        }
    }
}

/// Turns the rows of the client `nemesis` into faults. Each is an event at its call and one at its return, as Jepsen
/// logs an action when it begins and when it is done.
fn take_faults(history: &mut History) {
    let mut values = std::mem::take(&mut history.values);
    let is_fault = |op: &mut Op| op.process.as_small().is_none() && values.as_text(op.process) == Some(NEMESIS);
    let mut events = Vec::new();
    for op in history.ops.extract_if(.., is_fault) {
        events.push((FaultEvent { f: op.f, position: op.call, line: op.call_line }, op.input));
        if op.ret != Op::NEVER {
            events.push((FaultEvent { f: op.f, position: op.ret, line: op.ret_line }, op.output));
        }
    }
    events.sort_by_key(|(event, _)| event.position);
    for (event, value) in events {
        faults::add_event(&mut history.faults, event, value, &mut values);
    }
    history.values = values;
}
