//! Decides histories of etcd.
//!
//! Each answer names its revision, which fixes the order of the acknowledged writes. There are three steps.
//!
//! 1. `claims` looks for answers that conflict, in one pass over the `timeline` of each key.
//! 2. `search` looks for a legal order whose changes are what the watches delivered. It has a choice only among leases
//!    and compactions, and at revisions that no answer claims, where `gaps` ranks the pending writes.
//! 3. If there is no such order, `claims` looks for a short proof at the revision where the search got stuck. Otherwise
//!    `refute` builds the general proof.

mod claims;
mod explain;
mod gaps;
mod refute;
mod search;
mod timeline;

use super::schedule::{self, Run, Selection, Strategy, Turn};
use crate::check::outcome::{Conclusion, Finding, Outcome};
use crate::kernel::budget::{Budget, Exhausted};
use crate::kernel::etcd::{Deliveries, EtcdProof, Revision, Writers};
use crate::kernel::verdict::{Proof, Reason, Remedy, Setting, Undecided};
use search::Progress;
use timeline::Timelines;

pub(crate) use explain::finding;

/// The states for each operation that a general proof may take, once the verdict is known.
const PROOF_SHARE: u64 = 1000;

#[derive(Clone, Copy)]
struct Problem<'r, 'a> {
    writers: &'r Writers<'r, 'a>,
    timelines: &'r Timelines<'a>,
    deliveries: &'r Deliveries<'r, 'a>,
}

/// Decides linearizability and the guarantees of watches.
pub(crate) fn check(writers: &Writers, budget: &Budget) -> Outcome {
    let record = writers.record;
    let table = [
        Strategy { name: "revision-conflict", applies: |_| true, run: Run::Once(find_conflicts) },
        Strategy {
            name: "revision-search",
            applies: |_| true,
            run: Run::Restarting { share: 20, attempt: find_order },
        },
        // Before a late violation, the search goes back over many choices that have nothing to do with it.
        Strategy {
            name: "dead-ends",
            applies: |problem: Problem| problem.writers.record.is_complete,
            run: Run::Restarting {
                share: 60,
                attempt: |problem, budget| Ok(problem.general_proof(true, budget)?.map(violation)),
            },
        },
    ];
    let problem = Problem { writers, timelines: &Timelines::of(record), deliveries: &Deliveries::of(record) };
    // The later strategies rely on each watch being in order, so they must never run without the first.
    let outcome = match schedule::run(&table, problem, record.exchanges.len(), Selection::All, budget) {
        Ok(Some(decided)) => Outcome { decided_by: Some(decided.by), ..decided.answer.into() },
        Ok(None) => unreachable!("the search never gives up"),
        Err(exhausted) => Conclusion::Unknown(exhausted.into()).into(),
    };
    if outcome.conclusion.findings().is_empty() && !record.numbered().any(|(_, op, _)| op.is_ok()) {
        let cause = "no request was answered, so the watches cannot be checked; look for each client's operations.json";
        return Conclusion::Unknown(Undecided::new(Reason::NothingObserved, cause)).into();
    }
    outcome
}

/// The general proof by itself, for tests. The outer `None` is for a history with a watch that is out of order.
#[cfg(feature = "internals")]
pub fn dead_ends(history: &crate::History, repeats_pending: bool) -> Option<Option<crate::kernel::etcd::DeadEnds>> {
    let record = crate::kernel::etcd::Record::of(history).ok()?;
    if record.watches.iter().any(|watch| crate::kernel::etcd::watch::breach(watch).is_some()) {
        return None;
    }
    let refutation = refute::run(&Writers::of(&record), &Deliveries::of(&record), repeats_pending, &Budget::default());
    Some(refutation.ok()?.map(|refutation| refutation.proof))
}

fn find_conflicts(Problem { writers, timelines, .. }: Problem, budget: &Budget) -> Turn<Conclusion> {
    let mut claims: Vec<_> = claims::about_requests(writers, timelines).into_iter().collect();
    claims.extend(claims::about_watches(writers));
    // Where requests may be missing, no search can point to the revision at which a watch is wrong.
    if claims.is_empty() && !writers.record.is_complete {
        claims.extend(claims::about_events(writers, timelines, 0..=Revision::MAX, budget)?);
    }
    let findings: Vec<_> = claims.into_iter().map(|claim| finding(writers, claim)).collect();
    Ok(if findings.is_empty() { None } else { Some(Conclusion::Violation(findings)) })
}

fn find_order(problem: Problem, budget: &Budget) -> Turn<Conclusion> {
    let Problem { writers, timelines, deliveries } = problem;
    let mut progress = Progress::default();
    let searched = search::run(writers, timelines, deliveries, &mut progress, budget);
    if let Ok(Some(order)) = searched {
        return Ok(Some(Conclusion::Consistent(Some(Proof::Etcd(EtcdProof::Execution(order))))));
    }
    if let Some(finding) = problem.short_proof(progress.revision + 1, budget)? {
        return Ok(Some(violation(finding)));
    }
    searched?;
    if !writers.record.is_complete {
        let cause =
            "the answers agree with one another, but not with a store that began empty, and none shows that it did";
        let remedy = Remedy::set(Setting::Initial, "null").when("if it began empty and every request is recorded");
        return Ok(Some(Conclusion::Unknown(Undecided::new(Reason::InitialValue, cause).or(remedy))));
    }
    // There is no order. That verdict stands even if its proof turns out to be too large.
    let states = schedule::first_turn(PROOF_SHARE, writers.record.exchanges.len());
    let prove = |repeats_pending| problem.general_proof(repeats_pending, &budget.side(states)).unwrap_or(None);
    let proved = prove(true).or_else(|| prove(false));
    Ok(Some(violation(proved.unwrap_or_else(|| explain::unproved(writers.record, progress)))))
}

impl Problem<'_, '_> {
    /// A watch that is plainly wrong about `revision`.
    fn short_proof(self, revision: Revision, budget: &Budget) -> Result<Option<Finding>, Exhausted> {
        let claim = claims::about_events(self.writers, self.timelines, revision..=revision, budget)?;
        Ok(claim.map(|claim| finding(self.writers, claim)))
    }

    /// Follows every execution to its dead end. If a short proof shows why the furthest ends, that is given instead.
    fn general_proof(self, repeats_pending: bool, budget: &Budget) -> Result<Option<Finding>, Exhausted> {
        let Some(refutation) = refute::run(self.writers, self.deliveries, repeats_pending, budget)? else {
            return Ok(None);
        };
        if let Some(dead_end) = &refutation.furthest
            && let Some(finding) = self.short_proof(dead_end.point.store.revision() + 1, budget)?
        {
            return Ok(Some(finding));
        }
        Ok(Some(explain::refuted(self.writers, refutation)))
    }
}

fn violation(finding: Finding) -> Conclusion {
    Conclusion::Violation(vec![finding])
}
