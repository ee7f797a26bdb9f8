//! What an engine concludes, and the proofs that back it.

mod anomaly;
mod etcd;
mod keys;
mod object;
mod rest;
mod rule;
mod transaction;
mod undecided;

use serde::{Deserialize, Serialize};

use crate::kernel::history::{History, OpId};
use crate::kernel::names::named_enum;
use crate::kernel::printable::ends_if_long;
use crate::kernel::value::Value;

pub use anomaly::Anomaly;
pub use etcd::*;
pub(crate) use keys::Judgement;
pub use object::*;
pub use rest::{RestDerivation, SetAside};
pub use rule::{Cited, RuleDerivation, RuleProof};
pub use transaction::*;
pub use undecided::{Reason, Remedy, Setting, Undecided};

named_enum! {
    /// The answer for one history at one level.
    pub enum Verdict {
        /// A legal execution exists.
        Consistent = "consistent",
        /// None exists.
        Violation = "violation",
        /// Not decided.
        Unknown = "unknown",
        /// The input could not be read or is malformed.
        Error = "error",
    }
}

/// Input that breaks the rules of its format or model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Malformed {
    /// The line in the source file, from 1.
    pub line: u32,
    /// What is wrong there.
    pub cause: String,
}

impl Malformed {
    /// Pairs a line with what is wrong there.
    pub fn new(line: u32, cause: impl Into<String>) -> Malformed {
        /// A cause may quote the file. No sentence of ours is this long by itself.
        const MOST_CHARACTERS: usize = 800;
        let cause = cause.into();
        match ends_if_long(&cause, MOST_CHARACTERS) {
            Some((head, tail)) => Malformed { line, cause: format!("{head} … {tail}") },
            None => Malformed { line, cause },
        }
    }
}

/// Something that `verify` can check against a history without searching.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Proof {
    /// About a history of objects or of an invariant workload.
    Object(ObjectProof),
    /// About a history of transactions.
    Transaction(TransactionProof),
    /// About a history of etcd.
    Etcd(EtcdProof),
    /// About a rule of the user's own.
    Rule(RuleProof),
}

impl Proof {
    /// A witness as an order of operations: for a schedule, that of the commits.
    pub fn order(&self) -> Option<Vec<OpId>> {
        match self {
            Proof::Object(ObjectProof::Order(order))
            | Proof::Etcd(EtcdProof::Execution(order) | EtcdProof::Order(order)) => Some(order.clone()),
            Proof::Object(_) | Proof::Etcd(_) | Proof::Rule(_) => None,
            Proof::Transaction(proof) => proof.commit_order(),
        }
    }
}

/// One anomaly in a history.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// Its kind, such as `stale-read` or `G2-item`.
    pub anomaly: Anomaly,
    /// The key, if it concerns just one.
    pub key: Option<Value>,
    /// The operations that show it, with the one that cannot be explained last.
    pub ops: Vec<OpId>,
    /// What happened, in sentences that cite source lines.
    pub explanation: String,
    /// Its shape without keys, values or processes, so that one bug in many runs has one signature.
    pub signature: String,
    /// A proof about the whole history, where the engine has one before reduction.
    pub proof: Option<Proof>,
}

impl Finding {
    /// The name of its anomaly. That is also how its signature begins, and a rule of the user's own chooses it.
    pub fn name(&self) -> &str {
        match (self.anomaly, self.signature.split_once(':')) {
            (Anomaly::BrokenRule, Some((own, _))) => own,
            (anomaly, _) => anomaly.name(),
        }
    }

    /// A finding about objects, whose signature is its kind, the model, and the function of the operation to blame.
    pub(crate) fn about(history: &History, anomaly: Anomaly, ops: Vec<OpId>, account: &str) -> Finding {
        let culprit = history.op(*ops.last().expect("a finding has an operation to blame"));
        let key = culprit.key.present();
        let explanation = match key {
            Some(key) => format!("On key {}, {account}", history.values.brief(key)),
            None => account.chars().take(1).flat_map(char::to_uppercase).chain(account.chars().skip(1)).collect(),
        };
        let function = culprit.f.present().map_or("txn".into(), |f| history.values.brief_label(f));
        let model = history.header.model.as_deref().unwrap_or("object");
        // A node that comes back empty is another bug than one that lags. Who wrote, and with what, is chance, and so is
        // whether the value is the initial one, since a counterexample may begin at any state.
        let shape = if anomaly == Anomaly::StaleRead && culprit.output.is_nil() { " of nil" } else { "" };
        let signature = format!("{anomaly}: {model} {function}{shape}");
        Finding { anomaly, key, ops, explanation, signature, proof: None }
    }

    /// A finding that `claim` proves.
    pub(crate) fn claimed(history: &History, anomaly: Anomaly, claim: Claim, account: &str) -> Finding {
        let finding = Finding::about(history, anomaly, claim.ops(), account);
        Finding { proof: Some(Proof::Object(ObjectProof::Claim(claim))), ..finding }
    }

    /// The finding that no state gives the result of `op`.
    pub(crate) fn malformed(history: &History, op: OpId) -> Finding {
        let account = format!("{} has a result that this function never gives. {DATA_INCONSISTENCY}", history.cite(op));
        Finding::claimed(history, Anomaly::ImpossibleResult, Claim::Malformed(op), &account)
    }
}

/// The end of the explanation of a violation that one operation causes by itself.
pub(crate) const DATA_INCONSISTENCY: &str =
    "No order of the operations could cause this, so check first that the test records its results correctly.";

/// What an engine concludes.
#[derive(Clone, Debug, PartialEq)]
pub enum Conclusion {
    /// A legal execution exists.
    Consistent(Option<Proof>),
    /// None exists. There is at least one finding, and the first is the one to reduce.
    Violation(Vec<Finding>),
    /// Not decided.
    Unknown(Undecided),
    /// An operation makes no sense under the model.
    Error(Malformed),
}

impl Conclusion {
    /// The verdict alone.
    pub fn verdict(&self) -> Verdict {
        match self {
            Conclusion::Consistent(_) => Verdict::Consistent,
            Conclusion::Violation(_) => Verdict::Violation,
            Conclusion::Unknown(_) => Verdict::Unknown,
            Conclusion::Error(_) => Verdict::Error,
        }
    }

    /// The findings of a violation; none otherwise.
    pub fn findings(&self) -> &[Finding] {
        if let Conclusion::Violation(findings) = self { findings } else { &[] }
    }
}

named_enum! {
    /// Where the order of a key's versions came from.
    pub enum VersionOrderSource {
        Asserted = "asserted",
        SingleWriter = "single-writer",
        Observed = "observed",
        Searched = "searched",
        Missing = "missing",
    }
}

/// The outcome and coverage of one key.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyOutcome {
    /// The key, or [`Value::ABSENT`] for a history of one unnamed object.
    pub key: Value,
    /// Its verdict.
    pub verdict: Verdict,
    /// Completed operations or steps that only observe it.
    pub reads: u64,
    /// Completed operations or steps that may change it.
    pub writes: u64,
    /// Reads of a version that no recorded transaction wrote.
    pub unknown_source_reads: u64,
    /// For transactions.
    pub version_order_source: Option<VersionOrderSource>,
    /// Time spent on it, where keys are checked apart.
    pub check_ms: Option<f64>,
}

/// The size of a transaction history's dependency graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GraphStats {
    /// Dependency edges.
    pub edges: u64,
    /// Strongly connected components that hold a cycle.
    pub components: u64,
    /// Transactions in those components.
    pub transactions_in_cycles: u64,
}

/// All that an engine reports for one level.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// The conclusion.
    pub conclusion: Conclusion,
    /// Each key, in order of first use.
    pub keys: Vec<KeyOutcome>,
    /// For transactions.
    pub graph: Option<GraphStats>,
    /// The name of the strategy that reached the conclusion.
    pub decided_by: Option<&'static str>,
}

impl Outcome {
    /// The strategy behind a pass or a violation. A verdict that was withdrawn has none.
    pub fn decider(&self) -> Option<&'static str> {
        match self.conclusion {
            Conclusion::Consistent(_) | Conclusion::Violation(_) => self.decided_by,
            Conclusion::Unknown(_) | Conclusion::Error(_) => None,
        }
    }
}

impl From<Conclusion> for Outcome {
    fn from(conclusion: Conclusion) -> Outcome {
        Outcome { conclusion, keys: Vec::new(), graph: None, decided_by: None }
    }
}

/// How a counterexample follows from the history that was checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Derivation {
    /// Steps to apply in turn.
    Object(Vec<ObjectStep>),
    /// The transactions and steps that were kept.
    Transaction(TransactionDerivation),
    /// What was kept of a history of etcd.
    Etcd(EtcdDerivation),
    /// What was kept of a history that breaks a rule of the user's own.
    Rule(RuleDerivation),
    /// One of those, once what earlier findings blame is set aside.
    Rest(Box<RestDerivation>),
}

/// Why `verify` did not accept a proof.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejected {
    /// It is wrong, for this reason.
    #[error("{0}")]
    Invalid(String),
    /// Nothing is known to be wrong with it.
    #[error("{0} before the proof was checked")]
    Unchecked(#[from] crate::kernel::budget::Exhausted),
}
