//! Shows that a violation hides no other: sets aside what its findings blame, and decides the rest of the history.
//!
//! An engine stops at the first violation of a key. Take a queue that gives element 1 twice and later loses element 3.
//! The engine reports the duplicate. Without the operations on element 1 it reports the loss, and without those on
//! element 3 as well the history passes. So the run has two findings, and nothing else.
//!
//! | Module | Job |
//! |---|---|
//! | `search` | Decides the rest or a part of it, and tells a new finding from a repeat of an earlier one |
//! | `blame` | Chooses what to set aside for a finding. The kernel's `verify::aside` says why that is sound |
//! | `windows` | Finds many repeats in one pass, by deciding a few dozen operations at a time |
//! | `rows` | Both of those, for histories with inserts, deletes and scans |
//! | `objects` | What those need to know of a history of objects |
//!
//! A level that a rule decides needs none of that, since the rule's scan reports every signature at once.

mod blame;
mod objects;
mod rows;
mod search;
mod windows;

use super::{Analysis, answer, tie_order};
use crate::check::engine::{custom_rule, scan};
use crate::check::outcome::{Conclusion, Finding};
use crate::check::reduce::Reduction;
use crate::check::workload::{Question, Registry};
use crate::kernel::budget::Budget;
use crate::kernel::history::History;
use crate::kernel::model::Family;
use crate::kernel::verdict::{Reason, Undecided};
use objects::Objects;
use search::{Part, Search, Taken};

/// How many operations the first windows hold.
const LEAST_WINDOW: usize = 64;
/// Where windows have missed a repeat, its operations lie far apart, so the next ones are this many times as long.
const WINDOW_GROWTH: usize = 4;

/// What a violation's history holds besides its first finding.
#[derive(Debug)]
pub struct Rest {
    /// The findings that were named by their counterexamples, and those that the engine had not reported.
    pub further: Vec<Further>,
    /// How many results, reads and elements were set aside.
    pub set_aside: u64,
    /// Why the rest is not known to be consistent. `None` means that it is.
    pub undecided: Option<Undecided>,
}

/// A finding after the first.
#[derive(Debug)]
pub struct Further {
    /// Its place among the verdict's own findings, if it is one of them.
    pub number: Option<usize>,
    /// Its operations and key are those of the whole history.
    pub finding: Finding,
    /// The first finding of each signature has a counterexample, unless the budget ended first.
    pub reduction: Option<Reduction>,
}

impl Analysis {
    /// Decides the rest of `history` for the result numbered `index`, if that is a violation.
    ///
    /// `first` is the counterexample of its first finding.
    pub fn rest(
        &self,
        history: &History,
        index: usize,
        first: Option<&Reduction>,
        registry: &Registry,
        budget: &Budget,
    ) -> Option<Rest> {
        let (question, result) = (self.question.as_ref()?, &self.results[index]);
        let (level, findings) = (result.level?, result.outcome.conclusion.findings());
        if findings.is_empty() {
            return None;
        }
        let workload = registry.of(history)?;
        let is_ordered = workload.specification.family == Family::Object && workload.scan_at(level).is_none();
        let believed = if is_ordered { objects::believed(workload) } else { None };
        let entry = believed.as_ref().unwrap_or(&workload.specification);
        let objects = if is_ordered { Objects::of(history, entry) } else { None };

        let mut search = Search::new(history, workload, level, objects, registry, budget);
        search.take_reported(findings, first);
        let specification = &workload.specification;
        let passing = match (workload.scan_at(level), specification.custom_rule()) {
            (Some(rule), _) => scan::judges_every_key(history, specification, rule, budget).map(|()| history.clone()),
            (_, Some(rule)) => custom_rule::judges_all(history, rule).map(|()| history.clone()),
            (None, None) if tie_order::matters(history, level) => decide_among_ties(&mut search, findings, question),
            (None, None) => decide_in_rounds(&mut search, findings),
        };
        let undecided = match passing {
            // A rest that passes is held to the same conditions as any history that does. But if the run's own checker
            // failed the run, the findings account for that, so it casts no doubt on the model.
            Ok(rest) => {
                let question = &Question { run_failed: false, ..question.clone() };
                answer::doubt_about(Conclusion::Consistent(None), rest, question, level, self.summary, registry, budget)
            }
            Err(undecided) => Some(undecided),
        };
        Some(Rest { set_aside: search.aside.len() as u64, further: search.further, undecided })
    }
}

/// Sets findings aside until the rest passes, and returns that rest.
fn decide_in_rounds(search: &mut Search, reported: &[Finding]) -> Result<History, Undecided> {
    let mut failing_keys = search.keys_of(search.whole, reported);
    // Most violations have one finding, which one more check of the whole confirms, so windows are skipped at first.
    // The exception is an update that was set aside: it is now pending and could explain a later violation, which only
    // a window that starts after it would find.
    let mut window = search.take_news().has_pending_update.then_some(LEAST_WINDOW);
    loop {
        if let Some(size) = window {
            windows::clear(search, &failing_keys, size);
        }
        search.budget.check_time()?;
        let rest = search.rest()?;
        let findings = match search.conclude_with_proof(&rest.history) {
            Conclusion::Consistent(_) => return Ok(rest.history),
            Conclusion::Unknown(undecided) => return Err(undecided),
            Conclusion::Error(malformed) => return Err(Undecided::new(Reason::InternalError, malformed.to_string())),
            Conclusion::Violation(findings) => findings,
        };
        search.take_news();
        take_all(search, &rest, &findings)?;
        failing_keys = search.keys_of(&rest.history, &findings);
        let news = search.take_news();
        window = match window {
            Some(size) if !news.has_signature && !news.has_pending_update => Some(size.saturating_mul(WINDOW_GROWTH)),
            _ => Some(LEAST_WINDOW),
        };
    }
}

/// As [`decide_in_rounds`], where the positions have only one of the possible orders of [ties](super::ties), or none.
///
/// A pass there may lack a constraint, and a finding may rest on a guess.
fn decide_among_ties(search: &mut Search, reported: &[Finding], question: &Question) -> Result<History, Undecided> {
    let require_pass = |rest| tie_order::require_pass(rest, question, search.level, search.budget);
    let at_once = require_pass(search.rest()?.history);
    if at_once.is_ok() {
        return at_once;
    }
    let known = search.further.len();
    let rest = decide_in_rounds(search, reported);
    if search.further.len() > known && tie_order::has_guess(search.whole) {
        search.further.truncate(known);
        return Err(tie_order::further_violation());
    }
    tie_order::require_pass(rest?, question, search.level, search.budget)
}

/// Fails unless something was set aside, since the next round would then find just the same.
fn take_all(search: &mut Search, rest: &Part, findings: &[Finding]) -> Result<(), Undecided> {
    let mut has_progressed = false;
    for finding in findings {
        search.budget.check_time()?;
        has_progressed |= search.take(rest, finding) == Taken::SetAside;
    }
    if has_progressed {
        return Ok(());
    }
    let cause = format!("no result or read is to blame for {}, so nothing can be set aside", findings[0].anomaly);
    Err(Undecided::new(Reason::UnsupportedWorkload, cause))
}
