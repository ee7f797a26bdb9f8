//! Answers a question, with one result for each level.

use super::engines::{self, Decided};
use super::pose::nothing_observed;
use super::{Posed, Question, assumptions};
use crate::check::format::Conventions;
use crate::check::workload::Registry;
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, Pending, Summary};
use crate::kernel::verdict::{Conclusion, Outcome, Reason, Remedy, Setting, Undecided, Verdict};

/// The result at one level.
#[derive(Clone, Debug)]
pub struct LevelResult {
    /// `None` only when no model was found and no level was asked for.
    pub level: Option<Level>,
    /// What the engine found.
    pub outcome: Outcome,
    /// Whether the proof checker accepted a proof of the verdict.
    pub verified: bool,
}

impl LevelResult {
    pub(super) fn plain(level: Option<Level>, conclusion: Conclusion) -> LevelResult {
        LevelResult { level, outcome: conclusion.into(), verified: false }
    }

    /// The verdict.
    pub fn verdict(&self) -> Verdict {
        self.outcome.conclusion.verdict()
    }

    pub(super) fn holds(&self) -> bool {
        self.verdict() == Verdict::Consistent
    }

    pub(super) fn is_violation(&self) -> bool {
        self.verdict() == Verdict::Violation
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
        let summary = history.summary();
        let is_void = Conventions::of(history.header.dialect).is_raw_record && summary.ok_operations == 0;
        let void = Conclusion::Unknown(nothing_observed());
        let (history, decided) = match &question {
            Ok(question) if is_void => (history, Decided::alike(&question.levels.value, void)),
            Ok(question) => decide(history, question, summary, registry, budget),
            Err(_) if is_void => (history, Decided::alike(&named_levels, void)),
            Err(conclusion) => (history, Decided::alike(&named_levels, conclusion.clone())),
        };
        let question = question.ok();
        let analysis = Analysis {
            summary,
            model: question.as_ref().map(|question| question.workload.value.name().to_owned()),
            question,
            results: decided.results,
            strongest_level: decided.strongest,
            states: budget.states(),
        };
        Answered { history, analysis }
    }
}

fn decide(
    history: History,
    question: &Question,
    summary: Summary,
    registry: &Registry,
    budget: &Budget,
) -> (History, Decided) {
    let decided = engines::decide(&history, &question.workload, &question.levels.value, budget);
    let (history, mut decided) = assumptions::review(history, question, decided, registry, budget);
    if question.pending.value == Pending::Unknown && summary.pending_operations > 0 {
        let cause = format!("{} operations have no recorded outcome", summary.pending_operations);
        let resolve = Remedy::set(Setting::Pending, Pending::Resolve).when("to accept any outcome that fits");
        let undecided = Undecided::new(Reason::PendingOperations, cause).or(resolve);
        for result in decided.results.iter_mut().filter(|result| result.holds()) {
            result.withdraw(undecided.clone());
        }
        decided.strongest = None;
    }
    (history, decided)
}
