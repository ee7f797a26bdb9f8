//! Shrinks a violation of etcd. A claim names its one or two operations, so there is nothing to search for.

use super::Reduction;
use crate::check::engine::etcd;
use crate::kernel::budget::Budget;
use crate::kernel::etcd::Writers;
use crate::kernel::history::{History, Level};
use crate::kernel::verdict::{Derivation, EtcdDerivation, EtcdProof, Finding, Proof, Rejected};
use crate::kernel::verify::etcd::{check, derive, record_of};

pub(super) fn reduce(
    history: &History,
    level: Level,
    finding: &Finding,
    budget: &Budget,
) -> Result<Reduction, Rejected> {
    let record = record_of(history, level)?;
    let writers = Writers::of(&record);
    let last_to_return =
        || history.numbered().filter(|(_, op)| op.is_ok()).max_by_key(|(_, op)| op.ret).map(|(id, _)| id);
    let derivations: Vec<EtcdDerivation> = match &finding.proof {
        Some(Proof::Etcd(EtcdProof::Claim(claim))) => vec![EtcdDerivation::Isolate(claim.clone())],
        // What was still open at the culprit's return may be part of the reason.
        _ => finding.ops.last().copied().into_iter().chain(last_to_return()).map(EtcdDerivation::CutAfter).collect(),
    };
    for derivation in derivations {
        let mut counterexample = derive(&writers, &derivation)?;
        counterexample.header.level = Some(level);
        if let Some(finding) = finding_in(&counterexample, level, finding, budget)? {
            let minimal = matches!(derivation, EtcdDerivation::Isolate(_));
            let (arrows, legal_prefix) = (Vec::new(), Vec::new());
            return Ok(Reduction {
                counterexample,
                derivation: Derivation::Etcd(derivation),
                finding,
                arrows,
                legal_prefix,
                minimal,
            });
        }
    }
    Err(Rejected::Invalid("the counterexample does not fail by itself".into()))
}

/// What is wrong with `part`, as like `original` as can be, with its proof checked.
fn finding_in(part: &History, level: Level, original: &Finding, budget: &Budget) -> Result<Option<Finding>, Rejected> {
    let record = record_of(part, level)?;
    let writers = Writers::of(&record);
    let conclusion = etcd::check(&writers, budget).conclusion;
    let findings = conclusion.findings();
    let finding = findings.iter().find(|finding| finding.anomaly == original.anomaly).or(findings.first());
    if let Some(Proof::Etcd(proof)) = finding.and_then(|finding| finding.proof.as_ref()) {
        check(&writers, proof)?;
    }
    Ok(finding.cloned())
}
