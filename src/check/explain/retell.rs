//! Rewrites a counterexample's explanation so that it is true of the original history, for every workload.
//!
//! An engine explains the counterexample as a history of its own, and blames whichever operation stopped its search.
//! Here the blame goes to the true [culprit](super::culprit), and each operation is [quoted](super::quote) as the source
//! has it.

use super::culprit::{Culprit, Inquest};
use super::quote::{Quoter, original_of};
use crate::check::engine::transaction::Wording;
use crate::check::outcome::Finding;
use crate::check::reduce::{Reduction, reduce};
use crate::check::workload::{Registry, Workload};
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::objects::ObjectStep;
use crate::kernel::transactions::{Expansion, StepId, TransactionProof, Transactions};
use crate::kernel::verdict::{Anomaly, Derivation, Proof, Rejected};

/// An explanation lists a legal order only up to this length. A longer one would not help a reader.
const MOST_ORDERED: usize = 16;

/// The counterexample of a finding about `part`, told in the words of `whole`. The two may be one history.
pub fn reduce_and_retell(
    [whole, part]: [&History; 2],
    level: Level,
    found: &Finding,
    registry: &Registry,
    budget: &Budget,
) -> Result<Reduction, Rejected> {
    let told = |found: &Finding| {
        let mut reduction = reduce(part, level, found, registry, budget)?;
        retell(whole, found, &mut reduction, registry, budget);
        Ok(reduction)
    };
    let reduction = told(found)?;
    match culprit_with_a_source(part, level, found, &reduction, registry) {
        Some(truer) => told(&truer),
        None => Ok(reduction),
    }
}

/// The finding about the true culprit, if the counterexample has dropped the write that it needs.
///
/// In `write 1; write 2; cas [1 3]; read → 3` an engine may blame the read, and the writes then go. The cas seems to
/// need a value that nobody wrote, where in truth a write was lost.
fn culprit_with_a_source(
    part: &History,
    level: Level,
    found: &Finding,
    Reduction { counterexample, finding, derivation, .. }: &Reduction,
    registry: &Registry,
) -> Option<Finding> {
    if !matches!(derivation, Derivation::Object(_)) || !finding.anomaly.is_unsourced() || found.anomaly.is_unsourced() {
        return None;
    }
    let culprit = original_of(part, counterexample.op(*finding.ops.last()?));
    let truer = registry.of(part)?.apply(part)?.ok()?.blame(level, culprit);
    (found.ops.last() != Some(&culprit) && !truer.anomaly.is_unsourced()).then_some(truer)
}

/// Rewrites the finding of `reduction`, which was made from `found` in `whole`.
pub fn retell(whole: &History, found: &Finding, reduction: &mut Reduction, registry: &Registry, budget: &Budget) {
    match &reduction.derivation {
        // Rows are single values, which a counterexample never shortens.
        Derivation::Transaction(_) if Expansion::is_needed(whole) => {}
        Derivation::Transaction(derivation) => {
            let origins = derivation.kept.clone();
            retell_transactions(whole, &origins, reduction);
        }
        // An etcd finding quotes only values that the counterexample has not shortened.
        Derivation::Etcd(_) => {}
        // `rest` retells a further finding before it wraps the derivation in `Rest`.
        Derivation::Rest(_) => {}
        // Its words are the rule's own.
        Derivation::Rule(_) => {}
        Derivation::Object(steps) => {
            // Keep the rule's explanation of the whole history. It is already true of the source, and says more, such
            // as how much was lost.
            let is_isolated = matches!(steps.as_slice(), [ObjectStep::Isolate(_)]);
            if is_isolated && found.proof.is_some() && found.anomaly == reduction.finding.anomaly {
                reduction.finding.explanation.clone_from(&found.explanation);
            }
            // The kernel has found the culprit of an enumerated excerpt in the source itself.
            let is_enumerated = matches!(steps.as_slice(), [ObjectStep::Excerpt(excerpt)] if excerpt.is_enumerated);
            if !is_enumerated && let Some(workload) = registry.of(whole) {
                blame_culprit(whole, workload, reduction, budget);
            }
            requote(whole, &reduction.counterexample, &mut reduction.finding.explanation);
        }
    }
}

/// `origins` says where each step of the counterexample stands in `whole`.
fn retell_transactions(whole: &History, origins: &[StepId], reduction: &mut Reduction) {
    let Reduction { counterexample, finding, arrows, .. } = reduction;
    let (Some(Proof::Transaction(proof)), Ok(recorded)) = (&finding.proof, Transactions::of(counterexample)) else {
        return;
    };
    let quoter = Quoter::new(whole, counterexample);
    let quotes: Vec<String> = origins.iter().map(|origin| quoter.value(origin.of(whole).value)).collect();
    let wording = Wording::quoting(&recorded, &quotes);
    if let Some(explanation) = wording.proof(proof) {
        finding.explanation = explanation;
    }
    if let TransactionProof::Cycles(refutation) = proof {
        for (arrow, edge) in arrows.iter_mut().zip(refutation.sole_cycle().unwrap_or_default()) {
            arrow.grounds = wording.edge(edge);
        }
    }
}

fn blame_culprit(whole: &History, workload: &Workload, reduction: &mut Reduction, budget: &Budget) {
    let Reduction { counterexample, finding, .. } = reduction;
    let (Some(level), Some(&blamed)) = (counterexample.header.level, finding.ops.last()) else { return };
    // A session guarantee is broken by one read, whenever the operations that it saw returned.
    let is_about_order =
        matches!(level, Level::Linearizable | Level::Sequential) && !finding.anomaly.is_session_guarantee();
    if !is_about_order {
        return;
    }
    let inquest = Inquest::new(counterexample, workload, level, budget);
    let Some(Culprit { op, order_before }) = inquest.culprit(blamed) else { return };
    let Some(Ok(hinted)) = workload.apply(counterexample) else { return };
    if op != blamed {
        *finding = Finding { proof: finding.proof.take(), ..hinted.blame(level, op) };
    }
    if let Some(fuller) = hinted.blame_with_near_miss(level, op, |earlier| inquest.near_miss(earlier, op))
        && fuller.anomaly == finding.anomaly
    {
        *finding = Finding { proof: finding.proof.take(), ..fuller };
    }
    if finding.anomaly == Anomaly::NoValidOrder && (2..=MOST_ORDERED).contains(&order_before.len()) {
        let place = |&id: &OpId| whole.locate(whole.op(original_of(whole, counterexample.op(id))));
        let places: Vec<String> = order_before.iter().map(place).collect();
        finding.explanation +=
            &format!(" Until it returned, the operations shown had such an order: {}.", places.join(", then "));
    }
}

/// Puts the source's words in place of each citation of an operation of `part`.
fn requote(whole: &History, part: &History, explanation: &mut String) {
    let quoter = Quoter::new(whole, part);
    for (id, op) in part.numbered() {
        let original = original_of(whole, op);
        // Most operations of a long counterexample are not cited.
        if !explanation.contains(&part.locate(op)) && !explanation.contains(&whole.locate(whole.op(original))) {
            continue;
        }
        let quoted = whole.cite_as(whole.op(original), &quoter.operation(id, whole.op(original)));
        for cited in [whole.cite(original), part.cite(id)] {
            // A citation may begin a sentence, so its first letter is left as it stands.
            *explanation = explanation.replace(&cited[1..], &quoted[1..]);
        }
    }
}
