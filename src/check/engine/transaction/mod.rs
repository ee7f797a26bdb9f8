//! Isolation levels of list-append and read/write-register transactions.
//!
//! | Module | Job |
//! |---|---|
//! | `versions` | Works out each key by itself: its versions, their readers, and direct anomalies |
//! | `dependencies`, `cycles` | Joins the keys into Adya's dependency graph, and names its cycles |
//! | `decide`, `strategies` | Decides one level, by that graph or else by one of the next three |
//! | `visibility` | Read atomic and causal consistency, in polynomial time |
//! | `search` | The order of versions, for snapshot isolation and stronger levels |
//! | `solver` | Every other level, and reads that several writes could explain |
//! | `ladder` | Shares that work among several levels |
//! | `naming`, `wording` | Make a finding of a proof, and put it into words |
//!
//! Predicate reads arrive here as reads of single keys, from the kernel's [`Expansion`].

mod cycles;
mod decide;
mod dependencies;
mod ladder;
mod naming;
mod search;
mod solver;
mod strategies;
mod versions;
mod visibility;
mod wording;

use super::schedule::Selection;
use crate::check::outcome::{Conclusion, Outcome};
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level};
use crate::kernel::transactions::{Expansion, Isolation, Transactions};
use crate::kernel::verdict::{Proof, Undecided};
use decide::{Ambiguity, Decider, Decision, Detail, Request};
use ladder::Ladder;

pub use wording::Wording;

/// Decides each of `levels` for a history whose header names its model, and finds the strongest level that holds:
/// the first of [`Level::PRINCIPAL_ISOLATION`] that could be shown to.
#[cfg(feature = "internals")]
pub fn check(history: &History, levels: &[Level], budget: &Budget) -> (Vec<Outcome>, Option<Level>) {
    check_with(history, levels, Selection::default(), budget)
}

/// The same with only some of the strategies. Direct anomalies and the dependency graph are always looked at.
#[cfg(feature = "internals")]
pub fn check_with(
    history: &History,
    levels: &[Level],
    selection: Selection,
    budget: &Budget,
) -> (Vec<Outcome>, Option<Level>) {
    match Expansion::of(history) {
        Ok(expansion) => check_expanded(&expansion, levels, selection, budget),
        Err(undecided) => (levels.iter().map(|_| Conclusion::Unknown(undecided.clone()).into()).collect(), None),
    }
}

/// Decides each of `levels` for an expanded history, and finds the strongest level that holds.
pub fn check_expanded(
    expansion: &Expansion,
    levels: &[Level],
    selection: Selection,
    budget: &Budget,
) -> (Vec<Outcome>, Option<Level>) {
    let levels: Vec<Level> = levels.iter().map(|&level| Isolation::level_meant(expansion.history(), level)).collect();
    let checked = with_decider(expansion, Ambiguity::Resolve, budget, |decider| {
        let ladder = Ladder::new(decider, selection, budget);
        ladder.answer_all(&levels);
        let strongest = ladder.strongest(&levels);
        (levels.iter().map(|&level| ladder.outcome(level)).collect(), strongest)
    });
    checked.unwrap_or_else(|conclusion| (levels.iter().map(|_| conclusion.clone().into()).collect(), None))
}

/// Decides one level and nothing more.
pub fn decide_level(history: &History, level: Level, budget: &Budget) -> Conclusion {
    conclude_with(history, level, Ambiguity::Resolve, budget)
}

/// The same for a level with a schedule, without the reads that several writes could explain. A violation is one of
/// the whole history. A pass is one only if it has a proof.
pub fn conclude(history: &History, level: Level, budget: &Budget) -> Conclusion {
    conclude_with(history, level, Ambiguity::LeaveOut, budget)
}

fn conclude_with(history: &History, level: Level, ambiguity: Ambiguity, budget: &Budget) -> Conclusion {
    let Some(isolation) = Isolation::of(Isolation::level_meant(history, level)) else { return unsupported(level) };
    let expansion = match Expansion::of(history) {
        Ok(expansion) => expansion,
        Err(undecided) => return Conclusion::Unknown(undecided),
    };
    let request = Request { isolation, detail: Detail::Full, selection: Selection::default() };
    let decide = |decider: &Decider| conclusion(decider, &decider.decide(request, budget).decision);
    with_decider(&expansion, ambiguity, budget, decide).unwrap_or_else(|conclusion| conclusion)
}

fn with_decider<T>(
    expansion: &Expansion,
    ambiguity: Ambiguity,
    budget: &Budget,
    work: impl FnOnce(&Decider) -> T,
) -> Result<T, Conclusion> {
    let recorded = Transactions::expanded(expansion).map_err(Conclusion::Error)?;
    Ok(work(&Decider::new(&recorded, ambiguity, budget)?))
}

fn unsupported(level: Level) -> Conclusion {
    Conclusion::Unknown(Undecided::foreign_level(level, "a transaction", Level::ISOLATION))
}

fn conclusion(decider: &Decider, decision: &Decision) -> Conclusion {
    let recorded = decider.dependencies.recorded;
    match decision {
        Decision::Holds(witness) => Conclusion::Consistent(witness.clone().map(Proof::Transaction)),
        Decision::Broken(evidence, _) => {
            Conclusion::Violation(evidence.iter().map(|it| naming::finding(recorded, it)).collect())
        }
        Decision::Unknown(undecided) => Conclusion::Unknown(undecided.clone()),
    }
}
