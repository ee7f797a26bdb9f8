//! The policy for verdicts that depend on an unstated assumption.
//!
//! A *reading* is an interpretation of the history, such as one with another initial value or model. If another reading
//! gives the opposite verdict, and either the run's own checker or the history itself points to that reading, the
//! answer is `unknown`. Otherwise the verdict stands, with a *remark* that says what was assumed.
//!
//! For example, a queue that gives its elements out of order passes as an `unordered-queue`. If nothing names the model
//! and the run's checker passed it, that is `unknown`. With no such checker it is a violation, with a remark.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::engines::{self, Decided};
use super::{recording, tie_order};
use crate::check::outcome::{Conclusion, LevelResult};
use crate::check::workload::{Alternative, Inquiry, Question, Registry, Sourced};
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, Op, Status};
use crate::kernel::transactions::{Isolation, Precedence};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, Reason, Remedy, Setting, Undecided, Verdict};

/// A reading that can only add a remark to the verdict gets this many search states.
const STATES_FOR_A_REMARK: u64 = 200_000;

/// By level, the first assumption without which a violation would pass.
pub type Remarks = BTreeMap<Level, Undecided>;

/// Tries the other reading of each assumption, and withdraws or annotates the verdicts that depend on it. Also returns
/// the history that the results refer to, which may be one of those readings.
pub(super) fn review(
    history: History,
    question: &Question,
    decided: Decided,
    remarks: &mut Remarks,
    registry: &Registry,
    budget: &Budget,
) -> (History, Decided) {
    if !history.conventions().is_raw_record {
        return (history, decided);
    }
    let (mut history, mut decided) = tie_order::review(history, question, decided, budget);
    let decide = |reading: &History, budget: &Budget| {
        let workload = registry.of(reading).unwrap_or(&question.workload.value);
        engines::decide(reading, &Sourced::assumed(workload.clone()), &question.levels.value.known, budget)
    };
    let assumptions = || question.workload.value.assumptions.iter().chain(recording::ASSUMPTIONS);
    for assumption in assumptions() {
        let is_open = |result: &LevelResult| result.is_violation() || (assumption.doubts_passes && result.holds());
        if !decided.results.iter().any(is_open) {
            continue;
        }
        let differs = |other: &History| {
            let others = decide(other, budget).results;
            decided.results.iter().zip(&others).any(|(result, other)| are_opposite(result, other))
        };
        let inquiry = Inquiry { history: &history, question, results: &decided.results, differs: &differs };
        let Some(Alternative { history: reading, doubt, is_indicated }) = (assumption.find)(&inquiry) else { continue };
        let Some(reading) = reading else {
            for result in decided.results.iter_mut().filter(|result| is_open(result)) {
                result.withdraw(doubt.clone());
            }
            continue;
        };
        let withholds = is_indicated || question.run_passed;
        let side = budget.side(STATES_FOR_A_REMARK);
        let other = decide(&reading, if withholds { budget } else { &side });

        // If both readings fail, but the assumed one fails with a value that no earlier update accounts for, that
        // finding is probably an artefact of the assumption. Report the other reading's violation instead.
        let fails_either_way = other.results.iter().all(LevelResult::is_violation);
        let is_same_record = !assumption.doubts_passes && reading.header.model == history.header.model;
        if fails_either_way && is_indicated && is_same_record && decided.results.iter().all(lacks_a_source) {
            (history, decided) = (reading, other);
            continue;
        }
        for (result, other) in decided.results.iter_mut().zip(other.results).filter(|(result, _)| is_open(result)) {
            if are_opposite(result, &other) {
                weigh(result, &doubt, withholds, remarks);
            } else if let Conclusion::Unknown(undecided) = other.outcome.conclusion
                && withholds
                && result.is_violation()
            {
                result.withdraw(undecided);
            }
        }
    }
    review_level(question, &mut decided);
    review_sql_level(question, &mut decided);
    review_sessions(&history, &mut decided);
    review_inferred_model(question, &mut decided);
    if decided.results.iter().any(LevelResult::is_violation) {
        for assumption in assumptions() {
            (assumption.state)(&mut history.header);
        }
    }
    (history, decided)
}

/// Where nobody stated the level and the run's own checker passed it, that checker may have asked for a weaker level.
///
/// Otherwise the violation stands with no remark: nearly every history keeps some weaker level, and the result names it.
fn review_level(question: &Question, decided: &mut Decided) {
    let Some(holding) = decided.strongest else { return };
    if question.levels.is_stated() || !question.run_passed {
        return;
    }
    for result in decided.results.iter_mut().filter(|result| result.is_violation()) {
        let Some(assumed) = result.level else { continue };
        let cause = format!(
            "the history breaks {assumed} but keeps {holding}, and the test's own checker passed it without stating its \
             level"
        );
        let doubt = Undecided::new(Reason::UnstatedLevel, cause)
            .or(Remedy::set(Setting::Level, assumed).when("if the database promises that"))
            .or(Remedy::set(Setting::Level, holding));
        result.withdraw(doubt);
    }
}

/// SQL's `repeatable-read` passes if either snapshot isolation or Adya's repeatable read holds. But Adya's level lets a
/// transaction miss its own write, which no SQL database may do. So if a level reports that, keep only such results.
fn review_sql_level(question: &Question, decided: &mut Decided) {
    let misses_own_write = |result: &LevelResult| result.has_found(Anomaly::Internal);
    if question.levels.value.any_suffices && decided.results.iter().any(misses_own_write) {
        decided.results.retain(misses_own_write);
    }
}

/// The transaction engine takes a process's session order from the order of its calls. If two of its transactions
/// overlap, it has no session order, so a violation that depends on one is withdrawn.
fn review_sessions(history: &History, decided: &mut Decided) {
    let rests_on_sessions = |result: &&mut LevelResult| {
        let isolation = result.level.and_then(|level| Isolation::of(Isolation::level_meant(history, level)));
        isolation.is_some_and(|isolation| isolation.precedence == Precedence::Session)
            && match &result.outcome.conclusion {
                Conclusion::Violation(findings) => findings.iter().any(|it| it.anomaly.name().ends_with("-process")),
                Conclusion::Unknown(undecided) => undecided.reason == Reason::InternalError,
                Conclusion::Consistent(_) | Conclusion::Error(_) => false,
            }
    };
    for result in decided.results.iter_mut().filter(rests_on_sessions) {
        let Some(op) = first_overlap(history) else { return };
        let cause = match op.process.is_nil() {
            true => "the history names no clients, and this level is about the order of each".to_owned(),
            false => format!("line {} overlaps another transaction of its process, so that has no order", op.call_line),
        };
        result.withdraw(Undecided::new(Reason::UnsupportedLevel, cause));
    }
}

/// The first operation that is called before an earlier one of its process has returned.
fn first_overlap(history: &History) -> Option<&Op> {
    let mut busy_until: HashMap<Value, u32> = HashMap::default();
    for op in history.ops.iter().filter(|op| op.status != Status::Failed) {
        let until = busy_until.entry(op.process).or_default();
        if *until > op.call {
            return Some(op);
        }
        if op.is_ok() {
            *until = op.ret;
        }
    }
    None
}

/// Withdraws a pass if the model was only inferred and the run's own checker failed the history. For example, an
/// ordered list that is read in the wrong order looks like a `g-set`, and passes as one.
fn review_inferred_model(question: &Question, decided: &mut Decided) {
    if !question.run_failed || question.workload.is_stated() || !decided.results.iter().all(LevelResult::holds) {
        return;
    }
    let model = question.workload.value.name();
    let cause = format!("the run's own checker failed it, and it passes as {model}, which was only inferred");
    let doubt = Undecided::new(Reason::AmbiguousModel, cause)
        .or(Remedy::set(Setting::Model, model).when("if that is its model"))
        .or(Remedy::change(Setting::Model).when("with the one that is"));
    for result in &mut decided.results {
        result.withdraw(doubt.clone());
    }
    decided.strongest = None;
}

fn weigh(result: &mut LevelResult, doubt: &Undecided, withholds: bool, remarks: &mut Remarks) {
    if withholds {
        result.withdraw(doubt.clone());
    } else if let Some(level) = result.level {
        remarks.entry(level).or_insert_with(|| doubt.clone());
    }
}

fn are_opposite(first: &LevelResult, second: &LevelResult) -> bool {
    matches!(
        (first.verdict(), second.verdict()),
        (Verdict::Consistent, Verdict::Violation) | (Verdict::Violation, Verdict::Consistent)
    )
}

fn lacks_a_source(result: &LevelResult) -> bool {
    result.outcome.conclusion.findings().iter().any(|finding| finding.anomaly.is_unsourced())
}
