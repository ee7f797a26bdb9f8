//! Finds two operations on a versioned register whose versions rule each other out, whatever the pending ones did.
//!
//! Each update raises the version by one. So two updates cannot both make version 4, two operations cannot show version
//! 4 with different values, and an operation cannot find version 3 after one that left version 4 has returned.

use foldhash::HashMap;

use crate::check::model::HintedHistory;
use crate::check::outcome::Finding;
use crate::kernel::history::{Level, OpId};
use crate::kernel::objects::Claim;
use crate::kernel::objects::versioned::{Clash, VersionedOp};
use crate::kernel::value::Value;
use crate::kernel::verdict::Anomaly;

/// What the operations that have returned say of one version of a key.
#[derive(Default)]
struct Reports {
    /// The update that made it.
    maker: Option<OpId>,
    /// The first that reported its value.
    reporter: Option<OpId>,
}

/// The first of `ops` to return that clashes with an earlier one. `level` is `linearizable` or `sequential`.
pub(in crate::check::engine::object) fn find(hinted: &HintedHistory, level: Level, ops: &[OpId]) -> Option<Finding> {
    hinted.versioned(*ops.first()?)?;
    let history = hinted.history;
    let reported = |&id: &OpId| Some((id, hinted.versioned(id).filter(|op| op.version.is_some())?));
    let mut by_return: Vec<(OpId, VersionedOp)> = ops.iter().filter_map(reported).collect();
    by_return.sort_unstable_by_key(|&(id, _)| history.op(id).ret);

    let mut reports: HashMap<(Value, Option<i64>), Reports> = HashMap::default();
    // The operations that raised the highest version so far, for each key and, at `sequential`, each process.
    let mut records: HashMap<(Value, Value), Vec<OpId>> = HashMap::default();
    for (id, own) in by_return {
        let op = history.op(id);
        let process = if level == Level::Linearizable { Value::NIL } else { op.process };
        let records = records.entry((op.key, process)).or_default();
        let preceding = records.partition_point(|&earlier| history.op(earlier).ret < op.call);
        let highest = records[..preceding].last().copied();

        let report_of = |version| reports.get(&(op.key, version));
        let maker = report_of(own.version).and_then(|report| report.maker);
        let reporters = [own.version, own.version_found()].map(|version| report_of(version)?.reporter);
        for earlier in [maker, highest].into_iter().chain(reporters).flatten() {
            if let Some(clash) = hinted.versioned(earlier)?.clash(&own, Some(earlier) == highest) {
                return Some(describe(hinted, clash, earlier, id));
            }
        }

        if records.last().is_none_or(|&record| hinted.versioned(record).is_some_and(|it| it.version < own.version)) {
            records.push(id);
        }
        if own.found.is_some() {
            reports.entry((op.key, own.version_found())).or_default().reporter.get_or_insert(id);
        }
        if own.written.is_some() {
            let report = reports.entry((op.key, own.version)).or_default();
            report.maker = Some(id);
            report.reporter.get_or_insert(id);
        }
    }
    None
}

fn describe(hinted: &HintedHistory, clash: Clash, earlier: OpId, culprit: OpId) -> Finding {
    let (history, other) = (hinted.history, hinted.history.cite(earlier));
    let (anomaly, fault) = match clash {
        Clash::WentBack => {
            let anomaly = if hinted.is_read_only(culprit) { Anomaly::StaleRead } else { Anomaly::LostWrite };
            (anomaly, format!("found an older version than that of {other}, which had completed before it began"))
        }
        Clash::MadeTwice => {
            (Anomaly::LostWrite, format!("made the same version as {other}, so one of the two was lost"))
        }
        Clash::TwoValues => (Anomaly::Divergence, format!("and {other} show two values for one version")),
    };
    let account = format!("{} {fault}.", history.cite(culprit));
    Finding::claimed(history, anomaly, Claim::VersionsClash(earlier, culprit), &account)
}
