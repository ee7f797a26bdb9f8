//! Runs the engine that a workload and level call for, and has its proofs checked.

use std::sync::Arc;

use crate::check::engine::schedule::Selection;
use crate::check::engine::{custom_rule, etcd, transaction};
use crate::check::model::HintedHistory;
use crate::check::outcome::{Conclusion, LevelResult, Outcome};
use crate::check::workload::{Registry, Sourced, Workload, object_outcome, unknown_step};
use crate::kernel;
use crate::kernel::budget::Budget;
use crate::kernel::etcd::{Record, Writers};
use crate::kernel::history::{History, Level, Status};
use crate::kernel::model::{Family, ParseError, Unfit};
use crate::kernel::objects::ObjectProof;
use crate::kernel::objects::verify::Subject;
use crate::kernel::transactions::Expansion;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Malformed, Proof, Reason, Rejected, Remedy, Setting, Undecided, Verdict};

/// The search states for a level that nobody asked for, which is tried only to report the strongest level that holds.
/// It gets about as much work as reading the history took, up to a cap.
const UNASKED_STATES_PER_OPERATION: u64 = 4;
const LEAST_UNASKED_STATES: u64 = 1000;
const MOST_UNASKED_STATES: u64 = 500_000;

/// How many findings have their proofs checked: each can cost a pass over the history.
const CHECKED_OBJECT_FINDINGS: usize = 1;
const CHECKED_TRANSACTION_FINDINGS: usize = 16;

/// What the engines found.
pub(super) struct Decided {
    /// At the levels asked for, in their order.
    pub results: Vec<LevelResult>,
    /// The strongest level that is known to hold.
    pub strongest: Option<Level>,
}

impl Decided {
    /// One conclusion at each of `levels`, or at no level if there are none.
    pub fn alike(levels: &[Level], conclusion: Conclusion) -> Decided {
        let results = match levels {
            [] => vec![LevelResult::plain(None, conclusion)],
            _ => levels.iter().map(|&level| LevelResult::plain(Some(level), conclusion.clone())).collect(),
        };
        Decided { results, strongest: None }
    }
}

/// Decides each of `levels`. They share `budget` until one of them uses it up, and then the rest get as much again.
pub(super) fn decide(
    history: &History,
    workload: &Sourced<Arc<Workload>>,
    levels: &[Level],
    budget: &Budget,
) -> Decided {
    let mut decided = decide_together(history, workload, levels, budget);
    if levels.len() < 2 {
        return decided;
    }
    // The engines take the levels in the workload's order. So the first that ran out used the budget up, and only the
    // later ones are retried.
    let ladder = workload.value.levels();
    let is_out = |level: &Level| decided.results.iter().any(|it| it.level == Some(*level) && ran_out(it));
    let starved: Vec<Level> = ladder.iter().copied().filter(is_out).skip(1).collect();
    if starved.is_empty() {
        return decided;
    }
    let renewed = Budget::start(budget.limits());
    let again = decide(history, workload, &starved, &renewed);
    budget.count(renewed.states());
    for result in again.results {
        if let Some(old) = decided.results.iter_mut().find(|old| old.level == result.level) {
            *old = result;
        }
    }
    decided.strongest = ladder.iter().copied().find(|&it| [decided.strongest, again.strongest].contains(&Some(it)));
    decided
}

/// Whether a level is unknown for want of time or states, which the levels of a history share.
pub(super) fn ran_out(result: &LevelResult) -> bool {
    let Conclusion::Unknown(undecided) = &result.outcome.conclusion else { return false };
    matches!(undecided.reason, Reason::Timeout | Reason::States)
}

fn decide_together(history: &History, workload: &Sourced<Arc<Workload>>, levels: &[Level], budget: &Budget) -> Decided {
    let known = workload.value.levels();
    let (supported, foreign): (Vec<Level>, Vec<Level>) = levels.iter().partition(|level| known.contains(level));
    let mut decided = match workload.value.specification.family {
        _ if supported.is_empty() => Decided { results: Vec::new(), strongest: None },
        Family::Transaction => decide_transactions(history, &supported, budget),
        Family::Etcd => decide_etcd(history, budget),
        Family::CustomRule => decide_custom_rule(history, &workload.value),
        Family::Object | Family::Invariant => decide_objects(history, workload, &supported, budget),
    };
    for level in foreign {
        let undecided = Undecided::foreign_level(level, workload.value.name(), known);
        decided.results.push(LevelResult::plain(Some(level), Conclusion::Unknown(undecided)));
    }
    decided.results.sort_by_key(|result| levels.iter().position(|&level| result.level == Some(level)));
    decided
}

fn decide_objects(history: &History, workload: &Sourced<Arc<Workload>>, levels: &[Level], budget: &Budget) -> Decided {
    let entry = &workload.value.specification;
    let bound = workload.value.apply(history);
    let mut meter = budget.meter();
    if let Err(exhausted) =
        meter.hold(history.bytes() + bound.iter().flatten().map(HintedHistory::bytes).sum::<usize>())
    {
        return Decided::alike(levels, Conclusion::Unknown(exhausted.into()));
    }
    let mut ladder = ObjectLadder { history, workload, bound: bound.as_ref(), results: Vec::new() };
    for &level in entry.levels.iter().filter(|level| levels.contains(level)) {
        ladder.decide(level, budget);
    }
    let strongest = entry.levels.iter().copied().find(|&level| ladder.holds(level, budget));
    ladder.results.truncate(levels.len());
    Decided { results: ladder.results, strongest }
}

/// The levels of one history of objects that have been decided so far.
struct ObjectLadder<'a> {
    history: &'a History,
    workload: &'a Sourced<Arc<Workload>>,
    /// The history as the workload's model parses it. `None` for a workload that has only a rule.
    bound: Option<&'a Result<HintedHistory<'a>, ParseError>>,
    results: Vec<LevelResult>,
}

impl ObjectLadder<'_> {
    fn at(&self, level: Level) -> Option<&LevelResult> {
        self.results.iter().find(|result| result.level == Some(level))
    }

    fn decide(&mut self, level: Level, budget: &Budget) {
        let workload = &*self.workload.value;
        let scan = workload.scan_at(level);
        let bound = match self.bound {
            Some(Err(error)) if scan.is_none_or(|scan| scan.admits.is_none()) => {
                let conclusion = unfit(self.history, error, self.workload.is_exact());
                return self.results.push(LevelResult::plain(Some(level), conclusion));
            }
            Some(Ok(bound)) if scan.is_none() => Some(bound),
            _ => None,
        };
        let parsed = bound.map(HintedHistory::parsed);
        let subject = Subject { history: self.history, entry: &workload.specification, level, parsed, budget };
        let may_be_linearizable = self.at(Level::Linearizable).is_none_or(LevelResult::holds);
        let outcome = object_outcome(workload, self.history, bound, level, may_be_linearizable, budget);
        let result = checked(level, outcome, CHECKED_OBJECT_FINDINGS, |proof| match proof {
            // The kernel's own rule decided this pass, so checking the proof would only run that rule again.
            Proof::Object(ObjectProof::Scan) if scan.is_some() => Ok(Verdict::Consistent),
            Proof::Object(proof) => kernel::objects::verify::check(subject, proof),
            _ => Err(Rejected::Invalid("the proof is not about objects".into())),
        });
        // If the model's `step` raised an error, the search took that for an illegal step. The result is then
        // unreliable.
        self.results.push(match parsed.and_then(|parsed| parsed.mistake()) {
            Some(error) => LevelResult::plain(Some(level), unfit(self.history, &error, true)),
            None => result,
        });
    }

    /// Whether `level` can be shown to hold, with little work if nobody asked for it.
    fn holds(&mut self, level: Level, budget: &Budget) -> bool {
        if self.at(level).is_none() && !self.is_ruled_out(level) {
            let states = UNASKED_STATES_PER_OPERATION * self.history.ops.len() as u64;
            let needs_no_search = matches!(level, Level::Bounded | Level::Eventual);
            if needs_no_search || states <= MOST_UNASKED_STATES {
                self.decide(level, &budget.side((states + LEAST_UNASKED_STATES).min(MOST_UNASKED_STATES)));
            }
        }
        self.at(level).is_some_and(LevelResult::holds)
    }

    /// Whether `level` is known to be broken, or a level that it implies is.
    fn is_ruled_out(&self, level: Level) -> bool {
        if level == Level::Linearizable && self.results.iter().any(|result| result.outcome.refutes_linearizability) {
            return true;
        }
        let implied: &[Level] = match level {
            Level::Linearizable => &[Level::Sequential, Level::Causal, Level::Bounded, Level::Eventual],
            Level::Sequential => &[Level::Causal],
            _ => &[],
        };
        implied.iter().any(|&weaker| self.at(weaker).is_some_and(LevelResult::is_violation))
    }
}

/// What the selected strategies find by themselves, so that each can be tested. `None` unless the history fits a model.
#[cfg(feature = "internals")]
pub fn selected_outcome(
    workload: &Workload,
    history: &History,
    level: Level,
    selection: Selection,
    budget: &Budget,
) -> Option<Outcome> {
    Some(crate::check::engine::object::check_with(&workload.apply(history)?.ok()?, level, selection, budget))
}

fn decide_transactions(history: &History, levels: &[Level], budget: &Budget) -> Decided {
    let expansion = match Expansion::of(history) {
        Ok(expansion) => expansion,
        Err(undecided) => return Decided::alike(levels, Conclusion::Unknown(undecided)),
    };
    let history = expansion.history();
    if let Some(op) = history.ops.iter().find(|op| op.input != Value::ABSENT && op.status != Status::Failed) {
        let undecided = unknown_step(history, op).unwrap_or_else(|| Undecided::foreign_function(history, op));
        return Decided::alike(levels, Conclusion::Unknown(undecided));
    }
    let (outcomes, strongest) = transaction::check_expanded(&expansion, levels, Selection::default(), budget);
    let check = |(outcome, &level)| {
        checked(level, outcome, CHECKED_TRANSACTION_FINDINGS, |proof| match proof {
            Proof::Transaction(proof) => kernel::transactions::verify::check_expanded(&expansion, level, proof),
            _ => Err(Rejected::Invalid("the proof is not about transactions".into())),
        })
    };
    Decided { results: outcomes.into_iter().zip(levels).map(check).collect(), strongest }
}

fn decide_etcd(history: &History, budget: &Budget) -> Decided {
    let record = match Record::of(history) {
        Ok(record) => record,
        Err(malformed) => return Decided::alike(&[Level::Linearizable], Conclusion::Error(malformed)),
    };
    let writers = Writers::of(&record);
    let result = checked(Level::Linearizable, etcd::check(&writers, budget), usize::MAX, |proof| match proof {
        Proof::Etcd(proof) => kernel::etcd::verify::check(&writers, proof),
        _ => Err(Rejected::Invalid("the proof is not about etcd".into())),
    });
    Decided { strongest: result.level.filter(|_| result.holds()), results: vec![result] }
}

/// A user's rule needs no separate proof check: that would only run the rule again.
fn decide_custom_rule(history: &History, workload: &Workload) -> Decided {
    let rule = workload.specification.custom_rule().expect("an entry of this family has one");
    let mut result = LevelResult::plain(Some(Level::Invariant), custom_rule::check(history, rule));
    result.verified = result.holds() || result.is_violation();
    result.outcome.decided_by = Some("rule");
    Decided { strongest: result.level.filter(|_| result.holds()), results: vec![result] }
}

/// Checks the witness, or the proofs of the first `findings` findings.
fn checked(
    level: Level,
    outcome: Outcome,
    findings: usize,
    check: impl Fn(&Proof) -> Result<Verdict, Rejected>,
) -> LevelResult {
    let proofs: Vec<&Proof> = match &outcome.conclusion {
        Conclusion::Consistent(proof) => proof.iter().collect(),
        other => other.findings().iter().take(findings).filter_map(|finding| finding.proof.as_ref()).collect(),
    };
    let verdict = outcome.conclusion.verdict();
    let rejected = proofs.iter().find_map(|proof| match check(proof) {
        Ok(proved) if proved == verdict => None,
        Ok(other) => Some(Rejected::Invalid(format!("it shows {other}"))),
        Err(rejected) => Some(rejected),
    });
    let mut result = LevelResult { level: Some(level), verified: !proofs.is_empty(), outcome };
    if let Some(rejected) = rejected {
        result.reject(&rejected);
    }
    result
}

fn unfit(history: &History, error: &ParseError, is_model_stated: bool) -> Conclusion {
    let model = history.header.model.as_deref().unwrap_or_default();
    let misfit = |line, cause: String| {
        let malformed = Malformed::new(line, cause);
        if is_model_stated {
            return Conclusion::Error(malformed);
        }
        // The model was only inferred from the functions' names, and the values do not fit it. That is not the file's
        // fault.
        Conclusion::Unknown(Registry::nothing_fits(&malformed.to_string()))
    };
    match error {
        ParseError::Initial(cause) if history.header.initial.is_none() => {
            Conclusion::Unknown(Undecided::new(Reason::InitialValue, cause).or(Remedy::change(Setting::Initial)))
        }
        ParseError::Initial(cause) => {
            Conclusion::Error(Malformed::new(1, format!("the initial value does not fit {model}: {cause}")))
        }
        ParseError::Op(id, unfit) => {
            let op = history.op(*id);
            let (function, argument) = (history.values.brief(op.f), history.values.brief(op.input));
            let unread_result = |what: &str| {
                let result = history.values.brief(op.output);
                misfit(op.ret_line, format!("{function} of {model} should give {what}, not {result}"))
            };
            match unfit {
                Unfit::Argument(what) => {
                    misfit(op.call_line, format!("{function} of {model} takes {what}, not {argument}"))
                }
                Unfit::Mismatch if op.input.is_nil() => unread_result("nothing, true or \"ok\""),
                Unfit::Mismatch => unread_result(&format!("nothing, true, \"ok\" or its argument {argument}")),
                Unfit::Output(what) => unread_result(what),
                Unfit::Mistake(mistake) => Conclusion::Error(Malformed::new(
                    op.line(),
                    format!("the model {model} failed on {function}: {mistake}"),
                )),
                Unfit::Function | Unfit::Result => Conclusion::Unknown(Undecided::foreign_function(history, op)),
            }
        }
    }
}
