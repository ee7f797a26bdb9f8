//! The `txn-v1` format: versioned transactions in one strict JSON object.

mod syntax;

use foldhash::{HashMap, HashSet};

use super::ReadError;
use crate::kernel::budget::Budget;
use crate::kernel::history::{Dialect, History, Level, Op, Status, Step, StepKind};
use crate::kernel::transactions::Transactions;
use crate::kernel::value::Value;
use crate::kernel::verdict::Malformed;
use syntax::{Document, Lines, Name, Object, Transaction};

/// Reads a whole file, whose byte order mark is gone already.
pub(super) fn read(text: &[u8], budget: &Budget) -> Result<History, ReadError> {
    // The parsed document and the history together take about twice the text's size. The text is held too.
    budget.meter().hold(text.len() * 3)?;
    let Object(document): Object<Document> = serde_json::from_slice(text).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let cause = cause.replace("expected f64", "expected an integer");
        Malformed::new(error.line() as u32, format!("{cause} (column {})", error.column()))
    })?;
    budget.check_time()?;
    let lines = Lines::of(text);
    let mut builder = Builder::default();
    for (Name(key), Name(version)) in &document.initial.0 {
        let [key, version] = [key, version].map(|name| builder.history.values.text(name));
        builder.keys.insert(key, Key { initial: version, installed: 0 });
    }
    for (Object(transaction), &line) in document.transactions.iter().zip(&lines.transactions) {
        builder.transaction(transaction, line, &lines.accesses[builder.history.steps.len()..])?;
    }
    let orders = document.version_orders.0.iter().zip(&lines.orders);
    let orders =
        orders.map(|((key, order), &line)| builder.order(key, order).map_err(|cause| Malformed::new(line, cause)));
    let orders: Vec<[Value; 2]> = orders.collect::<Result<_, _>>()?;
    budget.check_time()?;

    let Builder { mut history, keys, intervals, .. } = builder;
    history.place(&intervals);
    let initial = history.values.map(keys.iter().map(|(&key, state)| [key, state.initial]).collect());
    let version_orders = (!orders.is_empty()).then(|| history.values.map(orders));
    let header = &mut history.header;
    (header.model, header.dialect) = (Some(Transactions::REGISTERS.into()), Dialect::TxnV1);
    (header.initial, header.version_orders) = (Some(initial), version_orders);
    header.level = document.model.or(Some(Level::Serializable));
    Ok(history)
}

struct Key {
    initial: Value,
    /// How many committed transactions write it.
    installed: usize,
}

#[derive(Default)]
struct Builder {
    history: History,
    intervals: Vec<(i64, Option<i64>)>,
    ids: HashSet<Value>,
    keys: HashMap<Value, Key>,
    /// By key and version: whether the write is the last to its key in a committed transaction.
    written: HashMap<[Value; 2], bool>,
    /// A buffer for the current transaction's `[key version]` writes, which is reduced to the last write of each key.
    last_writes: Vec<[Value; 2]>,
}

impl Builder {
    fn transaction(&mut self, transaction: &Transaction, line: u32, step_lines: &[u32]) -> Result<(), Malformed> {
        let &Transaction { id: Name(ref name), status, ref ops, start, end } = transaction;
        let id = self.history.values.text(name);
        if !self.ids.insert(id) {
            return Err(Malformed::new(line, format!("the id {name:?} is used twice")));
        } else if start.zip(end).is_some_and(|(start, end)| start > end) {
            return Err(Malformed::new(line, format!("transaction {name:?} ends before it starts")));
        }
        let mut steps = Vec::with_capacity(ops.len());
        for (Object(access), &line) in ops.iter().zip(step_lines) {
            let (Name(key_name), Name(version)) = (&access.key, &access.version);
            let [key, value] = [key_name, version].map(|name| self.history.values.text(name));
            let refuse = |fault| Malformed::new(line, format!("transaction {name:?}, key {key_name:?}: {fault}"));
            let state = self.keys.get(&key).ok_or_else(|| refuse("`initial` does not list the key".into()))?;
            if access.kind == StepKind::Write {
                if value == state.initial {
                    return Err(refuse(format!("{version:?} is the initial version, and cannot be written")));
                } else if self.written.insert([key, value], false).is_some() {
                    return Err(refuse(format!("the version {version:?} is written twice")));
                }
                self.last_writes.extend((status == Status::Ok).then_some([key, value]));
            }
            // Only a committed transaction's reads are checked, so the others' results are dropped.
            let drops_result = access.kind == StepKind::Read && status != Status::Ok;
            steps.push(Step { kind: access.kind, key, value: if drops_result { Value::NIL } else { value } });
        }
        self.last_writes.reverse();
        self.last_writes.sort_by_key(|&[key, _]| key);
        self.last_writes.dedup_by_key(|&mut [key, _]| key);
        for version in self.last_writes.drain(..) {
            self.written.insert(version, true);
            self.keys.entry(version[0]).and_modify(|key| key.installed += 1);
        }

        // A transaction of unknown status may commit at any time after its start, so it needs no end.
        let untimed = start.is_none() || (end.is_none() && status != Status::Pending);
        // Every operation needs a position, so a missing time is made up. `untimed` says not to trust it.
        let fallback = start.or(end).unwrap_or(self.intervals.last().map_or(0, |&(start, _)| start + 1));
        self.intervals.push((start.unwrap_or(fallback), Some(end.unwrap_or(fallback))));
        let op = Op::invoked(id, Value::TXN, Value::ABSENT, 0, line);
        self.history.push(Op { status, ret_line: line, untimed, ..op }, steps);
        Ok(())
    }

    /// Checks one key's version order against the committed writes, and returns it as `[key, list of versions]`.
    fn order(&mut self, Name(name): &Name, order: &[Name]) -> Result<[Value; 2], String> {
        let values = &mut self.history.values;
        let key = values.text(name);
        let versions: Vec<Value> = order.iter().map(|Name(version)| values.text(version)).collect();
        let refuse = |fault: String| format!("the version order of key {name:?} {fault}");
        let state = self.keys.get(&key).ok_or_else(|| refuse("is of a key that `initial` does not list".into()))?;
        if versions.first() != Some(&state.initial) {
            return Err(refuse(format!("must begin with the initial version {}", values.brief(state.initial))));
        }
        // Each version is removed from `written` as it is checked, so one that is listed twice fails the second time.
        if let Some(&stray) = versions[1..].iter().find(|&&version| self.written.remove(&[key, version]) != Some(true))
        {
            let rule = "each committed transaction's last write to the key once, and nothing else";
            return Err(refuse(format!("cannot hold {} there: it takes {rule}", values.brief(stray))));
        }
        // A complete order has the initial version and `installed` more.
        if versions.len() <= state.installed {
            let left = self.written.iter().filter(|&(version, &is_installed)| version[0] == key && is_installed);
            let missing = left.map(|(version, _)| version[1]).min().unwrap_or(Value::NIL);
            return Err(refuse(format!("lacks the committed version {}", values.brief(missing))));
        }
        Ok([key, values.list(&versions)])
    }
}
