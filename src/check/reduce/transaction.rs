//! Shrinks a violation among transactions.
//!
//! Every candidate is made by [`derive()`], which refuses a step that could manufacture a violation, and is kept
//! only if it still shows the same anomaly.

use std::ops::Range;

use foldhash::HashSet;

use super::{Arrow, Reduction};
use crate::check::engine::transaction::{Teller, conclude};
use crate::kernel::budget::{Budget, Limits};
use crate::kernel::history::{History, Level, OpId, Step, StepKind};
use crate::kernel::value::Value;
use crate::kernel::verdict::{
    Conclusion, Derivation, DirectAnomaly, Edge, Finding, Proof, Reason, StepId, TransactionDerivation,
    TransactionProof, Transactions,
};
use crate::kernel::verify::transaction::{check, derive};

/// The states for checking the first cut. It is what makes a counterexample at all, so it has a budget of its own.
const FIRST_CUT_STATES: u64 = 10_000_000;

/// Shrinks `history` to the transactions that show `finding`.
pub(super) fn reduce(history: &History, level: Level, finding: &Finding, budget: &Budget) -> Reduction {
    let mut best = first_cut(history, level, finding).unwrap_or_else(|| Candidate::whole(history, finding));
    let minimal = best.shrink(level, budget).is_ok();
    let Candidate { origins, part: mut counterexample, mut finding } = best;
    counterexample.header.level = Some(level);
    if proof_of(&finding).is_some_and(|proof| check(&counterexample, level, proof).is_err()) {
        finding.proof = None;
    }
    let length = |history: &History, at: StepId| history.values.as_items(at.of(history).value).map_or(0, <[_]>::len);
    let is_shortened = |((at, _), &origin)| length(&counterexample, at) < length(history, origin);
    if StepId::all(&counterexample).zip(&origins).any(is_shortened) {
        finding.explanation += " Lists are shown without the elements whose appends were left out.";
    }
    Reduction {
        arrows: arrows(&counterexample, &finding),
        counterexample,
        derivation: Derivation::Transaction(TransactionDerivation { kept: origins }),
        finding,
        legal_prefix: Vec::new(),
        minimal,
    }
}

fn proof_of(finding: &Finding) -> Option<&TransactionProof> {
    if let Some(Proof::Transaction(proof)) = &finding.proof { Some(proof) } else { None }
}

fn arrows(history: &History, finding: &Finding) -> Vec<Arrow> {
    let (Some(TransactionProof::Cycles(refutation)), Ok(recorded)) = (proof_of(finding), Transactions::of(history))
    else {
        return Vec::new();
    };
    let arrow = |edge: &Edge| {
        let [from, to] = edge.ends();
        Arrow { from, to, label: Teller::of(&recorded).label(edge), grounds: Teller::of(&recorded).edge(edge) }
    };
    refutation.sole_cycle().unwrap_or_default().iter().map(arrow).collect()
}

/// Cuts the history down to what the finding cites.
fn first_cut(history: &History, level: Level, finding: &Finding) -> Option<Candidate> {
    let recorded = Transactions::of(history).ok()?;
    let budget = Budget::start(Limits { max_states: Some(FIRST_CUT_STATES), ..Limits::default() });
    let cut = |kept: Vec<StepId>| {
        let derivation = TransactionDerivation { kept: with_sources(&recorded, finding, kept) };
        let part = derive(history, level, &derivation).ok()?;
        let conclusion = conclude(&part, level, &budget);
        let findings = conclusion.findings();
        let finding = findings.iter().find(|found| found.anomaly == finding.anomaly).or(findings.first())?.clone();
        Some(Candidate { origins: derivation.kept, part, finding })
    };
    let named: Vec<StepId> = match proof_of(finding) {
        Some(TransactionProof::Direct(anomaly)) => anomaly.steps(),
        Some(TransactionProof::Cycles(cases)) => {
            cases.cycles().flatten().flat_map(Edge::steps).chain(cases.observed.concat()).collect()
        }
        _ => Vec::new(),
    };
    // Some anomalies rest on steps that their proofs leave unnamed, such as a transaction's own earlier ones.
    let keys: HashSet<Value> = named.iter().map(|at| at.of(history).key).collect();
    let steps = finding.ops.iter().flat_map(|&op| (0..history.op(op).step_count).map(move |step| StepId { op, step }));
    let around = steps.filter(|at| keys.is_empty() || keys.contains(&at.of(history).key)).collect();
    let narrow = cut(named);
    if narrow.as_ref().is_some_and(|it| it.finding.anomaly == finding.anomaly) {
        narrow
    } else {
        cut(around).or(narrow)
    }
}

/// `kept`, and the writes without which its values would come from nowhere, or from elsewhere.
fn with_sources(recorded: &Transactions, finding: &Finding, mut kept: Vec<StepId>) -> Vec<StepId> {
    let (history, proof) = (recorded.history, proof_of(finding));
    let lone_element = match proof {
        Some(&TransactionProof::Direct(
            DirectAnomaly::Garbage { element: Some(element), .. } | DirectAnomaly::Duplicate { element, .. },
        )) => Some(element as usize),
        _ => None,
    };
    let mut needed: HashSet<[Value; 2]> = HashSet::default();
    for Step { kind, key, value } in kept.iter().map(|at| at.of(history)) {
        let values = match (recorded.lists && kind == StepKind::Read, lone_element) {
            (false, _) => std::slice::from_ref(&value),
            (true, Some(element)) => recorded.elements(value).get(element..=element).unwrap_or_default(),
            (true, None) if matches!(proof, Some(TransactionProof::Direct(_))) => recorded.elements(value),
            (true, None) => &[],
        };
        needed.extend(values.iter().map(|&value| [key, value]));
    }
    for (at, step) in StepId::all(history).filter(|(_, step)| step.kind != StepKind::Read) {
        if needed.contains(&[step.key, step.value]) {
            // Without the writes that follow it, an intermediate write would turn into a version.
            let later = (at.step..history.op(at.op).step_count).map(|step| StepId { step, ..at });
            let overwrites = |it: &StepId| it.of(history).kind == StepKind::Write && it.of(history).key == step.key;
            kept.extend(later.filter(overwrites).chain([at]));
        }
    }
    kept.sort_unstable();
    kept.dedup();
    kept
}

/// The budget ended, so a step may be left that applies.
struct Unfinished;

struct Candidate {
    /// Where each step of `part` stands in the original history.
    origins: Vec<StepId>,
    part: History,
    finding: Finding,
}

impl Candidate {
    fn whole(history: &History, finding: &Finding) -> Candidate {
        let mut part = history.clone();
        let kept: Vec<OpId> = history.numbered().filter(|(_, op)| op.step_count > 0).map(|(id, _)| id).collect();
        part.ops.retain(|op| op.step_count > 0);
        let ops = finding.ops.iter().filter_map(|op| kept.binary_search(op).ok()).map(|op| op as OpId).collect();
        let origins = StepId::all(history).map(|(at, _)| at).collect();
        Candidate { origins, part, finding: Finding { ops, ..finding.clone() } }
    }

    /// Deletes transactions in blocks and then singly, then steps likewise, until a whole pass deletes nothing.
    fn shrink(&mut self, level: Level, budget: &Budget) -> Result<(), Unfinished> {
        loop {
            let before = self.origins.len();
            self.pass(level, budget, |part| part.ops.len(), |ops, at, _| ops.contains(&(at.op as usize)))?;
            self.pass(level, budget, |part| part.steps.len(), |steps, _, index| steps.contains(&index))?;
            if self.origins.len() == before {
                return Ok(());
            }
        }
    }

    /// Tries to delete each block of the `count` units, where `is_in` tells the steps that a block holds.
    fn pass(
        &mut self,
        level: Level,
        budget: &Budget,
        count: impl Fn(&History) -> usize,
        is_in: impl Fn(&Range<usize>, StepId, usize) -> bool,
    ) -> Result<(), Unfinished> {
        // Among a few units, blocks would seldom apply and only add to the checks.
        let mut size = if count(&self.part) > 16 { count(&self.part) / 2 } else { 1 };
        while size > 0 {
            let mut start = 0;
            while start < count(&self.part) {
                let block = start..start + size;
                if !self.delete(level, budget, |at, index| is_in(&block, at, index))? {
                    start += size;
                }
            }
            size /= 2;
        }
        Ok(())
    }

    /// Deletes some steps, and what must go with them, if the anomaly survives that.
    fn delete(
        &mut self,
        level: Level,
        budget: &Budget,
        is_doomed: impl Fn(StepId, usize) -> bool,
    ) -> Result<bool, Unfinished> {
        budget.check_time().map_err(|_| Unfinished)?;
        let steps = || StepId::all(&self.part).enumerate();
        let doomed = steps().filter(|&(index, (at, step))| is_doomed(at, index) && step.kind != StepKind::Read);
        let gone: HashSet<[Value; 2]> = doomed.map(|(_, (_, step))| [step.key, step.value]).collect();
        let is_kept = |&(index, (at, step)): &(usize, (StepId, &Step))| {
            !is_doomed(at, index) && (step.kind == StepKind::Write || !gone.contains(&[step.key, step.value]))
        };
        let (kept, origins) = steps().filter(is_kept).map(|(index, (at, _))| (at, self.origins[index])).unzip();
        let Ok(part) = derive(&self.part, level, &TransactionDerivation { kept }) else { return Ok(false) };
        let findings = match conclude(&part, level, budget) {
            Conclusion::Violation(findings) => findings,
            Conclusion::Unknown(why) if matches!(why.reason, Reason::Timeout | Reason::Memory | Reason::States) => {
                return Err(Unfinished);
            }
            _ => return Ok(false),
        };
        let Some(finding) = findings.into_iter().find(|it| it.anomaly == self.finding.anomaly) else {
            return Ok(false);
        };
        *self = Candidate { origins, part, finding };
        Ok(true)
    }
}
