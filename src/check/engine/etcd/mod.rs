//! Decides histories of etcd.
//!
//! Each answer names its revision, which fixes the order of the acknowledged writes. `claims` looks for answers that
//! conflict, in one pass over the `timeline` of each key. If there are none, `search` looks for a legal order. It has a
//! choice only at revisions that no answer claims, and among leases and compactions; `gaps` ranks the former.

mod claims;
mod explain;
mod gaps;
mod search;
mod timeline;

use crate::kernel::budget::Budget;
use crate::kernel::etcd::Writers;
use crate::kernel::verdict::{Conclusion, EtcdProof, Proof, Reason, Remedy, Setting, Undecided};
use search::Searched;
use timeline::Timelines;

/// Decides linearizability and the guarantees of watches.
pub(crate) fn check(writers: &Writers, budget: &Budget) -> Conclusion {
    let record = writers.record;
    let timelines = Timelines::of(record);
    let claims = claims::about_requests(writers, &timelines).into_iter().chain(claims::about_watches(writers));
    let findings: Vec<_> = claims.map(|claim| explain::finding(writers, claim)).collect();
    if !findings.is_empty() {
        return Conclusion::Violation(findings);
    }
    match search::run(writers, &timelines, budget) {
        Ok(Searched::Order(order)) => Conclusion::Consistent(Some(Proof::Etcd(EtcdProof::Order(order)))),
        Ok(Searched::Stuck(culprit)) if record.is_complete => {
            Conclusion::Violation(vec![explain::no_order(record, culprit)])
        }
        Ok(Searched::Stuck(_)) => {
            let cause =
                "the answers agree with one another, but not with a store that began empty, and none shows that it did";
            let remedy = Remedy::set(Setting::Initial, "null").when("if it began empty and every request is recorded");
            Conclusion::Unknown(Undecided::new(Reason::InitialValue, cause).or(remedy))
        }
        Err(exhausted) => Conclusion::Unknown(exhausted.into()),
    }
}
