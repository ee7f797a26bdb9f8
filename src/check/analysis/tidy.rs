//! Rewrites what test suites record in several ways, so that the built-in models need to know only one of them.

use foldhash::HashSet;

use crate::check::format::table::takes_nothing;
use crate::check::format::tuples::as_steps;
use crate::kernel::history::{History, Level, Op, Status};
use crate::kernel::objects::owned_lock::{CLIENT_FIELD, TOKEN_FIELD, is_uuid};
use crate::kernel::value::Value;

/// Renames final reads, gives steps to the transactions that only their completions spell out, and drops set-up.
pub(super) fn tidy(history: &mut History) {
    let final_read = history.values.text("final-read");
    let set_up = ["init", "setup"].map(|name| history.values.text(name));
    let is_untidy = |op: &Op| op.f == final_read || set_up.contains(&op.f) || is_blank_transaction(op);
    if !history.ops.iter().any(is_untidy) {
        return;
    }
    for op in &mut history.ops {
        if op.f == final_read {
            // It is not marked final: a suite that has such reads still judges its earlier ones.
            op.f = Value::READ;
        } else if is_blank_transaction(op) {
            let steps = match op.output {
                Value::ABSENT | Value::NIL => Vec::new(),
                output if let Some(steps) = as_steps(output, &history.values) => steps,
                _ => continue,
            };
            history.gaps.completions_add_steps |= !steps.is_empty();
            op.input = Value::ABSENT;
            op.output = Value::ABSENT;
            op.first_step = history.steps.len() as u32;
            op.step_count = steps.len() as u32;
            history.steps.extend(steps);
        }
    }
    // Drop a set-up operation only if it has no value. One that has may have written it.
    let says_nothing = |op: &Op| op.input.is_nil() && (op.output.is_nil() || op.output == Value::OK);
    history.ops.retain(|op| !(set_up.contains(&op.f) && says_nothing(op)));
    history.compact_steps();
}

fn is_blank_transaction(op: &Op) -> bool {
    op.f == Value::TXN && op.input == Value::NIL
}

/// The updates that need no argument. Any other function without one is a read, and `OK` is a value that it saw.
const UPDATES_WITHOUT_ARGUMENT: [&str; 10] =
    ["acquire", "release", "lock", "unlock", "delete", "remove", "increment", "decrement", "set", "clear"];

/// Normalises an update's result to `ok` if it differs only in letter case, as Redis's `OK` does.
pub(super) fn unify_acknowledgements(history: &mut History) {
    let History { ops, values, .. } = history;
    for spelling in ["OK", "Ok", "oK"] {
        let Some(acknowledgement) = values.find_text(spelling) else { continue };
        for op in ops.iter_mut().filter(|op| op.output == acknowledgement) {
            let verb = values.as_text(op.f).and_then(|name| name.split('-').next()).unwrap_or_default();
            let is_update = UPDATES_WITHOUT_ARGUMENT.contains(&verb) || !(op.input.is_nil() || takes_nothing(op.f));
            if is_update && op.input != acknowledgement {
                op.output = Value::OK;
            }
        }
    }
}

/// Settles what the specification of `model` cannot tell from one operation alone.
pub(super) fn for_model(history: &mut History, model: &str, levels: &[Level]) {
    match model {
        "owned-lock" | "reentrant-lock" | "fenced-lock" => say_whose_pending_calls_are(history),
        "g-set" if levels != [Level::Eventual] => drop_repeated_broadcasts(history),
        _ => {}
    }
}

/// A lock call's argument is usually its owner. In Hazelcast's test it is a token for that one call, and only the
/// result names the owner. A pending call has no result, so the model guesses that a UUID is a token. Where the
/// completed calls show that guess to be wrong, this wraps the argument as `{client: …}` or `{token: …}`.
fn say_whose_pending_calls_are(history: &mut History) {
    let History { ops, values, .. } = history;
    let names_another = |op: &Op| values.field(op.output, CLIENT_FIELD).is_some_and(|client| client != op.input);
    let are_tokens = ops.iter().any(|op| !op.input.is_nil() && names_another(op));
    let field = values.text(if are_tokens { TOKEN_FIELD } else { CLIENT_FIELD });
    for op in ops.iter_mut().filter(|op| op.status == Status::Pending && !op.input.is_nil()) {
        let looks_like_token = values.as_text(op.input).is_some_and(is_uuid);
        if looks_like_token != are_tokens && values.as_map(op.input).is_none() {
            op.input = values.map(vec![[field, op.input]]);
        }
    }
}

/// Removes repeats from the reads of a broadcast test. A message may be delivered twice, but the set model would reject
/// a read that lists an element twice.
fn drop_repeated_broadcasts(history: &mut History) {
    let History { ops, values, .. } = history;
    if !ops.iter().any(|op| op.f == Value::BROADCAST) {
        return;
    }
    for op in ops.iter_mut().filter(|op| op.f == Value::READ) {
        let messages = values.as_items(op.output).unwrap_or_default();
        let mut seen = HashSet::default();
        let distinct: Vec<Value> = messages.iter().copied().filter(|&message| seen.insert(message)).collect();
        if distinct.len() < messages.len() {
            op.output = values.list(&distinct);
        }
    }
}
