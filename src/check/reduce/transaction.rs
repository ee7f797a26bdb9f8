//! Shrinks a violation among transactions.
//!
//! The first cut keeps the steps that the proof cites, and the writes that their reads could have seen. Delta debugging
//! then deletes transactions and steps. Every candidate is made by the kernel's [`derive_expanded`], which refuses a
//! deletion that could manufacture a violation, and is kept only if it still shows the same anomaly. A proof by cases
//! over repeated values may also become a plain cycle.
//!
//! The steps here are those of a history's [`Expansion`], so a predicate read loses its keys one by one.

use std::ops::Range;

use foldhash::HashSet;

use super::sources::Writes;
use super::{Arrow, Reduction};
use crate::check::engine::transaction::{Wording, decide_level};
use crate::check::outcome::{Conclusion, Finding};
use crate::kernel::budget::{Budget, Limits};
use crate::kernel::history::{History, Level, OpId, Step, StepKind};
use crate::kernel::transactions::verify::{check, derive, derive_expanded};
use crate::kernel::transactions::{
    Edge, Expansion, Isolation, StepId, TransactionDerivation, TransactionProof, Transactions,
};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Derivation, Proof, Reason, Rejected};

/// The search states for checking the first cut. Without that cut, shrinking would have to start from the whole
/// history, so it has a budget of its own.
const FIRST_CUT_STATES: u64 = 10_000_000;
/// Up to this many transactions or steps are deleted one at a time. Blocks would seldom apply, and only add checks.
const FEW_UNITS: usize = 16;

/// Shrinks `history` to the transactions that show `finding`.
pub(super) fn reduce(
    history: &History,
    level: Level,
    finding: &Finding,
    budget: &Budget,
) -> Result<Reduction, Rejected> {
    let expansion = Expansion::of(history).map_err(|undecided| Rejected::Invalid(undecided.cause))?;
    let mut best = match first_cut(&expansion, level, finding) {
        Some(cut) => cut,
        None => Candidate::whole(history, &expansion, level, finding)?,
    };
    let first = best.clone();
    let expanded_first = Expansion::of(&first.part).map_err(|undecided| Rejected::Invalid(undecided.cause))?;
    let shrinking = Shrinking { level, budget, first: &first, expanded_first: &expanded_first };
    let minimal = best.shrink(&shrinking).is_ok();
    if expansion.has_rows() {
        // Whether the kernel keeps an insert as an insert depends on everything that was deleted. So derive the part
        // again from the original in one step, as verifying a bundle does.
        best = Candidate::derived(&expansion, level, best.origins, &best.finding).unwrap_or_else(|| first.clone());
    }
    let Candidate { origins, part: mut counterexample, mut finding, .. } = best;
    counterexample.header.level = Some(level);
    if proof_of(&finding).is_some_and(|proof| check(&counterexample, level, proof).is_err()) {
        finding.proof = None;
    }
    let length = |history: &History, at: StepId| history.values.as_items(at.of(history).value).map_or(0, <[_]>::len);
    let is_shortened = |((at, _), &origin)| length(&counterexample, at) < length(history, origin);
    if !Expansion::is_needed(history) && StepId::all(&counterexample).zip(&origins).any(is_shortened) {
        finding.explanation += " Lists are shown without the elements whose appends were left out.";
    }
    Ok(Reduction {
        arrows: arrows(&counterexample, &finding).unwrap_or_default(),
        counterexample,
        derivation: Derivation::Transaction(TransactionDerivation { kept: origins }),
        finding,
        legal_prefix: Vec::new(),
        minimal,
    })
}

fn proof_of(finding: &Finding) -> Option<&TransactionProof> {
    if let Some(Proof::Transaction(proof)) = &finding.proof { Some(proof) } else { None }
}

/// The edges of the finding's cycle, if its proof is a single one.
fn arrows(history: &History, finding: &Finding) -> Option<Vec<Arrow>> {
    let TransactionProof::Cycles(refutation) = proof_of(finding)? else { return None };
    let expansion = Expansion::of(history).ok()?;
    let recorded = Transactions::expanded(&expansion).ok()?;
    let arrow = |edge: &Edge| {
        let [from, to] = edge.ends();
        Arrow { from, to, label: Wording::of(&recorded).label(edge), grounds: Wording::of(&recorded).edge(edge) }
    };
    Some(refutation.sole_cycle()?.iter().map(arrow).collect())
}

/// Cuts the history down to what the finding cites.
fn first_cut(expansion: &Expansion, level: Level, finding: &Finding) -> Option<Candidate> {
    let (history, recorded) = (expansion.history(), Transactions::expanded(expansion).ok()?);
    let isolation = Isolation::of(Isolation::level_meant(history, level))?;
    let (cited, anomaly) = match proof_of(finding) {
        Some(TransactionProof::Direct(anomaly)) => (anomaly.steps(), Some(anomaly)),
        Some(TransactionProof::Cycles(refutation)) => (refutation.steps(), None),
        _ => (Vec::new(), None),
    };
    let cut = |steps: &[StepId]| {
        let writes = Writes::to_keys(&recorded, isolation, steps.iter().map(|at| at.of(history).key));
        Candidate::derived(expansion, level, writes.with_sources(anomaly, steps, usize::MAX)?, finding)
    };
    let narrow = cut(&cited);
    if narrow.as_ref().is_some_and(|it| may_replace(&it.finding, finding)) {
        return narrow;
    }
    // Some anomalies rest on steps that their proofs do not cite, such as a transaction's own earlier ones.
    let keys: HashSet<Value> = cited.iter().map(|at| at.of(history).key).collect();
    let steps = finding.ops.iter().flat_map(|&op| (0..history.op(op).step_count).map(move |step| StepId { op, step }));
    let on_cited_keys: Vec<StepId> = steps.filter(|at| keys.is_empty() || keys.contains(&at.of(history).key)).collect();
    cut(&on_cited_keys).or(narrow)
}

/// Whether a part of the history that shows `found` is a counterexample for `original`.
fn may_replace(found: &Finding, original: &Finding) -> bool {
    match (proof_of(original), proof_of(found)) {
        (Some(TransactionProof::Cycles(cases)), Some(TransactionProof::Cycles(_))) if cases.supposes_sources() => true,
        _ => found.anomaly == original.anomaly,
    }
}

/// The budget ran out, so the counterexample may not be minimal.
struct Unfinished;

/// A key, and a value written to it, both in the original history's terms.
type Written = [Value; 2];

/// What a pass deletes.
#[derive(Clone, Copy)]
enum Unit {
    Transaction,
    Step,
}

/// What stays the same while a counterexample shrinks.
struct Shrinking<'a> {
    level: Level,
    budget: &'a Budget,
    /// The first cut.
    first: &'a Candidate,
    expanded_first: &'a Expansion<'a>,
}

impl Shrinking<'_> {
    /// Whether the kernel accepts keeping just these steps in a single derivation, which is what a bundle stores. Two
    /// deletions that are allowed one after the other may each rely on a step that the other removes.
    fn is_derivable(&self, origins: &[StepId]) -> bool {
        let in_first = self.first.ids().zip(&self.first.origins);
        let kept = in_first.filter(|(_, origin)| origins.binary_search(origin).is_ok()).map(|(at, _)| at).collect();
        derive_expanded(self.expanded_first, self.level, &TransactionDerivation { kept }).is_ok()
    }
}

#[derive(Clone)]
struct Candidate {
    part: History,
    finding: Finding,
    /// For each step of the part's expansion: where it stands in the original history's.
    origins: Vec<StepId>,
    /// The same steps, as the original history has them.
    steps: Vec<Step>,
}

impl Candidate {
    fn new(whole: &History, origins: Vec<StepId>, part: History, finding: Finding) -> Candidate {
        let steps = origins.iter().map(|at| at.of(whole)).collect();
        Candidate { part, finding, origins, steps }
    }

    /// The part that the kernel makes of the `kept` steps, if it is a violation. Its finding is `like` that one if it can be.
    fn derived(expansion: &Expansion, level: Level, kept: Vec<StepId>, like: &Finding) -> Option<Candidate> {
        let derivation = TransactionDerivation { kept };
        let part = derive_expanded(expansion, level, &derivation).ok()?;
        let budget = Budget::start(Limits { max_states: Some(FIRST_CUT_STATES), ..Limits::default() });
        let conclusion = decide_level(&part, level, &budget);
        let findings = conclusion.findings();
        let finding = findings.iter().find(|found| found.anomaly == like.anomaly).or(findings.first())?.clone();
        Some(Candidate::new(expansion.history(), derivation.kept, part, finding))
    }

    /// The history with nothing deleted but the transactions that have no steps.
    fn whole(source: &History, expansion: &Expansion, level: Level, finding: &Finding) -> Result<Candidate, Rejected> {
        let history = expansion.history();
        let derivation = TransactionDerivation { kept: StepId::all(history).map(|(at, _)| at).collect() };
        let part = if Expansion::is_needed(source) {
            derive_expanded(expansion, level, &derivation)?
        } else {
            let mut part = source.clone();
            part.ops.retain(|op| op.step_count > 0);
            part
        };
        let kept: Vec<OpId> = history.numbered().filter(|(_, op)| op.step_count > 0).map(|(id, _)| id).collect();
        let ops = finding.ops.iter().filter_map(|op| kept.binary_search(op).ok()).map(|op| op as OpId).collect();
        Ok(Candidate::new(history, derivation.kept, part, Finding { ops, ..finding.clone() }))
    }

    /// Each step's id in the part's expansion.
    fn ids(&self) -> impl Iterator<Item = StepId> {
        let transactions = self.origins.chunk_by(|a, b| a.op == b.op).zip(0..);
        transactions.flat_map(|(steps, op)| (0..steps.len() as u32).map(move |step| StepId { op, step }))
    }

    fn count(&self, unit: Unit) -> usize {
        match unit {
            Unit::Transaction => self.part.ops.len(),
            Unit::Step => self.steps.len(),
        }
    }

    /// Deletes transactions and then steps, until a whole round deletes nothing.
    fn shrink(&mut self, shrinking: &Shrinking) -> Result<(), Unfinished> {
        loop {
            let before = self.steps.len();
            self.pass(Unit::Transaction, shrinking)?;
            self.pass(Unit::Step, shrinking)?;
            if self.steps.len() == before {
                return Ok(());
            }
        }
    }

    /// Tries to delete the units in blocks that halve in size, down to one.
    fn pass(&mut self, unit: Unit, shrinking: &Shrinking) -> Result<(), Unfinished> {
        let mut size = if self.count(unit) > FEW_UNITS { self.count(unit) / 2 } else { 1 };
        while size > 0 {
            let mut start = 0;
            while start < self.count(unit) {
                if !self.delete(unit, start..start + size, shrinking)? {
                    start += size;
                }
            }
            size /= 2;
        }
        Ok(())
    }

    /// Deletes a block of units, and what must go with them, if the anomaly survives that.
    fn delete(&mut self, unit: Unit, block: Range<usize>, shrinking: &Shrinking) -> Result<bool, Unfinished> {
        shrinking.budget.check_time().map_err(|_| Unfinished)?;
        let is_doomed: Vec<bool> = match unit {
            Unit::Transaction => self.ids().map(|at| block.contains(&(at.op as usize))).collect(),
            Unit::Step => (0..self.steps.len()).map(|index| block.contains(&index)).collect(),
        };
        let (mut deleted, mut spared) = (HashSet::default(), HashSet::default());
        for (step, &is_doomed) in self.steps.iter().zip(&is_doomed).filter(|(step, _)| !step.kind.is_read()) {
            let writes = if is_doomed { &mut deleted } else { &mut spared };
            writes.insert([step.key, step.value]);
        }
        // First try keeping the reads that can still be explained: by another write of their value or, for nil, by the
        // initial state. Failing that, delete every read of a deleted value.
        let mut lost: HashSet<Written> = deleted.difference(&spared).copied().collect();
        lost.retain(|&[_, value]| value != Value::NIL);
        if lost.len() < deleted.len() && self.keep_without(&is_doomed, &lost, shrinking)? {
            return Ok(true);
        }
        self.keep_without(&is_doomed, &deleted, shrinking)
    }

    /// Deletes the doomed steps, and the reads and appends of the `lost` values, if the anomaly survives that.
    fn keep_without(
        &mut self,
        is_doomed: &[bool],
        lost: &HashSet<Written>,
        shrinking: &Shrinking,
    ) -> Result<bool, Unfinished> {
        let Shrinking { level, budget, .. } = *shrinking;
        let (mut kept, mut origins, mut steps) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (at, &step)) in self.ids().zip(&self.steps).enumerate() {
            let goes_with_its_value = matches!(step.kind, StepKind::Read | StepKind::Absent | StepKind::Append);
            if is_doomed[index] || (goes_with_its_value && lost.contains(&[step.key, step.value])) {
                continue;
            }
            kept.push(at);
            origins.push(self.origins[index]);
            steps.push(step);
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
        if !shrinking.is_derivable(&origins) {
            return Ok(false);
        }
        *self = Candidate { part, finding, origins, steps };
        Ok(true)
    }
}
