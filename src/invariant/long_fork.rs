//! Where each key is written once, no two reads disagree on which of two writes came first.

use foldhash::{HashMap, HashSet};

use super::{Key, nothing_observed};
use crate::budget::{Budget, Exhausted};
use crate::history::{Status, StepKind};
use crate::verdict::{Claim, Finding, Judgement, Reason, Undecided};

pub(super) fn judge(key: &Key, budget: &Budget) -> Result<Judgement, Exhausted> {
    let (history, mut meter) = (key.history, budget.meter());
    let (mut written, mut first_before, mut any_read) = (HashSet::default(), HashMap::default(), false);
    let mut fork = None;
    for (id, op) in key.ops.iter().map(|&id| (id, history.op(id))).filter(|(_, op)| op.status != Status::Failed) {
        let steps = history.steps_of(op);
        if steps.iter().any(|step| step.kind == StepKind::Write && (step.value.is_nil() || !written.insert(step.key))) {
            let advice = format!(
                "line {} writes nil or a key for the second time, which long-fork never does; use --model rw-register",
                op.call_line
            );
            return Ok(Judgement::Open(Undecided::new(Reason::UnsupportedWorkload, advice)));
        }
        if !op.is_ok() || fork.is_some() || steps.iter().any(|step| step.kind != StepKind::Read) {
            continue;
        }
        any_read = true;
        for seen in steps.iter().filter(|step| !step.value.is_nil()) {
            meter.spend(steps.len() as u64)?;
            for missed in steps.iter().filter(|step| step.value.is_nil() && step.key != seen.key) {
                first_before.entry((seen.key, missed.key)).or_insert(id);
                fork =
                    fork.or(first_before.get(&(missed.key, seen.key)).map(|&other| (other, id, seen.key, missed.key)));
            }
            meter.hold(first_before.capacity() * 13)?;
        }
    }
    let Some((other, id, seen, missed)) = fork else {
        return Ok(if any_read { Judgement::Holds } else { nothing_observed("read") });
    };
    let [seen, missed] = [seen, missed].map(|key| history.values.brief(key));
    let account = format!(
        "{} saw key {seen} written and not key {missed}, but {} saw the reverse.",
        history.cite(id),
        history.cite(other)
    );
    Ok(Judgement::Broken(Finding::claimed(history, "long-fork", Claim::Fork(other, id), &account)))
}
