//! Checks proofs about transactions against the steps themselves.
//!
//! | Module | Checks |
//! |---|---|
//! | `schedule` | A pass, as a serial order or as snapshots and commits |
//! | `commits`, `obligations` | A pass at a weaker level, as an order of commits |
//! | `direct` | An anomaly on one key, such as a read of an aborted write |
//! | `cycles` | A cycle of dependencies, edge by edge |
//! | `cases` | That a proof by cases covers every possible execution |
//! | `derive`, `part` | That a counterexample follows from its history |
//!
//! Three modules are shared: `facts` says which writes a read could have seen, `dirty` has the rules of
//! read-uncommitted, and `precedence` checks session and real-time order.
//!
//! A pass is checked by replaying its schedule. A violation is checked by inference rules. Each rule holds in every
//! execution that the level allows, and has its soundness argument in a comment beside it.
//!
//! From read-committed up, those arguments treat every pending transaction as committed. That is sound, because one
//! that aborted could as well have committed after all the others: its reads are not recorded, nothing has to follow
//! it, and nobody would see its writes. The exception is an insert, which requires that its key has no row, and by then
//! the key may have one. So no rule relies on a pending insert having found no row, unless its transaction is known to
//! have committed, or the current case of the proof assumes so.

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

/// As `check`, for a caller that has already expanded the history's predicate reads into reads of single keys.
pub fn check_expanded(expansion: &Expansion, level: Level, proof: &TransactionProof) -> Result<Verdict, Rejected> {
    let (recorded, isolation) = transactions_and_isolation(expansion, level)?;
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

/// The counterexample made of the steps that `derivation` keeps of `history`. It is rejected if dropping the other
/// steps could have created a violation at `level`.
pub fn derive(history: &History, level: Level, derivation: &TransactionDerivation) -> Result<History, Rejected> {
    derive_expanded(&expand(history)?, level, derivation)
}

/// As `derive`, for a caller that has already expanded the history's predicate reads.
pub fn derive_expanded(
    expansion: &Expansion,
    level: Level,
    derivation: &TransactionDerivation,
) -> Result<History, Rejected> {
    let (recorded, isolation) = transactions_and_isolation(expansion, level)?;
    derive::apply(&recorded, isolation, &derivation.kept)
}

fn expand(history: &History) -> Result<Expansion<'_>, Rejected> {
    Expansion::of(history).map_err(|undecided| Rejected::Invalid(undecided.cause))
}

fn transactions_and_isolation<'a>(
    expansion: &'a Expansion,
    level: Level,
) -> Result<(Transactions<'a>, Isolation), Rejected> {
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
