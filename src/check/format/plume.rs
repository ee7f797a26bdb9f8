//! The `plume` format: one step a line, `r(key,value,session,transaction)` or `w(...)`.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::ReadError;
use crate::kernel::grouped::Groups;
use crate::kernel::history::{Dialect, History, Op, OpId, Status, Step, StepKind};
use crate::kernel::text::window::Window;
use crate::kernel::transactions::Transactions;
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::Malformed;

/// The transaction number of every aborted write.
const ABORTED: i64 = -1;
const EXPECTED: &str = "expected r(key,value,session,transaction) or w(key,value,session,transaction)";
/// Any integer of this many digits fits 64 bits.
const SAFE_DIGITS: usize = 18;

pub(super) fn read(window: &mut Window) -> Result<History, ReadError> {
    let mut reader = Reader::default();
    window.each_line(|line, number| {
        let line = line.trim_ascii_start();
        if !line.is_empty() {
            reader.add_line(line, number).map_err(|cause| Malformed::new(number, cause))?;
        }
        Ok(size_of_val(&*reader.history.ops) + size_of_val(&*reader.history.steps) + 3 * size_of_val(&*reader.strays))
    })?;
    Ok(reader.finish())
}

#[derive(Default)]
struct Reader {
    history: History,
    /// By the file's transaction number.
    ops: HashMap<i64, OpId>,
    /// The steps that came after another transaction had begun.
    strays: Vec<(OpId, Step)>,
    /// The last line's `session,transaction` as it was spelled, and its operation. Most lines repeat the one before.
    last_owner: Vec<u8>,
    last_op: Option<OpId>,
}

impl Reader {
    #[inline]
    fn add_line(&mut self, line: &[u8], number: u32) -> Result<(), String> {
        let (kind, mut fields) = match line {
            [b'r', b'(', fields @ .., b')'] => (StepKind::Read, fields),
            [b'w', b'(', fields @ .., b')'] => (StepKind::Write, fields),
            _ => return Err(EXPECTED.into()),
        };
        let key = take_value(&mut fields, "key", &mut self.history.values)?;
        let value = take_value(&mut fields, "value", &mut self.history.values)?;
        let step = Step { kind, key, value };
        // A write of 0 only declares the initial value.
        let is_declaration = (kind == StepKind::Write) & (Some(value) == Value::small(0));
        if let Some(op) = self.last_op
            && fields == self.last_owner
        {
            if !is_declaration {
                self.add_step(op, step);
            }
            return Ok(());
        }
        let (session, transaction) = parse_owner(fields, &mut self.history.values)?;
        if is_declaration || (kind == StepKind::Read && transaction == ABORTED) {
            return Ok(());
        }
        let op = self.operation(session, transaction, number)?;
        self.add_step(op, step);
        self.last_op = (transaction != ABORTED).then_some(op);
        fields.clone_into(&mut self.last_owner);
        Ok(())
    }

    /// The operation of a transaction, which begins on `line` if it is new. Each aborted write is one by itself.
    fn operation(&mut self, session: Value, transaction: i64, line: u32) -> Result<OpId, String> {
        let id = self.history.ops.len() as OpId;
        let mut status = Status::Failed;
        if transaction != ABORTED {
            match self.ops.entry(transaction) {
                Entry::Vacant(entry) => entry.insert(id),
                Entry::Occupied(entry) if self.history.op(*entry.get()).process == session => return Ok(*entry.get()),
                Entry::Occupied(entry) => {
                    let line = self.history.op(*entry.get()).call_line;
                    return Err(format!(
                        "transaction {transaction} is in another session on line {line}; a transaction belongs to one session"
                    ));
                }
            };
            status = Status::Ok;
        }
        let op = Op::invoked(session, Value::TXN, Value::ABSENT, 2 * id, line);
        self.history.push(Op { status, ret: op.call + 1, ret_line: line, untimed: true, ..op }, []);
        Ok(id)
    }

    #[inline(always)]
    fn add_step(&mut self, op: OpId, step: Step) {
        if op as usize + 1 == self.history.ops.len() {
            self.history.ops[op as usize].step_count += 1;
            self.history.steps.push(step);
        } else {
            self.strays.push((op, step));
        }
    }

    fn finish(self) -> History {
        let Reader { mut history, strays, .. } = self;
        if !strays.is_empty() {
            let (ops, steps) = (std::mem::take(&mut history.ops), std::mem::take(&mut history.steps));
            let strays =
                Groups::build(ops.len(), |by_op| strays.iter().for_each(|&(op, step)| by_op.add(op, Some(step))));
            for (op, id) in ops.into_iter().zip(0..) {
                let first_steps = &steps[op.first_step as usize..][..op.step_count as usize];
                history.push(op, first_steps.iter().chain(strays[id].iter().flatten()).copied());
            }
        }
        history.header.model = Some(Transactions::REGISTERS.into());
        history.header.initial = Value::small(0);
        history.header.dialect = Dialect::Plume;
        history
    }
}

/// Reads `session,transaction`.
fn parse_owner(mut fields: &[u8], values: &mut Values) -> Result<(Value, i64), String> {
    let session = take_value(&mut fields, "session", values)?;
    let transaction = match leading_digits(fields) {
        Some((number, [])) => Some(number),
        _ if fields.contains(&b',') => return Err(EXPECTED.into()),
        _ => i64::try_from(parse_integer(fields, "transaction")?).ok(),
    };
    match transaction {
        Some(transaction @ ABORTED..) => Ok((session, transaction)),
        _ => Err("the transaction must be -1 (aborted) or from 0 to 2^63-1".into()),
    }
}

/// Takes an integer and the comma after it off the front of `fields`.
#[inline(always)]
fn take_value(fields: &mut &[u8], name: &str, values: &mut Values) -> Result<Value, String> {
    if let Some((number, [b',', rest @ ..])) = leading_digits(fields) {
        *fields = rest;
        return Ok(values.int(number));
    }
    let comma = memchr::memchr(b',', fields).ok_or(EXPECTED)?;
    let number = parse_integer(&fields[..comma], name)?;
    *fields = &fields[comma + 1..];
    Ok(match i64::try_from(number) {
        Ok(number) => values.int(number),
        Err(_) => values.number(&number.to_string()),
    })
}

/// The number that `text` begins with, if it is plain digits and not too many, and the text after it.
#[inline(always)]
fn leading_digits(text: &[u8]) -> Option<(i64, &[u8])> {
    let (mut number, mut length) = (0, 0);
    while let Some(digit @ b'0'..=b'9') = text.get(length) {
        if length == SAFE_DIGITS {
            return None;
        }
        number = 10 * number + i64::from(digit - b'0');
        length += 1;
    }
    (length > 0).then(|| (number, &text[length..]))
}

/// A field with a sign, with spaces or with many digits.
fn parse_integer(field: &[u8], name: &str) -> Result<i128, String> {
    const MOST_QUOTED: usize = 40;
    let field = str::from_utf8(field).map_err(|_| EXPECTED)?.trim_ascii();
    let quoted = || field.chars().take(MOST_QUOTED).collect::<String>();
    field.parse().map_err(|_| format!("the {name} {:?} is not an integer", quoted()))
}
