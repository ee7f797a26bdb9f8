//! Makes a finding of the evidence against a level: its name, its signature and the transactions that it blames.

use super::decide::Evidence;
use super::wording::Wording;
use crate::check::outcome::Finding;
use crate::kernel::history::{History, OpId, StepKind};
use crate::kernel::transactions::{
    DirectAnomaly, Edge, EdgeKind, Precedence, Refutation, StepId, TransactionProof, Transactions,
};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Proof};

/// Orders direct anomalies so that a cause comes before what it leads to.
pub(super) fn gravity(anomaly: &DirectAnomaly) -> u8 {
    match anomaly {
        DirectAnomaly::Garbage { .. } => 0,
        DirectAnomaly::Mismatched { .. } => 1,
        DirectAnomaly::Omitted { .. } => 2,
        DirectAnomaly::Duplicate { .. } => 3,
        DirectAnomaly::Aborted { .. } => 4,
        DirectAnomaly::DirtyUpdate { .. } => 5,
        DirectAnomaly::Future { .. } => 6,
        DirectAnomaly::Diverging { .. } | DirectAnomaly::Reordered { .. } => 7,
        DirectAnomaly::Intermediate { .. } => 8,
        DirectAnomaly::Internal { .. } => 9,
        DirectAnomaly::LostUpdate { .. } => 10,
    }
}

pub(super) fn finding(recorded: &Transactions, evidence: &Evidence) -> Finding {
    let (history, wording) = (recorded.history, Wording::of(recorded));
    let (anomaly, shape, proof) = match evidence {
        Evidence::Direct(anomaly, _) => (anomaly.name(), "", Some(TransactionProof::Direct(*anomaly))),
        Evidence::Cycles(refutation) => {
            let (anomaly, shape) = name_refutation(history, refutation);
            (anomaly, shape, Some(TransactionProof::Cycles(refutation.clone())))
        }
        Evidence::Unsplit(_) => (Anomaly::NoValidExecution, "", None),
    };
    let mut explanation = proof.as_ref().and_then(|proof| wording.proof(proof)).unwrap_or_default();
    match evidence {
        Evidence::Direct(_, count @ 2..) => explanation += &format!(" The history has {count} of these."),
        Evidence::Unsplit(refutation) => explanation = wording.cases(refutation),
        _ => {}
    }
    let keys = keys(history, evidence);
    Finding {
        anomaly,
        key: keys.first().copied().filter(|&first| keys.iter().all(|&key| key == first)),
        ops: transactions(evidence),
        explanation,
        signature: format!("{anomaly}{shape}"),
        proof: proof.map(Proof::Transaction),
    }
}

/// The keys that the evidence speaks of, with repeats.
pub(super) fn keys(history: &History, evidence: &Evidence) -> Vec<Value> {
    evidence.steps().iter().map(|at| at.of(history).key).collect()
}

/// Every transaction that the evidence needs, once: first those that only give grounds, then those on its cycles.
fn transactions(evidence: &Evidence) -> Vec<OpId> {
    let mut all: Vec<OpId> = evidence.steps().iter().map(|at| at.op).collect();
    if let Evidence::Cycles(refutation) | Evidence::Unsplit(refutation) = evidence {
        all.extend(refutation.cycles().flatten().map(|edge| edge.ends()[0]));
    }
    let mut seen = foldhash::HashSet::default();
    let mut ops: Vec<OpId> = all.into_iter().rev().filter(|&op| seen.insert(op)).collect();
    ops.reverse();
    ops
}

/// The anomaly, and what its signature adds to the name.
fn name_refutation(history: &History, refutation: &Refutation) -> (Anomaly, &'static str) {
    if is_duplicate_insert(history, refutation.steps()) {
        return (Anomaly::DuplicateInsert, "");
    } else if let Some(cycle) = refutation.sole_cycle() {
        return (name_cycle(history, cycle), shape(cycle));
    }
    // A key that a scan left out has often been empty more than once. That alone should not hide the phantom's name.
    let is_phantom = |cycle: &&[Edge]| cycle.iter().any(|edge| edge.is_phantom(history));
    match refutation.cycles().filter(is_phantom).min_by_key(|cycle| name_cycle(history, cycle)) {
        Some(cycle) if refutation.cycles().all(|cycle| is_phantom(&cycle)) => {
            (name_cycle(history, cycle), shape(cycle))
        }
        _ => (Anomaly::NoValidExecution, ""),
    }
}

/// Whether a proof that cites these steps rests on what inserts found, and on no read.
pub(super) fn is_duplicate_insert(history: &History, cited: impl IntoIterator<Item = StepId>) -> bool {
    let kinds: Vec<StepKind> = cited.into_iter().map(|at| at.of(history).kind).collect();
    kinds.contains(&StepKind::Insert) && !kinds.iter().any(|kind| kind.is_read())
}

/// Elle's name for a cycle. One with a predicate anti-dependency has no `-item`.
pub(super) fn name_cycle(history: &History, cycle: &[Edge]) -> Anomaly {
    use Anomaly::*;
    let count = |kind| cycle.iter().filter(|edge| edge.kind() == kind).count();
    let is_phantom = cycle.iter().any(|edge| edge.is_phantom(history));
    let [plain, with_sessions, with_realtime] = match (count(EdgeKind::Rw), Edge::adjacent_misses(cycle), is_phantom) {
        (0, ..) if count(EdgeKind::Wr) == 0 => [G0, G0Process, G0Realtime],
        (0, ..) => [G1c, G1cProcess, G1cRealtime],
        (1, _, false) => [GSingleItem, GSingleItemProcess, GSingleItemRealtime],
        (1, _, true) => [GSingle, GSingleProcess, GSingleRealtime],
        (_, false, false) => [GNonadjacentItem, GNonadjacentItemProcess, GNonadjacentItemRealtime],
        (_, false, true) => [GNonadjacent, GNonadjacentProcess, GNonadjacentRealtime],
        (_, true, false) => [G2Item, G2ItemProcess, G2ItemRealtime],
        (_, true, true) => [G2, G2Process, G2Realtime],
    };
    match cycle.iter().map(Edge::precedence).max() {
        None | Some(Precedence::None) => plain,
        Some(Precedence::Session) => with_sessions,
        Some(Precedence::Realtime) => with_realtime,
    }
}

/// The edges that make the cycle the anomaly that it is: its anti-dependencies, up to two, or else its weakest
/// dependency. Its length and its other edges are those that the search met first, and differ from run to run.
fn shape(cycle: &[Edge]) -> &'static str {
    let count = |kind| cycle.iter().filter(|edge| edge.kind() == kind).count();
    match (count(EdgeKind::Rw), count(EdgeKind::Wr)) {
        (2.., _) => ":rw,rw",
        (1, _) => ":rw",
        (0, 1..) => ":wr",
        (0, 0) => ":ww",
    }
}
