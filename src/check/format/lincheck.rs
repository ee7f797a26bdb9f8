//! The `lincheck` format: one operation a line, with its interval on a clock.

use super::ReadError;
use super::defaults::Named;
use super::record::{Field, Records};
use crate::kernel::history::{Dialect, History, Op, Status};
use crate::kernel::text::scan::{Scanner, Stop};
use crate::kernel::text::window::Window;
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::{Malformed, Reason, Remedy, Setting, Undecided};

struct Reader {
    operations: Records<5>,
    kinds: Records<4>,
    results: Records<2>,
}

/// The fields of one line, and of the two objects in it.
struct Line {
    operation: [Field; 5],
    kind: Option<[Field; 4]>,
    result: Option<[Field; 2]>,
}

pub(super) fn read(window: &mut Window) -> Result<History, ReadError> {
    let (mut history, mut intervals) = (History::default(), Vec::new());
    let mut reader = Reader {
        operations: Records::with_fields(["process", "start", "end", "kind", "result"]),
        kinds: Records::with_fields(["tag", "value", "expected", "new"]),
        results: Records::with_fields(["tag", "value"]),
    };
    window.each_line(|text, number| {
        if !text.trim_ascii_start().is_empty() {
            let mut scanner = Scanner::new(text, number, &mut history.values);
            scanner.whole_floats = true;
            let line = reader.line(&mut scanner).map_err(|stop| scanner.malformed(stop))?;
            let (op, interval) =
                line.operation(number, &mut history.values).map_err(|cause| Malformed::new(number, cause))?;
            history.ops.push(op);
            intervals.push(interval);
        }
        Ok(history.bytes())
    })?;
    history.place(&intervals);
    history.header.dialect = Dialect::Lincheck;
    history.header.keys_split = true;
    Ok(history)
}

impl Reader {
    fn line(&mut self, scanner: &mut Scanner<true>) -> Result<Line, Stop> {
        let (mut kind, mut result) = (None, None);
        let operation = self.operations.next_with(scanner, |scanner, name| {
            match name {
                "kind" => kind = Some(self.kinds.next(scanner)?),
                "result" => result = Some(self.results.next(scanner)?),
                _ => return scanner.value(),
            }
            Ok(Value::ABSENT)
        })?;
        scanner.end()?;
        Ok(Line { operation, kind, result })
    }
}

impl Line {
    fn operation(&self, line: u32, values: &mut Values) -> Result<(Op, (i64, Option<i64>)), String> {
        let [process, start, end, kind, result] = &self.operation;
        let (kind, result) = (kind.object(&self.kind)?, result.object(&self.result)?);
        let (f, input) = call(kind, values)?;
        let output = output(result, values)?;
        let (start, end) = (start.integer(values)?, end.integer(values)?);
        if start > end {
            return Err(format!("the operation ends at {end}, before it starts at {start}"));
        }
        let mut op = Op { ret_line: line, ..Op::invoked(number(process, values)?, f, input, 0, line) };
        if let Some(output) = output {
            op.status = Status::Ok;
            op.output = output;
        }
        Ok((op, (start, Some(end))))
    }
}

/// The function and its argument.
fn call([tag, value, expected, new]: &[Field; 4], values: &mut Values) -> Result<(Value, Value), String> {
    let tag = tag.value(values)?;
    Ok(match values.as_text(tag) {
        Some("Write") => (Value::WRITE, number(value, values)?),
        Some("Append") => (Value::APPEND, number(value, values)?),
        Some("Read") => (Value::READ, Value::NIL),
        Some("Pop") => (Value::POP, Value::NIL),
        Some("Cas") => {
            let pair = [number(expected, values)?, number(new, values)?];
            (Value::CAS, values.list(&pair))
        }
        _ => return Err(format!("the kind {:?} is not Write, Read, Cas, Append or Pop", values.label(tag))),
    })
}

/// `None` for an operation that may not have happened.
fn output([tag, value]: &[Field; 2], values: &mut Values) -> Result<Option<Value>, String> {
    let tag = tag.value(values)?;
    Ok(match values.as_text(tag) {
        Some("Ok") => Some(Value::OK),
        Some("Value") => Some(number(value, values)?),
        Some("Bool") => match value.value(values) {
            Ok(truth @ (Value::TRUE | Value::FALSE)) => Some(truth),
            _ => return Err("a Bool result needs a value of true or false".into()),
        },
        Some("Empty") => Some(Value::NIL),
        Some("Nil") => None,
        _ => return Err(format!("the result {:?} is not Ok, Value, Bool, Empty or Nil", values.label(tag))),
    })
}

fn number(field: &Field, values: &mut Values) -> Result<Value, String> {
    field.integer(values).map(|number| values.int(number))
}

/// The format's tool takes `register` unless told otherwise, and its sets and queues differ only in what `Pop` returns.
pub(super) fn model(history: &History) -> Named {
    let pop = history.ops.iter().find(|op| op.f == Value::POP && op.is_ok());
    match pop.map(|pop| matches!(pop.output, Value::TRUE | Value::FALSE)) {
        Some(true) => Ok(("set", "its Pop returns a boolean".into())),
        Some(false) => Ok(("queue", "its Pop returns an element".into())),
        None if history.ops.iter().all(|op| !matches!(op.f, Value::APPEND | Value::POP)) => {
            Ok(("register", "that is the format's default".into()))
        }
        None => Err(Undecided::new(
            Reason::AmbiguousModel,
            "no Pop completed, so Append could be adding to a set or to a queue",
        )
        .or(Remedy::set(Setting::Model, "set"))
        .or(Remedy::set(Setting::Model, "queue"))),
    }
}

/// Gives a `lincheck` history the start at 0 and the function names that its model expects.
pub(super) fn adapt(history: &mut History) {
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
