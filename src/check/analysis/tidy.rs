//! Settles what Jepsen's suites write in several ways, so that each workload meets one.

use super::keys::as_steps;
use crate::kernel::history::{History, Op};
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
    // One that carries a value may have written it.
    let says_nothing = |op: &Op| op.input.is_nil() && (op.output.is_nil() || op.output == Value::OK);
    history.ops.retain(|op| !(set_up.contains(&op.f) && says_nothing(op)));
    history.compact_steps();
}

fn is_blank_transaction(op: &Op) -> bool {
    op.f == Value::TXN && op.input == Value::NIL
}
