//! Checks proofs about transactions against the steps themselves.

mod cycles;
mod derive;
mod direct;
mod facts;
mod schedule;

use crate::kernel::history::{History, Level};
use crate::kernel::verdict::{Isolation, Rejected, TransactionDerivation, TransactionProof, Transactions, Verdict};

/// The verdict that `proof` establishes for `history` at `level`.
pub fn check(history: &History, level: Level, proof: &TransactionProof) -> Result<Verdict, Rejected> {
    let (recorded, isolation) = setting(history, level)?;
    match proof {
        TransactionProof::Serial(order) => schedule::serial(&recorded, isolation, order).map(|()| Verdict::Consistent),
        TransactionProof::Snapshots(events) => {
            schedule::snapshots(&recorded, isolation, events).map(|()| Verdict::Consistent)
        }
        TransactionProof::Direct(anomaly) => direct::check(&recorded, isolation, anomaly).map(|()| Verdict::Violation),
        TransactionProof::Cycles(cases) => cycles::check(&recorded, isolation, cases).map(|()| Verdict::Violation),
    }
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
    let isolation = Isolation::of(level).ok_or_else(|| Rejected(format!("transactions have no level {level}")))?;
    Ok((Transactions::of(history).map_err(|malformed| Rejected(malformed.to_string()))?, isolation))
}

#[inline]
fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Rejected> {
    if holds { Ok(()) } else { Err(Rejected(otherwise())) }
}
