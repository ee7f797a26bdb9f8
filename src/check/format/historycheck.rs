//! The `historycheck` format: one JSON object with a model, an initial state and call and return records.
//!
//! Functions and arguments get Jepsen's names and shapes. Results stay as they are, for the models to judge.

use foldhash::HashSet;

use super::ReadError;
use super::record::{Field, Records};
use crate::kernel::budget::Budget;
use crate::kernel::history::{Dialect, Header, History, Op, Status};
use crate::kernel::text::scan::{Scanner, Stop};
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

const OPERATION_FIELDS: [&str; 6] = ["id", "client", "call", "return", "input", "output"];
const INPUT_FIELDS: [&str; 9] = ["type", "key", "value", "expected", "by", "at", "element", "tag", "priority"];

/// Reads a whole file, whose byte order mark is gone already.
pub(super) fn read(text: &[u8], budget: &Budget) -> Result<History, ReadError> {
    let missing = |field| Malformed::new(1, format!("the file needs {field}"));
    let (name, name_line) = model_name(text)?.ok_or(missing("a \"model\""))?;
    let Some((model, functions, keyed)) = model(&name) else {
        let cause = format!(
            "{name:?} is not a historycheck model that histsweep reads; check its spelling against docs/reference/formats.md"
        );
        return Err(Malformed::new(name_line, cause).into());
    };

    let mut values = Values::default();
    let mut scanner = Scanner::<true>::new(text, 1, &mut values);
    scanner.whole_floats = true;
    let (mut initial, mut operations) = (None, None);
    let scanned = scanner.fields(|scanner, field| match field {
        b"initial" => scanner.value().map(|value| initial = Some(value)),
        b"operations" if scanner.space()? == b'[' => {
            let operations = operations.insert(Operations::new(functions, keyed));
            scanner.each(b']', |scanner| operations.read_one(scanner))
        }
        _ => scanner.skip(),
    });
    scanned.and_then(|()| scanner.end()).map_err(|stop| scanner.malformed(stop))?;
    budget.check_time()?;
    let operations = operations.ok_or(missing("a list of \"operations\""))?;
    let mut initial = initial.ok_or(missing("an \"initial\" state"))?;
    if keyed && values.as_map(initial).is_none() {
        return Err(missing("an \"initial\" object, with an entry for each key that starts with a value").into());
    } else if model == "bounded-queue" {
        let fields = [("items", initial), ("capacity", values.int(CAPACITY))];
        let fields = fields.map(|(name, value)| [values.text(name), value]);
        initial = values.map(fields.into());
    }
    let header = Header {
        model: Some(model.into()),
        initial: Some(initial),
        dialect: Dialect::Historycheck,
        keys_split: true,
        ..Header::default()
    };
    Ok(History { values, header, ..operations.finish()? })
}

/// The model's name and its line. It nearly always stands first, and the operations cannot be read without it.
fn model_name(text: &[u8]) -> Result<Option<(String, u32)>, Malformed> {
    let mut values = Values::default();
    let mut scanner = Scanner::<true>::new(text, 1, &mut values);
    let mut found = None;
    let scanned = scanner.fields(|scanner, field| {
        if field != b"model" {
            return scanner.skip();
        }
        let name = scanner.value()?;
        found = Some((scanner.values.label(name), scanner.line));
        // The error only stops the scan early. It is ignored below, since `found` is set.
        Err(Stop::Unexpected)
    });
    match scanned {
        Err(stop) if found.is_none() => Err(scanner.malformed(stop)),
        _ => Ok(found),
    }
}

/// The operations that have been read.
struct Operations {
    functions: &'static [Function],
    keyed: bool,
    records: Records<{ OPERATION_FIELDS.len() }>,
    inputs: Records<{ INPUT_FIELDS.len() }>,
    ops: Vec<Op>,
    intervals: Vec<(i64, Option<i64>)>,
    ids: HashSet<Value>,
    /// The first invalid operation. It is reported only after the whole file has parsed, so syntax errors come first.
    first_fault: Option<Malformed>,
}

type Input = [Field; INPUT_FIELDS.len()];

impl Operations {
    fn new(functions: &'static [Function], keyed: bool) -> Operations {
        Operations {
            functions,
            keyed,
            records: Records::with_fields(OPERATION_FIELDS),
            inputs: Records::with_fields(INPUT_FIELDS),
            ops: Vec::new(),
            intervals: Vec::new(),
            ids: HashSet::default(),
            first_fault: None,
        }
    }

    fn read_one(&mut self, scanner: &mut Scanner<true>) -> Result<(), Stop> {
        let (line, mut input) = (scanner.line, None);
        let record = self.records.next_with(scanner, |scanner, name| {
            if name != "input" {
                return scanner.value();
            }
            input = Some(self.inputs.next(scanner)?);
            Ok(Value::ABSENT)
        })?;
        if let Err(cause) = self.add(&record, &input, line, scanner.values) {
            self.first_fault.get_or_insert(Malformed::new(line, cause));
        }
        Ok(())
    }

    fn add(
        &mut self,
        [id, client, call, ret, input, output]: &[Field; OPERATION_FIELDS.len()],
        input_fields: &Option<Input>,
        line: u32,
        values: &mut Values,
    ) -> Result<(), String> {
        let input @ [_, key, ..] = input.object(input_fields)?;
        let (f, argument) = self.call(input, values)?;
        let mut op = Op::invoked(client.value(values)?, f, argument, 0, line);
        if self.keyed {
            op.key = key.value(values)?;
        } else if !key.is_missing() {
            return Err("the input has a key, but the model is a single object with no keys".into());
        }
        let call = event_number(call, values)?;
        let ret = if ret.is_missing() || ret.is_null() { None } else { Some(event_number(ret, values)?) };
        if ret.is_none() != output.is_missing() {
            return Err("an operation needs both a \"return\" and an \"output\", or neither if it is pending".into());
        }
        if let Some(ret) = ret {
            if ret <= call {
                return Err(format!("the operation returns at {ret}, not after its call at {call}"));
            }
            op = Op { status: Status::Ok, output: output.value(values)?, ret_line: line, ..op };
        }
        if !self.ids.insert(id.value(values)?) {
            return Err("another operation has this id".into());
        }
        self.ops.push(op);
        self.intervals.push((call, ret));
        Ok(())
    }

    /// The function and its argument.
    fn call(&self, input: &Input, values: &mut Values) -> Result<(Value, Value), String> {
        let field = |name: &str| input.iter().find(|field| field.name == name).expect("it is among the input's fields");
        let kind = field("type").value(values)?;
        let Some(&(_, f, names)) = self.functions.iter().find(|function| values.as_text(kind) == Some(function.0))
        else {
            return Err(format!("the model has no input of type {:?}", values.label(kind)));
        };
        let argument = match *names {
            [] => Value::NIL,
            ["by"] if field("by").is_missing() => Value::NIL,
            ["by"] if field("by").integer(values)? < 1 => return Err("\"by\" must be 1 or more".into()),
            [only] => field(only).value(values)?,
            [first, second] => {
                let pair = [field(first).value(values)?, field(second).value(values)?];
                values.list(&pair)
            }
            _ => unreachable!("no function takes more than two fields"),
        };
        Ok((Value::known(f.as_bytes()).unwrap_or_else(|| values.text(f)), argument))
    }

    /// A history that lacks its values and header.
    fn finish(self) -> Result<History, Malformed> {
        if let Some(fault) = self.first_fault {
            return Err(fault);
        }
        let mut history = History { ops: self.ops, ..History::default() };
        let numbers = history.place(&self.intervals);
        if let Some(first) = numbers.windows(2).position(|pair| pair[0] == pair[1]) {
            let has_the_number = |position| position == first as u32 || position == first as u32 + 1;
            let sharers = history.ops.iter().filter(|op| has_the_number(op.call) || has_the_number(op.ret));
            let line = sharers.map(|op| op.call_line).max().unwrap_or_default();
            return Err(Malformed::new(line, "another event has this operation's call or return number"));
        }
        Ok(history)
    }
}

fn event_number(field: &Field, values: &Values) -> Result<i64, String> {
    match field.integer(values)? {
        number @ 0..=LARGEST_NUMBER => Ok(number),
        _ => Err(format!("{:?} must be from 0 to 2^53-1", field.name)),
    }
}
