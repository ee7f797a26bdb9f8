//! Answers a question, with one result for each level.

use super::assumptions::Remarks;
use super::engines::{self, Decided};
use super::pose::nothing_observed;
use super::{Posed, assumptions, obstacles};
use crate::check::explain;
use crate::check::outcome::{Conclusion, Finding, LevelResult};
use crate::check::reduce::Reduction;
use crate::check::threads;
use crate::check::words::counted;
use crate::check::workload::{Levels, Question, Registry};
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, Op, Pending, Summary};
use crate::kernel::verdict::{Anomaly, Reason, Rejected, Remedy, Setting, Undecided, Verdict};

impl LevelResult {
    pub(super) fn plain(level: Option<Level>, conclusion: Conclusion) -> LevelResult {
        LevelResult { level, outcome: conclusion.into(), verified: false }
    }

    /// The counterexample of a violation of `history`.
    ///
    /// If the kernel rejects it or its proof, the verdict becomes `unknown`, as for any other proof that is rejected.
    pub(crate) fn shrink(&mut self, history: &History, registry: &Registry, budget: &Budget) -> Option<Reduction> {
        let (level, finding) = self.level.zip(self.outcome.conclusion.findings().first())?;
        match explain::reduce_and_retell([history; 2], level, finding, registry, budget) {
            Ok(reduction) => {
                self.verified |= reduction.finding.proof.is_some();
                Some(reduction)
            }
            // The verdict was reached within its own budget, and only its counterexample is lacking.
            Err(Rejected::Unchecked(_)) => None,
            Err(rejected) => {
                self.reject(&rejected);
                None
            }
        }
    }

    /// Makes the verdict `unknown`. Every proof that the kernel rejects, or cannot check within the budget, ends up
    /// here.
    pub(crate) fn reject(&mut self, rejected: &Rejected) {
        if let &Rejected::Unchecked(exhausted) = rejected {
            return self.withdraw(exhausted.into());
        }
        let cause = format!(
            "the proof checker rejected the proof of {}: {rejected}; this is a fault in histsweep or in the model, so please report it",
            self.verdict()
        );
        self.withdraw(Undecided::new(Reason::InternalError, cause));
    }

    /// Replaces the verdict, and that of each key that shared it, with `unknown`.
    pub(super) fn withdraw(&mut self, undecided: Undecided) {
        let verdict = self.verdict();
        for key in self.outcome.keys.iter_mut().filter(|key| key.verdict == verdict) {
            key.verdict = Verdict::Unknown;
        }
        self.outcome.conclusion = Conclusion::Unknown(undecided);
        self.verified = false;
    }
}

/// All that was found out about one history.
#[derive(Clone, Debug)]
pub struct Analysis {
    /// Its size and shape.
    pub summary: Summary,
    /// The model, if one was found.
    pub model: Option<String>,
    /// What was asked, if a model was found.
    #[doc(hidden)]
    pub question: Option<Question>,
    /// At least one result.
    pub results: Vec<LevelResult>,
    /// By level, an unstated assumption that its violation depends on: without that, the history would pass.
    pub assumed: Remarks,
    /// The strongest level that is known to hold.
    pub strongest_level: Option<Level>,
    /// Search states, over all levels.
    pub states: u64,
}

/// An analysis, with the history that its findings and proofs speak of.
#[derive(Debug)]
pub struct Answered {
    /// Its header says how it was checked.
    pub history: History,
    /// What was found.
    pub analysis: Analysis,
}

impl Posed {
    /// Decides each level of the question.
    pub fn answer(self, registry: &Registry, budget: &Budget) -> Answered {
        let Posed { history, question, named_levels } = self;
        let is_void = is_void(&history);
        let void = || Conclusion::Unknown(nothing_observed());
        let decide = || match &question {
            Ok(question) if is_void => Decided::alike(&question.levels.value.known, void()),
            Ok(question) => engines::decide(&history, &question.workload, &question.levels.value.known, budget),
            Err(_) if is_void => Decided::alike(&named_levels, void()),
            Err(conclusion) => Decided::alike(&named_levels, conclusion.clone()),
        };
        let (decided, summary) = threads::beside(history.ops.len(), decide, || history.summary());
        let mut assumed = Remarks::new();
        let (history, decided) = match &question {
            Ok(question) if !is_void => review(history, question, decided, summary, &mut assumed, registry, budget),
            _ => (history, decided),
        };
        let question = question.ok();
        let analysis = Analysis {
            summary,
            model: question.as_ref().map(|question| question.workload.value.name().to_owned()),
            question,
            results: decided.results,
            assumed,
            strongest_level: decided.strongest,
            states: budget.states(),
        };
        Answered { history, analysis }
    }

    /// Why [`Self::answer`] might turn `verdict` into `unknown`, even though the engines reach it at `level`.
    ///
    /// That can depend on which anomalies a violation has. No findings are given here, so every anomaly is assumed.
    pub(crate) fn doubt_about(
        self,
        verdict: Verdict,
        level: Level,
        registry: &Registry,
        budget: &Budget,
    ) -> Option<Undecided> {
        let question = self.question.ok()?;
        if is_void(&self.history) {
            return Some(nothing_observed());
        }
        let of_kind = |&anomaly: &Anomaly| Finding {
            anomaly,
            key: None,
            ops: Vec::new(),
            explanation: String::new(),
            signature: String::new(),
            proof: None,
        };
        let conclusion = match verdict {
            Verdict::Violation => Conclusion::Violation(Anomaly::ALL.iter().map(of_kind).collect()),
            _ => Conclusion::Consistent(None),
        };
        let summary = self.history.summary();
        doubt_about(conclusion, self.history, &question, level, summary, registry, budget)
    }
}

/// Whether a test's history has no operation that completed, so that nothing can be checked.
fn is_void(history: &History) -> bool {
    history.conventions().is_raw_record && !history.ops.iter().any(Op::is_ok)
}

/// Why `conclusion` about `history` at `level` would be withdrawn, if it would. `summary` is of the history as recorded.
pub(super) fn doubt_about(
    conclusion: Conclusion,
    history: History,
    question: &Question,
    level: Level,
    summary: Summary,
    registry: &Registry,
    budget: &Budget,
) -> Option<Undecided> {
    let mut question = question.clone();
    question.levels.value = Levels { known: vec![level], ..Levels::default() };
    let decided = Decided::alike(&[level], conclusion);
    let (_, mut reviewed) = review(history, &question, decided, summary, &mut Remarks::new(), registry, budget);
    match reviewed.results.swap_remove(0).outcome.conclusion {
        Conclusion::Unknown(undecided) => Some(undecided),
        _ => None,
    }
}

/// Makes `unknown` of each verdict that depends on something which neither the history nor its run records.
fn review(
    history: History,
    question: &Question,
    decided: Decided,
    summary: Summary,
    remarks: &mut Remarks,
    registry: &Registry,
    budget: &Budget,
) -> (History, Decided) {
    // If one level used up the budget, start a new one, so that a violation at another level can still be reviewed.
    let is_spent = decided.results.len() > 1 && decided.results.iter().any(engines::ran_out);
    let renewed = is_spent.then(|| Budget::start(budget.limits()));
    let budget = renewed.as_ref().unwrap_or(budget);
    let (history, mut decided) = assumptions::review(history, question, decided, remarks, registry, budget);
    if question.pending.value == Pending::Unknown && summary.pending_operations > 0 {
        let pending = counted(summary.pending_operations, "pending operation");
        let cause = format!("it is consistent for some outcome of its {pending}, but the real one was not recorded");
        let resolve = Remedy::set(Setting::Pending, Pending::Resolve).when("to accept any outcome that fits");
        let undecided = Undecided::new(Reason::PendingOperations, cause).or(resolve);
        for result in decided.results.iter_mut().filter(|result| result.holds()) {
            result.withdraw(undecided.clone());
        }
        decided.strongest = None;
    }
    if history.header.from_table && history.ops.iter().all(|op| op.process.is_nil()) {
        withdraw_what_needs_clients(&mut decided);
    }
    if question.run_died && !history.ops.iter().any(|op| op.is_final && op.is_ok()) {
        withdraw_what_needs_the_end(&mut decided);
    }
    for result in &mut decided.results {
        obstacles::describe(result, &history, question);
    }
    let levels = &question.levels.value;
    if levels.any_suffices {
        // Only one of the levels has to hold, so keep one result: a pass if there is any, else an undecided one. It is
        // a violation only if all of them are.
        decided.results.sort_by_key(|result| (!result.holds(), result.is_violation()));
        decided.results.truncate(1);
    }
    if !levels.lacking.is_empty() {
        let workload = &question.workload.value;
        let undecided = Undecided::foreign_level(levels.lacking.join(" or "), workload.name(), workload.levels());
        decided.results.push(LevelResult::plain(None, Conclusion::Unknown(undecided)));
    }
    (history, decided)
}

/// Withdraws `eventual` verdicts of a run that died, since its last reads are not final reads. A duplicate, or a value
/// that no earlier update accounts for, is wrong at any time and remains a violation.
fn withdraw_what_needs_the_end(decided: &mut Decided) {
    for result in decided.results.iter_mut().filter(|result| result.level == Some(Level::Eventual)) {
        let findings = result.outcome.conclusion.findings();
        let needs_the_end =
            |finding: &Finding| !finding.anomaly.is_unsourced() && finding.anomaly != Anomaly::Duplicate;
        if result.holds() || findings.first().is_some_and(needs_the_end) {
            result.withdraw(Undecided::new(
                Reason::NoFinalRead,
                "the run died before its final reads, so a missing update may only be late; run the test again",
            ));
        }
    }
    decided.strongest.take_if(|&mut level| level == Level::Eventual);
}

/// A table with no clients was checked as if one client had made every operation. That is stricter than the true
/// sessions are, so a pass stands, but a violation of a level that uses session order is withdrawn.
fn withdraw_what_needs_clients(decided: &mut Decided) {
    let keeps_sessions =
        |level: Level| matches!(level, Level::Sequential | Level::Causal) || level.name().contains("session");
    let cause = "the table names no clients, and this level is about the order of each; add a column \"client\"";
    for result in
        decided.results.iter_mut().filter(|result| result.is_violation() && result.level.is_some_and(keeps_sessions))
    {
        result.withdraw(Undecided::new(Reason::UnsupportedLevel, cause));
    }
}
