//! Withholds a violation that rests on an assumption, where the history points to another reading under which it holds.

use super::engines::{self, Decided};
use super::{LevelResult, Question, Sourced};
use crate::check::format::Conventions;
use crate::check::workload::Registry;
use crate::kernel::budget::Budget;
use crate::kernel::history::History;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Conclusion, Undecided};

/// Another way to read a history than the one that was assumed.
#[derive(Debug)]
pub struct Alternative {
    /// The history read that way, with the question in its header. `None` if that reading cannot be checked.
    history: Option<History>,
    /// What to answer if the two readings disagree.
    doubt: Undecided,
}

impl Alternative {
    pub(crate) fn new(history: History, doubt: Undecided) -> Alternative {
        Alternative { history: Some(history), doubt }
    }

    /// A reading that casts doubt on any violation, since it has no verdict of its own.
    pub(crate) fn undecidable(doubt: Undecided) -> Alternative {
        Alternative { history: None, doubt }
    }
}

/// The results that stand, with the history that they speak of.
pub(super) fn review(
    mut history: History,
    question: &Question,
    mut decided: Decided,
    registry: &Registry,
    budget: &Budget,
) -> (History, Decided) {
    let alternatives = question.workload.value.alternatives;
    if alternatives.is_empty() || !Conventions::of(history.header.dialect).is_raw_record {
        return (history, decided);
    }
    for find in alternatives {
        if !decided.results.iter().any(LevelResult::is_violation) {
            break;
        }
        let Some(Alternative { history: reading, doubt }) = find(&history, question) else { continue };
        let workload = reading.as_ref().and_then(|reading| registry.of(reading));
        let (Some(reading), Some(workload)) = (reading, workload) else {
            for result in decided.results.iter_mut().filter(|result| result.is_violation()) {
                result.withdraw(doubt.clone());
            }
            continue;
        };
        let other = engines::decide(&reading, &Sourced::assumed(workload.clone()), &question.levels.value, budget);
        // It fails either way. If it was only the assumption that failed first, the other failure is the one to show.
        if other.results.iter().all(LevelResult::is_violation) && decided.results.iter().all(lacks_a_source) {
            (history, decided) = (reading, other);
            continue;
        }
        for (result, other) in decided.results.iter_mut().zip(other.results) {
            match other.outcome.conclusion {
                Conclusion::Consistent(_) if result.is_violation() => result.withdraw(doubt.clone()),
                Conclusion::Unknown(undecided) if result.is_violation() => result.withdraw(undecided),
                _ => {}
            }
        }
    }
    if decided.results.iter().any(LevelResult::is_violation) {
        // A counterexample must fail as this history did, and not fall under a doubt that was settled here.
        history.header.initial.get_or_insert(Value::NIL);
    }
    (history, decided)
}

fn lacks_a_source(result: &LevelResult) -> bool {
    result.outcome.conclusion.findings().iter().any(|finding| finding.anomaly.is_unsourced())
}
