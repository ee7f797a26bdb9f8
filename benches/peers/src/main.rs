//! porcupine-rs as an expert would set it up: typed parsing, a partition for each key, no failed operations and no
//! pending reads.
//!
//! usage: porcupine-peer register|keyed|counter|queue|stack|log|map SECONDS FILE...

mod stores;
mod table;

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader};
use std::time::Duration;

use porcupine_rs::{Model, Operation, check_operations_timeout};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: Option<&'a str>,
    process: Option<Value>,
    f: Option<&'a str>,
    #[serde(default)]
    value: Value,
}

#[derive(Clone, Debug)]
enum Action {
    Read(Option<i64>),
    Write(i64),
    Cas {
        old: i64,
        new: i64,
        pending: bool,
    },
    Add(i64),
    Put(i64),
    /// With the result, unless it is pending.
    Take {
        front: bool,
        result: Option<Option<i64>>,
    },
}

type Keyed = (i64, Action);

#[derive(Clone)]
struct Cell<const COUNTS: bool>;

impl<const COUNTS: bool> Model for Cell<COUNTS> {
    type State = Option<i64>;
    type Op = Keyed;
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let mut by_key = HashMap::<i64, Vec<_>>::new();
        history.iter().for_each(|operation| by_key.entry(operation.op.0).or_default().push(operation.clone()));
        by_key.into_values().collect()
    }

    fn init() -> Option<i64> {
        COUNTS.then_some(0)
    }

    fn step(&state: &Option<i64>, (_, action): &Keyed) -> (bool, Option<i64>) {
        match *action {
            Action::Read(seen) => (seen == state, state),
            Action::Write(new) => (true, Some(new)),
            Action::Cas { old, new, .. } if state == Some(old) => (true, Some(new)),
            Action::Cas { pending, .. } => (pending, state),
            Action::Add(amount) => (true, state.map(|count| count + amount)),
            _ => (false, state),
        }
    }
}

#[derive(Clone)]
struct Row;

impl Model for Row {
    type State = VecDeque<i64>;
    type Op = Keyed;
    type Metadata = ();

    fn init() -> VecDeque<i64> {
        VecDeque::new()
    }

    fn step(state: &VecDeque<i64>, (_, action): &Keyed) -> (bool, VecDeque<i64>) {
        let mut next = state.clone();
        let legal = match *action {
            Action::Put(element) => {
                next.push_back(element);
                true
            }
            Action::Take { front, result } => {
                let taken = if front { next.pop_front() } else { next.pop_back() };
                result.is_none_or(|result| result == taken)
            }
            _ => false,
        };
        (legal, next)
    }
}

fn action(f: &str, value: &Value, keyed: bool, pending: bool) -> Option<Keyed> {
    let (key, value) = if keyed { (value[0].as_i64()?, &value[1]) } else { (0, value) };
    let action = match f {
        "read" if pending => return None,
        "read" => Action::Read(value.as_i64()),
        "write" => Action::Write(value.as_i64()?),
        "cas" => Action::Cas { old: value[0].as_i64()?, new: value[1].as_i64()?, pending },
        "add" => Action::Add(value.as_i64()?),
        "enqueue" | "push" => Action::Put(value.as_i64()?),
        _ => Action::Take { front: f == "dequeue", result: (!pending).then(|| value.as_i64()) },
    };
    Some((key, action))
}

fn check<M: Model<Op = Keyed>>(path: &str, keyed: bool, limit: Duration) -> std::io::Result<()> {
    let (mut reader, mut line, mut now) =
        (BufReader::with_capacity(1 << 16, std::fs::File::open(path)?), String::new(), 0);
    let (mut open, mut history) = (HashMap::new(), Vec::<Operation<M>>::new());
    let mut record = |op: Option<Keyed>, call_time, return_time| {
        history.extend(op.map(|op| Operation { client_id: None, call_time, return_time, op, metadata: None }));
    };
    while reader.read_line(&mut line)? > 0 {
        now += 1;
        let event: Event = serde_json::from_str(&line)?;
        if let (Some(kind), Some(process), Some(f)) = (event.kind, event.process.and_then(|id| id.as_u64()), event.f) {
            match (kind, open.remove(&process)) {
                ("invoke", _) => drop(open.insert(process, (now, action(f, &event.value, keyed, true)))),
                ("ok", Some((call, _))) => record(action(f, &event.value, keyed, false), call, now),
                ("info", Some((call, op))) => record(op, call, i64::MAX),
                _ => {}
            }
        }
        line.clear();
    }
    open.into_values().for_each(|(call, op)| record(op, call, i64::MAX));
    println!("{:?}", check_operations_timeout::<M>(&history, limit));
    Ok(())
}

fn main() -> std::io::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let limit = Duration::from_secs(args[1].parse().expect("a number of seconds"));
    args[2..].iter().try_for_each(|path| match args[0].as_str() {
        "log" => table::check::<stores::Log>(path, limit),
        "map" => table::check::<stores::Map>(path, limit),
        "counter" => check::<Cell<true>>(path, false, limit),
        "queue" | "stack" => check::<Row>(path, false, limit),
        model => check::<Cell<false>>(path, model == "keyed", limit),
    })
}
