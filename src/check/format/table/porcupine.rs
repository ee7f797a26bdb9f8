//! Operations as Porcupine's users write them: no function of their own, but a Go struct for each input and output.
//!
//! What the fields of those structs mean is in the user's Go model, which we do not have. So a built-in model gets only
//! the readings that cannot be wrong. `Ok: false` on a put, for one, may be a refusal or a field that puts never set.
//! Such a file is refused, and an adapter can say what it means.

use foldhash::{HashMap, HashSet};

use super::TableError;
use super::columns::{Column, Columns};
use super::header::{Header, Watched};
use super::unread::Watch;
use super::words::{is_of_a_lock, only_stores, takes_nothing, usual_spelling};
use crate::kernel::history::{Op, Status};
use crate::kernel::value::{Value, Values, View};
use crate::kernel::verdict::{Malformed, Remedy, Setting};

const FUNCTION: [&str; 2] = ["f", "op"];
const KEY: [&str; 1] = ["key"];
const ARGUMENT: [&str; 3] = ["value", "val", "arg"];
const RESULT: [&str; 4] = ["value", "val", "result", "ret"];
const PRESENCE: [&str; 2] = ["exists", "found"];
const ERROR: [&str; 2] = ["err", "error"];

/// An error with one of these in it leaves open whether the operation happened.
const NO_ANSWER: [&str; 5] = ["timeout", "timed out", "deadline", "unknown", "maybe"];

/// Gives each operation without a function the function and key in its input.
///
/// Unless it is to stay `verbatim`, the input and output then give way to the values in them.
pub(super) fn unpack(ops: &mut [Op], verbatim: bool, header: &Header, values: &mut Values) -> Result<(), TableError> {
    let mut ops: Vec<&mut Op> = ops.iter_mut().filter(|op| op.f == Value::ABSENT).collect();
    let mut inputs = Structs::new("Input", header.columns);
    for op in &mut ops {
        let mut input = inputs.open(op.input, op.call_line, values);
        if op.key == Value::ABSENT {
            op.key = input.take(&KEY).map_or(Value::ABSENT, |key| key.value);
        }
        let f = input.take(&FUNCTION).map(|f| f.value);
        if verbatim {
            op.f = f.unwrap_or(Value::ABSENT);
            continue;
        }
        let argument = input.take(&ARGUMENT).map_or(Value::NIL, |argument| argument.value);
        inputs.watch_rest(&input);
        op.f = usual_spelling(f.ok_or_else(|| no_function(op, header, values))?, values);
        op.input = if takes_nothing(op.f) { Value::NIL } else { argument };
    }
    if verbatim {
        return Ok(());
    }
    inputs.finish()?;
    let mut outputs = Structs::new("Output", header.columns);
    let habits = Habits::of(&ops, &outputs, values);
    for op in ops.into_iter().filter(|op| values.as_map(op.output).is_some()) {
        let mut output = outputs.open(op.output, op.ret_line, values);
        if is_unanswered(&mut output)? {
            op.status = Status::Pending;
            op.output = Value::ABSENT;
            continue;
        }
        op.output = result(op, &mut output, &habits)?;
        outputs.watch_rest(&output);
    }
    outputs.finish()
}

fn no_function(op: &Op, header: &Header, values: &Values) -> TableError {
    if values.as_map(op.input).is_none() {
        return header.lacks(Column::F, op.call_line);
    }
    let cause = "there is no function, in a column f or as a field f or op of the input";
    TableError::Unclear(Malformed::new(op.call_line, cause), vec![adapter_remedy()])
}

fn adapter_remedy() -> Remedy {
    Remedy::change(Setting::Adapter).when("with a script that says what the fields mean")
}

/// Whether the output says that the client got no answer. Fails for an error that may be an answer, as `ErrNoKey` is.
fn is_unanswered(output: &mut Struct) -> Result<bool, TableError> {
    let values = output.values;
    if output.take(&["unknown"]).is_some_and(|unknown| !is_zero(unknown.value, values)) {
        return Ok(true);
    }
    let Some(error) = output.take(&ERROR).filter(|error| !is_zero(error.value, values)) else { return Ok(false) };
    let text = values.as_text(error.value).unwrap_or_default().to_ascii_lowercase();
    if text == "ok" {
        return Ok(false);
    }
    if NO_ANSWER.iter().any(|word| text.contains(word)) && !text.contains("key") {
        return Ok(true);
    }
    Err(output.unclear(error, "may be an answer, a refusal or no answer at all"))
}

/// The result in the output of `op`. It takes the fields that it reads.
fn result(op: &Op, output: &mut Struct, habits: &Habits) -> Result<Value, TableError> {
    let values = output.values;
    let name = values.as_text(op.f).unwrap_or_default();
    let ok = output.take_flag(&["ok"]);
    let asks_for_presence = matches!(name, "contains" | "remove" | "delete");
    let found = if takes_nothing(op.f) || asks_for_presence { output.take_flag(&PRESENCE) } else { None };
    if let Some(found) = found.filter(|_| asks_for_presence) {
        if op.f != Value::CONTAINS && !habits.finds.contains(&op.f) {
            return Err(output.unclear(found, "is never true, so it may not have been recorded"));
        }
        return Ok(found.value);
    }
    match ok {
        Some(ok) if matches!(op.f, Value::CAS | Value::CONTAINS) => return Ok(ok.value),
        Some(ok) if is_of_a_lock(op.f, values) && habits.succeeds.contains(&op.f) => return Ok(ok.value),
        // Beside `Exists`, a flag that no read sets is there for `cas`.
        Some(_) if found.is_some() && !habits.succeeds.contains(&op.f) => {}
        Some(ok) if ok.value == Value::FALSE => {
            return Err(output.unclear(ok, "may mean a failure, a missing key or nothing"));
        }
        _ => {}
    }
    let value = match habits.result_field(op.f) {
        Some(name) => output.take(&[name]).map_or(Value::NIL, |field| field.value),
        None if only_stores(op.f) || output.fields.is_empty() || ok.is_some() || found.is_some() => Value::NIL,
        // A map such as a bank's balances is the result as a whole.
        None => {
            output.fields.clear();
            op.output
        }
    };
    match found {
        Some(found) if found.value == Value::FALSE && !is_zero(value, values) => {
            Err(output.unclear(found, "stands beside a value"))
        }
        Some(found) if !habits.finds.contains(&op.f) && habits.writes_zero => {
            Err(output.unclear(found, "is never true, so the value beside it may be one that was written"))
        }
        Some(found) if found.value == Value::FALSE => Ok(Value::NIL),
        // Go writes every field of a struct, also for a function that has no result.
        _ if is_zero(value, values) && !takes_nothing(op.f) && !habits.answers.contains(&op.f) => {
            Ok(if value == Value::FALSE && !only_stores(op.f) { value } else { Value::NIL })
        }
        _ => Ok(value),
    }
}

/// What the outputs of each function look like over the whole file.
#[derive(Default)]
struct Habits<'a> {
    /// The functions for which `Ok` is ever true.
    succeeds: HashSet<Value>,
    /// Those for which `Exists` or `Found` is ever true.
    finds: HashSet<Value>,
    /// Those for which any other field is ever set.
    answers: HashSet<Value>,
    /// The names of those other fields.
    other_fields: HashMap<Value, HashSet<&'a str>>,
    /// Whether 0, false or the empty string is ever written.
    writes_zero: bool,
}

impl<'a> Habits<'a> {
    fn of(ops: &[&mut Op], outputs: &Structs<'a>, values: &'a Values) -> Habits<'a> {
        let mut habits = Habits::default();
        for op in ops {
            habits.writes_zero |= only_stores(op.f) && !op.input.is_nil() && is_zero(op.input, values);
            let mut output = outputs.open(op.output, op.ret_line, values);
            if output.take_flag(&["ok"]).is_some_and(|flag| flag.value == Value::TRUE) {
                habits.succeeds.insert(op.f);
            }
            if output.take_flag(&PRESENCE).is_some_and(|flag| flag.value == Value::TRUE) {
                habits.finds.insert(op.f);
            }
            output.take(&["unknown"]);
            output.take(&ERROR);
            for field in output.fields {
                habits.other_fields.entry(op.f).or_default().insert(field.name);
                if !is_zero(field.value, values) {
                    habits.answers.insert(op.f);
                }
            }
        }
        habits
    }

    /// The field that holds the function's result: one with a usual name, or else the only one.
    fn result_field(&self, f: Value) -> Option<&'a str> {
        let names = self.other_fields.get(&f)?;
        let usual = RESULT.into_iter().find(|usual| names.iter().any(|name| name.eq_ignore_ascii_case(usual)));
        usual.or(if names.len() == 1 { names.iter().next().copied() } else { None })
    }
}

#[derive(Clone, Copy)]
struct Field<'a> {
    name: &'a str,
    value: Value,
}

/// The fields of one input or output that have not been read yet.
struct Struct<'a> {
    /// `Input` or `Output`.
    side: &'static str,
    line: u32,
    fields: Vec<Field<'a>>,
    columns: &'a Columns,
    values: &'a Values,
}

impl<'a> Struct<'a> {
    /// Takes the first of `names` that it has, in any letter case.
    fn take(&mut self, names: &[&str]) -> Option<Field<'a>> {
        let position = |name: &&str| self.fields.iter().position(|field| field.name.eq_ignore_ascii_case(name));
        names.iter().find_map(position).map(|position| self.fields.remove(position))
    }

    /// The same, but a field that is no boolean stays.
    fn take_flag(&mut self, names: &[&str]) -> Option<Field<'a>> {
        let field = self.take(names)?;
        if matches!(field.value, Value::TRUE | Value::FALSE) {
            return Some(field);
        }
        self.fields.push(field);
        None
    }

    fn unclear(&self, field: Field, why: &str) -> TableError {
        let name = format!("{}.{}", self.side, field.name);
        refusal(format!("{name} is {}, which {why}", self.values.brief(field.value)), &name, self.line, self.columns)
    }
}

fn refusal(cause: String, field: &str, line: u32, columns: &Columns) -> TableError {
    let remedies = vec![adapter_remedy(), columns.advise_ignoring([field]).when("to leave the field")];
    TableError::Unclear(Malformed::new(line, cause), remedies)
}

/// All the inputs, or all the outputs. The fields that are not read are watched, as columns are.
struct Structs<'a> {
    side: &'static str,
    columns: &'a Columns,
    watch: Watch,
    watched: Vec<Watched>,
    /// Of each field in `watched`, or `None` for one that cannot matter.
    numbers: HashMap<String, Option<u16>>,
}

impl<'a> Structs<'a> {
    fn new(side: &'static str, columns: &'a Columns) -> Structs<'a> {
        Structs { side, columns, watch: Watch::default(), watched: Vec::new(), numbers: HashMap::default() }
    }

    /// The fields of `object` that are not null, without those that the user has said to leave.
    fn open<'v>(&self, object: Value, line: u32, values: &'v Values) -> Struct<'v>
    where
        'a: 'v,
    {
        let mut fields = Vec::new();
        for &[name, value] in values.as_map(object).unwrap_or_default() {
            let name = values.as_text(name).unwrap_or_default();
            let is_ignored = !self.columns.is_empty() && self.columns.ignores(&format!("{}.{name}", self.side));
            if !value.is_nil() && !is_ignored {
                fields.push(Field { name, value });
            }
        }
        Struct { side: self.side, line, fields, columns: self.columns, values }
    }

    fn watch_rest(&mut self, rest: &Struct) {
        for field in rest.fields.iter().filter(|field| !is_zero(field.value, rest.values)) {
            if !self.numbers.contains_key(field.name) {
                // A struct has few fields. One that varies is enough to refuse a map with thousands.
                let watched = Watched::named(field.name).filter(|_| self.watched.len() < usize::from(u8::MAX));
                self.numbers.insert(field.name.to_owned(), watched.is_some().then_some(self.watched.len() as u16));
                self.watched.extend(watched);
            }
            if let Some(number) = self.numbers[field.name] {
                self.watch.set(number, rest.values.edn(field.value).to_string().as_bytes());
            }
        }
        self.watch.end_row(rest.line, 0, &self.watched);
    }

    fn finish(self) -> Result<(), TableError> {
        let Some(&(number, line)) = self.watch.varying(&self.watched).first() else { return Ok(()) };
        let name = format!("{}.{}", self.side, self.watched[number].name);
        Err(refusal(format!("the field {name} is not read, and could change the verdict"), &name, line, self.columns))
    }
}

/// Whether Go writes this for a field that was never set.
pub(super) fn is_zero(value: Value, values: &Values) -> bool {
    matches!(values.view(value), View::Nil | View::Bool(false) | View::Int(0) | View::Text(""))
}
