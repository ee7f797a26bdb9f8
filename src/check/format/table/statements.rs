//! Groups the rows of a SQL harness, one for each statement, into transactions by their column `txn`.
//!
//! ```text
//! txn,client,call,return,f,key,input,output
//! 7,0,10,11,begin,,,
//! 7,0,12,13,select,1,,5
//! 7,0,14,15,update,1,6,1
//! 7,0,16,17,commit,,,
//! ```
//!
//! This is the transaction `[[:r 1 5] [:exists 1] [:w 1 6]]`, from 10 to 17. Each step remembers its row's line.

use foldhash::HashMap;

use super::timeline::{Extra, Table};
use crate::kernel::events::NEMESIS;
use crate::kernel::history::{Op, Status, Step, StepKind};
use crate::kernel::transactions::{Statement, Verb};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

/// What a row does.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Begin,
    Commit,
    Rollback,
    Statement(Verb),
    /// `UPDATE ... SET value = value + amount RETURNING value`.
    Add,
    Append,
    /// Its input was a list of steps, such as `[[:r 1 5]]`. The reader has parsed those and left the input `ABSENT`.
    Steps,
    /// An action of the fault injector.
    Fault,
    Unknown,
}

impl Action {
    fn of(row: &Op, values: &Values) -> Action {
        if values.as_text(row.process) == Some(NEMESIS) {
            return Action::Fault;
        } else if row.input == Value::ABSENT {
            return Action::Steps;
        }
        let named = |name: &str| match name {
            "begin" => Some(Action::Begin),
            "commit" => Some(Action::Commit),
            "rollback" | "abort" => Some(Action::Rollback),
            "add" => Some(Action::Add),
            "append" => Some(Action::Append),
            _ => name.parse().ok().map(Action::Statement),
        };
        let name = values.as_text(row.f).unwrap_or_default();
        match named(name).or_else(|| named(&name.to_ascii_lowercase())) {
            Some(Action::Commit) if row.is_ok() && says_rolled_back(row.output, values) => Action::Rollback,
            action => action.unwrap_or(Action::Unknown),
        }
    }

    fn ends_transaction(self) -> bool {
        matches!(self, Action::Commit | Action::Rollback)
    }
}

/// After a statement has failed, PostgreSQL answers `COMMIT` with the tag `ROLLBACK` and no error.
fn says_rolled_back(result: Value, values: &Values) -> bool {
    let text = values.as_text(result).unwrap_or_default().to_ascii_lowercase();
    result == Value::FALSE || text.starts_with("roll") || text.starts_with("abort")
}

/// What grouping found that the table of transactions has no place for.
#[derive(Default)]
pub(super) struct Grouped {
    /// The line of each step.
    pub step_lines: Vec<u32>,
    /// The line of an `add` that may have committed a value that nobody recorded.
    pub unknown_write: Option<u32>,
}

impl Table {
    /// Replaces the rows, which must be in the order of their calls, with their transactions if they are statements.
    pub(super) fn group_statements(&mut self) -> Result<Grouped, Malformed> {
        if self.extras.iter().all(|extra| extra.txn.is_none()) {
            return Ok(Grouped::default());
        }
        let actions: Vec<Action> = self.ops.iter().map(|row| Action::of(row, &self.values)).collect();
        if !self.has_statements(&actions) {
            // The reader kept the output of every row with a `txn`. An ordinary operation has one only if it is ok.
            self.ops.iter_mut().filter(|op| !op.is_ok()).for_each(|op| op.output = Value::ABSENT);
            return Ok(Grouped::default());
        }
        let is_boundary_without_txn = |&row: &usize| {
            self.extra(row).txn.is_none() && (actions[row] == Action::Begin || actions[row].ends_transaction())
        };
        if let Some(row) = (0..actions.len()).find(is_boundary_without_txn).map(|row| &self.ops[row]) {
            let cause = format!("this {} has no txn; give it that of its statements", self.values.label(row.f));
            return Err(Malformed::new(row.call_line, cause));
        }
        let transactions = self.divide_rows(&actions)?;
        self.refuse_shared_ids(&transactions, &actions)?;

        let values = std::mem::take(&mut self.values);
        let mut grouper = Grouper {
            rows: self,
            records_commits: actions.contains(&Action::Commit),
            actions: &actions,
            last_rows: self.ops.iter().map(|row| row.process).zip(0..).collect(),
            table: Table {
                values,
                has_times: self.has_times,
                time_origin: self.time_origin,
                unended: self.unended,
                ..Table::default()
            },
            grouped: Grouped::default(),
        };
        for rows in &transactions {
            grouper.add(rows)?;
        }
        let Grouper { table, grouped, .. } = grouper;
        *self = table;
        Ok(grouped)
    }

    /// Whether the rows are statements to group. They are if some `txn` repeats. Otherwise the column may just number
    /// ordinary operations, so they count only if every function is known and some row is plainly SQL: a scan, an
    /// insert or update of a key, or an `add` that gives a new value.
    fn has_statements(&self, actions: &[Action]) -> bool {
        let mut seen = foldhash::HashSet::default();
        let is_sql = |(row, action): (&Op, &Action)| match action {
            Action::Statement(Verb::Insert | Verb::Update) => row.key != Value::ABSENT,
            Action::Statement(Verb::Scan) => true,
            Action::Add => row.key != Value::ABSENT && row.output.as_small().is_some() && row.output != row.input,
            _ => false,
        };
        self.extras.iter().filter_map(|extra| extra.txn).any(|txn| !seen.insert(txn))
            || (self.ops.iter().zip(actions).any(is_sql) && !actions.contains(&Action::Unknown))
    }

    /// The rows of each transaction, in the order of their first calls. A row with no `txn` stands alone.
    ///
    /// A client may use an id again once that transaction has ended, as a retry does.
    fn divide_rows(&self, actions: &[Action]) -> Result<Vec<Vec<usize>>, Malformed> {
        let mut transactions: Vec<Vec<usize>> = Vec::new();
        // By client and id: an index into `transactions`.
        let mut latest: HashMap<[Value; 2], usize> = HashMap::default();
        for (row, &action) in actions.iter().enumerate() {
            let Some(txn) = self.extra(row).txn.filter(|_| !matches!(action, Action::Fault | Action::Unknown)) else {
                transactions.push(vec![row]);
                continue;
            };
            let id = [self.ops[row].process, txn];
            if let Some(rows) = latest.get(&id).map(|&index| &mut transactions[index]) {
                let (last, last_action) = (&self.ops[rows[rows.len() - 1]], actions[rows[rows.len() - 1]]);
                let has_ended = last_action.ends_transaction();
                let retries_commit = action == Action::Commit && last_action == Action::Commit && !last.is_ok();
                if last_action == Action::Rollback && !last.input.is_nil() && action != Action::Begin {
                    let cause = "this rollback has an argument and its transaction goes on, but savepoints are not \
                                 read; give the writes that it undid the status fail, and leave it out";
                    return Err(Malformed::new(last.call_line, cause));
                } else if has_ended && action == Action::Rollback {
                    // A driver rolls back after any error, but that cannot undo a commit which got through.
                    continue;
                } else if retries_commit || (!has_ended && action != Action::Begin) {
                    rows.push(row);
                    continue;
                }
            }
            latest.insert(id, transactions.len());
            transactions.push(vec![row]);
        }
        Ok(transactions)
    }

    /// Fails if two clients use one `txn` and it is unclear what that means: each may number its own transactions, or
    /// one transaction may span both. They are known to be separate if both have a `begin`, or both have an end.
    fn refuse_shared_ids(&self, transactions: &[Vec<usize>], actions: &[Action]) -> Result<(), Malformed> {
        let begins = |rows: &[usize]| actions[rows[0]] == Action::Begin;
        let ends = |rows: &[usize]| {
            let last = rows[rows.len() - 1];
            actions[last].ends_transaction() || !self.ops[last].is_ok()
        };
        let mut first_users: HashMap<Value, &[usize]> = HashMap::default();
        for rows in transactions {
            let Some(txn) = self.extra(rows[0]).txn else { continue };
            let first = *first_users.entry(txn).or_insert(rows);
            let [earlier, row] = [first[0], rows[0]].map(|row| &self.ops[row]);
            let are_separate = (begins(first) && begins(rows)) || (ends(first) && ends(rows));
            if earlier.process != row.process && !are_separate {
                let cause = format!(
                    "another client has the txn {} on line {}; give each transaction an id of its own, or record its begin",
                    self.values.brief(txn),
                    earlier.call_line
                );
                return Err(Malformed::new(row.call_line, cause));
            }
        }
        Ok(())
    }
}

/// Builds the table of transactions.
struct Grouper<'a> {
    /// The table of statements. Its `values` have been moved out, so look values up in `table.values`.
    rows: &'a Table,
    actions: &'a [Action],
    /// Whether any row is a `commit`. If none is, the harness does not record commits, and a missing one means nothing.
    records_commits: bool,
    /// By client: its last row.
    last_rows: HashMap<Value, usize>,
    table: Table,
    grouped: Grouped,
}

impl Grouper<'_> {
    /// Adds the transaction that these rows make up.
    fn add(&mut self, rows: &[usize]) -> Result<(), Malformed> {
        let (first_row, last_row) = (rows[0], rows[rows.len() - 1]);
        let (first, last) = (self.rows.ops[first_row], self.rows.ops[last_row]);
        let extra = Extra { txn: None, ..self.rows.extra(first_row) };
        if matches!(self.actions[first_row], Action::Fault | Action::Unknown) {
            // An unknown function stays an operation, so that the verdict is `unknown` and names it.
            let output = if first.is_ok() { first.output } else { Value::ABSENT };
            self.table.push(Op { output, ..first }, extra);
            self.table.intervals.push(self.rows.intervals[first_row]);
            return Ok(());
        }

        let (first_step, mut status) = (self.table.steps.len(), self.status(rows));
        if let Some(&row) = rows.iter().find(|&&row| status == Status::Pending && self.is_add_with_no_result(row)) {
            // The value that it wrote cannot be made a step, so the transaction is checked as if it had aborted. That
            // is right if it has a `begin` and never reached its `commit`. Otherwise the write is noted as unknown.
            status = Status::Failed;
            let has_commit = self.actions[last_row] == Action::Commit;
            if has_commit || self.actions[first_row] != Action::Begin || !self.records_commits {
                self.grouped.unknown_write.get_or_insert(self.rows.ops[row].call_line);
            }
        }
        for &row in rows {
            let line = self.rows.ops[row].call_line;
            // A malformed statement is tolerated in a transaction that failed.
            match self.add_steps(row, status) {
                Err(cause) if status != Status::Failed => return Err(Malformed::new(line, cause)),
                _ => self.grouped.step_lines.resize(self.table.steps.len(), line),
            }
        }
        if status == Status::Pending && rows.len() > 1 && rows.iter().any(|&row| self.is_unanswered_write(row)) {
            self.drop_reads_from(first_step);
        }

        let call = self.rows.intervals[first_row].0;
        let latest_return = rows.iter().filter_map(|&row| self.rows.intervals[row].1).max();
        let ret = self.rows.intervals[last_row].1.and(latest_return);
        let transaction = Op {
            first_step: first_step as u32,
            step_count: (self.table.steps.len() - first_step) as u32,
            status,
            ret_line: last.ret_line,
            is_final: rows.iter().any(|&row| self.rows.ops[row].is_final),
            untimed: rows.iter().any(|&row| self.rows.ops[row].untimed),
            ..Op::invoked(first.process, Value::TXN, Value::ABSENT, 0, first.call_line)
        };
        self.table.push(transaction, extra);
        self.table.intervals.push((call, ret));
        Ok(())
    }

    /// The status of the transaction of `rows`, which is usually that of its last row.
    fn status(&self, rows: &[usize]) -> Status {
        let last_row = rows[rows.len() - 1];
        let last = &self.rows.ops[last_row];
        let commits = || rows.iter().filter(|&&row| self.actions[row] == Action::Commit);
        match self.actions[last_row] {
            Action::Rollback => Status::Failed,
            Action::Commit if commits().all(|&row| self.rows.ops[row].status == Status::Failed) => Status::Failed,
            // SQLite lets a commit be tried again. PostgreSQL acknowledges the second, though the first has aborted.
            Action::Commit if commits().count() > 1 => Status::Pending,
            Action::Commit => last.status,
            _ if last.is_ok() && self.lacks_commit(rows) => Status::Pending,
            _ => last.status,
        }
    }

    /// Whether a transaction with no `commit` row should have had one, so that its end is not known. A dropped
    /// connection aborts it, MySQL's next `BEGIN` commits it, and the recording may just have stopped.
    fn lacks_commit(&self, rows: &[usize]) -> bool {
        let last_row = rows[rows.len() - 1];
        let client = self.rows.ops[last_row].process;
        let may_be_clients_last = client.is_nil() || self.last_rows[&client] == last_row;
        self.records_commits && (self.actions[rows[0]] == Action::Begin || (rows.len() > 1 && may_be_clients_last))
    }

    /// The result of a row. One that timed out may have the 0 or `false` that a variable starts with, which is none.
    fn result(&self, row: usize) -> Value {
        let op = &self.rows.ops[row];
        let is_default = op.output == Value::FALSE || op.output.as_small() == Some(0);
        if op.output == Value::ABSENT || (op.status == Status::Pending && is_default) { Value::NIL } else { op.output }
    }

    fn is_unanswered(&self, row: usize) -> bool {
        self.rows.ops[row].status == Status::Pending && self.result(row).is_nil()
    }

    fn is_add_with_no_result(&self, row: usize) -> bool {
        self.actions[row] == Action::Add && self.is_unanswered(row)
    }

    /// Whether the row may have written, and nothing says if it did.
    fn is_unanswered_write(&self, row: usize) -> bool {
        match self.actions[row] {
            Action::Statement(Verb::Select | Verb::Scan) => false,
            Action::Statement(_) | Action::Append => self.is_unanswered(row),
            _ => false,
        }
    }

    /// A pending transaction that keeps its reads is checked in full if it is seen to have committed. That must not
    /// happen to one that may have committed without one of its writes.
    fn drop_reads_from(&mut self, first_step: usize) {
        let lines = self.grouped.step_lines.split_off(first_step);
        for (step, line) in self.table.steps.split_off(first_step).into_iter().zip(lines) {
            if !step.kind.is_read() {
                self.table.steps.push(step);
                self.grouped.step_lines.push(line);
            }
        }
    }

    /// Adds the steps of one row of a transaction that ended with `status`. An error says what is wrong with the row.
    fn add_steps(&mut self, row: usize, status: Status) -> Result<(), String> {
        let (op, action) = (&self.rows.ops[row], self.actions[row]);
        let (key, input, output, is_unanswered) = (op.key, op.input, self.result(row), self.is_unanswered(row));
        let Table { values, steps, .. } = &mut self.table;
        let is_read = matches!(action, Action::Statement(Verb::Select | Verb::Scan));
        match op.status {
            // A statement can fail while its transaction goes on, and then it had no effect. If the whole transaction
            // failed, its writes are kept, so that a read of one can be reported as an aborted read.
            Status::Failed if status != Status::Failed => return Ok(()),
            Status::Pending if is_read && (status == Status::Ok || is_unanswered) => return Ok(()),
            Status::Pending if status == Status::Ok && action != Action::Begin => {
                return Err(
                    "the outcome of this write is not known, yet its transaction committed; roll it back".into()
                );
            }
            _ => {}
        }
        match action {
            Action::Statement(verb) => {
                let output = if is_read && status == Status::Failed { Value::NIL } else { output };
                if verb == Verb::Update && is_unanswered {
                    // If it took effect at all, there was a row.
                    steps.push(Step { kind: StepKind::Exists, key, value: Value::NIL });
                }
                Statement { verb, key, input, output }.add_steps(values, steps)?;
            }
            Action::Add | Action::Append if key.is_nil() => return Err(format!("{} needs a key", values.label(op.f))),
            Action::Add if output.is_nil() => steps.push(Step { kind: StepKind::Read, key, value: Value::NIL }),
            Action::Add => {
                let before = values.as_int(output).zip(values.as_int(input)).and_then(|(sum, by)| sum.checked_sub(by));
                let before =
                    before.ok_or("add takes an integer as its input, and gives the new value as its output")?;
                steps.push(Step { kind: StepKind::Read, key, value: values.int(before) });
                steps.push(Step { kind: StepKind::Write, key, value: output });
            }
            Action::Append if output != input && (output == Value::FALSE || output.as_small() == Some(0)) => {
                return Err("this append changed no row; give it the status fail if it had no effect".into());
            }
            Action::Append => steps.push(Step { kind: StepKind::Append, key, value: input }),
            Action::Steps => {
                let listed = &self.rows.steps[op.first_step as usize..][..op.step_count as usize];
                let has_results = op.is_ok() || status != Status::Pending;
                steps.extend(listed.iter().filter(|step| has_results || !step.kind.is_read()));
            }
            Action::Begin | Action::Commit | Action::Rollback | Action::Fault | Action::Unknown => {}
        }
        Ok(())
    }
}

/// Clears the outputs of writes in a table whose one column `value` is both input and output. Otherwise an `update` to
/// the value 0 would be taken to have affected 0 rows. A `scan` or an `add` needs both columns, and is an error here.
pub(super) fn forget_echoed_inputs(table: &mut Table) -> Result<(), Malformed> {
    let rows = table.ops.iter().map(|row| Action::of(row, &table.values));
    let actions: Vec<Action> = rows.collect();
    if !table.has_statements(&actions) {
        return Ok(());
    }
    for (row, action) in table.ops.iter_mut().zip(actions) {
        match action {
            Action::Statement(Verb::Put | Verb::Insert | Verb::Update) => row.output = Value::NIL,
            Action::Statement(Verb::Scan) | Action::Add => {
                let f = table.values.label(row.f);
                let cause =
                    format!("{f} has both an argument and a result; give the table the columns input and output");
                return Err(Malformed::new(row.call_line, cause));
            }
            _ => {}
        }
    }
    Ok(())
}
