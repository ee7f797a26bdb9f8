//! Shrinks a violation among transactions.
//!
//! Every candidate is made by [`derive()`], which refuses a step that could manufacture a violation, and is kept
//! only if it still shows the same anomaly. A case split over repeated values may also become a plain cycle.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::{Arrow, Reduction};
use crate::check::engine::transaction::{Wording, decide_level};
use crate::kernel::budget::{Budget, Limits};
use crate::kernel::history::{History, Level, OpId, Step, StepKind};
use crate::kernel::value::Value;
use crate::kernel::verdict::{
    Conclusion, Derivation, DirectAnomaly, Edge, Finding, Isolation, Proof, Reason, StepId, TransactionDerivation,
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
        Arrow { from, to, label: Wording::of(&recorded).label(edge), grounds: Wording::of(&recorded).edge(edge) }
    };
    refutation.sole_cycle().unwrap_or_default().iter().map(arrow).collect()
}

/// Cuts the history down to what the finding cites.
fn first_cut(history: &History, level: Level, finding: &Finding) -> Option<Candidate> {
    let recorded = Transactions::of(history).ok()?;
    let isolation = Isolation::of(level)?;
    let budget = Budget::start(Limits { max_states: Some(FIRST_CUT_STATES), ..Limits::default() });
    let cut = |kept: Vec<StepId>| {
        let derivation = TransactionDerivation { kept: with_sources(&recorded, isolation, finding, kept) };
        let part = derive(history, level, &derivation).ok()?;
        let conclusion = decide_level(&part, level, &budget);
        let findings = conclusion.findings();
        let finding = findings.iter().find(|found| found.anomaly == finding.anomaly).or(findings.first())?.clone();
        Some(Candidate { origins: derivation.kept, part, finding })
    };
    let named: Vec<StepId> = match proof_of(finding) {
        Some(TransactionProof::Direct(anomaly)) => anomaly.steps(),
        Some(TransactionProof::Cycles(refutation)) => refutation.steps(),
        _ => Vec::new(),
    };
    // Some anomalies rest on steps that their proofs leave unnamed, such as a transaction's own earlier ones.
    let keys: HashSet<Value> = named.iter().map(|at| at.of(history).key).collect();
    let steps = finding.ops.iter().flat_map(|&op| (0..history.op(op).step_count).map(move |step| StepId { op, step }));
    let around = steps.filter(|at| keys.is_empty() || keys.contains(&at.of(history).key)).collect();
    let narrow = cut(named);
    if narrow.as_ref().is_some_and(|it| may_replace(&it.finding, finding)) { narrow } else { cut(around).or(narrow) }
}

/// Whether a part of the history that shows `found` is a counterexample for `original`.
fn may_replace(found: &Finding, original: &Finding) -> bool {
    match (proof_of(original), proof_of(found)) {
        (Some(TransactionProof::Cycles(cases)), Some(TransactionProof::Cycles(_))) if cases.supposes_sources() => true,
        _ => found.anomaly == original.anomaly,
    }
}

/// `kept`, and the writes without which its values would come from nowhere, or from elsewhere.
fn with_sources(
    recorded: &Transactions,
    isolation: Isolation,
    finding: &Finding,
    mut kept: Vec<StepId>,
) -> Vec<StepId> {
    let (history, proof) = (recorded.history, proof_of(finding));
    let mut sources = match proof {
        Some(TransactionProof::Direct(anomaly)) => writes_of_values(recorded, Some(anomaly), &kept),
        _ if recorded.lists || isolation.is_dirty() => writes_of_values(recorded, None, &kept),
        _ => register_sources(recorded, isolation, &kept),
    };
    for at in sources.drain(..) {
        // Without the writes that follow it, an intermediate write would turn into a version.
        let later = (at.step..history.op(at.op).step_count).map(|step| StepId { step, ..at });
        let overwrites =
            |it: &StepId| it.of(history).kind == StepKind::Write && it.of(history).key == at.of(history).key;
        kept.extend(later.filter(overwrites).chain([at]));
    }
    kept.sort_unstable();
    kept.dedup();
    kept
}

/// Every write of a value that one of `kept` has. A list that was read has only those that `anomaly` is about.
fn writes_of_values(recorded: &Transactions, anomaly: Option<&DirectAnomaly>, kept: &[StepId]) -> Vec<StepId> {
    let mut needed: HashSet<[Value; 2]> = HashSet::default();
    for Step { kind, key, value } in kept.iter().map(|at| at.of(recorded.history)) {
        let values = match anomaly {
            _ if !recorded.lists || kind != StepKind::Read => std::slice::from_ref(&value),
            Some(
                &(DirectAnomaly::Garbage { element: Some(index), .. }
                | DirectAnomaly::Duplicate { element: index, .. }),
            ) => recorded.elements(value).get(index as usize..=index as usize).unwrap_or_default(),
            Some(_) => recorded.elements(value),
            None => &[],
        };
        needed.extend(values.iter().map(|&value| [key, value]));
    }
    let is_needed = |step: &Step| step.kind != StepKind::Read && needed.contains(&[step.key, step.value]);
    StepId::all(recorded.history).filter(|(_, step)| is_needed(step)).map(|(at, _)| at).collect()
}

/// The writes among `kept`, those that its reads could have seen, and those that hide the others from them.
fn register_sources(recorded: &Transactions, isolation: Isolation, kept: &[StepId]) -> Vec<StepId> {
    let history = recorded.history;
    let (mut reads, mut sources): (Vec<StepId>, Vec<StepId>) =
        kept.iter().partition(|at| at.of(history).kind == StepKind::Read);
    reads.sort_unstable();
    reads.dedup();
    let mut writes: HashMap<Value, Vec<StepId>> = reads.iter().map(|at| (at.of(history).key, Vec::new())).collect();
    for (at, step) in StepId::all(history).filter(|(_, step)| step.kind != StepKind::Read) {
        if let Some(writes) = writes.get_mut(&step.key) {
            writes.push(at);
        }
    }
    for read in reads {
        let Step { key, value, .. } = read.of(history);
        let writes = &writes[&key];
        let ok_writers: Vec<OpId> = writes.iter().map(|at| at.op).filter(|&op| history.op(op).is_ok()).collect();
        let obliged = recorded.last_obliged(isolation, &ok_writers, read.op);
        let (visible, hidden): (Vec<StepId>, Vec<StepId>) = (writes.iter())
            .filter(|at| at.of(history).value == value)
            .partition(|at| recorded.could_see(isolation.precedence, read.op, Some(at.op), obliged));
        if !hidden.is_empty() || value == recorded.initial(key) {
            sources.extend(writes.iter().rfind(|at| Some(at.op) == obliged));
        }
        sources.extend(visible);
        // With no write of its value at all, a stale read would look like garbage.
        let is_version = |at: &&StepId| {
            history.op(at.op).is_ok()
                && writes.get(writes.partition_point(|it| it <= *at)).is_none_or(|it| it.op != at.op)
        };
        let mut versions = hidden.iter().filter(is_version);
        sources.extend(versions.clone().rfind(|at| at.op < read.op).or(versions.next()));
    }
    sources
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
        let (mut gone, mut spared) = (HashSet::default(), HashSet::default());
        for (index, (at, step)) in
            StepId::all(&self.part).enumerate().filter(|(_, (_, step))| step.kind != StepKind::Read)
        {
            let writes = if is_doomed(at, index) { &mut gone } else { &mut spared };
            writes.insert([step.key, step.value]);
        }
        // A repeated value may be read from another of its writes. If not, its reads go, or a list's other appends.
        let sole: HashSet<[Value; 2]> = gone.difference(&spared).copied().collect();
        Ok((sole.len() < gone.len() && self.keep_without(level, budget, &is_doomed, &sole)?)
            || self.keep_without(level, budget, &is_doomed, &gone)?)
    }

    /// Deletes the doomed steps and the reads and appends of the values that are `gone`, if the anomaly survives.
    fn keep_without(
        &mut self,
        level: Level,
        budget: &Budget,
        is_doomed: &impl Fn(StepId, usize) -> bool,
        gone: &HashSet<[Value; 2]>,
    ) -> Result<bool, Unfinished> {
        let (mut kept, mut origins) = (Vec::new(), Vec::new());
        for (index, (at, step)) in StepId::all(&self.part).enumerate() {
            if !is_doomed(at, index) && (step.kind == StepKind::Write || !gone.contains(&[step.key, step.value])) {
                kept.push(at);
                origins.push(self.origins[index]);
            }
        }
        let Ok(part) = derive(&self.part, level, &TransactionDerivation { kept }) else { return Ok(false) };
        let findings = match decide_level(&part, level, budget) {
            Conclusion::Violation(findings) => findings,
            Conclusion::Unknown(why) if matches!(why.reason, Reason::Timeout | Reason::Memory | Reason::States) => {
                return Err(Unfinished);
            }
            _ => return Ok(false),
        };
        let Some(finding) = findings.into_iter().find(|it| may_replace(it, &self.finding)) else {
            return Ok(false);
        };
        *self = Candidate { origins, part, finding };
        Ok(true)
    }
}
