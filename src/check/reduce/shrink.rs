//! Shrinks a violation among objects by delta debugging (Zeller and Hildebrandt, 2002).
//!
//! Dropping just any operation would be wrong: without its write, a correct read looks like a violation. So each
//! attempt is an [`ObjectStep`], which the proof checker applies only if it cannot turn a consistent history into a
//! violation. The engine then checks the smaller history, and the step is kept if the same kind of violation remains.

use crate::check::outcome::{Conclusion, Finding, Outcome};
use crate::check::workload::{Workload, object_outcome};
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::model::Entry;
use crate::kernel::model::laws::{Facts, Needs};
use crate::kernel::objects::verify::{Subject, add_visible, apply};
use crate::kernel::objects::{ObjectProof, ObjectStep};
use crate::kernel::verdict::{Anomaly, Proof};

/// The work that shrinking may do, in operations and search states: this many for each operation of the history, plus
/// [`LEAST_ALLOWANCE`].
const ALLOWANCE_PER_OPERATION: u64 = 60;
const LEAST_ALLOWANCE: u64 = 2_000_000;
/// What an attempt costs beyond its operations, so that many small ones come to an end too.
const COST_OF_AN_ATTEMPT: u64 = 20;
/// Enough states to decide a history of a few operations, however little allowance is left.
const LEAST_STATES: u64 = 1000;

/// The state of one shrinking.
pub(super) struct Reducer<'a> {
    original: &'a History,
    workload: &'a Workload,
    /// The model whose laws say which steps are sound. For a user's model, its hints stand in for laws.
    entry: &'a Entry,
    level: Level,
    budget: &'a Budget,
    /// The history after the steps so far, or `None` before the first. `finding` is its violation.
    pub current: Option<History>,
    pub finding: Finding,
    pub steps: Vec<ObjectStep>,
    /// Operations and states that attempts may still spend. Counting them, and not time, makes the result repeatable.
    allowance: u64,
    /// Whether an attempt in this pass ended as `unknown`, so that a smaller violation may exist.
    has_undecided_attempt: bool,
}

impl<'a> Reducer<'a> {
    pub fn new(
        original: &'a History,
        workload: &'a Workload,
        entry: &'a Entry,
        level: Level,
        finding: &Finding,
        budget: &'a Budget,
    ) -> Self {
        Reducer {
            original,
            workload,
            entry,
            level,
            budget,
            current: None,
            finding: finding.clone(),
            steps: Vec::new(),
            allowance: ALLOWANCE_PER_OPERATION * original.ops.len() as u64 + LEAST_ALLOWANCE,
            has_undecided_attempt: false,
        }
    }

    pub fn history(&self) -> &History {
        self.current.as_ref().unwrap_or(self.original)
    }

    fn is_spent(&self) -> bool {
        self.allowance == 0 || self.budget.check_time().is_err()
    }

    /// Tries the step that `propose` gives. It is kept if it is sound, removes something, and leaves the same kind of
    /// violation.
    pub fn attempt(&mut self, propose: impl FnOnce(Subject, &Finding) -> Option<ObjectStep>) -> bool {
        if self.is_spent() {
            self.has_undecided_attempt = true;
            return false;
        }
        let applied = Subject::with(self.history(), self.entry, self.level, self.budget, |subject| {
            propose(subject, &self.finding).map(|step| Ok((apply(subject, &step)?, step))).transpose()
        });
        let before = self.history().ops.len();
        self.allowance = self.allowance.saturating_sub(before as u64 + COST_OF_AN_ATTEMPT);
        let Ok(Some((smaller, step))) = applied else { return false };
        if smaller.ops.len() == before && !matches!(step, ObjectStep::Isolate(_)) {
            return false;
        }
        // One hard attempt may not use up what the others need.
        let states = self.allowance.min(self.budget.limits().max_states.unwrap_or(u64::MAX)) / 2;
        let side = self.budget.side(states + LEAST_STATES);
        let outcome = decide(&smaller, self.workload, self.level, false, &side);
        self.allowance = self.allowance.saturating_sub(side.states());
        let kind = self.finding.anomaly;
        // A vague anomaly may become a more exact one, but not a read of a value that nobody wrote. Dropping a write
        // can turn any violation into that.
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
            Some(Conclusion::Unknown(_)) => self.has_undecided_attempt = true,
            _ => {}
        }
        false
    }

    pub fn allow_at_most(&mut self, allowance: u64) {
        self.allowance = self.allowance.min(allowance);
    }

    /// Keeps only the operations of a finding that is proved by counting. The explanation is not rewritten, since its
    /// counts are those of the whole history.
    pub fn isolate_count(mut self) -> Option<Self> {
        let counted = self.finding.clone();
        let Some(Proof::Object(ObjectProof::Claim(claim))) = &counted.proof else { return None };
        let whole = self.original;
        let part = Subject::with(whole, self.entry, self.level, self.budget, |subject| {
            apply(subject, &ObjectStep::Isolate(claim.clone()))
        });
        let part = part.ok()?;
        let mut ops: Vec<OpId> = part.numbered().map(|(id, _)| id).collect();
        ops.sort_by_key(|&id| part.op(id).call == whole.op(claim.culprit()).call);
        self.steps.push(ObjectStep::Isolate(claim.clone()));
        self.finding = Finding { ops, proof: None, ..counted };
        self.current = Some(part);
        Some(self)
    }

    pub fn keep_key(&mut self) {
        self.attempt(|_, finding| finding.ops.last().map(|&culprit| ObjectStep::KeepKey(culprit)));
    }

    /// Repeats all kinds of attempt until a whole pass changes nothing. Returns whether every attempt of that pass was
    /// decided.
    pub fn shrink(&mut self) -> bool {
        self.keep_key();
        // Attempts that cannot apply would use up the allowance of those that can.
        let has_elements = |subject: Subject| Ok(facts(subject).is_some_and(Facts::has_elements));
        let has_elements = Subject::with(self.history(), self.entry, self.level, self.budget, has_elements) == Ok(true);
        loop {
            self.has_undecided_attempt = false;
            let steps = self.steps.len();
            // The operations that the engine named are usually the whole story.
            self.attempt(|subject, finding| keep_elements(subject, finding.ops.clone()));
            self.attempt(|subject, finding| keep(subject, |op| finding.ops.contains(&op)));
            if self.level == Level::Linearizable {
                self.trim_tail();
                self.trim_start(|_, finding| finding.ops.last().copied());
            }
            if has_elements {
                self.delete_blocks(|subject, dropped| {
                    let facts = facts(subject)?;
                    let elements: foldhash::HashSet<_> = dropped.filter_map(|op| facts.element(op)).collect();
                    let is_other = |&op: &OpId| facts.element(op).is_some_and(|element| !elements.contains(&element));
                    let others = subject.history.numbered().map(|(op, _)| op).filter(is_other);
                    if elements.is_empty() { None } else { keep_elements(subject, others.collect()) }
                });
            }
            self.delete_blocks(|subject, dropped| keep(subject, |op| !dropped.contains(&op)));
            if self.steps.len() == steps {
                return !self.has_undecided_attempt;
            }
        }
    }

    /// Cuts off the end of the history, as soon after the finding as still leaves the violation.
    pub fn trim_tail(&mut self) {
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
            if cut {
                return;
            }
            distance = 2 * distance + 1;
        }
    }

    /// Cuts off the start of the history, as close before the operation that `goal` names as still leaves the
    /// violation. Returns whether it cut anything.
    pub fn trim_start(&mut self, goal: impl Fn(&History, &Finding) -> Option<OpId>) -> bool {
        let steps = self.steps.len();
        for fold in [false, true] {
            let mut distance = 0;
            while distance < self.history().ops.len() {
                let trimmed = self.attempt(|subject, finding| {
                    let (parsed, goal) = (subject.parsed?, goal(subject.history, finding)?);
                    let fixes_the_state = |&op: &OpId| {
                        subject.history.op(op).is_ok()
                            && (parsed.facts().footprint(op).needs == Needs::Nothing || parsed.has_start(op))
                    };
                    let start = (0..goal).rev().filter(|op| fold || fixes_the_state(op)).nth(distance)?;
                    Some(if fold { ObjectStep::FoldBefore(start) } else { ObjectStep::StartAt(start) })
                });
                if trimmed {
                    break;
                }
                distance += 1 + distance / 2;
            }
        }
        self.steps.len() > steps
    }

    /// Tries to drop each block of consecutive operations, halving the size of the blocks down to one.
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
            self.has_undecided_attempt |= self.is_spent();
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

/// What the engine finds, unless the history does not fit the model or the model fails on it.
pub(super) fn decide(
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
