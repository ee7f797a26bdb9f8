//! Tells a history's model from its operations, and its default level.

use foldhash::HashSet;

use crate::history::{Dialect, History, Level, StepKind};
use crate::model::{Entry, Family, balances};
use crate::value::Value;
use crate::verdict::{Reason, Undecided};

/// The first model whose functions include all of a history's is its model.
const BY_FUNCTIONS: &[(&str, &[&str])] = &[
    ("register", &["read", "write"]),
    ("cas-register", &["read", "write", "cas"]),
    ("register", &["r", "w"]),
    ("g-set", &["read", "broadcast"]),
    ("counter", &["read", "add", "increment"]),
    ("pn-counter", &["read", "add", "increment", "decrement"]),
    ("set", &["read", "add", "remove", "contains"]),
    ("multiset", &["read", "add", "remove", "contains", "count"]),
    ("map", &["get", "put", "remove", "delete"]),
    ("kv", &["get", "put", "append"]),
    ("kv-register", &["get", "put", "cas"]),
    ("flag", &["read", "set", "clear"]),
    ("queue", &["enqueue", "dequeue", "peek", "drain"]),
    ("stack", &["push", "pop", "peek"]),
    ("priority-queue", &["insert", "poll", "peek"]),
    ("deque", &["push-front", "push-back", "pop-front", "pop-back"]),
    ("mutex", &["acquire", "release"]),
    ("mutex", &["lock", "unlock"]),
    ("rw-lock", &["acquire-read", "release-read", "acquire-write", "release-write"]),
    ("bank", &["read", "transfer"]),
    ("unique-ids", &["generate"]),
];

/// The model's name, and why.
pub(super) fn model(history: &History, levels: &[Level]) -> Result<(&'static str, String), Undecided> {
    let values = &history.values;
    if history.header.dialect == Dialect::Lincheck {
        return of_lincheck(history);
    } else if history.ops.iter().any(|op| op.input == Value::ABSENT) {
        return Ok(of_transactions(history, levels));
    }
    let mut functions = Vec::new();
    for op in &history.ops {
        if !functions.contains(&op.f) && functions.len() < 16 {
            functions.push(op.f);
        }
    }
    let mut names: Vec<_> = functions.iter().map(|&f| values.label(f)).collect();
    names.sort();
    let why = format!("its functions are {}", names.join(", "));
    let Some(&(model, _)) =
        BY_FUNCTIONS.iter().find(|(_, known)| names.iter().all(|name| known.contains(&name.as_str())))
    else {
        return Err(unsupported(&why));
    };
    let mut results = history
        .ops
        .iter()
        .filter(|op| op.is_ok() && matches!(op.f, Value::READ | Value::GET) && op.output != Value::NIL)
        .map(|op| op.output);
    let empty_text = |result| values.as_text(result) == Some("");
    let model = match model {
        "counter" if functions.contains(&Value::ADD) => match results.next() {
            Some(result) if values.as_items(result).is_some() => "g-set",
            Some(_) => "counter",
            None => {
                return Err(Undecided::new(
                    Reason::AmbiguousModel,
                    "no read shows whether add is a counter's or a set's; pass --model counter or --model g-set",
                ));
            }
        },
        "register" if functions == [Value::READ] => match results.next() {
            Some(result) if values.as_map(result).is_some() && balances(result, values).is_some() => "bank",
            // With no update to go by, the shape of what was read must tell.
            Some(result) if values.as_items(result).is_some() => "g-set",
            _ => "register",
        },
        "map" if functions.iter().all(|f| matches!(*f, Value::GET | Value::PUT)) && results.any(empty_text) => "kv",
        "flag" if history.ops.iter().any(|op| op.f != Value::READ && op.input != Value::NIL) => {
            return Err(unsupported(&why));
        }
        model => model,
    };
    Ok((model, why))
}

/// The format's tool takes `register` unless told otherwise, and its sets and queues differ only in what `Pop` returns.
fn of_lincheck(history: &History) -> Result<(&'static str, String), Undecided> {
    let pop = history.ops.iter().find(|op| op.f == Value::POP && op.is_ok());
    match pop.map(|pop| matches!(pop.output, Value::TRUE | Value::FALSE)) {
        Some(true) => Ok(("set", "its Pop returns a boolean".into())),
        Some(false) => Ok(("queue", "its Pop returns an element".into())),
        None if history.ops.iter().all(|op| !matches!(op.f, Value::APPEND | Value::POP)) => {
            Ok(("register", "that is the format's default".into()))
        }
        None => Err(Undecided::new(
            Reason::AmbiguousModel,
            "no Pop shows whether Append is a set's or a queue's; pass --model set or --model queue",
        )),
    }
}

/// Gives a `lincheck` history the start at 0 and the function names that its model expects.
pub(super) fn adapt_lincheck(history: &mut History) {
    match history.header.model.as_deref() {
        Some("queue") => history.ops.iter_mut().for_each(|op| {
            op.f = match op.f {
                Value::APPEND => Value::ENQUEUE,
                Value::POP => Value::DEQUEUE,
                other => other,
            }
        }),
        Some("register" | "cas-register" | "counter") => {
            history.header.initial = history.header.initial.or(Value::small(0))
        }
        _ => {}
    }
}

pub(super) fn unsupported(why: &str) -> Undecided {
    Undecided::new(
        Reason::UnsupportedWorkload,
        format!("no model fits: {why}; pass --model if one in `histsweep models` does"),
    )
}

fn of_transactions(history: &History, levels: &[Level]) -> (&'static str, String) {
    /// Elle's workloads never repeat a written value, and others do so at once.
    const SAMPLED_STEPS: usize = 2000;
    let lists =
        |step: &crate::history::Step| step.kind == StepKind::Read && history.values.as_items(step.value).is_some();
    let asked = |wanted: &[Level]| levels.iter().all(|level| wanted.contains(level));
    let mut written = HashSet::default();
    let mut writes = history.steps.iter().filter(|step| step.kind == StepKind::Write);
    let (model, why) = if history.steps.iter().any(|step| step.kind == StepKind::Append)
        || (writes.clone().next().is_none() && history.steps.iter().any(lists))
    {
        ("list-append", "its transactions append to lists")
    } else if asked(&[Level::Invariant]) && history.ops.iter().all(|op| matches!(op.f, Value::READ | Value::WRITE)) {
        ("long-fork", "its transactions are named read and write")
    } else if asked(&[Level::Linearizable, Level::Sequential])
        && (!levels.is_empty()
            || writes.by_ref().take(SAMPLED_STEPS).any(|step| !written.insert((step.key, step.value))))
    {
        ("multi-register", "its transactions write registers, and values repeat or the level is an object's")
    } else {
        ("rw-register", "its transactions read and write registers")
    };
    (model, why.into())
}

/// What the workload's own tests claim.
pub(super) fn level(history: &History, entry: &Entry) -> Level {
    let (dialect, ops) = (history.header.dialect, &history.ops);
    let ends_with_reads = match &*entry.name {
        "counter" => ops.iter().any(|op| op.is_final),
        _ => ops.iter().any(|op| op.f == Value::DRAIN),
    };
    match entry.family {
        Family::Transaction if dialect != Dialect::Jepsen => Level::Serializable,
        _ if dialect != Dialect::Jepsen => entry.levels[0],
        _ if entry.levels.contains(&Level::Eventual) && ends_with_reads => Level::Eventual,
        _ => entry.default_level(),
    }
}
