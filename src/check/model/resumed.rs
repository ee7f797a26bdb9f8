//! An initial value that names a state by the operations that lead to it.
//!
//! A counterexample begins in the middle of a run, and a user's model may have no way to write that state down. Every
//! model can be taken there, though:
//!
//! ```json
//! {"histsweep.after": [{"f": "append", "input": 7, "output": 1, "process": 0}], "from": []}
//! ```
//!
//! `from` is the initial value that the run had, if it had one. An operation with no `output` is pending. Where a step
//! has several outcomes, `outcome` says which one it took, counting from 0.

use crate::kernel::history::{Conventions, History};
use crate::kernel::model::{Call, Specification};
use crate::kernel::objects::verify::Update;
use crate::kernel::value::{Syntax, Value, Values};

const AFTER: &str = "histsweep.after";
const FROM: &str = "from";

/// The JSON for the state that `updates` lead to from the initial value `from`. `None` if one is a transaction.
pub(crate) fn initial_after(history: &History, from: Option<Value>, updates: &[Update]) -> Option<String> {
    let field = |name: &str, value: Value| format!("\"{name}\":{}", history.values.print(value, Syntax::Json));
    let mut operations = Vec::new();
    for update in updates {
        let op = history.op(update.op);
        let mut fields = vec![field("f", op.f), field("input", op.input.present()?), field("process", op.process)];
        if let Some(key) = op.key.present() {
            fields.push(field("key", key));
        }
        if op.is_ok() {
            fields.push(field("output", op.output));
        }
        if update.outcome > 0 {
            fields.push(format!("\"outcome\":{}", update.outcome));
        }
        operations.push(format!("{{{}}}", fields.join(",")));
    }
    let from = from.map_or(String::new(), |from| format!(",{}", field(FROM, from)));
    Some(format!("{{\"{AFTER}\":[{}]{from}}}", operations.join(",")))
}

/// Whether an initial value, or that of one of its keys, lists operations in place of a state.
pub(crate) fn lists_operations(initial: Value, values: &Values) -> bool {
    let has_list = |value| values.field(value, AFTER).is_some();
    has_list(initial) || values.as_map(initial).unwrap_or_default().iter().any(|&[_, of_key]| has_list(of_key))
}

/// The state that `given` stands for. `plain` is the model's own reading of an initial value.
pub(crate) fn initial_state<S: Specification>(
    model: &S,
    given: Option<Value>,
    values: &Values,
    conventions: &Conventions,
    plain: &dyn Fn(Option<Value>) -> Result<S::State, String>,
) -> Result<S::State, String> {
    let Some((given, operations)) = given.and_then(|given| Some((given, values.field(given, AFTER)?))) else {
        return plain(given);
    };
    let mut state = initial_state(model, values.field(given, FROM), values, conventions, plain)?;
    for &operation in values.as_items(operations).ok_or(format!("{AFTER} must be a list of operations"))? {
        let field = |name| values.field(operation, name);
        let call = Call {
            process: field("process").unwrap_or(Value::NIL),
            f: field("f").unwrap_or(Value::NIL),
            key: field("key").unwrap_or(Value::ABSENT),
            input: field("input").unwrap_or(Value::NIL),
            output: field("output"),
            steps: &[],
            values,
            conventions,
        };
        let illegal = || format!("{} in {AFTER} is not legal where it stands", values.brief(operation));
        let op = model.parse(&call).map_err(|_| illegal())?;
        let outcome = field("outcome").and_then(|number| values.as_int(number)).unwrap_or(0);
        let outcomes = model.step(state, &op).map_err(|mistake| mistake.0)?;
        state = outcomes.into_iter().nth(outcome as usize).ok_or_else(illegal)?;
    }
    Ok(state)
}
