//! Makes a history of rows, wherever they came from.

use foldhash::HashMap;

use super::columns::{COLUMNS, Column};
use super::time::{self, Clock, Time};
use super::{ReadError, porcupine};
use crate::check::analysis::keys::as_steps;
use crate::kernel::budget::{Budget, Meter};
use crate::kernel::history::{History, NodeField, Op, Status, Step};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

/// Rows between two looks at the budget.
const BUDGET_INTERVAL: usize = 4096;

/// The cells of one row.
pub(super) struct Row<'a> {
    pub line: u32,
    /// [`Value::ABSENT`] where the row has no such column.
    cells: [Value; COLUMNS],
    call: Option<&'a [u8]>,
    ret: &'a [u8],
    time: Option<&'a [u8]>,
}

impl<'a> Row<'a> {
    pub fn new(line: u32) -> Self {
        Row { line, cells: [Value::ABSENT; COLUMNS], call: None, ret: b"", time: None }
    }

    pub fn set(&mut self, column: Column, value: Value) {
        self.cells[column as usize] = value;
    }

    pub fn set_time(&mut self, column: Column, text: &'a [u8]) {
        match column {
            Column::Call => self.call = Some(text),
            Column::Return => self.ret = text,
            _ => self.time = Some(text),
        }
    }

    /// The cell, unless it is missing or empty.
    fn get(&self, column: Column) -> Option<Value> {
        Some(self.cells[column as usize]).filter(|value| !value.is_nil())
    }

    /// The cell of `input` or `output`, or that of `value` if there is no such column.
    fn own_or_value(&self, column: Column) -> Value {
        let cell = self.cells[column as usize].present().or(self.get(Column::Value));
        cell.unwrap_or(Value::NIL)
    }
}

/// What a row says of how an operation ended.
#[derive(Clone, Copy)]
struct Ending {
    time: Option<Time>,
    status: Status,
    output: Value,
    line: u32,
}

/// A history under construction.
pub(super) struct Rows<'a> {
    history: History,
    verbatim: bool,
    meter: Meter<'a>,
    /// For each operation, the times of its call and its return.
    intervals: Vec<(Time, Option<Time>)>,
    /// For each operation up to the last that names its node.
    nodes: Vec<Option<Value>>,
    /// The clock of the first time, and its line.
    clock: Option<(Clock, u32)>,
    /// In a table of events: the operation of each id, and the returns, which may come before their calls.
    calls: HashMap<Value, usize>,
    returns: Vec<(Value, Ending)>,
    count: usize,
}

impl<'a> Rows<'a> {
    pub fn new(verbatim: bool, budget: &'a Budget) -> Self {
        Rows {
            history: History::default(),
            verbatim,
            meter: budget.meter(),
            intervals: Vec::new(),
            nodes: Vec::new(),
            clock: None,
            calls: HashMap::default(),
            returns: Vec::new(),
            count: 0,
        }
    }

    pub fn values(&mut self) -> &mut Values {
        &mut self.history.values
    }

    pub fn add(&mut self, row: &Row) -> Result<(), ReadError> {
        self.count += 1;
        if self.count.is_multiple_of(BUDGET_INTERVAL) {
            self.meter.check_time()?;
            self.meter.hold(self.history.bytes() + size_of_val(&*self.intervals) + size_of_val(&*self.returns))?;
        }
        let is_event = row.call.is_none() && row.cells[Column::Kind as usize] != Value::ABSENT;
        let added = if is_event { self.add_event(row) } else { self.add_operation(row) };
        added.map_err(|cause| Malformed::new(row.line, cause).into())
    }

    fn add_operation(&mut self, row: &Row) -> Result<(), String> {
        let call = self.time("call", row.call.unwrap_or_default(), row.line)?.ok_or("the call has no time")?;
        let ret = self.time("return", row.ret, row.line)?;
        let id = self.begin(row, call)?;
        let op = &mut self.history.ops[id];
        if row.cells[Column::Input as usize] == Value::ABSENT && takes_nothing(op.f) {
            op.input = Value::NIL;
        }
        let ending = self.ending(row, ret)?;
        self.end(id, ending)
    }

    fn add_event(&mut self, row: &Row) -> Result<(), String> {
        let id = row.get(Column::Id).ok_or("the event has no id to pair it by")?;
        let time = match row.time {
            Some(text) => self.time("time", text, row.line)?.ok_or("the event has no time")?,
            None => self.on_clock(Time::at(self.count as i64), Clock::RowOrder, row.line)?,
        };
        // Go writes the kind of a `porcupine.Event` as false for a call and true for a return.
        let kind = self.history.values.label(row.cells[Column::Kind as usize]).to_ascii_lowercase();
        match kind.as_str() {
            "call" | "false" => {
                let op = self.begin(row, time)?;
                if let Some(earlier) = self.calls.insert(id, op) {
                    return Err(format!("the call on line {} has this id too", self.history.ops[earlier].call_line));
                }
            }
            "return" | "true" => {
                let ending = self.ending(row, Some(time))?;
                self.returns.push((id, ending));
            }
            _ => return Err(format!("the kind {kind:?} is neither call nor return")),
        }
        Ok(())
    }

    fn time(&mut self, column: &str, text: &[u8], line: u32) -> Result<Option<Time>, String> {
        let describe = |fault| format!("the {column} {:.60} {fault}", String::from_utf8_lossy(text.trim_ascii()));
        let parsed = time::parse(text).map_err(describe)?;
        parsed.map(|(time, clock)| self.on_clock(time, clock, line)).transpose()
    }

    fn on_clock(&mut self, time: Time, clock: Clock, line: u32) -> Result<Time, String> {
        let (first, first_line) = *self.clock.get_or_insert((clock, line));
        if clock != first {
            return Err(format!(
                "a time is {}, and one on line {first_line} is {}",
                clock.describe(),
                first.describe()
            ));
        }
        Ok(time)
    }

    fn begin(&mut self, row: &Row, call: Time) -> Result<usize, String> {
        let input = row.own_or_value(Column::Input);
        let f = match row.get(Column::F) {
            Some(f) if self.verbatim => f,
            Some(f) => usual_spelling(f, &self.history.values),
            None if row.cells[Column::F as usize] == Value::ABSENT => Value::ABSENT,
            None => return Err("the operation has no function".into()),
        };
        self.history.ops.push(Op {
            key: row.get(Column::Key).unwrap_or(Value::ABSENT),
            is_final: row.get(Column::Final) == Some(Value::TRUE),
            untimed: row.get(Column::Untimed) == Some(Value::TRUE),
            ..Op::invoked(row.get(Column::Client).unwrap_or(Value::NIL), f, input, 0, row.line)
        });
        if let Some(node) = row.get(Column::Node) {
            self.nodes.resize(self.intervals.len(), None);
            self.nodes.push(Some(node));
        }
        self.intervals.push((call, None));
        Ok(self.intervals.len() - 1)
    }

    fn ending(&self, row: &Row, time: Option<Time>) -> Result<Ending, String> {
        let status = match row.get(Column::Status) {
            None | Some(Value::OK) => Status::Ok,
            Some(other) => match self.history.values.label(other).to_ascii_lowercase().as_str() {
                "ok" => Status::Ok,
                "fail" => Status::Failed,
                "unknown" | "info" | "timeout" => Status::Pending,
                _ => {
                    let status = self.history.values.brief(other);
                    return Err(format!("the status {status} is not ok, fail, unknown, info or timeout"));
                }
            },
        };
        let time = time.filter(|&time| time != Time::NEVER);
        Ok(Ending { time, status, output: row.own_or_value(Column::Output), line: row.line })
    }

    fn end(&mut self, id: usize, ending: Ending) -> Result<(), String> {
        let (op, (call, ret)) = (&mut self.history.ops[id], &mut self.intervals[id]);
        *ret = match (ending.status, ending.time) {
            (Status::Ok, Some(time)) if time < *call => {
                return Err("the operation returns before its call; record both on one monotonic clock".into());
            }
            (Status::Ok | Status::Pending, None) => return Ok(()),
            // The return of an operation that did not succeed orders nothing, and harnesses leave it at 0.
            (Status::Pending, Some(time)) if time < *call => return Ok(()),
            (_, time) => time.max(Some(*call)),
        };
        (op.status, op.ret_line) = (ending.status, ending.line);
        if op.is_ok() {
            op.output = ending.output;
        }
        Ok(())
    }

    /// `names` are those of the file's columns.
    pub fn finish(mut self, names: &[String]) -> Result<History, ReadError> {
        for (id, ending) in std::mem::take(&mut self.returns) {
            let unpaired = || "no call has this id, or another return has answered it".to_owned();
            let ended = self.calls.remove(&id).ok_or_else(unpaired).and_then(|op| self.end(op, ending));
            ended.map_err(|cause| Malformed::new(ending.line, cause))?;
        }
        porcupine::unpack(&mut self.history, self.verbatim, names)?;
        let intervals = self.whole_intervals()?;
        let mut history = self.history;
        let times = history.place(&intervals);
        if !self.verbatim {
            find_transactions(&mut history)?;
        }
        // Placing sorted the operations by call, and kept the order of those that tie.
        let mut nodes: Vec<_> = intervals.iter().map(|&(call, _)| call).zip(self.nodes).collect();
        nodes.sort_by_key(|&(call, _)| call);
        for (op, (_, node)) in history.ops.iter().zip(nodes) {
            history.nodes.extend(node.map(|node| NodeField { position: op.call, node }));
        }
        if self.clock.is_some_and(|(clock, _)| clock != Clock::RowOrder) {
            history.times = times;
        }
        (history.header.keys_split, history.header.from_table) = (true, true);
        Ok(history)
    }

    /// The intervals as integers. Times with decimals are nearly always seconds, and become nanoseconds.
    fn whole_intervals(&self) -> Result<Vec<(i64, Option<i64>)>, Malformed> {
        let is_whole = |time: Time| time.billionths == 0;
        if self.intervals.iter().all(|&(call, ret)| is_whole(call) && ret.is_none_or(is_whole)) {
            return Ok(self.intervals.iter().map(|(call, ret)| (call.whole, ret.map(|ret| ret.whole))).collect());
        }
        let origin = self.intervals.iter().map(|(call, _)| call.whole).min().unwrap_or_default();
        let mut intervals = Vec::with_capacity(self.intervals.len());
        for (&(call, ret), op) in self.intervals.iter().zip(&self.history.ops) {
            let too_far = || Malformed::new(op.call_line, "times with decimals lie too far apart; give integers");
            let scale = |time: Time| time.billionths_since(origin).ok_or_else(too_far);
            intervals.push((scale(call)?, ret.map(scale).transpose()?));
        }
        Ok(intervals)
    }
}

/// Whether the function has no argument, so that a lone value is its result.
pub(super) fn takes_nothing(f: Value) -> bool {
    use Value as V;
    matches!(f, V::READ | V::R | V::GET | V::DEQUEUE | V::DRAIN | V::POP | V::POLL | V::PEEK | V::GENERATE)
}

/// `put` for Go's `Put`: the built-in models name their functions in lower case.
pub(super) fn usual_spelling(f: Value, values: &Values) -> Value {
    if f.is_known() {
        return f;
    }
    values.as_text(f).and_then(|name| Value::known(name.to_ascii_lowercase().as_bytes())).unwrap_or(f)
}

/// Makes steps of each input that is a list of them.
fn find_transactions(history: &mut History) -> Result<(), Malformed> {
    let History { ops, values, steps, .. } = history;
    for op in ops.iter_mut().filter(|op| matches!(op.f, Value::TXN | Value::READ | Value::WRITE)) {
        let is_empty = op.f == Value::TXN && values.as_items(op.input).is_some_and(<[_]>::is_empty);
        let Some(mut own) = as_steps(op.input, values).or(is_empty.then(Vec::new)) else { continue };
        if op.is_ok() {
            let completed = as_steps(op.output, values).unwrap_or_default();
            if !Step::complete_in_any_order(&own, &completed) {
                return Err(Malformed::new(op.ret_line, "the output does not have the steps of the input"));
            }
            own = completed;
        }
        (op.input, op.output) = (Value::ABSENT, Value::ABSENT);
        (op.first_step, op.step_count) = (steps.len() as u32, own.len() as u32);
        steps.extend(own);
    }
    Ok(())
}
