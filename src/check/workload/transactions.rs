//! Elle's workloads: transactions over lists or registers.

use super::register_readings::READINGS;
use super::{Fit, Survey, Workload, claims_nothing};
use crate::check::generate::Generator;
use crate::kernel::history::{History, Level, Step, StepKind};
use crate::kernel::model::catalogue;

pub(super) fn list_append() -> Workload {
    Workload {
        specification: catalogue::list_append(),
        hints: None,
        aliases: &["append", "txn-list-append"],
        summary: "txn of [r k list] and [append k v]".into(),
        recognise: recognise_lists,
        claims: claims_nothing,
        default_level: claimed_level,
        assumptions: &[],
        generator: Some(Generator::Transactions { lists: true }),
    }
}

pub(super) fn rw_register() -> Workload {
    Workload {
        specification: catalogue::rw_register(),
        hints: None,
        aliases: &["wr", "txn-rw-register"],
        summary: "txn of [r k v] and [w k v]".into(),
        recognise: recognise_registers,
        claims: claims_nothing,
        default_level: claimed_level,
        assumptions: READINGS,
        generator: Some(Generator::Transactions { lists: false }),
    }
}

/// Elle's default, unless the recording has no real time to hold it to.
fn claimed_level(history: &History) -> Level {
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
    Fit::No
}

/// Whether something is appended, or else nothing is written and a list is read.
pub(super) fn holds_lists(history: &History) -> bool {
    let has = |kind| history.steps.iter().any(|step| step.kind == kind);
    let reads_a_list = |step: &Step| step.kind == StepKind::Read && history.values.as_items(step.value).is_some();
    has(StepKind::Append) || (!has(StepKind::Write) && history.steps.iter().any(reads_a_list))
}
