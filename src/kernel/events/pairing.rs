//! Pairs each completion with its process's open invocation.

use foldhash::HashMap;

use super::{Event, EventType, NEMESIS, irregular, logs};
use crate::kernel::history::{FaultEvent, Header, History, NodeField, Op, OpId, Status, Step};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

/// In place of a process's open operation, if it has none.
pub(super) const IDLE: OpId = OpId::MAX;
/// Process numbers below this index an array.
const DENSE_PROCESSES: i64 = 1 << 20;

/// Adds an event of the nemesis, given its value and the table of values.
pub(crate) type AddFault = fn(&mut Vec<FaultEvent>, FaultEvent, Value, &mut Values);

/// A history under construction. The scanner holds its table of values until the file ends.
#[derive(Default)]
pub(crate) struct Pairing {
    pub(super) history: History,
    pub(super) position: u32,
    /// Whether a histsweep header has been read.
    /// Without one, the nemesis's events are kept as they are.
    add_fault: Option<AddFault>,
    described: bool,
    is_indexed: bool,
    /// The line of the first event, if the file records transactions as completions alone.
    pub(super) first_lone_completion: Option<u32>,
    /// By process, the drains that are open around dequeues of their own.
    pub(super) outer_drains: HashMap<Value, OpId>,
    /// The open operation of each process.
    open_by_number: Vec<OpId>,
    open_by_name: HashMap<Value, OpId>,
}

impl Pairing {
    pub fn adding_faults_with(add_fault: AddFault) -> Pairing {
        Pairing { add_fault: Some(add_fault), ..Pairing::default() }
    }

    pub fn bytes(&self) -> usize {
        self.history.bytes()
    }

    pub fn describe(&mut self, header: Header, line: u32) -> Result<(), Malformed> {
        if self.position > 0 || self.described {
            return Err(Malformed::new(
                line,
                "a histsweep header must come first, and only once; are two files joined here?",
            ));
        }
        (self.history.header, self.described) = (header, true);
        Ok(())
    }

    pub fn finish(mut self, values: Values) -> History {
        if self.history.times.len() < self.position as usize {
            self.history.times = Vec::new();
        }
        if self.history.gaps.completions_add_steps {
            self.history.compact_steps();
        }
        self.history.gaps.times_contradict_positions = !self.is_indexed && !self.history.times.is_sorted();
        History { values, ..self.history }
    }

    /// Adds an event; `steps` are its steps if its value is absent.
    #[inline(always)]
    pub fn add(&mut self, event: &mut Event, steps: &[Step], values: &mut Values) -> Result<(), Malformed> {
        let position = self.position;
        if position >= 1 << 30 {
            return Err(Malformed::new(
                event.line,
                "the file has more than the limit of a billion events; split it by key",
            ));
        }
        self.position += 1;
        self.is_indexed |= event.is_indexed;
        if let Some(time) = event.time
            && self.history.times.len() == position as usize
        {
            self.history.times.push(time);
        }
        let open = match event.process.as_small() {
            _ if let Some(overlap) = event.overlap => {
                self.open_by_name.entry(values.list(&[event.process, overlap])).or_insert(IDLE)
            }
            Some(number @ 0..DENSE_PROCESSES) => {
                if number as usize >= self.open_by_number.len() {
                    self.open_by_number.resize(number as usize + 1, IDLE);
                }
                &mut self.open_by_number[number as usize]
            }
            _ if is_fault(event, &self.open_by_name, values) => {
                let fault = FaultEvent { f: event.f, position, line: event.line };
                match self.add_fault {
                    Some(add_fault) => add_fault(&mut self.history.faults, fault, event.value, values),
                    None => self.history.faults.push(fault),
                }
                return Ok(());
            }
            _ => self.open_by_name.entry(event.process).or_insert(IDLE),
        };
        let history = &mut self.history;
        if event.node != Value::NIL {
            history.nodes.push(NodeField { position, node: event.node });
        }
        if matches!(event.f, Value::DEQUEUE | Value::DRAIN) && !history.header.keys_split {
            irregular::settle_drain(history, open, &mut self.outer_drains, event, values);
        }
        match (event.kind, *open) {
            (EventType::Invoke, IDLE) if let Some(line) = self.first_lone_completion => Err(Malformed::new(
                line,
                "a process completes an operation that it never invoked; is the start of the file missing?",
            )),
            (EventType::Invoke, IDLE) => {
                *open = history.ops.len() as OpId;
                if event.value == Value::ABSENT && !may_hold_steps(event.f) {
                    event.value = as_value(steps, values);
                } else if matches!(event.f, Value::TXN | Value::ABSENT)
                    && values.as_items(event.value).is_some_and(<[_]>::is_empty)
                {
                    event.value = Value::ABSENT;
                }
                let op = Op::invoked(event.process, event.f, event.value, position, event.line);
                let steps = if event.value == Value::ABSENT { steps } else { &[] };
                history.push(
                    Op { key: event.key, is_final: event.is_final, untimed: event.untimed, ..op },
                    steps.iter().copied(),
                );
                Ok(())
            }
            (_, IDLE)
                if event.value == Value::ABSENT && (history.ops.is_empty() || self.first_lone_completion.is_some()) =>
            {
                self.add_lone_completion(event, position, steps);
                Ok(())
            }
            (EventType::Info, IDLE) => Ok(()),
            (EventType::Invoke, id) => Err(mispaired(event, Some(history.op(id)), values)),
            (_, IDLE) => Err(mispaired(event, None, values)),
            (_, id) => {
                *open = IDLE;
                complete(history, id, event, position, steps, values)
                    .ok_or_else(|| mispaired(event, Some(history.op(id)), values))
            }
        }
    }
}

/// `None` if the event does not match the invocation.
#[inline(always)]
fn complete(
    history: &mut History,
    id: OpId,
    event: &Event,
    position: u32,
    steps: &[Step],
    values: &mut Values,
) -> Option<()> {
    let op = &mut history.ops[id as usize];
    let agree = |a: Value, b: Value| a == b || a == Value::ABSENT || b == Value::ABSENT;
    if !agree(op.f, event.f) || !agree(op.key, event.key) {
        return None;
    }
    (op.ret, op.ret_line) = (position, event.line);
    op.is_final |= event.is_final;
    op.key = op.key.present().unwrap_or(event.key);
    op.status = match event.kind {
        EventType::Ok => Status::Ok,
        EventType::Fail => Status::Failed,
        _ => Status::Pending,
    };
    if event.kind != EventType::Ok {
        if event.value != op.input {
            op.input = logs::fuller_argument(op.input, event.value, values);
        }
        return Some(());
    }
    if event.has_same_value {
        op.output = op.input;
        return Some(());
    }
    if op.input != Value::ABSENT {
        op.output = if event.value == Value::ABSENT { as_value(steps, values) } else { event.value };
        return Some(());
    }
    let invoked = &mut history.steps[op.first_step as usize..][..op.step_count as usize];
    let completed = if event.value == Value::ABSENT { steps } else { &[] };
    if !Step::complete(invoked, completed) {
        if event.value != Value::ABSENT && invoked.iter().any(|step| step.kind.is_about_rows()) {
            // A model of the user's own may answer `[[:delete k]]` in its own way, so this was no transaction after all.
            (op.input, op.output, op.step_count) = (as_value(invoked, values), event.value, 0);
            return Some(());
        }
        return irregular::elaborate(history, id, completed);
    }
    invoked.copy_from_slice(completed);
    Some(())
}

/// An `enqueue` of something that looks like a transaction is still an `enqueue`.
pub(crate) fn may_hold_steps(f: Value) -> bool {
    !f.is_known() || matches!(f, Value::TXN | Value::READ | Value::WRITE | Value::R | Value::W | Value::APPEND)
}

#[cold]
fn as_value(steps: &[Step], values: &mut Values) -> Value {
    let as_list = |step: &Step| {
        let kind = values.text(step.kind.name());
        values.list(&[kind, step.key, step.value])
    };
    let lists: Vec<_> = steps.iter().map(as_list).collect();
    values.list(&lists)
}

/// Whether an event is the nemesis's. A process with a name such as `clock-nemesis` counts only if it has invoked
/// nothing: ignoring a client's operations could hide a violation.
#[cold]
fn is_fault(event: &Event, open: &HashMap<Value, OpId>, values: &Values) -> bool {
    let stands_alone = event.kind == EventType::Info && open.get(&event.process).is_none_or(|&id| id == IDLE);
    values.as_text(event.process).is_some_and(|name| name == NEMESIS || (stands_alone && name.contains(NEMESIS)))
}

#[cold]
fn mispaired(event: &Event, open: Option<&Op>, values: &Values) -> Malformed {
    let process = values.brief(event.process);
    let cause = match open {
        None => format!(
            "process {process} completes an operation that it never invoked; record each call before its completion"
        ),
        Some(op) if event.kind == EventType::Invoke => {
            format!(
                "process {process} invokes an operation while that of line {} is still open; give each concurrent client its own process",
                op.call_line
            )
        }
        Some(op) => format!(
            "process {process}'s completion does not match its invocation on line {}; both need the same function and steps",
            op.call_line
        ),
    };
    Malformed::new(event.line, cause)
}
