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

use super::schedule::{self, Run, Selection, Strategy, Turn};
use crate::kernel::budget::Budget;
use crate::kernel::etcd::Writers;
use crate::kernel::verdict::{Conclusion, EtcdProof, Outcome, Proof, Reason, Remedy, Setting, Undecided};
use search::Searched;
use timeline::Timelines;

#[derive(Clone, Copy)]
struct Problem<'r, 'a> {
    writers: &'r Writers<'r, 'a>,
    timelines: &'r Timelines<'a>,
}

/// Decides linearizability and the guarantees of watches.
pub(crate) fn check(writers: &Writers, budget: &Budget) -> Outcome {
    let table = [
        Strategy { name: "revision-conflict", applies: |_| true, run: Run::Once(find_conflicts) },
        Strategy { name: "revision-search", applies: |_| true, run: Run::Once(find_order) },
    ];
    let problem = Problem { writers, timelines: &Timelines::of(writers.record) };
    // The search does not look at watches, so it must never run without the first strategy.
    match schedule::run(&table, problem, writers.record.exchanges.len(), Selection::All, budget) {
        Ok(Some(decided)) => Outcome { decided_by: Some(decided.by), ..decided.answer.into() },
        Ok(None) => unreachable!("the search never gives up"),
        Err(exhausted) => Conclusion::Unknown(exhausted.into()).into(),
    }
}

fn find_conflicts(Problem { writers, timelines }: Problem, _: &Budget) -> Turn<Conclusion> {
    let claims = claims::about_requests(writers, timelines).into_iter().chain(claims::about_watches(writers));
    let findings: Vec<_> = claims.map(|claim| explain::finding(writers, claim)).collect();
    Ok(if findings.is_empty() { None } else { Some(Conclusion::Violation(findings)) })
}

fn find_order(Problem { writers, timelines }: Problem, budget: &Budget) -> Turn<Conclusion> {
    let record = writers.record;
    Ok(Some(match search::run(writers, timelines, budget)? {
        Searched::Order(order) => Conclusion::Consistent(Some(Proof::Etcd(EtcdProof::Order(order)))),
        Searched::Stuck(culprit) if record.is_complete => {
            Conclusion::Violation(vec![explain::no_order(record, culprit)])
        }
        Searched::Stuck(_) => {
            let cause =
                "the answers agree with one another, but not with a store that began empty, and none shows that it did";
            let remedy = Remedy::set(Setting::Initial, "null").when("if it began empty and every request is recorded");
            Conclusion::Unknown(Undecided::new(Reason::InitialValue, cause).or(remedy))
        }
    }))
}
