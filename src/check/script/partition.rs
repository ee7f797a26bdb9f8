//! Says which object each operation of a scripted model acts on. Objects are checked apart.

use super::fields::Fields;
use super::program::{Function, Program};
use crate::kernel::history::{History, Op, OpId, Status};
use crate::kernel::model::Call;
use crate::kernel::value::Value;
use crate::kernel::verdict::Malformed;

/// Makes each operation's object its key. A second call changes nothing.
pub(super) fn assign_objects(history: &mut History, program: &Program) -> Result<(), Malformed> {
    if let Some(function) = &program.partition {
        return by_function(history, program, function);
    }
    // A scan that names no key may see them all, so it cannot be checked apart from the writes that name one.
    let effective = || history.ops.iter().filter(|op| op.status != Status::Failed);
    let keyless = effective().find(|op| op.key == Value::ABSENT);
    let keyed = effective().find(|op| op.key != Value::ABSENT);
    let (Some(keyless), Some(keyed)) = (keyless, keyed) else { return Ok(()) };
    if !program.names_key {
        return Err(ambiguous(history, keyless, keyed, program));
    }
    history.join_keys();
    Ok(())
}

fn by_function(history: &mut History, program: &Program, function: &Function) -> Result<(), Malformed> {
    for id in 0..history.ops.len() as OpId {
        let op = *history.op(id);
        if op.status == Status::Failed {
            continue;
        }
        let answer = program.ask(function, &Fields::of(&Call::of(history, &op), program));
        let answer = answer.map_err(|failure| Malformed::new(op.line(), failure.mistake.0))?;
        let object = match answer.to_value(&mut history.values) {
            Value::NIL => Value::ABSENT,
            named => named,
        };
        if program.names_key {
            history.move_to_object(id, object);
        } else {
            history.ops[id as usize].key = object;
        }
    }
    Ok(())
}

fn ambiguous(history: &History, keyless: &Op, keyed: &Op, program: &Program) -> Malformed {
    let cause = format!(
        "this {} has no key, but line {} has one, and {} never looks at op.key. Define partition(op) in the script to \
         say which object each operation acts on: `return op.key` checks each key apart, and `return None` checks all \
         operations together",
        history.values.brief_label(keyless.f),
        keyed.line(),
        program.name
    );
    Malformed::new(keyless.line(), cause)
}
