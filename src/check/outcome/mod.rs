//! What an engine concludes: a verdict with its findings, its proof, and the result of each key.

mod keys;

use serde::{Deserialize, Serialize};

use crate::kernel::history::{History, Level, OpId};
use crate::kernel::names::named_enum;
use crate::kernel::objects::{Claim, ObjectProof};
use crate::kernel::value::Value;
use crate::kernel::verdict::{Anomaly, DATA_INCONSISTENCY, Malformed, Proof, Undecided, Verdict};

pub(crate) use keys::Judgement;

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
    /// Whether the check of a weaker level found on its way that the history is not linearizable.
    pub refutes_linearizability: bool,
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
        Outcome { conclusion, keys: Vec::new(), graph: None, decided_by: None, refutes_linearizability: false }
    }
}

/// The result at one level.
#[derive(Clone, Debug)]
pub struct LevelResult {
    /// `None` only when no model was found and no level was asked for.
    pub level: Option<Level>,
    /// What the engine found.
    pub outcome: Outcome,
    /// Whether the proof checker accepted a proof of the verdict.
    pub verified: bool,
}

impl LevelResult {
    /// The verdict.
    pub fn verdict(&self) -> Verdict {
        self.outcome.conclusion.verdict()
    }

    pub(crate) fn holds(&self) -> bool {
        self.verdict() == Verdict::Consistent
    }

    pub(crate) fn is_violation(&self) -> bool {
        self.verdict() == Verdict::Violation
    }

    pub(crate) fn has_found(&self, anomaly: Anomaly) -> bool {
        self.outcome.conclusion.findings().iter().any(|finding| finding.anomaly == anomaly)
    }
}
