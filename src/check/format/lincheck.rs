//! The `lincheck` format: one operation a line, with its interval on a clock.

use super::ReadError;
use super::record::Record;
use crate::kernel::history::{Dialect, History, Op, Status};
use crate::kernel::text::scan::Scanner;
use crate::kernel::text::window::Window;
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

pub(super) fn read(window: &mut Window) -> Result<History, ReadError> {
    let (mut history, mut intervals) = (History::default(), Vec::new());
    window.each_line(|text, line| {
        if !text.trim_ascii_start().is_empty() {
            let mut scanner = Scanner::new(text, line, &mut history.values);
            scanner.whole_floats = true;
            let record = Record::whole(&mut scanner)?;
            let (op, interval) =
                operation(&record, line, &mut history.values).map_err(|cause| Malformed::new(line, cause))?;
            history.ops.push(op);
            intervals.push(interval);
        }
        Ok(history.bytes())
    })?;
    history.place(&intervals);
    (history.header.dialect, history.header.keys_split) = (Dialect::Lincheck, true);
    Ok(history)
}

fn operation(record: &Record, line: u32, values: &mut Values) -> Result<(Op, (i64, Option<i64>)), String> {
    let (kind, result) =
        (Record::of(record.get("kind")?, "kind", values)?, Record::of(record.get("result")?, "result", values)?);
    let number = |record: &Record, name, values: &mut Values| record.integer(name, values).map(|n| values.int(n));
    let (f, input) = match values.label(kind.get("tag")?).as_str() {
        "Write" => (Value::WRITE, number(&kind, "value", values)?),
        "Append" => (Value::APPEND, number(&kind, "value", values)?),
        "Read" => (Value::READ, Value::NIL),
        "Pop" => (Value::POP, Value::NIL),
        "Cas" => {
            let pair = [number(&kind, "expected", values)?, number(&kind, "new", values)?];
            (Value::CAS, values.list(&pair))
        }
        other => return Err(format!("the kind {other:?} is not Write, Read, Cas, Append or Pop")),
    };
    let output = match values.label(result.get("tag")?).as_str() {
        "Ok" => Some(Value::OK),
        "Value" => Some(number(&result, "value", values)?),
        "Bool" => Some(
            result
                .get("value")
                .ok()
                .filter(|value| matches!(*value, Value::TRUE | Value::FALSE))
                .ok_or("a Bool result needs a value of true or false")?,
        ),
        "Empty" => Some(Value::NIL),
        "Nil" => None,
        other => return Err(format!("the result {other:?} is not Ok, Value, Bool, Empty or Nil")),
    };
    let (start, end) = (record.integer("start", values)?, record.integer("end", values)?);
    if start > end {
        return Err(format!("the operation ends at {end}, before it starts at {start}"));
    }
    let mut op = Op { ret_line: line, ..Op::invoked(number(record, "process", values)?, f, input, 0, line) };
    if let Some(output) = output {
        (op.status, op.output) = (Status::Ok, output);
    }
    Ok((op, (start, Some(end))))
}
