//! What a scan reports.

use crate::kernel::history::{History, OpId};
use crate::kernel::objects::Claim;
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, DATA_INCONSISTENCY};

use super::Key;

/// One way in which a key breaks its rule.
pub(crate) struct Breach {
    pub anomaly: Anomaly,
    pub claim: Claim,
    /// What happened, in sentences that cite source lines.
    pub account: String,
    pub grounds: Grounds,
}

/// Cuts down the values of a counterexample, the second history, that was selected from the first.
type Trim = Box<dyn Fn(&History, &mut History)>;

/// What a counterexample needs besides the operations that its claim names.
///
/// No verdict rests on this: a counterexample is only made of a history in which the claim holds.
#[derive(Default)]
pub(crate) struct Grounds {
    pub ops: Vec<OpId>,
    /// The elements that matter in results that list many.
    pub elements: Option<Vec<Value>>,
    /// The JSON of the state after the updates that are left out.
    pub start: Option<String>,
    /// For values that are more than lists of elements.
    pub trim: Option<Trim>,
}

impl Grounds {
    pub fn of_ops(ops: impl IntoIterator<Item = OpId>) -> Grounds {
        Grounds { ops: ops.into_iter().collect(), ..Grounds::default() }
    }

    pub(super) fn of_elements(elements: impl IntoIterator<Item = Value>) -> Grounds {
        Grounds { elements: Some(elements.into_iter().collect()), ..Grounds::default() }
    }

    pub(super) fn and_ops(self, ops: impl IntoIterator<Item = OpId>) -> Grounds {
        Grounds { ops: ops.into_iter().collect(), ..self }
    }
}

/// Collects the breaches that the caller of a scan wants. No message is built for the others, so they cost almost
/// nothing.
pub(crate) struct Breaches<'a> {
    wanted: Wanted<'a>,
    found: Vec<Breach>,
    /// The operation that each of those blames.
    culprits: Vec<OpId>,
}

#[derive(Clone, Copy)]
enum Wanted<'a> {
    /// One claim, with its culprit.
    Claim(&'a Claim, OpId),
    /// The first breach of each signature in this history.
    EachSignature(&'a History),
}

impl<'a> Breaches<'a> {
    pub fn first_of_each_signature(history: &'a History) -> Breaches<'a> {
        Breaches { wanted: Wanted::EachSignature(history), found: Vec::new(), culprits: Vec::new() }
    }

    pub fn seeking(claim: &'a Claim) -> Breaches<'a> {
        Breaches { wanted: Wanted::Claim(claim, claim.culprit()), found: Vec::new(), culprits: Vec::new() }
    }

    pub fn into_found(self) -> Vec<Breach> {
        self.found
    }

    /// Whether it may be worth finding out more about an anomaly that `culprit` is to blame for.
    pub(super) fn wants(&self, anomaly: Anomaly, culprit: OpId) -> bool {
        match self.wanted {
            Wanted::Claim(_, sought) => sought == culprit && self.found.is_empty(),
            Wanted::EachSignature(history) => {
                let is_alike = |(breach, &earlier): (&Breach, &OpId)| {
                    breach.anomaly == anomaly && history.op(earlier).f == history.op(culprit).f
                };
                !self.found.iter().zip(&self.culprits).any(is_alike)
            }
        }
    }

    /// Reports that `ops`, with the one to blame last, show `anomaly`.
    pub(super) fn add(&mut self, anomaly: Anomaly, ops: &[OpId], describe: impl FnOnce() -> (String, Grounds)) {
        if let Some((&culprit, others)) = ops.split_last()
            && self.wants(anomaly, culprit)
        {
            self.add_claim(anomaly, Claim::Shows(anomaly, others.to_vec(), culprit), describe);
        }
    }

    /// Reports a breach that has its own variant of `Claim`, where `add` would use `Claim::Shows`.
    pub(super) fn add_claim(&mut self, anomaly: Anomaly, claim: Claim, describe: impl FnOnce() -> (String, Grounds)) {
        let culprit = claim.culprit();
        let is_another_claim = matches!(self.wanted, Wanted::Claim(sought, _) if *sought != claim);
        if !is_another_claim && self.wants(anomaly, culprit) {
            let (account, grounds) = describe();
            self.found.push(Breach { anomaly, claim, account, grounds });
            self.culprits.push(culprit);
        }
    }

    /// Reports a result of a shape that the workload never gives.
    pub(super) fn add_malformed(&mut self, key: &Key, op: OpId) {
        self.add_claim(Anomaly::ImpossibleResult, Claim::Malformed(op), || {
            let cited = key.history.cite(op);
            (format!("{cited} has a result that this function never gives. {DATA_INCONSISTENCY}"), Grounds::default())
        });
    }
}
