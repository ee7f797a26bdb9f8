//! Checks proofs about transactions against the steps themselves.
//!
//! | Module | Checks |
//! |---|---|
//! | `schedule` | A pass, as a serial order or as snapshots and commits |
//! | `commits`, `obligations` | A pass at a weaker level, as an order of commits |
//! | `direct` | An anomaly on one key |
//! | `cycles` | A cycle, edge by edge |
//! | `cases` | That a case split leaves no execution out |
//! | `derive` | That a counterexample follows from its history |
//!
//! `facts`, `dirty` and `precedence` hold what several of these need. Each rule of a refutation is a statement
//! about every execution that the level allows, and its argument stands beside it.
//!
//! From read-committed up, those arguments take every pending transaction as committed. That loses no execution:
//! one that aborted could as well have committed after all the others, since its reads are not recorded, nothing
//! has to follow it, and nobody would see its writes.

mod cases;
mod commits;
mod cycles;
mod derive;
mod direct;
mod dirty;
mod facts;
mod obligations;
mod precedence;
mod schedule;

use crate::kernel::history::{History, Level, Op};
use crate::kernel::verdict::{Isolation, Rejected, TransactionDerivation, TransactionProof, Transactions, Verdict};
use facts::Facts;

/// The verdict that `proof` establishes for `history` at `level`.
pub fn check(history: &History, level: Level, proof: &TransactionProof) -> Result<Verdict, Rejected> {
    let (recorded, isolation) = setting(history, level)?;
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
    let (recorded, isolation) = setting(history, level)?;
    derive::apply(&recorded, isolation, &derivation.kept)
}

fn setting(history: &History, level: Level) -> Result<(Transactions<'_>, Isolation), Rejected> {
    let model = history.header.model.as_deref();
    ensure(matches!(model, Some(Transactions::LISTS | Transactions::REGISTERS)), || {
        "the history is not of transactions".into()
    })?;
    let isolation =
        Isolation::of(level).ok_or_else(|| Rejected::Invalid(format!("transactions have no level {level}")))?;
    Ok((Transactions::of(history).map_err(|malformed| Rejected::Invalid(malformed.to_string()))?, isolation))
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
