//! Shrinks a violation among objects. The proof checker applies each step, so none can manufacture a violation.

use super::{Reduction, graph};
use crate::check::analysis::object_outcome;
use crate::check::engine::object::never_emptied;
use crate::check::workload::Workload;
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::model::laws::{Facts, Needs};
use crate::kernel::verdict::Anomaly;
use crate::kernel::verdict::{
    Claim, Conclusion, Derivation, Finding, ObjectProof, ObjectStep, Outcome, Proof, Rejected, Verdict,
};
use crate::kernel::verify::object::{Subject, add_visible, apply, check};

/// A counterexample of more operations is worth a second try.
const LONG: usize = 50;

struct Reducer<'a> {
    original: &'a History,
    workload: &'a Workload,
    level: Level,
    budget: &'a Budget,
    /// What the steps so far leave, and what is wrong with it.
    current: Option<History>,
    finding: Finding,
    steps: Vec<ObjectStep>,
    /// Operations and states that attempts may still spend. Counting them, and not time, makes the result repeatable.
    allowance: u64,
    /// Whether an attempt of this pass was left undecided.
    in_doubt: bool,
}

pub(super) fn reduce(
    history: &History,
    workload: &Workload,
    level: Level,
    finding: &Finding,
    budget: &Budget,
) -> Result<Reduction, Rejected> {
    let entry = &workload.specification;
    let first_culprit = finding.ops.last().copied();
    let start = || Reducer {
        original: history,
        workload,
        level,
        budget,
        current: None,
        finding: finding.clone(),
        steps: Vec::new(),
        allowance: 60 * history.ops.len() as u64 + 2_000_000,
        in_doubt: false,
    };
    let mut reducer = start();
    let mut minimal = match &finding.proof {
        Some(Proof::Object(ObjectProof::Claim(claim))) => {
            reducer.attempt(|_, _| Some(ObjectStep::Isolate(claim.clone())))
        }
        _ => reducer.shrink(),
    };
    // The first violation may rest on all that came before it, where a later one stands by itself.
    if level == Level::Linearizable && reducer.history().ops.len() > LONG && finding.proof.is_none() {
        let mut later = start();
        later.keep_key();
        if later.trim_start(|history, _| Some(history.ops.len() as OpId)) {
            let is_minimal = later.shrink();
            if later.history().ops.len() < reducer.history().ops.len() {
                (reducer, minimal) = (later, is_minimal);
            }
        }
    }
    let Reducer { current, mut finding, steps, .. } = reducer;
    let mut counterexample = current.unwrap_or_else(|| history.select(history.ops.iter().copied()));
    counterexample.header.level = Some(level);
    finding.key = finding.ops.last().and_then(|&culprit| counterexample.op(culprit).key.present());
    finding.proof = Subject::with(&counterexample, entry, level, &Budget::default(), |subject| {
        let proof = match &finding.proof {
            Some(Proof::Object(proof)) => Some(proof.clone()),
            _ => {
                let viewer = finding.ops.last().copied().filter(|_| level == Level::Causal);
                let closure = graph::plainest(&counterexample, workload, level, viewer, budget);
                closure.map(ObjectProof::Closure).or_else(|| lost_elements(&counterexample, workload, level))
            }
        };
        match proof.as_ref().map(|proof| check(subject, proof)).transpose()? {
            Some(Verdict::Violation) | None => Ok(proof.map(Proof::Object)),
            Some(_) => Err(Rejected("the counterexample is consistent".into())),
        }
    })?;
    let legal_prefix = match first_culprit.filter(|_| level == Level::Linearizable) {
        Some(culprit) => {
            Subject::with(history, entry, level, budget, |subject| legal_prefix(workload, subject, culprit, budget))?
        }
        None => Vec::new(),
    };
    Ok(Reduction {
        counterexample,
        derivation: Derivation::Object(steps),
        finding,
        arrows: Vec::new(),
        legal_prefix,
        minimal,
    })
}

/// Proves by counting what a graph would have to show for each way of sharing out the pending removals.
fn lost_elements(history: &History, workload: &Workload, level: Level) -> Option<ObjectProof> {
    if level != Level::Linearizable || !workload.specification.has_laws() {
        return None;
    }
    let hinted = workload.apply(history)?.ok()?;
    let (puts, empty) = never_emptied(&hinted, hinted.on_key(history.ops.first()?.key))?;
    Some(ObjectProof::Claim(Claim::Undelivered(puts, empty)))
}

/// What the engine finds, unless the history does not fit the model or the model fails on it.
fn decide(
    history: &History,
    workload: &Workload,
    level: Level,
    may_be_linearizable: bool,
    budget: &Budget,
) -> Option<Outcome> {
    let hinted = match workload.scan_at(level) {
        Some(_) => None,
        None => Some(workload.apply(history)?.ok()?),
    };
    let outcome = object_outcome(workload, history, hinted.as_ref(), level, may_be_linearizable, budget);
    hinted.is_none_or(|hinted| hinted.parsed().mistake().is_none()).then_some(outcome)
}

fn facts(subject: Subject<'_>) -> Option<&Facts> {
    subject.parsed.map(|parsed| parsed.facts())
}

/// A legal order of the culprit's key up to shortly before the culprit returned, if a few tries find one.
fn legal_prefix(workload: &Workload, subject: Subject, culprit: OpId, budget: &Budget) -> Result<Vec<OpId>, Rejected> {
    let (history, end) = (subject.history, subject.history.op(culprit));
    let mut earlier: Vec<_> = history
        .numbered()
        .filter(|(_, op)| op.key == end.key && op.deadline() < end.ret)
        .map(|(id, op)| (op.ret, id))
        .collect();
    earlier.sort_unstable();
    let side = budget.side(10 * earlier.len() as u64 + 20_000);
    for &(_, last) in [1, 4, 64].iter().filter_map(|&back| earlier.get(earlier.len().checked_sub(back)?)) {
        let mut cut = apply(subject, &ObjectStep::CutAfter(last))?;
        let key = cut.op(last).key;
        cut.ops.retain(|op| op.key == key);
        match decide(&cut, workload, subject.level, true, &side).map(|outcome| outcome.conclusion) {
            Some(Conclusion::Consistent(Some(proof))) => {
                let original = |op| history.ops.partition_point(|known| known.call < cut.op(op).call) as OpId;
                return Ok(proof.order().unwrap_or_default().into_iter().map(original).collect());
            }
            Some(Conclusion::Violation(_)) => {}
            _ => break,
        }
    }
    Ok(Vec::new())
}

impl Reducer<'_> {
    fn history(&self) -> &History {
        self.current.as_ref().unwrap_or(self.original)
    }

    fn is_spent(&self) -> bool {
        self.allowance == 0 || self.budget.check_time().is_err()
    }

    /// Takes the step that `propose` gives if it is allowed and leaves less, with the same kind of violation.
    fn attempt(&mut self, propose: impl FnOnce(Subject, &Finding) -> Option<ObjectStep>) -> bool {
        if self.is_spent() {
            self.in_doubt = true;
            return false;
        }
        let applied = Subject::with(self.history(), &self.workload.specification, self.level, self.budget, |subject| {
            propose(subject, &self.finding).map(|step| Ok((apply(subject, &step)?, step))).transpose()
        });
        let before = self.history().ops.len();
        self.allowance = self.allowance.saturating_sub(before as u64 + 20);
        let Ok(Some((smaller, step))) = applied else { return false };
        if smaller.ops.len() == before && !matches!(step, ObjectStep::Isolate(_)) {
            return false;
        }
        let side = self.budget.side(self.allowance.min(self.budget.limits().max_states.unwrap_or(u64::MAX)) / 2 + 1000);
        let outcome = decide(&smaller, self.workload, self.level, false, &side);
        self.allowance = self.allowance.saturating_sub(side.states());
        let kind = self.finding.anomaly;
        // Dropping a source would make an unsourced violation of any other.
        let is_same = |finding: &Finding| {
            finding.anomaly == kind || (kind == Anomaly::NoValidOrder && !finding.anomaly.is_unsourced())
                // Once the values that are left are distinct, the engine can tell which guarantee a stale read broke.
                || (kind == Anomaly::StaleRead && finding.anomaly.is_session_guarantee())
        };
        match outcome.as_ref().map(|outcome| &outcome.conclusion) {
            Some(Conclusion::Violation(findings))
                if let Some(finding) = findings.iter().find(|finding| is_same(finding)) =>
            {
                (self.current, self.finding) = (Some(smaller), finding.clone());
                self.steps.push(step);
                return true;
            }
            Some(Conclusion::Unknown(_)) => self.in_doubt = true,
            _ => {}
        }
        false
    }

    fn keep_key(&mut self) {
        self.attempt(|_, finding| finding.ops.last().map(|&culprit| ObjectStep::KeepKey(culprit)));
    }

    /// Goes on until a whole pass changes nothing, and says whether that pass was conclusive.
    fn shrink(&mut self) -> bool {
        self.keep_key();
        loop {
            self.in_doubt = false;
            let steps = self.steps.len();
            // The operations that the engine named are usually the whole story.
            self.attempt(|subject, finding| keep_elements(subject, finding.ops.clone()));
            self.attempt(|subject, finding| keep(subject, |op| finding.ops.contains(&op)));
            if self.level == Level::Linearizable {
                self.trim_tail();
                self.trim_start(|_, finding| finding.ops.last().copied());
            }
            self.delete_blocks(|subject, doomed| {
                let facts = facts(subject)?;
                let elements: foldhash::HashSet<_> = doomed.filter_map(|op| facts.element(op)).collect();
                let is_other = |&op: &OpId| facts.element(op).is_some_and(|element| !elements.contains(&element));
                let others = subject.history.numbered().map(|(op, _)| op).filter(is_other);
                keep_elements(subject, others.collect()).filter(|_| !elements.is_empty())
            });
            self.delete_blocks(|subject, doomed| keep(subject, |op| !doomed.contains(&op)));
            if self.steps.len() == steps {
                return !self.in_doubt;
            }
        }
    }

    /// Cuts the tail as close to the finding as works.
    fn trim_tail(&mut self) {
        let mut distance = 0;
        while distance < self.history().ops.len() {
            let cut = self.attempt(|subject, finding| {
                let end = finding
                    .ops
                    .iter()
                    .map(|&op| subject.history.op(op))
                    .filter(|op| op.is_ok())
                    .map(|op| op.ret)
                    .max()?;
                let mut later: Vec<_> = subject
                    .history
                    .numbered()
                    .filter(|(_, op)| op.is_ok() && op.ret >= end)
                    .map(|(id, op)| (op.ret, id))
                    .collect();
                (distance < later.len()).then(|| ObjectStep::CutAfter(later.select_nth_unstable(distance).1.1))
            });
            distance = if cut { usize::MAX } else { 2 * distance + 1 };
        }
    }

    /// Moves the start as close before the operation that `goal` names as works, and says whether it moved.
    fn trim_start(&mut self, goal: impl Fn(&History, &Finding) -> Option<OpId>) -> bool {
        let steps = self.steps.len();
        for fold in [false, true] {
            let mut distance = 0;
            while distance < self.history().ops.len() {
                let trimmed = self.attempt(|subject, finding| {
                    let (parsed, goal) = (subject.parsed?, goal(subject.history, finding)?);
                    let settles = |&op: &OpId| {
                        subject.history.op(op).is_ok()
                            && (parsed.facts().footprint(op).needs == Needs::Nothing || parsed.has_start(op))
                    };
                    let start = (0..goal).rev().filter(|op| fold || settles(op)).nth(distance)?;
                    Some(if fold { ObjectStep::FoldBefore(start) } else { ObjectStep::StartAt(start) })
                });
                distance = if trimmed { usize::MAX } else { distance + 1 + distance / 2 };
            }
        }
        self.steps.len() > steps
    }

    /// Tries to do without blocks of operations, halving their size down to one.
    fn delete_blocks(&mut self, without: impl Fn(Subject, std::ops::Range<OpId>) -> Option<ObjectStep>) {
        let mut size = self.history().ops.len().div_ceil(2) as OpId;
        loop {
            let mut start = 0;
            while (start as usize) < self.history().ops.len() && !self.is_spent() {
                let end = (start + size).min(self.history().ops.len() as OpId);
                if !self.attempt(|subject, _| without(subject, start..end)) {
                    start = end;
                }
            }
            self.in_doubt |= self.is_spent();
            if size <= 1 {
                return;
            }
            size = size.div_ceil(2);
        }
    }
}

/// Keeps the `wanted` operations and all that they could have seen.
fn keep(subject: Subject, wanted: impl Fn(OpId) -> bool) -> Option<ObjectStep> {
    let mut kept: Vec<_> = subject.history.numbered().map(|(op, _)| wanted(op)).collect();
    add_visible(subject.history, facts(subject)?, subject.level, &mut kept);
    kept.contains(&false)
        .then(|| ObjectStep::Keep((0..).zip(kept).filter_map(|(op, kept)| kept.then_some(op)).collect()))
}

fn keep_elements(subject: Subject, mut ops: Vec<OpId>) -> Option<ObjectStep> {
    let (facts, mut named) = (facts(subject)?, foldhash::HashSet::default());
    ops.retain(|&op| facts.element(op).is_some_and(|element| named.insert(element)));
    facts.has_elements().then_some(ObjectStep::KeepElements(ops))
}
