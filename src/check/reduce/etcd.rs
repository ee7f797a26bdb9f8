//! Shrinks a violation of etcd: to the one or two operations of a claim, or else to the shortest prefix that fails.

use super::Reduction;
use crate::check::engine::etcd;
use crate::check::outcome::Finding;
use crate::kernel::budget::Budget;
use crate::kernel::etcd::verify::{check, derive, record_of};
use crate::kernel::etcd::{EtcdClaim, EtcdDerivation, EtcdProof, Writers};
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::verdict::{Derivation, Proof, Rejected};

pub(super) fn reduce(
    history: &History,
    level: Level,
    finding: &Finding,
    budget: &Budget,
) -> Result<Reduction, Rejected> {
    let record = record_of(history, level)?;
    let reducer = Reducer { writers: &Writers::of(&record), level, original: finding, budget };
    match &finding.proof {
        Some(Proof::Etcd(EtcdProof::Claim(claim))) => reducer
            .apply(EtcdDerivation::Isolate(claim.clone()))?
            .ok_or_else(|| Rejected::Invalid("the counterexample does not fail by itself".into())),
        _ => reducer.shortest_prefix(),
    }
}

struct Reducer<'r, 'a> {
    writers: &'r Writers<'r, 'a>,
    level: Level,
    original: &'r Finding,
    budget: &'r Budget,
}

impl Reducer<'_, '_> {
    /// A prefix that fails still fails when it is longer, so this is a binary search over the requests' returns.
    fn shortest_prefix(&self) -> Result<Reduction, Rejected> {
        let record = self.writers.record;
        let mut ends: Vec<OpId> = record.numbered().filter(|(_, op, _)| op.is_ok()).map(|(id, ..)| id).collect();
        ends.sort_by_key(|&id| record.history.op(id).ret);
        let whole = EtcdDerivation::Prefix(None);
        let mut shortest = reduction(self.derive(&whole)?, whole, self.original.clone());
        let mut untried = &ends[..];
        while !untried.is_empty() && self.budget.check_time().is_ok() {
            let middle = untried.len() / 2;
            let shorter = self.apply(EtcdDerivation::Prefix(Some(untried[middle])))?;
            match shorter.filter(|shorter| shorter.finding.proof.is_some() || shortest.finding.proof.is_none()) {
                Some(shorter) => (shortest, untried) = (shorter, &untried[..middle]),
                None => untried = &untried[middle + 1..],
            }
        }
        Ok(shortest)
    }

    fn derive(&self, derivation: &EtcdDerivation) -> Result<History, Rejected> {
        let mut counterexample = derive(self.writers, derivation)?;
        counterexample.header.level = Some(self.level);
        Ok(counterexample)
    }

    /// The counterexample that `derivation` makes, with its proof checked. `None` if it is not found to fail.
    fn apply(&self, derivation: EtcdDerivation) -> Result<Option<Reduction>, Rejected> {
        let counterexample = self.derive(&derivation)?;
        let record = record_of(&counterexample, self.level)?;
        let writers = Writers::of(&record);
        let finding = if let EtcdDerivation::Isolate(claim @ EtcdClaim::Event { .. }) = &derivation {
            // The excerpt lacks the requests, so any of its events would look wrong and the engine might blame another
            // one. Keep the original claim, and only check it.
            let claim = renumbered(claim);
            check(&writers, &EtcdProof::Claim(claim.clone()))?;
            etcd::finding(&writers, claim)
        } else {
            let conclusion = etcd::check(&writers, self.budget).conclusion;
            let findings = conclusion.findings();
            let alike = findings.iter().find(|finding| finding.anomaly == self.original.anomaly);
            let Some(finding) = alike.or(findings.first()) else { return Ok(None) };
            if let Some(Proof::Etcd(proof)) = &finding.proof {
                check(&writers, proof)?;
            }
            finding.clone()
        };
        Ok(Some(reduction(counterexample, derivation, finding)))
    }
}

fn reduction(counterexample: History, derivation: EtcdDerivation, finding: Finding) -> Reduction {
    let minimal = matches!(derivation, EtcdDerivation::Isolate(_));
    let derivation = Derivation::Etcd(derivation);
    Reduction { counterexample, derivation, finding, arrows: Vec::new(), legal_prefix: Vec::new(), minimal }
}

/// A claim about an event, with the numbers that its one or two operations have in its excerpt.
fn renumbered(claim: &EtcdClaim) -> EtcdClaim {
    let mut claim = claim.clone();
    if let EtcdClaim::Event { watch, witness, .. } = &mut claim {
        let first = witness.map_or(*watch, |witness| witness.min(*watch));
        *witness = witness.map(|witness| OpId::from(witness > first));
        *watch = OpId::from(*watch > first);
    }
    claim
}
