//! The `plume` format: one step a line, `r(key,value,session,transaction)` or `w(...)`.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::ReadError;
use crate::kernel::text::window::Window;

use crate::kernel::grouped::Groups;
use crate::kernel::history::{Dialect, History, Op, Status, Step, StepKind};
use crate::kernel::value::{Value, Values};
use crate::kernel::verdict::{Malformed, Transactions};

/// The transaction number of every aborted write.
const ABORTED: i64 = -1;

pub(super) fn read(window: &mut Window) -> Result<History, ReadError> {
    let mut history = History::default();
    let zero = history.values.int(0);
    let mut numbers: HashMap<i64, u32> = HashMap::default();
    let (mut ops, mut steps): (Vec<Op>, Vec<(u32, Step)>) = Default::default();
    window.each_line(|line, number| {
        let (line, held) = (line.trim_ascii_start(), 2 * (size_of_val(&*ops) + size_of_val(&*steps)));
        if line.is_empty() {
            return Ok(held);
        }
        let (step, process, transaction) =
            parse(line, &mut history.values).map_err(|cause| Malformed::new(number, cause))?;
        // A write of 0 only declares the initial value, and an aborted read says nothing.
        if (step.kind == StepKind::Write && step.value == zero)
            || (step.kind == StepKind::Read && transaction == ABORTED)
        {
            return Ok(held);
        }
        let mut begin = |status| {
            let call = 2 * ops.len() as u32;
            let op = Op::invoked(process, Value::TXN, Value::ABSENT, call, number);
            ops.push(Op { status, ret: call + 1, ret_line: number, untimed: true, ..op });
            ops.len() as u32 - 1
        };
        let op = match numbers.entry(transaction) {
            _ if transaction == ABORTED => begin(Status::Failed),
            Entry::Vacant(entry) => *entry.insert(begin(Status::Ok)),
            Entry::Occupied(entry) => *entry.get(),
        };
        let first = &ops[op as usize];
        if first.process != process {
            let cause = format!(
                "transaction {transaction} is in another session on line {}; a transaction belongs to one session",
                first.call_line
            );
            return Err(Malformed::new(number, cause));
        }
        steps.push((op, step));
        Ok(held)
    })?;
    let by_op = Groups::build(ops.len(), |by_op| steps.iter().for_each(|&(op, step)| by_op.add(op, Some(step))));
    ops.into_iter().zip(0..).for_each(|(op, id)| history.push(op, by_op[id].iter().flatten().copied()));
    let header = &mut history.header;
    (header.model, header.initial, header.dialect) = (Some(Transactions::REGISTERS.into()), Some(zero), Dialect::Plume);
    Ok(history)
}

/// A line's step, session and transaction.
fn parse(line: &[u8], values: &mut Values) -> Result<(Step, Value, i64), String> {
    const EXPECTED: &str = "expected r(key,value,session,transaction) or w(key,value,session,transaction)";
    let (kind, fields) = match line {
        [b'r', b'(', fields @ .., b')'] => (StepKind::Read, fields),
        [b'w', b'(', fields @ .., b')'] => (StepKind::Write, fields),
        _ => return Err(EXPECTED.into()),
    };
    let mut fields = str::from_utf8(fields).map_err(|_| EXPECTED)?.split(',').map(str::trim_ascii);
    let mut next = |name: &str| -> Result<i128, String> {
        let field = fields.next().ok_or(EXPECTED)?;
        field
            .parse()
            .map_err(|_| format!("the {name} {:?} is not an integer", field.chars().take(40).collect::<String>()))
    };
    let mut intern = |n: i128| match i64::try_from(n) {
        Ok(n) => values.int(n),
        Err(_) => values.number(&n.to_string()),
    };
    let step = Step { kind, key: intern(next("key")?), value: intern(next("value")?) };
    let session = intern(next("session")?);
    let transaction = i64::try_from(next("transaction")?).ok().filter(|&number| number >= ABORTED);
    let transaction = transaction.ok_or("the transaction must be -1 (aborted) or from 0 to 2^63-1")?;
    if fields.next().is_some() { Err(EXPECTED.into()) } else { Ok((step, session, transaction)) }
}
