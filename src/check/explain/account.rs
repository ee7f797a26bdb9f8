//! `finding.json`: what is told and drawn of a violation. None of it is proof.

use serde::{Deserialize, Serialize};

use crate::check::reduce::Reduction;
use crate::kernel::history::{Faults, History, Op, OpId};
use crate::kernel::verdict::Finding;

/// A violation, as the pictures need it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Account {
    pub anomaly: String,
    pub signature: String,
    pub explanation: String,
    pub active_faults: Vec<String>,
    pub minimal: bool,
    /// The counterexample's operation that cannot be explained.
    pub culprit: Option<OpId>,
    /// Between the counterexample's operations.
    pub dependencies: Vec<Dependency>,
    /// For each operation of the counterexample, its number in the whole history.
    pub originals: Vec<OpId>,
    /// Operations of the whole history.
    pub legal_prefix: Vec<OpId>,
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
        let original = |op: &Op| history.ops.partition_point(|other| other.call < op.call) as OpId;
        let originals: Vec<OpId> = counterexample.ops.iter().map(original).collect();
        let involved = finding.ops.iter().filter_map(|&id| history.ops.get(*originals.get(id as usize)? as usize));
        let dependencies = arrows.iter().map(|arrow| Dependency {
            from: arrow.from,
            to: arrow.to,
            label: arrow.label.clone(),
            grounds: arrow.grounds.clone(),
        });
        Account {
            active_faults: Faults::of(history).during(involved),
            minimal: reduction.minimal,
            // Every member of a cycle is equally to blame.
            culprit: finding.ops.last().copied().filter(|_| arrows.len() < 2),
            dependencies: dependencies.collect(),
            legal_prefix: reduction.legal_prefix.clone(),
            originals,
            ..Account::in_words(finding)
        }
    }

    /// For a finding that has no counterexample.
    pub fn of_finding(history: &History, finding: &Finding) -> Account {
        let active_faults = Faults::of(history).during(finding.ops.iter().map(|&id| history.op(id)));
        Account { active_faults, ..Account::in_words(finding) }
    }

    fn in_words(finding: &Finding) -> Account {
        Account {
            anomaly: finding.anomaly.to_string(),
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
