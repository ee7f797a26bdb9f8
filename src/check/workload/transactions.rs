//! Elle's workloads, which are transactions over lists or registers, and the ordered map, which shares their engine.

use super::register_readings::READINGS;
use super::{Fit, Survey, Workload, claims_nothing, linearizable};
use crate::check::generate::Generator;
use crate::kernel;
use crate::kernel::history::{History, Level, Op, Step, StepKind};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Reason, Undecided};

pub(super) fn list_append() -> Workload {
    Workload {
        specification: kernel::transactions::list_append(),
        hints: None,
        aliases: &["append", "txn-list-append"],
        summary: "txn of [r k list] and [append k v]".into(),
        recognise: recognise_lists,
        claims: claims_nothing,
        default_level: inferred_level,
        assumptions: &[],
        generator: Some(Generator::Transactions { lists: true }),
    }
}

pub(super) fn rw_register() -> Workload {
    Workload {
        specification: kernel::transactions::rw_register(),
        hints: None,
        aliases: &["wr", "txn-rw-register", "closed-predicate"],
        summary: "txn of [r k v], [w k v], [insert k v], [delete k], [exists k], [rp predicate rows]".into(),
        recognise: recognise_registers,
        claims: claims_nothing,
        default_level: inferred_level,
        assumptions: READINGS,
        generator: Some(Generator::Transactions { lists: false }),
    }
}

pub(super) fn ordered_map() -> Workload {
    Workload {
        specification: kernel::transactions::ordered_map(),
        hints: None,
        aliases: &[],
        summary: "get, put v, delete, and scan [lo hi] across keys".into(),
        recognise: recognise_ordered_map,
        claims: claims_nothing,
        default_level: linearizable,
        assumptions: &[],
        generator: None,
    }
}

/// Elle's default, unless the recording has no real time to hold it to.
fn inferred_level(history: &History) -> Level {
    let is_untimed = !history.ops.is_empty() && history.ops.iter().all(|op| op.untimed);
    if is_untimed { Level::Serializable } else { Level::StrictSerializable }
}

fn recognise_lists(survey: &Survey) -> Fit {
    if survey.has_transactions && holds_lists(survey.history) {
        return Fit::Yes("its transactions append to lists".into());
    }
    Fit::No
}

fn recognise_registers(survey: &Survey) -> Fit {
    if survey.has_transactions && !super::long_fork::fits(survey) {
        return Fit::Yes("its transactions read and write registers".into());
    }
    let history = survey.history;
    let has_known_step =
        |op: &&Op| listed_steps(history, op).iter().any(|&step| Step::parse(step, &history.values).is_some());
    match history.ops.iter().find(has_known_step).and_then(|op| unknown_step(history, op)) {
        Some(undecided) => Fit::Ambiguous(undecided),
        None => Fit::No,
    }
}

fn recognise_ordered_map(survey: &Survey) -> Fit {
    let functions = ["get", "put", "delete", "scan", "read", "write", "select"];
    let has_keys = survey.history.ops.iter().any(|op| op.key != Value::ABSENT);
    survey.fit_if(survey.calls_only(&functions) && survey.calls_any(&["scan", "delete"]) && has_keys)
}

/// The items of a `txn` that was not read as a list of steps.
fn listed_steps<'a>(history: &'a History, op: &Op) -> &'a [Value] {
    if op.f == Value::TXN { history.values.as_items(op.input).unwrap_or_default() } else { &[] }
}

/// Names the step that keeps `op` from being a transaction, if there is one.
pub(crate) fn unknown_step(history: &History, op: &Op) -> Option<Undecided> {
    let values = &history.values;
    let first_unknown = |list: &[Value]| list.iter().copied().find(|&step| Step::parse(step, values).is_none());
    let (line, step) = match first_unknown(listed_steps(history, op)) {
        Some(step) => (op.call_line, step),
        None => (op.ret_line, first_unknown(values.as_items(op.output).filter(|_| op.f == Value::TXN)?)?),
    };
    let cause = format!("line {line} has the step {}, which is not known", values.brief(step));
    Some(Undecided::new(Reason::UnsupportedWorkload, cause))
}

/// Whether something is appended, or else nothing is written and a list is read.
pub(super) fn holds_lists(history: &History) -> bool {
    let has = |kind| history.steps.iter().any(|step| step.kind == kind);
    let reads_a_list = |step: &Step| step.kind == StepKind::Read && history.values.as_items(step.value).is_some();
    let has_registers = || has(StepKind::Write) || history.has_row_steps();
    has(StepKind::Append) || (!has_registers() && history.steps.iter().any(reads_a_list))
}
