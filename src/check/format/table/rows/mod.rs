//! Makes an operation of each row, wherever the rows come from.

mod cells;

use foldhash::HashMap;

use super::columns::{COLUMNS, Column};
use super::header::{Header, Use};
use super::parts::Division;
use super::spellings::Spellings;
use super::status::Statuses;
use super::time::{Clock, Time, Times};
use super::timeline::{Extra, Table};
use super::unread::Watch;
use super::words::{self, takes_nothing, usual_spelling};
use super::{Contents, TableError, TableOptions, porcupine, statements, strings};
use crate::kernel::budget::{Budget, Meter};
use crate::kernel::history::{CutPart, Op, Status, Step};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

/// Rows between two looks at the budget.
const BUDGET_INTERVAL: usize = 4096;

/// Positions and lines have 32 bits, and a row is two events.
const MOST_ROWS: usize = 1 << 29;

/// A table that is being read. For each row, call [`Rows::begin_row`], set its cells, and call [`Rows::end_row`].
pub struct Rows<'a> {
    header: Header<'a>,
    verbatim: bool,
    /// Whether the header named every column before the first row, as that of JSON does not.
    has_whole_header: bool,
    meter: Meter<'a>,
    row: Row,
    count: usize,
    table: Table,
    times: Times,
    statuses: Statuses,
    spellings: Spellings,
    /// Whether an argument or result came from a typed column of strings.
    has_strings: bool,
    watch: Watch,
    division: Division,
    /// In a table of events, the operation of each call.
    calls: HashMap<EventId, usize>,
    /// The returns wait until the end, since they may stand before their calls.
    returns: Vec<(EventId, Ending)>,
}

/// The cells of the row that is being read.
struct Row {
    line: u32,
    /// [`Value::ABSENT`] where the row has no such cell.
    cells: [Value; COLUMNS],
    /// Its `call`, or the `time` of an event.
    start: Option<Time>,
    end: Option<Time>,
    /// The input and the output, if they are a transaction's. Most of a large table is these, so they are not interned.
    invoked_steps: Vec<Step>,
    completed_steps: Vec<Step>,
}

impl Row {
    /// The cell, unless it is missing or empty.
    #[inline]
    fn get(&self, column: Column) -> Option<Value> {
        Some(self.cells[column as usize]).filter(|value| !value.is_nil())
    }

    fn has(&self, column: Column) -> bool {
        self.cells[column as usize] != Value::ABSENT
    }

    /// The cell of `input` or `output`, or that of `value` if there is no such column.
    #[inline]
    fn own_or_value(&self, column: Column) -> Value {
        self.cells[column as usize].present().or(self.get(Column::Value)).unwrap_or(Value::NIL)
    }
}

/// What pairs a call with its return.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct EventId {
    history: usize,
    id: Value,
}

/// What a row says of how an operation ended.
#[derive(Clone, Copy)]
struct Ending {
    time: Option<Time>,
    /// `None` if the row states none.
    status: Option<Status>,
    output: Value,
    line: u32,
}

impl<'a> Rows<'a> {
    /// Begins a table whose header, on `line`, has `names`.
    pub fn with_header(
        names: &[String],
        line: u32,
        options: TableOptions<'a>,
        budget: &'a Budget,
    ) -> Result<Self, TableError> {
        let rows = Rows::with_first_names(names, line, options, budget)?;
        rows.header.require_columns()?;
        Ok(Rows { has_whole_header: true, ..rows })
    }

    /// Begins a table whose first row has `names`, and whose later rows may have others.
    pub(crate) fn with_first_names(
        names: &[String],
        line: u32,
        options: TableOptions<'a>,
        budget: &'a Budget,
    ) -> Result<Self, Malformed> {
        Ok(Rows {
            header: Header::new(names, line, options.columns)?,
            verbatim: options.verbatim,
            has_whole_header: false,
            meter: budget.meter(),
            row: Row {
                line,
                cells: [Value::ABSENT; COLUMNS],
                start: None,
                end: None,
                invoked_steps: Vec::new(),
                completed_steps: Vec::new(),
            },
            count: 0,
            table: Table::default(),
            times: Times::default(),
            statuses: Statuses::default(),
            spellings: Spellings::default(),
            has_strings: false,
            watch: Watch::default(),
            division: Division::default(),
            calls: HashMap::default(),
            returns: Vec::new(),
        })
    }

    /// The positions of the columns whose cells are wanted, each with its use, in the order in which to set them.
    pub fn uses(&self) -> Vec<(usize, Use)> {
        let mut uses: Vec<_> = self.header.uses.iter().copied().enumerate().filter(|it| it.1 != Use::Skip).collect();
        uses.sort_by_key(|&(_, used)| if let Use::Read(column) = used { Some(column) } else { None });
        uses
    }

    /// The use of the column `name`, which is added if no earlier row had it.
    pub(crate) fn use_of(&mut self, name: &str) -> Result<Use, Malformed> {
        match self.header.names.iter().position(|known| known.eq_ignore_ascii_case(name)) {
            Some(position) => Ok(self.header.uses[position]),
            None => self.header.add(name),
        }
    }

    /// Fails unless the rows so far have had every column that a table needs.
    pub(crate) fn require_columns(&self) -> Result<(), TableError> {
        self.header.require_columns()
    }

    /// The table that the values of cells belong to.
    pub fn values(&mut self) -> &mut Values {
        &mut self.table.values
    }

    /// Begins the row on `line`, with every cell missing.
    #[inline]
    pub fn begin_row(&mut self, line: u32) {
        let row = &mut self.row;
        row.line = line;
        row.cells = [Value::ABSENT; COLUMNS];
        row.start = None;
        row.end = None;
        row.invoked_steps.clear();
        row.completed_steps.clear();
    }

    /// Says that spaces around cells are only layout.
    pub(super) fn note_padding(&mut self) {
        self.spellings.is_padded = true;
    }

    /// Ends the row.
    #[inline]
    pub fn end_row(&mut self) -> Result<(), TableError> {
        self.count += 1;
        if self.count.is_multiple_of(BUDGET_INTERVAL) {
            self.check_limits()?;
        }
        let line = self.row.line;
        let history = self.division.number_of(self.row.get(Column::History), line);
        self.watch.end_row(line, history, &self.header.watched);
        if self.header.is_of_events {
            return self.add_event(history).map_err(|cause| Malformed::new(line, cause).into());
        }
        self.refuse_unread_value()?;
        self.add_operation(history).map_err(|cause| Malformed::new(line, cause).into())
    }

    fn check_limits(&mut self) -> Result<(), TableError> {
        if self.count >= MOST_ROWS {
            return Err(Malformed::new(self.row.line, "the table has more than the limit of 500 million rows").into());
        }
        self.meter.check_time()?;
        Ok(self.meter.hold(self.table.bytes() + self.times.bytes() + size_of_val(&*self.returns))?)
    }

    /// Beside an output column, `value` is only an input. In `f,value,result` with the row `read,5,ok` it would be lost.
    #[inline]
    fn refuse_unread_value(&mut self) -> Result<(), TableError> {
        let row = &self.row;
        let Some(value) = row.get(Column::Value).filter(|_| row.has(Column::Output)) else { return Ok(()) };
        let f = usual_spelling(row.cells[Column::F as usize], &mut self.table.values);
        let is_filler = self.spellings.may_be_empty(value) || porcupine::is_zero(value, &self.table.values);
        if is_filler || value == row.cells[Column::Output as usize] || !(takes_nothing(f) || row.has(Column::Input)) {
            return Ok(());
        }
        let (columns, [value, output]) =
            (self.header.columns, [Column::Value, Column::Output].map(|column| self.header.name_of(column)));
        let cause = format!("the row has both {value:?} and {output:?}, and only one can be its result");
        let remedies = vec![
            columns.advise_reading(Column::Status, output).when(format!("if {output:?} is the status")),
            columns.advise_reading(Column::Input, value).when(format!("if {value:?} is only an argument")),
        ];
        Err(TableError::Unclear(Malformed::new(row.line, cause), remedies))
    }

    #[inline]
    fn add_operation(&mut self, history: usize) -> Result<(), String> {
        let call = self.row.start.ok_or("the call has no time")?;
        let id = self.begin(call, history)?;
        let ending = self.ending(self.row.end)?;
        self.end(id, ending)?;
        let (op, row) = (&mut self.table.ops[id], &self.row);
        if !row.invoked_steps.is_empty() {
            return self.table.give_steps(id, &row.invoked_steps, &row.completed_steps);
        }
        if !row.has(Column::Input) && takes_nothing(op.f) {
            op.input = Value::NIL;
        }
        Ok(())
    }

    fn add_event(&mut self, history: usize) -> Result<(), String> {
        let id = EventId { history, id: self.row.get(Column::Id).ok_or("the event has no id to pair it by")? };
        let time = match self.row.start {
            Some(time) => time,
            None if self.header.present.has(Column::Time) => return Err("the event has no time".into()),
            None => {
                self.times.require_clock(Clock::RowOrder, self.row.line).map_err(|malformed| malformed.cause)?;
                Time::at(self.count as i64)
            }
        };
        // Go writes the kind of a `porcupine.Event` as false for a call and true for a return.
        let kind = self.table.values.label(self.row.cells[Column::Kind as usize]).to_ascii_lowercase();
        match kind.as_str() {
            "call" | "false" => {
                let op = self.begin(time, history)?;
                if let Some(earlier) = self.calls.insert(id, op) {
                    return Err(format!("the call on line {} has this id too", self.table.ops[earlier].call_line));
                }
            }
            "return" | "true" => {
                let ending = self.ending(Some(time))?;
                self.returns.push((id, ending));
            }
            _ => return Err(format!("the kind {kind:?} is neither call nor return")),
        }
        Ok(())
    }

    /// Adds the operation that this row calls, and returns its number.
    #[inline]
    fn begin(&mut self, call: Time, history: usize) -> Result<usize, String> {
        let row = &self.row;
        let f = match row.get(Column::F) {
            Some(f) if self.verbatim || f.is_known() => f,
            Some(f) => usual_spelling(f, &mut self.table.values),
            None if row.has(Column::F) => return Err("the operation has no function".into()),
            None => Value::ABSENT,
        };
        let client = row.get(Column::Client).unwrap_or(Value::NIL);
        let op = Op {
            key: row.get(Column::Key).unwrap_or(Value::ABSENT),
            is_final: self.flag(Column::Final)?,
            untimed: self.flag(Column::Untimed)?,
            ..Op::invoked(client, f, row.own_or_value(Column::Input), 0, row.line)
        };
        let id = self.table.push(op, Extra { node: row.get(Column::Node), txn: row.get(Column::Txn) });
        self.times.push_call(call);
        self.division.assign(id, history);
        Ok(id)
    }

    #[inline]
    fn flag(&self, column: Column) -> Result<bool, String> {
        match self.row.get(column) {
            None | Some(Value::FALSE) => Ok(false),
            Some(Value::TRUE) => Ok(true),
            Some(digit) if let Some(bit @ (0 | 1)) = digit.as_small() => Ok(bit == 1),
            Some(other) => Err(format!("{column} must be true or false, not {}", self.table.values.brief(other))),
        }
    }

    #[inline]
    fn ending(&mut self, time: Option<Time>) -> Result<Ending, String> {
        let row = &self.row;
        let status = self.statuses.read(row.cells[Column::Status as usize], &self.header, &self.table.values)?;
        let time = time.filter(|&time| time != Time::NEVER);
        Ok(Ending { time, status, output: row.own_or_value(Column::Output), line: row.line })
    }

    #[inline]
    fn end(&mut self, id: usize, ending: Ending) -> Result<(), String> {
        let (call, status) = (self.times.call(id), ending.status.unwrap_or(Status::Ok));
        let ret = match (status, ending.time) {
            (Status::Ok, Some(time)) if time < call => {
                return Err("the operation returns before its call; record both on one monotonic clock".into());
            }
            (Status::Ok, None) if ending.status.is_some() => {
                return Err("the status is ok, and there is no return; give its time, or the status unknown".into());
            }
            (Status::Ok | Status::Pending, None) => return Ok(()),
            // The return of an operation that did not succeed orders nothing, and harnesses leave it at 0.
            (Status::Pending, Some(time)) if time < call => return Ok(()),
            (_, time) => time.unwrap_or(call).max(call),
        };
        self.times.set_return(id, ret);
        // A statement has its result even if the row gives the status of its whole transaction.
        let is_statement = self.table.extra(id).txn.is_some();
        let op = &mut self.table.ops[id];
        op.status = status;
        op.ret_line = ending.line;
        if status == Status::Ok || is_statement {
            op.output = ending.output;
        }
        Ok(())
    }

    /// Says that the row that has just ended has no line end, so that its last `cell` may have been cut short.
    #[cold]
    pub(super) fn note_unended(&mut self, column: Column, cell: &[u8]) -> Result<(), Malformed> {
        let row = &self.row;
        let f = usual_spelling(row.cells[Column::F as usize], &mut self.table.values);
        let part = match column {
            _ if cell.last().is_some_and(u8::is_ascii_whitespace) => return Ok(()),
            Column::Output => CutPart::Output,
            Column::Value if takes_nothing(f) || row.has(Column::Input) || self.header.is_of_events => CutPart::Output,
            Column::Input | Column::Value => CutPart::Input,
            Column::Key => CutPart::Key,
            Column::Client => CutPart::Client,
            // The beginning of a status is no status, and that of a return nearly always lies before the call.
            Column::Status | Column::Return if cell.is_empty() => CutPart::Ending,
            Column::Call | Column::Time if self.times.may_be_cut(row.start) => CutPart::Ending,
            Column::Return if self.times.may_be_cut(row.end) => CutPart::Ending,
            Column::History => return self.division.refuse_cut_name(cell, row.line, &self.table.values),
            _ => return Ok(()),
        };
        // A pending operation with no result is what a recorder leaves that died, and it is read as just that.
        let has_result = !row.own_or_value(Column::Output).is_nil() && takes_nothing(f);
        if column != Column::Return || !cell.is_empty() || has_result {
            self.table.unended = Some((row.line, part));
        }
        Ok(())
    }

    /// The history or histories of all the rows.
    pub fn finish(mut self) -> Result<Contents, TableError> {
        if self.count > 0 {
            self.header.require_columns()?;
        }
        std::mem::take(&mut self.watch).finish(&self.header)?;
        for (id, ending) in std::mem::take(&mut self.returns) {
            let ended = match self.calls.remove(&id) {
                Some(op) => self.end(op, ending),
                None => Err("no call has this id, or another return has answered it".into()),
            };
            ended.map_err(|cause| Malformed::new(ending.line, cause))?;
        }
        if !self.verbatim {
            self.require_values()?;
        }
        let Rows { header, verbatim, mut table, spellings, .. } = self;
        spellings.settle(&mut table.ops, verbatim, &mut table.values)?;
        if self.has_strings {
            strings::settle(&mut table.ops, verbatim, &mut table.values);
        }
        porcupine::unpack(&mut table.ops, verbatim, &header, &mut table.values)?;
        if !verbatim {
            table.find_transactions()?;
        }
        if header.has_lone_value() && header.present.has(Column::Txn) && !header.is_of_events {
            statements::forget_echoed_inputs(&mut table)?;
        }
        table.has_times = self.times.are_recorded();
        table.time_origin = self.times.origin();
        table.intervals = self.times.into_intervals(&table.ops)?;
        self.division.divide(table, &header)
    }

    /// Without a column for them, every read would give nil and pass.
    fn require_values(&self) -> Result<(), TableError> {
        let (header, Table { ops, values, .. }) = (&self.header, &self.table);
        let has_any = |columns: &[Column]| header.present.has_any(columns);
        if !has_any(&[Column::Input, Column::Output, Column::Value])
            && !ops.is_empty()
            && !ops.iter().any(|op| words::is_of_a_lock(op.f, values))
            && (self.has_whole_header || ops.iter().any(|op| words::only_stores(op.f)))
        {
            let cause = format!("there is no column \"value\", \"input\" or \"output\"; {}", header.listing());
            return Err(TableError::NoValues(Malformed::new(header.line, cause)));
        }
        // JSON leaves out a field that is null.
        if !self.has_whole_header || has_any(&[Column::Value]) {
            return Ok(());
        }
        for (column, needs) in
            [(Column::Output, takes_nothing as fn(Value) -> bool), (Column::Input, words::only_stores)]
        {
            if !header.present.has(column)
                && let Some(op) = ops.iter().find(|op| op.is_ok() && needs(op.f))
            {
                return Err(header.lacks(column, op.call_line));
            }
        }
        Ok(())
    }
}
