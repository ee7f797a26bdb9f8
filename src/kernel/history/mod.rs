//! A history in memory: operations in flat arrays, whatever format they were read from.

mod conventions;
mod gaps;
mod groups;
mod level;
mod partition;
mod step;
mod summary;

use crate::kernel::value::{Value, Values};

pub use conventions::{Conventions, Dialect};
pub use gaps::{CutPart, Gaps};
pub(crate) use groups::Groups;
pub use level::{Level, Pending};
pub(crate) use partition::Recorded;
pub use step::{Step, StepKind};
pub use summary::Summary;

/// An index into [`History::ops`].
pub type OpId = u32;

/// The most entries that a table of unknown size gets room for at once. Growing to that is a tenth of a small check.
pub(crate) const RESERVED_AHEAD: usize = 128;

/// How an operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    /// It happened.
    Ok,
    /// It did not happen.
    Failed,
    /// It may take effect at any moment after its call, or never.
    Pending,
}

/// One operation or transaction, from its call to its return.
///
/// `call` and `ret` are positions in the order of events: no two events share one, and A precedes
/// B in real time exactly when A is [`Status::Ok`] and `A.ret < B.call`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op {
    /// The client or session.
    pub process: Value,
    /// The function's name, or [`Value::ABSENT`].
    pub f: Value,
    /// The object that it acts on, or [`Value::ABSENT`].
    pub key: Value,
    /// The call's value. [`Value::ABSENT`] for a transaction.
    pub input: Value,
    /// The return's value. [`Value::ABSENT`] for a transaction, and unless the status is ok.
    pub output: Value,
    /// The position of the call.
    pub call: u32,
    /// The position of the completion, of whichever type, or [`Op::NEVER`].
    pub ret: u32,
    /// The call's line in the source file, from 1.
    pub call_line: u32,
    /// The completion's line in the source file, or 0.
    pub ret_line: u32,
    /// Where its steps start in [`History::steps`].
    pub first_step: u32,
    /// How many steps it has.
    pub step_count: u32,
    /// How it ended.
    pub status: Status,
    /// Marked `final?` by the test.
    pub is_final: bool,
    /// The source gave no interval, so its positions say nothing about real time.
    pub untimed: bool,
}

impl Op {
    /// The `ret` of an operation with no completion.
    pub const NEVER: u32 = u32::MAX;

    /// An operation that was called at position `call` and has not returned.
    pub fn invoked(process: Value, f: Value, input: Value, call: u32, line: u32) -> Op {
        Op {
            process,
            f,
            key: Value::ABSENT,
            input,
            output: Value::ABSENT,
            call,
            ret: Op::NEVER,
            call_line: line,
            ret_line: 0,
            first_step: 0,
            step_count: 0,
            status: Status::Pending,
            is_final: false,
            untimed: false,
        }
    }

    /// Whether it is known to have happened.
    #[inline]
    pub fn is_ok(&self) -> bool {
        self.status == Status::Ok
    }

    /// The position by which it has taken effect: [`Op::NEVER`] unless it is ok.
    #[inline]
    pub fn deadline(&self) -> u32 {
        if self.is_ok() { self.ret } else { Op::NEVER }
    }

    /// The line to cite: the completion's if it is ok, since that holds the result, else the call's.
    pub fn line(&self) -> u32 {
        if self.is_ok() { self.ret_line } else { self.call_line }
    }

    /// The same operation as if its completion had said that the outcome is unknown.
    pub fn without_result(self) -> Op {
        Op { status: Status::Pending, output: Value::ABSENT, ..self }
    }

    /// The same operation with its completion forgotten.
    pub fn reopened(self) -> Op {
        Op { status: Status::Pending, output: Value::ABSENT, ret: Op::NEVER, ret_line: 0, ..self }
    }
}

/// An event of the fault injector. Only its name is kept: its value can hold host names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultEvent {
    /// Its `f`, such as `start-partition`.
    pub f: Value,
    /// Its position in the order of events.
    pub position: u32,
    /// Its line in the source file.
    pub line: u32,
}

/// The `node` field of a client's event. It can be a host's name, so it is written only where that is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeField {
    /// The event's position.
    pub position: u32,
    /// The server that the client spoke to.
    pub node: Value,
}

/// What a file says about how to check it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// The model's name.
    pub model: Option<String>,
    /// The level.
    pub level: Option<Level>,
    /// The initial state: of each key, or for several keys a map from key to state.
    pub initial: Option<Value>,
    /// What pending operations mean.
    pub pending: Option<Pending>,
    /// Whose conventions the operations follow.
    pub dialect: Dialect,
    /// Keys stand in [`Op::key`] already, so a value that is a pair is only a pair.
    pub keys_split: bool,
    /// Asserted version orders: a map from key to the list of its versions, the initial one first.
    pub version_orders: Option<Value>,
    /// The text of the model, if that is a script.
    pub script: Option<String>,
    /// It was recorded as a table. No test suite stands behind it to claim a weak level, and it may name no clients.
    pub from_table: bool,
    /// If the file's times had decimals, [`History::times`] are billionths of their unit since this whole time.
    pub time_origin: Option<i64>,
}

impl Header {
    /// The script, unless another model has taken its place.
    pub fn own_script(&self) -> Option<&str> {
        self.script.as_deref().filter(|_| self.model.as_deref().is_some_and(is_script))
    }
}

/// Whether a model of this name is a script. No built-in one has such a name, so a script cannot pass for one.
pub fn is_script(model: &str) -> bool {
    model.ends_with(".star")
}

/// The operations of one run.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// The table that every [`Value`] here belongs to.
    pub values: Values,
    /// Client operations, in the order of their calls.
    pub ops: Vec<Op>,
    /// The steps of all transactions.
    pub steps: Vec<Step>,
    /// The source line of each of `steps`, if the source has a row for each statement. Otherwise empty.
    pub step_lines: Vec<u32>,
    /// The fault injector's events, in order.
    pub faults: Vec<FaultEvent>,
    /// Each event's recorded time by position, for display only. Empty unless every event has one.
    pub times: Vec<i64>,
    /// The events that name their node, in order, for display only.
    pub nodes: Vec<NodeField>,
    /// What the file says about itself.
    pub header: Header,
    /// What the recording leaves in doubt.
    pub gaps: Gaps,
}

impl History {
    /// The operation numbered `id`.
    #[inline]
    pub fn op(&self, id: OpId) -> &Op {
        &self.ops[id as usize]
    }

    /// Every operation with its number.
    pub fn numbered(&self) -> impl DoubleEndedIterator<Item = (OpId, &Op)> + Clone {
        self.ops.iter().enumerate().map(|(id, op)| (id as OpId, op))
    }

    /// A transaction's steps, in program order.
    #[inline]
    pub fn steps_of(&self, op: &Op) -> &[Step] {
        &self.steps[op.first_step as usize..][..op.step_count as usize]
    }

    /// The line of a transaction's step, if it has one of its own.
    pub fn step_line(&self, op: &Op, step: u32) -> Option<u32> {
        self.step_lines.get((op.first_step + step) as usize).copied()
    }

    /// Whether some step is an insert, a delete, a predicate read or the like.
    pub fn has_row_steps(&self) -> bool {
        self.steps.iter().any(|step| step.kind.is_about_rows())
    }

    /// Appends an operation with the given steps. Its call must come after all earlier calls.
    #[inline]
    pub fn push(&mut self, mut op: Op, steps: impl IntoIterator<Item = Step>) {
        op.first_step = self.steps.len() as u32;
        self.steps.extend(steps);
        op.step_count = self.steps.len() as u32 - op.first_step;
        self.ops.push(op);
    }

    /// Puts the steps in the order of their operations, and drops any that belong to none.
    pub(crate) fn compact_steps(&mut self) {
        let scattered = std::mem::take(&mut self.steps);
        let scattered_lines = std::mem::take(&mut self.step_lines);
        for op in &mut self.ops {
            let own = op.first_step as usize..(op.first_step + op.step_count) as usize;
            op.first_step = self.steps.len() as u32;
            self.step_lines.extend(scattered_lines.get(own.clone()).unwrap_or_default());
            self.steps.extend_from_slice(&scattered[own]);
        }
    }

    /// A history of the given operations of this one, which may be altered copies, in call order.
    ///
    /// It keeps the header, positions and lines, leaves out faults, times and nodes, and has a table of its own.
    pub fn select(&self, ops: impl IntoIterator<Item = Op>) -> History {
        let mut part = History { header: self.header.clone(), ..History::default() };
        let mut values = std::mem::take(&mut part.values);
        let mut import = |value| values.import(&self.values, value);
        part.header.initial = self.header.initial.map(&mut import);
        part.header.version_orders = self.header.version_orders.map(&mut import);
        for op in ops {
            let [process, f, key, input, output] = [op.process, op.f, op.key, op.input, op.output].map(&mut import);
            let steps = self.steps_of(&op).iter().map(|step| Step {
                key: import(step.key),
                value: import(step.value),
                ..*step
            });
            part.push(Op { process, f, key, input, output, ..op }, steps);
            part.step_lines.extend((0..op.step_count).map_while(|step| self.step_line(&op, step)));
        }
        part.values = values;
        part
    }

    /// The node that the operation's call names, or else its completion.
    pub fn node_of(&self, op: &Op) -> Option<Value> {
        let at = |position| self.nodes.binary_search_by_key(&position, |field| field.position).ok();
        at(op.call).or_else(|| at(op.ret)).map(|index| self.nodes[index].node)
    }

    /// Roughly the memory that the history holds.
    pub fn bytes(&self) -> usize {
        let for_display = size_of_val(&*self.times) + size_of_val(&*self.nodes) + size_of_val(&*self.step_lines);
        size_of_val(&*self.ops) + size_of_val(&*self.steps) + for_display + self.values.bytes()
    }
}
