//! Shrinks a violation to a small history that fails by itself.

mod beginnings;
mod custom_rule;
mod dead_end;
mod etcd;
mod excerpt;
pub mod graph;
mod object;
mod shrink;
pub(crate) mod sources;
mod transaction;

use crate::check::outcome::Finding;
use crate::check::workload::Registry;
use crate::kernel::budget::Budget;
use crate::kernel::history::{History, Level, OpId};
use crate::kernel::model::Family;
use crate::kernel::verdict::{Derivation, Rejected};

/// A dependency between two operations of a counterexample, for drawing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arrow {
    /// The operation that must come first.
    pub from: OpId,
    /// The one that must come after.
    pub to: OpId,
    /// `ww`, `wr`, `rw`, `process` or `realtime`, with the key if there is one.
    pub label: String,
    /// The grounds, in a sentence.
    pub grounds: String,
}

/// A counterexample with all that ties it to the history it came from.
#[derive(Clone, Debug)]
pub struct Reduction {
    /// Self-describing. Its operations keep their positions and lines, so `call` finds each in the original.
    pub counterexample: History,
    /// What [`crate::kernel::verify::derive_within`] takes to make the counterexample again.
    pub derivation: Derivation,
    /// The anomaly, in the counterexample's terms. Its proof, which the proof checker has accepted, is about
    /// the counterexample; there is none if it would be too large.
    pub finding: Finding,
    /// The dependency cycle, if the anomaly is one.
    pub arrows: Vec<Arrow>,
    /// The longest legal order that was found, as operations of the original; empty for transactions.
    pub legal_prefix: Vec<OpId>,
    /// Whether a full pass found no single step that applies.
    pub minimal: bool,
}

/// The kinds of anomaly among `findings`, each once, with that of their counterexample first.
pub fn anomalies(findings: &[Finding], reduction: Option<&Reduction>) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for finding in reduction.map(|reduction| &reduction.finding).into_iter().chain(findings) {
        if !names.iter().any(|name| name == finding.name()) {
            names.push(finding.name().to_owned());
        }
    }
    names
}

/// Shrinks a violation that [`crate::check::analysis::analyse`] found. When `budget` ends, what was confirmed is kept.
///
/// An error is a fault in this program: the proof checker rejected the result.
pub fn reduce(
    history: &History,
    level: Level,
    finding: &Finding,
    registry: &Registry,
    budget: &Budget,
) -> Result<Reduction, Rejected> {
    match registry.of(history) {
        Some(workload) if workload.specification.family == Family::Transaction => {
            transaction::reduce(history, level, finding, budget)
        }
        Some(workload) if workload.specification.family == Family::Etcd => {
            etcd::reduce(history, level, finding, budget)
        }
        Some(workload) if let Some(rule) = workload.specification.custom_rule() => {
            custom_rule::reduce(history, rule, level, finding, budget)
        }
        Some(workload) => object::reduce(history, workload, level, finding, budget),
        None => Err(Rejected::Invalid("the history names no known model".into())),
    }
}
