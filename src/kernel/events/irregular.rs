//! Events that do not pair one to one, as real suites write them.

use foldhash::HashMap;

use super::pairing::{IDLE, Pairing};
use super::{Event, EventType};
use crate::kernel::history::{History, Op, OpId, Status, Step};
use crate::kernel::value::{Value, Values};

/// What a queue's client answers, with `ok` or `fail`, when it finds nothing.
const EXHAUSTED: &str = "exhausted";

/// Makes an ordinary event of one that dequeues or drains. `open` is its process's open operation.
pub(super) fn settle_drain(
    history: &mut History,
    open: &mut OpId,
    outer_drains: &mut HashMap<Value, OpId>,
    event: &mut Event,
    values: &Values,
) {
    let is_draining = *open != IDLE && history.op(*open).f == Value::DRAIN;
    match (event.kind, event.f) {
        (EventType::Invoke, Value::DEQUEUE) if is_draining => {
            outer_drains.insert(event.process, std::mem::replace(open, IDLE));
        }
        (EventType::Invoke, _) => {}
        // The client took one element, and will drain again.
        (_, Value::DEQUEUE) if is_draining => history.ops[*open as usize].f = Value::DEQUEUE,
        (_, Value::DRAIN) if *open == IDLE => *open = outer_drains.remove(&event.process).unwrap_or(IDLE),
        _ => {}
    }
    let is_answer = matches!(event.kind, EventType::Ok | EventType::Fail);
    if is_answer && event.value.as_small().is_none() && values.as_text(event.value) == Some(EXHAUSTED) {
        event.kind = EventType::Ok;
        event.value = Value::NIL;
    }
}

/// Gives a transaction the steps of a completion that reorders or adds to its invocation's. `None` if they disagree.
#[cold]
pub(super) fn elaborate(history: &mut History, id: OpId, completed: &[Step]) -> Option<()> {
    if !Step::elaborate(history.steps_of(history.op(id)), completed) {
        return None;
    }
    history.gaps.completions_add_steps |= !Step::complete_in_any_order(history.steps_of(history.op(id)), completed);
    let op = &mut history.ops[id as usize];
    let invoked = op.first_step as usize..(op.first_step + op.step_count) as usize;
    if invoked.len() == completed.len() {
        history.steps[invoked].copy_from_slice(completed);
    } else {
        op.first_step = history.steps.len() as u32;
        op.step_count = completed.len() as u32;
        history.steps.extend(completed);
    }
    Some(())
}

impl Pairing {
    /// Adds a transaction that has no invocation. Nothing says when it began, so it has no place in real time.
    #[cold]
    pub(super) fn add_lone_completion(&mut self, event: &Event, position: u32, steps: &[Step]) {
        let status = match event.kind {
            EventType::Ok => Status::Ok,
            EventType::Fail => Status::Failed,
            EventType::Invoke | EventType::Info => Status::Pending,
        };
        self.first_lone_completion.get_or_insert(event.line);
        let ret = self.position;
        self.position += 1;
        if let Some(time) = event.time.filter(|_| self.history.times.len() == ret as usize) {
            self.history.times.push(time);
        }
        let invoked = Op::invoked(event.process, event.f, Value::ABSENT, position, event.line);
        let op = Op { key: event.key, ret, ret_line: event.line, status, untimed: true, ..invoked };
        let as_known = |&step: &Step| {
            if step.kind.is_read() && status != Status::Ok { Step { value: Value::NIL, ..step } } else { step }
        };
        self.history.push(op, steps.iter().map(as_known));
    }
}
