//! A set that only grows.

use super::set::{self, SetKind};
use super::{Claims, Fit, Statement, Survey, Workload};
use crate::check::model::hints_of;
use crate::kernel;
use crate::kernel::history::Level;
use crate::kernel::value::Value;

pub(super) fn workload() -> Workload {
    Workload {
        specification: kernel::objects::g_set(),
        hints: hints_of::<kernel::objects::set::Membership>(),
        aliases: &["set-full", "broadcast"],
        summary: "add v (or broadcast v), contains v, read".into(),
        recognise,
        claims,
        default_level: |_| Level::Eventual,
        assumptions: &[],
        generator: Some(set::simulation(SetKind::Growing).into()),
    }
}

fn recognise(survey: &Survey) -> Fit {
    let broadcasts = survey.calls_only(&["read", "broadcast"]) && survey.calls_any(&["broadcast"]);
    let has_no_reads_to_go_by = survey.results().next().is_none() && survey.is_named(&["g-set", "set", "set-full"]);
    let adds = survey.calls_only(&["read", "add"]) && (survey.reads_collections() || has_no_reads_to_go_by);
    survey.fit_if((broadcasts || adds) && survey.lists_what_is_added(&[Value::ADD, Value::BROADCAST]))
}

/// Jepsen's `set-full` checker fails on stale elements only when it is told that the set is linearizable. So a run that
/// failed with stale elements and no lost ones must have claimed that level.
fn claims(run: &Statement) -> Claims {
    let count = |field: &str| run.result_fields.get(field).copied().flatten();
    let failed_on_stale = run.passed == Some(false) && count("stale-count") > Some(0) && count("lost-count") == Some(0);
    Claims { level: failed_on_stale.then_some(Level::Linearizable), initial: None }
}
