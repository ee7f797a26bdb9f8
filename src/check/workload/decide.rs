//! Gives a history of objects, or of a workload with a rule, to the engine for its level.

use super::Workload;
use crate::check::engine::{object, scan};
use crate::check::model::HintedHistory;
use crate::check::outcome::{Conclusion, Outcome};
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level};
use crate::kernel::objects::{Claim, ObjectProof};
use crate::kernel::verdict::Proof;

/// The engine's outcome for an object or invariant workload, with no proof checked.
///
/// `hinted` is `None` if a rule decides `level` in one pass over the history. `may_be_linearizable` is false if the
/// search for a linearization, which would also prove a weaker level, has been tried already.
pub(crate) fn object_outcome(
    workload: &Workload,
    history: &History,
    hinted: Option<&HintedHistory>,
    level: Level,
    may_be_linearizable: bool,
    budget: &Budget,
) -> Outcome {
    match (hinted, workload.scan_at(level)) {
        (Some(hinted), _) => {
            let mut outcome = object::check(hinted, level, may_be_linearizable, budget);
            if !workload.specification.has_laws() {
                drop_hinted_claims(&mut outcome.conclusion);
            }
            outcome
        }
        (None, Some(rule)) => scan::check(history, &workload.specification, rule, budget),
        (None, None) => unreachable!("a history is parsed unless a scan decides it"),
    }
}

/// Drops the proofs that rest on a user's hints, such as "this read of a counter exceeds the adds". The kernel trusts
/// only a model's laws, and a user's model has none. Reduction later proves the finding with a state graph.
///
/// A `Malformed` claim is kept, since it needs no hint: the result is illegal in every state.
fn drop_hinted_claims(conclusion: &mut Conclusion) {
    let Conclusion::Violation(findings) = conclusion else { return };
    for finding in findings {
        if !matches!(finding.proof, Some(Proof::Object(ObjectProof::Claim(Claim::Malformed(_))))) {
            finding.proof = None;
        }
    }
}
