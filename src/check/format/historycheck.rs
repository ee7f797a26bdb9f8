//! The `historycheck` format: one JSON object with a model, an initial state and call and return records.
//!
//! Functions and arguments get Jepsen's names and shapes. Results stay as they are, for the models to judge.

use foldhash::HashSet;

use super::ReadError;
use super::record::Record;
use crate::kernel::budget::Budget;
use crate::kernel::history::{Dialect, History, Op, Status};
use crate::kernel::text::scan::Scanner;
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

/// The greatest integer that the format's numbers, which are doubles, hold exactly.
const LARGEST_NUMBER: i64 = (1 << 53) - 1;
/// The format's bounded queue always holds this many.
const CAPACITY: i64 = 3;

/// An input's `type`, the function that it stands for, and the fields that make its argument.
type Function = (&'static str, &'static str, &'static [&'static str]);

const READ: Function = ("read", "read", &[]);
const REGISTER: &[Function] = &[READ, ("write", "write", &["value"]), ("cas", "cas", &["expected", "value"])];
const QUEUE: &[Function] = &[("enqueue", "enqueue", &["value"]), ("dequeue", "dequeue", &[])];
const LOCK: &[Function] = &[("acquire", "acquire", &[]), ("release", "release", &[])];
const SET: &[Function] =
    &[("add", "add", &["value"]), ("contains", "contains", &["value"]), ("remove", "remove", &["value"])];
const COUNTER: &[Function] = &[READ, ("increment", "increment", &["by"]), ("decrement", "decrement", &["by"])];

/// The model that the format's `name` stands for, its functions, and whether each input has a key.
fn model(name: &str) -> Option<(&'static str, &'static [Function], bool)> {
    Some(match name {
        "register" => ("cas-register", REGISTER, false),
        "kv_register" => ("kv-register", REGISTER, true),
        "max_register" => ("max-register", &REGISTER[..2], false),
        "min_register" => ("min-register", &REGISTER[..2], false),
        "lww_register" => ("lww-register", &[READ, ("write", "write", &["value", "at"])], false),
        "flag" => ("flag", &[READ, ("set", "set", &[])], false),
        "map" => ("map", &[("get", "get", &[]), ("put", "put", &["value"]), ("remove", "remove", &[])], true),
        "lww_map" => ("lww-map", &[("get", "get", &[]), ("set", "put", &["value", "at"])], true),
        "set" => ("set", SET, false),
        "grow_only_set" => ("g-set", &SET[..2], false),
        "two_phase_set" => ("two-phase-set", SET, false),
        "lww_set" => (
            "lww-set",
            &[
                ("add", "add", &["element", "at"]),
                ("remove", "remove", &["element", "at"]),
                ("contains", "contains", &["element"]),
            ],
            false,
        ),
        "or_set" => (
            "or-set",
            &[
                ("add", "add", &["value", "tag"]),
                ("remove", "remove", &["value", "tag"]),
                ("contains", "contains", &["value"]),
            ],
            false,
        ),
        "multiset" => (
            "multiset",
            &[("add", "add", &["value"]), ("remove", "remove", &["value"]), ("count", "count", &["value"])],
            false,
        ),
        "counter" => ("counter", COUNTER, false),
        "pncounter" => ("pn-counter", COUNTER, false),
        "multi_pncounter" => ("pn-counter", COUNTER, true),
        "queue" => ("queue", QUEUE, false),
        "bounded_queue" => ("bounded-queue", QUEUE, false),
        "stack" => ("stack", &[("push", "push", &["value"]), ("pop", "pop", &[])], false),
        "deque" => (
            "deque",
            &[
                ("push_front", "push-front", &["value"]),
                ("push_back", "push-back", &["value"]),
                ("pop_front", "pop-front", &[]),
                ("pop_back", "pop-back", &[]),
            ],
            false,
        ),
        "priority_queue" => {
            ("priority-queue", &[("push", "insert", &["value", "priority"]), ("pop_min", "poll", &[])], false)
        }
        "lock" => ("mutex", LOCK, false),
        "semaphore" => ("semaphore", LOCK, false),
        "rwlock" => (
            "rw-lock",
            &[
                ("acquire_read", "acquire-read", &[]),
                ("release_read", "release-read", &[]),
                ("acquire_write", "acquire-write", &[]),
                ("release_write", "release-write", &[]),
            ],
            false,
        ),
        _ => return None,
    })
}

/// Reads a whole file, whose byte order mark is gone already.
pub(super) fn read(text: &[u8], budget: &Budget) -> Result<History, ReadError> {
    let mut history = History::default();
    let mut scanner = Scanner::<true>::new(text, 1, &mut history.values);
    scanner.whole_floats = true;
    let (mut name, mut initial, mut records) = (None, None, None);
    let scanned = scanner.fields(|scanner, field| match field {
        b"model" => scanner.value().map(|value| name = Some((value, scanner.line))),
        b"initial" => scanner.value().map(|value| initial = Some(value)),
        b"operations" if scanner.space()? == b'[' => {
            let records = records.insert(Vec::new());
            scanner
                .each(b']', |scanner| Record::next(scanner).map(|record| records.push((scanner.object_line, record))))
        }
        _ => scanner.skip(),
    });
    scanned.and_then(|()| scanner.end()).map_err(|stop| scanner.malformed(stop))?;
    budget.check_time()?;
    let missing = |field| Malformed::new(1, format!("the file needs {field}"));
    let ((name, name_line), records) =
        (name.ok_or(missing("a \"model\""))?, records.ok_or(missing("a list of \"operations\""))?);
    let (mut initial, name) = (initial.ok_or(missing("an \"initial\" state"))?, history.values.label(name));
    let Some((model, functions, keyed)) = model(&name) else {
        return Err(
            Malformed::new(name_line, format!("{name:?} is not a model of this format that histsweep has")).into()
        );
    };
    if keyed && history.values.as_map(initial).is_none() {
        return Err(missing("an \"initial\" object, with an entry for each key that starts with a value").into());
    } else if model == "bounded-queue" {
        let fields = [("items", initial), ("capacity", history.values.int(CAPACITY))]
            .map(|(name, value)| [history.values.text(name), value]);
        initial = history.values.map(fields.into());
    }
    let (mut intervals, mut ids, mut events) = (Vec::new(), HashSet::default(), HashSet::default());
    for (line, record) in &records {
        let (op, (call, ret)) = operation(record, *line, functions, keyed, &mut history.values)
            .map_err(|cause| Malformed::new(*line, cause))?;
        if !ids.insert(record.get("id").map_err(|cause| Malformed::new(*line, cause))?) {
            return Err(Malformed::new(*line, "another operation has this id").into());
        } else if !events.insert(call) || ret.is_some_and(|ret| !events.insert(ret)) {
            return Err(Malformed::new(*line, "another event has this operation's call or return number").into());
        }
        history.ops.push(op);
        intervals.push((call, ret));
    }
    history.place(&intervals);
    let header = &mut history.header;
    (header.model, header.initial, header.dialect, header.keys_split) =
        (Some(model.into()), Some(initial), Dialect::Historycheck, true);
    Ok(history)
}

fn operation(
    record: &Record,
    line: u32,
    functions: &[Function],
    keyed: bool,
    values: &mut Values,
) -> Result<(Op, (i64, Option<i64>)), String> {
    let input = Record::of(record.get("input")?, "input", values)?;
    let kind = values.label(input.get("type")?);
    let &(_, f, fields) = functions
        .iter()
        .find(|function| function.0 == kind)
        .ok_or_else(|| format!("the model has no input of type {kind:?}"))?;
    let argument = match *fields {
        [] => Value::NIL,
        ["by"] if input.optional("by").is_some() && input.integer("by", values)? < 1 => {
            return Err("\"by\" must be 1 or more".into());
        }
        ["by"] => input.optional("by").unwrap_or(Value::NIL),
        [field] => input.get(field)?,
        _ => values.list(&fields.iter().map(|field| input.get(field)).collect::<Result<Vec<_>, _>>()?),
    };
    let mut op = Op::invoked(record.get("client")?, values.text(f), argument, 0, line);
    match input.optional("key") {
        _ if keyed => op.key = input.get("key")?,
        Some(_) => return Err("the input has a key, but the model is of one object".into()),
        None => {}
    }
    let number = |name| {
        Some(record.integer(name, values)?)
            .filter(|number| (0..=LARGEST_NUMBER).contains(number))
            .ok_or(format!("{name:?} must be from 0 to 2^53-1"))
    };
    let call = number("call")?;
    let ret = record.optional("return").filter(|ret| !ret.is_nil()).map(|_| number("return")).transpose()?;
    match (ret, record.optional("output")) {
        (Some(ret), Some(_)) if ret <= call => {
            return Err(format!("the operation returns at {ret}, not after its call at {call}"));
        }
        (Some(_), Some(output)) => (op.status, op.output, op.ret_line) = (Status::Ok, output, line),
        (None, None) => {}
        _ => return Err("an operation has both a \"return\" and an \"output\", or neither if it is pending".into()),
    }
    Ok((op, (call, ret)))
}
