//! `finding.json`: what a bundle stores to describe and draw a violation. The proof checker reads none of it.

use serde::{Deserialize, Serialize};

use super::quote::original_of;
use crate::check::faults::Faults;
use crate::check::outcome::Finding;
use crate::check::reduce::Reduction;
use crate::kernel::history::{History, OpId};
use crate::kernel::verdict::Anomaly;

/// How much of the end of the longest legal prefix is kept: as many operations as a page holds.
const MOST_OF_PREFIX: usize = 20_000;

/// A violation, as the terminal and the page show it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Account {
    pub anomaly: String,
    pub signature: String,
    pub explanation: String,
    pub active_faults: Vec<String>,
    pub minimal: bool,
    /// The counterexample's operation that cannot be explained.
    pub culprit: Option<OpId>,
    /// The edges between the counterexample's operations.
    pub dependencies: Vec<Dependency>,
    /// For each operation of the counterexample, its number in the whole history.
    pub originals: Vec<OpId>,
    /// The end of the longest legal order that was found, as operations of the whole history.
    pub legal_prefix: Vec<OpId>,
    /// How many operations of that order come before `legal_prefix`.
    #[serde(default)]
    pub legal_prefix_start: u32,
}

/// An [`Arrow`](crate::check::reduce::Arrow) as it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Dependency {
    pub from: OpId,
    pub to: OpId,
    pub label: String,
    pub grounds: String,
}

impl Account {
    pub fn of_reduction(history: &History, reduction: &Reduction) -> Account {
        let Reduction { counterexample, finding, arrows, .. } = reduction;
        let originals: Vec<OpId> = counterexample.ops.iter().map(|op| original_of(history, op)).collect();
        let involved = finding.ops.iter().filter_map(|&id| history.ops.get(*originals.get(id as usize)? as usize));
        let dependencies = arrows.iter().map(|arrow| Dependency {
            from: arrow.from,
            to: arrow.to,
            label: arrow.label.clone(),
            grounds: arrow.grounds.clone(),
        });
        // Every member of a cycle is equally to blame.
        let is_circular = arrows.len() > 1 || finding.anomaly == Anomaly::NoValidExecution;
        let legal_prefix_start = reduction.legal_prefix.len().saturating_sub(MOST_OF_PREFIX);
        Account {
            active_faults: Faults::of(history).during(involved),
            minimal: reduction.minimal,
            culprit: if is_circular { None } else { finding.ops.last().copied() },
            dependencies: dependencies.collect(),
            legal_prefix: reduction.legal_prefix[legal_prefix_start..].to_vec(),
            legal_prefix_start: legal_prefix_start as u32,
            originals,
            ..Account::in_words(finding)
        }
    }

    /// For a finding that has no counterexample.
    pub fn of_finding(history: &History, finding: &Finding) -> Account {
        let active_faults = Faults::of(history).during(finding.ops.iter().map(|&id| history.op(id)));
        Account { active_faults, ..Account::in_words(finding) }
    }

    /// The fields that need no counterexample.
    fn in_words(finding: &Finding) -> Account {
        Account {
            anomaly: finding.name().to_owned(),
            signature: finding.signature.clone(),
            explanation: finding.explanation.clone(),
            ..Account::default()
        }
    }

    /// Whether every operation that it names exists.
    pub fn fits(&self, history: &History, counterexample: &History) -> bool {
        let within = |history: &History, id: OpId| (id as usize) < history.ops.len();
        let ends = self.dependencies.iter().flat_map(|dependency| [dependency.from, dependency.to]);
        self.originals.len() == counterexample.ops.len()
            && ends.chain(self.culprit).all(|id| within(counterexample, id))
            && self.originals.iter().chain(&self.legal_prefix).all(|&id| within(history, id))
    }
}
