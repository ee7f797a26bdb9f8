//! Small random histories, most of them close to the line between consistent and not.

use fastrand::Rng;
use histsweep::internals::kernel::history::{History, Op, Status, Step, StepKind};
use histsweep::internals::kernel::value::{Value, Values};

#[derive(Clone, Debug)]
pub enum Action {
    Write(usize, i64),
    /// A register is read as a list of at most one value.
    Read(usize, Vec<i64>),
    Insert(usize, i64),
    Delete(usize),
    Exists(usize),
    Scan(Scan),
}

/// What a delete writes.
pub const NO_ROW: i64 = -1;

#[derive(Clone, Debug)]
pub struct Scan {
    pub test: Test,
    /// The only keys that it looks at, in a counterexample.
    pub among: Option<Vec<usize>>,
    pub rows: Vec<(usize, i64)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Test {
    True,
    Equals(i64),
    Mod(i64, i64),
    Between(i64, i64),
    Keys(i64, i64),
    KeysBefore(i64, i64),
}

impl Scan {
    pub fn matches(&self, key: usize, value: i64) -> bool {
        let passes = match self.test {
            Test::True => true,
            Test::Equals(wanted) => value == wanted,
            Test::Mod(modulus, remainder) => value % modulus == remainder,
            Test::Between(low, high) => (low..=high).contains(&value),
            Test::Keys(low, high) => (low..=high).contains(&(key as i64)),
            Test::KeysBefore(low, high) => (low..high).contains(&(key as i64)),
        };
        passes && self.among.as_ref().is_none_or(|among| among.contains(&key))
    }

    fn random(rng: &mut Rng) -> Scan {
        let low = rng.i64(0..3);
        let test = match rng.u8(..6) {
            0 => Test::True,
            1 => Test::Equals(low),
            2 => Test::Mod(2, rng.i64(0..2)),
            3 => Test::Between(low, low + rng.i64(0..4)),
            4 => Test::Keys(low - 1, low),
            _ => Test::KeysBefore(low - 1, low + 1),
        };
        Scan { test, among: None, rows: Vec::new() }
    }

    fn step(&self, values: &mut Values) -> Step {
        let (name, arguments) = match self.test {
            Test::True => ("true", vec![]),
            Test::Equals(wanted) => ("=", vec![wanted]),
            Test::Mod(modulus, remainder) => ("mod", vec![modulus, remainder]),
            Test::Between(low, high) => ("between", vec![low, high]),
            Test::Keys(low, high) => ("keys", vec![low, high]),
            Test::KeysBefore(low, high) => ("keys-before", vec![low, high]),
        };
        let items: Vec<Value> = [values.text(name)].into_iter().chain(arguments.into_iter().map(int)).collect();
        let key = if items.len() == 1 { items[0] } else { values.list(&items) };
        let rows: Vec<Value> =
            self.rows.iter().map(|&(key, value)| values.list(&[int(key as i64), int(value)])).collect();
        Step { kind: StepKind::Predicate, key, value: values.list(&rows) }
    }

    /// A predicate read of a counterexample.
    fn of(step: &Step, values: &Values) -> Scan {
        let numbers = |items: &[Value]| items.iter().map(|item| item.as_small().unwrap()).collect::<Vec<i64>>();
        let &[_, among, predicate] = values.as_items(step.key).unwrap() else { panic!("it is not narrowed") };
        let test = match values.as_items(predicate).map(|items| (values.label(items[0]), numbers(&items[1..]))) {
            None => Test::True,
            Some((name, arguments)) => match (name.as_str(), &arguments[..]) {
                ("=", &[wanted]) => Test::Equals(wanted),
                ("mod", &[modulus, remainder]) => Test::Mod(modulus, remainder),
                ("between", &[low, high]) => Test::Between(low, high),
                ("keys", &[low, high]) => Test::Keys(low, high),
                ("keys-before", &[low, high]) => Test::KeysBefore(low, high),
                other => panic!("{other:?}"),
            },
        };
        let among = numbers(values.as_items(among).unwrap()).into_iter().map(|key| key as usize).collect();
        let rows = values.as_items(step.value).unwrap().iter().map(|&row| numbers(values.as_items(row).unwrap()));
        Scan { test, among: Some(among), rows: rows.map(|row| (row[0] as usize, row[1])).collect() }
    }
}

fn int(n: i64) -> Value {
    Value::small(n).unwrap()
}

#[derive(Clone, Debug)]
pub struct Transaction {
    pub process: usize,
    pub call: u32,
    pub ret: u32,
    pub status: Status,
    pub actions: Vec<Action>,
}

impl Transaction {
    pub fn writes(&self, key: usize) -> impl Iterator<Item = i64> {
        self.actions.iter().filter_map(move |action| match *action {
            Action::Write(written, value) | Action::Insert(written, value) if written == key => Some(value),
            Action::Delete(deleted) if deleted == key => Some(NO_ROW),
            _ => None,
        })
    }
}

/// A scan reads every key, and the oracle tries every version for each, so transactions with scans are short.
const MOST_STATEMENTS: usize = 3;

#[derive(Clone, Debug)]
pub struct Sample {
    pub lists: bool,
    pub keys: usize,
    pub initial: Vec<i64>,
    pub transactions: Vec<Transaction>,
    /// The order of key 0's versions after the initial one, if it is asserted.
    pub asserted: Option<Vec<i64>>,
    pub repeats_values: bool,
}

impl Sample {
    pub fn new(seed: u64) -> Sample {
        Sample::with_repeats(seed, seed.is_multiple_of(5))
    }

    pub fn with_repeats(seed: u64, repeats_values: bool) -> Sample {
        let rng = &mut Rng::with_seed(seed);
        let mut sample = Sample {
            lists: rng.bool(),
            keys: rng.usize(1..=3),
            initial: if rng.u8(..8) == 0 { vec![0] } else { Vec::new() },
            transactions: Vec::new(),
            asserted: None,
            repeats_values,
        };
        sample.schedule(rng);
        let mut order: Vec<usize> = (0..sample.transactions.len()).collect();
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        order.retain(|&id| match sample.transactions[id].status {
            Status::Ok => true,
            Status::Pending => rng.bool(),
            Status::Failed => rng.u8(..6) == 0,
        });
        sample.fill_reads(&order, rng);
        if !sample.lists && !sample.repeats_values && rng.u8(..5) == 0 {
            if rng.u8(..3) == 0 {
                rng.shuffle(&mut order);
            }
            let committed = order.iter().map(|&id| &sample.transactions[id]).filter(|it| it.status == Status::Ok);
            sample.asserted = Some(committed.filter_map(|it| it.writes(0).last()).collect());
        }
        sample
    }

    /// A table with inserts, deletes and scans. Half of them repeat values.
    pub fn with_rows(seed: u64) -> Sample {
        let rng = &mut Rng::with_seed(seed);
        let mut sample = Sample {
            lists: false,
            keys: rng.usize(1..=3),
            initial: if rng.u8(..3) == 0 { vec![0] } else { Vec::new() },
            transactions: Vec::new(),
            asserted: None,
            repeats_values: rng.bool(),
        };
        sample.schedule(rng);
        let mut order: Vec<usize> = (0..sample.transactions.len()).collect();
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        // Whether a write is an insert depends on the rows at its place in the order, but for a few.
        let mut has_row = vec![!sample.initial.is_empty(); sample.keys];
        let mut committed = Vec::new();
        for id in order {
            let (transaction, mut own_rows) = (&mut sample.transactions[id], has_row.clone());
            transaction.actions.truncate(MOST_STATEMENTS);
            for action in &mut transaction.actions {
                *action = match (action.clone(), rng.u8(..12)) {
                    (Action::Write(key, value), 0) => Action::Insert(key, value),
                    (Action::Write(key, _), 1) => Action::Delete(key),
                    (Action::Write(key, value), 3..) if !own_rows[key] => Action::Insert(key, value),
                    (Action::Write(key, _), 6..) => Action::Delete(key),
                    (Action::Read(key, _), 0..2) => Action::Exists(key),
                    (Action::Read(..), 2..9) => Action::Scan(Scan::random(rng)),
                    (action, _) => action,
                };
                match *action {
                    Action::Write(key, _) | Action::Insert(key, _) => own_rows[key] = true,
                    Action::Delete(key) => own_rows[key] = false,
                    _ => {}
                }
            }
            let commits = match transaction.status {
                Status::Ok => true,
                Status::Pending => rng.bool(),
                Status::Failed => rng.u8(..6) == 0,
            };
            if commits {
                has_row = own_rows;
                committed.push(id);
            }
        }
        sample.fill_reads(&committed, rng);
        sample
    }

    /// The sample that a part of a sample's history is.
    pub fn of(history: &History) -> Sample {
        let values = &history.values;
        let int = |value: Value| values.label(value).parse::<i64>().unwrap();
        let state = |value: Value| match values.as_items(value) {
            Some(items) => items.iter().copied().map(int).collect(),
            None if value.is_nil() => Vec::new(),
            None => vec![int(value)],
        };
        let action = |step: &Step| match step.kind {
            StepKind::Read => Action::Read(int(step.key) as usize, state(step.value)),
            StepKind::Insert => Action::Insert(int(step.key) as usize, int(step.value)),
            StepKind::Delete => Action::Delete(int(step.key) as usize),
            StepKind::Exists => Action::Exists(int(step.key) as usize),
            StepKind::Predicate => Action::Scan(Scan::of(step, values)),
            _ => Action::Write(int(step.key) as usize, int(step.value)),
        };
        let transaction = |op: &Op| Transaction {
            process: int(op.process) as usize,
            call: op.call,
            ret: op.ret,
            status: op.status,
            actions: history.steps_of(op).iter().map(action).collect(),
        };
        let asserted = history.header.version_orders.map(|orders| values.as_map(orders).unwrap()[0][1]);
        // A map of initial rows gives every key the same value.
        let initial = history.header.initial.and_then(|initial| match values.as_map(initial) {
            Some(rows) => Some(rows.first()?[1]),
            None => Some(initial),
        });
        Sample {
            lists: history.header.model.as_deref() == Some("list-append"),
            keys: 3,
            initial: initial.map_or(Vec::new(), state),
            transactions: history.ops.iter().map(transaction).collect(),
            asserted: asserted.map(|order| values.as_items(order).unwrap()[1..].iter().copied().map(int).collect()),
            repeats_values: true,
        }
    }

    /// The same steps with other reads, and perhaps one other outcome.
    pub fn neighbour(&self, seed: u64) -> Sample {
        let (mut other, rng) = (self.clone(), &mut Rng::with_seed(!seed));
        other.transactions[rng.usize(..self.transactions.len())].status = [Status::Ok, Status::Failed][rng.usize(..2)];
        other.transactions.iter_mut().filter(|it| it.status == Status::Pending).for_each(|it| it.status = Status::Ok);
        let mut order: Vec<usize> = (0..self.transactions.len()).collect();
        rng.shuffle(&mut order);
        other.fill_reads(&order, rng);
        other
    }

    fn schedule(&mut self, rng: &mut Rng) {
        let (count, most_steps) = (rng.usize(2..=6), rng.usize(2..=4));
        let mut running: Vec<Option<usize>> = vec![None; rng.usize(1..=4)];
        let (mut position, mut written, values) = (0, 0, rng.i64(1..=4));
        while self.transactions.len() < count || running.iter().any(Option::is_some) {
            let process = rng.usize(..running.len());
            position += 1;
            if let Some(id) = running[process].take() {
                self.transactions[id].ret = position;
            } else if self.transactions.len() < count {
                let mut action = |rng: &mut Rng| {
                    written = if self.repeats_values { rng.i64(0..values) } else { written + 1 };
                    let key = rng.usize(..self.keys);
                    if rng.bool() { Action::Write(key, written) } else { Action::Read(key, Vec::new()) }
                };
                let actions = (0..rng.usize(1..=most_steps)).map(|_| action(rng)).collect();
                let status = [Status::Failed, Status::Pending].get(rng.usize(..9)).copied().unwrap_or(Status::Ok);
                running[process] = Some(self.transactions.len());
                self.transactions.push(Transaction { process, call: position, ret: 0, status, actions });
            }
        }
    }

    /// Lets each transaction see some of those before it in `order`, and now and then something else.
    fn fill_reads(&mut self, order: &[usize], rng: &mut Rng) {
        let (laxity, noise) = (rng.u8(..5), if rng.u8(..3) == 0 { 5 } else { u32::MAX });
        for (place, &id) in order.iter().enumerate() {
            let snapshot = if laxity == 0 { place } else { rng.usize(..=place).max(rng.usize(..=place)) };
            let subset: Vec<usize> = order[..place].iter().copied().filter(|_| rng.u8(..3) > 0).collect();
            for index in 0..self.transactions[id].actions.len() {
                if matches!(
                    self.transactions[id].actions[index],
                    Action::Write(..) | Action::Insert(..) | Action::Delete(_)
                ) {
                    continue;
                }
                let visible = match laxity {
                    _ if rng.u32(..noise) == 0 => &order[..rng.usize(..=order.len())],
                    3 => &subset[..],
                    4 => &order[..rng.usize(..=place)],
                    _ => &order[..snapshot],
                };
                let own =
                    Transaction { actions: self.transactions[id].actions[..index].to_vec(), ..self.transactions[id] };
                let read = |key: usize, rng: &mut Rng| {
                    let writes = visible.iter().flat_map(|&other| self.transactions[other].writes(key));
                    let mut seen: Vec<i64> =
                        self.initial.iter().copied().chain(writes).chain(own.writes(key)).collect();
                    if rng.u32(..noise) == 0 && !seen.is_empty() {
                        let (one, other) = (rng.usize(..seen.len()), rng.usize(..seen.len()));
                        match rng.u8(..8) {
                            0 => seen.push(rng.i64(1..12)),
                            1 => seen.push(seen[one]),
                            2 | 3 => seen.swap(one, other),
                            4 => _ = seen.remove(one),
                            _ => _ = seen.pop(),
                        }
                    }
                    if self.lists { seen } else { Vec::from_iter(seen.last().copied().filter(|&last| last != NO_ROW)) }
                };
                self.transactions[id].actions[index] = match self.transactions[id].actions[index].clone() {
                    Action::Read(key, _) => Action::Read(key, read(key, rng)),
                    Action::Exists(key) if read(key, rng).is_empty() => Action::Read(key, Vec::new()),
                    Action::Scan(scan) => {
                        let mut rows: Vec<_> =
                            (0..self.keys).filter_map(|key| Some((key, read(key, rng).pop()?))).collect();
                        rows.retain(|&(key, value)| {
                            scan.matches(key, value) || rng.u32(..noise.saturating_mul(8)) == 0
                        });
                        rng.shuffle(&mut rows);
                        Action::Scan(Scan { rows, ..scan })
                    }
                    other => other,
                };
            }
        }
    }

    pub fn history(&self) -> History {
        let mut history = History::default();
        let state = |history: &mut History, state: &[i64]| {
            let items: Vec<Value> = state.iter().copied().map(int).collect();
            items.last().map_or(Value::NIL, |&last| if self.lists { history.values.list(&items) } else { last })
        };
        let write = if self.lists { StepKind::Append } else { StepKind::Write };
        for &Transaction { process, call, ret, status, ref actions } in &self.transactions {
            let step = |action: &Action| match action {
                &Action::Write(key, value) => Step { kind: write, key: int(key as i64), value: int(value) },
                Action::Read(key, seen) => {
                    let value = if status == Status::Ok { state(&mut history, seen) } else { Value::NIL };
                    Step { kind: StepKind::Read, key: int(*key as i64), value }
                }
                &Action::Insert(key, value) => Step { kind: StepKind::Insert, key: int(key as i64), value: int(value) },
                &Action::Delete(key) => Step { kind: StepKind::Delete, key: int(key as i64), value: Value::NIL },
                &Action::Exists(key) => Step { kind: StepKind::Exists, key: int(key as i64), value: Value::NIL },
                Action::Scan(scan) if status == Status::Ok => scan.step(&mut history.values),
                Action::Scan(scan) => Step { value: Value::NIL, ..scan.step(&mut history.values) },
            };
            let steps: Vec<Step> = actions.iter().map(step).collect();
            let op = Op::invoked(int(process as i64), Value::TXN, Value::ABSENT, call, call);
            history.push(Op { status, ret, ret_line: ret, ..op }, steps);
        }
        let initial = state(&mut history, &self.initial);
        history.header.model = Some(if self.lists { "list-append" } else { "rw-register" }.into());
        history.header.initial = Some(initial).filter(|initial| !initial.is_nil());
        if history.has_row_steps() && !initial.is_nil() {
            let rows = (0..self.keys).map(|key| [int(key as i64), initial]).collect();
            history.header.initial = Some(history.values.map(rows));
        }
        history.header.version_orders = self.asserted.as_ref().map(|order| {
            let order: Vec<Value> = [initial].into_iter().chain(order.iter().copied().map(int)).collect();
            let order = history.values.list(&order);
            history.values.map(vec![[int(0), order]])
        });
        history
    }
}
