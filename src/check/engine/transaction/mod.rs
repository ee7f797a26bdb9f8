//! Isolation levels of list-append and read/write-register transactions.
//!
//! `versions` works out each key by itself, and `dependencies` joins the keys into a graph. `decide` settles one
//! level: with `cycles`, `visibility` or `search` where each read names the write that it saw and the level is a
//! common one, and else with `solver`. `ladder` shares that work among levels.

mod cases;
mod cycles;
mod decide;
mod dependencies;
mod ladder;
mod learner;
mod search;
mod solver;
mod versions;
mod visibility;
mod wording;

use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level};
use crate::kernel::verdict::{Conclusion, Isolation, Outcome, Proof, Transactions, Undecided};
use decide::{Ambiguity, Decider, Decision, Detail};
use ladder::Ladder;

pub use wording::Wording;

/// Decides each of `levels` for a history whose header names its model, and finds the strongest level that holds:
/// the first of [`Level::PRINCIPAL_ISOLATION`] that could be shown to.
pub fn check(history: &History, levels: &[Level], budget: &Budget) -> (Vec<Outcome>, Option<Level>) {
    let checked = with_decider(history, Ambiguity::Resolve, budget, |decider| {
        let mut ladder = Ladder::new(decider, budget);
        ladder.answer_all(levels);
        let strongest = ladder.strongest();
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
    let Some(isolation) = Isolation::of(level) else { return unsupported(level) };
    let decide = |decider: &Decider| conclusion(decider, &decider.decide(isolation, Detail::Full, budget));
    with_decider(history, ambiguity, budget, decide).unwrap_or_else(|conclusion| conclusion)
}

fn with_decider<T>(
    history: &History,
    ambiguity: Ambiguity,
    budget: &Budget,
    work: impl FnOnce(&Decider) -> T,
) -> Result<T, Conclusion> {
    let recorded = Transactions::of(history).map_err(Conclusion::Error)?;
    Ok(work(&Decider::new(&recorded, ambiguity, budget)?))
}

fn unsupported(level: Level) -> Conclusion {
    Conclusion::Unknown(Undecided::foreign_level(level, "a transaction", Level::ISOLATION))
}

fn conclusion(decider: &Decider, decision: &Decision) -> Conclusion {
    let wording = Wording::of(decider.dependencies.recorded);
    match decision {
        Decision::Holds(witness) => Conclusion::Consistent(witness.clone().map(Proof::Transaction)),
        Decision::Broken(evidence, _) => Conclusion::Violation(evidence.iter().map(|it| wording.finding(it)).collect()),
        Decision::Unknown(undecided) => Conclusion::Unknown(undecided.clone()),
    }
}
