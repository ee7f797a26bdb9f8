//! Checks proofs about transactions against the steps themselves.
//!
//! | Module | Checks |
//! |---|---|
//! | `schedule` | A pass, as a serial order or as snapshots and commits |
//! | `commits`, `obligations` | A pass at a weaker level, as an order of commits |
//! | `direct` | An anomaly on one key, such as a read of an aborted write |
//! | `cycles` | A cycle of dependencies, edge by edge |
//! | `cases` | That a proof by cases leaves no execution out |
//! | `derive`, `part` | That a counterexample follows from its history |
//!
//! `facts`, `dirty` and `precedence` hold what several of these need. A pass is checked by running it. A violation is
//! checked by rules, each of which holds in every execution that the level allows, and has its argument beside it.
//!
//! From read-committed up, those arguments treat every pending transaction as committed. That loses no execution. One
//! that aborted could as well have committed after all the others: its reads are not recorded, nothing has to follow
//! it, and nobody would see its writes. Only its inserts might not fit there, so no rule uses what a pending insert
//! found unless the transaction is known or supposed to have really committed.

mod cases;
mod commits;
mod cycles;
mod derive;
mod direct;
mod dirty;
mod facts;
mod obligations;
pub(crate) mod part;
mod precedence;
mod schedule;

use super::{Expansion, Isolation, TransactionDerivation, TransactionProof, Transactions};
use crate::kernel::history::{History, Level, Op};
use crate::kernel::verdict::{Rejected, Verdict};
use facts::Facts;

/// The verdict that `proof` establishes for `history` at `level`.
pub fn check(history: &History, level: Level, proof: &TransactionProof) -> Result<Verdict, Rejected> {
    check_expanded(&expand(history)?, level, proof)
}

/// The same, for a caller that has expanded the history already.
pub fn check_expanded(expansion: &Expansion, level: Level, proof: &TransactionProof) -> Result<Verdict, Rejected> {
    let (recorded, isolation) = setting(expansion, level)?;
    match proof {
        TransactionProof::Serial(order) => schedule::serial(&recorded, isolation, order)?,
        TransactionProof::Snapshots(events) => schedule::snapshots(&recorded, isolation, events)?,
        TransactionProof::Commits(commits) => commits::check(&recorded, isolation, commits)?,
        TransactionProof::Direct(anomaly) => {
            direct::check(&Facts::about(&recorded, isolation, &anomaly.steps())?, anomaly)?;
            return Ok(Verdict::Violation);
        }
        TransactionProof::Cycles(refutation) => {
            cases::check(&recorded, isolation, refutation)?;
            return Ok(Verdict::Violation);
        }
    }
    Ok(Verdict::Consistent)
}

/// The counterexample that `derivation` makes of `history`, if its steps are allowed at `level`.
pub fn derive(history: &History, level: Level, derivation: &TransactionDerivation) -> Result<History, Rejected> {
    derive_expanded(&expand(history)?, level, derivation)
}

/// The same, for a caller that has expanded the history already.
pub fn derive_expanded(
    expansion: &Expansion,
    level: Level,
    derivation: &TransactionDerivation,
) -> Result<History, Rejected> {
    let (recorded, isolation) = setting(expansion, level)?;
    derive::apply(&recorded, isolation, &derivation.kept)
}

fn expand(history: &History) -> Result<Expansion<'_>, Rejected> {
    Expansion::of(history).map_err(|undecided| Rejected::Invalid(undecided.cause))
}

fn setting<'a>(expansion: &'a Expansion, level: Level) -> Result<(Transactions<'a>, Isolation), Rejected> {
    let history = expansion.history();
    let model = history.header.model.as_deref();
    ensure(matches!(model, Some(Transactions::LISTS | Transactions::REGISTERS | Transactions::ORDERED_MAP)), || {
        "the history is not of transactions".into()
    })?;
    let isolation = Isolation::of(Isolation::level_meant(history, level));
    let isolation = isolation.ok_or_else(|| Rejected::Invalid(format!("transactions have no level {level}")))?;
    let recorded = Transactions::expanded(expansion).map_err(|malformed| Rejected::Invalid(malformed.to_string()))?;
    Ok((recorded, isolation))
}

#[inline]
fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Rejected> {
    if holds { Ok(()) } else { Err(Rejected::Invalid(otherwise())) }
}

/// Rejects a schedule for what the transaction `op` does in it.
#[cold]
fn blame(op: &Op, fault: &str) -> Rejected {
    Rejected::Invalid(format!("the transaction on line {} {fault}", op.line()))
}
