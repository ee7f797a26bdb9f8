//! A table that holds many histories, as a deterministic simulator writes one: each row names its seed.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::columns::Column;
use super::header::Header;
use super::time::Interval;
use super::timeline::{Extra, Table};
use super::{Contents, TableError};
use crate::kernel::history::{CutPart, History, Op, Status, Step, StepKind};
use crate::kernel::value::{Value, Values, View};
use crate::kernel::verdict::Malformed;

/// Which history each row belongs to. Histories are numbered from 0 in the order of their first rows.
#[derive(Default)]
pub(super) struct Division {
    /// For each history, its cell in the history column, and its first line.
    histories: Vec<(Option<Value>, u32)>,
    numbers: HashMap<Option<Value>, usize>,
    /// The history of the last row, and that of the row before it.
    last: usize,
    before_last: usize,
    /// For each operation up to the last that is not in the first history.
    history_of: Vec<u32>,
}

impl Division {
    /// The number of the history of the row on `line`, whose cell is `name`.
    #[inline]
    pub fn number_of(&mut self, name: Option<Value>, line: u32) -> usize {
        self.before_last = self.last;
        if self.histories.get(self.last).is_none_or(|&(last_name, _)| last_name != name) {
            self.last = *self.numbers.entry(name).or_insert(self.histories.len());
            if self.last == self.histories.len() {
                self.histories.push((name, line));
            }
        }
        self.last
    }

    #[inline]
    pub fn assign(&mut self, op: usize, history: usize) {
        if history != 0 {
            self.history_of.resize(op, 0);
            self.history_of.push(history as u32);
        }
    }

    /// Fails if the last row, which has no line end, may belong to the history of the row before it: `1` after `17`.
    pub fn refuse_cut_name(&self, cell: &[u8], line: u32, values: &Values) -> Result<(), Malformed> {
        let before = self.histories[self.before_last].0.map(|name| values.label(name)).unwrap_or_default();
        if self.last != self.before_last && before.as_bytes().starts_with(cell) {
            let cause = format!("the row has no line end, and may be one of the history {before} that was cut short");
            return Err(Malformed::new(line, cause + "; end the line if it is whole"));
        }
        Ok(())
    }

    pub fn divide(self, table: Table, header: &Header) -> Result<Contents, TableError> {
        if self.histories.len() < 2 {
            return Ok(Contents::One(table.into_history()?));
        }
        let column = header.name_of(Column::History);
        if self.histories.len() == table.ops.len() {
            let cause = format!("the column {column:?} differs in every row, so each history would have one operation");
            let remedy = header.columns.advise_ignoring([column]).when("if the rows are one history");
            return Err(TableError::Unclear(Malformed::new(header.line, cause), vec![remedy]));
        }
        let (mut names, mut taken) = (Vec::new(), foldhash::HashSet::default());
        for &(name, line) in &self.histories {
            let name =
                name.ok_or_else(|| Malformed::new(line, format!("the column {column:?} is empty in this row")))?;
            let name = table.values.label(name);
            if !taken.insert(name.clone()) {
                return Err(
                    Malformed::new(line, format!("the history {name} is named by a number and by a string")).into()
                );
            }
            names.push(name);
        }
        let mut rows = vec![Vec::new(); names.len()];
        for id in 0..table.ops.len() {
            rows[self.history_of.get(id).map_or(0, |&history| history as usize)].push(id as u32);
        }
        Ok(Contents::Many(Divided { table, names, rows }))
    }
}

/// The histories of one table.
#[derive(Debug)]
pub struct Divided {
    table: Table,
    names: Vec<String>,
    /// For each history, the numbers of its operations.
    rows: Vec<Vec<u32>>,
}

impl Divided {
    /// What the table calls its histories, in the order of their first rows.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The rows of the history that is numbered `number` in [`Divided::names`].
    pub fn part(&self, number: usize) -> Part {
        let table = &self.table;
        let mut pool = Pool { source: &table.values, numbers: HashMap::default(), values: Vec::new() };
        let mut rows = Vec::with_capacity(self.rows[number].len());
        for id in self.rows[number].iter().map(|&id| id as usize) {
            let (op, Extra { node, txn }) = (&table.ops[id], table.extra(id));
            let steps = &table.steps[op.first_step as usize..][..op.step_count as usize];
            rows.push(PartRow {
                cells: [op.process, op.f, op.key, op.input, op.output].map(|value| pool.add(value)),
                extras: [node, txn].map(|extra| extra.map(|value| pool.add(value))),
                steps: steps.iter().map(|step| (step.kind, pool.add(step.key), pool.add(step.value))).collect(),
                interval: table.intervals[id],
                lines: [op.call_line, op.ret_line],
                succeeded: (op.status != Status::Pending).then_some(op.is_ok()),
                is_final: op.is_final,
                untimed: op.untimed,
            });
        }
        let unended = table.unended.filter(|(line, _)| rows.iter().any(|row| row.lines.contains(line)));
        Part { values: pool.values, rows, has_times: table.has_times, time_origin: table.time_origin, unended }
    }
}

/// The rows of one history, apart from their table, so that they can be sent to another process.
#[derive(Debug, Serialize, Deserialize)]
pub struct Part {
    /// A collection comes after its items.
    values: Vec<Pooled>,
    rows: Vec<PartRow>,
    has_times: bool,
    time_origin: Option<i64>,
    unended: Option<(u32, CutPart)>,
}

/// A place in [`Part::values`].
type Index = u32;

#[derive(Debug, Serialize, Deserialize)]
struct PartRow {
    /// The client, function, key, input and output.
    cells: [Index; 5],
    /// The node and the transaction.
    extras: [Option<Index>; 2],
    steps: Vec<(StepKind, Index, Index)>,
    interval: Interval,
    lines: [u32; 2],
    /// `None` if it is pending.
    succeeded: Option<bool>,
    is_final: bool,
    untimed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
enum Pooled {
    Absent,
    Nil,
    Bool(bool),
    Int(i64),
    Number(String),
    Text(String),
    List(Vec<Index>),
    Set(Vec<Index>),
    Map(Vec<[Index; 2]>),
}

/// Collects the values of a [`Part`], each once.
struct Pool<'a> {
    source: &'a Values,
    numbers: HashMap<Value, Index>,
    values: Vec<Pooled>,
}

impl Pool<'_> {
    fn add(&mut self, value: Value) -> Index {
        if let Some(&known) = self.numbers.get(&value) {
            return known;
        }
        let pooled = match self.source.view(value) {
            View::Nil if value == Value::ABSENT => Pooled::Absent,
            View::Nil => Pooled::Nil,
            View::Bool(truth) => Pooled::Bool(truth),
            View::Int(number) => Pooled::Int(number),
            View::Number(number) => Pooled::Number(number.to_owned()),
            View::Text(text) => Pooled::Text(text.to_owned()),
            View::List(items) => Pooled::List(items.iter().map(|&item| self.add(item)).collect()),
            View::Set(items) => Pooled::Set(items.iter().map(|&item| self.add(item)).collect()),
            View::Map(pairs) => Pooled::Map(pairs.iter().map(|pair| pair.map(|half| self.add(half))).collect()),
        };
        let index = self.values.len() as Index;
        self.values.push(pooled);
        self.numbers.insert(value, index);
        index
    }
}

impl Pooled {
    /// `earlier` are the handles of the values that come before it.
    fn intern(&self, earlier: &[Value], values: &mut Values) -> Value {
        let all = |items: &[Index]| items.iter().map(|&item| earlier[item as usize]).collect::<Vec<_>>();
        match self {
            Pooled::Absent => Value::ABSENT,
            Pooled::Nil => Value::NIL,
            Pooled::Bool(truth) => Value::boolean(*truth),
            Pooled::Int(number) => values.int(*number),
            Pooled::Number(number) => values.number(number),
            Pooled::Text(text) => values.text(text),
            Pooled::List(items) => values.list(&all(items)),
            Pooled::Set(items) => values.set(all(items)),
            Pooled::Map(pairs) => values.map(all(pairs.as_flattened()).as_chunks().0.to_vec()),
        }
    }
}

impl Part {
    /// The history of these rows. Its lines are those of the whole table.
    pub fn into_history(self) -> Result<History, Malformed> {
        let mut table = Table {
            has_times: self.has_times,
            time_origin: self.time_origin,
            unended: self.unended,
            ..Table::default()
        };
        let mut handles = Vec::with_capacity(self.values.len());
        for pooled in &self.values {
            handles.push(pooled.intern(&handles, &mut table.values));
        }
        let value = |index: Index| handles[index as usize];
        for row in self.rows {
            let [process, f, key, input, output] = row.cells.map(value);
            let [node, txn] = row.extras.map(|extra| extra.map(value));
            let op = Op {
                key,
                output,
                ret_line: row.lines[1],
                first_step: table.steps.len() as u32,
                step_count: row.steps.len() as u32,
                status: match row.succeeded {
                    Some(true) => Status::Ok,
                    Some(false) => Status::Failed,
                    None => Status::Pending,
                },
                is_final: row.is_final,
                untimed: row.untimed,
                ..Op::invoked(process, f, input, 0, row.lines[0])
            };
            table.push(op, Extra { node, txn });
            table.intervals.push(row.interval);
            table.steps.extend(row.steps.iter().map(|&(kind, key, it)| Step {
                kind,
                key: value(key),
                value: value(it),
            }));
        }
        table.into_history()
    }
}
