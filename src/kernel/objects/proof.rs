//! Proofs about histories of objects and of invariant workloads.

use serde::{Deserialize, Serialize};

use crate::kernel::history::OpId;
use crate::kernel::verdict::Anomaly;

/// A proof about a history of objects or of an invariant workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObjectProof {
    /// A legal order of every ok operation and some pending ones.
    Order(Vec<OpId>),
    /// At `causal`, the view of each process that reads. A view lists the process's own operations and some writes of
    /// others. The full order follows from it: each listed operation comes right after whatever causally precedes it.
    Views(Vec<Vec<OpId>>),
    /// As `Views`, for a history whose written values repeat, so that the proof must say which write each read saw.
    ChosenViews {
        /// Reads, each with the write that it saw. One that is left out saw the only write of its value, or else none.
        sources: Vec<(OpId, OpId)>,
        /// As in [`ObjectProof::Views`].
        views: Vec<Vec<OpId>>,
    },
    /// Every legal prefix of an order. None can be extended to all the ok operations.
    Closure(Closure),
    /// A few operations that break the level's rule.
    Claim(Claim),
    /// Nothing breaks the level's rule. Running the rule's scan shows that, so there is nothing more to say.
    Scan,
}

/// The graph of all legal prefixes of an order. Node 0 is the empty prefix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Closure {
    /// At the level `causal`, an operation of the process whose view has no order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub viewer: Option<OpId>,
    /// Whether the graph leaves out prefixes by three rules:
    ///
    /// - A read that is legal is taken at once.
    /// - Identical operations are taken in the order of their deadlines.
    /// - An edge may lead to a node that is the same except that it has used fewer pending operations.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pruned: bool,
    /// Each node after a node that leads to it.
    pub nodes: Vec<ClosureNode>,
}

/// A set of operations that have taken effect, and the state that they left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClosureNode {
    /// The state, numbered in order of first appearance.
    pub state: u32,
    /// Each operation that can come next, with the node that it leads to.
    pub next: Vec<(OpId, u32)>,
}

/// What is wrong with a few operations, by a rule that needs no search.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Claim {
    /// This result is not of the kind that the workload gives.
    Malformed(OpId),
    /// This read of a counter is outside what the adds allow.
    OutOfBounds(OpId),
    /// The second read of a counter is too low, given the first read, which preceded it, and the adds between them.
    CountFell(OpId, OpId),
    /// This final read of a counter is no sum of the adds that happened and some that may have.
    Unreachable(OpId),
    /// The second operation, a final read, lacks what the first had added, written or seen before it.
    Lost(OpId, OpId),
    /// This operation returned a value that nobody had tried to write or add.
    Invented(OpId),
    /// Not all of these elements can have left, though the last operation drained the container or found it empty.
    Undelivered(Vec<OpId>, OpId),
    /// This operation's result is impossible, given how many copies of each element had entered and left the container
    /// by the time it returned.
    Unbalanced(OpId),
    /// The versions that these two operations on a versioned register report rule each other out.
    VersionsClash(OpId, OpId),
    /// These two final reads of a register differ.
    Diverged(OpId, OpId),
    /// This read of a bank does not total what the other read, or else the initial value, does.
    WrongTotal(Option<OpId>, OpId),
    /// This read of a bank shows a negative balance.
    Overdrawn(OpId),
    /// These two operations generated the same id.
    Duplicate(OpId, OpId),
    /// Each of these two reads saw a write that the other missed.
    Fork(OpId, OpId),
    /// These operations, and last the one to blame, show this anomaly as the level's rule defines it.
    Shows(Anomaly, Vec<OpId>, OpId),
}

impl Claim {
    /// The claim with each operation renumbered.
    pub fn map(&self, mut new: impl FnMut(OpId) -> OpId) -> Claim {
        match self {
            Claim::Malformed(op) => Claim::Malformed(new(*op)),
            Claim::OutOfBounds(op) => Claim::OutOfBounds(new(*op)),
            Claim::Unreachable(op) => Claim::Unreachable(new(*op)),
            Claim::Invented(op) => Claim::Invented(new(*op)),
            Claim::Unbalanced(op) => Claim::Unbalanced(new(*op)),
            Claim::Overdrawn(op) => Claim::Overdrawn(new(*op)),
            Claim::CountFell(a, b) => Claim::CountFell(new(*a), new(*b)),
            Claim::Lost(a, b) => Claim::Lost(new(*a), new(*b)),
            Claim::Diverged(a, b) => Claim::Diverged(new(*a), new(*b)),
            Claim::Duplicate(a, b) => Claim::Duplicate(new(*a), new(*b)),
            Claim::VersionsClash(a, b) => Claim::VersionsClash(new(*a), new(*b)),
            Claim::Fork(a, b) => Claim::Fork(new(*a), new(*b)),
            Claim::Shows(anomaly, all, b) => {
                Claim::Shows(*anomaly, all.iter().copied().map(&mut new).collect(), new(*b))
            }
            Claim::WrongTotal(a, b) => Claim::WrongTotal(a.map(&mut new), new(*b)),
            Claim::Undelivered(all, b) => Claim::Undelivered(all.iter().copied().map(&mut new).collect(), new(*b)),
        }
    }

    /// The operations that it names, the one to blame last.
    pub fn ops(&self) -> Vec<OpId> {
        let mut ops = Vec::new();
        self.map(|op| {
            ops.push(op);
            op
        });
        ops
    }

    /// The operation to blame.
    pub fn culprit(&self) -> OpId {
        self.ops().pop().expect("every claim names an operation")
    }
}

/// A change to a history that cannot turn a consistent one into a violation.
///
/// Numbers refer to the history that the step before it left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObjectStep {
    /// Keep only this operation's key.
    KeepKey(OpId),
    /// Keep only these operations. What goes is observations, and updates that nothing kept could have seen.
    Keep(Vec<OpId>),
    /// Keep only the elements of a collection that these operations add, remove or ask about.
    KeepElements(Vec<OpId>),
    /// End the history with this operation's return. Those still open become pending.
    CutAfter(OpId),
    /// Begin with this operation, which leaves the same state whatever came before it, as a write does. Updates that
    /// overlap it become pending.
    StartAt(OpId),
    /// Fold the updates that returned before this operation's call into the initial state.
    FoldBefore(OpId),
    /// Keep only what shows a claim that holds of the history as it is.
    Isolate(Claim),
    /// Keep any part of a history that is proved to be a violation by other steps.
    Excerpt(Box<Excerpt>),
}

/// A counterexample for a model that has no laws.
///
/// Without laws, the proof checker cannot tell that dropping operations is sound. So the violation is proved on the
/// history itself, and the counterexample is only a selection from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    /// Steps that shrink the history first, and that are sound for any model.
    pub steps: Vec<ObjectStep>,
    /// The proof that they leave a violation. Without it, nothing is established unless `is_enumerated` is set.
    pub proof: Option<Closure>,
    /// Whether the proof checker is to prove the violation itself, by enumerating every legal order of what `steps`
    /// leave and finding that none includes all the ok operations.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_enumerated: bool,
    /// The operations of the counterexample, in order.
    pub kept: Vec<OpId>,
    /// Those among them that become pending, in order.
    pub reopened: Vec<OpId>,
    /// The JSON of its initial value.
    pub initial: Option<String>,
}
